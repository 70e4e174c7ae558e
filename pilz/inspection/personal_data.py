"""Tell text that is about single people, which must not end up in a model or its SQL."""

import re
from functools import cache
from importlib.resources import files

import polars as pl

from pilz.inspection.evidence import ENOUGH
from pilz.model.base import words_of

_SAMPLE = 2000
_MOST_WORDS = 4
_SOME, _MOST = 1 / 5, 0.7
_EMAIL = r"[\w.+-]+@[\w-]+\.\w"
_DATE = r"^\d{1,4}[./-]\d\d?[./-]\d{1,4}"
# A phone or tax number; one as it is dialled, or a card; an IBAN; an IPv6 or MAC address.
_NUMBER = "|".join(
    (
        r"^(?:\+\d|\(?\d{2,5}[) ./-])[\s().\-/x]*(?:\d[\s().\-/x]*){6,16}$",
        r"^0[1-9]\d{8,10}$|^[2-6]\d{14,15}$",
        r"^[A-Z]{2}\d\d(?: ?[A-Z0-9]){11,30}$",
        r"^(?i:[\da-f]{0,4}(?::[\da-f]{0,4}){3,7})$",
    )
)
_PLACE = (
    r"(?i)^\d{1,3}(?:\.\d{1,3}){3}$|(?:str\.|stra(?:ss|ß)e|weg|gata|straat) *\d+"
    r"|^\d+\w?,? .*\b(?:st|street|rd|road|ave|avenue|lane|ln|dr|drive|way|blvd|court|rue)\b"
)
"""An IP address or a street."""
_HOUSE = r"^\d+\w?,? +\p{L}+ +\p{L}+"
_NAME_SHAPE = r"^\p{Lu}[\p{L}'\x{2019}.-]*(?:,? [\p{L}'\x{2019}.-]+){0,2},? \p{Lu}[\p{L}'.-]*$"
_NAME_HEADER = re.compile(
    r"\b(f|l|first|last|middle|full|given|family|maiden|nick|sur|fore|user|customer|cust|"
    r"client|contact|person|employee|patient|member|\w*holder|buyer|owner|applicant|borrower|"
    r"billing|shipping|agent|manager) ?name(?: \w+)?$"
)
_CONTACT_HEADER = re.compile(
    r"^(name|mobile|cell|card|login)$|"
    r"\b(e ?mail|\w*phone|tel|telefon\w*|msisdn|fax|ssn|iban|ip|"
    r"passport|street|address|addr|(tax|national) id|"
    r"(mobile|cell|card|account|security|licen[cs]e) (no|nr|num|number))\b"
)


def holds_email(values: pl.Series) -> bool:
    """Whether more than a stray few of the values, or of the rows, hold an address."""
    rows, levels = _spread(values), _spread(values.unique(maintain_order=True))
    return any(_share(each, _EMAIL) > 1 / ENOUGH for each in (rows, levels))


def is_personal(name: str, values: pl.Series) -> bool:
    """Whether the column holds names, phone numbers, addresses or account numbers."""
    words = words_of(name)
    if values.dtype != pl.String:  # only its name tells a phone number from an amount
        return bool(_CONTACT_HEADER.search(words) and (values > 1e7).sum() > _MOST * len(values))
    counts = values.unique_counts()
    levels = _spread(values.unique(maintain_order=True)).str.strip_chars()
    if _are_known_names(levels) or (len(counts) > 2 and _NAME_HEADER.search(words)):
        return True
    if len(counts) <= ENOUGH:
        return False
    # "phone home" holds numbers to call, and "phone model" does not.
    is_contact = (contact := _CONTACT_HEADER.search(words)) and (
        contact.end() == len(words.rstrip(" 123")) or _share(levels, r"(?:\d\D?){7}") > _MOST
    )
    if is_contact:
        return True
    undated = levels.filter(~levels.str.contains(_DATE))
    if _share(undated, _NUMBER) * len(undated) > _SOME * len(levels):
        return True
    is_individual = counts.filter(2 * counts < ENOUGH).sum() > _MOST * len(values)
    shapes = (_PLACE, _NAME_SHAPE, _HOUSE) if is_individual else (_PLACE,)
    return any(_share(levels, shape) > _MOST for shape in shapes)


def _are_known_names(levels: pl.Series) -> bool:
    """Whether many values are a common given name or surname with more, or most are one alone."""
    given, surnames = _known_names()
    plain = levels.str.to_lowercase().str.normalize("NFD").str.replace_all(r"\p{M}", "")
    full = alone = 0
    for words in plain.filter(~plain.str.contains(r"\d")).str.extract_all(r"\p{L}+").to_list():
        if len(words) == 1:
            alone += words[0] in given or words[0] in surnames
        elif words and len(words) <= _MOST_WORDS:
            full += words[0] in given or words[-1] in given or words[-1] in surnames
    return full > max(len(levels) * _MOST / 2, 2) or alone > max(len(levels), ENOUGH) / 2


@cache
def _known_names() -> list[frozenset[str]]:
    """The file has a paragraph of given names, and one of surnames."""
    text = files("pilz.inspection").joinpath("common_names.txt").read_text(encoding="utf-8")
    return [frozenset(paragraph.split()) for paragraph in text.split("\n\n")]


def is_free_text(values: pl.Series) -> bool:
    """Whether a fifth of the rows, or more, hold sentences that few rows share."""
    counts = values.unique_counts()
    is_rare = counts < ENOUGH
    if is_rare.sum() <= ENOUGH or counts.filter(is_rare).sum() < _SOME * len(values):
        return False
    rare = _spread(values.unique(maintain_order=True).filter(is_rare))
    return _share(rare, r"(?:\S+\s+){4}\S") > 1 / 2


def _spread(values: pl.Series) -> pl.Series:
    return values.gather_every(len(values) // _SAMPLE + 1)


def _share(values: pl.Series, pattern: str) -> float:
    return float(values.str.contains(pattern).sum()) / max(len(values), 1)
