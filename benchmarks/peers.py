"""What a user would run instead of Pilz: extract the rows, and use LightGBM."""

import io
import sys
from collections.abc import Callable, Mapping
from itertools import combinations
from urllib.parse import parse_qsl, urlsplit

import duckdb
import lightgbm
import numpy as np
import pandas as pd
import polars as pl

AT_SCALE = {
    "objective": "binary",
    "num_leaves": 15,
    "lambda_l2": 10,
    "min_sum_hessian_in_leaf": 5,
    "max_delta_step": 2,
    "cat_smooth": 20,
    "verbose": -1,
}
TREES_AT_SCALE = 300
STOPPED = {"learning_rate": 0.05, "colsample_bytree": 0.7, "reg_lambda": 5, "verbose": -1}


def features(frame: pd.DataFrame) -> pd.DataFrame:
    rows = frame.drop(columns=["id", "fold", "split", "label", "true_p"], errors="ignore")
    texts = [c for c in rows if not pd.api.types.is_numeric_dtype(rows[c])]
    rows = rows.astype(dict.fromkeys(texts, "category"))
    return rows.set_axis([f"c{at}" for at in range(rows.shape[1])], axis=1)  # it refuses odd names


def fit_stopped(
    rows: pd.DataFrame,
    label: np.ndarray,
    settings: Mapping[str, object],
    resample: Callable[[pd.DataFrame, np.ndarray], tuple[pd.DataFrame, np.ndarray]] | None = None,
) -> lightgbm.LGBMClassifier:
    """Choose the number of trees on every seventh row, never resampled, then refit on all."""
    resample = resample or (lambda rows, label: (rows, label))
    check = np.arange(len(rows)) % 7 == 0
    trial = lightgbm.LGBMClassifier(n_estimators=1000, **settings).fit(
        *resample(rows[~check], label[~check]),
        eval_X=rows[check],
        eval_y=label[check],
        callbacks=[lightgbm.early_stopping(40, verbose=False)],
    )
    final = lightgbm.LGBMClassifier(n_estimators=trial.best_iteration_, **settings)
    return final.fit(*resample(rows, label))


def with_dates_by_hand(file: str, out: str) -> None:
    """The dates become their weekday, their hour, and the days between them."""
    frame = pl.read_parquet(file)
    dates = {c: pl.col(c).cast(pl.Datetime) for c in frame.select(pl.selectors.temporal()).columns}
    by_hand = [
        *(date.dt.weekday().alias(f"{name} weekday") for name, date in dates.items()),
        *(date.dt.hour().alias(f"{name} hour") for name, date in dates.items()),
        *(
            ((dates[b] - dates[a]).dt.total_seconds() / 86_400).alias(f"{a} to {b}")
            for a, b in combinations(dates, 2)
        ),
    ]
    rows = features(frame.with_columns(by_hand).drop(*dates).to_pandas())
    label, is_test = frame["label"].to_numpy(), (frame["split"] == "test").to_numpy()
    model = fit_stopped(rows[~is_test], label[~is_test], STOPPED)
    np.save(out, model.predict_proba(rows[is_test])[:, 1])


def extract_and_fit(url: str, negative_percent: str, out: str) -> None:
    if url.startswith("postgresql://"):
        frame = _from_postgres(url)
    elif "://" in url:
        frame = _from_warehouse(*url.split("#"))
    else:
        query = f"FROM payments WHERE label = 1 OR hash(id) % 100 < {int(negative_percent)}"
        frame = duckdb.connect(url, read_only=True).sql(query).df()
    rows = lightgbm.Dataset(features(frame), frame["label"])
    lightgbm.train(AT_SCALE, rows, TREES_AT_SCALE).save_model(out)


def extract_and_fit_amounts(url: str, out: str) -> None:
    frame = duckdb.connect(url, read_only=True).sql("FROM losses").df()
    rows = lightgbm.Dataset(features(frame), frame["label"])
    lightgbm.train(AT_SCALE | {"objective": "tweedie"}, rows, TREES_AT_SCALE).save_model(out)


def _from_warehouse(url: str, table: str) -> pd.DataFrame:
    """By the maker's client, in the fastest way that it offers."""
    parts, query = urlsplit(url), f"SELECT * FROM {table}"
    if parts.scheme == "clickhouse":
        import clickhouse_connect

        return (
            clickhouse_connect.get_client(**dict(parse_qsl(parts.query)))
            .query_arrow(query)
            .to_pandas()
        )
    import trino

    cursor = trino.dbapi.connect(parts.hostname, parts.port, "peer", catalog="iceberg").cursor()
    names = [column[0] for column in cursor.execute(query).description]
    batches = iter(lambda: cursor.fetchmany(100_000), [])
    return pd.concat(pd.DataFrame(rows, columns=names) for rows in batches)


def _from_postgres(url: str) -> pd.DataFrame:
    """By COPY, which is several times faster than fetching rows."""
    import psycopg

    text = io.BytesIO()
    with (
        psycopg.connect(url) as connection,
        connection.cursor().copy("COPY payments TO STDOUT (FORMAT csv, HEADER)") as rows,
    ):
        text.writelines(rows)
    text.seek(0)
    return pd.read_csv(text, engine="pyarrow", true_values=["t"], false_values=["f"])


def extract_predict_write(url: str, model: str) -> None:
    with duckdb.connect(url) as connection:
        frame = connection.sql("FROM payments").df()
        chances = lightgbm.Booster(model_file=model).predict(features(frame))
        connection.register("scored", pd.DataFrame({"id": frame["id"], "probability": chances}))
        connection.execute("CREATE OR REPLACE TABLE peer_scores AS FROM scored")


def predict_from_postgres(url: str, model: str) -> None:
    import psycopg

    frame = _from_postgres(url)
    chances = lightgbm.Booster(model_file=model).predict(features(frame))
    scores = pl.DataFrame({"id": frame["id"].to_numpy(), "probability": chances})
    with psycopg.connect(url) as connection:
        connection.execute("CREATE TABLE peer_scores (id bigint, probability float8)")
        with connection.cursor().copy("COPY peer_scores FROM STDIN (FORMAT csv, HEADER)") as rows:
            rows.write(scores.write_csv())


if __name__ == "__main__":
    peers = (
        with_dates_by_hand,
        extract_and_fit,
        extract_and_fit_amounts,
        extract_predict_write,
        predict_from_postgres,
    )
    {f.__name__: f for f in peers}[sys.argv[1]](*sys.argv[2:])
