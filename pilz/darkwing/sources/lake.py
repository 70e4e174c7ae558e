"""Delta and Iceberg tables, each read at the version that it had when it was first opened."""

import warnings
from urllib.parse import parse_qsl, urlsplit

import polars as pl

from pilz.errors import DataError, JobError, optional
from pilz.settings.source import ICEBERG_CATALOG, Source

DELTA_LOG = "_delta_log"


def delta_rows(url: str) -> object:
    """An Arrow dataset of the table's current files."""
    deltalake = optional("deltalake", "deltalake", "delta")
    try:
        return deltalake.DeltaTable(url).to_pyarrow_dataset()
    except (deltalake.exceptions.DeltaError, OSError) as error:
        raise DataError(f"Cannot read the Delta table {url}: {error}") from None


def iceberg_rows(source: Source, section: str) -> pl.LazyFrame:
    """From a catalog that pyiceberg's settings or the URL describe, or from a metadata file."""
    catalogs, tables = (
        optional(f"pyiceberg.{m}", "pyiceberg", "iceberg") for m in ("catalog", "table")
    )
    try:
        if source.url.startswith(ICEBERG_CATALOG):
            parts = urlsplit(source.url)
            catalog = catalogs.load_catalog(parts.netloc or None, **dict(parse_qsl(parts.query)))
            table = catalog.load_table(source.table)
        else:
            table = tables.StaticTable.from_metadata(source.url)
    except Exception as error:  # its errors share no base, and each catalog's client has its own
        raise JobError(f"Cannot open the Iceberg table of {section}: {error!r}") from None
    # Polars would advertise a plugin at every scan.
    warnings.filterwarnings("ignore", "Iceberg scan planning with the polars_iceberg")
    return pl.scan_iceberg(table, snapshot_id=table.metadata.current_snapshot_id)
