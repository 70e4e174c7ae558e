"""Pilz keeps nothing that it does not need, and destroys nothing that it did not write."""

import signal
import subprocess
import time
from contextlib import suppress
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest

import pilz
from pilz.cli.texts import TEXTS
from pilz.workflows.preparation.source import planned_split
from tests.support import servers, tables
from tests.support.jobs import command

FIRST = ["Ana", "Bo", "Chen", "Dara", "Emil", "Femi", "Gita", "Hans", "Ines", "Jon"]


def orders(rows=4000, people=1200):
    """Each person has a rate of their own, so every column about them predicts."""
    rng = np.random.default_rng(0)
    who = rng.integers(people, size=rows)
    surnames = ["Z" + "".join(rng.choice(list("aeiknorst"), 7)) for _ in range(people)]
    about = {
        "buyer": [f"{FIRST[n % 10]} {surnames[n]}" for n in range(people)],
        "last_name": surnames,
        "reach": [f"+49 170 {5550000 + n}" for n in range(people)],
        "phone": [f"{4155550000 + n}" for n in range(people)],
        "contact": [
            f"{surnames[n]}@example.com" if n % 3 == 0 else f"k{n % 7}" for n in range(people)
        ],
        "paid_with": [f"4111 1111 {1000 + n} 1111" for n in range(people)],
        "lname": [name.lower() for name in surnames],
        "delivery": [f"{n} {surnames[n]} Road" for n in range(people)],
        "note": [f"asked us to call {surnames[n]} back later" for n in range(people)],
    }
    columns = {name: np.array(values)[who] for name, values in about.items()}
    amount = rng.uniform(1, 100, rows).round(2)
    label = tables.labels(rng.normal(-2, 2, people)[who] + amount / 50)
    return pl.DataFrame({"id": range(rows), **columns, "amount": amount, "y": label}), surnames


def test_personal_columns_are_no_features_unless_named(tmp_path):
    frame, surnames = orders()
    options = {"target": "y", "source": {"key": "id"}, "train": {"n_trees": 10}}
    model = pilz.train(frame, model=tmp_path / "model.json", **options)
    assert set(model.summary.left_out) == set(frame.columns) - {"id", "amount", "y"}
    text = (tmp_path / "model.json").read_text() + model.to_sql("t")
    assert not [word for word in (*surnames, "5550") if f"{word}" in text and not word.isdigit()]
    named = pilz.train(frame, features={"include": ["last_name", "amount"]}, **options)
    assert named.summary.importances["last_name"] > 0.3
    explained = pilz.explain(frame, model=named)
    shown = pilz.report(frame, tmp_path / "r.html", model=named).path.read_text() + str(explained)
    assert "rare values" in shown and not [name for name in surnames if name in shown]


def test_ordinary_categories_are_not_taken_for_personal_data():
    rng, rows = np.random.default_rng(0), 3000
    frame = pl.DataFrame(
        {
            "product_name": rng.choice(
                [f"Blue Widget {c}" for c in "ABCDEFGHIJKLMNOPQRSTUVWXY"], rows
            ),
            "job_title": rng.choice(
                [f"Senior {a}{b}ist" for a in "ABCDEFGHIJKLMNOPQRST" for b in "aeiouyrlmn"], rows
            ),
            "bytes_mobile": rng.integers(10**6, 10**6 + 999, size=rows) * 50,
            "article": np.char.zfill(rng.integers(500, size=rows).astype(str), 10),
            "phone_service": rng.choice(["Yes", "No"], rows),
            "phone": rng.integers(5, size=rows),
            "postcode": rng.integers(10_000, 11_000, rows).astype(str),
            "reason": rng.choice([f"the parcel came {n} days too late" for n in range(30)], rows),
            "y": rng.random(rows) < 0.2,
        }
    )
    assert pilz.train(frame, target="y", train={"n_trees": 1}).summary.left_out == {}


def test_a_report_names_no_value_that_few_rows_hold(tmp_path):
    frame = tables.customers(3000).with_columns(
        plan=pl.when(pl.col("id") < 15).then(pl.lit("Zebra")).otherwise("plan"),
        churned=(pl.col("churned") == 1) | (pl.col("id") < 15),
    )
    model = pilz.train(
        frame, target="churned", features={"include": "plan"}, train={"n_trees": 1, "n_cat": 4}
    )
    assert "Zebra" in model.to_sql("t")
    page = pilz.report(frame, tmp_path / "r.html", model=model, by="plan").path.read_text()
    assert "Zebra" not in page + str(pilz.explain(frame, model=model)) and "(rare values)" in page


