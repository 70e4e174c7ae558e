"""Accuracy on the public tables, over their three fixed folds."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from sklearn.metrics import average_precision_score

import pilz
from benchmarks.bench import Bench, row, table, timed


def accuracy(bench: Bench) -> Iterator[str]:
    recorded = pl.read_csv(bench.data / "peers.csv").pivot(
        "peer", index="table", values="average_precision"
    )
    catboost = dict(recorded.select("table", "catboost_default").rows())
    yield from table(
        ["Table", "AP", "LightGBM", "AP ratio", "Log loss ratio", "SQL, KB", "Seconds", "LightGBM"]
    )
    results = []
    for file in sorted((bench.data / "tables").glob("*.parquet")):
        if file.stem == "flights":  # shuffled folds reward memorising each day's weather
            continue
        each = (
            pl.DataFrame([_fold(bench, file, fold) for fold in range(3)]).mean().row(0, named=True)
        )
        each |= {
            "table": file.stem,
            "ratio": each["ap"] / each["peer_ap"],
            "loss_ratio": each["loss"] / each["peer_loss"],
        }
        results.append(each | {"catboost": catboost.get(file.stem, np.nan) / each["peer_ap"]})
        figures = (f"{each[key]:.3f}" for key in ("ap", "peer_ap", "ratio", "loss_ratio"))
        yield row(
            file.stem,
            *figures,
            f"{each['kilobytes']:,.0f}",
            f"{each['seconds']:.1f}",
            f"{each['peer_seconds']:.1f}",
        )
    every = pl.DataFrame(results)
    yield (
        f"\nAP ratio: mean {every['ratio'].mean():.3f}, median {every['ratio'].median():.3f}, "
        f"worst {every['ratio'].min():.3f}. "
        f"CatBoost's recorded mean: {every['catboost'].mean():.3f}. Median log loss ratio: "
        f"{every['loss_ratio'].median():.3f}. "
        f"Median SQL of the binary tables: {every.filter(classes=2)['kilobytes'].median():.0f} KB."
    )
    _plot(every.sort("ratio"), bench.plot)


def _fold(bench: Bench, file: Path, fold: int) -> dict[str, float]:
    job = bench.job(file.stem, {"url": file, "where": f"fold <> {fold}"}, "fold")
    run, model = bench.train(job)
    peer = timed("benchmarks.peers", "stopped", file, fold, bench.work / "peer.npy")
    test = pl.read_parquet(file).filter(fold=fold)
    classes, scores = test["label"].unique().sort(), model.predict(test)
    truth = np.stack([test["label"] == each for each in classes], axis=1)
    if len(classes) == 2:
        ours = np.stack([1 - scores["probability"], scores["probability"]], axis=1)
    else:
        ours = scores.select(f"probability_{each}" for each in classes).to_numpy()
    figures = {"seconds": run.seconds, "peer_seconds": peer.seconds, "classes": len(classes)}
    for prefix, chances in (("", ours), ("peer_", np.load(bench.work / "peer.npy"))):
        first = int(len(classes) == 2)
        figures[f"{prefix}ap"] = average_precision_score(truth[:, first:], chances[:, first:])
        figures[f"{prefix}loss"] = -np.log(np.maximum(chances[truth], 1e-15)).mean()
    return figures | {"kilobytes": len(pilz.export(job, table="t").sql.encode()) / 1000}


def _plot(results: pl.DataFrame, file: Path) -> None:
    figure = Figure(figsize=(8, 4.6), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    titles = {
        "ratio": "Average precision (higher is better)",
        "loss_ratio": "Log loss (lower is better)",
    }
    for axes, (column, title), sign in zip((left, right), titles.items(), (1, -1), strict=True):
        change = (results[column].to_numpy() - 1) * 100
        bars = axes.barh(
            results["table"], change, color=np.where(change * sign >= 0, "#1f5f8b", "#c8452d")
        )
        axes.bar_label(bars, fmt="%+.1f", padding=2, fontsize=8)
        axes.set(title=title, xlabel="Pilz against LightGBM, %", xmargin=0.2)
        axes.axvline(0, color="black", linewidth=0.8)
    figure.savefig(file, dpi=100)
