"""Which columns are learned from goes by their values, and by the rows that are to be scored."""

import numpy as np
import polars as pl
import pytest

import pilz
from tests.support.tables import labels
from tests.support.worlds import chosen, dates, plain, printed, train

Y = pl.col("y") == 1


@pytest.mark.parametrize("others", [0.01, 0.05])
def test_a_column_that_nearly_gives_the_label_away_is_left_out(others):
    is_filled = Y | pl.Series(np.random.default_rng(0).random(6000) < others)
    rows = plain(6000, -3).with_columns(reason=pl.when(is_filled).then(pl.col("id") % 3))
    assert chosen(train(rows)) == {"reason": "left out"}
    kept = train(rows, features={"keep": "reason"})
    assert set(kept.summary.importances) == {"reason", "x"} and "Likely leak" in kept.remarks[0]


@pytest.mark.parametrize("columns", [["invoiced", "due", "paid"], ["due", "paid"]])
def test_the_days_between_two_dates_are_screened(columns):
    rng, rows = np.random.default_rng(0), plain(5000)
    day, wait = rng.integers(0, 500, 5000), rng.integers(1, 31, 5000) + 30 * rows["y"].to_numpy()
    every = {"invoiced": dates(day), "due": dates(day + 30), "paid": dates(day + wait)}
    model = train(rows.with_columns(**{name: every[name] for name in columns}))
    assert list(model.summary.left_out) == ["paid"] and printed(model) < 0.75


def test_two_records_of_one_amount_are_screened():
    rng, rows = np.random.default_rng(0), plain(4000)
    due = rng.uniform(10, 900, 4000).round(2)
    paid = (due * np.where(rows["y"], rng.uniform(0.9, 0.99, 4000), 1)).round(2)
    model = train(rows.with_columns(due=due, paid=paid), train={})
    assert model.summary.likely_leaks and printed(model) < 0.75


def half_telling(rows=3000):
    """`refund` is filled in later, but for too few of the target rows to show that by itself."""
    is_filled = (Y & (pl.col("id") % 3 == 0)) | (pl.col("id") % 20 == 0)
    return plain(rows).with_columns(
        refund=pl.when(is_filled).then(pl.lit("full")), z=pl.col("id") % 7
    )


@pytest.mark.parametrize("live", [pl.lit(None, pl.String), pl.lit(""), None])
def test_a_column_that_the_rows_to_score_lack_was_not_known_in_time(everywhere, live):
    waiting = half_telling(400).drop("y", "refund")
    everywhere.warehouse.load(
        "live", waiting if live is None else waiting.with_columns(refund=live)
    )
    job = everywhere.write(half_telling(), "y", train={"n_trees": 3}).job
    model = pilz.train(job, score={"source": {"table": everywhere.table("live")}})
    assert "not known in time" in model.summary.left_out["refund"]


def test_the_sources_unlabelled_rows_are_such_evidence_unless_they_are_blank_throughout():
    rows = half_telling()
    waiting = half_telling(400).with_columns(id=pl.col("id") + 9000, y=None, refund=None)
    assert chosen(train(rows)) == {}
    assert chosen(train(pl.concat([rows, waiting]))) == {"refund": "left out"}
    assert chosen(train(pl.concat([rows, waiting.with_columns(x=None, z=None)]))) == {}


def test_a_strong_category_in_title_case_is_no_person():
    kinds = ["Acute", "Chronic", "Viral", "Renal", "Cardiac", "Hepatic", "Benign", "Severe", "Mild"]
    ills = ["Bronchitis", "Failure", "Infection", "Fracture", "Anemia", "Stenosis", "Ulcer", "Cyst"]
    values = np.random.default_rng(0).choice([f"{a} {b}" for a in kinds for b in ills], 3000)
    assert chosen(train(plain(3000).with_columns(v=values), train={"n_trees": 1})) == {}


