"""Give each column its type, from all of its cells, or a doubt that says how to settle it."""

from collections.abc import Sequence

from sqlglot import exp

from pilz.codegen.nodes import Sql, call, case, cast, name, named, select_from, text
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Field
from pilz.darkwing.sources.csv import shapes as cell_shapes
from pilz.darkwing.sources.csv.dates import spelt_dates
from pilz.darkwing.sources.csv.layout import UNNAMED
from pilz.darkwing.sources.csv.reader import Cells
from pilz.errors import DataError
from pilz.model.columns import Column, Kind, Written, common_spelling
from pilz.settings.source import Csv

Typed = tuple[exp.Select, tuple[Field, ...]]

_SAYS = {".": {"whole with point", "point"}, ",": {"whole with comma", "comma"}}
_WHOLE = {"whole", "whole with point", "whole with comma"}
_NUMBER = {"whole", "spaced", "point or thousands", "comma or thousands", *_SAYS["."], *_SAYS[","]}
_SPELT = {"short year", "spelt date", "stated date"}
_TIME = {"date", "timestamp", "instant", *_SPELT}
_CAST = {
    frozenset({"date"}): ("DATE", Kind.DATE),
    frozenset({"timestamp"}): ("TIMESTAMP", Kind.TIMESTAMP),
    frozenset({"date", "timestamp"}): ("TIMESTAMP", Kind.TIMESTAMP),
    frozenset({"instant"}): ("TIMESTAMPTZ", Kind.INSTANT),
    frozenset({"clock"}): ("TIME", Kind.CLOCK),
    frozenset({"boolean"}): ("BOOLEAN", Kind.BOOLEAN),
}
_FEW_STRAYS = 0.1  # with more text than this a column of numbers is text, and with less, a mistake


def typed(engine: Engine, cells: Cells, csv: Csv, section: str, trained: Sequence[Column]) -> Typed:
    """Return a SELECT that gives each column its type. A `trained` one keeps what it had."""
    typer, found = _Typer(engine, cells, csv, section, trained), {}
    for at, column in enumerate(cells.names, 1):
        if column in cells.settled:
            found[cells.settled[column]] = name(column)
        elif typer.surveys[column].cells or column != UNNAMED.format(at):  # not a last delimiter
            try:
                field, value = typer.column(column)
            except DataError as doubt:  # which is raised only if the column is used
                field, value = typer.text(column, str(doubt))
            found[field] = value
    columns = [named(value, field.name) for field, value in found.items()]
    return select_from(cells.select.subquery("pilz_text"), columns), tuple(found)


