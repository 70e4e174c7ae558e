"""Seeded changes to the input that must not matter, and some that must."""

import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow.parquet
import pytest
from sklearn.metrics import log_loss

import pilz
from tests.support import tables
from tests.support.jobs import Project, assert_same_scores, in_duckdb

ROWS = tables.customers(1500)
OUTPUTS = {"probability", "score", "flagged", "expected_saving", "rank", "reason_1", "model_id"}
OUTPUTS |= {"scored_at", "row_hash", "as_of"}


def every_command(folder, frame, key, names, extra, log=None):
    """All that the commands find, in a form that does not depend on the columns' names."""
    folder.mkdir()
    project, name = Project(folder), lambda column: names.get(column, column)
    cost = {"false_positive": 5, "false_negative": f'"{name("price")}"'}
    sections = {
        "features": {"exclude": extra + [name("id")] * (not key)},
        "decision": {"cost": cost, "capacity": 50},
        # Distilling prices the SQL's bytes, to which the length of a name adds.
        "train": {"n_trees": 3, "pool_rows": 1000},
        "score": {"mode": "incremental" if key else "append", "reasons": 1, "keep": extra[:1]},
    }
    project.write(frame.rename(names), name("churned"), key and name("id"), **sections)
    found, sent = [], []
    for run in (
        lambda job, **o: pilz.train(job, **o).summary.log_loss,
        lambda job, **o: pilz.train(job, if_better=True, **o).comparison.new_log_loss,
        lambda job, **o: pilz.score(job, **o).totals.expected_saving,
        lambda job, **o: pilz.score(job, **o).totals.rows,
        lambda job, **o: pilz.evaluate(job, by=name("plan"), **o).segments[0].outcome.cost,
        lambda job, **o: sum(rule.rows for rule in pilz.explain(job, **o).rules),
        lambda job, **o: pilz.monitor(job, **o).features[0].psi,
    ):
        found.append(run(project.job, log_sql=folder / "log.sql"))
        sent.append((folder / "log.sql").read_text())
    exported = project.warehouse.query(pilz.export(project.job).sql)
    exported = exported.sort(name("id")) if key else exported
    return [*found, *exported["probability"]], "".join(sent)


@pytest.mark.parametrize("key", [True, None])
@pytest.mark.servers
def test_no_name_in_pilzs_own_sql_is_special_to_a_user(tmp_path, key):
    expected, sql = every_command(tmp_path / "plain", ROWS, key, {}, [])
    words = {word.lower() for word in re.findall(r'AS "(\w+)"|\b(pilz_\w+)', sql) for word in word}
    words = sorted(words - {"", *ROWS.columns} | {"rowid", "file_row_number", "pilz_row"})
    assert {"key", "label", "total", "pilz_source"} <= set(words)
    rng = np.random.default_rng(0)
    for turn in range(3):
        *taken, kept = rng.choice(sorted(set(words) - OUTPUTS), 7, replace=False).tolist()
        kept = "row_order" if turn == 0 and "row_order" not in taken else kept
        extra = [kept, *(word for word in words if word not in (*taken, kept))]
        frame = ROWS.with_columns(pl.Series(w, rng.integers(12, size=len(ROWS))) for w in extra)
        names = dict(zip(ROWS.columns, taken, strict=True))
        found, _ = every_command(tmp_path / str(turn), frame, key, names, extra)
        assert found == pytest.approx(expected), names


def test_a_table_may_be_called_as_a_step_is(executing, churn_model):
    executing.load("pilz_source", rows := tables.customers(20))
    sql = churn_model.to_sql(executing.qualified("pilz_source"), executing.dialect, "id")
    assert_same_scores(executing.query(sql).sort("id"), churn_model.predict(rows))


STORAGE = {
    "column order": lambda rows: rows.select(reversed(rows.columns)),
    "float32": lambda rows: rows.cast({"price": pl.Float32, "age": pl.Float32}),
    "decimal": lambda rows: rows.cast({"price": pl.Decimal(9, 2), "logins": pl.Decimal(9, 1)}),
    "small integers": lambda rows: rows.cast({"logins": pl.UInt8, "age": pl.Int16}),
    "floats": lambda rows: rows.cast({"logins": pl.Float64}),
    "nan for null": lambda rows: rows.with_columns(pl.col("age").fill_null(np.nan)),
    "enum": lambda rows: rows.cast({"plan": pl.Enum(["premium", "plus", "basic"])}),
    "arithmetic noise": lambda rows: rows.with_columns(pl.col("price") / 3 * 0.1 * 30),
}
WRITERS = {
    "polars.parquet": pl.DataFrame.write_parquet,
    "arrow.parquet": lambda rows, file: pyarrow.parquet.write_table(rows.to_arrow(), file, 100),
    "polars.csv": pl.DataFrame.write_csv,
    "pandas.csv": lambda rows, file: rows.to_pandas().to_csv(file, index=False),
}


