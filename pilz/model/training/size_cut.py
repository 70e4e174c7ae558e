"""What it cost to fit a model into `train.max_sql_kb`."""

from pilz.model.base import Frozen


class SizeCut(Frozen):
    """Figures on the validation rows, each before the cut and then after it."""

    budget_kb: int
    uncut_kb: int
    """About the size that the SQL would have had."""
    log_loss: tuple[float, float]
    average_precision: tuple[float, float]
    """The mean over the classes. An amount has its deviance, and the share explained, in these."""
