"""A value means the same at scoring as in training, whatever type or file carries it."""

from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet
import pytest
from sklearn.metrics import roc_auc_score

import pilz
from pilz.cli.texts import TEXTS
from pilz.sklearn import PilzClassifier
from tests.support import tables
from tests.support.jobs import assert_same_scores, in_duckdb

FEW = {"n_trees": 8}


def at_rates(values, rates, rows=1000, dtype=None):
    """Each value `rows` times, with exactly its share of target rows."""
    x = pl.Series(values, dtype=dtype).gather(np.repeat(range(len(values)), rows))
    y = np.concatenate([np.arange(rows) < rate * rows for rate in rates])
    return pl.DataFrame({"id": range(len(x)), "x": x, "y": y.astype(int)})


def train(frame, **options):
    return pilz.train(frame, **{"target": "y", "source": {"key": "id"}, "train": FEW} | options)


def every_way(model, frame):
    """The probabilities from memory, checked against `score` and the exported SQL."""
    expected = model.predict(frame)
    assert_same_scores(pilz.score(frame, model=model).frame, expected)
    if isinstance(frame, pl.DataFrame):
        assert_same_scores(in_duckdb(model.to_sql("t"), t=frame), expected)
    return expected["probability"].to_list()


def scored_file(model, file, **source):
    output = file.parent / "out" / "scores.parquet"
    job = {"source": {"url": str(file), **source}, "score": {"output": {"path": output}}}
    pilz.score(job, model=model)
    return pl.read_parquet(output, hive_partitioning=False)


@pytest.mark.parametrize("values", [[1, 2, np.nan, None], [np.nan, 1, 2], [2, np.nan]])
@pytest.mark.parametrize("writer", ["polars", "pyarrow"])
def test_nan_in_parquet_is_missing(tmp_path, values, writer):
    def write(frame):
        if writer == "polars":
            return frame.write_parquet(file)
        return pyarrow.parquet.write_table(frame.to_arrow(), file)

    file = tmp_path / "rows.parquet"
    write(at_rates([1, 2, np.nan, None], [0.5, 0.05, 0.5, 0.5], dtype=pl.Float64))
    model = train(file)
    write(rows := pl.DataFrame({"x": pl.Series(values, dtype=pl.Float64)}))
    expected = model.predict(rows)
    rates = [0.05 if value == 2 else 0.5 for value in values]
    assert expected["probability"].to_list() == pytest.approx(rates, abs=0.03)
    assert_same_scores(scored_file(model, file), expected)
    assert_same_scores(in_duckdb(pilz.export(file, model=model).sql), expected)
    with duckdb.connect() as connection:
        connection.execute(f"CREATE VIEW mine AS FROM '{file}'")
        assert_same_scores(connection.sql(model.to_sql("mine")).pl(), expected)


def test_a_rules_sql_picks_the_rows_that_it_counts():
    frame = at_rates([1, 2, 3, np.nan], [0.02, 0.02, 0.6, 0.02], 500, pl.Float64)
    rules = pilz.explain(frame, model=train(frame)).rules
    assert rules[0].rows == 500
    for rule in rules:
        assert len(in_duckdb(f"FROM t WHERE {rule.sql}", t=frame)) == rule.rows


def test_a_category_of_more_levels_than_are_listed_does_no_harm(monkeypatch):
    monkeypatch.setattr("pilz.learn.encoding.target_encoding.MOST_KEYS", 1000)
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=(60_000, 4)), rng.integers(4000, size=60_000)
    y = tables.labels(x.sum(axis=1) / 2 + rng.normal(0, 0.7, 4000)[level] - 3)
    frame = pl.DataFrame(x).with_columns(level=level.astype(str), y=y).with_row_index("id")
    fit, test = frame[:50_000], frame[50_000:]
    with_it, without = (
        roc_auc_score(test["y"], train(rows, train={"n_trees": 200}).predict(test)["probability"])
        for rows in (fit, fit.drop("level"))
    )
    assert with_it > without > 0.7


