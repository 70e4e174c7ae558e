"""A job learns from its rows' own history, and from rare kinds of event."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
import sqlglot
from sklearn.metrics import roc_auc_score

import pilz
from tests.codegen.test_dialects import RENDERED
from tests.support.cards import HISTORY, payments
from tests.support.jobs import Project, assert_same_scores

ROWS, IS_LATER = payments(6000), pl.col("ts") >= datetime(2024, 6, 1)
EARLIER, LATER = "ts < DATE '2024-06-01'", {"where": "ts >= DATE '2024-06-01'"}
FRAUD = {"column": "fraud", "delay": "7 days"}


def written(project, rows=ROWS, target=FRAUD, history=HISTORY, **sections):
    source = {"where": EARLIER, "as_of": "2024-06-01"}
    sections = {"features": {"history": history}, "score": {"source": LATER}} | sections
    return project.write(rows, target, source=source, **sections)


@pytest.fixture(scope="module")
def cards(tmp_path_factory):
    """Trained on the default settings, and scored."""
    project = written(Project(tmp_path_factory.mktemp("cards")), train={"n_trees": 3000})
    model = pilz.train(project.job)
    pilz.score(project.job)
    return project, model, project.read().select("id", "probability")


def test_it_learns_what_only_the_history_shows(cards):
    _, model, scores = cards
    auc = roc_auc_score(ROWS.filter(IS_LATER)["fraud"], scores["probability"])
    assert auc > 0.92 and model.summary.classes["1"].roc_auc < auc + 0.03
    used = model.summary.importances
    assert any(name.startswith("amount as a multiple of the mean of this card") for name in used)
    assert any(name.startswith("rate of fraud of this merchant") for name in used)
    assert not {"card_id", "merchant_id"} & set(used)


def test_no_later_row_and_no_open_label_changes_a_score(cards):
    project, _, scores = cards
    moment = datetime(2024, 6, 20)
    is_open, is_future = pl.col("ts") > moment - timedelta(7), pl.col("ts") > moment
    changed = ROWS.with_columns(
        fraud=pl.when(is_open).then(1 - pl.col("fraud")).otherwise("fraud"),
        amount=pl.when(is_future).then(1e6).otherwise("amount"),
    )
    project.warehouse.load("changed", changed)
    pilz.score(project.job, source={"table": "changed"}, force=True)
    count = len(ROWS.filter(IS_LATER, ~is_future))
    assert project.read()["probability"].head(count).equals(scores["probability"].head(count))
    assert not project.read()["probability"].equals(scores["probability"])


def test_a_batch_in_another_table_sees_the_source_and_itself(cards):
    project, _, scores = cards
    is_new = pl.col("ts") >= ROWS["ts"].max() - timedelta(5)
    project.warehouse.load("old", ROWS.filter(~is_new))
    project.warehouse.load("new", ROWS.filter(is_new).drop("fraud"))
    expected = scores.tail(len(ROWS.filter(is_new)))
    options = {"source": {"table": "old"}, "score": {"source": {"table": "new"}}}
    pilz.score(project.job, **options)
    assert_same_scores(project.read(), expected)
    for sql in (
        pilz.export(project.job, **options).sql,
        pilz.export(project.job, table="new", source={"table": "old"}).sql,
    ):
        assert_same_scores(project.warehouse.query(sql).sort("id"), expected)


@pytest.mark.servers
def test_the_other_commands(cards, tmp_path):
    project, _, scores = cards
    found = pilz.evaluate(project.job, where=LATER["where"], source={"as_of": "2025-01-01"})
    auc = roc_auc_score(ROWS.filter(IS_LATER)["fraud"], scores["probability"])
    assert found.classes[0].metrics.roc_auc == pytest.approx(auc, abs=0.003)
    project.warehouse.load("first", ROWS.filter(~IS_LATER))
    project.warehouse.load("second", ROWS.filter(IS_LATER))
    apart = pilz.evaluate(
        project.job, on="second", source={"table": "first", "as_of": "2025-01-01"}
    )
    assert apart.classes[0].metrics.roc_auc == pytest.approx(auc, abs=0.003)
    assert "history of card_id" in {each.table for each in pilz.features(project.job).features}
    assert "of this card" in pilz.report(project.job, tmp_path / "r.html").path.read_text()
    assert pilz.export(project.job, format="dbt", table="data").sql.count('ref("data")') > 1
    with pytest.raises(pilz.PilzError, match=r"features\.history has no such entry"):
        pilz.score(project.job, features={"history": ["device"]})


@pytest.mark.parametrize("dialect", RENDERED)
def test_rendered_sql_parses(cards, dialect):
    sql = pilz.export(cards[0].job, dialect, ignore_limits=True).sql
    assert sqlglot.parse_one(sql, dialect).find(sqlglot.exp.Window)


def test_every_engine_scores_as_its_export_does(everywhere):
    project = written(everywhere, payments(1500), history=["card_id"], train={"n_trees": 4})
    assert any("this card" in name for name in pilz.train(project.job).summary.importances)
    pilz.score(project.job)
    exported = project.warehouse.query(pilz.export(project.job).sql).rename(str.lower).sort("id")
    assert_same_scores(exported, project.read().rename(str.lower).sort("id").select("probability"))


def test_without_a_delay_no_label_is_used_and_training_says_so():
    with pytest.warns(pilz.PilzWarning, match="earlier labels.*target.delay"):
        model = pilz.train(ROWS.head(2000), target="fraud", features={"history": "merchant_id"})
    assert not any(table.label_columns for table in model.stored.related.tables)


def test_no_label_is_used_if_its_delay_counts_from_a_later_date():
    rows = ROWS.head(2000).with_columns(visit=pl.col("ts") + timedelta(50))
    features = {"history": "merchant_id", "cutoff": "ts"}
    with pytest.warns(pilz.PilzWarning, match="earlier labels.*not the cutoff"):
        model = pilz.train(rows, target=FRAUD, features=features, holdout={"time": "visit"})
    assert not any(table.label_columns for table in model.stored.related.tables)


def test_a_batch_without_its_history_is_stopped(cards):
    project = cards[0]
    project.warehouse.load("recent", ROWS.tail(400))
    with pytest.raises(pilz.PilzError, match=r"spans 1\d days, against 15\d"):
        pilz.score(project.job, source={"table": "recent"})
    project.warehouse.load("renamed", ROWS.tail(400).with_columns(pl.col("card_id") + 9999))
    with pytest.raises(pilz.PilzError, match="has rows for only 0 of"):
        pilz.score(project.job, score={"source": {"table": "renamed"}})


def test_a_column_that_repeats_the_label_gives_no_history_either():
    rows = ROWS.head(2000).with_columns(refunded=pl.col("fraud") * pl.col("amount"))
    model = pilz.train(rows, target="fraud", features={"history": ["merchant_id", "card_id"]})
    assert model.stored.related.names and "refunded" not in str(model.stored.related.names)


@pytest.mark.parametrize(
    ("rows", "history", "message"),
    [
        (ROWS, ["crad_id"], "features.history names 'crad_id'.*card_id"),
        (ROWS, ["fraud"], "names the target"),
        (ROWS, ["id"], "next to no row has an earlier one"),
        (ROWS, ["card_id", "card_id"], "once"),
        (ROWS.drop("ts"), ["card_id"], "need a cutoff"),
    ],
)
def test_bad_input_names_its_cause(rows, history, message):
    with pytest.raises(pilz.PilzError, match=message) as error:
        pilz.train(rows.head(1000), target="fraud", features={"history": history})
    assert error.value.exit_code == 2


def test_init_proposes_it(tmp_path):
    ROWS.write_parquet(file := tmp_path / "payments.parquet")
    text = pilz.init(str(file), target="fraud", out=tmp_path / "job.yaml").path.read_text()
    assert '#   history: ["card_id", "merchant_id"]' in text


def visits(people, seed=0):
    """200 kinds of page, of which two rare ones go with leaving, as an offer once did."""
    rng = np.random.default_rng(seed)
    left = rng.random(people) < 0.25
    shares = 1 / np.arange(3, 201)
    pages = rng.choice(198, people * 30, p=shares / shares.sum())
    events = [(who % people, f"page{page}") for who, page in enumerate(pages)]
    for page in ("cancel", "export"):
        seen = rng.random(people) < np.where(left, 0.5, 0.04)
        events += [(who, page) for who in np.flatnonzero(seen)]
    events += [(who, "old offer") for who in np.flatnonzero(left)[::3] if who % 8 < 3]
    events += [(who, "old offer") for who in range(0, people, 80)]
    start = date(2024, 1, 1)
    month = [start + timedelta(30 * (who % 8 + 1)) for who in range(people)]
    rows = [(w, p, month[w] - timedelta(int(rng.integers(1, 30)))) for w, p in events]
    return (
        pl.DataFrame({"id": range(people), "month": month, "left": left}),
        pl.DataFrame(rows, ["id", "page", "day"], orient="row"),
    )


def from_events(rows, events, target, join, time, cutoff):
    related = [{"table": events, "name": "events", "join": join, "time": time}]
    features = {"related": related, "cutoff": cutoff}
    return pilz.train(rows, target=target, source={"key": "id"}, features=features)


def test_two_telling_kinds_are_found_among_two_hundred():
    model = from_events(*visits(2000), "left", "id", "day", "month")
    [table] = model.stored.related.tables
    levels = {f.of.measure.level for f in table.features if f.of.measure} - {None}
    assert {"cancel", "export"} <= levels <= {"cancel", "export", *(f"page{n}" for n in range(4))}
    assert model.summary.classes["true"].roc_auc > 0.8 and not table.is_running


def test_an_entity_with_very_many_events_is_not_joined_to_them():
    rows = ROWS.head(3000).with_columns(shop_id=pl.col("merchant_id") // 30)
    rows = rows.with_columns(fraud=((pl.col("ts").dt.day() % 10 < 5) ^ (pl.col("id") % 9 == 0)))
    events = ROWS.filter(pl.col("ts").dt.day() % 10 < 5).select("ts", shop_id=pl.col("id") % 2)
    model = from_events(
        rows.select("id", "ts", "shop_id", "fraud"), events, "fraud", "shop_id", "ts", "ts"
    )
    assert model.stored.related.tables[0].is_running


def test_the_lines_of_an_invoice_are_one_occasion():
    rng = np.random.default_rng(0)
    gaps, cutoff = rng.integers(5, 40, 600), date(2024, 12, 1)
    lines = [
        (who, cutoff - timedelta(int(300 - step * gap)))
        for who, gap in enumerate(gaps)
        for step in range(int(rng.integers(3, 8)))
        for _ in range(rng.integers(1, 12))
    ]
    rows = pl.DataFrame(
        {"id": range(600), "day": cutoff, "slow": gaps + rng.normal(0, 6, 600) > 22}
    )
    events = pl.DataFrame(lines, ["id", "at"], orient="row")
    used = from_events(rows, events, "slow", "id", "at", "day").summary.importances
    assert "mean days between occasions of events" in list(used)[:2]
