"""Accuracy on the public tables, over their three fixed folds."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from sklearn.metrics import average_precision_score

import pilz
from benchmarks.bench import Bench, row, table
from benchmarks.peers import STOPPED, features, fit_stopped

_LEFT_OUT = ("flights", "kdd99")
"""Shuffled folds reward learning each day's weather, or a repeated row, by heart."""


def accuracy(bench: Bench) -> Iterator[str]:
    head = ["AP", "LightGBM's", "AP ratio", "Log loss ratio", "SQL, KB", "Seconds", "Time ratio"]
    yield from table(["Table", *head])
    pilz.train(
        pl.read_parquet(bench.data / "tables/telco.parquet"), target="label"
    )  # loads kernels
    results = []
    for file in sorted(bench.data.glob("[tm]*/*.parquet")):
        if file.stem in _LEFT_OUT:
            continue
        frame = pl.read_parquet(file)
        each = pl.DataFrame([_fold(frame, fold) for fold in range(3)]).mean().row(0, named=True)
        each |= {
            "table": file.stem,
            "folder": file.parent.name,
            "ratio": each["ap"] / each["peer_ap"],
            "loss_ratio": each["loss"] / each["peer_loss"],
            "time_ratio": each["seconds"] / each["peer_seconds"],
        }
        results.append(each)
        figures = (f"{each[key]:.3f}" for key in ("ap", "peer_ap", "ratio", "loss_ratio"))
        times = (f"{each[key]:.1f}" for key in ("seconds", "time_ratio"))
        yield row(file.stem, *figures, f"{each['kilobytes']:,.0f}", *times)
    every = pl.DataFrame(results)
    binary = every.filter(classes=2)
    yield (
        f"\nAP ratio: mean {every['ratio'].mean():.3f}, median {every['ratio'].median():.3f}, "
        f"worst {every['ratio'].min():.3f}. SQL of the binary tables: median "
        f"{binary['kilobytes'].median():.0f} KB, largest {binary['kilobytes'].max():.0f} KB. "
        f"Median time ratio: {binary.filter(folder='more')['time_ratio'].median():.1f} on more/, "
        f"{binary['time_ratio'].median():.1f} on all binary tables."
    )
    _plot(every.sort("ratio"), bench.plot)


def many_classes(bench: Bench) -> Iterator[str]:
    yield from table(["Table", "Seconds", "LightGBM's", "SQL, KB"])
    each = _fold(pl.read_parquet(bench.data / "more/kdd99.parquet"), 0)
    yield row("kdd99", *(f"{each[key]:.0f}" for key in ("seconds", "peer_seconds", "kilobytes")))


def _fold(frame: pl.DataFrame, fold: int) -> dict[str, float]:
    is_test, classes = (frame["fold"] == fold).to_numpy(), frame["label"].unique().sort()
    label, rows = (
        frame["label"].rank("dense").to_numpy().astype(int) - 1,
        features(frame.to_pandas()),
    )
    fit, fit_rows, start = frame.filter(~is_test).drop("fold"), rows[~is_test], time.perf_counter()
    model = pilz.train(fit, target="label", source={"key": "id"})
    middle = time.perf_counter()
    peer = fit_stopped(fit_rows, label[~is_test], STOPPED)
    figures = {"seconds": middle - start, "peer_seconds": time.perf_counter() - middle}
    scores, truth = model.predict(frame.filter(is_test)), np.eye(len(classes))[label[is_test]] > 0
    ours, theirs = np.zeros((2, *truth.shape))
    theirs[:, peer.classes_] = peer.predict_proba(rows[is_test])
    if is_binary := len(classes) == 2:
        ours = np.stack([1 - scores["probability"], scores["probability"]], axis=1)
    for at, each in enumerate(classes):
        ours[:, at] = scores.get_column(f"probability_{each}", default=ours[:, at])
    for prefix, chances in (("", ours), ("peer_", theirs)):
        figures[f"{prefix}ap"] = average_precision_score(
            truth[:, is_binary:], chances[:, is_binary:]
        )
        figures[f"{prefix}loss"] = -np.log(np.maximum(chances[truth], 1e-15)).mean()
    kilobytes = len(model.to_sql("t", key="id").encode()) / 1000
    return figures | {"kilobytes": kilobytes, "classes": len(classes)}


def _plot(results: pl.DataFrame, file: Path) -> None:
    figure = Figure(figsize=(8, 5.6), layout="constrained")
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
