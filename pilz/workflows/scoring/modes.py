"""What each scoring mode adds to a row, and what it asks of the scores so far."""

from collections.abc import Sequence
from datetime import date
from itertools import dropwhile, pairwise

from pilz.codegen.pipeline import Select
from pilz.codegen.scoring import Scoring
from pilz.darkwing.relation import mentions_as_of
from pilz.darkwing.stores.base import AS_OF, FOLLOWING, OWN_COLUMN, ROW_HASH, Store
from pilz.errors import JobError
from pilz.workflows.session.run import Run


def earlier_scores(run: Run, store: Store, scoring: Scoring, batch: date | None) -> Select | None:
    """Those that an incremental run need not repeat. Refuses a mode that would lose rows."""
    mode, capacity = run.job.score.mode, scoring.flagging and scoring.flagging.capacity
    if mode == "incremental" and capacity and store.reader is not store.writer:
        raise JobError(
            "score.mode incremental with a capacity needs the output in the source's database, "
            "to rank the new rows there. Use score.output.table without a `url`."
        )
    kept = [file.stem for file in run.history.files()] if run.job.model else []
    store.refuse_foreign([scoring.model.id, *kept])
    columns = store.columns(strictly=mode != "replace")
    # A kept column of that name would come before `scored_at`.
    if mode != "append" and AS_OF in dropwhile(lambda column: column != "scored_at", columns):
        raise JobError(
            f"{store.name} holds a history by batch, which score.mode {mode} would lose. Set "
            "score.mode to append, choose another output, or remove it yourself."
        )
    needed = {"scored_at", *(scoring.key if mode == "incremental" else ())}
    if columns and mode != "replace" and (absent := needed - set(columns)):
        raise JobError(
            f"{store.name} has no column {min(absent)!r}, so this job's scores cannot be added "
            "to it. Choose another output, or remove it yourself."
        )
    if mode == "append" and AS_OF in columns:
        _refuse_rewriting_the_past(run, store, batch)
    return store.rows() if mode == "incremental" and ROW_HASH in columns else None


def _refuse_rewriting_the_past(run: Run, store: Store, batch: date | None) -> None:
    rows = store.rows()
    if mentions_as_of(run.job.scoring_source, store.reader.dialect) or not (rows and batch):
        return
    if (latest := store.latest_batch(rows)) and batch < latest:
        raise JobError(
            f"{store.name} already has the batch {latest}, and {run.job.scoring_section} does not "
            f"use :as_of, so the batch {batch} would get today's rows. To score a past day, pick "
            "its rows with :as_of in the source's `where` or `query`."
        )


def added_columns(stored: Sequence[str], written: Sequence[str]) -> list[str]:
    """The output's columns that someone else added. A key and kept columns come first."""
    after_copies = dropwhile(lambda column: not OWN_COLUMN.fullmatch(column), stored)
    pairs = pairwise(map(str.lower, stored))
    ours = {*map(str.lower, written), *(c for before, c in pairs if FOLLOWING.get(c) == before)}
    return [c for c in after_copies if c.lower() not in ours and not OWN_COLUMN.fullmatch(c)]
