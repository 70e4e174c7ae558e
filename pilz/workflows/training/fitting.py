"""From a sample, drawn under a split, to a finished model."""

from collections.abc import Callable

from pilz.inspection.importance import centre
from pilz.inspection.profile import profile_of
from pilz.inspection.provenance import sketch_of
from pilz.inspection.screening import Screened
from pilz.learn.fit import Fitted, fit
from pilz.learn.sampler import Rows
from pilz.model.columns import Column
from pilz.model.model import StoredModel, TrainedTarget, Training
from pilz.model.training.score_histogram import score_histograms
from pilz.model.training.split import Role, SplitSpec
from pilz.settings.train import Train
from pilz.workflows.training.sample import TrainingSample, TrainingSource


def fit_model(
    source: TrainingSource,
    sample: TrainingSample,
    screened: Screened,
    settings: Train,
    progress: Callable[[str], object],
) -> StoredModel:
    """Learn from the screened columns, and measure on the rows that the split sets aside."""
    pool, split, labels = sample.pool, sample.table.split, source.classes.labels
    entity = split.together if len(split.together) == 1 else source.key
    fetched = {column.name: column for column in (*entity, *screened.usable)}
    pool.keep_columns(tuple(fetched.values()))

    def on_tree(target: int, trees: int) -> None:
        of_class = f" for {labels[target].name}" if len(labels) > 2 else ""
        progress(f"Growing trees{of_class}: {trees:,}")

    fitted = fit(pool, split, screened.usable, len(labels), settings, on_tree)
    progress("Measuring")
    entity = tuple(fetched[c.name].model_copy(update={"levels": ()}).plain for c in entity)
    return _measured(source, split, pool.rows, screened, fitted, entity)


def _measured(
    source: TrainingSource,
    split: SplitSpec,
    rows: Rows,
    screened: Screened,
    fitted: Fitted,
    entity: tuple[Column, ...],
) -> StoredModel:
    fit_rows, held = (rows.where(rows.role == role) for role in (Role.FIT, Role.HOLDOUT))
    predictor, importances = centre(fitted.predictor, fit_rows)
    read, labels = predictor.columns_read(), source.classes.labels
    inputs = tuple(column for column in screened.usable if column.name in read)
    validation = held_out = score_histograms(
        fitted.validation_log_odds, fitted.validation.label, fitted.validation.weight
    )
    if split.has_holdout:
        held_out = score_histograms(predictor.log_odds(held.values), held.label, held.weight)
    training = Training(
        class_rows=tuple(label.rows for label in labels),
        unlabelled=source.label_counts.unlabelled,
        left_out=screened.left_out,
        likely_leaks=tuple(screened.leaks),
        trees=fitted.trees,
        leaves=fitted.leaves,
        importances=importances,
        split=split,
        validation=validation,
        held_out=held_out,
        profile=profile_of(predictor, inputs, fit_rows),
        sketch=sketch_of(
            predictor, inputs, entity, rows, split.held_out_by(rows.role, rows.split_hash)
        ),
    )
    target = TrainedTarget(
        column=source.classes.column.name,
        classes=tuple(label.name for label in labels),
        base_rates=tuple(label.rows / training.rows for label in labels),
    )
    # The file holds nothing of a column that scoring does not read.
    folds = () if split.has_holdout else tuple(fold.only_on(read) for fold in fitted.folds)
    return StoredModel(
        target=target, columns=inputs, predictor=predictor, training=training, folds=folds
    )
