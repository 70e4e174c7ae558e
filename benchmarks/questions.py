"""Questions of raw tables: accuracy on the later answers of real warehouses, and speed."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
import lightgbm
import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import pilz
from benchmarks.bench import Bench, row, table, timed


@dataclass(frozen=True)
class Task:
    """`tables` has each event table's join column and time. The first answers the question."""

    folder: str
    name: str
    source: str
    key: str
    tables: dict[str, tuple[str, str]]
    predict: str
    within: int
    active: int
    as_of: str
    where: str | None = None
    keep: list[str] = field(default_factory=list)

    def job(self, data: Path) -> dict[str, Any]:
        place = data / "events" / self.folder
        events, *related = (
            {"url": str(place / f"{name}.parquet"), "join": {join: self.key}, "time": time}
            for name, (join, time) in self.tables.items()
        )
        source = {"url": str(place / f"{self.source}.parquet"), "key": self.key}
        return {
            "source": source | {"as_of": self.as_of},
            "target": {
                "predict": self.predict,
                "events": events | {"where": self.where},
                "within": f"{self.within} days",
                "active": f"{self.active} days",
            },
            "features": {"related": related, "keep": self.keep},
        }

    def answers(self, data: Path) -> pl.DataFrame:
        found = pl.read_parquet(data / "events" / self.folder / f"answers_{self.name}.parquet")
        return found.rename({found.columns[0]: self.key})


_LINES, _ORDERS = {"lines": ("CustomerID", "InvoiceDate")}, {"orders": ("user_id", "date")}
_POSTS = {
    "posts": ("OwnerUserId", "CreationDate"),
    "comments": ("UserId", "CreationDate"),
    "badges": ("UserId", "Date"),
}
_SOLD = "Quantity > 0"
YES_OR_NO = [
    Task("retail", "lapse", "customers", "CustomerID", _LINES, "none", 60, 90, "2011-07-25", _SOLD),
    Task("grocery", "lapse", "users", "user_id", _ORDERS, "none", 60, 90, "2008-09-01"),
    Task("travel_stack", "again", "users", "Id", _POSTS, "any", 91, 365, "2016-10-03"),
]


def scored(task: Task, data: Path, work: Path, **options: Any) -> pl.DataFrame:
    """Score each cutoff of the answers, whose rows must be exactly those that Pilz asks about."""
    answers, parts = task.answers(data), []
    output = {"output": {"path": str(work / f"{task.folder}_{task.name}.parquet")}}
    for cutoff, rows in answers.partition_by("cutoff", as_dict=True).items():
        pilz.score(task.job(data), as_of=cutoff[0].date(), score=output, **options)
        scores = pl.read_parquet(output["output"]["path"])
        parts.append(rows.join(scores, task.key))
        assert len(parts[-1]) == len(rows) == len(scores), (len(rows), len(scores))
    return pl.concat(parts)


def accuracy(bench: Bench) -> Iterator[str]:
    head = [
        "Question",
        "ROC AUC",
        "LightGBM's",
        "Printed",
        "Mean probability over the rate",
        "Seconds",
    ]
    yield from table(head)
    for task in YES_OR_NO:
        runs = []
        for seed in range(3):
            run, model = bench.train(written(bench, task), f"train.seed={seed}")
            both = scored(task, bench.data, bench.work, model=model)
            truth, chances = both["label"], both["probability"]
            printed = model.summary.classes["1"].roc_auc
            runs.append(
                (roc_auc_score(truth, chances), printed, chances.mean() / truth.mean(), run.seconds)
            )
        auc, printed, level, seconds = np.mean(runs, axis=0)
        truth, predictions = peer(bench, task, "binary")
        theirs = np.mean([roc_auc_score(truth, each) for each in predictions])
        figures = (f"{each:.3f}" for each in (auc, theirs, printed))
        yield row(f"{task.folder} {task.name}", *figures, f"{level:.2f}", f"{seconds:.1f}")


def written(bench: Bench, task: Task) -> Path:
    file = bench.work / f"{task.folder}_{task.name}.yaml"
    file.write_text(json.dumps(task.job(bench.data)))
    return file


