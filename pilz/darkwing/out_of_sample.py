"""Find a source's labelled rows that a model was neither fitted nor calibrated on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pilz.codegen.nodes import Sql
from pilz.darkwing.engine import Engine
from pilz.darkwing.related.tables import lacks_cutoff, with_related
from pilz.darkwing.relation import Relation
from pilz.darkwing.sampling.pool import sample_of
from pilz.darkwing.sources.schema_matching import adapted
from pilz.darkwing.sources.stated_time import with_stated_time
from pilz.darkwing.splits.plan import row_identity
from pilz.darkwing.splits.table import LabelledTable
from pilz.darkwing.targets.amounts import counted_strata, trained_amounts
from pilz.darkwing.targets.classes import Classes
from pilz.darkwing.targets.column import classes_of, count_labels
from pilz.darkwing.targets.question import source_rows
from pilz.darkwing.targets.weights import weight_of
from pilz.errors import DataError, PilzError
from pilz.inspection.provenance import overlap_with
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints, Mask
from pilz.model.columns import Column
from pilz.model.model import StoredModel
from pilz.model.training.split import SplitSpec
from pilz.model.training.timeline import SEEN_BY_ALL, Timeline, usual_end
from pilz.settings.job import Job
from pilz.settings.source import Source

SAMPLE_ROWS = 500_000
NO_SKETCH = (
    "The model is from Pilz 0.1, which did not record the rows that it learned from. It still "
    "scores, but to measure it or compare with it, train it again."
)


class UnknownRowsError(DataError):
    """The rows that training used cannot be told from the others."""


@dataclass(frozen=True)
class OutOfSample:
    """A sample of a source's labelled rows, each with the predictor that may be judged on it."""

    rows: Rows
    held_out_by: Ints
    """As `SplitSpec.held_out_by` numbers them."""
    is_new: Mask
    """Rows that are known to have had no part in training."""
    by_split: bool
    """Whether the model's roles, as the engine assigns them, decided for all other rows."""
    has_copies: bool = False
    """Whether some rows are training rows to the letter, and not only of the same entities."""

    unsettled: str | None = None
    """If some rows are too recent for their labels to be final: the delay, in words."""
    has_sketch: bool = True

    @property
    def usable(self) -> Mask:
        """The rows that some predictor never saw."""
        usable: Mask = self.held_out_by != SEEN_BY_ALL
        return usable

    def as_deployed(self, model: StoredModel) -> "OutOfSample":
        """Let no forward fold stand in for the model, which knows more than they do."""
        if not model.training.split.forward:
            return self
        return replace(self, held_out_by=np.where(self.is_new, self.held_out_by, SEEN_BY_ALL))

    def refuse_if_none(self) -> None:
        """Raise, with the reason, if no row can be judged."""
        if self.usable.any():
            return
        if not self.has_sketch:
            raise UnknownRowsError(NO_SKETCH)
        if self.unsettled and self.is_new.any():
            raise UnknownRowsError(
                "The labels of the rows that the model never saw are not final yet, since labels "
                f"take {self.unsettled} to arrive. If they do not, train with another target.delay."
            )
        if self.by_split:
            raise UnknownRowsError(
                "The model was trained on all of these labelled rows. Check `where`, or name "
                "other rows with --on."
            )
        raise UnknownRowsError(
            "These rows include some that the model was trained on, and its held-out rows cannot "
            "be found among them: they lack its key or other columns, or it was trained on "
            "another engine. Measure on the training source, or only on rows that came later."
        )


