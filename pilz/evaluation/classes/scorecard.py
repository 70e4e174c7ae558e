"""A scorecard as a table: the points of each feature's bands."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass

from pilz.model.conditions import OneOf, Predicate, Range
from pilz.model.derived.lookup import Lookup
from pilz.model.model import StoredModel
from pilz.model.trees import Effect
from pilz.model.words import Words


@dataclass(frozen=True)
class CardLine:
    """One band of one feature."""

    feature: str
    band: str
    points: int


@dataclass(frozen=True)
class Card:
    """A row's points are the base, plus those of its one band in each feature."""

    scale: str
    base: int
    lines: list[CardLine]

    def as_csv(self) -> str:
        """With no cell that a spreadsheet would run."""
        text = io.StringIO()
        lines = [("(base)", self.scale, self.base)]
        lines += [(_inert(each.feature), _inert(each.band), each.points) for each in self.lines]
        csv.writer(text, lineterminator="\n").writerows([("feature", "band", "points"), *lines])
        return text.getvalue()


def card_of(model: StoredModel, words: Words) -> Card | None:
    """None unless the model is a scorecard. The most important features come first."""
    if not (scale := model.scale):
        return None
    [ensemble], shares = model.predictor.ensembles, model.training.importances
    lines = []
    for effect in sorted(
        ensemble.effects, key=lambda e: -shares.get(ensemble.columns_of([e.feature])[0], 0)
    ):
        subject = words.predicate(OneOf(feature=effect.feature, levels=(), missing=True))
        subject = subject.rpartition(" is ")[0]
        lines += [
            CardLine(subject, words.predicate(test).removeprefix(f"{subject} is "), -points)
            for test, points in _bands(effect)
            if _is_listed(model, effect, test)
        ]
        lines.append(CardLine(subject, *_rest(model, effect)))
    stated = (
        f"{scale.points} points at odds of {scale.odds:g} to 1, and {scale.double} more to double "
        "the odds"
    )
    return Card(stated, round(scale.offset - scale.factor * ensemble.intercept), lines)


def _bands(effect: Effect) -> Iterator[tuple[Predicate, int]]:
    """With the lower end that each range leaves to the case before it."""
    low = None
    for test, points in effect.cases:
        if isinstance(test, Range):
            test, low = test.model_copy(update={"low": low}), test.high
        yield test, points


def _is_grade(model: StoredModel, effect: Effect) -> bool:
    [ensemble] = model.predictor.ensembles
    return any(f.name == effect.feature and f.lists_levels for f in ensemble.derived)


def _is_listed(model: StoredModel, effect: Effect, test: Predicate) -> bool:
    """Not a band of risk grades that no level has, or that holds the unlisted levels."""
    if not (_is_grade(model, effect) and isinstance(test, Range)):
        return True
    lookups = (f for f in model.predictor.ensembles[0].derived if isinstance(f, Lookup))
    grades = next(f.grades for f in lookups if f.name == effect.feature)
    return not _holds(test, 0) and any(_holds(test, grade) for grade in grades if grades[grade])


def _holds(test: Range, grade: int) -> bool:
    return (test.low is None or test.low <= grade) and (test.high is None or test.high > grade)


def _rest(model: StoredModel, effect: Effect) -> tuple[str, int]:
    """The band of every row that no other band takes."""
    if not _is_grade(model, effect):
        return "anything else", -effect.otherwise
    cases = ((t, points) for t, points in _bands(effect) if isinstance(t, Range) and _holds(t, 0))
    return "anything else", -next(cases)[1]


def _inert(text: str) -> str:
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
