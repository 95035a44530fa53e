"""Many arms over one set of tasks: agents on a leaderboard, or periods of a history."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from agentlens.analysis.differences import Row, family, tested
from agentlens.analysis.sampling import Cells, Layout, Mask, Values, cluster_codes
from agentlens.analysis.subsets import indices_by
from agentlens.analysis.summary import estimates
from agentlens.metrics.per_run import codes, task_codes
from agentlens.stats.multiple import holm
from agentlens.stats.sample import Floats, Ints, Numbers, Sample, Several
from agentlens.traces.traces import Traces

_OF_PAIRS = ("diff", "low", "high", "p_value", "n_tasks", "n_units", "is_paired")


@dataclass(frozen=True)
class Panel:
    traces: Traces
    arm: Ints  # Of each run, from 0.
    task: Ints
    cluster: Ints
    agent: Ints  # Tries of different agents, or in different arms, are never mixed.
    runs: list[Ints]  # Of each arm.

    @classmethod
    def of(cls, traces: Traces, arm: Ints, pair_on: Sequence[str]) -> "Panel":
        rows = traces.run_rows
        task, agent = task_codes(rows, pair_on), codes(rows.select("agent", arm=arm))
        return cls(traces, arm, task, cluster_codes(rows, task, pair_on), agent, indices_by(arm))

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(pl.DataFrame({"arm": self.arm}), self.task, self.cluster, self.agent)

    def estimates(self, values: Values, level: float) -> pl.DataFrame:
        """One row an arm, in order."""
        return estimates(values, self.layout, level).drop("arm")

    def contrasts(self, values: Values, couples: Iterable[tuple[int, int]], level: float) -> list[Row]:
        """The second arm of each couple against the first, uncorrected."""
        cells = self.layout.cells(values)
        return [contrast(values, cells, couple, level) for couple in couples]

    def every_pair(self, values: Values, level: float) -> dict[str, Floats]:
        """A square for each figure of a contrast: the row's arm against the column's, uncorrected."""
        cells, size = self.layout.cells(values), len(self.runs)
        squares = {name: np.full((size, size), np.nan) for name in _OF_PAIRS}
        # A stack is as wide as its baseline's tasks, so each arm meets those that have more.
        order = np.argsort(-np.diff(self.layout.bounds), kind="stable")
        for at in range(1, size):
            for others, row in _against(values, cells, order[at], order[:at], level):
                turned = row | {"diff": -row["diff"], "low": -row["high"], "high": -row["low"]}
                for name, square in squares.items():
                    square[others, order[at]], square[order[at], others] = row[name], turned[name]
        return squares

    def pooled_contrast(self, values: Values, first: Sequence[int], second: Sequence[int], level: float) -> Row:
        """The runs of some arms against those of some others."""
        rows = np.concatenate([self.runs[arm] for arm in (*first, *second)])
        side = pl.DataFrame({"side": np.isin(self.arm[rows], second)})
        layout, kept = Layout.of(side, self.task[rows], self.cluster[rows], self.agent[rows]), values.take(rows)
        return contrast(kept, layout.cells(kept), (0, 1), level)


def contrast(values: Values, cells: Cells, groups: tuple[int, int], level: float) -> Row:
    layout = cells.layout
    one, other = (np.arange(layout.bounds[group], layout.bounds[group + 1]) for group in groups)
    _, mine, theirs = np.intersect1d(layout.task[one], layout.task[other], assume_unique=True, return_indices=True)
    if is_paired := _can_pair(len(mine), min(len(one), len(other))):
        both = cells.present[one[mine]] & cells.present[other[theirs]]
        one, other = one[mine[both]], other[theirs[both]]
    before, after = map(cells.of_group, groups, (one, other))
    return family([(values, before, after)], is_paired, {}, level)[0] | {"is_paired": is_paired}


def corrected(rows: Sequence[Row], level: float) -> list[Row]:
    """Contrasts as one family under Holm's correction."""
    adjusted = holm([row["p_value"] for row in rows])
    return [
        row | {"p_adjusted": p, "verdict": row["verdict"] if p < 1 - level else "inconclusive"}
        for row, p in zip(rows, adjusted, strict=True)
    ]


def _can_pair(shared: Numbers, fewer: int) -> Numbers:
    """Two groups that have few of the smaller one's tasks in common are not paired."""
    return shared >= fewer / 10


def _against(values: Values, cells: Cells, base: int, others: Ints, level: float) -> Iterator[tuple[Numbers, Row]]:
    """Contrasts with a smaller group: the paired ones at once, then the unpaired, then any that are left."""
    if n_tasks := cells.n_tasks[base]:
        own, whole = np.arange(*cells.layout.bounds[base : base + 2]), cells.wholes[base].sample
        theirs, their_tasks = cells.layout.beside(own)[others], cells.n_tasks[others]
        is_paired = _can_pair((theirs >= 0).sum(axis=1), len(own))
        both = (theirs >= 0) & cells.present[own] & cells.present[theirs]
        shared, apart = both.sum(axis=1), ~is_paired & (their_tasks > 0)
        after: Sample | Several
        if values.method.by_run:
            # Runs cannot be stacked, so these are the groups that keep all their tasks when paired.
            together = (shared == n_tasks) & (shared == their_tasks) & is_paired
            before, after = whole, Several([cells.wholes[other].sample for other in others[together]])
        else:
            weighs = cells.tasks.weight
            together = is_paired & (both & (weighs[own] != 0)).any(axis=1) & (both & (weighs[theirs] != 0)).any(axis=1)
            before, after = _stacks(cells.tasks, own, theirs[together], both[together])
        if together.any():
            row = tested(values, before, after, True, level, 0)
            yield others[together], row | {"n_tasks": shared[together], "is_paired": True}
        if apart.any():
            row = tested(values, whole, cells.several(others[apart]), False, level, 0)
            yield others[apart], row | {"n_tasks": np.minimum(n_tasks, their_tasks[apart]), "is_paired": False}
        others = others[~together & ~apart]
    for other in others:
        yield other, contrast(values, cells, (base, other), level)


def _stacks(tasks: Sample, own: Ints, theirs: Ints, both: Mask) -> list[Sample]:
    sides = (Sample(tasks.total[at], tasks.weight[at], tasks.trials[at], tasks.cluster[own]) for at in (own, theirs))
    return [side.only(both) for side in sides]
