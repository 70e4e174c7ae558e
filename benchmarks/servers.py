"""`payments` in PostgreSQL, Trino, ClickHouse and Spark, on throw-away servers."""

from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

import pilz
from benchmarks.bench import Bench, Timed, read, row, table, timed
from benchmarks.peers import STOPPED, features, fit_stopped
from benchmarks.scale import fit_peer
from tests.support import engines, servers, warehouses

_SERVER_ROWS = 5 * 10**6


def postgres(bench: Bench) -> Iterator[str]:
    with servers.postgres() as url:
        _load(bench, url, bench.payments(_SERVER_ROWS))
        job = bench.job("postgres", {"url": url, "table": "payments"})
        peer, peer_chances = fit_peer(bench, url, 100)
        run, model = bench.train(job)
    yield from _against(bench, run, model, peer, peer_chances)


def trino(bench: Bench) -> Iterator[str]:
    with servers.trino("-XX:+TieredCompilation") as url:
        yield from _on_warehouse(bench, warehouses.Trino(bench.work, url))


def clickhouse(bench: Bench) -> Iterator[str]:
    from chdb.session import Session

    with Session(path := str(bench.work / "chdb")) as session:
        warehouse = engines.ClickHouse(bench.work, session, path)
        warehouse.load("payments", read(bench.payments(_SERVER_ROWS)))
    yield from _on_warehouse(bench, warehouse, is_loaded=True)


def _on_warehouse(
    bench: Bench, warehouse: engines.Engine, is_loaded: bool = False
) -> Iterator[str]:
    if not is_loaded:
        warehouse.load("payments", read(bench.payments(_SERVER_ROWS)))
    name = warehouse.qualified("payments")
    run, model = bench.train(bench.job("warehouse", {"url": warehouse.url, "table": name}))
    yield from _against(bench, run, model, *fit_peer(bench, f"{warehouse.url}#{name}", 100))


def _against(
    bench: Bench, run: Timed, model: pilz.Model, peer: Timed, peer_chances: np.ndarray
) -> Iterator[str]:
    yield from table(["", "Seconds", "Peak GB", "Rows fetched", "AP"])
    for name, each, chances in (
        ("Extract and fit LightGBM", peer, peer_chances),
        ("Pilz", run, bench.chances(model)),
    ):
        fetched = each.printed.get("rows_fetched", _SERVER_ROWS) / _SERVER_ROWS
        yield row(
            name,
            f"{each.seconds:.1f}",
            f"{each.gigabytes:.2f}",
            f"{fetched:.1%}",
            f"{bench.precision(chances):.3f}",
        )
    yield f"\nPilz's speed: {peer.seconds / run.seconds:.1f}x."


def postgres_scoring(bench: Bench) -> Iterator[str]:
    file, database = bench.data / "tables/adult.parquet", bench.work / "adult.duckdb"
    frame, peer_file = pd.read_parquet(file), bench.work / "adult.txt"
    fit_stopped(features(frame), frame["label"].to_numpy(), STOPPED).booster_.save_model(peer_file)
    model = bench.train(bench.job("adult", {"url": file}, "fold"))[1]
    with duckdb.connect(database) as connection:
        connection.execute(
            "CREATE TABLE payments AS SELECT t.* EXCLUDE (fold) "
            f"REPLACE (row_number() OVER () AS id) FROM '{file}' AS t, range(21) LIMIT 1000000"
        )
    with servers.postgres() as url:
        _load(bench, url, database)
        source, output = {"url": url, "table": "payments"}, {"output": {"table": "scores"}}
        job = bench.job("scored", source, model=model.path, score=output)
        peer = timed("benchmarks.peers", "predict_from_postgres", url, peer_file)
        run = timed("pilz", "score", job, "--json")
    yield (
        f"Extract, LightGBM and write back: {peer.seconds:.1f} s. `pilz score`: "
        f"{run.seconds:.1f} s. Pilz's speed: {peer.seconds / run.seconds:.1f}x."
    )


def _load(bench: Bench, url: str, database: Path) -> None:
    import psycopg

    file = bench.work / "payments.csv"
    with duckdb.connect(database, read_only=True) as source:
        source.execute(f"COPY payments TO '{file}' (HEADER false)")
        described = source.sql("DESCRIBE payments").fetchall()
    columns = ", ".join(
        f'"{name}" {kind.replace("DOUBLE", "float8").replace("TINYINT", "smallint")}'
        for name, kind, *_ in described
    )
    with psycopg.connect(url, autocommit=True) as server, file.open("rb") as text:
        server.execute(f"CREATE UNLOGGED TABLE payments ({columns})")
        with server.cursor().copy("COPY payments FROM STDIN (FORMAT csv)") as rows:
            while block := text.read(2**20):
                rows.write(block)
        server.execute("VACUUM ANALYZE payments")
    file.unlink()


def spark(bench: Bench) -> Iterator[str]:
    yield from table(
        ["Rows", "Train, seconds", "Score, seconds", "In DuckDB", "Scans", "Rows fetched", "AP"]
    )
    with servers.spark("local-cluster[2,1,1024]") as url:
        for rows in (10**6, 10**7):
            source = {
                "url": url,
                "query": f"SELECT * FROM parquet.`{bench.payments_parquet(rows)}`",
            }
            job = bench.job("spark", source, score={"output": {"table": "scores"}})
            run, model = bench.train(job)
            scored = timed("pilz", "score", job, "--json")
            local = {"url": bench.payments_parquet(rows)}
            output = {"output": {"path": bench.work / "scores.parquet"}}
            local_job = bench.job("local", local, model=model.path, score=output)
            traffic = run.printed["scans"], f"{run.printed['rows_fetched']:,}"
            yield row(
                f"{rows // 10**6}M",
                f"{run.seconds:.0f}",
                f"{scored.seconds:.0f}",
                f"{timed('pilz', 'score', local_job, '--json').seconds:.0f}",
                *traffic,
                f"{bench.precision(bench.chances(model)):.3f}",
            )
