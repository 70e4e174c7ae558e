"""The labels equal a brute-force reference at every boundary, on every engine."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pilz
from pilz.codegen.dialects import DIALECTS
from pilz.codegen.layout import render
from pilz.codegen.related.question import QuestionSql
from pilz.codegen.user_sql import UserSql, table_rows
from pilz.model.columns import Column, Kind
from pilz.model.training.question import AskedColumns
from pilz.settings.duration import Span
from pilz.settings.question import Asking, Labelling, Question
from tests.support.questions import AS_OF, by_hand, lapse, raw_shop

CUTOFFS = [datetime(2024, 1, 31), datetime(2024, 3, 31)]
ENDS = [datetime(2024, 2, 29), datetime(2024, 4, 30)]
STARTS = [datetime(2023, 11, 30), datetime(2024, 1, 31)]
KINDS = {
    Kind.DATE: (timedelta(days=1), lambda moment: moment.date()),
    Kind.TIMESTAMP: (timedelta(seconds=1), lambda moment: moment),
    Kind.INSTANT: (timedelta(seconds=1), lambda moment: moment.replace(tzinfo=UTC)),
}


def around_the_boundaries(step):
    """Each entity has one event just before, at or just after a boundary. Half have another."""
    moments = [m + n * step for m in sorted({*CUTOFFS, *ENDS, *STARTS}) for n in (-1, 0, 1)]
    events = [(who, moment, who + 1) for who, moment in enumerate(2 * moments)]
    usual = (datetime(2024, 1, 15), datetime(2024, 3, 15))
    return events + [(who, day, 100) for who in range(len(moments)) for day in usual]


def question_sql(engine, name, asking, columns, pairs, day=None):
    dialect = DIALECTS[name]
    rows, events = (table_rows(engine.qualified(t), "table", dialect) for t in ("people", "orders"))
    sql = QuestionSql(
        asking, columns, UserSql(DIALECTS["duckdb"], day, dialect), events if pairs else None, pairs
    )
    return f"{render(sql.select(rows), dialect)} {dialect.suffix}"


def fetched(engine, sql, *columns):
    found = engine.query(sql).rename(str.lower)
    return {row[:-1]: row[-1] for row in found.select(columns).iter_rows()}


@pytest.mark.parametrize("kind", KINDS)
def test_every_boundary(executing, request, kind):
    name, (step, stored) = request.node.callspec.params["executing"], KINDS[kind]
    events = around_the_boundaries(step)
    executing.load("people", pl.DataFrame({"id": range(40)}))
    rows = [(who, stored(moment), value) for who, moment, value in events]
    executing.load("orders", pl.DataFrame(rows, ["who", "happened", "amount"], orient="row"))
    question = Question(
        predict="sum(amount) > 0",
        events={"table": "orders", "join": "who", "time": "happened"},
        within="1 month",
        active="2 months",
        at_stake="sum(amount)",
    )
    asking = Asking(question, None, (), Labelling(tuple(c.date() for c in CUTOFFS), datetime.max))
    columns = AskedColumns(time=Column(name="happened", kind=kind))
    labels, stakes = {}, {}
    for cutoff, start, end in zip(CUTOFFS, STARTS, ENDS, strict=True):
        before, after = by_hand(events, cutoff, start, end)
        labels |= {(who, str(cutoff.date())): int(who in after) for who in before}
        stakes |= {(who, str(cutoff.date())): sum(values) for who, values in before.items()}
    sql, day = (
        question_sql(executing, name, asking, columns, {"who": "id"}),
        pl.col("cutoff").cast(pl.String),
    )
    assert fetched(executing, sql, "id", day, "label") == labels and {*labels.values()} == {0, 1}
    sql = question_sql(
        executing, name, replace(asking, labelling=None), columns, {"who": "id"}, date(2024, 3, 31)
    )
    today = {key: stake for key, stake in stakes.items() if key[1] == "2024-03-31"}
    assert fetched(executing, sql, "id", day, "at_stake") == today


def test_a_cutoff_for_each_row_and_an_event_that_happens_once(executing, request):
    born, second = datetime(2024, 3, 1, 14), timedelta(seconds=1)
    offsets = [None, -second, 0 * second, second, timedelta(14), timedelta(14) + second]
    people = [
        (at, born, None if offset is None else born + offset) for at, offset in enumerate(offsets)
    ]
    people += [(6, born + timedelta(16), None), (7, born + timedelta(16) + second, None)]
    executing.load("people", pl.DataFrame(people, ["id", "born", "left_at"], orient="row"))
    question = Question(predict="any", events={"time": "left_at"}, within="14 days", delay="1 day")
    asking = Asking(question, "born", (), Labelling((), born + timedelta(31)))
    time, own = (Column(name=name, kind=Kind.TIMESTAMP) for name in ("left_at", "born"))
    name, columns = (
        request.node.callspec.params["executing"],
        AskedColumns(time=time, own_cutoff=own),
    )
    labels = fetched(executing, question_sql(executing, name, asking, columns, {}), "id", "label")
    assert labels == {(0,): 0, (3,): 1, (4,): 1, (5,): 0, (6,): 0}
    sql = question_sql(
        executing, name, replace(asking, labelling=None), columns, {}, date(2024, 3, 10)
    )
    assert sorted(executing.query(sql).rename(str.lower)["id"]) == [0, 4, 5]


PEOPLE, ORDERS = raw_shop(150)


def labels_of(orders=ORDERS, as_of=AS_OF, features=None, **keys):
    options = {"source": {"key": "id", "as_of": as_of}, "features": features or {}}
    return pilz.labels(PEOPLE, target=lapse(orders, **keys), **options)


@pytest.mark.parametrize(
    ("predict", "answer"),
    [
        ("any", bool),
        ("none", lambda values: not values),
        ("count >= 3", lambda values: len(values) >= 3),
        ("sum(amount * 2) > 100", lambda values: 2 * sum(values) > 100),
        ("mean(amount) <= 20", lambda values: sum(values) <= 20 * len(values) if values else None),
    ],
)
def test_the_printed_query_and_the_counts(project, predict, answer):
    project.warehouse.load("orders", ORDERS)
    target = lapse(project.table("orders"), predict=predict, every="2 weeks")
    target["events"]["where"] = "status = 'ok' -- not those that came back"
    project.write(PEOPLE, target, source={"as_of": str(AS_OF)})
    events = ORDERS.filter(status="ok").select("customer_id", "ordered_at", "amount").rows()
    expected = {}
    for cutoff in (datetime(2024, 12, 2) - timedelta(14 * steps) for steps in range(3, 30)):
        before, after = by_hand(events, cutoff, cutoff - timedelta(45), cutoff + timedelta(30))
        answers = {(who, cutoff.date()): answer(after.get(who, [])) for who in before}
        expected |= {key: int(label) for key, label in answers.items() if label is not None}
    found = project.warehouse.query(pilz.labels(project.job, sql=True).sql)
    assert {(who, cutoff): label for who, cutoff, label in found.iter_rows()} == expected
    counts = found.group_by("cutoff").agg(pl.len(), pl.col("label").mean()).sort("cutoff").rows()
    assert [
        (c.cutoff, c.rows, pytest.approx(c.rate)) for c in pilz.labels(project.job).cutoffs
    ] == counts


@pytest.mark.parametrize(
    ("keys", "latest"),
    [
        ({}, ["2024-10-03", "2024-11-02"]),
        ({"delay": "1 day"}, ["2024-09-03", "2024-10-03"]),
        ({"every": "friday"}, ["2024-10-25", "2024-11-01"]),
        ({"every": "month"}, ["2024-10-01", "2024-11-01"]),
        ({"as_of": date(2024, 12, 31), "within": "1 month"}, ["2024-10-31", "2024-11-30"]),
        ({"as_of": date(2026, 1, 1), "every": "monday"}, ["2025-01-13", "2025-01-20"]),
    ],
)
def test_cutoffs_lie_in_steps_and_only_where_the_window_has_ended(keys, latest):
    assert [str(each.cutoff) for each in labels_of(**keys).cutoffs[-2:]] == latest


def test_without_a_start_a_row_is_asked_about_from_its_first_event():
    for since, began in (
        (None, ORDERS.group_by("customer_id").min()["ordered_at"]),
        ("joined", PEOPLE["joined"]),
    ):
        for each in labels_of(active=None, since=since).cutoffs:
            assert (
                each.rows
                == (began.cast(pl.Datetime) <= datetime.fromisoformat(str(each.cutoff))).sum()
            )


def test_a_stray_row_does_not_hide_that_the_events_stopped():
    orders = raw_shop(1000)[1].filter(pl.col("ordered_at") < datetime(2024, 9, 1))
    stray = orders.head(1).with_columns(ordered_at=datetime(2025, 3, 1))
    assert labels_of(pl.concat([orders, stray])).known_until == datetime(2024, 9, 1)


def trained_on(orders):
    options = {"source": {"key": "id", "as_of": AS_OF}, "train": {"n_trees": 6}}
    return pilz.train(PEOPLE, target=lapse(orders), **options).id


@pytest.fixture(scope="module")
def model_id():
    return trained_on(ORDERS)


@settings(max_examples=4, deadline=None)
@given(
    st.lists(
        st.tuples(st.integers(0, 200), st.integers(1, 10**13), st.floats(), st.text()),
        min_size=1,
        max_size=30,
    )
)
def test_events_after_as_of_change_nothing(model_id, later):
    end = datetime(2024, 12, 2)
    added = [(who, end + timedelta(microseconds=after), *rest) for who, after, *rest in later]
    known = ORDERS.filter(pl.col("ordered_at") <= end)
    assert (
        trained_on(pl.concat([known, pl.DataFrame(added, ORDERS.schema, orient="row")])) == model_id
    )


def test_a_span_keeps_to_the_calendar():
    assert Span.of("1 year").after(datetime(2024, 2, 29)) == datetime(2025, 2, 28)
    assert [str(Span.of(each)) for each in ("2 weeks", 1, "36 hours")] == [
        "14 days",
        "1 day",
        "36 hours",
    ]
