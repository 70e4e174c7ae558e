"""How many rows of each class and role the pool holds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sqlglot import exp

from pilz.codegen import nodes
from pilz.darkwing.splits.table import LabelledTable, Query
from pilz.learn.sampler import Region
from pilz.model.base import Floats
from pilz.model.training.split import Role
from pilz.settings.train import Train

_POOL_ROWS, _MOST_POOL_ROWS, _POOL_CELLS = 500_000, 1_500_000, 40_000_000
_FOR_A_RARE_ROW = 7
_REFILL_SHARE = 0.25
_ROLE_SHARES = (3.0, 1.0, 1.0)


@dataclass(frozen=True)
class Budget:
    """A stratum is one class in one role; the arrays have a line a class."""

    rates: Floats
    """The share of each stratum that the first fetch takes."""
    first_rows: int
    """The most rows of that fetch."""
    rows: int
    refills: int


def plan_budget(table: LabelledTable, settings: Train) -> Budget:
    """Share the pool's rows among the classes and roles, favouring the rare ones."""
    sizes = _stratum_sizes(table)
    total = sum(label.rows for label in table.classes.labels)
    rows, rare = settings.pool_rows, int(total - sizes.sum(axis=1).max())
    if rows is None:
        # Rows that are drawn by the size of their amount say more.
        most = _MOST_POOL_ROWS // (2 if table.classes.amounts else 1)
        wanted = min(_FOR_A_RARE_ROW * rare, total // 4, most)
        rows = min(max(_POOL_ROWS, wanted), _POOL_CELLS // len(table.columns))
    # Without a pool, rows are still held to place the cuts, validate and report.
    rows = rows or max(20 * settings.sample_rows, 50_000)
    if total <= rows:
        return Budget(np.ones_like(sizes), rows, rows, 0)
    refills = settings.refills
    if refills is None:  # each is a scan, and a larger table gives a richer first sample
        refills = 4 if total < 1_000_000 else 2 if total < 4_000_000 else 1
    refills = refills if settings.pool_rows != 0 and not table.classes.amounts else 0
    first = int(rows - min(rows, _POOL_ROWS) * _REFILL_SHARE * bool(refills))
    if settings.pool_rows is None:
        # Past about ten for each rare row, more common rows only cost time.
        first = min(first, max(150_000, 10 * rare))
    rates = _rates(sizes, first - 3 * first**0.5)
    is_by_size = np.array(table.draw_scales)[:, None] > 0  # then a draw factor is 2 on average
    rates = np.where((rates < 1) & is_by_size, rates / 2, rates)
    return Budget(rates, first, rows, refills)


def _stratum_sizes(table: LabelledTable) -> Floats:
    split = table.split
    if split.group:  # not in proportion, so count them
        return np.asarray(count_cells(table, [Region()])[0, 0].sum(axis=-1))
    shares = [1 - split.validation - split.holdout, split.validation, split.holdout]
    return np.outer([label.rows for label in table.classes.labels], shares)


def count_cells(table: LabelledTable, cells: Sequence[Region]) -> Floats:
    """The rows, and then the weight, of each of these disjoint cells, by class, role and fold."""
    query = Query(table)
    cell = nodes.case((inside, nodes.whole(at)) for at, inside in enumerate(query.inside(cells)))
    query.pipeline.keep("labelled", query.labelled())
    folds = table.split.folds or 1
    fold = nodes.apply(exp.Mod, nodes.name(query.split_hash), nodes.whole(folds))
    keys = [cell, nodes.name(query.label), nodes.name(query.role), fold]
    select = query.pipeline.grouped(keys, totals := query.totals()[:2])
    counts = np.zeros((2, len(cells), len(table.classes.labels), len(Role), folds))
    for line in table.engine.scan(select).iter_rows():
        rows, weight = line[-len(totals)], float(f"{line[-1]:.9g}")  # threads vary its last bits
        counts[:, line[0], line[1], line[2], line[3]] = rows, weight
    return counts


def _rates(sizes: Floats, rows: float) -> Floats:
    """Give each stratum the same number of rows for its role, or all that it has."""
    low, high = 0.0, rows
    for _ in range(50):
        level = (low + high) / 2
        fits = np.minimum(sizes, level * np.array(_ROLE_SHARES)).sum() <= rows
        low, high = (level, high) if fits else (low, level)
    rates: Floats = np.minimum(low * np.array(_ROLE_SHARES) / np.maximum(sizes, 1e-9), 1.0)
    return rates
