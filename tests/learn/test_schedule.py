"""Each part of the learner earns its place, and `n_trees` has no cliff."""

from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

import pilz
from pilz.learn import booster, schedule
from pilz.learn.derived import crosses
from pilz.learn.distil.student import Student
from pilz.learn.sampler import Rows
from tests.support import tables
from tests.support.worlds import dates

RNG = np.random.default_rng(0)
X = RNG.normal(size=(12_000, 6)).round(3)
SMOOTH = pl.DataFrame(X).with_columns(y=tables.labels(np.sin(2 * X).sum(axis=1) - 2))


def figures(rows, **train):
    """The loss on the last third of the rows, and the size of the SQL."""
    cut = 2 * len(rows) // 3
    model = pilz.train(rows[:cut], target="y", train=train)
    loss = log_loss(rows["y"][cut:], model.predict(rows[cut:])["probability"])
    return loss, len(model.to_sql("t"))


def test_stumps_and_distilling_each_shorten_the_sql():
    loss, size = figures(SMOOTH)
    for part in (patch.object(schedule, "_stumps"), patch.object(Student, "settle")):
        with part:
            loss_without, size_without = figures(SMOOTH)
        assert size < 0.8 * size_without and loss < 1.02 * loss_without


def test_crosses_find_a_rate_for_each_pair_of_levels():
    a, b = RNG.integers(50, size=(2, 24_000))
    rows = pl.DataFrame({"a": a.astype(str), "b": b.astype(str)})
    rows = rows.with_columns(y=tables.labels(RNG.normal(-1, 2, (50, 50))[a, b]))
    with patch.object(crosses, "find", return_value=[]):
        loss_without, _ = figures(rows)
    assert figures(rows)[0] < 0.9 * loss_without


def test_drift_follows_an_effect_that_has_turned():
    day, x = np.arange(12_000) // 20, X[:, 0]
    label = tables.labels(np.where(day < 200, 1.5, -1.5) * x - 2)
    rows = pl.DataFrame({"day": dates(day), "x": x, "y": label})
    with patch.object(schedule, "STAGES", [s for s in schedule.STAGES if s is not schedule.drift]):
        loss_without, _ = figures(rows)
    assert figures(rows)[0] < 0.95 * loss_without


def test_samples_grow_as_the_signal_weakens():
    x = RNG.normal(size=(40_000, 2)).round(2)
    rows = pl.DataFrame(x).with_columns(y=tables.labels(0.3 * x.sum(axis=1)))
    with patch.object(booster, "node_sample", wraps=booster.node_sample) as drawn:
        pilz.train(rows, target="y")
    sizes = [call.args[2] for call in drawn.call_args_list]
    assert max(sizes) >= 4 * sizes[0]


def test_one_more_tree_changes_little():
    (loss, size), (next_loss, next_size) = (figures(SMOOTH, n_trees=n) for n in (199, 200))
    assert loss == pytest.approx(next_loss, rel=0.01) and size == pytest.approx(next_size, rel=0.25)


@pytest.mark.parametrize("most", [1, 3, 4, 15, 200])
def test_no_more_trees_are_reported_than_were_allowed(most):
    assert 0 < pilz.train(SMOOTH[:3000], target="y", train={"n_trees": most}).summary.trees <= most


def test_rows_are_thinned_by_their_strata_whatever_is_predicted():
    amount, zeros = RNG.integers(50, size=5000) * 1.0, np.zeros(5000, dtype=np.int64)
    rows = Rows({}, (amount == 49).astype(np.int64), np.ones(5000), zeros, zeros, amount=amount)
    few = rows.thinned(1000)
    assert (few.amount == 49).sum() == (amount == 49).sum() and len(few) == 1000
    assert np.average(few.amount, weights=few.weight) == pytest.approx(amount.mean(), rel=0.05)


def test_an_entitys_repeated_outcome_is_no_evidence_for_correcting_a_bin():
    rng = np.random.default_rng(0)
    entities = pl.DataFrame({"who": range(1500), "y": rng.random(1500) < 0.3})
    entities = entities.with_columns(**{f"x{at}": rng.normal(size=1500) for at in range(6)})
    entities = entities.with_columns(x0=pl.col("x0") + pl.col("y"))
    snapshots = entities.join(pl.DataFrame({"week": range(8)}), how="cross")
    once, weekly = (
        pilz.train(rows, target="y", source={"key": key}, holdout={"time": False, "entity": "who"})
        for rows, key in ((entities, "who"), (snapshots, ["who", "week"]))
    )
    assert weekly.summary.log_loss < 1.03 * once.summary.log_loss
