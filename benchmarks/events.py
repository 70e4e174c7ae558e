"""Learning from related tables: accuracy on real warehouses, and speed on a large synthetic one."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import pilz
from benchmarks.bench import Bench, row, table, timed
from pilz.model.related import Aggregate, RelatedFeature

_F1 = {"drivers": None, "results": "date", "qualifying": "date", "standings": "date"}
_RETAIL = {"customers": None, "lines": "InvoiceDate"}
TASKS = [
    ("f1", "top3", "driverId", _F1),
    ("f1", "dnf", "driverId", _F1),
    ("retail", "return", "CustomerID", _RETAIL),
    ("retail", "repeat", "CustomerID", _RETAIL),
    ("oulad", "withdraw", "enrolment_id", {"enrolments": None, "submissions": "submitted_at"}),
    ("grocery", "churn", "user_id", {"users": None, "orders": "date"}),
]
_ROWS, _PEER_ROWS = 1_000_000, 100_000
_PEER_NEEDS = ["featuretools==1.31.*", "pandas<2.3", "setuptools<80", "lightgbm", "duckdb"]
_EVENTS = {"related": [{"table": "events", "join": "customer_id", "time": "happened_at"}]}


def accuracy(bench: Bench) -> Iterator[str]:
    yield from table(["Task", "ROC AUC", "Related features", "Seconds"])
    for folder, task, join, times in TASKS:
        place = bench.data / "events" / folder
        related = [
            {"url": place / f"{t}.parquet", "join": join, "time": at} for t, at in times.items()
        ]
        source = {
            "url": place / f"labels_{task}.parquet",
            "key": [join, "cutoff"],
            "where": "split = 'train'",
        }
        job = bench.job(task, source, features={"exclude": "split", "related": related})
        test = pl.read_parquet(source["url"]).filter(split="test")
        runs = []
        for seed in range(3):
            run, model = bench.train(job, f"train.seed={seed}")
            scores = pilz.score(job, data=test, source={"where": None}).frame.join(
                test, source["key"]
            )
            used = len(model.stored.related_inputs.names)
            runs.append((roc_auc_score(scores["label"], scores["probability"]), used, run.seconds))
        auc, used, seconds = np.mean(runs, axis=0)
        yield row(f"{folder} {task}", f"{auc:.3f}", f"{used:.0f}", f"{seconds:.1f}")


def scale(bench: Bench) -> Iterator[str]:
    yield from table(["", "Labelled rows", "Seconds", "Peak GB"])
    for rows in (_PEER_ROWS, _ROWS):
        database = _warehouse(bench, rows)
        source = {"url": database, "table": "labelled", "key": "customer_id"}
        job = bench.job("events", source, features=_EVENTS, score={"output": {"table": "scores"}})
        run, model = bench.train(job)
        yield row("`pilz train`", f"{rows:,}", f"{run.seconds:.1f}", f"{run.gigabytes:.2f}")
    asked = bench.train(_weekly_question(bench, database))[0]
    yield row(
        "`pilz train` on a weekly question",
        f"{_ROWS:,} customers",
        f"{asked.seconds:.1f}",
        f"{asked.gigabytes:.2f}",
    )
    run = timed("pilz", "score", job, "--json")
    yield row("`pilz score`", f"{_ROWS:,}", f"{run.seconds:.1f}", f"{run.gigabytes:.2f}")
    features = by_hand(model.stored.related_inputs.tables[0].features)
    with duckdb.connect(database) as connection:
        start = time.perf_counter()
        connection.execute(f"CREATE TEMP TABLE features AS {features}")
        yield row(
            "A hand-written query of its features",
            f"{_ROWS:,}",
            f"{time.perf_counter() - start:.1f}",
            "",
        )


def _weekly_question(bench: Bench, database: Path) -> Path:
    source = {"url": database, "query": "SELECT customer_id FROM labelled", "key": "customer_id"}
    orders = _EVENTS["related"][0] | {"where": "kind = 'order'"}
    target = {"predict": "none", "events": orders, "within": 60, "active": 90, "every": 7}
    return bench.job("question", source, target=target, features=_EVENTS)


def by_hand(features: Sequence[RelatedFeature]) -> str:
    """The same features as one would write them for DuckDB: one join and one GROUP BY."""

    def sql(of: Aggregate) -> str:
        value = of.measure and of.measure.column.name
        value = (
            f"({value} = '{of.measure.level}')::INT" if of.measure and of.measure.level else value
        )
        total = {
            "count": "count(happened_at)",
            "active_days": "count(DISTINCT happened_at::DATE)",
            "recency": "epoch(cutoff - max(happened_at))",
            "tenure": "epoch(cutoff - min(happened_at))",
            "gap": "epoch(max(happened_at) - min(happened_at)) / (count(*) - 1)",
            "occasions": "count(DISTINCT happened_at)",
            "last": f"arg_max({value}, happened_at)",
            "distinct": f"count(DISTINCT {value})",
        }.get(of.function, f"{of.function}({value})")
        window = f" FILTER (happened_at > cutoff - to_hours({24 * (of.days or 0):.0f}))"
        return f"({total}{window * bool(of.days)})"

    columns = [(" - " if f.minus else " / ").join(map(sql, f.aggregates)) for f in features]
    return (
        f"SELECT l.customer_id, {', '.join(columns)} FROM labelled l LEFT JOIN events e "
        "ON e.customer_id = l.customer_id AND happened_at <= cutoff GROUP BY l.customer_id, cutoff"
    )


def featuretools(bench: Bench) -> Iterator[str]:
    python, database = bench.environment(*_PEER_NEEDS), _warehouse(bench, _PEER_ROWS)
    run = timed("benchmarks.featuretools_peer", database, python=python)
    yield from table(["", "Labelled rows", "Seconds", "Peak GB"])
    yield row(
        "featuretools and LightGBM", f"{_PEER_ROWS:,}", f"{run.seconds:.1f}", f"{run.gigabytes:.2f}"
    )


def _warehouse(bench: Bench, rows: int) -> Path:
    file = bench.work / f"events_{rows}.duckdb"
    if not file.exists():
        with duckdb.connect(file) as connection:
            connection.execute(f"SET VARIABLE n_rows = {rows}")
            connection.execute(Path(__file__).with_suffix(".sql").read_text())
    return file
