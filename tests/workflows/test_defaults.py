"""Each feature on the default settings: stumps, derived features and distilling included."""

import numpy as np
import polars as pl
import pytest

import pilz
from tests.support import tables
from tests.support.jobs import assert_same_scores, in_duckdb
from tests.support.worlds import dates, printed, related, with_events

ROWS = tables.customers(3000)
DATED = ROWS.with_columns(day=dates(np.arange(3000) % 300))
THREE = ROWS.with_columns(churned=pl.col("churned") * (1 + pl.col("id") % 2))
FEATURES = {
    "weights": (ROWS.with_columns(w=1 + pl.col("id") % 3), {"source": {"weight": "w"}}),
    "a base rate": (ROWS, {"target": {"base_rate": 0.02}}),
    "monotone": (ROWS, {"features": {"monotone": {"logins": "decreasing"}}}),
    "a scorecard": (ROWS, {"train": {"scorecard": True}}),
    "groups": (ROWS.with_columns(shop=pl.col("id") // 10), {"holdout": {"group": "shop"}}),
    "late labels": (DATED, {"target": {"delay": "20 days"}}),
    "several classes": (THREE, {}),
    "a decision": (ROWS, {"decision": {"capacity": 50}, "score": {"reasons": 2}}),
}


@pytest.mark.parametrize("feature", FEATURES)
def test_it_learns_and_scores_alike_in_sql_and_in_memory(feature):
    rows, sections = FEATURES[feature]
    job = sections | {
        "source": {"key": "id"} | sections.get("source", {}),
        "target": {"column": "churned"} | sections.get("target", {}),
    }
    model = pilz.train(rows, **job)
    assert printed(model) > 0.65 and model.stored.predictor.ensembles[0].effects
    assert_same_scores(pilz.score(rows, model=model, **job).frame.sort("id"), model.predict(rows))
    assert pilz.explain(rows, model=model, **job).rules


@pytest.mark.parametrize("time", ["at", "make_timestamp(seen * 1000000)"])
def test_events_in_a_file_score_alike_in_a_run_and_in_the_export(tmp_path, time):
    rows, events = with_events(1200)
    rows.write_csv(tmp_path / "rows.csv")
    events = events if time == "at" else events.select("id", seen=pl.col("at").dt.epoch("s"))
    events.write_csv(tmp_path / "events.csv")
    table = {"table": None, "url": str(tmp_path / "events.csv"), "query": "FROM data", "time": time}
    job = {
        "source": {"url": str(tmp_path / "rows.csv"), "key": "id"},
        "target": "y",
        "features": related(None, **table),
        "score": {"output": {"path": str(tmp_path / "scores.parquet")}},
    }
    model = pilz.train(job)
    assert printed(model) > 0.7 and not any("seen" in name for name in model.summary.importances)
    pilz.score(job, model=model)
    with pytest.raises(pilz.JobError, match="Make it a dbt model"):
        pilz.export(job, model=model, table="rows", format="dbt")
    exported = in_duckdb(pilz.export(job, model=model).sql).sort("id").select("probability")
    assert_same_scores(pl.read_parquet(tmp_path / "scores.parquet").sort("id"), exported)