@pytest.mark.parametrize("storage", STORAGE)
def test_neither_type_nor_writer_changes_a_score(tmp_path, churn_model, storage):
    rows, expected = STORAGE[storage](ROWS), churn_model.predict(ROWS)
    assert_same_scores(churn_model.predict(rows), expected)
    assert_same_scores(in_duckdb(churn_model.to_sql("t"), t=rows), expected)
    for name, write in WRITERS.items():
        write(rows, tmp_path / name)
        pilz.score(
            tmp_path / name, model=churn_model, score={"output": {"path": tmp_path / "s.parquet"}}
        )
        assert_same_scores(pl.read_parquet(tmp_path / "s.parquet"), expected)


@pytest.mark.parametrize("seed", range(4))
def test_a_rows_score_does_not_depend_on_its_batch(tmp_path, churn_model, seed):
    rng = np.random.default_rng(seed)
    picked = rng.choice(len(ROWS), [1, 2, 30, 3000][seed])
    ROWS[picked].write_csv(file := tmp_path / "batch.csv")
    pilz.score(file, model=churn_model, score={"output": {"path": tmp_path / "s.parquet"}})
    for scores in (pl.read_parquet(tmp_path / "s.parquet"), churn_model.predict(ROWS[picked])):
        assert_same_scores(scores, churn_model.predict(ROWS)[picked])


@pytest.fixture(scope="module")
def quality():
    def loss(rows):
        model = pilz.train(rows.drop("id"), target="churned", train={"n_trees": 200})
        return log_loss(test["churned"], model.predict(test)["probability"]), model.summary

    test = tables.customers(20_000, 1).with_columns(noise=pl.lit("n1"))
    return loss, *loss(tables.customers(6000))


@pytest.mark.parametrize("levels", [2, 30, 300, 3000, 10**6])
def test_a_column_of_noise_changes_little(quality, levels):
    loss, plain, summary = quality
    noise = np.char.add("n", np.random.default_rng(levels).integers(levels, size=6000).astype(str))
    found, noisy = loss(tables.customers(6000).with_columns(noise=noise))
    assert found < 1.015 * plain and noisy.log_loss == pytest.approx(summary.log_loss, rel=0.015)


def test_repeating_every_row_changes_little(quality):
    loss, plain, summary = quality
    found, repeated = loss(pl.concat([tables.customers(6000)] * 3))
    assert found < 1.015 * plain and repeated.log_loss == pytest.approx(summary.log_loss, rel=0.015)


def test_any_changed_value_is_scored_again(everywhere):
    day, moment = date(2024, 1, 1), datetime(2024, 1, 1)
    values = {
        "fixed": pl.Series(
            [Decimal(v) for v in ("0", "5", "-5", "-1", "0.01")], dtype=pl.Decimal(8, 2)
        ),
        "whole": pl.Series([0, -1, 2**32 - 1, 2**32 + 1, 1]),
        "fraction": pl.Series([0.0, 0.5, -0.5, 0.5 + 1e-15, 1e-300]),
        "word": pl.Series(["", "a", "A", "a ", "b"]),
        "day": pl.Series([day + timedelta(n) for n in range(5)]),
        "moment": pl.Series([moment.replace(tzinfo=UTC) + timedelta(hours=n) for n in range(5)]),
    }
    values = {name: series.extend_constant(None, 1) for name, series in values.items()}
    rng = np.random.default_rng(0)
    picks = {name: rng.integers(6, size=3000) for name in values}
    label = tables.labels(2.0 * sum(np.isin(picked, (0, 1, 5)) - 0.5 for picked in picks.values()))
    seen = pl.DataFrame({name: values[name].gather(picked) for name, picked in picks.items()})
    model = pilz.train(seen.with_columns(y=label), target="y", train={"n_trees": 12})
    assert len(model.stored.inputs) == len(values)
    # A row for every column and every pair of its values: first the one, then the other.
    cases = [(name, a, b) for name in values for a in range(6) for b in range(6)]
    wide = " REPLACE (CAST(fixed * 100 AS DECIMAL(38, 0)) AS fixed)" * (
        everywhere.warehouse.dialect == "duckdb"
    )
    source = {"table": None, "query": f"SELECT *{wide} FROM {everywhere.table('data')}"}
    counts = []
    for turn in (1, 2):
        rows = {
            n: s.gather([c[turn] if c[0] == n else 1 for c in cases]) for n, s in values.items()
        }
        frame = pl.DataFrame({"id": range(len(cases)), **rows})
        everywhere.write(frame, "y", source=source, score={"mode": "incremental"})
        counts.append(pilz.score(everywhere.job, model=model).totals.rows)
    changed = [(n, a, b) for n, a, b in cases if a != b and (n, {a, b}) != ("word", {1, 3})]
    assert counts == [len(cases), len(changed)]
