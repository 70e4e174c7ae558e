"""Take the rows to be scored as evidence: what is empty there was not known in time."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pilz.darkwing.aggregates.checks import count_filled
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Relation
from pilz.darkwing.targets.classes import without_label
from pilz.errors import PilzError
from pilz.evaluation.sentences import percent
from pilz.inspection.evidence import ENOUGH, falls_short
from pilz.inspection.leaks import singles_out
from pilz.learn.sampler import Rows
from pilz.model.columns import Column, Kind
from pilz.model.training.choice import Choice
from pilz.settings.job import Job
from pilz.workflows.preparation.source import TrainingSource
from pilz.workflows.session.run import Run

_FIRST_LOOK = 100_000


@dataclass(frozen=True)
class RowsToScore:
    """How often each column has a value in some rows that await a score."""

    place: str
    rows: int
    filled: Mapping[str, int]
    """By the column's name in lower case. It has every column that those rows can be read in."""
    not_zero: Mapping[str, int]
    columns: frozenset[str]

    def lacks(self, column: str) -> bool:
        """Whether those rows do not have this column at all."""
        return column.lower() not in self.columns


def scoring_rows(run: Run) -> list[RowsToScore]:
    """Look at `score.source`, if the job has one and it exists yet."""
    if run.job.score.source is not None and not run.job.asking:
        with suppress(PilzError), run.connect(source := run.job.scoring_source) as engine:
            return [_looked_at(engine, engine.relation(source, "score.source"), "score.source")]
    return []


def unlabelled_rows(source: TrainingSource) -> list[RowsToScore]:
    """Look at the source's own rows that have no label yet."""
    if source.label_counts.unlabelled < ENOUGH or source.question:
        return []
    waiting = without_label(source.engine, source.relation, source.classes)
    return [_looked_at(source.engine, waiting, "the source without a label")]


def _looked_at(engine: Engine, relation: Relation, place: str) -> RowsToScore:
    rows, filled = count_filled(engine, relation, _FIRST_LOOK)
    # The first rows need not be like the others.
    if rows == _FIRST_LOOK and min(filled.values(), default=rows) < rows / ENOUGH:
        rows, filled = count_filled(engine, relation, None)
    not_zero = count_filled(engine, relation, rows or 1, but_zeros=True)[1]
    names = frozenset(field.name.lower() for field in relation.fields)
    return RowsToScore(place, rows, filled, not_zero, names)


def empty_when_scored(
    source: TrainingSource, rows: Rows, to_score: Sequence[RowsToScore]
) -> list[Choice]:
    """Leave out the columns that training has values in, and that the rows to score have not."""
    columns, found = _in_question(source), dict[str, Choice]()
    for waiting in to_score:
        empty = {}
        for column in (c for c in columns if c.name.lower() in waiting.filled):
            series = rows.values[column.name]
            is_filled = (series != "") if column.kind.is_text else series.is_not_null()
            count = waiting.filled[column.name.lower()]
            # A season may leave any column at 0, so that counts only where the rest is suspect.
            is_number = column.kind is Kind.NUMBER and column.name.lower() in waiting.not_zero
            if is_number and singles_out((series.fill_null(0) != 0).to_numpy(), rows):
                is_filled, count = series != 0, waiting.not_zero[column.name.lower()]
            share = np.average(is_filled.fill_null(False).to_numpy(), weights=rows.weight)
            expected = share * waiting.rows
            if count * ENOUGH < expected and falls_short(count, expected):
                empty[column.name] = Choice.left_out(
                    column.name,
                    f"it has a value in {percent(float(share))} of the training rows, but in "
                    f"{count:,} of the {waiting.rows:,} rows of {waiting.place}, so it is not "
                    "known in time",
                )
        if 2 * len(empty) <= len(columns):  # or else it is those rows that are amiss
            found = empty | found
    return list(found.values())


def absent_when_scored(
    source: TrainingSource, job: Job, to_score: Sequence[RowsToScore]
) -> list[Choice]:
    """Leave out the columns that the rows to score do not have at all."""
    columns = _in_question(source)
    absent = [c.name for c in columns if any(waiting.lacks(c.name) for waiting in to_score)]
    if 2 * len(absent) > len(columns) and not job.related:
        return []
    is_unused = {column.name for join in source.joins for column in join}
    is_unused |= {source.time.name} if source.time and job.related else set()
    evidence = "score.source has no such column, so it is not known in time"
    return [Choice.left_out(name, evidence) for name in absent if name not in is_unused]


def _in_question(source: TrainingSource) -> list[Column]:
    offered = source.candidates
    return [column for column in offered.columns if column.name not in offered.vouched]
