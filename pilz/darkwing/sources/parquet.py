"""Parquet files as one table, and the ways in which the files of a glob can disagree."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path

from sqlglot import exp

from pilz.codegen.nodes import Sql, call, equal, name, named, select_from, text
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Field
from pilz.darkwing.sources.partitions import added_by_folders, partition_names, partition_text
from pilz.model.base import free_name
from pilz.model.columns import Kind

Schema = list[tuple[str, str]]
"""A file's columns, each with its type."""

_ALL_NULL = '"NULL"'
_ALIKE = {Kind.CODE: Kind.NUMBER, Kind.DATE: Kind.TIMESTAMP}
"""Kinds that one column can hold together without a value changing its meaning."""


def read_parquet(location: str, **options: Sql) -> Sql:
    """Statistics leave NaN out, so DuckDB must be told not to conclude that there is none."""
    settings = {"union_by_name": exp.true(), "can_have_nan": exp.true(), **options}
    arguments = (equal(exp.var(key), value) for key, value in settings.items())
    return exp.Table(this=call("READ_PARQUET", text(location), *arguments))


def parquet_table(
    engine: Engine, location: str, files: Sequence[Path]
) -> tuple[Sql, tuple[Field, ...]]:
    """What follows FROM, and its columns. One that the files disagree on has a doubt."""
    schemas = _schemas(engine, location)
    stored = {column for schema in schemas.values() for column, _ in schema}
    rows, added = read_parquet(location), added_by_folders(files, stored)
    if added != partition_names(files):  # DuckDB would let the folder overrule the file
        types = {field.name: field.type for field in engine.describe(select_from(rows))}
        path = free_name("pilz_path", {column.lower() for column in (*stored, *added)})
        plain = read_parquet(location, hive_partitioning=exp.false(), filename=text(path))
        columns: list[Sql] = [exp.Star(except_=[name(path)])]
        for column in added:
            value = exp.Cast(this=partition_text(name(path), column), to=exp.var(types[column]))
            columns.append(named(value, column))
        rows = select_from(plain, columns).subquery("pilz_files")
    doubts = dict(_doubts(engine, schemas))
    fields = engine.describe(select_from(rows.copy()))
    return rows, tuple(replace(f, doubt=doubts.get(f.name.lower(), "")) for f in fields)


def _schemas(engine: Engine, location: str) -> dict[str, Schema]:
    """The top-level columns of each file. Of files with the same columns, only the first."""
    facts = [name(fact) for fact in ("file_name", "name", "duckdb_type", "num_children")]
    listed = select_from(exp.Table(this=call("PARQUET_SCHEMA", text(location))), facts)
    found = engine.run(listed.order_by(name("file_name"), name("column_id")))
    first_with: dict[tuple[tuple[str, str], ...], str] = {}
    for file, elements in groupby(found.iter_rows(), lambda row: row[0]):
        schema, nested = [], 0
        for _, column, type_name, children in islice(elements, 1, None):
            if not nested:
                schema.append((column, type_name))
            nested = max(nested - 1, 0) + (children or 0)
        first_with.setdefault(tuple(schema), file)
    return {file: list(schema) for schema, file in first_with.items()}


def _doubts(engine: Engine, schemas: dict[str, Schema]) -> Iterator[tuple[str, str]]:
    """By the column's name in lower case."""
    types = {file: {c.lower(): t for c, t in schema} for file, schema in schemas.items()}
    for column in dict.fromkeys(column for each in types.values() for column in each):
        by_kind: dict[Kind | None, str] = {}
        for file, held in types.items():
            if column not in held:
                yield column, f"is not in {file}. Add it there, or narrow the `url`"
            elif held[column] != _ALL_NULL:
                kind = engine.kind_of(held[column])
                by_kind.setdefault(kind and _ALIKE.get(kind, kind), f"{held[column]} in {file}")
        if len(by_kind) > 1:
            yield column, f"is {' but '.join(by_kind.values())}. Give it one type in every file"
    for file, schema in schemas.items():
        for column, count in Counter(column.lower() for column, _ in schema).items():
            spellings = " and ".join(repr(c) for c, _ in schema if c.lower() == column)
            # DuckDB numbers the later ones, in whatever order the file has them.
            for suffix in ("", *(f"_{number}" for number in range(1, count))) * (count > 1):
                problem = f"cannot be told apart in SQL: {file} has {spellings}. Rename one"
                yield column + suffix, problem
