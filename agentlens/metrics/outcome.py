"""Did the run do the job?"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from weakref import WeakKeyDictionary

import polars as pl

from agentlens.errors import AgentlensError
from agentlens.metrics.facts import check_traces
from agentlens.metrics.metric import Metric, bad_share, good_share
from agentlens.stats.sample import Floats
from agentlens.stats.trials import all_alike, all_succeed, any_succeeds
from agentlens.tables.schema import INT, KEY, TASK
from agentlens.tables.tables import Tables
from agentlens.text.words import count, listing

success = good_share(
    "success",
    runs=pl.when(pl.col("status") != "infra_error").then("success"),
    aggregation="rate",
    meaning="Share of runs that succeeded.",
    needs="an outcome: name a score with outcome=, add verdicts with traces.join, or use al.grade",
)


def _graded(name: str, grades: list[str], meaning: str) -> Metric:
    grade = pl.col("grade")
    is_lost = pl.col("status").is_in(["agent_error", "limit"]) & (grade.count() > 0).over("agent", "suite")
    value = pl.coalesce(grade.str.to_lowercase().is_in(grades), pl.when(is_lost).then(False))
    needs = "a `grade` of strict, basic or failed: from the log, traces.join or a judge"
    return replace(success, name=name, runs=value, meaning=meaning, needs=needs)


strict_success = _graded("strict_success", ["strict"], "Runs graded strict: usable as they are.")
basic_success = _graded("basic_success", ["strict", "basic"], "Runs graded strict, or basic: in need of a small fix.")

_reward = pl.col("score")
_on_unit_scale = ((_reward.min() >= 0) & (_reward.max() <= 1)).over("agent", "suite")
_crashed = pl.col("status").is_in(["agent_error", "limit"]) & ~pl.col("success")

score = Metric(
    "score",
    runs=pl.coalesce(_reward, pl.when(_crashed & _on_unit_scale).then(0.0)),
    direction="higher",
    meaning="Mean of the log's own reward, partial credit kept. On a scale of 0 to 1, a crash scores 0.",
    needs="a reward or score for each run",
)


def _subgoal_progress(tables: Tables) -> pl.DataFrame:
    weight = pl.col("_weight").fill_null(1.0)
    subgoals = tables.score_rows.filter("is_subgoal", pl.col("value").is_not_null())
    share = (pl.col("value").clip(0, 1) * weight).sum() / weight.sum()
    return subgoals.group_by(KEY).agg(value=share.round(12))  # Grouped sums vary in their last digits.


subgoal_progress = good_share(
    "subgoal_progress",
    function=_subgoal_progress,
    meaning="Share of a run's subgoals that it reached, weighted if weights are given.",
    needs="subgoals, in the log or in the cases",
)


@cache
def pass_at_k(k: int) -> Metric:
    """The chance that at least one of `k` tries at a task succeeds.

    >>> pass_at_k(4)
    Metric('pass@4')
    """
    return _over_trials(f"pass@{k}", k, any_succeeds, "Chance that at least one of K tries at a task succeeds.")


@cache
def pass_hat_k(k: int) -> Metric:
    """The chance that all `k` tries at a task succeed.

    >>> pass_hat_k(2)
    Metric('pass^2')
    """
    return _over_trials(f"pass^{k}", k, all_succeed, "Chance that all K tries at a task succeed.")


def _over_trials(name: str, k: int, chance: Callable[..., Floats], meaning: str) -> Metric:
    if k < 1:
        raise AgentlensError(f"K must be 1 or more, not {k}.")
    needs = f"outcomes for at least {k} trials of a task"
    named = replace(success, name=name, meaning=meaning, needs=needs)
    return replace(named, aggregation="task", trials_per_value=k, per_task=partial(chance, k=k))


_VERDICTS: WeakKeyDictionary[Tables, dict[str, pl.DataFrame]] = WeakKeyDictionary()


def verdicts_by_name(tables: Tables) -> dict[str, pl.DataFrame]:
    """Split once and kept, or each of hundreds of names would scan the verdicts of all."""
    if tables not in _VERDICTS:
        named = tables.score_rows["name", KEY, "value"].partition_by("name", as_dict=True, include_key=False)
        _VERDICTS[tables] = {name: rows for (name,), rows in named.items()}
    return _VERDICTS[tables]


def mean_score(name: str, tables: Tables) -> pl.DataFrame:
    """Each run's verdicts of this name, else its value in the column of this name."""
    verdicts = verdicts_by_name(tables).get(name, tables.score_rows.clear())
    if verdicts.is_empty() and name in tables.labels:
        return tables.run_rows.select(KEY, value=pl.col(name).cast(pl.Float64, strict=False))
    return verdicts.group_by(KEY).agg(pl.col("value").mean())


