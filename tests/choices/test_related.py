"""Related tables never show a row its future, and lose no more than what would."""

import numpy as np
import polars as pl
import pytest

import pilz
from pilz.settings.load import load_job
from tests.support.tables import labels
from tests.support.worlds import chosen, dates, moments, plain, printed, related, train, with_events

ROWS, EVENTS = with_events()
TARGETS = ROWS.filter(y=1)
AT_CUTOFF = pl.col("day").cast(pl.Datetime)


def test_of_two_dates_the_earlier_is_the_cutoff():
    rows = plain(2000).with_columns(x=0.5 * pl.col("id") % 3, a=ROWS["day"])
    rows = rows.with_columns(b=pl.col("a") + pl.duration(days=40))
    after = rows.filter(y=1).select("id", at=pl.col("a").cast(pl.Datetime) + pl.duration(days=9))
    model = train(rows, features=related(pl.concat([EVENTS.drop("kind"), after[::2], after[::3]])))
    assert chosen(model) == {"the cutoff": "a", "b": "left out"} and printed(model) < 0.58


def test_only_the_kind_of_event_that_leaks_goes(everywhere):
    notices = TARGETS.select("id", at=AT_CUTOFF - pl.duration(minutes=1), kind=pl.lit("cancel"))
    everywhere.warehouse.load("events", pl.concat([EVENTS, notices]))
    job = everywhere.write(ROWS, "y", features=related(everywhere.table("events"))).job
    model = pilz.train(job)
    assert list(model.summary.left_out) == ["events with kind cancel"]
    pilz.score(job)
    with_notices = everywhere.read()["probability"]
    everywhere.warehouse.load("events", EVENTS)
    pilz.score(job)
    assert with_notices.equals(everywhere.read()["probability"])
    assert 0.7 < printed(model) < printed(pilz.train(job)) + 0.03


def test_a_rare_kind_among_many_is_found_too():
    events = EVENTS.with_columns(kind=pl.format("k{}", pl.int_range(pl.len()) % 20))
    notices = TARGETS.select("id", at=AT_CUTOFF - pl.duration(minutes=1), kind=pl.lit("cancel"))
    model = train(ROWS, features=related(pl.concat([events, notices])))
    assert list(model.summary.left_out) == ["events with kind cancel"] and printed(model) > 0.7


def test_an_overwritten_status_goes_as_a_column():
    last = ROWS.select("id", at=AT_CUTOFF - pl.duration(minutes=1), kind=pl.lit("buy"), y="y")
    status = pl.when(y=1).then(pl.lit("refunded")).otherwise(pl.lit("open"))
    events = pl.concat([EVENTS.with_columns(y=pl.lit(0, pl.Int64)), last])
    events = events.with_columns(status=status).drop("y")
    model = train(ROWS, features=related(events))
    assert list(model.summary.left_out) == ["status of events"] and 0.7 < printed(model) < 0.85


def test_an_event_at_the_very_moment_that_names_the_outcome_is_left_out():
    rows = ROWS.with_columns(
        y=pl.Series(np.random.default_rng(0).choice(["login", "buy", "call"], 2000))
    )
    logged = rows.select("id", at=AT_CUTOFF, kind="y")
    events = pl.concat([EVENTS, logged[20:], logged[::2].with_columns(pl.col("kind").shuffle(0))])
    model = train(rows, features=related(events))
    assert "at the very cutoff" in " ".join(model.remarks) and printed(model) < 0.56
    assert printed(train(rows, features=related(events, at_cutoff=True))) > 0.85


