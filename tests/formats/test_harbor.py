import json

import pytest

import agentlens as al
from agentlens.errors import AgentlensWarning
from tests.formats.benchmarks import atif, atif_step, calls, rows, traj, write


def refers(path):
    return atif_step("delegate", 10, [{"subagent_trajectory_ref": [{"trajectory_path": path}]}])


def test_sub_agents_and_continuations_are_parts_of_one_run(tmp_path):
    copied = atif_step("ls", 500, is_copied_context=True)
    totals = {"total_prompt_tokens": 9999}
    write(tmp_path / "main.json", atif(refers("helper.json"), continued_trajectory_ref="a.json", final_metrics=totals))
    write(tmp_path / "helper.json", atif(copied, atif_step("grep", 20)))
    write(tmp_path / "a.json", atif(copied, atif_step("cat", 40), continued_trajectory_ref="main.json"))
    for source in (tmp_path / "main.json", tmp_path):
        traces = al.load(source)
        assert rows(traces, "input_tokens") == [(70,)]
        assert sorted(calls(traces, "tool", "thread")) == [("cat", None), ("delegate", None), ("grep", "helper")]


def test_no_reference_leads_out_of_the_folder(tmp_path):
    write(tmp_path / "private.json", atif(atif_step("secret", 20)))
    write(tmp_path / "logs/main.json", atif(refers("../private.json")))
    with pytest.warns(AgentlensWarning, match="outside"):
        assert calls(al.load(tmp_path / "logs"), "tool") == [("delegate",)]


def test_terminus_commands_in_text_and_totals_of_zero(tmp_path):
    reply = json.dumps({"commands": [{"keystrokes": "cd /"}, {"keystrokes": "ls"}]})
    step = atif_step(message=reply, results=[{"content": "bin"}])
    totals = {"total_prompt_tokens": 0, "total_completion_tokens": 0, "total_cost_usd": 0}
    traces = al.load(write(tmp_path / "t.json", atif(step, name="terminus-2", final_metrics=totals)))
    assert calls(traces, "arguments", "text") == [('{"keystrokes":"cd /"}', None), ('{"keystrokes":"ls"}', "bin")]
    assert rows(traces, "total_tokens", "cost") == [(None, None)]


def job(folder, total=4):
    rewards = {"reward": {"1.0": ["a__1", "a__2"], "0.0": ["b__1"]}}
    evaluation = {"reward_stats": rewards, "exception_stats": {"AgentTimeoutError": ["a__1"]}}
    stats = {"evals": {"solver__m__tb": evaluation}, "n_input_tokens": 1000}
    return write(folder / "result.json", {"n_total_trials": total, "finished_at": "2026-01-01", "stats": stats})


def test_a_summary_counts_every_trial_and_the_reward_decides(tmp_path):
    assert rows(al.load(job(tmp_path)), "task_id", "success", "status", "input_tokens") == [
        ("a", True, "completed", None),
        ("a", True, "limit", None),
        ("b", False, "agent_error", None),
        ("b", False, "completed", None),
    ]


def test_summaries_share_a_batch_with_other_runs_and_keep_their_scores(tmp_path):
    rewards = {"style": {"0.5": ["a__1", "b__1"]}, "reward": {"1.0": ["b__1"], "0.0": ["c__1"]}}
    evals = {"solver__m__none": {}, "solver__m__tb": {"reward_stats": rewards}}
    write(tmp_path / "1.jsonl", '{"task_id": "x", "agent": "own", "passed": true, "scores": {"tone": 1}}')
    write(tmp_path / "2/result.json", {"n_total_trials": 3, "stats": {"evals": evals}})
    write(tmp_path / "3.jsonl", '{"task_id": "y", "agent": "own", "passed": false, "scores": {"tone": 0}}')
    traces = al.load(tmp_path, strict=True)
    assert traces.runs.select("task_id", "success", "score").rows() == [
        ("x", True, None), ("a", False, 0.5), ("b", True, 1), ("c", False, 0), ("y", False, None),
    ]  # fmt: skip
    assert traces.scores.join(traces.runs, on="run_id", maintain_order="left")["task_id", "name", "value"].rows() == [
        ("x", "tone", 1), ("b", "style", 0.5), ("b", "reward", 1), ("y", "tone", 0),
    ]  # fmt: skip


def test_two_scaffolds_with_the_same_names_of_trials_keep_their_own_rewards(tmp_path):
    values = {"s": "1.0", "t": "0.0"}
    evals = {f"{name}__m__tb": {"reward_stats": {"reward": {value: ["a__1"]}}} for name, value in values.items()}
    traces = al.load(write(tmp_path / "result.json", {"n_total_trials": 2, "stats": {"evals": evals}}))
    assert rows(traces, "agent", "success") == [("m (scaffold=s)", True), ("m (scaffold=t)", False)]


def test_a_summary_of_no_trials_adds_no_run(tmp_path):
    write(tmp_path / "1/result.json", {"n_total_trials": 3, "stats": {"evals": {"solver__m__tb": {}}}})
    with pytest.raises(al.AgentlensError, match="No logs"):
        al.load(tmp_path)


