"""What the pool buys, and how quality holds as the event gets rarer."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import polars as pl
from imblearn.over_sampling import SMOTE
from sklearn.metrics import average_precision_score
from sklearn.neighbors import NearestNeighbors

import pilz
from benchmarks.bench import Bench, read, row, table
from benchmarks.peers import AT_SCALE, features, fit_stopped

_RATES = (0.1, 0.01, 0.001, 0.0001)
_RARITY_ROWS = 500_000
_PEER = AT_SCALE | {"learning_rate": 0.05}
_ARMS = {
    10**7: [(), ("refills=0",), ("pool_rows=20000", "refills=4"), ("pool_rows=20000", "refills=0")],
    # Fewer rows and trees, since without a pool each node costs two scans.
    10**6: [("n_trees=30",), ("n_trees=30", "pool_rows=0")],
}


def pool(bench: Bench) -> Iterator[str]:
    yield from table(
        [
            "Rows and settings",
            "Seconds",
            "Scans",
            "Rows fetched",
            "AP",
            "Top 1%: probability / true rate",
        ]
    )
    for rows, arms in _ARMS.items():
        job = bench.job("pool", {"url": bench.payments(rows), "table": "payments"})
        for settings in arms:
            run, model = bench.train(job, *(f"train.{each}" for each in settings))
            chances, name = (
                bench.chances(model),
                f"{rows // 10**6}M, {', '.join(settings) or 'defaults'}",
            )
            traffic = run.printed["scans"], f"{run.printed['rows_fetched']:,}"
            yield row(
                name,
                f"{run.seconds:.1f}",
                *traffic,
                f"{bench.precision(chances):.3f}",
                f"{bench.calibration(chances)[1]:.3f}",
            )


def rarity(bench: Bench) -> Iterator[str]:
    """Each cell: expected average precision, and mean probability over the true rate."""
    yield from table(
        [
            "Rate (positives)",
            "True probabilities",
            "Pilz",
            "LightGBM",
            "With class weights",
            "With SMOTE",
        ]
    )
    fit, test = read(bench.payments(_RARITY_ROWS)), bench.test.head(_RARITY_ROWS)
    rows, test_rows = features(fit.to_pandas()), features(test.to_pandas())
    for rate in _RATES:
        shift = _shift_for(fit["true_p"].to_numpy(), rate)
        truth = _shifted(test["true_p"].to_numpy(), shift)
        label = np.random.default_rng(0).random(len(fit)) < _shifted(
            fit["true_p"].to_numpy(), shift
        )
        ours = pilz.train(
            fit.drop("true_p").with_columns(label=pl.Series(label)),
            target="label",
            source={"key": "id"},
        )
        # Stopped early, since a fixed number of trees overfits few positives.
        boosters = (
            fit_stopped(rows, label, _PEER),
            # These two shift every probability, so log loss cannot tell them when to stop.
            fit_stopped(rows, label, _PEER | {"metric": "auc", "is_unbalance": True}),
            fit_stopped(rows, label, _PEER | {"metric": "auc"}, _smote),
        )
        every = (
            truth,
            ours.predict(test)["probability"].to_numpy(),
            *(each.predict_proba(test_rows)[:, 1] for each in boosters),
        )
        cells = (
            f"{_expected_precision(truth, each):.3f} ({each.mean() / truth.mean():.2f})"
            for each in every
        )
        yield row(f"{rate:.2%} ({label.sum():,})", *cells)


def _shifted(chance: np.ndarray, shift: float) -> np.ndarray:
    return 1 / (1 + (1 - chance) / chance * np.exp(-shift))


def _shift_for(chance: np.ndarray, rate: float) -> float:
    shift = 0.0
    for _ in range(30):
        shift += np.log(rate / _shifted(chance, shift).mean())
    return shift


def _expected_precision(truth: np.ndarray, chances: np.ndarray) -> float:
    """Each row counts as both labels, by its true probability; drawn labels would be too few."""
    labels = np.repeat([1, 0], len(truth))
    return float(
        average_precision_score(
            labels, np.tile(chances, 2), sample_weight=np.append(truth, 1 - truth)
        )
    )


def _smote(rows: pd.DataFrame, label: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """To one positive for four negatives. A new row takes its nearest positive's categories."""
    numbers = rows.select_dtypes(exclude=["category", "bool"])
    middle, spread = numbers.median(), numbers.std()
    scaled = ((numbers - middle) / spread).fillna(0).to_numpy()
    new = SMOTE(sampling_strategy=0.25, random_state=0).fit_resample(scaled, label)[0][len(rows) :]
    nearest = (
        NearestNeighbors(n_neighbors=1).fit(scaled[label]).kneighbors(new, return_distance=False)
    )
    added = rows[label].iloc[nearest[:, 0]].reset_index(drop=True)
    made = pd.DataFrame(new, columns=numbers.columns) * spread + middle
    added[numbers.columns] = made.where(added[numbers.columns].notna())
    return pd.concat([rows, added], ignore_index=True), np.append(
        label, np.ones(len(added), dtype=bool)
    )
