"""From a sample, drawn under a split, to a finished model."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pilz.inspection.explaining.importance import centre
from pilz.inspection.leaks import are_one_quantity, leaking_pairs
from pilz.inspection.profile import mean_ranges, profile_of
from pilz.inspection.provenance import sketch_of
from pilz.inspection.screening import Screened
from pilz.inspection.time.time_column import is_birth_date, moves_with
from pilz.learn.derived.calendar import DateFeatures, date_features, is_season
from pilz.learn.fit import Fitted, Learner
from pilz.learn.folds import Fold
from pilz.learn.sampler import Rows, Sampler
from pilz.model.columns import Column
from pilz.model.derived.arithmetic import Arithmetic
from pilz.model.model import StoredModel, Training
from pilz.model.predictor import probabilities
from pilz.model.related import RelatedTables
from pilz.model.target import Amount, SeveralClasses, TwoClasses
from pilz.model.training.choice import columns_last
from pilz.model.training.record import Record
from pilz.model.training.size_cut import SizeCut
from pilz.model.training.split import Role, SplitSpec
from pilz.model.training.timeline import Timeline
from pilz.settings.job import Job
from pilz.version import __version__
from pilz.workflows.preparation.columns import without_pairs
from pilz.workflows.preparation.source import TrainingSource
from pilz.workflows.training.figures import baseline_of, training_figures
from pilz.workflows.training.sql_budget import within_budget


def needed_columns(
    source: TrainingSource, split: SplitSpec, screened: Screened
) -> tuple[Column, ...]:
    """Return all that `fit_model` reads: the features, the entity and the time."""
    time = [split.timeline.time] if split.timeline else []
    every = (*time, *_entity(source, split), *screened.usable)
    return tuple({column.name: column for column in every}.values())


def fit_model(
    source: TrainingSource,
    split: SplitSpec,
    sampler: Sampler,
    screened: Screened,
    job: Job,
    progress: Callable[[str], object],
) -> StoredModel:
    """Learn from the screened columns, and measure on the rows that the split sets aside."""
    labels, settings = source.classes.labels, job.train

    def on_tree(target: int, trees: int) -> None:
        of_class = f" for {labels[target].name}" if len(labels) > 2 else ""
        progress(f"Growing trees{of_class}: {trees:,}")

    dates = _dates(screened.usable, split.timeline, sampler.rows)
    numbers = range(split.n_folds + 1)
    folds = [Fold(split, number, screened.hidden.get(number, frozenset())) for number in numbers]
    learner = Learner(sampler, folds, settings, source.amount)
    learner.grow(
        screened.usable, dates, source.losses, on_tree, has_rival=bool(job.features.history)
    )
    progress("Measuring")
    finished = partial(_measured, job, source, split, sampler.rows, screened)
    model = within_budget(learner, settings.sql_budget(len(labels)), len(screened.usable), finished)
    # Which two numbers are set against each other is known only now.
    formulas = [
        feature
        for ensemble in model.predictor.ensembles
        for feature in ensemble.derived
        if isinstance(feature, Arithmetic)
        and feature.operator != "*"
        and are_one_quantity(feature.sources[0], feature.sources[1], sampler.rows)
    ]
    culprits = leaking_pairs(formulas, sampler.rows, screened.vouched) if formulas else {}
    if not culprits or len(screened.usable) <= 2 * len(culprits):
        return model
    return fit_model(source, split, sampler, without_pairs(screened, culprits), job, progress)


def _entity(source: TrainingSource, split: SplitSpec) -> tuple[Column, ...]:
    return split.together if len(split.together) == 1 else source.key


def _dates(columns: Sequence[Column], timeline: Timeline | None, rows: Rows) -> DateFeatures:
    time = timeline.time.name if timeline else None
    # A weekday, or the days between two dates, would not keep to a date's direction.
    dates = sorted(
        (c for c in columns if c.kind.is_time and not c.direction), key=lambda c: c.name != time
    )
    events = [column for column in dates if column.name == time or not is_birth_date(column, rows)]
    moving = {c.name for c in dates if timeline and moves_with(c, timeline.of(rows.values), rows)}
    taken = {column.name.lower() for column in columns}
    sure, on_trial = date_features(dates, events, taken, rows.values)
    if not (timeline and timeline.starts):  # in shuffled folds, a month never beats the date itself
        sure, on_trial = (
            (*sure, *filter(is_season, on_trial)),
            tuple(f for f in on_trial if not is_season(f)),
        )
    return DateFeatures(sure, on_trial, frozenset(moving), frozenset(c.name for c in events))


def _measured(
    job: Job,
    source: TrainingSource,
    split: SplitSpec,
    rows: Rows,
    screened: Screened,
    fitted: Fitted,
    size_cut: SizeCut | None,
) -> StoredModel:
    fit_rows, labels = rows.where(Fold(split, 0).training(rows)), source.classes.labels
    predictor, importances = centre(fitted.predictor, fit_rows)
    if (
        split.timeline
        and (later := predictor.for_later_rows(split.timeline.time.name)) != predictor
    ):
        importances = centre(later, fit_rows)[1]  # the past's levels move no later row
    read, fetched = predictor.columns_read(), needed_columns(source, split, screened)
    inputs = tuple(column for column in fetched if column.name in read)
    entity = [
        c.model_copy(update={"levels": ()}).plain
        for c in fetched
        if c.name in {e.name for e in _entity(source, split)}
    ]
    figures = training_figures(split, rows, fitted, source.amount)
    split, (counts, weights) = figures.split, _class_sizes(source, split, rows)
    rates = np.maximum(weights, 0.5 * sum(weights) / sum(counts)) / sum(weights)
    if split.forward and not source.amount:  # the rate to expect is the recent one
        recent, later = (
            figures.tested.thinned(20_000),
            predictor.for_later_rows(split.forward.time.name),
        )
        expected = probabilities(later.log_odds(recent.values))
        rates = np.average(expected, axis=0, weights=recent.weight).clip(1e-9, 1 - 1e-9).round(9)
    kind = TwoClasses if len(labels) == 2 else SeveralClasses
    names, shares = tuple(label.name for label in labels), tuple(rates.tolist())
    target: Amount | TwoClasses | SeveralClasses = (
        source.amount.model_copy(update={"base_rates": shares})
        if source.amount
        else kind(column=source.classes.column.name, classes=names, base_rates=shares)
    )
    training = Training(
        class_rows=counts,
        unlabelled=source.label_counts.unlabelled,
        choices=tuple(columns_last([*source.choices, *screened.choices])),
        likely_leaks=tuple(screened.leaks),
        trees=fitted.trees,
        leaves=fitted.leaves,
        importances=importances,
        split=split,
        validation=figures.validation,
        held_out=figures.held_out,
        amounts=figures.amounts,
        profile=profile_of(
            predictor,
            inputs,
            fit_rows,
            figures.tested if split.forward else fit_rows,
            split.timeline,
        ).model_copy(
            update={"mean_ranges": mean_ranges(predictor, fit_rows, split.timeline, target)}
        ),
        baseline=None if source.amount else baseline_of(screened, figures, rows),
        periods=figures.periods,
        entities=figures.entities,
        half_life=fitted.half_life,
        size_cut=size_cut,
        class_factors=source.classes.factors,
        record=_record(job, split, rows, sum(counts)),
        sketch=sketch_of(predictor, inputs, entity, rows, rows.held_out_by(split)),
    )
    # The file holds nothing of a column that scoring does not read. But a fold may well have
    # chosen another of several like aggregates or, if it had to be cut down, other columns. It
    # could not be measured again without them.
    events = set(source.related.names) - set(source.related.without_events.names)
    by_folds = set[str]().union(*(fold.columns_read() for fold in fitted.folds))
    kept = read | (by_folds if size_cut and not split.has_holdout else events & by_folds)
    folds = () if split.has_holdout else tuple(fold.only_on(kept) for fold in fitted.folds)
    related = source.related.only(kept) if kept & set(source.related.names) else RelatedTables()
    columns = tuple(column for column in fetched if column.name in kept)
    return StoredModel(
        target=target,
        columns=columns,
        predictor=predictor,
        training=training,
        folds=folds,
        related=related,
        question=source.question,
        scale=job.train.scale,
    )


def _class_sizes(
    source: TrainingSource, split: SplitSpec, rows: Rows
) -> tuple[tuple[int, ...], list[float]]:
    """Return the rows with a final label, and their weight.

    If some have none, these are estimates.
    """
    classes, timeline = source.classes, split.timeline
    if not (timeline and timeline.final < timeline.latest):
        return tuple(label.rows for label in classes.labels), classes.totals
    counts, weights = (
        np.bincount(rows.label, each * split.is_final(rows.values, len(rows)), len(classes.labels))
        for each in (rows.sampling_weight, rows.weight)
    )
    return tuple(counts.round().astype(int).tolist()), weights.tolist()


def _record(job: Job, split: SplitSpec, rows: Rows, labelled: int) -> Record:
    wanted: Any = {
        "source": {"weight"},
        "target": {"delay", "base_rate", "kind", "exposure"},
        "features": {"monotone", "cutoff", "keep", "exclude"},
        "train": True,
        "holdout": True,
    }
    if job.asking:  # as the job states them, and not as they follow from its question
        stated = {"source": job.stated_source, "target": job.asking.question}
        features = job.features.model_copy(update={"cutoff": job.asking.own_cutoff})
        job = job.model_copy(update=stated | {"features": features})
    changed = job.model_dump(mode="json", include=wanted, exclude_defaults=True)
    weight = rows.sampling_weight * split.is_final(rows.values, len(rows))
    shares = np.bincount(rows.role, weight, len(Role)) / weight.sum()
    _, validation, holdout = np.rint(shares * labelled).astype(int).tolist()
    return Record(
        version=__version__,
        settings={f"{part}.{key}": v for part, keys in changed.items() for key, v in keys.items()},
        before_cutoff=tuple(each.title for each in job.features.related if each.at_cutoff is False),
        role_rows=(labelled - validation - holdout, validation, holdout),
        is_estimate=not rows.is_whole and bool(validation or holdout),
    )