def test_the_file_holds_nothing_of_a_column_that_scoring_does_not_read(tmp_path):
    rng = np.random.default_rng(0)
    noise = {f"c{n}": rng.choice([f"secret{n}x{k}" for k in range(6)], 1500) for n in range(25)}
    frame = tables.customers(1500).with_columns(**noise)
    model = pilz.train(
        frame,
        target="churned",
        source={"key": "id"},
        train={"n_trees": 4},
        model=tmp_path / "m.json",
    )
    unread, text = (
        noise.keys() - {c.name for c in model.stored.inputs},
        (tmp_path / "m.json").read_text(),
    )
    assert len(unread) > 5 and model.stored.folds
    assert [name for name in unread if f'"{name}"' in text or f"secret{name[1:]}x" in text] == []


@pytest.mark.parametrize("after_a_run", [False, True])
@pytest.mark.parametrize("mode", ["replace", "append"])
def test_someones_file_is_not_taken_for_scores(trained, after_a_run, mode):
    score, file = {"output": {"path": "s.csv"}, "mode": mode}, trained.folder / "s.csv"
    if after_a_run:
        pilz.score(trained.job, score=score)
    file.write_text(mine := "id,model_id,scored_at\n1,mine,2026-01-01 00:00:00\n")
    with pytest.raises(pilz.JobError, match="Pilz did not write it"):
        pilz.score(trained.job, score=score)
    assert file.read_text() == mine


def test_scores_are_known_without_their_ledger(trained):
    score = {"output": {"path": "s.parquet"}}
    pilz.score(trained.job, score=score)
    (trained.folder / "s.parquet.runs.jsonl").unlink()
    assert pilz.score(trained.job, score=score).totals.rows == 1000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"name": "my app"}', "not a Pilz model"),
        ('{"format_version": 1, "theirs": true}', "not a Pilz model"),
        ('{"format_version": 99, "model_id": "0123456789ab"}', "format 99.*Upgrade"),
    ],
)
def test_another_json_file_is_not_replaced_by_a_model(trained, churn_model, content, message):
    trained.model_file.write_text(content)
    for write in (lambda: pilz.train(trained.job), lambda: churn_model.save(trained.model_file)):
        with pytest.raises(pilz.JobError, match=message):
            write()
    assert trained.model_file.read_text() == content


def test_a_damaged_model_is_kept_when_training_replaces_it(trained):
    trained.model_file.write_bytes(damaged := trained.model_file.read_bytes()[:500])
    assert pilz.train(trained.job).id == pilz.load(trained.model_file).id
    assert [f.read_bytes() for f in trained.folder.glob("*.history/*.damaged")] == [damaged]


def test_one_damaged_file_in_the_history_is_named_and_the_rest_work(project):
    project.write(tables.customers(500))
    first, second, third = (pilz.train(project.job, train={"seed": n}).id for n in range(3))
    (project.folder / f"job.model.history/{second}.json").write_text("{")
    listed = pilz.models(project.job, use=first)
    assert (listed.current, [kept.model_id for kept in listed.models]) == (first, [first, third])
    assert f"{second}.json is cut short" in " ".join(TEXTS["models"](listed))
    with pytest.raises(pilz.JobError, match="cut short"):
        pilz.models(project.job, use=second)
    assert pilz.load(project.model_file).id == first


def test_todays_rows_never_replace_a_past_batch(everywhere, churn_model):
    source = {"where": "id >= 0 -- not :as_of"}
    churn_model.save(
        everywhere.write(tables.customers(20), score={"mode": "append"}, source=source).model_file
    )
    for day in ("2026-01-02", "2026-01-03", "2026-01-03"):
        pilz.score(everywhere.job, as_of=day)
    before = everywhere.read().sort("as_of", "id")
    for day in ("2026-01-02", "2026-01-01"):
        with pytest.raises(pilz.JobError, match="would get today's rows"):
            pilz.score(everywhere.job, as_of=day)
    assert everywhere.read().sort("as_of", "id").equals(before) and len(before) == 40


def test_a_date_pinned_for_training_does_not_name_the_batch(trained):
    source = {"as_of": "2020-01-01", "where": "year(:as_of) > 2020 OR id % 2 = 0"}
    trained.write(tables.customers(20), source=source, score={"mode": "append"})
    start = datetime.now(UTC).date()
    scored = pilz.score(trained.job)
    assert scored.totals.rows == 20 and start <= scored.as_of != date(2020, 1, 1)


@pytest.mark.parametrize("mode", ["replace", "incremental", "append"])
def test_a_column_that_a_user_added_is_not_lost(transactional, churn_model, mode):
    project, rows = transactional, tables.customers(20)
    churn_model.save(project.write(rows, score={"mode": mode, "keep": "plan"}).model_file)
    pilz.score(project.job, as_of="2026-01-01")
    pilz.score(project.job, as_of="2026-01-01", score={"keep": []})
    project.warehouse.query(f"ALTER TABLE {project.table('scores')} ADD COLUMN called text")
    project.warehouse.query(f"UPDATE {project.table('scores')} SET called = 'yes' WHERE id = 3")
    project.warehouse.load("data", rows.with_columns(pl.col("price") + 1))
    with pytest.raises(pilz.JobError, match="'called', which this job does not write"):
        pilz.score(project.job, as_of="2026-01-01")
    assert project.read()["called"][3] == "yes"