@pytest.mark.parametrize("values", [[0.6, 0.7, 0.8], [0.1, 0.3, 1.1], [17.2, 17.3, 1234.7]])
@pytest.mark.parametrize(
    ("trained", "scored"), [(pl.Float64, pl.Float32), (pl.Float32, pl.Float64)]
)
@pytest.mark.parametrize("categorical", [[], ["x"]])
def test_float32_scores_as_a_double_does(values, trained, scored, categorical):
    frame = at_rates(values, [0.05, 0.5, 0.05], dtype=trained)
    model = train(frame, features={"categorical": categorical})
    found = every_way(model, pl.DataFrame({"x": pl.Series(values, dtype=scored)}))
    assert found == pytest.approx([0.05, 0.5, 0.05], abs=0.03)


def test_measurements_that_interact_survive_rounding():
    rng = np.random.default_rng(0)
    values, (a, b) = rng.uniform(10, 30, (2, 20)), rng.integers(20, size=(2, 12_000))
    y = tables.labels(rng.normal(-1, 2, (20, 20))[a, b])
    frame = pl.DataFrame({"id": range(len(y)), "a": values[0][a], "b": values[1][b], "y": y})
    model = train(frame, train={"n_trees": 200})
    assert any(getattr(f, "bands", None) for f in model.stored.predictor.ensembles[0].derived)
    assert model.summary.classes["1"].roc_auc > 0.8
    rounded = frame.head(2000).with_columns(pl.col("a", "b").round(4))
    assert every_way(model, rounded) == every_way(model, frame.head(2000))


CODES = {
    "integers": pl.Series([1, 20, 30_000_000, None]),
    "floats": pl.Series([1.0, 20.0, 3e7, np.nan]),
    "decimals": pl.Series([Decimal("1.00"), Decimal("20.00"), Decimal("30000000.00"), None]),
    "text": pl.Series(["1", "20", "30000000", None]),
    "text of floats": pl.Series(["1.0", "20.0", "30000000.0", None]),
}


@pytest.fixture(scope="module", params=["integers", "floats", "text"])
def code_model(request):
    frame = at_rates(CODES[request.param], [0.05, 0.5, 0.2, 0.8])
    return train(frame, features={"categorical": "x"}, train={"n_trees": 30})


@pytest.mark.parametrize("carrier", CODES)
def test_a_code_is_the_same_in_any_type(code_model, carrier):
    found = every_way(code_model, pl.DataFrame({"x": CODES[carrier]}))
    assert found == pytest.approx([0.05, 0.5, 0.2, 0.8], abs=0.04)


def test_codes_stored_as_fractions_score_alike_on_every_engine(executing):
    model = train(at_rates(CODES["integers"], [0.05, 0.5, 0.2, 0.8]), features={"categorical": "x"})
    rows = pl.DataFrame({"id": range(4), "x": CODES["floats"].fill_nan(None)})
    executing.load("data", rows)
    sql = model.to_sql(executing.qualified("data"), executing.dialect, "id")
    assert_same_scores(executing.query(sql).sort("id"), model.predict(rows.cast({"x": pl.Int64})))


def test_a_code_too_long_for_its_float_is_refused():
    model = train(at_rates([2**60, 2**60 + 1], [0.1, 0.5]))
    for score in (model.predict, lambda rows: pilz.score(rows, model=model)):
        with pytest.raises(pilz.DataError, match="too large to be exact"):
            score(pl.DataFrame({"x": [2.0**60]}))


@pytest.mark.parametrize(
    "group", [lambda x: x.astype("category"), lambda x: pd.cut(x, [0, 1, 2, 3])]
)
@pytest.mark.parametrize("missing_in_training", [False, True])
def test_one_nan_leaves_a_pandas_category_as_it_is(group, missing_in_training):
    frame = at_rates([1, 2, 3], [0.05, 0.5, 0.2]).to_pandas()
    if missing_in_training:
        frame.loc[0, "x"] = np.nan
    model = train(frame.assign(x=group(frame["x"])), train={"n_trees": 30})
    for values in ([1, 2, 3], [1, 2, 3, np.nan]):
        found = every_way(model, pd.DataFrame({"x": group(pd.Series(values))}))
        assert found[:3] == pytest.approx([0.05, 0.5, 0.2], abs=0.04)


