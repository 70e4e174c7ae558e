"""The command line: it parses and prints."""

import atexit
import gc
import signal
import sys
import warnings

from pilz.cli.commands import app
from pilz.errors import PilzError


def main() -> None:
    """Run the command line, and turn an expected failure into its exit code."""
    # Imports and SQL trees make many objects and little garbage.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # A scheduler stops a job with SIGTERM; cancel and clean up as for Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):  # cron's locale may be ASCII
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    # Pilz takes only Arrow from Spark.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    try:
        app(prog_name="pilz")
    except PilzError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
