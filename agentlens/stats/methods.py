"""The estimator behind each way of aggregating a metric."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from agentlens.stats import means, rates
from agentlens.stats.quantiles import Quantile
from agentlens.stats.sample import Difference, Interval, Sample

# The last argument counts the tests that are corrected together, for `detectable`. A method also tests many at once,
# with 0 there and no `detectable`: a sample against `Several`, or two stacks if it is paired and not `by_run`.
Test = Callable[[Sample, Any, float, int], Difference]


@dataclass(frozen=True)
class Method:
    interval: Callable[[Sample, float], Interval]
    paired: Test
    unpaired: Test
    value: Callable[[Sample], float] = lambda sample: sample.value
    by_run: bool = False  # Whether a sample's entries are runs, not tasks.


def _share_interval(sample: Sample, level: float) -> Interval:
    return (rates if sample.value in (0, 1) else means).interval(sample, level)


def _share_paired(baseline: Sample, candidate: Sample, level: float, family: int) -> Difference:
    is_same = np.isclose(baseline.total, candidate.total).all(axis=-1)
    same, varied = (test(baseline, candidate, level, family) for test in (rates.paired, means.paired))
    return same.where(is_same, varied)


RATE = Method(rates.interval, rates.paired, rates.unpaired)
MEAN = Method(means.interval, means.paired, means.unpaired)
AMOUNT = Method(partial(means.interval, amount=True), partial(means.paired, amount=True), means.unpaired)
SHARE_OF_COUNTS = Method(rates.interval, means.paired_counts, rates.unpaired)
# A share that never varied would look certain under Student's t, though the next task could differ in full.
MEAN_OF_SHARES = Method(_share_interval, _share_paired, means.unpaired)


def quantile(q: float) -> Method:
    estimator = Quantile(q)
    return Method(estimator.interval, estimator.paired, estimator.unpaired, estimator.value, by_run=True)
