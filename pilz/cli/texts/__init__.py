"""Each command's result as lines of text."""

from collections.abc import Callable, Iterator
from typing import Any

from pilz.cli.texts import judging, learning, operations

TEXTS: dict[str, Callable[[Any], Iterator[str]]] = {
    "init": learning.initialised,
    "train": learning.trained,
    "labels": learning.labelled,
    "tune": learning.tuned,
    "evaluate": judging.evaluation,
    "backtest": judging.backtest,
    "compare": judging.comparison,
    "explain": judging.explanation,
    "features": judging.features,
    "report": lambda report: iter([f"Wrote the report on model {report.model_id}: {report.path}"]),
    "score": operations.scored,
    "monitor": operations.monitoring,
    "runs": operations.runs,
    "models": operations.models,
}
