"""Related features in each engine's SQL, against a loop over the events."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
import sqlglot
from hypothesis import given, settings
from hypothesis import strategies as st

import pilz
from pilz.codegen.dialects import DIALECTS
from pilz.codegen.layout import render
from pilz.codegen.nodes import of_table
from pilz.codegen.related.events import on_clock
from pilz.codegen.related.joined import JoinedTable, with_features
from pilz.codegen.user_sql import table_rows
from pilz.inspection.related_features import ColumnFacts, EventFacts, event_features
from pilz.model.columns import Column, Kind
from pilz.model.related import RelatedTable
from tests.codegen.test_dialects import RENDERED
from tests.support import tables
from tests.support.jobs import assert_same_scores, in_duckdb

COLUMNS = [
    ColumnFacts(Column(name="amount", kind=Kind.NUMBER), 3.0, {}),
    ColumnFacts(Column(name="channel", kind=Kind.TEXT, categorical=True), 3, {"phone": 0.3}),
]
EVERY = event_features("orders", EventFacts(100, 10, np.zeros(9), COLUMNS), [7, 30], set())


def features_sql(dialect, rows="data", events="orders"):
    dialect, time = DIALECTS[dialect], Column(name="ordered_at", kind=Kind.TIMESTAMP)
    table = RelatedTable(name="orders", time=time, features=EVERY)
    joined = JoinedTable(table, table_rows(events, "", dialect), {"customer_id": "customer_id"})
    cutoff = on_clock(of_table("pilz_rows", "month"), Kind.DATE, dialect)
    select = with_features(table_rows(rows, "", dialect), cutoff, [joined], dialect)
    return f"{render(select, dialect)} {dialect.suffix}"


def by_hand(aggregate, events, cutoff):
    ages = [(cutoff - event["ordered_at"]) / timedelta(days=1) for event in events]
    seen = [(a, e) for a, e in zip(ages, events, strict=True) if 0 <= a < (aggregate.days or 1e9)]
    ages, function, measure = [age for age, _ in seen], aggregate.function, aggregate.measure
    if function == "last":
        seen = [(age, event) for age, event in seen if age == min(ages)]
    values = [event[measure.column.name] for _, event in seen] if measure else ages
    values = [v == measure.level for v in values] if measure and measure.level else values
    values = [value for value in values if value is not None]
    counted = {"count": len, "sum": sum, "distinct": lambda v: len(set(v))}
    counted["active_days"] = lambda v: len({int(age) for age in v})
    if function in counted:
        return counted[function](values)
    if function == "gap":
        return (max(ages) - min(ages)) / (len(ages) - 1) if ages[1:] else np.nan
    rest = {"recency": min, "min": min, "tenure": max, "max": max, "mean": np.mean, "last": np.mean}
    return float(rest[function](values)) if values else np.nan


def test_every_kind_of_feature_is_what_its_words_say(executing):
    rows, orders, _ = tables.shop(25)
    edges = [
        datetime(2024, 6, 1),
        datetime(2024, 6, 1),
        datetime(2024, 5, 2),
        datetime(2024, 6, 1, 0, 0, 1),
    ]
    orders = pl.concat(
        [
            orders,
            orders.head(4).with_columns(
                customer_id=pl.lit(3, pl.Int64), ordered_at=pl.Series(edges)
            ),
        ]
    )
    executing.load("data", rows)
    executing.load("orders", orders)
    sql = features_sql(executing.dialect, *map(executing.qualified, ("data", "orders")))
    found = executing.query(sql).sort("row")
    events = {c: orders.filter(customer_id=c).to_dicts() for c in range(25)}
    moments = rows.select("customer_id", pl.col("month").cast(pl.Datetime)).rows()

    def column(aggregate):
        return np.array([by_hand(aggregate, events[c], cutoff) for c, cutoff in moments], float)

    assert len(EVERY) > 30
    for feature in EVERY:
        expected = column(feature.of) - (column(feature.minus) if feature.minus else 0)
        if feature.divided_by:
            expected /= np.where((by := column(feature.divided_by)) == 0, np.nan, by)
        got = found[feature.name].cast(pl.Float64).to_numpy()
        np.testing.assert_allclose(got, expected, atol=1e-9, err_msg=feature.name)


@settings(max_examples=15, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 14),
            st.integers(1, 10**13),
            st.floats(),
            st.sampled_from(["phone", "new"]),
        ),
        max_size=30,
    )
)
def test_no_later_event_changes_a_feature(later):
    rows, orders, _ = tables.shop(15)
    cutoff = datetime(2024, 8, 1)
    rows, earlier = rows.filter(month=cutoff.date()), orders.filter(pl.col("ordered_at") <= cutoff)
    added = [(0, who, cutoff + timedelta(microseconds=after), *rest) for who, after, *rest in later]
    changed = pl.concat([earlier, pl.DataFrame(added, schema=orders.schema, orient="row")])
    before, after = (
        in_duckdb(features_sql("duckdb"), data=rows, orders=events).sort("row")
        for events in (orders, changed)
    )
    assert before.equals(after)


@pytest.fixture(scope="module")
def shop_model():
    rows, orders, people = tables.shop()
    related = [
        {"table": orders, "name": "orders", "join": "customer_id", "time": "ordered_at"},
        {"table": people, "name": "people", "join": {"id": "customer_id"}},
    ]
    options = {"source": {"key": "row"}, "features": {"related": related}}
    return pilz.train(rows, target="churned", train={"n_trees": 30}, **options), options


def test_exported_sql_scores_as_pilz_does(executing, shop_model):
    model, options = shop_model
    rows, orders, people = tables.shop()
    for name, frame in {"data": rows, "orders": orders, "people": people}.items():
        executing.load(name, frame)
    related = [
        each | {"table": executing.qualified(each["name"])}
        for each in options["features"]["related"]
    ]
    job = {
        "source": {"url": "w.duckdb", "table": "t", "key": "row"},
        "features": {"related": related},
    }
    sql = pilz.export(job, executing.dialect, table=executing.qualified("data"), model=model).sql
    expected = pilz.score(rows, model=model, **options).frame.sort("row")
    assert_same_scores(executing.query(sql).sort("row"), expected)


@pytest.mark.parametrize("dialect", RENDERED)
def test_rendered_sql_parses(dialect, shop_model):
    model, options = shop_model
    sql = pilz.export(tables.shop(20)[0], dialect, table="t", model=model, **options).sql
    names = {
        table.name.lower() for table in sqlglot.parse_one(sql, dialect).find_all(sqlglot.exp.Table)
    }
    assert {"t", "orders", "people"} <= names


def test_dbt_refers_to_each_table(shop_model):
    model, options = shop_model
    related = [each | {"table": f"raw.{each['name']}"} for each in options["features"]["related"]]
    job = {
        "source": {"url": "w.duckdb", "table": "t", "key": "row"},
        "features": {"related": related},
    }
    sql = pilz.export(job, table="rows", format="dbt", model=model).sql
    calls = ['{{ ref("rows") }}', '{{ source("raw", "orders") }}', '{{ source("raw", "people") }}']
    assert all(call in sql for call in calls) and "pilz_dbt" not in sql
