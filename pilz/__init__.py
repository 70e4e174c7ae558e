"""Pilz learns a classifier from a table without moving it, and scores in plain SQL."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pilz.errors import AuditError, DataError, JobError, PilzError, PilzWarning, RunError
from pilz.version import __version__

if TYPE_CHECKING:
    from pilz.workflows.backtest import backtest
    from pilz.workflows.evaluate import evaluate
    from pilz.workflows.explain import explain
    from pilz.workflows.export import export
    from pilz.workflows.features import features
    from pilz.workflows.history import compare, models, runs
    from pilz.workflows.init import init
    from pilz.workflows.model import Model, load
    from pilz.workflows.monitor import monitor
    from pilz.workflows.questions.labels import labels
    from pilz.workflows.report import report
    from pilz.workflows.score import score
    from pilz.workflows.train import train
    from pilz.workflows.tune import tune

__all__ = [
    "AuditError",
    "DataError",
    "JobError",
    "Model",
    "PilzError",
    "PilzWarning",
    "RunError",
    "__version__",
    "backtest",
    "compare",
    "evaluate",
    "explain",
    "export",
    "features",
    "init",
    "labels",
    "load",
    "models",
    "monitor",
    "report",
    "runs",
    "score",
    "train",
    "tune",
]

_MODULES = {
    "Model": "model",
    "labels": "questions.labels",
    "load": "model",
    "models": "history",
    "runs": "history",
    "compare": "history",
}


def __getattr__(name: str) -> Any:
    """Import a command at its first use, so that `pilz --help` loads no engine."""
    if name not in __all__:
        raise AttributeError(f"module 'pilz' has no attribute {name!r}")
    return getattr(import_module(f"pilz.workflows.{_MODULES.get(name, name)}"), name)


def __dir__() -> list[str]:
    return __all__
