"""Set two models against each other, for `train --if-better` and for `compare`."""

from dataclasses import replace

import numpy as np

from pilz.darkwing.out_of_sample import (
    NO_SKETCH,
    SAMPLE_ROWS,
    out_of_sample,
    with_columns,
    with_split,
)
from pilz.darkwing.related.tables import with_related
from pilz.darkwing.sampling.pool import sample_of
from pilz.darkwing.splits.table import LabelledTable
from pilz.errors import DataError, listing
from pilz.evaluation.amounts.metrics import Outcomes
from pilz.evaluation.comparison import Comparison, compared, compared_amounts
from pilz.inspection.evidence import ENOUGH, rarer_class_rows
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints
from pilz.model.model import StoredModel
from pilz.model.predictor import probabilities
from pilz.model.training.timeline import SEEN_BY_ALL
from pilz.settings.job import Job
from pilz.settings.source import Source
from pilz.workflows.training.tuning import cross_calibrated, was_tuned_on


class IncomparableError(DataError):
    """Two models cannot be measured on the same rows."""


def challenge(current: StoredModel, new: StoredModel, table: LabelledTable, job: Job) -> Comparison:
    """Compare them on those of the new model's training rows that neither saw."""
    relation = with_related(table.engine, table.relation, new.related, job, job.source)
    try:
        found = side_by_side(current, new, replace(table, relation=relation), job, job.source)
    except IncomparableError as error:
        raise DataError(
            f"--if-better cannot compare the two models. {error} The current model stays; to "
            "replace it, train without --if-better."
        ) from None
    now, then = new.training.split, current.training.split.timeline
    is_fresher = now.timeline.final > then.final if now.timeline and then else bool(now.forward)
    return found.judged(is_fresher=is_fresher)


def side_by_side(
    current: StoredModel,
    new: StoredModel,
    table: LabelledTable,
    job: Job,
    source: Source,
    *,
    as_tuned: bool = False,
) -> Comparison:
    """`table` has the new model's classes and columns and, if it can, its split.

    Unless `as_tuned`, the new one has just been trained on it, and both count as before any tuning.
    """
    if not current.predicts_like(new):
        raise IncomparableError("They predict different things.")
    relation, is_training = table.relation, source == job.source
    titles = {related.title for related in job.related}
    still_there = {f.name for t in current.related.tables if t.name in titles for f in t.features}
    others = current.related.only(still_there - set(new.related.names))
    relation = with_related(table.engine, relation, others, job, source, is_labelled=True)
    columns = {column.name: column for column in table.columns if relation.find(column.name)}
    table = replace(table, relation=relation, columns=tuple(columns.values()))
    changed = [
        column.name
        for column in current.inputs
        if not table.relation.find(column.name)
        or columns.get(column.name, column).kind != column.kind
    ]
    if changed:
        raise IncomparableError(
            f"{current.id} reads {listing(changed)}, now absent or of another type."
        )
    table = with_columns(table, current.inputs)
    champion = with_split(table, current)
    role, split_hash = (champion or table).free_names("role", "split_hash")
    if champion:
        table = replace(champion, champion=(current.training.split, role, split_hash))
    rows = as_champion = sample_of(table, SAMPLE_ROWS)
    if champion:
        split = rows.values[role].fill_null(SEEN_BY_ALL).to_numpy()
        as_champion = replace(rows, role=split, split_hash=rows.values[split_hash].to_numpy())
    theirs = out_of_sample(
        current, as_champion, champion is not None, is_training=is_training
    ).held_out_by
    ours = (
        rows.held_out_by(new.training.split)
        if not as_tuned
        else out_of_sample(
            new, rows, table.split is new.training.split, is_training=is_training
        ).held_out_by
    )
    shared = (theirs != SEEN_BY_ALL) & (ours != SEEN_BY_ALL)
    if new.training.split.forward or (as_tuned and current.training.split.forward):
        is_alike = np.equal if as_tuned else np.greater_equal
        fair = shared & is_alike(_knows_until(new, ours), _knows_until(current, theirs))
        fair |= shared & (ours == 0) & (theirs == 0) & as_tuned
        shared = fair if rarer_class_rows(rows.label[fair]) >= ENOUGH else shared
    rows = rows.where(shared)
    if not (current.training.sketch and new.training.sketch):
        raise IncomparableError(NO_SKETCH)
    if rarer_class_rows(rows.label) < ENOUGH:
        raise IncomparableError(
            "Too few rows are known to be held out by both; keep train.seed, source.key and "
            "`holdout` the same."
        )
    first = _log_odds(current, rows, theirs[shared], as_tuned, is_training)
    second = _log_odds(new, rows, ours[shared], as_tuned, is_training)
    if current.amount and new.amount:
        then, now = Outcomes.of(current.amount, rows, first), Outcomes.of(new.amount, rows, second)
        return compared_amounts(
            (current.id, new.id), replace(now, expected=then.expected), now.expected
        )
    as_current = np.array([current.target.classes.index(name) for name in new.target.classes])
    predicted = probabilities(first)[:, as_current], probabilities(second)
    return compared((current.id, new.id), predicted, rows.label, rows.weight, rows.split_hash)


def _knows_until(model: StoredModel, held_out_by: Ints) -> Floats:
    """Return for each row how far in time its predictor's training rows go."""
    if not (forward := model.training.split.forward):
        return np.where(held_out_by > 0, np.inf, -np.inf)  # a shuffled fold has seen the future
    ends: Floats = np.array([forward.final, *forward.starts]).take(held_out_by, mode="clip")
    return ends


def _log_odds(
    model: StoredModel, rows: Rows, held_out_by: Ints, as_tuned: bool, is_training: bool
) -> Floats:
    log_odds = model.log_odds_by_fold(rows.values, held_out_by)
    if not model.tuning:
        return log_odds
    if not as_tuned or (is_training and model.tuning.stated_rate):  # which suits other rows
        return model.tuning.undo.apply(log_odds)
    is_tuned_on = was_tuned_on(model, rows)
    return cross_calibrated(model, rows, log_odds) if is_tuned_on else log_odds
