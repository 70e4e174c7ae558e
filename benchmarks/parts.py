"""What each part of the learner gains: train without it, and compare on later or unseen rows."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, log_loss

import pilz
from benchmarks import events, rules_table
from benchmarks.bench import Bench, row, table
from pilz.learn import levels, schedule
from pilz.learn.booster import Booster
from pilz.learn.derived import arithmetic, crosses
from pilz.learn.distil.student import Student

GROUPS = ("shuffled", "dated", "event", "large")
_TIMED = ("dated", "event")
_SHUFFLED = (
    "adult ai4i amazon_access bank credit_default give_me_credit mammography online_shoppers "
    "telco vehicle_fraud coupon diabetes130 heloc polish_bankruptcy"
)
_SEEDS = 2


def _without(*stages: schedule.Stage) -> AbstractContextManager[Any]:
    return patch.object(schedule, "STAGES", [s for s in schedule.STAGES if s not in stages])


# Each part has a way to switch it off, and the groups of tables in which it runs at all.
PARTS = {
    "post-stratifying": (_without(schedule.post_stratify), ("large",)),
    "correcting levels": (_without(schedule.correct_codes), GROUPS),
    "smoothing": (patch.object(levels, "_smooth_outlier_periods", lambda t, *_: t), _TIMED),
    "growing samples": (patch.object(Booster, "_adapt_sample_size", lambda *_: None), GROUPS),
    "drift": (_without(schedule.drift), _TIMED),
    "first tree": (_without(schedule.first_tree), GROUPS),
    "crosses": (patch.object(crosses, "find", lambda *_: []), GROUPS),
    "formulas": (patch.object(arithmetic, "find", lambda *_: []), GROUPS),
    "stumps": (patch.object(schedule, "_stumps", lambda *_: None), GROUPS),
    "distilling": (patch.object(Student, "settle", lambda _: None), GROUPS),
}


@dataclass(frozen=True)
class Task:
    job: dict[str, Any]
    test: pl.DataFrame

    def figures(self, seed: int) -> tuple[float, float, int]:
        """Return the average precision, the log loss and the size of the trees."""
        model = pilz.train(self.job, train={"seed": seed})
        source = {"key": self.job["source"]["key"]}
        scores = pilz.score(self.test, model=model, source=source, features=self.job["features"])
        both = scores.frame.join(self.test, source["key"])
        truth, chances = both["label"], both["probability"]
        size = len(model.stored.predictor.model_dump_json(exclude_defaults=True))
        return average_precision_score(truth, chances), log_loss(truth, chances), size


def _task(source: dict[str, Any], test: pl.DataFrame, **features: Any) -> Task:
    return Task({"source": {"key": "id"} | source, "target": "label", "features": features}, test)


def tasks(bench: Bench, group: str) -> Iterator[Task]:
    def by_split(file: Any, key: Any = "id", **features: Any) -> Task:
        source = {"url": str(file), "key": key, "where": "split = 'train'"}
        return _task(
            source, pl.read_parquet(file).filter(split="test"), exclude="split", **features
        )

    if group == "shuffled":
        for name in _SHUFFLED.split():
            [file] = bench.data.glob(f"[tm]*/{name}.parquet")
            test = pl.read_parquet(file).filter(fold=0)
            yield _task({"url": str(file), "where": "fold <> 0"}, test, exclude="fold")
    elif group == "dated":
        yield from map(by_split, sorted((bench.data / "dated").glob("*.parquet")))
    elif group == "event":
        for folder, task, join, times in events.TASKS:
            place = bench.data / "events" / folder
            related = [
                {"url": str(place / f"{name}.parquet"), "join": join, "time": time}
                for name, time in times.items()
            ]
            yield by_split(place / f"labels_{task}.parquet", [join, "cutoff"], related=related)
    else:
        if not (rules := bench.work / "rules_parts.duckdb").exists():
            rules_table.write(rules, 1_500_000)
        tests = {bench.payments(3_000_000): bench.test, rules: rules_table.rows_of(500_000, 10**9)}
        for file, test in tests.items():
            yield _task({"url": str(file), "table": "payments"}, test, exclude="true_p")


def ablation(bench: Bench) -> Iterator[str]:
    """Give the change that leaving a part out makes, as a mean over each group's tables."""
    yield from table(["Without", "Tables", "AP", "Worst AP", "Log loss", "Size"])
    every = {group: list(tasks(bench, group)) for group in GROUPS}

    def measured(switch: AbstractContextManager[Any], group: str) -> np.ndarray:
        with switch:
            runs = [[task.figures(seed) for task in every[group]] for seed in range(_SEEDS)]
        return np.mean(runs, axis=0)

    whole = {group: measured(nullcontext(), group) for group in GROUPS}
    for part, (switch, groups) in PARTS.items():
        for group in groups:
            change = measured(switch, group) / whole[group] - 1
            precision, loss, size = change.mean(axis=0)
            cells = (f"{each:+.2%}" for each in (precision, change[:, 0].min(), loss))
            yield row(part, group, *cells, f"{size:+.0%}")
