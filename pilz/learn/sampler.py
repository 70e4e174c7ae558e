"""What the learner asks of the data layer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import polars as pl

from pilz.learn.kernels import Index, Sides
from pilz.model.base import Floats, Ints, Mask, Values
from pilz.model.columns import Column, comparable
from pilz.model.conditions import NodePath, path_holds
from pilz.model.derived import Derived
from pilz.model.derived.base import with_derived
from pilz.model.feature_arrays import FeatureArrays, RankedColumn, ranked
from pilz.model.training.split import SplitSpec


@dataclass(frozen=True)
class Rows:
    """A sample of labelled rows, with a column for each feature."""

    values: Values
    label: Ints
    weight: Floats
    """How many rows each one stands for: its `row_weight`, over its chance to be sampled."""
    role: Ints
    split_hash: Ints
    """A random number that a row, or its whole group, keeps; folds come from it."""
    row_weight: Floats | None = None
    """As the job states it. None if it states none."""
    amount: Floats | None = None
    """If an amount is predicted, `label` is only the stratum that the row was drawn from."""
    exposure: Floats | None = None
    last_period: Floats | None = None
    """For a question: the amount in the period before the cutoff."""
    _ranked: dict[str, RankedColumn] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.label)

    @property
    def outcome(self) -> tuple[Floats, Floats]:
        """Each row's amount and its exposure."""
        assert self.amount is not None
        return self.amount, np.ones(len(self)) if self.exposure is None else self.exposure

    @property
    def sampling_weight(self) -> Floats:
        """How many of the table's rows each one stands for, whatever those weigh."""
        return self.weight if self.row_weight is None else self.weight / self.row_weight

    @property
    def is_whole(self) -> bool:
        """Whether no row was left out in sampling."""
        return bool(np.allclose(self.sampling_weight, 1))

    def ranked(self, name: str) -> RankedColumn:
        """Return a column's dense rank, computed once for all folds and classes."""
        if name not in self._ranked:
            self._ranked[name] = ranked(self.values[name])
        return self._ranked[name]

    def then(self, more: "Rows") -> "Rows":
        """Return these rows, followed by more."""
        values = {
            name: pl.concat([series, more.values[name]], rechunk=True)
            for name, series in self.values.items()
        }
        arrays = {k: np.append(array, getattr(more, k)) for k, array in self._arrays().items()}
        return Rows(values, **arrays)

    def thinned(self, most: int) -> "Rows":
        """Keep at most this many rows, which stand for all."""
        if len(self) <= most:
            return self
        keep = spread(self.label, most)
        every, kept = (np.bincount(self.label, self.weight * mask) for mask in (True, keep))
        scale = every / np.maximum(kept, 1e-300)
        return replace(self, weight=self.weight * scale[self.label]).where(keep)

    def held_out_by(self, split: SplitSpec) -> Ints:
        """Return which predictor never saw each row; see `SplitSpec.held_out_by`."""
        return split.held_out_by(self.values, self.role, self.split_hash)

    def read_as(self, columns: Sequence[Column]) -> "Rows":
        """Read these columns as the model does, now that screening has settled how."""
        changed = [c for c in columns if c.decimals or c.is_yes_no or c.blank or c.as_it_reads]
        return replace(
            self, values=self.values | {c.name: comparable(self.values[c.name], c) for c in changed}
        )

    def values_at(self, positions: Index) -> Values:
        """Return the feature values of these rows."""
        return {name: series.gather(positions) for name, series in self.values.items()}

    def where(self, mask: Mask) -> "Rows":
        """Return the rows where the mask is true."""
        if mask.all():
            return self
        keep = pl.Series(mask)
        values = {name: series.filter(keep) for name, series in self.values.items()}
        return Rows(values, **{key: array[mask] for key, array in self._arrays().items()})

    def _arrays(self) -> dict[str, Any]:
        return {key: each for key, each in vars(self).items() if isinstance(each, np.ndarray)}


def spread(label: Ints, most: int) -> Mask:
    """Mark at most this many rows, evenly spaced within each class. A rare class keeps all."""
    keep, sizes = np.zeros(len(label), dtype=np.bool_), np.bincount(label)
    classes = [each for each in np.argsort(sizes, kind="stable").tolist() if sizes[each]]
    for done, each in enumerate(classes):
        count = min(int(sizes[each]), max(most // (len(classes) - done), 1))
        keep[np.flatnonzero(label == each)[np.arange(count) * sizes[each] // count]] = True
        most -= count
    return keep


@dataclass(frozen=True)
class Region:
    """The rows of a node, described so that an engine can find them."""

    path: NodePath = ()
    derived: tuple[Derived, ...] = ()

    @classmethod
    def of(cls, path: NodePath, derived: Iterable[Derived]) -> "Region":
        """Keep only those of the derived features that the path tests."""
        names = {
            predicate.feature for step in path for rule in step.condition for predicate in rule
        }
        return cls(path, tuple(feature for feature in derived if feature.name in names))

    def holds(self, values: Values) -> Mask:
        """Mark which of these rows lie in the region."""
        return path_holds(self.path, FeatureArrays(with_derived(values, self.derived)))


class Sampler(Protocol):
    """The source of the rows that trees are grown on."""

    @property
    def rows(self) -> Rows:
        """The rows held. A later result starts with the same rows, perhaps reweighted."""

    @property
    def pooled(self) -> bool:
        """Whether nodes draw from `rows`. If not, each must `fetch` its own."""

    def fetch(self, target: int, node: Region, seed: int) -> Rows:
        """Return a node's target and non-target fit rows, straight from the engine."""

    def is_thin(self, node: Sides) -> bool:
        """Tell whether a refill for this node would help, and the budget still allows one."""

    def refill(self, target: int, nodes: Sequence[Region]) -> None:
        """Fetch more rows for all these nodes in one query."""

    def wants_post_stratifying(self) -> bool:
        """Tell whether the rows are only a sample, and not yet post-stratified."""

    def post_stratify(self, cells: Sequence[Region]) -> None:
        """Scale the weights so that each of these disjoint cells has its true row counts."""


@dataclass(frozen=True)
class FixedSample:
    """A `Sampler` of rows that are already here, and that no engine adds to."""

    rows: Rows
    pooled = True

    def fetch(self, target: int, node: Region, seed: int) -> Rows:
        """Return the node's rows."""
        return self.rows.where(node.holds(self.rows.values))

    def is_thin(self, node: Sides) -> bool:
        """No node is, as there is no refill to ask for."""
        return False

    def refill(self, target: int, nodes: Sequence[Region]) -> None:
        """There are no more rows."""

    def wants_post_stratifying(self) -> bool:
        """It never does, as there is no engine to count."""
        return False

    def post_stratify(self, cells: Sequence[Region]) -> None:
        """There is no engine to count."""
