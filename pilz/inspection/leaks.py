"""Find columns that give the label away, as one that is filled in after the event does."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from pilz.cores import in_parallel
from pilz.inspection.evidence import (
    ENOUGH,
    LOOKED_AT,
    NEARLY_ALL,
    falls_short,
    go_together,
    is_rare,
    rank_correlation,
)
from pilz.learn.derived.calendar import date_features
from pilz.learn.sampler import Rows
from pilz.model.base import Floats, Ints, Mask
from pilz.model.columns import Column
from pilz.model.derived import Derived
from pilz.model.derived.calendar import Elapsed
from pilz.model.feature_arrays import ranked

_SLIPS = 0.02
"""The share of exceptions that a rule for the label may have, and still be taken for a rule."""
_SAME_AMOUNT = 0.995
"""The rank correlation at which a column is taken to be the amount under another name."""


def likely_leaks(names: Sequence[str], rows: Rows) -> list[str]:
    """Return those of these columns that give the label away, each on its own."""
    few = replace(rows, values={name: rows.values[name] for name in names}).thinned(LOOKED_AT // 2)
    # Within one value the split hash decides, so that the order says nothing of the label.
    # Rows of one entity share that hash, and count once.
    order = np.lexsort((few.label, few.split_hash))
    entity = np.unique(few.split_hash[order], return_inverse=True)[1]
    label, weight = few.label[order], few.weight[order]
    amounts = [] if few.amount is None else [few.amount[order]]
    if few.amount is not None and few.exposure is not None:
        amounts.append((few.amount / few.exposure)[order])

    def is_leak(name: str) -> bool:
        codes = few.ranked(name).codes[order]
        if any(abs(rank_correlation(codes, each)) > _SAME_AMOUNT for each in amounts):
            return True
        return _separates(codes, entity, label) or _marks_a_class(codes, label, weight)

    return [name for name, found in zip(names, in_parallel(is_leak, names), strict=True) if found]


def singles_out(marked: Mask, rows: Rows) -> bool:
    """Whether next to every marked row is of one rare class, however few of that class it marks."""
    totals = np.bincount(rows.label, rows.weight)
    found = np.bincount(rows.label[marked], rows.weight[marked], len(totals))
    is_pure = found.max() >= (1 - _SLIPS) * found.sum() and found.argmax() != totals.argmax()
    return bool(is_pure and len(np.unique(rows.split_hash[marked])) >= ENOUGH)


def rules_out(values: pl.Series, rows: Rows) -> bool:
    """Whether the commonest value is in no row of a rare class, as a status of "active" is not."""
    codes, rare = ranked(values).codes, is_rare(rows)
    is_usual = codes == np.bincount(codes, rows.weight).argmax()
    return not rare[is_usual].any() and falls_short(0, rare.sum() * is_usual[~rare].mean())


def settles(values: pl.Series, rows: Rows) -> bool:
    """Whether a value that a tenth of the rows hold never occurs with one of two classes."""
    codes = ranked(values).codes
    counts = np.bincount(2 * codes + rows.label, minlength=2 * codes.max() + 2).reshape(-1, 2)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(rows)
    is_common = counts.sum(axis=1, keepdims=True) >= (1 - NEARLY_ALL) * len(rows)
    return any(falls_short(0, each) for each in expected[is_common & (counts == 0)])


def leaking_dates(dates: Sequence[Column], rows: Rows, trusted: Collection[str]) -> dict[str, str]:
    """Apply `leaking_pairs` to the days between these dates, which the learner would be given."""
    return (
        leaking_pairs(date_features(dates, [], set(), rows.values)[0], rows, trusted)
        if dates[1:]
        else {}
    )


def are_one_quantity(first: str, second: str, rows: Rows) -> bool:
    """Whether two numbers record the same thing, as what was due and what was paid do.

    A label that follows from two unrelated numbers is a rule to be learned, and no leak.
    """
    few = rows.thinned(LOOKED_AT)
    usual = few.where(~is_rare(few)).values
    return rank_correlation(usual[first].to_numpy(), usual[second].to_numpy()) > NEARLY_ALL


def leaking_pairs(
    formulas: Sequence[Derived], rows: Rows, trusted: Collection[str]
) -> dict[str, str]:
    """Find the columns that give the label away by their distance from, or ratio to, another.

    Each is returned with that other column. None of them is `trusted`.
    """
    rows, values = rows.thinned(LOOKED_AT), {}
    for number, formula in enumerate(formulas):
        values[str(number)] = formula.compute(rows.values)
        if isinstance(formula, Elapsed):  # "paid after it was due" may have its exceptions
            values[f"{number} is positive"] = (values[str(number)] > 0).cast(float)
    leaks = likely_leaks(list(values), replace(rows, values=values))
    pairs = [formulas[at].sources for at in sorted({int(name.split()[0]) for name in leaks})]
    rare, found = is_rare(rows), {}

    def guilt(name: str) -> tuple[int, bool, float]:
        """The culprit is in most pairs, tells most alone, or is later in the rare rows."""
        values = rows.values[name].to_numpy()
        alone = abs(rank_correlation(values, rare)) * go_together(values, rare)
        is_late = any(
            np.nanmean(formula.compute(rows.values).to_numpy()[rare]) * sign > 0
            for formula in formulas
            for sign, source in zip((-1, 1), formula.sources, strict=True)
            if source == name and formula.sources in pairs and isinstance(formula, Elapsed)
        )
        return sum(name in pair for pair in pairs), is_late, alone

    while suspects := sorted({name for pair in pairs for name in pair} - set(trusted)):
        culprit = max(suspects, key=guilt)
        found[culprit] = next(n for pair in pairs if culprit in pair for n in pair if n != culprit)
        pairs = [pair for pair in pairs if culprit not in pair]
    return found


def _separates(codes: Ints, entity: Ints, label: Ints) -> bool:
    """Whether each row's neighbour in the column's order nearly always shares its label."""
    order = np.argsort(codes.astype(np.uint16), kind="stable")
    if entity[-1] + 1 < len(entity):
        order = order[np.sort(np.unique(entity[order], return_index=True)[1])]
    label = label[order]
    share = np.bincount(label) / len(label)
    by_chance = len(label) * (1 - float(np.square(share).sum()))
    changes = int((label[1:] != label[:-1]).sum()) - (np.count_nonzero(share) - 1)
    return bool(2 * by_chance >= ENOUGH and changes <= _SLIPS * by_chance)


def _marks_a_class(codes: Ints, label: Ints, weight: Floats) -> bool:
    """Whether much of one class, and no other row, has a value or departs from the usual one."""
    classes, filled = np.flatnonzero(np.bincount(label)).tolist(), codes > 0
    for inside in (label == each for each in classes):
        if not filled.all() and any(_only(m, inside, weight, 1 / 2) for m in (filled, ~filled)):
            return True
        if len(classes) == 2:  # among more, a measurement may well single out one class
            ours, theirs = (np.bincount(codes, side).argmax() for side in (inside, ~inside))
            if any(_only(m, inside, weight, 0.8) for m in (codes == ours, codes != theirs)):
                return True
    return False


def _only(marked: Mask, inside: Mask, weight: Floats, least: float) -> bool:
    """Whether the mark is on `least` of the class and on next to no other row, or nearly so."""
    others, total, wrong, found = np.bincount(2 * marked + inside, weight, 4).tolist()
    total, others = total + found, others + wrong
    if min(np.count_nonzero(marked & inside), np.count_nonzero(~inside)) < ENOUGH:
        return False
    # Whoever has the outcome after the label's window has the mark too, so some other rows do.
    if found / total - wrong / others >= (1 + least) / 2:
        return True
    # A mark on the common class says little, unless the rows without it are the rare one.
    singles_out = total <= others or total - found <= (1 - NEARLY_ALL) * others
    return bool(singles_out and found >= least * total and wrong <= _SLIPS / 2 * min(found, others))
