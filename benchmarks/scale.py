"""Speed and memory on the synthetic `payments` table."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import duckdb
import lightgbm
import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks import rules_table
from benchmarks.bench import Bench, Timed, row, table, timed
from benchmarks.peers import features

ROWS = 10**7
_SEEDS = 3


def fit_peer(bench: Bench, url: object, percent: int) -> tuple[Timed, np.ndarray]:
    """Its run, and its probabilities on the test rows, corrected for the sampling."""
    file = bench.work / f"peer_{percent}.txt"
    run = timed("benchmarks.peers", "extract_and_fit", url, percent, file)
    log_odds = lightgbm.Booster(model_file=file).predict(
        features(bench.test.to_pandas()), raw_score=True
    )
    return run, 1 / (1 + np.exp(-log_odds) * 100 / percent)


def training(bench: Bench) -> Iterator[str]:
    database = bench.payments(ROWS)
    job = bench.job("payments", {"url": database, "table": "payments"})
    yield from table(
        ["", "Seconds", "Peak GB", "Scans", "AP", "Probability / true rate", "In the top 1%"]
    )
    runs = {
        f"LightGBM, {percent}% of negatives": fit_peer(bench, database, percent)
        for percent in (100, 2)
    }
    for seed in range(_SEEDS):
        run, model = bench.train(job, f"train.seed={seed}")
        runs[f"Pilz, seed {seed}"] = run, bench.chances(model)
    for name, (run, chances) in runs.items():
        figures = (
            f"{value:.3f}" for value in (bench.precision(chances), *bench.calibration(chances))
        )
        yield row(
            name,
            f"{run.seconds:.1f}",
            f"{run.gigabytes:.2f}",
            run.printed.get("scans", 1),
            *figures,
        )
    full, sampled, *ours = (run.seconds for run, _ in runs.values())
    yield (
        f"\nPilz's speed: {full / np.mean(ours):.1f}x over all rows, "
        f"{sampled / np.mean(ours):.2f}x over the sample."
    )
    yield f"The true probabilities' AP: {bench.precision(bench.test['true_p'].to_numpy()):.3f}."


def many_rules(bench: Bench) -> Iterator[str]:
    database, file = bench.work / "rules.duckdb", bench.work / "rules.txt"
    rules_table.write(database, ROWS // 2)
    test = rules_table.rows_of(10**6, 10**9)
    peer = timed("benchmarks.peers", "extract_and_fit", database, 100, file)
    run, model = bench.train(bench.job("rules", {"url": database, "table": "payments"}))
    yield from table(["", "Seconds", "Peak GB", "AP"])
    for name, each, chances in (
        (
            "LightGBM, all rows",
            peer,
            lightgbm.Booster(model_file=file).predict(features(test.to_pandas())),
        ),
        ("Pilz", run, model.predict(test)["probability"]),
    ):
        precision = average_precision_score(test["label"], chances)
        yield row(name, f"{each.seconds:.1f}", f"{each.gigabytes:.2f}", f"{precision:.4f}")
    ceiling = average_precision_score(test["label"], test["true_p"])
    yield (
        f"\nPilz's speed: {peer.seconds / run.seconds:.1f}x, with "
        f"{len(model.to_sql('t')) / 1000:.0f} KB of SQL. The true probabilities' AP: {ceiling:.3f}."
    )
    database.unlink()


def scoring(bench: Bench) -> Iterator[str]:
    database = shutil.copy(bench.payments(ROWS), bench.work / "scoring.duckdb")
    job = bench.job(
        "scoring", {"url": database, "table": "payments"}, score={"output": {"table": "scores"}}
    )
    bench.train(job)
    fit_peer(bench, database, 2)
    incremental = ("--set", "score.mode=incremental", "--set", "score.output.table=kept")
    runs = {
        "Extract, LightGBM predict, write back": timed(
            "benchmarks.peers", "extract_predict_write", database, bench.work / "peer_2.txt"
        ),
        "`pilz score`": timed("pilz", "score", job, "--json"),
        "`pilz score`, `reasons: 3`": timed(
            "pilz", "score", job, "--json", "--set", "score.reasons=3"
        ),
        "`pilz score`, incremental: the first run": timed(
            "pilz", "score", job, "--json", *incremental
        ),
    }
    with duckdb.connect(database) as connection:
        connection.execute(
            f"ATTACH '{bench.payments(ROWS // 100, ROWS)}' AS new; INSERT INTO payments FROM "
            "new.payments"
        )
    runs["The same with 1% new rows"] = timed("pilz", "score", job, "--json", *incremental)
    yield from table(["", "Seconds", "Peak GB", "Rows scored"])
    for name, run in runs.items():
        yield row(
            name, f"{run.seconds:.1f}", f"{run.gigabytes:.2f}", f"{run.printed.get('rows', ROWS):,}"
        )
    peer, full, _, _, later = (run.seconds for run in runs.values())
    yield (
        f"\nPilz's speed: {peer / full:.1f}x. With 1% new rows it takes {later / full:.2f} of a "
        "full run."
    )
    Path(database).unlink()


def wide(bench: Bench) -> Iterator[str]:
    database = shutil.copy(bench.payments(10**6), bench.work / "wide.duckdb")
    noise = ", ".join(
        f"(hash(hash(id, {n})) >> 11) / 9007199254740992e0 AS noise{n}" for n in range(270)
    )
    with duckdb.connect(database) as connection:
        connection.execute(f"CREATE TABLE wide AS SELECT *, {noise} FROM payments")
    sources = {
        "30 features": {"url": database, "table": "payments"},
        "300 features": {"url": database, "table": "wide"},
    }
    yield from _against_the_first(bench, sources)
    Path(database).unlink()


def hundred_million(bench: Bench) -> Iterator[str]:
    sources = {
        f"{rows // 10**6}M rows": {"url": bench.payments_parquet(rows)}
        for rows in (ROWS, 10 * ROWS)
    }
    yield from _against_the_first(bench, sources)
    shutil.rmtree(Path(sources["100M rows"]["url"]).parent)


def _against_the_first(bench: Bench, sources: dict[str, dict[str, object]]) -> Iterator[str]:
    yield from table(["", "Seconds", "Ratio", "Peak GB", "Ratio", "Scans", "Held-out AP"])
    runs = {name: bench.train(bench.job("sized", source))[0] for name, source in sources.items()}
    first = next(iter(runs.values()))
    for name, run in runs.items():
        time = f"{run.seconds:.1f}", f"{run.seconds / first.seconds:.1f}"
        memory = f"{run.gigabytes:.2f}", f"{run.gigabytes / first.gigabytes:.1f}"
        yield row(
            name,
            *time,
            *memory,
            run.printed["scans"],
            f"{run.printed['metrics']['average_precision']:.3f}",
        )
