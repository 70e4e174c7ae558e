"""Recognise a model's training rows in a sample of any source, on any engine.

A row's fingerprint hashes the features that the model reads. The model lists some thousands of
them, so a copy, a slice or an export of its training rows finds more of them than chance explains.
A count sketch of the entities' scores does the same for rows whose features have changed since.
"""

import base64
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pilz.learn.sampler import Rows, spread
from pilz.model.base import Floats, Ints, Mask
from pilz.model.columns import Column
from pilz.model.predictor import Predictor, log_odds_by_fold
from pilz.model.training.sketch import Sketch
from pilz.model.training.timeline import SEEN_BY_ALL

Hashes = NDArray[np.uint64]

_FINGERPRINTS = 2**14
_FOLD_BITS = 4
_COUNTERS = 2**13
_COMPARED = 4 * _FINGERPRINTS
"""Rows on which the rates of a sketch are measured."""
_BEYOND_CHANCE = 4.0
"""Standard errors."""
_RARELY_ALIKE = 0.02


def sketch_of(
    predictor: Predictor,
    columns: Sequence[Column],
    entity: Sequence[Column],
    rows: Rows,
    held_out_by: Ints,
) -> Sketch:
    """From a sample of a source's labelled rows, each with the predictor that never saw it."""
    many = replace(rows, role=held_out_by).thinned(_COMPARED)
    prints, is_listed = fingerprints(columns, many), spread(many.label, _FINGERPRINTS)
    entries = prints << _FOLD_BITS | (many.role - SEEN_BY_ALL).astype(np.uint32)
    # Rows that share a split hash are copies. Those that share only a fingerprint look alike.
    every = pl.DataFrame({"print": prints, "hash": many.split_hash})
    listed = every.filter(is_listed).group_by("print").agg(low=pl.min("hash"), high=pl.max("hash"))
    found = every.join(listed, "print", "left", maintain_order="left")
    is_alike = ((found["low"] != found["hash"]) | (found["high"] != found["hash"])).fill_null(False)
    # A small sample may hold no two alike rows, where a large table of new rows will hold some.
    least = round(-math.expm1(-len(listed) * _chance_to_agree(columns, many)), 6)
    counters = _counters(predictor, entity, many.where(is_listed)) if entity else None
    return Sketch(
        fingerprints=_encoded(np.unique(entries[is_listed]).astype("<u4")),
        complete=bool(is_listed.all() and many.is_whole),
        found_rates=_by_class(found["low"].is_not_null().to_numpy(), many),
        chance_rates=tuple(max(rate, least) for rate in _by_class(is_alike.to_numpy(), many)),
        entity=tuple(entity),
        counters=""
        if counters is None
        else _encoded(np.rint(counters).clip(-127, 127).astype("i1")),
    )


@dataclass(frozen=True)
class Overlap:
    """How a sample of rows relates to those that a sketch was made of."""

    exists: bool
    known: Mask | None = None
    """Exactly which rows they are, where the sketch can tell."""
    held_out_by: Ints | None = None
    """For those rows, the predictor that never saw each."""
    confirms: bool | None = None
    """Whether fingerprints confirm the proposed assignment; None if only entities were found."""


def overlap_with(
    sketch: Sketch, predictor: Predictor, columns: Sequence[Column], rows: Rows, proposed: Ints
) -> Overlap:
    """`proposed` says for each row which predictor would not have seen it, had it been there."""
    entries = np.frombuffer(base64.b64decode(sketch.fingerprints), "<u4")
    prints = fingerprints(columns, rows)
    place = np.minimum(np.searchsorted(entries, prints << _FOLD_BITS), len(entries) - 1)
    is_found = entries[place] >> _FOLD_BITS == prints
    by_chance, if_all = (
        float(np.array(rates).take(rows.label, mode="clip").sum())
        for rates in (sketch.chance_rates, sketch.found_rates)
    )
    by_chance += len(rows) * len(entries) / 2 ** (32 - _FOLD_BITS)
    found, has_entities = int(is_found.sum()), _names_entities(sketch, rows)
    # Where most rows look alike, only an entity could show that these are other ones.
    has_copies = _exceeds(found, by_chance) or (not has_entities and found >= 0.99 * if_all > 0)

    def shares_entities(among: Rows) -> bool:
        return has_entities and _shares_entities(sketch, predictor, among)

    if not has_copies:
        return Overlap(shares_entities(rows))
    expected = prints << _FOLD_BITS | (proposed - SEEN_BY_ALL).astype(np.uint32)
    wrong = np.count_nonzero(is_found & ~np.isin(expected, entries))
    # A row that only looks like a listed one has an assignment of its own.
    confirms = not _exceeds(int(wrong), by_chance)
    is_exact = sketch.complete and max(sketch.chance_rates) < _RARELY_ALIKE
    if not is_exact or shares_entities(rows.where(~is_found)):
        return Overlap(True, confirms=confirms)
    listed = (entries[place] & 2**_FOLD_BITS - 1).astype(np.int64) + SEEN_BY_ALL
    return Overlap(True, is_found, listed, confirms)


