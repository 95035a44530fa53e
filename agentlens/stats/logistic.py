"""Logistic fits with sandwich errors, clustered by item."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from math import isnan, log, nan, sqrt
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, stdtrit

from agentlens.stats.rates import wilson
from agentlens.stats.sample import FEWEST_UNITS, Floats, Interval, Ints, Numbers, z_critical

MOST_STEPS = 100


@dataclass(frozen=True)
class Effect:
    """An estimate, with each item's pull on it. Effects from the same items can be combined through their pulls."""

    value: float
    pull: Floats
    items: int
    floor: float = 0.0  # Variance that the pulls cannot show, as when every verdict is the same.

    def interval(self, level: float) -> Interval:
        if self.items < FEWEST_UNITS:
            return Interval(self.value)
        error = sqrt(float(np.square(self.pull).sum()) * self.items / (self.items - 1) + self.floor)
        half = float(stdtrit(self.items - 1, (1 + level) / 2)) * error
        return Interval(self.value, self.value - half, self.value + half)

    def rate_interval(self, level: float) -> Interval:
        """For a rate: Wilson's interval, on the number of independent verdicts that would be as precise."""
        rate, plain = min(1.0, max(0.0, self.value)), self.interval(level)
        if isnan(plain.low):
            return Interval(rate)
        half = (plain.high - plain.low) / 2
        if half < 1e-9 or rate * (1 - rate) < 1e-12:
            return wilson(rate, self.items, level)
        return wilson(rate, max(self.items / 2, rate * (1 - rate) * (z_critical(level) / half) ** 2), level)


@dataclass(frozen=True)
class Fit:
    """Where columns depend on each other, `coef` is the shortest solution, and only some contrasts mean anything."""

    design: Any
    row: Ints  # Each outcome's, in the design.
    coef: Floats
    fitted: Floats
    count: Numbers  # Of the verdicts that each outcome is the mean of.
    bread: Floats  # The inverse of the information.
    blind: Floats  # Spans the contrasts that the data say nothing of.
    residual: sparse.coo_array  # One row an item, and one column a row of the design.
    items: int

    @cached_property
    def scores(self) -> Any:
        return self.residual @ self.design

    @cached_property
    def slope(self) -> Floats:
        """How fast each outcome's wins move with its log-odds."""
        return self.count * self.fitted * (1 - self.fitted)

    @cached_property
    def _toss(self) -> float:
        """One coin toss more, or a judge that never varies would have an interval of no width."""
        return float(4 * self.slope.sum())

    def term(self, column: int) -> Effect:
        return self.effect(np.eye(1, len(self.coef), column % len(self.coef))[0])

    def effect(self, contrast: Floats) -> Effect:
        """A weighted sum of the coefficients: NaN when the data cannot tell it from the others."""
        if np.abs(contrast @ self.blind).max(initial=0) > 1e-6:
            return Effect(nan, np.zeros(self.residual.shape[0]), 0)
        direction = self.bread @ contrast
        floor = float(contrast @ direction / self._toss)
        return Effect(float(contrast @ self.coef), self.scores @ direction, self.items, floor)


def fit(
    design: Any,
    outcome: Floats,
    item: Ints,
    row: Ints | None = None,
    *,
    count: Numbers = 1,
    n_items: int | None = None,
    smooth: bool = True,
    gram: Callable[[Floats], Floats] | None = None,
) -> Fit:
    """Fit outcomes between 0 and 1 on an array, or on a CSR array with its `gram`: XᵀWX, from the rows' weights.

    Outcomes may share rows of the design: `row` then has each one's. An outcome is the mean of `count` verdicts.
    `smooth` spreads half a verdict over the outcomes, which keeps every fit finite.
    """
    count = np.broadcast_to(count, len(outcome))
    n, (height, width) = count.sum(), design.shape
    if smooth:
        outcome = (outcome * n + 0.25) / (n + 0.5)
    row = np.arange(len(outcome)) if row is None else row
    seen, won = (np.bincount(row, weights, height).astype(np.float64) for weights in (count, count * outcome))
    gram = gram or partial(_gram, design)
    sizes, axes = np.linalg.eigh(whole := gram(seen))
    blind = axes[:, sizes <= 1e-11 * sizes.max()]
    # This keeps the information invertible: along what is blind, and slightly where a direction is predicted perfectly.
    padding = blind @ blind.T + 1e-9 * np.eye(width)
    coef, fitted, loss, information = np.zeros(width), np.full(height, 0.5), n * log(2), whole / 4 + padding
    for _ in range(MOST_STEPS):
        step = np.linalg.solve(information, design.T @ (won - seen * fitted))
        if np.abs(step).max() < 1e-8:
            break
        while (tried := _loss(log_odds := design @ (coef + step), won, seen)) > loss + 1e-9 * n:
            step /= 2
        coef, loss, fitted = coef + step, tried, expit(log_odds)
        information = gram(seen * fitted * (1 - fitted)) + padding
    fitted = fitted[row]
    residual = sparse.coo_array((count * (outcome - fitted), (item, row)), (n_items or int(item.max()) + 1, height))
    bread, items = np.linalg.inv(information) - blind @ blind.T, int(np.count_nonzero(np.bincount(item)))
    return Fit(design, row, coef, fitted, count, bread, blind, residual, items)


def shared_rows(code: Ints, *terms: Floats) -> tuple[Ints, Ints]:
    """For outcomes that share a row of a design: one outcome of each row, and each outcome's row.

    They do when their `code` and their terms, of -1, 0 or 1, are the same. With any other term, none do.
    """
    for term in terms:
        if (term != (sign := np.sign(term))).any():
            return (np.arange(len(code)),) * 2
        code = 3 * code + sign.astype(np.int64) + 1
    row = np.cumsum(np.bincount(code) > 0)[code] - 1
    one = np.empty(row.max() + 1, np.int64)
    one[row] = np.arange(len(row))
    return one, row


def _gram(design: Floats, weight: Floats) -> Floats:
    return (design.T * weight) @ design


def _loss(log_odds: Floats, won: Floats, seen: Floats) -> float:
    return float(seen @ (np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))) - won @ log_odds)
