"""Means and ratios: Student's t on each task's linearised value."""

from dataclasses import replace
from math import nan, sqrt

import numpy as np
from scipy.special import stdtr, stdtrit

from agentlens.stats.sample import POWER, Difference, Floats, Interval, Numbers, Sample, Several, freedom

_ROUNDING = 1e-12  # Sums of equal values in another order differ by less than this.


def interval(sample: Sample, level: float, *, amount: bool = False) -> Interval:
    """The t interval, stretched towards the long tail. An `amount`, such as a cost, is never below zero."""
    pull, value, n = sample.influence(), sample.value, sample.units
    error, (down, up) = _standard_error(pull, n), _reach(pull, n, level)
    if amount:
        up = np.maximum(up, _unseen_tail(value, error, n, level))
    return Interval(value, value - error * down, value + error * up)


def paired(
    baseline: Sample, candidate: Sample, level: float, family: int = 1, unseen: Numbers = 0.0, *, amount: bool = False
) -> Difference:
    """Skew stretches only the end that is further from zero, so the p-value is the paired t-test's."""
    before, after, n = baseline.influence(), candidate.influence(), baseline.units
    pull, diff = after - before, candidate.value - baseline.value
    error, (down, up) = np.hypot(_standard_error(pull, n), unseen), _reach(pull, n, level)
    if amount:
        down = np.maximum(down, _unseen_tail(baseline.value, _standard_error(before, n), n, level) * (diff != 0))
        up = np.maximum(up, _unseen_tail(candidate.value, _standard_error(after, n), n, level))
    found = t_difference(diff, error, freedom(n), level, family)
    low, high = np.where(diff > 0, (found.low, diff + error * up), (diff - error * down, found.high))
    return replace(found, low=low, high=high)


def paired_counts(baseline: Sample, candidate: Sample, level: float, family: int = 1) -> Difference:
    """For a share of counts. Two pseudo-events keep a sample with few or none from looking certain."""
    return paired(baseline, candidate, level, family, sqrt(8) / (baseline.size + candidate.size))


def unpaired(baseline: Sample, candidate: Sample | Several, level: float, family: int = 1) -> Difference:
    """Welch's interval."""
    before, after = baseline.once(_variance), candidate.once(_variance)
    doubt = before**2 / freedom(baseline.units) + after**2 / freedom(candidate.units)
    degrees = (before + after) ** 2 / np.where(doubt, doubt, nan)
    return t_difference(candidate.value - baseline.value, np.sqrt(before + after), degrees, level, family)


def t_difference(diff: Numbers, error: Numbers, degrees: Numbers, level: float, family: int = 1) -> Difference:
    is_exact = error < _ROUNDING
    error = np.where(is_exact, nan, error)
    half = np.where(is_exact, 0, stdtrit(degrees, (1 + level) / 2) * error)
    p_value = np.where(is_exact, abs(diff) < _ROUNDING, 2 * stdtr(degrees, -abs(diff) / error))[()]
    needed = stdtrit(degrees, 1 - (1 - level) / (2 * family)) + stdtrit(degrees, POWER) if family else nan
    return Difference(diff, diff - half, diff + half, p_value, needed * error)


def _reach(pull: Floats, n: Numbers, level: float) -> tuple[Numbers, Numbers]:
    """How many standard errors an interval reaches down and up, by Hall's (1992) transformation."""
    t, cube = stdtrit(freedom(n), (1 + level) / 2), np.vecdot(pull, pull) ** 1.5
    skew = np.vecdot(pull * pull, pull) / np.where(cube > 0, cube, nan)
    skew = np.where(abs(skew) < 1e-6, nan, skew)  # With no skew to speak of, `fmax` takes t.
    down, up = (3 / skew * (np.cbrt(1 + skew * (end - skew / 6)) - 1) for end in (t, -t))
    # One outlier among a few tasks would otherwise stretch the interval past any possible value.
    return np.minimum(np.fmax(t, down), 2 * t), np.minimum(np.fmax(t, -up), 2 * t)


def _unseen_tail(value: Numbers, error: Numbers, n: Numbers, level: float) -> Numbers:
    """How many standard errors reach the largest mean that fits, if the spread grows in step with the mean.

    A few tasks often miss the rare, dear ones, and then show too low a mean, too little spread and no skew.
    """
    t = stdtrit(freedom(n), (1 + level) / 2)
    return t / np.maximum(1 - t * error / np.where(value, value, 1), 1 / 3)


def _variance(sample: Sample) -> Numbers:
    return _standard_error(sample.influence(), sample.units) ** 2


def _standard_error(pull: Floats, n: Numbers) -> Numbers:
    """Pulls add up to zero."""
    return np.sqrt(np.vecdot(pull, pull) / (n * freedom(n)))
