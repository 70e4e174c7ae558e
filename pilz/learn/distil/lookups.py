"""What each key of a target encoding is worth, for the bytes that listing it takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pilz.learn.distil.sizes import key_sizes
from pilz.learn.encoding.target_encoding import GRADE_ZERO, NO_FOLD, TargetEncoding
from pilz.learn.kernels import Codes
from pilz.learn.tree.histogram import CODES
from pilz.learn.tree.node import FlatTree, Places
from pilz.model.base import Floats, Ints, Mask
from pilz.model.trees import POINTS_PER_LOG_ODDS


@dataclass(frozen=True)
class PricedKeys:
    """A target encoding, as a student sees it."""

    feature: int
    encoding: TargetEncoding
    positions: Ints
    """Of the sampled rows' keys."""
    sizes: Floats
    worth: Floats
    """For each key, the squared error that each of its bytes saves."""

    @classmethod
    def of(
        cls, feature: int, encoding: TargetEncoding, positions: Ints, hessian: Floats, moves: Floats
    ) -> "PricedKeys":
        """Price each key by its `hessian` in training, and the `squared_moves` of its grade."""
        grades, sizes = encoding.grades[:, NO_FOLD], key_sizes(encoding)
        worth = hessian[: len(grades)] * moves[grades + GRADE_ZERO] / sizes
        return cls(feature, encoding, positions, sizes, worth)

    def only(self, is_kept: Mask) -> TargetEncoding:
        """With grade 0 for all other keys."""
        return replace(self.encoding, grades=self.encoding.grades * is_kept[:, None])


def squared_moves(
    feature: int,
    codes: Codes,
    weight: Floats,
    effect: Ints,
    trees: Sequence[tuple[FlatTree, Places]],
) -> Floats:
    """For each grade, the mean square of what its rows would lose if they had grade 0."""
    grades, unlisted, every = codes[:, feature], codes.copy(), np.arange(len(codes), dtype=np.int32)
    unlisted[:, feature] = GRADE_ZERO
    moves = effect[grades] - effect[GRADE_ZERO]
    for tree, places in trees:
        if feature in tree.features:
            moves += tree.points[places] - tree.points[tree.places(unlisted, every)]
    squares = np.bincount(grades, weight * (moves / POINTS_PER_LOG_ODDS) ** 2, CODES)
    return squares / np.maximum(np.bincount(grades, weight, CODES), 1e-300)
