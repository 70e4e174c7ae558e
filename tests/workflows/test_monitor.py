import math

import numpy as np
import polars as pl
import pytest

import pilz
from pilz.evaluation.monitoring.drift import shift_of
from pilz.model.training.profile import Distribution
from tests.support import tables

COSTS = {"cost": {"false_positive": 1, "false_negative": 3}}


@pytest.mark.parametrize("rows", [1, 12, 150, 2000, 150_000])
def test_a_batch_like_training_raises_no_alert(churn_model, rows):
    for seed in range(1, 4 if rows < 10_000 else 2):
        result = pilz.monitor(tables.customers(rows, seed), model=churn_model, decision=COSTS)
        assert result.alerts == [] and result.labelled_rows == rows


@pytest.mark.parametrize(
    ("change", "column", "words"),
    [
        (pl.col("price") * 1.6, "price", "shifted"),
        (pl.when(pl.col("id") % 5 > 0).then("price"), "price", "missing in 20.0%"),
        (pl.col("plan").replace("plus", "Plus"), "plan", "unseen values"),
        (pl.lit(50.0).alias("price"), "price", "shifted"),
    ],
)
def test_a_shifted_column_is_named(churn_model, change, column, words):
    result = pilz.monitor(
        tables.customers(3000, 1).drop("churned").with_columns(change), model=churn_model
    )
    assert set(result.alerts) - {"probability"} == {column} and words in result.features[0].alert
    assert all(math.isfinite(shift.psi) for shift in result.features)


def test_an_ignored_column_does_not_alert(churn_model):
    rows = tables.customers(3000, 1).drop("churned").with_columns(pl.col("logins") + 3)
    assert pilz.monitor(rows, model=churn_model, monitor={"ignore": "logins"}).alerts == [
        "probability"
    ]


def test_an_empty_bin_gives_a_finite_figure():
    shift = shift_of(
        "x", Distribution(cuts=(1.0,), shares=(1, 0, 0, 0)), 1000, np.array([0.0, 500, 0, 0]), 0.1
    )
    assert math.isfinite(shift.psi) and shift.alert


def test_dates_may_move_on_but_not_back():
    def dated(rows, start):
        day = pl.col("id") % 300
        return rows.with_columns(
            day=pl.date(start, 1, 1) + pl.duration(days=day),
            churned=pl.col("churned") * (day < 200),
        )

    model = pilz.train(dated(tables.customers(6000), 2024), target="churned", train={"n_trees": 10})
    assert "day" in model.summary.importances
    later, earlier = (
        dated(tables.customers(3000, 1), year).drop("churned") for year in (2026, 1970)
    )
    assert (pilz.monitor(later, model=model).alerts, pilz.monitor(earlier, model=model).alerts) == (
        [],
        ["day"],
    )


def test_a_long_tail_of_levels_is_not_taken_for_drift():
    def shops(seed):
        shop = np.random.default_rng(seed).zipf(1.2, 8000)
        return pl.DataFrame({"shop": shop.astype(str), "y": tables.labels(shop % 3 - 3.0, seed)})

    model = pilz.train(shops(0), target="y", train={"n_trees": 10})
    result = pilz.monitor(shops(1), model=model)
    assert result.features[0].unseen > 0.15 and result.alerts == []


def test_labels_tell_when_to_tune_and_when_to_retrain(churn_model):
    moved = pilz.monitor(tables.customers(5000, 1, shift=1), model=churn_model, decision=COSTS)
    rows = tables.customers(5000, 1).with_columns(pl.col("churned").shuffle(0))
    broken = pilz.monitor(rows, model=churn_model, decision=COSTS)
    assert moved.alerts == broken.alerts == ["churned"]
    assert "pilz tune" in moved.advice and "pilz train" in broken.advice
    assert {"base rate", "calibration"} <= {check.name for check in moved.checks if check.alert}
    assert {"precision", "ROC AUC"} <= {check.name for check in broken.checks if check.alert}


def test_a_past_batch_is_judged_as_it_was_when_its_labels_arrive(trained):
    rows = tables.customers(3000, 1, shift=1.5).with_columns(pl.col("price") + 60)
    trained.write(tables.customers(5), score={"mode": "append", "source": {"table": "tonight"}})
    trained.warehouse.load("tonight", rows.drop("churned"))
    pilz.score(trained.job, as_of="2026-03-01")
    trained.warehouse.load("tonight", tables.customers(500, 2, first_id=9000).drop("churned"))
    trained.warehouse.load("data", rows)
    past = pilz.monitor(trained.job, as_of="2026-03-01")
    assert pilz.monitor(trained.job).alerts == [] and {"price", "churned"} <= set(past.alerts)
    with pytest.raises(pilz.JobError, match=r"No batch 2026-03-02.*'2026-03-01'"):
        pilz.monitor(trained.job, as_of="2026-03-02")


@pytest.mark.parametrize("missed", [3, "price / 10"])
def test_precision_is_checked_on_the_rows_that_a_capacity_flags(churn_model, missed):
    rows, decision = (
        tables.customers(3000, 1),
        {"cost": {"false_positive": 1, "false_negative": missed}, "capacity": 60},
    )
    flagged = pilz.score(rows, model=churn_model, decision=decision).frame["flagged"]
    checks = {
        check.name: check
        for check in pilz.monitor(rows, model=churn_model, decision=decision).checks
    }
    assert checks["precision"].found == pytest.approx(
        rows.filter(flagged)["churned"].mean(), abs=0.05
    )
