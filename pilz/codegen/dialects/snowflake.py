"""SQL for Snowflake, written from its documentation and not executed by the tests."""

import re

from pilz.codegen import nodes
from pilz.codegen.dialects.base import Dialect, Limits
from pilz.codegen.nodes import Sql, call, cast, text


class Snowflake(Dialect):
    """It stores unquoted names in upper case."""

    name = "snowflake"
    limits = Limits(bytes=1_000_000)
    time_types = ("DATE", "TIMESTAMP_NTZ", "TIMESTAMP_TZ")

    def unquoted(self, name: str) -> str:
        return name.upper()

    def column_name(self, name: str) -> str:
        return name.upper() if re.fullmatch(r"[a-z_][a-z0-9_]*", name) else name

    def double(self, value: float) -> Sql:
        return cast(nodes.double(value), "DOUBLE")

    def exact_text(self, column: Sql) -> Sql:
        return call("COLLATE", cast(column, "TEXT"), text("utf8"))
