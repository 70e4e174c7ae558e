"""Find rows that must stay on one side of a split: copies of a row, and rows of one entity.

A model can learn such rows by heart from each other, so a figure from one of them proves nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from pilz.inspection.screening import is_id_name
from pilz.learn.sampler import Rows
from pilz.model.base import Ints, Mask
from pilz.model.columns import Column

COMMON_SHARE, COMMON_ROWS = 0.02, 20
"""Values that this many rows hold describe a kind of row. No side can do without them."""
_ROWS = 50_000
_FEWEST_ENTITIES = 20
_FEWEST_FOUND = 50
"""Of entities that no key names. A category with fewer levels may simply decide the label."""
_FEWEST_DISAGREEMENTS = 10
_SAME_LABEL, _MOSTLY_SAME_LABEL, _OFTEN_SAME_LABEL = 0.95, 0.8, 0.25
_MOST_TRIED = 24


@dataclass(frozen=True)
class _Groups:
    """Rows that agree in some columns."""

    number: Ints
    size: Ints
    """Both for each row."""
    rare: Mask
    """Rows whose group is neither common nor the missing value."""

    @classmethod
    def of(cls, hashes: Ints, missing: Mask | bool = False) -> "_Groups":
        _, number, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
        size = sizes[number]
        is_common = size >= max(COMMON_SHARE * len(size), COMMON_ROWS)
        return cls(number, size, ~(is_common | missing))

    @property
    def count(self) -> int:
        return int(self.number.max()) + 1

    @property
    def repeated(self) -> Mask:
        return self.rare & (self.size > 1)

    def pairs(self, among: Mask) -> tuple[Ints, Ints]:
        """Each of these rows, with the next of its group in an order that ignores their labels."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(among))
        rows = rows[np.argsort(self.number[rows], kind="stable")]
        same = self.number[rows[1:]] == self.number[rows[:-1]]
        return rows[:-1][same], rows[1:][same]

    def agreement(self, label: Ints, among: Mask | bool = True) -> float:
        """1 if a group's rows always share their label, and 0 if no more often than any rows do."""
        first, second = self.pairs(self.repeated & among)
        by_chance = float((1 - np.bincount(label)[label[first]] / len(label)).sum())
        if by_chance < _FEWEST_DISAGREEMENTS:
            return 0.0
        return 1 - np.count_nonzero(label[first] != label[second]) / by_chance


def likely_entity(key: Sequence[Column]) -> tuple[Column, ...]:
    """What `together` will probably find for this key, before any row is seen."""
    return tuple(part for part in key if key[1:] and not part.kind.is_time)[:1]


def together(key: Sequence[Column], columns: Sequence[Column], rows: Rows) -> tuple[Column, ...]:
    """The columns whose equal values mark rows that belong together; none if no rows do."""
    rows = rows.thinned(_ROWS)
    parts = [part for part in key if key[1:] and not part.kind.is_time]
    groups = {column: _groups_of(rows.values[column.name]) for column in (*parts, *columns)}
    # A column whose values never repeat, such as a row number, does not keep copies apart.
    repeating = {c: groups[c] for c in columns if 1 < groups[c].count < len(rows)}
    found: dict[tuple[Column, ...], _Groups] = {}
    if entities := [part for part in parts if groups[part].count >= _FEWEST_ENTITIES]:
        entity = max(
            entities, key=lambda c: (groups[c].agreement(rows.label) > 0.5, groups[c].count)
        )
        found[entity,] = groups[entity]
    single = [c for c in repeating if _names_entities(c, repeating, rows.label)]
    found |= {(c,): groups[c] for c in single if is_id_name(c.name)}
    for subset in _subsets(repeating):
        if copies := _copies(
            {c: repeating[c] for c in subset}, rows.label, subset == tuple(repeating)
        ):
            found[subset] = copies
    found |= {(c,): groups[c] for c in single}
    best: tuple[Column, ...] = ()
    for candidate, each in found.items():  # a later one must join clearly more rows
        if not best or _joined(each) > 1.05 * _joined(found[best]):
            best = candidate
    return best


