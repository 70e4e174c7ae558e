"""What release 0.1.0 stored opens whole, and is continued. `make_0_1_0.py` made the files."""

import gzip
import json
import tarfile
from pathlib import Path

import polars as pl
import pytest

import pilz
from tests.support.engines import DuckDB
from tests.support.jobs import assert_same_scores, in_duckdb

MODELS = ["binary", "tuned_on_rows", "tuned_to_rate", "classes"]


@pytest.fixture(autouse=True)
def ids(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    Path("warehouse.duckdb").write_bytes(gzip.decompress(Path("scores.duckdb.gz").read_bytes()))
    return json.loads(Path("ids.json").read_text())


@pytest.mark.parametrize("name", MODELS)
def test_a_model_keeps_its_id_and_its_scores(ids, name):
    model = pilz.load(next(Path().glob(f"*.history/{ids[name]}.json")))
    rows, expected = pl.read_parquet("new.parquet"), pl.read_parquet(f"{name}.expected.parquet")
    model.save("again.json")
    for each in (model, pilz.load("again.json")):
        assert each.id == ids[name]
        assert_same_scores(each.predict(rows), expected)
        assert_same_scores(in_duckdb(each.to_sql("t"), t=rows), expected)


def test_an_edited_model_is_still_refused():
    file = Path("binary.model.json")
    file.write_text(file.read_text().replace('"trees":', '"unlabelled":1,"trees":', 1))
    with pytest.raises(pilz.JobError, match="was edited"):
        pilz.load(file)


@pytest.mark.servers
def test_the_history_is_listed_rolled_back_and_added_to(ids):
    kept = {file: file.read_bytes() for file in Path("binary.model.history").iterdir()}
    listed = pilz.models("binary.yaml", use=ids["tuned_on_rows"])
    assert [each.model_id for each in listed.models] == [ids[name] for name in MODELS[:3]]
    assert listed.current == ids["tuned_on_rows"] == listed.models[2].tuned_from
    pilz.models("binary.yaml", use=ids["binary"])
    with pytest.raises(pilz.DataError, match="train it again"):
        pilz.train("binary.yaml", if_better=True, train={"n_trees": 1})
    pilz.train("binary.yaml", train={"n_trees": 2})
    assert len(pilz.models("binary.yaml").models) == 4
    assert {file: file.read_bytes() for file in kept} == kept


@pytest.mark.parametrize("job", ["binary.yaml", "classes.yaml"])
def test_a_model_is_explained_and_monitored_but_must_be_retrained_to_be_measured(job):
    assert pilz.load(job.replace(".yaml", ".model.json")).summary.log_loss > 0
    assert pilz.explain(job).rules
    assert pilz.monitor(job, score={"source": {"url": "recent.parquet"}}).rows == 800
    with pytest.raises(pilz.DataError, match=r"from Pilz 0\.1.*train it again"):
        pilz.evaluate(job, on="recent.parquet")
    assert "as counted in training" in pilz.evaluate(job).basis and pilz.report(job).path.exists()


def continued(mode, source, output, read):
    """Score 150 rows into an output that has 100 of them. Returns how many were scored."""
    score = {"mode": mode, "source": source | {"where": "id < 10150"}, "output": output}
    options = {"score": score | {"keep": "region"}, "decision": {"threshold": 0.4}}
    before = read()
    scored = pilz.score("binary.yaml", as_of="2026-01-03", **options).totals.rows
    after, runs = read(), pilz.runs("binary.yaml", **options).runs
    assert [(run.status, run.rows) for run in runs] == [
        ("succeeded", rows) for rows in (50, 50 if mode == "incremental" else 100, scored)
    ]
    if mode == "append":
        assert after.sort("as_of", "id").head(150).equals(before.sort("as_of", "id"))
        assert pilz.monitor("binary.yaml", as_of="2026-01-02", **options).rows == 100
        after = after.filter(pl.col("as_of") == pl.col("as_of").max())
    assert_same_scores(after.sort("id"), pl.read_parquet("binary.expected.parquet").head(150))
    return scored


@pytest.mark.parametrize(("mode", "rows"), [("incremental", 50), ("append", 150)])
@pytest.mark.parametrize("store", ["parquet", "csv", "table"])
def test_local_scores_and_their_ledger_are_continued(mode, rows, store):
    def read():
        if store == "table":
            return DuckDB(Path()).query(f"FROM {mode}")
        return (pl.read_csv if store == "csv" else pl.read_parquet)(f"{mode}.{store}")

    table = {"url": "warehouse.duckdb", "table": mode}
    output = table if store == "table" else {"path": f"{mode}.{store}"}
    assert continued(mode, {"url": "new.parquet"}, output, read) == rows


@pytest.mark.parametrize("mode", ["incremental", "append"])
def test_scores_in_postgres_are_continued(on_postgres, mode):
    server = on_postgres.warehouse
    server.query("DROP SCHEMA IF EXISTS stored CASCADE")
    server.query(gzip.decompress(Path("postgres.sql.gz").read_bytes()).decode())
    source, output = {"url": server.url, "table": "stored.new"}, {"table": f"stored.{mode}"}
    assert continued(mode, source, output, lambda: server.query(f"TABLE stored.{mode}")) >= 50


def test_spaces_around_a_files_text_change_no_score():
    model = pilz.load("binary.model.json")
    spaced = pl.read_parquet("new.parquet").with_columns(pl.col(pl.String) + " ")
    spaced.write_csv("spaced.csv")
    pilz.score("spaced.csv", model=model, score={"output": {"path": "out.csv"}})
    assert_same_scores(pl.read_csv("out.csv"), pl.read_parquet("binary.expected.parquet"))
