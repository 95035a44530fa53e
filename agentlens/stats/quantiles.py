"""Quantiles with tasks weighed equally.

An interval is Woodruff's: the range of ranks at which the true quantile could stand, on the effective size of
the sample. It needs no resampling, and unlike a bootstrap it can reach past the largest value seen.
A paired difference is bootstrapped, which has far more power when the two sides move together.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import sqrt

import numpy as np

from agentlens.stats.means import t_difference
from agentlens.stats.rates import effective_size
from agentlens.stats.sample import Z_POWER, Difference, Floats, Interval, Ints, Sample, normal_p_value, z_critical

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

    def paired(self, baseline: Sample, candidate: Sample, level: float, family: int = 1) -> Difference:
        runs = max(len(baseline.total), len(candidate.total))
        if baseline.units * min(self.q, 1 - self.q) >= _FEWEST_BEYOND and runs <= _MOST_RUNS:
            return self._bootstrapped(baseline, candidate, level, family)
        before, after = (_below(side, self.value(side)).influence() for side in (baseline, candidate))
        spread = sqrt((before @ before) * (after @ after))
        # Shrunk as if two more tasks were unrelated, because a few tasks can agree perfectly by chance.
        correlation = float(before @ after / spread) * len(before) / (len(before) + 2) if spread else 0.0
        return self._difference(baseline, candidate, level, family, correlation)

    def unpaired(self, baseline: Sample, candidate: Sample, level: float, family: int = 1) -> Difference:
        return self._difference(baseline, candidate, level, family, 0.0)

    def _bootstrapped(self, baseline: Sample, candidate: Sample, level: float, family: int) -> Difference:
        """A quantile of whole numbers moves in jumps, so the variance of rounding is added to the bootstrap's."""
        before, after = self.value(baseline), self.value(candidate)
        rounding = (baseline.once(_step, before) ** 2 + candidate.once(_step, after) ** 2) / 12
        error = sqrt((candidate.once(self._resampled) - baseline.once(self._resampled)).var() + rounding)
        return t_difference(after - before, error, baseline.units - 1, level, family)

    def _resampled(self, sample: Sample) -> Floats:
        """The quantile in each resample of the clusters. Samples of the same clusters get the same draws."""
        order = np.argsort(sample.total)
        cluster = np.unique(sample.cluster, return_inverse=True)[1][order]
        below = (_draws(sample.units)[:, cluster] * sample.weight[order]).cumsum(axis=1)
        return np.asarray(sample.total[order][(below >= (self.q - 1e-9) * below[:, -1:]).argmax(axis=1)])

    def _difference(
        self, baseline: Sample, candidate: Sample, level: float, family: int, correlation: float
    ) -> Difference:
        """Zou and Donner's combination of the two sides' own intervals."""
        a, b = baseline.once(self.interval, level), candidate.once(self.interval, level)
        diff = b.estimate - a.estimate
        if min(baseline.units, candidate.units) < 2:
            return Difference(diff)

        def combined(one: float, other: float) -> float:
            return sqrt(max(0.0, one**2 + other**2 - 2 * correlation * one * other))

        down = combined(b.estimate - b.low, a.high - a.estimate)
        up = combined(b.high - b.estimate, a.estimate - a.low)
        error = (down if diff > 0 else up) / z_critical(level)
        p_value = normal_p_value(diff / error) if error else float(diff == 0)
        needed = (z_critical(1 - (1 - level) / family) + Z_POWER) * max(down, up) / z_critical(level)
        return Difference(diff, diff - down, diff + up, p_value, needed or np.nan)


@lru_cache(8)
def _draws(units: int) -> Ints:
    """How often each unit is drawn, one row a resample."""
    return np.random.default_rng(0).multinomial(units, np.full(units, 1 / units), _RESAMPLES)


def _step(sample: Sample, at: float) -> float:
    """The smallest gap among the three distinct values nearest to a point."""
    distinct = np.unique(sample.total)
    gaps = np.diff(np.sort(distinct[np.argsort(np.abs(distinct - at))[:3]]))
    return float(gaps.min()) if len(gaps) else 0.0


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
