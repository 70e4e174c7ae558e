"""Evaluate, tune and explain."""

import polars as pl
import pytest
from sklearn import metrics

import pilz
from pilz.evaluation import sentences
from tests.support import tables

COSTS = {"cost": {"false_positive": 48, "false_negative": 144}}


@pytest.fixture
def measured(trained):
    def evaluate(rows, **decision):
        trained.warehouse.load("fresh", rows)
        return pilz.evaluate(trained.job, on="fresh", decision=decision)

    return evaluate


def test_a_gap_in_the_threshold_is_reported_only_beyond_noise(measured):
    sound, shifted = (
        measured(tables.customers(20_000, seed=3, shift=shift), **COSTS) for shift in (0, 1)
    )
    assert not sound.operating_point.cost_check.calibration_problem and not sentences.cautions(
        sound
    )
    assert shifted.operating_point.cost_check.best_threshold < 0.17
    assert "Calibration problem" in sentences.cautions(shifted)[0]


@pytest.mark.parametrize("batch_size", [None, 10_000])
def test_capacity_is_quoted_for_a_batch_of_the_real_size(measured, churn_model, batch_size):
    fresh = tables.customers(20_000, seed=3)
    point = measured(fresh, **COSTS, capacity=40, batch_size=batch_size).operating_point
    rows = batch_size or 1000
    top = fresh.hstack(churn_model.predict(fresh)).top_k(20_000 * 40 // rows, by="probability")
    assert (point.binding, point.batch.rows, point.batch.flagged) == ("capacity", rows, 40)
    assert point.outcome.precision.value == pytest.approx(top["churned"].mean(), abs=0.03)
    assert (
        f"The costs alone would flag {point.batch.wanted:,} rows, but the capacity allows only 40."
        in sentences.particulars(point)
    )


def test_costs_by_row_are_counted_exactly(measured, churn_model):
    fresh = tables.customers(3000, seed=3)
    outcome = measured(
        fresh, cost={"false_positive": 30, "false_negative": "3 * price"}
    ).operating_point.outcome
    p, y, missed = (
        churn_model.predict(fresh)["probability"],
        fresh["churned"] == 1,
        3 * fresh["price"],
    )
    flagged = p * missed > (1 - p) * 30
    assert outcome.true_positives == (flagged & y).sum()
    assert outcome.cost == pytest.approx(
        30 * (flagged & ~y).sum() + missed.filter(y & ~flagged).sum()
    )


@pytest.mark.parametrize(
    ("rule", "figure"), [("min_precision", "precision"), ("min_recall", "recall")]
)
def test_a_floor_holds_on_new_rows(measured, rule, figure):
    found = getattr(
        measured(tables.customers(20_000, seed=3), **{rule: 0.4}).operating_point.outcome, figure
    )
    assert found.low < found.value < found.high and 0.4 < found.value < 0.48


@pytest.mark.parametrize(
    "decision",
    [
        {"min_precision": 0.999},
        {"min_precision": 0.5, "min_recall": 0.9},
        {"min_recall": 0.9, "capacity": 5},
    ],
)
@pytest.mark.parametrize("command", [pilz.evaluate, pilz.score])
def test_a_floor_that_cannot_be_met_gives_the_best_that_can(trained, command, decision):
    with pytest.raises(pilz.JobError, match=r"cannot be met.*The best.* 0\.\d{3}"):
        command(trained.job, decision=decision)


def test_a_few_dozen_positives_cannot_support_an_operating_point(measured):
    assert (
        "cannot support an operating point"
        in sentences.cautions(measured(tables.customers(300, seed=3), **COSTS))[0]
    )


def test_intervals_cover_the_truth_about_as_often_as_they_say(churn_model):
    def precision(rows, seed):
        result = pilz.evaluate(
            tables.customers(rows, seed),
            model=churn_model,
            decision={"threshold": 0.25, "batch_size": 1},
        )
        return result.operating_point.outcome.precision

    truth = precision(100_000, 1).value
    assert (
        sum(
            each.low <= truth <= each.high
            for each in (precision(600, seed) for seed in range(10, 30))
        )
        >= 17
    )


def test_evaluate_never_uses_rows_that_the_model_saw(project):
    frame = tables.customers(3000).with_columns(
        copy=pl.col("id") % 1000 / 7, churned=pl.col("id") % 1000 % 2
    )
    project.write(
        frame.head(2000), source={"where": "id < 1000"}, train={"n_trees": 40, "learning_rate": 1.0}
    )
    model = pilz.train(project.job)
    whole, later = pilz.evaluate(project.job), pilz.evaluate(project.job, where="id >= 500")
    assert whole.classes[0].metrics.roc_auc == pytest.approx(
        model.summary.classes["1"].roc_auc, abs=0.01
    )
    assert (whole.classes[0].metrics.rows, later.classes[0].metrics.rows) == (1000, 1500)
    assert pilz.evaluate(project.job, on="main.data", where="id < 1000").log_loss == pytest.approx(
        whole.log_loss
    )


def test_the_curves_are_scikit_learns(measured, churn_model):
    fresh = tables.customers(2000, seed=3)
    curve = measured(fresh, threshold=0.2).classes[0].curve
    y, p = fresh["churned"], churn_model.predict(fresh)["probability"]
    for point in curve[::15]:
        flagged = p >= point.threshold * (1 - 1e-8)
        assert (point.precision, point.recall) == pytest.approx(
            (metrics.precision_score(y, flagged), metrics.recall_score(y, flagged))
        )


def test_tune_on_recent_rows_mends_the_calibration_and_keeps_the_trees(trained, churn_model):
    trained.warehouse.load("recent", tables.customers(10_000, seed=4, shift=1))
    tuned, later = pilz.tune(trained.job, on="recent"), tables.customers(20_000, seed=5, shift=1)
    assert (
        tuned.id != churn_model.id == tuned.stored.tuning.parent
        and pilz.load(trained.model_file).id == tuned.id
    )
    assert (
        tuned.stored.predictor.ensembles[0].trees == churn_model.stored.predictor.ensembles[0].trees
    )
    assert tuned.predict(later)["probability"].mean() == pytest.approx(
        later["churned"].mean(), rel=0.05
    )
    again = pilz.evaluate(trained.job, on="recent", by="plan")
    assert "never saw" in again.basis and again.log_loss == pytest.approx(
        tuned.summary.log_loss, abs=1e-4
    )


def test_tune_to_a_base_rate(project):
    pilz.train(project.write(tables.customers(6000)).job)
    tuned, later = pilz.tune(project.job, base_rate=0.02), tables.customers(60_000, seed=5)
    rarer = pl.concat(
        [others := later.filter(churned=0), later.filter(churned=1).head(len(others) // 49)]
    )
    assert tuned.predict(rarer)["probability"].mean() == pytest.approx(0.02, rel=0.08)
    assert pilz.evaluate(project.job).classes[0].metrics.base_rate == pytest.approx(0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "needs recent labelled rows"), ({"base_rate": 2}, "between 0 and 1")],
)
def test_tune_says_what_it_needs(trained, options, message):
    with pytest.raises(pilz.JobError, match=message):
        pilz.tune(trained.job, **options)


def test_rules_are_counted_on_real_rows(project):
    frame = tables.customers(5000)
    pilz.train(project.write(frame).job)
    result = pilz.explain(project.job)
    assert next(iter(result.importances)) == "logins" and "logins" in result.pairs[0].columns
    assert "logins is under" in result.rules[0].words
    for rule in result.rules:
        rows, rate = project.warehouse.query(
            f"SELECT count(*), avg(churned) FROM data WHERE {rule.sql}"
        ).row(0)
        assert (rule.rows, rule.rate.value, rule.lift) == pytest.approx(
            (rows, rate, rate / frame["churned"].mean())
        )


def test_one_tree_is_small_shown_whole_and_calibrated(project):
    model = pilz.train(project.write(tables.customers(20_000), train={"n_trees": 1}).job)
    leaves = [line for line in pilz.explain(project.job).tree if line.is_leaf]
    rows = sum(line.rows for line in leaves)
    assert 3 <= len(leaves) <= 9 and rows == model.summary.classes["1"].rows
    assert (
        sum(abs(line.probability - line.rate.value) * line.rows for line in leaves if line.rows)
        < 0.015 * rows
    )


def test_a_decision_needs_two_classes(project):
    pilz.train(project.write(tables.flowers(300), "kind", train={"n_trees": 1}).job)
    with pytest.raises(pilz.JobError, match="needs two classes"):
        pilz.score(project.job, decision={"capacity": 3})


@pytest.mark.parametrize("later", [{"where": "day < 100"}, {"as_of": "2000-01-01"}])
def test_rows_that_left_the_training_where_are_not_new(project, later):
    frame = tables.customers(2000)
    project.write(
        frame.with_columns(day="id"),
        source={"where": "day < 1000 OR year(:as_of) > 2020"},
        holdout={"fraction": 0.2},
    )
    held_out = pilz.train(project.job).summary.classes["1"].rows
    assert (
        pilz.evaluate(project.job, where="true", source=later).classes[0].metrics.rows == held_out
    )


@pytest.mark.parametrize("on", ["DATA", "copied"])
def test_training_rows_under_another_name_are_not_new(project, on):
    frame = tables.customers(2000)
    held_out = (
        pilz.train(project.write(frame, holdout={"fraction": 0.2}).job).summary.classes["1"].rows
    )
    project.warehouse.load(
        "copied", pl.concat([frame, tables.customers(50, seed=1, first_id=5000)])
    )
    assert pilz.evaluate(project.job, on=on).classes[0].metrics.rows == held_out + 50 * (
        on == "copied"
    )


def test_a_model_tuned_on_its_own_table_is_still_monitored(project):
    frame = tables.customers(6000)
    pilz.train(project.write(frame, source={"where": "id < 3000"}).job)
    tuned = pilz.tune(project.job, where="id >= 3000")
    assert pilz.evaluate(project.job, where="id >= 3000").log_loss == pytest.approx(
        tuned.summary.log_loss, abs=1e-4
    )
    project.warehouse.load("data", frame.with_columns(churned=pl.col("churned").shuffle(0)))
    assert pilz.monitor(project.job, score={"source": {"where": "id >= 3000"}}).alerts == [
        "churned"
    ]


def test_one_trees_operating_point_is_its_own(project):
    model = pilz.train(project.write(tables.customers(10_000), train={"n_trees": 1}).job)
    point, later = (
        pilz.evaluate(project.job, decision={"min_recall": 0.7}).operating_point,
        tables.customers(50_000, 1),
    )
    recall = (model.predict(later.filter(churned=1))["probability"] >= point.threshold).mean()
    assert point.outcome.recall.low < recall < point.outcome.recall.high and recall > 0.66
