"""A row's own history: accuracy on card payments, and how time grows with one large merchant."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import duckdb
import lightgbm
import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, roc_auc_score

import pilz
from benchmarks.bench import Bench, row, table, timed
from benchmarks.peers import AT_SCALE, TREES_AT_SCALE

_ENTITIES = ["card_id", "merchant_id", ["card_id", "device_id"]]
_TRAINED_ON = "2026-08-29"
# One merchant has 15% of the payments. A new device and a large amount make fraud likelier.
_PAYMENTS = """
COPY (
  WITH drawn AS (
    SELECT i AS tx_id, TIMESTAMP '2026-01-01' + to_seconds(hash(i * 8) % (240 * 86400)) AS ts,
      (hash(i * 8 + 1) % ({rows} // 30))::BIGINT AS card_id, hash(i * 8 + 2) % 50 = 0 AS is_new,
      exp(hash(i * 8 + 3) % 1000 / 400) AS times, hash(i * 8 + 4) % 1000 AS luck,
      if(hash(i * 8 + 5) % 100 < 15, 0, hash(i * 8 + 6) % ({rows} // 250))::BIGINT AS merchant_id
    FROM range({rows}) AS rows(i))
  SELECT tx_id, ts, card_id, merchant_id, if(is_new, -tx_id, card_id) AS device_id,
    round(times * (5 + card_id % 40), 2) AS amount, 'c' || card_id % 4 AS country,
    (luck < 3 + if(is_new, 40 * times, 0))::INT AS fraud
  FROM drawn) TO '{file}'
"""


def _job(bench: Bench, file: Path, **sections: object) -> Path:
    job = {
        "source": {"url": str(file), "key": "tx_id", "as_of": _TRAINED_ON, "where": "ts < :as_of"},
        "target": {"column": "fraud", "delay": "30 days"},
        "features": {"history": _ENTITIES},
    }
    (written := bench.work / "history.yaml").write_text(json.dumps(job | sections))
    return written


def accuracy(bench: Bench) -> Iterator[str]:
    output, runs = bench.work / "cards.parquet", []
    later = {"source": {"where": f"ts >= DATE '{_TRAINED_ON}'"}, "keep": "fraud"}
    file = bench.data / "events/cards/payments.parquet"
    job = _job(bench, file, score=later | {"output": {"path": str(output)}})
    for seed in range(3):
        run = bench.train(job, f"train.seed={seed}")[0]
        pilz.score(job)
        both = pl.read_parquet(output)["fraud", "probability"]
        runs.append((average_precision_score(*both), roc_auc_score(*both), run.seconds))
    precision, auc, seconds = np.mean(runs, axis=0)
    yield from table(["", "AP", "ROC AUC", "Seconds"])
    yield row("cards", f"{precision:.3f}", f"{auc:.3f}", f"{seconds:.1f}")


def scale(bench: Bench) -> Iterator[str]:
    yield from table(["", "Seconds", "Peak GB"])
    for rows in (10**6, 10**7):
        file = bench.work / f"cards_{rows}.parquet"
        duckdb.sql(_PAYMENTS.format(rows=rows, file=file))
        run = bench.train(_job(bench, file))[0]
        yield row(f"Pilz, {rows:,} payments", f"{run.seconds:.1f}", f"{run.gigabytes:.2f}")
    peer = timed("benchmarks.history", file)
    yield row("Window SQL and LightGBM, the same", f"{peer.seconds:.1f}", f"{peer.gigabytes:.2f}")
    yield f"\nPilz's speed: {peer.seconds / run.seconds:.1f}x."


def by_hand(file: str) -> None:
    """Compute eight window features for each entity, and fit all rows whose labels are final."""
    columns = []
    for entity in ("card_id", "merchant_id", "card_id, device_id"):

        def over(oldest: str, newest: str = "1 second", entity: str = entity) -> str:
            start = f"INTERVAL {oldest}" if oldest else "UNBOUNDED"
            frame = f"RANGE BETWEEN {start} PRECEDING AND INTERVAL {newest} PRECEDING"
            return f"OVER (PARTITION BY {entity} ORDER BY ts {frame})"

        columns += [f"count(*) {over(length)}" for length in ("", "1 day", "7 days", "30 days")]
        columns += [f"epoch(ts - max(ts) {over('')})", f"amount / avg(amount) {over('')}"]
        columns += [f"avg(fraud) {over(length, '30 days')}" for length in ("", "60 days")]
    listed = ", ".join(f"({column})::FLOAT AS c{at}" for at, column in enumerate(columns))
    rows = duckdb.sql(
        f"SELECT fraud, amount::FLOAT AS amount, {listed} FROM '{file}' "
        f"QUALIFY ts <= DATE '{_TRAINED_ON}' - 30"
    ).pl()
    known = lightgbm.Dataset(rows.drop("fraud").to_numpy(), rows["fraud"].to_numpy())
    lightgbm.train(AT_SCALE, known, TREES_AT_SCALE)


if __name__ == "__main__":
    by_hand(sys.argv[1])
