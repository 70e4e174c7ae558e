"""What every store does: stage the new scores, then show them to readers all at once."""

import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import date

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, cast, name, named, select_from, text, whole
from pilz.codegen.pipeline import Pipeline
from pilz.darkwing.engine import Engine
from pilz.darkwing.local_files import scratch_folder
from pilz.darkwing.relation import Field
from pilz.darkwing.stores.ledger import Entry
from pilz.errors import DataError, JobError, PilzError, listing
from pilz.model.base import free_name
from pilz.model.columns import Kind

ROW_HASH, AS_OF = "row_hash", "as_of"
OLD = "pilz_old"
OWN_COLUMN = re.compile(
    r"probability(_.*)?|score|predicted|expected|flagged|expected_saving|rank|reason_\d+(_value)?|"
    r"baseline|contribution_.*|model_id|scored_at|row_hash|as_of",
    re.DOTALL,
)
"""The names of the columns that Pilz adds to a row, but for those in `FOLLOWING`."""
FOLLOWING = {"points": "score", "low": "expected", "high": "low"}
"""These are Pilz's columns only right after that other one. Anywhere else they are a user's."""


@dataclass(frozen=True)
class Merge:
    """Which earlier rows the new ones replace: those of their `key`, or else of their `batch`."""

    key: Sequence[str] = ()
    batch: date | None = None
    guessed_types: bool = False
    """Whether the source is a CSV file, whose columns' types may differ from day to day."""
    numbers: Collection[str] = ()
    """Parts of the key that are now numbers, and that the output holds as text."""

    def replaced(self, staged: exp.Select) -> Sql:
        """A condition on the rows called `OLD`."""
        if self.batch:
            return in_batch(self.batch)
        same = nodes.all_of(
            nodes.equal(self._part(part, "pilz_new"), self._part(part, OLD)) for part in self.key
        )
        return exp.Exists(this=select_from(staged.subquery("pilz_new"), [whole(1)]).where(same))

    def _part(self, part: str, rows: str) -> Sql:
        value = nodes.of_table(rows, part)
        if part not in self.numbers:
            return value
        # So that 7, 7.0 and 007 are one key.
        exact = exp.TryCast(this=value.copy(), to=exp.DataType.build("DECIMAL(38, 12)"))
        return exp.Coalesce(this=cast(exact, "TEXT"), expressions=[cast(value, "TEXT")])


def in_batch(batch: date) -> Sql:
    """Never NULL, though rows from before the first batch have no date."""
    same = nodes.equal(cast(name(AS_OF), "DATE"), cast(text(batch.isoformat()), "DATE"))
    return exp.Paren(this=nodes.all_of([nodes.not_null(name(AS_OF)), same]))


