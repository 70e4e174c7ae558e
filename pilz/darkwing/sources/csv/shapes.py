"""Survey what every cell of a CSV file looks like, in one pass of the engine."""

from dataclasses import dataclass, replace
from enum import IntFlag, auto

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, call, case, name, named, text, whole
from pilz.codegen.pipeline import Pipeline
from pilz.darkwing.engine import Engine
from pilz.darkwing.sources.csv.reader import Cells
from pilz.model.columns import MISSING_WORDS, PADDING
from pilz.settings.source import Csv


class CellShape(IntFlag):
    """What a cell's text looks like."""

    WHOLE = auto()
    WHOLE_POINT = auto()  # 7.0
    WHOLE_COMMA = auto()  # 7,0
    POINT_OR_THOUSANDS = auto()  # 1.234
    POINT = auto()
    COMMA_OR_THOUSANDS = auto()  # 1,234
    COMMA = auto()
    GROUPED_POINT = auto()  # 1,234.5
    GROUPED_COMMA = auto()  # 1.234,5
    SPACED = auto()  # 1 234
    DATE = auto()
    TIMESTAMP = auto()
    INSTANT = auto()
    SPELT_DATE = auto()
    CLOCK = auto()
    BOOLEAN = auto()
    DIGITS = auto()  # 01234, or too long for a number to hold exactly
    AMOUNT = auto()  # $12, 5% or (3), beside the shape of its number
    WORD = auto()  # NA and the like: missing among numbers, but text among text
    TEXT = auto()


SPACES = " \u00a0\u202f'\u2019"
_EXPONENT = r"([eE][+-]?\d+)?"
_SPACED = rf"[+-]?[1-9]\d{{0,2}}([{SPACES}]\d{{3}})+"
_DAY = r"\d{4}-\d\d?-\d\d?"
_TIME = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
_UNIT = r"[$€£¥%]"
_PATTERNS = {
    CellShape.WHOLE: r"[+-]?(0|[1-9]\d{0,6})|-?[1-9]\d{7,17}",  # +49170000000 is a phone number
    CellShape.DIGITS: r"[+-]?\d+",
    CellShape.POINT_OR_THOUSANDS: r"[+-]?[1-9]\d{0,2}\.\d{3}",
    CellShape.WHOLE_POINT: r"[+-]?(0|[1-9]\d{0,17})\.0+",
    CellShape.POINT: rf"[+-]?((\d+\.?\d*|\.\d+){_EXPONENT}|(?i:inf|infinity))|{_SPACED}\.\d+",
    CellShape.COMMA_OR_THOUSANDS: r"[+-]?[1-9]\d{0,2},\d{3}",
    CellShape.WHOLE_COMMA: r"[+-]?(0|[1-9]\d{0,17}),0+",
    CellShape.COMMA: rf"[+-]?\d*,\d+{_EXPONENT}|{_SPACED},\d+",
    CellShape.GROUPED_POINT: r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?",
    CellShape.GROUPED_COMMA: r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?",
    CellShape.SPACED: _SPACED,
    CellShape.DATE: _DAY,
    CellShape.TIMESTAMP: rf"{_DAY}[T ]{_TIME}",
    CellShape.INSTANT: rf"{_DAY}[T ]{_TIME}(Z| UTC| ?[+-]\d\d(:?\d\d)?)",
    CellShape.SPELT_DATE: (
        r"(?i)(\d\d?[./-]\d\d?[./-]\d\d(\d\d)?|\d{4}[./]\d\d?[./]\d\d?"
        r"|\d\d?[ -][a-z]{3,9}[ -]\d{2,4}"
        rf"|[a-z]{{3,9}} \d\d?, \d{{4}})( {_TIME}( [ap]m)?)?"
    ),
    CellShape.CLOCK: r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?",
    CellShape.BOOLEAN: "(?i)true|false",
}
_FIGURES = rf"(\d[\d.,{SPACES}]*|\.\d+)"
_WITH_UNIT = rf"[+-]?{_UNIT} ?-?{_FIGURES}|[+-]?{_FIGURES}{_UNIT}"
_AMOUNT = rf"{_WITH_UNIT}|\(({_WITH_UNIT}|{_FIGURES})\)|{_UNIT} ?\({_FIGURES}\)"
_NO_DATES = ("0000-00-00", "0000-00-00 00:00:00")


@dataclass(frozen=True)
class Survey:
    """What all the cells of one column look like."""

    shapes: CellShape
    """Every shape that occurs in the column."""
    cells: int
    text_cells: int
    first_text: str | None
    example: str | None
    is_padded: bool
    """Whether every cell starts with a space, as in a file with one after each delimiter."""
    has_spaces: bool = False
    """Whether any cell starts or ends with one."""
    units: tuple[str, ...] = ()
    is_bare: bool = False
    """Whether a number other than 0 has no unit."""


