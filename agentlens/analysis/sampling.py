"""From each run's value to the samples that estimators take: trials are averaged, tasks weigh the same."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csc_array

from agentlens.metrics.metric import Metric
from agentlens.metrics.per_run import codes, counted_values, task_codes, task_values
from agentlens.stats import methods
from agentlens.stats.sample import Floats, Ints, Sample, Several
from agentlens.tables.schema import NO_GROUP, TASK, TEXT
from agentlens.tables.tables import Tables

Mask = NDArray[np.bool_]

KIND = "run_kind"  # Runs of different kinds, such as benign and attacked ones, are never pooled.


def mixes_kinds(runs: pl.DataFrame) -> bool:
    return KIND in runs.columns and runs[KIND].drop_nulls().n_unique() > 1


def stressed_runs(runs: pl.DataFrame) -> Mask | None:
    """The runs into which `al.run` put noise, faults or attacks, if there are any."""
    if "stress" not in runs.columns:
        return None
    stressed = runs["stress"].is_not_null() & runs["format"].eq_missing("trials")
    return stressed.to_numpy() if stressed.any() else None


def as_text(column: pl.Series) -> pl.Series:
    """A label of any type as text."""
    if column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Object):
        return pl.Series(column.name, [None if value is None else str(value) for value in column.to_list()], TEXT)
    return (column.fill_nan(None) if column.dtype.is_float() else column).cast(TEXT)


def cluster_codes(runs: pl.DataFrame, task: Ints, pair_on: Sequence[str] = TASK) -> Ints:
    """Each run's independent unit: its task's cluster, else its task. Trials of a task are never units."""
    if {"run_id", "trial"} & set(pair_on):
        pair_on = [name for name in pair_on if name not in ("run_id", "trial")] or TASK
        task = task_codes(runs, pair_on)
    if not runs["cluster"].count():
        return task
    alone = pl.when(pl.col("cluster").is_null()).then(pl.Series(task))
    of_run = codes(runs.select("cluster", *["suite"] * ("suite" in pair_on), alone=alone))
    # Named clusters sort first, so a task that only one log puts in a cluster is in it for both.
    of_task = np.full(task.max() + 1, len(task))
    np.minimum.at(of_task, task, of_run)
    return of_task[task]


@dataclass(frozen=True)
class Values:
    """A metric on each run, and the estimator that suits it. NaN marks a run that does not count."""

    metric: Metric
    total: Floats
    weight: Floats | None
    method: methods.Method
    is_bounded: bool = False  # Whether it is a share that keeps within 0 and 1.
    stressed: Mask | None = None  # Runs that count only where no clean run does.

    @classmethod
    def of(cls, tables: Tables, metric: Metric) -> "Values":
        total, weight = counted_values(tables, metric)
        if metric.aggregation == "quantile" and weight is not None:
            total, weight = np.divide(total, weight, out=np.full_like(total, np.nan), where=weight != 0), None
        stressed = None if metric.under_stress else stressed_runs(tables.run_rows)
        is_inside = not ((total < 0) | (total > (1 if weight is None else weight))).any()
        is_bounded = is_inside and metric.unit == "share"
        return cls(metric, total, weight, _method(metric, total, weight, is_inside), is_bounded, stressed)

    def take(self, runs: Ints) -> "Values":
        """The values of these runs alone."""
        weight = None if self.weight is None else self.weight[runs]
        stressed = None if self.stressed is None else self.stressed[runs]
        return replace(self, total=self.total[runs], weight=weight, stressed=stressed)

    def within(self, runs: Mask) -> "Values":
        """The same values, with only these runs counting."""
        return replace(self, total=np.where(runs, self.total, np.nan))


def _method(metric: Metric, total: Floats, weight: Floats | None, is_inside: bool) -> methods.Method:
    """`is_inside` says that every value lies between 0 and 1."""
    if metric.aggregation == "quantile":
        return methods.quantile(0.5 if metric.q is None else metric.q)
    if is_inside and weight is None:
        is_binary = metric.unit in ("share", "number") and not ((total > 0) & (total < 1)).any()
        if metric.aggregation in ("rate", "task") or (metric.aggregation is None and is_binary):
            return methods.RATE
    if is_inside and metric.unit == "share":
        return methods.MEAN_OF_SHARES if weight is None else methods.SHARE_OF_COUNTS
    is_score = is_inside and metric.unit == "number"
    return methods.MEAN if is_score or (total < 0).any() else methods.AMOUNT


@dataclass(frozen=True)
class Layout:
    """Where the runs fall. A cell is one task in one group, and cells are sorted by group."""

    groups: pl.DataFrame  # One row a group, with the `by` columns.
    cell: Ints  # Of each run.
    group: Ints  # Of each cell.
    task: Ints  # Of each cell.
    cluster: Ints  # Of each cell.
    agent: Ints  # Of each run.

    @classmethod
    def of(cls, labels: pl.DataFrame, task: Ints, cluster: Ints, agent: Ints) -> "Layout":
        """`labels` has each run's `by` columns, or no column for one overall group."""
        if labels.width:
            labels = labels.with_columns(c.fill_nan(None) for c in labels if c.dtype.is_float())
            group = codes(labels)
            groups = labels[np.unique(group, return_index=True)[1]]
            groups = groups.with_columns(as_text(c).fill_null(NO_GROUP) for c in groups if c.null_count())
        else:
            group, groups = np.zeros_like(task), pl.DataFrame()
        _, first, cell = np.unique(group * (task.max(initial=0) + 1) + task, return_index=True, return_inverse=True)
        return cls(groups, cell, group[first], task[first], cluster[first], agent)

    @classmethod
    def by(cls, runs: pl.DataFrame, by: Sequence[str]) -> "Layout":
        task = task_codes(runs, TASK)
        return cls.of(runs.select(by), task, cluster_codes(runs, task), codes(runs.select("agent")))

    @cached_property
    def bounds(self) -> Ints:
        """Where each group's cells start, and where the last one's end."""
        return np.searchsorted(self.group, np.arange(max(self.groups.height, 1) + 1))

    @property
    def is_complete(self) -> bool:
        """Whether every group has every task."""
        return len(self.group) == (len(self.bounds) - 1) * len(np.unique(self.task))

    @cached_property
    def _grid(self) -> csc_array:
        """One row a group and one column a task, with cells counted from 1."""
        return csc_array((np.arange(len(self.task)) + 1, (self.group, self.task)))

    def beside(self, cells: Ints) -> Ints:
        """Every group's cell for the task of each of these, or −1 where it has none."""
        return np.asarray(self._grid[:, self.task[cells]].toarray() - 1)

    def cells(self, values: Values, keep: Mask | None = None) -> "Cells":
        """Average the trials of the kept runs within each cell."""
        total = values.total if keep is None else np.where(keep, values.total, np.nan)
        if values.stressed is not None:
            group, is_clean = self.group[self.cell], ~values.stressed if keep is None else keep & ~values.stressed
            total = np.where(values.stressed & (np.bincount(group, is_clean) > 0)[group], np.nan, total)
        if values.metric.per_task:
            # One agent's tries are never mixed with another's.
            attempts = np.unique(self.cell * (self.agent.max() + 1) + self.agent, return_inverse=True)[1]
            total = task_values(values.metric, total, attempts)
        rows = np.flatnonzero(~np.isnan(total))
        cell, size = self.cell[rows], len(self.group)
        trials = np.bincount(cell, minlength=size)
        divisor = np.maximum(trials, 1)
        mean = np.bincount(cell, total[rows], size) / divisor
        weight = np.ones(size) if values.weight is None else np.bincount(cell, values.weight[rows], size) / divisor
        tasks = Sample(mean, weight, trials / values.metric.trials_per_value, self.cluster)
        if not values.method.by_run:
            return Cells(self, tasks, trials)
        rows = rows[np.argsort(cell, kind="stable")]
        cell = self.cell[rows]
        return Cells(self, tasks, trials, Sample(total[rows], 1 / trials[cell], tasks.trials[cell], self.cluster[cell]))


