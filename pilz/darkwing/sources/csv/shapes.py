"""Survey what every cell of a file looks like, in one pass of the engine."""

from dataclasses import dataclass

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, call, case, name, named, text
from pilz.codegen.pipeline import Pipeline
from pilz.darkwing.engine import Engine
from pilz.darkwing.sources.csv.reader import Cells
from pilz.model.columns import MISSING_WORDS, PADDING
from pilz.settings.source import Csv

SPACES = " \u00a0\u202f'\u2019"
_POWER, _SPACED = r"([eE][+-]?\d+)?", rf"[+-]?[1-9]\d{{0,2}}([{SPACES}]\d{{3}})+"
_DAY, _TIME, _UNIT = r"\d{4}-\d\d?-\d\d?", r"\d\d?:\d\d(:\d\d(\.\d+)?)?", r"[$€£¥%]"
_CLOCK = rf"( {_TIME}( [ap]m)?)?"
_DAY_AND_MONTH = r"(\d\d?[./-]\d\d?[./-]|\d\d?[ -][a-z]{3,9}[ -]|[a-z]{3,9} \d\d?, )"
_SHAPES = {  # the first that fits a cell is its shape
    "whole": r"[+-]?(0|[1-9]\d{0,6})|-?[1-9]\d{7,17}",  # +49170000000 is a phone number
    "digits": r"[+-]?\d+",
    "point or thousands": r"[+-]?[1-9]\d{0,2}\.\d{3}",
    "comma or thousands": r"[+-]?[1-9]\d{0,2},\d{3}",
    "whole with point": r"[+-]?(0|[1-9]\d{0,17})\.0+",
    "whole with comma": r"[+-]?(0|[1-9]\d{0,17}),0+",
    "point": rf"[+-]?((\d+\.?\d*|\.\d+){_POWER}|(?i:inf|infinity))|{_SPACED}\.\d+"
    r"|[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?",
    "comma": rf"[+-]?\d*,\d+{_POWER}|{_SPACED},\d+|[+-]?[1-9]\d{{0,2}}(\.\d{{3}})+(,\d+)?",
    "spaced": _SPACED,
    "date": _DAY,
    "timestamp": rf"{_DAY}[T ]{_TIME}",
    "instant": rf"{_DAY}[T ]{_TIME}(Z| UTC| ?[+-]\d\d(:?\d\d)?)",
    "short year": rf"(?i){_DAY_AND_MONTH}\d\d{_CLOCK}",
    "spelt date": rf"(?i)({_DAY_AND_MONTH}\d{{4}}|\d{{4}}[./]\d\d?[./]\d\d?){_CLOCK}",
    "clock": r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?",
    "boolean": "(?i)true|false",
}
_FIGURES = rf"(\d[\d.,{SPACES}]*|\.\d+)"
_WITH_UNIT = rf"[+-]?{_UNIT} ?-?{_FIGURES}|[+-]?{_FIGURES}{_UNIT}"
_AMOUNT = rf"{_WITH_UNIT}|\(({_WITH_UNIT}|{_FIGURES})\)|{_UNIT} ?\({_FIGURES}\)"


@dataclass(frozen=True)
class Survey:
    """What the cells of one column look like. `shapes` leaves out the words for missing."""

    shapes: frozenset[str] = frozenset()
    units: frozenset[str] = frozenset()
    example: str | None = None
    first_text: str | None = None
    cells: int = 0
    text_cells: int = 0
    has_words: bool = False
    has_amounts: bool = False
    has_clocks: bool = False
    has_spaces: bool = False
    is_padded: bool = False  # every cell starts with a space, as after ", "
    is_bare: bool = False  # a number other than 0 has no unit
    fits_date_format: bool = False


def trimmed(cell: Sql) -> Sql:
    """Take the spaces off a cell."""
    return call("TRIM", cell, text(PADDING))


