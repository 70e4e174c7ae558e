import os

import pytest

import pilz
from tests.support import engines, servers, tables, warehouses
from tests.support.jobs import Project

_OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    "NO_GCE_CHECK": "true",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}
"""Without these, cloud clients probe metadata addresses and send telemetry."""
os.environ.update(_OFFLINE)
_WAREHOUSES = ("trino", "clickhouse", "snowflake", "bigquery")


def pytest_addoption(parser):
    parser.addoption(
        "--account",
        metavar="URL",
        help="A snowflake:// or bigquery:// URL to use in place of that engine's stand-in.",
    )
    parser.addoption(
        "--also-table",
        metavar="PARQUET",
        help="A table with `id` and `label` whose default model every dialect must also score.",
    )


def _on(*names):
    """The tests of each large server share a worker, so that it starts once."""
    return [
        name
        if name in ("duckdb", "sqlite")
        else pytest.param(
            name,
            marks=[
                pytest.mark.servers,
                pytest.mark.xdist_group(name if name in ("spark", "trino", "bigquery") else "rest"),
            ],
        )
        for name in names
    ]


@pytest.fixture(scope="session")
def postgres_url():
    with servers.postgres("fsync=off") as url:
        yield url


@pytest.fixture(scope="session")
def spark_server():
    from pyspark.sql.connect.session import SparkSession

    with servers.spark() as url:
        session = SparkSession(url)
        yield url, session
        session.stop()


@pytest.fixture(scope="session")
def mariadb_port():
    with servers.mariadb() as port:
        yield port


@pytest.fixture(scope="session")
def clickhouse_session(tmp_path_factory):
    from chdb.session import Session

    path = str(tmp_path_factory.mktemp("chdb"))
    with Session(path) as session:
        yield session, path


@pytest.fixture(scope="session")
def trino_url():
    with servers.trino() as url:
        yield url


@pytest.fixture(scope="session")
def snowflake_url():
    with servers.fakesnow() as url:
        yield url


@pytest.fixture(scope="session")
def bigquery_url():
    with servers.bqemulator() as url:
        yield url


def _engine(request, folder):
    given, account = request.getfixturevalue, request.config.getoption("--account") or ""

    def url_of(engine):
        return account if account.startswith(engine) else given(f"{engine}_url")

    return {
        "duckdb": lambda: engines.DuckDB(folder),
        "sqlite": lambda: engines.SQLite(folder),
        "postgres": lambda: engines.Postgres(folder, given("postgres_url")),
        "spark": lambda: engines.Spark(folder, *given("spark_server")),
        "mysql": lambda: engines.MariaDB(folder, given("mariadb_port")),
        "clickhouse": lambda: engines.ClickHouse(folder, *given("clickhouse_session")),
        "trino": lambda: warehouses.Trino(folder, given("trino_url")),
        "snowflake": lambda: warehouses.Snowflake(folder, url_of("snowflake")),
        "bigquery": lambda: warehouses.BigQuery(folder, url_of("bigquery")),
    }[request.param]()


@pytest.fixture(params=_on("duckdb", "postgres", "spark", "sqlite", "mysql", *_WAREHOUSES))
def executing(request, tmp_path):
    """Every engine that runs exported SQL."""
    return _engine(request, tmp_path)


@pytest.fixture(params=_on("duckdb", "postgres", "spark", *_WAREHOUSES))
def everywhere(request, tmp_path):
    """A project on every engine that trains."""
    return Project(tmp_path, _engine(request, tmp_path))


@pytest.fixture(params=_on("duckdb", "postgres"))
def transactional(request, tmp_path):
    return Project(tmp_path, _engine(request, tmp_path))


@pytest.fixture(params=_on(*_WAREHOUSES))
def on_warehouse(request, tmp_path):
    return Project(tmp_path, _engine(request, tmp_path))


@pytest.fixture(params=_on("postgres"))
def on_postgres(request, tmp_path):
    return Project(tmp_path, _engine(request, tmp_path))


@pytest.fixture(params=_on("spark"))
def on_spark(request, tmp_path):
    return Project(tmp_path, _engine(request, tmp_path))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def churn_model():
    """Of `tables.customers`."""
    return pilz.train(
        tables.customers(12_000), target="churned", source={"key": "id"}, train={"n_trees": 25}
    )


@pytest.fixture
def trained(project, churn_model):
    """A project whose table is new to its model."""
    churn_model.save(project.model_file)
    return project.write(tables.customers(1000, seed=1, first_id=100_000))
