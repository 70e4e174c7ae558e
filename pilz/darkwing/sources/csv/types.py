"""Give a CSV file's columns their types, from all of their cells.

Where a column could be read two ways, it gets a doubt that names the key to settle it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import product
from typing import Any

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, call, case, cast, name, named, text
from pilz.codegen.pipeline import Pipeline
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Field
from pilz.darkwing.sources.csv.reader import Cells
from pilz.darkwing.sources.csv.shapes import (
    SPACES,
    CellShape,
    Survey,
    is_missing_word,
    survey,
    trimmed,
    without_unit,
)
from pilz.model.base import words_of
from pilz.model.columns import Column, Kind, Written
from pilz.settings.source import Csv

_SAYS_POINT = CellShape.WHOLE_POINT | CellShape.POINT | CellShape.GROUPED_POINT
_SAYS_COMMA = CellShape.WHOLE_COMMA | CellShape.COMMA | CellShape.GROUPED_COMMA
_EITHER = CellShape.POINT_OR_THOUSANDS | CellShape.COMMA_OR_THOUSANDS
_NUMBER = CellShape.WHOLE | CellShape.SPACED | _SAYS_POINT | _SAYS_COMMA | _EITHER
_TIME = CellShape.DATE | CellShape.TIMESTAMP | CellShape.INSTANT | CellShape.SPELT_DATE
_WHOLE = CellShape.WHOLE | CellShape.WHOLE_POINT | CellShape.WHOLE_COMMA
_CODES = (CellShape.WHOLE, CellShape.DATE, CellShape.TIMESTAMP)
"""What a key or a code may be, besides text."""
_BIRTH = re.compile(r"birth|\b(dob|born)\b|geburt|naissance|nacimiento")
_YEARS_AHEAD = 10
_IN_A_SHEET = ". In a workbook, a number that is shown as 5% is 0.05 without a unit"
_FEW_STRAYS = 0.1
"""A column of numbers with more text than this is text; with less, it is a mistake."""
_DAYS = [
    *(f"%{o[0]}{mark}%{o[1]}{mark}%{y}" for o, mark, y in product(("dm", "md"), "/-", "yY")),
    *("%d.%m.%y", "%d.%m.%Y", "%Y/%m/%d", "%Y.%m.%d", "%d-%b-%y", "%d-%b-%Y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
]
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


@dataclass(frozen=True)
class _Typed:
    field: Field
    value: Sql


def typed(
    engine: Engine, cells: Cells, options: Csv, section: str, trained: Sequence[Column]
) -> tuple[exp.Select, tuple[Field, ...]]:
    """A SELECT that gives each column its type. A `trained` column keeps the one that it had."""
    typer = _Typer(engine, cells, options, section, trained)
    columns = [typer.column(column) for column in typer.filled()]
    select = exp.Select(
        expressions=[named(column.value, column.field.name) for column in columns],
        from_=exp.From(this=cells.select.subquery("pilz_text")),
    )
    return select, tuple(column.field for column in columns)


class _Typer:
    def __init__(
        self, engine: Engine, cells: Cells, options: Csv, section: str, trained: Sequence[Column]
    ) -> None:
        self._engine, self._cells, self._options, self._section = engine, cells, options, section
        self._surveys = survey(engine, cells, options)
        self._is_verbatim = any(column.written.verbatim for column in trained)
        by_name = {column.name.lower(): column for column in reversed(trained)}
        self._trained = {c: by_name[c.lower()] for c in cells.names if c.lower() in by_name}

    def _written(self, column: str) -> Written:
        return self._trained[column].written if column in self._trained else Written()

    def filled(self) -> list[str]:
        """Without a column that has neither a name nor a value, as after a last delimiter."""
        return [
            c for c in self._cells.names if self._surveys[c].cells or c not in self._cells.unnamed
        ]

    def column(self, column: str) -> _Typed:
        seen, known = self._surveys[column], self._trained.get(column)
        shapes, trained = seen.shapes & ~CellShape.WORD, known.kind if known else None
        if trained is Kind.CODE and shapes in _WHOLE and shapes not in CellShape.WHOLE:
            digits = call("REGEXP_REPLACE", self._cell(column), text("[.,]0+$"), text(""))
            return self._cast(column, digits, "BIGINT", Kind.CODE)
        if trained is Kind.TEXT or (trained is Kind.CODE and shapes not in _CODES):
            return self._text(column)
        if trained is Kind.NUMBER:
            shapes = shapes & ~CellShape.DIGITS | CellShape.WHOLE
        if shapes in _NUMBER | CellShape.AMOUNT:
            doubt = self._unit_doubt(column, seen)
            return self._text(column, doubt) if doubt else self._number(column, seen)
        if shapes in _TIME:
            return self._time(column, shapes)
        if shapes is CellShape.CLOCK:
            return self._cast(column, self._cell(column), "TIME", Kind.CLOCK)
        if shapes is CellShape.BOOLEAN:
            return self._cast(column, self._cell(column), "BOOLEAN", Kind.BOOLEAN)
        return self._text(column, self._doubt(seen, shapes))

    def _unit_doubt(self, column: str, seen: Survey) -> str:
        """A sign of money changes no number, but 5% is 5 in one file and 0.05 in the next."""
        known, unit = self._trained.get(column), "".join(seen.units) or None
        if seen.units[1:] or (unit == "%" and seen.is_bare):
            return (
                f"mixes units, such as in {seen.example!r}. "
                f"Give all its numbers the same one{_IN_A_SHEET * (unit == '%')}"
            )
        then = known.written.unit if known and known.kind is Kind.NUMBER else unit
        if unit != then and (unit or seen.is_bare) and ("%" in (unit, then) or (unit and then)):
            return (
                f"has {f'the unit {unit}' if unit else 'no unit'}, but had {then or 'none'} in "
                f"training. Save it as it was then{_IN_A_SHEET * ('%' in (unit, then))}"
            )
        return ""

    def _doubt(self, seen: Survey, shapes: CellShape) -> str:
        rest, few = (
            shapes & ~(CellShape.TEXT | CellShape.AMOUNT),
            seen.text_cells <= _FEW_STRAYS * seen.cells,
        )
        for noun, family in (("numbers", _NUMBER), ("dates", _TIME)):
            if rest in family and few:
                return (
                    f"holds {noun}, but {seen.text_cells:,} of its cells do not, such as "
                    f"{seen.first_text!r}. If that means missing, add it to "
                    f"{self._section}.csv.missing; if it is a second header, set "
                    f"{self._section}.csv.skip"
                )
        if shapes in _NUMBER | _TIME:
            return f"mixes numbers with dates such as {seen.example!r}. Correct the file"
        return ""

    def _cell(self, column: str) -> Sql:
        if CellShape.WORD not in self._surveys[column].shapes:
            return (
                name(column) if self._surveys[column].shapes in CellShape.WHOLE else trimmed(column)
            )
        return case(
            [(is_missing_word(trimmed(column), self._options), exp.Null())], trimmed(column)
        )

    def _text(self, column: str, doubt: str = "") -> _Typed:
        seen, value = self._surveys[column], name(column)
        known = self._trained.get(column)
        keeps_spaces = self._is_verbatim or (
            known and any(isinstance(v, str) and v != v.strip() for v in known.levels)
        )
        if seen.has_spaces and not keeps_spaces:
            value = call("NULLIF", trimmed(column), text(""))
        elif seen.is_padded:
            value = call("NULLIF", call("LTRIM", value), text(""))
        described = f"text such as {seen.first_text or seen.example!r}"
        return _Typed(Field(column, described, Kind.TEXT, doubt), value)

    def _cast(self, column: str, value: Sql, to: str, kind: Kind, **written: Any) -> _Typed:
        return _Typed(Field(column, to, kind, written=Written(**written)), cast(value, to))

    def _number(self, column: str, seen: Survey) -> _Typed:
        shapes, value = seen.shapes & ~(CellShape.WORD | CellShape.AMOUNT), self._cell(column)
        unit = "".join(seen.units) or None
        if CellShape.AMOUNT in seen.shapes:
            value = without_unit(value)
        if shapes in CellShape.WHOLE:
            mark = self._options.decimal or self._file_mark()
            return self._cast(column, value, "BIGINT", Kind.CODE, decimal=mark, unit=unit)
        mark = self._decimal_mark(column, shapes) or ("." if unit in ("$", "£") else None)
        if mark is None or shapes & (_SAYS_COMMA if mark == "." else _SAYS_POINT):
            key = f"{self._section}.csv.decimal"
            doubt = f"holds {seen.example!r}, whose mark may be decimal or thousands. Set {key}"
            if mark or (shapes & _SAYS_COMMA and shapes & _SAYS_POINT):
                doubt = f"has decimal points and commas that disagree. Correct the file or {key}"
            return self._text(column, doubt)
        # TRANSLATE maps the decimal mark to a point, and drops the characters after it.
        thousands = SPACES + ("," if mark == "." else ".")
        return self._cast(
            column,
            call("TRANSLATE", value, text(mark + thousands), text(".")),
            "DOUBLE",
            Kind.NUMBER,
            decimal=mark,
            unit=unit,
        )

    def _file_mark(self) -> str | None:
        """The decimal mark that the file's numbers show, if they show one."""
        every = CellShape(0)
        for seen in self._surveys.values():
            every |= (
                seen.shapes if seen.shapes in _NUMBER | CellShape.WORD | CellShape.AMOUNT else 0
            )
        return _mark_of(every)

    def _decimal_mark(self, column: str, shapes: CellShape) -> str | None:
        """By the job, else the column, else training, else the other columns or the delimiter."""
        if mark := self._options.decimal or _mark_of(shapes):
            return mark
        if trained := self._written(column).decimal:
            marks = (
                (_mark_of(s.shapes), self._written(c).decimal) for c, s in self._surveys.items()
            )
            # If another column has changed its mark since training, this one may have too.
            return None if any(now and then and now != then for now, then in marks) else trained
        if mark := self._file_mark():
            return mark
        is_plain = self._cells.delimiter != ";" and CellShape.COMMA_OR_THOUSANDS not in shapes
        return "." if is_plain or not shapes & (_EITHER | _SAYS_COMMA) else None

    def _time(self, column: str, shapes: CellShape) -> _Typed:
        if CellShape.SPELT_DATE in shapes:
            return self._spelt_time(column)
        if CellShape.INSTANT in shapes and shapes is not CellShape.INSTANT:
            return self._text(column, "mixes times with and without a time zone. Correct the file")
        if shapes is CellShape.INSTANT:
            joined = call("REGEXP_REPLACE", self._cell(column), text(" ([+-])"), text(r"\1"))
            return self._cast(column, joined, "TIMESTAMPTZ", Kind.INSTANT)
        if shapes is CellShape.DATE:
            return self._cast(column, self._cell(column), "DATE", Kind.DATE)
        return self._cast(column, self._cell(column), "TIMESTAMP", Kind.TIMESTAMP)

    def _spelt_time(self, column: str) -> _Typed:
        example, given = self._surveys[column].example or "", self._options.date_format
        clocks = _CLOCKS if ":" in example else ("",)
        spellings = [[given]] if given else []
        spellings += [[day + clock for clock in clocks] for day in _DAYS]
        failures = self._failures(column, spellings)
        fitting = [
            formats for formats, (count, _) in zip(spellings, failures, strict=True) if not count
        ]
        key = f"{self._section}.csv.date_format, for example to '%d/%m/%Y'"
        if not fitting:
            odd = min(failures)[1]
            remedy = f"If that means missing, add it to {self._section}.csv.missing; else set {key}"
            return self._text(
                column, f"holds dates that fit no one format, such as {odd!r}. {remedy}"
            )
        by_order = {_is_day_first(formats[0]): formats for formats in reversed(fitting)}
        chosen: list[str] | None = fitting[0]
        if len(by_order) > 1 and chosen != [given]:
            chosen = by_order.get(self._written(column).day_first)
        if chosen is None:
            problem = f"holds dates such as {example!r} where day and month could be either way"
            return self._text(column, f"{problem}. Set {key}")
        parsed, order = _parsed("STRPTIME", self._cell(column), chosen), _is_day_first(chosen[0])
        century = self._century(column, parsed) if "%y" in chosen[0] else "nearest"
        if century is None:
            return self._text(
                column,
                f"holds years of two digits, such as in {example!r}, whose century is in doubt. "
                f"Set {self._section}.csv.century to past or nearest",
            )
        if century == "past":
            earlier = exp.Sub(this=parsed.copy(), expression=exp.var("INTERVAL 100 YEAR"))
            parsed = case([(nodes.below(exp.CurrentDate(), parsed.copy()), earlier)], parsed)
        written = {"day_first": order, "century": century if "%y" in chosen[0] else None}
        if any("%M" in spelling for spelling in chosen):
            return self._cast(column, parsed, "TIMESTAMP", Kind.TIMESTAMP, **written)
        return self._cast(column, parsed, "DATE", Kind.DATE, **written)

    def _century(self, column: str, parsed: Sql) -> str | None:
        """Nobody is born later than today. Any other date may lie some years ahead."""
        if stated := self._options.century or self._written(column).century:
            return stated
        if self._is_verbatim:
            return "nearest"
        if _BIRTH.search(words_of(column)):
            return "past"
        select = Pipeline(self._cells.select).grouped([], [exp.Max(this=parsed.copy())])
        latest = self._engine.scan(select).item()
        return "nearest" if latest.year <= date.today().year + _YEARS_AHEAD else None

    def _failures(self, column: str, spellings: list[list[str]]) -> list[tuple[int, str]]:
        """For each spelling: how many values it does not read as a date after 1000, and one."""
        pipeline, cell = Pipeline(self._cells.select), name("cell")
        pipeline.add_select(
            "distinct", pipeline.select([named(self._cell(column), "cell")]).distinct(copy=False)
        )
        earliest, totals = cast(text("1000-01-01"), "TIMESTAMP"), list[Sql]()
        for formats in spellings:
            is_read = nodes.at_least(_parsed("TRY_STRPTIME", cell.copy(), formats), earliest.copy())
            failed = case([(is_read, exp.Null())], cell.copy())
            totals += [exp.Count(this=failed), exp.Min(this=failed.copy())]
        found = self._engine.scan(pipeline.grouped([], totals)).row(0)
        return list(zip(found[::2], found[1::2], strict=True))


def _parsed(function: str, value: Sql, formats: list[str]) -> Sql:
    return call(function, value, exp.Array(expressions=[text(spelling) for spelling in formats]))


def _mark_of(shapes: CellShape) -> str | None:
    says_point, says_comma = bool(shapes & _SAYS_POINT), bool(shapes & _SAYS_COMMA)
    return None if says_point == says_comma else "." if says_point else ","


def _is_day_first(spelling: str) -> bool | None:
    """None for a format that says nothing of how 01/02/2024 is meant."""
    order = re.match(r"%-?(d\W%-?m|m\W%-?d)", spelling)
    return order[1].startswith("d") if order else None
