"""A year of rows to train on, and the next quarter to score."""

from datetime import date, time, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import pilz
from pilz.cli.texts import TEXTS
from pilz.sklearn import PilzClassifier
from tests.support import tables
from tests.support.tables import payments

AT, DAY = pl.col("at"), pl.col("day")
IS_YOUNG = AT - pl.col("opened") < timedelta(days=14)
IS_WEEKEND_NIGHT = (AT.dt.weekday() > 5) & (AT.dt.hour() < 6)
BY_AMOUNT = 1 / (1 + (3.2 - pl.col("amount")).exp())
JOB = {"target": "fraud", "source": {"key": "id"}}


def either(condition, rate, otherwise=0.01):
    return pl.when(condition).then(rate).otherwise(otherwise)


def chances(model, rows):
    return model.predict(rows)["probability"]


def printed(model):
    return "\n".join(TEXTS["train"](model))


def assert_as_good_as_the_truth(model, later, within=0.15):
    found = chances(model, later)
    assert found.mean() == pytest.approx(later["rate"].mean(), rel=within)
    assert (
        roc_auc_score(later["fraud"], found) > roc_auc_score(later["fraud"], later["rate"]) - 0.04
    )
    assert pilz.monitor(later.drop("fraud"), model=model).alerts == []


@pytest.fixture(scope="module")
def young():
    year, later = payments(either(IS_YOUNG, 0.2))
    return pilz.train(year, **JOB), year, later


@pytest.fixture(scope="module")
def nights():
    year, later = payments(either(IS_WEEKEND_NIGHT, 0.3, 0.02))
    return pilz.train(year, **JOB), later


def test_the_days_between_two_dates_are_found(young):
    model, _, later = young
    assert_as_good_as_the_truth(model, later)
    assert "The rows' time is at, from 2024-01-01" in printed(model)
    assert "then learned from all the rows" in printed(model)
    assert "days from opened to at" in pilz.explain(later, model=model).rules[0].words


def test_weekend_nights_are_found(nights):
    assert_as_good_as_the_truth(*nights)


def test_one_sunday_is_no_alert_but_a_lost_time_of_day_is(nights):
    model, later = nights
    sundays = later.filter(AT.dt.weekday() == 7).drop("fraud")
    one = sundays.with_columns(at=pl.lit(date(2025, 1, 5)).dt.combine(AT.dt.time()))
    one = one.with_columns(opened=AT - (sundays["at"] - sundays["opened"]))
    found = pilz.monitor(one, model=model)
    assert found.alerts == [] and found.scores[0].psi > 0.1
    at_midnight = later.drop("fraud").with_columns(AT.dt.truncate("1d"))
    assert pilz.monitor(at_midnight, model=model).alerts == ["probability"]


def test_monitor_sees_a_shift_that_only_the_dates_carry(young):
    model, _, later = young
    all_new = later.drop("fraud").with_columns(opened=AT - timedelta(days=2))
    assert "probability" in pilz.monitor(all_new, model=model).alerts


@pytest.mark.parametrize("delay", [None, 30, "30 days"])
def test_labels_that_have_not_arrived_are_left_out(delay):
    year, later = payments(BY_AMOUNT)
    year = year.with_columns(pl.col("fraud") & (date(2024, 12, 1) > AT))
    model = pilz.train(year, target={"column": "fraud", "delay": delay}, source={"key": "id"})
    assert_as_good_as_the_truth(model, later)
    assert ("set target.delay" in printed(model)) == (delay is None)
    measured = pilz.evaluate(year, model=model, source={"key": "id"}).classes[0].metrics
    assert measured.base_rate == pytest.approx(later["rate"].mean(), rel=0.15)


def test_a_fold_keeps_the_delay_between_its_rows_and_its_test():
    year, _ = payments(BY_AMOUNT, 6000)
    model = pilz.train(year, target={"column": "fraud", "delay": 20}, train={"n_trees": 5})
    forward = model.stored.training.split.forward
    times = year["at"].dt.epoch("s").to_numpy().astype(float)
    for number, start in enumerate(forward.starts, 1):
        gap = start - times[forward.trains(number, times, np.zeros(len(times), int))].max()
        assert 20 <= gap / 86_400 < 21


