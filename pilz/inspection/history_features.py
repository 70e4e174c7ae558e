"""Propose the features that a row takes from its entity's earlier rows, and find such entities."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from pilz.inspection.evidence import ENOUGH, is_id_name
from pilz.inspection.related_features import ColumnFacts, Proposal, during, named_features
from pilz.learn.sampler import Rows
from pilz.model.columns import Column
from pilz.model.related import Aggregate, Function, Measure, RelatedFeature

_MOST_ENTITIES = 4


def history_features(
    entity: Sequence[str],
    lengths: Sequence[float],
    numbers: Mapping[Measure, bool],
    categories: Sequence[ColumnFacts],
    labels: Mapping[str, Aggregate],
    taken: set[str],
    *,
    has_occasions: bool,
) -> tuple[RelatedFeature, ...]:
    """Propose the candidates, over windows of these lengths in days, and over all time.

    `numbers` says of each whether it is never negative. `labels` has the mean of each kind of
    final label, by its words.
    """
    this = "this " + " and ".join(re.sub(r"(?i)[_ ]id$", "", column) for column in entity)
    proposals = [*_of_rows(this, lengths, has_occasions)]
    for measure, is_size in numbers.items():
        proposals += _of_number(this, measure, lengths, is_size)
    for each in categories:
        if levels := tuple(sorted(each.shares)):
            alike = Aggregate(function="alike", measure=Measure(column=each.column), levels=levels)
            proposals.append((f"share of {this} with the same {each.column.name}", alike, {}))
    for words, mean in labels.items():
        for days in (*lengths[len(lengths) // 2 :][:2], None):
            rate = mean.model_copy(update={"days": days})
            proposals.append((f"{words} of {this}{during(days)} once final", rate, {}))
    return named_features(proposals, taken)


def _of_rows(this: str, lengths: Sequence[float], has_occasions: bool) -> Iterator[Proposal]:
    recency = Aggregate(function="recency")
    gap = Aggregate(function="occasion_gap" if has_occasions else "gap")
    yield f"first time for {this}", Aggregate(function="first"), {}
    yield f"days since the last row of {this}", recency, {}
    yield f"days since the first row of {this}", Aggregate(function="tenure"), {}
    yield f"usual gaps since the last row of {this}", recency, {"divided_by": gap}
    counted: dict[str, Function] = {"rows": "count"}
    if has_occasions:
        counted["occasions"] = "occasions"
    for words, function in counted.items():
        for days in (*lengths, None):
            count = Aggregate(function=function, days=days)
            yield f"{words} of {this}{during(days) or ' so far'}", count, {}


def _of_number(
    this: str, measure: Measure, lengths: Sequence[float], is_size: bool
) -> Iterator[Proposal]:
    name, own = measure.column.name, Aggregate(function="own", measure=measure)
    words, operator = ("as a multiple of", "divided_by") if is_size else ("above", "minus")
    mean, highest = (Aggregate(function=each, measure=measure) for each in ("mean", "max"))
    yield f"{name} {words} the mean of {this}", own, {operator: mean}
    yield f"{name} {words} the highest of {this}", own, {operator: highest}
    yield f"mean {name} of {this}", mean, {}
    for days in lengths[:2]:
        recent = mean.model_copy(update={"days": days})
        yield f"rise of mean {name} of {this}{during(days)}", recent, {operator: mean}


def likely_entities(columns: Sequence[Column], time: Column, rows: Rows) -> list[str]:
    """Name the columns that are called ids, and whose values come back at other times."""
    found = []
    for column in (column for column in columns if is_id_name(column.name)):
        seen = pl.DataFrame({"id": rows.values[column.name], "at": rows.values[time.name]})
        times = seen.drop_nulls().unique()["id"].unique_counts().to_numpy()
        if len(times) >= ENOUGH and np.sum(times[times > 1]) > len(rows) / 10:
            found.append(column.name)
    return found[:_MOST_ENTITIES]
