"""Dates that a table stores as text or as numbers, such as 20250131 or a spreadsheet's 45688."""

import polars as pl

from pilz.model.base import Frozen

YEAR_FIRST, WEEKS, QUARTERS = "year first", "year and week", "year and quarter"
_DAYS = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d-%b-%Y", "%d %B %Y", "%B %d, %Y")
FORMATS = (YEAR_FIRST, WEEKS, QUARTERS, *_DAYS, "%b-%Y", "%b-%y", "%B %Y")
COUNTS = {
    "spreadsheet days": (86_400.0, -25_569 * 86_400),
    "Unix seconds": (1.0, 0),
    "Unix milliseconds": (1e-3, 0),
}
"""For each way to count time: the seconds in its unit, and the Unix time of its zero."""


class DateSpelling(Frozen):
    """How a column spells its dates. Such a column can be the rows' time, but no feature."""

    form: str
    """One of `FORMATS` or `COUNTS`."""
    is_text: bool
    unit_seconds: float = 86_400
    """What a bare number in `target.delay` counts."""

    def seconds(self, stored: pl.Series) -> pl.Series:
        """Each value as seconds since 1970, or null where it spells no date."""
        if self.form in COUNTS:
            unit, zero = COUNTS[self.form]
            return (stored.cast(pl.Float64, strict=False) * unit + zero).floor()
        text = (stored if self.is_text else stored.cast(pl.Int64, strict=False)).cast(pl.String)
        text = text.str.strip_chars()
        if self.form == YEAR_FIRST:
            digits = text.str.extract(r"^([12]\d{3}[^\dW]?\d\d.*)").str.replace_all(r"\D", "")
            digits = digits.str.replace(r"^(\d{6})$", "${1}01").str.pad_end(14, "0").str.head(14)
            moments = digits.str.to_datetime("%Y%m%d%H%M%S", strict=False)
        elif self.form == WEEKS:
            monday = text.str.replace(r"^(\d{4})-?W?(\d\d)$", "${1}-${2}-1")
            moments = monday.str.to_date("%G-%V-%u", strict=False).cast(pl.Datetime)
        elif self.form == QUARTERS:
            month = text.str.replace_all("[ -]", "").str.replace_many(
                ["Q1", "Q2", "Q3", "Q4"], ["/01", "/04", "/07", "/10"]
            )
            moments = month.str.to_date("%Y/%m", strict=False).cast(pl.Datetime)
        else:
            day = text.str.extract(rf"^(\S+(?: \S+){{{self.form.count(' ')}}})")
            moments = day.str.to_date(self.form, strict=False).cast(pl.Datetime)
        return moments.dt.epoch("s").cast(pl.Float64)