def labelled_table(
    engine: Engine,
    model: StoredModel,
    source: Source,
    section: str,
    job: Job | None = None,
    among: Sql | None = None,
) -> LabelledTable:
    """Return the source with the model's roles, if it has all that they need, or else with none."""
    split, sketch = model.training.split, model.training.sketch
    entity = sketch.entity if sketch else ()
    timeline = split.timeline
    times = [timeline.time] if timeline else []
    trained = (*model.columns, *split.columns, *entity, *(time.stored for time in times))
    relation = source_rows(engine, source, section, trained)
    if among is not None:
        relation = replace(relation, select=relation.select.where(among))
    classes = weighted_classes(engine, relation, model, source, section, job)
    if lacks_cutoff(relation, model.related) and not source.as_of:
        raise UnknownRowsError(
            f"{section} lacks the cutoff's column. Events up to today would give its labels "
            "away, so add that column, or set its `as_of`."
        )
    if job:
        relation = with_related(engine, relation, model.related, job, source, is_labelled=True)
    relation = adapted(engine, relation, model.inputs, section)
    if timeline and timeline.is_sql and job and (time := job.stated_time):
        with suppress(PilzError):  # the source lacks what the SQL reads
            relation, _ = with_stated_time(engine, relation, source, time)
    table = LabelledTable(engine, relation, classes, split, model.inputs)
    of_folds = set[str]().union(*(fold.columns_read() for fold in model.folds))
    for wanted in (entity, times, [c for c in model.columns if c.name in of_folds]):
        with suppress(DataError):
            table = with_columns(table, wanted)
    if assigned := with_split(table, model):
        return assigned
    key = [field.exact_column() for field in map(relation.find, source.key) if field]
    rows = sum(label.rows for label in classes.labels)
    identity = row_identity(table.relation, key, (*model.inputs, classes.column), rows)
    unassigned = SplitSpec(seed=0, hash_check=0, holdout=0, validation=0, folds=0, **identity)
    return replace(table, split=unassigned)


def weighted_classes(
    engine: Engine,
    relation: Relation,
    model: StoredModel,
    source: Source,
    section: str,
    job: Job | None,
) -> Classes:
    """Return the model's classes among these rows.

    `target.base_rate` holds for the training table.
    """
    trained_on = job.source if job else source
    weight = weight_of(engine, relation, source, section, job, model) if job else None
    if model.amount:
        exposure = job.target.exposure if job else None
        amounts = trained_amounts(engine, relation, model.amount, source, exposure)
        return counted_strata(engine, relation, amounts, (), weight)[1]
    classes = classes_of(
        count_labels(engine, relation, model.target.column, (), weight), model.target
    )
    factors = model.training.class_factors
    if source.storage == "frame" and factors:  # only its labels tell that it was sampled alike
        other, target = (label.rows for label in classes.labels)
        then = model.training.class_rows[1] / model.training.class_rows[0]
        moved = factors[1] / factors[0]
        is_alike = abs(np.log((target + 0.5) / (other + 0.5) / then)) < abs(np.log(moved)) / 2
        return replace(classes, factors=factors if is_alike else ())
    return replace(classes, factors=factors if source.same_table(trained_on) else ())


def with_columns(table: LabelledTable, columns: Sequence[Column]) -> LabelledTable:
    """Return the table, fetching these too."""
    more = [column for column in columns if column.name not in {c.name for c in table.columns}]
    relation = adapted(table.engine, table.relation, more, "The source")
    return replace(table, relation=relation, columns=(*table.columns, *more))


def with_split(table: LabelledTable, model: StoredModel) -> LabelledTable | None:
    """Return the table with all that the model's roles and folds read, or None if it lacks any of
    it.
    """
    split, relation = model.training.split, table.relation
    if (
        split.hash_check != table.engine.hash_check()
        or (split.identity == "row_id" and not relation.row_id)
        or (split.group and not relation.find(split.group))
    ):
        return None
    read = set().union(*(fold.columns_read() for fold in model.folds))
    try:
        table = with_columns(table, [column for column in model.columns if column.name in read])
        table = with_columns(table, [split.timeline.time] if split.timeline else [])
        unread = [c for c in split.columns if c.name not in {each.name for each in table.columns}]
        return replace(table, relation=adapted(table.engine, table.relation, unread, "The source"))
    except DataError:
        return None


