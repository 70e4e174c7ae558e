"""Run the benchmark, and print its tables as Markdown."""

import argparse
import os
import platform
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks import (
    ablations,
    amounts,
    dated,
    events,
    history,
    matrix,
    parts,
    public,
    questions,
    scale,
    scorecards,
    servers,
)
from benchmarks.bench import Bench

PARTS = {
    "dated": dated.forward,
    "events": events.accuracy,
    "events-scale": events.scale,
    "questions": questions.accuracy,
    "kurversc": questions.kurversc,
    "amounts": amounts.accuracy,
    "amount-questions": amounts.asked,
    "amounts-scale": amounts.scale,
    "history": history.accuracy,
    "history-scale": history.scale,
    "featuretools": events.featuretools,
    "tables": public.accuracy,
    "many-classes": public.many_classes,
    "credit": scorecards.credit,
    "commands": matrix.commands,
    "predict": matrix.predicting,
    "rules": scale.many_rules,
    "training": scale.training,
    "scoring": scale.scoring,
    "wide": scale.wide,
    "ablation": parts.ablation,
    "pool": ablations.pool,
    "rarity": ablations.rarity,
    "postgres": servers.postgres,
    "postgres-scoring": servers.postgres_scoring,
    "trino": servers.trino,
    "clickhouse": servers.clickhouse,
    "spark": servers.spark,
    "hundred-million": scale.hundred_million,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "data",
        type=Path,
        help="the folder with amounts/, dated/, events/, tables/, more/ and payments.sql",
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--plot", type=Path, default=Path("docs/accuracy.png"))
    arguments = parser.parse_args()
    libraries = ", ".join(f"{name} {version(name)}" for name in ("duckdb", "polars", "lightgbm"))
    print(
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, "
        f"{libraries}"
    )
    with tempfile.TemporaryDirectory(prefix="pilz-benchmark-") as work:
        bench = Bench(arguments.data.resolve(), Path(work), arguments.plot)
        bench.warm_up()
        for part in arguments.only:
            print(f"\n## {part}\n")
            for line in PARTS[part](bench):
                print(line, flush=True)


main()
