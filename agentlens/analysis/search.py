"""The search behind `explain`: which slices carry a change, and which signals go with it there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from agentlens.analysis.pairing import Arms
from agentlens.analysis.sampling import Layout, Mask
from agentlens.analysis.signals import FAULT, Signal
from agentlens.analysis.slices import Slices
from agentlens.stats.sample import Floats, normal_p_value
from agentlens.stats.subgroups import Estimates

_MOST_SLICES = 6
_LEAD_LEVEL = 0.01  # A signal is a lead when it changed in one slice, this far beyond noise after the whole search.
_LEAD_SHARE = 0.5  # The share of the error rate that is kept for the slices that leads point to.
_LOSS_SHARE = 0.75  # The share of each slice's error rate that goes to losses, which are the news.
_USUAL = 0.85  # How far a signal is marked down for what ordinary failures show too.
_WEAK = 0.35  # A signal that scores under this share of the best one is left out.


@dataclass(frozen=True)
class Sides:
    """A number for each task on each side. NaN where a side has none."""

    before: Floats
    after: Floats

    def only(self, tasks: Mask) -> "Sides":
        return Sides(np.where(tasks, self.before, np.nan), np.where(tasks, self.after, np.nan))


@dataclass(frozen=True)
class Place:
    """A slice where the outcome changed. `tasks` is what it covers: for the whole, what no other slice took."""

    at: int
    tasks: Mask
    change: float
    p_adjusted: float


@dataclass(frozen=True)
class Cause:
    signal: Signal
    change: float
    p_adjusted: float
    score: float


@dataclass(frozen=True)
class Search:
    arms: Arms
    layout: Layout
    slices: Slices
    outcome: Floats  # Of each run.
    signals: Sequence[Signal]
    searched: int  # How many signals were looked at.
    alpha: float
    lower_is_better: bool

    def is_loss(self, change: Any) -> Any:
        return change > 0 if self.lower_is_better else change < 0

    def sides(self, values: Floats) -> Sides:
        """Average each side's trials, on the runs that count towards the outcome."""
        counts = ~np.isnan(values) & ~np.isnan(self.outcome)
        cell, tasks = (self.layout.cell * 2 + self.arms.is_candidate)[counts], len(self.layout.group)
        with np.errstate(invalid="ignore"):
            means = np.bincount(cell, values[counts], 2 * tasks) / np.bincount(cell, minlength=2 * tasks)
        sides = Sides(means[0::2], means[1::2])
        return sides.only(~np.isnan(sides.after - sides.before)) if self.arms.shared else sides

    def changes(self, sides: Sides) -> Estimates:
        return self.slices.subgroups.changes(sides.before, sides.after, bool(self.arms.shared))

    @cached_property
    def by_task(self) -> dict[Signal, Sides]:
        return {signal: self.sides(signal.scaled) for signal in self.signals}

    @cached_property
    def shifts(self) -> dict[Signal, Estimates]:
        """How each signal changed in each slice."""
        return {signal: self.changes(sides) for signal, sides in self.by_task.items()}

    def places(self, overall_p: float) -> Iterator[Place]:
        """Take the slice that fits best, set its tasks aside, and look again. `overall_p` is the comparison's own."""
        outcome, left, shifts = self._outcome, np.ones(len(self.layout.group), bool), self.shifts
        for _ in range(_MOST_SLICES):
            found, leads = self.changes(outcome.only(left)), self.leads(shifts)
            weight, p = self._weights(leads), found.p_value
            p[0] = overall_p if left.all() else p[0]
            p[1:] /= 2 * np.where(self.is_loss(found.value[1:]), _LOSS_SHARE, 1 - _LOSS_SHARE)
            at = self._best(found, p / weight, weight, left)
            if p[at] / weight[at] >= self.alpha:
                return
            yield Place(at, self.slices.tasks(at) if at else left, found.value[at], p[at] / weight[at])
            left = left & ~self.slices.tasks(at)
            if not left.any():
                return
            shifts = {signal: self.changes(self.by_task[signal].only(left)) for signal in leads}

    def leads(self, shifts: dict[Signal, Estimates]) -> dict[Signal, int]:
        """The signals that changed in one slice far more than elsewhere, each with its slice."""
        leads = {}
        for signal, shift in shifts.items():
            is_local = _excess_p(shift) * self.searched / self.slices.weight < _LEAD_LEVEL
            if is_local.any():
                leads[signal] = _likeliest(shift, self.slices.weight, is_local)
        return leads

    def causes(self, place: Place) -> list[Cause]:
        """The signals that changed in a place and set its changed tasks apart, the best first."""
        found = [cause for signal in self.signals if (cause := self._cause(signal, place))]
        found.sort(key=lambda cause: -cause.score)
        return [cause for cause in found if cause.score >= _WEAK * found[0].score]

    def _weights(self, leads: dict[Signal, int]) -> Floats:
        """Weights for Bonferroni's correction. Behaviour shows where to look far more sharply than outcomes do."""
        if not self.signals or len(self.slices.names) == 1:
            return self.slices.weight
        votes = np.bincount(np.array([*leads.values()], int), [s.weight for s in leads], len(self.slices.names))
        return (1 - _LEAD_SHARE) * self.slices.weight + _LEAD_SHARE * votes / (votes.sum() or 1)

    def _best(self, found: Estimates, adjusted: Floats, weight: Floats, left: Mask) -> int:
        """A slice must beat the whole: by a larger and clearer change, or by differing from the rest."""
        is_what_is_left = (self.slices.subgroups.members @ ~left == 0) & (found.size == found.size[0])
        is_what_is_left &= ~left.all()  # Before any is taken, such a slice is only another name for the whole.
        is_clearer = (adjusted < adjusted[0]) & (_excess_p(found) < 1)
        stands_out = is_clearer | (_excess_p(found, 1) / weight < self.alpha) | is_what_is_left
        eligible = (adjusted < self.alpha) & stands_out
        eligible[0] = False
        return _likeliest(found, weight, eligible) if eligible.any() else 0

    def _cause(self, signal: Signal, place: Place) -> Cause | None:
        shift = self.shifts[signal] if place.at else self.changes(self.by_task[signal].only(place.tasks))
        here = shift.take([0, place.at])
        p = max(here.p_value[1], _excess_p(here)[1] if place.at else 0) * self.searched
        if p >= self.alpha:
            return None
        separation, usual = self._separation(signal, place) * np.sign(place.change * shift.value[place.at])
        usual = np.clip(usual, 0, max(separation, 0))
        if not place.at:
            # With no "elsewhere" to set it against, the link to the tasks that changed is all the evidence there is.
            link = separation if signal.weight == FAULT else separation - usual
            p = max(p, normal_p_value(link * np.sqrt(shift.units[0] - 1)) * self.searched)
        if p >= self.alpha or separation <= 0:
            return None
        return Cause(signal, shift.value[place.at], p, signal.weight * (separation - _USUAL * usual))

    @cached_property
    def _outcome(self) -> Sides:
        return self.sides(self.outcome)

    def _separation(self, signal: Signal, place: Place) -> Floats:
        """The correlation of tasks' changes in the signal and the outcome, and the part that any failure brings."""
        is_loss = self.is_loss(place.change)
        outcome, values = (self._moves(sides, is_loss) for sides in (self._outcome, self.by_task[signal]))
        known = ~np.isnan(outcome + values) & (place.tasks | bool(place.at))
        usual = outcome * self._usual_slopes(signal, place, is_loss)
        outcome, values, usual = (each[known] - each[known].mean() for each in (outcome, values, usual))
        spread = np.linalg.norm(outcome) * np.linalg.norm(values)
        return np.array([outcome @ values, outcome @ usual]) / spread if spread > 1e-9 else np.zeros(2)

    def _moves(self, sides: Sides, is_loss: bool) -> Floats:
        """Each task's change. With no pairs, it is how far a task of the worse side lies from the better side."""
        if self.arms.shared:
            return sides.after - sides.before
        return sides.after - np.nanmean(sides.before) if is_loss else np.nanmean(sides.after) - sides.before

    def _usual_slopes(self, signal: Signal, place: Place, is_loss: bool) -> Floats:
        """For each task, how the signal goes with the outcome on the better side, inside the place or outside it."""
        values, region = signal.scaled, place.tasks.astype(int)
        runs = (self.arms.is_baseline if is_loss else self.arms.is_candidate) & ~np.isnan(values + self.outcome)
        task = self.layout.cell[runs]
        has_trials = len(task) > 1.5 * np.count_nonzero(np.bincount(task))
        peers = task if has_trials else region[task]
        outcome = self.outcome[runs] - (np.bincount(peers, self.outcome[runs]) / np.bincount(peers).clip(1))[peers]
        products, squares = (np.bincount(region[task], outcome * each, 2) for each in (values[runs], outcome))
        return (products / squares.clip(1e-9))[region]


def _excess_p(found: Estimates, factor: float = 2) -> Floats:
    """The p-value of each slice against the rest, or 1 unless it changed `factor` times as much as they did."""
    excess = found.against_rest()
    rest = (found.value - excess.value) * np.sign(found.value)
    p, is_larger = np.ones(len(rest)), np.abs(found.value) > factor * rest
    p[is_larger] = excess.take(is_larger).p_value
    return p


def _likeliest(found: Estimates, weight: Floats, eligible: Mask) -> int:
    return int(np.argmax(np.where(eligible, found.fit + 2 * np.log(weight), -np.inf)))
