"""Means and changes in many overlapping subgroups at once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, eye_array
from scipy.special import stdtr

from agentlens.stats.sample import FEWEST_UNITS, Floats, Ints

_PRIOR_UNITS = 3  # How many units' worth of the whole's variance a subgroup borrows.


@dataclass(frozen=True)
class Estimates:
    """One entry a subgroup. The first is the whole."""

    value: Floats
    variance: Floats  # Of the estimate.
    size: Floats  # Members with a value.
    units: Floats  # Independent clusters among them.

    def take(self, rows: ArrayLike) -> "Estimates":
        return Estimates(*(column[rows] for column in vars(self).values()))

    @property
    def p_value(self) -> Floats:
        """Against zero, by Student's t. It is 1 where there are too few units."""
        with np.errstate(all="ignore"):
            p = 2 * stdtr(self.units - 1, -np.abs(self.value) / np.sqrt(self.variance))
        return np.where((self.units >= FEWEST_UNITS) & (np.abs(self.value) > 1e-12), np.nan_to_num(p, nan=1), 1.0)

    def against_rest(self) -> "Estimates":
        """Each subgroup less everything outside it, whose variance is taken to be that of the whole."""
        with np.errstate(all="ignore"):
            outside = np.where(self.size < self.size[0], 1 - self.size / self.size[0], np.nan)
            excess, variance = (self.value - self.value[0]) / outside, self.variance + self.variance[0] / outside
            return Estimates(excess, variance, self.size * outside, self.units)

    @property
    def fit(self) -> Floats:
        """Twice the log-likelihood gained by giving a subgroup a mean of its own, if all share one variance."""
        excess = self.against_rest()
        return np.nan_to_num(excess.value**2 * excess.size / max(self.variance[0] * self.size[0], 1e-12))


class Subgroups:
    """`member[i]` is in `group[i]`, and group 0 holds everyone. `cluster` has one entry a member."""

    def __init__(self, group: Ints, member: Ints, cluster: Ints) -> None:
        self.members = _incidence(group, member, len(cluster))
        self._pieces, self._groups = eye_array(len(cluster), format="csr"), self.members
        if len(np.unique(cluster)) < len(cluster):
            # A piece is the part of one cluster that lies in one group.
            _, first, piece = np.unique(group * (cluster.max() + 1) + cluster[member], True, True)
            self._pieces = _incidence(piece, member, len(cluster))
            self._groups = _incidence(group[first], np.arange(len(first)))

    def means(self, values: Floats) -> Estimates:
        """With a cluster-robust variance. NaN is no value."""
        known = ~np.isnan(values)
        total, size = self._pieces @ np.where(known, values, 0), self._pieces @ known.astype(np.float64)
        terms = np.column_stack([total, size, size > 0, total**2, total * size, size**2])
        sums, sizes, units, total_squares, products, size_squares = (self._groups @ terms).T
        with np.errstate(all="ignore"):
            mean = sums / sizes
            spread = np.maximum(total_squares - 2 * mean * products + mean**2 * size_squares, 0)
            # A few units can agree by luck, so a subgroup may not look much steadier than the whole.
            borrowed = _PRIOR_UNITS * spread[0] / size_squares[0] * size_squares / units
            per_unit = np.maximum(spread / (units - 1), (spread + borrowed) / (units - 1 + _PRIOR_UNITS))
            return Estimates(mean, per_unit * units / sizes**2, sizes, units)

    def changes(self, before: Floats, after: Floats, paired: bool) -> Estimates:
        if paired:
            return self.means(after - before)
        one, other = self.means(before), self.means(after)
        units = np.minimum(one.units, other.units)
        return Estimates(other.value - one.value, one.variance + other.variance, one.size + other.size, units)


def _incidence(rows: Ints, columns: Ints, width: int | None = None) -> csr_array:
    return csr_array((np.ones(len(rows)), (rows, columns)), (rows.max() + 1, width or columns.max() + 1))
