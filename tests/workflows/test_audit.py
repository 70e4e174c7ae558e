"""`score` publishes no batch that cannot be right, and stops none that can."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import pilz
from pilz.evaluation.monitoring.audit import stopped_events
from tests.support import tables
from tests.support.jobs import run
from tests.support.worlds import dates, plain, related, train, with_events

ROWS, EVENTS = with_events()
NEW = tables.customers(1000, seed=1, first_id=100_000)


def test_events_that_have_stopped_leave_the_output_as_it_was(everywhere):
    everywhere.warehouse.load("events", EVENTS)
    everywhere.warehouse.load("live", ROWS.select("id", "x"))
    score = {"source": {"table": everywhere.table("live")}}
    job = everywhere.write(ROWS, "y", features=related(everywhere.table("events")), score=score).job
    pilz.train(job)
    assert pilz.score(job, as_of="2025-10-30").doubts == []  # three days after the last event
    before = everywhere.read()
    everywhere.warehouse.load("events", EVENTS.filter(pl.col("at") < date(2025, 10, 20)))
    with pytest.raises(pilz.AuditError, match="events has 0 events from 2025-10-20"):
        pilz.score(job, as_of="2025-10-30")
    assert everywhere.read().equals(before) and "stopped loading" in pilz.runs(job).runs[-1].error


@pytest.mark.parametrize(
    ("daily", "has_stopped"),
    [
        ([50] * 200 + [1] * 10, True),
        ([50] * 20 + [0] * 300, True),
        ([*range(200)] + [0] * 6, True),
        ([50] * 200 + [25] * 30, False),
        ([50] * 200 + [0] * 3, False),
        (([900] + [0] * 29) * 8, False),
        (([50] * 345 + [0] * 20) * 2, False),
        ([1, 0, 0, 0, 0] * 30 + [0] * 12, False),
    ],
)
def test_a_pause_that_the_table_has_had_before_is_no_stop(daily, has_stopped):
    events = {day: count for day, count in enumerate(daily) if count}
    assert bool(stopped_events("t", events, {len(daily) - 1: 1})) == has_stopped


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        (pl.when(pl.col("id") % 10 == 0).then("logins"), "logins in 10.0%, against 100.0%"),
        (pl.col("logins") * 0, "mean probability is 0.1.* above"),
        (pl.col("logins") * 60 + 60, "mean probability is 0.0.* below"),
    ],
)
def test_a_broken_feature_exits_with_3_unless_forced(trained, broken, words):
    rows = tables.customers(16_000, shift=-1.5)
    pilz.train(trained.write(rows, train={}).job)
    pilz.score(trained.job)
    before = trained.read()
    trained.warehouse.load("data", rows.with_columns(logins=broken))
    with pytest.raises(pilz.AuditError, match=words) as error:
        pilz.score(trained.job)
    assert error.value.exit_code == 3 and trained.read().equals(before)
    with pytest.warns(pilz.PilzWarning, match=words):
        pilz.score(trained.job, force=True)
    runs = pilz.runs(trained.job).runs
    assert [each.status for each in runs] == ["succeeded", "failed", "succeeded"]
    assert runs[-1].error.startswith("Published with --force") and not trained.read().equals(before)


def test_the_command_line_has_the_exit_code_and_the_flag(trained):
    trained.warehouse.load("data", NEW.with_columns(logins=None).cast({"logins": pl.Int64}))
    assert run("score", trained.job).returncode == 3
    assert "Published with --force" in run("score", trained.job, "--force").stdout


def test_an_incremental_run_is_judged_by_its_own_rows(trained):
    score = {"mode": "incremental"}
    pilz.score(trained.job, score=score)
    more = tables.customers(100, first_id=200_000).with_columns(logins=None)
    trained.warehouse.load("data", pl.concat([NEW, more]))
    with pytest.raises(pilz.AuditError, match=r"logins in 0\.0%"):
        pilz.score(trained.job, score=score)


def test_a_frame_is_scored_with_a_warning(churn_model):
    with pytest.warns(pilz.PilzWarning, match="Features that matter"):
        assert len(pilz.score(NEW.with_columns(logins=None), model=churn_model).frame) == 1000


def test_no_small_batch_trips_it(churn_model):
    riskiest = NEW.sort("logins").head(12)
    batches = [riskiest, NEW.head(3).with_columns(logins=None), *NEW[:280].iter_slices(35)]
    assert [pilz.score(rows, model=churn_model).doubts for rows in batches] == [[]] * 10


@pytest.mark.parametrize("season", ["date", "name", "number"])
def test_no_season_trips_it(season):
    day = np.random.default_rng(0).integers(0, 3 * 365, 20_000)
    rows = plain(20_000, -4 + 3 * (dates(day).dt.month() == 12).to_numpy()).with_columns(
        t=dates(day)
    )
    month = pl.col("t").dt.month()
    spelt = {"date": pl.col("t"), "name": pl.col("t").dt.strftime("%b"), "number": month}[season]
    model = train(rows.with_columns(t=spelt), train={})
    december = rows.filter(month == 12).with_columns(t=pl.date(2028, 12, 9)).with_columns(t=spelt)
    found = pilz.score(december, model=model)
    assert found.totals.mean_probability > 4 * rows["y"].mean() and found.doubts == []


def test_the_sampled_training_table_itself_passes():
    rows = tables.customers(3000, shift=2)
    model = pilz.train(rows, target={"column": "churned", "base_rate": 0.002}, train={})
    assert pilz.score(rows, model=model).doubts == []
    assert pilz.score(rows, model=pilz.tune(rows, model=model, base_rate=0.001)).doubts == []


def test_a_batch_too_small_to_judge_sets_no_precedent(trained):
    rows = tables.customers(16_000, shift=-1.5)
    pilz.train(trained.write(rows, train={}).job)
    trained.warehouse.load("data", rows.head(1).with_columns(logins=pl.col("logins") * 0))
    pilz.score(trained.job)
    trained.warehouse.load("data", rows.with_columns(logins=pl.col("logins") * 0))
    with pytest.raises(pilz.AuditError, match="mean probability"):
        pilz.score(trained.job)


def test_rows_that_took_a_turn_for_the_worse_are_published(everywhere):
    rows = plain(4000, -4).with_columns(day=dates(np.arange(4000) % 300), grade=pl.col("id") % 50)
    rows = rows.with_columns(y=pl.when(pl.col("id") % 100 == 0).then(1).otherwise("y"))
    job = everywhere.write(rows, "y", score={"mode": "incremental"}).job
    pilz.train(job)
    pilz.score(job)
    worse = pl.when(pl.col("id") < 60).then(0).otherwise("grade")
    everywhere.warehouse.load("data", rows.with_columns(grade=worse))
    assert pilz.score(job).totals.mean_probability > 0.2
