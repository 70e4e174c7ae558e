"""A question in words."""

from pathlib import Path

from pilz.settings.duration import Span
from pilz.settings.question import Asking, Tally
from pilz.settings.source import Source

_COMPARED = {
    "=": "exactly",
    "<>": "other than",
    "<": "under",
    "<=": "at most",
    ">": "over",
    ">=": "at least",
}


def sentence_of(asking: Asking, source: Source) -> str:
    """Say the question in one sentence."""
    question, tally = asking.question, asking.question.predicted
    assert question.events
    events = question.events.time if question.events.happens_once else question.events.title
    file = Path(source.url).name.partition(".")[0].strip("*_-") if source.is_file else ""
    is_named = source.table or (file and source.storage != "frame")
    who = (source.table or file).rpartition(".")[2].strip('"`') if is_named else "rows"
    if question.active:
        length = Span.of(question.active)
        past = f"{length} before their cutoff" if asking.own_cutoff else f"last {length}"
        who += f" with {events} in the {past}"
    when = f"in the next {Span.of(question.within)}"
    if asking.own_cutoff:
        when = f"in the {Span.of(question.within)} after {asking.own_cutoff}"
    only = f", counting only those where {question.events.where}" if question.events.where else ""
    measure = f"{'total' if tally.function == 'sum' else 'mean'} {tally.sql} of {events}"
    if not tally.operator:
        start = f"What {measure}" if tally.sql else f"How many {events}"
        return " ".join(f"{start} will each of the {who} have {when}{only}?".split())
    bound = f"{_COMPARED[tally.operator]} {tally.bound:,.15g}"
    usual = {Tally.of("any"): f"any {events}", Tally.of("none"): f"no {events}"}
    what = usual.get(tally) or (f"a {measure} of {bound}" if tally.sql else f"{bound} {events}")
    return " ".join(f"Which {who} will have {what} {when}{only}?".split())


def meaning_of(asking: Asking) -> dict[str, str]:
    """Return the keys that decide who is asked and what the label is, each in one spelling."""
    question, tally = asking.question, asking.question.predicted
    assert question.events
    predict = f"{tally.function}({tally.sql})" if tally.sql else tally.function
    keys = {
        "target.predict": f"{predict} {tally.operator} {tally.bound:.15g}"
        if tally.operator
        else predict,
        "target.within": Span.of(question.within),
        "target.active": question.active and Span.of(question.active),
        "target.since": question.since,
        "target.events.join": ", ".join(question.events.pairs).lower(),
        "target.events.time": question.events.time,
        "target.events.where": question.events.where,
        "features.cutoff": asking.own_cutoff,
    }
    return {key: " ".join(str(value).split()) for key, value in keys.items() if value}
