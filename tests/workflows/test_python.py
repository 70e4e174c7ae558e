"""Frames, connections and notebooks."""

import pickle

import duckdb
import pandas as pd
import polars as pl
import pytest

import pilz
from tests.support import tables
from tests.support.jobs import assert_same_scores, in_duckdb

FRAME = tables.customers(800)
OPTIONS = {"target": "churned", "train": {"n_trees": 5}}


@pytest.fixture(scope="module")
def model():
    return pilz.train(FRAME, **OPTIONS)


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame.to_pandas,
        lambda frame: (
            frame.to_pandas()
            .astype({"plan": "category", "age": "Int64"})
            .set_axis(range(900, 100, -1))
        ),
        lambda frame: frame.to_pandas(use_pyarrow_extension_array=True),
        pl.DataFrame.to_arrow,
        pl.DataFrame.lazy,
        lambda frame: frame.cast({"plan": pl.Categorical}),
    ],
)
def test_every_frame_gives_the_same_model_and_scores(model, convert):
    assert pilz.train(convert(FRAME), **OPTIONS).id == model.id
    assert model.predict(convert(FRAME)).equals(model.predict(FRAME))


def test_an_open_connection_is_used_and_left_as_it_was(model):
    with duckdb.connect() as connection:
        connection.register("frame", FRAME)
        connection.execute("CREATE TEMP TABLE people AS FROM frame")
        assert pilz.train(connection, source={"table": "people"}, **OPTIONS).id == model.id
        pilz.score(
            connection,
            source={"table": "people"},
            model=model,
            score={"output": {"table": "scores"}},
        )
        assert_same_scores(
            pl.DataFrame(connection.sql("FROM scores").materialize()), model.predict(FRAME)
        )
        assert connection.sql(
            "SELECT current_setting('python_enable_replacements')"
        ).fetchall() == [(True,)]


def test_scoring_a_frame_gives_decisions_and_reasons(model):
    result = pilz.score(FRAME, model=model, decision={"capacity": 10}, score={"reasons": 1})
    assert_same_scores(result.frame, model.predict(FRAME))
    assert (
        result.frame["flagged"].sum() == result.totals.flagged == 10
        and "reason_1" in result.frame.columns
    )


def test_a_notebook_shows_the_summary_with_names_as_text():
    html = pilz.train(FRAME.rename({"logins": "<script>x"}), **OPTIONS)._repr_html_()
    assert "Average precision" in html and "&lt;script&gt;x" in html and "<script>" not in html


def test_a_model_travels(model, tmp_path):
    model.save(tmp_path / "model.json")
    assert pilz.load(tmp_path / "model.json").id == pickle.loads(pickle.dumps(model)).id == model.id
    assert_same_scores(in_duckdb(model.to_sql("t", key="id"), t=FRAME), model.predict(FRAME))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.predict(FRAME.drop("logins")), "lack 'logins'"),
        (lambda model: model.predict(FRAME.cast({"logins": pl.String})), "'logins' holds String"),
        (lambda model: model.predict([1, 2]), "cannot read a list"),
        (lambda model: pilz.train(FRAME, traget="churned"), "Did you mean 'target'"),
        (lambda model: pilz.train(FRAME), "target.column is required"),
        (
            lambda model: pilz.train(pd.DataFrame([[1, 2]], columns=["a", "A"]), target="a"),
            "one name in SQL",
        ),
        (lambda model: pilz.score(FRAME, target="churned"), "There is no model"),
    ],
)
def test_mistakes_are_named(model, call, message):
    with pytest.raises(pilz.PilzError, match=message):
        call(model)


def test_pandas_intervals_are_categories_and_numbers_as_text_are_warned_of(model):
    frame = (
        FRAME.to_pandas().astype({"price": str}).assign(band=lambda f: pd.cut(f.pop("logins"), 4))
    )
    with pytest.warns(UserWarning, match="Left out price"):
        assert pilz.train(frame, **OPTIONS).summary.importances["band"] > 0.3


def test_a_data_file_needs_no_job(model, tmp_path):
    FRAME.write_csv(tmp_path / "rows.csv")
    assert pilz.train(tmp_path / "rows.csv", **OPTIONS).stored.predictor == model.stored.predictor
    output = {"path": tmp_path / "scores.csv"}
    assert (
        pilz.score(tmp_path / "rows.csv", model=model, score={"output": output}).totals.rows == 800
    )
