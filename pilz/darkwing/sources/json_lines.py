"""Files with one JSON object on each line, whose lists and quoted digits keep their types."""

import glob
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from pilz.codegen.nodes import select_from
from pilz.darkwing.engine import Engine
from pilz.darkwing.sources.csv.reader import Cells
from pilz.darkwing.sources.parquet import parquet_table
from pilz.errors import DataError


def write_objects(file: Path, copy: Path) -> pl.Schema:
    """Write all but lists as text, and return their types. A nested field is `outer.inner`."""
    try:
        rows = pl.scan_ndjson(glob.escape(str(file)), infer_schema_length=None)
        while nested := [c for c, held in rows.collect_schema().items() if held == pl.Struct]:
            rows = rows.unnest(nested, separator=".")
        rows.with_columns((~pl.selectors.nested()).cast(pl.String)).sink_parquet(copy)
        return rows.collect_schema()
    except pl.exceptions.PolarsError as error:
        raise DataError(f"{file} does not hold one JSON object on each line: {error}") from None


def object_cells(engine: Engine, location: str, copies: Mapping[Path, Path]) -> Cells:
    """Read files by way of these copies. JSON has no dates, so their text is still surveyed."""
    schemas = [write_objects(file, copy) for file, copy in copies.items()]
    rows, fields = parquet_table(engine, location, [*copies.values()])
    types = {f.name: [schema.get(f.name, pl.Null()) for schema in schemas] for f in fields}
    return Cells(
        select_from(rows),
        tuple(types),
        ",",
        settled={f.name: f for f in fields if f.doubt or f.type.endswith("]")},
        quoted=frozenset(c for c in types if all(each == pl.String for each in types[c])),
        numbers=frozenset(c for c in types if all(each.is_numeric() for each in types[c])),
    )
