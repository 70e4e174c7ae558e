"""A figure comes only from rows that the model never saw, nor any copy of them."""

import numpy as np
import polars as pl
import pytest

import pilz
from pilz.cli.texts import TEXTS
from pilz.evaluation.decision.thresholds import threshold_for
from pilz.model.training.score_histogram import ScoreHistogram
from pilz.settings.decision import Decision
from pilz.sklearn import PilzClassifier
from tests.support import tables

BY_HEART = {"n_trees": 60, "learning_rate": 0.8, "max_depth": 4}
"""Settings under which a model learns its rows by heart, if it is let."""


def noise(rows, seed=0, columns=5):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(rng.normal(size=(rows, columns)).round(3))
    return frame.with_columns(y=pl.Series(rng.random(rows) < 0.3))


def snapshots(customers=500, months=6):
    people = noise(customers).with_row_index("customer")
    rows = people.join(pl.DataFrame({"month": range(months)}), how="cross")
    return rows.with_columns(usage=np.random.default_rng(1).normal(size=len(rows)))


def bits(rows, columns):
    return noise(rows, columns=columns).with_columns(pl.col(pl.Float64) > 0)


SHAPES = {
    "tripled": (pl.concat([noise(1000)] * 3), None),
    "tripled, with a row number": (pl.concat([noise(1000)] * 3).with_row_index("n"), None),
    "tripled, with a key": (pl.concat([noise(1000)] * 3).with_row_index("n"), "n"),
    "tripled flags": (pl.concat([bits(1000, 10)] * 3), None),
    "resampled flags": (bits(1000, 20).sample(3000, with_replacement=True, seed=0), None),
    "target rows copied": (pl.concat([noise(1500), *[noise(1500).filter("y")] * 4]), None),
    "beside one common row": (
        pl.concat([noise(700)] * 3 + [noise(1500).with_columns(pl.col(pl.Float64) * 0)]),
        None,
    ),
    "joined to items": (
        noise(1000)
        .with_columns((pl.col(pl.Float64) * 3).round())
        .join(pl.DataFrame({"item": ["a", "b", "c"]}), how="cross"),
        None,
    ),
    "snapshots whose labels vary": (
        snapshots().select(
            "usage",
            "month",
            y=pl.col("y") & (pl.int_range(pl.len()).shuffle(0) % 4 > 0),
            customer_id="customer",
        ),
        None,
    ),
    "snapshots": (snapshots(), ["customer", "month"]),
    "snapshots, month first": (snapshots(), ["month", "customer"]),
    "snapshots without a key": (snapshots(), None),
    "snapshots by row number": (snapshots().drop("customer").with_row_index("n"), "n"),
    "only a customer's name": (
        snapshots().select(pl.format("c{}", "customer"), "usage", "y"),
        None,
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("holdout", [{}, {"fraction": 0.3}])
def test_random_labels_report_chance(shape, holdout):
    frame, key = SHAPES[shape]
    model = pilz.train(frame, target="y", source={"key": key}, holdout=holdout, train=BY_HEART)
    again = pilz.evaluate(frame, model=model).classes[0].metrics
    assert max(model.summary.classes["true"].roc_auc, again.roc_auc) < 0.6


def test_an_entity_stays_whole_on_every_engine(everywhere):
    everywhere.write(
        snapshots().cast({"customer": pl.Int64}), "y", ["customer", "month"], train=BY_HEART
    )
    model = pilz.train(everywhere.job)
    assert model.summary.together == ("customer",) and model.summary.classes["true"].roc_auc < 0.6
    assert pilz.evaluate(everywhere.job).classes[0].metrics.roc_auc < 0.6


@pytest.mark.parametrize("levels", [2, 12, 40])
def test_a_table_of_few_distinct_rows_still_trains(levels):
    rng = np.random.default_rng(0)
    a, b = rng.integers(levels, size=(2, 6000))
    frame = pl.DataFrame({"a": a.astype(str), "b": b % 3, "y": (a + b % 3) % 2})
    model = pilz.train(frame, target="y", train={"n_trees": 200})
    assert model.summary.together == () and model.summary.classes["1"].roc_auc > 0.99


@pytest.mark.parametrize("rows", [3000, 30_000])
def test_a_value_that_merely_tells_much_is_not_taken_for_an_entity(rows):
    rng = np.random.default_rng(0)
    visits, gain = (
        rng.integers(80, size=rows),
        rng.integers(100, size=rows) * (rng.random(rows) < 0.2),
    )
    label = np.where(gain, gain % 2, tables.labels(visits / 20 - 3))
    frame = pl.DataFrame(
        {"visits": visits, "gain": gain, "loss": (gain == 0) * visits % 3, "y": label}
    )
    assert pilz.train(frame, target="y", train={"n_trees": 1}).summary.together == ()


@pytest.fixture(
    scope="module",
    params=[("id", {}), ("id", {"fraction": 0.3}), (None, {}), (None, {"fraction": 0.3})],
)
def overfitted(request):
    """A model that does far better on its own rows than on any others."""
    key, holdout = request.param
    rows = noise(4000, columns=12).with_row_index("id")
    rows = rows.with_columns(
        y=tables.labels((rows.select(pl.col(pl.Float64)).to_numpy() ** 2).sum(axis=1) / 3 - 4.5)
    )
    frame = rows.drop([] if key else ["id"])
    model = pilz.train(
        frame[:2000],
        target="y",
        source={"key": key},
        holdout=holdout,
        train={"n_trees": 150, "max_depth": 3},
    )
    assert losses(model, frame[:2000]).mean() < 0.9 * losses(model, frame[2000:]).mean()
    return model, frame[:2000], frame[2000:]


def losses(model, rows):
    chance = model.predict(rows)["probability"].to_numpy()
    return -np.log(np.where(rows["y"], chance, 1 - chance))


COPIES = {
    "a slice": lambda rows: rows.head(700),
    "shuffled": lambda rows: rows.sample(fraction=1, shuffle=True, seed=0),
    "without the key": lambda rows: rows.drop("id", strict=False),
    "renumbered": lambda rows: rows.with_columns(id=pl.int_range(pl.len()) + 50_000),
    "rounded": lambda rows: rows.with_columns(pl.col(pl.Float64) + 1e-6),
    "as float32": lambda rows: rows.cast({pl.Float64: pl.Float32}),
}


@pytest.mark.parametrize("copy", COPIES)
def test_training_rows_are_known_wherever_they_come_from(overfitted, copy, tmp_path):
    model, seen, _ = overfitted
    COPIES[copy](seen).write_csv(file := tmp_path / "export.csv")
    for source in (COPIES[copy](seen), file):
        found = pilz.evaluate(source, model=model)
        assert "never saw" not in found.basis and "as counted in training" not in found.basis
        assert found.log_loss == pytest.approx(model.summary.log_loss, rel=0.12)
    slope = pilz.tune(COPIES[copy](seen), model=model).stored.tuning.undo.slope
    assert 0.75 < slope < 1.35


def test_new_rows_among_training_rows_all_count(overfitted):
    model, seen, new = overfitted
    held_out, alone = model.summary.classes["1"].rows, pilz.evaluate(new, model=model)
    mixed = pilz.evaluate(pl.concat([seen, new]), model=model)
    assert alone.log_loss == pytest.approx(losses(model, new).mean()) and "never saw" in alone.basis
    assert mixed.classes[0].metrics.rows == held_out + len(new)


def test_a_training_row_is_known_by_its_key_after_its_features_changed(overfitted):
    model, seen, new = overfitted
    if "id" in seen.columns:
        changed = pilz.evaluate(seen.with_columns(pl.col(pl.Float64) + 0.01), model=model)
        assert changed.log_loss == pytest.approx(model.summary.log_loss, rel=0.05)
        seen = new.with_columns(id=seen["id"])  # other rows, whose ids were merely used again
        assert pilz.evaluate(seen, model=model).log_loss == pytest.approx(losses(model, new).mean())
    else:
        grown = pl.concat([seen, new.head(3)])
        assert pilz.evaluate(grown, model=model).basis.startswith("new rows and")


def test_a_large_tables_copy_is_measured_on_its_holdout_or_refused(project):
    frame = tables.customers(150_000, shift=1)
    held = pilz.train(project.write(frame, train={"pool_rows": 30_000}).job).summary.classes["1"]
    project.warehouse.load("copied", frame.head(50_000))
    project.warehouse.load("keyless", frame.head(50_000).drop("id"))
    assert pilz.evaluate(project.job, on="copied").classes[0].metrics.rows == pytest.approx(
        held.rows / 3, rel=0.1
    )
    with pytest.raises(pilz.DataError, match="include some that the model was trained on"):
        pilz.evaluate(project.job, on="keyless")


def test_a_table_larger_than_the_sample_is_counted_in_full(everywhere, churn_model, monkeypatch):
    monkeypatch.setattr("pilz.darkwing.sampling.pool._SAMPLE_CELLS", 4000)
    fresh = tables.customers(3000, seed=5, first_id=50_000)
    found = pilz.evaluate(everywhere.write(fresh).job, model=churn_model, where="id > 0")
    assert found.log_loss == pytest.approx(
        losses(churn_model, fresh.rename({"churned": "y"})).mean()
    )
    held = pilz.train(everywhere.job, holdout={"fraction": 0.3}).summary.classes["1"]
    assert pilz.evaluate(everywhere.job).classes[0].metrics.rows == held.rows


def test_an_export_from_another_engine_is_known(on_postgres, tmp_path):
    frame = tables.customers(2000)
    model = pilz.train(on_postgres.write(frame, holdout={"fraction": 0.3}).job)
    frame.write_csv(tmp_path / "export.csv")
    found = pilz.evaluate(on_postgres.job, on=tmp_path / "export.csv")
    assert found.log_loss == pytest.approx(model.summary.log_loss, abs=0.004)
    assert found.classes[0].metrics.rows == pytest.approx(600, rel=0.1)


@pytest.mark.parametrize(
    "where", ["d > (SELECT max(d) FROM data) - 750", "current_balance >= 0 AND d < 1000"]
)
def test_no_guess_is_made_about_where(project, where):
    frame = tables.customers(1500).with_columns(d="id", current_balance=1)
    project.write(
        frame.head(1000),
        source={"where": where},
        holdout={"fraction": 0.2},
        features={"exclude": "d"},
    )
    summary = pilz.train(project.job).summary
    project.warehouse.load("data", frame)
    found = pilz.evaluate(project.job, where="true").classes[0].metrics.rows
    assert found == pytest.approx(1500 - summary.rows + summary.classes["1"].rows, abs=2)


def test_evaluate_keeps_a_pinned_date(project):
    frame = tables.customers(2000).with_columns(day=pl.date(2020, 1, 1) + pl.duration(days="id"))
    source = {
        "table": None,
        "query": "SELECT * EXCLUDE day FROM data WHERE day < :as_of",
        "as_of": "2021-01-01",
    }
    pilz.train(project.write(frame, source=source).job)
    assert pilz.evaluate(project.job, where="true").classes[0].metrics.rows == 366


def test_a_key_that_changes_between_scans_flatters_nothing(project):
    project.write(tables.customers(6000), source={"table": "seen"}, holdout={"fraction": 0.2})
    project.warehouse.query("CREATE VIEW seen AS SELECT * REPLACE (uuid() AS id) FROM data")
    model = pilz.train(project.job)
    assert pilz.evaluate(project.job).log_loss == pytest.approx(model.summary.log_loss, abs=0.003)
    with pytest.raises(pilz.DataError, match="other values each time"):
        pilz.train(project.job, train={"pool_rows": 1000})


def test_new_rows_that_look_like_a_small_tables_are_not_taken_for_them():
    model = pilz.train(tables.customers(1200), target="churned", train={"n_trees": 12})
    new = tables.customers(60_000, seed=1, first_id=10**6)
    assert pilz.evaluate(new, model=model).basis == "rows that the model never saw"


def test_a_repeated_key_outside_the_sample_is_refused(everywhere):
    frame = tables.customers(5000)
    everywhere.write(pl.concat([frame, frame.filter(churned=0).tail(1)]), train={"pool_rows": 200})
    with pytest.raises(pilz.DataError, match="key 'id' repeats"):
        pilz.train(everywhere.job)


MOST = pl.col("churned").cast(pl.Boolean) & (pl.col("id") % 20 > 0)
LEAKS = {
    "equal": pl.col("churned") * 10.0,
    "filled": pl.when(MOST).then("price"),
    "not zero": pl.when(MOST).then("price").otherwise(0),
    "a status": pl.when(MOST).then(pl.lit("closed")).otherwise(pl.lit("open")),
    "one status of many": pl.when(MOST).then(pl.lit("closed")).otherwise("plan"),
    "emptied": pl.when(~MOST).then("price"),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_column_that_gives_the_label_away_is_left_out_unless_wanted(leak):
    frame = tables.customers(2000).with_columns(after=LEAKS[leak]).drop("id")
    options = {"target": "churned", "train": {"n_trees": 4}}
    with pytest.warns(UserWarning, match="Left out after"):
        model = pilz.train(frame, **options)
    assert model.summary.likely_leaks == ("after",) and "after" not in model.summary.importances
    assert "Left out after: it gives the label away" in " ".join(TEXTS["train"](model))
    for kept in (
        pilz.train(frame, features={"include": ["after", "price"]}, **options),
        pilz.train(frame.select("after", "churned"), **options),
        PilzClassifier(n_trees=4).fit(frame.drop("churned"), frame["churned"]).model_,
    ):
        assert next(iter(kept.summary.importances)) == "after"


@pytest.mark.parametrize(("rule", "floor"), [("min_precision", 0.6), ("min_recall", 0.7)])
def test_a_floor_is_met_nine_times_in_ten(churn_model, rule, floor):
    def drawn():
        chance = rng.beta(0.6, 4, 4000)
        return chance, rng.random(4000) < chance

    rng, stored, found = np.random.default_rng(0), churn_model.stored, []
    for _ in range(300):
        training = stored.training.model_copy(
            update={"validation": (ScoreHistogram.of(*drawn(), np.ones(4000)),)}
        )
        try:
            threshold = threshold_for(
                Decision(**{rule: floor * 0.75}), stored.model_copy(update={"training": training})
            )
        except pilz.JobError:
            continue
        chance, label = drawn()
        flagged = chance >= threshold
        found.append(
            (label & flagged).sum() / (flagged if rule == "min_precision" else label).sum()
        )
    assert len(found) > 250 and 0.87 < np.mean(np.array(found) >= floor * 0.75) < 0.98


@pytest.mark.parametrize("on_rows", [False, True])
def test_the_true_population_is_no_drift_after_tuning_to_it(on_rows):
    rows, recent, later = (tables.customers(60_000, seed, shift=-1.5) for seed in range(3))
    sampled = pl.concat(
        [targets := rows.filter(churned=1), rows.filter(churned=0).head(len(targets))]
    )
    model = pilz.train(sampled, target="churned", train={"n_trees": 25})
    assert {"logins", "probability"} <= set(pilz.monitor(later, model=model).alerts)
    tuned = pilz.tune(recent, model=model, base_rate=None if on_rows else rows["churned"].mean())
    assert pilz.monitor(later, model=tuned).alerts == []


def test_a_few_labels_cannot_tell_whether_the_ranking_holds(churn_model):
    rows = tables.customers(1000, 1, first_id=50_000).with_columns(
        churned=(pl.col("id") % 200 == 0).cast(int)
    )
    found = pilz.monitor(rows, model=churn_model)
    assert "cannot tell" in found.advice and "holds" not in found.advice
    few = pilz.monitor(tables.customers(40, 1, first_id=50_000), model=churn_model)
    assert few.alerts == [] and "cannot tell" in " ".join(TEXTS["monitor"](few))


def test_a_batch_of_training_rows_is_not_judged_by_its_stored_scores(project, overfitted):
    model, seen, _ = overfitted
    seen = seen.with_columns(id=pl.int_range(pl.len()))
    model.save(
        project.write(
            seen, "y", score={"mode": "append", "source": {"where": "id < 1500"}}
        ).model_file
    )
    pilz.score(project.job, as_of="2026-01-01")
    checks = {c.name: c for c in pilz.monitor(project.job, as_of="2026-01-01").checks}
    assert checks["ROC AUC"].found == pytest.approx(checks["ROC AUC"].expected, abs=0.03)
