import csv
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import pilz
from tests.support import tables

COSTS = {"cost": {"false_positive": 48, "false_negative": 144}}


def test_unseen_and_missing_values_take_the_neutral_branch(project):
    frame = pl.DataFrame(
        {"id": range(400), "x": ["a", "b"] * 200, "n": [1.0, 2.0] * 200, "churned": [0, 1] * 200}
    )
    pilz.train(project.write(frame, features={"include": "x"}).job)
    later = pl.DataFrame(
        {"id": range(5), "x": ["a", "b", "c", "", None], "n": [1.0, 2.0, None, np.nan, None]}
    )
    project.warehouse.load("data", later)
    assert project.assert_parity(later).unseen == {"x": 2}
    assert project.read()["probability"].to_list() == pytest.approx([0, 1, 0.5, 0.5, 0.5], abs=0.05)
    pilz.train(project.write(frame, features={"include": "n"}).job)
    project.warehouse.load("data", later)
    project.assert_parity(later)
    assert project.read()["probability"].to_list() == pytest.approx([0, 1, 0.5, 0.5, 0.5], abs=0.05)


def test_columns_are_matched_as_an_engine_would(trained, churn_model):
    frame = tables.customers(50).with_columns(price=None)
    trained.warehouse.load("data", frame.rename({"logins": "LOGINS"}).cast({"price": pl.String}))
    assert pilz.score(trained.job, force=True).blank == ["price"]
    np.testing.assert_allclose(
        trained.read()["probability"], churn_model.predict(frame)["probability"], atol=1e-9
    )


def test_costs_give_the_threshold_and_the_saving(trained):
    result, scores = pilz.score(trained.job, decision=COSTS, score={"keep": "plan"}), trained.read()
    assert scores.columns == [
        "id",
        "plan",
        "probability",
        "score",
        "flagged",
        "expected_saving",
        "model_id",
        "scored_at",
    ]
    p = scores["probability"]
    assert result.threshold == 0.25 and scores["flagged"].equals(p >= 0.25, check_names=False)
    np.testing.assert_allclose(scores["expected_saving"], p * 144 - (1 - p) * 48)


def test_capacity_flags_exactly_that_many_and_reports_the_tie(trained):
    frame = pl.concat([tables.customers(1).drop("id")] * 30).with_columns(
        id=pl.int_range(30, 0, -1)
    )
    trained.warehouse.load("data", frame)
    totals = pilz.score(trained.job, decision={"capacity": 7}).totals
    assert (totals.flagged, totals.tie_at_cut) == (7, 30)
    assert (
        trained.read().filter("flagged")["id"].to_list()
        == trained.read()["rank"][:7].to_list()
        == list(range(1, 8))
    )
    pilz.score(trained.job, decision={"capacity": 7}, source={"key": None}, score={"keep": "id"})
    assert trained.read().filter("flagged")["id"].to_list() == list(range(24, 31))


@pytest.mark.parametrize("capacity", [40, 900])
def test_cost_and_capacity_flag_the_fewer(trained, capacity):
    totals = pilz.score(trained.job, decision=COSTS | {"capacity": capacity}).totals
    assert 40 < totals.wanted == (trained.read()["probability"] >= 0.25).sum() < 900
    assert totals.flagged == trained.read()["flagged"].sum() == min(totals.wanted, capacity)


def test_a_row_without_a_cost_is_refused(trained):
    with pytest.raises(pilz.DataError, match=r"decision\.cost is NULL"):
        pilz.score(trained.job, decision={"cost": {"false_positive": 1, "false_negative": "age"}})


def test_a_changed_cost_or_kept_column_or_model_is_scored_again(trained):
    frame = tables.customers(100).with_columns(value=50.0, note=pl.lit("a"))
    options = {
        "decision": {"cost": {"false_positive": 5, "false_negative": "value"}},
        "score": {"mode": "incremental", "keep": "note"},
    }
    counts = []
    for change in (
        {},
        {"value": pl.col("value") + (pl.col("id") < 3)},
        {"note": pl.when(pl.col("id") > 0).then("note")},
    ):
        trained.warehouse.load("data", frame := frame.with_columns(**change))
        counts.append(pilz.score(trained.job, **options).totals.rows)
    pilz.tune(trained.job, base_rate=0.05)
    assert [*counts, pilz.score(trained.job, **options).totals.rows] == [100, 3, 1, 100]


