"""Payments in which fraud shows only against a card's and a merchant's past."""

from datetime import datetime

import numpy as np
import polars as pl

HISTORY = ["card_id", "merchant_id", ["card_id", "device"]]


def payments(rows, seed=0):
    """A fraud is large for its card, or happens at a merchant that has turned bad."""
    rng = np.random.default_rng(seed)
    card, merchant = rng.integers(0, rows // 25, rows), rng.integers(0, 60, rows)
    seconds = np.sort(rng.integers(0, 200 * 86_400, rows))
    is_stolen = rng.random(rows) < 0.04
    is_bad = (seconds / 86_400 > merchant * 10) & (merchant < 14) & (merchant % 2 == 0)
    usual = np.exp(card * 7 % 11 / 2)
    amount = usual * rng.lognormal(0, 0.25, rows) * np.where(is_stolen, 3, 1)
    start = np.datetime64(datetime(2024, 1, 1), "us")
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "ts": start + seconds.astype("timedelta64[s]"),
            "card_id": card,
            "merchant_id": merchant,
            "device": rng.choice(["phone", "laptop"], rows),
            "amount": amount.round(2),
            "fraud": (is_stolen | (is_bad & (rng.random(rows) < 0.4))).astype(int),
        }
    )
