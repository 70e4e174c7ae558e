"""Files with one JSON object on each line, whose lists and quoted digits keep their types."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from pilz.codegen.nodes import cast, name, named, select_from
from pilz.darkwing.engine import Engine
from pilz.darkwing.sources.csv.reader import Cells
from pilz.darkwing.sources.parquet import parquet_table
from pilz.errors import DataError


def write_objects(file: Path, copy: Path) -> None:
    """Write the objects as Parquet. A nested field becomes `outer.inner`."""
    try:
        rows = pl.scan_ndjson(file, infer_schema_length=None)
        while nested := [c for c, held in rows.collect_schema().items() if held == pl.Struct]:
            rows = rows.unnest(nested, separator=".")
        rows.sink_parquet(copy)
    except pl.exceptions.PolarsError as error:
        raise DataError(f"{file} does not hold one JSON object on each line: {error}") from None


def object_cells(engine: Engine, location: str, copies: Sequence[Path]) -> Cells:
    """Return the copies' values. JSON has no dates, so all but lists are surveyed as text."""
    rows, fields = parquet_table(engine, location, copies)
    settled = {field.name: field for field in fields if field.doubt or field.type.endswith("]")}
    columns = [
        named(name(f.name) if f.name in settled else cast(name(f.name), "VARCHAR"), f.name)
        for f in fields
    ]
    quoted = frozenset(field.name for field in fields if field.type == "VARCHAR")
    return Cells(select_from(rows, columns), tuple(f.name for f in fields), ",", settled, quoted)
