"""The stages in which trees are grown.

After a first full tree come one-split trees on single features. However many there are,
they merge into one short lookup a feature. Full trees then learn what is left: the
interactions. Last, if folds go forward in time, come trees for which old rows fade, and which
so learn what has changed lately.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from pilz.learn.booster import Booster
from pilz.learn.boosting import Boosting, Checkpoint
from pilz.learn.derived import arithmetic, crosses
from pilz.learn.derived.search import Finder, calendar_parts
from pilz.learn.tree.conditions import split_of
from pilz.learn.tree.grower import TreeShape
from pilz.settings.train import Train

Stage = Callable[[Boosting], None]

_STUMP_RATE, _TREE_RATE, _DRIFT_RATE = 0.2, 0.15, 0.3
_TREE_PATIENCE, _DRIFT_PATIENCE = 20, 4
_TRIAL_GAIN, _DRIFT_GAIN = 5e-4, 2e-3
_MANY_ROWS = 20_000
"""With more rows of the scarcer side, a tree holds less noise, and takes a longer step."""
_SEARCHES, _FEW_STUMPS, _DEEP = 2, 10, 4
_STUMP_SHARE = 2 / 3
"""At most this share of `n_trees` may have one split."""
_HALF_LIVES = (1 / 5, 1 / 24)
"""These are shares of the time that the rows span."""


def post_stratify(run: Boosting) -> None:
    """Have the engine count the cells of a trial tree, whose exact sizes matter most."""
    lead = run.lead
    if lead.sampler.wants_post_stratifying() and (trial := lead.next_tree(_full(run), 0).root):
        leaves = split_of(trial, lead.groupings).leaves()
        lead.sampler.post_stratify([lead.region(path) for path, _ in leaves])


def period_levels(run: Boosting) -> None:
    """Fit the periods' levels, unless they would take what belongs to the months."""
    if not run.lead.dates.may_be_seasonal:
        run.refit_levels()


def first_tree(run: Boosting) -> None:
    """Grow one full tree, which finds a rare event's few large groups exactly."""
    run.add_trees(_full(run), 1, 1)


def main_effects(run: Boosting) -> None:
    """Learn each feature alone."""
    _stumps(run, 1 / 2 if run.lead.dates.on_trial else _STUMP_SHARE)
    period_levels(run)


def few_effects(run: Boosting) -> None:
    """Learn only the strongest features alone, and leave the rest to the trees."""
    _stumps(run, min(_FEW_STUMPS / run.settings.n_trees, _STUMP_SHARE))
    period_levels(run)


def seasons(run: Boosting) -> None:
    """Try the calendar parts with long cycles."""
    _try(run, calendar_parts)
    if run.lead.dates.may_be_seasonal:
        run.refit_levels()
        _stumps(run)


def whole_calendar(run: Boosting) -> None:
    """Offer every calendar part, where there are too few trees for a trial."""
    run.derive([calendar_parts])


def derived_features(run: Boosting) -> None:
    """Look for crosses of categories and for formulas of numbers, and learn those found."""
    finders: list[Finder] = [crosses.find, arithmetic.find] if run.settings.n_dims > 1 else []
    for _ in range(_SEARCHES):
        if run.forward:  # what fits the past may not last
            finders = [find for find in finders if _try(run, find)]
        elif run.derive(finders):
            _stumps(run)
        else:
            return


