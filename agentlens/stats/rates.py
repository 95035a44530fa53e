"""Rates: Wilson's interval on an effective size, and a paired interval with two pseudo-tasks."""

from math import nan, sqrt

import numpy as np

from agentlens.stats.sample import (
    Z_POWER,
    Difference,
    Floats,
    Interval,
    Numbers,
    Sample,
    Several,
    harmonic_mean,
    normal_p_value,
    z_critical,
)

_CHANGES = np.geomspace(1e-5, 1, 400)


def wilson(rate: float, size: float, level: float = 0.95) -> Interval:
    z = z_critical(level)
    centre = (rate + z**2 / (2 * size)) / (1 + z**2 / size)
    half = z * sqrt(rate * (1 - rate) / size + z**2 / (4 * size**2)) / (1 + z**2 / size)
    return Interval(rate, max(0.0, min(rate, centre - half)), min(1.0, max(rate, centre + half)))


def effective_size(sample: Sample) -> float:
    """How many independent observations the sample is worth: between its clusters and its runs."""
    rate = sample.value
    weight, total = sample.by_cluster(sample.weight), sample.by_cluster(sample.total)
    observations = sample.by_cluster(sample.weight * sample.trials)
    squares = (weight**2).sum()
    clusters = weight.sum() ** 2 / squares  # Kish's count, which is n when all weigh the same.
    variance = ((total - rate * weight) ** 2).sum() / squares
    share = variance / (rate * (1 - rate)) if 0 < rate < 1 else 1.0
    shrunk = (clusters * share + 2) / (clusters + 2)
    return float(clusters / min(1.0, max(shrunk, 1 / harmonic_mean(observations))))


def interval(sample: Sample, level: float) -> Interval:
    return wilson(sample.value, effective_size(sample), level)


def paired(baseline: Sample, candidate: Sample, level: float, family: int = 1) -> Difference:
    """The two samples hold the same tasks in the same order."""
    n, diff = baseline.units, candidate.value - baseline.value
    size, moved = baseline.by_cluster(baseline.weight), baseline.by_cluster(candidate.total - baseline.total)
    trials = harmonic_mean(baseline.trials, candidate.trials)

    def squares(around: Numbers) -> Numbers:
        """Of the clusters' differences, each weighed by its size."""
        apart = moved - around[..., None] * size
        return np.vecdot(apart, apart) * (n / baseline.size) ** 2

    pseudo = _pseudo_weight(trials)
    count = n + 2 * pseudo
    centre = n * diff / count
    error = np.sqrt((squares(centre) + 2 * pseudo * (1 + centre**2)) / count / (count - 1))
    half, rate = z_critical(level) * error, baseline.value + diff / 2
    return Difference(
        diff,
        np.maximum(-1.0, centre - half),
        np.minimum(1.0, centre + half),
        normal_p_value(centre / error),
        detectable(n, trials, squares(diff) / n, rate, 1 - (1 - level) / family) if family else nan,
    )


def unpaired(baseline: Sample, candidate: Sample | Several, level: float, family: int = 1) -> Difference:
    """Agresti and Caffo's interval, on each side's effective size."""
    m, n = baseline.once(effective_size), candidate.once(effective_size)
    before, after = (baseline.value * m + 1) / (m + 2), (candidate.value * n + 1) / (n + 2)

    def error(after: Numbers) -> Numbers:
        return np.sqrt(before * (1 - before) / (m + 2) + after * (1 - after) / (n + 2))

    centre, half, smallest = after - before, z_critical(level) * error(after), nan
    if family:
        # A change towards one half is the harder one to see, so it sets what can be promised.
        moved = np.clip(before + np.copysign(_CHANGES, 0.5 - before), 0, 1)
        needed, fewer = (z_critical(1 - (1 - level) / family) + Z_POWER) * error(moved), np.minimum(m, n)
        smallest = _first_positive(_CHANGES * fewer / (fewer + 2) - needed)
    low, high = np.maximum(-1.0, centre - half), np.minimum(1.0, centre + half)
    return Difference(candidate.value - baseline.value, low, high, normal_p_value(centre / error(after)), smallest)


def detectable(tasks: float, trials: float, noise: float, rate: float, level: float = 0.95) -> float:
    """The smallest change that `paired` finds with 80% power. `noise` is the variance of tasks' differences."""
    return _first_positive(power_score(_CHANGES, tasks, trials, noise, rate, level) - Z_POWER)


def power_score(change: Floats, tasks: float, trials: float, noise: float, rate: float, level: float) -> Floats:
    """The power of `paired` against each change, as a normal quantile.

    A change brings variance of its own: none where every task is a coin toss, and that of whole tasks flipping
    where every task always ends the same way.
    """
    coin_toss_noise = 2 * rate * (1 - rate) / trials
    settled = max(0.0, 1 - noise / coin_toss_noise) if coin_toss_noise else 1.0
    variance = np.maximum(noise + settled**2 * change * (1 - change), change * (1 / max(trials, 1) - change))
    pseudo = _pseudo_weight(trials)
    count = tasks + 2 * pseudo
    centre = tasks * change / count
    error = np.sqrt(((tasks * (variance + change**2) + 2 * pseudo) / count - centre**2) / (count - 1))
    return np.asarray((centre - z_critical(level) * error) / np.maximum(np.sqrt(tasks * variance) / count, 1e-12))


def _pseudo_weight(trials: Numbers) -> Numbers:
    return np.maximum(1 / np.maximum(trials, 1.0), 0.5)


def _first_positive(margin: Floats) -> float:
    at = int(np.argmax(margin > 0))
    if margin[at] <= 0:
        return nan
    around = slice(max(at - 1, 0), at + 1)
    return float(np.interp(0, margin[around], _CHANGES[around]))
