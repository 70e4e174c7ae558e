"""Which of a source's columns may be features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pilz.darkwing.relation import Field, Relation
from pilz.errors import DataError, JobError, did_you_mean
from pilz.model.columns import Column, Kind
from pilz.model.training.choice import LEFT_OUT, Choice
from pilz.model.training.question import age_name
from pilz.settings.job import Job
from pilz.settings.question import Asking

MOST_FEATURES = 1500


@dataclass(frozen=True)
class Candidates:
    """The columns that may be features, before their values are seen."""

    columns: tuple[Column, ...]
    integers: frozenset[str]
    choices: tuple[Choice, ...]
    vouched: frozenset[str]
    """Those that the job wants, whatever they look like."""

    def as_fetched(self, field: Field) -> Column:
        """Return the column in which a sample holds this field, whether it is a feature or not."""
        same = (column.plain for column in self.columns if column.name == field.name)
        return next(same, field.exact_column())


def candidates(
    relation: Relation, job: Job, time: Column | None, weighing: Mapping[str, Sequence[str]]
) -> Candidates:
    """Apply the job's `features` section to the source's columns.

    `time` is the stated one, and `weighing` has the columns that a weight or an exposure reads.
    """

    def named(names: tuple[str | None, ...], key: str) -> set[str]:
        return {relation.field(name, key).name for name in names if name is not None}

    features = job.features
    never = {
        "the target": named((job.target.column,), "target.column"),
        "the key": named(job.source.key, "source.key"),
        "holdout.group": named((job.holdout.group,), "holdout.group"),
    }
    for key, text in (
        ("source.weight", job.source.weight),
        ("target.exposure", job.target.exposure),
    ):
        if relation.find(text or ""):
            never[key] = set(weighing[key])
    included = named(features.include, "features.include")
    titles = [related.title.lower() for related in features.related]
    own = (n for n in features.keep if relation.find(n) or not any(t in n.lower() for t in titles))
    kept = named(tuple(own), "features.keep")
    for what, names in never.items():
        for key, listed in (("include", included), ("keep", kept)):
            if clash := listed & names:
                raise JobError(f"features.{key} names {min(clash)!r}, which is {what}. Remove it.")
    vouched = included | kept
    skipped = named(features.exclude, "features.exclude").union(*never.values())
    if time and not (time.kind.is_time and relation.find(time.name)):
        skipped.add(time.name)  # a number that counts the periods has no calendar
    wanted = vouched if included else {field.name for field in relation.fields} - skipped
    if relation.asked and job.asking:
        wanted = _of_question(relation, job.asking, wanted, vouched)
    categorical = named(features.categorical, "features.categorical")
    fields = [field for field in relation.fields if field.name in wanted]
    choices = [
        Choice(subject=f.name, value=LEFT_OUT, evidence=f"its type, {f.type}, cannot be a feature")
        for f in fields
        if not f.kind
    ]
    choices += [
        Choice.left_out(name, f"{key} reads it")
        for key, names in weighing.items()
        for name in names
        if name not in vouched | skipped and not included
    ]
    usable = [field for field in fields if field.name not in {each.subject for each in choices}]
    if not (usable or job.related):
        raise no_features(choices)
    _check(usable, categorical)
    return Candidates(
        tuple(feature_column(field, as_category=field.name in categorical) for field in usable),
        frozenset(field.name for field in usable if field.kind is Kind.CODE),
        tuple(choices),
        frozenset(vouched),
    )


def _of_question(
    relation: Relation, asking: Asking, wanted: set[str], vouched: set[str]
) -> set[str]:
    """The source holds today's values, so at past cutoffs only those count that the job keeps."""
    assert relation.asked and asking.question.events
    outcome = {relation.asked.time.name} if asking.question.events.happens_once else set()
    if clash := outcome & vouched:
        raise JobError(f"`features` names {min(clash)!r}, which is the event itself. Remove it.")
    if asking.own_cutoff:
        return wanted - outcome - {*asking.question.past_tallies}
    dates = relation.asked.dates
    return (vouched - {column.name for column in dates}) | {*map(age_name, dates)}


def _check(usable: list[Field], categorical: set[str]) -> None:
    if len(usable) > MOST_FEATURES:
        raise DataError(
            f"The source has {len(usable):,} usable columns; the limit is {MOST_FEATURES:,}. "
            "Choose some with features.include."
        )
    doubts = [f for f in usable if f.doubt and f.name not in categorical]
    if doubts:
        lines = [f"Column {field.name!r} {field.doubt}." for field in doubts[:10]]
        way_out = "A column can also go in features.exclude, or as text in features.categorical."
        raise DataError("\n".join([*lines, way_out]))


def no_features(choices: Sequence[Choice]) -> DataError:
    """The error for a source of which no column is left."""
    reasons = "".join(f"\n  {each.line}" for each in [c for c in choices if c.is_of_column][:20])
    return DataError(f"No column is left to learn from. Add some to the source.{reasons}")


def feature_column(field: Field, *, as_category: bool) -> Column:
    """A field as a feature, before its values are seen."""
    column = field.exact_column() if as_category else field.column()
    if as_category and (column.kind.is_time or column.kind in (Kind.DURATION, Kind.CLOCK)):
        raise JobError(
            f"features.categorical names {field.name!r}, a date or time. Cast it in a `query`."
        )
    categorical = as_category or column.kind in (Kind.TEXT, Kind.BOOLEAN)
    return column.model_copy(update={"categorical": categorical})


def constrained(columns: Sequence[Column], known: Sequence[Column], job: Job) -> list[Column]:
    """The columns, with the job's directions. `known` are all that the job may name."""
    by_name = {c.name.lower(): c for c in known} | {c.name: c for c in known}
    directions: dict[str, int] = {}
    for name, direction in job.features.monotone.items():
        if not (column := by_name.get(name) or by_name.get(name.lower())):
            hint = did_you_mean(name, [each.name for each in known], "features")
            raise JobError(f"features.monotone names {name!r}, which is no feature. {hint}")
        if column.categorical:
            raise JobError(
                f"features.monotone names {column.name!r}, which is a category, so its values "
                "have no order. Make a number of it in a `query`, or remove the constraint."
            )
        directions[column.name] = 1 if direction == "increasing" else -1
    return [c.model_copy(update={"direction": directions.get(c.name, 0)}) for c in columns]
