"""Find the events that give the label away, so that only they need to be left out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pilz.inspection.evidence import ENOUGH, LOOKED_AT, go_together, is_rare, roc_auc
from pilz.inspection.leaks import likely_leaks, singles_out
from pilz.inspection.related_features import EventFacts
from pilz.learn.sampler import Rows
from pilz.model.base import free_name
from pilz.model.related import Aggregate, Function, Measure, RelatedFeature
from pilz.settings.duration import SECONDS

_A_SECOND = 1 / SECONDS["day"]
_TELLING = 0.85
"""The ROC AUC at which one event at the cutoff is taken to be the outcome itself."""


@dataclass(frozen=True)
class Probes:
    """Aggregates that are computed only to look for leaks."""

    of_levels: tuple[RelatedFeature, ...] = ()
    """A count of each frequent value, since the rarer ones are no candidates."""
    at_cutoff: tuple[tuple[RelatedFeature, RelatedFeature], ...] = ()
    """Each measure of the events at the cutoff, and the same of all earlier ones."""

    @property
    def features(self) -> list[RelatedFeature]:
        """All of them."""
        return [*self.of_levels, *(feature for pair in self.at_cutoff for feature in pair)]


def probes_of(facts: EventFacts, features: Sequence[RelatedFeature], taken: set[str]) -> Probes:
    """Plan the probes for a table with these candidates."""

    def probe(function: Function, measure: Measure | None, **ages: Any) -> RelatedFeature:
        of = Aggregate(function=function, measure=measure, **ages)
        return RelatedFeature(name=free_name("pilz_probe", taken), of=of)

    measures = dict.fromkeys(feature.of.measure for feature in features)
    levels = [
        Measure(column=each.column, level=level)
        for each in facts.columns
        for level in sorted(each.shares)
        if each.size <= 2 * ENOUGH and each.column.name in {f.column for f in features}
    ]
    pairs = [
        (probe("mean", measure, days=_A_SECOND), probe("mean", measure, lag=1))
        for measure in measures
        if measure and (measure.level is not None or not measure.column.categorical)
    ]
    pairs.append((probe("count", None, days=_A_SECOND), probe("count", None, lag=1)))
    return Probes(
        tuple(probe("sum", measure) for measure in levels if measure not in measures),
        tuple(pairs) if facts.at_cutoff else (),
    )


@dataclass(frozen=True)
class EventLeaks:
    """What gives the label away. Among columns, None stands for the events' mere presence."""

    levels: list[Measure]
    """Kinds of event, of a column that has other kinds too."""
    columns: set[str | None]
    at_cutoff: set[str | None]
    """Columns that tell much at the very moment of the cutoff, and little before it."""


def event_leaks(
    features: Sequence[RelatedFeature], probes: Probes, rows: Rows, trusted: Collection[str]
) -> EventLeaks:
    """Look at one table's features. The `trusted` columns are not questioned."""
    every = [f for f in (*features, *probes.of_levels) if f.column not in trusted]
    classes, names = np.unique(rows.label).tolist(), [feature.name for feature in every]
    # Among several classes, one kind of event can give away only one of them.
    views = [replace(rows, label=(rows.label == each).astype(np.int64)) for each in classes]
    found = {
        name for view in (views if classes[2:] else [rows]) for name in likely_leaks(names, view)
    }
    counted = (f for f in every if f.of.function == "sum" and f.of.measure and f.of.measure.level)
    found |= {f.name for f in counted if singles_out(rows.values[f.name].to_numpy() > 0, rows)}
    leaking = [feature for feature in every if feature.name in found]
    kinds, culprits = (
        dict.fromkeys(
            m
            for f in some
            if (m := f.of.measure) and m.level is not None and f.of.function == "sum"
        )
        for some in (every, leaking)
    )
    innocent = {measure.column for measure in kinds if measure not in culprits}
    few = rows.thinned(LOOKED_AT)
    return EventLeaks(
        levels=[measure for measure in culprits if measure.column in innocent],
        columns={feature.column for feature in leaking},
        at_cutoff={
            now.column
            for now, earlier in probes.at_cutoff
            if now.column not in trusted and _is_the_outcome(now.name, earlier.name, few)
        },
    )


def _is_the_outcome(now: str, earlier: str, rows: Rows) -> bool:
    """A reading that merely predicts well does so at earlier times too."""
    for each in np.flatnonzero(np.bincount(rows.label) >= ENOUGH):
        lead_now, lead_earlier = (
            abs(roc_auc(rows.values[name].to_numpy(), rows.label == each, rows.weight) - 1 / 2)
            for name in (now, earlier)
        )
        if lead_now > max(_TELLING - 1 / 2, 2 * lead_earlier):
            return True
    return False


def idle_readings(
    features: Sequence[RelatedFeature], codes: Collection[str], rows: Rows
) -> list[str]:
    """Name the columns that were tried as codes and as numbers, and that are best taken as codes.

    The mean of an id says little. Where it ranks the rows better than anything else in its
    table does, the name has misled.
    """
    tried = [f for f in features if f.column in codes and f.is_of_number]
    if not tried:
        return []
    few = rows.thinned(LOOKED_AT // 2)
    rare = is_rare(few)
    leads = {
        f: abs(
            roc_auc(few.values[f.name].fill_null(strategy="mean").to_numpy(), rare, few.weight)
            - 1 / 2
        )
        for f in features
    }
    others = max(lead for feature, lead in leads.items() if feature not in tried)
    telling = {
        f.column
        for f in tried
        if leads[f] > others and go_together(few.values[f.name].to_numpy(), rare)
    }
    return sorted({str(feature.column) for feature in tried} - telling)
