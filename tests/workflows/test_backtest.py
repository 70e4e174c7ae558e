"""`pilz backtest` replays a job, and each model knows only its own past."""

import json

import polars as pl
import pytest

import pilz
from tests.support import tables
from tests.support.jobs import run

DAY, SHOP = pl.col("day"), pl.col("shop")
JOB = {"target": "fraud", "source": {"key": "id"}, "train": {"n_trees": 12}}
STEADY = 1 / (1 + (3 - 1.5 * pl.col("amount")).exp())


def test_a_model_knows_nothing_of_its_period_and_goes_stale():
    moved = pl.when(pl.when(DAY < 185).then(SHOP == "a").otherwise(SHOP == "b")).then(0.4)
    result = pilz.backtest(tables.payments(moved.otherwise(0.01))[0], periods=4, **JOB)
    first, *_, last = (period.figures.roc_auc for period in result.periods)
    assert first < 0.6 and last > 0.8
    assert [age.compared for age in result.staleness] == [3, 2, 1]
    assert result.staleness[-1].roc_auc < -0.25 and result.per_period.roc_auc < -0.05


def test_its_figures_are_those_of_training_then_and_evaluating_next():
    year = tables.payments(STEADY, 12_000)[0]
    decision = {"cost": {"false_positive": 1, "false_negative": "6 + amount"}}
    [period] = pilz.backtest(year, periods=1, decision=decision, **JOB).periods
    is_past = pl.col("at") < pl.lit(period.figures.name).str.to_datetime()
    model = pilz.train(year.filter(is_past), **JOB)
    by_hand = pilz.evaluate(year.filter(~is_past), model=model, decision=decision)
    metrics, outcome = by_hand.classes[0].metrics, by_hand.operating_point.outcome
    assert (period.trained_on, period.figures.rows) == (model.summary.rows, metrics.rows)
    assert period.figures.roc_auc == pytest.approx(metrics.roc_auc, abs=0.005)
    assert period.saving == pytest.approx(outcome.saving_against_nobody.value, rel=0.05)


def test_a_model_waits_for_its_labels():
    year = tables.payments(STEADY, 6000)[0]
    options = JOB | {"target": {"column": "fraud", "delay": "60 days"}}
    [period] = pilz.backtest(year, periods=1, **options).periods
    known = pl.col("at") <= pl.lit(period.figures.name).str.to_datetime().dt.offset_by("-60d")
    assert period.trained_on == len(year.filter(known))


def test_on_every_engine_it_prints_and_writes_nothing(everywhere):
    decision = {"cost": {"false_positive": 1, "false_negative": 5}, "capacity": 5, "batch_size": 30}
    everywhere.write(tables.payments(STEADY, 5000)[0], "fraud", decision=decision)
    found = pilz.backtest(everywhere.job, periods=2)
    assert [period.saving > 0 for period in found.periods] == [True, True]
    assert not everywhere.model_file.exists() and everywhere.warehouse.tables() == {"data"}


@pytest.mark.servers
def test_the_command(project):
    project.write(tables.payments(STEADY, 5000)[0], "fraud", decision={"min_precision": 0.999})
    text = run("backtest", project.job, "--periods", 2).stdout
    assert "cannot be met" in text and "Each period without retraining" in text
    printed = json.loads(run("backtest", project.job, "--periods", 2, "--json").stdout)
    assert printed["time"] == "at" and printed["periods"][1]["roc_auc"] > 0.7


def test_several_classes_are_measured_by_the_rarest():
    year = tables.payments(STEADY, 6000)[0]
    kind = pl.when("fraud").then(pl.lit("stolen")).otherwise(SHOP.is_in(["a", "b"]).cast(pl.String))
    result = pilz.backtest(year.with_columns(fraud=kind), periods=1, **JOB)
    assert result.positive == "stolen" and result.periods[0].figures.base_rate < 0.15


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda rows: rows.drop("at", "opened"), {}, "needs the rows' time"),
        (lambda rows: rows.head(60), {}, "too few periods or target rows"),
        (lambda rows: rows, {"periods": 0}, "between 1 and 36"),
    ],
)
def test_refusals_name_their_cause(change, options, words):
    with pytest.raises(pilz.PilzError, match=words):
        pilz.backtest(change(tables.payments(STEADY, 3000)[0]), **JOB, **options)