def test_long_codes_keep_their_last_digit():
    codes, rates = [1234567890123456780 + n for n in range(5)], [0.05, 0.5, 0.1, 0.7, 0.3]
    model = train(at_rates(codes, rates), train={"n_trees": 30})
    assert every_way(model, pl.DataFrame({"x": codes})) == pytest.approx(rates, abs=0.04)


@pytest.mark.parametrize(
    ("trained", "later", "clean"),
    [
        (["900", "1.250.000", "5.000.000"], "900.500", "900500"),
        (["900", "1,250,000", "5,000,000"], "900,500", "900500"),
        (["13/01/2024", "02/03/2024", "20/06/2024"], "02/03/2024", "2024-03-02"),
        (["01/13/2024", "03/02/2024", "06/20/2024"], "03/02/2024", "2024-03-02"),
    ],
)
def test_a_later_file_is_read_in_the_format_of_training(tmp_path, trained, later, clean):
    at_rates(trained, [0.05, 0.5, 0.5]).write_csv(file := tmp_path / "rows.tsv", separator="\t")
    train(file).save(tmp_path / "model.json")
    for value in (later, clean):
        file.write_text(f"id\tx\n1\t{value}\n")
        found = scored_file(tmp_path / "model.json", file)["probability"]
        assert found.item() == pytest.approx(0.5, abs=0.05)


def test_a_file_that_has_changed_its_marks_is_not_read_by_the_old_ones(tmp_path):
    frame = tables.customers(500).with_columns(logins=pl.col("logins") + 0.5)
    frame.write_csv(file := tmp_path / "rows.csv", separator=";", decimal_comma=True)
    model = pilz.train(file, target="churned", train=FEW)
    file.write_text("logins;price;plan;age\n2.5;10.500;plus;30\n")
    with pytest.raises(pilz.DataError, match=r"'price'.*decimal or thousands"):
        scored_file(model, file)


@pytest.mark.parametrize("classes", [["N", "T", "F"], ["yes", "no", "none"], ["0", "1", "N"]])
def test_three_classes_stay_three(classes):
    x = np.repeat([0.0, 1.0, 2.0], 60)
    frame = pl.DataFrame({"id": range(180), "x": x, "y": np.repeat(classes, 60)})
    model = train(frame)
    assert model.predict(frame)["predicted"].equals(frame["y"], check_names=False)
    some = pilz.evaluate(frame.tail(120).with_columns(pl.col("id") + 999), model=model)
    assert {c.name: c.metrics.positives for c in some.classes} == dict(
        zip(classes, [0, 60, 60], strict=True)
    )