def test_rows_too_recent_for_a_label_are_not_measured():
    year, later = payments(BY_AMOUNT, 6000)
    model = pilz.train(year, target={"column": "fraud", "delay": 20}, train={"n_trees": 5})
    today = later.with_columns(at=pl.lit(date.today()).cast(pl.Datetime))
    with pytest.raises(pilz.DataError, match="take 20 days to arrive"):
        pilz.tune(today, model=model)


@pytest.mark.parametrize("holdout", [{}, {"time": "at"}])
def test_a_pattern_that_began_two_months_ago_is_learned(holdout):
    is_hit = pl.col("shop") == "c"
    year, later = payments(either(is_hit & (DAY > 305), 0.37, 0.016))
    model = pilz.train(year, holdout=holdout, **JOB)
    assert chances(model, later.filter(is_hit)).mean() == pytest.approx(0.37, abs=0.08)
    assert chances(model, later.filter(~is_hit)).mean() == pytest.approx(0.016, abs=0.01)


def test_the_future_takes_the_recent_level_and_not_the_last_days():
    rate = either(DAY.is_between(362, 364), 0.6, either(DAY > 200, 0.04, 0.15))
    year, later = payments(rate)
    assert 0.03 < chances(pilz.train(year, **JOB), later).mean() < 0.075


