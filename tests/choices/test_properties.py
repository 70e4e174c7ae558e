"""No figure gains from a meaningless name, and random labels report chance in every shape."""

import numpy as np
import polars as pl
import pytest

import pilz
from tests.support.worlds import (
    dates,
    moments,
    overlapping,
    plain,
    printed,
    related,
    stormy,
    train,
    with_events,
)

BY_HEART = {"n_trees": 40, "max_depth": 4, "learning_rate": 0.5}


def in_time(seed):
    rows, day = stormy(seed=seed)
    age = np.random.default_rng(seed).integers(7000, 25_000, len(day))
    return rows.with_columns(order_date=dates(day), birth_date=dates(day - age)), "id"


def counting_days(seed):
    rows, day = stormy(seed=seed)
    return rows.with_columns(day=day), None


def numbered_snapshots(seed):
    rows = overlapping(seed=seed).rename({"customer": "customer_id"})
    return rows.with_columns(week=pl.col("week").dt.ordinal_day() // 7), ["customer_id", "week"]


def unkeyed_snapshots(seed):
    return overlapping(seed=seed).rename({"customer": "customer_id", "week": "snapshot_date"}), None


def drifting_ids(seed):
    rows = plain(6000, -1 - np.arange(6000) / 1500, seed)
    return rows.with_columns(order_no=pl.col("id") * 3 + 100), None


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "shape", [in_time, counting_days, numbered_snapshots, unkeyed_snapshots, drifting_ids]
)
def test_meaningless_names_never_flatter(shape, seed):
    rows, key = shape(seed)
    letters = np.random.default_rng(seed).choice([*"bcfghjklmqvwxz"], (rows.width, 6))
    words = {name: "".join(each) for name, each in zip(rows.columns, letters, strict=True)}
    parts = [words[part] for part in ([key] if isinstance(key, str) else key or [])]
    renamed = train(rows.rename(words), parts, target=words["y"], train=BY_HEART)
    assert printed(renamed) < max(printed(train(rows, key, train=BY_HEART)), 0.53) + 0.02


def snapshots(seed, folder):
    return train(overlapping(seed=seed), ["customer", "week"], train=BY_HEART)


def joined(seed, folder):
    rng = np.random.default_rng(seed)
    who, is_bad = rng.integers(0, 800, 6000), rng.random(800) < 0.15
    rows = plain(6000).with_columns(who=who, y=is_bad[who] & (rng.random(6000) < 0.6))
    people = pl.DataFrame(rng.normal(size=(800, 3))).with_columns(who=np.arange(800))
    features = {"related": [{"table": people, "name": "people", "join": "who"}]}
    return train(rows, features=features, train=BY_HEART)


def many_candidates(seed, folder):
    rng = np.random.default_rng(seed)
    rows, events = with_events(500, seed)
    noise = {f"n{at}": rng.lognormal(size=len(events)) for at in range(5)}
    rows = rows.with_columns(day=dates([300])[0], y=rng.random(500) < 0.2)
    return train(rows, features=related(events.with_columns(**noise)) | {"cutoff": "day"})


def self_joined(seed, folder):
    rng = np.random.default_rng(seed)
    rows = plain(3000).with_columns(
        card=rng.integers(0, 40, 3000),
        t=(dates, moments)[seed % 2](rng.random(3000) * 200),
        y=(rng.random(3000) < 0.1) * 1,
    )
    rows.write_parquet(file := folder / "rows.parquet")
    features = {"related": [{"url": file, "join": "card", "time": "t"}]}
    return train(file, target={"column": "y", "delay": [None, 0, 5][seed]}, features=features)


@pytest.mark.parametrize("shape", [snapshots, joined, many_candidates, self_joined])
@pytest.mark.servers
def test_random_labels_report_chance(shape, tmp_path):
    assert np.mean([printed(shape(seed, tmp_path)) for seed in range(3)]) < 0.545


def test_intervals_allow_for_the_rows_of_one_entity():
    def drawn(entities, seed):
        who = np.arange(12 * entities) // 12
        return plain(entities, -2, seed)[who].with_columns(
            id=who + seed * 10**6, n=np.arange(len(who)) % 12
        )

    model, decision = train(drawn(2000, 0), ["id", "n"]), {"threshold": 0.15, "batch_size": 100}
    many = plain(300_000, -2, 99)
    truth = many["y"].filter(model.predict(many.with_columns(n=0))["probability"] >= 0.15).mean()
    found = [
        pilz.evaluate(
            drawn(600, seed), model=model, decision=decision
        ).operating_point.outcome.precision
        for seed in range(1, 21)
    ]
    assert sum(each.low <= truth <= each.high for each in found) >= 18
    assert np.mean([each.high - each.low for each in found]) < 0.17
