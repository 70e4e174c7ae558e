"""SQL for BigQuery, written from its documentation and not executed by the tests."""

from pilz.codegen.dialects.base import Limits, WithIsNan
from pilz.codegen.nodes import Sql, call, cast, text


class BigQuery(WithIsNan):
    """It has a size limit, and text can carry a collation that ignores case."""

    name = "bigquery"
    limits = Limits(bytes=1_024_000, columns=10_000)
    time_types = ("DATE", "DATETIME", "TIMESTAMP")

    def exact_text(self, column: Sql) -> Sql:
        return call("COLLATE", cast(column, "TEXT"), text(""))