def interactions(run: Boosting) -> None:
    """Grow full trees. Where folds go forward, a quarter of the rounds is left for drift."""
    most = run.settings.n_trees
    run.add_trees(_full(run), _TREE_PATIENCE, most - most // 4 if run.forward else most)


def keep_best(run: Boosting) -> None:
    """Drop the rounds that did not pay."""
    run.back_to(run.best)
    run.refit_levels()


def correct_codes(run: Boosting) -> None:
    """Correct each category or bin that all training rows show to be off."""
    run.each(Booster.correct_codes)


def drift(run: Boosting) -> None:
    """Add trees for which old rows fade, at the pace that serves the forward folds best."""
    most, forward = run.settings.n_trees, run.forward
    if not forward or run.rounds >= most:
        return
    run.best = start = run.checkpoint()
    tried: dict[float, Checkpoint] = {}
    every, run.boosters = run.boosters, run.boosters[1:]
    for share in _HALF_LIVES:
        half_life = share * (forward.final - forward.first)
        _faded_trees(run, half_life, most)
        tried[half_life] = run.best
        run.back_to(start)
        run.best = start
    run.boosters = every
    half_life, best = min(tried.items(), key=lambda each: each[1])
    least = max(_DRIFT_GAIN * run.scale, run.lead.leaf_prior)
    if start.cost - best.cost >= least:
        _faded_trees(run, half_life, best.rounds)
        run.back_to(run.best)
        run.half_life = half_life


def final_levels(run: Boosting) -> None:
    """Fit the periods' levels to the finished trees."""
    run.refit_levels()


STAGES: Sequence[Stage] = (
    post_stratify,
    period_levels,
    first_tree,
    main_effects,
    seasons,
    derived_features,
    interactions,
    keep_best,
    correct_codes,
    drift,
    final_levels,
)
_SCORECARD = (period_levels, main_effects, seasons, keep_best)
_READABLE = (whole_calendar, post_stratify, period_levels, interactions, keep_best, final_levels)


def stages_for(settings: Train) -> Sequence[Stage]:
    """Return the stages that these settings ask for."""
    if settings.scorecard:
        return _SCORECARD
    return _READABLE if settings.is_readable else STAGES


def rival_of(settings: Train) -> list[tuple[Train, Sequence[Stage]]]:
    """Return the schedule for features that matter mostly together, if the settings allow one.

    There, lookups that come first take up noise which no later tree gives back.
    """
    if settings.scorecard or settings.is_readable:
        return []
    stages = [few_effects if stage is main_effects else stage for stage in STAGES]
    depth = settings.max_depth if "max_depth" in settings.model_fields_set else _DEEP
    deep = settings.model_copy(update={"max_depth": depth})
    return [(deep, [stage for stage in stages if stage not in (seasons, derived_features)])]


def _full(run: Boosting) -> TreeShape:
    settings = run.settings
    usual = _TREE_RATE * min(max(run.lead.scarce_rows / _MANY_ROWS, 1) ** (1 / 3), 2)
    rate = settings.learning_rate or max(usual, min(1.0, 3 / settings.n_trees))
    return TreeShape(settings.max_depth, settings.n_dims, rate)


def _stumps(run: Boosting, share: float = _STUMP_SHARE) -> None:
    """Add stumps up to this share of `n_trees`. The fewer there may be, the longer their steps."""
    most = run.settings.n_trees
    rate = run.settings.learning_rate or min(max(_STUMP_RATE, 20 / most), 1)
    run.add_stumps(rate, int(round(most * share, 6)))


def _try(run: Boosting, finder: Finder) -> bool:
    """Add some features, and take them back unless they lower the validation loss."""
    features, best, before = [each.groupings for each in run.boosters], run.best, run.position
    if not run.derive([finder]):
        return False
    _stumps(run)
    if run.best.cost < best.cost - _TRIAL_GAIN * run.scale:
        return True
    run.back_to(before)
    run.best = best
    for booster, groupings in zip(run.boosters, features, strict=True):
        booster.use_features(groupings)
    return False


def _faded_trees(run: Boosting, half_life: float, until: int) -> None:
    shape = _full(run)
    rate = run.settings.learning_rate or max(shape.learning_rate, _DRIFT_RATE)
    for booster in run.boosters:
        booster.fade(half_life)
    run.add_trees(replace(shape, learning_rate=rate), _DRIFT_PATIENCE, until)
    for booster in run.boosters:
        booster.fade(None)
