"""Every command knows the question."""

import re
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import pilz
from pilz.workflows.questions import labelling
from tests.support.jobs import Project, assert_same_scores
from tests.support.questions import AS_OF, by_hand, lapse, raw_shop

PEOPLE, ORDERS = raw_shop(700)
SENTENCE = (
    "Which data with orders in the last 45 days will have no orders in the next 30 days, "
    "counting only those where status = 'ok'?"
)
DECISION = {"cost": {"false_positive": 5, "false_negative": "0.2 * at_stake"}, "capacity": 40}


def asked(project, target=(), **sections):
    project.warehouse.load("orders", ORDERS)
    question = lapse(
        project.table("orders"), every="monday", at_stake="sum(amount * 2)", since="joined"
    )
    question["events"]["where"] = "status = 'ok'"
    related = [
        {"table": project.table("orders"), "join": {"customer_id": "id"}, "time": "ordered_at"}
    ]
    sections = {"features": {"keep": "plan", "related": related}, "decision": DECISION} | sections
    return project.write(PEOPLE, question | dict(target), source={"as_of": str(AS_OF)}, **sections)


def truth(day):
    cutoff = datetime.combine(day, datetime.min.time())
    events = ORDERS.filter(status="ok").select("customer_id", "ordered_at", "amount").rows()
    before, after = by_hand(events, cutoff, cutoff - timedelta(45), cutoff + timedelta(30))
    rows = [(who, 2 * sum(values), who not in after) for who, values in sorted(before.items())]
    return pl.DataFrame(rows, ["id", "at_stake", "label"], orient="row")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Trained on the default settings."""
    project = asked(Project(tmp_path_factory.mktemp("shop")), train={"n_trees": 3000})
    return project, pilz.train(project.job, log_sql=project.folder / "log.sql")


def test_training_only_reads_and_uses_none_of_todays_values(shop):
    project, model = shop
    starts = set(re.findall(r"\n\n([A-Z]+)", (project.folder / "log.sql").read_text()))
    assert starts == {"ATTACH", "DESCRIBE", "SELECT", "SET", "USE", "WITH"}
    assert model.summary.question == SENTENCE and model.stored.question.unused == (
        "state",
        "left_on",
    )
    assert any("other orders" in name for name in model.summary.importances)
    assert max(model.stored.question.cutoffs) + timedelta(30) <= AS_OF
    assert np.diff(model.stored.question.cutoffs).min() == timedelta(14)


def test_the_list_is_of_those_who_qualify_and_is_as_good_as_printed(shop):
    project, model = shop
    found = []
    for day in (AS_OF, AS_OF + timedelta(35)):
        assert pilz.score(project.job, as_of=day).totals.flagged <= 40
        scores, expected = project.read(), truth(day)
        assert scores.select("id", "at_stake").equals(expected.select("id", "at_stake"))
        found.append(scores.with_columns(expected["label"]))
    scores, printed = pl.concat(found), model.summary.classes["1"]
    assert roc_auc_score(scores["label"], scores["probability"]) > max(printed.roc_auc - 0.05, 0.75)
    assert scores["probability"].mean() == pytest.approx(scores["label"].mean(), rel=0.15)


@pytest.mark.servers
def test_measuring_makes_its_own_labels(shop, tmp_path):
    project, model = shop
    then = pilz.evaluate(project.job, evaluate={"source": {"as_of": AS_OF}})
    assert then.classes[0].metrics.roc_auc == pytest.approx(
        model.summary.classes["1"].roc_auc, abs=2e-3
    )
    assert then.operating_point.batch.rows == len(truth(max(model.stored.question.cutoffs)))
    assert then.operating_point.batch.flagged <= 40
    later = pilz.evaluate(project.job, where=f"cutoff >= DATE '{AS_OF}'")
    assert later.basis == "rows that the model never saw"
    days = [date.fromisoformat(period.name) for period in later.periods]
    assert later.classes[0].metrics.positives == sum(truth(day)["label"].sum() for day in days)
    assert pilz.monitor(project.job, as_of=AS_OF).labelled_rows == len(truth(AS_OF))
    assert pilz.monitor(project.job, as_of="2025-02-17").labelled_rows == 0
    assert (
        SENTENCE.replace("'", "&#39;")
        in pilz.report(project.job, tmp_path / "r.html").path.read_text()
    )


@pytest.mark.servers
def test_tuning_comparing_and_replaying(project):
    first = pilz.train(asked(project).job)
    tuned = pilz.tune(project.job)
    assert tuned.id != first.id and tuned.summary.question == SENTENCE
    assert pilz.compare(project.job, first.id, tuned.id).rows > 500
    assert pilz.train(project.job, if_better=True, source={"as_of": "2025-02-03"}).comparison
    periods = pilz.backtest(project.job, periods=2).periods
    assert len(periods) == 2 and all(0 < each.flagged <= 40 * 4 for each in periods)


def test_every_engine_scores_as_its_export_does(everywhere):
    project = asked(everywhere, train={"n_trees": 4}, score={"mode": "append"})
    assert pilz.train(project.job).summary.classes["1"].roc_auc > 0.65
    pilz.score(project.job, as_of=AS_OF)
    scores = project.read().rename(str.lower).sort("id")
    assert scores["id"].to_list() == truth(AS_OF)["id"].to_list()
    sql = pilz.export(project.job, score={"source": {"as_of": AS_OF}}).sql
    exported = project.warehouse.query(sql).rename(str.lower).sort("id")
    assert_same_scores(exported, scores.select("probability", "expected_saving"))
    assert pilz.monitor(project.job, as_of=AS_OF).labelled_rows == len(scores)


def test_the_export_asks_about_the_day_on_which_it_runs(shop):
    sql = pilz.export(shop[0].job, format="dbt", table="customers").sql
    assert "CURRENT_DATE" in sql and 'ref("customers")' in sql and '"orders") }}' in sql
    assert str(AS_OF) not in sql


def test_an_event_that_happens_once(project):
    target = {
        "predict": "any",
        "events": {"time": "left_on"},
        "within": "30 days",
        "since": "joined",
    }
    project.warehouse.load("orders", ORDERS)
    related = [
        {"table": project.table("orders"), "join": {"customer_id": "id"}, "time": "ordered_at"}
    ]
    model = pilz.train(project.write(PEOPLE, target, features={"related": related}).job)
    assert 0.6 < model.summary.classes["1"].roc_auc < 0.95
    pilz.score(project.job, as_of="2024-06-01")
    day = date(2024, 6, 1)
    waiting = PEOPLE.filter(pl.col("joined") <= day, ~(pl.col("left_on") <= day).fill_null(False))
    assert project.read()["id"].equals(waiting["id"])


def test_one_cutoff_for_each_row(project):
    project.warehouse.load("orders", ORDERS)
    target = lapse(project.table("orders"), predict="count >= 2", within="14 days", active=None)
    features = {"cutoff": "joined + 6", "exclude": ["state", "left_on"]}
    model = pilz.train(project.write(PEOPLE, target, features=features).job)
    assert model.summary.rows == len(PEOPLE) and "plan" in model.summary.importances
    pilz.score(project.job, as_of="2024-06-01")
    is_open = pl.col("joined").is_between(date(2024, 5, 13), date(2024, 5, 26))
    assert project.read()["id"].equals(PEOPLE.filter(is_open)["id"])
    assert pilz.monitor(project.job, as_of="2024-06-01").labelled_rows == 0  # it trained on them
    pilz.train(project.job, source={"as_of": "2024-05-15"})
    assert pilz.monitor(project.job, as_of="2024-06-01").labelled_rows == len(project.read())


def test_a_large_source_is_sampled_and_its_figures_are_of_the_whole(project, monkeypatch):
    monkeypatch.setattr(labelling, "_ENOUGH_ROWS", 1500)
    monkeypatch.setattr(labelling, "_ENOUGH_RARE", 100)
    model = pilz.train(asked(project).job)
    assert model.stored.question.one_in > 1
    batch = pilz.evaluate(project.job).operating_point.batch.rows
    assert batch == pytest.approx(len(truth(max(model.stored.question.cutoffs))), rel=0.2)


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ({"within": "200 days"}, "cover only 335 days"),
        ({"predict": "count >= 500"}, "always the same: no"),
        ({"since": "DATE '2030-01-01'"}, "No row qualifies"),
        ({"since": "plan"}, "target.since is 'plan', which holds VARCHAR"),
        ({"predict": "sum(amont) > 1"}, "Did you mean 'amount'"),
        ({"predict": "sum(status) > 1"}, "not a number"),
        ({"predict": "most"}, "none of any, none"),
        ({"every": "3 hours"}, "whole days"),
        ({"within": None}, "needs `within`"),
        ({"column": "plan"}, "either `column`, or a question"),
    ],
)
def test_bad_input(project, target, cause):
    with pytest.raises(pilz.PilzError, match=cause) as raised:
        pilz.train(asked(project, target).job)
    assert raised.value.exit_code == 2


def test_a_model_answers_only_its_own_question(shop):
    with pytest.raises(pilz.JobError, match="within is '60 days', but the model was trained"):
        pilz.score(shop[0].job, target={"within": "60 days"})
    with pytest.raises(pilz.JobError, match="join is 'amount'"):
        pilz.score(shop[0].job, overrides={"target.events.join": {"amount": "id"}})
    with pytest.raises(pilz.DataError, match="No row qualifies on 2026-01-01"):
        pilz.score(shop[0].job, as_of="2026-01-01")


@pytest.mark.parametrize(
    ("events", "predict", "key", "value"),
    [
        ("orders", "none", "active", "90 days"),
        ("orders", "any", "since", "joined"),
        ("left_on", "any", "since", "joined"),
    ],
)
@pytest.mark.servers
def test_init_drafts_the_job(tmp_path, events, predict, key, value):
    warehouse = Project(tmp_path).warehouse
    people = PEOPLE.rename({"id": "customer_id"})
    tables = {"customers": people, "orders": ORDERS, "tiers": people.select("customer_id", "plan")}
    tables |= {"returns": ORDERS.filter(status="back"), "rates": pl.DataFrame({"rate": [1.5]})}
    for name, frame in tables.items():
        warehouse.load(name, frame)
    events = warehouse.qualified(events) if events in tables else events
    question = {"events": events, "predict": predict, "within": "30 days"}
    found = pilz.init(
        warehouse.url, table=warehouse.qualified("customers"), out=tmp_path / "j.yaml", **question
    )
    assert {each.title for each in (found.events, *found.related) if each.table} == {
        "orders",
        "returns",
    }
    assert [each.title for each in found.joinable] == ["tiers"] and "state" in found.columns
    assert f"  {key}: {value}\n" in found.path.read_text()
    assert pilz.train(found.path, train={"n_trees": 4}).summary.rows == found.rows


@pytest.mark.servers
def test_dated_events_that_end_yesterday_are_scored_as_of_then(project):
    dated = ORDERS.with_columns(pl.col("ordered_at").dt.date())
    asked(project).warehouse.load("orders", dated)
    pilz.train(project.job)
    assert pilz.score(project.job, as_of="2024-12-01").events_until == date(2024, 12, 1)
    complete = project.read()["probability"]
    project.warehouse.load("orders", dated.filter(pl.col("ordered_at") < AS_OF))
    assert pilz.score(project.job, as_of=AS_OF).events_until == date(2024, 12, 1)
    assert project.read()["probability"].equals(complete)
    assert "CURRENT_DATE AS DATE) AS TIMESTAMP) - INTERVAL '86400'" in pilz.export(project.job).sql


def test_no_event_before_any_cutoff_and_an_overwritten_status():
    status = pl.when(pl.col("id").is_in(ORDERS["customer_id"].implode()) & (pl.col("id") % 4 > 0))
    people = PEOPLE.select(
        "id", "joined", "plan", stage=status.then(pl.lit("buyer")).otherwise(pl.lit("new"))
    )
    target = lapse(
        ORDERS.filter(pl.col("customer_id") % 4 > 0), predict="any", active=None, within=7
    )
    model = pilz.train(
        people, source={"key": "id"}, target=target, features={"cutoff": "joined - 1"}
    )
    assert "plan" in model.summary.importances and "stage" in model.summary.left_out


def test_todays_values_stay_out_by_every_route(project):
    asked(project).warehouse.load("profile", PEOPLE.select("id", "state", tier="plan"))
    related = [
        {"table": project.table("profile"), "join": "id"},
        {"table": project.table("data"), "join": "id", "time": "joined"},
    ]
    model = pilz.train(project.job, features={"related": related, "keep": "tier of profile"})
    assert {"state of profile", "state of data"} <= model.summary.left_out.keys()
    assert "tier of profile" not in model.summary.left_out


def test_a_gap_in_the_events_makes_no_labels():
    people, orders = raw_shop(500)
    gap = pl.col("ordered_at").is_between(datetime(2024, 6, 1), datetime(2024, 7, 10))
    unmarked = pl.when(pl.col("ordered_at") < datetime(2025, 1, 1)).then("status")
    target = lapse(orders.filter(~gap).with_columns(status=unmarked), every="monday")
    target["events"]["where"] = "status = 'ok'"
    found = pilz.labels(people, source={"key": "id"}, target=target)
    assert found.known_until == datetime(2025, 1, 1)
    assert max(each.rate for each in found.cutoffs if each.trains) < 0.6
    assert max(each.rate for each in found.cutoffs) == 1


def test_a_large_source_with_an_event_that_happens_once_is_sampled(monkeypatch):
    monkeypatch.setattr(labelling, "_ENOUGH_ROWS", 1000)
    monkeypatch.setattr(labelling, "_ENOUGH_RARE", 50)
    target = {"predict": "any", "events": {"time": "left_on"}, "within": 30, "since": "joined"}
    assert pilz.train(PEOPLE, source={"key": "id"}, target=target).stored.question.one_in > 1
