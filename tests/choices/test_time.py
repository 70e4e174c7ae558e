"""The rows' time and the labels' delay are found by their values, on the side that is safe."""

import numpy as np
import polars as pl
import pytest

import pilz
from tests.support.tables import labels
from tests.support.worlds import (
    chosen,
    dates,
    delivered,
    overlapping,
    plain,
    printed,
    stormy,
    train,
)

T, TIME, DELAY = pl.col("t"), "the rows' time", "the labels' delay"
SPELLINGS = {
    "a date": T,
    "yyyymmdd": T.dt.strftime("%Y%m%d").cast(int),
    "ISO text": T.dt.strftime("%Y-%m-%d"),
    "ISO text with a clock": T.dt.strftime("%Y-%m-%dT08:30:00Z"),
    "day first": T.dt.strftime("%d/%m/%Y"),
    "month first": T.dt.strftime("%m/%d/%Y"),
    "in words": T.dt.strftime("%d %B %Y"),
    "a spreadsheet's serial": T.dt.epoch("d") + 25_569,
    "Unix seconds": T.dt.epoch("s") + pl.col("id") % 86_400,
    "a count of days": T.dt.epoch("d") - 20_089,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_only_date_is_found_however_it_is_stored(spelling):
    year, later = (
        rows.with_columns(t=dates(day)).with_columns(t=SPELLINGS[spelling])
        for rows, day in (stormy(), stormy(days=(365, 550), seed=1))
    )
    model = train(year)
    assert chosen(model) == {TIME: "t"} and model.summary.time.forward_folds == 3
    assert printed(model) < delivered(model, later) + 0.05
    if spelling != "a count of days":
        assert model.summary.time.first.startswith("2025-01-01")
    assert pilz.evaluate(later, model=model).basis == "rows that the model never saw"


def test_a_date_stored_as_a_number_takes_a_delay_in_days_on_every_engine(everywhere):
    rows, day = stormy(3000)
    rows = rows.with_columns(t=dates(day)).with_columns(t=SPELLINGS["yyyymmdd"])
    target = {"column": "y", "delay": "30 days"}
    everywhere.write(rows, target, holdout={"time": "t"}, train={"n_trees": 3, "pool_rows": 1500})
    assert pilz.train(everywhere.job).summary.time.final in ("2025-12-01", "2025-11-30")
    assert pilz.evaluate(everywhere.job).periods and pilz.score(everywhere.job).totals.rows == 3000


@pytest.mark.parametrize("name", ["delivery_date", "closed_on", "origination_date"])
def test_neither_a_name_nor_a_distant_past_hides_the_only_date(name):
    day = np.random.default_rng(0).integers(-10_500, -5000, 3000)
    assert train(plain(3000).with_columns(dates(day).alias(name))).summary.time.column == name


def test_a_last_login_is_a_feature_and_the_choice_is_shown():
    day = np.random.default_rng(0).exponential(40, 4000).astype(int)
    model = train(plain(4000, -3 + day / 50).with_columns(last_login=dates(-day)))
    assert chosen(model) == {TIME: "none"} and "last_login" in model.summary.importances


def test_quantities_and_codes_are_not_taken_for_a_count_of_days():
    rng = np.random.default_rng(0)
    age, store, wear, salary = (
        rng.integers(*ends, 30_000) for ends in ((18, 80), (1, 400), (0, 250), (35_000, 50_000))
    )
    log_odds = -3 + ((age - 45) / 20) ** 2 + rng.normal(size=400)[store] + 1.5 * (wear > 200)
    rows = plain(30_000, log_odds).with_columns(age=age, store=store, wear=wear, salary=salary)
    model = train(rows.with_columns(day=pl.col("id") % 31 + 1), train={"n_trees": 2})
    assert model.summary.time is None and chosen(model) == {}


def test_a_count_that_the_ids_follow_is_the_time_if_the_rate_moves_along_it():
    day = np.arange(8000) // 40
    assert chosen(train(plain(8000, -1 - day / 80).with_columns(n=day))) == {TIME: "n"}
    assert chosen(train(plain(8000).with_columns(n=day))) == {}


def test_days_with_rates_of_their_own_are_told_from_codes_by_their_weekly_rhythm():
    rng = np.random.default_rng(0)
    for weekend, expected in ((0.5, {TIME: "n"}), (1.0, {})):
        chance = np.where(np.arange(364) % 7 > 4, weekend, 1.0)
        day = rng.choice(364, 20_000, p=chance / chance.sum())
        rows = plain(20_000, -2.5 + rng.normal(0, 1.2, 364)[day]).with_columns(n=day)
        assert chosen(train(rows, train={"n_trees": 2})) == expected


def test_of_two_dates_the_one_that_the_rate_follows_is_taken():
    rows, day = stormy()
    term = np.random.default_rng(3).integers(30, 900, len(day))
    assert chosen(train(rows.with_columns(a=dates(day), b=dates(day + term))))[TIME] == "a"


@pytest.mark.parametrize(
    ("key", "settings"),
    [(["customer", "week"], {}), (None, {}), (["customer", "week"], {"pool_rows": 4000})],
)
def test_overlapping_labels_are_found_and_kept_as_a_gap(key, settings):
    model = train(overlapping(), key, train={"n_trees": 40, "max_depth": 4} | settings)
    assert chosen(model)[DELAY] == "35 days" and printed(model) < 0.56


def test_a_backtest_keeps_the_gap_too():
    found = pilz.backtest(
        overlapping(), target="y", periods=2, train={"n_trees": 40, "max_depth": 4}
    )
    assert np.mean([period.figures.roc_auc for period in found.periods]) < 0.56


def test_labels_overlap_too_before_an_outcome_that_ends_the_rows():
    leaves = np.random.default_rng(0).geometric(0.02, 800)
    week = pl.int_range(pl.len()) % 24
    rows = overlapping().with_columns(left=pl.Series(leaves).gather(np.arange(19_200) // 24) - week)
    rows = rows.filter(pl.col("left") > 0).with_columns(y=pl.col("left") <= 4).drop("left")
    assert chosen(train(rows, ["customer", "week"]))[DELAY] == "35 days"


def test_labels_that_merely_persist_are_no_overlap():
    flips = np.random.default_rng(0).random((800, 24)) < 0.1
    rows = overlapping().with_columns(y=(flips.cumsum(axis=1) % 2 == 1).ravel())
    assert DELAY not in chosen(train(rows, ["customer", "week"], train={"n_trees": 2}))


def dated(factor, log_odds=-2.5, rows=30_000):
    """Each positive label survives with the chance that `factor` gives for its day."""
    rng = np.random.default_rng(1)
    day, frame = rng.integers(0, 360, rows), plain(rows, log_odds)
    return frame.with_columns(t=dates(day), y=frame["y"] * (rng.random(rows) < factor(day)))


def level(model):
    later = plain(5000, seed=2).with_columns(t=dates(365 + np.arange(5000) % 28))
    return model.predict(later)["probability"].mean()


def test_labels_that_are_absent_for_half_of_the_rows_are_waited_for():
    model = train(dated(lambda day: day < 180))
    assert level(model) == pytest.approx(plain(30_000)["y"].mean(), rel=0.12)
    assert 180 <= int(chosen(model)[DELAY].split()[0]) < 200


def test_labels_that_are_computed_up_to_the_last_day_are_not_learned():
    rows = dated(lambda day: (360 - day) / 60, log_odds=0.5).with_columns(y=1 - pl.col("y"))
    with pytest.raises(pilz.DataError, match=r"y is 0 in [56]\d.*\n  delay: [45]\d days"):
        train(rows)


def test_a_severalfold_fall_is_put_to_the_user_with_a_line_for_each_answer():
    rows = dated(lambda day: np.where(day < 260, 1, 1 / 8))
    with pytest.raises(pilz.DataError, match=r"delay: (9|10)\d days .*\n  delay: 0 ") as error:
        train(rows)
    late, real = (
        line.split("#")[0].split(":")[1].strip() for line in str(error.value).split("\n")[1:]
    )
    rate = plain(30_000)["y"].mean()
    for delay, expected in ((late, rate), (real, rate / 8)):
        model = train(rows, target={"column": "y", "delay": delay})
        assert level(model) == pytest.approx(expected, rel=0.25) and DELAY not in chosen(model)


@pytest.mark.servers
def test_a_date_without_drift_leaves_the_level_as_steady_as_none_does():
    with_date, without = [], []
    for seed in range(12):
        rows = plain(1500, seed=seed)
        day = np.random.default_rng(seed).integers(0, 365, 1500)
        with_date.append(level(train(rows.with_columns(t=dates(day)))))
        without.append(level(train(rows)))
    apart = np.abs(np.divide(with_date, without) - 1)
    assert np.median(apart) < 0.03 and (apart > 0.1).sum() <= 1


def test_a_time_that_only_one_class_has_is_refused():
    rows = dated(lambda day: 1, rows=2000).with_columns(t=pl.when(y=1).then("t"))
    with pytest.raises(pilz.DataError, match="'t' has a value in 100% of the rows of class '1'"):
        train(rows, holdout={"time": "t"})


def test_a_stated_learning_rate_holds_for_the_trees_that_follow_drift():
    day = np.random.default_rng(0).integers(0, 365, 20_000)
    rows = plain(20_000).with_columns(t=dates(day), shop=pl.col("id") % 3)
    rows = rows.with_columns(y=labels(-3 + 3 * (rows["shop"].to_numpy() == 0) * (day > 300)))
    model = train(rows, train={"n_trees": 20, "learning_rate": 0.01})
    [ensemble] = model.stored.predictor.ensembles
    assert max(abs(points) for tree in ensemble.trees for _, points in tree.leaves()) < 40


@pytest.fixture(scope="module")
def weekly():
    rows = plain(24_000).with_columns(week=dates(7 * (np.arange(24_000) % 24)))
    return rows, {"decision": {"capacity": 100}, "score": {"source": {"where": "week = :as_of"}}}


def test_before_any_run_a_batch_is_a_snapshot(weekly):
    rows, job = weekly
    point = pilz.evaluate(rows, model=train(rows), **job).operating_point
    assert (point.batch.rows, point.batch.flagged) == (1000, 100)
    [period] = pilz.backtest(rows, target="y", periods=1, train={"n_trees": 5}, **job).periods
    assert period.flagged == period.figures.rows / 10


@pytest.mark.parametrize("form", ["%G-W%V", "%G%V", "%b-%y", "%YQ%q"])
def test_a_week_month_or_quarter_is_a_time(form):
    rows = plain(3000).with_columns(t=dates(np.arange(3000) % 900).dt.strftime(form))
    model = train(rows.cast({"t": int}) if form == "%G%V" else rows)
    assert model.summary.time.column == "t" and model.summary.time.first < "2025-01-02"


def test_a_year_beside_a_month_is_pointed_out():
    day = dates(np.arange(3000) % 700)
    (choice,) = train(plain(3000).with_columns(a=day.dt.year(), b=day.dt.month())).summary.choices
    assert choice.value == "none" and "make_date" in choice.evidence


def test_neither_stray_labels_nor_weekdays_of_their_own_hide_an_overlap():
    rows = overlapping().with_columns(
        y=pl.col("y") ^ (pl.int_range(pl.len()) % 211 == 0),
        week=pl.col("week") + pl.duration(days=pl.col("customer") % 7),
    )
    assert chosen(train(rows, key=None))[DELAY] == "35 days"
