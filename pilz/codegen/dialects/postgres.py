"""SQL for PostgreSQL, which the tests execute."""

import re

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.dialects.base import Dialect, Limits, collated
from pilz.codegen.nodes import Sql, cast, text


class Postgres(Dialect):
    """Its planner pastes a step into every use, unless the step is fenced."""

    name = "postgres"
    not_stored = "NOT MATERIALIZED "
    limits = Limits(columns=1664, name_bytes=63)
    # A plain 0 is cast to bigint too late for the planner to see it, which rules out workers.
    fence = "{} OFFSET '0'"
    advice = "On a large table, first SET jit = off and, with event tables, enable_nestloop = off."

    def unquoted(self, name: str) -> str:
        return re.sub("[A-Z]+", lambda letters: letters[0].lower(), name)

    def string(self, value: str) -> Sql:
        if "\0" in value:  # which its text cannot hold, so no row can match
            return exp.Null()
        if "\\" in value:  # the same with standard_conforming_strings on or off
            return exp.var("E'" + value.replace("\\", "\\\\").replace("'", "''") + "'")
        return text(value)

    def double(self, value: float) -> Sql:
        return cast(nodes.double(value), "DOUBLE")

    def exact_text(self, column: Sql) -> Sql:
        return collated(cast(column, "TEXT"), '"C"')
