"""An ensemble as arrays, and what can be computed from them for some rows."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from pilz.cores import idle_threads, in_parallel
from pilz.model.base import Floats, Values
from pilz.model.conditions import Predicate
from pilz.model.derived import Derived
from pilz.model.flat.coding import Coding, ValueCodes
from pilz.model.flat.program import Program, run
from pilz.model.trees import Effect, Split

Points = NDArray[np.int32]
Shares = Sequence[Sequence[tuple[int, int]]]
"""For each effect and then each split: the outputs that get its moves, each with a factor."""
_CHUNK = 50_000
_WORTH_A_THREAD = 10_000


class FlatEnsemble:
    """Effects come first in every list, then the splits, each before its branches."""

    def __init__(
        self, derived: Sequence[Derived], effects: Sequence[Effect], trees: Sequence[Split]
    ) -> None:
        self._derived = {feature.name: feature for feature in derived}
        self.effects = effects
        nodes = [node for tree in trees for node in _walk(tree, 0, 0)]
        self.splits = [split for split, _, _ in nodes]
        rules = [rule for split in self.splits for rule in split.left_when + split.right_when]
        tests: dict[Predicate, int] = {}
        numbers = [tests.setdefault(p, len(tests)) for rule in rules for p in rule]
        by_feature: dict[str, list[Predicate]] = {e.feature: [] for e in self.effects}
        for predicate in (*tests, *(p for effect in self.effects for p in effect.predicates())):
            by_feature.setdefault(predicate.feature, []).append(predicate)
        self._codings = {name: Coding.of(each) for name, each in by_feature.items()}
        self._lines = lines = {name: line for line, name in enumerate(by_feature)}
        self._tables = [self._table(effect) for effect in self.effects]
        self._program = Program.of(
            effects=[
                (lines[e.feature], t) for e, t in zip(self.effects, self._tables, strict=True)
            ],
            tests=[(lines[p.feature], self._codings[p.feature].passing(p)) for p in tests],
            rule_tests=numbers,
            rule_sizes=[len(rule) for rule in rules],
            splits=[
                (source, depth, len(split.left_when), len(split.right_when), *split.moves)
                for split, source, depth in nodes
            ],
        )
        self.baseline = sum(effect.mean for effect in effects) + sum(tree.mean for tree in trees)
        self._total = _flat_shares([[(0, 1)]] * (len(self.effects) + len(self.splits)))

    def _table(self, effect: Effect) -> Points:
        coding = self._codings[effect.feature]
        table = np.full(coding.size, effect.otherwise - effect.mean, dtype=np.int32)
        for predicate, points in reversed(effect.cases):
            table[coding.passing(predicate)] = points - effect.mean
        return table

    def _codes(self, values: Values) -> ValueCodes:
        codes = np.empty((len(self._codings), _size(values)), dtype=np.uint32)
        for line, (name, coding) in zip(codes, self._codings.items(), strict=True):
            derived = self._derived.get(name)
            coding.write(derived.compute(values) if derived else values[name], line)
        return codes

    def points(self, values: Values) -> Points:
        """Return each row's total."""
        total: Points = self._moves(values, self._total, 1)[0] + np.int32(self.baseline)
        return total

    def shared_moves(self, values: Values, shares: Shares, outputs: int) -> Points:
        """Sum each row's shares of the moves away from the mean, for each output."""
        return self._moves(values, _flat_shares(shares), outputs)

    def _moves(self, values: Values, shares: tuple[Points, Points], outputs: int) -> Points:
        def of(values: Values) -> Points:
            moved = np.zeros((outputs, _size(values)), dtype=np.int32)
            run(self._codes(values), *self._program, *shares, moved, np.empty(0), np.empty((0, 3)))
            return moved

        if (size := _size(values)) < _WORTH_A_THREAD:
            return of(values)
        step = min(_CHUNK, -(-size // idle_threads()))
        chunks = [{n: s.slice(at, step) for n, s in values.items()} for at in range(0, size, step)]
        return np.hstack(in_parallel(of, chunks))

    def branch_weights(self, values: Values, weight: Floats) -> list[tuple[Points, Floats]]:
        """Return the moves that each effect and split can make, and the weight that makes each."""
        codes, branch_weights = self._codes(values), np.zeros((len(self.splits), 3))
        moved = np.zeros((1, len(weight)), dtype=np.int32)
        run(codes, *self._program, *self._total, moved, weight.astype(np.float64), branch_weights)
        by_code = [
            (
                table,
                np.bincount(codes[self._lines[effect.feature]], weight, len(table)).astype(float),
            )
            for effect, table in zip(self.effects, self._tables, strict=True)
        ]
        return [*by_code, *zip(self._program.splits[:, 4:], branch_weights, strict=True)]


def _size(values: Values) -> int:
    return len(next(iter(values.values()), ()))


def _walk(split: Split, source: int, depth: int) -> Iterator[tuple[Split, int, int]]:
    """Yield each split with the mask of its rows, as `program.run` numbers them, and its depth."""
    yield split, source, depth
    for branch, child in enumerate(split.children):
        if not isinstance(child, int):
            yield from _walk(child, 1 + 3 * depth + branch, depth + 1)


def _flat_shares(shares: Shares) -> tuple[Points, Points]:
    starts = np.cumsum([0, *map(len, shares)], dtype=np.int32)
    return starts, np.array([s for each in shares for s in each], dtype=np.int32).reshape(-1, 2)