def out_of_sample(
    model: StoredModel, rows: Rows, has_split: bool, *, is_training: bool = False
) -> OutOfSample:
    """Judge a sample whose `role` and `split_hash` are, if it `has_split`, the model's.

    `is_training` says that it is known to come from the training rows, however they have changed.
    """
    timeline = model.training.split.timeline
    if not (timeline and timeline.time.name in rows.values):
        return _by_sketch(model, rows, has_split, is_training)
    if model.question:
        return _by_cutoff(model, timeline, rows, has_split)
    times, forward = timeline.of(rows.values), model.training.split.forward
    is_later, is_settled = times > timeline.final, _is_settled(timeline, times)
    held_out_by, is_new = np.where(is_settled, 0, SEEN_BY_ALL), is_later.copy()
    unsettled = None if is_settled[is_later].all() else timeline.span_shown(timeline.delay)
    if is_later.all():
        return OutOfSample(rows, held_out_by, is_new, False, False, unsettled)
    earlier = _by_sketch(model, rows.where(~is_later), has_split, is_training)
    held_out_by[~is_later], is_new[~is_later] = earlier.held_out_by, earlier.is_new
    # The time alone says which fold never saw a row, on any engine and without any key.
    has_inputs = all(fold.columns_read() <= rows.values.keys() for fold in model.folds)
    if by_time := bool(forward and not forward.new_only and not earlier.is_new.all()):
        held_out_by[~is_new] = timeline.fold_of(times[~is_new])
    if not has_inputs:
        held_out_by[held_out_by > 0], by_time = SEEN_BY_ALL, False
    by_split = earlier.by_split or by_time
    return OutOfSample(rows, held_out_by, is_new, by_split, earlier.has_copies, unsettled)


def _by_cutoff(model: StoredModel, timeline: Timeline, rows: Rows, has_split: bool) -> OutOfSample:
    """A question's rows are new once their cutoff lies after every window that training saw."""
    split, times = model.training.split, timeline.of(rows.values)
    is_new = times >= timeline.final + timeline.delay * timeline.at_cutoffs
    is_new &= times > timeline.final
    by_split = has_split or bool(split.forward and not split.forward.new_only)
    by_split &= all(fold.columns_read() <= rows.values.keys() for fold in model.folds)
    earlier = rows.held_out_by(split) if by_split else SEEN_BY_ALL
    return OutOfSample(rows, np.where(is_new, 0, earlier), is_new, by_split, not is_new.all())


def _is_settled(timeline: Timeline, times: Floats) -> Mask:
    """Whose labels are final. In an extract of the training table, they stop where its rows do."""
    now = timeline.present()
    if now is None or (times <= timeline.latest).any():
        last = np.nanmax(np.append(times[times <= usual_end(times)], timeline.first))
        now = last if now is None else min(now, last)
    is_late: Mask = times + timeline.delay > now
    return ~is_late if timeline.delay else np.ones(len(times), dtype=np.bool_)


def _by_sketch(model: StoredModel, rows: Rows, has_split: bool, is_training: bool) -> OutOfSample:
    split, sketch = model.training.split, model.training.sketch
    nobody, is_new = np.full(len(rows), SEEN_BY_ALL), np.zeros(len(rows), dtype=np.bool_)
    if sketch is None:
        return OutOfSample(rows, nobody, is_new, False, has_sketch=False)
    proposed = rows.held_out_by(split) if has_split else nobody
    overlap = overlap_with(sketch, model.predictor, model.inputs, rows, proposed)
    if not (overlap.exists or (is_training and not sketch.complete)):
        return OutOfSample(rows, np.zeros(len(rows), dtype=np.int64), ~is_new, False)
    # With no fingerprint to check them by, only roles that go by a name can be trusted.
    by_name = (
        split.group or len(split.together) == 1 or (split.identity == "key" and not split.together)
    )
    by_split = has_split and bool(by_name if overlap.confirms is None else overlap.confirms)
    has_copies = overlap.confirms is not None
    if overlap.known is None or overlap.held_out_by is None:
        return OutOfSample(rows, proposed if by_split else nobody, is_new, by_split, has_copies)
    held_out_by = np.where(overlap.known, proposed if by_split else overlap.held_out_by, 0)
    return OutOfSample(rows, held_out_by, ~overlap.known, by_split, has_copies)


def sampled(
    table: LabelledTable,
    model: StoredModel,
    most_rows: int = SAMPLE_ROWS,
    *,
    is_training: bool = False,
) -> OutOfSample:
    """Sample and judge a table from `labelled_table`."""
    rows, has_split = sample_of(table, most_rows), table.split is model.training.split
    return out_of_sample(model, rows, has_split, is_training=is_training)
