"""What each warehouse owes its users. With `--account`, these run on a real one."""

import os
import re
import signal
import threading
import time

import polars as pl
import pytest
import sqlglot
from sqlglot.optimizer.qualify import qualify

import pilz
from pilz.darkwing.adapters import connect
from pilz.darkwing.engine import Traffic
from pilz.errors import redacted
from pilz.settings.source import Source
from pilz.workflows.training.job_text import without_secret
from tests.support import servers, tables
from tests.support.jobs import assert_same_scores


def as_created_without_quotes(project, frame):
    return frame.rename(str.upper) if project.warehouse.dialect == "snowflake" else frame


@pytest.mark.parametrize("mode", ["replace", "incremental", "append"])
def test_a_job_runs_from_init_to_monitor_on_names_without_quotes(on_warehouse, mode):
    project, frame = on_warehouse, as_created_without_quotes(on_warehouse, tables.customers(3000))
    project.warehouse.load("data", frame)
    output = f"score.output.table={project.table('scores')}"
    changes = [output, f"score.mode={mode}", "train.n_trees=6", "decision.capacity=30"]
    changes.append(f"source.url={project.warehouse.url}")
    pilz.init(
        project.warehouse.url,
        "churned",
        table=project.table("data"),
        key="id",
        out=project.job,
        overrides=changes,
    )
    model = pilz.train(project.job, overrides=changes)
    assert model.scans <= 5 and model.summary.classes["1"].roc_auc > 0.7
    for _ in range(2):
        pilz.score(project.job, overrides=changes)
    found = project.warehouse.query(f"SELECT id, probability, score FROM {project.table('scores')}")
    assert_same_scores(found.sort("id"), model.predict(frame))
    exported = project.warehouse.query(pilz.export(project.job, overrides=changes).sql)
    assert_same_scores(exported.sort("id"), model.predict(frame))
    assert pilz.monitor(project.job, overrides=changes).alerts == []
    assert project.warehouse.tables() == {"data", "scores", "scores_pilz_runs"}


def test_a_sample_is_drawn_and_no_more_is_fetched(on_warehouse):
    frame = as_created_without_quotes(on_warehouse, tables.customers(8000))
    on_warehouse.write(frame, train={"pool_rows": 2000, "n_trees": 5})
    model = pilz.train(on_warehouse.job)
    assert model.rows_fetched < 2500 and model.id == pilz.train(on_warehouse.job).id
    assert model.summary.classes["1"].roc_auc > 0.7
    if on_warehouse.warehouse.dialect == "trino":
        assert model.bytes_scanned > 8000


def test_every_name_has_the_case_that_snowflake_would_need(on_warehouse, churn_model):
    """Its stand-in ignores case, so sqlglot resolves each statement by Snowflake's rules."""
    if on_warehouse.warehouse.dialect != "snowflake":
        pytest.skip("Only Snowflake tells quoted names apart by case.")
    frame, log = tables.customers(900).rename(str.upper), on_warehouse.folder / "log.sql"
    on_warehouse.write(frame, score={"mode": "incremental", "reasons": 1})
    pilz.train(on_warehouse.job, log_sql=log)
    statements = log.read_text()
    for rows in (frame[:500], frame):
        on_warehouse.warehouse.load("data", rows)
        pilz.score(on_warehouse.job, log_sql=log)
        statements += log.read_text()
    schema = {"DB": {on_warehouse.warehouse.schema: {"DATA": dict.fromkeys(frame.columns, "TEXT")}}}
    scores = dict.fromkeys(map(str.upper, on_warehouse.read().columns), "TEXT")
    staged = {"ID" if name == "ID" else f'"{name.lower()}"': "TEXT" for name in scores}
    schema["DB"][on_warehouse.warehouse.schema] |= {"SCORES": scores} | dict.fromkeys(
        re.findall(r"SCORES_PILZ_[0-9A-F]{12}", statements), staged
    )
    queries = [
        each
        for each in sqlglot.parse(statements, "snowflake")
        if each and each.find(sqlglot.exp.With)
    ]
    assert len(queries) > 6 and not re.search(r'"pilz_\w+"\.', statements)
    for query in queries:
        qualify(query, dialect="snowflake", schema=schema, catalog="DB")


def test_a_training_reads_one_snapshot(on_warehouse):
    if on_warehouse.warehouse.dialect != "trino":
        pytest.skip("ClickHouse has no time travel, and the stand-ins have none to speak of.")
    on_warehouse.warehouse.load("data", pl.DataFrame({"id": [1, 2]}))
    source = Source(url=on_warehouse.warehouse.url, table="data")
    with connect(source, Traffic()) as engine:
        engine.relation(source, "source")
        on_warehouse.warehouse.query(f"INSERT INTO {on_warehouse.table('data')} VALUES 3")
        assert len(engine.run(engine.relation(source, "source").select)) == 2


def test_ctrl_c_cancels_the_statement(on_warehouse):
    if on_warehouse.warehouse.dialect != "trino":
        pytest.skip("Only Trino runs here as a server that can be asked what it is running.")
    many = ", ".join(f"UNNEST(sequence(1, 9000)) AS t{at} (n{at})" for at in range(3))
    slow = f"SELECT max(n0 + n1 + n2) AS slow FROM {many}"
    with connect(Source(url=on_warehouse.warehouse.url, table="t"), Traffic()) as engine:
        threading.Timer(2, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            engine.run(slow)
    time.sleep(1)
    asked = f"SELECT state, source FROM system.runtime.queries WHERE query = '{slow}'"
    assert on_warehouse.warehouse.query(asked).rows() == [("FAILED", "pilz")]


@pytest.mark.servers
@pytest.mark.parametrize(
    "url",
    [
        "trino://u:hunter2@127.0.0.1:{}/lake",
        "clickhouse://u:hunter2@127.0.0.1:{}/db",
        "snowflake://u:hunter2@account/db?host=127.0.0.1&port={}&protocol=http",
        "bigquery://project?api_endpoint=http://127.0.0.1:{}",
    ],
)
def test_a_server_that_is_not_there_is_named_without_the_password(url):
    source = {"url": url.format(servers.free_port()), "table": "t", "timeout": 1}
    with pytest.raises(pilz.RunError, match="Cannot connect to") as failure:
        pilz.train({"source": source, "target": "y"})
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize(
    "key",
    ["access_token", "private_key_file_pwd", "passcode", "s3.secret-access-key", "credential"],
)
def test_no_secret_option_is_shown_or_kept(key):
    url = f"trino://u@host/lake?{key}=hunter2&role=reader"
    for shown in (redacted(url), without_secret(url)):
        assert "hunter2" not in shown and shown.endswith("&role=reader")
