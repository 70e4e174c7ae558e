"""Small tables on which other learners go wrong."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

import pilz
from tests.support import tables


def chances(model, **columns):
    return model.predict(pl.DataFrame(columns))["probability"].to_list()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_eval_fit": 50},
        {"pool_rows": 2000},
        {"pool_rows": 300, "max_eval_fit": 100},
        {"pool_rows": 0, "n_trees": 4},
    ],
)
def test_true_rates_at_any_sample_size(settings):
    frame = pl.DataFrame(
        {
            "g": ["A"] * 10_000 + ["B"] * 90_000,
            "y": [1] * 500 + [0] * 9500 + [1] * 500 + [0] * 89_500,
        }
    )
    model = pilz.train(frame, target="y", train=settings)
    assert chances(model, g=["A", "B"]) == pytest.approx([0.05, 500 / 90_000], rel=0.12)


def test_true_rates_where_both_classes_exceed_the_sample():
    rng, rates = np.random.default_rng(0), np.array([0.03, 0.1, 0.2, 0.7])
    x = rng.integers(4, size=1_000_000)
    model = pilz.train(
        pl.DataFrame({"id": np.arange(len(x)), "x": x, "y": rng.random(len(x)) < rates[x]}),
        target="y",
        source={"key": "id"},
    )
    assert chances(model, x=[0, 1, 2, 3]) == pytest.approx(rates, rel=0.04)
    assert model.rows_fetched < 501_000


@pytest.mark.parametrize("present", [[1.0, 2.0, 3.0], ["a", "b", "c"]])
@pytest.mark.parametrize("missing_label", [0, 1])
def test_missing_can_mean_either_label(present, missing_label):
    frame = pl.DataFrame(
        {"x": [*present, None] * 100, "y": ([1 - missing_label] * 3 + [missing_label]) * 100}
    )
    model = pilz.train(frame, target="y", train={"n_trees": 10})
    assert chances(model, x=[None, present[0]]) == pytest.approx(
        [missing_label, 1 - missing_label], abs=0.05
    )


def test_a_flag_that_is_mostly_ones_is_found():
    flag = np.arange(2000) % 5 > 0
    frame = pl.DataFrame(
        {"flag": flag.astype(int), "noise": np.random.default_rng(0).random(2000), "y": flag}
    )
    assert chances(
        pilz.train(
            frame, target="y", train={"n_trees": 5}, features={"include": ["flag", "noise"]}
        ),
        flag=[0, 1],
        noise=[0.5, 0.5],
    ) == pytest.approx([0, 1], abs=0.03)


def test_xor_among_noise_is_found_in_one_split():
    x = np.random.default_rng(0).normal(size=(6000, 32))
    frame = pl.DataFrame(x).with_columns(y=pl.Series((x[:, 7] > 0) ^ (x[:, 21] > 0)))
    model = pilz.train(frame, target="y", train={"n_trees": 1, "max_depth": 1})
    assert {"column_7", "column_21"} <= set(model.stored.predictor.ensembles[0].trees[0].features)
    assert model.summary.classes["true"].roc_auc > 0.95


def test_many_levels_are_learned_and_noisy_ones_do_no_harm():
    rng = np.random.default_rng(0)
    signal, noise = rng.integers(10_000, size=(2, 130_000))
    log_odds = rng.choice([-3.5, 0.0], 10_000, p=[0.8, 0.2])[signal]
    frame = pl.DataFrame(
        {"signal": signal.astype(str), "noise": noise.astype(str), "y": tables.labels(log_odds)}
    )
    fit, test = frame[:100_000], frame[100_000:]
    with_noise, without = (
        pilz.train(rows, target="y", train={"n_trees": 30}).predict(test)["probability"]
        for rows in (fit, fit.drop("noise"))
    )
    assert (
        roc_auc_score(test["y"], with_noise) > roc_auc_score(test["y"], log_odds[100_000:]) - 0.02
    )
    assert log_loss(test["y"], with_noise) < 1.01 * log_loss(test["y"], without)


def test_ids_and_emails_are_not_used_or_stored(tmp_path):
    frame = tables.customers(1500).with_columns(
        email=pl.format("person{}@example.com", pl.col("id") % 300),
        token=pl.format("secret-{}", "id"),
        same=1,
    )
    model = pilz.train(frame, target="churned", train={"n_trees": 5}, model=tmp_path / "model.json")
    assert set(model.summary.left_out) == {"id", "email", "token", "same"}
    pilz.report(frame, tmp_path / "report.html", model=model)
    for file in ("model.json", "report.html"):
        text = (tmp_path / file).read_text(encoding="utf-8")
        assert "@example.com" not in text and "secret-" not in text


@pytest.mark.parametrize("key", ["id", None])
def test_row_order_does_not_change_the_model(key):
    frame = tables.customers(5000).drop([] if key else ["id"])
    options = {
        "target": "churned",
        "source": {"key": key},
        "train": {"n_trees": 8, "pool_rows": 2000},
    }
    orders = (frame, frame.sort("churned"), frame.sample(fraction=1, shuffle=True, seed=1))
    assert len({pilz.train(rows, **options).id for rows in orders}) == 1


def test_the_seed_changes_the_scores_and_only_the_seed():
    def scores(seed):
        model = pilz.train(frame, target="churned", train={"n_trees": 6, "seed": seed})
        return tuple(model.predict(frame)["probability"])

    frame = tables.customers(800)
    assert scores(0) == scores(0)
    assert len({scores(0), scores(1), scores(None), scores(None)}) == 4


def test_plain_and_odd_names_give_the_same_predictions():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, len(tables.ODD_NAMES)))
    plain = pl.DataFrame(x).with_columns(y=pl.Series(tables.labels(x.sum(axis=1))))
    odd = pl.DataFrame(plain.get_columns(), schema=[*tables.ODD_NAMES, "order"])
    first, second = (
        pilz.train(f, target=f.columns[-1], train={"n_trees": 3}) for f in (plain, odd)
    )
    assert first.predict(plain).equals(second.predict(odd))


def test_a_ratio_is_found_and_stays_readable():
    a, b, c = np.random.default_rng(0).uniform(1, 10, (3, 4000))
    frame = pl.DataFrame({"debt": a, "income": b, "noise": c, "y": a / b > 1.7})
    model = pilz.train(frame, target="y", train={"n_trees": 300})
    assert '"debt_per_income"' in model.to_sql("t")
    assert model.summary.classes["true"].average_precision > 0.995


def test_several_classes_sum_to_one():
    frame, test = tables.flowers(), tables.flowers(seed=1)
    scores = pilz.train(frame, target="kind", train={"n_trees": 20}).predict(test)
    assert scores.columns == [
        "predicted",
        "probability_daisy",
        "probability_iris",
        "probability_rose",
    ]
    np.testing.assert_allclose(scores.drop("predicted").sum_horizontal(), 1)
    assert (scores["predicted"] == test["kind"]).mean() > 0.85


def test_score_is_the_balanced_view_of_the_probability(churn_model):
    scores, base = (
        churn_model.predict(tables.customers(100)),
        churn_model.stored.target.base_rates[1],
    )
    p = scores["probability"].to_numpy()
    np.testing.assert_allclose(
        scores["score"], np.tanh((np.log(p / (1 - p)) - np.log(base / (1 - base))) / 2)
    )


def test_pure_noise_gives_the_base_rate_and_no_flattering_figure():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(3000, 10))).with_columns(
        y=pl.Series(rng.random(3000) < 0.1)
    )
    model = pilz.train(frame, target="y")
    assert model.summary.classes["true"].roc_auc < 0.55
    assert model.predict(frame)["probability"].std() < 0.02


def test_default_quality_is_ahead_of_a_standard_booster():
    from sklearn.ensemble import HistGradientBoostingClassifier

    frame = tables.campaign(24_000).drop("id", "c7")
    fit, test = frame[:12_000], frame[12_000:]
    ours = pilz.train(fit, target="label").predict(test)["probability"]
    rows = frame.drop("label").with_columns(pl.col(pl.String).rank("dense")).to_numpy()
    peer = HistGradientBoostingClassifier(
        learning_rate=0.05,
        max_iter=300,
        early_stopping=True,
        random_state=0,
        categorical_features=range(7, 14),
    )
    theirs = peer.fit(rows[:12_000], fit["label"]).predict_proba(rows[12_000:])[:, 1]
    assert average_precision_score(test["label"], ours) > average_precision_score(
        test["label"], theirs
    )
    assert log_loss(test["label"], ours) < log_loss(test["label"], theirs)
    assert ours.mean() == pytest.approx(test["label"].mean(), rel=0.06)
