"""What `score`, `monitor`, `runs` and `models` print."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pilz.cli.output import table
from pilz.evaluation.amounts.sentences import quantity
from pilz.evaluation.sentences import binding, money, percent

if TYPE_CHECKING:  # so that printing one result does not load every command
    from pilz.evaluation.monitoring.findings import Monitoring
    from pilz.workflows.history import Models, Runs
    from pilz.workflows.score import Scored

_RUNS = 30
_COLUMNS = 15


def scored(result: Scored) -> Iterator[str]:
    """What a scoring run wrote and flagged."""
    totals = result.totals
    if result.question:
        yield f"Asked on {result.events_until}: {result.question}"
    of = f" new or changed of {result.source_rows:,}" if result.mode == "incremental" else ""
    batch = f", as batch {result.as_of}" if result.mode == "append" else ""
    yield (
        f"Scored {totals.rows:,}{of} rows with model {result.model_id} into {result.output}{batch}."
    )
    if totals.mean_probability is not None:
        yield f"Mean probability {totals.mean_probability:.4g}."
    if totals.mean_expected is not None:
        mean, total = totals.mean_expected, totals.mean_expected * totals.rows
        yield f"Expect {quantity(mean)} a row, and {quantity(total)} in all."
    if totals.flagged is not None and totals.rows:
        score = "a probability" if totals.mean_expected is None else "an expected amount"
        why = "" if result.threshold is None else f", at {score} of {result.threshold:.4g} or more"
        if result.rule and result.capacity:
            why = f". {binding(result.rule, totals.wanted or 0, result.capacity)}"
        yield f"Flagged {totals.flagged:,}{why}."
    if totals.flagged and totals.mean_expected is not None:
        yield f"Expect {quantity(totals.expected_hits)} of the flagged rows."
    elif totals.flagged and totals.expected_hits is not None:
        saving = (
            ""
            if totals.expected_saving is None
            else f", and a saving of {money(totals.expected_saving)}"
        )
        yield (
            f"By their probabilities, {totals.expected_hits:,.0f} are right: a precision of "
            f"{percent(totals.expected_hits / totals.flagged)}{saving}."
        )
    if totals.tie_at_cut == 1:
        yield "There is no tie at the cut."
    elif totals.tie_at_cut:
        yield (
            f"{totals.tie_at_cut:,} rows tie at the cut; the key, or else row order, decided "
            "among them."
        )
    for column, rows in result.unseen.items():
        yield f"Unseen values of {column} in {rows:,} rows took the neutral branch."
    for column in result.blank:
        yield f"Warning: {column} is missing in every row, though it was filled in training."
    yield from (f"Published with --force: {doubt}" for doubt in result.doubts)
    if result.events_until and not result.question:
        yield f"The rows have no cutoff, so they saw events up to {result.events_until}."


def monitoring(result: Monitoring) -> Iterator[str]:
    """The shifts, the checks on labels, and the alerts."""
    batch = f" of batch {result.as_of}" if result.as_of else ""
    yield f"{result.rows:,} rows{batch}, against the training of model {result.model_id}:"
    shifts = [*result.scores, *result.features]
    lines = [
        [
            s.column,
            f"{s.psi:.3f}",
            *map(percent, (s.missing, s.missing_in_training, s.unseen, s.unseen_in_training)),
        ]
        for s in shifts[:_COLUMNS]
    ]
    yield from table(
        [["", "Shift (PSI)", "Missing", "in training", "Unseen", "in training"], *lines]
    )
    if shifts[_COLUMNS:]:
        yield f"  and {len(shifts) - _COLUMNS:,} more with less shift; --json has all."
    yield ""
    if result.checks:
        yield f"{result.labelled_rows:,} rows have labels:"
        checks = [[c.name, f"{c.expected:.4g}", f"{c.found:.4g}"] for c in result.checks]
        yield from table([["", "Expected", "Found"], *checks])
    else:
        yield (
            "No labels were found for rows that are new to the model, so accuracy was not checked."
        )
    yield ""
    yield from (f"Alert: {shift.column}: {shift.alert}." for shift in shifts if shift.alert)
    for check in result.checks:
        if check.alert:
            yield (
                f"Alert: {result.target}: {check.name} is off: {check.found:.4g}, not "
                f"{check.expected:.4g}."
            )
    if result.checks and not (result.can_tell_ranking or any(c.alert for c in result.checks)):
        yield "With so few labels, Pilz cannot tell whether the model still ranks as it did."
    yield result.advice or "No alerts."


def runs(result: Runs) -> Iterator[str]:
    """The latest runs of the ledger."""
    if not result.runs:
        yield f"No run has scored into {result.output} yet."
        return
    shown = result.runs[-_RUNS:]
    yield f"Runs into {result.output}" + (
        f", the last {_RUNS}:" if len(result.runs) > _RUNS else ":"
    )
    head = [
        "Started (UTC)",
        "Status",
        "Mode",
        "Batch",
        "Model",
        "Seconds",
        "Rows",
        "Flagged",
        "Mean score",
    ]
    lines = [
        [
            f"{run.started_at:%Y-%m-%d %H:%M:%S}",
            *(str(word or "-") for word in (run.status, run.mode, run.as_of, run.model_id)),
            f"{(run.finished_at - run.started_at).total_seconds():.1f}" if run.finished_at else "-",
            *("-" if count is None else f"{count:,}" for count in (run.rows, run.flagged)),
            "-" if run.mean_probability is None else f"{run.mean_probability:.4g}",
        ]
        for run in shown
    ]
    for line, run in zip(table([head, *lines], text_columns=5), (None, *shown), strict=True):
        yield line
        if run and run.error:
            yield f"      {' '.join(run.error.split())}"


def models(result: Models) -> Iterator[str]:
    """The kept models, and any damaged file among them."""
    marks = {result.current: "current", result.pinned: "pinned"}
    lines = [
        [
            kept.model_id,
            marks.get(kept.model_id, ""),
            f"{kept.saved_at:%Y-%m-%d %H:%M}",
            kept.tuned_from or "-",
            f"{kept.rows:,}",
            f"{kept.trees:,}",
            kept.until or "-",
        ]
        for kept in result.models
    ]
    head = ["Model", "", "Saved (UTC)", "Tuned from", "Rows", "Trees", "Rows until"]
    yield from table([head, *lines], text_columns=4)
    if result.models[1:]:
        yield "Each was measured on rows of its own. To compare two, run `pilz compare JOB ID ID`."
    yield from (f"Damaged: {problem}" for problem in result.damaged)
