"""What every estimator takes and returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from math import nan, sqrt
from operator import attrgetter
from statistics import NormalDist
from types import EllipsisType
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
T = TypeVar("T")
Numbers: TypeAlias = Any  # One number, or one for each row of a stack.

_VALUE, _UNITS = attrgetter("value"), attrgetter("units")

POWER = 0.8
FEWEST_UNITS = 6  # No verdict rests on fewer tasks or clusters.


@dataclass(frozen=True)
class Sample:
    """One entry a task. The estimate is sum(total) / sum(weight).

    For a rate or a mean, `total` is the task's mean and `weight` is 1. For a ratio they are the task's mean
    numerator and denominator. For a quantile an entry is a run: its value, and 1 / its task's trials.

    The paired tests of rates and means also take a stack: one row a sample, over the same entries and one `cluster`.
    A row has zeros where it lacks an entry.
    """

    total: Floats
    weight: Floats
    trials: Floats
    cluster: Ints
    _known: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    def take(self, rows: NDArray[np.integer] | slice) -> "Sample":
        return Sample(self.total[rows], self.weight[rows], self.trials[rows], self.cluster[rows])

    def only(self, kept: NDArray[np.bool_]) -> "Sample":
        """A stack that lacks all but the `kept` entries."""
        return self if kept.all() else Sample(self.total * kept, self.weight * kept, self.trials * kept, self.cluster)

    def once(self, figure: Callable[..., T], *options: float) -> T:
        """A dear figure of this sample, kept because one sample may be set against hundreds."""
        if (figure, options) not in self._known:
            self._known[figure, options] = figure(self, *options)
        return cast(T, self._known[figure, options])

    @cached_property
    def size(self) -> Numbers:
        """The whole weight, or NaN where there is none."""
        size = self.weight.sum(axis=-1)
        return np.where(size == 0, nan, size)[()]

    @cached_property
    def value(self) -> Numbers:
        return self.total.sum(axis=-1) / self.size

    @cached_property
    def units(self) -> Numbers:
        """The number of independent units: clusters, which are tasks unless the log groups them."""
        return np.count_nonzero(self.by_cluster(self.trials), axis=-1)

    def by_cluster(self, values: Floats) -> Floats:
        """Sum one value an entry to one value a cluster."""
        if (self.cluster[1:] > self.cluster[:-1]).all():
            return values
        order = np.argsort(self.cluster, kind="stable")
        return np.add.reduceat(values[..., order], np.flatnonzero(np.diff(self.cluster[order], prepend=-1)), axis=-1)

    def influence(self) -> Floats:
        """Each cluster's linearised pull on the estimate, scaled so that its mean is the estimate's error."""
        residual = self.by_cluster(self.total - self.value[..., None] * self.weight)
        return np.asarray(residual * (self.units / self.size)[..., None])


@dataclass(frozen=True)
class Several:
    """Samples to set against one other, all at once. Their figures come as arrays, with a row for each `chosen` one."""

    samples: list[Sample]
    chosen: Ints | EllipsisType = ...
    _known: dict[object, Any] = field(default_factory=dict, repr=False)

    def take(self, chosen: Ints) -> "Several":
        return Several(self.samples, chosen, self._known)

    def once(self, figure: Callable[..., Any], *options: float) -> Numbers:
        if (figure, options) not in self._known:
            self._known[figure, options] = np.array([sample.once(figure, *options) for sample in self.samples])
        return self._known[figure, options][self.chosen]

    @property
    def value(self) -> Numbers:
        return self.once(_VALUE)

    @property
    def units(self) -> Numbers:
        return self.once(_UNITS)


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float = nan
    high: float = nan


@dataclass(frozen=True)
class Difference:
    """Candidate minus baseline. NaN stands for what the sample cannot say."""

    diff: Numbers
    low: Numbers = nan
    high: Numbers = nan
    p_value: Numbers = nan
    detectable: Numbers = nan

    def where(self, holds: Numbers, otherwise: "Difference") -> "Difference":
        both = zip(vars(self).values(), vars(otherwise).values(), strict=True)
        return Difference(*(np.where(holds, mine, theirs)[()] for mine, theirs in both))


def z_critical(level: float) -> float:
    """The normal quantile of a two-sided interval."""
    return NormalDist().inv_cdf((1 + level) / 2)


def normal_p_value(z: Numbers) -> Numbers:
    from scipy.special import erfc  # Loading logs imports this module, and needs no SciPy.

    return erfc(abs(z) / sqrt(2))


def freedom(units: Numbers) -> Numbers:
    """The degrees of freedom. One unit shows no spread, so all that rests on it is NaN."""
    return np.where(units > 1, units - 1, nan)[()]


Z_POWER = NormalDist().inv_cdf(POWER)


def harmonic_mean(*samples: Floats) -> Numbers:
    """Of all these values together, but for zeros."""
    count = sum(np.count_nonzero(values, axis=-1) for values in samples)
    return count / sum((1 / np.where(values > 0, values, np.inf)).sum(axis=-1) for values in samples)
