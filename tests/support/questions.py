"""Raw tables to ask questions of, and a brute-force reference for their labels."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl

START, AS_OF = datetime(2024, 1, 1), date(2024, 12, 2)


def raw_shop(customers=400, seed=0):
    """Customers who order at a rate of their own until they leave. Some complain before that."""
    rng = np.random.default_rng(seed)
    joined, rate = rng.integers(0, 250, customers), rng.uniform(0.01, 0.15, customers)
    left = joined + rng.exponential(300, customers)
    who, day = np.nonzero(rng.random((customers, 420)) < rate[:, None])
    who, day = (each[(day >= joined[who]) & (day < left[who])] for each in (who, day))
    minutes = day * 1440 + rng.integers(0, 1440, len(day))
    orders = pl.select(
        customer_id=pl.Series(who),
        ordered_at=pl.lit(START) + pl.duration(minutes=pl.Series(minutes)),
        amount=pl.Series(rng.integers(1, 40, len(who)) * (1 + who % 4) / 2),
        status=pl.Series(
            np.where(rng.random(len(who)) < 0.04 + 0.4 * (left[who] - day < 30), "back", "ok")
        ),
    )
    people = pl.select(
        id=pl.int_range(customers),
        joined=pl.lit(START.date()) + pl.duration(days=pl.Series(joined)),
        plan=pl.Series(np.where(rate > 0.08, "plus", "basic")),
        state=pl.Series(np.where(left < 420, "gone", "here")),
        left_on=pl.lit(START.date()) + pl.duration(days=pl.Series(left.astype(int))),
    )
    is_known = pl.col("left_on") < START.date() + timedelta(420)
    return people.with_columns(left_on=pl.when(is_known).then("left_on")), orders


def lapse(events, **keys):
    """The target that asks who will not order."""
    place = {"table": events, "name": "orders", "join": {"customer_id": "id"}, "time": "ordered_at"}
    return {"predict": "none", "events": place, "within": "30 days", "active": "45 days"} | keys


def by_hand(events, cutoff, start, end):
    """Return the values of each entity's events before the cutoff, and after it."""
    before, after = {}, {}
    for who, moment, value in events:
        if start < moment <= cutoff:
            before.setdefault(who, []).append(value)
        if cutoff < moment <= end:
            after.setdefault(who, []).append(value)
    return before, after
