"""Which rows a booster fits, and which ones check it."""

from dataclasses import dataclass

from pilz.learn.protocol import Rows
from pilz.model.conditions import Mask
from pilz.model.roles import Role


@dataclass(frozen=True)
class Fold:
    """Fold 0 is the model itself. Fold k of `count` leaves out one share of the fit rows."""

    number: int = 0
    count: int = 0

    def fitted(self, rows: Rows) -> Mask:
        fitted: Mask = (rows.role == Role.FIT) & ~self.checked(rows)
        return fitted

    def checked(self, rows: Rows) -> Mask:
        checked: Mask = rows.role == Role.VALIDATION
        if self.number:
            checked = (rows.role == Role.FIT) & (rows.lot % self.count == self.number - 1)
        return checked