@dataclass(frozen=True)
class Part:
    """One group's sample, and what it rests on."""

    sample: Sample
    n_tasks: int
    n_runs: int

    @property
    def is_known(self) -> bool:
        return self.n_tasks > 0


@dataclass(frozen=True)
class Cells:
    """A metric's value in every cell of a layout."""

    layout: Layout
    tasks: Sample
    runs: Ints  # How many runs counted in each cell.
    by_run: Sample | None = None  # For quantiles: the runs, sorted by cell.

    @cached_property
    def present(self) -> Mask:
        return self.runs > 0

    @property
    def value(self) -> Floats:
        """Each cell's own value, NaN where it has none."""
        known = self.present & (self.tasks.weight != 0)
        return np.divide(self.tasks.total, self.tasks.weight, out=np.full(len(known), np.nan), where=known)

    def parts(self, keep: Mask | None = None) -> Iterator[Part]:
        """Each group's sample, of the kept cells."""
        keep = self.present if keep is None else keep
        for start, end in pairwise(self.layout.bounds):
            yield self.part(start + np.flatnonzero(keep[start:end]))

    def of_group(self, group: int, cells: Ints) -> Part:
        """The sample of those of these cells that are present. A whole group's is made only once."""
        whole, cells = self.wholes[group], cells[self.present[cells]]
        return whole if len(cells) == whole.n_tasks else self.part(cells)

    @cached_property
    def wholes(self) -> list[Part]:
        return list(self.parts())

    @cached_property
    def n_tasks(self) -> Ints:
        """Of each group: 0 where it has no value."""
        return np.array([whole.n_tasks for whole in self.wholes])

    def several(self, groups: Ints) -> Several:
        """The samples of these groups, which have values."""
        return self._known.take(np.cumsum(self.n_tasks > 0)[groups] - 1)

    @cached_property
    def _known(self) -> Several:
        return Several([whole.sample for whole in self.wholes if whole.is_known])

    def part(self, cells: Ints) -> Part:
        """The sample of these cells."""
        sample, runs = self.tasks.take(cells), self.runs[cells]
        if self.by_run is not None:
            sample = self.by_run.take(np.repeat(self._ends[cells] - runs.cumsum(), runs) + np.arange(runs.sum()))
        return Part(sample, len(cells), int(runs.sum())) if sample.weight.any() else Part(sample, 0, 0)

    @cached_property
    def _ends(self) -> Ints:
        """Where each cell's runs end in `by_run`."""
        return self.runs.cumsum()