def payments(tmp_path, days):
    """Fraud comes in bursts of ten days on a card, so only labels that are not yet known tell."""
    rng = np.random.default_rng(0)
    card, day = rng.integers(0, 40, 6000), rng.random(6000) * 300
    is_burst = (rng.random((40, 30)) < 0.08)[card, (day // 10).astype(int)]
    rows = plain(6000).with_columns(card=card, t=days(day), y=is_burst * 1, x=rng.normal(size=6000))
    rows.write_parquet(file := tmp_path / "payments.parquet")
    return file


@pytest.mark.parametrize(
    ("days", "cutoff", "delay", "table"),
    [
        (dates, "t", None, {}),
        (moments, "t - INTERVAL 1 SECOND", "30 days", {}),
        (moments, "t - INTERVAL 1 SECOND", "30 days", {"where": "y = 1"}),
    ],
)
def test_a_tables_own_labels_count_only_once_they_are_final(tmp_path, days, cutoff, delay, table):
    file = payments(tmp_path, days)
    own = {"url": file, "join": "card", "time": "t"} | table
    target = {"column": "y", "delay": delay if delay else None}
    model = train(file, target=target, features={"cutoff": cutoff, "related": [own]})
    assert printed(model) < 0.62 and ("y of payments" in model.summary.left_out) == (not delay)


def test_final_labels_are_learned_from(tmp_path):
    rows = pl.read_parquet(file := payments(tmp_path, moments))
    rows.with_columns(y=labels(-3.0 + 3 * (rows["card"].to_numpy() < 6))).write_parquet(file)
    features = {"related": [{"url": file, "join": "card", "time": "t", "include": "y"}]}
    model = train(file, target={"column": "y", "delay": 30}, features=features)
    assert next(iter(model.summary.importances)).endswith("once final") and printed(model) > 0.75


def test_an_events_number_is_a_number_whatever_it_is_called():
    risk = np.random.default_rng(0).integers(0, 100, 2000)
    rows = ROWS.with_columns(y=labels(-6 + risk / 13))
    for name in ("risk_index", "risk_id"):
        events = EVENTS.with_columns(pl.Series(name, risk[EVENTS["id"]]))
        assert printed(train(rows, features=related(events))) > 0.85


def test_an_events_id_is_a_code_and_its_names_stay_out_of_the_model():
    names = np.array(["Anna Meyer", "Ben Quill", "Carla Vance", "David Ostrow"])
    place = np.arange(len(EVENTS))
    model = train(
        ROWS, features=related(EVENTS.with_columns(shop_id=place % 30, v=names[place % 4]))
    )
    assert chosen(model)["codes of events"] == "shop_id" and "v of events" in model.summary.left_out
    assert "Meyer" not in model.stored.model_dump_json()


def test_evaluate_gives_figures_where_the_folds_read_more_and_the_key_is_gone():
    features = related(EVENTS)
    model = train(ROWS.with_columns(n="id"), "n", features=features, train={"n_trees": 6})
    assert len(model.stored.columns) > len(model.stored.inputs)
    found = pilz.evaluate(ROWS, model=model, features=features)
    assert found.log_loss == pytest.approx(model.summary.log_loss, abs=0.01)


@pytest.mark.parametrize("other", ["copied", "written", "loaded"])
def test_init_takes_the_time_at_which_an_event_was_known(project, other):
    later = pl.col("at") + pl.duration(days=pl.int_range(pl.len()) % 9)
    dated = {
        "copied": pl.col("at").min().over("id") - pl.duration(days=400),
        "written": later,
        "loaded": pl.col("at").max() + pl.duration(seconds=pl.int_range(pl.len())),
    }
    project.warehouse.load("data", ROWS)
    project.warehouse.load("events", EVENTS.select(dated[other].alias("a"), "id", "at"))
    made = pilz.init(project.warehouse.url, "y", table="data", related="events", out=project.job)
    assert load_job(made.path).features.related[0].time == ("a" if other == "written" else "at")
    assert "the time of events" in [choice.subject for choice in made.findings.choices]


def test_init_finds_a_join_of_three_columns(tmp_path):
    number = pl.col("id")
    parts = {"student": number // 3, "module": (number % 3 == 1).cast(int), "term": number % 3 // 2}
    rows = plain(900).with_columns(**parts).drop("id")
    rows.write_csv(tmp_path / "rows.csv")
    rows.select(*parts, early=pl.col("x").shuffle(0)).write_csv(tmp_path / "more.csv")
    made = pilz.init(
        tmp_path / "rows.csv", "y", related=tmp_path / "more.csv", out=tmp_path / "j.yaml"
    )
    assert set(made.findings.related[0].pairs) == set(made.findings.key) == set(parts)


def test_a_kind_of_event_that_only_some_target_rows_have_is_left_out():
    some = TARGETS[::2].select("id", at=AT_CUTOFF, kind=pl.lit("writeoff"))
    model = train(ROWS, features=related(pl.concat([EVENTS, some])))
    assert chosen(model)["events with kind writeoff"] == "left out"
    assert 0.7 < printed(model) < printed(train(ROWS, features=related(EVENTS))) + 0.02


def test_a_status_that_no_target_row_has_is_left_out():
    has_left = (pl.col("y") == 1) | (pl.col("id") % 4 == 0)
    today = ROWS.select("id", state=pl.when(has_left).then(pl.lit("out")).otherwise(pl.lit("in")))
    features = related(EVENTS)
    features["related"].append({"table": today, "name": "members", "join": "id"})
    assert chosen(train(ROWS, features=features))["state of members"] == "left out"