def without_unit(cell: Sql) -> Sql:
    """Make an amount a plain number. One in parentheses is negative, as accountants write it."""
    plain = call("REGEXP_REPLACE", cell, text(rf"[{SPACES}]*{_UNIT} ?|\)"), text(""), text("g"))
    return call("REPLACE", plain, text("("), text("-"))


def is_missing_word(value: Sql, options: Csv) -> Sql:
    """Test for a word that means missing among numbers or dates."""
    words = {*MISSING_WORDS, "0000-00-00", "0000-00-00 00:00:00", *options.missing}
    return nodes.among(exp.Lower(this=value), [text(w.strip().lower()) for w in sorted(words)])


def survey(engine: Engine, cells: Cells, options: Csv) -> dict[str, Survey]:
    """Survey each column. Distinct values come first, since the patterns are the cost."""
    pipeline, cell = Pipeline(cells.select), name("cell")
    columns = [column for column in cells.names if column not in cells.settled]
    if not columns:
        return {}
    pipeline.add("numbered", [named(name(column), str(at)) for at, column in enumerate(columns)])
    long = exp.Var(this=f'(UNPIVOT {pipeline.last} ON COLUMNS(*) INTO NAME "at" VALUE "raw")')
    distinct = nodes.select_from(long, [name("at"), name("raw"), named(nodes.count_rows(), "n")])
    pipeline.add_select("distinct", distinct.group_by("ALL", dialect="duckdb", copy=False))
    pipeline.extend("cells", [named(trimmed(name("raw")), "cell")])
    pipeline.extend("amounts", [named(_fits(cell, _AMOUNT), "is_amount")])
    pipeline.extend(
        "plain", [named(case([(name("is_amount"), without_unit(cell))], cell), "plain")]
    )
    shapes = [(_fits(name("plain"), pattern), text(shape)) for shape, pattern in _SHAPES.items()]
    form = text(options.date_format or "%Y")
    parsed = call("TRY_STRPTIME", cell, form) if options.date_format else exp.Null()
    shapes.insert(2, (nodes.not_null(parsed), text("stated date")))
    shape = case([(is_missing_word(cell, options), exp.Null()), *shapes], text("text"))
    pipeline.extend("shapes", [named(shape, "shape")])
    is_text, is_value = nodes.equal(name("shape"), text("text")), nodes.not_null(name("shape"))
    unit = call("NULLIF", call("REGEXP_EXTRACT", cell, text(_UNIT)), text(""))
    respelt = call("STRFTIME", nodes.cast(parsed, "TIMESTAMP"), form)
    facts = [
        call("LIST", exp.Distinct(expressions=[name("shape")])),
        call("LIST", exp.Distinct(expressions=[case([(name("is_amount"), unit)])])),
        call("ARG_MAX", cell, case([(is_text, exp.Null()), (is_value, call("LENGTH", cell))])),
        exp.Min(this=case([(is_text, cell)])),
        *(nodes.sum_of(case([(each, name("n"))], nodes.whole(0))) for each in (is_value, is_text)),
        call("BOOL_OR", nodes.is_null(name("shape"))),
        call("BOOL_OR", name("is_amount")),
        call("BOOL_OR", nodes.all_of([is_value, call("CONTAINS", cell, text(":"))])),
        call("BOOL_OR", nodes.apply(exp.NEQ, name("raw"), cell)),
        call("BOOL_AND", call("STARTS_WITH", name("raw"), text(" "))),
        call("BOOL_OR", _fits(cell, r"[^$€£¥%]*[1-9][^$€£¥%]*")),
        call("BOOL_AND", case([(is_value, exp.NullSafeEQ(this=respelt, expression=cell))])),
    ]
    surveys = dict.fromkeys(columns, Survey())
    for at, found, units, *rest in engine.scan(pipeline.grouped([name("at")], facts)).iter_rows():
        surveys[columns[int(at)]] = Survey(
            frozenset(found) - {None}, frozenset(units) - {None}, *rest
        )
    return surveys


def _fits(cell: Sql, pattern: str) -> Sql:
    return call("REGEXP_FULL_MATCH", cell, text(pattern))
