"""SQL for BigQuery, which the tests execute on ZetaSQL and on a stand-in."""

import re

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects.base import EPOCH, Limits, WithIsNan
from pilz.codegen.nodes import Sql, call, cast, text
from pilz.model.columns import Kind


class BigQuery(WithIsNan):
    """It has a size limit, and text can carry a collation that ignores case."""

    name = "bigquery"
    limits = Limits(bytes=1_024_000, columns=10_000, name_bytes=300, view_bytes=256_000)
    bare_offset = False
    time_types = ("DATE", "DATETIME", "TIMESTAMP")

    def column_name(self, name: str) -> str:
        """As a load job names it: an underscore for each character that a name cannot hold."""
        return re.sub(r"[^\w &%=+:'<>#|-]", "_", name)

    def exact_text(self, column: Sql) -> Sql:
        return call("COLLATE", cast(column, "TEXT"), text(""))

    def clock(self, value: Sql, kind: Kind) -> Sql:
        return call("DATETIME", value, text("UTC")) if kind is Kind.INSTANT else value

    def seconds(self, value: Sql, kind: Kind) -> Sql:
        instant = value if kind is Kind.INSTANT else call("TIMESTAMP", value, text("UTC"))
        return call("UNIX_SECONDS", instant)

    def shifted(self, clock: Sql, count: int, unit: str) -> Sql:
        return call("DATETIME_ADD", clock, exp.var(f"INTERVAL {count} {unit}"))

    def duration(self, column: Sql) -> Sql:
        end = nodes.apply(exp.Add, self.moment(EPOCH, Kind.TIMESTAMP), column)
        micros = call("UNIX_MICROS", call("TIMESTAMP", end, text("UTC")))
        return nodes.divided(micros, nodes.double(1e6))
