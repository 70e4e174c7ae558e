"""Deal rows into fit, validation and holdout, and put them in a random order, in SQL."""

from collections.abc import Sequence

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.nodes import Sql, case, name, named, whole
from pilz.codegen.steps import Steps
from pilz.codegen.values import literal, read
from pilz.darkwing.engine import DRAWS, Engine
from pilz.model.columns import Column
from pilz.model.roles import Role, Roles

_LOT_SALT = 2**40
"""Above every seed, so that who is held out says nothing of who is sampled."""


class Dealing:
    """The columns `role`, `lot` and `draw`, for one model's `Roles`."""

    def __init__(self, roles: Roles, engine: Engine, steps: Steps) -> None:
        self._roles, self._engine, self._steps = roles, engine, steps
        self.role, self.lot, self.draw = map(steps.alias, ("role", "lot", "draw"))
        self._identity, self._group, self._late = map(steps.alias, ("identity", "grouped", "late"))

    def inputs(self, row_ids: Sequence[str]) -> list[Sql]:
        """What `add_steps` needs of the source."""
        roles, dialect = self._roles, self._engine.dialect
        identity = [self._engine.identifying(column) for column in roles.identity_columns]
        inputs = {self._identity: self._engine.digest(identity or [*map(name, row_ids)])}
        if roles.group:
            inputs[self._group] = _unless_null(self._engine, dialect.exact_text(name(roles.group)))
        elif roles.together:
            inputs[self._group] = together_digest(self._engine, roles.together)
        if roles.time and roles.cutoff is not None:
            cutoff = literal(roles.cutoff, roles.time.kind, dialect)
            inputs[self._late] = nodes.one_if(nodes.at_least(read(roles.time, dialect), cutoff))
        return [named(value, alias) for alias, value in inputs.items()]

    def add_steps(self, label: str) -> None:
        roles, engine, identity = self._roles, self._engine, name(self._identity)
        if roles.identity == "content":
            # Identical rows must not be sampled as one block.
            last = exp.Ordered(this=name(label), nulls_first=False)
            occurrence = nodes.window(exp.RowNumber(), [identity.copy()], [last])
            identity = engine.digest([nodes.cast(identity, "DOUBLE"), occurrence])
        owner = identity.copy()
        if roles.group or roles.together:
            is_common = nodes.among(name(self._group), [*map(whole, roles.common)])
            alone = nodes.any_of([nodes.is_null(name(self._group)), is_common])
            owner = case([(alone, owner)], name(self._group))
        draw, lot = engine.mix(identity, roles.seed), engine.mix(owner, roles.seed + _LOT_SALT)
        self._steps.extend("order", [named(draw, self.draw), named(lot, self.lot)])
        self._steps.extend("roles", [named(self._role(), self.role)])

    def _role(self) -> Sql:
        """NULL for a late row whose group began earlier: neither side may have it."""
        roles = self._roles
        whens = []
        if roles.time:
            late: Sql = whole(Role.HOLDOUT)
            if roles.group:
                earliest = nodes.window(exp.Min(this=name(self._late)), [name(self.lot)])
                late = case([(nodes.equal(earliest, whole(1)), late)])
            whens.append((nodes.equal(name(self._late), whole(1)), late))
        reached = 0.0
        for role, share in ((Role.HOLDOUT, roles.holdout), (Role.VALIDATION, roles.validation)):
            if share:
                reached += share
                whens.append(
                    (nodes.below(name(self.lot), whole(int(reached * DRAWS))), whole(role))
                )
        return case(whens, whole(Role.FIT))

    def has(self, role: Role) -> Sql:
        return nodes.equal(name(self.role), whole(role))


def together_digest(engine: Engine, columns: Sequence[Column]) -> Sql:
    """The same for rows that stay together; NULL for a row that names no entity."""
    values = [engine.identifying(column) for column in columns]
    return engine.digest(values) if values[1:] else _unless_null(engine, values[0])


def _unless_null(engine: Engine, value: Sql) -> Sql:
    return case([(nodes.not_null(exp.Paren(this=value.copy())), engine.digest([value]))])
