"""Every command and Python call on the public tables, against training or against LightGBM."""

import timeit
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl

import pilz
from benchmarks.bench import Bench, row, table, timed
from benchmarks.peers import STOPPED, features, fit_stopped
from pilz.sklearn import PilzClassifier

_SHAPES = {
    "small": "tables/telco",
    "wide": "more/polish_bankruptcy",
    "many levels": "tables/amazon_access",
    "several classes": "tables/dry_bean",
    "large": "tables/give_me_credit",
    "largest SQL": "tables/hotel_bookings",
}
_COMMANDS = ("evaluate", "explain", "report", "monitor", "export", "score")
_REASONS = ("--set", "score.reasons=3")
_MANY = 200_000


def commands(bench: Bench) -> Iterator[str]:
    head = [f"`{command}`" for command in ("train", *_COMMANDS)]
    yield from table(["Table", *head, "With reasons", "Most GB", "SQL with reasons"])
    for shape, name in _SHAPES.items():
        output = {"output": {"path": bench.work / f"{shape}.parquet"}}
        job = bench.job("matrix", {"url": bench.data / f"{name}.parquet"}, "fold", score=output)
        trained, _ = bench.train(job)
        runs = [timed("pilz", command, job, "--json") for command in _COMMANDS]
        runs.append(timed("pilz", "score", job, "--json", *_REASONS))
        plain, explained = (len(pilz.export(job, score={"reasons": n}).sql) for n in (0, 3))
        yield row(
            f"{name.partition('/')[2]} ({shape})",
            *(f"{run.seconds:.1f}" for run in (trained, *runs)),
            f"{max(run.gigabytes for run in runs):.2f}",
            f"{explained / plain:.1f}x",
        )


def predicting(bench: Bench) -> Iterator[str]:
    calls = ("Polars", "pandas", "estimator")
    yield from table(
        ["Table", *(f"{rows}, {call}" for rows in ("1 row", "200,000") for call in calls)]
    )
    for name in _SHAPES.values():
        frame = pl.read_parquet(bench.data / f"{name}.parquet").drop("id", "fold").head(30_000)
        label, frame = frame["label"].rank("dense").to_numpy().astype(int) - 1, frame.drop("label")
        ours, theirs = frame.to_pandas(), features(frame.to_pandas())
        estimator, peer = PilzClassifier().fit(ours, label), fit_stopped(theirs, label, STOPPED)
        ratios = []
        for size, repeats in ((1, 50), (_MANY, 1)):
            at, seconds = np.arange(size) % len(frame), partial(_seconds, repeats)
            yardstick = seconds(peer.predict_proba, theirs.iloc[at])
            ratios += [
                seconds(estimator.model_.predict, frame[at]) / yardstick,
                seconds(estimator.model_.predict, ours.iloc[at]) / yardstick,
                seconds(estimator.predict_proba, ours.iloc[at]) / yardstick,
            ]
        yield row(name.partition("/")[2], *(f"{ratio:.2f}" for ratio in ratios))


def _seconds(repeats: int, predict: Callable[[object], object], rows: object) -> float:
    return min(timeit.repeat(lambda: predict(rows), number=repeats, repeat=2))
