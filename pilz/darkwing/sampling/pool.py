"""The pool: the head of each class's random order, kept so that most nodes need no scan.

Under one order, the rows of a class that lie in a node and whose `draw` is below some
bound are a uniform sample of that node. A refill raises the bound inside some nodes.
A row's weight is therefore one over the highest rate of any fetched region that holds it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, case, divided, name, named, whole
from pilz.darkwing.engine import DRAWS
from pilz.darkwing.sampling.budget import Budget, count_cells, plan_budget
from pilz.darkwing.sampling.node_queries import fetch_node
from pilz.darkwing.splits.table import LabelledTable, Query
from pilz.errors import RunError
from pilz.learn.kernels import Index, Sides
from pilz.learn.sampler import Region, Rows
from pilz.model.base import Floats, Ints
from pilz.model.columns import Column
from pilz.model.training.split import Role
from pilz.settings.train import Train

_ROOM_TO_USE = 0.8
"""A refill aims below its room, as the rows that it will bring are only estimated."""
_WORTH_A_SCAN = 50
"""Rows that the other side of a thin node must have."""
_TRICKLE = 0.005
_SAMPLE_CELLS = 20_000_000
_COUNT_UP_TO, _COUNT_BELOW = 2_000_000, 50_000
"""Exact counts cost a scan: worth it for a table up to this size, or a pool below that."""


@dataclass(frozen=True)
class Fetched:
    """A region, and the share of each of its strata that the pool holds."""

    region: Region
    rates: Floats


class Pool:
    """The learner's `Sampler`, over a labelled table."""

    def __init__(self, table: LabelledTable, budget: Budget, settings: Train) -> None:
        self._table, self._budget, self._settings = table, budget, settings
        self._engine = table.engine
        self._refills = budget.refills
        self._strata: tuple[Sequence[Region], Floats] | None = None
        self.pooled = settings.pool_rows != 0
        self.fetched: list[Fetched] = []
        self.rows, self.draws = self._fetch([Fetched(Region(), budget.rates)], budget.first_rows)
        self._reweigh()

    @property
    def is_whole(self) -> bool:
        """Whether it holds every labelled row."""
        return bool((self.fetched[0].rates >= 1).all())

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns that it holds."""
        return self._table.columns

    def keep_columns(self, columns: Sequence[Column]) -> None:
        """Drop all other columns, and fetch only these from now on."""
        self._table = replace(self._table, columns=tuple(columns), extras={})
        values = {c.name: self.rows.values[c.name] for c in columns}
        self.rows = replace(self.rows, values=values).read_as(columns)

    def fetch(self, target: int, node: Region, seed: int) -> Rows:
        """Return a node's two samples, straight from the engine."""
        salt = None if self._settings.seed is None else seed
        return fetch_node(self._table, target, node, self._settings.sample_rows, salt)

    def is_thin(self, node: Sides) -> bool:
        """Tell whether a refill for this node would help, and one is left."""
        if not self._refills:
            return False
        return any(self._wanted(side, opposite) for side, opposite in (node, node[::-1]))

    def _wanted(self, side: Index | Ints, opposite: Index | Ints) -> int:
        """Return how many rows this side should have, or 0 if those that it has will do."""
        most = self._settings.sample_rows
        if len(side) > 4 * most or len(opposite) < min(_WORTH_A_SCAN, most):
            return 0
        # An empty side is taken to be of the class that the pool holds least of.
        weight = 1 / (self._rate[side] if len(side) else self._rate.min(keepdims=True))
        effective = weight.sum() ** 2 / np.square(weight).sum()
        # More rows help only while this side, not the other, limits what a split can see.
        is_thin = effective < min(most, len(opposite)) and weight.sum() >= 2 * effective
        return min(2 * most, 4 * len(opposite)) if is_thin else 0

    def refill(self, target: int, nodes: Sequence[Region]) -> None:
        """Fetch more rows for all these nodes, in one scan."""
        room = (self._budget.rows - len(self.rows)) // self._refills
        self._refills -= 1
        requests = [self._request(target, node) for node in nodes]
        if (expected := self._expected(requests)) > _ROOM_TO_USE * room:
            scale = _ROOM_TO_USE * room / expected
            requests = [Fetched(each.region, each.rates * scale) for each in requests]
        if room > 0:
            rows, draws = self._fetch(requests, room)
            self.rows, self.draws = self.rows.then(rows), np.concatenate([self.draws, draws])
            self._reweigh()

    def _expected(self, requests: Sequence[Fetched]) -> float:
        """Estimate how many rows these would bring, counting those held already."""
        return float((self._rate_of(requests) / self._rate).sum())

    def _request(self, target: int, node: Region) -> Fetched:
        rows, first = self.rows, self.fetched[0].rates
        inside = node.holds(rows.values) & (rows.role == Role.FIT)
        is_target = np.arange(len(first)) == target
        sides = [
            np.flatnonzero(inside & classes[rows.label]) for classes in (is_target, ~is_target)
        ]
        rates, draw_factors = np.zeros_like(first), self._table.draw_factors(rows)
        for classes, side, opposite in ((is_target, *sides), (~is_target, *sides[::-1])):
            unseen = 1 / first[classes, Role.FIT].min()  # what one more row would have stood for
            rate = self._wanted(side, opposite) / (
                (draw_factors[side] / self._rate[side]).sum() + unseen
            )
            # Validation and holdout rows too: the thin places are where their noise is.
            rates[classes] = min(rate, 1.0)
        return Fetched(node, rates)

    def _fetch(self, requests: list[Fetched], limit: int) -> tuple[Rows, Ints]:
        """Fetch the requested rows that the pool lacks, as far along as `limit` allows."""
        frame = self._engine.scan(self._select(requests, limit + 1, ordered=False))
        reached = 1.0
        if len(frame) > limit:  # rare, and ordering costs more than the rest of the scan
            frame = self._engine.scan(self._select(requests, limit + 1, ordered=True))
            reached = float(frame.to_series(-1).to_numpy().max())
            frame = frame.filter(frame.to_series(-1) < reached)
        self.fetched += [Fetched(each.region, each.rates * reached) for each in requests]
        # Each class together, so that a pass over one side reads memory in order.
        label, role, _, draw = frame.columns[:4]
        frame = frame.sort(role, label, draw)
        return self._table.rows_of(frame), frame.get_column(draw).to_numpy()

    def _select(self, requests: list[Fetched], limit: int, *, ordered: bool) -> exp.Select:
        query = Query(self._table)
        pipeline, draw = query.pipeline, name(query.draw)
        # First what needs no feature, so that the regions are tested on few rows.
        highest = np.max([each.rates for each in requests], axis=0)
        lowest = self.fetched[0].rates if self.fetched else None
        near = [nodes.below(draw.copy(), _bound(query, highest))]
        near += [] if lowest is None else [nodes.at_least(draw.copy(), _bound(query, lowest))]
        pipeline.keep("near", nodes.all_of(near))
        every = (*self.fetched, *requests)
        bounds = [
            case([(inside, _bound(query, each.rates))], whole(0))
            if each.region.path
            else _bound(query, each.rates)
            for each, inside in zip(
                every, query.inside([each.region for each in every]), strict=True
            )
        ]
        held, wanted, place = map(pipeline.alias, ("held", "wanted", "place"))
        reaches = {
            held: [whole(0), *bounds[: len(self.fetched)]],
            wanted: bounds[len(self.fetched) :],
        }
        pipeline.extend(
            "bounds", [named(nodes.greatest(limits), alias) for alias, limits in reaches.items()]
        )
        if self.fetched:
            pipeline.stop_filters()
        along = named(divided(draw.copy(), nodes.cast(name(wanted), "DOUBLE")), place)
        new = nodes.all_of(
            [nodes.at_least(draw.copy(), name(held)), nodes.below(draw, name(wanted))]
        )
        select = pipeline.select([*query.row_columns(), along], new).limit(limit, copy=False)
        return pipeline.finish(select.order_by(name(place), copy=False) if ordered else select)

    def wants_post_stratifying(self) -> bool:
        """Tell whether exact counts would be worth their scan."""
        pays = self.rows.sampling_weight.sum() <= _COUNT_UP_TO or len(self.rows) < _COUNT_BELOW
        return self._strata is None and bool(pays and (self._rate < 1).any())

    def post_stratify(self, cells: Sequence[Region]) -> None:
        """Count these cells exactly, and scale the weights to match."""
        self._strata = cells, count_cells(self._table, cells)[1]
        self._reweigh()

    def _reweigh(self) -> None:
        rows = self.rows
        self._rate = self._rate_of(self.fetched)
        self._refuse_change(1 / self._rate)
        weight = (1 if rows.row_weight is None else rows.row_weight) / self._rate
        if self._strata:
            weight = _post_stratified(rows, weight, *self._strata)
        self.rows = replace(rows, weight=weight)

    def _rate_of(self, regions: Sequence[Fetched]) -> Floats:
        """Return each row's chance to be drawn: the highest of any region that holds it."""
        rows, rate = self.rows, np.zeros(len(self.rows))
        for each in regions:
            inside = each.region.holds(rows.values) if each.region.path else True
            rate = np.maximum(rate, each.rates[rows.label, rows.role] * inside)
        return np.minimum(rate * self._table.draw_factors(rows), 1)

    def _refuse_change(self, weight: Floats) -> None:
        """Not every engine shows all scans the same rows. A trickle of new ones does no harm."""
        labels = self._table.classes.labels
        counted = np.array([label.rows for label in labels])
        found, variance = (
            np.bincount(self.rows.label, amount, len(labels))
            for amount in (weight, weight * (weight - 1))
        )
        # A class of which no row was drawn shows no variance, though it has some.
        lowest = 1 / np.maximum(self.fetched[0].rates.min(axis=1), 1e-12) - 1
        slack = _TRICKLE * counted + 6 * np.sqrt(np.maximum(variance, counted * lowest))
        changed = np.abs(found - counted) > slack
        if self._strata:
            totals = np.array(self._table.classes.totals)
            changed |= np.abs(self._strata[1].sum(axis=(0, 2, 3)) - totals) > _TRICKLE * totals
        if changed.any():
            raise RunError(
                f"The source changed between two scans: it no longer has the "
                f"{counted[changed][0]:,} rows of class {labels[int(changed.argmax())].name!r} "
                "that were counted. Run this again while nothing writes to it. If its SQL picks "
                "rows at random, store them first."
            )


