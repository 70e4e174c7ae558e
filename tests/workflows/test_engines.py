"""One suite for every engine that trains."""

from datetime import date

import polars as pl
import pytest
from sklearn import metrics

import pilz
from tests.support import tables


def test_train_score_and_export_agree_on_awkward_values(everywhere):
    frame = everywhere.warehouse.held(tables.awkward(3000))
    model = pilz.train(everywhere.write(frame, "order", train={"n_trees": 25}).job)
    assert len(model.stored.inputs) == 10 and model.summary.classes["1"].roc_auc > 0.82
    everywhere.assert_parity(frame)
    assert everywhere.read().columns == ["id", "probability", "score", "model_id", "scored_at"]


def test_a_query_without_a_key_gives_one_model_for_one_seed(everywhere):
    query = f"SELECT logins, plan, churned FROM {everywhere.table('data')} -- many rows are alike"
    everywhere.write(
        tables.customers(6000),
        key=None,
        source={"table": None, "query": query},
        train={"pool_rows": 1500, "n_trees": 4},
    )
    first, second = pilz.train(everywhere.job), pilz.train(everywhere.job)
    assert first.id == second.id and first.rows_fetched < 1700
    assert first.summary.classes["1"].roc_auc > 0.72


def test_evaluate_matches_scikit_learn(everywhere, churn_model):
    fresh = tables.customers(3000, seed=5)
    everywhere.write(
        tables.customers(5), decision={"cost": {"false_positive": 1, "false_negative": 3}}
    )
    everywhere.warehouse.load("fresh", fresh)
    result = pilz.evaluate(
        everywhere.job, model=churn_model, on=everywhere.table("fresh"), by="plan"
    )
    y, p = fresh["churned"], churn_model.predict(fresh)["probability"]
    found, outcome = result.classes[0].metrics, result.operating_point.outcome
    assert found.average_precision == pytest.approx(metrics.average_precision_score(y, p), abs=1e-9)
    assert found.roc_auc == pytest.approx(metrics.roc_auc_score(y, p), abs=1e-9)
    assert found.log_loss == pytest.approx(metrics.log_loss(y, p), abs=1e-8)
    assert found.brier == pytest.approx(metrics.brier_score_loss(y, p), abs=1e-8)
    counted = [
        outcome.true_negatives,
        outcome.false_positives,
        outcome.false_negatives,
        outcome.true_positives,
    ]
    assert counted == metrics.confusion_matrix(y, p >= 0.25).ravel().tolist()
    assert outcome.cost == counted[1] + 3 * counted[2]
    assert [segment.value for segment in result.segments] == ["basic", "plus", "premium"]
    inside = fresh["plan"] == "plus"
    assert result.segments[1].classes["1"].roc_auc == pytest.approx(
        metrics.roc_auc_score(y.filter(inside), p.filter(inside))
    )


