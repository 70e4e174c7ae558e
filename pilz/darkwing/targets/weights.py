"""How many rows each of a source's rows stands for, as the job states it."""

import re

from sqlglot import TokenType, tokenize

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, case, double, name, whole
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Relation, readable, user_sql_of
from pilz.errors import DataError, JobError
from pilz.model.columns import Kind
from pilz.model.model import StoredModel
from pilz.settings.job import Job
from pilz.settings.source import Source

_MOST = 1e15


def stated_weight(engine: Engine, relation: Relation, source: Source, section: str) -> Sql | None:
    """The source's `weight` as a double, over the relation's columns."""
    if source.weight is None:
        return None
    return stated_number(engine, relation, source, source.weight, f"{section}.weight")


def stated_number(engine: Engine, relation: Relation, source: Source, text: str, key: str) -> Sql:
    """Return, as a double, the column or the SQL that the setting `key` gives."""
    if relation.find(text) or re.fullmatch(r"[^\W\d]\w*", text):
        field = readable(relation.field(text, key))
        if field.kind not in (Kind.NUMBER, Kind.CODE):
            raise JobError(f"{key} names {field.name!r}, which holds {field.type}, not numbers.")
        return engine.dialect.number(name(field.name))
    return engine.dialect.number(user_sql_of(source, engine.dialect).expression(text, key))


def weight_of(
    engine: Engine, relation: Relation, source: Source, section: str, job: Job, model: StoredModel
) -> Sql | None:
    """For rows to measure: their own `weight` or, if they have its columns, the training one.

    The target is no such column. Every labelled table has it, however it was sampled.
    """
    if source.weight is not None and source != job.source:
        return stated_weight(engine, relation, source, section)
    text, is_frame, record = job.source.weight, source.storage == "frame", model.training.record
    if is_frame and text is None and record:  # which may well come without a job
        text = str(record.settings.get("source.weight") or "") or None
    read = set(columns_in(text, engine, relation))
    is_same = job.source.weight is not None and source.same_table(job.source)
    if not (read - {model.target.column} or (is_same and (read or not is_frame))):
        return None
    return stated_weight(engine, relation, source.model_copy(update={"weight": text}), "source")


def columns_in(weight: str | None, engine: Engine, relation: Relation) -> list[str]:
    """The relation's columns that a weight reads."""
    if field := relation.find(weight or ""):
        return [field.name]
    tokens = tokenize(weight or "", engine.dialect.name)
    found = (relation.find(token.text) for token in tokens if token.token_type != TokenType.STRING)
    return list(dict.fromkeys(field.name for field in found if field))


def is_sound(weight: Sql) -> Sql:
    """Not true of a weight that is negative, NULL or infinite."""
    return nodes.all_of(
        [nodes.at_least(weight.copy(), whole(0)), nodes.below(weight.copy(), double(_MOST))]
    )


def or_one(weight: Sql) -> Sql:
    """For rows to score, which may have no weight yet."""
    return case([(is_sound(weight), weight.copy())], whole(1))


def unsound(rows: int) -> DataError:
    """The error for weights that cannot be used."""
    return DataError(
        f"The `weight` is NULL, negative or infinite in {rows:,} labelled rows. Give each a weight "
        "of 0 or more, for example with COALESCE, or filter them with `where`."
    )
