"""Check a scoring query against what its engine takes."""

from sqlglot import exp

from pilz.codegen.dialects import Dialect
from pilz.codegen.dialects.base import Limits
from pilz.codegen.nodes import Sql
from pilz.errors import JobError

_SMALLER = (
    "Train a smaller model (lower train.max_sql_kb or train.n_trees), or set score.reasons to 0"
)


def check_limits(select: exp.Select, text: str, dialect: Dialect, limits: Limits) -> None:
    """Refuse SQL that the engine would, naming the limit and the way out."""
    columns = max(len(step.this.selects) for step in select.ctes)
    for found, most, what, remedy in (
        (len(text.encode()), limits.bytes, "bytes of SQL", _SMALLER),
        (columns, limits.columns, "columns in one step", _SMALLER),
        (_case_depth(select), limits.case_depth, "levels of CASE", "Lower train.max_depth"),
    ):
        if most and found > most:
            raise JobError(
                f"This model needs {found:,} {what}, and {dialect.name} takes {most:,} by default. "
                f"{remedy}. If your server allows more, pass --ignore-limits."
            )
    check_names(select, dialect)


def check_names(select: exp.Select, dialect: Dialect) -> None:
    """Refuse an output column whose name the engine would cut short."""
    most = dialect.limits.name_bytes
    for column in select.named_selects:
        if most and len(column.encode()) > most:
            raise JobError(
                f"The output column {column!r} is longer than the {most} bytes that "
                f"{dialect.name} keeps of a name. Shorten the class or column in a `query`."
            )


def _case_depth(select: Sql) -> int:
    deepest, waiting = 0, [(select, 0)]
    while waiting:
        node, depth = waiting.pop()
        depth += isinstance(node, exp.Case)
        deepest = max(deepest, depth)
        waiting += [(child, depth) for child in node.iter_expressions()]
    return deepest


def inlining_note(select: exp.Select, dialect: Dialect) -> str:
    """Comment lines, if the engine may refuse the query. Only its planner knows whether it will."""
    most = dialect.limits.inlined
    if not most or (found := _inlined_size(select)) <= most:
        return ""
    return (
        f"-- With every step inlined, a column holds {found:,} names and constants, and "
        f"{dialect.name} takes {most:,}.\n-- If the server refuses it, store each step in a "
        f"temporary table.\n-- Or: {_SMALLER}.\n"
    )


def _inlined_size(select: exp.Select) -> int:
    sizes: dict[str, int] = {}
    for step in (*(each.this for each in select.ctes), select):
        sizes |= {
            column.alias_or_name: sum(
                sizes.get(leaf.name, 1) if isinstance(leaf, exp.Column) else 1
                for leaf in column.find_all(exp.Column, exp.Literal, exp.National)
            )
            for column in step.selects
            if not column.is_star
        }
    return max(sizes.values())
