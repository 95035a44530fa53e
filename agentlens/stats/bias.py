"""How far a judge departs from other raters, beyond being sharper than they are."""

from dataclasses import replace
from math import nan

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from agentlens.stats import logistic
from agentlens.stats.logistic import Effect, Fit
from agentlens.stats.sample import Floats, Ints

SHARPEST = 3.0  # A slope above this comes from contestants that are all level, not from a sharp judge.
Votes = tuple[Floats, Ints, Ints]  # Each verdict's outcome, pair of contestants, and item.


def own_effect(judged: Votes, others: Votes, slot: Floats, own: Floats, n_items: int) -> tuple[Effect, Floats]:
    """The log-odds that a judge adds for its own side, given the slot and the others' log-odds for each pair.

    Also gives the log-odds that the fit expects of the own side without that effect, for each of its verdicts.
    """
    (outcome, pair, item), (their_outcome, their_pair, their_item) = judged, others
    size = max(pair.max(), their_pair.max()) + 1
    seen = np.bincount(their_pair, minlength=size) + 1
    rate = (np.bincount(their_pair, their_outcome, size) + 0.5) / seen
    one, row = logistic.shared_rows(pair, slot, own)
    design = np.column_stack([slot[one], logit(rate)[pair[one]], own[one]])
    fit = logistic.fit(design, outcome, item, row, n_items=n_items)
    # The others' log-odds are estimates. `error` is each item's share in each pair's.
    miss = (their_outcome - rate[their_pair]) / (seen * rate * (1 - rate))[their_pair]
    error = sparse.csc_array((miss, (their_item, their_pair)), (n_items, size))
    # Their noise flattens the slope, and the own term of a model that is simply the best would make up for it.
    # So give back what the noise takes from a judge with no bias.
    fair = logistic.fit(design[:, :2], outcome, item, row)
    residual = sparse.csc_array((outcome - fair.fitted, (item, pair)), (n_items, size))
    noise = np.bincount(pair, fair.slope, size) @ (error * error).sum(axis=0)
    sharpness = np.clip(fair.coef[1], 0, SHARPEST)
    coef = fit.coef + fit.bread[1] * (sharpness * noise - (error * residual).sum())
    effect = fit.term(2)
    # Among level contestants the slope is wild, and would widen the interval beyond what a fair judge's could.
    sensitivity = -np.clip(coef[1], 0, sharpness) * np.bincount(pair, fit.slope * (design @ fit.bread[2])[row], size)
    expected = (own * (design[:, :2] @ coef[:2])[row])[own != 0]
    return replace(effect, value=float(coef[2]), pull=effect.pull + error @ sensitivity), expected


def gain(log_odds: Floats, added: float) -> float:
    """The rise in win rate when `added` is added to each of these log-odds."""
    return float((expit(log_odds + added) - expit(log_odds)).mean())


def mean_gap(gap: Floats, slot: Floats, item: Ints) -> Effect:
    """The mean of `gap`, with each slot weighing the same, so that a liking for a slot cancels."""
    _, stratum, sizes = np.unique(slot, return_inverse=True, return_counts=True)
    if sizes.min() < 0.1 * len(gap):
        stratum, sizes = np.zeros_like(item), np.array([len(gap)])
    means = np.bincount(stratum, gap) / sizes
    pull = np.bincount(item, (gap - means[stratum]) / sizes[stratum]) / len(sizes)
    items = len(np.unique(item))
    return Effect(float(means.mean()), pull, items, 1 / items**2)


def covariance(x: Floats, y: Floats, item: Ints) -> Effect:
    products = (x - x.mean()) * (y - y.mean())
    return _effect(products.mean(), products - products.mean(), item)


def beyond_sharpness(mine: Floats, theirs: Floats, third: Floats, item: Ints) -> Effect:
    """Above zero when a judge leans further than a rater like `theirs` would, if it were as sharp as the judge.

    Verdicts are centred on a tie. An unbiased rater's mean verdict is in proportion to its sharpness, and so is its
    covariance with a `third` rater. With no third, `mine` and `theirs` in its place bound the answer.
    """
    lean, their_lean = mine.mean(), theirs.mean()
    sharp, their_sharp = ((each - each.mean()) * (third - third.mean()) for each in (mine, theirs))
    terms = mine * their_sharp.mean() + lean * their_sharp - theirs * sharp.mean() - their_lean * sharp
    return _effect(terms.mean() / 2, terms - terms.mean(), item)


def _effect(value: float, pulls: Floats, item: Ints) -> Effect:
    return Effect(float(value), np.bincount(item, pulls) / len(item), len(np.unique(item)))


def excess(judge: Fit, placebo: Fit) -> Effect:
    """A judge's last effect, less what a rater like the placebo would show if it were as sharp as the judge.

    In both fits the last two terms are a reference label and the feature. A noisy label leaves some quality for
    the feature to explain, in the same proportion to the label's own effect for every unbiased rater.
    """
    sharpness, effect = placebo.coef[-2:]
    if not placebo.term(-2).interval(0.95).low > 0:
        return Effect(nan, np.zeros(0), 0)
    contrast = np.zeros(len(judge.coef))
    contrast[-2:] = -effect / sharpness, 1
    mine, theirs, scale = judge.effect(contrast), placebo.effect(contrast), judge.coef[-2] / sharpness
    floor = mine.floor + scale**2 * theirs.floor
    return Effect(mine.value, mine.pull - scale * theirs.pull, min(mine.items, theirs.items), floor)
