"""The SQL budget, and the distilling that meets it."""

import itertools

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

import pilz
from pilz.cli.texts import TEXTS
from pilz.learn.distil import backfit
from pilz.learn.tree.boxes import UNORDERED, cover
from tests.support import tables

FRAME = tables.campaign(16_000)
FIT, TEST = FRAME[:10_000], FRAME[10_000:]


def trained(kilobytes):
    return pilz.train(FIT, target="label", source={"key": "id"}, train={"max_sql_kb": kilobytes})


def test_a_budget_holds_and_training_says_truly_what_it_cost():
    whole, small = trained(None), trained(20)
    sizes = [len(model.to_sql("t", key="id").encode()) for model in (whole, small)]
    assert sizes[0] > 40_000 and 14_000 < sizes[1] <= 20_000
    before, after = (
        log_loss(TEST["label"], m.predict(TEST)["probability"]) for m in (whole, small)
    )
    cut = small.summary.size_cut
    assert whole.summary.size_cut is None and before < after < 1.06 * before
    assert cut.log_loss[1] / cut.log_loss[0] == pytest.approx(after / before, abs=0.02)
    assert cut.uncut_kb == pytest.approx(sizes[0] / 1000, rel=0.2)
    assert small.summary.log_loss == pytest.approx(cut.log_loss[1], abs=1e-6)
    assert "max_sql_kb" in " ".join(TEXTS["train"](small))


def test_several_classes_share_a_budget():
    frame = tables.flowers(3000)
    model = pilz.train(frame, target="kind", train={"max_sql_kb": 7, "n_trees": 30})
    assert len(model.to_sql("t").encode()) <= 7000
    assert (model.predict(frame)["predicted"] == frame["kind"]).mean() > 0.85


def test_a_long_list_of_levels_keeps_those_that_matter():
    rng = np.random.default_rng(0)
    level = (3000 * rng.random(40_000) ** 3).astype(int)
    label = tables.labels(rng.normal(-2, 1, 3000)[level])
    frame = pl.DataFrame({"shop": np.char.add("shop ", level.astype(str)), "y": label})
    sql = pilz.train(frame, target="y", train={"max_sql_kb": 8}).to_sql("t")
    common, rare = (sum(f"'shop {n}'" in sql for n in range(at, at + 100)) for at in (0, 2900))
    assert len(sql.encode()) <= 8000 and common > 30 and rare < 10


@pytest.mark.servers
def test_one_seed_gives_one_model_on_any_number_of_threads(monkeypatch):
    def model_id(threads):
        monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", threads)
        settings = {"n_trees": 200, "pool_rows": 3000, "max_eval_fit": 300}
        model = pilz.train(FIT, target="label", source={"key": "id"}, train=settings)
        assert model.scans > 4  # so that refills came between the folds' rounds
        return model.id

    assert model_id(1) == model_id(2) == model_id(5)


@pytest.mark.parametrize("seed", range(4))
def test_an_effect_gets_the_best_steps_for_their_price(seed):
    rng = np.random.default_rng(seed)
    means, mass, values = rng.normal(size=7), rng.uniform(1, 5, 7), np.zeros(7)

    def worth(starts):
        runs = np.add.reduceat(means * mass, starts), np.add.reduceat(mass, starts)
        return (runs[0] ** 2 / runs[1]).sum() - 0.8 * len(starts)

    every = ((0, *cuts) for n in range(7) for cuts in itertools.combinations(range(1, 7), n))
    best = max(every, key=worth)
    gain, runs = backfit._segments(means * mass, mass, np.arange(7), 0.8, values)
    assert (gain, runs) == (pytest.approx(worth(best)), len(best))
    assert tuple(np.flatnonzero(np.diff(values, prepend=np.inf))) == best


@pytest.mark.parametrize("seed", range(20))
def test_boxes_cover_exactly_their_branch_and_none_is_spare(seed):
    branches = np.random.default_rng(seed).choice([0, 0, 1, 2], (3, 4, 2)).astype(np.uint8)
    boxes = cover(branches, 0, np.array([UNORDERED, 3, -1]))
    cells = np.indices(branches.shape)
    inside = [np.all([box[axis] >> cells[axis] & 1 for axis in range(3)], axis=0) for box in boxes]
    covers = np.sum(inside, axis=0)
    assert ((covers > 0) == (branches == 0)).all()
    assert all((covers[each] == 1).any() for each in inside)
    assert not any(box[1] & 0b111 == 0b101 for box in boxes)  # a range has no gap
