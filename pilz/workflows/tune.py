"""`pilz tune`."""

from pathlib import Path
from typing import Unpack

from pilz.darkwing.out_of_sample import labelled_table, sampled
from pilz.errors import DataError, JobError
from pilz.inspection.evidence import rarer_class_rows
from pilz.model.model import StoredModel
from pilz.workflows.model import Model
from pilz.workflows.questions.labelling import with_model_labels
from pilz.workflows.session.options import JobOrData, Options
from pilz.workflows.session.run import Run, started
from pilz.workflows.training.tuning import at_deployed_level, recalibrated, shifted

_ROWS = 300_000
_FEWEST_ROWS = 10
"""Of the second-largest class."""


def tune(
    job: JobOrData,
    *,
    on: str | Path | None = None,
    where: str | None = None,
    base_rate: float | None = None,
    **options: Unpack[Options],
) -> Model:
    """Refit the calibration on recent labelled rows, or shift it to a stated `base_rate`.

    Thresholds follow, since they come from the same rows. The result has a new id.
    """
    with started(job, options, on=on, where=where) as run:
        model = run.model()
        if base_rate is None:
            tuned = _refitted(with_model_labels(run, model, only_later=True), model)
        elif on or where:
            raise JobError("Give either --base-rate or rows to tune on, not both.")
        elif model.amount or not model.target.has_one_score:
            raise JobError("--base-rate needs a binary target. Tune on labelled rows with --on.")
        elif not 0 < base_rate < 1:
            raise JobError(
                f"--base-rate is {base_rate:g}. It must lie between 0 and 1, as 0.02 does."
            )
        else:
            tuned = shifted(model, base_rate)
        path = None if run.given_model else run.job.model
        if path:
            run.history.publish(tuned)
        return Model(
            tuned,
            path,
            run.traffic.scans,
            run.traffic.rows_fetched,
            None,
            run.traffic.bytes_scanned,
        )


def _refitted(run: Run, model: StoredModel) -> StoredModel:
    source = run.job.evaluation_source
    if run.job.evaluate.source is None and source.storage != "frame" and not model.question:
        raise JobError(
            "`pilz tune` needs recent labelled rows: pass --on TABLE or --where SQL, or set "
            "evaluate.source. To shift to a known rate instead, pass --base-rate."
        )
    run.progress("Sampling")
    with run.connect(source) as engine:
        table = labelled_table(engine, model, source, "evaluate.source", run.job)
        sample = sampled(table, model, _ROWS)
    sample.refuse_if_none()
    rows = sample.rows.where(sample.usable)
    if (rarer := rarer_class_rows(rows.label)) < _FEWEST_ROWS:
        raise DataError(
            f"Of the rows that the model never saw, the rarer class has only {rarer}. Tuning "
            f"needs {_FEWEST_ROWS}, and gains little with under a hundred."
        )
    log_odds = at_deployed_level(model, rows, sample.held_out_by[sample.usable])
    return recalibrated(model, rows, log_odds)
