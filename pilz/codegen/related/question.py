"""The rows that a question asks about at each cutoff, with their labels.

A label counts the events after the cutoff, up to and including the end of its window. What comes
before a cutoff likewise starts after its first moment, and ends with the cutoff itself.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects import Dialect
from pilz.codegen.nodes import (
    Sql,
    all_of,
    at_least,
    below,
    case,
    named,
    of_table,
    select_from,
    whole,
)
from pilz.codegen.related.events import DAY, days_since, key_names, on_clock, or_zero
from pilz.codegen.user_sql import UserSql
from pilz.model.columns import Column, Kind
from pilz.model.training.question import AskedColumns, age_name
from pilz.settings.duration import Span
from pilz.settings.question import CUTOFF_DAY, LABEL, Asking, Labelling, Tally

_ASKED, _TOTALS, _MOMENT, _HAPPENED = "pilz_asked", "pilz_tallies", "pilz_moment", "pilz_happened"
_COMPARISONS: dict[str, type[exp.Binary]] = {
    "=": exp.EQ,
    "<>": exp.NEQ,
    "<": exp.LT,
    "<=": exp.LTE,
    ">": exp.GT,
    ">=": exp.GTE,
}


@dataclass(frozen=True)
class QuestionSql:
    """Writes one question for one engine."""

    asking: Asking
    columns: AskedColumns
    sql: UserSql
    events: exp.Select | None
    """None if the event is a date of the source itself."""
    pairs: Mapping[str, str]
    """The source's join column for each of the events'."""

    @property
    def _dialect(self) -> Dialect:
        return self.sql.into or self.sql.dialect

    def select(self, source: exp.Select, passed: Sequence[str] | None = None) -> exp.Select:
        """Return the rows that qualify. Of the source's columns they have these, or else all."""
        question, labelling = self.asking.question, self.asking.labelling
        columns = [nodes.every_column(_ASKED)]
        if passed is not None:
            day = [] if self.asking.own_cutoff else [CUTOFF_DAY]
            columns = [nodes.passed_on(_ASKED, column) for column in (*passed, *day)]
        select, added = select_from(self._asked(source).subquery(_ASKED, copy=False)), self._ages()
        count: Sql = of_table(_ASKED, _HAPPENED)
        if self.events is not None:
            self._join_tallies(select, source)
            count = _tallied("pilz_outcome", question.predicted)
            for column, (tally, _) in question.past_tallies.items():
                added[column] = _tallied(f"pilz_{column}", tally)
        if labelling:
            added[LABEL] = self._label(count)
        columns += [named(v, self._dialect.column_name(k)) for k, v in added.items()]
        select.set("expressions", columns)
        return select_from(select.subquery("pilz_question", copy=False))

    def _asked(self, source: exp.Select) -> exp.Select:
        """Return each row with each cutoff at which its own dates let it be asked about."""
        question, dialect = self.asking.question, self._dialect
        select, columns = select_from(source.subquery("pilz_rows")), dict[str, Sql]()
        if self.asking.own_cutoff and self.columns.own_cutoff:
            moment = self._date(self.asking.own_cutoff, self.columns.own_cutoff, "features.cutoff")
        else:
            day = self._today()
            if self.asking.labelling:
                select.join(self._cutoffs(self.asking.labelling), join_type="CROSS", copy=False)
                day = of_table("pilz_cutoffs", "pilz_day")
            columns[dialect.column_name(CUTOFF_DAY)] = day
            moment = on_clock(day.copy(), Kind.DATE, dialect)
        columns[_MOMENT], conditions = moment, self._in_time(moment)
        if question.since and self.columns.since:
            since = self._date(question.since, self.columns.since, "target.since")
            columns["pilz_since"] = since
            conditions.append(at_least(moment.copy(), since.copy()))
        if self.events is None:
            columns[_HAPPENED], is_waiting = self._own_event(moment)
            conditions.append(is_waiting)
        every = [nodes.every_column("pilz_rows"), *(named(v, k) for k, v in columns.items())]
        select.set("expressions", every)
        return select.where(all_of(conditions), copy=False) if conditions else select

    def _in_time(self, moment: Sql) -> list[Sql]:
        """A row with a cutoff of its own is scored while its window is open, and labelled after."""
        question, labelling = self.asking.question, self.asking.labelling
        if not self.asking.own_cutoff:
            return []
        end = self._shifted(moment, Span.of(question.within))
        now = on_clock(self._today(), Kind.DATE, self._dialect)
        conditions = [at_least(now, moment.copy()), below(now.copy(), end.copy())]
        if not labelling:
            return conditions
        until = self._dialect.moment(labelling.until.isoformat(" "), Kind.TIMESTAMP)
        conditions = conditions if labelling.batch else []
        conditions.append(at_least(until, self._shifted(end, Span.of(question.delay))))
        if labelling.start:
            start = self._dialect.moment(f"{labelling.start} 00:00:00", Kind.TIMESTAMP)
            conditions.append(at_least(moment.copy(), start))
        return conditions

    def _own_event(self, moment: Sql) -> tuple[Sql, Sql]:
        """Return 1 if the row's one event falls into its window, and whether it is yet to come."""
        question = self.asking.question
        assert question.events
        time = self._date(question.events.time, self.columns.time, "target.events.time")
        counts = [at_least(self._shifted(moment, Span.of(question.within)), time.copy())]
        if where := question.events.where:
            counts.append(self.sql.expression(where, "target.events.where", is_condition=True))
        is_one_day = not self.asking.labelling or self.asking.labelling.batch
        now = on_clock(self._today(), Kind.DATE, self._dialect) if is_one_day else moment
        is_waiting = nodes.any_of([nodes.is_null(time.copy()), below(now.copy(), time)])
        return nodes.one_if(all_of(counts)), is_waiting

    def _join_tallies(self, select: exp.Select, source: exp.Select) -> None:
        question, keys = self.asking.question, key_names(len(self.pairs))
        # Without a word on when a row began, nothing shows that it existed before its first event.
        needs_past = bool(question.active or not (question.since or self.asking.own_cutoff))
        if not (needs_past or question.past_tallies or self.asking.labelling):
            return
        ours = [of_table(_ASKED, self._dialect.column_name(c)) for c in self.pairs.values()]
        anchor = dict(zip([*keys, _MOMENT], [*ours, of_table(_ASKED, _MOMENT)], strict=True))
        same = all_of(nodes.equal(v.copy(), of_table(_TOTALS, k)) for k, v in anchor.items())
        tallies = self._tallies(source, anchor, needs_past)
        # After an inner join, PostgreSQL would expect one row, and plan all later joins as loops.
        select.join(tallies, on=same, join_type="LEFT", copy=False)
        if needs_past:
            select.where(below(whole(0), _tallied("pilz_past", Tally("count"))), copy=False)

    def _tallies(
        self, source: exp.Select, anchor: Mapping[str, Sql], needs_past: bool
    ) -> exp.Subquery:
        """Return a row for each join value and cutoff that has events around it."""
        question, labelling = self.asking.question, self.asking.labelling
        past = {f"pilz_{column}": each for column, each in question.past_tallies.items()}
        if needs_past:
            past["pilz_past"] = Tally("count"), Span.of(question.active)
        spans = sorted({Span(), *(span for _, span in past.values())}, key=lambda each: each.days)
        starts = {span: f"pilz_start{at}" for at, span in enumerate(spans)}
        ends = {alias: self._shifted(anchor[_MOMENT], s.times(-1)) for s, alias in starts.items()}
        ends["pilz_end"] = self._shifted(anchor[_MOMENT], Span.of(labelling and question.within))

        def is_after(end: str) -> Sql:
            return below(of_table("pilz_anchors", end), of_table("pilz_events", "pilz_time"))

        def is_until(end: str) -> Sql:
            return at_least(of_table("pilz_anchors", end), of_table("pilz_events", "pilz_time"))

        wanted = {
            alias: (tally, [is_until(_MOMENT), *([is_after(starts[span])] if span.days else [])])
            for alias, (tally, span) in past.items()
        }
        if labelling:
            wanted["pilz_outcome"] = question.predicted, [is_after(_MOMENT)]
        totals = [
            named(_total(t, alias, all_of(inside)), alias) for alias, (t, inside) in wanted.items()
        ]
        anchors = nodes.select_named(self._asked(source).subquery(_ASKED), {**anchor, **ends})
        select = select_from(
            anchors.distinct(copy=False).subquery("pilz_anchors", copy=False),
            [*(nodes.passed_on("pilz_anchors", key) for key in anchor), *totals],
        )
        same = all_of(
            nodes.equal(of_table("pilz_anchors", key), of_table("pilz_events", key))
            for key in key_names(len(self.pairs))
        )
        events = self._events({alias: tally for alias, (tally, _) in wanted.items()})
        select.join(events, on=same, join_type="INNER", copy=False)
        select.where(is_until("pilz_end"), copy=False)
        if question.active or not needs_past:
            select.where(is_after(starts[spans[-1]]), copy=False)
        select.group_by(*(of_table("pilz_anchors", key) for key in anchor), copy=False)
        return select.subquery(_TOTALS, copy=False)

    def _events(self, tallies: Mapping[str, Tally]) -> exp.Subquery:
        assert self.events is not None
        dialect, time = self._dialect, self.columns.time

        def column(spelt: str) -> Sql:
            return of_table("pilz_table", dialect.column_name(spelt))

        columns = dict(zip(key_names(len(self.pairs)), map(column, self.pairs), strict=True))
        columns["pilz_time"] = on_clock(column(time.name), time.kind, dialect)
        columns |= {k: self.sql.expression(t.sql, "target") for k, t in tallies.items() if t.sql}
        events = nodes.select_named(self.events.subquery("pilz_table"), columns)
        return events.subquery("pilz_events", copy=False)

    def _label(self, value: Sql) -> Sql:
        predicted = self.asking.question.predicted
        if not predicted.operator:
            return value
        compare, bound = (
            _COMPARISONS[predicted.operator],
            exp.Literal.number(f"{predicted.bound:.15g}"),
        )
        holds = nodes.one_if(nodes.apply(compare, value.copy(), bound))
        return case([(nodes.not_null(value), holds)]) if predicted.function == "mean" else holds

    def _ages(self) -> dict[str, Sql]:
        """A date that lies after the cutoff was not known then, so it has no age."""
        dialect, now, ages = self._dialect, of_table(_ASKED, _MOMENT), dict[str, Sql]()
        for column in self.columns.dates:
            then = of_table(_ASKED, "pilz_since")
            if column != self.columns.since:
                own = of_table(_ASKED, dialect.column_name(column.name))
                then = on_clock(own, column.kind, dialect)
            ages[age_name(column)] = days_since(then, now.copy(), dialect)
        return ages

    def _cutoffs(self, labelling: Labelling) -> exp.Subquery:
        days = [self._dialect.moment(day.isoformat(), Kind.DATE) for day in labelling.cutoffs]
        rows = nodes.rows_of([{"pilz_day": day} for day in days])
        return rows.subquery("pilz_cutoffs", copy=False)

    def _today(self) -> Sql:
        dialect = self._dialect
        if self.sql.as_of:
            return dialect.moment(self.sql.as_of.isoformat(), Kind.DATE)
        if not self.columns.is_dated:
            return exp.CurrentDate()
        today = on_clock(exp.CurrentDate(), Kind.DATE, dialect)
        return dialect.time(self._shifted(today, Span(seconds=-DAY)), Kind.DATE)

    def _date(self, stated: str, column: Column, key: str) -> Sql:
        """Return one of the source's dates, which the job gives as a column or as SQL."""
        value = of_table("pilz_rows", self._dialect.column_name(column.name))
        if column.name.lower() != stated.lower():
            value = self.sql.expression(stated, key)
        return on_clock(value, column.kind, self._dialect)

    def _shifted(self, clock: Sql, span: Span) -> Sql:
        clock = clock.copy()
        for count, unit in ((span.months, "MONTH"), (span.seconds, "SECOND")):
            clock = self._dialect.shifted(clock, count, unit) if count else clock
        return clock


def _total(tally: Tally, column: str, counts: Sql) -> Sql:
    if tally.function == "count":
        return nodes.count_where(counts)
    value = of_table("pilz_events", column)
    if tally.function == "mean":  # which some engines round for whole numbers and decimals
        return exp.Avg(this=case([(counts, nodes.cast(value, "DOUBLE"))]))
    return nodes.sum_of(case([(counts, value)]))


def _tallied(column: str, tally: Tally) -> Sql:
    """A count or a sum of no event is 0, and a mean of none is missing."""
    value = of_table(_TOTALS, column)
    return value if tally.function == "mean" else or_zero(value)
