"""KurveRSC with its defaults, on the labels that Pilz made, in an environment of its own."""

import json
import sys

import kurversc
import pandas as pd


def main(source_file: str, key: str, tables: str, labels_file: str) -> None:
    labels = pd.read_parquet(labels_file).astype({"cutoff": "datetime64[ns]"})
    cutoffs = sorted(labels["cutoff"].unique())
    labels["split"] = "train"
    labels.loc[labels["cutoff"] >= cutoffs[-max(len(cutoffs) // 5, 1)], "split"] = "validation"
    events, links = [], []
    for name, (file, join, time) in json.loads(tables).items():
        rows = pd.read_parquet(file).dropna(subset=join).astype({join: "int64"})
        rows["row_id"] = range(len(rows))
        events.append(kurversc.Table(rows, name=name, key="row_id", date=time))
        links.append(kurversc.Relationship("source", name, key, join))
    source = pd.read_parquet(source_file)[[key]]
    result = kurversc.fit(
        kurversc.Table(source, name="source", key=key, timeless=True),
        kurversc.Labels(labels, key=key, target="label", timestamp="cutoff", split="split"),
        tables=events,
        relationships=links,
    )
    print(json.dumps({"validation": result.full_validation_score}))


main(*sys.argv[1:])
