"""Real runs, killed at every step, starved of disk, or started twice."""

import multiprocessing
import os
import resource
import signal
import subprocess
import threading
from itertools import count

import polars as pl
import pytest

import pilz
from pilz.darkwing.engine import Engine
from tests.support import tables
from tests.support.jobs import command, run

WRITES = ("BEGIN", "CREATE", "INSERT", "DELETE", "DROP", "ALTER", "COMMENT", "COMMIT", "COPY")


def score_until_killed(job, step, delay):
    """Die `delay` seconds after starting the write with that number."""
    sending, writes = Engine.sending, count()

    def deadly(engine, statement, **options):
        if isinstance(statement, str) and statement.startswith(WRITES) and next(writes) == step:
            killer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL))
            killer.start() if delay else killer.run()
        return sending(engine, statement, **options)

    Engine.sending = deadly
    pilz.score(job, as_of="2026-01-01")


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pilz.workflows.score", __name__])
    return context


def assert_survives_every_kill(project, processes, read):
    """Each attempt adds a row and changes every price, so a whole run leaves no old score."""
    size = 300
    pilz.score(project.job, as_of="2026-01-01")
    for attempt in count():
        before = read()
        size += 1
        # A drawn price can repeat, and an incremental run would rightly keep that row.
        price = pl.col("id") % 90 + 10 + 1 / (attempt + 1000)
        project.warehouse.load("data", tables.customers(size).with_columns(price=price))
        process = processes.Process(
            target=score_until_killed, args=(project.job, attempt // 2, attempt % 2 * 0.004)
        )
        process.start()
        process.join()
        project.warehouse.wait_for_pilz()
        after = read()
        assert after.equals(before) or (
            len(after) == size and after["scored_at"].min() > before["scored_at"].max()
        )
        if process.exitcode == 0 and attempt % 2 == 0:
            break
        assert process.exitcode in (0, -signal.SIGKILL)
    statuses = [each.status for each in pilz.runs(project.job).runs]
    assert len(after) == size and statuses[-1] == "succeeded"
    assert "interrupted" in statuses and set(statuses) == {"interrupted", "succeeded"}


@pytest.fixture
def quick_model():
    return pilz.train(
        tables.customers(500), target="churned", features={"include": "price"}, train={"n_trees": 1}
    )


@pytest.mark.parametrize("mode", ["replace", "incremental", "append"])
@pytest.mark.servers
def test_a_killed_run_leaves_a_table_whole(transactional, quick_model, processes, mode):
    quick_model.save(transactional.write(tables.customers(300), score={"mode": mode}).model_file)
    assert_survives_every_kill(transactional, processes, transactional.read)
    assert transactional.warehouse.tables() == {"data", "scores", "scores_pilz_runs"}


@pytest.mark.parametrize(
    ("name", "mode"), [("scores.csv", "replace"), ("scores.parquet", "append")]
)
@pytest.mark.servers
def test_a_killed_run_leaves_a_file_whole(project, quick_model, processes, name, mode):
    quick_model.save(
        project.write(
            tables.customers(300), score={"mode": mode, "output": {"path": name}}
        ).model_file
    )
    (project.folder / f".{name}.0123456789ab.pilz-tmp").touch()
    read = pl.read_csv if name.endswith("csv") else pl.read_parquet
    assert_survives_every_kill(project, processes, lambda: read(project.folder / name))
    assert not list(project.folder.glob(".*pilz-tmp"))


@pytest.mark.parametrize("output", [{"table": "scores"}, {"path": "scores.parquet"}])
def test_a_full_disk_leaves_the_earlier_scores(trained, output):
    def read():
        return (
            trained.read()
            if "table" in output
            else pl.read_parquet(trained.folder / "scores.parquet")
        )

    def no_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    pilz.score(trained.write(tables.customers(100), score={"output": output}).job)
    before = read()
    trained.warehouse.load("data", tables.customers(100_000))
    done = run("score", trained.job, preexec_fn=no_room)
    assert done.returncode == 1 and "too large" in done.stderr and "Traceback" not in done.stderr
    assert read().equals(before)
    assert pilz.score(trained.job).totals.rows == len(read()) == 100_000


@pytest.mark.parametrize("output", [{"table": "scores"}, {"path": "scores.parquet"}])
def test_of_two_runs_at_once_the_second_waits_or_says_why_not(trained, output):
    trained.write(tables.customers(50_000), score={"output": output, "mode": "incremental"})
    both = [
        subprocess.Popen(
            command("score", trained.job),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for _ in range(2)
    ]
    texts = [process.communicate()[0] for process in both]
    assert sum("Scored 50,000 new" in text for text in texts) == 1
    assert sum("Scored 0 new" in text or "Another run" in text for text in texts) == 1


def test_the_next_run_removes_a_killed_runs_scratch_folder(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    stale = tmp_path / f"pilz-{'0' * 32}"
    stale.mkdir()
    stale.with_suffix(".lock").touch()
    pilz.score(trained.job)
    assert not list(tmp_path.glob("pilz-*"))
