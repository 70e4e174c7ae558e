"""`pilz runs`, `pilz models` and `pilz compare`."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Unpack

from pilz.darkwing.out_of_sample import labelled_table
from pilz.darkwing.stores.ledger import Entry
from pilz.errors import JobError
from pilz.evaluation.classes.metrics import log_loss_of
from pilz.evaluation.comparison import Comparison
from pilz.model.format.file import load_model
from pilz.model.model import StoredModel
from pilz.workflows.questions.labelling import with_model_labels
from pilz.workflows.scoring.recording import store_of
from pilz.workflows.session.options import JobOrData, Options
from pilz.workflows.session.run import started
from pilz.workflows.training.challenger import side_by_side


@dataclass(frozen=True)
class Runs:
    """What `runs` returns."""

    output: str
    runs: list[Entry]
    """Oldest first."""

    def as_dict(self) -> dict[str, Any]:
        """Return it as `--json` prints it."""
        hidden = {"bins", "format_version"}
        return {
            "output": self.output,
            "runs": [run.model_dump(exclude=hidden) for run in self.runs],
        }


@dataclass(frozen=True)
class Kept:
    """One model of the history."""

    model_id: str
    saved_at: datetime
    rows: int
    trees: int
    log_loss: float | None
    """On its own held-out rows, so not for comparing with another model's."""
    tuned_from: str | None
    until: str | None
    """The time of the latest rows that it learned from."""


@dataclass(frozen=True)
class Models:
    """What `models` returns."""

    current: str | None
    pinned: str | None
    models: list[Kept]
    """Oldest first."""
    damaged: list[str]
    """What is wrong with each file that cannot be read."""


def runs(job: JobOrData, **options: Unpack[Options]) -> Runs:
    """Return the ledger of the job's scoring runs."""
    with started(job, options) as run, store_of(run, writable=False) as store:
        return Runs(store.name, store.runs())


def models(job: JobOrData, *, use: str | None = None, **options: Unpack[Options]) -> Models:
    """Return the models that the job has had. `use` makes an earlier one current again."""
    with started(job, options) as run:
        history, damaged = run.history, list[str]()
        if use:
            history.publish(history.load(use))

        def readable(file: Path) -> StoredModel | None:
            try:
                return load_model(file)
            except JobError as error:
                damaged.append(str(error))
                return None

        kept = [_kept(model, file) for file in history.files() if (model := readable(file))]
        current = readable(history.current) if kept else history.load()
        return Models(current.id if current else None, run.job.model_id, kept, damaged)


def compare(
    job: JobOrData,
    first: str,
    second: str,
    *,
    on: str | Path | None = None,
    where: str | None = None,
    **options: Unpack[Options],
) -> Comparison:
    """Return two of the job's kept models, by their ids, on labelled rows that neither saw."""
    with started(job, options, on=on, where=where) as run:
        one, other = map(run.history.load, (first, second))
        run = with_model_labels(run, one, other, only_later=True)
        source = run.job.evaluation_source
        section = "evaluate.source" if run.job.evaluate.source else "source"
        run.progress("Scoring labelled rows")
        with run.connect(source) as engine:
            table = labelled_table(engine, other, source, section, run.job)
            return side_by_side(one, other, table, run.job, source, as_tuned=True)


def _kept(model: StoredModel, file: Path) -> Kept:
    training, saved = model.training, datetime.fromtimestamp(int(file.stat().st_mtime), UTC)
    parent = model.tuning.parent if model.tuning else None
    loss = None if model.amount else log_loss_of(training.held_out)
    until = timeline.shown(timeline.final) if (timeline := training.split.timeline) else None
    return Kept(model.id, saved, training.rows, training.trees, loss, parent, until)
