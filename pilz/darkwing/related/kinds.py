"""Find the kinds of event that go with the label, however rare they are."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import case, of_table, whole
from pilz.codegen.related.events import AGE, DAY, EventRows
from pilz.codegen.values import read
from pilz.darkwing.engine import Engine
from pilz.darkwing.related.anchors import LABEL, latest_anchors
from pilz.darkwing.related.tables import OpenTable
from pilz.inspection.related_features import ColumnFacts, EventFacts, frequent_levels
from pilz.model.base import Floats
from pilz.model.columns import composed
from pilz.model.related import RelatedTable

_MOST_TELLING, _BY_CHANCE = 6, 0.01


def with_telling_levels(
    engine: Engine,
    opened: OpenTable,
    table: RelatedTable,
    facts: EventFacts,
    windows: Sequence[float],
    anchors: exp.Select,
) -> EventFacts:
    """Count in one scan who has had each value, by label. `anchors` are of training rows only.

    An entity counts once for each of its labels, so the work is linear in the events.
    """
    wanted = [each for each in facts.columns if each.lasting - {*frequent_levels(each)}]
    if not wanted:
        return facts
    events = EventRows(opened.relation.select, list(opened.pairs), table, engine.dialect)
    values = [
        of_table("pilz_before", events.value(each.column, read(each.column, engine.dialect)))
        for each in wanted
    ]
    label, age = of_table("pilz_before", LABEL), of_table("pilz_before", AGE)
    entity = engine.digest([of_table("pilz_before", key) for key in events.keys])
    recent = [nodes.below(age, whole(round(days * DAY))) for days in windows[::-1][::2][:2]]
    holders = [entity, *(case([(is_recent, entity.copy())]) for is_recent in recent)]
    rows = events.before(latest_anchors(anchors, len(events.keys), LABEL), LABEL)
    totals = [*values, label, *map(nodes.count_distinct, holders)]
    select = nodes.select_totals(rows, [each.copy() for each in totals])
    sets = [exp.Tuple(expressions=[value.copy(), label.copy()]) for value in values]
    select.set("group", exp.Group(expressions=[exp.GroupingSets(expressions=sets)]))
    lines = engine.scan(select).rows()
    telling = {}
    for at, each in enumerate(wanted):
        own = [(line[at], *line[len(values) :]) for line in lines if line[at] is not None]
        telling[each.column] = _telling(each, own, len(holders))
    columns = [replace(each, telling=telling.get(each.column, ())) for each in facts.columns]
    return replace(facts, columns=columns)


def _telling(facts: ColumnFacts, lines: Sequence[tuple[Any, ...]], windows: int) -> tuple[str, ...]:
    levels = sorted(facts.shares)
    place = {level: at for at, level in enumerate(levels)}
    counts = np.zeros((len(place), max((line[1] for line in lines), default=0) + 1, windows))
    for level, label, *holders in lines:
        if (at := place.get(composed(level))) is not None:
            counts[at, label] += holders
    surprise = _surprise(counts).max(axis=1)
    surprise *= [level in facts.lasting for level in levels]
    least = math.log(counts.size / _BY_CHANCE)
    best = np.argsort(-surprise, kind="stable")[:_MOST_TELLING]
    return tuple(levels[at] for at in best if surprise[at] > least)


def _surprise(counts: Floats) -> Floats:
    """Return the log likelihood ratio of each level's labels, against those of all levels.

    Against those of all rows, every level would only tell that its holders are active.
    """
    usual = counts.sum(axis=0) / np.maximum(counts.sum(axis=(0, 1)), 1)
    expected = counts.sum(axis=1, keepdims=True) * usual
    ratio = np.maximum(counts, 1e-9) / np.maximum(expected, 1e-9)
    return np.asarray((counts * np.log(ratio)).sum(axis=1))
