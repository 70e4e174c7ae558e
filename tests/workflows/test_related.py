"""Every command, on a job that learns from related tables."""

from datetime import date, datetime

import polars as pl
import pytest

import pilz
from pilz.settings.load import load_job
from tests.support import tables
from tests.support.jobs import assert_same_scores, run

ROWS, ORDERS, PEOPLE = tables.shop()
KEY, MONTH = ["customer_id", "month"], pl.col("month")
LAST = date(2024, 12, 1)


def with_events(project, orders=ORDERS, **sections):
    project.warehouse.load("orders", orders)
    project.warehouse.load("people", PEOPLE)
    related = [
        {"table": project.table("orders"), "join": "customer_id", "time": "ordered_at"},
        {"table": project.table("people"), "join": {"id": "customer_id"}},
    ]
    rows = ROWS.drop("row").filter(MONTH < LAST)
    return project.write(rows, **{"key": KEY, "features": {"related": related}} | sections)


def from_frames(orders=ORDERS, **related):
    keys = {"table": orders, "name": "orders", "join": "customer_id", "time": "ordered_at"}
    return {"features": {"related": [keys | related]}, "train": {"n_trees": 10}}


def test_every_command_works_on_every_engine(everywhere):
    project = with_events(everywhere, train={"n_trees": 8})
    log = project.folder / "sent.sql"
    model = pilz.train(project.job, log_sql=log)
    assert model.summary.classes["1"].roc_auc > 0.7 and model.summary.time.column == "month"
    assert log.read_text().count("pilz_before") > 0 and model.rows_fetched < 2.1 * len(ROWS)
    used = pilz.features(project.job, sql=True)
    assert "orders" in used.features[0].name and {"month", "customer_id"}.isdisjoint(
        f.name for f in used.features
    )
    pilz.score(project.job)
    values = project.warehouse.query(used.sql).sort(KEY)
    assert_same_scores(project.read().sort(KEY), model.predict(values))
    project.warehouse.load("later", ROWS.filter(MONTH == LAST))
    later = pilz.evaluate(project.job, on=project.table("later")).classes[0].metrics
    assert later.rows == 500 and later.roc_auc > 0.7


@pytest.mark.servers
def test_the_other_commands(project):
    job = with_events(project, score={"reasons": 1}).job
    model = pilz.train(job)
    assert "orders" in pilz.explain(job).rules[0].words and pilz.monitor(job).alerts == []
    assert pilz.backtest(job, periods=1).periods[0].figures.roc_auc > 0.7
    again = pilz.evaluate(job).classes[0].metrics
    assert again.roc_auc == pytest.approx(model.summary.classes["1"].roc_auc, abs=0.002)
    assert not pilz.train(
        job, if_better=True, train={"learning_rate": 1, "max_depth": 1, "n_dims": 1, "n_trees": 1}
    ).comparison.replaced
    assert pilz.tune(job, base_rate=0.05).stored.related == model.stored.related
    pilz.score(job)
    assert set(project.read()["reason_1"].drop_nulls()) <= set(model.summary.importances)
    assert next(iter(model.summary.importances)) in run("features", job).stdout
    assert len(model.stored.related.names) <= 40


def test_later_events_change_neither_the_model_nor_a_score():
    rows, last = ROWS.filter(date(2024, 9, 1) >= MONTH), pl.col("ordered_at") > datetime(2024, 9, 1)
    changed = ORDERS.with_columns(
        amount=pl.when(last).then(1e9).otherwise("amount"),
        channel=pl.when(last).then(pl.lit("new")).otherwise("channel"),
    )
    versions = [from_frames(o) for o in (ORDERS, changed.reverse(), ORDERS.filter(~last))]
    models = [pilz.train(rows, target="churned", **options) for options in versions]
    scores = [pilz.score(rows, model=models[0], **options).frame for options in versions]
    assert len({model.id for model in models}) == 1 and all(map(scores[0].equals, scores))


def test_without_a_key_scores_keep_the_rows_order():
    options, shuffled = from_frames(), ROWS.sample(fraction=1, shuffle=True, seed=0)
    model = pilz.train(ROWS, target="churned", **options)
    keyed = pilz.score(ROWS, model=model, source={"key": "row"}, **options).frame.sort("row")
    found = pilz.score(shuffled, model=model, **options).frame["probability"]
    assert found.to_list() == keyed["probability"].gather(shuffled["row"]).to_list()


