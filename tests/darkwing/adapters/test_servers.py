"""What only a server can do wrong."""

import signal
import subprocess
import sys
import time

import pytest

import pilz
from tests.support import servers, tables
from tests.support.jobs import command, run

SECRET = "hunter2"
SLEEPING = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def as_role(project, role, password=""):
    server, schema = project.warehouse, project.warehouse.schema
    server.query(f"DROP ROLE IF EXISTS {role}; CREATE ROLE {role} LOGIN PASSWORD '{SECRET}'")
    server.query(
        f"GRANT USAGE ON SCHEMA {schema} TO {role}; GRANT SELECT ON {schema}.data TO {role}"
    )
    return server.url.replace("postgres@", f"{role}{password}@")


def test_a_role_with_only_select_trains_but_cannot_write(on_postgres):
    on_postgres.write(tables.customers(1000), key=None)
    source = {"url": as_role(on_postgres, "reader")}
    assert pilz.train(on_postgres.job, source=source).summary.rows == 1000
    with pytest.raises(pilz.RunError, match="permission denied"):
        pilz.score(on_postgres.job, source=source)
    assert on_postgres.warehouse.tables() == {"data"}


def test_a_password_appears_nowhere(on_postgres, monkeypatch):
    on_postgres.write(tables.customers(500))
    url, folder = as_role(on_postgres, "guarded", f":{SECRET}"), on_postgres.folder / "own"
    folder.mkdir()
    started = run(
        "init",
        url,
        "--target",
        "churned",
        "--table",
        on_postgres.table("data"),
        "--out",
        "j.yaml",
        cwd=folder,
    )
    shown = [started]
    for name in ("train", "export", "report", "score", "runs"):
        options = [
            "--set",
            f"source.url={url}",
            "--set",
            "train.n_trees=2",
            "--set",
            "score.output={path: s.csv}",
        ]
        shown.append(
            run(name, "j.yaml", *options, "--log-sql", f"{name}.log", "--json", cwd=folder)
        )
    assert [done.returncode for done in shown] == [0] * 6
    for wrong in (
        url.replace("@", "x@"),
        url.replace("@", "@/%zz@"),
        url.replace(SECRET, f"a@{SECRET}"),
        f"{url}?password={SECRET}&x=1",
    ):
        shown.append(run("score", "j.yaml", *options, "--set", f"source.url={wrong}", cwd=folder))
        assert shown[-1].returncode in (1, 2) and "Traceback" not in shown[-1].stderr
    texts = [done.stdout + done.stderr for done in shown]
    texts += [file.read_text(encoding="utf-8") for file in folder.rglob("*") if file.is_file()]
    assert not [text for text in texts if SECRET in text]
    monkeypatch.setenv("PGPASSWORD", SECRET)
    assert pilz.evaluate(folder / "j.yaml").classes[0].metrics.rows == 500


def test_postgres_types_and_a_uuid_key(on_postgres):
    server, schema = on_postgres.warehouse, on_postgres.warehouse.schema
    on_postgres.write(
        tables.customers(1500),
        source={"table": f"{schema}.typed"},
        score={"keep": ["plan", "tags"]},
    )
    server.query(
        f"""
        CREATE TYPE {schema}.tier AS ENUM ('basic', 'plus', 'premium');
        CREATE TABLE {schema}.typed AS SELECT
            md5(id::text)::uuid AS id, logins::numeric, plan::{schema}.tier, ARRAY[1] AS tags,
            CASE WHEN price > 90 THEN 'infinity' ELSE DATE '2020-01-01' + price::int END AS until,
            churned = 1 AS churned
        FROM {schema}.data
        """
    )
    model = pilz.train(on_postgres.job)
    assert {c.name for c in model.stored.inputs} == {
        "logins",
        "plan",
        "until",
    } and "integer[]" in model.summary.left_out["tags"]
    pilz.score(on_postgres.job, score={"mode": "incremental"})
    joined = f"SELECT count(*) FROM {schema}.scores JOIN {schema}.typed USING (id, plan)"
    assert server.query(joined).item() == 1500


def test_replacing_keeps_grants_views_and_an_open_readers_rows(on_postgres, churn_model):
    churn_model.save(on_postgres.write(tables.customers(100)).model_file)
    pilz.score(on_postgres.job)
    server, scores = on_postgres.warehouse, on_postgres.table("scores")
    server.query(
        f"CREATE ROLE analyst; GRANT SELECT ON {scores} TO analyst; CREATE UNIQUE INDEX ON "
        f"{scores} (id)"
    )
    server.query(f"CREATE VIEW {on_postgres.table('top')} AS SELECT id, probability FROM {scores}")
    server.load("data", tables.customers(150))
    with server.connect() as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        pilz.score(on_postgres.job, decision={"threshold": 0.2})
        assert reader.execute(f"SELECT count(*) FROM {scores}").fetchone() == (100,)
    assert len(on_postgres.read("top")) == 150 and "flagged" in on_postgres.read().columns
    assert server.query(f"SELECT has_table_privilege('analyst', '{scores}', 'SELECT')").item()