@pytest.mark.parametrize("classes", [["N", "T", "F"], ["yes", "no", "NA"], ["1", "true", "0"]])
def test_the_estimator_keeps_every_class(classes):
    x, y = np.repeat([0.0, 1.0, 2.0], 60)[:, None], np.repeat(classes, 60)
    assert (PilzClassifier(n_trees=4).fit(x, y).predict(x) == y).all()


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda rows: rows.drop("logins"), r"'logins' is not in .*b\.parquet"),
        (lambda rows: rows.cast({"logins": pl.String}), r"'logins' is .* VARCHAR in .*b\.parquet"),
        (lambda rows: rows.with_columns(Logins=1), "'logins' and 'Logins'"),
    ],
)
def test_files_that_disagree_are_named(tmp_path, churn_model, change, problem):
    rows, files = (
        tables.customers(400).with_columns(place=pl.struct("price")),
        tmp_path / "*.parquet",
    )
    rows[:200].write_parquet(tmp_path / "a.parquet")
    change(rows[200:]).write_parquet(tmp_path / "b.parquet")
    with pytest.raises(pilz.DataError, match=problem):
        pilz.train(files, target="churned")
    with pytest.raises(pilz.DataError, match=problem):
        scored_file(churn_model, files)
    unused = {"include": ["price", "plan"]}
    assert pilz.train(files, target="churned", features=unused, train=FEW).summary.rows == 400


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_folders_add_columns_but_never_overrule_a_files(tmp_path, churn_model, suffix):
    rows = tables.customers(300)
    for (logins,), part in rows.partition_by("logins", as_dict=True).items():
        (folder := tmp_path / f"in/plan=plus/logins={logins}").mkdir(parents=True)
        getattr(part.drop("logins"), f"write_{suffix}")(folder / f"rows.{suffix}")
    job = {"source": {"url": str(tmp_path / f"in/**/*.{suffix}"), "key": "id"}}
    pilz.score(job, model=churn_model, score={"output": {"path": tmp_path / "scores.parquet"}})
    exported = in_duckdb(pilz.export(job, model=churn_model).sql)
    for scores in (pl.read_parquet(tmp_path / "scores.parquet"), exported):
        assert_same_scores(scores.sort("id"), churn_model.predict(rows))


def test_exported_sql_fails_on_a_table_that_lacks_a_column(executing, churn_model):
    executing.load("data", tables.customers(5).drop("plan"))
    executing.load("whole", tables.customers(5))
    whole, lacking = (
        churn_model.to_sql(executing.qualified(t), executing.dialect) for t in ("whole", "data")
    )
    assert len(executing.query(whole)) == 5
    with pytest.raises(Exception):  # noqa: B017, as each driver has its own
        executing.query(lacking)


@pytest.mark.parametrize(
    "output", [{"path": "s.csv"}, {"path": "s.parquet"}, {"url": "s.duckdb", "table": "s"}]
)
def test_keys_saved_again_in_another_spelling_are_the_same_rows(trained, output):
    rows, file = tables.customers(20), trained.folder / "rows.csv"
    score = {"source": {"url": file}, "mode": "incremental", "output": output}
    for key in (pl.col("id").cast(pl.String).str.zfill(3), pl.col("id"), pl.col("id") * 1.0):
        (rows := rows.with_columns(pl.col("price") + 1)).with_columns(key).write_csv(file)
        assert pilz.score(trained.job, score=score).totals.rows == 20
    path = trained.folder / output.get("path", "s.duckdb")
    assert (
        len(in_duckdb(f"FROM '{path}'" if "path" in output else f"ATTACH '{path}'; FROM s.main.s"))
        == 20
    )


def test_a_stated_base_rate_carries_over_until_it_is_dropped(project):
    pilz.train(project.write(tables.customers(2000)).job)
    pilz.tune(project.job, base_rate=0.01)
    again = pilz.train(project.job, train={"seed": 1})
    assert again.stored.target.base_rates[1] == 0.01
    assert "base rate of 0.01 from `pilz tune` carries over" in " ".join(TEXTS["train"](again))
    pilz.models(project.job, use=again.stored.tuning.parent)
    assert pilz.train(project.job).stored.target.base_rates[1] > 0.1


@pytest.mark.parametrize(
    "settings", [{}, pytest.param({"pool_rows": 0}, marks=pytest.mark.servers)]
)
def test_a_rare_level_gets_its_true_rate(settings):
    rates = [0.2, 0.02, 0.002]
    frame = at_rates(["a", "b", "c"], rates, 300_000).drop("id")
    model = pilz.train(frame, target="y", train=settings)
    found = model.predict(pl.DataFrame({"x": ["a", "b", "c"]}))["probability"]
    assert found.to_list() == pytest.approx(rates, rel=0.1)