def peer(bench: Bench, task: Task, objective: str) -> tuple[np.ndarray, list[np.ndarray]]:
    """Fit LightGBM to window aggregates at up to 40 cutoffs, and predict the answers, by seed."""
    labels = pl.from_arrow(duckdb.sql(pilz.labels(task.job(bench.data), sql=True).sql).arrow())
    labels = labels.filter(pl.col("cutoff").rank("dense", descending=True) <= 40)
    known, later = (_by_hand(bench, task, rows) for rows in (labels, task.answers(bench.data)))
    is_last = (known["cutoff"] == known["cutoff"].max()).to_numpy()
    x, x_later = (
        rows.drop(task.key, "cutoff", "label").cast(pl.Float64).to_numpy()
        for rows in (known, later)
    )
    y, predictions = known["label"].cast(pl.Float64).to_numpy().clip(0), []
    for seed in range(3):
        settings = {"objective": objective, "seed": seed, "verbose": -1, "learning_rate": 0.05}
        settings |= {"feature_fraction": 0.7, "lambda_l2": 5}
        trial = lightgbm.train(
            settings | {"early_stopping_round": 40},
            lightgbm.Dataset(x[~is_last], y[~is_last]),
            1000,
            [lightgbm.Dataset(x[is_last], y[is_last])],
        )
        final = lightgbm.train(settings, lightgbm.Dataset(x, y), trial.best_iteration)
        predictions.append(final.predict(x_later))
    return later["label"].to_numpy(), predictions


def _by_hand(bench: Bench, task: Task, rows: pl.DataFrame) -> pl.DataFrame:
    for number, (name, (join, time)) in enumerate(task.tables.items()):
        file = bench.data / "events" / task.folder / f"{name}.parquet"
        events = duckdb.read_parquet(str(file)).filter(
            task.where if task.where and not number else "true"
        )
        numbers = [
            c
            for c, kind in zip(events.columns, events.dtypes, strict=True)
            if kind.id in ("double", "bigint")
        ]
        values = [c for c in numbers if not c.lower().endswith("id")]
        values += re.findall(r"sum\((.*)\)", task.predict) if not number else []
        totals = [f"epoch(cutoff - {end}({time}))" for end in ("min", "max")]
        for days in (7, 30, 90, 365, 36_500):
            parts = ["count(*)", f"count(DISTINCT {time}::DATE)"]
            parts += [f"{function}({value})" for value in values for function in ("sum", "avg")]
            totals += [f"{part} FILTER ({time} > cutoff - to_days({days}))" for part in parts]
        columns = ", ".join(f"{total} AS {name}{at}" for at, total in enumerate(totals))
        features = duckdb.sql(
            f"SELECT rows.{task.key}, cutoff, {columns} FROM rows JOIN events ON events.{join} = "
            f"rows.{task.key} AND {time} <= cutoff GROUP BY 1, 2"
        )
        rows = rows.join(features.pl(), [task.key, "cutoff"], "left")
    return rows


def kurversc(bench: Bench) -> Iterator[str]:
    python = bench.environment("kurversc==0.1.2", "numpy<2", "pyarrow<18")
    yield from table(["Question", "Seconds", "KurveRSC's", "Speed over it"])
    for task in YES_OR_NO:
        run, place = bench.train(written(bench, task))[0], bench.data / "events" / task.folder
        labels = bench.work / "labels.parquet"
        duckdb.sql(pilz.labels(task.job(bench.data), sql=True).sql).to_parquet(str(labels))
        tables = {n: (str(place / f"{n}.parquet"), *rest) for n, rest in task.tables.items()}
        arguments = place / f"{task.source}.parquet", task.key, json.dumps(tables), labels
        theirs = timed("benchmarks.kurversc_peer", *arguments, python=python).seconds
        yield row(
            f"{task.folder} {task.name}",
            f"{run.seconds:.1f}",
            f"{theirs:.0f}",
            f"{theirs / run.seconds:.0f}x",
        )
