"""How a model was made, for its model card."""

from pydantic import JsonValue

from pilz.model.base import Frozen


class Record(Frozen):
    """It is no part of the model's id, since other settings may well give the same model."""

    version: str
    """Of the Pilz that trained it."""
    settings: dict[str, JsonValue]
    """Those that the job changed from their defaults, by their keys."""
    role_rows: tuple[int, int, int]
    """The table's fit, validation and holdout rows."""
    is_estimate: bool
    """Whether those come from a sample."""
    before_cutoff: tuple[str, ...] = ()
    """The related tables whose events at the cutoff the job leaves out."""
