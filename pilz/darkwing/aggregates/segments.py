"""The segments of `--by`: the values of a column or of SQL, or bands of them."""

from dataclasses import dataclass, replace
from itertools import pairwise

from pilz.codegen import nodes
from pilz.codegen.conditions import Scope
from pilz.codegen.nodes import Sql, name
from pilz.codegen.pipeline import Pipeline
from pilz.darkwing.sampling.pool import sample_of
from pilz.darkwing.sources.stated_time import with_stated_column
from pilz.darkwing.splits.table import LabelledTable
from pilz.errors import DataError
from pilz.learn.encoding.cuts import quantile_cuts
from pilz.model.columns import Kind
from pilz.model.conditions import Range
from pilz.model.words import Words
from pilz.settings.source import Source

MOST_SEGMENTS = 50
_MOST_FRACTIONS, _BANDS, _SAMPLE_ROWS = 12, 5, 20_000


@dataclass(frozen=True)
class Segmented:
    """A table, and each of its rows' segment as text."""

    table: LabelledTable
    value: Sql
    bands: tuple[str, ...] = ()
    """Their names, in order, if the values were banded."""


def segmented(table: LabelledTable, source: Source, by: str) -> Segmented:
    """A number or a date with many values is banded. Text with too many is refused."""
    engine, dialect = table.engine, table.engine.dialect
    relation, field = with_stated_column(
        engine, table.relation, source, by, "--by", "pilz_by", keeps_row_id=True
    )
    table, column, text = (
        replace(table, relation=relation),
        field.column(),
        dialect.exact_text(name(field.name)),
    )
    values = (
        Pipeline(relation.select).grouped([text.copy()], []).limit(MOST_SEGMENTS + 1, copy=False)
    )
    most = _MOST_FRACTIONS if field.kind is Kind.NUMBER else MOST_SEGMENTS
    if len(engine.scan(values)) <= most:
        return Segmented(table, text)
    if column.kind.is_text:
        raise DataError(
            f"--by {by} has over {MOST_SEGMENTS} values, the limit. Group them with SQL, as in "
            '--by "left(postcode, 1)".'
        )
    rows = sample_of(table.with_columns([column]), _SAMPLE_ROWS)
    ends = (None, *quantile_cuts(rows.values[column.name], rows.weight, column.kind, _BANDS), None)
    ranges = [Range(feature=column.name, low=low, high=high) for low, high in pairwise(ends)]
    bands = tuple(map(Words([column], (), rows.values).named, ranges))
    tests = map(Scope.of_source([column], dialect).predicate, ranges)
    return Segmented(table, nodes.case(zip(tests, map(dialect.string, bands), strict=True)), bands)
