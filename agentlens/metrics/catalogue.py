"""From what a user writes in `metrics=` to `Metric`s."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial

import polars as pl

from agentlens.errors import AgentlensError, unknown
from agentlens.metrics import (
    choice,
    composite,
    evidence,
    outcome,
    process,
    safety,
    schemas,
    spending,
    subagents,
    trajectory,
    usage,
)
from agentlens.metrics.metric import Metric
from agentlens.tables.schema import RUNS
from agentlens.tables.tables import Tables

MetricLike = str | Metric
Metrics = MetricLike | Iterable[MetricLike] | None

FAMILIES = {
    "Outcome": (*outcome.METRICS, *evidence.METRICS),
    "Process": process.METRICS,
    "Against a golden case": (*choice.METRICS, *trajectory.METRICS, *schemas.METRICS, *composite.METRICS),
    "Cost": (*usage.METRICS, *spending.METRICS),
    "Sub-agents": subagents.METRICS,
    "Safety and robustness": safety.METRICS,
}
CATALOGUE = {metric.name: metric for family in FAMILIES.values() for metric in family}
DEFAULTS = (
    "success",
    "score",
    "subgoal_progress",
    "tool_error_rate",
    "redundancy",
    "loop",
    "steps",
    "total_tokens",
    "cost",
    "duration",
)
_QUANTILES = "The 95th percentile of `duration`. Any numeric metric takes `_p50`, `_p90`, `_p95` or `_p99`."


def catalog() -> pl.DataFrame:
    """Every metric, with its meaning, which way is better, and what the logs must record.

    >>> catalog().filter(name="loop").select("family", "direction").row(0)
    ('Process', 'lower')
    """
    trials = "outcomes for at least K trials of a task"
    families = {
        "pass@K": ("Outcome", replace(outcome.pass_at_k(2), needs=trials)),
        "pass^K": ("Outcome", replace(outcome.pass_hat_k(2), needs=trials)),
        "duration_p95": ("Cost", replace(usage.duration, meaning=_QUANTILES)),
    }
    listed = {metric.name: (family, metric) for family, metrics in FAMILIES.items() for metric in metrics} | families
    rows = [(name, family, m.meaning, m.direction, m.unit, m.needs) for name, (family, m) in listed.items()]
    rows.sort(key=lambda row: list(FAMILIES).index(row[1]))
    return pl.DataFrame(rows, ["name", "family", "meaning", "direction", "unit", "needs"], orient="row")


def resolve(tables: Tables, metrics: Metrics) -> list[Metric]:
    """The metrics asked for, or by default the short list that these logs support."""
    if metrics is None:
        return defaults(tables)
    asked = [metrics] if isinstance(metrics, str | Metric) else list(metrics)
    found = list(dict.fromkeys(find(tables, metric) for metric in asked))
    names = [metric.name for metric in found]
    if not names or len(set(names)) < len(names):
        raise AgentlensError(f"metrics= needs one or more metrics with different names, not {names}.")
    return found


def defaults(tables: Tables) -> list[Metric]:
    found = [metric for name in DEFAULTS if is_supported(tables, metric := find(tables, name))]
    if "attack_succeeded" in tables.score_rows["name"]:
        found.insert(1, find(tables, "injection_resistance"))
    runs = tables.run_rows
    if (runs["score"] == runs["success"].cast(pl.Float64)).all() and runs["success"].count():
        found = [metric for metric in found if metric.name != "score"]
    if not any(metric.name == "redundancy" for metric in found):
        found = [metric for metric in found if metric.name != "loop"]
    return found or [outcome.success]


def is_supported(tables: Tables, metric: Metric) -> bool:
    """Whether the logs give this metric for any run."""
    values = metric.values(tables)
    if "denominator" in values.columns:
        return bool(values["denominator"].cast(pl.Boolean).any()) and values["value"].count() > 0
    return values["value"].count() > 0


def find(tables: Tables, metric: MetricLike) -> Metric:
    """A name is looked up in the catalogue, then in `scores`, then among the columns of `runs`."""
    if isinstance(metric, Metric):
        return metric
    if not isinstance(metric, str):
        raise AgentlensError(f"A metric is one name or an al.Metric, not {metric!r}.")
    if known := CATALOGUE.get(metric):
        is_logged = metric in tables.labels or (metric not in RUNS and metric in tables.score_rows["name"])
        if not is_logged or is_supported(tables, known):
            return known
    if found := re.fullmatch(r"pass([@^])(\d+)", metric):
        return (outcome.pass_at_k if found[1] == "@" else outcome.pass_hat_k)(int(found[2]))
    columns = [n for n, kind in tables.runs.schema.items() if kind.is_numeric() or kind == pl.Boolean]
    if known and metric in columns:
        # A table with no steps can still hold a count of them.
        return Metric(metric, runs=pl.col(metric), direction=known.direction, unit=known.unit)
    scores = outcome.verdicts_by_name(tables)
    if metric in scores:
        return _score(metric)
    if metric in columns:
        unit = "share" if tables.runs.schema[metric] == pl.Boolean else "number"
        return Metric(metric, runs=pl.col(metric), unit=unit, meaning=f"The column {metric}.")  # type: ignore[arg-type]
    if found := re.fullmatch(r"(.+)_p(50|90|95|99)", metric):
        return replace(find(tables, found[1]), name=metric, aggregation="quantile", q=int(found[2]) / 100)
    raise unknown("metric", metric, [*CATALOGUE, "pass@2", "pass^2", *sorted(scores), *columns])


@cache
def _score(name: str) -> Metric:
    return Metric(name, function=partial(outcome.mean_score, name), direction="higher", meaning=f"The score {name}.")
