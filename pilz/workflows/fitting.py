"""From a source's rows to a finished model."""

import secrets

from pilz.darkwing.engine import Engine
from pilz.darkwing.table import LabelledTable
from pilz.learn.fit import Fitted, Problem, fit
from pilz.learn.importance import centre
from pilz.learn.profiling import profile_of
from pilz.learn.protocol import Rows
from pilz.learn.provenance import sketch_of
from pilz.model.model import Model, Target, Training
from pilz.model.roles import Role
from pilz.model.tally import Tally, tallies_of
from pilz.workflows.preparing import labels_of, prepared
from pilz.workflows.run import Run


def fit_model(run: Run, engine: Engine, *, keep_leaks: bool) -> tuple[Model, LabelledTable]:
    job = run.job
    run.progress("Counting labels")
    relation, census = labels_of(job, engine)
    run.progress("Sampling")
    seed = secrets.randbelow(2**31) if job.train.seed is None else job.train.seed
    start = prepared(job, engine, relation, census, seed, keep_leaks=keep_leaks)
    pool, columns = start.pool, tuple(start.screened.usable)
    classes, roles = start.table.classes, start.table.roles
    key = start.table.columns[len(start.table.columns) - len(job.source.key) :]
    entity = roles.together if len(roles.together) == 1 else key
    fetched = {column.name: column for column in (*entity, *columns)}
    pool.keep_columns(tuple(fetched.values()))

    def on_tree(target: int, trees: int) -> None:
        of_class = f" for {classes.labels[target].name}" if len(classes.labels) > 2 else ""
        run.progress(f"Growing trees{of_class}: {trees:,}")

    fitted = fit(pool, Problem(columns, len(classes.labels), roles.folds, job.train, seed), on_tree)
    run.progress("Measuring")
    fit_rows = pool.rows.where(pool.rows.role == Role.FIT)
    predictor, importances = centre(fitted.predictor, fit_rows)
    counts = [label.rows for label in classes.labels]
    validation = tallies_of(fitted.checked_log_odds, fitted.checked.label, fitted.checked.weight)
    inputs = tuple(column for column in columns if column.name in predictor.columns_read())
    unseen_by = roles.unseen_by(pool.rows.role, pool.rows.lot)
    entity = tuple(fetched[c.name].model_copy(update={"levels": ()}).plain for c in entity)
    training = Training(
        class_rows=tuple(counts),
        unlabelled=census.unlabelled,
        left_out=start.left_out,
        likely_leaks=tuple(start.screened.leaks),
        trees=fitted.trees,
        leaves=fitted.leaves,
        importances=importances,
        roles=roles,
        validation=validation,
        held_out=_held_out(fitted, pool.rows) if roles.has_holdout else validation,
        profile=profile_of(predictor, inputs, fit_rows),
        sketch=sketch_of(predictor, inputs, entity, pool.rows, unseen_by),
    )
    target = Target(
        column=classes.column.name,
        classes=tuple(label.name for label in classes.labels),
        base_rates=tuple(count / sum(counts) for count in counts),
    )
    model = Model(
        target=target,
        columns=inputs,
        predictor=predictor,
        training=training,
        folds=()
        if roles.has_holdout
        else tuple(f.only_on(predictor.columns_read()) for f in fitted.folds),
    )
    return model, start.table.with_columns(tuple(fetched.values()))


def _held_out(fitted: Fitted, rows: Rows) -> tuple[Tally, ...]:
    held = rows.where(rows.role == Role.HOLDOUT)
    return tallies_of(fitted.predictor.log_odds(held.values), held.label, held.weight)
