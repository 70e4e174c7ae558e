"""A weight of 3 is three rows."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, log_loss

import pilz
from pilz.sklearn import PilzClassifier
from tests.support import tables

POPULATION = tables.customers(60_000, shift=-1.5)
RATE = POPULATION["churned"].mean()
SAMPLED = POPULATION.filter((pl.col("churned") == 1) | (pl.col("id") % 10 == 0)).with_columns(
    w=10 - 9 * pl.col("churned")
)
NEW = tables.customers(20_000, seed=1, shift=-1.5, first_id=10**6)


@pytest.mark.parametrize(
    "sections",
    [
        {"source": {"weight": "w"}},
        {"source": {"weight": "w / 1e5"}, "train": {"pool_rows": 3000}},
        {
            "source": {"weight": "CASE WHEN churned = 1 THEN 1 ELSE 10 END"},
            "features": {"exclude": "w"},
        },
        {"target": {"column": "churned", "base_rate": RATE}, "features": {"exclude": "w"}},
        {"source": {"weight": "w"}, "train": {"pool_rows": 0, "n_trees": 4}},
    ],
)
def test_sampled_negatives_give_the_populations_figures(project, sections):
    job = project.write(SAMPLED, **sections).job
    model = pilz.train(job)
    assert "w" not in model.summary.importances
    assert model.predict(NEW)["probability"].mean() == pytest.approx(RATE, rel=0.12)
    project.warehouse.load("later", NEW)
    trained, again, later = (
        model.summary.classes["1"],
        *(pilz.evaluate(job, on=on).classes[0].metrics for on in (None, "later")),
    )
    assert (trained.base_rate, again.base_rate) == pytest.approx((RATE, RATE), rel=0.1)
    assert later.base_rate == NEW["churned"].mean()
    assert again.average_precision == pytest.approx(later.average_precision, rel=0.3)
    assert pilz.monitor(job).alerts == []
    assert pilz.monitor(job, score={"source": {"table": "later"}}).alerts == []
    assert all(rule.rate.value < 0.5 for rule in pilz.explain(job).rules)


def test_weighted_figures_are_exact_and_their_intervals_use_the_effective_size(
    everywhere, churn_model
):
    rows = tables.customers(1500, seed=2, first_id=10**6)
    rows = rows.with_columns(w=pl.Series(np.random.default_rng(0).choice([0, 1, 3, 40], 1500)))
    churn_model.save(
        everywhere.write(rows, source={"weight": "w"}, decision={"threshold": 0.2}).model_file
    )
    result, p = pilz.evaluate(everywhere.job), churn_model.predict(rows)["probability"].to_numpy()
    y, w, metrics = rows["churned"].to_numpy(), rows["w"].to_numpy(), result.classes[0].metrics
    assert metrics.rows == w.sum()
    assert metrics.log_loss == pytest.approx(log_loss(y, p, sample_weight=w))
    assert metrics.average_precision == pytest.approx(
        average_precision_score(y, p, sample_weight=w)
    )
    recall, effective = (
        result.operating_point.outcome.recall,
        w[y == 1].sum() ** 2 / (w[y == 1] ** 2).sum(),
    )
    assert recall.error == pytest.approx(
        (recall.value * (1 - recall.value) / effective) ** 0.5, rel=0.15
    )


def test_heavy_rows_are_sampled_as_their_copies_would_be(everywhere):
    rng = np.random.default_rng(0)
    heavy, x = np.arange(40_000) % 100 == 0, rng.integers(2, size=40_000)
    label = rng.random(40_000) < np.where(heavy, 0.8 - 0.6 * x, 0.1 + 0.3 * x)
    frame = pl.DataFrame(
        {"id": np.arange(40_000), "x": x, "y": label, "w": np.where(heavy, 300, 1)}
    )
    everywhere.write(frame, "y", source={"weight": "w"}, train={"pool_rows": 4000, "refills": 0})
    model = pilz.train(everywhere.job)
    rates = [np.average(label[x == each], weights=frame["w"].filter(x == each)) for each in (0, 1)]
    found = model.predict(pl.DataFrame({"x": [0, 1]}))["probability"]
    assert found.to_list() == pytest.approx(rates, abs=0.04) and model.rows_fetched < 4100


@pytest.mark.parametrize("bad", [-1.0, None, np.inf, np.nan])
def test_a_bad_weight_is_refused(bad):
    frame = tables.customers(300).with_columns(w=pl.Series([bad, *[1.0] * 299]))
    with pytest.raises(pilz.DataError, match="negative or infinite in 1 labelled") as refusal:
        pilz.train(frame, target="churned", source={"weight": "w"})
    assert refusal.value.exit_code == 2


def test_the_estimator_takes_sample_weight():
    X, y = SAMPLED.drop("id", "churned", "w"), SAMPLED["churned"]
    fitted = PilzClassifier(n_trees=12).fit(X, y, sample_weight=SAMPLED["w"].to_numpy())
    assert fitted.predict_proba(NEW.select(X.columns))[:, 1].mean() == pytest.approx(RATE, rel=0.12)