def test_rows_without_a_cutoff_are_scored_as_of_the_batch(project):
    active = {"query": "SELECT id AS customer_id FROM people", "key": "customer_id"}
    job = with_events(project, score={"source": active, "mode": "append"}).job
    pilz.train(job)
    for day in ("2024-10-01", "2024-11-01"):
        assert str(pilz.score(job, as_of=day).events_until) == day
    with pytest.raises(pilz.JobError, match="would get today's rows"):
        pilz.score(job, as_of="2024-10-01")
    sql = pilz.export(job, overrides={"score.source.as_of": "2024-10-01"}).sql
    then = pilz.export(job, table="data", overrides={"score.source": None}).sql
    expected = project.warehouse.query(then).filter(month=date(2024, 10, 1)).sort("customer_id")
    for found in (project.read().filter(as_of=date(2024, 10, 1)), project.warehouse.query(sql)):
        assert_same_scores(found.sort("customer_id"), expected.select("probability"))
    assert pilz.monitor(job, as_of="2024-09-01").rows == 500
    project.warehouse.load("undated", ROWS.drop("month"))
    with pytest.raises(pilz.DataError, match="would give its labels away"):
        pilz.evaluate(job, on="undated")


@pytest.mark.servers
def test_incremental_sees_a_new_event_and_a_window_that_has_moved_on(project):
    active = {"query": "SELECT id AS customer_id FROM people", "key": "customer_id"}
    job = with_events(project, score={"source": active, "mode": "incremental"}).job
    pilz.train(job)
    scored = [pilz.score(job, as_of="2024-12-01").totals.rows for _ in range(2)]
    project.warehouse.query("INSERT INTO orders VALUES (0, 495, '2024-11-30', 5, 'phone')")
    scored += [pilz.score(job, as_of=day).totals.rows for day in ("2024-12-01", "2024-12-20")]
    assert scored[:3] == [500, 0, 1] and scored[3] > 300


def test_a_sample_gets_the_features_of_its_own_rows():
    options = from_frames() | {"train": {"n_trees": 20, "pool_rows": 1500}}
    model = pilz.train(ROWS.filter(MONTH < LAST), target="churned", source={"key": KEY}, **options)
    later = pilz.evaluate(ROWS.filter(MONTH == LAST), model=model, **options).classes[0].metrics
    assert later.roc_auc > 0.65 and later.mean_probability == pytest.approx(
        later.base_rate, rel=0.3
    )


def test_random_labels_are_not_flattered_by_the_choice_among_candidates():
    rows = ROWS.with_columns(pl.col("churned").shuffle(seed=0))
    assert pilz.train(rows, target="churned", **from_frames()).summary.classes["1"].roc_auc < 0.55


def test_an_event_that_gives_the_label_away_is_left_out():
    notices = ROWS.filter(churned=1).select("customer_id", ordered_at=MONTH - pl.duration(days=1))
    model = pilz.train(
        ROWS.with_columns(x=pl.col("row") % 3), target="churned", **from_frames(notices)
    )
    assert "gives the label away" in model.summary.left_out["orders"]
    assert model.summary.classes["1"].roc_auc < 0.8


