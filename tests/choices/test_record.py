"""One list of choices reaches every interface, and `init` writes it into the job."""

import json
import warnings

import numpy as np
import polars as pl
import pytest
from markupsafe import escape
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import pilz
from pilz.cli.commands import app
from pilz.settings.load import load_job
from tests.support.tables import labels
from tests.support.worlds import (
    FEW,
    chosen,
    overlapping,
    plain,
    printed,
    train,
    with_events,
)

ROWS = overlapping(400).with_columns(
    reason=pl.when("y").then(pl.lit("moved")), mail=pl.format("u{}@example.com", "customer")
)
SUBJECTS = ["the rows' time", "the entity", "the labels' delay", "mail", "reason"]


def command(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).stdout


def test_every_interface_shows_the_same_choices(project):
    job = project.write(ROWS, "y", None).job
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = pilz.train(job)
    lines = [choice.line for choice in model.summary.choices]
    assert list(chosen(model)) == SUBJECTS
    assert [str(each.message) for each in caught][: len(lines)] == lines
    assert set(lines) <= set(command("train", job).splitlines())
    as_json = json.loads(command("train", job, "--json"))["choices"]
    assert as_json == [choice.model_dump() for choice in model.summary.choices]
    assert all(each["evidence"] and each["key"] for each in as_json)
    for page in (pilz.report(job).path.read_text(), model._repr_html_()):
        assert all(escape(line) in page for line in lines)


def test_a_job_from_init_leaves_nothing_to_choose(tmp_path):
    ROWS.write_parquet(file := tmp_path / "rows.parquet")
    made = pilz.init(file, "y", out=tmp_path / "job.yaml")
    job = load_job(made.path)
    assert (job.holdout.time, job.holdout.entity, job.target.delay) == (
        "week",
        ("customer",),
        "35 days",
    )
    assert job.features.exclude == ("mail", "reason") and job.source.key == ("customer", "week")
    model = pilz.train(made.path, train=FEW)
    assert chosen(model) == {} and model.summary.time.delay == "35 days"
    assert model.summary.together == ("customer",)


def test_init_writes_what_it_chose_about_events(project):
    rows, events = with_events(1000)
    at = pl.col("day").cast(pl.Datetime) - pl.duration(hours=1)
    notices = rows.filter(y=1).select("id", at=at, kind=pl.lit("it's ${over}"))
    project.warehouse.load("data", rows)
    project.warehouse.load("events", pl.concat([events, notices]))
    made = pilz.init(project.warehouse.url, "y", table="data", related="events", out=project.job)
    model = pilz.train(made.path, train=FEW)
    assert "kind" in load_job(made.path).features.related[0].where
    assert chosen(model) == {} and 0.68 < printed(model) < 0.88


def test_init_writes_the_rare_class_unless_the_labels_say_yes_and_no(tmp_path):
    for other, positive in ((-1, "-1"), (0, "1")):
        rows = plain(500, 2).with_columns(pl.col("y").replace(0, other))
        rows.write_csv(file := tmp_path / f"rows{other}.csv")
        job = pilz.init(file, "y", out=tmp_path / f"{other}.yaml").path
        assert load_job(job).target.positive == positive


def test_train_says_where_it_chose_otherwise_than_before(tmp_path):
    options = {"model": tmp_path / "model.json"}
    reason = np.random.default_rng(0).normal(size=len(ROWS))
    before = ROWS.drop("mail").with_columns(reason=reason, y=labels(reason - 2))
    first = train(before, None, **options)
    second = train(ROWS.drop("mail"), None, **options)
    assert first.changes == () and [line.split(": ")[1] for line in second.changes] == [
        "the labels' delay was none, and is now 35 days.",
        "reason was kept, and is now left out.",
    ]
    assert train(ROWS.drop("mail"), None, **options).changes == ()
    stated = {"target": {"column": "y", "delay": 35}, "features": {"exclude": "reason"}}
    assert train(ROWS.drop("mail"), None, **options, **stated).changes == ()


@pytest.mark.parametrize(
    ("log_odds", "verdict", "words"),
    [
        (lambda x, z: -2 + 0 * x, "chance", "no better than chance"),
        (lambda x, z: -2 + x, "no better", "no better than ranking by x alone"),
        (lambda x, z: -2 + x + 0.8 * z, "better", None),
    ],
)
def test_train_sets_the_model_against_its_best_feature(log_odds, verdict, words):
    x, z = np.random.default_rng(0).normal(size=(2, 4000))
    rows = plain(4000).with_columns(x=x, z=z, y=labels(log_odds(x, z)))
    model = train(rows, train={})
    baseline = model.summary.baseline
    assert baseline.verdict == verdict and [words in line for line in model.remarks] == [
        True
    ] * bool(words)
    if verdict != "chance":
        assert baseline.feature == "x"
        assert baseline.roc_auc == pytest.approx(roc_auc_score(rows["y"], x), abs=0.001)
