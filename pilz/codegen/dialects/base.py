"""What an engine's SQL needs that sqlglot does not know. The defaults are standard SQL."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import ErrorLevel, exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, call, case, cast
from pilz.model.columns import PADDING, ZERO_FRACTION, Kind

END_OF_TEXT = "|"
"""Put after text on engines whose `=` ignores trailing spaces under every collation."""


PADDED_ENDS = f"^[{PADDING}]+|[{PADDING}]+$"
EPOCH = "1970-01-01 00:00:00"


@dataclass(frozen=True)
class Limits:
    """With the engine's default settings. None: no limit that a model could reach."""

    bytes: int | None = None
    case_depth: int | None = None
    columns: int | None = None
    name_bytes: int | None = None
    view_bytes: int | None = None
    inlined: int | None = None
    """Names and constants in one expression, once every step is pasted into its uses."""


class Dialect:
    """One engine's way to read a column and write a constant, and its limits."""

    name: str
    limits = Limits()
    fence = "{}"
    """Encloses a step that the planner would otherwise paste into every use of its columns."""
    not_stored = ""
    """Keeps the engine from storing the rows of a step that is read twice."""
    aliases_shadow = False
    """Whether an alias hides the column of that name from the rest of its SELECT."""
    prefers_if = False
    """Whether nested IF() is cheaper for the parser than nested CASE."""
    bare_offset = True
    """Whether OFFSET may stand without LIMIT."""
    compiles_columns = False
    """Whether each column becomes one Java method, which holds only 64 KB."""
    create_view = "CREATE OR REPLACE VIEW"
    advice = ""
    """A line for the header of exported SQL."""
    suffix = ""
    """Ends an exported SELECT."""
    time_types: tuple[str, str, str] = ("DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE")

    def unquoted(self, name: str) -> str:
        """The name that the engine stores for one written without quotes."""
        return name

    def column_name(self, name: str) -> str:
        """What the engine calls a column that had this name in training."""
        return name

    def output_name(self, name: str) -> str:
        """What a column that Pilz adds is called, so that users need not quote it."""
        return self.column_name(name)

    def with_exact_names(self) -> "Dialect":
        """This dialect, for a table whose columns are spelt exactly as in training."""
        return self

    def prepared(self, statement: Sql) -> Sql:
        """The statement, changed where sqlglot would print it badly."""
        return statement

    def translated(self, written: Sql, *, is_condition: bool) -> str:
        """SQL that a user wrote for another engine, as text for this one."""
        return written.sql(self.name, unsupported_level=ErrorLevel.RAISE, comments=False)

    def view_head(self, view: exp.Table) -> str:
        """What precedes the SELECT of a view."""
        return f"{self.create_view} {view.sql(self.name)} AS"

    def common_bits(self, left: Sql, right: Sql) -> Sql:
        """The bitwise AND of two whole numbers."""
        return exp.Paren(this=exp.BitwiseAnd(this=left, expression=right))

    def truth(self, value: bool) -> Sql:
        """True or false, as the value of a column."""
        return exp.Boolean(this=value)

    def shown(self, column: Sql) -> Sql:
        """A value of any type as text for a person."""
        return cast(column, "TEXT")

    def string(self, value: str) -> Sql:
        """A text constant that no setting of the engine can read another way."""
        return nodes.text(value)

    def double(self, value: float) -> Sql:
        """A constant that arithmetic treats as a double."""
        return nodes.double(value)

    def number(self, column: Sql) -> Sql:
        """As a double, with NULL for NaN."""
        not_a_number = cast(nodes.text("NaN"), "DOUBLE")
        return exp.Nullif(this=cast(column, "DOUBLE"), expression=not_a_number)

    def exact_text(self, column: Sql) -> Sql:
        """As text that compares by its bytes, whatever the column's collation."""
        return cast(column, "TEXT")

    def trimmed(self, text: Sql) -> Sql:
        """Text without the padding at either end."""
        return exp.Trim(this=text, expression=self.string(PADDING))

    def code(self, column: Sql) -> Sql:
        """As text, without the zeros of a whole number that was stored as a fraction."""
        spelt = self.code_text(column)
        has_point = exp.Like(this=spelt.copy(), expression=nodes.text("%.%"))
        is_nan = nodes.among(spelt.copy(), [nodes.text(word) for word in ("NaN", "nan", "-nan")])
        whens = [(has_point, self.without_zero_fraction(spelt.copy())), (is_nan, exp.Null())]
        return nodes.case(whens, spelt)

    def code_text(self, column: Sql) -> Sql:
        """As text, with a number's digits in full."""
        return cast(column, "TEXT")

    def without_zero_fraction(self, value: Sql) -> Sql:
        """Text such as 7.0 or 7.00 as 7, and any other text as it is."""
        return nodes.call("REGEXP_REPLACE", value, nodes.text(ZERO_FRACTION), nodes.text(""))

    def level(self, value: str) -> Sql:
        """What `exact_text` is compared with."""
        return self.string(value)

    def time(self, column: Sql, kind: Kind) -> Sql:
        """A date or timestamp, in the type in which it is compared."""
        written = self.time_types[(Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT).index(kind)]
        return exp.Cast(this=column, to=exp.var(written))

    def moment(self, iso: str, kind: Kind) -> Sql:
        """What `time` is compared with; an instant is given in UTC."""
        return self.time(nodes.text(f"{iso}+00:00" if kind is Kind.INSTANT else iso), kind)

    def clock(self, value: Sql, kind: Kind) -> Sql:
        """A result of `time` without a zone. An instant is taken in UTC."""
        at_utc = exp.AtTimeZone(this=value, zone=nodes.text("UTC"))
        return exp.Paren(this=at_utc) if kind is Kind.INSTANT else value

    def date_part(self, part: str, clock: Sql) -> Sql:
        """The MONTH, DAY, HOUR, MINUTE or SECOND of a result of `clock`, or of a time of day."""
        return exp.Extract(this=exp.var(part), expression=clock)

    def seconds(self, value: Sql, kind: Kind) -> Sql:
        """A result of `time` as whole seconds since 1970."""
        return exp.Floor(this=self.date_part("EPOCH", self.clock(value, kind)))

    def shifted(self, clock: Sql, count: int, unit: str) -> Sql:
        """Move a timestamp by SECONDs or MONTHs. A day that the month lacks becomes its last."""
        length = exp.Interval(this=nodes.text(str(abs(count))), unit=exp.var(unit))
        return exp.Paren(this=nodes.apply(exp.Sub if count < 0 else exp.Add, clock, length))

    def duration(self, column: Sql) -> Sql:
        """An interval in seconds. An engine that has no such type is expected to hold those."""
        return cast(self.date_part("EPOCH", column), "DOUBLE")

    def time_of_day(self, column: Sql) -> Sql:
        """In whole seconds since midnight."""
        hour, minute, second = (
            self.date_part(p, column.copy()) for p in ("HOUR", "MINUTE", "SECOND")
        )
        terms = [nodes.times(hour, 3600), nodes.times(minute, 60), exp.Floor(this=second)]
        return cast(nodes.total(terms), "DOUBLE")

    def position(self) -> Sql:
        """Rises along the rows as the engine reads them."""
        return exp.Window(this=exp.RowNumber(), over="OVER")