def fingerprints(columns: Sequence[Column], rows: Rows) -> NDArray[np.uint32]:
    """28 bits for each row, the same whatever engine or type the values came through."""
    return (_hashes(columns, rows) >> np.uint64(32 + _FOLD_BITS)).astype(np.uint32)


def _hashes(columns: Sequence[Column], rows: Rows) -> Hashes:
    """Polars' own hash is not used, since it may change with its version."""
    hashes = np.zeros(len(rows), dtype=np.uint64)
    for column in columns:
        series = rows.values[column.name]
        if column.kind.is_text:
            places, levels = rows.ranked(column.name)
            codes = np.array([0, *(zlib.crc32(level.encode()) + 1 for level in levels.to_list())])
            bits = codes.astype(np.uint64)[places]
        else:
            values = series.fill_null(np.pi).to_numpy() + 0.0  # which makes -0.0 positive
            with np.errstate(over="ignore"):  # a fraction may have been rounded, or a float32
                coarse = (np.floor(values * 100 + 0.503) / 100).astype("f4")
            bits = np.where(values == np.floor(values), values, coarse).view("u8")
        hashes = _mixed(hashes + bits)
    return hashes


def _mixed(bits: Hashes) -> Hashes:
    """SplitMix64."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def _chance_to_agree(columns: Sequence[Column], rows: Rows) -> float:
    """That two rows are alike in all these columns, were those independent."""
    sizes = (np.bincount(rows.ranked(column.name).codes) for column in columns)
    return math.prod(
        float(each @ (each - 1)) / max(len(rows) * (len(rows) - 1), 1) for each in sizes
    )


def _exceeds(found: int, expected: float) -> bool:
    """Whether so many are beyond a count that averages `expected`, itself only an estimate."""
    return found > 1.1 * expected + _BEYOND_CHANCE * math.sqrt(expected) + 3 * (expected > 0.001)


def _names_entities(sketch: Sketch, rows: Rows) -> bool:
    return bool(sketch.entity) and all(column.name in rows.values for column in sketch.entity)


def _counters(predictor: Predictor, entity: Sequence[Column], rows: Rows) -> Floats:
    """Each entity adds the rank of its score to one counter, with a sign of its own."""
    hashes, first = np.unique(_hashes(entity, rows), return_index=True)
    values = {name: series.gather(first) for name, series in rows.values.items()}
    scores = log_odds_by_fold([predictor], values, np.zeros(len(first), dtype=np.int64))[:, -1]
    ranks = (pl.Series(scores).rank().to_numpy() - 0.5) / len(first) - 0.5
    signs = np.where(hashes >> np.uint64(63), 32.0, -32.0)
    place = (hashes % np.uint64(_COUNTERS)).astype(np.int64)
    return np.bincount(place, signs * ranks, _COUNTERS).astype(np.float64)


def _shares_entities(sketch: Sketch, predictor: Predictor, rows: Rows) -> bool:
    """An id that was merely used again, as a row number is, scores as any other would."""
    if not len(rows):
        return False
    then = np.frombuffer(base64.b64decode(sketch.counters), "i1")
    products = then * _counters(predictor, sketch.entity, rows.thinned(_COMPARED))
    return bool(products.sum() > _BEYOND_CHANCE * np.sqrt(np.square(products).sum()))


def _by_class(mask: Mask, rows: Rows) -> tuple[float, ...]:
    rates = np.bincount(rows.label, mask) / np.maximum(np.bincount(rows.label), 1)
    return tuple(rates.round(6).tolist())


def _encoded(numbers: NDArray[np.generic]) -> str:
    return base64.b64encode(numbers.tobytes()).decode()
