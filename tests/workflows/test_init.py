import polars as pl
import pytest

import pilz
from pilz.settings.load import load_job
from tests.support import tables


@pytest.mark.parametrize("name", ["my data.csv", "data.parquet", "data*.parquet"])
def test_the_job_trains_and_scores_as_it_stands(tmp_path, name):
    frame = tables.customers(400).with_columns(
        pl.col("churned").replace_strict({0: "stays", 1: "${gone}: #1"}),
        **{"day\n: x": pl.date(2025, 1, 1) + pl.duration(days="logins")},
    )
    (frame.write_csv if name.endswith("csv") else frame.write_parquet)(
        tmp_path / name.replace("*", "1")
    )
    job = pilz.init(
        tmp_path / name, "churned", out=tmp_path / "jobs/data.yaml", overrides=["train.n_trees=2"]
    ).path
    assert load_job(job).source.key == ("id",) and load_job(job).target.positive == "${gone}: #1"
    assert load_job(job).holdout.time == "day\n: x" and f"url: ../{name}" in job.read_text()
    assert pilz.train(job).summary.trees <= 2 and pilz.score(job).totals.rows == 400


def test_a_databases_only_table_is_found_and_a_choice_is_listed(project):
    project.warehouse.load("people", tables.flowers(200))
    job = pilz.init(project.warehouse.url, "kind", out=project.job).path
    assert load_job(job).source.table == "people"
    project.warehouse.load("more", tables.flowers(5))
    with pytest.raises(pilz.JobError, match=r"--table\. It has 'more', 'people'"):
        pilz.init(project.warehouse.url, "kind", out=project.folder / "other.yaml")


def test_an_existing_file_is_never_overwritten(trained):
    before = trained.job.read_bytes()
    with pytest.raises(pilz.JobError, match="does not overwrite"):
        pilz.init(trained.warehouse.url, "churned", table="data", out=trained.job)
    assert trained.job.read_bytes() == before


def test_snapshots_get_their_entity_and_period_as_the_key(tmp_path):
    people = tables.customers(300).rename({"id": "customer_id"})
    people.join(pl.DataFrame({"month": range(4)}), how="cross").write_csv(tmp_path / "rows.csv")
    found = pilz.init(tmp_path / "rows.csv", "churned", out=tmp_path / "job.yaml").findings
    assert found.key == ["customer_id", "month"] and "customer_id" not in found.features
