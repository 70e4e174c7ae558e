"""`pilz explain`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Unpack

import numpy as np

from pilz.codegen.conditions import Scope
from pilz.darkwing.aggregates.rule_counts import count_regions
from pilz.darkwing.engine import Engine
from pilz.darkwing.out_of_sample import labelled_table, sampled
from pilz.darkwing.splits.table import LabelledTable
from pilz.evaluation.classes.scorecard import card_of
from pilz.evaluation.explanation import CountedRule, Explanation, TreeLine
from pilz.evaluation.figures import training_basis
from pilz.evaluation.intervals import Estimate, share_of_sums
from pilz.inspection.explaining.effects import effect_curve
from pilz.inspection.explaining.pair_tables import class_of_pair, pair_shares, pair_table
from pilz.inspection.explaining.rates import predicted_name, rate_among
from pilz.inspection.explaining.rules import strongest_rules
from pilz.learn.sampler import Region, Rows
from pilz.model.conditions import NodePath, Step
from pilz.model.ensemble import Ensemble
from pilz.model.model import StoredModel
from pilz.model.training.split import Role
from pilz.model.trees import Split
from pilz.model.words import FEWEST_ROWS_SHOWN, Words
from pilz.workflows.questions.labelling import with_model_labels
from pilz.workflows.scoring.decision import display_names
from pilz.workflows.session.options import JobOrData, Options
from pilz.workflows.session.run import Run, started

_SAMPLE_ROWS, _SEARCH_ROWS = 100_000, 10_000
_PAIRS, _TABLES = 10, 4
_IMPORTANT = 0.02
"""The share of the movement from which a column gets an effect curve."""


@dataclass(frozen=True)
class _Part:
    """Some rows that one class's ensemble singles out."""

    label: int
    ensemble: Ensemble
    path: NodePath
    points: int | None = None

    @property
    def region(self) -> Region:
        return Region.of(self.path, self.ensemble.derived)


def explain(job: JobOrData, *, rules: int = 10, **options: Unpack[Options]) -> Explanation:
    """Importances, and up to `rules` rules in plain words, counted on the training source."""
    if (model := getattr(job, "stored", None)) and not options.keys() & {"data", "source"}:
        return _without_rows(model)
    with started(job, options) as run:
        model = run.model()
        return explained(with_model_labels(run, model), model, rules)


def _without_rows(model: StoredModel) -> Explanation:
    """Return all that a model tells by itself. Rules and curves are counted on rows."""
    words = Words(model.columns, model.predictor.ensembles[0].derived, None, {})
    return Explanation(
        model_id=model.id,
        basis="the model alone; pass data= for its rules",
        importances=model.training.importances,
        pairs=[],
        rules=[],
        tables=[],
        tree=[],
        effects=[],
        scorecard=card_of(model, words),
        names={},
        is_amount=bool(model.amount),
    )


