"""A folder with a DuckDB file and a job, and the command line."""

import json
import subprocess
import sys

import duckdb
import numpy as np
import polars as pl

import pilz
from tests.support.engines import DuckDB

QUICK = {"n_trees": 12}


class Project:
    """The job reads the table `data`, and scores into the table `scores`."""

    def __init__(self, folder, warehouse=None):
        self.folder, self.job = folder, folder / "job.yaml"
        self.warehouse = warehouse or DuckDB(folder)
        self.model_file = folder / "job.model.json"

    def write(self, frame, target="churned", key="id", **sections):
        self.warehouse.load("data", frame)
        job = {
            "source": {"url": self.warehouse.url, "table": self.table("data"), "key": key},
            "target": target if isinstance(target, dict) else {"column": target},
            "train": QUICK,
            "score": {"output": {"table": self.table("scores")}},
        }
        for name, keys in sections.items():
            job[name] = {**job.get(name, {}), **keys}
        self.job.write_text(json.dumps(job, ensure_ascii=False), encoding="utf-8")
        return self

    def table(self, name):
        return self.warehouse.qualified(name)

    def read(self, name="scores"):
        frame = self.warehouse.query(f"SELECT * FROM {self.table(name)}")
        return frame.sort("id") if "id" in frame.columns else frame

    def assert_parity(self, frame, **options):
        """`pilz score`, the exported SQL and the in-memory scorer agree on the table's rows."""
        expected = pilz.load(self.model_file).predict(frame)
        result = pilz.score(self.job, **options)
        exported = self.warehouse.query(pilz.export(self.job, **options).sql)
        for scores in (self.read(), exported.sort("id") if "id" in exported.columns else exported):
            assert_same_scores(scores, expected)
        return result


def assert_same_scores(found, expected):
    assert len(found) == len(expected)
    for column in expected:
        assert not found[column.name].has_nulls()
        if column.dtype == pl.String:
            assert found[column.name].to_list() == column.to_list()
        else:
            np.testing.assert_allclose(
                found[column.name].cast(pl.Float64), column, rtol=0, atol=1e-9
            )


def in_duckdb(sql, **frames):
    with duckdb.connect() as connection:
        for name, frame in frames.items():
            connection.register(name, frame)
        return pl.DataFrame(connection.sql(sql).materialize())


def command(*arguments):
    return [sys.executable, "-m", "pilz", *map(str, arguments)]


def run(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, encoding="utf-8", **options)
