"""Scorecards against optbinning's, and what monotone constraints cost."""

import subprocess
import sys
from collections.abc import Iterator

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import pilz
from benchmarks.bench import Bench, row, table, timed

_LATE = ("PAY_0", "PAY_2", "PAY_3", "PAY_4", "PAY_5", "PAY_6")
_RISING = {
    "tables/credit_default": _LATE,
    "more/heloc": ("NumInqLast6M", "NetFractionRevolvingBurden", "NumTrades60Ever2DerogPubRec"),
    "tables/give_me_credit": ("NumberOfTimes90DaysLate", "NumberOfTime30-59DaysPastDueNotWorse"),
}
_FALLING = {
    "tables/credit_default": ("LIMIT_BAL", "PAY_AMT1", "PAY_AMT2", "PAY_AMT3"),
    "more/heloc": ("ExternalRiskEstimate", "AverageMInFile", "PercentTradesNeverDelq"),
    "tables/give_me_credit": ("age",),
}


def credit(bench: Bench) -> Iterator[str]:
    python = bench.work / "optbinning/bin/python"
    subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "optbinning", "pyarrow"], check=True)
    yield from table(
        ["Table", "Default", "Monotone", "Scorecard", "optbinning", "Scorecard's SQL, KB"]
    )
    for name in _RISING:
        file, results = bench.data / f"{name}.parquet", []
        frame = pl.read_parquet(file)
        monotone = dict.fromkeys(_RISING[name], "increasing") | dict.fromkeys(
            _FALLING[name], "decreasing"
        )
        for fold in range(3):
            fit, test = frame.filter(pl.col("fold") != fold).drop("fold"), frame.filter(fold=fold)
            variants = ({}, {"features": {"monotone": monotone}}, {"train": {"scorecard": True}})
            models = [pilz.train(fit, target="label", source={"key": "id"}, **v) for v in variants]
            timed(
                "benchmarks.optbinning_peer",
                file,
                fold,
                out := bench.work / "card.npy",
                python=python,
            )
            chances = [*(model.predict(test)["probability"] for model in models), np.load(out)]
            size = len(models[-1].to_sql("t", key="id")) / 1000
            results.append([*(roc_auc_score(test["label"], each) for each in chances), size])
        *aucs, size = np.mean(results, axis=0)
        yield row(file.stem, *(f"{auc:.4f}" for auc in aucs), f"{size:.1f}")