def test_contributions_sum_to_the_log_odds(trained):
    pilz.score(trained.job, score={"contributions": True, "reasons": 6})
    scores = trained.read()
    total = scores.select(pl.sum_horizontal("baseline", "^contribution_.*$")).to_series()
    np.testing.assert_allclose(1 / (1 + np.exp(-total)), scores["probability"], atol=1e-9)
    assert scores.sort("probability")["reason_1"][-1] == "logins" and scores[
        "reason_6"
    ].null_count() == len(scores)


def test_reasons_explain_the_predicted_class(project):
    pilz.train(project.write(tables.flowers(), "kind").job)
    pilz.score(project.job, score={"reasons": 1, "contributions": True})
    scores = project.read()
    assert scores["predicted"].n_unique() == 3
    log_odds = pilz.load(project.model_file).stored.predictor.log_odds(tables.flowers().to_dict())
    length, width = scores["contribution_length"], scores["contribution_width"]
    np.testing.assert_allclose(scores["baseline"] + length + width, log_odds.max(axis=1))
    assert set(scores.filter((width > length) & (width > 0))["reason_1"]) == {"width"}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_files_take_every_mode(trained, suffix):
    frame = tables.customers(6).with_columns(
        id=pl.Series(["=1+1", "'=1+1", "007", "7", "", 'a,"b"\nc'])
    )
    read, file = (
        pl.read_csv if suffix == "csv" else pl.read_parquet,
        trained.folder / f"scores.{suffix}",
    )

    def scored(rows, mode, **options):
        trained.warehouse.load("data", rows)
        return pilz.score(
            trained.job, score={"mode": mode, "output": {"path": file}}, **options
        ).totals.rows

    assert [
        scored(frame[:4], "incremental"),
        scored(frame, "incremental"),
        scored(frame, "incremental"),
    ] == [4, 2, 0]
    assert (
        scored(frame.with_columns(pl.col("logins") + 1), "incremental")
        == 6
        == read(file)["id"].n_unique()
        == len(read(file))
    )
    file.unlink()
    for day, rows in (("2026-01-01", 6), ("2026-01-01", 2), ("2026-01-02", 5)):
        scored(frame[:rows], "append", as_of=day)
    assert sorted(read(file)["as_of"].cast(pl.String)) == ["2026-01-01"] * 2 + ["2026-01-02"] * 5


def test_a_formula_stays_text_in_csv_and_exact_in_parquet(trained):
    notes = ["=HYPERLINK(1)", "+1", "-x", "@a", "\t=1", "plain"]
    trained.warehouse.load(
        "data", tables.customers(6).with_columns(pl.Series("=note", notes), amount=-1.5)
    )
    for name in ("s.csv", "s.parquet"):
        pilz.score(trained.job, score={"keep": ["=note", "amount"], "output": {"path": name}})
    with (trained.folder / "s.csv").open(newline="") as lines:
        rows = [row[1:3] for row in csv.reader(lines)]
    assert rows == [
        ["'=note", "amount"],
        *([f"'{note}", "-1.5"] for note in notes[:-1]),
        ["plain", "-1.5"],
    ]
    assert pl.read_parquet(trained.folder / "s.parquet")["=note"].to_list() == notes


def test_a_kept_column_may_not_change_type_in_a_history(trained):
    options = {"score": {"mode": "append", "keep": "extra"}}
    trained.warehouse.load("data", tables.customers(5).with_columns(extra=1))
    pilz.score(trained.job, as_of="2026-01-01", **options)
    trained.warehouse.load("data", tables.customers(5).with_columns(extra=1.5))
    with pytest.raises(pilz.DataError, match="'extra' is now DOUBLE"):
        pilz.score(trained.job, as_of="2026-01-02", **options)


