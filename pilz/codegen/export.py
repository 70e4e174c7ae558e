"""The scoring query as a text to keep: a SELECT, a view or a dbt model that fits its engine."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlglot import exp
from sqlglot.errors import UnsupportedError

from pilz.codegen import nodes
from pilz.codegen.dialects import DIALECTS, Dialect
from pilz.codegen.layout import render
from pilz.codegen.limits import check_limits, inlining_note
from pilz.codegen.scoring import Scoring, scoring_select
from pilz.errors import JobError, did_you_mean
from pilz.model.model import StoredModel
from pilz.model.training.split import Role
from pilz.version import __version__

FORMATS = ("select", "view", "dbt", "csv")
_ROOM_FOR_HEADER = 2000
_A_RELATED_FEATURE = 700
"""Bytes, which is more than the SQL of one takes on average."""


@dataclass(frozen=True)
class Form:
    """The kind of text to write, and whether it must fit the engine's limits."""

    format: str = "select"
    view: exp.Table | None = None
    references: Sequence[str] = ()
    """For dbt: the models for which the scoring's source has `referred_rows`."""
    within_limits: bool = True

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            hint = did_you_mean(self.format, FORMATS, "formats")
            raise JobError(f"Unknown format {self.format!r}. {hint}")


def exported(scoring: Scoring, dialect: Dialect, form: Form) -> str:
    """The scoring query as text, under a header that says what the model is."""
    select = scoring_select(replace(scoring, readable=True), dialect)
    if form.format != "select":  # a view has no order
        select.set("order", None)
    limits = dialect.limits
    if form.format == "view" and limits.view_bytes:
        limits = replace(limits, bytes=limits.view_bytes)
    try:
        body = render(select, dialect)
        if len(body.encode()) + _ROOM_FOR_HEADER > (limits.bytes or math.inf):
            body = render(select, dialect, indent="")
    except UnsupportedError as error:
        raise JobError(f"The model cannot be written for {dialect.name}: {error}.") from None
    body += f"\n{dialect.suffix}" if dialect.suffix else ""
    if form.format == "view" and form.view:
        body = f"{dialect.view_head(form.view)}\n{body}"
    text = f"{_header(scoring, dialect)}{inlining_note(select, dialect)}{body}\n"
    if form.within_limits:
        check_limits(select, text, dialect, limits)
    return _for_dbt(text, form.references, scoring.model.id) if form.format == "dbt" else text


def plain_size(model: StoredModel) -> int:
    """The bytes of the DuckDB export without reasons, less the job's own SQL."""
    scoring = Scoring(model, nodes.select_from(exp.table_("t")))
    text = exported(scoring, DIALECTS["duckdb"], Form(within_limits=False))
    return len(text.encode()) + _A_RELATED_FEATURE * len(model.related_inputs.names)


def features_text(rows: exp.Select, columns: Sequence[str], dialect: Dialect) -> str:
    """A SELECT of just these columns of the rows."""
    return render(
        nodes.select_from(rows.subquery("pilz_features"), [*map(nodes.name, columns)]), dialect
    )


def referred_rows(number: int, model_id: str) -> exp.Table:
    """Stands for a dbt model. Its name holds the model's id, so no text in the model is like it."""
    return exp.table_(f"pilz_dbt_{model_id}_{number}")


def _for_dbt(text: str, references: Sequence[str], model_id: str) -> str:
    def call(found: re.Match[str]) -> str:
        parts = [json.dumps(part) for part in references[int(found[1])].split(".", 1)]
        return f"{{{{ {'source' if parts[1:] else 'ref'}({', '.join(parts)}) }}}}"

    # A brace in a level or a name must not open a Jinja tag.
    return re.sub(rf"pilz_dbt_{model_id}_(\d+)", call, text.replace("{", '{{ "{" }}'))


def _header(scoring: Scoring, dialect: Dialect) -> str:
    """Comment lines that say what the model is."""
    model = scoring.model
    target, training, column = model.target, model.training, _inert(model.target.column)
    lines = [
        f"Pilz model {model.id}, for {dialect.name}. Written by pilz {__version__}.",
        f"Trained on {training.role_rows[Role.FIT]:,} rows: {training.trees:,} trees, "
        f"{training.leaves:,} leaves, {len(model.inputs):,} columns.",
    ]
    if model.question:
        lines.append(f"The question: {_inert(model.question.sentence)}")
    if model.amount:
        lines.append(f"expected: the mean of {column}, learned by {model.amount.loss_name}.")
        lines += (
            [f"low and high: they hold {scoring.range:.0%} of the outcomes."]
            if scoring.range
            else []
        )
    elif target.has_one_score:
        lines += [
            f"probability: the chance that {column} is {_inert(target.classes[1])}. "
            f"The base rate is {target.base_rates[1]:.4%}.",
            "score: the same from -1 to 1, with 0 at the base rate.",
        ]
    else:
        classes = ", ".join(map(_inert, target.classes))
        lines.append(f"Gives the probability of each class of {column}: {classes}.")
    if scale := model.scale:
        lines.append(
            f"points: {scale.points} at odds of {scale.odds:g} to 1 against, and {scale.double} "
            "more for each doubling."
        )
    if flagging := scoring.flagging:
        rules = [
            "the expected saving is above 0" if flagging.by_saving else "",
            f"{target.score_columns[0]} is {flagging.threshold:.6g} or more"
            if flagging.threshold is not None
            else "",
            f"rank is {flagging.capacity:,} or better" if flagging.capacity else "",
        ]
        lines.append(f"flagged: where {' and '.join(filter(None, rules))}.")
    return "".join(f"-- {line}\n" for line in (*lines, dialect.advice) if line)


def _inert(text: str) -> str:
    """Quoted, and with nothing that could end a comment or start a template."""
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() and c not in "{};" else f"\\u{ord(c):04x}" for c in quoted)
