"""What a row sees of its entity's earlier rows, against a loop over them."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pilz.codegen.dialects import DIALECTS
from pilz.codegen.layout import render
from pilz.codegen.nodes import of_table
from pilz.codegen.related.events import OtherRows, on_clock
from pilz.codegen.related.joined import JoinedTable, with_features
from pilz.codegen.user_sql import table_rows
from pilz.inspection.history_features import history_features
from pilz.inspection.related_features import ColumnFacts, EventFacts, event_features
from pilz.model.columns import Column, Kind
from pilz.model.related import Aggregate, Measure, RelatedTable
from tests.support.jobs import in_duckdb

DAY, START = timedelta(days=1), datetime(2024, 1, 1)
AMOUNT = Column(name="amount", kind=Kind.NUMBER)
SHOP = ColumnFacts(Column(name="shop", kind=Kind.TEXT, categorical=True), 2, {"a": 0.5, "b": 0.5})
FRAUD = Measure(column=Column(name="fraud", kind=Kind.CODE), spellings=("1",))
FEATURES = history_features(
    ["card"],
    [1, 3],
    {Measure(column=AMOUNT, digits=2): True},
    [SHOP],
    {"rate": Aggregate(function="mean", measure=FRAUD, lag=2 * 86_400)},
    set(),
    has_occasions=True,
)
SCHEMA = {"card": int, "ts": pl.Datetime("us"), "amount": float, "shop": str, "fraud": int}


def frame(rows):
    return pl.DataFrame(rows, SCHEMA, orient="row").with_row_index("id").cast({"id": int})


def sql_of(table, dialect="duckdb", rows="data", events="data", more=None, key=()):
    dialect = DIALECTS[dialect]
    rows, events, more = (each and table_rows(each, "", dialect) for each in (rows, events, more))
    joined = JoinedTable(table, events, {"card": "card"}, more=more and OtherRows(more, key))
    clock = on_clock(of_table("pilz_rows", "ts"), Kind.TIMESTAMP, dialect)
    return f"{render(with_features(rows, clock, [joined], dialect), dialect)} {dialect.suffix}"


TIME = Column(name="ts", kind=Kind.TIMESTAMP)
HISTORY = RelatedTable(name="h", time=TIME, features=FEATURES, is_running=True, is_history=True)


def by_hand(aggregate, row, rows):
    function, measure, lag = aggregate.function, aggregate.measure, timedelta(seconds=aggregate.lag)
    if function == "own":
        return np.nan if row["amount"] is None else row["amount"]
    oldest = lag + (aggregate.days or 1e4) * DAY
    seen = [
        each
        for each in rows
        if row["card"] is not None and each["card"] == row["card"]
        if each["ts"] < row["ts"] and lag <= row["ts"] - each["ts"] < oldest
    ]
    ages = [(row["ts"] - each["ts"]) / DAY for each in seen]
    if function == "first":
        return np.nan if row["card"] is None else float(not seen)
    if function in ("count", "occasions"):
        return len(ages if function == "count" else set(ages))
    if function == "occasion_gap":
        return np.ptp(ages) / (len(set(ages)) - 1) if len(set(ages)) > 1 else np.nan
    values = [each[measure.column.name] for each in seen] if measure else ages
    if function == "alike":
        values = [value == row["shop"] for value in values if row["shop"]]
    values = [value for value in values if value is not None]
    totals = {"recency": min, "tenure": max, "max": max, "mean": np.mean, "alike": np.mean}
    return totals[function](values) if values else np.nan


def assert_as_by_hand(found, rows, seen):
    def column(aggregate):
        return np.array(
            [by_hand(aggregate, row, seen.to_dicts()) for row in rows.to_dicts()], float
        )

    for feature in FEATURES:
        expected = column(feature.of)
        if feature.divided_by:
            expected /= np.where((by := column(feature.divided_by)) == 0, np.nan, by)
        got = found.sort("id")[feature.name].cast(pl.Float64).to_numpy()
        np.testing.assert_allclose(got, expected, atol=1e-9, err_msg=feature.name)


# Each moment lies at, just before or just after the edge of some window or of the delay.
ROW = st.tuples(
    st.sampled_from([1, 1, 2, None]),
    st.builds(
        lambda d, s: START + d * DAY + timedelta(seconds=s), st.integers(0, 6), st.integers(-1, 1)
    ),
    st.sampled_from([0.0, 2.5, 19.99, None]),
    st.sampled_from(["a", "b", None]),
    st.sampled_from([0, 1, None]),
)


@settings(max_examples=12, deadline=None)
@given(st.lists(ROW, min_size=10, max_size=25))
def test_a_row_sees_only_earlier_rows_and_final_labels(rows):
    rows = frame(rows)
    assert_as_by_hand(in_duckdb(sql_of(HISTORY), data=rows), rows, rows)


def drawn(count, seed=0):
    rng = np.random.default_rng(seed)
    times = [START + timedelta(hours=12 * int(step)) for step in rng.integers(0, 16, count)]
    columns = rng.integers(0, 3, count), times, rng.integers(0, 9, count) / 4
    others = rng.choice(["a", "b"], count), rng.integers(0, 2, count)
    return frame(list(zip(*(np.array(c).tolist() for c in (*columns, *others)), strict=True)))


def test_every_engine_joins_the_batch_to_the_source_and_counts_no_row_twice(executing):
    rows = drawn(40)
    known = rows.filter(pl.col("ts") < START + 5 * DAY)
    batch = rows.filter(pl.col("ts") >= START + 3 * DAY)
    executing.load("known", known)
    executing.load("batch", batch.drop("fraud"))
    names = map(executing.qualified, ("batch", "known", "batch"))
    seen = rows.with_columns(pl.when(pl.col("id").is_in(known["id"].implode())).then("fraud"))
    found = executing.query(sql_of(HISTORY, executing.dialect, *names, key=["id"]))
    assert_as_by_hand(found, batch, seen)


@pytest.mark.parametrize(("key", "expected"), [(["id"], [0, 2]), ([], [0, 1])])
def test_a_new_row_of_a_known_moment_is_told_by_its_key(key, expected):
    rows = frame([(1, START + days * DAY, 1, "a", 0) for days in (0, 0, 1)])
    sql = sql_of(HISTORY, "duckdb", "batch", "known", "batch", key)
    found = in_duckdb(sql, known=rows.head(1), batch=rows.tail(2)).sort("id")
    assert found["rows of this card so far"].to_list() == expected


def test_a_row_sees_one_that_came_a_fraction_of_a_second_before():
    times = [START + timedelta(milliseconds=each) for each in (100, 100, 300, 900)]
    found = in_duckdb(sql_of(HISTORY), data=frame([(1, time, 1, "a", 0) for time in times]))
    assert found.sort("id")["rows of this card so far"].to_list() == [0, 0, 2, 3]


def test_a_vast_number_spoils_no_window_that_it_has_left():
    rows = frame([(1, START + d * DAY, x, "a", 0) for d, x in [(0, np.inf), (5, 1.25), (5.5, 1)]])
    [recent] = (f for f in FEATURES if f.of.days == 1 and f.of.function == "mean")
    table = HISTORY.model_copy(
        update={"features": (recent.model_copy(update={"divided_by": None}),)}
    )
    assert in_duckdb(sql_of(table), data=rows).sort("id")[recent.name][2] == 1.25


@pytest.mark.parametrize("kind", [Kind.DATE, Kind.TIMESTAMP])
@pytest.mark.parametrize("before_cutoff", [False, True])
def test_running_totals_give_what_the_join_gives(kind, before_cutoff):
    columns = [ColumnFacts(AMOUNT, 0, {}), SHOP]
    facts = EventFacts(100, 10, np.zeros(9), columns, has_occasions=before_cutoff)
    features = [f for f in event_features("e", facts, [0.5, 1, 3], set()) if f.can_run]
    events = drawn(60, 1).cast({"ts": pl.Date} if kind is Kind.DATE else {})
    time, found = Column(name="ts", kind=kind), []
    for is_running in (False, True):
        table = RelatedTable(
            name="e",
            time=time,
            features=features,
            before_cutoff=before_cutoff,
            is_running=is_running,
        )
        sql = sql_of(table, events="events")
        found.append(in_duckdb(sql, data=drawn(30), events=events).sort("id"))
    assert len(features) > 30 and found[0].equals(found[1])
