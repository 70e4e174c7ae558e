import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from pilz.sklearn import PilzClassifier, PilzRegressor
from tests.support import tables
from tests.support.jobs import in_duckdb


@parametrize_with_checks(
    [PilzClassifier(n_trees=3), PilzRegressor(n_trees=3)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeated rows are sampled one by one"
    },
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_text_columns_in_a_pipeline_and_a_search():
    frame = tables.customers(1500).to_pandas()
    pipeline = make_pipeline(
        FunctionTransformer(lambda rows: rows.drop(columns="id")), PilzClassifier(n_trees=5)
    )
    search = GridSearchCV(pipeline, {"pilzclassifier__max_depth": [1, 2]}, scoring="roc_auc", cv=2)
    rows, label = frame.drop(columns="churned"), np.where(frame["churned"], "gone", "stays")
    best = search.fit(rows, label).best_estimator_[-1]
    assert search.best_score_ > 0.72 and best.classes_.tolist() == ["gone", "stays"]
    assert best.feature_importances_[list(best.feature_names_in_).index("plan")] > 0
    in_sql = in_duckdb(best.to_sql("t"), t=frame)["probability"]
    assert in_sql.to_list() == pytest.approx(search.predict_proba(rows)[:, 1], abs=1e-9)


def test_classes_that_differ_only_in_case_keep_apart():
    x = np.repeat(np.arange(3.0), 30)[:, None]
    label = np.repeat(["a", "A", "b"], 30)
    assert (PilzClassifier(n_trees=3).fit(x, label).predict(x) == label).all()
