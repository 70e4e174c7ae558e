"""All that comes before the first tree. `init` takes the same steps, so it chooses alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pilz.errors import JobError
from pilz.inspection.grouped_rows import look_grouped
from pilz.inspection.screening import Screened
from pilz.model.training.choice import Choice, columns_last
from pilz.model.training.split import SplitSpec
from pilz.workflows.preparation.columns import screened_columns
from pilz.workflows.preparation.related import with_candidates
from pilz.workflows.preparation.sample import TrainingSample, draw_sample
from pilz.workflows.preparation.scored_rows import RowsToScore, unlabelled_rows
from pilz.workflows.preparation.source import TrainingSource, planned_split
from pilz.workflows.session.run import Run


@dataclass(frozen=True)
class Prepared:
    """The rows and columns that a model is to learn from."""

    sample: TrainingSample
    screened: Screened
    is_grouped: bool
    """Whether each row counts like rows, which its weight says how many of."""

    @property
    def choices(self) -> list[Choice]:
        """All that was chosen, with the choices about columns last."""
        return columns_last([*self.sample.source.choices, *self.screened.choices])


def sampled_source(
    run: Run, source: TrainingSource, split: SplitSpec, to_score: Sequence[RowsToScore]
) -> TrainingSample:
    """Draw the sample, with the candidates of any related tables."""
    run.progress("Sampling")
    sample = draw_sample(source, split, run.job, [*to_score, *unlabelled_rows(source)])
    if not run.job.related:
        return sample
    run.progress("Aggregating related tables")
    return with_candidates(sample, run.job)


def prepared(
    run: Run, source: TrainingSource, to_score: Sequence[RowsToScore], *, keep_leaks: bool = False
) -> Prepared:
    """Sample the source, and choose its columns. With `keep_leaks`, a leak is a feature too."""
    job = run.job
    sample = sampled_source(run, source, planned_split(source, job), to_score)
    source, split, rows = sample.source, sample.split, sample.pool.rows
    screened = screened_columns(source, split, sample.columns, rows, job, keep_leaks=keep_leaks)
    if job.source.grouped and job.source.weight is None:
        raise JobError("source.grouped needs source.weight, the count of each group.")
    if job.source.grouped is not None or split.together or split.group:
        return Prepared(sample, screened, bool(job.source.grouped))
    if not look_grouped([*screened.usable, *filter(None, [source.time])], rows):
        return Prepared(sample, screened, False)
    choice = Choice(
        subject="the weight",
        value="a count of like rows",
        evidence="it is whole, and each kind of row stands once for each of its labels",
        key="source.grouped",
        setting=True,
    )
    return Prepared(replace(sample, source=source.with_choices(choice)), screened, True)
