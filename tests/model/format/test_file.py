import json
from pathlib import Path

import pytest

import pilz
from tests.support import tables


@pytest.fixture
def file(tmp_path, churn_model):
    churn_model.save(tmp_path / "model.json")
    return tmp_path / "model.json"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (
            lambda text: text.replace('"format_version": 3', '"format_version": 4'),
            "format 4.*Upgrade",
        ),
        (lambda text: text.replace('"intercept":-', '"intercept":'), "was edited"),
        (
            lambda text: text.replace('"feature":"logins"', '"feature":"1); DROP TABLE t; --"'),
            "does not define",
        ),
        (
            lambda text: text.replace('"intercept":', '"intercept":"1; DROP","x":', 1),
            "not a sound model",
        ),
        (lambda text: "[]", "not a Pilz model"),
        (lambda text: "[" * 100_000, "not JSON"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(file, damage, cause):
    file.write_text(damage(file.read_text()))
    with pytest.raises(pilz.JobError, match=cause):
        pilz.load(file)


def test_line_ends_and_spacing_are_no_edit(file, churn_model):
    file.write_text(
        json.dumps(json.loads(file.read_text()), indent=2), encoding="utf-8-sig", newline="\r\n"
    )
    assert pilz.load(file).id == churn_model.id


def test_the_file_names_no_source(project):
    pilz.train(project.write(tables.customers(500)).job)
    assert "warehouse" not in project.model_file.read_text()


def test_a_failed_write_leaves_the_old_file(file, churn_model, monkeypatch):
    def half(path, content):
        path.open("wb").close()
        raise OSError(28, "No space left on device")

    before = file.read_bytes()
    monkeypatch.setattr(Path, "write_bytes", half)
    with pytest.raises(pilz.RunError, match="No space"):
        churn_model.save(file)
    assert file.read_bytes() == before and list(file.parent.iterdir()) == [file]
