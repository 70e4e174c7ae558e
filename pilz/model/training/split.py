"""How training split the table's rows into fit, validation and holdout.

The model keeps this, so that a later command can find the rows that it never saw.
"""

from enum import IntEnum
from typing import Literal

import numpy as np
from pydantic import Field

from pilz.model.base import Frozen, Ints, Mask, Values
from pilz.model.columns import Column
from pilz.model.training.timeline import SEEN_BY_ALL, Timeline


class Role(IntEnum):
    """What a row is used for."""

    FIT = 0  # grows trees
    VALIDATION = 1  # stops training, calibrates, chooses thresholds
    HOLDOUT = 2  # only reports


class SplitSpec(Frozen):
    """All that decides a row's role and fold."""

    seed: int
    hash_check: int
    """The engine's hash of a constant. Where it differs, so does every row's role."""
    identity: Literal["key", "row_id", "content"]
    """What makes a row itself, whatever order the engine reads it in."""
    identity_columns: tuple[Column, ...] = ()
    holdout: float = Field(ge=0, lt=1)
    """The share held out by hash. It is 0 if the table is cross-fitted whole."""
    validation: float = Field(ge=0, lt=1)
    folds: int = Field(ge=0)
    """0 unless cross-fitted."""
    group: str | None = None
    """The job's `holdout.group`."""
    together: tuple[Column, ...] = ()
    """Otherwise rows that agree in these columns, as an entity's or copies do, share a side."""
    common: tuple[int, ...] = ()
    """Digests of values of `together` that so many rows hold that they must be on every side."""
    timeline: Timeline | None = None

    @property
    def has_holdout(self) -> bool:
        """Whether some rows only report."""
        return self.holdout > 0

    @property
    def columns(self) -> tuple[Column, ...]:
        """What the assignment reads, besides `group`."""
        return (*self.identity_columns, *self.together)

    @property
    def forward(self) -> Timeline | None:
        """The timeline, if the folds go forward along it."""
        return self.timeline if self.timeline and self.timeline.starts else None

    @property
    def n_folds(self) -> int:
        """Besides the model itself."""
        return len(self.forward.starts) if self.forward else self.folds

    @property
    def has_entities(self) -> bool:
        """Whether several rows can be about one thing, such as a customer."""
        return bool(self.group) or len(self.together) == 1

    def assigns_like(self, other: "SplitSpec") -> bool:
        """Tell whether an engine gives each row the same role and split hash under both."""
        ignored = {"folds", "timeline"}
        return self.model_dump(exclude=ignored) == other.model_dump(exclude=ignored)

    def is_final(self, values: Values, size: int) -> Mask:
        """Mark which rows' labels training could trust."""
        if self.timeline is None:
            return np.ones(size, dtype=np.bool_)
        return ~(self.timeline.of(values) > self.timeline.final)

    def fold_of(self, values: Values, split_hash: Ints) -> Ints:
        """Return the fold that validates on each fit row, counted from 1, or `SEEN_BY_ALL`."""
        if self.forward:
            return self.forward.fold_of(self.forward.of(values))
        return split_hash % self.folds + 1

    def held_out_by(self, values: Values, role: Ints, split_hash: Ints) -> Ints:
        """Give a row 0 if the model never saw it, and else its fold's number or `SEEN_BY_ALL`."""
        counts, by_fold = self.is_final(values, len(role)), np.full(len(role), SEEN_BY_ALL)
        if self.n_folds and not self.has_holdout:
            by_fold = self.fold_of(values, split_hash)
        if self.forward and self.forward.new_only:
            counts &= self.forward.is_new_entity(self.forward.of(values), split_hash)
        return np.where(counts, np.where(role == Role.HOLDOUT, 0, by_fold), SEEN_BY_ALL)
