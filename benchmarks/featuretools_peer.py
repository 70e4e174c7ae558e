"""Extract the events, aggregate them with featuretools, and fit LightGBM.

featuretools needs an older pandas, so this runs in an environment of its own and imports no Pilz.
"""

import sys
import warnings

import duckdb
import featuretools
import lightgbm

PRIMITIVES = ["count", "sum", "mean", "min", "max", "num_unique", "time_since_last"]


def main(database: str) -> None:
    warnings.simplefilter("ignore")  # it repeats its own for every cutoff
    connection = duckdb.connect(database, read_only=True)
    labelled, events = (connection.sql(f"FROM {table}").df() for table in ("labelled", "events"))
    tables = featuretools.EntitySet()
    tables.add_dataframe(labelled[["customer_id"]].copy(), "customers", index="customer_id")
    tables.add_dataframe(events, "events", index="id", make_index=True, time_index="happened_at")
    tables.add_relationship("customers", "customer_id", "events", "customer_id")
    rows, _ = featuretools.dfs(
        entityset=tables,
        target_dataframe_name="customers",
        cutoff_time=labelled.rename(columns={"cutoff": "time"}),
        agg_primitives=PRIMITIVES,
        trans_primitives=[],
        max_depth=1,
    )
    label = rows.pop("label").astype(int)
    lightgbm.train(
        {"objective": "binary", "verbose": -1},
        lightgbm.Dataset(rows.astype(float).to_numpy(), label),
        300,
    )


main(sys.argv[1])
