"""A query as named steps, each of which reads the one before."""

import re
from collections.abc import Iterable, Sequence

from sqlglot import exp

from pilz.codegen.nodes import Sql, named, qualified, whole
from pilz.model.base import free_name

_LONGEST_ALIAS = 48  # bytes; PostgreSQL cuts a name at 63


Select = exp.Select
"""A query, which the workflows pass on without looking inside."""
Value = Sql
"""The same, of a value for each row."""


class Pipeline:
    """No name made here can meet one of the source's.

    The first step to read the source names each column that it takes, and qualifies it. Later
    steps see only aliases from `alias`. No step is called as anything in the source's SQL is.
    """

    def __init__(self, source: exp.Select, note: str = "") -> None:
        self._steps: list[exp.CTE] = []
        self._taken: set[str] = set()
        self._step_names = {
            word.lower()
            for node in source.find_all(exp.Identifier, exp.Var)
            for word in re.findall(r"(?i)pilz_\w+", node.name)
        }
        self.add_select("source", source.copy(), note)

    def alias(self, wanted: str) -> str:
        """An unused column name close to `wanted`, and plain enough for any engine."""
        plain = re.sub(r"\W+", "_", wanted).strip("_") or "column"
        plain = plain.encode()[:_LONGEST_ALIAS].decode(errors="ignore")
        return free_name(f"_{plain}" if plain[0].isdigit() else plain, self._taken)

    @property
    def last(self) -> str:
        """The name of the last step."""
        return self._steps[-1].alias

    def select(self, columns: Sequence[Sql], where: Sql | None = None) -> exp.Select:
        """A SELECT from the last step."""
        if len(self._steps) == 1:
            for value in (*columns, *([where] if where else [])):
                assert not value.is_star, "the source's own names would reach a later step"
                qualified(value, self._steps[0].alias)
        last = exp.Table(this=exp.to_identifier(self.last))
        select = exp.Select(expressions=list(columns), from_=exp.From(this=last))
        return select if where is None else select.where(where, copy=False)

    def add(self, title: str, columns: Sequence[Sql], note: str = "") -> None:
        """Add a step of these columns, over the last step."""
        self.add_select(title, self.select(columns), note)

    def extend(self, title: str, columns: Sequence[Sql], note: str = "") -> None:
        """Add columns to those of the last step."""
        if columns:
            self.add(title, [exp.Star(), *columns], note)

    def add_select(self, title: str, select: exp.Select, note: str = "") -> None:
        """Add a step that the caller has built from `select`."""
        alias = exp.to_identifier(free_name(f"pilz_{title}", self._step_names))
        step = exp.CTE(this=select, alias=exp.TableAlias(this=alias))
        step.meta["note"] = note
        self._steps.append(step)

    def keep(self, title: str, condition: Sql) -> None:
        """Keep only the rows that meet the condition."""
        self.add_select(title, self.select([exp.Star()], condition))

    def reserve(self, names: Iterable[str]) -> None:
        """Keep `alias` from giving these names."""
        self._taken.update(each.lower() for each in names)

    def compute_once(self) -> None:
        """Keep an engine from pasting the last step's columns into each of their uses."""
        self._steps[-1].meta["fenced"] = True

    def stop_filters(self) -> None:
        """Keep a later condition above the last step, whose columns it would compute again."""
        self._steps[-1].meta["stops_filters"] = True

    def read_afresh(self) -> None:
        """Keep an engine from storing a step's rows because two queries read them."""
        for step in self._steps:
            step.meta["afresh"] = True

    def grouped(self, keys: Sequence[Sql], totals: Sequence[Sql]) -> exp.Select:
        """The finished query: the keys, then totals over the rows that share them."""
        columns = [named(key, self.alias("key")) for key in keys]
        columns += [named(total, self.alias("total")) for total in totals]
        places = [whole(place) for place in range(1, len(keys) + 1)]
        return self.finish(self.select(columns).group_by(*places, copy=False))

    def finish(self, select: exp.Select) -> exp.Select:
        """The final SELECT, with all steps before it."""
        select.set("with_", exp.With(expressions=self._steps))
        return select
