"""Amounts and counts: deviance against LightGBM's, on tables and on questions, and speed."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import duckdb
import lightgbm
import numpy as np
import polars as pl
from sklearn.metrics import d2_tweedie_score, mean_tweedie_deviance

import pilz
from benchmarks import questions
from benchmarks.bench import Bench, row, table, timed
from benchmarks.peers import STOPPED, features
from benchmarks.questions import Task

POWERS = {
    "fremtpl2_claims": 1,
    "mine_injuries": 1,
    "bike_demand": 1,
    "belgian_claim_cost": 1.5,
    "donations": 1.5,
    "injury_settlements": 2,
    "airbnb_price": 2,
}
_OBJECTIVES = {1: "poisson", 1.5: "tweedie", 2: "gamma"}
_RETAIL, _GROCERY, _ = questions.YES_OR_NO
_SPEND, _KEY = "sum(Quantity * UnitPrice)", "air_store_id"
_VISITS = {"visits": (_KEY, "known_at")}
AMOUNTS = [
    replace(_RETAIL, name="spend", predict=_SPEND, within=28, active=365, as_of="2011-10-10"),
    replace(_GROCERY, name="orders", predict="count"),
    Task("restaurants", "visitors", "stores", _KEY, _VISITS, "sum(visitors)", 7, 28, "2017-02-20"),
]
# The chance of a loss follows the columns as fraud does, and its size follows the payment's.
_LOSSES = """
CREATE OR REPLACE TABLE losses AS
WITH drawn AS (
  SELECT * EXCLUDE (label, true_p), least(0.9, sqrt(true_p) * {scale}) AS chance,
    hash(id * 64 + 62) / 2 ** 64 AS first, (hash(id * 64 + 63) + 1e0) / 2 ** 64 AS second
  FROM payments.payments)
SELECT * EXCLUDE (chance, first, second), chance * sqrt(amount) AS true_p,
  CASE WHEN first < chance THEN -ln(second) * sqrt(amount) ELSE 0 END AS label
FROM drawn
"""


def accuracy(bench: Bench) -> Iterator[str]:
    head = ["Table", "Deviance over LightGBM's", "Total over the true one", "LightGBM's total"]
    yield from table([*head, "Inside the 80% range"])
    ratios = []
    for name, power in POWERS.items():
        rows = pl.read_parquet(bench.data / "amounts" / f"{name}.parquet")
        is_test, amount = (rows["fold"] == 0).to_numpy(), rows["label"].to_numpy()
        stated = "exposure" if "exposure" in rows.columns else None
        exposure = rows[stated].to_numpy() if stated else np.ones(len(rows))
        model = pilz.train(
            rows.filter(~is_test).drop("fold"),
            source={"key": "id"},
            target={"column": "label", "exposure": stated, "kind": "amount"},
        )
        ours = model.predict(rows.filter(is_test), range=0.8)
        theirs = _stopped(rows, ~is_test, amount / exposure, exposure, power)
        truth, exposure = amount[is_test], exposure[is_test]
        both = ours["expected"].to_numpy(), theirs[is_test] * exposure
        first, second = (
            mean_tweedie_deviance(
                truth / exposure, each / exposure, sample_weight=exposure, power=power
            )
            for each in both
        )
        ratios.append(first / second)
        inside = ((ours["low"] <= truth) & (ours["high"] >= truth)).mean()
        totals = (f"{each.sum() / truth.sum():.3f}" for each in both)
        yield row(name, f"{ratios[-1]:.3f}", *totals, f"{inside:.1%}")
    yield f"\nDeviance over LightGBM's: median {np.median(ratios):.3f}, worst {max(ratios):.3f}."


def _stopped(
    rows: pl.DataFrame, is_known: np.ndarray, rate: np.ndarray, weight: np.ndarray, power: float
) -> np.ndarray:
    """Choose the number of trees on every seventh row, refit on all, and predict every row."""
    rows = rows.drop("exposure", strict=False).with_columns(pl.selectors.temporal().cast(pl.Int64))
    x = features(rows.to_pandas())
    settings = STOPPED | {"objective": _OBJECTIVES[power]}
    is_check = is_known & (is_known.cumsum() % 7 == 1)
    fit, check, known = (
        lightgbm.Dataset(x[mask], rate[mask], weight=weight[mask])
        for mask in (is_known & ~is_check, is_check, is_known)
    )
    trial = lightgbm.train(settings | {"early_stopping_round": 40}, fit, 1000, [check])
    return lightgbm.train(settings, known, trial.best_iteration).predict(x)


def asked(bench: Bench) -> Iterator[str]:
    yield from table(["Question", "Deviance explained", "LightGBM's", "Total over the true one"])
    for task in AMOUNTS:
        model = bench.train(questions.written(bench, task))[1]
        both = questions.scored(task, bench.data, bench.work, model=model)
        ours = d2_tweedie_score(both["label"].clip(0), both["expected"], power=1)
        truth, predictions = questions.peer(bench, task, "poisson")
        theirs = np.mean([d2_tweedie_score(truth.clip(0), each, power=1) for each in predictions])
        total = both["expected"].sum() / both["label"].sum()
        yield row(f"{task.folder} {task.name}", *(f"{each:.3f}" for each in (ours, theirs, total)))


def scale(bench: Bench) -> Iterator[str]:
    database, file = _losses(bench, 10**7, 0), bench.work / "losses.txt"
    test = duckdb.connect(_losses(bench, 10**6, 10**9), read_only=True).sql("FROM losses").pl()
    peer = timed("benchmarks.peers", "extract_and_fit_amounts", database, file)
    run, model = bench.train(bench.job("losses", {"url": database, "table": "losses"}))
    predictions = {
        "LightGBM, all rows": lightgbm.Booster(model_file=file).predict(features(test.to_pandas())),
        "Pilz": model.predict(test)["expected"].to_numpy(),
    }
    yield from table(["", "Seconds", "Peak GB", "Deviance explained", "Total over the true one"])
    for (name, expected), each in zip(predictions.items(), (peer, run), strict=True):
        explained = d2_tweedie_score(test["label"], expected, power=1.5)
        figures = f"{explained:.4f}", f"{expected.sum() / test['true_p'].sum():.3f}"
        yield row(name, f"{each.seconds:.1f}", f"{each.gigabytes:.2f}", *figures)
    zeros = (test["label"] == 0).mean()
    yield f"\nPilz's speed: {peer.seconds / run.seconds:.1f}x, with {zeros:.0%} zeros."


def _losses(bench: Bench, rows: int, first_id: int) -> Path:
    file = bench.work / f"losses_{rows}.duckdb"
    with duckdb.connect(file) as connection:
        connection.execute(f"ATTACH '{bench.payments(rows, first_id)}' AS payments (READ_ONLY)")
        [(mean,)] = connection.sql("SELECT avg(sqrt(true_p)) FROM payments.payments").fetchall()
        connection.execute(_LOSSES.format(scale=round(0.05 / mean, 1)))
    return file
