"""Count the target's values in the engine, and turn them into classes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, case, name, whole
from pilz.codegen.pipeline import Pipeline
from pilz.codegen.values import read
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Field, Relation
from pilz.darkwing.sources.keys import key_checksum, null_key
from pilz.darkwing.targets.classes import Classes, Label
from pilz.darkwing.targets.weights import is_sound, or_one, unsound
from pilz.errors import DataError, JobError, did_you_mean, listing
from pilz.model.base import Level
from pilz.model.columns import FALSE_WORDS, MISSING_WORDS, TRUE_WORDS, Column, Kind
from pilz.model.target import TrainedTarget
from pilz.settings.job import Target

MOST_CLASSES = 50
MOST_LABELS = 10_000
"""Of a target with a `positive`."""
FEWEST_CLASS_ROWS = 2
REST = "(the rest)"
_NO_LABEL = MISSING_WORDS - {"none"}
"""Beside yes and no, these say that the answer is not known. "None" is an answer."""
_COMPANIONS = {"y": ("n", "yes"), "n": ("y", "no"), "t": ("f", "true"), "f": ("t", "false")}


@dataclass(frozen=True)
class LabelCounts:
    """The rows of each value of the target."""

    column: Column
    labels: dict[str, Label]
    """By their folded names."""
    unlabelled: int
    values: dict[Level, int]
    """The rows of each value, as the engine spells it."""
    key_checksum: int | None
    weight: Sql | None
    """The stated weight. A row whose weight is 0 counts as unlabelled."""
    weights: dict[Level, float]

    def find(self, value: object, *, or_synonym: bool = True) -> Label | None:
        """Return the label with that spelling or, failing that, with its meaning."""
        folded = _fold(str(value))
        sides = (TRUE_WORDS, FALSE_WORDS) if or_synonym else ()
        wanted = [
            folded,
            *(s for side in sides if folded in side for s in sorted(side)),
        ]
        return next(
            (self.labels[w] for w in (*wanted, _as_number(folded)) if w in self.labels), None
        )


def count_labels(
    engine: Engine,
    relation: Relation,
    column: str,
    key: Sequence[Field] = (),
    weight: Sql | None = None,
    stratum: Sql | None = None,
) -> LabelCounts:
    """Count the labels in one scan, which also refuses a NULL key and an unsound weight.

    Of an amount, it is each `stratum` that is counted.
    """
    field = relation.field(column, "target.column")
    if field.doubt or field.kind not in (Kind.NUMBER, Kind.CODE, Kind.TEXT, Kind.BOOLEAN):
        problem = field.doubt or f"is of type {field.type}. It must be a number, text or boolean"
        raise DataError(f"The target {field.name!r} {problem}.")
    target, pipeline = field.column(), Pipeline(relation.select)
    keyless = nodes.count_where(nodes.any_of(nodes.is_null(name(part.name)) for part in key))
    totals = [nodes.count_rows(), keyless, key_checksum(engine, key) if key else nodes.count_rows()]
    label = nodes.cast(stratum, "DOUBLE") if stratum else read(target, engine.dialect)
    if weight:
        label = case([(nodes.equal(weight.copy(), whole(0)), exp.Null())], label)
        totals += [nodes.count_where(is_sound(weight)), nodes.sum_of(or_one(weight))]
    select = pipeline.grouped([label], totals)
    found = engine.scan(select.limit(MOST_LABELS + 1, copy=False)).rows()
    if len(found) > MOST_LABELS:
        raise _too_many(target, f"over {MOST_LABELS:,}")
    if rows := sum(row[2] for row in found):
        raise null_key([part.name for part in key], rows)
    values = {row[0]: row[1] for row in found if row[0] is not None}
    if values.keys() & {float("inf"), float("-inf")}:
        raise DataError(
            f"The target {field.name!r} holds an infinite value. Filter it with `where`."
        )
    names = class_names([_shown(value, target.kind) for value in values])
    # Rounded, since the last bits of a sum depend on how threads share the rows.
    weights = {row[0]: float(f"{row[5 if weight else 1]:.9g}") for row in found}
    if (
        weight
        and 0 < (mean := sum(map(weights.__getitem__, values)) / max(sum(values.values()), 1)) < 1
    ):
        # Such weights are shares and not counts of rows, so only their ratios have a meaning.
        scale = float(f"{1 / mean:.6g}")
        weights = {value: total * scale for value, total in weights.items()}
        weight = nodes.apply(exp.Mul, weight.copy(), engine.dialect.double(scale))
    labels = _merged(target, values, weights, dict(zip(values, names, strict=True)))
    spelt = {spelling for each in labels.values() for spelling in each.spellings}
    if weight and (rows := sum(row[1] - row[4] for row in found if row[0] in spelt)):
        raise unsound(rows)
    unlabelled = sum(row[1] for row in found) - sum(label.rows for label in labels.values())
    checksum = sum(row[3] for row in found) if key else None
    return LabelCounts(target, labels, unlabelled, values, checksum, weight, weights)


def class_names(spellings: Sequence[str]) -> list[str]:
    """Return the class of each spelling, or '' for no label.

    Spellings are one class if they differ in case or spaces, or all say yes, or all say no.
    """
    folded = [_fold(spelling) for spelling in spellings]
    words = set(folded) - _NO_LABEL
    is_yes_no = words <= TRUE_WORDS | FALSE_WORDS and words & TRUE_WORDS and words & FALSE_WORDS
    # Among N, T and F, nothing says that N means no.
    lone = any(words.isdisjoint(_COMPANIONS[letter]) for letter in words & _COMPANIONS.keys())
    if not is_yes_no or (lone and len(words) > 2):
        return folded
    truths = dict.fromkeys(TRUE_WORDS, "true") | dict.fromkeys(FALSE_WORDS, "false")
    return [truths.get(word, "") for word in folded]


def _merged(
    column: Column, counts: dict[Level, int], weights: dict[Level, float], names: dict[Level, str]
) -> dict[str, Label]:
    spellings: dict[str, Counter[Level]] = {}
    for value in sorted(counts):
        spellings.setdefault(names[value], Counter())[value] = counts[value]
    return {
        word: Label(
            _shown(seen.most_common(1)[0][0], column.kind).strip(),
            tuple(seen),
            seen.total(),
            sum(weights[value] for value in seen),
        )
        for word, seen in spellings.items()
        if word
    }


def _shown(value: Level, kind: Kind) -> str:
    if kind is Kind.BOOLEAN:
        return str(bool(value)).lower()
    return value if isinstance(value, str) else repr(value).removesuffix(".0")


def _fold(label: str) -> str:
    return " ".join(label.split()).casefold()


def _as_number(label: str) -> str:
    try:
        return _shown(float(label), Kind.NUMBER)
    except ValueError:
        return label


def classes_to_learn(label_counts: LabelCounts, target: Target) -> Classes:
    """Return the classes that the job asks for, or an error that says why there are none."""
    column, labels = label_counts.column, list(label_counts.labels.values())
    counted = " A row whose `weight` is 0 does not count." if label_counts.weight else ""
    if not labels:
        empty = (
            f"{column.name!r} is missing in every row"
            if label_counts.unlabelled
            else "it has no rows"
        )
        raise DataError(
            f"There is nothing to learn from the source: {empty}. Check it and `where`.{counted}"
        )
    if len(labels) == 1:
        raise DataError(
            f"The target {column.name!r} has only one class, {labels[0].name!r}. Training needs "
            f"rows of at least two; check the source and `where`.{counted}"
        )
    if target.positive is not None or len(labels) == 2:
        labels = list(against_the_rest(_positive(label_counts, target), labels))
    elif len(labels) > MOST_CLASSES:
        raise _too_many(column, f"{len(labels):,}")
    second = sorted(labels, key=lambda label: -label.rows)[1]
    if second.rows < FEWEST_CLASS_ROWS:
        raise DataError(
            f"The target {column.name!r} is {second.name!r} in only {second.rows} rows. "
            f"Training needs at least {FEWEST_CLASS_ROWS} each of two classes."
        )
    return Classes(column, tuple(labels), label_counts.weight).at_base_rate(target.base_rate)


def classes_of(label_counts: LabelCounts, target: TrainedTarget) -> Classes:
    """Return a trained model's classes among these rows. One that is absent has no rows."""
    if not target.has_one_score:  # a part of its classes must not be taken for yes and no
        names = {
            value: _fold(_shown(value, label_counts.column.kind)) for value in label_counts.values
        }
        label_counts = replace(
            label_counts,
            labels=_merged(label_counts.column, label_counts.values, label_counts.weights, names),
        )
    labels = list(label_counts.labels.values())
    found = [
        label_counts.find(each, or_synonym=target.has_one_score) or Label(each, (), 0)
        for each in target.classes
    ]
    strange = [label.name for label in labels if label not in found]
    if not labels:
        raise DataError(f"No row has a label in {label_counts.column.name!r}. Check the source.")
    if target.classes[0] == REST:
        return Classes(label_counts.column, against_the_rest(found[1], labels), label_counts.weight)
    if strange:
        raise DataError(
            f"{label_counts.column.name!r} holds {listing(strange)}, but the model knows only "
            f"{listing(target.classes)}. Correct those labels, or filter them with `where`."
        )
    return Classes(label_counts.column, tuple(found), label_counts.weight)


