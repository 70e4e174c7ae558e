"""`train --if-better`: set the new model against the current one."""

from dataclasses import replace

import numpy as np

from pilz.darkwing.out_of_sample import SAMPLE_ROWS, out_of_sample, with_columns, with_roles
from pilz.darkwing.pool import sample_of
from pilz.darkwing.table import LabelledTable
from pilz.errors import DataError, listing
from pilz.evaluation.comparison import Comparison, compare
from pilz.learn.arrays import Floats, Ints
from pilz.learn.protocol import Rows
from pilz.model.model import Model
from pilz.model.predictor import probabilities
from pilz.model.roles import SEEN_BY_ALL

_FEWEST_ROWS = 20
"""Of the second-largest class."""


def contest(current: Model, new: Model, table: LabelledTable) -> Comparison:
    """Compare them on those of the new model's training rows that neither saw."""
    if not current.target.is_like(new.target):
        raise _cannot("They predict different things.")
    columns = {column.name: column for column in table.columns}
    changed = [
        column.name
        for column in current.inputs
        if not table.relation.find(column.name)
        or columns.get(column.name, column).kind != column.kind
    ]
    if changed:
        raise _cannot(f"The current one reads {listing(changed)}, now absent or of another type.")
    table = with_columns(table, current.inputs)
    rival = with_roles(table, current)
    role, lot = (rival or table).free_names("role", "lot")
    if rival:
        table = replace(rival, rival=(current.training.roles, role, lot))
    rows = as_rival = sample_of(table, SAMPLE_ROWS)
    if rival:
        roles = rows.values[role].fill_null(SEEN_BY_ALL).to_numpy()
        as_rival = replace(rows, role=roles, lot=rows.values[lot].to_numpy())
    theirs = out_of_sample(current, as_rival, rival is not None, is_training=True).unseen_by
    ours = new.training.roles.unseen_by(rows.role, rows.lot)
    shared = (theirs != SEEN_BY_ALL) & (ours != SEEN_BY_ALL)
    rows = rows.where(shared)
    if np.sort(np.bincount(rows.label, minlength=2))[-2] < _FEWEST_ROWS:
        raise _cannot(
            "Too few rows are known to be held out by both; keep train.seed, source.key and "
            "`holdout` the same."
        )
    as_current = np.array([current.target.classes.index(name) for name in new.target.classes])
    chances = (
        _chances(current, rows, theirs[shared], as_current[rows.label]),
        _chances(new, rows, ours[shared], rows.label),
    )
    return compare((current.id, new.id), chances, rows.weight)


def _chances(model: Model, rows: Rows, unseen_by: Ints, label: Ints) -> Floats:
    log_odds = model.log_odds_by_fold(rows.values, unseen_by)
    # Tuning suits other rows than these, or has seen them.
    every = probabilities(model.tuning.undo.apply(log_odds) if model.tuning else log_odds)
    chances: Floats = every[np.arange(len(every)), label]
    return chances


def _cannot(reason: str) -> DataError:
    return DataError(
        f"--if-better cannot compare the two models. {reason} The current model stays; to "
        "replace it, train without --if-better."
    )