def collated(value: Sql, collation: str) -> Sql:
    """Text that compares under this collation."""
    return exp.Collate(this=value, expression=exp.var(collation))


def trimmed_fraction(value: Sql) -> Sql:
    """`Dialect.without_zero_fraction`, for an engine that has no regular expressions."""
    without_zeros = nodes.call("RTRIM", value.copy(), nodes.text("0"))
    is_whole = exp.Like(this=without_zeros.copy(), expression=nodes.text("%."))
    return nodes.case([(is_whole, nodes.call("RTRIM", without_zeros, nodes.text(".")))], value)


def float_in_full(column: Sql, floats: Sequence[str]) -> Sql:
    """`Dialect.code_text`, for an engine that prints these types with an exponent."""
    is_float = nodes.among(call("TYPEOF", column.copy()), [*map(nodes.text, floats)])
    digits = exp.TryCast(this=cast(column.copy(), "TEXT"), to=exp.DataType.build("DECIMAL(38, 9)"))
    return case([(is_float, cast(digits, "TEXT"))], cast(column, "TEXT"))


class WithIsNan(Dialect):
    """For an engine that tests for NaN by a function."""

    def number(self, column: Sql) -> Sql:
        value = cast(column, "DOUBLE")
        return case([(call("IS_NAN", value.copy()), exp.Null())], value)
