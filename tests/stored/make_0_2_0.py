"""How 0.2.0.tar.gz was made, with the code of commit ade19e0. The archive must never change.

python make_0_2_0.py 0.2.0 POSTGRES_URL && tar czf 0.2.0.tar.gz -C 0.2.0 .
"""

import gzip
import json
import os
import subprocess
import sys
from datetime import date, datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

import pilz

DAYS = 400


def accounts(rows, seed, first_id, days=(60, 360)):
    """The label follows a ratio, a many-level category, the weekend and a step in time."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(7)
    debt, income = rng.uniform(1, 10, (2, rows)).round(2)
    region, shop = rng.integers(4, size=rows), rng.integers(40, size=rows)
    day, customer = rng.integers(*days, size=rows), rng.integers(300, size=rows)
    log_odds = -3 + 2 * (debt / income > 1.5) + effects.normal(0, 1, 40)[shop] + 0.5 * region
    log_odds += 1.0 * (day > 200) + 1.0 * (day % 7 > 4) + 2.0 * (customer % 5 == 0)
    return pl.DataFrame(
        {
            "id": first_id + np.arange(rows),
            "customer": customer,
            "debt": debt,
            "income": pl.Series(np.where(rng.random(rows) < 0.05, np.nan, income)).fill_nan(None),
            "region": np.array(["Bern", "Zürich", "Genève", "Basel "])[region],
            "shop": [f"s{n}" for n in shop],
            "opened": [date(2024, 1, 1) + timedelta(int(n)) for n in day],
            "stands_for": rng.integers(1, 4, rows),
            "note": [f"n{first_id + n}" for n in range(rows)],
            "defaulted": (rng.random(rows) < 1 / (1 + np.exp(-log_odds))).astype(np.int64),
            "tier": np.array(["gold", "iron", "silver"])[np.digitize(log_odds, [-2, 0])],
        }
    )


def related_tables():
    """Every fifth customer complains more often."""
    rng = np.random.default_rng(3)
    customer, hours = rng.integers(300, size=6000), rng.integers(DAYS * 24, size=6000)
    complains = rng.random(6000) < np.where(customer % 5 == 0, 0.5, 0.05)
    events = pl.DataFrame(
        {
            "customer": customer,
            "at": [datetime(2024, 1, 1) + timedelta(hours=int(n)) for n in hours],
            "kind": np.where(complains, "complaint", "order"),
            "amount": rng.lognormal(3, 1, 6000).round(2),
        }
    )
    people = pl.DataFrame({"customer": range(300), "segment": [f"g{n % 10}" for n in range(300)]})
    return events, people


def job(name, exclude=(), **sections):
    settings = {
        "source": {"url": "train.parquet", "key": "id"},
        "target": {"column": "defaulted"},
        "features": {"exclude": ["tier", "customer", *exclude]},
        "holdout": {"time": False},
        "score": {"source": {"url": "new.parquet"}, "output": {"path": f"{name}.parquet"}},
    }
    for section, keys in sections.items():
        settings[section] = settings.get(section, {}) | keys
    Path(f"{name}.yaml").write_text(json.dumps(settings, indent=2) + "\n")
    return f"{name}.yaml"


def jobs():
    related = [
        {"url": "events.parquet", "join": "customer", "time": "at"},
        {"url": "people.parquet", "join": "customer"},
    ]
    return {
        "related": job("related", features={"related": related}, holdout={"time": "opened"}),
        "forward": job("forward", target={"delay": "10 days"}, holdout={"time": None}),
        "weights": job("weights", source={"weight": "stands_for"}, holdout={"fraction": 0.2}),
        "scorecard": job(
            "scorecard",
            ["opened"],
            train={"scorecard": True},
        ),
        "classes": job(
            "classes",
            target={"column": "tier"},
            features={"exclude": ["defaulted", "customer"]},
            train={"n_trees": 6},
        ),
    }


def main(folder, postgres):
    Path(folder).mkdir()
    os.chdir(folder)
    accounts(2500, 0, 0).write_parquet("train.parquet")
    (new := accounts(200, 1, 10_000, (360, 390))).write_parquet("new.parquet")
    accounts(800, 2, 20_000, (360, 390)).write_parquet("recent.parquet")
    for name, frame in zip(("events", "people"), related_tables(), strict=True):
        frame.write_parquet(f"{name}.parquet")

    facts = {}
    for name, file in jobs().items():
        model = pilz.train(file)
        pilz.score(file)
        facts[name] = {
            "id": model.id,
            "left_out": model.summary.left_out,
            "log_loss": pilz.evaluate(file, on="recent.parquet").log_loss,
        }
    facts["tuned"] = {"id": pilz.tune("forward.yaml", on="recent.parquet").id}
    pilz.score("forward.yaml", score={"output": {"path": "tuned.parquet"}})
    pilz.models("forward.yaml", use=facts["forward"]["id"])
    Path("facts.json").write_text(json.dumps(facts, indent=2) + "\n")
    pilz.export("forward.yaml", table="accounts", out="forward.sql")
    pilz.export("scorecard.yaml", format="csv", out="card.csv")
    pilz.report("scorecard.yaml", "report.html")

    duckdb.connect("scores.duckdb", config={"default_block_size": 16384}).close()
    copy = "COPY stored2.new FROM STDIN (FORMAT csv)"
    columns = "id int8, customer int8, debt float8, income float8, region text, shop text, "
    columns += "opened date, stands_for int8, note text, defaulted int8, tier text"
    create = f"CREATE SCHEMA stored2; CREATE TABLE stored2.new ({columns})"
    rows = new.write_csv(include_header=False)
    subprocess.run(["psql", postgres, "-c", create, "-c", copy], input=rows, text=True, check=True)
    for mode in ("incremental", "append"):
        here = {"url": "new.parquet"}
        for source, output in (
            (here, {"path": f"{mode}.parquet"}),
            (here, {"path": f"{mode}.csv"}),
            (here, {"url": "scores.duckdb", "table": mode}),
            ({"url": postgres, "table": "stored2.new"}, {"table": f"stored2.{mode}"}),
        ):
            for day, last in (("2026-01-01", 10_050), ("2026-01-02", 10_100)):
                picked = source | {"where": f"id < {last}"}
                score = {"mode": mode, "source": picked, "output": output, "keep": "shop"}
                pilz.score("forward.yaml", as_of=day, score=score, decision={"threshold": 0.4})
    dump = ["pg_dump", postgres, "--schema=stored2", "--inserts", "--no-owner"]
    lines = subprocess.run(dump, capture_output=True, check=True).stdout.splitlines(keepends=True)
    sql = b"".join(line for line in lines if not line.startswith((b"\\", b"--")))
    Path("postgres.sql.gz").write_bytes(gzip.compress(sql))
    Path("scores.duckdb.gz").write_bytes(gzip.compress(Path("scores.duckdb").read_bytes()))
    for file in (Path("scores.duckdb"), *Path().glob(".*.lock")):
        file.unlink()


if __name__ == "__main__":
    main(*sys.argv[1:])
