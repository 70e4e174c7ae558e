"""`pilz train`."""

import warnings
from contextlib import nullcontext, suppress
from typing import Unpack

from pilz.darkwing.out_of_sample import with_sketch
from pilz.errors import JobError
from pilz.inspection.screening import Reason
from pilz.learn.sampler import FixedSample
from pilz.model.format.file import refuse_foreign
from pilz.model.model import StoredModel
from pilz.workflows.model import Model
from pilz.workflows.session.options import JobOrData, Options
from pilz.workflows.session.run import Run, started
from pilz.workflows.training.challenger import challenge
from pilz.workflows.training.columns import screened_columns
from pilz.workflows.training.fitting import fit_model, needed_columns
from pilz.workflows.training.related import with_candidates
from pilz.workflows.training.sample import draw_sample, open_source, planned_split
from pilz.workflows.training.tuning import shifted

_SURPRISES = (
    Reason.NUMBERS_AS_TEXT,
    Reason.LEAK,
    Reason.EVENT_LEAK,
    Reason.PERSONAL,
    Reason.FREE_TEXT,
)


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
    champion = with_sketch(current, run.job.source, run.connect) if current and if_better else None
    with run.connect(run.job.source) as engine:
        job = run.job
        run.progress("Counting labels")
        source = open_source(job, engine)
        run.progress("Sampling")
        sample = draw_sample(source, planned_split(source, job), job)
        if job.features.related:
            run.progress("Aggregating related tables")
            source, sample = with_candidates(source, sample, job)
        split, pool = sample.split, sample.pool
        screened = screened_columns(
            source, split, sample.columns, pool.rows, job, keep_leaks=keep_leaks
        )
        pool.keep_columns(columns := needed_columns(source, split, screened))
        sampler = FixedSample(pool.rows) if job.features.related else pool
        model = fit_model(source, split, sampler, screened, job, run.progress)
        if champion:
            run.progress("Comparing with the current model")
            comparison = challenge(champion, model, sample.table.with_columns(columns), job)
    if current and comparison and not comparison.replaced:
        model = current
    elif path:
        run.history.publish(model := _at_stated_rate(run, model, current))
    if run.data is not None:
        _warn_of_surprises(model)
    return Model(
        model,
        path,
        run.traffic.scans,
        run.traffic.rows_fetched,
        comparison,
        run.traffic.bytes_scanned,
    )


def _at_stated_rate(run: Run, model: StoredModel, current: StoredModel | None) -> StoredModel:
    """A rate from `tune --base-rate` is a fact about the table, so it holds for the next model."""
    tuning = current and not (run.job.target.base_rate or run.job.source.weight) and current.tuning
    if not (current and tuning and tuning.stated_rate and current.target.is_like(model.target)):
        return model
    run.history.keep(model)  # so that `pilz models --use` can drop the rate
    positive = current.target.classes.index(model.target.classes[1])
    return shifted(model, current.target.base_rates[positive])


def _warn_of_surprises(model: StoredModel) -> None:
    """What the command line prints, and a script would otherwise never see."""
    training = model.training
    for name in training.likely_leaks:
        if name not in training.left_out:
            warnings.warn(f"{name!r} gives the label away: a likely leak.", stacklevel=4)
    for name, reason in training.left_out.items():
        if reason in _SURPRISES:
            warnings.warn(f"{name!r} was left out: {reason}.", stacklevel=4)
