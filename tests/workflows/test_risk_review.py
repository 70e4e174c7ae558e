"""Monotone constraints, scorecards, reasons, effects, segments and comparisons."""

import csv
import io

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss, roc_auc_score

import pilz
from pilz.cli.texts import TEXTS
from pilz.model.words import in_natural_order
from tests.support import tables


@settings(
    max_examples=15,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    seed=st.integers(0, 1000),
    shape=st.sampled_from(
        [
            {},
            {"n_trees": 1, "max_depth": 4},
            {"n_trees": 40, "n_cat": 5},
            {"max_sql_kb": 9},
            {"scorecard": True},
        ]
    ),
)
@pytest.mark.servers
def test_a_direction_holds_for_every_row_whatever_the_labels_say(seed, shape):
    rng = np.random.default_rng(seed)
    up, down, free = rng.integers(12, size=3000), rng.uniform(1, 9, 3000), rng.normal(size=3000)
    group = rng.integers(8, size=3000)
    log_odds = up / 5 + np.sin(up * 2) + (up > 5) * free + down / up.clip(1) * (group % 2 - 0.7) / 3
    log_odds += rng.normal(size=(12, 8))[up, group] - down / 4
    frame = pl.DataFrame({"up": up, "down": down, "free": free, "group": group.astype(str)})
    frame = frame.with_columns(
        pl.when(pl.col("free") < 1.5).then("down"), y=tables.labels(log_odds, seed)
    )
    monotone = {"up": "increasing", "DOWN": "decreasing"}
    model = pilz.train(frame, target="y", features={"monotone": monotone}, train=shape)
    rows = frame[:300].with_columns(
        pl.col("free").shuffle(seed), group=pl.Series([*"0123456x"] * 38)[:300]
    )
    for column, grid, sign in (
        ("up", np.arange(-1.0, 14), 1),
        ("down", np.linspace(0, 10, 150), -1),
    ):
        tried = rows.drop(column).join(
            pl.DataFrame({column: grid}), how="cross", maintain_order="left_right"
        )
        steps = sign * np.diff(model.predict(tried)["probability"].to_numpy().reshape(300, -1))
        assert steps.min() >= 0 and (steps.max() > 0 or column == "down")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"features": {"monotone": {"plan": "increasing"}}}, "'plan', which is a category"),
        ({"features": {"monotone": {"prize": "increasing"}}}, "'prize', which is no feature"),
        ({"features": {"monotone": {"price": "up"}}}, "'increasing' or 'decreasing'"),
        ({"features": {"display_names": {"prize": "Price"}}}, "no such column"),
        ({"target": "plan", "train": {"scorecard": True}}, "two classes"),
    ],
)
def test_a_setting_that_cannot_hold_is_refused(options, cause):
    with pytest.raises(pilz.JobError, match=cause):
        pilz.train(tables.customers(300), **{"target": "churned"} | options)


@pytest.mark.parametrize(
    ("scale", "stated"),
    [(True, (600, 50, 20)), ({"points": 500, "odds": 10, "double": 40}, (500, 10, 40))],
)
def test_a_scorecard_adds_up_by_hand_and_on_its_scale(project, scale, stated):
    frame = tables.customers(6000).with_columns(pl.col("plan").replace("plus", "-plus"))
    job = project.write(frame, train={"scorecard": scale, "n_trees": 3000}).job
    model = pilz.train(job)
    for _ in range(2):
        project.assert_parity(frame)
        scores, (points, odds, double) = project.read(), stated
        p = scores["probability"].to_numpy()
        np.testing.assert_allclose(scores["points"], points + double * np.log2((1 - p) / p / odds))
        base, *lines = csv.DictReader(io.StringIO(pilz.export(job, format="csv").sql))
        by_hand = [int(base["points"]) + _points_of(row, lines) for row in frame[:200].to_dicts()]
        assert by_hand == scores["points"][:200].to_list()
        pilz.tune(job, base_rate=0.02)
    assert not model.stored.predictor.ensembles[0].trees and len(model.to_sql("t")) < 15_000
    assert pl.DataFrame(lines)["feature"].value_counts()["count"].max() <= 8
    assert not any(line["band"].startswith("-") for line in lines)
    assert model.summary.classes["1"].roc_auc > 0.76
    assert "Base points" in "\n".join(TEXTS["explain"](pilz.explain(job)))


def _points_of(row, lines):
    def holds(band, value):
        if value is None or isinstance(value, str):
            return (value or "missing") in band.lstrip("'").replace(",", "").split()
        low, _, high = band.rpartition("under ")
        if band.endswith(" or more"):
            low, high = band, "inf"
        return band[-1] != "g" and float(low.split()[0] if low else "-inf") <= value < float(high)

    first = {}
    for line in lines:
        if line["band"] == "anything else" or holds(line["band"], row[line["feature"]]):
            first.setdefault(line["feature"], int(line["points"]))
    return sum(first.values())


def test_only_a_scorecard_exports_as_csv(trained):
    with pytest.raises(pilz.JobError, match="writes a scorecard"):
        pilz.export(trained.job, format="csv")


