"""Throw-away servers on loopback. One that is not installed fails its tests."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.engines import ZONE

_IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    found = shutil.which(
        name, path=os.pathsep.join([os.environ["PATH"], *map(str, debian), "/usr/sbin"])
    )
    assert found, f"{name} is not installed. .ci/run shows what the engine tests need."
    return found


@contextmanager
def _serving(command, port, folder, stop=signal.SIGKILL, ready="", **options):
    log = folder / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            command, cwd=folder, stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        deadline = time.monotonic() + 180
        while not (_listens(port) and ready in log.read_text()):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(0.2)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, stop)
        server.wait()


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def postgres(*settings):
    """Yields its URL. The role `guarded` needs a password; any other needs none."""
    port, user = free_port(), {"user": "postgres"} if _IS_ROOT else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if user:
            shutil.chown(folder, "postgres")
        setup = [
            program("initdb"),
            "-A",
            "trust",
            "-U",
            "postgres",
            "-E",
            "UTF8",
            "--no-sync",
            "data",
        ]
        subprocess.run(setup, cwd=folder, check=True, capture_output=True, **user)
        (folder / "data/pg_hba.conf").write_text(
            "host all guarded 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust\n"
        )
        fixed = [
            f"port={port}",
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            f"timezone={ZONE}",
        ]
        command = [
            program("postgres"),
            "-D",
            "data",
            *(f"--{each}" for each in (*fixed, *settings)),
        ]
        with _serving(command, port, folder, signal.SIGQUIT, **user):
            ready = [program("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(port)]
            while subprocess.run(ready).returncode == 1:  # listening, but still starting
                time.sleep(0.1)
            yield f"postgresql://postgres@127.0.0.1:{port}/postgres"


@contextmanager
def mariadb():
    """Yields its port."""
    port = free_port()
    with tempfile.TemporaryDirectory() as name:
        each = ["--no-defaults", f"--datadir={name}/data", *["--user=root"] * _IS_ROOT]
        subprocess.run([program("mariadb-install-db"), *each], check=True, capture_output=True)
        network = [
            f"--port={port}",
            "--bind-address=127.0.0.1",
            f"--socket={name}/socket",
            "--skip-grant-tables",
        ]
        with _serving([program("mariadbd"), *each, *network], port, Path(name)):
            yield port


@contextmanager
def spark(master="local[2]"):
    """A Spark Connect server with default memory. Yields its URL."""
    import pyspark

    port, home = free_port(), Path(pyspark.__file__).parent
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": ZONE,
        "spark.sql.shuffle.partitions": 2,
    }
    command = [home / "bin/spark-submit", "--master", master]
    command += [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    environment = os.environ | {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_HOME": str(home),
        "PYSPARK_PYTHON": sys.executable,
    }
    with (
        tempfile.TemporaryDirectory() as name,
        _serving(command, port, Path(name), env=environment | {"SPARK_LOCAL_DIRS": name}),
    ):
        yield f"sc://127.0.0.1:{port}"


@contextmanager
def pgbouncer(postgres_url):
    """In transaction mode with one connection, which all clients must share. Yields its URL."""
    port, behind = free_port(), urlsplit(postgres_url)
    with tempfile.TemporaryDirectory() as name:
        folder, user = Path(name), {"user": "postgres"} if _IS_ROOT else {}
        folder.chmod(0o755)
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={behind.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        with _serving([program("pgbouncer"), "pgbouncer.ini"], port, folder, **user):
            yield f"postgresql://postgres@127.0.0.1:{port}/postgres"


def _beside_python(*parts):
    """A program that the Makefile has installed in an environment of its own."""
    found = Path(sys.prefix, *parts)
    assert found.exists(), f"{found} is not installed. `make test-engines` installs it."
    return found


@contextmanager
def trino(compiling="-XX:TieredStopAtLevel=1"):
    """With an Iceberg catalog in a temporary folder. Yields its URL."""
    port, home = free_port(), _beside_python("trino/opt/trino-server")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in ("etc/catalog", "plugin", "lake"):
            (folder / part).mkdir(parents=True)
        (folder / "plugin/iceberg").symlink_to(home / "plugin/iceberg")  # loading all is slow
        (folder / "etc/config.properties").write_text(
            "coordinator=true\nnode-scheduler.include-coordinator=true\nnode.environment=test\n"
            "node.id=one\nnode.bind-ip=127.0.0.1\nnode.internal-address=127.0.0.1\n"
            f"node.external-address=127.0.0.1\nhttp-server.http.port={port}\n"
            f"http-server.log.enabled=false\ndiscovery.uri=http://127.0.0.1:{port}\n"
            f"plugin.dir={folder}/plugin\nweb-ui.enabled=false\ntask.concurrency=2\n"
            "scheduler.http-client.request-timeout=10m\nscheduler.http-client.idle-timeout=10m\n"
        )
        (folder / "etc/catalog/iceberg.properties").write_text(
            "connector.name=iceberg\niceberg.catalog.type=TESTING_FILE_METASTORE\n"
            f"hive.metastore.catalog.dir={folder.as_uri()}/lake\n"
            "iceberg.register-table-procedure.enabled=true\n"
        )
        command = [
            _beside_python("trino/lib/jvm/bin/java"),
            *("-Xmx3G", compiling, "-XX:ReservedCodeCacheSize=256M"),
            *("-Djdk.attach.allowAttachSelf=true", "-Dfile.encoding=UTF-8"),
            *("-Djava.net.preferIPv4Stack=true", "-Dconfig=etc/config.properties"),
            *("-cp", f"{home}/lib/*", "io.trino.server.TrinoServer"),
        ]
        with _serving(command, port, folder, ready="SERVER STARTED"):
            _wait_for_worker(port)
            yield f"trino://test@127.0.0.1:{port}/iceberg"


def _wait_for_worker(port):
    """The coordinator answers some seconds before it has found itself as a worker."""
    from trino import dbapi, exceptions

    for _ in range(120):
        with suppress(exceptions.TrinoQueryError), dbapi.connect("127.0.0.1", port, "t") as client:
            client.cursor().execute("CREATE SCHEMA IF NOT EXISTS iceberg.ready").fetchall()
            client.cursor().execute(
                "CREATE OR REPLACE TABLE iceberg.ready.t AS SELECT 1 AS one"
            ).fetchall()
            client.cursor().execute("SELECT count(one) FROM iceberg.ready.t").fetchall()
            return
        time.sleep(0.5)
    raise AssertionError("Trino has no worker.")


@contextmanager
def fakesnow():
    """Snowflake's API over DuckDB. Yields its URL."""
    port = free_port()
    command = [
        _beside_python("fakesnow/bin/fakesnow"),
        "-s",
        "--host",
        "127.0.0.1",
        "-p",
        str(port),
    ]
    with tempfile.TemporaryDirectory() as name, _serving(command, port, Path(name)):
        place = f"host=127.0.0.1&port={port}&protocol=http&network_timeout=20"
        yield f"snowflake://fake:snow@fakesnow/DB/PUBLIC?{place}"


