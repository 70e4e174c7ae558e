"""Tell text that is about single people, which must not end up in a model or its SQL."""

import re

import polars as pl

from pilz.model.base import words_of

_RARE_BELOW = 20
_MOST_CATEGORIES = 60
"""A column with no more levels is a category, whatever they look like."""
_SAMPLE = 2000
_EMAIL = r"[\w.+-]+@[\w-]+\.\w"
_DATE = r"^\s*\d{1,4}[./-]\d\d?[./-]\d{1,4}"
_NUMBER = "|".join(
    rf"^\s*(?:{pattern})\s*$"
    for pattern in (
        r"(?:\+\d|\(?\d{2,5}[) ./-])[\s().\-/x]*(?:\d[\s().\-/x]*){6,16}",  # a phone or tax number
        r"[2-6]\d{14,15}",  # a card
        r"[A-Z]{2}\d\d(?: ?[A-Z0-9]){11,30}",  # an IBAN
        r"(?i:[\da-f]{0,4}(?::[\da-f]{0,4}){3,7})",  # an IPv6 or MAC address
    )
)
_IP = r"^\s*\d{1,3}(?:\.\d{1,3}){3}\s*$"
_WORD = r"\p{Lu}[\p{L}'\x{2019}.-]*"
_FULL_NAME = rf"^\s*{_WORD}(?:,? (?:\p{{Ll}}{{2,3}} )?{_WORD}){{1,3}}\s*$"
_STREET = (
    r"(?i)^\s*\d+\w?,? .*\b(?:st|street|rd|road|ave|avenue|lane|ln|dr|drive|way|blvd|court|rue)\b"
    r"|(?:str\.|stra(?:ss|ß)e|weg|gata|straat) *\d+"
)
_PEOPLE = (
    "f|l|first|last|middle|full|given|family|maiden|nick|sur|fore|user|customer|cust|client|contact|"
    "person|employee|patient|member|holder|cardholder|buyer|owner|applicant|borrower|billing|shipping"
)
_PERSONAL_HEADER = re.compile(
    rf"^(name|mobile|cell|card|login)$|(^| )({_PEOPLE}) ?name$|(^| )(e ?mail|phone|telephone|tel|"
    r"msisdn|fax|ssn|iban|ip|passport|street|address|addr|(tax|national) id|"
    r"(mobile|cell|card|account|social security|licen[cs]e) (number|no))"
    r"( (number|no|nr|num|address|line))?( ?\d)?$"
)
_THING_HEADER = re.compile(
    r"\b(title|job|occupation|merchant|vendor|supplier|company|employer|brand|product|item|sku|part|"
    r"model|version|store|shop|branch|city|town|county|region|country|category|type|code|campaign)\b"
)


def holds_email(values: pl.Series) -> bool:
    """Whether more than a stray few of the values, or of the rows, hold an address."""
    rows, levels = _spread(values), _spread(values.unique(maintain_order=True))
    return any(_share(each, _EMAIL) > 0.05 for each in (rows, levels))


def is_personal(name: str, values: pl.Series) -> bool:
    """Whether the column holds names, phone numbers, addresses or account numbers."""
    words = words_of(name)
    is_named = bool(_PERSONAL_HEADER.search(words))
    if values.dtype != pl.String:  # a count or an amount is often small, and a phone number never
        return is_named and bool((values > 1e7).sum() > 0.9 * len(values))
    levels = values.unique(maintain_order=True)
    if is_named or len(levels) <= _MOST_CATEGORIES:
        return is_named and len(levels) > _RARE_BELOW
    if _THING_HEADER.search(words):
        return False
    some = _spread(levels)
    numbers = _share(some.filter(~some.str.contains(_DATE)), _NUMBER) * (1 - _share(some, _DATE))
    return numbers > 0.2 or max(_share(some, each) for each in (_FULL_NAME, _STREET, _IP)) > 0.7


def holds_streets(values: pl.Series) -> bool:
    """Whether most values are a house number and a street, whatever the column is called."""
    return _share(_spread(values), rf"{_STREET}|^\d+\w?,? +\p{{L}}+ +\p{{L}}+") > 0.7


def is_free_text(values: pl.Series) -> bool:
    """Whether a fifth of the rows, or more, hold sentences that few rows share."""
    counts = values.unique_counts()
    is_rare = counts < _RARE_BELOW
    if is_rare.sum() <= _RARE_BELOW or counts.filter(is_rare).sum() < 0.2 * len(values):
        return False
    rare = _spread(values.unique(maintain_order=True).filter(is_rare))
    return _share(rare, r"(?:\S+\s+){4}\S") > 0.5


def _spread(values: pl.Series) -> pl.Series:
    return values.gather_every(len(values) // _SAMPLE + 1)


def _share(values: pl.Series, pattern: str) -> float:
    return float(values.str.contains(pattern).sum()) / max(len(values), 1)
