"""Pilz as a scikit-learn classifier and regressor."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import polars as pl

from pilz.darkwing.sources.frames import as_polars, columns_of, is_pandas
from pilz.darkwing.targets.column import class_names
from pilz.model.base import free_name
from pilz.settings.train import Train
from pilz.workflows.model import Model
from pilz.workflows.session.options import Options
from pilz.workflows.session.run import started
from pilz.workflows.train import trained

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import Tags, check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        _check_sample_weight,
        check_array,
        check_consistent_length,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ImportError as error:
    raise ImportError(
        "pilz.sklearn needs scikit-learn. In Pilz's checkout, run: pip install '.[sklearn]'"
    ) from error

_DEFAULTS = Train()


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """What the two estimators share: their parameters, and their way in and out of a frame."""

    def __init__(
        self,
        *,
        n_trees: int = _DEFAULTS.n_trees,
        max_depth: int = _DEFAULTS.max_depth,
        learning_rate: float | None = _DEFAULTS.learning_rate,
        max_eval_fit: int | None = _DEFAULTS.max_eval_fit,
        min_eval_fit: int = _DEFAULTS.min_eval_fit,
        frac_eval_cat: float = _DEFAULTS.frac_eval_cat,
        n_cat: int = _DEFAULTS.n_cat,
        n_dims: int = _DEFAULTS.n_dims,
        calcs_per_dim: int = _DEFAULTS.calcs_per_dim,
        neutral_z: float = _DEFAULTS.neutral_z,
        pool_rows: int | None = _DEFAULTS.pool_rows,
        refills: int | None = _DEFAULTS.refills,
        max_sql_kb: int | str | None = _DEFAULTS.max_sql_kb,
        scorecard: bool | dict[str, float] = False,
        categorical: tuple[str, ...] | list[str] = (),
        monotone: dict[str, str] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_trees, self.max_depth, self.learning_rate = n_trees, max_depth, learning_rate
        self.max_eval_fit, self.min_eval_fit = max_eval_fit, min_eval_fit
        self.frac_eval_cat, self.n_cat, self.n_dims = frac_eval_cat, n_cat, n_dims
        self.calcs_per_dim, self.neutral_z, self.pool_rows = calcs_per_dim, neutral_z, pool_rows
        self.refills, self.max_sql_kb, self.scorecard = refills, max_sql_kb, scorecard
        self.monotone = monotone
        self.categorical, self.random_state = categorical, random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _checked(self, X: Any, y: Any) -> tuple[pl.DataFrame, np.ndarray]:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        frame, labels = self._frame(X, reset=True), column_or_1d(y, warn=True)
        check_consistent_length(frame, labels)
        return frame, labels

    def _fit(
        self,
        frame: pl.DataFrame,
        y: pl.Series,
        target: Mapping[str, Any],
        weights: np.ndarray | None,
    ) -> Self:
        taken, settings = {column.lower() for column in frame.columns}, self.get_params()
        features, state = {"categorical": settings.pop("categorical")}, settings.pop("random_state")
        features["monotone"] = settings.pop("monotone") or {}
        seed = state if isinstance(state, int) else int(check_random_state(state).randint(2**31))
        labelled = frame.with_columns(y.alias(column := free_name("target", taken)))
        options: Options = {
            "target": {"column": column, **target},
            "features": features,
            "holdout": {"time": False},  # its caller splits the rows
            "train": settings | {"seed": seed},
        }
        if weights is not None:
            labelled = labelled.with_columns(
                pl.Series(weight := free_name("weight", taken), weights)
            )
            options["source"] = {"weight": weight}
        with started(labelled, options) as run:
            self.model_: Model = trained(run, keep_leaks=True)
        importances = self.model_.stored.training.importances
        self.feature_importances_ = np.array([importances.get(c, 0.0) for c in frame.columns])
        self._columns = frame.columns
        return self

    def _predicted(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        stored = self.model_.stored
        if is_pandas(X) and X.columns.tolist() == self._columns:  # nothing to check or to rename
            columns = columns_of(X, [column.name for column in stored.inputs], stored.inputs)
            rows = len(X)
        else:
            frame = self._frame(X, reset=False)
            columns, rows = dict(zip(self._columns, frame.get_columns(), strict=True)), len(frame)
        return stored.probabilities(columns, rows)

    def to_sql(
        self, table: str = "input", dialect: str = "duckdb", key: str | tuple[str, ...] = ()
    ) -> str:
        """One SELECT that scores `table`. Columns without names are x0, x1 and so on."""
        check_is_fitted(self)
        return self.model_.to_sql(table, dialect, key)

    def _frame(self, X: Any, *, reset: bool) -> pl.DataFrame:
        if hasattr(X, "columns") and not hasattr(X, "toarray"):
            frame = as_polars(X, () if reset else self.model_.stored.inputs)
            validate_data(
                self, X if hasattr(X, "iloc") else frame, skip_check_array=True, reset=reset
            )
            if hasattr(X, "iloc") and not all(isinstance(column, str) for column in X.columns):
                frame.columns = [f"x{at}" for at in range(frame.width)]
            return frame
        array = validate_data(self, X, dtype=None, ensure_all_finite=False, reset=reset)
        return pl.DataFrame([_series(f"x{at}", column) for at, column in enumerate(array.T)])


class PilzClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Predicts classes, with true probabilities.

    It takes a frame's text, dates and missing values as they are. The parameters are those of a
    job's `train` section, with `categorical` and `monotone` from its `features` section. After
    `fit`, `model_` is the `pilz.Model`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a frame or an array, and a label for each row."""
        frame, labels = self._checked(X, y)
        check_classification_targets(
            check_array(labels, ensure_2d=False, dtype=None, input_name="y")
        )
        self.classes_, numbers = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has one class, {self.classes_[0]!r}. Training needs two.")
        # By name where Pilz would keep the names apart, so that the SQL shows them.
        names = [str(label) for label in self.classes_]
        if len(set(class_names(names)) - {""}) < len(names):
            names = [f"class {number}" for number in range(len(names))]
        self._names = [name.strip() for name in names]
        weights = _check_sample_weight(sample_weight, numbers, ensure_non_negative=True)
        present = [self._names[number] for number in np.unique(numbers[weights > 0])]
        if len(present) < 2:
            raise ValueError("sample_weight leaves one class. Training needs two.")
        target = {"positive": present[1] if len(present) == 2 else None, "kind": "classes"}
        stated = None if sample_weight is None else weights
        return self._fit(frame, pl.Series(self._names).gather(numbers), target, stated)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's true probabilities, in the order of `classes_`."""
        predicted = self._predicted(X)
        found = dict(zip(self.model_.stored.target.classes, predicted.T, strict=True))
        # A class whose rows all had weight 0 was never learned.
        return np.stack([found.get(name, np.zeros(len(predicted))) for name in self._names], axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class. For a rare event, put a threshold on `predict_proba` instead."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


class PilzRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Predicts the mean of an amount, with the parameters of `PilzClassifier`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a frame or an array, and an amount for each row."""
        frame, labels = self._checked(X, y)
        amounts = check_array(labels, ensure_2d=False, dtype=np.float64, input_name="y")
        weights = _check_sample_weight(sample_weight, amounts, ensure_non_negative=True)
        if len(amounts) < 2:
            raise ValueError("X has 1 sample. Training needs more.")
        stated = None if sample_weight is None else weights
        return self._fit(frame, pl.Series(amounts), {"kind": "amount"}, stated)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's expected amount."""
        return self._predicted(X)[:, 1]


def _series(name: str, values: np.ndarray) -> pl.Series:
    if values.dtype != object:
        return pl.Series(name, values.astype(values.dtype.newbyteorder("=")))
    present = [None if value is None or value != value else value for value in values]
    if all(value is None or isinstance(value, int | float | np.number) for value in present):
        return pl.Series(name, present, dtype=pl.Float64, strict=False)
    return pl.Series(name, [None if value is None else str(value) for value in present])
