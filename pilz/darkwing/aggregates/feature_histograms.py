"""Count a source's rows into the bins of a model's profile, in the engine."""

from collections.abc import Mapping, Sequence

import numpy as np
from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.conditions import Scope
from pilz.codegen.nodes import Sql, name, named
from pilz.codegen.pipeline import Pipeline
from pilz.codegen.points import add_log_odds
from pilz.darkwing.engine import Engine
from pilz.model.columns import Column, Kind
from pilz.model.model import StoredModel
from pilz.model.predictor import Predictor
from pilz.model.training.profile import Distribution

_FLOAT32_ERROR = 2.0**-23
_COLUMNS_A_SCAN = 60
"""Spark takes 64 grouping columns."""


def feature_bins(
    engine: Engine, source: exp.Select, model: StoredModel, weight: Sql | None = None
) -> dict[str, list[int]]:
    """For each column that the model reads, the source's rows in each bin of its profile."""
    counts, histograms = dict[str, list[int]](), model.training.profile.columns
    for start in range(0, len(model.inputs), _COLUMNS_A_SCAN):
        columns, pipeline = model.inputs[start : start + _COLUMNS_A_SCAN], Pipeline(source)
        scope = Scope.of(columns, pipeline, engine.dialect)
        weights = _weights(pipeline, weight)
        pipeline.add("inputs", [*scope.reads(columns), *weights.values()])
        pipeline.compute_once()
        baselines = [_clear_of_rounding(histograms[c.name], c) for c in columns]
        bins = [scope.bin_of(c.name, h, c.levels) for c, h in zip(columns, baselines, strict=True)]
        counts |= dict(
            zip(
                (c.name for c in columns),
                _count(engine, pipeline, bins, baselines, [*weights]),
                strict=True,
            )
        )
    return counts


def _clear_of_rounding(histogram: Distribution, column: Column) -> Distribution:
    """Lower each cut a little, since it is a value of the column, which float32 may round down."""
    if column.kind is not Kind.NUMBER:
        return histogram
    cuts = tuple(
        cut if cut == float(np.float32(cut)) else cut - abs(cut) * _FLOAT32_ERROR
        for cut in np.clip(histogram.cuts, -1e38, 1e38).tolist()
    )
    return histogram.model_copy(update={"cuts": cuts})


def log_odds_bins(
    engine: Engine,
    source: exp.Select,
    inputs: Sequence[Column],
    predictor: Predictor,
    histograms: Sequence[Distribution],
    weight: Sql | None = None,
) -> list[list[int]]:
    """For each ensemble, the source's rows in each bin of its log-odds."""
    pipeline = Pipeline(source)
    scope = Scope.of(inputs, pipeline, engine.dialect)
    weights = _weights(pipeline, weight)
    if inputs or weights:
        pipeline.add("inputs", [*scope.reads(inputs), *weights.values()])
    summed = add_log_odds(pipeline, scope, predictor, [*weights])
    by_column = dict(zip((s.log_odds for s in summed), histograms, strict=True))
    return number_bins(engine, pipeline, by_column, [*weights])


def _weights(pipeline: Pipeline, weight: Sql | None) -> dict[str, Sql]:
    alias = pipeline.alias("weight")
    return {alias: named(weight.copy(), alias)} if weight else {}


def number_bins(
    engine: Engine,
    pipeline: Pipeline,
    histograms: Mapping[str, Distribution],
    weight: Sequence[str] = (),
) -> list[list[int]]:
    """For columns of the last step."""
    scope = Scope(
        engine.dialect, {c: c for c in histograms}, dict.fromkeys(histograms, Kind.NUMBER)
    )
    bins = [scope.bin_of(column, histogram, ()) for column, histogram in histograms.items()]
    return _count(engine, pipeline, bins, list(histograms.values()), weight)


def _count(
    engine: Engine,
    pipeline: Pipeline,
    bins: Sequence[Sql],
    histograms: Sequence[Distribution],
    weight: Sequence[str],
) -> list[list[int]]:
    """With a `weight` column, the counts add up to the rows' effective size."""
    aliases = [pipeline.alias("bin") for _ in bins]
    pipeline.add("bins", [*map(named, bins, aliases), *map(name, weight)])
    sums = [
        nodes.sum_of(term)
        for column in weight
        for term in (name(column), nodes.apply(exp.Mul, name(column), name(column)))
    ]
    totals = [named(total, pipeline.alias("rows")) for total in sums or [nodes.count_rows()]]
    select = pipeline.select([*map(name, aliases), *totals])
    sets = exp.GroupingSets(expressions=[exp.Tuple(expressions=[name(a)]) for a in aliases])
    select.set("group", exp.Group(expressions=[sets]))
    counts = [np.zeros((len(histogram.shares), 2)) for histogram in histograms]
    for found in engine.scan(pipeline.finish(select)).iter_rows():
        for line, place in zip(counts, found, strict=False):
            if place is not None:
                line[place] = found[len(aliases) :]
    scaled = (each[:, 0] * each[:, 0].sum() / max(each[:, 1].sum(), 1e-300) for each in counts)
    return [np.rint(each).astype(int).tolist() for each in scaled]
