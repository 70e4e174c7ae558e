"""Date features in each engine's SQL, in a session with summer time, against those in memory."""

from datetime import datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
import sqlglot

import pilz
from pilz.model.derived.calendar import Calendar, Elapsed
from tests.codegen.test_dialects import KEYED, RENDERED, scored
from tests.support import tables
from tests.support.jobs import assert_same_scores

EDGES = [
    datetime(2024, 3, 10, 2, 30),  # which New York skips
    datetime(2024, 11, 3, 1, 30),  # which it has twice
    datetime(2024, 11, 3, 5, 30),
    datetime(2024, 11, 3, 6, 30),
    datetime(2023, 12, 31, 23, 59, 59, 999_999),
    datetime(2024, 2, 29),
    None,
]


def dated(rows, seed=0):
    rng = np.random.default_rng(seed)

    def moments():
        seconds = rng.integers(0, 1400 * 86_400, rows - len(EDGES)).tolist()
        drawn = [datetime(2021, 1, 1) + timedelta(seconds=each) for each in seconds]
        return pl.Series([*drawn, *EDGES])

    frame = pl.DataFrame(
        {
            "id": range(rows),
            "plain": moments(),
            "zoned": moments().dt.replace_time_zone("UTC"),
            "day": moments().dt.date(),
        }
    )
    plain, zoned, day = (pl.col(name).dt for name in ("plain", "zoned", "day"))
    gap = pl.col("plain") - zoned.replace_time_zone(None)
    signs = [
        *(each.weekday() > 5 for each in (plain, zoned, day)),
        *(each.hour() < 6 for each in (plain, zoned)),
        *(each.day() < 8 for each in (zoned, day)),
        zoned.month() == 12,
        gap.is_between(timedelta(0), timedelta(days=200)),
    ]
    return frame.with_columns(
        y=tables.labels(frame.select(2 * pl.sum_horizontal(signs) - 5).to_series().to_numpy())
    )


@pytest.fixture(scope="module")
def dated_model():
    model = pilz.train(
        dated(8000), target="y", holdout={"time": False}, train={"n_trees": 200}, **KEYED
    )
    derived = model.stored.predictor.ensembles[0].derived
    assert {f.part for f in derived if isinstance(f, Calendar)} == {
        "hour",
        "weekday",
        "day",
        "month",
    }
    assert any(isinstance(feature, Elapsed) for feature in derived)
    return model


def assert_as_in_memory(engine, model, frame):
    if engine.rounds_seconds:
        frame = frame.with_columns(pl.selectors.datetime().dt.truncate("1s"))
    assert_same_scores(scored(engine, model, frame), model.predict(frame))


def test_date_features_score_as_in_memory(executing, dated_model):
    frame = dated(1500, seed=1)
    assert_as_in_memory(executing, dated_model, frame)


def test_dates_before_1970_score_as_in_memory(executing, dated_model):
    frame = dated(300, seed=2).with_columns(pl.col("plain", "day").dt.offset_by("-60y"))
    assert_as_in_memory(executing, dated_model, frame)


@pytest.mark.parametrize("dialect", RENDERED)
def test_rendered_date_features_parse(dialect, dated_model):
    parsed = sqlglot.parse_one(dated_model.to_sql("t", dialect), dialect)
    assert {"plain", "zoned", "day"} <= {
        c.name.lower() for c in parsed.find_all(sqlglot.exp.Column)
    }


def test_intervals_and_times_of_day_train_and_score_in_the_engine(everywhere):
    rng = np.random.default_rng(0)
    waited, hour = rng.integers(-50_000, 200_000, 2000), rng.integers(0, 24, 2000)
    frame = pl.DataFrame(
        {
            "id": range(2000),
            "waited": [timedelta(seconds=int(each)) for each in waited],
            "clock": [time(int(each), 30, 1, 500_000) for each in hour],
            "y": tables.labels(-3 + 3 * (waited > 150_000) + 3 * (hour < 5)),
        }
    )
    dialect = everywhere.warehouse.dialect
    if dialect == "spark":  # which has no type for a time of day
        frame = frame.drop("clock")
    if dialect in ("clickhouse", "snowflake", "bigquery"):  # whose clients send no interval here
        frame = frame.drop("waited")
    columns = {
        "duckdb": "to_seconds(waited) AS waited, CAST(clock AS TIME) AS clock",
        "postgres": "waited * INTERVAL '1 second' AS waited, CAST(clock AS time) AS clock",
        "spark": "make_dt_interval(0, 0, 0, waited) AS waited",
        "trino": "waited * INTERVAL '1' SECOND AS waited, CAST(clock AS TIME(3)) AS clock",
        "clickhouse": "CAST(clock AS Time64(3)) AS clock",
        "snowflake": 'CAST("clock" AS TIME) AS "clock"',
        "bigquery": "CAST(clock AS TIME) AS clock",
    }[dialect]
    plain = frame.with_columns(
        pl.col(pl.Duration).dt.total_seconds(), pl.col(pl.Time).dt.to_string("%T%.f")
    )
    query = f"SELECT id, y, {columns} FROM {everywhere.table('data')}"
    everywhere.write(plain, "y", source={"table": None, "query": query})
    assert set(pilz.train(everywhere.job).summary.importances) == set(frame.columns) - {"id", "y"}
    everywhere.assert_parity(frame)
