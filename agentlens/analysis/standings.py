"""`leaderboard`: many agents ranked, in tiers that the data cannot tell apart."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from agentlens.analysis import notes
from agentlens.analysis.arguments import By, check_level, spared, task_keys
from agentlens.analysis.differences import is_clear, way
from agentlens.analysis.panel import Panel
from agentlens.analysis.sampling import Values, as_text
from agentlens.analysis.subsets import one_kind
from agentlens.analysis.summary import figures
from agentlens.display import numbers
from agentlens.display.card import caveats, sources
from agentlens.display.result import Result
from agentlens.errors import AgentlensError
from agentlens.metrics.catalogue import MetricLike, find
from agentlens.metrics.facts import check_traces
from agentlens.metrics.metric import Metric
from agentlens.metrics.per_run import codes
from agentlens.stats.multiple import holm
from agentlens.stats.sample import Floats, Ints
from agentlens.tables.schema import INT, TASK
from agentlens.text.words import count, listing
from agentlens.traces.traces import Traces

_PAIR_COLUMNS = ("first", "second", "diff", "low", "high", "p_adjusted", "verdict", "n_tasks")
_KINDS = {"unsolved": "Solved by nobody", "solved": "Solved by everybody", "flaky": "Flaky"}
_METHOD = (
    "Each pair of agents is compared on the tasks that both ran, with Holm's correction over all pairs. Agents rank "
    "by the strengths that best fit those differences. Going down the ranking, a new tier starts at the first agent "
    "that is clearly behind one in the current tier, so neighbours in two tiers may still be too close to call."
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Leaderboard(Result):
    """`table` has one row an agent, the best first. In `pairs`, `diff` and `verdict` are of `first` against `second`.

    `tasks` has each task's success `rate`, and its `kind`: `unsolved`, `solved`, `flaky` or null.
    """

    traces: Traces
    metric: Metric
    pairs: pl.DataFrame
    tasks: pl.DataFrame
    confidence_level: float

    @property
    def unsolved(self) -> pl.DataFrame:
        """The tasks that no run solved."""
        return self.tasks.filter(kind="unsolved")

    @property
    def solved(self) -> pl.DataFrame:
        """The tasks that every run solved."""
        return self.tasks.filter(kind="solved")

    @property
    def flaky(self) -> pl.DataFrame:
        """The tasks that some agent both solved and failed."""
        return self.tasks.filter(kind="flaky").sort("flaky_agents", descending=True, maintain_order=True)

    def view(self) -> pl.DataFrame:
        return pl.DataFrame(
            {name: row[name] for name in ("tier", "rank", "agent")}
            | figures(row, self.metric.unit, self.confidence_level, f"{self.metric.name} ")
            | {"tasks": row["n_tasks"]}
            for row in self.table.iter_rows(named=True)
        )

    def sections(self) -> dict[str, pl.DataFrame]:
        found = [(title, getattr(self, kind)) for kind, title in _KINDS.items()]
        rows = [(title, tasks.height, listing(tasks["task_id"].drop_nulls(), 5)) for title, tasks in found]
        kinds = pl.DataFrame(rows, ["kind", "tasks", "such as"], orient="row")
        return {"": self.view(), "Tasks": kinds if self.tasks.height else kinds.clear()}


def leaderboard(
    traces: Traces,
    metric: MetricLike = "success",
    *,
    on: str = "agent",
    pair_on: By = TASK,
    confidence_level: float = 0.95,
) -> Leaderboard:
    """Rank the values of the column `on` by paired comparisons, and list the tasks that tell nothing or are flaky.

    >>> import agentlens as al
    >>> al.leaderboard(al.example()).table.select("agent", "tier").rows()
    [('v2', 1), ('v1', 2)]
    """
    keys = task_keys(pair_on)
    check_traces(traces, on, *keys)
    check_level(confidence_level)
    traces, keys = spared(traces, keys, ("rate", "agents", "flaky_agents", "kind"))
    traces, kinds = one_kind(traces, on)
    chosen, named = find(traces, metric), as_text(traces.run_rows[on])
    measured = named.filter(~np.isnan(Values.of(traces, chosen).total)).drop_nulls().unique().sort()
    if len(measured) < 2:
        raise AgentlensError(
            f"A leaderboard needs {chosen.name} for two or more of {on}, and has it for {len(measured)}."
        )
    left_out = sorted(set(named.drop_nulls().unique()) - set(measured))
    traces = traces.where(named.is_in(measured.implode()))
    panel = Panel.of(traces, codes(as_text(traces.run_rows[on]).to_frame()), keys)
    values, sign = Values.of(traces, chosen), -1 if chosen.direction == "lower" else 1
    squares = panel.every_pair(values, confidence_level)
    order = np.argsort(-sign * _strengths(squares).round(10), kind="stable")
    pairs = _pairs(squares, order, measured, chosen, confidence_level)
    table = panel.estimates(values, confidence_level).with_columns(agent=measured)[order]
    table = table.with_columns(rank=pl.int_range(1, pl.len() + 1), tier=_tiers(pairs, len(order)))
    table = table.select("rank", "agent", "estimate", "low", "high", "tier", "n_tasks", "n_runs")
    remarks = [*kinds, *_coverage(panel, pairs, left_out, chosen), *notes.set_aside(traces.run_rows, on)]
    return Leaderboard(
        table=table,
        headline=_headline(table, chosen),
        notes=(*remarks, *caveats(traces)),
        method=_METHOD,
        sources=sources(traces),
        traces=traces,
        metric=chosen,
        pairs=pairs.select(*_PAIR_COLUMNS),
        tasks=_tasks(panel, keys),
        confidence_level=confidence_level,
    )


def _strengths(squares: dict[str, Floats]) -> Floats:
    """Least squares on the pairs' differences, so that running only easy tasks earns no rank."""
    is_known = np.isfinite(squares["diff"])
    # An unpaired difference mostly measures the tasks, so it counts only where nothing else links two agents.
    weight = np.where(is_known, squares["n_tasks"] * np.where(squares["is_paired"], 1, 1e-4), 0)
    lead = np.sum(weight * squares["diff"], axis=1, where=is_known)
    return np.asarray(np.linalg.lstsq(np.diag(weight.sum(axis=1)) - weight, lead)[0], np.float64)


