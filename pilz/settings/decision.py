"""The `decision` section of a job: which rows to flag."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from pilz.settings.base import Section


class Cost(Section):
    """What each kind of mistake costs."""

    false_positive: float | str
    """The cost of flagging a row in vain: a number, or SQL over the row."""
    false_negative: float | str
    """The cost of missing a target row: a number, or SQL over the row."""
    unit: str | None = Field(default=None, max_length=20)
    """What the costs are counted in, such as EUR, for the report."""

    @field_validator("false_positive", "false_negative", mode="before")
    @classmethod
    def _number_or_sql(cls, value: Any) -> Any:
        if isinstance(value, bool) or not isinstance(value, int | float | str):
            raise ValueError("give a number, or SQL such as 3 * monthly_price")
        try:
            number = float(value)
        except ValueError:
            return value
        if not 0 < number < 1e300:
            raise ValueError(f"a cost must be a number above 0, not {value}")
        return number

    @property
    def fixed(self) -> tuple[float, float] | None:
        """The two costs, if they are the same for every row."""
        if isinstance(self.false_positive, str) or isinstance(self.false_negative, str):
            return None
        return self.false_positive, self.false_negative


class Decision(Section):
    """Which rows to flag."""

    cost: Cost | None = None
    """Flag a row where that is expected to save money."""
    capacity: int | None = Field(default=None, ge=1)
    """Flag at most this many rows of a batch."""
    batch_size: int | None = Field(default=None, ge=1)
    """Rows in a batch, for quoting what to expect. Left out, the scoring source's."""
    min_precision: float | None = Field(default=None, gt=0, le=1)
    """Flag as many rows as keep at least this share of them right."""
    min_recall: float | None = Field(default=None, gt=0, le=1)
    """Flag as few rows as catch at least this share of the target rows."""
    threshold: float | None = None
    """Flag from this probability on, or from this expected amount."""

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        floors = self.min_precision or self.min_recall
        rules = [rule for rule in (self.cost, floors, self.threshold) if rule is not None]
        if len(rules) > 1:
            raise ValueError(
                "give only one of `cost`, `threshold`, or `min_precision` and `min_recall`, "
                "since each sets the threshold"
            )
        if not rules and self.capacity is None:
            raise ValueError(
                "give `cost`, `capacity`, `min_precision`, `min_recall` or `threshold`"
            )
        return self

    @property
    def costs_by_row(self) -> bool:
        """Whether a cost is SQL, so that no one threshold serves all rows."""
        return self.cost is not None and self.cost.fixed is None
