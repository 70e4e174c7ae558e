"""Which rows a booster fits, and which ones check it."""

from dataclasses import dataclass

from pilz.learn.sampler import Rows
from pilz.model.base import Mask
from pilz.model.training.split import Role, SplitSpec


@dataclass(frozen=True)
class Fold:
    """Fold 0 is the model itself. Each other one leaves out a share of the rows, or the future."""

    split: SplitSpec
    number: int
    hidden: frozenset[str] = frozenset()
    """Columns that it may not use, since they were chosen with the help of its test rows."""

    @classmethod
    def earliest(cls, split: SplitSpec) -> "Fold":
        """Return the fold on whose training rows no forward fold tests, or else the model."""
        return cls(split, int(bool(split.forward)))

    def training(self, rows: Rows) -> Mask:
        """The rows that grow its trees."""
        if self.number and (forward := self.split.forward):
            return forward.trains(self.number, forward.of(rows.values), rows.split_hash)
        is_final = self.split.is_final(rows.values, len(rows))
        training: Mask = (rows.role == Role.FIT) & is_final & ~self.validation(rows)
        return training

    def validation(self, rows: Rows) -> Mask:
        """The rows that stop and calibrate them."""
        split = self.split
        inside: Mask = rows.role == Role.VALIDATION
        if self.number and split.forward and split.group:
            inside = rows.held_out_by(split) == self.number
        elif self.number:
            in_fold = split.fold_of(rows.values, rows.split_hash) == self.number
            inside = (rows.role == Role.FIT) & in_fold
        return inside & split.is_final(rows.values, len(rows))
