"""Where scores and their ledger are kept: a table, a view over tables, or a file."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from pilz.codegen.user_sql import table_named
from pilz.darkwing.adapters.duckdb import Adapter as DuckDB
from pilz.darkwing.engine import Engine, OutputUse, Replacing, Traffic
from pilz.darkwing.local_files import scratch_folder
from pilz.darkwing.stores.base import Store
from pilz.darkwing.stores.file import FileStore
from pilz.darkwing.stores.owned import OwnedTables
from pilz.darkwing.stores.s3 import S3Store
from pilz.darkwing.stores.staged import ReplacedStore, ViewStore
from pilz.darkwing.stores.table import TableStore
from pilz.errors import JobError
from pilz.settings.base import is_path
from pilz.settings.source import Output, Source

_WITHOUT_TRANSACTIONS: dict[Replacing, type[OwnedTables]] = {
    Replacing.SWAP_VIEW: ViewStore,
    Replacing.REPLACE_TABLE: ReplacedStore,
}


@contextmanager
def opened_store(
    source: Source,
    output: Output,
    connect: Callable[[Source, OutputUse | None], Engine],
    traffic: Traffic,
    *,
    writable: bool,
) -> Iterator[Store]:
    """Engines connect at first use, so that a file's ledger can record a failure to."""
    is_local = output.path is not None or is_path(output.url or source.url)
    if not (is_local or output.url in (None, source.url)):
        raise JobError(
            "score.output.url is another server than the source's, and Pilz moves no rows "
            "between servers. Write to a table of the source's server, or to a local file."
        )
    opened = OutputUse(output, writable)
    with ExitStack() as stack:
        writes_locally = source.storage in ("server", "connection") and is_local

        @cache
        def reader() -> Engine:
            return stack.enter_context(connect(source, None if writes_locally else opened))

        @cache
        def writer() -> Engine:
            return (
                stack.enter_context(DuckDB(None, traffic, opened)) if writes_locally else reader()
            )

        if output.local_file:
            yield FileStore(reader, writer, output.local_file, source.timeout)
        elif output.path:
            folder = stack.enter_context(scratch_folder())
            yield S3Store(reader, writer, output.path, folder, source.timeout)
        else:
            table = table_named(output.table or "", "score.output.table", writer().dialect)
            kind = _WITHOUT_TRANSACTIONS.get(writer().replacing, TableStore)
            yield kind(reader, writer, writer().placed(table))
