"""Find rows that must stay on one side of a split: copies of a row, and rows of one entity.

A model can learn such rows by heart from each other, so a figure from one of them proves nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from pilz.inspection.evidence import ENOUGH, NEARLY_ALL, is_id_name
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints, Mask
from pilz.model.columns import Column

COMMON_SHARE = 0.02
"""Values that so many rows hold describe a kind of row. No side can do without them."""
_ROWS = 50_000
_FEWEST_FOUND = 50
"""Of entities that no key names. A category with fewer levels may simply decide the label."""
_SAME_LABEL, _MOSTLY_SAME_LABEL, _OFTEN_SAME_LABEL = 0.95, 0.8, 0.25
_MOST_TRIED = 24


@dataclass(frozen=True)
class Together:
    """The columns whose equal values mark rows that belong together, and what shows it."""

    columns: tuple[Column, ...]
    evidence: str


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
        is_common = size >= max(COMMON_SHARE * len(size), ENOUGH)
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
        if 2 * by_chance < ENOUGH:
            return 0.0
        return 1 - np.count_nonzero(label[first] != label[second]) / by_chance


def likely_entity(key: Sequence[Column]) -> tuple[Column, ...]:
    """What `together` will probably find for this key, before any row is seen."""
    return tuple(part for part in key if key[1:] and not part.kind.is_time)[:1]


def together(
    key: Sequence[Column],
    joins: Sequence[tuple[Column, ...]],
    columns: Sequence[Column],
    time: Column | None,
    rows: Rows,
) -> Together | None:
    """Find the rows that belong together. `joins` are the columns that each related table joins."""
    rows = rows.thinned(_ROWS)
    parts = [(part,) for part in key if key[1:] and not part.kind.is_time]
    named = dict.fromkeys(joins, "related tables join on it") | dict.fromkeys(
        parts, "it is a part of the key"
    )
    groups = {column: _groups_of(rows.values[column.name]) for column in columns}
    # A column whose values never repeat, such as a row number, does not keep copies apart.
    repeating = {c: groups[c] for c in columns if 1 < groups[c].count < len(rows)}
    found: list[tuple[Together, _Groups]] = []
    stated = {each: _groups_of(_combined(each, rows)) for each in named}
    entities = [
        each
        for each, group in stated.items()
        if group.count >= ENOUGH and (each in parts or group.repeated.any())
    ]
    if entities:
        # The widest one whose rows share their labels, or else the finest.
        sharing = [e for e in entities if stated[e].agreement(rows.label) > _OFTEN_SAME_LABEL]
        entity = (min if sharing else max)(sharing or entities, key=lambda e: stated[e].count)
        found.append((Together(entity, named[entity]), stated[entity]))
    period = _groups_of(rows.values[time.name]) if time else None
    # Where an id and a trait mark the same rows, the id is the better name for them.
    for column in sorted(repeating, key=lambda column: _unlike_an_id(column, rows)):
        if evidence := _entity_evidence(column, repeating, period, rows):
            found.append((Together((column,), evidence), groups[column]))
        elif time and _is_regular(groups[column], rows.values[time.name].to_numpy()):
            evidence = "the rows of each of its values come at even steps of time"
            found.append((Together((column,), evidence), groups[column]))
    for subset in _subsets(repeating):
        is_every_column = subset == tuple(repeating)
        if copies := _copies({c: repeating[c] for c in subset}, rows.label, is_every_column):
            evidence = "rows are copies in these columns more often than chance explains"
            found.append((Together(subset, evidence), copies))
    best, most = None, -1.0
    for candidate, each in found:  # a later one must join clearly more rows
        if (joined := _joined(each)) * _SAME_LABEL > most:
            best, most = candidate, joined
    return best


def _unlike_an_id(column: Column, rows: Rows) -> tuple[bool, bool, bool]:
    is_fraction = not column.kind.is_text and bool((rows.values[column.name] % 1 != 0).any())
    return not is_id_name(column.name), is_fraction or column.kind.is_time, column.kind.is_text


def _combined(columns: Sequence[Column], rows: Rows) -> pl.Series:
    if not columns[1:]:
        return rows.values[columns[0].name]
    return pl.DataFrame({str(at): rows.values[c.name] for at, c in enumerate(columns)}).hash_rows()


def has_common_values(columns: Sequence[Column], rows: Rows) -> bool:
    """Whether the table may hold a common value of these columns."""
    number = _groups_of(_combined(columns, rows)).number
    largest = np.bincount(number, rows.sampling_weight).max()
    return bool(largest >= max(COMMON_SHARE * rows.sampling_weight.sum(), ENOUGH) / 2)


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
    if (
        not _FEWEST_FOUND
        <= hashes.n_unique()
        < len(label) * (1 if is_every_column else _MOSTLY_SAME_LABEL)
    ):
        return None
    content = _Groups.of(hashes.to_numpy().view(np.int64))
    sizes = np.unique(content.number * (label.max() + 1) + label, return_counts=True)[1]
    is_one_category = len(columns) == 1 and next(iter(columns)).categorical
    if np.gcd.reduce(sizes) > 1 and not is_one_category:  # as after a join that repeats each row
        return content
    shares = sum(np.log(each.size / len(label)) for each in columns.values())
    unexpected = content.repeated & (np.exp(shares) * len(label) < (1 - NEARLY_ALL) * content.size)
    if unexpected.sum() < _OFTEN_SAME_LABEL * content.repeated.sum():
        return None
    least = _MOSTLY_SAME_LABEL if is_every_column else _SAME_LABEL
    return content if content.agreement(label, unexpected) >= least else None


def _entity_evidence(
    column: Column, columns: dict[Column, _Groups], time: _Groups | None, rows: Rows
) -> str:
    """Say what shows that this column names entities, or return nothing if it does not."""
    groups, label = columns[column], rows.label
    if groups.count < _FEWEST_FOUND or groups.rare.mean() <= 1 / 2:
        return ""
    if time and _is_period(time, groups):
        return "each of its values has one row at each time"
    if (agreement := groups.agreement(label)) < _OFTEN_SAME_LABEL:
        return ""
    others = [other for other in columns.values() if other is not groups]
    if any(_is_period(other, groups) for other in others):
        return "each of its values has one row in each period, and they tend to share their label"
    is_small = groups.size[groups.repeated].mean() < ENOUGH
    if agreement >= _SAME_LABEL and (is_small or not _neighbours_agree(column, rows)):
        return "rows with the same value nearly always share their label"
    first, second = groups.pairs(groups.repeated)
    has_trait = any(
        (other.number[first] == other.number[second]).all()
        for other in others
        if other.size.mean() < 0.6 * len(label)
    )
    if agreement >= _MOSTLY_SAME_LABEL and has_trait:
        return "rows with the same value mostly share their label, and always a trait"
    return ""


def _neighbours_agree(column: Column, rows: Rows) -> bool:
    """Whether the label goes by the values' order, as it does by a quantity and not by an id."""
    places = np.unique(rows.ranked(column.name).codes, return_index=True)[1]
    label = rows.label[places]
    by_chance = 1 - np.square(np.bincount(label) / len(label)).sum()
    return bool(np.mean(label[1:] != label[:-1]) < by_chance / 2)


def _is_period(period: _Groups, entities: _Groups) -> bool:
    """Whether each entity has one row for most of the periods, as in monthly snapshots."""
    if period.count > 2 * entities.size.max() or np.mean(entities.size > 1) <= 1 / 2:
        return False
    return len(np.unique(entities.number * period.count + period.number)) == len(period.number)


def _is_regular(entities: _Groups, times: Floats) -> bool:
    """Whether the rows are snapshots, though each entity may have a weekday of its own."""
    if entities.count < _FEWEST_FOUND or entities.repeated.mean() <= NEARLY_ALL:
        return False
    order = np.lexsort((times, entities.number))
    gaps = np.diff(times[order])[np.diff(entities.number[order]) == 0]
    return bool(np.mean((gaps > 0) & (gaps == np.median(gaps))) > 1 / 2)


def has_a_row_each(entity: Column, period: Column, rows: Rows) -> bool:
    """Whether the rows are snapshots of these entities, which outnumber the periods."""
    entities, periods = (rows.values[column.name] for column in (entity, period))
    if not max(periods.n_unique(), ENOUGH) < entities.n_unique() < len(rows):
        return False
    return _is_period(_groups_of(periods), _groups_of(entities))
