"""PPI++: a mean from a few trusted labels, sharpened by many predictions."""

from dataclasses import dataclass

import numpy as np

from agentlens.stats.logistic import Effect
from agentlens.stats.sample import Floats, Interval, Ints


@dataclass(frozen=True)
class Corrected:
    interval: Interval
    reliance: float  # The weight λ of the predictions: 0 when they say nothing about the labels.
    correlation: float
    labelled: int
    unlabelled: int

    def more_labels(self, width: float) -> int | None:
        """How many more of these units to label for an interval this wide. None when all would not do."""
        total = self.labelled + self.unlabelled
        n = np.arange(self.labelled, total + 1)
        variance = (1 - self.correlation**2 * (total - n) / total) / n
        enough = (self.interval.high - self.interval.low) * np.sqrt(variance / variance[0]) <= width
        return int(enough.argmax()) if enough.any() else None


def corrected_mean(
    predicted: Floats, label: Floats, item: Ints, weight: Floats, *, is_rate: bool, level: float = 0.95
) -> Corrected:
    """`label` is NaN on the units that were not drawn for labelling. The interval is clustered by `item`."""
    known = ~np.isnan(label)
    y, f, n, rest = label[known], predicted[known], int(known.sum()), int((~known).sum())
    covariance = float(np.cov(y, f)[0, 1]) if n > 1 else 0.0
    informs = rest > 0 and covariance > 1e-12
    reliance = min(1.0, covariance / ((1 + n / rest) * float(predicted.var(ddof=1)))) if informs else 0.0
    correlation = covariance / float(y.std(ddof=1) * f.std(ddof=1)) if informs else 0.0

    item = np.unique(item, return_inverse=True)[1]  # One contestant may have few of all the items.
    value, pull = 0.0, np.zeros(item.max() + 1)
    for rows, values in ((known, y - reliance * f), (~known, reliance * predicted[~known])):
        share = weight[rows] / weight[rows].sum()
        mean = float(share @ values)
        value += mean
        pull += np.bincount(item[rows], share * (values - mean), len(pull))

    # A judge that matches every label may still be wrong once in n times: allow for one such miss.
    miss = reliance if is_rate else max(float(np.ptp(y)) / 2, 1.0 if np.abs(y).max() <= 1 else 0.0)
    effect = Effect(value, pull, len(np.unique(item[known])), (miss / n) ** 2)
    interval = effect.rate_interval(level) if is_rate else effect.interval(level)
    return Corrected(interval, reliance, correlation, n, rest)
