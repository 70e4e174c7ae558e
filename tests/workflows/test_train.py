import os
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest

import pilz
from tests.support import tables
from tests.support.jobs import run

CUSTOMERS = tables.customers(600)


@pytest.mark.parametrize(
    ("frame", "sections", "message"),
    [
        (CUSTOMERS.with_columns(churned=0), {}, "only one class"),
        (CUSTOMERS, {"target": {"positive": 7}}, "never has that value"),
        (
            CUSTOMERS.with_columns(churned="plan"),
            {"target": {"positive": "premum"}},
            "Did you mean 'premium'",
        ),
        (
            CUSTOMERS.with_columns(pl.col("churned") + 5),
            {},
            "Set target.positive.*the rarer is '6'",
        ),
        (CUSTOMERS.clear(), {}, "no rows"),
        (CUSTOMERS, {"train": {"n_tree": 1}}, "unknown key"),
        (CUSTOMERS.with_columns(churned="price"), {"target": {"kind": "classes"}}, "50"),
        (CUSTOMERS.rename({"churned": "churn"}), {}, "no such column. Did you mean 'churn'"),
        (CUSTOMERS, {"features": {"exclude": "pirce"}}, "features.exclude names 'pirce'"),
        (CUSTOMERS, {"features": {"include": "churned"}}, "which is the target"),
        (CUSTOMERS.select("id", "churned", same=1), {}, "same: it is constant"),
        (CUSTOMERS.with_columns(pl.col("id") // 2), {}, "key 'id' repeats"),
        (CUSTOMERS, {"source": {"where": "nonsense > 1"}}, "nonsense"),
        (
            CUSTOMERS.with_columns(**{f"c{n}": "logins" for n in range(1501)}),
            {},
            "the limit is 1,500",
        ),
    ],
)
def test_bad_input_is_refused_and_the_old_model_stays(trained, frame, sections, message):
    before = trained.model_file.read_bytes()
    trained.write(frame)
    with pytest.raises(pilz.PilzError, match=message) as error:
        pilz.train(trained.job, **sections)
    assert error.value.exit_code == 2 and trained.model_file.read_bytes() == before


def test_null_labels_are_left_out_and_counted(project):
    frame = CUSTOMERS.with_columns(pl.when(pl.col("id") >= 100).then("churned"))
    summary = pilz.train(project.write(frame).job).summary
    assert (summary.rows, summary.unlabelled) == (500, 100)


def test_nested_columns_are_left_out_by_name_and_an_enum_is_learned(project):
    frame = CUSTOMERS.with_columns(tags=pl.concat_list("logins"), place=pl.struct("logins"))
    project.write(frame).warehouse.query(
        "ALTER TABLE data ALTER plan TYPE ENUM('plus', 'basic', 'premium')"
    )
    summary = pilz.train(project.job).summary
    assert "BIGINT[]" in summary.left_out["tags"] and "STRUCT" in summary.left_out["place"]
    assert summary.importances["plan"] > 0
    project.assert_parity(frame)


def test_codes_are_categories_when_the_job_says_so(project):
    frame = pl.DataFrame(
        {"id": range(2000), "zip": [2**60 + n % 20 for n in range(2000)]}
    ).with_columns(churned=pl.col("zip") % 2)
    model = pilz.train(project.write(frame, features={"categorical": "zip"}).job)
    assert model.summary.classes["1"].roc_auc == 1
    project.assert_parity(frame)


def test_training_only_reads(project):
    file = Path(project.write(CUSTOMERS).warehouse.url)
    before = file.read_bytes()
    file.chmod(0o444)
    with duckdb.connect(str(file), read_only=True):
        assert run("train", project.job).returncode == 0
    assert file.read_bytes() == before


@pytest.mark.servers
def test_the_thread_count_does_not_change_the_model(project):
    project.write(tables.customers(300_000), train={"pool_rows": 20_000, "n_trees": 5})
    ids = set()
    for threads in (1, 4):
        with duckdb.connect(project.warehouse.url, config={"threads": threads}) as connection:
            ids.add(pilz.train(project.job, data=connection).id)
    printed = run(
        "train",
        project.job,
        env=os.environ | {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
    ).stdout
    assert len(ids) == 1 and ids.pop() in printed


def test_a_table_name_never_reaches_a_python_variable():
    with duckdb.connect() as connection, pytest.raises(pilz.JobError, match="does not exist"):
        pilz.train(connection, source={"table": "self"}, target="churned")


def test_no_group_is_on_both_sides(project):
    # A shop's rate is its own, so a shop on both sides can be learned by heart.
    shop = np.arange(6000) // 20
    rate = np.random.default_rng(0).normal(0, 2, 300)[shop]
    frame = pl.DataFrame({"id": range(6000), "shop": shop, "site": shop.astype(str)})
    project.write(frame.with_columns(churned=tables.labels(rate)))
    by_group, by_row = (
        pilz.train(project.job, holdout=holdout | {"fraction": 0.4}).summary.classes["1"]
        for holdout in ({"group": "shop"}, {"time": False})
    )
    assert by_group.rows % 20 == 0 and by_group.roc_auc < 0.6 < 0.8 < by_row.roc_auc


def test_a_fraction_with_a_time_is_the_latest_rows_that_folds_test_on(project):
    frame = tables.customers(2000).with_columns(week=pl.col("id") // 100)
    summary = pilz.train(
        project.write(frame, holdout={"time": "week", "fraction": 0.25}).job
    ).summary
    held = summary.classes["1"]
    assert (held.rows, held.positives) == (500, frame.tail(500)["churned"].sum())
    assert summary.rows == 2000 and summary.time.periods[0].name == "15"


def test_if_better_keeps_the_winner_and_every_model_can_be_recalled(project):
    project.write(tables.customers(5000))
    weak, strong = {"features": {"include": "price"}}, {}
    first = pilz.train(project.job, if_better=True, **weak)
    second = pilz.train(project.job, if_better=True, train={"seed": 1}, **strong)
    third = pilz.train(project.job, if_better=True, **weak)
    assert first.comparison is None and second.comparison.replaced and not third.comparison.replaced
    assert pilz.load(project.model_file).id == third.id == second.id
    assert pilz.score(project.job, model_id=first.id).model_id == first.id
    listed = pilz.models(project.job, use=first.id)
    assert listed.current == first.id and [kept.model_id for kept in listed.models] == [
        first.id,
        second.id,
    ]
    with pytest.raises(pilz.JobError, match="no model 0123456789ab"):
        pilz.score(project.job, model_id="0123456789ab")


def test_if_better_gives_no_credit_for_rows_learned_by_heart(project):
    noise = tables.customers(1500).with_columns(churned=pl.col("id") % 2)
    pilz.train(project.write(noise, train={"n_trees": 40, "learning_rate": 1.0}).job)
    contest = pilz.train(project.job, if_better=True, train={"seed": 5}).comparison
    assert min(contest.current_log_loss, contest.new_log_loss) > 0.68


def test_if_better_does_not_undo_a_stated_base_rate(project):
    pilz.train(project.write(tables.customers(3000)).job, train={"n_trees": 4})
    tuned = pilz.tune(project.job, base_rate=0.02)
    assert pilz.train(project.job, if_better=True, train={"n_trees": 4}).id == tuned.id
    pilz.train(project.job, features={"include": "price"})
    pilz.tune(project.job, base_rate=0.02)
    better = pilz.train(project.job, if_better=True)
    assert better.comparison.replaced and better.stored.target.base_rates[1] == 0.02