def test_the_other_commands_work_on_a_time_and_group_holdout(everywhere):
    frame = tables.customers(4000).with_columns(
        day=pl.date(2025, 1, 1) + pl.duration(days=pl.col("id") // 20), shop=pl.col("id") // 50
    )
    costs = {"cost": {"false_positive": 20, "false_negative": "2 * price"}}
    everywhere.write(
        frame,
        holdout={"time": "day", "group": "shop", "fraction": 0.2},
        decision=costs,
        train={"n_trees": 4},
    )
    model = pilz.train(everywhere.job)
    assert (
        pilz.evaluate(everywhere.job).classes[0].metrics.rows
        == model.summary.classes["1"].rows
        == 770
    )  # the latest 800, but for the 30 whose shop their fold knew
    everywhere.warehouse.load("copied", frame)
    assert (
        pilz.evaluate(everywhere.job, on=everywhere.table("copied")).classes[0].metrics.rows == 770
    )
    assert pilz.explain(everywhere.job).rules[0].lift > 1.5
    assert pilz.monitor(everywhere.job).labelled_rows == 0  # the model itself has seen them all
    assert not pilz.train(everywhere.job, if_better=True).comparison.replaced


def test_several_classes_are_evaluated_in_the_engine(everywhere):
    fresh = tables.flowers(600, seed=3)
    model = pilz.train(tables.flowers(), target="kind", source={"key": "id"}, train={"n_trees": 4})
    everywhere.write(tables.flowers(1), "kind").warehouse.load("fresh", fresh)
    result, scores = (
        pilz.evaluate(everywhere.job, model=model, on=everywhere.table("fresh")),
        model.predict(fresh),
    )
    assert result.confusion == metrics.confusion_matrix(fresh["kind"], scores["predicted"]).tolist()
    assert result.log_loss == pytest.approx(
        metrics.log_loss(fresh["kind"], scores.drop("predicted")), abs=1e-4
    )
    expected = metrics.average_precision_score(fresh["kind"] == "rose", scores["probability_rose"])
    assert result.classes[2].metrics.average_precision == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_scores_reach_a_local_file_exactly(everywhere, churn_model, suffix):
    odd = tables.awkward(300).select(
        "level", "c.d", "weight", "count", moment="probability", clock="score"
    )
    odd = everywhere.warehouse.held(odd)
    if everywhere.warehouse.dialect == "snowflake":  # its stand-in sends a NULL time as 1970
        odd = odd.with_columns(pl.col("moment", "clock").fill_null(strategy="max"))
    frame, file = tables.customers(300).hstack(odd), everywhere.folder / f"scores.{suffix}"
    everywhere.write(frame, score={"output": {"path": str(file)}, "keep": odd.columns})
    pilz.score(everywhere.job, model=churn_model)
    found = (pl.read_csv if suffix == "csv" else pl.read_parquet)(file).sort("id")
    assert found["probability"].to_list() == pytest.approx(
        churn_model.predict(frame)["probability"].to_list(), abs=1e-9
    )
    for column in odd.columns if suffix == "parquet" else ["level"]:
        assert found[column].to_list() == odd[column].to_list()
    assert everywhere.warehouse.tables() == {"data"}


@pytest.mark.parametrize("mode", ["replace", "incremental", "append"])
def test_a_table_that_pilz_did_not_create_is_never_written(everywhere, churn_model, mode):
    everywhere.write(tables.customers(50), score={"mode": mode})
    everywhere.warehouse.load("scores", pl.DataFrame({"id": [1], "probability": [0.5]}))
    for table in ("scores", "data"):
        with pytest.raises(pilz.JobError, match="Pilz did not create it"):
            pilz.score(
                everywhere.job,
                model=churn_model,
                score={"output": {"table": everywhere.table(table)}},
            )
    assert everywhere.read().rows() == [(1, 0.5)] and everywhere.warehouse.tables() == {
        "data",
        "scores",
    }


def test_incremental_scores_what_is_new_or_changed_and_no_other(everywhere, churn_model):
    frame = tables.customers(200)
    everywhere.write(frame, score={"mode": "incremental", "keep": "plan"})

    def scored(rows, **options):
        everywhere.warehouse.load("data", rows)
        return pilz.score(everywhere.job, model=churn_model, **options).totals.rows

    assert scored(frame) == 200
    first = everywhere.read()
    assert scored(frame) == 0 and everywhere.read().equals(first)
    changed = frame.with_columns(
        logins=pl.col("logins") + (pl.col("id") == 7), churned=1 - pl.col("churned")
    )
    later = pl.concat([tables.customers(3, first_id=-3), changed.filter(pl.col("id") != 9)])
    assert scored(later) == 4
    now = everywhere.read()
    assert now["id"].to_list() == list(range(-3, 200))
    assert now.filter(pl.col("scored_at") > first["scored_at"][0])["id"].to_list() == [
        -3,
        -2,
        -1,
        7,
    ]
    assert scored(later, decision={"threshold": 0.2}) == 202
    assert everywhere.read().filter(pl.col("flagged").is_null())["id"].to_list() == [9]
    with pytest.raises(pilz.DataError, match="'-3' is in 2 rows"):
        scored(pl.concat([later, later[:1]]))


def test_append_keeps_a_history_and_replaces_one_batch(everywhere, churn_model):
    frame = tables.customers(900).with_columns(
        day=pl.date(2026, 1, 1) + pl.duration(days=pl.col("id") % 3)
    )
    everywhere.write(frame, score={"mode": "append", "source": {"where": "day = :as_of"}})
    churn_model.save(everywhere.model_file)
    for day in ("2026-01-02", "2026-01-01"):
        pilz.score(everywhere.job, as_of=day)
    before = everywhere.read()
    everywhere.warehouse.load("data", frame.head(600))
    pilz.score(everywhere.job, as_of="2026-01-02")
    after = everywhere.read()
    assert dict(after.group_by("as_of").len().rows()) == {
        date(2026, 1, 1): 300,
        date(2026, 1, 2): 200,
    }
    assert after.filter(as_of=date(2026, 1, 1)).equals(before.filter(as_of=date(2026, 1, 1)))
    assert [(run.status, run.rows) for run in pilz.runs(everywhere.job).runs] == [
        ("succeeded", n) for n in (300, 300, 200)
    ]
    past = pilz.monitor(everywhere.job, as_of="2026-01-01")
    assert (past.rows, past.labelled_rows, past.alerts) == (300, 200, [])
    with pytest.raises(pilz.JobError, match="history by batch"):
        pilz.score(everywhere.job, as_of="2026-01-01", score={"mode": "replace"})


def test_bad_rows_are_refused_before_any_write(everywhere, churn_model):
    frame = tables.customers(100)
    churn_model.save(everywhere.write(frame).model_file)
    pilz.score(everywhere.job)
    before = everywhere.read()
    faults = {
        "lacks 'logins'": frame.drop("logins"),
        "'logins' holds .* trained on numbers": frame.with_columns(logins=pl.lit("many")),
        "NULL in 1 rows": frame.with_columns(pl.col("id").replace(5, None)),
        "'id' repeats: '6' is in 2 rows": frame.with_columns(pl.col("id").replace(5, 6)),
        "has no rows": frame.clear(),
    }
    for message, rows in faults.items():
        everywhere.warehouse.load("data", rows)
        with pytest.raises(pilz.DataError, match=message):
            pilz.score(everywhere.job)
    assert everywhere.read().equals(before)
    runs = pilz.runs(everywhere.job).runs
    assert [run.status for run in runs] == ["succeeded"] + ["failed"] * 5 and "has no rows" in runs[
        -1
    ].error
    assert (
        pilz.score(everywhere.job, score={"allow_empty": True}).totals.rows
        == len(everywhere.read())
        == 0
    )


def test_a_statement_that_fails_midway_leaves_the_scores_and_no_scratch_table(
    everywhere, churn_model
):
    churn_model.save(everywhere.write(tables.customers(100)).model_file)
    pilz.score(everywhere.job)
    before, there = everywhere.read(), everywhere.warehouse.tables()
    query = f"SELECT *, CAST(plan AS INT) AS broken FROM {everywhere.table('data')}"
    is_invalid_query = everywhere.warehouse.dialect == "bigquery"  # which is all that it says
    with pytest.raises(pilz.JobError if is_invalid_query else pilz.DataError):
        pilz.score(everywhere.job, score={"source": {"query": query}, "keep": "broken"})
    assert everywhere.read().equals(before) and everywhere.warehouse.tables() == there


def test_quoted_names_and_views(everywhere, churn_model):
    mark = "`" if everywhere.warehouse.dialect in ("spark", "bigquery") else '"'
    view, output = (everywhere.table(f"{mark}{name}{mark}") for name in ("Order", "Select"))
    everywhere.write(
        tables.customers(400), source={"table": view}, score={"output": {"table": output}}
    )
    everywhere.warehouse.query(
        f"CREATE VIEW {view} AS SELECT * FROM {everywhere.table('data')} WHERE id < 300"
    )
    assert pilz.train(everywhere.job).summary.rows == pilz.score(everywhere.job).totals.rows == 300
    assert len(everywhere.warehouse.query(f"SELECT * FROM {output}")) == 300


def test_a_missing_table_is_named(everywhere):
    with pytest.raises(pilz.JobError, match=r"(?i)nowhere"):
        pilz.train(
            everywhere.write(tables.customers(5), source={"table": everywhere.table("nowhere")}).job
        )