class _Typer:
    def __init__(
        self, engine: Engine, cells: Cells, csv: Csv, section: str, trained: Sequence[Column]
    ) -> None:
        self._engine, self._cells, self._csv, self._section = engine, cells, csv, section
        self.surveys = cell_shapes.survey(engine, cells, csv)
        by_name = {column.name.lower(): column for column in reversed(trained)}
        self._trained = {c: by_name[c.lower()] for c in cells.names if c.lower() in by_name}
        usual = common_spelling(column.written for column in trained)
        self._then = dict.fromkeys(cells.names, usual) | {
            c: t.written for c, t in self._trained.items()
        }
        spelt = (seen.shapes for c, seen in self.surveys.items() if c not in cells.numbers)
        self._file_mark = _mark_of(frozenset[str]().union(*(s for s in spelt if s <= _NUMBER)))

    def column(self, column: str) -> tuple[Field, Sql]:
        seen, known = self.surveys[column], self._trained.get(column)
        shapes, was, cell = seen.shapes, known.kind if known else None, name(column)
        cell = cell_shapes.trimmed(cell) if seen.has_words or shapes != {"whole"} else cell
        if seen.has_words:
            cell = case([(cell_shapes.is_missing_word(cell.copy(), self._csv), exp.Null())], cell)
        is_code = (shapes <= _WHOLE and not seen.has_amounts) or shapes in ({"date"}, {"timestamp"})
        is_stated = seen.fits_date_format and was not in (Kind.NUMBER, Kind.CODE)
        is_digits = shapes == {"whole"} and not (seen.has_amounts or seen.has_words or is_stated)
        is_quoted = column in self._cells.quoted and is_digits and not was
        if was is Kind.TEXT or (was is Kind.CODE and not is_code) or is_quoted:
            return self.text(column)
        if is_stated or (shapes & _SPELT and shapes <= _TIME):
            rows, job = self._cells.select, (self._then[column], self._csv, self._section)
            value, written, has_clock = spelt_dates(self._engine, rows, cell, column, seen, *job)
            to, kind = _CAST[frozenset({"timestamp" if has_clock else "date"})]
            return Field(column, to, kind, written=written), cast(value, to)
        if shapes <= _NUMBER | ({"digits"} if was is Kind.NUMBER else set()):
            return self._number(column, cell, was)
        if shapes in _CAST:
            if "instant" in shapes:
                cell = call("REGEXP_REPLACE", cell, text(" ([+-])"), text(r"\1"))
            return Field(column, *_CAST[shapes]), cast(cell, _CAST[shapes][0])
        if shapes <= _TIME:
            raise DataError("mixes times with and without a time zone. Correct the file")
        for noun, family in (("numbers", _NUMBER), ("dates", _TIME)):
            if shapes - {"text"} <= family and seen.text_cells / seen.cells <= _FEW_STRAYS:
                raise DataError(
                    f"holds {noun}, but {seen.text_cells:,} of its cells do not, such as "
                    f"{seen.first_text!r}. If that means missing, add it to {self._section}."
                    f"csv.missing; if it is a second header, set {self._section}.csv.skip"
                )
        if shapes <= _NUMBER | _TIME:
            raise DataError(f"mixes numbers with dates, such as {seen.example!r}. Correct the file")
        return self.text(column)

    def text(self, column: str, doubt: str = "") -> tuple[Field, Sql]:
        seen, value, known = self.surveys[column], name(column), self._trained.get(column)
        keeps_spaces = known and any(isinstance(v, str) and v != v.strip() for v in known.levels)
        if seen.has_spaces and (seen.is_padded or not keeps_spaces):
            bare = call("LTRIM", value) if keeps_spaces else cell_shapes.trimmed(value)
            value = call("NULLIF", bare, text(""))
        example = seen.first_text or seen.example
        return Field(column, f"text such as {example!r}", Kind.TEXT, doubt), value

    def _number(self, column: str, cell: Sql, was: Kind | None) -> tuple[Field, Sql]:
        seen, key = self.surveys[column], f"{self._section}.csv.decimal"
        shapes, unit = seen.shapes, self._unit(column, was)
        cell = cell_shapes.without_unit(cell) if seen.has_amounts else cell
        mark = self._csv.decimal or self._file_mark
        if shapes - {"whole"}:
            mark = self._decimal_mark(column) or ("." if unit in ("$", "£") else None)
            if all(shapes & says for other, says in _SAYS.items() if other != mark):
                raise DataError(f"has decimal points and commas that disagree. Correct it or {key}")
            if mark is None:
                example = seen.example
                raise DataError(
                    f"holds {example!r}, whose mark may be decimal or thousands. Set {key}"
                )
            # TRANSLATE maps the decimal mark to a point, and drops the characters after it.
            thousands = cell_shapes.SPACES + ("," if mark == "." else ".")
            cell = call("TRANSLATE", cell, text(mark + thousands), text("."))
        is_whole = shapes <= ({"whole"} if was is Kind.NUMBER else _WHOLE)
        to, kind = ("BIGINT", Kind.CODE) if is_whole else ("DOUBLE", Kind.NUMBER)
        written = Written.model_validate({"decimal": mark, "unit": unit})
        return Field(column, to, kind, written=written), cast(cell, to)

    def _unit(self, column: str, was: Kind | None) -> str | None:
        """A sign of money changes no number, but 5% is 5 in one file and 0.05 in the next."""
        seen = self.surveys[column]
        unit = min(seen.units, default=None)
        then = self._then[column].unit if was is Kind.NUMBER else unit
        is_percent = "%" in (*seen.units, then)
        hint = ". In a workbook, a number that is shown as 5% is 0.05" if is_percent else ""
        if len(seen.units) > 1 or (unit == "%" and seen.is_bare):
            raise DataError(f"mixes units, such as in {seen.example!r}. Give it only one{hint}")
        if unit != then and (unit or seen.is_bare) and (is_percent or (unit and then)):
            now = f"the unit {unit}" if unit else "no unit"
            raise DataError(
                f"has {now}, but had {then or 'none'} in training. Save it as then{hint}"
            )
        return unit

    def _decimal_mark(self, column: str) -> str | None:
        """Go by the job, the column, training, the other columns and the delimiter, in turn."""
        shapes = self.surveys[column].shapes
        if mark := "." if column in self._cells.numbers else self._csv.decimal or _mark_of(shapes):
            return mark
        if trained := self._then[column].decimal:
            marks = ((_mark_of(s.shapes), self._then[c].decimal) for c, s in self.surveys.items())
            # If another column has changed its mark since training, this one may have too.
            return None if any(now and then and now != then for now, then in marks) else trained
        is_plain = self._cells.delimiter != ";" or "point or thousands" not in shapes
        return self._file_mark or ("." if is_plain and "comma or thousands" not in shapes else None)


def _mark_of(shapes: frozenset[str]) -> str | None:
    marks = [mark for mark, says in _SAYS.items() if shapes & says]
    return marks[0] if len(marks) == 1 else None
