"""Sum up a run's scores, in the engine."""

from dataclasses import dataclass

from sqlglot import exp

from pilz.codegen import nodes
from pilz.codegen.flagging import Flagging
from pilz.codegen.nodes import Sql, name, whole
from pilz.codegen.pipeline import Pipeline
from pilz.codegen.scoring import Scoring
from pilz.darkwing.engine import Engine


@dataclass(frozen=True)
class Totals:
    """What a run's scores add up to."""

    rows: int
    mean_probability: float | None = None
    mean_expected: float | None = None
    flagged: int | None = None
    wanted: int | None = None
    """Rows that the decision would flag without a capacity."""
    expected_hits: float | None = None
    """The target rows, or the total amount, to expect among the flagged."""
    expected_saving: float | None = None
    tie_at_cut: int | None = None
    """Where a capacity cuts: the rows that rank equal with the last one flagged."""
    class_means: tuple[float, ...] = ()
    """With several classes, the mean probability of each."""

    @property
    def mean(self) -> float | None:
        """The mean of the one score, if there is one."""
        return self.mean_probability if self.mean_expected is None else self.mean_expected


def totals_of(engine: Engine, scores: exp.Select, scoring: Scoring) -> Totals:
    """The totals of these score rows."""
    flagging, sums = scoring.flagging, {"rows": nodes.count_rows()}
    score = scoring.model.target.score_columns[0]
    if scoring.model.target.has_one_score:
        sums["mean_expected" if scoring.model.amount else "mean_probability"] = exp.Avg(
            this=name(score)
        )
    classes = [] if scoring.model.target.has_one_score else scoring.model.target.score_columns
    sums |= {each: exp.Avg(this=name(engine.dialect.column_name(each))) for each in classes}
    if flagging:
        sums["flagged"] = nodes.count_where(name("flagged"))
        sums["wanted"] = nodes.count_where(_wanted(engine, flagging, score))
        sums["expected_hits"] = _over_flagged(exp.Sum, score)
    if scoring.costs:
        sums["expected_saving"] = _over_flagged(exp.Sum, "expected_saving")
    found = dict(
        zip(sums, engine.run(Pipeline(scores).grouped([], [*sums.values()])).row(0), strict=True)
    )
    if flagging and flagging.capacity and found["wanted"] > found["flagged"]:
        score = "expected_saving" if flagging.by_saving else score
        last = exp.Subquery(
            this=nodes.select_from(scores.subquery("pilz_last"), [_over_flagged(exp.Min, score)])
        )
        tied = (
            Pipeline(scores).grouped([], [nodes.count_rows()]).where(nodes.equal(name(score), last))
        )
        found["tie_at_cut"] = engine.run(tied).item()
    means = tuple(float(found.pop(each) or 0) for each in classes)
    return Totals(**found, class_means=means)


def _wanted(engine: Engine, flagging: Flagging, score: str) -> Sql:
    if flagging.by_saving:
        return nodes.below(whole(0), name("expected_saving"))
    if flagging.threshold is None:
        return nodes.not_null(name(score))
    return nodes.at_least(name(score), engine.dialect.double(flagging.threshold))


def _over_flagged(function: type[exp.Sum | exp.Min], column: str) -> Sql:
    return function(this=nodes.case([(name("flagged"), name(column))]))
