"""`pilz train`."""

import warnings
from contextlib import nullcontext, suppress
from typing import Unpack

from pilz.errors import JobError, PilzWarning
from pilz.inspection.grouped_rows import ungrouped
from pilz.learn.sampler import FixedSample, Sampler
from pilz.model.format.file import refuse_foreign
from pilz.model.model import StoredModel
from pilz.workflows.model import Model
from pilz.workflows.preparation.prepare import prepared
from pilz.workflows.preparation.scored_rows import scoring_rows
from pilz.workflows.preparation.source import open_source
from pilz.workflows.questions.labelling import with_training_labels
from pilz.workflows.session.options import JobOrData, Options
from pilz.workflows.session.run import Run, started
from pilz.workflows.training.challenger import challenge
from pilz.workflows.training.changes import changed_choices
from pilz.workflows.training.fitting import fit_model, needed_columns
from pilz.workflows.training.tuning import shifted


def train(job: JobOrData, *, if_better: bool = False, **options: Unpack[Options]) -> Model:
    """Learn a model, and write it where the job says.

    With `if_better`, the current model stays unless the new one wins on rows that neither
    saw. The result is whichever is current afterwards.
    """
    with started(job, options) as run:
        return trained(run, if_better=if_better)


def trained(run: Run, *, if_better: bool = False, keep_leaks: bool = False) -> Model:
    """With `keep_leaks`, a column that gives the label away is a feature like any other."""
    path, comparison, current = run.job.model, None, None
    if if_better and not path:
        raise JobError("if_better needs a model file to compare with. Pass model=, with a path.")
    if path and path.exists():
        refuse_foreign(path)
        with nullcontext() if if_better else suppress(JobError):  # training replaces a damaged one
            current = run.history.load()
    champion = current if if_better else None
    to_score = scoring_rows(run)
    with run.connect(run.job.source) as engine:
        run = with_training_labels(run, engine)
        job = run.job
        run.progress("Counting labels")
        found = prepared(run, open_source(job, engine), to_score, keep_leaks=keep_leaks)
        sample, screened = found.sample, found.screened
        source, split, pool = sample.source, sample.split, sample.pool
        pool.keep_columns(columns := needed_columns(source, split, screened))
        sampler: Sampler = FixedSample(pool.rows) if job.related else pool
        if found.is_grouped:
            sampler = FixedSample(ungrouped(pool.rows, split.seed))
        model = fit_model(source, split, sampler, screened, job, run.progress)
        changes = changed_choices(current, model, job, source.relation) if current else []
        if champion:
            run.progress("Comparing with the current model")
            comparison = challenge(champion, model, sample.table.with_columns(columns), job)
    if current and comparison and not comparison.replaced:
        model = current
    elif path:
        run.history.publish(model := _at_stated_rate(run, model, current))
    result = Model(
        model,
        path,
        run.traffic.scans,
        run.traffic.rows_fetched,
        comparison,
        run.traffic.bytes_scanned,
        () if model is current else tuple(changes),
    )
    for line in result.remarks:
        warnings.warn(line, PilzWarning, stacklevel=3)
    return result


def _at_stated_rate(run: Run, model: StoredModel, current: StoredModel | None) -> StoredModel:
    """A rate from `tune --base-rate` is a fact about the table, so it holds for the next model."""
    tuning = (
        current
        and not (run.job.target.base_rate or run.job.stated_source.weight)
        and current.tuning
    )
    if not (current and tuning and tuning.stated_rate and current.predicts_like(model)):
        return model
    run.history.keep(model)  # so that `pilz models --use` can drop the rate
    positive = current.target.classes.index(model.target.classes[1])
    return shifted(model, current.target.base_rates[positive])
