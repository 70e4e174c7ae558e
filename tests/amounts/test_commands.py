"""Every command knows an amount."""

import json
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import d2_tweedie_score, mean_absolute_error

import pilz
from tests.support.amounts import policies, with_only
from tests.support.jobs import Project, assert_same_scores, run
from tests.support.questions import AS_OF, by_hand, lapse, raw_shop

DAY = (pl.lit(date(2024, 1, 1)) + pl.duration(days=pl.col("id") % 360)).alias("day")
ROWS = with_only(policies(5000), "cost", "years", DAY)
LATER = with_only(policies(5000, seed=1), "cost", "years", DAY).with_columns(
    pl.col("day") + timedelta(360)
)
COST = {"column": "cost", "exposure": "years"}
PEOPLE, ORDERS = raw_shop(500)


@pytest.fixture(scope="module")
def dated(tmp_path_factory):
    """Trained on the default settings, with forward folds."""
    project = Project(tmp_path_factory.mktemp("amounts"))
    project.write(ROWS, COST, train={"n_trees": 3000}, holdout={"time": "day"})
    project.warehouse.load("later", LATER)
    project.warehouse.load("dearer", LATER.with_columns(pl.col("cost") * 1.6))
    return project, pilz.train(project.job)


@pytest.mark.parametrize("target", [COST, {"column": "margin"}], ids=["cost", "margin"])
def test_every_engine_scores_as_memory_does(everywhere, target):
    rows = with_only(policies(600), target["column"], "years")
    project = everywhere.write(rows, target, score={"range": 0.8}, decision={"capacity": 20})
    expected = pilz.train(project.job).predict(rows, range=0.8)
    pilz.score(project.job)
    for found in (project.read(), project.warehouse.query(pilz.export(project.job).sql)):
        found = found.rename(str.lower).sort("id")
        assert_same_scores(found, expected)
        flagged = found["flagged"].cast(pl.Boolean)
        assert flagged.sum() == 20
        assert found.filter(flagged)["expected"].min() >= found.filter(~flagged)["expected"].max()
    assert pilz.evaluate(project.job).metrics.mean == pytest.approx(rows[target["column"]].mean())
    assert not pilz.monitor(project.job).alerts


def test_a_threshold_flags_by_the_expected_amount_and_contributions_add_up(dated):
    project, _ = dated
    pilz.score(project.job, decision={"threshold": 80}, score={"contributions": True, "reasons": 1})
    scores = project.read()
    assert scores["flagged"].any() and scores["flagged"].equals(scores["expected"] >= 80)
    parts = scores.select(pl.sum_horizontal("baseline", "^contribution_.*$").exp()).to_series()
    np.testing.assert_allclose(parts * ROWS["years"], scores["expected"], rtol=1e-6)
    assert set(scores["reason_1"].drop_nulls()) >= {"age", "power", "region"}


def test_the_figures_are_those_of_scikit_learn(dated):
    project, model = dated
    found = pilz.evaluate(project.job, on="later", by="region", score={"range": 0.9})
    expected, (cost, years) = model.predict(LATER, range=0.9), LATER["cost", "years"]
    rates = cost / years, expected["expected"] / years
    explained = d2_tweedie_score(*rates, sample_weight=years, power=1.5)
    assert found.metrics.deviance_explained == pytest.approx(explained, rel=1e-4)
    error = mean_absolute_error(cost, expected["expected"])
    assert found.metrics.mean_absolute_error == pytest.approx(error, rel=1e-4)
    top = cost.gather(expected["expected"].arg_sort(descending=True)[:500]).sum() / cost.sum()
    assert found.metrics.top_tenth_share == pytest.approx(top, abs=0.005)
    inside = (expected["low"] <= cost) & (cost <= expected["high"])
    assert found.coverage.found == pytest.approx(inside.mean())
    assert {each.name: each.rows for each in found.segments} == dict(
        LATER["region"].value_counts().rows()
    )
    assert sum(each.rows for each in found.periods) == len(LATER) and len(found.periods) > 1


def test_a_rise_in_the_amounts_alerts_and_tuning_follows_it(dated, tmp_path):
    project, model = dated
    assert not pilz.monitor(project.job, score={"source": {"table": "later"}}).alerts
    assert pilz.monitor(project.job, score={"source": {"table": "dearer"}}).alerts
    tuned = pilz.tune(project.job, on="dearer")
    try:
        total = tuned.predict(LATER)["expected"].sum()
        assert total == pytest.approx(1.6 * LATER["cost"].sum(), rel=0.01)
        assert pilz.compare(project.job, model.id, tuned.id).rows > 1000
    finally:
        model.save(project.model_file)


