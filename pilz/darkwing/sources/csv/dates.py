"""Find the one way in which a column spells its dates."""

import re
from datetime import date
from typing import Literal

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, at_least, below, call, case, cast, name, named, text
from pilz.codegen.pipeline import Pipeline
from pilz.darkwing.engine import Engine
from pilz.darkwing.sources.csv.shapes import Survey
from pilz.errors import DataError
from pilz.model.base import words_of
from pilz.model.columns import Written
from pilz.settings.source import Csv

_DAYS = ("%d/%m/%Y", "%d-%m-%Y", "%m/%d/%Y", "%m-%d-%Y", "%d.%m.%Y", "%Y/%m/%d", "%Y.%m.%d")
_NAMED = ("%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_BIRTH = re.compile(r"birth|\b(dob|born)\b|geburt|naissance|nacimiento")
_YEARS_AHEAD = 10


def spelt_dates(
    engine: Engine, rows: exp.Select, cell: Sql, column: str, seen: Survey, then: Written,
    csv: Csv, section: str,
) -> tuple[Sql, Written, bool]:  # fmt: skip
    """Return the dates, their spelling, and whether they have a clock. `then` is training's."""
    clocks = _CLOCKS if seen.has_clocks else ("",)
    stated = [[csv.date_format]] if csv.date_format else []
    spellings = stated + [[day + clock for clock in clocks] for day in (*_DAYS, *_NAMED)]
    # Two digits come first, since %Y would read them as the first century.
    spellings = [[re.sub(r"(?<!^)%[yY]", y, f) for y in ("%y", "%Y") for f in s] for s in spellings]
    values = Pipeline(rows)
    values.add_select("distinct", values.select([named(cell.copy(), "cell")]).distinct(copy=False))
    parsed = [_parsed("TRY_STRPTIME", name("cell"), formats) for formats in spellings]
    is_read = (at_least(each, cast(text("1000-01-01"), "TIMESTAMP")) for each in parsed)
    failed = [case([(each, exp.Null())], name("cell")) for each in is_read]
    by_function = (("COUNT", failed), ("MIN", failed), ("MAX", parsed))
    totals = [call(function, each) for function, every in by_function for each in every]
    found, n = engine.scan(values.grouped([], totals)).row(0), len(spellings)
    fitting = [at for at in range(n) if not found[at]]
    if not fitting:
        odd = min(zip(found[:n], found[n:], strict=False))[1]
        raise DataError(
            f"holds dates that fit no one format, such as {odd!r}. If that means missing, add it "
            f"to {section}.csv.missing; else set {section}.csv.date_format, as in '%d/%m/%Y'"
        )
    by_order = {_is_day_first(spellings[at][0]): at for at in reversed(fitting)}
    is_settled = len(by_order) == 1 or fitting[0] < len(stated)
    if (at := fitting[0] if is_settled else by_order.get(then.day_first)) is None:
        raise DataError(
            f"holds dates such as {seen.example!r} where day and month could be either way. Set "
            f"{section}.csv.date_format, for example to '%d/%m/%Y'"
        )
    if "short year" in seen.shapes and at >= len(stated) and then.day_first is None:
        _refuse_year_first(engine, rows, cell, seen, section)
    value, century = _parsed("STRPTIME", cell, spellings[at]), None
    if "short year" in seen.shapes or (at < len(stated) and "%y" in stated[0][0]):
        # Nobody is born later than today. Any other date may lie some years ahead.
        by_name: Literal["past"] | None = "past" if _BIRTH.search(words_of(column)) else None
        century = csv.century or then.century or by_name
        if not century and found[2 * n + at].year > date.today().year + _YEARS_AHEAD:
            raise DataError(
                f"holds years of two digits, such as in {seen.example!r}, whose century is in "
                f"doubt. Set {section}.csv.century to past or nearest"
            )
        century = century or "nearest"
    if century == "past":
        earlier = exp.Sub(this=value.copy(), expression=exp.var("INTERVAL 100 YEAR"))
        short = _parsed("TRY_STRPTIME", cell.copy(), [f for f in spellings[at] if "%y" in f])
        value = case([(below(exp.CurrentDate(), short), earlier)], value)
    written = Written(day_first=_is_day_first(spellings[at][0]), century=century)
    return value, written, bool(re.search("%-?[HIMSTRXc]", "".join(spellings[at])))


def _refuse_year_first(
    engine: Engine, rows: exp.Select, cell: Sql, seen: Survey, section: str
) -> None:
    """Days take more values than years do, unless those could be no days."""
    numbers = r"^(\d\d)\D\d\d?\D(\d\d)\b"
    ends = (call("REGEXP_EXTRACT", cell.copy(), text(numbers), nodes.whole(n)) for n in (1, 2))
    first, last = (call("NULLIF", end, text("")) for end in ends)
    totals = nodes.count_distinct(first), nodes.count_distinct(last), exp.Max(this=last)
    leading, trailing, highest = engine.totals(rows, *totals)
    if 0 < 2 * leading < trailing and int(highest) <= 31:
        raise DataError(
            f"holds dates such as {seen.example!r} whose year may come first. Set "
            f"{section}.csv.date_format, for example to '%y/%m/%d'"
        )


def _parsed(function: str, value: Sql, formats: list[str]) -> Sql:
    return call(function, value, exp.Array(expressions=[*map(text, dict.fromkeys(formats))]))


def _is_day_first(spelling: str) -> bool | None:
    """Return None for a format that says nothing of how 01/02/2024 is meant."""
    order = re.match(r"%-?(d\W%-?m|m\W%-?d)", spelling)
    return order[1].startswith("d") if order else None
