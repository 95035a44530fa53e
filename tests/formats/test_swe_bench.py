import pytest

import agentlens as al
from tests.builders import write_lines
from tests.formats.benchmarks import report, rows, summary, write


def test_errors_fail_and_the_dataset_s_size_is_told(tmp_path):
    path = write(tmp_path / "org__gpt-4.1.first.json", summary(["a"], ["b"], ["c"], size=4))
    traces = al.load(path)
    assert rows(traces, "agent", "task_id", "success") == [("org/gpt-4.1", task, task == "a") for task in "abc"]
    assert "25.0%" in traces.notes[0]
    assert not any("Leaderboards" in note for note in al.load(path, tasks=list("abcd")).notes)


def test_a_summary_and_its_instance_reports_are_one_evaluation(tmp_path):
    write(tmp_path / "m.first.json", summary(["a"], ["b"], ["c"]))
    write(tmp_path / "logs/run_evaluation/first/m/a/report.json", {"a": report(True)})
    write(tmp_path / "logs/run_evaluation/first/m/b/report.json", {"b": report(False, kept="xyz", broken="w")})
    write_lines(tmp_path / "all_preds.jsonl", [{"instance_id": task, "model_patch": ""} for task in "abc"])
    write(tmp_path / "preds.json", {"a": {"instance_id": "a", "model_patch": ""}})
    table = al.measure(al.load(tmp_path, strict=True), ["subgoal_progress"]).sort("task_id")
    assert table.select("success", "subgoal_progress").rows() == [(True, 1), (False, (1 + 3 / 4) / 2), (False, None)]


def test_an_id_that_is_null_is_named_as_the_cause(tmp_path):
    with pytest.raises(al.AgentlensError, match="not text, such as a null"):
        al.load(write(tmp_path / "m.first.json", summary(["a"], ["b", None], [])))


def test_lists_overlap_and_repeat(tmp_path):
    lists = {"no_generation": ["a", "b"], "generated": ["b", "c", "c"], "resolved": ["c"]}
    assert rows(al.load(write(tmp_path / "report.json", lists)), "success") == [(False,), (False,), (True,)]


def test_solved_tasks_alone_give_no_rate(tmp_path):
    for number, solved in enumerate([["a"], ["a"], [], ["a", "b"]], 1):
        write(tmp_path / f"rover/run-{number}/final_report.json", {"resolved": solved})
    with pytest.raises(al.AgentlensError, match="tasks="):
        al.load(tmp_path)
    traces = al.load(tmp_path, tasks=list("abcd"))
    assert (traces.agents, len(traces)) == (["rover"], 16)
    assert traces.runs.filter("success").select("trial", "task_id").rows() == [(0, "a"), (1, "a"), (3, "a"), (3, "b")]
    assert al.summarize(traces, ["success", "pass@4"]).table["estimate"].to_list() == [0.25, 0.5]


def test_a_leaderboard_submission(tmp_path):
    home = tmp_path / "20250101_solver"
    write(home / "results/results.json", {"no_generation": ["c"], "no_logs": [], "resolved": ["a"]})
    for task in "ab":
        write(home / f"logs/{task}/report.json", {task: report(task == "a")})
    assert rows(al.load(home), "agent", "task_id", "success") == [(home.name, task, task == "a") for task in "abc"]


def test_the_index_counts_no_verdict_as_failure_and_names_a_score_that_differs(tmp_path):
    verdicts = {"a": {"resolved": True, "cost": 2.0}, "b": {"resolved": None, "cost": None}}
    write(tmp_path / "m/instance_results/commit0.json", verdicts)
    write(tmp_path / "m/scores.json", [{"benchmark": "commit0", "metric": "accuracy", "score": 60.0}])
    traces = al.load(tmp_path, strict=True)
    assert rows(traces, "agent", "suite", "success", "cost") == [
        ("m", "commit0", False, None),
        ("m", "commit0", True, 2),
    ]
    assert "60.0%" in traces.notes[0]