def against_the_rest(positive: Label, labels: Iterable[Label]) -> tuple[Label, Label]:
    """Return two classes: all other labels as one, and then the positive one."""
    rest = [label for label in labels if label is not positive]
    spellings = tuple(spelling for label in rest for spelling in label.spellings)
    sizes = sum(label.rows for label in rest), sum(label.weight for label in rest)
    return Label(rest[0].name if len(rest) == 1 else REST, spellings, *sizes), positive


def _positive(label_counts: LabelCounts, target: Target) -> Label:
    names = [label.name for label in label_counts.labels.values()]
    if label := label_counts.find(True if target.positive is None else target.positive):
        return label
    if target.positive is None:
        rarer = min(label_counts.labels.values(), key=lambda label: label.rows)
        raise JobError(
            f"The target {label_counts.column.name!r} holds {listing(names)}. Set "
            f"target.positive to the one to predict; the rarer is {rarer.name!r}."
        )
    raise JobError(
        f"target.positive is {target.positive!r}, but {label_counts.column.name!r} never has that "
        f"value. {did_you_mean(str(target.positive), names, 'values')}"
    )


class TooManyValuesError(DataError):
    """The target has more values than it could have classes."""


def _too_many(column: Column, count: str) -> DataError:
    remedy = "Make a label of it in a `query`, or name one value in target.positive."
    if column.kind is Kind.NUMBER:
        remedy = "To predict it as an amount, set target.kind to amount."
    return TooManyValuesError(
        f"The target {column.name!r} has {count} distinct values; the limit is {MOST_CLASSES} "
        f"classes. {remedy}"
    )


def has_labels(engine: Engine, relation: Relation, column: str) -> bool:
    """Tell whether the source has this column, filled in any row."""
    if not (target := relation.find(column)):
        return False
    pipeline = Pipeline(relation.select)
    labelled = pipeline.select([whole(1)], nodes.not_null(name(target.name))).limit(1, copy=False)
    return len(engine.scan(pipeline.finish(labelled))) > 0
