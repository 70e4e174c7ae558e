"""Which rows a booster fits, and which ones check it."""

from dataclasses import dataclass

from pilz.learn.sampler import Rows
from pilz.model.base import Mask
from pilz.model.training.split import Role, SplitSpec


@dataclass(frozen=True)
class Fold:
    """Fold 0 is the model itself. Each other one leaves out a share of the fit rows."""

    split: SplitSpec
    number: int

    def training(self, rows: Rows) -> Mask:
        """The rows that grow its trees."""
        training: Mask = (rows.role == Role.FIT) & ~self.validation(rows)
        return training

    def validation(self, rows: Rows) -> Mask:
        """The rows that stop and calibrate them."""
        validation: Mask = rows.role == Role.VALIDATION
        if self.number:
            validation = (rows.role == Role.FIT) & (
                self.split.fold_of(rows.split_hash) == self.number
            )
        return validation
