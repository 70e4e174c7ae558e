"""The `train` section of a job."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from pilz.settings.base import Section

SMALLEST_POOL = 100
FIRST_SAMPLE_ROWS, MOST_SAMPLE_ROWS = 4000, 32_000


class PointsScale(Section):
    """The scale of a scorecard, on which more points mean lower risk."""

    points: int = Field(default=600, ge=-10_000, le=10_000)
    """The score of a row with the odds below."""
    odds: float = Field(default=50, gt=0, lt=1e9)
    """So many other rows to one target row."""
    double: int = Field(default=20, ge=5, le=500)
    """The points that double those odds."""

    @property
    def factor(self) -> float:
        """Points for one unit of log-odds."""
        return self.double / math.log(2)

    @property
    def offset(self) -> float:
        """The score at even odds."""
        return self.points - self.factor * math.log(self.odds)


class Train(Section):
    """How trees are sampled and grown."""

    seed: int | None = Field(default=0, ge=0, lt=2**31)
    """One seed gives one model; null gives another on every run."""
    n_trees: int = Field(default=3000, ge=1, le=100_000)
    """Most trees a class. Training stops earlier once validation rows stop improving."""
    max_depth: int = Field(default=2, ge=1, le=8)
    """Most splits on a path."""
    learning_rate: float | None = Field(default=None, gt=0, le=1)
    """Shrinkage of each tree. Left out, it is small, or as large as few trees need."""
    max_eval_fit: int | None = Field(default=None, ge=10, le=1_000_000)
    """Most rows sampled of each side at a node. Left out, 4,000, and more as the signal fades."""
    min_eval_fit: int = Field(default=3, ge=1)
    """Fewest rows of each side that a split needs."""
    frac_eval_cat: float = Field(default=0.5, gt=0, lt=1)
    """Share of a sample in the count set, which judges the groups that the rest forms."""
    n_cat: int = Field(default=3, ge=2, le=8)
    """Most groups a feature in one split, besides missing."""
    n_dims: int = Field(default=3, ge=1, le=3)
    """Most features a split."""
    calcs_per_dim: int = Field(default=24, ge=1, le=10_000)
    """Most combinations tried of each size above one."""
    neutral_z: float = Field(default=1.0, ge=0, le=10)
    """Half-width of the neutral band, in standard errors."""
    pool_rows: int | None = Field(default=None, ge=0, le=50_000_000)
    """Most rows held in memory. Left out, about 500,000, by the table's shape. 0: no pool."""
    refills: int | None = Field(default=None, ge=0, le=1000)
    """Most scans that fetch more rows for thin nodes. Left out, fewer the larger the table."""
    max_sql_kb: Annotated[int, Field(ge=5)] | Literal["auto"] | None = "auto"
    """Most kilobytes of exported SQL. auto: 250 for two classes and 900 for more; null: any."""
    scorecard: bool | PointsScale = False
    """Learn an additive model with a few bins a feature, and whole points on a scale."""

    @field_validator("scorecard", mode="before")
    @classmethod
    def _as_scale(cls, given: object) -> object:
        """By itself, so that a fault in a scale is not also reported as no boolean."""
        return PointsScale.model_validate(given) if isinstance(given, dict) else given

    @property
    def scale(self) -> PointsScale | None:
        """Of the scorecard, if one is wanted."""
        return PointsScale() if self.scorecard is True else self.scorecard or None

    @property
    def sample_rows(self) -> int:
        """Most rows of each side in the first trees' samples."""
        return self.max_eval_fit or FIRST_SAMPLE_ROWS

    def sql_budget(self, n_classes: int) -> int | None:
        """In kilobytes."""
        usual = 15 if self.scorecard else 250 if n_classes == 2 else 900
        return usual if self.max_sql_kb == "auto" else self.max_sql_kb

    @property
    def is_readable(self) -> bool:
        """Whether so few trees are asked for that they must stay whole, to be read."""
        return self.n_trees <= 3

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if self.min_eval_fit > self.sample_rows:
            raise ValueError(
                f"min_eval_fit ({self.min_eval_fit}) is above max_eval_fit "
                f"({self.sample_rows}), so no node could split. Lower it"
            )
        if self.scorecard and self.n_trees < 30:
            raise ValueError(
                f"n_trees is {self.n_trees}, but a scorecard sums at least 30 small trees. Raise it"
            )
        if self.pool_rows and self.pool_rows < SMALLEST_POOL:
            raise ValueError(
                f"pool_rows is {self.pool_rows}. Use 0 for no pool, or at least {SMALLEST_POOL}"
            )
        return self
