"""Check that a key identifies each row."""

from collections.abc import Sequence

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, name, named, whole
from pilz.codegen.pipeline import Pipeline
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Field, Relation
from pilz.errors import DataError, listing
from pilz.model.columns import Column


def key_value(engine: Engine, key: Sequence[str]) -> Sql:
    """One value for the key. Where it is a hash, a repeat needs `refuse_repeats` to confirm it."""
    if not key[1:]:
        return name(key[0]) if key else whole(0)
    return engine.digest([engine.dialect.exact_text(name(part)) for part in key])


def key_checksum(engine: Engine, key: Sequence[Field | Column]) -> Sql:
    """An aggregate that is the same for the same keys, in any order."""
    hashed = engine.mix(engine.digest([name(part.name) for part in key]), 0)
    return nodes.cast(nodes.sum_of(nodes.apply(exp.Mod, hashed, whole(2**20))), "BIGINT")


def check_key(
    engine: Engine, relation: Relation, key: Sequence[Column], rows: int, checksum: int | None
) -> None:
    """Refuse a key that repeats, or that differs from an earlier scan of these `rows`. One scan."""
    names = [part.name for part in key]
    distinct = engine.count_distinct(key_value(engine, names), relation, names)
    totals = [nodes.count_rows(), distinct, key_checksum(engine, key)]
    now, values, again = engine.totals(relation.select, *totals)
    if values < now:
        refuse_repeats(engine, relation, names)
    if now == rows and again != checksum:
        raise DataError(
            f"The key {listing(names)} has other values each time that it is read, as uuid() "
            "would give. A key must stay with its row; store it, or leave source.key out."
        )


def refuse_repeats(engine: Engine, relation: Relation, key: Sequence[str]) -> None:
    """Exact, and so as costly as a GROUP BY: call it once a cheaper test has found a reason."""
    pipeline = Pipeline(relation.select)
    parts = [pipeline.alias("key") for _ in key]
    pipeline.add("keys", [named(name(part), alias) for part, alias in zip(key, parts, strict=True)])
    shown = [
        named(engine.dialect.exact_text(name(part)), pipeline.alias("shown")) for part in parts
    ]
    select = pipeline.select([*shown, named(nodes.count_rows(), pipeline.alias("rows"))])
    select.group_by(*map(name, parts), copy=False)
    select.having(nodes.below(whole(1), nodes.count_rows()), copy=False).limit(1, copy=False)
    for *values, rows in engine.scan(pipeline.finish(select)).iter_rows():
        raise DataError(
            f"The key {listing(key)} repeats: {listing(values)} is in {rows:,} rows. A key must "
            "identify each row; add the column that tells them apart, such as a date."
        )


def is_key(engine: Engine, relation: Relation, key: Sequence[str]) -> bool:
    """Whether these columns identify each row."""
    distinct = nodes.count_distinct(key_value(engine, key))
    filled = [exp.Count(this=name(part)) for part in key]
    return len(set(engine.totals(relation.select, nodes.count_rows(), distinct, *filled))) == 1


def null_key(key: Sequence[str], rows: int) -> DataError:
    """The error for a key that is NULL in some rows."""
    return DataError(
        f"The key {listing(key)} is NULL in {rows:,} rows. A key must identify each row; "
        "correct those rows, or filter them with `where`."
    )