@pytest.mark.servers
def test_the_printed_commands(dated, tmp_path):
    project, _ = dated
    periods = json.loads(run("backtest", project.job, "--periods", 2, "--json").stdout)["periods"]
    assert len(periods) == 2 and all(each["deviance_explained"] > 0.02 for each in periods)
    assert "Constant" in run("evaluate", project.job).stdout
    explained = run("explain", project.job).stdout
    assert "the mean cost is" in explained and "for one unit of years" in explained
    page = pilz.report(project.job, tmp_path / "r.html").path.read_text()
    assert "Deviance explained" in page and "probabilit" not in page and "ROC" not in page


@pytest.mark.parametrize(
    ("change", "sections", "message"),
    [
        ({"cost": float("inf")}, {}, "infinite in 1 row"),
        ({"cost": 5, "years": 0}, {}, "zero or less in 1 row"),
        ({"cost": 0, "years": -1}, {}, "zero or less in 1 row"),
        ({}, {"target": {"column": "region"}}, "an amount is a number"),
        ({}, {"target": {"positive": 1}}, "`positive` is for classes"),
        ({}, {"target": {"base_rate": 0.1}}, "base_rate"),
        ({}, {"decision": {"min_recall": 0.5}}, "min_recall"),
        ({}, {"decision": {"cost": {"false_positive": 1, "false_negative": 2}}}, "cost"),
        ({}, {"train": {"scorecard": True}}, "scorecard"),
        ({}, {"features": {"include": "years"}}, "years"),
        ({}, {"source": {"where": "cost = 0"}}, "nothing to learn"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, sections, message):
    first = {k: pl.when(id=0).then(v).otherwise(k) for k, v in change.items()}
    sections = sections | {"target": COST | sections.get("target", {})}
    with pytest.raises(pilz.PilzError, match=message) as error:
        pilz.train(ROWS.head(500).with_columns(**first), **sections)
    assert error.value.exit_code == 2


def test_classes_have_no_range(project):
    rows = with_only(policies(500), (pl.col("claims") > 0).alias("churned"))
    model = pilz.train(project.write(rows).job)
    with pytest.raises(pilz.PilzError, match="for an amount"):
        model.predict(rows, range=0.8)
    with pytest.raises(pilz.PilzError, match="for an amount"):
        pilz.score(project.job, score={"range": 0.8})


def asked(project, predict, orders=ORDERS, **sections):
    project.warehouse.load("orders", orders)
    target = lapse(project.table("orders"), predict=predict, every="monday")
    return project.write(PEOPLE, target, source={"as_of": str(AS_OF)}, **sections)


@pytest.mark.parametrize(
    ("predict", "tally"), [("count", len), ("sum(amount)", sum), ("mean(amount)", np.mean)]
)
def test_a_question_is_measured_beside_the_last_period(project, predict, tally):
    pilz.train(asked(project, predict).job)
    until = {"source": {"as_of": AS_OF + timedelta(31)}}
    found = pilz.evaluate(project.job, where=f"cutoff = DATE '{AS_OF}'", evaluate=until).metrics
    cutoff = datetime.combine(AS_OF, datetime.min.time())
    events = ORDERS.select("customer_id", "ordered_at", "amount").rows()
    active, after = by_hand(events, cutoff, cutoff - timedelta(45), cutoff + timedelta(30))
    before = by_hand(events, cutoff, cutoff - timedelta(30), cutoff)[0]
    known = [who for who in active if who in after or tally is not np.mean]
    truth = np.array([tally(after.get(who, [])) for who in known])
    assert (found.rows, found.mean) == (len(known), pytest.approx(truth.mean()))
    usual = truth.mean() if tally is np.mean else 0
    last = [tally(before[who]) if who in before else usual for who in known]
    assert found.last_period.mean_absolute_error == pytest.approx(abs(truth - last).mean(), 1e-5)


def test_a_customer_beyond_all_in_training_is_not_capped(everywhere):
    project = asked(everywhere, "sum(amount)", train={"n_trees": 4})
    pilz.train(project.job)
    expected = []
    for times in (1000, 3000):
        project.warehouse.load("orders", ORDERS.with_columns(pl.col("amount") * times))
        pilz.score(project.job, as_of=AS_OF, force=True)
        expected.append(project.read().rename(str.lower)["expected"].max())
    assert expected[1] == pytest.approx(3 * expected[0], rel=0.1)
