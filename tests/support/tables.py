"""Seeded synthetic tables whose true probabilities are known."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl

ODD_LEVELS = [
    "c:d",
    "c.d",
    "O'Neil",
    "a\\b",
    "50%",
    "${x}",
    "東京",
    "a",
    "A",
    "a ",
    "",
    "{{ x }}",
    "?;--",
]
ODD_NAMES = ["Group", "a b", "c.d", 'a"b', "count", "weight", "score", "probability"]


def labels(log_odds, seed=0):
    chance = 1 / (1 + np.exp(-np.asarray(log_odds, dtype=float)))
    return (np.random.default_rng([seed, 99]).random(len(chance)) < chance).astype(np.int64)


def customers(rows=4000, seed=0, shift=0.0, first_id=0):
    """About 13% churn. `shift` moves the log-odds of every row."""
    rng = np.random.default_rng(seed)
    logins, price = rng.poisson(4, rows), rng.uniform(10, 100, rows).round(2)
    plan = rng.choice(["basic", "plus", "premium"], rows, p=[0.5, 0.3, 0.2])
    age = np.where(rng.random(rows) < 0.1, np.nan, rng.normal(40, 10, rows).round())
    log_odds = shift - 0.9 - 0.6 * logins + 1.2 * (plan == "premium") + 0.012 * price
    columns = {"id": first_id + np.arange(rows), "logins": logins, "price": price, "plan": plan}
    return pl.DataFrame(columns | {"age": age, "churned": labels(log_odds, seed)}).fill_nan(None)


def flowers(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, rows, p=[0.6, 0.3, 0.1])
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "length": rng.normal(kind * 2.0, 1.0).round(2),
            "width": rng.normal((kind == 1) * 2.0, 1.0).round(2),
            "kind": np.array(["daisy", "iris", "rose"])[kind],
        }
    )


def campaign(rows=30_000, seed=0):
    """Shaped like a marketing table, with enough interactions for a model of default size."""
    rng = np.random.default_rng(seed)
    numbers = {f"n{i}": rng.gamma(2, 50, rows).round() for i in range(7)}
    codes = {
        f"c{i}": rng.integers(size, size=rows)
        for i, size in enumerate([12, 3, 4, 2, 3, 12, 31, 300])
    }
    z = [(each - 100) / 70 for each in numbers.values()]
    table = rng.normal(0, 0.8, (12, 31))
    log_odds = (
        -3
        + z[0]
        + 0.8 * np.sin(2 * z[1]) * (codes["c1"] - 1)
        + 0.7 * (z[2] > 0) * (z[3] > 0) * codes["c2"]
    )
    log_odds += table[codes["c5"], codes["c6"]] + rng.normal(0, 0.5, 300)[codes["c7"]]
    log_odds += 1.5 * ((z[4] > 0) ^ (z[5] > 0)) * codes["c3"] - 0.5 * z[0] * (codes["c0"] % 3)
    texts = {name: np.char.add("level", each.astype(str)) for name, each in codes.items()}
    return pl.DataFrame(
        {"id": np.arange(rows), **numbers, **texts, "label": labels(log_odds, seed)}
    )


def awkward(rows=6000, seed=0):
    """Every type and every odd value, each of which moves the label."""
    rng = np.random.default_rng(seed)

    def pick(values, dtype=None):
        chosen = rng.integers(len(values), size=rows)
        return pl.Series(values, dtype=dtype).gather(chosen), chosen % 2 - 0.5

    midnight = datetime(2024, 3, 31)
    picked = {
        "level": pick([*ODD_LEVELS, None]),
        "a b": pick([-np.inf, -1e300, -0.1, 0.0, 5e-300, 0.1, 0.3, 1e300, np.inf, None, np.nan]),
        'a"b': pick([0.1, 0.2, 0.3, None], pl.Float32),
        "Group": pick([-(2**31), 0, 1, 2**31 - 1, None], pl.Int32),
        "c.d": pick([Decimal("0.10"), Decimal("0.11"), Decimal("19.99"), None], pl.Decimal(8, 2)),
        "count": pick([True, False, None]),
        "weight": pick([date(1969, 12, 31), date(1970, 1, 1), date(2024, 2, 29), None]),
        "score": pick([midnight + timedelta(minutes=30 * n) for n in range(-2, 7)] + [None]),
        "probability": pick(
            [midnight.replace(tzinfo=UTC) + timedelta(hours=n) for n in range(-2, 4)] + [None]
        ),
        "answer": pick(["yes", "no"]),
    }
    label = labels(2.2 * sum(effect for _, effect in picked.values()), seed)
    return pl.DataFrame(
        {"id": np.arange(rows), **{k: v for k, (v, _) in picked.items()}, "order": label}
    )


NEW_YEAR = datetime(2024, 1, 1)


def payments(rate, rows=24_000, seed=0):
    """A year to train on and the next quarter, where `rate` is an expression over the columns.

    `day` counts from 0, and `rate` is each row's true probability. Neither is in the year's rows.
    """
    rng = np.random.default_rng(seed)
    seconds = np.sort(rng.integers(0, 456 * 86_400, rows))
    at = pl.lit(NEW_YEAR) + pl.duration(seconds=pl.Series(seconds))
    frame = pl.select(
        id=pl.int_range(rows),
        at=at,
        opened=at - pl.duration(seconds=pl.Series(rng.exponential(120 * 86_400, rows).astype(int))),
        amount=pl.Series(rng.normal(size=rows).round(2)),
        shop=pl.Series(rng.choice([*"abcdef"], rows)),
        day=pl.Series(seconds // 86_400),
    ).with_columns(rate=rate)
    frame = frame.with_columns(fraud=pl.Series(rng.random(rows)) < pl.col("rate"))
    return frame.filter(pl.col("day") < 365).drop("day", "rate"), frame.filter(pl.col("day") >= 365)


def shop(customers=500, seed=0):
    """Labelled customers by month, their orders and their traits. Those gone quiet churn."""
    rng = np.random.default_rng(seed)
    count, months = customers * 14, [date(2024, month, 1) for month in range(5, 13)]
    orders = pl.select(
        order_id=pl.int_range(count),
        customer_id=pl.Series(rng.integers(0, customers - 10, count)),
        ordered_at=pl.lit(NEW_YEAR)
        + pl.duration(hours=pl.Series(rng.integers(0, 400 * 24, count))),
        amount=pl.Series(rng.lognormal(3, 1, count).round(2)).scatter(
            np.arange(0, count, 17), None
        ),
        channel=pl.Series(rng.choice(["web", "O'Neil's {app}", "phone"], count)),
    )
    people = pl.select(
        id=pl.int_range(customers),
        plan=pl.Series(rng.choice(["basic", "plus"], customers)),
        joined=pl.date(2023, 1, 1) + pl.duration(days=pl.Series(rng.integers(0, 480, customers))),
    )
    rows = people.select("plan", customer_id="id").join(
        pl.DataFrame({"month": months}), how="cross"
    )
    age = pl.col("month").cast(pl.Datetime) - pl.col("ordered_at")
    is_recent = age.is_between(pl.duration(days=0), pl.duration(days=30), closed="left")
    recent = (
        rows.join(orders, "customer_id", "left")
        .group_by(rows.columns, maintain_order=True)
        .agg(n=is_recent.sum(), calls=(is_recent & (pl.col("channel") == "phone")).sum())
        .sort("customer_id", "month")
    )
    log_odds = recent.select(
        -3 + 2.5 * (pl.col("n") == 0) + 1.5 * pl.col("calls") + (pl.col("plan") == "plus")
    )
    labelled = recent.select(
        "customer_id", "month", churned=labels(log_odds.to_series().to_numpy(), seed)
    )
    return labelled.with_row_index("row").cast({"row": pl.Int64}), orders, people
