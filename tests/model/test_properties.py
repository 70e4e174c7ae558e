"""Invariants over generated tables and models."""

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import pilz
from pilz.model.conditions import condition_holds, path_holds
from pilz.model.contributions import baseline, by_columns, contributions, parts_a_point
from pilz.model.derived.base import with_derived
from pilz.model.feature_arrays import FeatureArrays
from pilz.model.trees import Split
from tests.support.jobs import assert_same_scores, in_duckdb

quick = settings(
    max_examples=20,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
VALUES = {
    pl.Float64: st.floats(),
    pl.Float32: st.floats(width=32),
    pl.Int64: st.integers(-(2**63), 2**63 - 1),
    pl.String: st.text(max_size=5),
    pl.Boolean: st.booleans(),
    pl.Date: st.dates(),
    pl.Datetime("us"): st.datetimes(),
}
NAMES = st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1, max_size=6)


@st.composite
def models(draw):
    """A trained model, and rows that also hold values it never saw."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    names = draw(
        st.lists(
            NAMES.filter(lambda n: n.lower() not in ("y", "steady")),
            min_size=1,
            max_size=4,
            unique_by=str.lower,
        )
    )
    seen, later = (
        [pl.Series("steady", rng.integers(3, size=400))],
        [pl.Series("steady", rng.integers(3, size=200))],
    )
    cell = seen[0].to_numpy()
    for name in names:
        dtype = draw(st.sampled_from(list(VALUES)))
        values = pl.Series(
            name, draw(st.lists(VALUES[dtype] | st.none(), min_size=3, max_size=7)), dtype
        )
        chosen = rng.integers(len(values) - 1, size=400)
        seen.append(values.gather(chosen))
        later.append(values.gather(rng.integers(len(values), size=200)))
        cell = cell + chosen * rng.integers(1, 4)
    classes = draw(st.integers(2, 3))
    label = np.where(rng.random(400) < 0.1, rng.integers(classes, size=400), cell % classes)
    shape = {
        "n_trees": draw(st.sampled_from([1, 4, 200])),
        "max_depth": draw(st.integers(1, 3)),
        "n_cat": draw(st.integers(2, 4)),
    }
    frame = pl.DataFrame([*seen, pl.Series("y", label)])
    return pilz.train(frame, target="y", train=shape, holdout={"fraction": 0.1}), pl.DataFrame(
        later
    )


@quick
@given(models())
@pytest.mark.servers
def test_generated_models_keep_every_invariant(tmp_path, example):
    model, frame = example
    assert_same_scores(in_duckdb(model.to_sql("t"), t=frame), model.predict(frame))
    model.save(tmp_path / "model.json")
    assert pilz.load(tmp_path / "model.json").stored.model_dump() == model.stored.model_dump()
    values = model.stored.values(frame.to_dict(), len(frame))
    for ensemble in model.stored.predictor.ensembles:
        arrays = FeatureArrays(with_derived(values, ensemble.derived))
        for tree in ensemble.trees:
            assert (sum(path_holds(path, arrays) for path, _ in tree.leaves()) == 1).all()
            for split in tree.splits():
                assert not (
                    condition_holds(split.left_when, arrays)
                    & condition_holds(split.right_when, arrays)
                ).any()
        total = sum((naive_points(term, arrays) for term in ensemble.terms), np.zeros(len(frame)))
        assert (ensemble.flat.points(values) == total).all()
        assert (ensemble.flat.points({n: s[:3] for n, s in values.items()}) == total[:3]).all()
        shares = contributions(ensemble, values)
        assert (baseline(ensemble) + sum(shares.values()) / parts_a_point(ensemble) == total).all()
        for column, share in shares.items():
            terms = [
                t
                for columns, each in by_columns(ensemble).items()
                for t in each
                if column in columns
            ]
            assert (sum(naive_points(term, arrays) for term in terms) == share).all()


def naive_points(term, arrays):
    if isinstance(term, Split):
        return sum(path_holds(path, arrays) * points for path, points in term.leaves())
    holds, points = zip(*((test.holds(arrays), each) for test, each in term.cases), strict=True)
    return np.select(holds, points, term.otherwise)
