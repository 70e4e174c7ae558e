"""A question of raw tables, which a job may ask in place of naming a label column."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Self

from pydantic import PrivateAttr, ValidationInfo, field_validator, model_validator

from pilz.settings.base import Section
from pilz.settings.duration import SECONDS, Span
from pilz.settings.related import Related

CUTOFF_DAY, LABEL, AT_STAKE = "cutoff", "label", "at_stake"
"""The columns that a question adds to the source's."""
LAST_PERIOD, USUAL = "as_last_period", "usual_amount"
"""For an amount it also adds the same tally up to the cutoff, over `within` and over `active`."""
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_TALLY = re.compile(
    r"\s*(?:(any|none)|(?:(count)|(sum|mean)\s*\((.+)\))"
    r"(?:\s*(>=|<=|<>|!=|==|=|>|<)\s*(-?\d{1,15}(?:\.\d+)?))?)\s*",
    re.IGNORECASE | re.DOTALL,
)
_SIGNS = {"*": "times", "/": "per", "+": "plus", "-": "minus"}
_LONGEST_DAYS = 36_525


@dataclass(frozen=True)
class Tally:
    """A count, sum or mean of some events, which a comparison makes a yes or a no."""

    function: str
    sql: str | None = None
    operator: str | None = None
    bound: float = 0

    @classmethod
    def of(cls, written: str) -> "Tally":
        """Read it as `predict` and `at_stake` write it."""
        if not (found := _TALLY.fullmatch(written)):
            raise ValueError(
                f"{written!r} is none of any, none, count, sum(SQL), mean(SQL), or a comparison "
                "such as count >= 3"
            )
        word, count, function, sql, operator, bound = found.groups()
        if word:
            return cls("count", None, ">" if word.lower() == "any" else "=")
        operator = {"==": "=", "!=": "<>"}.get(operator, operator)
        return cls((count or function).lower(), sql and sql.strip(), operator, float(bound or 0))

    @property
    def column(self) -> str | None:
        """What the measured value is called among the events' columns."""
        if self.sql is None or re.fullmatch(r"\w+", self.sql):
            return self.sql
        spoken = re.sub(r"[*/+-]", lambda sign: f" {_SIGNS[sign[0]]} ", self.sql)
        return re.sub(r"\W+", " ", spoken).strip().encode()[:40].decode(errors="ignore")


class Events(Related):
    """The events that answer a question: a table of them, or one date of the source itself."""

    join: str | list[str] | dict[str, str] = []
    """A column, a list of them, or {events' column: source column}."""
    time: str
    """A column or SQL: when an event became known. Without a table, a date of the source."""

    _measured: tuple[Tally, ...] = PrivateAttr(default=())

    def _check(self) -> None:
        if not self.happens_once:
            super()._check()
        elif self.pairs:
            raise ValueError("`join` needs the events' `table`, `query`, `query_file` or `url`")
        if self.at_cutoff is False:
            raise ValueError("remove `at_cutoff`, since a label starts only after the cutoff")

    @property
    def happens_once(self) -> bool:
        """Whether the event is a date of the source itself."""
        return not self._places

    @property
    def section(self) -> str:
        return "target.events"

    @property
    def computed(self) -> dict[str, str]:
        measured = (tally for tally in self._measured if tally.column != tally.sql)
        return super().computed | {str(tally.column): str(tally.sql) for tally in measured}

    def measuring(self, *tallies: Tally) -> Self:
        """Return the events with a column for what each of these measures."""
        events = self.model_copy()
        events._measured = tallies
        return events


