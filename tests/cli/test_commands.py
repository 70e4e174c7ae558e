import json
import os
import pty
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import duckdb
import pytest
from typer.testing import CliRunner

import pilz
from pilz.cli.commands import app
from tests.support import tables
from tests.support.jobs import command, run

ROOT = Path(__file__).parents[2]


def printed(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.servers
def test_the_example_job_runs_every_command(tmp_path):
    for folder in ("config", "sql"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "demo").mkdir()
    with duckdb.connect(tmp_path / "demo/warehouse.duckdb") as connection:
        connection.execute((ROOT / "sql/warehouse.sql").read_text())
    job = tmp_path / "config/churn.yaml"
    expected = {
        ("train", "--set", "train.n_trees=6"): [
            "Base rate",
            "Average precision",
            "ROC AUC",
            "Log loss",
            "Mean probability",
            "Top features: first_week_logins",
        ],
        ("score",): [
            "Flagged 40. The costs alone",
            "the capacity allows only 40",
            "rows tie at the cut; the key, or else row order, decided",
        ],
        ("export", "--dialect", "duckdb"): ["-- Pilz model"],
        ("evaluate", "--by", "plan"): ["threshold of 0.25", "Reliability", "Lift", "premium"],
        ("explain",): ["Strongest rules", "If first_week"],
        ("report",): ["churn.report.html"],
        ("monitor",): ["No alerts."],
        ("runs",): ["succeeded"],
        ("tune", "--base-rate", "0.03"): ["tuned from"],
        ("models",): ["current"],
    }
    for (name, *options), phrases in expected.items():
        text = printed(name, job, *options)
        assert [phrase for phrase in phrases if phrase not in text] == []
        assert isinstance(
            json.loads(printed(name, job, *options, "--json"), parse_constant=pytest.fail), dict
        )


def test_several_classes_print_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables.flowers().write_csv("flowers.csv")
    assert "Next: pilz train flowers.yaml" in printed(
        "init", "flowers.csv", "--target", "kind", "--set", "train.n_trees=1"
    )
    expected = {
        "train": "rose",
        "score": "1,500 rows",
        "evaluate": "Confusion",
        "explain": "whole tree for rose",
        "report": "Wrote",
        "monitor": "ROC AUC of iris",
    }
    for name, phrase in expected.items():
        assert phrase in printed(name, "flowers.yaml")


def test_json_and_the_log(project):
    log = project.folder / "log.sql"
    done = run("train", project.write(tables.customers(500)).job, "--json", "--log-sql", log)
    result = json.loads(done.stdout)
    assert done.stderr == "" and result["model_id"] == pilz.load(project.model_file).id
    assert (result["scans"], result["rows_fetched"]) == (2, 502) and result["leaves"] > result[
        "trees"
    ] > 0
    with duckdb.connect() as connection:
        connection.execute(log.read_text())  # every statement is whole, and ends in a semicolon


def test_exit_codes(trained):
    bad = run("train", trained.job, "--set", "train.sede=1", "--json")
    assert bad.returncode == json.loads(bad.stdout)["exit_code"] == 2
    assert "Did you mean 'seed'" in bad.stderr and "Traceback" not in bad.stderr
    with duckdb.connect(trained.warehouse.url):
        locked = run("score", trained.job)
    assert locked.returncode == 1 and "has that file open" in locked.stderr
    alert = run("monitor", trained.job, "--json", "--set", "score.source.where=logins > 5")
    assert alert.returncode == 3 and "logins" in json.loads(alert.stdout)["alerts"]


def test_help_and_version_load_no_engine():
    heavy = {"duckdb", "polars", "numba", "sqlglot", "pydantic"}
    script = f"import sys, pilz.cli; print(*{heavy} & set(sys.modules))"
    assert (
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        ).stdout
        == "\n"
    )
    assert printed("--version") == f"pilz {pilz.__version__}\n"


def test_a_terminal_shows_progress(project):
    ours, theirs = pty.openpty()
    job = project.write(tables.customers(3000), train={"n_trees": 300}).job
    with subprocess.Popen(
        command("train", job),
        stderr=theirs,
        stdout=subprocess.DEVNULL,
        env=os.environ | {"TERM": "xterm"},
    ):
        os.close(theirs)
        shown = b""
        with (
            os.fdopen(ours, "rb", buffering=0) as terminal,
            suppress(OSError),
        ):  # as the far end closes
            while chunk := terminal.read(4096):
                shown += chunk
    assert b"Growing trees" in shown
