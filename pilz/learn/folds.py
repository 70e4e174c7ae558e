"""Which rows a booster fits, and which ones check it."""

from dataclasses import dataclass

from pilz.learn.sampler import Rows
from pilz.model.base import Mask
from pilz.model.training.split import Role


@dataclass(frozen=True)
class Fold:
    """Fold 0 is the model itself. Fold k of `count` leaves out one share of the fit rows."""

    number: int = 0
    count: int = 0

    def training(self, rows: Rows) -> Mask:
        training: Mask = (rows.role == Role.FIT) & ~self.validation(rows)
        return training

    def validation(self, rows: Rows) -> Mask:
        validation: Mask = rows.role == Role.VALIDATION
        if self.number:
            validation = (rows.role == Role.FIT) & (rows.split_hash % self.count == self.number - 1)
        return validation
