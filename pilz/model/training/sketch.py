"""What a model keeps in order to recognise rows that it has seen. It holds no value of a row."""

from pilz.model.base import Frozen
from pilz.model.columns import Column


class Sketch(Frozen):
    """Hashes of some rows, and how often other rows match them by chance."""

    fingerprints: str
    """Base64 of 32-bit numbers: 28 bits hash a row's features, and 4 say who never saw it."""
    complete: bool
    """Whether every labelled row of the source is among them."""
    found_rates: tuple[float, ...]
    """By class: the share of the source's rows whose fingerprint is listed."""
    chance_rates: tuple[float, ...]
    """By class: the share of other rows whose fingerprint is listed, as they merely look alike."""
    entity: tuple[Column, ...] = ()
    """The columns that name a row's owner, such as a customer."""
    counters: str = ""
    """Base64 of a count sketch of the entities' scores, which outlasts a change of features."""
