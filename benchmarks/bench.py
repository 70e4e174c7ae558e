"""What every part of the benchmark uses: its folders, its data and its stopwatch."""

import json
import subprocess
import sys
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

import pilz

_TEST_IDS, _TEST_ROWS = 10**9, 2 * 10**6
# In a small process of its own, since a child's peak memory starts from its parent's.
_STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Timed:
    seconds: float
    gigabytes: float
    printed: dict[str, Any]


def timed(module: str, *arguments: object, python: object = sys.executable) -> Timed:
    command = [sys.executable, "-c", _STOPWATCH, str(python), "-m", module, *map(str, arguments)]
    *printed, last = subprocess.run(
        command, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.splitlines()
    seconds, kilobytes = map(float, last.split())
    return Timed(seconds, kilobytes * 1024 / 1e9, json.loads(printed[-1]) if printed else {})


def table(head: Sequence[str]) -> Iterator[str]:
    yield row(*head)
    yield "|---" + "|--:" * (len(head) - 1) + "|"


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


@dataclass
class Bench:
    data: Path
    work: Path
    plot: Path

    def job(
        self, name: str, source: dict[str, Any], exclude: str = "true_p", **sections: Any
    ) -> Path:
        job = {
            "source": {"key": "id", **source},
            "target": {"column": "label"},
            "features": {"exclude": exclude},
        }
        file = self.work / f"{name}.yaml"
        file.write_text(json.dumps(job | sections, default=str))
        return file

    def train(self, job: Path, *settings: str) -> tuple[Timed, pilz.Model]:
        run = timed(
            "pilz", "train", job, "--json", *(w for each in settings for w in ("--set", each))
        )
        return run, pilz.load(run.printed["model"])

    def environment(self, *packages: str) -> Path:
        """Install a peer whose needs clash with Pilz's, and return its Python."""
        python = self.work / f"peer{zlib.crc32(' '.join(packages).encode())}/bin/python"
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", *packages], check=True, capture_output=True
        )
        return python

    def warm_up(self) -> None:
        """Compile the kernels, which happens once for each installation."""
        self.train(
            self.job(
                "warm",
                {"url": self.payments(20_000), "table": "payments"},
                train={"pool_rows": 10_000, "max_eval_fit": 500},
            )
        )

    def payments(self, rows: int, first_id: int = 0) -> Path:
        file = self.work / f"payments_{first_id}_{rows}.duckdb"
        if not file.exists():
            with duckdb.connect(file) as connection:
                connection.execute(
                    f"SET VARIABLE first_id = {first_id}; SET VARIABLE n_rows = {rows}"
                )
                connection.execute((self.data / "payments.sql").read_text())
        return file

    def payments_parquet(self, rows: int) -> str:
        """A glob of files, each made from a table that is dropped again."""
        folder, step = self.work / f"parquet_{rows}", min(rows, 2_500_000)
        if not folder.exists():
            folder.mkdir()
            with duckdb.connect() as connection:
                for first in range(0, rows, step):
                    connection.execute(
                        f"SET VARIABLE first_id = {first}; SET VARIABLE n_rows = {step}"
                    )
                    connection.execute((self.data / "payments.sql").read_text())
                    connection.execute(f"COPY payments TO '{folder}/{first}.parquet'")
        return f"{folder}/*.parquet"

    @cached_property
    def test(self) -> pl.DataFrame:
        return read(self.payments(_TEST_ROWS, _TEST_IDS))

    def chances(self, model: pilz.Model) -> np.ndarray:
        return model.predict(self.test)["probability"].to_numpy()

    def precision(self, chances: np.ndarray) -> float:
        return float(average_precision_score(self.test["label"], chances))

    def calibration(self, chances: np.ndarray) -> tuple[float, float]:
        """Mean probability over the true rate: overall, and in the top 1%."""
        truth, top = self.test["true_p"].to_numpy(), chances >= np.quantile(chances, 0.99)
        return chances.mean() / truth.mean(), chances[top].mean() / truth[top].mean()


def read(database: Path) -> pl.DataFrame:
    with duckdb.connect(database, read_only=True) as connection:
        return pl.DataFrame(connection.sql("FROM payments").materialize())
