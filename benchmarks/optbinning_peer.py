"""optbinning's scorecard with its defaults. It runs in an environment of its own."""

import sys

import numpy as np
import pandas as pd
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression

file, fold, out = sys.argv[1:]
frame = pd.read_parquet(file)
rows, is_test = frame.drop(columns=["id", "fold", "label"]), frame["fold"] == int(fold)
rows = rows.astype({c: object for c in rows if not pd.api.types.is_numeric_dtype(rows[c])})
card = Scorecard(BinningProcess(list(rows)), LogisticRegression(max_iter=1000))
card.fit(rows[~is_test], frame["label"][~is_test], metric_missing="empirical")
np.save(out, card.predict_proba(rows[is_test])[:, 1])