@contextmanager
def bqemulator():
    """BigQuery's API over DuckDB. Yields its URL."""
    port, programs = free_port(), _beside_python("bqemulator/bin")
    command = [programs / "bqemulator", "start", "--rest-host", "127.0.0.1"]
    command += [
        "--rest-port",
        str(port),
        "--grpc-host",
        "127.0.0.1",
        "--grpc-port",
        str(free_port()),
    ]
    with tempfile.TemporaryDirectory() as name:
        quiet = {"BQEMU_ENABLE_FORMAT_EXTENSIONS": "false", "BQEMU_METRICS_ENABLED": "false"}
        environment = os.environ | quiet | {"HOME": name}
        # From its package; the emulator would try to download it.
        spatial = "import duckdb_extensions as e; e.import_extension('spatial')"
        subprocess.run([programs / "python", "-c", spatial], env=environment, check=True)
        with _serving(command, port, Path(name), env=environment):
            yield f"bigquery://test-project?api_endpoint=http://127.0.0.1:{port}"


@contextmanager
def s3():
    """A mock of S3. Yields its endpoint."""
    port = free_port()
    command = [_beside_python("moto/bin/moto_server"), "-H", "127.0.0.1", "-p", str(port)]
    with tempfile.TemporaryDirectory() as name, _serving(command, port, Path(name)):
        yield f"http://127.0.0.1:{port}"