_NEEDS_VERDICTS = 'verdicts: al.judges.score(traces, judge, "faithfulness"), or your own through traces.join'

faithfulness = good_share(
    "faithfulness",
    function=partial(mean_score, "faithfulness"),
    meaning="Share of the answer's claims that the tool results support, by a judge's or a person's verdict.",
    needs=_NEEDS_VERDICTS,
)


def _hallucination(tables: Tables) -> pl.DataFrame:
    unfaithful = mean_score("faithfulness", tables).with_columns((pl.col("value") < 1).cast(pl.Float64))
    return pl.concat([mean_score("hallucination", tables), unfaithful]).drop_nulls().unique(KEY, keep="first")


hallucination = bad_share(
    "hallucination",
    function=_hallucination,
    meaning="Runs with a claim that the tool results do not support, by a judge's or a person's verdict.",
    needs=_NEEDS_VERDICTS,
)


def _trials(tables: Tables) -> pl.DataFrame:
    check_traces(tables)
    known = tables.run_rows.filter(pl.col("status") != "infra_error").drop_nulls(["task_id", "success"])
    tasks = known.group_by("agent", *TASK).agg(successes=pl.col("success").sum(), trials=pl.len())
    return tasks.cast({"successes": INT, "trials": INT}).filter(pl.col("trials") > 1).sort("agent", *TASK)


def flaky_tasks(traces: Tables) -> pl.DataFrame:
    """The tasks that an agent sometimes solves and sometimes fails, with its `successes` and `trials`.

    >>> import agentlens as al
    >>> flaky_tasks(al.example()).columns
    ['agent', 'suite', 'task_id', 'successes', 'trials']
    """
    return _trials(traces).filter(pl.col("successes").is_between(0, pl.col("trials"), closed="none"))


def intraclass_correlation(traces: Tables) -> pl.DataFrame:
    """For each agent, ICC(1) of success: 1 when the task decides the outcome, 0 when luck does.

    >>> import agentlens as al
    >>> intraclass_correlation(al.example()).columns
    ['agent', 'icc']
    """
    c, n, tasks = pl.col("successes"), pl.col("trials"), pl.len().cast(INT)
    between = ((c * c / n).sum() - c.sum() ** 2 / n.sum()) / (tasks - 1)
    within = (c - c * c / n).sum() / (n.sum() - tasks)
    size = (n.sum() - (n * n).sum() / n.sum()) / (tasks - 1)
    icc = (between - within) / (between + (size - 1) * within)
    return _trials(traces).group_by("agent", maintain_order=True).agg(icc=pl.when(tasks > 1).then(icc).fill_nan(None))


def _flakiness(tables: Tables) -> list[str]:
    flaky, notes = flaky_tasks(tables), []
    for agent, icc in intraclass_correlation(tables).iter_rows():
        tasks = flaky.filter(agent=agent)["task_id"]
        named = f" ({listing(tasks, 3)})" if len(tasks) else ""
        correlation = "" if icc is None else f", and an intraclass correlation of {icc:.2f}"
        notes.append(f"{agent} has {count(len(tasks), 'flaky task')}{named}{correlation}.")
    return notes


_ALIKE = "Chance that two trials of one task have the same outcome. `al.metrics.flaky_tasks` lists the others."
consistency = replace(_over_trials("consistency", 2, all_alike, _ALIKE), remarks=_flakiness)

METRICS = (success, strict_success, basic_success, score, subgoal_progress, consistency, faithfulness, hallucination)