def test_a_year_or_a_counter_is_no_feature():
    year, _ = payments(BY_AMOUNT, 6000)
    model = pilz.train(
        year.with_columns(week=AT.dt.ordinal_day() // 7), train={"n_trees": 5}, **JOB
    )
    assert list(model.summary.left_out) == ["week"]


@pytest.mark.parametrize("name", ["birth_date", "d"])
def test_a_birth_date_is_learned_and_is_not_the_time(name):
    rng = np.random.default_rng(0)
    days = rng.integers(-9000, 13_000, 6000)
    frame = pl.DataFrame({name: pl.Series(days).cast(pl.Int32).cast(pl.Date)})
    model = pilz.train(
        frame.with_columns(y=rng.random(6000) < np.where(days > 9000, 0.3, 0.03)), target="y"
    )
    assert model.summary.time is None
    young, old = chances(model, pl.DataFrame({name: [date(2004, 1, 1), date(1960, 1, 1)]}))
    assert young > 0.24 and old < 0.05


def test_the_time_can_be_sql_or_switched_off(young):
    _, year, later = young
    parts = {"y": AT.dt.year(), "m": AT.dt.month(), "d": AT.dt.day()}
    year, later = (rows.with_columns(**parts).drop("at", "opened") for rows in (year, later))
    options = JOB | {"holdout": {"time": "make_date(y, m, d)"}, "train": {"n_trees": 20}}
    model = pilz.train(year, **options)
    assert model.summary.time.forward_folds == 3 and "m" in model.summary.left_out
    both = pl.concat([year, later.select(year.columns)])
    assert pilz.evaluate(both, model=model, **options).basis.startswith("new rows and rows from")
    off = pilz.train(young[1], holdout={"time": False}, train={"n_trees": 5}, **JOB)
    assert off.summary.time is None and "out-of-fold" in off.summary.basis


def test_too_few_periods_give_a_line_and_ordinary_folds(young):
    year = young[1].with_columns(AT.dt.truncate("6mo")).drop("opened")
    model = pilz.train(year, train={"n_trees": 5}, **JOB)
    assert "too few periods" in printed(model) and "out-of-fold" in model.summary.basis


def test_weather_that_is_learned_by_heart_is_not_printed():
    storms = pl.lit(pl.Series(np.random.default_rng(1).random(456) < 0.15)).gather(DAY)
    year, _ = payments(either(storms, 0.4))
    assert pilz.train(year, **JOB).summary.classes["true"].roc_auc < 0.6


def test_evaluate_tells_later_rows_from_training_rows_without_a_key(young):
    model, year, later = young
    kept, new = model.summary.classes["true"], later.select(year.columns)
    again = pilz.evaluate(year.drop("id").reverse(), model=model).classes[0].metrics
    assert again.rows == kept.rows and again.roc_auc == pytest.approx(kept.roc_auc, abs=0.01)
    both = pilz.evaluate(pl.concat([year, new]), model=model)
    assert both.classes[0].metrics.rows == kept.rows + len(new) == sum(p.rows for p in both.periods)
    with pytest.raises(pilz.DataError, match="trained on all"):
        pilz.tune(year.head(5000), model=model)


@pytest.fixture(scope="module")
def bursts():
    """Some days are risky throughout, and `amount` says which."""
    year, later = payments(BY_AMOUNT, 45_600)
    rng = np.random.default_rng(2)
    is_burst = pl.lit(pl.Series(rng.random(800) < 0.1)).gather(AT.dt.epoch("d") % 800)
    rows = (
        frame.with_columns(amount=pl.col("amount") + 5 * is_burst).with_columns(
            fraud=pl.Series(rng.random(len(frame))) < either(is_burst, 0.5)
        )
        for frame in (year, later)
    )
    year, later = rows
    return pilz.train(year, train={"n_trees": 20}, **JOB), later


def test_a_capacity_is_quoted_on_real_days(bursts):
    model, later = bursts
    cost = {"false_positive": 1, "false_negative": 10}
    decision = {"cost": cost, "capacity": 10, "batch_size": 100}
    quoted = pilz.evaluate(later, model=model, decision=decision).operating_point.batch
    best = pl.col("p").rank("ordinal", descending=True).over("day") <= 10
    flagged = later.with_columns(p=chances(model, later)).filter(best, pl.col("p") >= 1 / 11)
    real = (11 * flagged["fraud"].sum() - len(flagged)) / later["day"].n_unique()
    assert quoted.saving_against_nobody.value == pytest.approx(real, rel=0.05)


def test_intervals_include_the_variation_between_periods(young):
    model, _, later = young
    swinging = payments(either(IS_YOUNG, either(DAY // 15 % 2 == 0, 0.38, 0.02)))[1]
    steady, wide = (
        pilz.evaluate(
            rows, model=model, decision={"threshold": 0.1}
        ).operating_point.outcome.precision
        for rows in (later, swinging)
    )
    assert steady.high - steady.low < 0.12 and wide.high - wide.low > 0.2


def test_a_fresher_model_replaces_one_that_is_as_good_but_not_a_better_one(tmp_path):
    year, later = payments(BY_AMOUNT)
    options = JOB | {"model": tmp_path / "m.json", "train": {"n_trees": 30}}
    pilz.train(year, **options)
    grown = pl.concat([year, later.select(year.columns)])
    worse = pilz.train(grown, if_better=True, features={"include": "shop"}, **options)
    assert not worse.comparison.replaced
    assert pilz.train(grown, if_better=True, **options).comparison.replaced


def test_entities_that_keep_their_label_are_measured_only_when_new():
    rng = np.random.default_rng(0)
    people = pl.DataFrame(rng.normal(size=(600, 4)).round(3)).with_row_index("customer")
    months = pl.DataFrame({"month": [date(2024, m, 1) for m in range(1, 11)]})
    rows = people.with_columns(y=rng.random(600) < 0.3).join(months, how="cross")
    options = {"source": {"key": ["customer", "month"]}, "train": {"n_trees": 60, "max_depth": 4}}
    model = pilz.train(rows, target="y", **options)
    assert model.summary.classes["true"].roc_auc < 0.6 and "new to them" in model.summary.basis
    assert pilz.evaluate(rows, model=model, **options).classes[0].metrics.roc_auc < 0.6


def test_intervals_and_times_of_day_are_features(tmp_path):
    rng = np.random.default_rng(0)
    waited, hour = rng.integers(0, 200_000, 4000), rng.integers(0, 24, 4000)
    frame = pl.DataFrame(
        {
            "waited": [timedelta(seconds=int(s)) for s in waited],
            "clock": [time(int(h), 30) for h in hour],
            "y": tables.labels(-3 + 3 * (waited > 150_000) + 3 * (hour < 5)),
        }
    )
    model = pilz.train(frame, target="y", train={"n_trees": 20})
    assert set(model.summary.importances) == {"waited", "clock"}
    assert model.summary.classes[model.stored.target.classes[1]].roc_auc > 0.8
    np.testing.assert_array_equal(chances(model, frame.to_pandas()), chances(model, frame))


def test_the_estimator_gets_date_features_and_leaves_splitting_to_its_caller(young):
    _, year, later = young
    columns = ["at", "opened", "amount"]
    estimator = PilzClassifier(n_trees=20).fit(year[columns].to_pandas(), year["fraud"].to_numpy())
    found = estimator.predict_proba(later[columns].to_pandas())[:, 1]
    assert (
        roc_auc_score(later["fraud"], found) > roc_auc_score(later["fraud"], later["rate"]) - 0.04
    )
    assert estimator.model_.summary.time is None


def test_a_large_table_needs_no_scan_for_a_fold(young):
    settings = {"n_trees": 10, "pool_rows": 4000, "refills": 0}
    forward, shuffled = (
        pilz.train(young[1], train=settings, holdout={"time": time}, **JOB)
        for time in (None, False)
    )
    assert forward.summary.time.forward_folds == 3 and forward.scans <= shuffled.scans


@pytest.fixture(scope="module")
def stepped():
    year, later = payments(BY_AMOUNT * either(DAY > 320, 1.0, 0.3))
    return pilz.train(year, train={"n_trees": 40}, **JOB), year, later


def test_tuning_on_recent_training_rows_does_not_count_the_drift_twice(stepped):
    model, year, later = stepped
    tuned = pilz.tune(year.filter(date(2024, 11, 20) < AT), model=model)
    assert chances(tuned, later).mean() == pytest.approx(later["rate"].mean(), rel=0.15)
    stated = pilz.tune(year, model=model, base_rate=0.1)
    assert stated.summary.classes["true"].base_rate == pytest.approx(0.1)


def test_drift_that_the_model_has_learned_is_no_alert(stepped):
    model, year, later = stepped
    assert pilz.monitor(later, model=model).alerts == []
    assert "fraud" not in pilz.monitor(year, model=model).alerts
    assert (
        "fraud" in pilz.monitor(later.with_columns(fraud=pl.col("id") % 3 == 0), model=model).alerts
    )


@pytest.mark.parametrize("holdout", [{}, {"time": False}])
def test_a_season_is_learned(holdout):
    days = pl.Series(np.random.default_rng(0).integers(0, 4 * 365, 20_000))
    frame = pl.select(day=pl.date(2020, 1, 1) + pl.duration(days=days), x=days % 2)
    frame = frame.with_columns(
        y=tables.labels(-2.5 + 0.9 * np.cos(days.to_numpy() / 365 * 2 * np.pi))
    )
    model = pilz.train(frame, target="y", holdout=holdout)
    winter, summer = chances(
        model, pl.DataFrame({"day": [date(2025, 1, 5), date(2025, 7, 5)], "x": 0})
    )
    assert winter == pytest.approx(0.165, rel=0.25) and summer == pytest.approx(0.033, abs=0.015)


@pytest.mark.parametrize(
    ("name", "period", "in_key"),
    [
        ("month_end", AT.dt.month_end().dt.date(), False),
        ("month", AT.dt.year() * 100 + AT.dt.month(), True),
        ("sold", pl.when(pl.col("id") % 20 > 0).then(AT), False),
    ],
)
def test_the_time_of_common_tables_is_found(name, period, in_key, stepped):
    def shaped(rows):
        return rows.select("id", "amount", "fraud", period.alias(name), signup=AT - timedelta(300))

    source = {"key": ["id", name] if in_key else "id"}
    model = pilz.train(
        shaped(stepped[1]), target="fraud", source=source, train={"n_trees": 8, "pool_rows": 9000}
    )
    assert (model.summary.time.column, model.summary.time.forward_folds > 0) == (name, True)
    assert name not in pilz.monitor(shaped(stepped[2]), model=model).alerts


@pytest.mark.parametrize("delay", [None, 30])
def test_one_mistyped_year_changes_nothing(delay):
    year = payments(BY_AMOUNT, 6000)[0]
    slip = year.with_columns(at=either(pl.col("id") == 7, AT.dt.offset_by("2y"), AT))
    options = {"target": {"column": "fraud", "delay": delay}, "train": {"n_trees": 4}}
    assert len({pilz.train(rows, **options).summary.time.final for rows in (year, slip)}) == 1
