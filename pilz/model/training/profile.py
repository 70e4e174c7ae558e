"""How the training rows were distributed, for telling later whether a batch differs."""

from typing import Self

from pydantic import model_validator

from pilz.model.base import Frozen, Level


class Distribution(Frozen):
    """Shares of the rows in each range between `cuts`, or in each of `levels` and then the
    other known levels; after those, the shares that are unseen and missing."""

    cuts: tuple[float, ...] = ()
    levels: tuple[Level, ...] = ()
    shares: tuple[float, ...]
    by_class: tuple[tuple[float, ...], ...] = ()
    """For a binary target: the shares among the other rows, and among the target rows."""

    @model_validator(mode="after")
    def _a_share_a_bin(self) -> Self:
        if len(self.shares) != len(self.cuts) + len(self.levels) + 3:
            raise ValueError("its shares do not fit its bins")
        return self

    def at_base_rate(self, rate: float) -> "Distribution":
        """The same bins, in a population with this share of target rows."""
        if not self.by_class:
            return self
        shares = (round((1 - rate) * a + rate * b, 6) for a, b in zip(*self.by_class, strict=True))
        return self.model_copy(update={"shares": tuple(shares)})

    @property
    def unseen_bin(self) -> int:
        """The bin of the levels that training did not know."""
        return len(self.shares) - 2

    @property
    def missing_bin(self) -> int:
        """The bin of the missing values."""
        return len(self.shares) - 1


class Profile(Frozen):
    """The distributions that `monitor` compares a batch with."""

    rows: float
    """The number of independent rows that the shares are worth."""
    columns: dict[str, Distribution]
    log_odds: tuple[Distribution, ...]
    """For each ensemble. Empty for a model from format 1 that reads a date."""
    timeless: tuple[Distribution, ...] = ()
    """The same for `Predictor.timeless`, where that differs."""
    mean_ranges: tuple[tuple[float, float], ...] = ()
    """For each ensemble: how low and how high the mean probability of one day, hour or period of
    the training rows went, as multiples of the base rate. Formats before 3 have none."""

    def at_base_rate(self, rate: float) -> "Profile":
        """The profile of a population with this share of target rows."""
        return Profile(
            rows=self.rows,
            mean_ranges=self.mean_ranges,
            columns={name: each.at_base_rate(rate) for name, each in self.columns.items()},
            log_odds=tuple(each.at_base_rate(rate) for each in self.log_odds),
            timeless=tuple(each.at_base_rate(rate) for each in self.timeless),
        )