class Question(Section):
    """The keys of `target` that ask a question."""

    predict: str | None = None
    """any, none, count, sum(SQL), mean(SQL), or a comparison such as `count >= 3`."""
    events: Events | None = None
    """The events that `predict` is about."""
    within: str | None = None
    """How long after a cutoff they count, such as `60 days`."""
    every: str | None = None
    """How often it is asked: a length of time, a weekday, or `month`. Left out, as `within`."""
    active: str | None = None
    """Ask only about rows that had such an event in this time, up to the cutoff."""
    since: str | None = None
    """A column or SQL: when a row began to exist."""
    at_stake: str | None = None
    """count, sum(SQL) or mean(SQL) over `active`, or else over `within`, up to the cutoff."""
    delay: float | str | None = None
    """How long after a row's time, or a question's window, its label is final, as in `30 days`."""

    @field_validator("delay", "within", "active")
    @classmethod
    def _length(cls, length: float | str | None, info: ValidationInfo) -> float | str | None:
        days = Span.of(length).days
        if info.field_name != "delay" and length is not None and not 0 < days <= _LONGEST_DAYS:
            raise ValueError("it must be longer than 0, and at most 100 years")
        return length

    @field_validator("every")
    @classmethod
    def _step(cls, every: str | None) -> str | None:
        if every is None:
            return None
        word = every.strip().lower()
        if word in (*WEEKDAYS, "month"):
            return word
        with suppress(ValueError):
            step = Span.of(f"1 {word}" if word.isalpha() else word)
            if 0 < step.days <= _LONGEST_DAYS and not step.seconds % SECONDS["day"]:
                return f"1 {word}" if word.isalpha() else word
        raise ValueError("give whole days, weeks or months, a weekday such as monday, or month")

    @field_validator("predict", "at_stake")
    @classmethod
    def _tally(cls, written: str | None, info: ValidationInfo) -> str | None:
        found = _TALLY.fullmatch(written or "count")
        if info.field_name == "at_stake" and not (found and not (found[1] or found[5])):
            raise ValueError("give count, sum(SQL) or mean(SQL), such as sum(amount)")
        sql = Tally.of(written or "count").sql or ""
        if re.match(r"[^()']*\)", sql):
            raise ValueError("give one sum or one mean, and no formula of several")
        return written

    @model_validator(mode="after")
    def _complete(self) -> Self:
        given = [key for key in Question.model_fields if getattr(self, key) and key != "delay"]
        if given and (absent := [k for k in ("predict", "events", "within") if k not in given]):
            raise ValueError(f"a question needs `{absent[0]}` too")
        if self.events and self.events.happens_once:
            if self.active or self.at_stake:
                key = "active" if self.active else "at_stake"
                raise ValueError(f"`{key}` needs a table of events, not a date of the source")
            if self.predicted not in (Tally.of("any"), Tally.of("none")):
                raise ValueError("an event that happens once can only be predicted as any or none")
        return self

    @property
    def predicted(self) -> Tally:
        """What `predict` says."""
        return Tally.of(str(self.predict))

    @property
    def staked(self) -> Tally | None:
        """What `at_stake` says."""
        return Tally.of(self.at_stake) if self.at_stake else None

    @property
    def past_tallies(self) -> dict[str, tuple[Tally, Span]]:
        """The columns that tally events up to the cutoff, each with how far it looks back."""
        usual, tallies = Span.of(self.active or self.within), {}
        if self.staked:
            tallies[AT_STAKE] = self.staked, usual
        if not self.predicted.operator:
            tallies[USUAL] = self.predicted, usual
            tallies[LAST_PERIOD] = self.predicted, Span.of(self.within)
        return tallies

    @property
    def measured_events(self) -> Events:
        """The events, with a column for what `predict` and `at_stake` measure."""
        assert self.events
        return self.events.measuring(*filter(None, [self.predicted, self.staked]))

    @property
    def waiting_days(self) -> float:
        """How long after a cutoff its label is final."""
        return Span.of(self.within).days + Span.of(self.delay).days

    def is_final(self, cutoff: date, until: datetime) -> bool:
        """Tell whether the window after this cutoff, and any delay, had ended by then."""
        end = Span.of(self.within).after(datetime.combine(cutoff, time()))
        return Span.of(self.delay).after(end) <= until


@dataclass(frozen=True)
class Labelling:
    """Which of a question's labels are made."""

    cutoffs: tuple[date, ...]
    """Rising. There are none if each row has its own."""
    until: datetime
    """The events are known up to this moment."""
    start: date | None = None
    """No earlier cutoff is asked about, since the events were not yet recorded."""
    one_in: int = 1
    """The rows are a sample of the source, and each stands for so many."""
    skipped: tuple[date, ...] = ()
    is_dated: bool = False
    """Whether the events carry only their date."""
    batch: date | None = None
    """Of rows with cutoffs of their own, only those that were scored on this day are labelled."""


@dataclass(frozen=True)
class Asking:
    """A question as it is put to a source: with labels, or on the day of `as_of` without."""

    question: Question
    own_cutoff: str | None
    """Each row's one cutoff, as a column or SQL."""
    kept: tuple[str, ...]
    """The source's columns that the job wants as features."""
    labelling: Labelling | None = None
