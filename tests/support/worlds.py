"""Tables whose truth is known, for testing what Pilz chooses by itself."""

from datetime import date, datetime

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import pilz
from tests.support.tables import labels

START = date(2025, 1, 1)
FEW = {"n_trees": 20}


def dates(days):
    return pl.select(pl.lit(START) + pl.duration(days=pl.Series(np.asarray(days, int)))).to_series()


def moments(days):
    seconds = pl.Series((np.asarray(days) * 86_400).astype(int))
    return pl.select(pl.lit(datetime(2025, 1, 1)) + pl.duration(seconds=seconds)).to_series()


def plain(rows, log_odds=-2.5, seed=0):
    """An id, one feature that tells a little, and the label."""
    x = np.random.default_rng([seed, 1]).normal(size=rows).round(3)
    return pl.DataFrame({"id": range(rows), "x": x, "y": labels(log_odds + 0.6 * x, seed)})


def stormy(rows=20_000, days=(0, 365), seed=0):
    """Each week has a rate of its own, which shuffled folds learn by heart. Also gives the days."""
    day = np.random.default_rng(seed).integers(*days, rows)
    return plain(rows, -3 + np.random.default_rng(5).normal(0, 1.2, 99)[day // 7], seed), day


def overlapping(entities=800, periods=24, window=4, seed=0):
    """Weekly snapshots whose label is a purely random event within `window` weeks."""
    rng = np.random.default_rng(seed)
    hit = rng.random((entities, periods + window)) < 0.03
    label = np.stack([hit[:, at : at + window].any(axis=1) for at in range(periods)], axis=1)
    who, week = np.divmod(np.arange(entities * periods), periods)
    traits = {name: rng.normal(size=entities).round(3)[who] for name in ("income", "limit")}
    return pl.DataFrame({"customer": who, "week": dates(7 * week), **traits, "y": label.ravel()})


def with_events(customers=2000, seed=0):
    """One row for each customer, and their events. Few of them in the last 30 days mean risk."""
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(customers), rng.poisson(rng.gamma(3, 8, customers)))
    when, cutoff = rng.random(len(who)) * 300, rng.integers(100, 280, customers)
    recent = np.bincount(
        who[(when <= cutoff[who]) & (when > cutoff[who] - 30)], minlength=customers
    )
    events = pl.DataFrame(
        {"id": who, "at": moments(when), "kind": rng.choice(["login", "buy", "call"], len(who))}
    )
    return plain(customers, -0.5 - 0.8 * recent, seed).with_columns(day=dates(cutoff)), events


def related(events, **keys):
    return {"related": [{"table": events, "name": "events", "join": "id", "time": "at"} | keys]}


def train(rows, key="id", **sections):
    sections["source"] = {"key": key} | sections.get("source", {})
    return pilz.train(rows, **{"target": "y", "train": FEW} | sections)


def printed(model):
    return np.mean([each.roc_auc for each in model.summary.classes.values()])


def delivered(model, rows):
    return roc_auc_score(rows["y"], model.predict(rows)["probability"])


def chosen(model):
    return {choice.subject: choice.value for choice in model.summary.choices}
