"""From a source's rows to a finished model."""

import secrets

from pilz.darkwing.engine import Engine
from pilz.darkwing.splits.table import LabelledTable
from pilz.inspection.importance import centre
from pilz.inspection.profile import profile_of
from pilz.inspection.provenance import sketch_of
from pilz.learn.fit import Fitted, LearningTask, fit
from pilz.learn.sampler import Rows
from pilz.model.model import StoredModel, TrainedTarget, Training
from pilz.model.training.score_histogram import ScoreHistogram, score_histograms
from pilz.model.training.split import Role
from pilz.workflows.session.run import Run
from pilz.workflows.training.sample import labels_of, prepared


def fit_model(run: Run, engine: Engine, *, keep_leaks: bool) -> tuple[StoredModel, LabelledTable]:
    job = run.job
    run.progress("Counting labels")
    relation, label_counts = labels_of(job, engine)
    run.progress("Sampling")
    seed = secrets.randbelow(2**31) if job.train.seed is None else job.train.seed
    start = prepared(job, engine, relation, label_counts, seed, keep_leaks=keep_leaks)
    pool, columns = start.pool, tuple(start.screened.usable)
    classes, split = start.table.classes, start.table.split
    key = start.table.columns[len(start.table.columns) - len(job.source.key) :]
    entity = split.together if len(split.together) == 1 else key
    fetched = {column.name: column for column in (*entity, *columns)}
    pool.keep_columns(tuple(fetched.values()))

    def on_tree(target: int, trees: int) -> None:
        of_class = f" for {classes.labels[target].name}" if len(classes.labels) > 2 else ""
        run.progress(f"Growing trees{of_class}: {trees:,}")

    fitted = fit(
        pool, LearningTask(columns, len(classes.labels), split.folds, job.train, seed), on_tree
    )
    run.progress("Measuring")
    fit_rows = pool.rows.where(pool.rows.role == Role.FIT)
    predictor, importances = centre(fitted.predictor, fit_rows)
    counts = [label.rows for label in classes.labels]
    validation = score_histograms(
        fitted.validation_log_odds, fitted.validation.label, fitted.validation.weight
    )
    inputs = tuple(column for column in columns if column.name in predictor.columns_read())
    held_out_by = split.held_out_by(pool.rows.role, pool.rows.split_hash)
    entity = tuple(fetched[c.name].model_copy(update={"levels": ()}).plain for c in entity)
    training = Training(
        class_rows=tuple(counts),
        unlabelled=label_counts.unlabelled,
        left_out=start.left_out,
        likely_leaks=tuple(start.screened.leaks),
        trees=fitted.trees,
        leaves=fitted.leaves,
        importances=importances,
        split=split,
        validation=validation,
        held_out=_held_out(fitted, pool.rows) if split.has_holdout else validation,
        profile=profile_of(predictor, inputs, fit_rows),
        sketch=sketch_of(predictor, inputs, entity, pool.rows, held_out_by),
    )
    target = TrainedTarget(
        column=classes.column.name,
        classes=tuple(label.name for label in classes.labels),
        base_rates=tuple(count / sum(counts) for count in counts),
    )
    model = StoredModel(
        target=target,
        columns=inputs,
        predictor=predictor,
        training=training,
        folds=()
        if split.has_holdout
        else tuple(f.only_on(predictor.columns_read()) for f in fitted.folds),
    )
    return model, start.table.with_columns(tuple(fetched.values()))


def _held_out(fitted: Fitted, rows: Rows) -> tuple[ScoreHistogram, ...]:
    held = rows.where(rows.role == Role.HOLDOUT)
    return score_histograms(fitted.predictor.log_odds(held.values), held.label, held.weight)
