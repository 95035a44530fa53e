import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests

import agentlens as al
from tests.builders import outcomes
from tests.simulation import chances, lowered, table_of


def test_tiers_and_pairs():
    rng = np.random.default_rng(0)
    chance = chances(rng, 200)
    traces = table_of(rng, a=lowered(chance, 0.2), b=chance, c=chance, d=lowered(chance, 0.4))
    board = al.leaderboard(traces)
    assert dict(board.table.select("agent", "tier").rows()) == {"b": 1, "c": 1, "a": 2, "d": 3}
    pair, alone = board.pairs.filter(first="b", second="a"), al.compare(traces, "a", "b").table
    assert pair.select("diff", "low", "high").row(0) == pytest.approx(alone.select("diff", "low", "high").row(0))
    assert pair[0, "verdict"] == "better"
    assert board.pairs.height == 6


def test_running_only_easy_tasks_earns_no_rank():
    board = al.leaderboard(outcomes(full=[1] * 40 + [0] * 60, picky=[1] * 25 + [0] * 15, weak=[0] * 100))
    assert board.table.select("agent", "estimate").rows() == [("full", 0.4), ("picky", 0.625), ("weak", 0)]


def test_kinds_of_task():
    board = al.leaderboard(outcomes(a=[[0, 0], [1, 1], [1, 0], [1, 1]], b=[[0, 0], [1, 1], [1, 1], [0, 0]]))
    assert [tasks["task_id"].to_list() for tasks in (board.unsolved, board.solved, board.flaky)] == [
        ["t0"],
        ["t1"],
        ["t2"],
    ]
    assert "cannot be told apart" in repr(board)


def test_less_is_better_for_cost_and_unmeasured_agents_are_named():
    traces = outcomes(a=[1] * 9, b=[1] * 9, c=[1] * 9)
    board = al.leaderboard(
        traces.with_columns(cost=pl.col("agent").replace_strict({"a": 2.0, "b": 1.0, "c": None})), "cost"
    )
    assert board.table["agent"].to_list() == ["b", "a"]
    assert board.notes[0] == "Left out for want of cost: c."
    with pytest.raises(al.AgentlensError, match="two or more"):
        al.leaderboard(traces.filter(agent="a"))


def test_pairs_are_corrected_together():
    traces = outcomes(a=[1] * 30, b=[1] * 24 + [0] * 6, c=[0] * 30, d=[1] * 30)
    alone = [al.compare(traces, *pair).table["p_value"][0] for pair in al.leaderboard(traces).pairs[:, :2].rows()]
    assert al.leaderboard(traces).pairs["p_adjusted"].to_list() == pytest.approx(multipletests(alone, method="holm")[1])


SHARE = al.Metric("share", runs=pl.col("errors") / 4, unit="share")
OF_COUNTS = al.Metric("of counts", runs=pl.col("errors"), denominator=pl.col("calls"), unit="share")


@pytest.mark.parametrize("metric", ["success", "cost", "gain", "cost_p50", "cost_per_success", SHARE, OF_COUNTS])
@settings(max_examples=5, deadline=None, derandomize=True)
@given(seed=st.integers(0, 99), lost=st.sampled_from([0, 0.5]), clusters=st.sampled_from([8, 30]))
def test_every_pair_is_what_compare_gives_for_those_two(metric, seed, lost, clusters):
    rng, (agent, task, _) = np.random.default_rng(seed), np.indices((4, 30, 2)).reshape(3, -1)
    task, n = task + 30 * (agent == 1), len(task)  # One agent shares no task.
    calls = rng.integers(5, size=n)
    runs = pl.DataFrame({"agent": agent, "task_id": task, "cluster": task * 7 % clusters, "calls": calls})
    runs = runs.with_columns(success=rng.random(n) < 0.6, errors=rng.binomial(calls, 0.3))
    runs = runs.with_columns(cost=rng.lognormal(agent), gain=rng.normal(agent - 3))  # Any two agents have losses.
    traces = al.load(runs.filter(rng.random(n) >= lost))
    pairs, shown = al.leaderboard(traces, metric).pairs, ["diff", "low", "high", "n_tasks"]
    alone = pl.concat(al.compare(traces, b, a, metrics=[metric]).table for a, b in pairs[:, :2].rows())
    assert pairs[shown].to_numpy() == pytest.approx(alone[shown].to_numpy())
    assert pairs["p_adjusted"].to_list() == pytest.approx(multipletests(alone["p_value"], method="holm")[1])


def test_quantiles_of_agents_with_few_and_with_very_many_runs():
    """Agent 2 has too many runs for a bootstrap. NumPy gives each difference, and `compare` its interval."""
    rng = np.random.default_rng(0)
    times = [rng.lognormal(agent / 4, size=20 * trials) for agent, trials in enumerate([1, 2, 501, 3])]
    runs = [
        pl.DataFrame({"task_id": np.arange(len(own)) % 20, "duration": own, "agent": n}) for n, own in enumerate(times)
    ]
    traces = al.load(pl.concat(runs))
    for first, second, diff, *ends in al.leaderboard(traces, "duration_p50").pairs[:, :5].rows():
        assert diff == pytest.approx(np.median(times[int(first)]) - np.median(times[int(second)]))
        alone = al.compare(traces, second, first, metrics=["duration_p50"]).table
        assert ends == pytest.approx(alone["low", "high"].row(0))
