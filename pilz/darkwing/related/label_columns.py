"""Find where a related table holds the job's own labels, as a table's own history does."""

import re
from contextlib import suppress

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from pilz.codegen import nodes
from pilz.codegen.dialects import Dialect
from pilz.codegen.nodes import name
from pilz.darkwing.related.tables import OpenTable
from pilz.darkwing.relation import Relation
from pilz.model.columns import Kind
from pilz.model.related import Measure
from pilz.settings.job import Job
from pilz.settings.load import read_text
from pilz.settings.related import Related
from pilz.settings.source import Source


def label_columns(
    table: OpenTable, job: Job, source: Relation, dialect: Dialect
) -> set[str | None]:
    """Return its columns that are made from the target, with None if the target picks its rows.

    There are none if its `time` already says when a label became known.
    """
    related, target = table.related, job.target.column.lower()
    tree, time = _parsed(_query_of(related), dialect), str(related.time).lower()
    aliases = list(tree.find_all(exp.Alias)) if tree else []
    is_shifted = any(
        a.alias.lower() == time and not isinstance(a.this, exp.Column) for a in aliases
    )
    reads_time = not job.stated_cutoff or time in re.findall(r"\w+", job.stated_cutoff.lower())
    if is_shifted or (
        source.find(time) and not reads_time and time != str(job.stated_cutoff).lower()
    ):
        return set()

    def reads_target(node: exp.Expr | None) -> bool:
        return node is not None and any(c.name.lower() == target for c in node.find_all(exp.Column))

    filters = [_parsed(related.where, dialect), *(tree.find_all(exp.Where) if tree else ())]
    if any(map(reads_target, filters)):
        return {None}
    names = {target, *(alias.alias.lower() for alias in aliases if reads_target(alias))}
    return {field.name for field in table.relation.fields if field.name.lower() in names}


def is_of_source(related: Related, source: Source) -> bool:
    """Whether the related table is the source's own, or a query of it."""
    if related.url or related.frame is not None:
        return related.url == source.url
    ours = source.table_parts[-1:] or re.findall(
        r"(?:from|join)\s+(?:\w+\.)*(\w+)", _query_of(source).lower()
    )
    return not set(ours).isdisjoint(
        re.findall(r"\w+", (related.table or _query_of(related)).lower())
    )


def other_events(measure: Measure, dialect: Dialect) -> str:
    """Write the `where` that leaves out the events with this level."""
    column = name(measure.column.name)
    value = column if measure.column.kind is Kind.TEXT else nodes.cast(column, "TEXT")
    differs = nodes.apply(exp.NEQ, value, dialect.string(str(measure.level)))
    return nodes.any_of([differs, nodes.is_null(column.copy())]).sql(dialect.name)


def _query_of(rows: Related | Source) -> str:
    return read_text(rows.query_file, "query file") if rows.query_file else rows.query or ""


def _parsed(sql: str | None, dialect: Dialect) -> exp.Expr | None:
    """What sqlglot cannot read is left to the look at the values."""
    with suppress(SqlglotError):
        return sqlglot.parse_one(sql, dialect.name) if sql else None
    return None
