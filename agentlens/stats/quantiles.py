"""Quantiles with tasks weighed equally.

An interval is Woodruff's: the range of ranks at which the true quantile could stand, on the effective size of
the sample. It needs no resampling, and unlike a bootstrap it can reach past the largest value seen.
A paired difference is bootstrapped, which has far more power when the two sides move together.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import nan, sqrt

import numpy as np

from agentlens.stats.means import t_difference
from agentlens.stats.rates import effective_size
from agentlens.stats.sample import (
    Z_POWER,
    Difference,
    Floats,
    Interval,
    Ints,
    Numbers,
    Sample,
    Several,
    normal_p_value,
    z_critical,
)

_RESAMPLES = 400
_FEWEST_BEYOND = 2.5  # A bootstrap covers too little with fewer units than this beyond the quantile.
_MOST_RUNS = 10_000  # Past this, the formula agrees with a bootstrap and is much faster.


@dataclass(frozen=True)
class Quantile:
    q: float

    def value(self, sample: Sample) -> float:
        """NumPy's default quantile when the weights are equal."""
        values, middle = sample.once(_ranked)
        return float(np.interp(middle[0] + self.q * (middle[-1] - middle[0]), middle, values))

    def interval(self, sample: Sample, level: float) -> Interval:
        value = self.value(sample)
        if sample.units < 2:
            return Interval(value)
        size = effective_size(_below(sample, value))
        half = z_critical(level) * sqrt(self.q * (1 - self.q) / size) + 0.5 / size
        values, middle = sample.once(_ranked)
        low, high = np.interp([self.q - half, self.q + half], middle, values).tolist()
        if self.q + half > middle[-1]:
            high = _beyond(values, self.q, size, level)
        return Interval(value, min(low, value), max(high, value))

    def paired(self, baseline: Sample, candidate: Sample | Several, level: float, family: int = 1) -> Difference:
        """All the samples hold the same tasks."""
        resampled = self._bootstrapped(baseline, candidate, level, family)
        if (is_known := ~np.isnan(resampled.low)).all():
            return resampled
        before, after = baseline.once(self._influence), candidate.once(self._influence)
        spread = np.sqrt(np.vecdot(before, before) * np.vecdot(after, after))
        # Shrunk as if two more tasks were unrelated, because a few tasks can agree perfectly by chance.
        correlation = after @ before / np.where(spread, spread, 1) * len(before) / (len(before) + 2)
        return resampled.where(is_known, self._difference(baseline, candidate, level, family, correlation))

    def unpaired(self, baseline: Sample, candidate: Sample | Several, level: float, family: int = 1) -> Difference:
        return self._difference(baseline, candidate, level, family, 0.0)

    def _bootstrapped(self, baseline: Sample, candidate: Sample | Several, level: float, family: int) -> Difference:
        """A quantile of whole numbers moves in jumps, so the variance of rounding is added to the bootstrap's."""
        rounding = (baseline.once(self._step) ** 2 + candidate.once(self._step) ** 2) / 12
        error = np.sqrt((candidate.once(self._resampled) - baseline.once(self._resampled)).var(axis=-1) + rounding)
        diff = candidate.once(self.value) - baseline.once(self.value)
        return t_difference(diff, error, baseline.units - 1, level, family)

    def _resampled(self, sample: Sample) -> Floats:
        """The quantile in each resample of the clusters, or NaN where a bootstrap does not suit.

        Samples of the same clusters get the same draws.
        """
        if sample.units * min(self.q, 1 - self.q) < _FEWEST_BEYOND or len(sample.total) > _MOST_RUNS:
            return np.full(_RESAMPLES, nan)
        order = np.argsort(sample.total)
        cluster = np.unique(sample.cluster, return_inverse=True)[1][order]
        below = (_draws(sample.units)[:, cluster] * sample.weight[order]).cumsum(axis=1)
        return np.asarray(sample.total[order][(below >= (self.q - 1e-9) * below[:, -1:]).argmax(axis=1)])

    def _step(self, sample: Sample) -> float:
        """The smallest gap among the three distinct values nearest to the quantile."""
        distinct, at = np.unique(sample.total), self.value(sample)
        gaps = np.diff(np.sort(distinct[np.argsort(np.abs(distinct - at))[:3]]))
        return float(gaps.min()) if len(gaps) else 0.0

    def _influence(self, sample: Sample) -> Floats:
        return _below(sample, self.value(sample)).influence()

    def _reach(self, sample: Sample, level: float) -> Floats:
        """How far the interval reaches down and up."""
        found = self.interval(sample, level)
        return np.array([found.estimate - found.low, found.high - found.estimate])

    def _difference(
        self, baseline: Sample, candidate: Sample | Several, level: float, family: int, correlation: Numbers
    ) -> Difference:
        """Zou and Donner's combination of the two sides' own intervals."""
        diff, z = candidate.once(self.value) - baseline.once(self.value), z_critical(level)
        # The difference is lowest where the candidate is low and the baseline high.
        sides = zip(candidate.once(self._reach, level).T, baseline.once(self._reach, level)[::-1], strict=True)
        down, up = (np.sqrt(np.maximum(0, a**2 + b**2 - 2 * correlation * a * b)) for a, b in sides)
        error = np.where(diff > 0, down, up) / z
        p_value = np.where(error, normal_p_value(diff / np.where(error, error, 1)), diff == 0)[()]
        needed = (z_critical(1 - (1 - level) / family) + Z_POWER) * np.maximum(down, up) / z if family else nan
        return Difference(diff, diff - down, diff + up, p_value, np.where(needed, needed, nan)[()])


@lru_cache(8)
def _draws(units: int) -> Ints:
    """How often each unit is drawn, one row a resample."""
    return np.random.default_rng(0).multinomial(units, np.full(units, 1 / units), _RESAMPLES)


def _ranked(sample: Sample) -> tuple[Floats, Floats]:
    """The sorted values, and the share of the weight that lies below the middle of each."""
    order = np.lexsort((sample.weight, sample.total))
    weight = sample.weight[order] / sample.weight.sum()
    return sample.total[order], np.cumsum(weight) - weight / 2


def _below(sample: Sample, value: float) -> Sample:
    return Sample((sample.total <= value) * sample.weight, sample.weight, sample.trials, sample.cluster)


def _beyond(values: Floats, q: float, size: float, level: float) -> float:
    """An upper end for a sample too small to hold one, from the slope of its upper half on a log scale."""
    is_positive = values[len(values) // 2 - 1] > 0
    tail = values[len(values) // 2 - 1 :]
    tail = np.log(tail) if is_positive else tail
    # How much rarer the quantile may be than the largest of `size` values, at this level.
    rarer = max(0.0, np.log((1 - ((1 - level) / 2) ** (1 / size)) / (1 - q)))
    end = tail[-1] + rarer * (tail[1:].mean() - tail[0])
    return float(np.exp(end) if is_positive else end)