def has_common_values(columns: Sequence[Column], rows: Rows) -> bool:
    """Whether the table may hold a common value of these columns."""
    frame = pl.DataFrame({str(at): rows.values[c.name] for at, c in enumerate(columns)})
    number = _Groups.of(frame.hash_rows().to_numpy().view(np.int64)).number
    largest = np.bincount(number, rows.sampling_weight).max()
    return bool(largest >= max(COMMON_SHARE * rows.sampling_weight.sum(), COMMON_ROWS) / 2)


def _groups_of(series: pl.Series) -> _Groups:
    return _Groups.of(series.hash().to_numpy().view(np.int64), series.is_null().to_numpy())


def _joined(groups: _Groups) -> int:
    return len(groups.pairs(groups.repeated)[0])


def _subsets(columns: dict[Column, _Groups]) -> list[tuple[Column, ...]]:
    """All columns; and, as a join adds some that vary, all but one, and the finest few."""
    every, finest = tuple(columns), sorted(columns, key=lambda column: -columns[column].count)
    but_one = [
        tuple(c for c in every if c is not out) for out in every if len(every) <= _MOST_TRIED
    ]
    few = [tuple(c for c in every if c in finest[:size]) for size in (2, 3, 4, 6)]
    return [s for s in dict.fromkeys((every, *but_one, *few)) if len(s) > 1 or (s and s == every)]


def _copies(columns: dict[Column, _Groups], label: Ints, is_every_column: bool) -> _Groups | None:
    """The groups of rows that agree in these columns, unless they merely look alike."""
    frame = pl.DataFrame({str(at): each.number for at, each in enumerate(columns.values())})
    hashes = frame.hash_rows()
    if not _FEWEST_FOUND <= hashes.n_unique() < len(label) * (1 if is_every_column else 0.8):
        return None
    content = _Groups.of(hashes.to_numpy().view(np.int64))
    sizes = np.unique(content.number * (label.max() + 1) + label, return_counts=True)[1]
    is_one_category = len(columns) == 1 and next(iter(columns)).categorical
    if np.gcd.reduce(sizes) > 1 and not is_one_category:  # as after a join that repeats each row
        return content
    shares = sum(np.log(each.size / len(label)) for each in columns.values())
    unexpected = content.repeated & (np.exp(shares) * len(label) < 0.1 * content.size)
    if unexpected.sum() < 0.25 * content.repeated.sum():
        return None
    least = _MOSTLY_SAME_LABEL if is_every_column else _SAME_LABEL
    return content if content.agreement(label, unexpected) >= least else None


def _names_entities(column: Column, columns: dict[Column, _Groups], label: Ints) -> bool:
    """Whether the label belongs to this column's values, as it does to a customer's number."""
    groups = columns[column]
    names_most_rows = groups.count >= _FEWEST_FOUND and groups.rare.mean() > 0.5
    if not names_most_rows or (agreement := groups.agreement(label)) < _OFTEN_SAME_LABEL:
        return False
    others = [other for other in columns.values() if other is not groups]
    if is_id_name(column.name) and any(_is_period(other, groups) for other in others):
        return True
    is_small = groups.size[groups.repeated].mean() < COMMON_ROWS
    if agreement >= _SAME_LABEL and (is_small or is_id_name(column.name)):
        return True
    first, second = groups.pairs(groups.repeated)
    # Otherwise it takes a further trait that never changes within an entity.
    return agreement >= _MOSTLY_SAME_LABEL and any(
        (other.number[first] == other.number[second]).all()
        for other in others
        if other.size.mean() < 0.6 * len(label)
    )


def _is_period(period: _Groups, entities: _Groups) -> bool:
    """Whether each entity has one row for most of the periods, as in monthly snapshots."""
    if period.count > 2 * entities.size.max():
        return False
    return len(np.unique(entities.number * period.count + period.number)) == len(period.number)


def period_of(entity: Column, columns: Sequence[Column], rows: Rows) -> Column | None:
    """The column that makes a key with this entity, if the rows are its snapshots."""
    entities = _groups_of(rows.values[entity.name])
    return next((c for c in columns if _is_period(_groups_of(rows.values[c.name]), entities)), None)
