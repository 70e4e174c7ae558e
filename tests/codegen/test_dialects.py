"""Exported SQL, run on each engine with its default limits, against the in-memory scorer."""

import numpy as np
import polars as pl
import pytest
import sqlglot

import pilz
from pilz.codegen.dialects import DIALECTS
from pilz.model.contributions import contributions
from tests.support import tables
from tests.support.jobs import assert_same_scores

RENDERED = ["snowflake", "bigquery", "redshift", "databricks", "trino", "tsql"]
KEYED = {"source": {"key": "id"}}


@pytest.fixture(scope="module")
def awkward_model():
    return pilz.train(
        tables.awkward(), target="order", train={"n_trees": 200, "max_depth": 2}, **KEYED
    )


@pytest.fixture(scope="module")
def default_models(request):
    frames = [tables.campaign()]
    if file := request.config.getoption("--also-table"):
        frames.append(pl.read_parquet(file).drop("fold", strict=False))
    return [(frame, pilz.train(frame, target="label", **KEYED)) for frame in frames]


def scored(engine, model, frame, name="data", **options):
    engine.load(name, frame)
    sql = pilz.export(
        frame, engine.dialect, table=engine.qualified(name), model=model, **KEYED, **options
    ).sql
    return engine.query(sql).sort("id")


def test_awkward_values_score_as_in_memory(executing, awkward_model):
    frame = tables.awkward(1500, seed=1).with_columns(
        pl.col("level").replace({"50%": "never seen"})
    )
    if not executing.holds_infinity:
        frame = frame.with_columns(pl.when(pl.col("a b").is_finite()).then("a b"))
    assert len(awkward_model.stored.inputs) == 10
    assert_same_scores(scored(executing, awkward_model, frame), awkward_model.predict(frame))


def test_odd_levels_are_told_apart(executing):
    levels = tables.ODD_LEVELS
    frame = pl.DataFrame(
        {"x": levels * 40, "y": [at % 2 for at in range(len(levels))] * 40}
    ).with_row_index("id")
    frame = frame.cast({"id": pl.Int64})
    model = pilz.train(frame, target="y", train={"n_trees": 3}, **KEYED)
    assert (scored(executing, model, frame)["probability"].round() == frame["y"]).all()


def test_a_model_of_default_size_fits_the_default_limits(executing, default_models):
    for number, (frame, model) in enumerate(default_models):
        rows = frame.sort("id").head(2000)
        assert number or model.summary.leaves > 400
        assert_same_scores(scored(executing, model, rows, f"data{number}"), model.predict(rows))


def test_decisions_and_reasons(executing, churn_model):
    frame = tables.customers(300, seed=2)
    decision = {"cost": {"false_positive": 20, "false_negative": "3 * price"}, "capacity": 25}
    found = scored(
        executing, churn_model, frame, decision=decision, score={"reasons": 2, "keep": "plan"}
    )
    chance = churn_model.predict(frame)["probability"].to_numpy()
    saving = chance * 3 * frame["price"].to_numpy() - (1 - chance) * 20
    np.testing.assert_allclose(found["expected_saving"], saving, atol=1e-9)
    assert set(found.filter(pl.col("flagged").cast(pl.Boolean))["id"]) == set(
        np.argsort(-saving)[:25]
    )
    points = contributions(
        churn_model.stored.predictor.ensembles[0],
        churn_model.stored.values(frame.to_dict(), len(frame)),
    )
    for row, reasons in enumerate(found.select("reason_1", "reason_2").rows()):
        largest = sorted((each[row] for each in points.values() if each[row] > 0), reverse=True)[:2]
        assert [points[name][row] for name in reasons if name] == largest


def test_several_classes(executing):
    frame = tables.flowers().with_columns(pl.col("kind").replace({"rose": "O'Neil\\ 東"}))
    model = pilz.train(frame, target="kind", train={"n_trees": 5}, **KEYED)
    expected = model.predict(frame)
    found = scored(executing, model, frame)
    if executing.dialect == "bigquery":
        expected = executing.held(expected)
    assert_same_scores(found, expected)


def test_a_view(executing, churn_model):
    frame, view = tables.customers(50), executing.qualified("scored")
    executing.load("data", frame)
    options = {"table": executing.qualified("data"), "format": "view", "view": view}
    executing.query(
        pilz.export(frame, executing.dialect, model=churn_model, **KEYED, **options).sql
    )
    assert_same_scores(
        executing.query(f"SELECT * FROM {view}").sort("id"), churn_model.predict(frame)
    )


@pytest.mark.parametrize("dialect", RENDERED)
def test_rendered_sql_parses_and_keeps_its_text(dialect, awkward_model):
    options = {"decision": {"threshold": 0.2, "capacity": 5}, "score": {"reasons": 1}}
    sql = pilz.export(
        tables.awkward(1), dialect, table="t", model=awkward_model, **KEYED, **options
    ).sql
    parsed = sqlglot.parse_one(sql, dialect)
    texts = {
        node.name.removesuffix("|")
        for node in parsed.find_all(sqlglot.exp.Literal, sqlglot.exp.National)
    }
    expected = {"c:d", "東京", "50%"} | ({"O'Neil", "a\\b"} if dialect != "databricks" else set())
    assert expected <= texts


@pytest.mark.parametrize("dialect", ["tsql", "redshift"])
def test_text_is_trimmed_and_then_compared_to_its_very_end(dialect, awkward_model):
    sql = awkward_model.to_sql("t", dialect)
    assert "TRIM(" in sql and "'a|'" in sql and "'a |'" not in sql


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ("bytes", "bytes of SQL"),
        ("case_depth", "levels of CASE"),
        ("columns", "columns in one step"),
    ],
)
def test_a_passed_limit_is_named_with_the_way_out(limit, words, churn_model, monkeypatch):
    monkeypatch.setattr(DIALECTS["trino"], "limits", type(DIALECTS["trino"].limits)(**{limit: 1}))
    arguments = {"table": "t", "model": churn_model}
    with pytest.raises(pilz.JobError, match=f"{words}, and trino takes 1 .*train\\."):
        pilz.export(tables.customers(1), "trino", **arguments)
    assert (
        "SELECT" in pilz.export(tables.customers(1), "trino", ignore_limits=True, **arguments).sql
    )


def test_a_large_cross_is_split_where_a_column_must_be_small(executing):
    if executing.dialect not in ("duckdb", "trino"):
        pytest.skip("Only Trino splits it.")
    rng = np.random.default_rng(0)
    first, second = rng.integers(0, 25, (2, 40_000))
    risk = rng.normal(0, 2, (25, 25))[first, second]
    frame = pl.DataFrame({"a": first, "b": second, "y": tables.labels(risk)})
    frame = frame.with_columns(pl.col("a", "b").cast(pl.String), id=pl.int_range(len(frame)))
    model = pilz.train(frame, target="y", train={"n_trees": 200}, **KEYED)
    crosses = [f for f in model.stored.predictor.ensembles[0].derived if len(f.parts(60)) > 3]
    assert crosses
    assert_same_scores(scored(executing, model, frame[:500]), model.predict(frame[:500]))