def test_a_reason_has_a_display_name_and_the_rows_value(everywhere, churn_model):
    frame = tables.customers(300, seed=1)
    names = {"logins": "Log-ins, it's said"}
    everywhere.write(frame, features={"display_names": names}, score={"reasons": 2})
    churn_model.save(everywhere.model_file)
    pilz.score(everywhere.job)
    both = everywhere.read().join(frame, "id")
    for shown, column in (("Log-ins, it's said", "logins"), ("plan", "plan")):
        rows = both.filter(reason_1=shown)
        assert len(rows) > 10 and (rows["reason_1_value"] == rows[column].cast(pl.String)).all()
    assert not both.filter(pl.col("reason_2").is_null())["reason_2_value"].count()


def test_an_effect_curve_shows_the_rows_the_rate_and_the_direction(trained):
    frame = trained.read("data")
    curves = {curve.column: curve for curve in pilz.explain(trained.job).effects}
    premium = next(each for each in curves["plan"].bins if each.words == "premium")
    rows = frame.filter(plan="premium")
    assert (premium.rows, premium.rate.value) == (len(rows), pytest.approx(rows["churned"].mean()))
    means = [each.probability for each in curves["logins"].bins]
    assert means[0] > 4 * means[-1] and "2" in [each.words for each in curves["logins"].bins]


@pytest.mark.parametrize(
    ("by", "segments"),
    [("price", 5), ("logins > 3", 2), ("price / 2", 5), ("upper(plan)", 3), ("age", 6)],
)
def test_by_takes_a_number_or_sql(trained, by, segments):
    result = pilz.evaluate(trained.job, by=by, decision={"threshold": 0.2})
    assert len(result.segments) == segments
    assert sum(each.classes["1"].rows for each in result.segments) == 1000
    if by == "logins > 3":
        rows = trained.read("data").filter(pl.col("logins") <= 3)
        flagged = pilz.load(trained.model_file).predict(rows)["probability"] >= 0.2
        outcome = result.segments[0].outcome
        assert outcome.false_positive_rate == pytest.approx(
            flagged.filter(rows["churned"] == 0).mean()
        )
        assert outcome.false_negative_rate == pytest.approx(
            1 - flagged.filter(rows["churned"] == 1).mean()
        )
    elif segments > 3:
        assert result.segments[0].value.startswith("under")


def test_levels_come_in_their_natural_order():
    assert in_natural_order(["Mar", "Jan", "0", "Dec", "Feb"]) == ["Jan", "Feb", "Mar", "Dec", "0"]
    assert in_natural_order(["10 years", "-1", "2 years", "none"]) == [
        "-1",
        "2 years",
        "10 years",
        "none",
    ]


def test_compare_measures_both_on_rows_that_neither_saw(project):
    job = project.write(tables.customers(5000)).job
    weak, strong = (
        pilz.train(job, train={"n_trees": n, "n_dims": 1, "max_depth": 1}) for n in (1, 200)
    )
    project.warehouse.load("later", later := tables.customers(3000, seed=5, first_id=10**6))
    result = pilz.compare(job, weak.id, strong.id, on="later")
    first, second = (model.predict(later)["probability"] for model in (weak, strong))
    assert result.rows == 3000 and result.gain.low > 0
    assert result.new_log_loss == pytest.approx(log_loss(later["churned"], second))
    auc = result.figures["roc_auc"]
    assert auc.first == pytest.approx(roc_auc_score(later["churned"], first), abs=1e-3)
    y = later["churned"].to_numpy()
    gains = np.log(np.where(y, second, 1 - second) / np.where(y, first, 1 - first))
    assert result.gain.error == pytest.approx(gains.std() / 3000**0.5, rel=0.3)
    assert f"{strong.id} has the lower" in " ".join(TEXTS["compare"](result))
    assert "Log loss" not in " ".join(TEXTS["models"](pilz.models(job)))


def test_if_better_keeps_the_current_model_where_the_gain_is_noise(project):
    job = project.write(tables.customers(4000), train={"n_trees": 30}).job
    current = pilz.train(job)
    tries = [pilz.train(job, if_better=True, train={"neutral_z": z}) for z in (0.8, 0.9, 1.1, 1.2)]
    assert {each.id for each in tries} == {current.id}
    assert any(each.comparison.gain.value > 0 for each in tries)
    assert pilz.compare(job, current.id, current.id).gain.high == 0


def test_the_header_counts_only_the_rows_that_were_trained_on():
    frame = tables.customers(2000)
    model = pilz.train(frame, target="churned", holdout={"fraction": 0.3}, train={"n_trees": 5})
    held_out = model.summary.classes["1"].rows
    assert f"Trained on {2000 - held_out:,} rows" in model.to_sql("t")


def test_a_scorecard_has_no_band_that_no_level_is_in():
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 3000, 40_000)
    risk = -3 + 3 * (shop < 40) + rng.normal(0, 0.7, 3000)[shop]
    frame = pl.DataFrame({"shop": [f"shop {each}" for each in shop], "y": tables.labels(risk)})
    model = pilz.train(frame, target="y", train={"scorecard": True, "max_sql_kb": 5})
    bands = [line.band for line in pilz.explain(model).scorecard.lines]
    assert len(bands) > 1 and "anything" not in bands


def test_a_fault_in_a_scale_names_its_key():
    with pytest.raises(pilz.JobError, match=r"train\.scorecard\.double is 1") as failure:
        pilz.train(tables.customers(9), target="churned", train={"scorecard": {"double": 1}})
    assert "boolean" not in str(failure.value)
