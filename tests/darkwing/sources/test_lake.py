"""Delta and Iceberg tables and files on S3, as sources and as an output."""

import polars as pl
import pytest

import pilz
from pilz.darkwing.adapters import connect
from pilz.darkwing.engine import Traffic
from pilz.settings.source import Source
from tests.support import servers, tables
from tests.support.jobs import QUICK, assert_same_scores

pytestmark = [pytest.mark.servers, pytest.mark.xdist_group("rest")]
FRAME = tables.customers(3000).with_columns(
    pl.when(pl.col("id") % 9 == 0).then(float("nan")).otherwise("price").alias("price")
)


@pytest.fixture(scope="module")
def endpoint():
    with servers.s3() as url:
        yield url


@pytest.fixture
def bucket(endpoint, monkeypatch, tmp_path):
    import s3fs

    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    files, name = s3fs.S3FileSystem(skip_instance_cache=True), tmp_path.name.replace("_", "-")
    files.mkdir(name)
    return files, f"s3://{name}"


def delta(place):
    from deltalake import write_deltalake

    def write(frame):
        write_deltalake(str(place), frame.to_arrow(), mode="overwrite")

    return {"url": str(place)}, write


def iceberg(place):
    from pyiceberg.catalog import load_catalog

    place.mkdir()
    uri = f"sqlite:///{place}/catalog.db"
    catalog = load_catalog("lake", uri=uri, warehouse=place.as_uri())
    catalog.create_namespace("sales")
    table = catalog.create_table("sales.customers", FRAME.to_arrow().schema)
    table.append(FRAME[:1].to_arrow())
    source = {"url": f"iceberg://lake?uri={uri}", "table": "sales.customers"}
    return source, lambda frame: table.overwrite(frame.to_arrow())


def assert_trains_and_scores(source, folder):
    job = {"source": {**source, "key": "id"}, "target": "churned", "train": QUICK}
    model = pilz.train(job)
    pilz.score(job, model=model, score={"output": {"path": folder / "scores.parquet"}})
    assert model.summary.rows == len(FRAME) and model.summary.classes["1"].roc_auc > 0.7
    assert_same_scores(pl.read_parquet(folder / "scores.parquet").sort("id"), model.predict(FRAME))


@pytest.mark.parametrize("lake", [delta, iceberg])
def test_a_table_gives_its_current_rows_and_its_bare_files_are_refused(lake, tmp_path):
    source, write = lake(tmp_path / "lake")
    for frame in (FRAME[:500], FRAME):
        write(frame)
    assert_trains_and_scores(source, tmp_path)
    with pytest.raises(pilz.JobError, match="rows that were deleted"):
        pilz.train(tmp_path / "lake/**/*.parquet", target="churned")


@pytest.mark.parametrize("lake", [delta, iceberg])
def test_a_command_reads_one_version(lake, tmp_path):
    keys, write = lake(tmp_path / "lake")
    write(FRAME)
    with connect(source := Source(**keys), Traffic()) as engine:
        engine.relation(source, "source")
        write(FRAME[:10])
        assert len(engine.run(engine.relation(source, "source").select)) == len(FRAME)


def test_a_glob_that_matches_one_file_of_a_delta_table_is_refused(tmp_path):
    import deltalake

    deltalake.write_deltalake(tmp_path / "one", FRAME.to_arrow())
    with pytest.raises(pilz.JobError, match="rows that were deleted"):
        pilz.train(tmp_path / "one/*.parquet", target="churned")


def test_an_iceberg_table_opens_by_its_metadata_file(tmp_path):
    iceberg(tmp_path / "lake")[1](FRAME)
    assert_trains_and_scores({"url": str(max(tmp_path.rglob("*.metadata.json")))}, tmp_path)


@pytest.mark.parametrize("ending", ["/*.parquet", "", "delta"])
def test_s3_is_a_source(bucket, tmp_path, ending):
    files, url = bucket
    if ending == "delta":
        delta(f"{url}/rowsdelta")[1](FRAME)
    for number, part in enumerate(FRAME.iter_slices(2000)):
        with files.open(f"{url}/rows/{number}.parquet", "wb") as file:
            part.write_parquet(file)
    assert_trains_and_scores({"url": f"{url}/rows{ending}"}, tmp_path)


def test_s3_holds_an_output_and_its_ledger_and_no_foreign_file_is_lost(bucket, trained):
    files, url = bucket
    score = {"mode": "incremental", "output": {"path": f"{url}/scores.parquet"}}
    assert [pilz.score(trained.job, score=score).totals.rows for _ in range(2)] == [1000, 0]
    assert [run.rows for run in pilz.runs(trained.job, score=score).runs] == [1000, 0]
    assert len(pl.read_parquet(files.cat(f"{url}/scores.parquet"))) == 1000
    files.pipe(f"{url}/theirs.parquet", b"theirs")
    with pytest.raises(pilz.JobError, match="Pilz did not write it"):
        pilz.score(trained.job, score={"output": {"path": f"{url}/theirs.parquet"}})
    assert files.cat(f"{url}/theirs.parquet") == b"theirs"
    with pytest.raises(pilz.RunError, match="s3://no-such-bucket"):
        pilz.score(trained.job, score={"output": {"path": "s3://no-such-bucket/scores.parquet"}})
