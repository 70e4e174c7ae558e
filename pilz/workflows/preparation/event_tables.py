"""Decide what of an event table may be learned from, given what gives the label away."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from pilz.codegen.dialects import Dialect
from pilz.darkwing.related.label_columns import is_of_source, other_events
from pilz.darkwing.related.tables import OpenTable
from pilz.inspection.event_leaks import EventLeaks, Probes, event_leaks, idle_readings
from pilz.inspection.leaks import rules_out
from pilz.inspection.related_features import feature_name
from pilz.learn.sampler import Rows
from pilz.model.related import Measure, RelatedTable
from pilz.model.training.choice import LEFT_OUT, Choice
from pilz.settings.duration import SECONDS
from pilz.settings.job import Job
from pilz.settings.question import Events

_GIVES_AWAY = "gives the label away, as if it were written after the outcome"


@dataclass(frozen=True)
class EventTable:
    """A related table with its candidates as they now stand, and the choices that made them so."""

    opened: OpenTable
    table: RelatedTable
    choices: tuple[Choice, ...] = ()
    probes: Probes = field(default_factory=Probes)
    codes: frozenset[str] = frozenset()
    """The numbers that are named as ids."""

    def is_computed_like(self, other: "EventTable") -> bool:
        """Whether values that were fetched for the other hold for this one too."""
        ours, theirs = self.table, other.table
        same_events = (ours.without, ours.before_cutoff) == (theirs.without, theirs.before_cutoff)
        return same_events and set(ours.features) <= set(theirs.features)

    def subject(self, column: str | None) -> str:
        """Name one of its columns, or with None its events as such."""
        return f"{column} of {self.table.name}" if column else self.table.name

    def changed(self, choice: Choice | None = None, **update: object) -> "EventTable":
        """Change fields of the table, and record why."""
        choices = (*self.choices, choice) if choice else self.choices
        return replace(self, table=self.table.model_copy(update=update), choices=choices)

    def without_column(
        self, column: str | None, evidence: str, *, is_stated_by_exclude: bool = True
    ) -> "EventTable":
        """Leave out all features of a column or, with None, all that there are."""
        section = self.opened.related.section
        choice = Choice(
            subject=self.subject(column),
            value=LEFT_OUT,
            evidence=evidence,
            key=f"{section}.exclude" if column else section,
            setting=column if is_stated_by_exclude else None,
        )
        features = tuple(f for f in self.table.features if column and f.column != column)
        return self.changed(choice, features=features)


def is_kept(job: Job, title: str, column: str | None) -> bool:
    """Whether `features.keep` names a related table, or this column of it."""
    names = (title, f"{column} of {title}", f"{title}.{column}")
    return any(name.lower() in map(str.lower, job.features.keep) for name in names)


def with_final_labels(
    events: EventTable, column: str | None, job: Job, taken: set[str]
) -> EventTable:
    """Let a column that holds labels count only once they are final, and never a row's own.

    With None for the column, it is the events' presence that tells the label.
    """
    if job.target.delay is None and not is_kept(job, events.table.name, column):
        evidence = "it holds the label, and only target.delay can say when an earlier one was known"
        # A job that excluded it would gain nothing from a delay that is stated later.
        return events.without_column(column, evidence, is_stated_by_exclude=False)
    lag, features = label_lag(job), []
    for feature in events.table.features:
        if column and feature.column != column:
            features.append(feature)
        elif feature.of.function != "last":
            parts = {key: getattr(feature, key) for key in ("of", "divided_by", "minus")}
            lagged = {key: of.model_copy(update={"lag": lag}) for key, of in parts.items() if of}
            name = feature_name(f"{feature.name} once final", taken)
            features.append(feature.model_copy(update={"name": name, **lagged}))
    return events.changed(features=tuple(features))


def label_lag(job: Job) -> int:
    """Return the seconds after which a label counts. It never does at its own moment."""
    number, unit = job.target.delay_parts
    return max(round(number * (unit or SECONDS["day"])), 1)


def leaks_of(events: EventTable, rows: Rows, job: Job) -> EventLeaks:
    """Look for leaks, in all that the job does not vouch for."""
    table = events.table
    if not table.time or table.is_history or is_kept(job, table.name, None):
        return EventLeaks([], set(), set())
    trusted = {f.column for f in table.features if f.column and is_kept(job, table.name, f.column)}
    lagged = {feature.column for feature in table.features if feature.of.lag}
    leaks = event_leaks(table.features, events.probes, rows, trusted)
    is_stated = events.opened.related.at_cutoff is not None
    at_cutoff = set() if is_stated else leaks.at_cutoff - lagged
    wanted = [name.lower() for name in job.features.keep]
    if any(_kind(table, measure).lower() in wanted for measure in leaks.levels):
        return EventLeaks([], set(), set())
    if isinstance(events.opened.related, Events):
        # Its labels start after the cutoff, so no event's mere presence can be the outcome.
        return replace(leaks, columns=leaks.columns - {None}, at_cutoff=set())
    return replace(leaks, at_cutoff=at_cutoff)


def without_leaking_events(
    events: EventTable, leaks: EventLeaks, job: Job, dialect: Dialect, taken: set[str]
) -> EventTable:
    """Take out the events that are to blame, so that the rest of the table can stay."""
    table, section = events.table, events.opened.related.section
    for measure in leaks.levels:
        choice = Choice(
            subject=_kind(table, measure),
            value=LEFT_OUT,
            evidence=f"such an event {_GIVES_AWAY}",
            key=f"{section}.where",
            setting=other_events(measure, dialect),
        )
        features = tuple(f for f in events.table.features if f.of.measure != measure)
        events = events.changed(choice, without=(*events.table.without, measure), features=features)
    if leaks.levels or not leaks.at_cutoff:
        return events
    may_be_labels = job.target.delay is not None or is_of_source(events.opened.related, job.source)
    if may_be_labels and None not in leaks.at_cutoff:
        for column in sorted(filter(None, leaks.at_cutoff)):
            events = with_final_labels(events, column, job, taken)
        return events
    choice = Choice(
        subject=f"the last moment of {table.name} that counts",
        value="the one before the cutoff",
        evidence="the events at the very cutoff give the label away, so they were left out",
        key=f"{section}.at_cutoff",
        setting=False,
    )
    return events.changed(choice, before_cutoff=True)


def without_leaking_columns(events: EventTable, columns: Collection[str | None]) -> EventTable:
    """Where one aggregate gives the label away, others of the same column or table do together."""
    for column in [None] if None in columns else sorted(filter(None, columns)):
        events = events.without_column(column, f"it {_GIVES_AWAY}")
    return events


def _kind(table: RelatedTable, measure: Measure) -> str:
    return f"{table.name} with {measure.column.name} {measure.level}"


def with_ids_as_codes(events: EventTable, rows: Rows) -> EventTable:
    """Drop the numeric reading of each column that is named as an id, unless the rows want it."""
    if not (codes := idle_readings(events.table.features, events.codes, rows)):
        return events
    choice = Choice(
        subject=f"codes of {events.table.name}",
        value=", ".join(codes),
        evidence="each is named as an id, and as a number tells less than other features do",
        key="features.keep",
    )
    features = (f for f in events.table.features if not (f.column in codes and f.is_of_number))
    return events.changed(choice, features=tuple(features))


def without_statuses(joined: EventTable, rows: Rows, job: Job) -> EventTable:
    """Leave out what a table without a time holds as it is today, and not as it was then."""
    for feature in () if joined.table.time else joined.table.features:
        is_open = feature.column and not is_kept(job, joined.table.name, feature.column)
        if is_open and rules_out(rows.values[feature.name], rows):
            evidence = "no target row has its commonest value, as if the outcome overwrote it"
            joined = joined.without_column(feature.column, evidence)
    return joined


def without_todays_values(events: EventTable, job: Job) -> EventTable:
    """At past cutoffs, a table without a time is no safer than the source, nor is the source."""
    related = events.opened.related
    place = related.url or job.source.url, related.table, related.query, related.frame is None
    is_source = place == (job.source.url, job.source.table, job.source.query, True)
    if related.include or (related.time and not is_source):
        return events
    for column in dict.fromkeys(feature.column for feature in events.table.features):
        if column and not is_kept(job, related.title, column):
            events = events.without_column(column, "it holds today's value, not the cutoff's")
    return events
