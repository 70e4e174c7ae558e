"""A model in the caller's hands."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import polars as pl

from pilz.codegen.amounts import exposure_of
from pilz.codegen.dialects import dialect_named
from pilz.codegen.export import Form, exported
from pilz.codegen.scoring import Scoring
from pilz.codegen.user_sql import UserSql, table_rows
from pilz.cores import claim_thread_pool
from pilz.darkwing.sources.frames import as_polars, columns_of, is_pandas
from pilz.errors import JobError
from pilz.evaluation.comparison import Comparison
from pilz.evaluation.summary import Summary, summary_of
from pilz.model.format.file import load_model, save_model
from pilz.model.model import ASKED_IN_AN_ENGINE, StoredModel


@dataclass(frozen=True, repr=False)
class Model:
    """What `train`, `tune` and `load` return."""

    stored: StoredModel
    path: Path | None = None
    """The file that holds it, if any does."""
    scans: int = 0
    """Statements that read the source's rows, in the call that made it."""
    rows_fetched: int = 0
    comparison: Comparison | None = None
    bytes_scanned: int | None = None
    """In that call, where the engine tells."""
    changes: tuple[str, ...] = ()
    """Where that call chose otherwise than for the model that it replaced."""

    @property
    def remarks(self) -> list[str]:
        """What Pilz chose, what it chose anew, and any reason not to trust the model."""
        summary = self.summary
        return [*(choice.line for choice in summary.choices), *self.changes, *summary.cautions]

    @property
    def id(self) -> str:
        """The twelve characters by which scores and the history name this model."""
        return self.stored.id

    @property
    def summary(self) -> Summary:
        """Its figures, its importances, and the columns that it left out."""
        return summary_of(self.stored)

    def predict(self, frame: Any, *, range: float | None = None) -> pl.DataFrame:
        """Score a Polars, pandas or Arrow frame in memory, with the same result as the SQL.

        For an amount, `range` adds `low` and `high`, which hold that share of the outcomes.
        """
        inputs, frame = self.stored.inputs, frame if is_pandas(frame) else as_polars(frame)
        if len(frame) > 1:
            claim_thread_pool()
        columns = columns_of(frame, self.stored.columns_to_score, inputs)
        scores = self.stored.scores(self.stored.probabilities(columns, len(frame)))
        if range is None:
            return scores
        low, high = self.stored.spread_for(range).around(scores["expected"].to_numpy(), range)
        return scores.with_columns(low=low, high=high)

    def to_sql(self, table: str, dialect: str = "duckdb", key: str | tuple[str, ...] = ()) -> str:
        """One SELECT that scores `table`."""
        if self.stored.question:
            raise JobError(ASKED_IN_AN_ENGINE)
        if self.stored.related_inputs.tables:
            raise JobError("Only the job says where the related tables are. Use pilz.export.")
        written_in, keys = dialect_named(dialect), (key,) if isinstance(key, str) else tuple(key)
        source = table_rows(table, "table", written_in)
        exposure = exposure_of(self.stored.amount, None, UserSql(written_in, None))
        return exported(Scoring(self.stored, source, keys, exposure=exposure), written_in, Form())

    def save(self, path: str | Path) -> None:
        """Write it to a file that `load` reads."""
        save_model(self.stored, path)

    def as_dict(self) -> dict[str, Any]:
        """As `train --json` prints it."""
        compared = {"comparison": asdict(self.comparison)} if self.comparison else {}
        made = {
            "model": self.path,
            "scans": self.scans,
            "rows_fetched": self.rows_fetched,
            "bytes_scanned": self.bytes_scanned,
            "changes": self.changes,
        }
        return self.summary.as_dict() | made | compared

    def __repr__(self) -> str:
        return (
            f"<pilz.Model {self.id}: {self.stored.target.column}, {self.stored.training.trees} "
            "trees>"
        )

    def _repr_html_(self) -> str:
        from pilz.reporting.templates import summary_html

        return summary_html(self.summary)


def load(path: str | Path) -> Model:
    """Read a model file. Nothing in it is run."""
    return Model(load_model(path), Path(path))