def _pairs(squares: dict[str, Floats], order: Ints, names: pl.Series, metric: Metric, level: float) -> pl.DataFrame:
    """Each agent against every one that ranks below it."""
    first, second = order[np.stack(np.triu_indices(len(order), 1))]
    found = {name: square[first, second] for name, square in squares.items()}
    found["p_adjusted"] = holm(found["p_value"])
    is_apart = pl.Series(is_clear(found["n_units"], found["p_adjusted"], level))
    moved = pl.when(pl.col("diff") > 0).then(pl.lit(way(metric, True))).otherwise(pl.lit(way(metric, False)))
    return pl.DataFrame(found, nan_to_null=True).with_columns(
        pl.col("n_tasks").cast(INT),
        first=names[first],
        second=names[second],
        verdict=pl.when(is_apart).then(moved).otherwise(pl.lit("inconclusive")),
    )


def _tiers(pairs: pl.DataFrame, agents: int) -> Ints:
    is_apart, starts = np.zeros((agents, agents), bool), [0]
    is_apart[np.triu_indices(agents, 1)] = pairs["verdict"] != "inconclusive"
    for rank in range(agents):
        if is_apart[starts[-1] : rank, rank].any():
            starts.append(rank)
    return np.searchsorted(starts, np.arange(agents), side="right")


def _tasks(panel: Panel, keys: list[str]) -> pl.DataFrame:
    runs = panel.traces.run_rows.select(*dict.fromkeys([*keys, "task_id", "success", "status"]))
    runs = runs.with_columns(_task=panel.task, _arm=panel.arm).filter(pl.col("status") != "infra_error")
    rate, named = pl.col("rate"), pl.col(*dict.fromkeys([*keys, "task_id"])).first()
    each = runs.drop_nulls("success").group_by("_task", "_arm").agg(named, rate=pl.col("success").mean())
    tasks = each.group_by("_task").agg(
        named, rate.mean(), agents=pl.len(), flaky_agents=rate.is_between(0, 1, "none").sum()
    )
    is_everybody = (rate == 1) & (pl.col("agents") == len(panel.runs))
    tests = {"unsolved": rate == 0, "solved": is_everybody, "flaky": pl.col("flaky_agents") > 0}
    kind = pl.coalesce(pl.when(test).then(pl.lit(name)) for name, test in tests.items())
    return tasks.with_columns(kind=kind).sort("_task").drop("_task")


def _coverage(panel: Panel, pairs: pl.DataFrame, left_out: list[str], metric: Metric) -> Iterator[str]:
    if left_out:
        yield f"Left out for want of {metric.name}: {listing(left_out)}."
    if unpaired := pairs.filter(is_paired=0).height:
        yield f"Compared unpaired, for want of shared tasks: {count(unpaired, 'pair')}. Their tasks may differ in ease."
    elif not panel.layout.is_complete:
        yield "Not all ran the same tasks. Estimates are on each one's own tasks, and ranks on those that pairs share."


def _headline(table: pl.DataFrame, metric: Metric) -> str:
    top, tiers = table.filter(tier=1), table["tier"][-1]
    if tiers == 1:
        return f"The {table.height} agents cannot be told apart on {metric.name}."
    best = f"{top[0, 'agent']} leads on {metric.name} with {numbers.amount(top[0, 'estimate'], metric.unit)}"
    peers = f", but cannot be told apart from {listing(top['agent'][1:], 3)}" if top.height > 1 else ""
    return f"{best}{peers}. The {table.height} agents fall into {tiers} tiers."
