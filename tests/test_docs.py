"""The manual's examples run, and its reference is complete."""

import re
import shlex
import shutil
from pathlib import Path

import duckdb
import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

import pilz
from pilz.cli.commands import app
from pilz.settings.load import build_job
from pilz.settings.problems import known_keys
from pilz.settings.train import Train

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, pages=PAGES):
    return [
        block
        for page in pages
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    ]


@pytest.fixture
def demo(tmp_path, monkeypatch):
    """The demo's folder, with fewer customers and trees."""
    for folder in ("config", "sql"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    Path("demo").mkdir()
    with duckdb.connect("demo/warehouse.duckdb") as connection:
        connection.execute(Path("sql/warehouse.sql").read_text().replace("30001", "2501"))
        connection.execute(
            f"COPY ({Path('sql/churn_features.sql').read_text()}) TO 'customers.csv'"
        )
    with Path("config/churn.yaml").open("a") as job:
        job.write("train: {n_trees: 3}\n")
    pilz.train("config/churn.yaml")


@pytest.mark.servers
def test_every_command_shown_runs(demo):
    commands = [
        line for block in blocks("sh") for line in block.splitlines() if line.startswith("pilz ")
    ]
    assert len(commands) > 10
    for line in commands:
        result = CliRunner().invoke(
            app, shlex.split(line, comments=True)[1:], catch_exceptions=False
        )
        assert result.exit_code == 0, line


@pytest.mark.servers
def test_the_tutorial_runs_and_prints_what_it_shows(tmp_path, monkeypatch):
    def shape(line):  # the last digits of a figure may differ between versions of DuckDB
        return re.sub(r"\b[0-9a-f]{12}\b|[\d.,]*\d", "#", " ".join(line.split()))

    shutil.copytree(ROOT / "sql", tmp_path / "sql")
    monkeypatch.chdir(tmp_path)
    steps = re.findall(
        r"```(console|yaml)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S
    )
    for language, block in steps:
        if language == "yaml":
            Path("churn.yaml").write_text(block)
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
            program, *arguments = shlex.split(command)
            if program == "python":
                exec(arguments[-1])
                continue
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, command
            assert {*map(shape, shown.splitlines())} - {
                *map(shape, result.stdout.splitlines())
            } <= {"..."}
    assert len(pilz.runs("churn.yaml").runs) == 1


def test_the_python_page_runs(demo):
    names = {}
    exec("\n".join(blocks("python", [ROOT / "docs/python.md"])), names)
    assert names["result"].totals.flagged == 40 and names["tree"].summary.trees == 1


@pytest.mark.parametrize("block", blocks("yaml"), ids=lambda block: block.partition(":")[0])
def test_every_job_shown_is_valid(block):
    rest = {"source": {"url": "w.duckdb", "table": "t"}, "target": {"column": "y"}}
    assert build_job(rest | YAML(typ="safe").load(block), (), "docs", ROOT).source.url


def test_the_reference_has_every_key_and_the_true_defaults():
    page = (ROOT / "docs/job.md").read_text()
    sections = {
        name: text
        for heading, text in re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", page, re.MULTILINE)
        for name in heading.split(" and ")
    }
    assert {key[0] for key in known_keys()} <= sections.keys()
    for section, *below in known_keys():
        if len(below) > 1 and below[0] == "source":  # in the shape of the job's own source
            section, *below = below
        if below[:1] == ["events"] and below[1:]:  # in the shape of a related table
            section, below = "features", ["related", *below[1:]]
        if below[:2] == ["related", "csv"]:
            section = "source"
        if below:
            assert re.search(rf"`({section}\.)?{below[-1]}`", sections[section]), (section, below)
    for key, value in Train():
        assert value is None or f"| `{key}` | {value} |" in page


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (file := page.parent / target).exists(), (page, target)
            if anchor:
                assert f"# {anchor.replace('-', ' ')}\n" in file.read_text().lower(), (page, anchor)
