"""Scores in a Parquet or CSV file, with the ledger beside it."""

import csv
import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlglot import exp

from pilz.atomic import remove_leftovers, replacing, write_bytes, writing
from pilz.codegen.nodes import Sql, call, cast, name, named, select_from, text
from pilz.codegen.pipeline import Pipeline
from pilz.darkwing.engine import Engine
from pilz.darkwing.local_files import file_lock, scratch_folder
from pilz.darkwing.relation import Field
from pilz.darkwing.sources.files import copied_csv, written_parquet
from pilz.darkwing.stores.base import Merge, Store
from pilz.darkwing.stores.ledger import Entry, damaged, runs_of
from pilz.errors import DataError, JobError
from pilz.model.columns import Kind

_FORMULA = r"^('*\s*[=+\-@\t\r])"
"""What a spreadsheet would run. Marked text is marked again, so two keys never become one."""


_MOST_MARKS = 100_000


def ledger_beside(path: Path) -> Path:
    """The ledger of the output at this path."""
    return path.with_name(f"{path.name}.runs.jsonl")


class FileStore(Store):
    """A file that is written anew beside the old one, and then moved over it."""

    def __init__(
        self, reader: Callable[[], Engine], writer: Callable[[], Engine], path: Path, wait: int
    ) -> None:
        super().__init__(reader, writer)
        self._path, self.name, self._wait = path, str(path), wait
        self._ledger = ledger_beside(path)
        self._is_csv = path.suffix.lower() == ".csv"

    @contextmanager
    def locked(self) -> Iterator[None]:
        path = self._path.resolve()
        with file_lock(path.with_name(f".{path.name}.lock"), self.name, self._wait):
            with writing(path):
                remove_leftovers(self._path)
                remove_leftovers(self._ledger)
            yield

    def _local(self, file: Path) -> Path:
        """The output or its ledger, ready to be read."""
        return file

    def _written(self, file: Path) -> None:
        """The output or its ledger has just been replaced."""

    def rows(self) -> exp.Select | None:
        if not self._local(self._path).exists():
            return None
        if not self._is_csv:
            return written_parquet(self._path)
        try:
            with self._path.open(encoding="utf-8", newline="") as lines:
                header = next(csv.reader(lines), None) or [""]
        except (OSError, UnicodeError, csv.Error) as error:
            raise DataError(f"Cannot read the earlier scores in {self.name}: {error}.") from None
        names = [c[1:] if c.startswith("'") and re.match(_FORMULA, c) else c for c in header]
        return copied_csv(self._path, dict.fromkeys(names, "VARCHAR"), header=True)

    def refuse_foreign(self, model_ids: Collection[str]) -> None:
        """Pilz's mark on a row is the start of a run in the ledger, or the id of a job's model."""
        file = self._local(self._path)
        if file.exists() and file.stat().st_size and not self._is_marked(model_ids):
            raise JobError(
                f"{self.name} exists, and Pilz did not write it, so it will not write there. "
                "Choose another score.output.path, or remove the file yourself."
            )

    def _is_marked(self, model_ids: Collection[str]) -> bool:
        if not {"model_id", "scored_at"} <= set(self.columns(strictly=False)):
            return False
        marks = [cast(name(column), "TEXT") for column in ("model_id", "scored_at")]
        rows, runs = self.rows(), self.runs()
        assert rows is not None
        found = self.writer.run(Pipeline(rows).grouped(marks, []).limit(_MOST_MARKS)).rows()
        starts = {run.started_at.isoformat(" ", "microseconds").rstrip("0") for run in runs}
        ids = {*model_ids, *(run.model_id for run in runs if run.status == "succeeded")}
        if not found:
            return any(run.status == "succeeded" for run in runs)
        return all(model in ids or (start or "").rstrip("0") in starts for model, start in found)

    def publish(self, staged: exp.Select, merge: Merge | None, done: Entry) -> None:
        writer, old = self.writer, self.rows() if merge else None
        cells = [
            named(_as_cell(f) if self._is_csv else _exact(f), f.name)
            for f in writer.describe(staged)
        ]
        rows = select_from(staged.subquery("pilz_scores"), cells)
        with scratch_folder() as folder, replacing(self._path) as scratch:
            if merge and old:
                # By way of a file, so that both sides have the types that a file gives back.
                rows = self.merged(old, rows if self._is_csv else writer.spool(rows, folder), merge)
            if self._is_csv:
                names = [field.name for field in writer.describe(rows)]
                headed = [named(name(column), re.sub(_FORMULA, r"'\1", column)) for column in names]
                rows = select_from(rows.subquery("pilz_headed"), headed)
            options = "FORMAT csv, HEADER true" if self._is_csv else "FORMAT parquet"
            writer.run(f"COPY ({writer.sql(rows)}) TO {writer.quoted(str(scratch))} ({options})")
        self._written(self._path)
        self.record(done)

    def runs(self) -> list[Entry]:
        try:
            stored = [dict(json.loads(line)) for line in self._stored().splitlines() if line]
        except (ValueError, TypeError):
            raise damaged(str(self._ledger), "a line is not a JSON object") from None
        return runs_of(stored, str(self._ledger))

    def record(self, entry: Entry) -> None:
        line = entry.model_dump_json(exclude_none=True).encode()
        write_bytes(
            self._ledger, b"".join(each + b"\n" for each in (*self._stored().splitlines(), line))
        )
        self._written(self._ledger)

    def _stored(self) -> bytes:
        self._local(self._ledger)
        with writing(self._ledger):
            return self._ledger.read_bytes() if self._ledger.exists() else b""


def _exact(field: Field) -> Sql:
    """DuckDB would write a 128-bit integer, such as a SUM, as a double."""
    value = name(field.name)
    return (
        exp.Cast(this=value, to=exp.var("DECIMAL(38, 0)"))
        if field.type.endswith("HUGEINT")
        else value
    )


def _as_cell(field: Field) -> Sql:
    cell = cast(name(field.name), "TEXT")
    if field.kind not in (Kind.TEXT, None):
        return cell
    return call("REGEXP_REPLACE", cell, text(_FORMULA), text(r"'\1"))
