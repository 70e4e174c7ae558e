"""Tell text that is about single people, which must not end up in a model or its SQL."""

import re

import polars as pl

_RARE_BELOW = 20
"""Rows. A value that more rows hold is a category, whatever it looks like."""
_SAMPLE = 2000
_EMAIL = r"[\w.+-]+@[\w-]+\.\w"
_PHONE = r"^\s*(?:\+|00|\(?0|\(?\d{2,4}[) .-])[\s().\-/x]*(?:\d[\s().\-/x]*){7,16}$"
_DATE = r"^\s*\d{1,4}[./-]\d\d?[./-]\d{1,4}"
_ACCOUNT = r"^\s*(?:[A-Z]{2}\d\d(?: ?[A-Z0-9]){11,30}|\d{1,3}(?:\.\d{1,3}){3})\s*$"
_WORD = r"\p{Lu}[\p{L}'\x{2019}.-]*"
_FULL_NAME = rf"^\s*{_WORD}(?:,? (?:\p{{Ll}}{{2,3}} )?{_WORD}){{1,3}}\s*$"
_STREET = r"(?i)^\s*\d+\w?,? +\p{L}+ +\p{L}+|(?:str\.|stra(?:ss|ß)e|weg|gata|straat) *\d+"
_PEOPLE = (
    "first|last|middle|full|given|family|maiden|nick|sur|fore|user|customer|client|contact|"
    "person|employee|patient|member|holder|cardholder|buyer|owner|applicant|borrower"
)
_PERSONAL_NAME = re.compile(
    rf"^name$|(^| )({_PEOPLE}) ?name$|(^| )(e ?mail|phone|telephone|mobile|tel|fax|ssn|iban|"
    r"passport|street|address|addr|(card|account|social security|licen[cs]e) (number|no))"
    r"( (number|no|nr|num|address|line))?( ?\d)?$"
)


def holds_email(values: pl.Series) -> bool:
    """Whether more than a stray few of the values, or of the rows, hold an address."""
    rows, levels = _spread(values), _spread(values.unique(maintain_order=True))
    return any(_share(each, _EMAIL) > 0.05 for each in (rows, levels))


def is_personal(name: str, values: pl.Series) -> bool:
    """Whether the column holds names, phone numbers, addresses or account numbers."""
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().lower()
    if values.dtype != pl.String:  # a count, such as of calls by phone, is small
        return bool(_PERSONAL_NAME.search(words)) and bool((values > 1e6).sum() > len(values) / 2)
    if _PERSONAL_NAME.search(words) and values.n_unique() > _RARE_BELOW:
        return True
    rare = _rare(values)
    numbers = rare.filter(~rare.str.contains(_DATE) | rare.str.contains(_ACCOUNT))
    has_numbers = _share(numbers, f"{_PHONE}|{_ACCOUNT}") * len(numbers) > 0.2 * len(rare)
    return has_numbers or max(_share(rare, _FULL_NAME), _share(rare, _STREET)) > 0.7


def is_free_text(values: pl.Series) -> bool:
    """Whether the column holds sentences that few rows share."""
    return _share(_rare(values, 0.2), r"(?:\S+\s+){4}\S") > 0.5


def _rare(values: pl.Series, least: float = 0.5) -> pl.Series:
    """Some of the values that few rows hold, if together they fill this share of the rows."""
    counts = values.unique_counts()
    is_rare = counts < _RARE_BELOW
    if is_rare.sum() <= _RARE_BELOW or counts.filter(is_rare).sum() < least * len(values):
        return values.clear()
    return _spread(values.unique(maintain_order=True).filter(is_rare))


def _spread(values: pl.Series) -> pl.Series:
    return values.gather_every(len(values) // _SAMPLE + 1)


def _share(values: pl.Series, pattern: str) -> float:
    return float(values.str.contains(pattern).sum()) / max(len(values), 1)
