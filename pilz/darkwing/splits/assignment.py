"""Assign rows to fit, validation and holdout, and put them in a random order, in SQL."""

from collections.abc import Sequence

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, case, name, named, whole
from pilz.codegen.pipeline import Pipeline
from pilz.darkwing.engine import DRAWS, Engine
from pilz.model.columns import Column
from pilz.model.training.split import Role, SplitSpec

_SPLIT_SALT = 2**40
"""Above every seed, so that who is held out says nothing of who is sampled."""


class SplitAssignment:
    """The columns `role`, `split_hash` and `draw`, for one model's `SplitSpec`."""

    def __init__(self, split: SplitSpec, engine: Engine, pipeline: Pipeline) -> None:
        self._split, self._engine, self._pipeline = split, engine, pipeline
        self.role, self.split_hash, self.draw = map(pipeline.alias, ("role", "split_hash", "draw"))
        self._identity, self._group = map(pipeline.alias, ("identity", "grouped"))

    def inputs(self, row_ids: Sequence[str]) -> list[Sql]:
        """Return what `add_to_pipeline` needs of the source."""
        split, dialect = self._split, self._engine.dialect
        identity = [self._engine.identifying(column) for column in split.identity_columns]
        inputs = {self._identity: self._engine.digest(identity or [*map(name, row_ids)])}
        if split.group:
            inputs[self._group] = _unless_null(self._engine, dialect.exact_text(name(split.group)))
        elif split.together:
            inputs[self._group] = together_digest(self._engine, split.together)
        return [named(value, alias) for alias, value in inputs.items()]

    def add_to_pipeline(self, label: str) -> None:
        """Add the steps that compute the three columns."""
        split, engine, identity = self._split, self._engine, name(self._identity)
        if split.identity == "content":
            # Identical rows must not be sampled as one block.
            last = exp.Ordered(this=name(label), nulls_first=False)
            occurrence = nodes.window(exp.RowNumber(), [identity.copy()], [last])
            identity = engine.digest([nodes.cast(identity, "DOUBLE"), occurrence])
        owner = identity.copy()
        if split.group or split.together:
            is_common = nodes.among(name(self._group), [*map(whole, split.common)])
            alone = nodes.any_of([nodes.is_null(name(self._group)), is_common])
            owner = case([(alone, owner)], name(self._group))
        draw, split_hash = (
            engine.mix(identity, split.seed),
            engine.mix(owner, split.seed + _SPLIT_SALT),
        )
        self._pipeline.extend("order", [named(draw, self.draw), named(split_hash, self.split_hash)])
        self._pipeline.extend("roles", [named(self._role(), self.role)])

    def _role(self) -> Sql:
        split, whens, reached = self._split, [], 0.0
        for role, share in ((Role.HOLDOUT, split.holdout), (Role.VALIDATION, split.validation)):
            if share:
                reached += share
                whens.append(
                    (nodes.below(name(self.split_hash), whole(int(reached * DRAWS))), whole(role))
                )
        return case(whens, whole(Role.FIT))

    def has(self, role: Role) -> Sql:
        """Test for the rows of this role."""
        return nodes.equal(name(self.role), whole(role))


def together_digest(engine: Engine, columns: Sequence[Column]) -> Sql:
    """Hash rows alike if they stay together. A row that names no entity gets NULL."""
    values = [engine.identifying(column) for column in columns]
    return engine.digest(values) if values[1:] else _unless_null(engine, values[0])


def _unless_null(engine: Engine, value: Sql) -> Sql:
    return case([(nodes.not_null(exp.Paren(this=value.copy())), engine.digest([value]))])
