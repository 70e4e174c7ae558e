"""A large synthetic table with no planted pair: many small rules over correlated columns."""

from pathlib import Path

import duckdb
import numpy as np
import polars as pl

_NUMBERS, _FACTORS, _RULES, _LEVELS, _RATE = 24, 6, 120, 100_000, 0.04
_OFFSET = 1.94
_CHUNK = 500_000


def rows_of(rows: int, first_id: int) -> pl.DataFrame:
    """The columns `id`, `x0` to `x23`, `merchant`, `true_p` and `label`. About 4% are positive."""
    world = np.random.default_rng(0)
    loadings = world.normal(size=(_FACTORS, _NUMBERS)) * 0.45
    effects, linear = world.normal(0, 0.4, _LEVELS), world.normal(0, 0.08, _NUMBERS)
    rng = np.random.default_rng([1, first_id])
    x = rng.normal(size=(rows, _FACTORS)) @ loadings + rng.normal(size=(rows, _NUMBERS))
    x = np.asfortranarray((x / np.sqrt(1 + np.square(loadings).sum(axis=0))).round(3))
    merchant = (_LEVELS * rng.random(rows) ** 3).astype(np.int64)
    log_odds = x @ linear + effects[merchant]
    for _ in range(_RULES):
        holds = np.ones(rows, dtype=bool)
        for column in world.choice(_NUMBERS, world.integers(3, 6), replace=False):
            holds &= x[:, column] * world.choice([-1, 1]) > world.uniform(-0.4, 0.9)
        log_odds += world.normal(0.1, 0.6) * holds
    chance = 1 / (1 + np.exp(-log_odds - np.log(_RATE) + _OFFSET))
    return pl.DataFrame({f"x{at}": x[:, at] for at in range(_NUMBERS)}).with_columns(
        id=first_id + pl.int_range(rows),
        merchant=pl.format("m{}", pl.Series(merchant)),
        true_p=chance,
        label=(rng.random(rows) < chance).astype(np.int8),
    )


def write(file: Path, rows: int) -> None:
    """Into the table `payments` of a DuckDB file, where the peers look for it."""
    with duckdb.connect(file) as connection:
        for first in range(0, rows, _CHUNK):
            connection.register("chunk", rows_of(min(_CHUNK, rows - first), first))
            verb = "INSERT INTO payments" if first else "CREATE TABLE payments AS"
            connection.execute(f"{verb} FROM chunk")
