"""What a model keeps of the question that it answers."""

import re
from datetime import date

from pilz.model.base import Frozen
from pilz.model.columns import Column
from pilz.settings.question import CUTOFF_DAY


class AskedColumns(Frozen):
    """The dates that a question reads, with the types that its SQL depends on."""

    time: Column
    """The events' own."""
    own_cutoff: Column | None = None
    since: Column | None = None
    dates: tuple[Column, ...] = ()
    """Those of the source whose ages at the cutoff are features."""
    is_dated: bool = False
    """Whether the events carry only their date, so that those of today are never all there."""

    @property
    def made(self) -> list[str]:
        """The features that the question computes."""
        return [*([] if self.own_cutoff else [CUTOFF_DAY]), *map(age_name, self.dates)]


class TrainedQuestion(Frozen):
    """The question, and the cutoffs at which training asked it."""

    sentence: str
    meaning: dict[str, str]
    """The keys that decide who is asked and what the label is. A job must keep to them."""
    columns: AskedColumns
    cutoffs: tuple[date, ...] = ()
    one_in: int = 1
    """Training asked about one in so many of the source's rows."""
    skipped: tuple[date, ...] = ()
    """The cutoffs that did not train, since the events have a gap in their windows."""
    unused: tuple[str, ...] = ()
    """The source's columns that were no features, since they hold today's values."""


def age_name(date_column: Column) -> str:
    """Return the name of the feature that holds the days from this date to the cutoff."""
    words = re.sub(r"\W+", " ", date_column.name.removeprefix("pilz_")).strip()
    return f"days since {words}".encode()[:60].decode(errors="ignore")
