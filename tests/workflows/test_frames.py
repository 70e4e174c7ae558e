"""Frames and models as Python users pass them."""

import multiprocessing
import warnings

import polars as pl
import pytest

import pilz
from tests.support import tables
from tests.support.jobs import QUICK, assert_same_scores


def test_half_precision_scores_whether_it_is_used_or_not(churn_model):
    frame = tables.customers(99).with_columns(
        pl.col("logins").cast(pl.Float16), unused=pl.lit(1, pl.Float16)
    )
    found = pilz.score(frame, model=churn_model).frame
    assert_same_scores(found, churn_model.predict(tables.customers(99)))


def test_a_score_assigned_to_a_shuffled_pandas_frame_stays_with_its_row(churn_model):
    frame = tables.customers(200)
    shuffled = frame.to_pandas().sample(frac=1, random_state=0)
    shuffled["p"] = churn_model.predict(shuffled)["probability"]
    assert (
        shuffled.sort_index()["p"].tolist() == churn_model.predict(frame)["probability"].to_list()
    )


def test_a_forked_worker_is_told_why_it_cannot_score(churn_model):
    frame, context = tables.customers(50_000), multiprocessing.get_context("fork")
    churn_model.predict(frame)

    def work():
        with pytest.raises(pilz.RunError, match="spawn"):
            churn_model.predict(frame)

    with warnings.catch_warnings(action="ignore"):
        (worker := context.Process(target=work, daemon=True)).start()
    worker.join(30)
    assert worker.exitcode == 0


def test_a_model_explains_itself_with_rows_or_without(churn_model):
    alone = pilz.explain(churn_model)
    assert alone.importances == churn_model.summary.importances and not alone.rules
    assert pilz.explain(churn_model, data=tables.customers(3000, seed=4)).rules[0].lift > 1.5


def test_an_append_job_is_evaluated_while_its_source_is_empty(project):
    frame = tables.customers(3000).with_columns(day=pl.date(2026, 1, 1 + pl.col("id") % 3))
    score = {"mode": "append", "source": {"where": "day = :as_of"}}
    project.write(frame, score=score, decision={"capacity": 50}, holdout={"time": False})
    pilz.train(project.job)
    assert pilz.evaluate(project.job).classes[0].metrics.roc_auc > 0.7
    pilz.score(project.job, as_of="2026-01-02")
    assert pilz.evaluate(project.job).operating_point.batch.rows == 1000


def test_weights_that_are_shares_give_the_figures_of_counts():
    frame = tables.customers(4000).with_columns(w=1 + pl.col("id") % 3)
    found = [
        pilz.evaluate(rows, model=pilz.train(rows, target="churned", **keys), **keys)
        for scale in (0.5, 1e-6)
        for rows in [frame.with_columns(pl.col("w") * scale)]
        for keys in [{"source": {"key": "id", "weight": "w"}, "train": QUICK}]
    ]
    first, second = (each.classes[0].metrics for each in found)
    assert first.rows == second.rows > 0
    assert first.log_loss == pytest.approx(second.log_loss, rel=1e-3)


def test_a_model_that_was_cut_down_is_evaluated_as_it_was_trained():
    frame, keys = tables.campaign(), {"source": {"key": "id"}}
    model = pilz.train(frame.head(8000), target="label", train={"max_sql_kb": 6}, **keys)
    again = pilz.evaluate(frame.head(8000), model=model, **keys).classes[0].metrics
    assert model.summary.size_cut
    assert again.log_loss == pytest.approx(model.summary.classes["1"].log_loss, rel=2e-3)


def test_a_table_called_data_is_not_taken_for_a_file(trained):
    assert pilz.evaluate(trained.job, on="main.data").classes[0].metrics.rows == 1000