def sample_of(table: LabelledTable, most_rows: int) -> Rows:
    """Return a bounded sample of labelled rows, for the commands that work in memory."""
    rows = min(most_rows, _SAMPLE_CELLS // max(len(table.columns), 1))
    settings = Train(pool_rows=rows, refills=0)
    return Pool(table, plan_budget(table, settings), settings).rows


def sampled_values(table: LabelledTable, rates: Floats, values: Mapping[str, Sql]) -> exp.Select:
    """Select these values of the source, for the rows that a pool takes at these rates."""
    query = Query(replace(table, columns=(), extras=values))
    columns = [named(name(query.extras[alias]), alias) for alias in values]
    is_taken = nodes.below(name(query.draw), _bound(query, rates))
    return query.pipeline.finish(query.pipeline.select(columns, is_taken))


def _bound(query: Query, rates: Floats) -> Sql:
    """Return the draw below which a row of each stratum is taken, or NULL for a row of none."""
    whens = []
    for label, by_role in enumerate(rates.tolist()):
        bound = case(
            (nodes.equal(name(query.role), whole(role)), whole(math.ceil(rate * DRAWS)))
            for role, rate in enumerate(by_role)
        )
        if draw_factor := query.draw_factor(label):
            bound = nodes.apply(exp.Mul, nodes.cast(bound, "DOUBLE"), draw_factor)
        whens.append((nodes.equal(name(query.label), whole(label)), bound))
    return case(whens)


def _post_stratified(rows: Rows, weight: Floats, cells: Sequence[Region], counts: Floats) -> Floats:
    cell = np.argmax([each.holds(rows.values) for each in cells], axis=0)
    place = np.ravel_multi_index(
        (cell, rows.label, rows.role, rows.split_hash % counts.shape[-1]), counts.shape
    )
    held = np.bincount(place, weight, counts.size).reshape(counts.shape)
    # A cell of which the pool has no row leaves its count to the others of its stratum.
    reachable = np.where(held > 0, counts, 0).sum(axis=0)
    exact = counts * counts.sum(axis=0) / np.maximum(reachable, 1e-300)
    scaled: Floats = (
        weight * (np.where(exact, exact, held) / np.maximum(held, 1e-300)).ravel()[place]
    )
    return scaled


def whole_entities(table: LabelledTable, most_rows: int) -> Rows:
    """Fetch all labelled rows of as many entities as give about this many rows."""
    query, total = Query(table), sum(label.rows for label in table.classes.labels)
    bound = whole(math.ceil(min(most_rows / total, 1) * DRAWS))
    wanted = nodes.all_of([query.labelled(), nodes.below(name(query.split_hash), bound)])
    select = query.pipeline.select(query.row_columns(), wanted)
    return table.rows_of(table.engine.scan(query.pipeline.finish(select)))