@pytest.mark.parametrize("kind", ["duckdb", "csv"])
@pytest.mark.servers
def test_init_works_out_the_join_the_time_and_the_cutoff(project, kind):
    url, table, related = with_events(project).warehouse.url, "data", ["orders", "customers"]
    project.warehouse.load("customers", PEOPLE)
    if kind == "csv":
        url, table, *related = (
            project.folder / "rows.csv",
            None,
            *(project.folder / f"{n}.csv" for n in related),
        )
        for frame, file in zip((ROWS, ORDERS, PEOPLE), (url, *related), strict=True):
            frame.write_csv(file)
    job = pilz.init(
        url, "churned", table=table, related=related, out=project.folder / "new.yaml"
    ).path
    features = load_job(job).features
    assert features.cutoff == "month"
    assert [(r.join, r.time) for r in features.related] == [
        ("customer_id", "ordered_at"),
        ({"id": "customer_id"}, None),
    ]
    assert pilz.train(job, train={"n_trees": 8}).summary.classes["1"].roc_auc > 0.7
    assert pilz.score(job).totals.rows >= 3500 and "orders" in pilz.export(job).sql


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        (ROWS, from_frames(ORDERS.with_columns(pl.col("customer_id") + 9000)), "only 0 of 500"),
        (ROWS, from_frames(ORDERS.cast({"customer_id": pl.String})), "holds VARCHAR.*holds BIGINT"),
        (ROWS, from_frames(time=None), "several rows for one 'customer_id'"),
        (ROWS, from_frames(time="amount"), "must hold dates"),
        (ROWS, from_frames(time="orderd_at"), "Did you mean 'ordered_at'"),
        (ROWS, from_frames(windows=["soon"]), "no length of time"),
        (ROWS, from_frames(table="orders"), "is in a database, but these rows are not"),
        (ROWS.drop("month"), from_frames(), "need a cutoff"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause(rows, options, words):
    with pytest.raises((pilz.JobError, pilz.DataError), match=words):
        pilz.train(rows, target="churned", **options)


def test_scoring_refuses_what_would_give_wrong_features():
    model = pilz.train(ROWS, target="churned", **from_frames())
    respelt, moved = ORDERS.with_columns(pl.col("customer_id") + 9000), ["features.cutoff=day"]
    for attempt, words in [
        (lambda: pilz.score(ROWS, model=model), "features.related has none"),
        (lambda: pilz.score(ROWS, model=model, **from_frames(ORDERS.clear())), "has no rows"),
        (lambda: pilz.score(ROWS, model=model, **from_frames(respelt)), "only 0 of 500"),
        (lambda: pilz.score(ROWS, model=model, **from_frames(time="amount")), "trained with"),
        (lambda: pilz.score(ROWS, model=model, overrides=moved, **from_frames()), "trained with"),
        (lambda: model.predict(ROWS), "Use pilz.score"),
        (lambda: model.to_sql("t"), "Use pilz.export"),
    ]:
        with pytest.raises(pilz.PilzError, match=words):
            attempt()


def test_an_event_column_that_gives_away_one_of_several_classes_is_left_out():
    rows = ROWS.with_columns(churned=pl.col("row").hash(1) % 3, x=pl.col("row") % 7)
    notes = rows.select(
        "customer_id", ordered_at=MONTH - pl.duration(days=1), outcome=pl.format("c{}", "churned")
    )
    model = pilz.train(rows, target="churned", **from_frames(notes))
    assert "outcome of orders" in model.summary.left_out
    assert max(each.roc_auc for each in model.summary.classes.values()) < 0.6


def test_an_overwritten_date_and_personal_values_stay_out_of_the_model():
    agents = (
        pl.when(channel="phone").then(pl.lit("ann@example.com")).otherwise(pl.lit("bo@example.com"))
    )
    options = from_frames(ORDERS.with_columns(agent=agents).drop("channel"))
    seen = ORDERS.group_by("customer_id").agg(last_seen=pl.col("ordered_at").max())
    options["features"]["related"].append({"table": seen, "name": "seen", "join": "customer_id"})
    model = pilz.train(ROWS, target="churned", **options)
    assert "after the cutoff" in model.summary.left_out["last_seen of seen"]
    assert "example" not in model.stored.model_dump_json()


def test_a_cutoff_in_the_morning_does_not_see_what_has_only_that_days_date():
    rows = ROWS.with_columns(
        MONTH.cast(pl.Datetime) + pl.duration(hours=9), churned=pl.col("row").hash(1) % 2
    )
    that_day = rows.filter(pl.col("churned") == 1, pl.col("row") % 2 == 0).select(
        "customer_id", ordered_at=MONTH.dt.date()
    )
    assert (
        pilz.train(rows, target="churned", **from_frames(that_day)).summary.classes["1"].roc_auc
        < 0.56
    )


def test_init_joins_on_every_shared_part_of_the_key(tmp_path):
    parts = {"shop": pl.col("customer_id") % 3, "customer_id": pl.col("customer_id") // 3}
    files = tmp_path / "rows.parquet", tmp_path / "orders.parquet"
    for frame, file in zip((ROWS, ORDERS), files, strict=True):
        frame.with_columns(**parts).write_parquet(file)
    made = pilz.init(
        files[0], "churned", key=["shop", *KEY], related=files[1], out=tmp_path / "j.yaml"
    )
    assert set(load_job(made.path).features.related[0].pairs) == {"shop", "customer_id"}


def test_events_weights_directions_and_incremental_scores_work_together(transactional):
    project = with_events(transactional)
    rows = ROWS.drop("row").with_columns(
        w=1 + pl.col("customer_id") % 3, debt=pl.col("customer_id") % 7
    )
    project.warehouse.load("data", rows.filter(MONTH < LAST))
    keys = {"source": {"weight": "w"}, "features": {"monotone": {"debt": "increasing"}}}
    model = pilz.train(project.job, **keys)
    keys["score"] = {"mode": "incremental", "reasons": 1}
    assert pilz.score(project.job, **keys).totals.rows == len(rows) - 500
    project.warehouse.load("data", rows)
    assert [pilz.score(project.job, **keys).totals.rows for _ in range(2)] == [500, 0]
    values = project.warehouse.query(pilz.features(project.job, sql=True, **keys).sql).sort(KEY)
    assert_same_scores(project.read().sort(KEY), model.predict(values))
    low, high = (model.predict(values.with_columns(debt=n))["probability"] for n in (0, 6))
    assert (low <= high).all() and "w" not in model.summary.importances


def test_init_joins_events_whose_column_is_called_id_too(project):
    project.warehouse.load(
        "data", ROWS.filter(MONTH == LAST).drop("row").rename({"customer_id": "id"})
    )
    project.warehouse.load("orders", ORDERS.rename({"customer_id": "id"}))
    options = {"table": "data", "key": "id", "related": "orders", "out": project.job}
    found = pilz.init(
        project.warehouse.url, "churned", overrides=["features.cutoff=month"], **options
    )
    assert found.findings.related[0].join == "id"
