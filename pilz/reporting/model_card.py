"""The model card: what a reviewer asks about how a model was made."""

import json

from pilz.evaluation import sentences
from pilz.evaluation.figures import training_basis
from pilz.evaluation.summary import Summary
from pilz.model.model import StoredModel


def model_card(model: StoredModel, summary: Summary, terms: list[str]) -> dict[str, list[str]]:
    """Lines of text under each heading."""
    training, record = model.training, model.training.record
    made_by = f"Pilz {record.version}" if record else "Pilz 0.1.0"
    kind = "a scorecard" if model.scale else f"{summary.trees:,} trees"
    tuned = [f"Tuned from model {model.tuning.parent}."] if model.tuning else []
    *rest, last = model.target.classes
    classes = f"is {last}" if model.target.has_one_score else f"is {', '.join(rest)} or {last}"
    predicts = f"Whether {model.target.column} {classes}."
    if amount := model.amount:
        exposure = f", in proportion to {amount.exposure}" if amount.exposure else ""
        predicts = f"The mean of {amount.column}{exposure}, by {amount.loss_name}."
    settings = (
        [f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in record.settings.items()]
        if record
        else []
    )
    return {
        "Model": [f"{model.id}: {kind} on {len(model.inputs):,} columns, by {made_by}.", *tuned],
        "Predicts": [model.question.sentence, *sentences.asked_at(model.question)]
        if model.question
        else [predicts],
        "Data period": _period(summary),
        "Rows": _rows(model),
        "Validation": _validation(model, summary),
        "What Pilz chose": [choice.line for choice in training.choices]
        or ["Nothing that the job left open."],
        "Settings": [*settings, f"All {'others' if settings else 'settings'} are the defaults."]
        if record
        else ["That release did not record them."],
        "Decision and costs": terms or ["The job has none."],
    }


def _period(summary: Summary) -> list[str]:
    if not (time := summary.time):
        return ["The rows have no time."]
    delay = [f"Labels take {time.delay}, so later rows were left out."] if time.delay else []
    return [f"From {time.first} to {time.final}, by {time.column}.", *delay]


def _rows(model: StoredModel) -> list[str]:
    training, record = model.training, model.training.record
    about = "About " if record is None or record.is_estimate else ""
    roles = ("grew the trees", "stopped training and calibrated", "were held out for the figures")
    lines = [
        f"{about}{n:,} {role}." for n, role in zip(training.role_rows, roles, strict=True) if n
    ]
    return [*lines, f"{training.unlabelled:,} had no label."] if training.unlabelled else lines


def _validation(model: StoredModel, summary: Summary) -> list[str]:
    split = model.training.split
    lines = [f"Training's figures come from {training_basis(model)}."]
    if split.n_folds:
        lines.append("The model itself then learned from the folds' rows too.")
    if names := [split.group] if split.group else summary.together:
        alike = f"share {names[0]}" if len(names) == 1 else "are copies"
        lines.append(f"Rows that {alike} were kept together.")
    if baseline := summary.baseline:
        lines.append(
            f"On the same rows, {baseline.feature} alone has a ROC AUC of {baseline.roc_auc:.3f}."
        )
    if cut := summary.size_cut:
        lines.append(
            f"The model was cut down to {cut.budget_kb:,} KB of SQL before it was measured."
        )
    return lines
