"""SQL for Redshift, written from its documentation and not executed by the tests."""

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects.base import END_OF_TEXT, Dialect, Limits
from pilz.codegen.nodes import Sql, call, cast, text


class Redshift(Dialect):
    """Its comparisons ignore trailing spaces."""

    name = "redshift"
    limits = Limits(bytes=16_000_000, columns=1600, name_bytes=127)

    def double(self, value: float) -> Sql:
        return cast(nodes.double(value), "DOUBLE")

    def exact_text(self, column: Sql) -> Sql:
        ended = exp.DPipe(this=cast(column, "TEXT"), expression=text(END_OF_TEXT))
        return call("COLLATE", ended, text("case_sensitive"))

    def shifted(self, clock: Sql, count: int, unit: str) -> Sql:
        return call("DATEADD", exp.var(unit), nodes.whole(count), clock)

    def level(self, value: str) -> Sql:
        return self.string(value + END_OF_TEXT)
