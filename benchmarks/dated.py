"""Train on the earlier rows of each dated table, and measure on the later ones."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

from benchmarks.bench import Bench, row, table, timed

_SEEDS = 3
_COLUMNS = {
    "ap": ("AP", ".4f"),
    "peer_ap": ("LightGBM's", ".4f"),
    "ratio": ("AP ratio", ".3f"),
    "loss_ratio": ("Log loss ratio", ".3f"),
    "level": ("Probability / true rate", ".2f"),
    "flattery": ("Printed ROC AUC minus real", "+.3f"),
    "seconds": ("Seconds", ".1f"),
    "shuffled_seconds": ("With `time: false`", ".1f"),
    "peer_seconds": ("LightGBM's", ".1f"),
}


def forward(bench: Bench) -> Iterator[str]:
    yield from table(["Table", *(title for title, _ in _COLUMNS.values())])
    results = []
    for file in sorted((bench.data / "dated").glob("*.parquet")):
        results.append(each := _measured(bench, file))
        yield row(file.stem, *(format(each[key], form) for key, (_, form) in _COLUMNS.items()))
    every = pl.DataFrame(results)
    yield (
        f"\nAP ratio: mean {every['ratio'].mean():.3f}, worst {every['ratio'].min():.3f}. Log loss "
        f"ratio: mean {every['loss_ratio'].mean():.3f}, worst {every['loss_ratio'].max():.3f}."
    )


def _measured(bench: Bench, file: Path) -> dict[str, float]:
    job = bench.job(file.stem, {"url": file, "where": "split = 'train'"}, "split")
    test = pl.read_parquet(file).filter(split="test")
    peer = timed("benchmarks.peers", "with_dates_by_hand", file, bench.work / "peer.npy")
    truth, theirs = test["label"].to_numpy(), np.load(bench.work / "peer.npy")
    runs = []
    for seed in range(_SEEDS):
        run, model = bench.train(job, f"train.seed={seed}")
        ours, [printed] = (
            model.predict(test)["probability"].to_numpy(),
            model.summary.classes.values(),
        )
        runs.append(
            {
                "ap": average_precision_score(truth, ours),
                "loss_ratio": log_loss(truth, ours) / log_loss(truth, theirs),
                "level": ours.mean() / truth.mean(),
                "flattery": printed.roc_auc - roc_auc_score(truth, ours),
                "seconds": run.seconds,
            }
        )
    mean, peer_ap = (
        pl.DataFrame(runs).mean().row(0, named=True),
        average_precision_score(truth, theirs),
    )
    return mean | {
        "peer_ap": peer_ap,
        "ratio": mean["ap"] / peer_ap,
        "shuffled_seconds": bench.train(job, "holdout.time=false")[0].seconds,
        "peer_seconds": peer.seconds,
    }
