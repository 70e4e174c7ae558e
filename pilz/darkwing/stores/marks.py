"""The columns with which a run marks each row that it writes."""

import json

from pilz.codegen.nodes import Sql, cast, name
from pilz.codegen.scoring import Scoring
from pilz.codegen.values import read
from pilz.darkwing.engine import Engine
from pilz.darkwing.relation import Relation
from pilz.darkwing.stores.base import AS_OF, ROW_HASH
from pilz.darkwing.stores.ledger import Entry
from pilz.model.columns import Kind
from pilz.settings.decision import Decision


def marks(
    engine: Engine, relation: Relation, scoring: Scoring, entry: Entry, decision: Decision | None
) -> dict[str, Sql]:
    """The model, the run and, by the mode, the batch or a hash of all that a score rests on."""
    dialect, model = engine.dialect, scoring.model
    columns = {
        "model_id": cast(dialect.string(model.id), "TEXT"),
        "scored_at": dialect.moment(entry.started_at.isoformat(" "), Kind.TIMESTAMP),
    }
    if entry.mode == "append":
        columns[AS_OF] = dialect.moment(str(entry.as_of), Kind.DATE)
    if entry.mode == "incremental":
        rule = (
            decision.model_dump(exclude={"batch_size": True, "cost": {"unit"}}, exclude_none=True)
            if decision
            else None
        )
        if rule and scoring.flagging and rule.keys() & {"min_precision", "min_recall"}:
            rule["threshold"] = scoring.flagging.threshold
        recipe = (model.id, rule, scoring.copied, scoring.reasons, scoring.contributions)
        shown = [sorted(scoring.names.items())] if scoring.reasons and scoring.names else []
        shown += [[("range", str(scoring.range))]] if scoring.range else []
        values = [
            dialect.exact_text(dialect.string(json.dumps([*recipe, *shown]))),
            *(dialect.exact_text(name(column)) for column in scoring.copied),
            *(
                read(c, dialect) if c.kind.is_text else engine.changing(relation.field(c.name, ""))
                for c in model.inputs
            ),
            *(cost.copy() for cost in (*scoring.costs, scoring.exposure) if cost),
        ]
        columns[ROW_HASH] = engine.digest(values)
    return columns
