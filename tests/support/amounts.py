"""Tables of amounts whose true means are known."""

import numpy as np
import polars as pl


def policies(rows, seed=0):
    """`rate` is the true number of claims a year, and a claim costs 200 on average."""
    rng = np.random.default_rng(seed)
    age, power = rng.integers(18, 80, rows), rng.normal(size=rows).round(2)
    region = rng.choice(["north", "south", "city"], rows)
    years = rng.uniform(0.2, 2, rows).round(2)
    rate = 0.12 * np.exp(0.9 * (age < 30) + 0.5 * power.clip(-2, 2) + 0.6 * (region == "city"))
    claims = rng.poisson(rate * years)
    return pl.DataFrame(
        {
            "id": np.arange(rows) + seed * rows,
            "age": age,
            "power": power,
            "region": region,
            "years": years,
            "rate": rate,
            "claims": claims,
            "cost": rng.gamma(2 * claims, 100).round(2),
            "size": rng.gamma(4, 250 * rate).round(2) + 0.01,
            "margin": (100 * rate - 25 + rng.normal(0, 10, rows)).round(2),
        }
    )


def with_only(frame, *columns):
    return frame.select("id", "age", "power", "region", *columns)