@pytest.mark.parametrize(
    ("url", "sections"),
    [
        ("data.parquet", {"score": {"output": {"path": "data.parquet"}}}),
        ("data.parquet", {"score": {"output": {"path": "link.parquet"}}}),
        ("data.parquet", {"score": {"output": {"path": "s.csv"}}, "log_sql": "s.csv.runs.jsonl"}),
        ("*.parquet", {"score": {"output": {"path": "new.parquet"}}}),
        ("**/*.parquet", {"score": {"output": {"path": "deep/new.parquet"}}}),
        ("data.parquet", {"score": {"output": {"path": "s.csv"}}, "log_sql": "job.yaml"}),
        ("data.parquet", {"score": {"output": {"path": "s.csv"}}, "log_sql": "job.model.json"}),
    ],
)
def test_no_file_of_the_job_is_overwritten(trained, monkeypatch, url, sections):
    monkeypatch.chdir(trained.folder)
    tables.customers(5).write_parquet("data.parquet")
    Path("link.parquet").symlink_to("data.parquet")
    before = {file: file.read_bytes() for file in trained.folder.iterdir()}
    with pytest.raises(pilz.JobError, match="which is also"):
        pilz.score(trained.job, source={"url": url, "table": None}, **sections)
    assert {file: file.read_bytes() for file in trained.folder.iterdir()} == before


def test_a_file_scores_into_another_database(trained):
    tables.customers(5).write_parquet(trained.folder / "new.parquet")
    output = {"url": "out/scores.duckdb", "table": "marts.scores"}
    assert (
        pilz.score(
            trained.job, score={"source": {"url": "new.parquet"}, "output": output}
        ).totals.rows
        == 5
    )
    assert pilz.runs(trained.job, score={"output": output}).runs[0].rows == 5


def test_a_kept_column_cannot_take_an_outputs_name(trained):
    trained.warehouse.load("data", tables.customers(5).with_columns(Score=1))
    with pytest.raises(pilz.JobError, match="'Score' cannot be a key or be kept"):
        pilz.score(trained.job, score={"keep": "Score"})


def test_a_file_that_pilz_did_not_write_is_not_replaced(trained):
    tables.customers(3).write_parquet(file := trained.folder / "mine.parquet")
    with pytest.raises(pilz.JobError, match="Pilz did not write it"):
        pilz.score(trained.job, score={"output": {"path": file}})
    assert pl.read_parquet(file).equals(tables.customers(3))


def test_a_history_is_not_lost_to_a_kept_column_of_its_name(trained):
    pilz.score(trained.job, score={"mode": "append"})
    trained.warehouse.load("data", tables.customers(5).with_columns(as_of=1))
    with pytest.raises(pilz.JobError, match="history by batch"):
        pilz.score(trained.job, score={"keep": "as_of"})


def test_parquet_keeps_odd_types_and_takes_nothing_from_its_folders_name(trained):
    query = "SELECT *, 'a'::ENUM('a') AS tier, 9007199254740997::HUGEINT AS total FROM data"
    file = trained.folder / "as_of=2020-01-01/env=prod/s.parquet"
    score = {
        "source": {"query": query},
        "keep": ["tier", "total"],
        "mode": "append",
        "output": {"path": file},
    }
    for day in ("2026-01-01", "2026-01-02"):
        pilz.score(trained.job, as_of=day, score=score)
    scores = pl.read_parquet(file, hive_partitioning=False)
    assert "env" not in scores.columns and set(scores["total"]) == {9007199254740997}
    assert set(scores["as_of"].cast(pl.String)) == {"2026-01-01", "2026-01-02"}


@pytest.mark.parametrize(
    "output", [{"path": "s.parquet"}, {"url": "warehouse.duckdb", "table": "scores"}]
)
def test_a_csv_sources_types_may_differ_from_day_to_day(trained, output):
    score = {
        "source": {"url": "day.csv"},
        "keep": ["price", "day"],
        "mode": "append",
        "output": output,
        "allow_empty": True,
    }
    for number, rows in enumerate(
        ["15000,1,10,plus,30,2026-01-01", "05000,1,9.5,plus,30,", "", "7,1,8,plus,30,"], 1
    ):
        (trained.folder / "day.csv").write_text(f"id,logins,price,plan,age,day\n{rows}\n")
        pilz.score(trained.job, as_of=f"2026-01-0{number}", score=score)
    scores = (
        trained.read()
        if "table" in output
        else pl.read_parquet(trained.folder / "s.parquet").sort("id")
    )
    assert scores.select("id", "price").rows() == [("05000", 9.5), ("15000", 10), ("7", 8)]
    assert scores["day"].dtype == pl.Date
