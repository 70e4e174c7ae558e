"""Exports for engines that do not run here, before the best judge that does."""

import json
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

import pilz
from pilz.codegen.dialects import DIALECTS
from pilz.codegen.dialects.base import Limits
from tests.support import tables
from tests.support.engines import kind_of
from tests.support.jobs import assert_same_scores
from tests.support.warehouses import BigQuery

JUDGES = Path(sys.prefix, "judges/bin")
DECIDED = {"decision": {"threshold": 0.2, "capacity": 5}, "score": {"reasons": 2}}


@pytest.fixture(scope="module")
def shop():
    """A default model with date features and related tables, its job, and some of their rows."""
    rows, orders, people = tables.shop()
    rows = rows.with_columns(seen=pl.col("month") - pl.col("row") % 40 * timedelta(days=1))
    joins = {"orders": {"join": "customer_id", "time": "ordered_at"}}
    joins["people"] = {"join": {"id": "customer_id"}}

    def options(source, **places):
        related = [{"table": places[name], "name": name, **keys} for name, keys in joins.items()]
        return {
            "source": {"key": "row", **source},
            "features": {"related": related, "cutoff": "month"},
        }

    model = pilz.train(rows, target="churned", **options({}, orders=orders, people=people))
    few = rows.filter(pl.col("customer_id") < 8)
    held = {"data": few, "orders": orders.filter(pl.col("customer_id") < 8), "people": people[:8]}
    expected = pilz.score(few, model=model, **options({}, orders=orders, people=people)).frame
    job = options({"url": "w.duckdb", "table": "data"}, orders="orders", people="people")
    return model, job, held, expected.sort("row")


def on_zetasql(sql, held):
    given = {
        name: {
            "types": {column.name: BigQuery.TYPES[kind_of(column.dtype)] for column in frame},
            "rows": frame.cast(pl.String).rows(),
        }
        for name, frame in held.items()
    }
    command = [JUDGES / "python", Path(tables.__file__).with_name("zetasql_runner.py")]
    asked = json.dumps({"sql": sql, "tables": given})
    done = subprocess.run(command, input=asked, capture_output=True, text=True, timeout=600)
    assert not done.returncode, done.stderr[-2000:]
    return pl.DataFrame(json.loads(done.stdout), infer_schema_length=None)


def parses_as_tsql(sql):
    command = [JUDGES / "maxdop", "--parser-version", "2022"]
    done = subprocess.run(command, input=sql, capture_output=True, text=True, timeout=120)
    return not (done.returncode or done.stderr)


@pytest.mark.servers
def test_zetasql_gives_the_scores_of_pilz(shop):
    model, job, held, expected = shop
    sql = pilz.export(job, "bigquery", table="data", model=model, **DECIDED).sql
    found = on_zetasql(sql, held).sort("row")
    assert_same_scores(found, expected)
    assert found["reason_1"].null_count() < len(found)


@pytest.mark.servers
def test_microsofts_parser_takes_every_form(shop, churn_model):
    model, job, _, _ = shop
    view = {"format": "view", "view": "sales.dbo.scored"}
    assert parses_as_tsql(
        pilz.export(job, "tsql", table="data", model=model, **view, **DECIDED).sql
    )
    query = "WITH a AS (SELECT * FROM t), b AS (SELECT * FROM a WHERE open) SELECT * FROM b"
    source = {"url": "w.duckdb", "query": query, "where": "is_active AND NOT is_staff"}
    for where in (source["where"], "is_active"):
        sql = pilz.export(
            {"source": source | {"where": where}}, "tsql", model=churn_model, **DECIDED
        )
        assert parses_as_tsql(sql.sql)
    assert not parses_as_tsql("SELECT CASE WHEN a > 1 THEN (1 = 1) END FROM t")


def test_tsql_says_when_inlining_could_pass_its_limit(churn_model):
    def export(reasons):
        return pilz.export(
            tables.customers(1), "tsql", table="t", model=churn_model, score={"reasons": reasons}
        ).sql

    assert "65,535" not in export(0) and "65,535" in export(5)


def test_snowflake_names_fit_a_table_made_with_quotes_or_without():
    frame = tables.customers(2000).rename({"logins": "MonthlyLogins"})
    model = pilz.train(frame, target="churned", train={"n_trees": 10})
    plain, exact = (
        pilz.export(frame, "snowflake", table="t", model=model, exact_names=each).sql
        for each in (False, True)
    )
    for sql, columns in ((plain, ["MONTHLYLOGINS", "PLAN"]), (exact, ["MonthlyLogins", "plan"])):
        assert all(f'pilz_source."{column}"' in sql for column in columns)
        assert 'AS "PROBABILITY"' in sql


def test_bigquery_gets_legal_names_and_a_view_within_its_limit(monkeypatch):
    frame = tables.flowers().with_columns(
        pl.col("kind").rank("dense").cast(pl.String).replace({"1": "1.5", "2": "n/a", "3": "1_5"})
    )
    model = pilz.train(frame, target="kind", train={"n_trees": 3})
    sql = pilz.export(frame, "bigquery", table="t", model=model).sql
    assert all(f"AS `probability_{end}`" in sql for end in ("1_5", "1_5_2", "n_a"))
    monkeypatch.setattr(DIALECTS["bigquery"], "limits", Limits(bytes=10**6, view_bytes=100))
    with pytest.raises(pilz.JobError, match="bigquery takes 100 "):
        pilz.export(frame, "bigquery", table="t", model=model, format="view")


def test_spark_runs_the_databricks_export(on_spark, shop):
    model, job, held, expected = shop
    for name, frame in held.items():
        on_spark.warehouse.load(name, frame)
    related = [
        each | {"table": on_spark.table(each["name"])} for each in job["features"]["related"]
    ]
    job = job | {"features": job["features"] | {"related": related}}
    sql = pilz.export(job, "databricks", table=on_spark.table("data"), model=model, **DECIDED).sql
    assert_same_scores(on_spark.warehouse.query(sql).sort("row"), expected)