@pytest.fixture
def sleeping(on_postgres, churn_model):
    """A second run of `pilz score`, stuck in a statement."""
    churn_model.save(on_postgres.write(tables.customers(100)).model_file)
    pilz.score(on_postgres.job)
    slow = "source.where=CAST(pg_sleep(600) AS text) = ''"
    with subprocess.Popen(
        command("score", on_postgres.job, "--set", slow), stderr=subprocess.PIPE, text=True
    ) as process:
        wait_for(lambda: len(on_postgres.warehouse.query(SLEEPING)))
        yield process
        process.kill()
    wait_for(lambda: not len(on_postgres.warehouse.query(SLEEPING)))


def test_ctrl_c_cancels_the_statement(on_postgres, sleeping):
    sleeping.send_signal(signal.SIGINT)
    assert sleeping.wait(30) == 130 and "Traceback" not in sleeping.stderr.read()
    assert not len(on_postgres.warehouse.query(SLEEPING))
    assert pilz.runs(on_postgres.job).runs[-1].status == "interrupted"


def test_a_lost_connection_is_named_and_the_next_run_recovers(on_postgres, sleeping):
    on_postgres.warehouse.query(f"SELECT pg_terminate_backend(pid) FROM ({SLEEPING}) AS s")
    assert sleeping.wait(30) == 1 and "connection to PostgreSQL was lost" in sleeping.stderr.read()
    assert len(on_postgres.read()) == pilz.score(on_postgres.job).totals.rows == 100
    assert [each.status for each in pilz.runs(on_postgres.job).runs] == [
        "succeeded",
        "interrupted",
        "succeeded",
    ]
    assert on_postgres.warehouse.tables() == {"data", "scores", "scores_pilz_runs"}


def test_a_second_run_is_told_of_the_first(on_postgres, sleeping):
    with pytest.raises(pilz.RunError, match="Another run"):
        pilz.score(on_postgres.job, source={"timeout": 1})


@pytest.mark.servers
@pytest.mark.xdist_group("rest")
@pytest.mark.parametrize(
    "url", ["postgresql://me:{}@127.0.0.1:{}/db", "sc://127.0.0.1:{1}/;token={0}"]
)
def test_an_unreachable_server_is_named(url):
    source = {"url": url.format(SECRET, servers.free_port()), "table": "t", "timeout": 2}
    with pytest.raises(pilz.RunError, match="Cannot connect") as error:
        pilz.train({"source": source, "target": "y"})
    assert SECRET not in str(error.value)


@pytest.mark.parametrize(
    ("url", "driver", "extra"),
    [("postgresql://h/db", "psycopg", "postgres"), ("sc://h", "grpc", "spark")],
)
def test_a_missing_extra_names_the_install_command(url, driver, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, driver, None)
    monkeypatch.delitem(sys.modules, f"pilz.darkwing.adapters.{extra}", raising=False)
    with pytest.raises(pilz.JobError, match=rf"pip install '\.\[{extra}\]'"):
        pilz.train({"source": {"url": url, "table": "t"}, "target": "y"})


def test_a_spark_session_from_python_is_left_as_it_was(on_spark):
    session = on_spark.warehouse.session
    session.createDataFrame(tables.customers(500).to_arrow()).createOrReplaceTempView("mine")
    model = pilz.train(session, source={"table": "mine"}, target="churned", train={"n_trees": 2})
    assert model.summary.rows == 500
    assert session.conf.get("spark.sql.codegen.wholeStage") == "true" and not session.getTags()


def test_spark_clears_earlier_tables_and_keeps_dependent_views(on_spark, churn_model):
    churn_model.save(on_spark.write(tables.customers(50)).model_file)
    pilz.score(on_spark.job)
    on_spark.warehouse.query(
        f"CREATE VIEW {on_spark.table('top')} AS SELECT id FROM {on_spark.table('scores')}"
    )
    on_spark.warehouse.load("data", tables.customers(70))
    for _ in range(2):
        pilz.score(on_spark.job)
    assert len(on_spark.read("top")) == 70
    assert len(on_spark.warehouse.tables() - {"data", "top", "scores", "scores_pilz_runs"}) == 2


def test_ctrl_c_cancels_a_spark_job(on_spark):
    slow = "SELECT id, id % 2 AS churned, id % 7 AS x FROM range(1000000000000)"
    on_spark.write(tables.customers(5), source={"table": None, "query": slow})
    log = on_spark.folder / "log.sql"
    with subprocess.Popen(
        command("train", on_spark.job, "--log-sql", log), stderr=subprocess.PIPE, text=True
    ) as process:
        wait_for(lambda: log.exists() and "GROUP BY" in log.read_text())
        time.sleep(2)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130 and "Traceback" not in process.stderr.read()
    # The job would hold both of the server's cores for hours.
    assert on_spark.warehouse.query("SELECT count(DISTINCT id) FROM range(10)").item() == 10
