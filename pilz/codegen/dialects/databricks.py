"""SQL for Databricks, which the tests execute on Spark."""

from pilz.codegen.dialects.base import collated
from pilz.codegen.dialects.spark import Spark
from pilz.codegen.nodes import Sql, cast


class Databricks(Spark):
    """Spark, where a column can carry a collation."""

    name = "databricks"

    def exact_text(self, column: Sql) -> Sql:
        return collated(cast(column, "TEXT"), "UTF8_BINARY")