def test_forced_row_security_cannot_double_the_rows(on_postgres, churn_model):
    server, scores = on_postgres.warehouse, on_postgres.table("scores")
    churn_model.save(on_postgres.write(tables.customers(20)).model_file)
    server.query(f"CREATE ROLE scorer LOGIN; GRANT ALL ON SCHEMA {server.schema} TO scorer")
    server.query(f"GRANT SELECT ON {on_postgres.table('data')} TO scorer")
    source = {"url": server.url.replace("postgres@", "scorer@")}
    pilz.score(on_postgres.job, source=source)
    server.query(f"ALTER TABLE {scores} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    server.query(f"CREATE POLICY some_rows ON {scores} USING (id < 5) WITH CHECK (true)")
    with pytest.raises(pilz.JobError, match="Row security"):
        pilz.score(on_postgres.job, source=source)
    assert len(on_postgres.read()) == 20


def test_no_state_outlives_a_transaction_behind_pgbouncer(on_postgres):
    import psycopg

    def state():
        with psycopg.connect(url, autocommit=True, prepare_threshold=None) as other:
            facts = (
                "SELECT pg_backend_pid()",
                "SELECT name, setting FROM pg_settings WHERE name <> 'application_name'",
                "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'",
                "SELECT count(*) FROM pg_class WHERE relnamespace = pg_my_temp_schema()",
            )
            return [other.execute(fact).fetchall() for fact in facts]

    on_postgres.write(tables.customers(500), score={"mode": "incremental"})
    with servers.pgbouncer(on_postgres.warehouse.url) as url:
        before, source = state(), {"url": url}
        for run in (pilz.train, pilz.score, pilz.score, pilz.evaluate, pilz.monitor, pilz.runs):
            run(on_postgres.job, source=source)
            assert state() == before
        with pytest.raises(pilz.DataError):
            pilz.score(on_postgres.job, source=source | {"where": "CAST(plan AS int) > 0"})
        assert state() == before
    assert [run.status for run in pilz.runs(on_postgres.job).runs] == ["succeeded"] * 2 + ["failed"]


def between_two_scans(monkeypatch, change):
    def planned(*arguments):
        change()
        return planned_split(*arguments)

    monkeypatch.setattr("pilz.workflows.preparation.prepare.planned_split", planned)


def test_postgres_trains_on_one_snapshot(on_postgres, monkeypatch):
    frame, data = tables.customers(2000), on_postgres.table("data")
    undisturbed = pilz.train(on_postgres.write(frame).job)
    between_two_scans(
        monkeypatch, lambda: on_postgres.warehouse.query(f"DELETE FROM {data} WHERE churned = 0")
    )
    assert pilz.train(on_postgres.job).id == undisturbed.id and len(on_postgres.read("data")) < 500


@pytest.mark.parametrize("pool_rows", [None, 2000])
def test_a_file_that_changes_between_two_scans_is_noticed(tmp_path, monkeypatch, pool_rows):
    frame, file = tables.customers(8000), tmp_path / "rows.parquet"
    frame.write_parquet(file)
    fewer = frame.filter((pl.col("churned") == 1) | (pl.col("id") % 2 == 0))
    between_two_scans(monkeypatch, lambda: fewer.write_parquet(file))
    with pytest.raises(pilz.RunError, match="changed between two scans"):
        pilz.train(file, target="churned", train={"pool_rows": pool_rows})


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_during_a_duckdb_statement_is_an_interruption(trained, sent):
    slow = "source.where=id > (SELECT count(DISTINCT i % 7) FROM range(1000000000000) AS r(i))"
    log = trained.folder / "log.sql"
    scoring = command("score", trained.job, "--set", slow, "--log-sql", log)
    with subprocess.Popen(scoring, stderr=subprocess.PIPE, text=True) as process:
        while not (log.exists() and "COUNT(" in log.read_text()) and process.poll() is None:
            time.sleep(0.05)
        time.sleep(0.5)
        process.send_signal(sent)
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        process.kill()
        assert process.returncode == 130 and "Traceback" not in process.stderr.read()
    assert [run.status for run in pilz.runs(trained.job).runs] == ["interrupted"]


@pytest.mark.parametrize(
    "write",
    [
        lambda job, file: pilz.export(job, out=file),
        lambda job, file: pilz.report(job, file),
        lambda job, file: pilz.evaluate(job, log_sql=file),
    ],
)
def test_only_pilzs_own_output_is_replaced(trained, write):
    (file := trained.folder / "mine.csv").write_text(mine := "a,b\n1,2\n")
    with pytest.raises(pilz.JobError, match="Pilz did not write it"):
        write(trained.job, file)
    assert file.read_text() == mine
    file.unlink()
    for _ in range(2):
        write(trained.job, file)
    assert "Pilz" in file.read_text()
