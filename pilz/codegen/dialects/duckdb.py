"""SQL for DuckDB, which the tests execute."""

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects.base import Dialect, collated
from pilz.codegen.nodes import Sql, call, cast


class DuckDB(Dialect):
    """It also reads files, whose statistics and guessed types need care."""

    name = "duckdb"
    not_stored = "NOT MATERIALIZED "

    def number(self, column: Sql) -> Sql:
        # Parquet's statistics leave NaN out, and DuckDB folds away a test that they seem to
        # settle. It carries no statistics through TRY.
        value = cast(column, "DOUBLE")
        return nodes.case([(call("ISNAN", call("TRY", value.copy())), exp.Null())], value)

    def exact_text(self, column: Sql) -> Sql:
        return collated(cast(column, "TEXT"), '"binary"')
