"""`expected` is the true mean, on the default settings."""

import numpy as np
import polars as pl
import pytest

import pilz
from tests.support.amounts import policies, with_only

KNOWN, LATER = policies(12_000), policies(20_000, seed=1)


def trained(frame, column, source=(), **sections):
    target = {"column": column, "exposure": "years" if "years" in frame.columns else None}
    return pilz.train(frame, source={"key": "id", **dict(source)}, target=target, **sections)


@pytest.mark.parametrize(
    ("columns", "loss", "truth"),
    [
        (("claims", "years"), "Poisson deviance", pl.col("rate") * pl.col("years")),
        (("cost", "years"), "Tweedie deviance", 200 * pl.col("rate") * pl.col("years")),
        (("size",), "gamma deviance", 1000 * pl.col("rate")),
        (("margin",), "squared error", 100 * pl.col("rate") - 25),
    ],
)
def test_the_loss_suits_the_amounts_and_each_fifth_holds_its_total(columns, loss, truth):
    model = trained(with_only(KNOWN, *columns), columns[0])
    assert model.stored.amount.loss_name.startswith(loss)
    expected, truth = model.predict(LATER)["expected"].to_numpy(), LATER.select(truth).to_numpy()
    assert np.corrcoef(expected, truth[:, 0])[0, 1] > 0.93
    for rows in np.array_split(np.argsort(expected), 5):
        near = pytest.approx(truth[rows].mean(), rel=0.12, abs=0.08 * truth.std())
        assert expected[rows].mean() == near


def test_the_expected_amount_is_for_the_rows_own_exposure():
    model, rows = trained(with_only(KNOWN, "claims", "years"), "claims"), LATER.head(50)
    assert "years" not in model.summary.importances
    doubled = model.predict(rows.with_columns(pl.col("years") * 2))
    np.testing.assert_allclose(doubled["expected"], 2 * model.predict(rows)["expected"])
    with pytest.raises(pilz.PilzError, match="years"):
        model.predict(rows.drop("years"))
    with pytest.raises(pilz.PilzError, match="NULL, negative or infinite in 50"):
        model.predict(rows.with_columns(years=-1))


def test_a_few_refunds_keep_the_log_link_and_count_in_the_total():
    cost = pl.when(pl.col("id") % 50 == 0).then(-200).otherwise("cost").alias("cost")
    rows = with_only(KNOWN, cost, "years")
    model = trained(rows, "cost")
    assert model.stored.amount.power == 1.5
    assert model.predict(rows)["expected"].sum() == pytest.approx(rows["cost"].sum(), rel=0.03)


def test_weights_undo_a_sample_of_the_zeros():
    kept = KNOWN.filter((pl.col("cost") > 0) | (pl.col("id") % 4 == 0))
    rows = with_only(kept, "cost", "years", pl.when(cost=0).then(4).otherwise(1).alias("w"))
    expected = trained(rows, "cost", {"weight": "w"}).predict(KNOWN)["expected"]
    assert expected.sum() == pytest.approx(KNOWN["cost"].sum(), rel=0.04)


def test_a_pool_keeps_the_total_of_a_long_tail():
    rows = with_only(policies(150_000), pl.col("cost") ** 2 / 1000)
    model = trained(rows, "cost", train={"pool_rows": 10_000})
    assert model.rows_fetched < len(rows) / 2
    assert model.predict(rows)["expected"].sum() == pytest.approx(rows["cost"].sum(), rel=0.04)


@pytest.mark.parametrize("column", ["size", "margin"])
def test_a_range_holds_its_share_of_new_outcomes(column):
    found = trained(with_only(KNOWN, column), column).predict(LATER, range=0.8)
    inside = (found["low"] <= LATER[column]) & (LATER[column] <= found["high"])
    assert inside.mean() == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("column", ["size", "margin"])
def test_a_direction_holds_whatever_the_amounts_say(column):
    rows = with_only(KNOWN.head(3000), column, (pl.col("power") ** 2).alias("square"))
    model = trained(
        rows, column, features={"monotone": {"power": "decreasing", "square": "increasing"}}
    )
    line = rows.head(20).drop("power").join(pl.DataFrame({"power": range(-3, 4)}), how="cross")
    line = line.sort("id", "power")
    assert np.diff(model.predict(line)["expected"].to_numpy().reshape(20, -1)).max() <= 1e-9


@pytest.mark.parametrize(
    ("column", "leak"),
    [("cost", pl.col("cost") * 1.19), ("size", pl.col("size").log()), ("cost", pl.col("claims"))],
)
def test_a_column_that_gives_the_amount_away_is_left_out(column, leak):
    model = trained(with_only(KNOWN.head(3000), column, leak.alias("later")), column)
    assert "later" in model.summary.left_out and "later" not in model.summary.importances


def test_random_amounts_report_a_constant():
    rows = with_only(KNOWN.head(4000), pl.col("cost").shuffle(1))
    metrics = trained(rows, "cost").stored.training.amounts.metrics
    assert metrics.deviance_explained == pytest.approx(0, abs=0.01)


SMALL = with_only(KNOWN.head(3000), "size")


@pytest.mark.parametrize("offset", [1e3, 1e6, -1e6])
def test_amounts_that_differ_little_are_learned_as_well(offset):
    model = trained(SMALL.with_columns(pl.col("size") / 1000 + offset), "size")
    expected = model.predict(LATER)["expected"] - offset
    assert (expected - LATER["rate"]).std() < 0.4 * LATER["rate"].std()
    assert expected.mean() == pytest.approx(LATER["rate"].mean(), rel=0.05)


def test_a_giant_spoils_no_ranking_and_one_above_all_others_is_refused():
    def with_giant(share):
        size = pl.when(id=5).then(share * SMALL["size"].sum()).otherwise("size")
        return SMALL.with_columns(size=size)

    expected = trained(with_giant(0.5), "size").predict(LATER)["expected"]
    assert np.corrcoef(expected, LATER["rate"])[0, 1] > 0.8
    for share in (2, -2):
        with pytest.raises(pilz.PilzError, match="outweighs all the others"):
            trained(with_giant(share), "size")


def test_a_range_with_refunds_stays_near_the_outcomes():
    rows = SMALL.with_columns(
        size=pl.when(pl.col("age") > 75).then(-pl.col("size")).otherwise("size")
    )
    model = trained(rows, "size")
    assert model.stored.amount.refunds == (rows["size"] < 0).sum()
    assert 2 * rows["size"].min() < model.predict(LATER, range=0.8)["low"].min() < 0


def test_the_amount_for_one_unit_of_exposure_is_a_leak_too():
    rows = with_only(KNOWN.head(3000), "size", (pl.col("years") ** 3).alias("years"))
    model = trained(rows.with_columns(pl.col("size") * pl.col("years"), a_year="size"), "size")
    assert "a_year" in model.summary.left_out


def test_a_count_that_is_taken_for_classes_says_how_to_change_that():
    rows = with_only(KNOWN.head(600), (pl.col("age") // 10).alias("visits"))
    with pytest.warns(pilz.PilzWarning, match="Took classes .* set target.kind"):
        trained(rows.drop("age"), "visits", train={"n_trees": 1})