def test_a_rank_is_kept_and_an_id_that_tells_the_time_is_not():
    place = np.random.default_rng(0).permutation(3000)
    model = train(plain(3000, -1 - place / 750).with_columns(v=place))
    assert chosen(model) == {"v": "kept"} and printed(model) > 0.72
    numbered = plain(3000, -1 - np.arange(3000) / 750).with_columns(v=pl.col("id") + 500)
    assert chosen(train(numbered)) == {"v": "left out"}


def test_wear_that_grows_with_time_is_kept_where_it_ranks_the_rows_of_one_time():
    machine, month = np.divmod(np.arange(20_000), 20)
    wear = (month + 1) * np.random.default_rng(0).uniform(0.7, 1.3, 1000)[machine]
    rows = plain(20_000, -6 + 0.22 * wear).with_columns(id=machine, t=dates(30 * month), wear=wear)
    model = train(rows.with_columns(months=month), ["id", "t"])
    assert list(model.summary.left_out) == ["months"] and "wear" in model.summary.importances


GIVEN = ["Anna", "Ben", "Carla", "David", "Emma", "Felix", "Greta", "Hugo", "Ida", "Jonas"]
NAMES = [f"{first} {last}" for first in GIVEN for last in ("Meyer", "Ostrow", "Quill", "Vance")]
PERSONAL = {
    "names": NAMES,
    "names in lower case": [name.lower() for name in NAMES],
    "surnames first": [", ".join(name.split()[::-1]) for name in NAMES],
    "a few names": NAMES[::5],
    "phone numbers": [f"0171{5_550_000 + 7919 * n}" for n in range(40)],
}


@pytest.mark.parametrize("kind", PERSONAL)
def test_personal_data_is_known_by_its_values(kind):
    values = np.random.default_rng(0).choice(PERSONAL[kind], 2000)
    model = train(plain(2000).with_columns(v=values), train={"n_trees": 1})
    assert model.summary.left_out == {"v": "it looks like personal data"}


def test_keep_names_a_column_that_exists_and_is_not_excluded():
    with pytest.raises(pilz.JobError, match=r"features.keep names 'xx'.*Did you mean 'x'"):
        train(plain(100), features={"keep": "xx"})
    with pytest.raises(pilz.JobError, match="in `keep` and in `exclude`"):
        train(plain(100), features={"keep": "x", "exclude": "X"})


def counted():
    plan, band = (each.ravel() for each in np.meshgrid(range(4), range(5)))
    rate = 1 / (1 + np.exp(4 - 0.5 * band - 1.5 * (plan == 0)))
    groups = pl.DataFrame({"plan": plan.astype(str), "band": band, "rate": rate})
    hits = (10_000 * pl.col("rate")).round()
    return pl.concat([groups.with_columns(y=1, n=hits), groups.with_columns(y=0, n=10_000 - hits)])


def test_the_counts_of_a_group_by_give_the_model_of_their_rows():
    model = train(counted().drop("rate"), None, source={"weight": "n"}, train={})
    assert chosen(model) == {"the weight": "a count of like rows"}
    np.testing.assert_allclose(model.predict(counted())["probability"], counted()["rate"], rtol=0.1)
    assert pilz.evaluate(counted(), model=model).log_loss == pytest.approx(
        model.summary.log_loss, rel=0.01
    )


def test_weights_from_sampling_are_not_taken_for_counts():
    rows = plain(2000, 0).with_columns(x=pl.col("id") % 50, y=labels(np.zeros(2000)))
    assert chosen(train(rows.with_columns(n=10 - 9 * pl.col("y")), source={"weight": "n"})) == {}


def test_a_late_column_that_starts_at_zero_is_left_out_and_a_season_is_not(everywhere):
    rows = plain(3000).with_columns(
        refund=pl.when(Y & (pl.col("id") % 2 == 0)).then(pl.col("id") % 90 + 5).otherwise(0),
        holiday=(pl.col("id") % 3 == 0).cast(int),
    )
    everywhere.warehouse.load("live", rows.drop("y").with_columns(refund=0, holiday=0))
    job = everywhere.write(rows, "y", score={"source": {"table": everywhere.table("live")}}).job
    assert chosen(pilz.train(job)) == {"refund": "left out"}
