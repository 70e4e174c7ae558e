import json
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from pilz.errors import JobError
from pilz.settings.load import load_job
from pilz.settings.schema import job_schema

JOB = "source:\n  url: data.parquet\ntarget:\n  column: y\n"
ROOT = Path(__file__).parents[2]


def loaded(folder, text, *overrides):
    (folder / "job.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_job(folder / "job.yaml", overrides)


def test_paths_are_relative_to_the_file(tmp_path):
    job = loaded(tmp_path, JOB)
    assert (job.source.url, job.model) == (
        str(tmp_path / "data.parquet"),
        tmp_path / "job.model.json",
    )


def test_a_file_saved_on_windows_is_the_same(tmp_path):
    assert loaded(tmp_path, "\ufeff" + JOB.replace("\n", "\r\n")) == loaded(tmp_path, JOB)


def test_variables_and_overrides(tmp_path, monkeypatch):
    monkeypatch.setenv("TREES", "7")
    job = loaded(
        tmp_path,
        JOB + "  positive: $${x}\ntrain:\n  n_trees: ${TREES}\n",
        "train.seed=null",
        "features.exclude=[a, no]",
    )
    assert (job.train.n_trees, job.train.seed, job.target.positive, job.features.exclude) == (
        7,
        None,
        "${x}",
        ("a", "no"),
    )


ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 40)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            JOB + "train:\n  n_tres: 5\n",
            r"job.yaml, line 6: unknown key train.n_tres. Did you mean 'n_trees'",
        ),
        (JOB + "seed: 5\n", "Did you mean 'train.seed'"),
        (
            JOB + "train:\n  max_depth: 99\n",
            "line 6: train.max_depth is 99, but it should be less than or equal to 8",
        ),
        ("source:\n  url: data.parquet\n", "target.column is required"),
        (JOB.replace("data.parquet", "w.duckdb"), "needs one of `table`, `query` or `query_file`"),
        (JOB.replace("data.parquet", "data.sav"), "cannot tell what 'data.sav' holds"),
        (JOB + "score:\n  output: {table: t}\n", "needs score.output.url"),
        (JOB + "score:\n  mode: incremental\n", "needs source.key"),
        (JOB + "decision: {threshold: 0.1, min_recall: 0.5}\n", "only one of"),
        (JOB + "decision:\n  cost: {false_positive: -1, false_negative: 2}\n", "above 0"),
        (JOB + "model: ${PILZ_UNSET}\n", "PILZ_UNSET, which is not set"),
        (JOB + "target: {}\n", "duplicate key"),
        (JOB.replace("  url", "\turl"), "spaces, not tabs"),
        (JOB.replace("data.parquet", '"C:\\Users\\data.parquet"'), "Windows path"),
        (JOB.encode("utf-16"), "Save it as UTF-8"),
        (JOB + "model: !!python/object/apply:os.getcwd []\n", "not valid YAML"),
        (JOB + ALIASES, "the limit for a job"),
        (JOB + "a: &a [*a]\n", "refers to itself"),
        (JOB + "#" * 2_000_000, "the limit for a job file"),
        ("", "is not a job"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "bytes",
)
def test_an_error_names_the_key_and_the_fix(tmp_path, text, message):
    with pytest.raises(JobError, match=message):
        loaded(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        JOB.replace("data.parquet", "host=h password=hunter2"),
        JOB + "model: postgresql://me:hunter2@host/db\n",
        JOB + "train: {seed: 'sc://host/;token=hunter2'}\n",
    ],
)
def test_no_error_shows_a_password(tmp_path, text):
    with pytest.raises(JobError) as error:
        loaded(tmp_path, text)
    assert "hunter2" not in str(error.value)


def test_the_shipped_schema_is_current_and_judges_jobs():
    schema = json.loads((ROOT / "pilz/job.schema.json").read_text())
    assert schema == job_schema(), "Run: pilz schema > pilz/job.schema.json"
    job = YAML(typ="safe").load(ROOT / "config/churn.yaml")
    jsonschema.validate(job, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(job | {"trian": {}}, schema)
