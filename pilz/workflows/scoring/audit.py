"""Gather what the audit of a batch needs, before the batch is published."""

from dataclasses import dataclass

from pilz.codegen.pipeline import Select
from pilz.darkwing.aggregates.checks import Checked
from pilz.darkwing.aggregates.feature_histograms import feature_bins
from pilz.darkwing.aggregates.totals import Totals
from pilz.darkwing.engine import Engine
from pilz.darkwing.related.tables import counts_by_day
from pilz.darkwing.relation import Relation
from pilz.evaluation.monitoring.audit import (
    MATTERS,
    is_a_part,
    missing_features,
    odd_amount,
    odd_mean,
    short_history,
    stopped_events,
    with_parts,
)
from pilz.model.model import StoredModel
from pilz.settings.job import Job
from pilz.settings.source import Source


@dataclass(frozen=True)
class Batch:
    """The rows that one run has scored."""

    engine: Engine
    source: Source
    own: Relation
    """Without the features of events."""
    checked: Checked
    featured: Select
    totals: Totals
    is_typical: bool = True
    """Whether they are a population like training's. The rows that happened to change are not."""


def doubts_about(batch: Batch, job: Job, model: StoredModel, earlier: float | None) -> list[str]:
    """Return each reason why the scores cannot be right. `earlier` is the last batch's mean."""
    totals, checked = batch.totals, batch.checked
    if not totals.rows:
        return []
    doubts = [*_of_events(batch, job, model), missing_features(model, checked.rows, checked.filled)]
    means = totals.class_means or (totals.mean or 0,)
    if model.amount:
        doubts.append(
            odd_amount(model, totals.rows, means[0], earlier) if batch.is_typical else None
        )
    elif batch.is_typical and (odd := odd_mean(model, totals.rows, means, earlier)):
        parted = with_parts(model)
        bins = feature_bins(batch.engine, batch.featured, parted)
        doubts.append(None if is_a_part(parted, bins, means[-1]) else odd)
    return [f"{doubt}." for doubt in doubts if doubt]


def _of_events(batch: Batch, job: Job, model: StoredModel) -> list[str | None]:
    shares, related = model.training.importances, model.related_inputs
    tables = tuple(
        table
        for table in related.tables
        if table.time and sum(shares.get(f.name, 0) for f in table.features) >= MATTERS
    )
    if not tables:
        return []
    watched = related.model_copy(update={"tables": tables})
    cutoffs, events = counts_by_day(batch.engine, batch.own, watched, job, batch.source)
    return [
        stopped_events(table.name, events[table.name], cutoffs)
        or short_history(table.name, events[table.name], table.days)
        for table in tables
    ]
