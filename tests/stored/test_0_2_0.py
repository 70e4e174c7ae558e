"""What release 0.2.0 stored opens whole, and is continued. `make_0_2_0.py` made the files."""

import gzip
import json
import tarfile
from pathlib import Path

import polars as pl
import pytest

import pilz
from tests.support.engines import DuckDB
from tests.support.jobs import assert_same_scores, in_duckdb

JOBS = ["related", "forward", "weights", "scorecard", "classes"]


@pytest.fixture(autouse=True)
def facts(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("0.2.0.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    Path("warehouse.duckdb").write_bytes(gzip.decompress(Path("scores.duckdb.gz").read_bytes()))
    return json.loads(Path("facts.json").read_text())


def scores_in(file):
    return pl.read_parquet(file).drop("scored_at").sort("id")


@pytest.mark.parametrize("name", [*JOBS, "tuned"])
def test_a_model_keeps_its_id_and_its_scores(facts, name):
    job, expected = f"{name.replace('tuned', 'forward')}.yaml", scores_in(f"{name}.parquet")
    model = pilz.load(next(Path().glob(f"*.history/{facts[name]['id']}.json")))
    model.save("again.json")
    for each in (model, pilz.load("again.json")):
        assert each.id == facts[name]["id"]
        pilz.score(job, model=each, score={"output": {"path": f"{name}.parquet"}})
        assert_same_scores(scores_in(f"{name}.parquet"), expected)
        exported = in_duckdb(pilz.export(job, model=each).sql).sort("id")
        assert_same_scores(exported, expected.drop("model_id"))
        if name != "related":
            found = each.predict(pl.read_parquet("new.parquet"))
            assert_same_scores(found, expected.drop("id", "model_id"))


@pytest.mark.parametrize("name", JOBS)
def test_a_model_is_measured_and_described_as_it_was(facts, name):
    job, model = f"{name}.yaml", pilz.load(f"{name}.model.json")
    assert list(model.summary.left_out) == list(facts[name]["left_out"]) != []
    assert pilz.evaluate(job, on="recent.parquet").log_loss == pytest.approx(
        facts[name]["log_loss"]
    )
    assert pilz.evaluate(job).log_loss == pytest.approx(model.summary.log_loss, abs=0.005)
    assert "note" in pilz.report(job).path.read_text() and pilz.monitor(job).rows == 200
    assert [run.rows for run in pilz.runs(job).runs] == [200]


def test_the_history_is_listed_compared_and_added_to(facts):
    kept = {file: file.read_bytes() for file in Path("forward.model.history").iterdir()}
    first, tuned = facts["forward"]["id"], facts["tuned"]["id"]
    assert pilz.compare("forward.yaml", first, tuned, on="new.parquet").rows == 200
    new = pilz.train("forward.yaml", train={"n_trees": 2})
    listed = pilz.models("forward.yaml", use=tuned)
    assert {each.model_id for each in listed.models} == {first, tuned, new.id}
    assert listed.current == tuned and {file: file.read_bytes() for file in kept} == kept


def test_what_it_exported_is_replaced():
    for file in ("forward.sql", "card.csv", "report.html"):
        pilz.export("weights.yaml", out=file)
        assert Path(file).read_text() == pilz.export("weights.yaml").sql


def continued(mode, source, output, read):
    """Score 150 rows into an output that has 100 of them. Returns how many were scored."""
    score = {"mode": mode, "source": source | {"where": "id < 10150"}, "output": output}
    options = {"score": score | {"keep": "shop"}, "decision": {"threshold": 0.4}}
    before = read()
    scored = pilz.score("forward.yaml", as_of="2026-01-03", **options).totals.rows
    after, runs = read(), pilz.runs("forward.yaml", **options).runs
    assert [(run.status, run.rows) for run in runs] == [
        ("succeeded", rows) for rows in (50, 50 if mode == "incremental" else 100, scored)
    ]
    if mode == "append":
        assert after.sort("as_of", "id").head(150).equals(before.sort("as_of", "id"))
        assert pilz.monitor("forward.yaml", as_of="2026-01-02", **options).rows == 100
        after = after.filter(pl.col("as_of") == pl.col("as_of").max())
    assert_same_scores(after.sort("id"), scores_in("forward.parquet").head(150))
    return scored


@pytest.mark.parametrize(("mode", "rows"), [("incremental", 50), ("append", 150)])
@pytest.mark.parametrize("store", ["parquet", "csv", "table"])
def test_local_scores_and_their_ledger_are_continued(mode, rows, store):
    def read():
        if store == "table":
            return DuckDB(Path()).query(f"FROM {mode}")
        if store == "csv":
            return pl.read_csv(f"{mode}.csv", schema_overrides={"model_id": pl.String})
        return pl.read_parquet(f"{mode}.parquet")

    table = {"url": "warehouse.duckdb", "table": mode}
    output = table if store == "table" else {"path": f"{mode}.{store}"}
    assert continued(mode, {"url": "new.parquet"}, output, read) == rows


@pytest.mark.parametrize(("mode", "rows"), [("incremental", 50), ("append", 150)])
def test_scores_in_postgres_are_continued(on_postgres, mode, rows):
    server = on_postgres.warehouse
    server.query("DROP SCHEMA IF EXISTS stored2 CASCADE")
    server.query(gzip.decompress(Path("postgres.sql.gz").read_bytes()).decode())
    source, output = {"url": server.url, "table": "stored2.new"}, {"table": f"stored2.{mode}"}
    assert continued(mode, source, output, lambda: server.query(f"TABLE stored2.{mode}")) == rows