@pytest.mark.parametrize(("trained", "scored"), [("", None), (None, "")])
def test_a_blank_is_the_same_as_text_and_as_null(trained, scored):
    model = train(at_rates(["a", "b", trained], [0.05, 0.2, 0.5]), train={"n_trees": 30})
    found = every_way(model, pl.DataFrame({"x": ["a", scored]}))
    assert found == pytest.approx([0.05, 0.5], abs=0.04)


@pytest.mark.parametrize("trained", [["t", "f"], ["Yes", "No"], [True, False]])
def test_yes_and_no_are_the_same_in_any_words(trained):
    model = train(at_rates(trained, [0.5, 0.05]))
    for words in (["true", "FALSE"], ["Y", "n"], [True, False]):
        rows = pl.DataFrame({"x": words})
        assert_same_scores(pilz.score(rows, model=model).frame, expected := model.predict(rows))
        assert expected["probability"].to_list() == pytest.approx([0.5, 0.05], abs=0.04)


def test_a_padded_column_scores_alike_once_exported(on_postgres):
    on_postgres.write(at_rates(["ab", "c"], [0.5, 0.05]), "y")
    on_postgres.warehouse.query(f"ALTER TABLE {on_postgres.table('data')} ALTER x TYPE char(4)")
    found = every_way(pilz.train(on_postgres.job), pl.DataFrame({"x": ["ab  ", "c   ", "c"]}))
    assert found == pytest.approx([0.5, 0.05, 0.05], abs=0.04)


def test_a_name_that_is_a_pattern_is_only_a_name():
    frame = at_rates([1.5, 2.5], [0.5, 0.05]).rename({"x": "^a.*$"})
    assert every_way(train(frame), frame.gather_every(1000)) == pytest.approx([0.5, 0.05], abs=0.04)


def test_text_that_reads_the_same_scores_the_same(executing):
    rng = np.random.default_rng(0)
    city = rng.choice(["Zürich", "Bern", "Nîmes à"], 2000)
    rows = pl.DataFrame(
        {"id": range(2000), "city": city, "y": tables.labels(3.0 * (city != "Bern") - 3)}
    )
    text = pl.col("city")
    forms = [text.str.normalize("NFD"), " " + text, text + "\u00a0\t"]
    mixed = rows.with_columns(pl.when(pl.col("id") % 2 == 0).then(forms[0]).otherwise(forms[2]))
    model = pilz.train(mixed, target="y", train={"n_trees": 5})
    assert model.stored.inputs[0].levels == ("Bern", "Nîmes à", "Zürich")
    spelt = pl.concat([rows[:20].with_columns(city=form) for form in forms]).with_columns(
        id=pl.int_range(60)
    )
    expected = model.predict(pl.concat([rows[:20]] * 3))
    executing.load("t", spelt)
    found = executing.query(model.to_sql(executing.qualified("t"), executing.dialect, "id")).sort(
        "id"
    )
    for scores in (found, model.predict(spelt), model.predict(spelt.to_pandas())):
        assert_same_scores(scores, expected)


def test_prices_as_float32_are_no_drift():
    price = np.random.default_rng(0).choice([4.99, 9.99, 19.99, 49.99], 3000)
    rows = pl.DataFrame({"price": price, "y": tables.labels(price / 20 - 3)})
    model = pilz.train(rows, target="y", train={"n_trees": 5})
    assert pilz.monitor(rows.select(pl.col("price").cast(pl.Float32)), model=model).alerts == []


def test_an_export_from_another_table_flags_the_rows_that_score_does(trained):
    source = {"where": "id % 4 = day(:as_of)", "as_of": "2026-01-01"}
    options = {"score": {"source": source}, "decision": {"capacity": 20}}
    pilz.score(trained.job, **options)
    exported = trained.warehouse.query(pilz.export(trained.job, table="data", **options).sql)
    assert_same_scores(exported.sort("id"), trained.read().select("id", "flagged"))
    assert "% 4" in pilz.export(trained.job, table="m", format="dbt", **options).sql
    assert "% 4" not in pilz.export(trained.job, table="m", source={"where": "id % 4 = 1"}).sql