def explained(run: Run, model: StoredModel, most_rules: int = 10) -> Explanation:
    """Return the explanation of a model, which `report` shows too."""
    run.progress("Finding rules")
    timeline = model.training.split.timeline
    predictor = model.predictor.for_later_rows(timeline.time.name if timeline else None)
    ensembles = dict(zip(model.target.modelled, predictor.ensembles, strict=True))
    with run.connect(run.job.source) as engine:
        table = labelled_table(engine, model, run.job.source, "source", run.job)
        sample = sampled(
            table, model, _SAMPLE_ROWS, is_training=run.is_training_source(run.job.source)
        )
        rows, holdout_is_known = sample.rows, sample.by_split and table.split.has_holdout
        names = display_names(run.job, model)
        words = {
            c: Words(model.columns, e.derived, rows.values, names) for c, e in ensembles.items()
        }
        few = rows.where(rows.role != Role.HOLDOUT).thinned(_SEARCH_ROWS)
        each = -(-max(most_rules, 0) // len(ensembles))
        rules = [
            part
            for label, ensemble in ensembles.items()
            for part in _strongest(model, label, ensemble, few, each, words[label])
        ]
        is_small = not model.scale and all(
            len(ensemble.terms) == len(ensemble.trees) <= 1 for ensemble in ensembles.values()
        )
        nodes = [
            part
            for label, ensemble in ensembles.items()
            for tree in ensemble.trees * is_small
            for part in _nodes(_Part(label, ensemble, ()), tree)
        ]
        regions = [Region(), *(part.region for part in (*rules, *nodes))]
        everything, *counts = _counted(model, table, rows, regions, holdout_is_known)
    pairs, by_name = pair_shares(model.predictor, few, _PAIRS), {c.name: c for c in model.columns}
    counted = [
        _rule(engine, model, part, words[part.label], inside, everything)
        for part, inside in zip(rules, counts, strict=False)
        if inside.rows >= FEWEST_ROWS_SHOWN
    ]
    plain, labels = Words(model.columns, (), rows.values, names), model.target.modelled
    important = [n for n, share in model.training.importances.items() if share >= _IMPORTANT]
    curves = (effect_curve(by_name[n], predictor, model.target, rows, plain) for n in important)
    return Explanation(
        model_id=model.id,
        basis=training_basis(model) if holdout_is_known else "all labelled rows of the source",
        importances=model.training.importances,
        pairs=pairs,
        rules=sorted(counted, key=lambda rule: (rule.predicts, -(rule.lift or 0))),
        tables=[
            pair_table(
                [by_name[c] for c in pair.columns],
                rows,
                model.target,
                labels[at],
            )
            for at, pair in class_of_pair(predictor, few, _TABLES)
            if (rows.label == labels[at]).any()
        ],
        effects=list(filter(None, curves)),
        scorecard=card_of(model, words[labels[0]].unabridged()),
        names=names,
        exposure=model.amount.exposure if model.amount and not model.amount.largest else None,
        is_amount=bool(model.amount),
        tree=[
            _line(model, part, words[part.label], inside)
            for part, inside in zip(nodes, counts[len(rules) :], strict=True)
        ],
    )


def _strongest(
    model: StoredModel, label: int, ensemble: Ensemble, rows: Rows, count: int, words: Words
) -> list[_Part]:
    if not (ensemble.terms and (rows.label == label).any()):
        return []
    found = strongest_rules(ensemble, rows, label, count, words, model.inputs)
    return [_Part(label, ensemble, (Step(condition=(rule,), holds=True),)) for rule in found]


def _nodes(above: _Part, tree: Split) -> Iterator[_Part]:
    for step, child in tree.branches():
        part = replace(above, path=(*above.path, step))
        if isinstance(child, Split):
            yield part
            yield from _nodes(part, child)
        else:
            yield replace(part, points=child)


class _Counted(NamedTuple):
    """The rows of a region, their weight, and the rate of each class among them."""

    rows: int
    weight: float
    rates: list[Estimate | None]


def _counted(
    model: StoredModel,
    table: LabelledTable,
    rows: Rows,
    regions: Sequence[Region],
    on_holdout: bool,
) -> list[_Counted]:
    """The engine counts classes. The sample holds the large amounts, so it serves for those."""
    if model.amount:
        among = (rows.role == Role.HOLDOUT) | (not on_holdout)
        masks = (among & region.holds(rows.values) if region.path else among for region in regions)
        return [
            _Counted(
                round(rows.sampling_weight @ m),
                rows.weight @ m,
                [None, rate_among(rows, m, model.amount, 1)],
            )
            for m in masks
        ]
    found = []
    for count, *sums in count_regions(table, regions, Role.HOLDOUT if on_holdout else None):
        apart = ([[each[at], each.sum() - each[at]] for each in sums] for at in range(len(count)))
        found.append(
            _Counted(round(count.sum()), sums[0].sum(), [share_of_sums(*each) for each in apart])
        )
    return found


def _rule(
    engine: Engine, model: StoredModel, part: _Part, words: Words, counts: _Counted, every: _Counted
) -> CountedRule:
    condition, plain = part.path[0].condition, Scope.of_source(model.columns, engine.dialect)
    rate, base = counts.rates[part.label], every.rates[part.label]
    return CountedRule(
        predicts=predicted_name(model.target, part.label),
        words=words.condition(condition),
        in_full=words.unabridged().condition(condition),
        sql=None if part.region.derived else engine.sql(plain.condition(condition)),
        rows=counts.rows,
        support=float(counts.weight / every.weight),
        rate=rate,
        lift=rate.value / base.value if rate and base and base.value > 0 else None,
    )


def _line(model: StoredModel, part: _Part, words: Words, counts: _Counted) -> TreeLine:
    step, ensemble, probability = part.path[-1], part.ensemble, None
    if part.points is not None and model.target.has_one_score:
        log_odds = np.array([[ensemble.intercept + ensemble.slope * part.points]])
        probability = float(model.target.predicted(log_odds)[0, 1])
    return TreeLine(
        predicted_name(model.target, part.label),
        len(part.path) - 1,
        f"if {words.condition(step.condition)}" if step.holds else "otherwise",
        part.points is not None,
        probability,
        counts.rows,
        counts.rates[part.label],
    )
