"""Find a source's labelled rows that a model was neither fitted nor calibrated on."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql
from pilz.codegen.steps import Steps
from pilz.darkwing.engine import Engine
from pilz.darkwing.labels import classes_of, take_census
from pilz.darkwing.matching import adapted
from pilz.darkwing.plan import row_identity
from pilz.darkwing.pool import sample_of
from pilz.darkwing.table import LabelledTable
from pilz.errors import DataError, PilzError
from pilz.learn.arrays import Ints
from pilz.learn.protocol import Rows
from pilz.learn.provenance import overlap_with, sketch_of
from pilz.model.columns import Column
from pilz.model.conditions import Mask
from pilz.model.model import Model
from pilz.model.roles import SEEN_BY_ALL, Roles
from pilz.settings.source import Source

SAMPLE_ROWS = 500_000


class UnknownRowsError(DataError):
    """The rows that training used cannot be told from the others."""


@dataclass(frozen=True)
class OutOfSample:
    """A sample of a source's labelled rows, each with the predictor that may be judged on it."""

    rows: Rows
    unseen_by: Ints
    """As `Roles.unseen_by` numbers them."""
    is_new: Mask
    """Rows that are known to have had no part in training."""
    by_roles: bool
    """Whether the model's roles, as the engine assigns them, decided for all other rows."""
    has_copies: bool = False
    """Whether some rows are training rows to the letter, and not only of the same entities."""

    @property
    def usable(self) -> Mask:
        usable: Mask = self.unseen_by != SEEN_BY_ALL
        return usable

    def refuse_if_none(self) -> None:
        if self.usable.any():
            return
        if self.by_roles:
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
    engine: Engine, model: Model, source: Source, section: str, among: Sql | None = None
) -> LabelledTable:
    """The source with the model's roles, if it has all that they need, or else with none."""
    roles, sketch = model.training.roles, model.training.sketch
    entity = sketch.entity if sketch else ()
    relation = engine.relation(source, section, (*model.columns, *roles.columns, *entity))
    if among is not None:
        relation = replace(relation, select=relation.select.where(among))
    classes = classes_of(take_census(engine, relation, model.target.column), model.target)
    relation = adapted(engine, relation, model.inputs, section)
    table = LabelledTable(engine, relation, classes, roles, model.inputs)
    with suppress(DataError):
        table = with_columns(table, entity)
    if assigned := with_roles(table, model):
        return assigned
    key = [field.exact_column() for field in map(relation.find, source.key) if field]
    rows = sum(label.rows for label in classes.labels)
    identity = row_identity(table.relation, key, (*model.inputs, classes.column), rows)
    unassigned = Roles(seed=0, hash_check=0, holdout=0, validation=0, folds=0, **identity)
    return replace(table, roles=unassigned)


def with_columns(table: LabelledTable, columns: Sequence[Column]) -> LabelledTable:
    """The table, fetching these too."""
    more = [column for column in columns if column.name not in {c.name for c in table.columns}]
    relation = adapted(table.engine, table.relation, more, "The source")
    return replace(table, relation=relation, columns=(*table.columns, *more))


def with_roles(table: LabelledTable, model: Model) -> LabelledTable | None:
    """The table with all that the model's roles and folds read; None if it lacks any of it."""
    roles, relation = model.training.roles, table.relation
    if (
        roles.hash_check != table.engine.hash_check()
        or (roles.identity == "row_id" and not relation.row_id)
        or (roles.group and not relation.find(roles.group))
    ):
        return None
    read = set().union(*(fold.columns_read() for fold in model.folds))
    try:
        table = with_columns(table, [column for column in model.columns if column.name in read])
        unread = [c for c in roles.columns if c.name not in {each.name for each in table.columns}]
        return replace(table, relation=adapted(table.engine, table.relation, unread, "The source"))
    except DataError:
        return None


def out_of_sample(
    model: Model, rows: Rows, has_roles: bool, *, is_training: bool = False
) -> OutOfSample:
    """Judge a sample whose `role` and `lot` are, if it `has_roles`, the model's.

    `is_training` says that it is known to come from the training rows, however they have changed.
    """
    roles, sketch = model.training.roles, model.training.sketch
    nobody, is_new = np.full(len(rows), SEEN_BY_ALL), np.zeros(len(rows), dtype=np.bool_)
    proposed = roles.unseen_by(rows.role, rows.lot) if has_roles else nobody
    overlap = sketch and overlap_with(sketch, model.predictor, model.inputs, rows, proposed)
    if not (sketch and overlap and (overlap.exists or (is_training and not sketch.complete))):
        return OutOfSample(rows, np.zeros(len(rows), dtype=np.int64), ~is_new, False)
    # With no fingerprint to check them by, only roles that go by a name can be trusted.
    by_name = (
        roles.group or len(roles.together) == 1 or (roles.identity == "key" and not roles.together)
    )
    by_roles = has_roles and bool(by_name if overlap.confirms is None else overlap.confirms)
    has_copies = overlap.confirms is not None
    if overlap.known is None or overlap.unseen_by is None:
        return OutOfSample(rows, proposed if by_roles else nobody, is_new, by_roles, has_copies)
    unseen_by = np.where(overlap.known, proposed if by_roles else overlap.unseen_by, 0)
    return OutOfSample(rows, unseen_by, ~overlap.known, by_roles, has_copies)


def sampled(
    table: LabelledTable, model: Model, most_rows: int = SAMPLE_ROWS, *, is_training: bool = False
) -> OutOfSample:
    """For a table from `labelled_table`."""
    rows, has_roles = sample_of(table, most_rows), table.roles is model.training.roles
    return out_of_sample(model, rows, has_roles, is_training=is_training)


def with_sketch(model: Model, trained_on: Source, connect: Callable[[Source], Engine]) -> Model:
    """A model from format 1 has no sketch, so it gets one from its training source as it is now."""
    if model.training.sketch:
        return model
    roles, words = model.training.roles, (trained_on.where or "").split()
    if roles.where != hashlib.sha256(repr(words).encode()).hexdigest()[:16]:
        trained_on = trained_on.model_copy(update={"where": None})  # it may have picked any row
    try:
        with connect(trained_on) as engine:
            table = labelled_table(engine, model, trained_on, "source")
            has_roles = table.roles is roles
            is_same = (
                has_roles and roles.checksum is not None and roles.checksum == _checksum(table)
            )
            if trained_on.storage == "frame" and not is_same:
                return model
            rows = sample_of(table, SAMPLE_ROWS)
    except PilzError:  # the source is gone
        return model
    unseen_by = np.full(len(rows), SEEN_BY_ALL)
    if is_same or (has_roles and roles.checksum is None):
        unseen_by = roles.unseen_by(rows.role, rows.lot)
    sketch = sketch_of(model.predictor, model.inputs, (), rows, unseen_by)
    return model.model_copy(
        update={"training": model.training.model_copy(update={"sketch": sketch})}
    )


def _checksum(table: LabelledTable) -> int:
    """Of the labelled rows, as format 1 recorded it."""
    engine, label = table.engine, table.classes.index(table.engine.dialect)
    identity = [*map(engine.identifying, table.roles.identity_columns)] or table.relation.row_id
    hashed = engine.mix(engine.digest([*identity, label.copy()]), 0)
    part = nodes.case([(nodes.not_null(label), nodes.apply(exp.Mod, hashed, nodes.whole(2**20)))])
    rows = table.relation.select.select(nodes.named(part, "part"), append=False)
    total = nodes.cast(nodes.sum_of(nodes.name("part")), "BIGINT")
    return int(engine.scan(Steps(rows).grouped([], [total])).item() or 0)
