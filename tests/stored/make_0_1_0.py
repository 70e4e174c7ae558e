"""How 0.1.0.tar.gz was made, with the code of commit 681daba. The archive must never change.

python make_0_1_0.py 0.1.0 POSTGRES_URL && tar czf 0.1.0.tar.gz -C 0.1.0 .
"""

import gzip
import json
import os
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

import pilz


def accounts(rows, seed, first_id):
    """The label follows a ratio, a pair of categories, a many-level category and a date."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(7)
    debt, income = rng.uniform(1, 10, (2, rows)).round(2)
    region, product, shop, day = (rng.integers(size, size=rows) for size in (8, 8, 40, 700))
    log_odds = -3 + 3 * (debt / income > 1.5) + effects.normal(0, 2, (8, 8))[region, product]
    log_odds += effects.normal(0, 1, 40)[shop] + 1.5 * (day > 400)
    return pl.DataFrame(
        {
            "id": first_id + np.arange(rows),
            "debt": debt,
            "income": pl.Series(np.where(rng.random(rows) < 0.05, np.nan, income)).fill_nan(None),
            "region": [f"r{n}" for n in region],
            "product": [f"p{n}" for n in product],
            "shop": shop,
            "opened": [date(2023, 1, 1) + timedelta(int(n)) for n in day],
            "defaulted": (rng.random(rows) < 1 / (1 + np.exp(-log_odds))).astype(np.int64),
            "tier": np.array(["gold", "iron", "silver"])[np.digitize(log_odds, [-3, 0])],
        }
    )


def job(name, **sections):
    settings = {
        "source": {"url": "train.parquet", "key": "id"},
        "target": {"column": "defaulted"},
        "features": {"exclude": ["tier"], "categorical": ["shop"]},
        "train": {"n_trees": 200},
    }
    Path(f"{name}.yaml").write_text(json.dumps(settings | sections, indent=2) + "\n")
    return f"{name}.yaml"


def main(folder, postgres):
    Path(folder).mkdir()
    os.chdir(folder)
    accounts(2500, 0, 0).write_parquet("train.parquet")
    (new := accounts(200, 1, 10_000)).write_parquet("new.parquet")
    accounts(800, 2, 20_000).write_parquet("recent.parquet")

    binary = job("binary")
    models = {"binary": pilz.train(binary)}
    models["tuned_on_rows"] = pilz.tune(binary, on="recent.parquet")
    models["tuned_to_rate"] = pilz.tune(binary, base_rate=0.05)
    pilz.models(binary, use=models["binary"].id)
    classes = job(
        "classes",
        source={"url": "train.parquet"},
        target={"column": "tier"},
        features={"exclude": ["defaulted"]},
        train={"n_trees": 4},
        holdout={"time": "opened"},
    )
    models["classes"] = pilz.train(classes)
    Path("ids.json").write_text(json.dumps({k: m.id for k, m in models.items()}, indent=2) + "\n")
    for name, model in models.items():
        model.predict(new).write_parquet(f"{name}.expected.parquet")

    duckdb.connect("scores.duckdb", config={"default_block_size": 16384}).close()
    copy = "COPY stored.new FROM STDIN (FORMAT csv)"
    columns = "id int8, debt float8, income float8, region text, product text, shop int8, "
    columns += "opened date, defaulted int8, tier text"
    create = f"CREATE SCHEMA stored; CREATE TABLE stored.new ({columns})"
    rows = new.write_csv(include_header=False)
    subprocess.run(["psql", postgres, "-c", create, "-c", copy], input=rows, text=True, check=True)
    for mode in ("incremental", "append"):
        here = {"url": "new.parquet"}
        for source, output in (
            (here, {"path": f"{mode}.parquet"}),
            (here, {"path": f"{mode}.csv"}),
            (here, {"url": "scores.duckdb", "table": mode}),
            ({"url": postgres, "table": "stored.new"}, {"table": f"stored.{mode}"}),
        ):
            for day, last in (("2026-01-01", 10_050), ("2026-01-02", 10_100)):
                picked = source | {"where": f"id < {last}"}
                score = {"mode": mode, "source": picked, "output": output, "keep": "region"}
                pilz.score(binary, as_of=day, score=score, decision={"threshold": 0.4})
    dump = ["pg_dump", postgres, "--schema=stored", "--inserts", "--no-owner"]
    lines = subprocess.run(dump, capture_output=True, check=True).stdout.splitlines(keepends=True)
    sql = b"".join(line for line in lines if not line.startswith((b"\\", b"--")))
    Path("postgres.sql.gz").write_bytes(gzip.compress(sql))
    Path("scores.duckdb.gz").write_bytes(gzip.compress(Path("scores.duckdb").read_bytes()))
    for file in (Path("scores.duckdb"), *Path().glob(".*.lock")):
        file.unlink()


if __name__ == "__main__":
    main(*sys.argv[1:])