def test_a_trial_s_folder_replaces_its_row_in_the_summary(tmp_path):
    job(tmp_path)
    for name in ("a__2", "b__2"):
        agent = {"name": "solver", "model_name": "lab/m", "kwargs": {"effort": "high"}}
        write(tmp_path / name / "config.json", {"trial_name": name, "task": {"source": "tb"}, "agent": agent})
        write(tmp_path / name / "verifier/reward.txt", "1\n")
        write(tmp_path / name / "verifier/ctrf.json", {"results": {"tests": [{"name": "t", "status": "passed"}]}})
        write(tmp_path / name / "agent/trajectory.json", atif(atif_step("ls", 10)))
        write(tmp_path / name / "agent/native.traj", traj())
    traces = al.load(tmp_path, strict=True)
    assert traces.agents == ["m"]
    assert rows(traces, "run_id", "input_tokens") == [("a__1", None), ("a__2", 10), ("b__1", None), ("b__2", 10)]
    assert traces.scores["is_subgoal"].sum() == 2


def test_a_trial_s_result_gives_the_agent_s_own_time(tmp_path):
    result = {
        "trial_name": "cut__1",
        "task_name": "cut-short",
        "agent_info": {"name": "solver", "model_info": {"name": "m"}},
        "agent_result": {"n_input_tokens": 100, "n_cache_tokens": 60, "n_output_tokens": 5, "cost_usd": 0.0},
        "started_at": "2026-01-01T00:00:00Z",
        "agent_execution": {"started_at": "2026-01-01T00:01:00Z", "finished_at": "2026-01-01T00:01:30Z"},
        "exception_info": {"exception_type": "DaytonaError", "exception_message": "gone"},
    }
    traces = al.load(write(tmp_path / "cut__1/result.json", result))
    assert rows(traces, "task_id", "total_tokens", "cost", "duration", "status") == [
        ("cut-short", 105, None, 30, "infra_error")
    ]


def test_terminal_bench_before_harbor(tmp_path):
    trials = [
        {
            "id": "1",
            "task_id": "a",
            "is_resolved": True,
            "failure_mode": "agent_timeout",
            "parser_results": {"t": "passed"},
        },
        {"id": "2", "task_id": "b", "is_resolved": None, "failure_mode": "parse_error", "total_input_tokens": 0},
    ]
    write(tmp_path / "results.json", {"results": trials, "n_resolved": 1})
    write(tmp_path / "run_metadata.json", {"agent_name": "terminus", "model_name": "m"})
    write(tmp_path / "a/a.1-of-1/results.json", {"trial_name": "a.1-of-1"} | trials[0])
    write(tmp_path / "a/a.1-of-1/agent-logs/a.traj", traj())
    assert rows(al.load(tmp_path, strict=True), "agent", "success", "status", "input_tokens") == [
        ("m", False, "agent_error", None),
        ("m", True, "limit", None),
    ]


def trial(folder, **fields):
    write(folder / "result.json", {"trial_name": folder.name, "task_name": "a", "agent_info": {"name": "x"}} | fields)
    return folder


@pytest.mark.parametrize(
    ("kind", "status"),
    [
        ("HealthcheckError", "infra_error"),
        ("AddTestsDirError", "infra_error"),
        ("ApiResponseStalledError", "infra_error"),
        ("UnknownApiError", "infra_error"),
        ("AgentAuthenticationError", "infra_error"),
        ("Timeout", "infra_error"),
        ("AgentTimeoutError", "limit"),
        ("OutputTokenExceededError", "limit"),
        ("ContextWindowExceededError", "limit"),
        ("AgentSafetyRefusalError", "agent_error"),
    ],
)
def test_whose_fault_an_exception_is(tmp_path, kind, status):
    folder = trial(tmp_path / "a__1", exception_info={"exception_type": kind, "exception_message": "no"})
    assert rows(al.load(folder), "status") == [(status,)]


def test_a_task_s_own_words_do_not_excuse_a_crash(tmp_path):
    message = "Command failed (exit 1): solve 'Add a rate limit to the server'"
    error = {"exception_type": "NonZeroAgentExitCodeError", "exception_message": message}
    assert rows(al.load(trial(tmp_path / "a__1", exception_info=error)), "status") == [("agent_error",)]


@pytest.mark.parametrize(("name", "stated"), [("cache_creation_input_tokens", 105), ("cache_write_tokens", 65)])
def test_cache_writes_are_input_whether_or_not_the_agent_counted_them(tmp_path, name, stated):
    metrics = {"prompt_tokens": stated, "completion_tokens": 1, "cached_tokens": 60, "extra": {name: 40}}
    folder = trial(tmp_path / "a__1", agent_result={"n_input_tokens": stated, "n_cache_tokens": 60})
    write(folder / "agent/trajectory.json", atif(atif_step("ls") | {"metrics": metrics}))
    for source in (folder, folder / "agent/trajectory.json"):
        assert rows(al.load(source), "input_tokens", "cached_tokens", "cache_write_tokens") == [(105, 60, 40)]
