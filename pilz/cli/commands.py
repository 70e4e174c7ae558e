"""The commands and their options. Each calls one function of `pilz`."""

import inspect
import json
import warnings
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import pilz
from pilz.cli.output import failing_as_json, print_json, print_lines, progress_bar

ALERT = 3

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 done, 1 the engine or the run failed, 2 bad job or data, "
    "3 an alert or a failed audit.",
)

JobFile = Annotated[Path, Argument(metavar="JOB", help="The job's YAML file.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a key of the job.")
]
Log = Annotated[Path | None, Option("--log-sql", metavar="FILE", help="Write each statement sent.")]
On = Annotated[str | None, Option(metavar="TABLE|FILE", help="Other labelled rows.")]
Where = Annotated[str | None, Option(metavar="SQL", help="A condition that picks the rows.")]
By = Annotated[str | None, Option(metavar="COLUMN|SQL", help="Also measure each value or band.")]
AsOf = Annotated[str | None, Option(metavar="DATE", help="The batch; :as_of in the source's SQL.")]
Out = Annotated[Path | None, Option(metavar="FILE", help="The file to write.")]


def _version(asked: bool) -> None:
    if asked:
        print(f"pilz {pilz.__version__}")
        raise typer.Exit


@app.callback()
def _pilz(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Learn rare events from a table without moving it, and score in plain SQL."""


def _command(declared: Callable[..., None]) -> None:
    """Register a command, which passes its own arguments on to the `pilz` function of its name."""
    name, signature = declared.__name__, inspect.signature(declared)

    def run(
        *, as_json: Json = False, overrides: Set = None, log: Log = None, **arguments: Any
    ) -> None:
        given = {key: value for key, value in arguments.items() if value is not None}
        with failing_as_json(as_json), progress_bar() as progress, warnings.catch_warnings():
            warnings.simplefilter("ignore", pilz.PilzWarning)  # each is printed with the result
            result = getattr(pilz, name)(
                **given, overrides=overrides or [], log_sql=log, progress=progress
            )
        if as_json:
            print_json(result)
        elif name == "export":
            print(f"Wrote {given['out']}\n" if "out" in given else result.sql, end="")
        elif name in ("features", "labels") and result.sql:
            print(result.sql)
        else:
            print_lines(import_module("pilz.cli.texts").TEXTS[name](result))
        if name == "monitor" and result.alerts:
            raise typer.Exit(ALERT)

    *common, _ = inspect.signature(run).parameters.values()
    every = signature.replace(parameters=[*signature.parameters.values(), *common])
    run.__signature__ = every  # type: ignore[attr-defined]
    app.command(name, help=inspect.getdoc(declared))(run)


@_command
def init(
    url: Annotated[
        str, Argument(metavar="URL", help="A DuckDB file, data files, or a server's URL.")
    ],
    target: Annotated[str | None, Option(metavar="COLUMN", help="The column to predict.")] = None,
    events: Annotated[
        str | None,
        Option(metavar="TABLE|FILE|COLUMN", help="Instead of --target: the events to ask about."),
    ] = None,
    predict: Annotated[
        str | None, Option(metavar="WHAT", help='any, none, count, "sum(SQL)", or a comparison.')
    ] = None,
    within: Annotated[
        str | None, Option(metavar="LENGTH", help='How far to look ahead, such as "60 days".')
    ] = None,
    table: Annotated[str | None, Option(metavar="NAME", help="The table, in a database.")] = None,
    key: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="What identifies a row.")
    ] = None,
    related: Annotated[
        list[str] | None,
        Option(metavar="TABLE|FILE", help="Events, or more columns, to learn from."),
    ] = None,
    out: Out = None,
) -> None:
    """Look at a source and write a job file for it."""


@_command
def labels(
    job: JobFile,
    sql: Annotated[bool, Option("--sql", help="Print the SELECT that makes them.")] = False,
) -> None:
    """Show the rows and the rate at each cutoff of the job's question."""


@_command
def train(
    job: JobFile,
    if_better: Annotated[
        bool, Option("--if-better", help="Keep the current model unless the new one wins.")
    ] = False,
) -> None:
    """Learn a model and write it."""


@_command
def score(
    job: JobFile,
    as_of: AsOf = None,
    force: Annotated[bool, Option("--force", help="Publish scores that fail the audit.")] = False,
) -> None:
    """Score in the engine, audit the batch, and write the output."""


@_command
def export(
    job: JobFile,
    dialect: Annotated[str | None, Option(metavar="NAME", help="Left out, the source's.")] = None,
    table: Annotated[
        str | None, Option("--from", metavar="TABLE", help="Score this table, or dbt model.")
    ] = None,
    format: Annotated[str, Option(metavar="select|view|dbt|csv", help="What to write.")] = "select",
    view: Annotated[str | None, Option(metavar="NAME", help="The name of the view.")] = None,
    out: Out = None,
    ignore_limits: Annotated[
        bool, Option("--ignore-limits", help="Write SQL past the engine's default limits.")
    ] = False,
    exact_names: Annotated[
        bool, Option("--exact-names", help="For Snowflake columns that were created in quotes.")
    ] = False,
) -> None:
    """Print SQL that scores without Python.

    Dialects: duckdb, postgres, spark, sqlite, mysql, clickhouse, snowflake, bigquery,
    redshift, databricks, trino, tsql.
    """


@_command
def evaluate(job: JobFile, on: On = None, where: Where = None, by: By = None) -> None:
    """Measure the model and its decision on rows it never saw."""


@_command
def backtest(
    job: JobFile,
    periods: Annotated[int, Option(metavar="N", help="How many past moments to train at.")] = 6,
) -> None:
    """Replay the job: train at past moments, and measure what came next."""


@_command
def tune(
    job: JobFile,
    on: On = None,
    where: Where = None,
    base_rate: Annotated[float | None, Option(metavar="RATE", help="Shift to this rate.")] = None,
) -> None:
    """Refit calibration and the threshold, without retraining."""


@_command
def explain(
    job: JobFile,
    rules: Annotated[int, Option(min=0, max=100, metavar="N", help="Most rules to show.")] = 10,
) -> None:
    """Show importances and the strongest rules."""


@_command
def features(
    job: JobFile,
    sql: Annotated[bool, Option("--sql", help="Print the SELECT that computes them.")] = False,
) -> None:
    """List the features that the model uses."""


@_command
def report(
    job: JobFile, out: Out = None, on: On = None, where: Where = None, by: By = None
) -> None:
    """Write one HTML file that works offline."""


@_command
def monitor(job: JobFile, as_of: AsOf = None) -> None:
    """Check for drift and, with labels, for lost accuracy."""


@_command
def runs(job: JobFile) -> None:
    """Show the history of scoring runs."""


@_command
def models(
    job: JobFile,
    use: Annotated[str | None, Option(metavar="ID", help="Make this model current.")] = None,
) -> None:
    """List the job's models, or roll back to one."""


@_command
def compare(
    job: JobFile,
    first: Annotated[str, Argument(metavar="ID", help="A model that `pilz models` lists.")],
    second: Annotated[str, Argument(metavar="ID", help="Another one.")],
    on: On = None,
    where: Where = None,
) -> None:
    """Measure two kept models side by side, on rows that neither saw."""


@app.command()
def schema() -> None:
    """Print the JSON Schema of the job file."""
    from pilz.settings.schema import job_schema

    print(json.dumps(job_schema(), indent=2))