def trimmed(column: str) -> Sql:
    """A cell without the spaces around it."""
    return call("TRIM", name(column), text(PADDING))


def without_unit(cell: Sql) -> Sql:
    """An amount as a plain number. One in parentheses is negative, as accountants write it."""
    plain = call("REGEXP_REPLACE", cell, text(rf"[{SPACES}]*{_UNIT} ?|\)"), text(""), text("g"))
    return call("REPLACE", plain, text("("), text("-"))


def is_missing_word(value: Sql, options: Csv) -> Sql:
    """True for a word that means missing among numbers or dates."""
    words = sorted(
        MISSING_WORDS | {*_NO_DATES} | {word.strip().lower() for word in options.missing}
    )
    return nodes.among(exp.Lower(this=value), [text(word) for word in words])


def survey(engine: Engine, cells: Cells, options: Csv) -> dict[str, Survey]:
    """The survey of each column, by its name."""
    # Distinct values first: most columns have few, and the patterns are the cost.
    numbered = [named(name(column), str(index)) for index, column in enumerate(cells.names)]
    pipeline = Pipeline(cells.select)
    pipeline.add("numbered", numbered)
    long = exp.Var(this=f'(UNPIVOT {pipeline.last} ON COLUMNS(*) INTO NAME "at" VALUE "cell")')
    padded = named(call("STARTS_WITH", name("cell"), text(" ")), "padded")
    counted = [
        name("at"),
        named(trimmed("cell"), "cell"),
        padded,
        named(nodes.apply(exp.NEQ, name("cell"), trimmed("cell")), "spaced"),
        named(nodes.count_rows(), "cells"),
    ]
    distinct = exp.Select(expressions=counted, from_=exp.From(this=long))
    pipeline.add_select("distinct", distinct.group_by("ALL", dialect="duckdb", copy=False))
    is_amount = call("REGEXP_FULL_MATCH", name("cell"), text(_AMOUNT))
    pipeline.extend("amounts", [named(is_amount, "is_amount")])
    number = case([(name("is_amount"), without_unit(name("cell")))], name("cell"))
    pipeline.extend("numbers", [named(number, "plain")])
    pipeline.extend("shapes", [named(_shape(options), "shape")])
    found = engine.scan(
        pipeline.finish(pipeline.select(_summary()).group_by(name("at"), copy=False))
    )
    surveys = {}
    for at, shapes, *facts, is_amount, units, is_bare in found.iter_rows():
        every = CellShape(shapes) | (CellShape.AMOUNT if is_amount else 0)
        units = tuple(sorted(filter(None, units)))
        surveys[int(at)] = replace(Survey(every, *facts), units=units, is_bare=is_bare)
    empty = Survey(CellShape(0), 0, 0, None, None, False)
    return {column: surveys.get(index, empty) for index, column in enumerate(cells.names)}


def _shape(options: Csv) -> Sql:
    matches = [
        (call("REGEXP_FULL_MATCH", name("plain"), text(pattern)), whole(shape))
        for shape, pattern in _PATTERNS.items()
    ]
    if options.date_format:
        parsed = call("TRY_STRPTIME", name("cell"), text(options.date_format))
        matches.insert(2, (nodes.not_null(parsed), whole(CellShape.SPELT_DATE)))
    missing = (is_missing_word(name("cell"), options), whole(CellShape.WORD))
    return case([missing, *matches], whole(CellShape.TEXT))


def _summary() -> list[Sql]:
    def only(value: str, compare: type[exp.Binary], shape: CellShape) -> Sql:
        return case([(nodes.apply(compare, name("shape"), whole(shape)), name(value))])

    def total(value: Sql) -> Sql:
        return nodes.cast(exp.Coalesce(this=exp.Sum(this=value), expressions=[whole(0)]), "BIGINT")

    unit = call("REGEXP_EXTRACT", name("cell"), text(_UNIT))
    values = [
        call("BIT_OR", name("shape")),
        total(only("cells", exp.NEQ, CellShape.WORD)),
        total(only("cells", exp.EQ, CellShape.TEXT)),
        exp.Min(this=only("cell", exp.EQ, CellShape.TEXT)),
        call(
            "ARG_MAX",
            name("cell"),
            case([(nodes.below(name("shape"), whole(CellShape.WORD)), name("shape"))]),
        ),
        call("BOOL_AND", name("padded")),
        call("BOOL_OR", name("spaced")),
        call("BOOL_OR", name("is_amount")),
        call("LIST", exp.Distinct(expressions=[case([(name("is_amount"), unit)])])),
        call("BOOL_OR", call("REGEXP_FULL_MATCH", name("cell"), text(r"[^$€£¥%]*[1-9][^$€£¥%]*"))),
    ]
    return [name("at"), *(named(value, f"summary{index}") for index, value in enumerate(values))]