class Store(ABC):
    """An output and its ledger."""

    name: str
    """For messages."""

    def __init__(self, reader: Callable[[], Engine], writer: Callable[[], Engine]) -> None:
        self._reader, self._writer = reader, writer

    @property
    def reader(self) -> Engine:
        """The source's engine."""
        return self._reader()

    @property
    def writer(self) -> Engine:
        """The output's engine: the same, unless a server's scores go to a local file."""
        return self._writer()

    @abstractmethod
    def locked(self) -> AbstractContextManager[object]:
        """Be the one writer, refuse an output that Pilz did not create, and clear leftovers."""

    @abstractmethod
    def rows(self) -> exp.Select | None:
        """The scores so far."""

    @abstractmethod
    def publish(self, staged: exp.Select, merge: Merge | None, done: Entry) -> None:
        """Without a `merge`, the staged rows replace all others."""

    @abstractmethod
    def runs(self) -> list[Entry]:
        """Each run's last entry in the ledger, oldest first."""

    @abstractmethod
    def record(self, entry: Entry) -> None:
        """Add an entry to the ledger."""

    def columns(self, *, strictly: bool) -> list[str]:
        """Of the scores so far. Unless `strictly`, an output that cannot be read has none."""
        try:
            rows = self.rows()
            return [field.name for field in self.writer.describe(rows)] if rows else []
        except (DataError, JobError):
            if strictly:
                raise
            return []

    def refuse_foreign(self, model_ids: Collection[str]) -> None:
        """Refuse an output that no run wrote, where `locked` could not tell."""
        return

    def numbers_held_as_text(self, staged: exp.Select) -> list[str]:
        """The staged columns that are numbers, and text in the output so far."""
        old = self.rows()
        texts = {f.name for f in self.writer.describe(old) if f.kind is Kind.TEXT} if old else ()
        fields = self.writer.describe(staged)
        return [f.name for f in fields if f.kind in (Kind.CODE, Kind.NUMBER) and f.name in texts]

    def batch(self, as_of: date | None) -> exp.Select | None:
        """The scores of one appended batch."""
        rows = self.rows()
        return rows.where(in_batch(as_of)) if rows and as_of else None

    def latest_batch(self, rows: exp.Select) -> date | None:
        """The date of the latest batch among these scores."""
        latest = exp.Max(this=cast(name(AS_OF), "DATE"))
        batch: date | None = self.writer.run(Pipeline(rows).grouped([], [latest])).item()
        return batch

    def refuse_losing(self, added: Sequence[str], staged: exp.Select, merge: Merge | None) -> None:
        """Refuse to lose what someone has put into the columns that they `added`."""
        if not added or (old := self.rows()) is None:
            return
        if merge:  # which keeps the columns, but empties them in the rows that it replaces
            replaced = select_from(old.subquery(OLD)).where(merge.replaced(staged))
            counts = [exp.Count(this=name(column)) for column in added]
            filled = self.writer.run(Pipeline(replaced).grouped([], counts)).row(0)
            added = [column for column, count in zip(added, filled, strict=True) if count]
        if added:
            raise JobError(
                f"{self.name} has the column {listing(added)}, which this job does not write and "
                "this run would lose. Keep such values in a table of your own, and drop the column."
            )

    @contextmanager
    def within_reach(self, select: exp.Select) -> Iterator[exp.Select]:
        """The rows of the reader's SELECT, for the writer."""
        if self.reader is self.writer:
            yield select
            return
        with scratch_folder() as folder:
            yield self.reader.spool(select, folder)

    @contextmanager
    def staging(self, select: exp.Select) -> Iterator[exp.Select]:
        """Run the SELECT into a table that no reader sees."""
        ddl, table = self.writer.ddl, exp.table_(f"pilz_staged_{uuid.uuid4().hex[:12]}")
        ddl.create_temporary(table, select)
        try:
            yield select_from(table.copy())
        finally:
            if not ddl.temporary_options:
                with suppress(PilzError):  # which must not hide what broke the connection
                    ddl.drop(table)

    def merged(self, old: exp.Select, staged: exp.Select, merge: Merge) -> exp.Select:
        """The earlier rows that stay, and the new ones. No column of either is lost."""
        before, after = (self.writer.describe(select) for select in (old, staged))
        types = self.common_types(before, staged, merge)
        old, staged = (retyped(self.writer, select, types) for select in (old, staged))
        names = list(dict.fromkeys(field.name for field in (*after, *before)))
        sides = []
        for select, fields, alias in ((old, before, OLD), (staged, after, "pilz_added")):
            present = {field.name for field in fields}
            columns = [
                name(column) if column in present else named(exp.Null(), column) for column in names
            ]
            sides.append(select_from(select.subquery(alias), columns))
        sides[0].where(exp.Not(this=merge.replaced(staged)), copy=False)
        return select_from(exp.union(*sides, distinct=False).subquery("pilz_merged"))

    def common_types(
        self, before: Sequence[Field], staged: exp.Select, merge: Merge
    ) -> dict[str, str]:
        """For columns whose type has changed. Left alone, an engine might round one side."""
        earlier, types = {field.name.lower(): field for field in before}, {}
        for field in self.writer.describe(staged):
            old = earlier.get(field.name.lower(), field)
            if (old.name, old.type) == (field.name, field.type):
                continue
            if old.name != field.name or not merge.guessed_types:
                raise DataError(
                    f"Column {field.name!r} is now {field.type}, but {self.name} has "
                    f"{old.name!r} as {old.type}. Cast it in a `query`, or score into another "
                    "output."
                )
            filled = self.writer.run(
                Pipeline(staged).grouped([], [exp.Count(this=name(field.name))])
            ).item()
            both_numbers = {old.type, field.type} == {"BIGINT", "DOUBLE"}
            types[field.name] = old.type if not filled else "DOUBLE" if both_numbers else "VARCHAR"
        return types


def retyped(engine: Engine, select: exp.Select, types: Mapping[str, str]) -> exp.Select:
    """The SELECT, with some columns cast to these types."""
    if not types:
        return select
    columns = [
        named(exp.Cast(this=name(c), to=exp.var(types[c])), c) if c in types else name(c)
        for c in (field.name for field in engine.describe(select))
    ]
    return select_from(select.subquery("pilz_retyped"), columns)


def not_yet_scored(
    rows: exp.Select, columns: Iterable[str], row_hash: Sql | None, old: exp.Select
) -> exp.Select:
    """The rows, which have these `columns`, whose hash the output lacks. Scores hold theirs."""
    column = free_name("pilz_hash", {column.lower() for column in columns})
    known = select_from(old.subquery(OLD), [named(cast(name(ROW_HASH), "BIGINT"), column)])
    # A join, since DuckDB would store every source row to answer NOT EXISTS.
    same = nodes.equal(name(column), row_hash.copy() if row_hash else name(ROW_HASH))
    joined = select_from(
        rows.subquery("pilz_rows"),
        [nodes.every_column("pilz_rows")],
    )
    joined.join(known.subquery("pilz_known"), on=same, join_type="LEFT", copy=False)
    return joined.where(nodes.is_null(name(column)), copy=False)
