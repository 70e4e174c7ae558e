"""Put a question to a source in its engine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from sqlglot import exp, tokenize

from pilz.codegen import nodes
from pilz.codegen.dialects import Dialect
from pilz.codegen.nodes import Sql, select_from
from pilz.codegen.pipeline import Pipeline
from pilz.codegen.related.events import DAY, day_of, on_clock, seconds_of
from pilz.codegen.related.question import QuestionSql
from pilz.codegen.user_sql import UserSql
from pilz.darkwing.engine import DRAWS, Engine
from pilz.darkwing.related.tables import OpenTable, open_table, related_rows
from pilz.darkwing.relation import Relation, readable, user_sql_of
from pilz.darkwing.sources.stated_time import with_stated_column, with_stated_time
from pilz.errors import JobError, did_you_mean
from pilz.model.columns import Column, Kind
from pilz.model.training.question import AskedColumns
from pilz.settings.question import CUTOFF_DAY, LABEL, Asking, Labelling, Question
from pilz.settings.related import TIME
from pilz.settings.source import Source

_SAMPLE_SALT = 2**41
"""Above every salt of a split, so that who is asked about says nothing of who is held out."""


@dataclass(frozen=True)
class OpenQuestion:
    """A source and the events of its question, checked against each other."""

    engine: Engine
    source: Source
    rows: Relation
    """The source's own."""
    sql: QuestionSql
    later_where: str | None
    """A `where` that reads the cutoff, and so applies only to the rows that are asked about."""

    def relation(self, labelling: Labelling | None) -> Relation:
        """Return the rows that qualify: with these labels or, without any, on the day `as_of`."""
        sql = replace(self.sql, asking=replace(self.sql.asking, labelling=labelling))
        own = [f for f in self.rows.fields if not (labelling and f.name.lower() == LABEL)]
        if not labelling or labelling.batch:
            sql = replace(sql, sql=replace(sql.sql, as_of=self.day_asked))
        rows = self._sampled(labelling.one_in) if labelling else self.rows.select
        select = narrowed_by(sql.select(rows, [f.name for f in own]), self.later_where, sql.sql)
        fields = (*own, *self.engine.describe(select)[len(own) :])
        return Relation(select, fields, asked=sql.columns, asked_on=sql.sql.as_of)

    def _sampled(self, one_in: int) -> exp.Select:
        if one_in == 1:
            return self.rows.select
        # By the join, so that the rows which share their events stay together.
        names = list(self.sql.pairs.values()) or [self.source.key[0]]
        key = [
            self.engine.identifying(self.rows.field(n, "source.key").exact_column()) for n in names
        ]
        draw = self.engine.mix(self.engine.digest(key), _SAMPLE_SALT)
        rows = select_from(self.rows.select.subquery("pilz_every"))
        return rows.where(nodes.below(draw, nodes.whole(DRAWS // one_in)), copy=False)

    @cached_property
    def day_asked(self) -> date:
        """The day `as_of`, unless events carry only their date and that day's are not all there."""
        day, dialect = self.sql.sql.as_of, self.engine.dialect
        assert day
        rows, clock = self._every_event()
        if (last := self.engine.totals(rows, seconds_of(exp.Max(this=clock), dialect))[0]) is None:
            return day
        is_loaded = last >= (day - date(1970, 1, 1)).days * DAY and day < datetime.now(UTC).date()
        is_dated = self.sql.events is not None and not last % DAY
        return day - timedelta(days=1) if is_dated and not is_loaded else day

    def _every_event(self) -> tuple[exp.Select, Sql]:
        """Return the events, whatever their `where`, and their time on the clock."""
        events, time = self.sql.asking.question.measured_events, self.sql.columns.time
        if events.happens_once:
            rows = with_stated_column(self.engine, self.rows, self.source, events.time, "", TIME)[0]
        else:
            rows = related_rows(self.engine, events.model_copy(update={"where": None}), self.source)
        return rows.select, on_clock(nodes.name(time.name), time.kind, self.engine.dialect)

    def events_by_day(self) -> dict[int, tuple[int, int]]:
        """Return each day's events that count, and the second of its last row of any kind."""
        (rows, clock), dialect = self._every_event(), self.engine.dialect
        count, where = nodes.count_rows(), self.sql.asking.question.measured_events.where
        if where:
            count = nodes.count_where(self.sql.sql.expression(where, "target.events.where"))
        totals = [count, seconds_of(exp.Max(this=clock.copy()), dialect)]
        found = self.engine.scan(Pipeline(rows).grouped([day_of(clock, dialect)], totals))
        return {day: (count, last) for day, count, last in found.iter_rows() if day is not None}


def source_rows(
    engine: Engine, source: Source, section: str, trained: Sequence[Column] = ()
) -> Relation:
    """Return a source's rows or, if a question is put to it, those that it asks about."""
    if not source.asking:
        return engine.relation(source, section, trained)
    return open_question(engine, source, section, trained).relation(source.asking.labelling)


def open_question(
    engine: Engine, source: Source, section: str, trained: Sequence[Column] = ()
) -> OpenQuestion:
    """Open a source that has an `asking`, and find the types of the dates that it reads."""
    asking: Asking = source.asking
    question, sql = asking.question, user_sql_of(source, engine.dialect)
    narrowed, later_where = apart_from_cutoff(source, engine.dialect)
    rows, events = engine.relation(narrowed, section, trained), question.measured_events
    _refuse_clashes(rows, asking, section)
    engine.expect_joins()

    def date_of(stated: str | None, key: str, alias: str, among: Relation = rows) -> Column | None:
        if stated is None:
            return None
        field = readable(with_stated_column(engine, among, source, stated, key, alias)[1])
        if not field.column().kind.is_time:
            raise JobError(
                f"{key} is {stated!r}, which holds {field.type}. It must hold dates or timestamps. "
                "It may also be SQL, such as CAST(day AS DATE)."
            )
        return field.column().plain

    opened = None if events.happens_once else open_table(engine, events, source, rows)
    if opened:
        spelt = opened.field(TIME if TIME in events.computed else events.time, "time").name
        time = date_of(spelt, "target.events.time", TIME, opened.relation)
        _check_measures(opened, question)
    else:
        time = date_of(events.time, "target.events.time", TIME)
    assert time
    since = date_of(question.since, "target.since", "pilz_start")
    kept = (field.column().plain for field in map(rows.find, asking.kept) if field)
    dates = dict.fromkeys(c for c in (since, *kept) if c and c.kind.is_time)
    columns = AskedColumns(
        time=time,
        own_cutoff=date_of(asking.own_cutoff, "features.cutoff", "pilz_own"),
        since=since,
        dates=() if asking.own_cutoff else tuple(dates),
    )
    select, pairs = (opened.relation.select, opened.pairs) if opened else (None, {})
    return OpenQuestion(
        engine, source, rows, QuestionSql(asking, columns, sql, select, pairs), later_where
    )


def apart_from_cutoff(source: Source, dialect: Dialect) -> tuple[Source, str | None]:
    """Take the `where` out of a source if it reads the cutoff, and return both."""
    words = {token.text.lower() for token in tokenize(source.where or "", dialect.name)}
    if not source.asking or source.asking.own_cutoff or CUTOFF_DAY not in words:
        return source, None
    return source.model_copy(update={"where": None}), source.where


def narrowed_by(rows: exp.Select, where: str | None, sql: UserSql) -> exp.Select:
    """Apply the `where` that `apart_from_cutoff` took out."""
    return rows.where(sql.expression(where, "where", is_condition=True)) if where else rows


def _refuse_clashes(rows: Relation, asking: Asking, section: str) -> None:
    added = [] if asking.own_cutoff else [CUTOFF_DAY]
    added += asking.question.past_tallies
    added += [LABEL] if LABEL in map(str.lower, asking.kept) else []
    if clash := next(filter(rows.find, added), None):
        raise JobError(
            f"{section} has a column {clash!r}, and the question adds one of that name. Rename it "
            "in a `query`."
        )


def _check_measures(events: OpenTable, question: Question) -> None:
    for key, tally in (("predict", question.predicted), ("at_stake", question.staked)):
        if not (tally and tally.column):
            continue
        if not (field := events.relation.find(tally.column)):
            hint = did_you_mean(tally.column, [f.name for f in events.relation.fields], "columns")
            raise JobError(f"target.{key} reads {tally.sql!r}, which the events lack. {hint}")
        if readable(field).column().kind is not Kind.NUMBER:
            raise JobError(
                f"target.{key} reads {tally.sql!r}, which is {field.type}, not a number."
            )


class CutoffCount(NamedTuple):
    """The labelled rows of one day."""

    day: date
    rows: int
    marked: int
    """Those whose label is not 0."""
    total: float


def count_by_cutoff(opened: OpenQuestion, labelling: Labelling) -> list[CutoffCount]:
    """Count the labels by the day of their cutoff, earliest first."""
    engine, rows = opened.engine, opened.relation(labelling)
    stated = opened.sql.asking.own_cutoff or CUTOFF_DAY
    rows, cutoff = with_stated_time(engine, rows, opened.source, stated, "features.cutoff")
    day = day_of(on_clock(nodes.name(cutoff.name), cutoff.kind, engine.dialect), engine.dialect)
    label = nodes.cast(nodes.name(engine.dialect.column_name(LABEL)), "DOUBLE")
    marked = nodes.count_where(nodes.apply(exp.NEQ, label.copy(), nodes.whole(0)))
    totals = [exp.Count(this=label.copy()), marked, nodes.sum_of(label)]
    found = engine.scan(Pipeline(rows.select).grouped([day], totals)).iter_rows()
    start = date(1970, 1, 1)
    return sorted(CutoffCount(start + timedelta(day), *rest) for day, *rest in found if rest[0])
