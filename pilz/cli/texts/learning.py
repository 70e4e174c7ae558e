"""What `init`, `train` and `tune` print."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from pilz.cli.output import table
from pilz.cli.texts.amounts import amount_summary
from pilz.errors import listing
from pilz.evaluation.amounts.sentences import quantity
from pilz.evaluation.classes.metrics import Metrics
from pilz.evaluation.sentences import asked_at, figure, percent
from pilz.evaluation.summary import leak_cautions
from pilz.model.model import StoredModel
from pilz.settings.related import Related

if TYPE_CHECKING:  # so that printing one result does not load every command
    from pilz.evaluation.summary import TimeSummary
    from pilz.model.training.timeline import SliceFigures
    from pilz.workflows.init import Initialised
    from pilz.workflows.model import Model
    from pilz.workflows.questions.draft import Drafted
    from pilz.workflows.questions.labels import Labels

SLICE_HEAD = ("Rows", "Base rate", "Mean probability", "Average precision", "ROC AUC")
_TOP_FEATURES = 6


def initialised(result: Initialised | Drafted) -> Iterator[str]:
    """What `init` found, and what to run next."""
    from pilz.workflows.init import Initialised

    yield from _profiled(result) if isinstance(result, Initialised) else _drafted(result)
    yield f"Next: pilz train {shlex.quote(str(result.path))}"


def _drafted(result: Drafted) -> Iterator[str]:
    yield result.question
    answer = f"yes in {percent(result.rate)} of"
    answer = f"{quantity(result.rate)} on average in" if result.is_amount else answer
    rows = f"{result.rows:,} rows, at {result.cutoffs:,} cutoffs"
    yield f"Wrote {result.path}. The answer is {answer} {rows}."
    yield f"Key: {', '.join(result.key)}."
    yield from (choice.line for choice in result.choices)
    yield from map(_joined, (each for each in (result.events, *result.related) if each.pairs))
    for each in result.joinable:
        yield f"{each.title} joins too, but has no time, so the job only lists it."
    if result.columns:
        yield f"Name any of {listing(result.columns, 8)} that never change in features.keep."


def _joined(related: Related) -> str:
    when = f"has events at {related.time}" if related.time else "has one row for each"
    return f"{related.title} joins on {', '.join(related.pairs)}, and {when}."


def _profiled(result: Initialised) -> Iterator[str]:
    found, rows = result.findings, sum(result.findings.classes.values())
    classes = list(found.classes.items())
    shares = ", ".join(f"{name} in {percent(n / rows)}" for name, n in classes[len(classes) == 2 :])
    shares = (
        f"an amount, with a mean of {quantity(found.mean)}" if found.mean is not None else shares
    )
    yield (
        f"Wrote {result.path}: {rows:,} rows, {len(found.features)} features. {found.target} is "
        f"{shares}."
    )
    if found.key:
        yield f"Key: {', '.join(found.key)}."
    yield from _unlabelled(found.unlabelled)
    yield from (choice.line for choice in found.choices)
    yield from leak_cautions(found.likely_leaks, found.left_out)
    yield from map(_joined, found.related)
    yield from found.proposal
    if found.cutoff:
        yield f"Check the cutoff: each row sees its events up to and including {found.cutoff}."
    if found.needs_password:
        yield "The password is not in the file. Set PGPASSWORD, TRINO_PASSWORD or the like."


def trained(model: Model) -> Iterator[str]:
    """What `train` learned from, what it left out, and how good the model is."""
    summary, question = model.summary, model.stored.question
    if question:
        yield question.sentence
    if comparison := model.comparison:
        kept = "is worse than" if comparison.gain.high < 0 else "does not clearly beat"
        verdict = "replaces" if comparison.replaced else kept
        yield (
            f"The new model {comparison.new_id} {verdict} {comparison.current_id}: "
            f"{comparison.loss} "
            f"{comparison.new_log_loss:.5f} against {comparison.current_log_loss:.5f}, on "
            f"{comparison.rows:,} rows that neither saw. The gain lies between "
            f"{comparison.gain.low:+.5f} and {comparison.gain.high:+.5f}."
        )
        if comparison.replaced and comparison.gain.low <= 0:
            yield "It is no worse, and has learned from later rows."
        if not comparison.replaced:
            yield f"Kept {model.path}"
            return
    billed = f", {model.bytes_scanned / 1e6:,.1f} MB scanned" if model.bytes_scanned else ""
    yield (
        f"Model {model.id}: {summary.trees:,} tree{'' if summary.trees == 1 else 's'} and "
        f"{summary.leaves:,} leaves from "
        f"{summary.rows:,} rows "
        f"({model.scans:,} scans, {model.rows_fetched:,} rows fetched{billed})."
    )
    record = model.stored.training.record
    weighted = bool(record and "source.weight" in record.settings)
    yield from _unlabelled(summary.unlabelled, weighted)
    yield from (choice.line for choice in summary.choices)
    yield from _left_out_by_job(model.stored)
    yield from model.changes
    if amount := model.stored.amount:
        link = "under a log link" if amount.power else "with no link"
        yield f"The amount is learned by {amount.loss_name}, {link}."
        if amount.refunds:
            yield f"{amount.refunds:,} negative amounts lower the total, but none is predicted."
    if question:
        yield from asked_at(question)
    if summary.time:
        yield from _time(summary.time, is_asked=bool(question))
    if model.stored.training.class_factors:
        yield "The rows were weighted to target.base_rate, and so is every figure."
    if cut := summary.size_cut:
        merit = "deviance explained" if summary.amounts else "average precision"
        yield (
            f"To fit train.max_sql_kb, the SQL was cut from about {cut.uncut_kb:,} KB to under "
            f"{cut.budget_kb:,}. On the validation rows, that took {merit} from "
            f"{' to '.join(map(figure, cut.average_precision))}, and {summary.loss} from "
            f"{' to '.join(map(figure, cut.log_loss))}."
        )
    if tuning := model.stored.tuning:
        yield (
            f"The base rate of {model.stored.target.base_rates[1]:g} from `pilz tune` carries "
            f"over. To drop it, run `pilz models` with --use {tuning.parent}."
        )
    yield from _measured(model)
    if baseline := summary.baseline:
        yield (
            f"The best single feature, {baseline.feature}, has an average precision of "
            f"{baseline.average_precision:.4f} and a ROC AUC of {baseline.roc_auc:.4f} there"
            + (", as means over the classes." if len(summary.classes) > 1 else ".")
        )
    yield from summary.cautions
    top = [f"{name} {share:.0%}" for name, share in summary.importances.items()][:_TOP_FEATURES]
    yield (
        f"Top features: {', '.join(top)}"
        if top
        else f"No feature helped: every row gets the {'mean' if summary.amounts else 'base rate'}."
    )
    yield f"Wrote {model.path}"


def labelled(result: Labels) -> Iterator[str]:
    """The question, and the rows and the rate at each of its cutoffs."""
    yield result.question
    head = [
        "Month of the cutoff" if result.is_by_month else "Cutoff",
        "Rows",
        "Mean" if result.is_amount else "Rate",
        "Trains",
    ]
    lines = [
        [
            f"{each.cutoff:%Y-%m}" if result.is_by_month else str(each.cutoff),
            f"{each.rows:,}",
            quantity(each.rate) if result.is_amount else percent(each.rate),
            "yes" if each.trains else "",
        ]
        for each in result.cutoffs
    ]
    yield from table([head, *lines])
    until = str(result.known_until).removesuffix(" 00:00:00")
    yield f"The events are known until {until}, so no later label is final."
    if result.one_in > 1:
        yield f"The figures are estimated from one in {result.one_in:,} of the source's rows."


def tuned(model: Model) -> Iterator[str]:
    """The tuned model, and its figures."""
    tuning = model.stored.tuning
    yield f"Model {model.id}, tuned from {tuning and tuning.parent}. Its trees are the same."
    yield from _measured(model)
    yield f"Wrote {model.path}"


def _measured(model: Model) -> Iterator[str]:
    summary = model.summary
    yield ""
    yield f"Measured on {summary.basis}:"
    if summary.amounts:
        yield from amount_summary(summary.amounts)
    else:
        yield from metrics(summary.target, summary.classes, summary.log_loss or 0)
    if (time := summary.time) and time.periods:
        yield from ("", *slices("From", time.periods))
        if len(time.entities) > 1:
            yield from ("", *slices(summary.together[0], time.entities))
        yield "These are the folds' figures. The model itself then learned from all the rows."
    yield ""


def _time(time: TimeSummary, *, is_asked: bool) -> Iterator[str]:
    if not is_asked:
        yield f"The rows' time is {time.column}, from {time.first} to {time.final}."
    if time.delay and not is_asked:
        yield f"Labels take {time.delay}, so any row more recent than that was left out."
    if not time.forward_folds:
        yield (
            "There are too few periods or target rows to validate forward, so the folds are "
            "shuffled, and later rows may do worse than the figures say."
        )
    if time.half_life:
        yield f"The pattern drifts, so the last trees halve a row's weight every {time.half_life}."


def slices(title: str, figures: Iterable[SliceFigures]) -> Iterator[str]:
    """A table with a line for each part of the measured rows."""
    return table([[title, *SLICE_HEAD], *([part.name, *slice_cells(part)] for part in figures)])


def slice_cells(part: SliceFigures) -> list[str]:
    """The cells under `SLICE_HEAD`."""
    rates = map(percent, (part.base_rate, part.mean_probability))
    return [f"{part.rows:,}", *rates, figure(part.average_precision, 3), figure(part.roc_auc, 3)]


def metrics(target: str, classes: Mapping[str, Metrics], log_loss: float) -> Iterator[str]:
    """A table of one class's figures, or a line for each of several classes."""
    if len(classes) > 1:
        head = [
            target,
            "Base rate",
            "Mean probability",
            "Average precision",
            "ROC AUC",
            "Brier score",
        ]
        lines = [
            [
                name,
                percent(m.base_rate),
                percent(m.mean_probability),
                *map(figure, (m.average_precision, m.roc_auc, m.brier)),
            ]
            for name, m in classes.items()
        ]
        yield from table([head, *lines])
        yield f"  Log loss {figure(log_loss)}"
        return
    [(name, measured)] = classes.items()
    times = (
        f"{measured.average_precision / measured.base_rate:.1f} times the base rate"
        if measured.average_precision
        else ""
    )
    lines = [
        [
            "Base rate",
            f"{measured.base_rate:.4g}",
            f"{target} is {name}; {measured.positives:,} such rows measured",
        ],
        ["Mean probability", f"{measured.mean_probability:.4g}", ""],
        ["Average precision", figure(measured.average_precision), times],
        ["ROC AUC", figure(measured.roc_auc), ""],
        ["Log loss", f"{log_loss:.4g}", ""],
        ["Brier score", f"{measured.brier:.4g}", ""],
    ]
    yield from table(lines, text_columns=3)


def _left_out_by_job(model: StoredModel) -> Iterator[str]:
    """A job that `init` wrote states its choices, which should not drop out of sight for that."""
    record = model.training.record
    if record and isinstance(excluded := record.settings.get("features.exclude"), list):
        yield f"The job leaves out {listing(excluded, _TOP_FEATURES)}."
    for title in record.before_cutoff if record else ():
        yield f"The job leaves out the events of {title} at the very moment of the cutoff."


def _unlabelled(rows: int, weighted: bool = False) -> Iterator[str]:
    if rows and weighted:
        yield f"Left out {rows:,} rows without a label, or with a weight of 0."
    elif rows:
        yield f"Left out {rows:,} rows without a label."
