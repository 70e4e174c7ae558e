"""Questions of raw tables: accuracy on the later answers of real warehouses, and speed."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

import pilz


@dataclass(frozen=True)
class Task:
    """`tables` has each event table's join column and time. The first answers the question."""

    folder: str
    name: str
    source: str
    key: str
    tables: dict[str, tuple[str, str]]
    predict: str
    within: int
    active: int
    as_of: str
    where: str | None = None
    keep: list[str] = field(default_factory=list)

    def job(self, data: Path) -> dict[str, Any]:
        place = data / "events" / self.folder
        events, *related = (
            {"url": str(place / f"{name}.parquet"), "join": {join: self.key}, "time": time}
            for name, (join, time) in self.tables.items()
        )
        source = {"url": str(place / f"{self.source}.parquet"), "key": self.key}
        return {
            "source": source | {"as_of": self.as_of},
            "target": {
                "predict": self.predict,
                "events": events | {"where": self.where},
                "within": f"{self.within} days",
                "active": f"{self.active} days",
            },
            "features": {"related": related, "keep": self.keep},
        }

    def answers(self, data: Path) -> pl.DataFrame:
        found = pl.read_parquet(data / "events" / self.folder / f"answers_{self.name}.parquet")
        return found.rename({found.columns[0]: self.key})


_LINES, _ORDERS = {"lines": ("CustomerID", "InvoiceDate")}, {"orders": ("user_id", "date")}
_POSTS = {
    "posts": ("OwnerUserId", "CreationDate"),
    "comments": ("UserId", "CreationDate"),
    "badges": ("UserId", "Date"),
}
_SOLD = "Quantity > 0"
YES_OR_NO = [
    Task("retail", "lapse", "customers", "CustomerID", _LINES, "none", 60, 90, "2011-07-25", _SOLD),
    Task("grocery", "lapse", "users", "user_id", _ORDERS, "none", 60, 90, "2008-09-01"),
    Task("travel_stack", "again", "users", "Id", _POSTS, "any", 91, 365, "2016-10-03"),
]


def scored(task: Task, data: Path, work: Path, **options: Any) -> pl.DataFrame:
    """Score each cutoff of the answers, whose rows must be exactly those that Pilz asks about."""
    answers, parts = task.answers(data), []
    output = {"output": {"path": str(work / f"{task.folder}_{task.name}.parquet")}}
    for cutoff, rows in answers.partition_by("cutoff", as_dict=True).items():
        pilz.score(task.job(data), as_of=cutoff[0].date(), score=output, **options)
        scores = pl.read_parquet(output["output"]["path"])
        parts.append(rows.join(scores, task.key))
        assert len(parts[-1]) == len(rows) == len(scores), (len(rows), len(scores))
    return pl.concat(parts)
