"""A store that is made a few runs at a time equals a load that sees them all at once."""

import json
import pickle
import shutil
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from itertools import pairwise

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import agentlens as al
from agentlens.cli import main
from agentlens.loaders import batch, shards, shelf
from agentlens.loaders.shards import Shards
from agentlens.tables.store import Store
from agentlens.traces import parts, plan, reading, slices, stored
from tests.builders import chat, write_lines
from tests.formats.benchmarks import report, summary, write
from tests.store.logs import assert_same, outside_count, records


def shrink(monkeypatch):
    """Parts of a run or two, and shards and slices of three or four."""
    monkeypatch.setattr(batch, "_ROWS_AT_ONCE", 1)
    monkeypatch.setattr(batch, "BATCH_BYTES", 2 * batch._RUN_BYTES)
    monkeypatch.setattr(reading, "SMALL_BYTES", 0)
    monkeypatch.setattr(parts, "SMALL_BYTES", 0)
    monkeypatch.setattr(parts, "BATCH_BYTES", 5_000)
    monkeypatch.setattr(shards, "SHARD_ROWS", 4)
    monkeypatch.setattr(shelf, "HELD_BYTES", 5_000)
    monkeypatch.setattr(plan, "SLICE_BYTES", 5_000)


def ingested(logs, store, **options):
    """The stored traces, after a check that they are right and that there were several slices."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        shrink(monkeypatch)
        found = al.load(logs, store=store, **options)
        card = repr(found)
    expected = al.load(logs, **options)
    assert len(list(store.glob("runs/*"))) > 1
    assert card == repr(expected)
    assert_same(found, expected)
    for table in ("runs", "steps", "scores"):
        assert outside_count(store, table) == getattr(expected, table).height
    return found


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "logs"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@settings(max_examples=20)
@given(st.lists(st.lists(st.sampled_from(["a", "b", "c", None]), min_size=1, max_size=4), min_size=1, max_size=7))
def test_shards_count_as_a_list_does(groups):
    values = [value for group in groups for value in group]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(shards, "SHARD_ROWS", 2)
        monkeypatch.setattr(shards, "_BASE", 2)
        rows = Shards.of(pl.DataFrame({"x": group}, {"x": pl.String}) for group in groups)
        assert pl.concat(rows.with_nth(pl.col("x")))["_nth"].to_list() == [
            values[:n].count(x) for n, x in enumerate(values)
        ]
        assert rows.repeats(pl.col("x")) == (len(set(values)) < len(values))
        assert sum(own["x"].drop_nulls().n_unique() for own in rows.grouped("x")) == len(set(values) - {None})
        assert pl.concat(rows.grouped("x").ordered())["x"].to_list() == values


FIELDS = st.fixed_dictionaries(
    {},
    optional={
        "agent": st.sampled_from("ab"),
        "model": st.sampled_from("mn"),
        "task_id": st.sampled_from("tuv"),
        "trial": st.integers(0, 1),
        "run_id": st.sampled_from(["x", "y", "x#2"]),
        "success": st.booleans(),
        "status": st.just("agent_error"),
        "level": st.sampled_from([1, 2.5]),
    },
)


@settings(max_examples=5)
@given(st.lists(st.lists(FIELDS, min_size=3, max_size=5), min_size=2, max_size=3), st.booleans())
def test_names_duplicates_trials_and_ids(tmp_path_factory, files, has_tasks):
    folder = tmp_path_factory.mktemp("slices")
    write_lines(folder / "logs" / "base.jsonl", records(5))
    for name, own in zip("pqrs", [*files, files[0]], strict=False):
        write_lines(folder / "logs" / f"{name}.jsonl", [chat(("ls", {}, "ok"), **fields) for fields in own])
    ingested(folder / "logs", folder / "store", tasks=["t0", "t", "w"] if has_tasks else None)


def test_a_table_fills_in_runs_of_other_slices(logs, store):
    write_lines(logs / "log.jsonl", [chat(("ls", {}, "ok"), agent="a", task_id=f"t{n}") for n in range(9)])
    rows = [
        {"task_id": f"t{n}", "success": n < 3, "owner": f"o{n}", "scores": {"style": n / 8}} for n in range(8, -1, -1)
    ]
    write_lines(logs / "results.jsonl", rows)
    runs = ingested(logs, store, outcome="style").runs
    assert runs["owner", "score"].rows() == [(f"o{n}", n / 8) for n in range(9)]


@pytest.mark.parametrize(("tasks", "solved"), [(None, "abc"), ("abcdefghijk", "abci")])
def test_verdicts_reach_runs_of_other_slices(logs, store, tasks, solved):
    write_lines(logs / "first" / "log.jsonl", [chat(("ls", {}, "ok"), model="m", task_id=task) for task in "abcdefgh"])
    write(logs / "first" / "m.first.json", summary(list("abci"), list("defj"), []))
    write(logs / "first" / "logs/run_evaluation/first/m/f/report.json", {"f": report(False, kept="xyz", broken="w")})
    traces = ingested(logs, store, tasks=tasks and list(tasks))
    assert "".join(traces.runs.filter("success")["task_id"]) == solved
    assert traces.scores.filter("is_subgoal")["run_id"].unique().to_list() == ["m/f/0"]


def test_grades_that_depend_on_other_slices(logs, store):
    crashes = [chat(agent="a", task_id=f"lost{n}", status="agent_error") for n in range(6)]
    unnamed = [chat(agent="a", prompt="Say yes.", answer=answer, n=n) for n, answer in enumerate(["yes", "no"] * 4)]
    write_lines(logs / "log.jsonl", crashes + unnamed)
    cases = [
        {"task_id": "say", "instruction": "Say yes.", "answer": "yes", "labels": {"team": "x"}},
        {"task_id": "unused"},
    ]
    traces = ingested(logs, store, cases=cases)
    assert traces.runs["success"].to_list() == [False] * 6 + [True, False] * 4
    assert traces.runs["trial"].to_list() == [0] * 6 + list(range(8))
    assert traces.notes[0] == "Runs without a case: 6 of 14 runs (such as lost0, lost1 and lost2)."


def test_no_answer_fails_in_a_slice_that_has_none(logs, store):
    rows = [{"task_id": "t", "trial": n, "output": "yes" if n < 2 else None} for n in range(12)]
    traces = ingested(write_lines(logs / "log.jsonl", rows), store, cases=[{"task_id": "t", "answer": "yes"}])
    assert traces.runs["success"].to_list() == [True] * 2 + [False] * 10


def test_the_cases_in_a_log_of_run(tmp_path, store):
    cases = [{"task_id": task, "instruction": task, "answer": "A"} for task in "abcdefghi"]
    al.run(
        str.upper,
        [*cases, {**cases[0], "task_id": "z", "core": True, "labels": {"team": "x"}}],
        log=tmp_path / "log.jsonl",
    )
    runs = ingested(tmp_path / "log.jsonl", store).runs.sort("task_id")
    assert runs["success", "core"].rows() == [(True, False), *[(False, False)] * 8, (True, True)]


def test_a_log_of_several_parts_is_known_when_it_moves(logs, store, monkeypatch):
    shrink(monkeypatch)
    log = write_lines(logs / "a.jsonl", records(7))
    al.load(logs, store=store)
    log.unlink()
    write_lines(logs / "b.jsonl", records(9))
    assert_same(al.load(logs, store=store), al.load(logs))


def test_slices_that_did_not_change_are_not_made_again(logs, store, monkeypatch):
    shrink(monkeypatch)
    write_lines(logs / "a.jsonl", records(2))
    write_lines(logs / "b.jsonl", records(40, "b"))
    al.load(logs, store=store)
    before, made, write_runs = set(store.glob("runs/*")), [], slices.write_runs
    monkeypatch.setattr(slices, "write_runs", lambda *given: made.append(len(given[1])) or write_runs(*given))
    write_lines(logs / "a.jsonl", records(3))
    al.load(logs, store=store)
    assert 0 < sum(made) <= 3 + 2 * 4  # The changed log's runs, and at most two slices of its neighbour's.
    min(before.intersection(store.glob("runs/*"))).unlink()
    write_lines(logs / "c.jsonl", records(1, "c"))
    ingested(logs, store)
    write_lines(logs / "c.jsonl", [record | {"team": "x"} for record in records(1, "c")])
    ingested(logs, store)


THINGS = st.lists(st.tuples(st.integers(1, 12), st.text("abc", min_size=3, max_size=3)), max_size=30)


@settings(max_examples=300)
@given(THINGS, THINGS, THINGS, THINGS)
def test_a_change_moves_only_the_cuts_near_it(before, old, new, after):
    def far_cuts(middle):
        things = before + middle + after
        sizes = [size for size, _ in things]
        found = plan.cuts(sizes, [checksum for _, checksum in things], 10)
        for start, end in pairwise([0, *found, len(things)]):
            assert end - start == 1 or sum(sizes[start:end]) <= 10
        return (
            [cut for cut in found if sum(sizes[cut : len(before)]) > 10],
            [len(things) - cut for cut in found if sum(sizes[len(before + middle) : cut]) > 10],
        )

    assert far_cuts(old) == far_cuts(new)


def test_added_failures_take_no_logged_run_s_trial(logs, store):
    numbered = [chat(agent="a", task_id=task, trial=0, success=True) for task in "acdefg"]
    write_lines(logs / "log.jsonl", [*numbered, chat(agent="a", task_id="b", success=True)])
    runs = ingested(logs, store, tasks=["a", "b"]).runs
    assert runs.filter(task_id="b")["run_id", "success"].rows() == [("a/b/0", True), ("a/b/1", False)]


def test_relative_paths_start_where_the_client_is(logs, store, tmp_path, monkeypatch):
    class Elsewhere(ThreadPoolExecutor):
        def submit(self, work, job):
            def moved():
                with chdir(tmp_path):
                    return work(job)

            return super().submit(moved)

    write_lines(logs / "t.jsonl", [chat(task_id="t")])
    monkeypatch.chdir(logs)
    with Elsewhere(1) as executor:
        assert al.load(".", store=store, executor=executor).agents == ["logs"]


def test_an_outcome_that_only_a_duplicate_has_is_refused(logs):
    write_lines(logs / "log.jsonl", [chat(task_id="t", trial=0), chat(task_id="t", trial=0, scores={"style": 1})])
    with pytest.raises(al.AgentlensError, match="no value on any run that counts"):
        al.load(logs, outcome="style")


@pytest.mark.parametrize("name", ["lender", "_count", "_row_number", "_twin"])
def test_a_label_of_any_name_can_be_the_outcome(logs, store, name):
    write_lines(logs / "log.jsonl", [chat(("ls", {}, "ok"), agent="a", task_id=f"t{n}", _note=7) for n in range(6)])
    write_lines(logs / "results.jsonl", [{"task_id": f"t{n}", "cost": 1, name: n % 2} for n in range(6)])
    ingested(logs, store, outcome=name)
    assert al.load(store).runs["success"].to_list() == [False, True] * 3


def test_a_label_that_is_a_number_and_a_list(logs):
    logs.mkdir()
    for name, value in (("a", 1), ("b", [1])):
        pl.DataFrame({"task_id": [name], "success": [True], "level": [value]}).write_parquet(logs / f"{name}.parquet")
    with pytest.raises(al.AgentlensError, match="disagree on the type of level"):
        al.load(logs)


def test_runs_are_read_on_first_use_and_as_they_were(logs, store, monkeypatch, capsys):
    write_lines(logs / "a.jsonl", records(12))
    expected = al.load(logs)
    shrink(monkeypatch)
    tables, read = [], Store.read
    monkeypatch.setattr(Store, "read", lambda own, table: tables.append(table) or read(own, table))
    reader = al.load(logs, store=store)
    assert main(["ingest", str(logs), "--store", str(store), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["headline"].startswith("12 runs")
    assert len(reader) == 12
    assert not {"runs", "scores", "measured"}.intersection(tables)
    write_lines(logs / "a.jsonl", records(3, "other"))
    al.load(logs, store=store)
    assert_same(reader, expected)


class Counting(ThreadPoolExecutor):
    """Counts the bytes that would travel to and from workers."""

    sent = 0

    def submit(self, work, job):
        def counted():
            result = work(job)
            self.sent += len(pickle.dumps((job, result)))
            return result

        return super().submit(counted)


@pytest.mark.parametrize("cases", [None, [{"task_id": f"t{n}", "answer": "a"} for n in range(400)]])
def test_no_rows_pass_through_the_client(logs, store, cases):
    text = "words " * 2_000
    rows = [chat(prompt=f"{n} {text}", answer=text, task_id=f"t{n}", comment=text) for n in range(400)]
    with Counting(1) as executor:
        traces = al.load(write_lines(logs / "a.jsonl", rows), store=store, cases=cases, executor=executor)
        assert executor.sent < 3 * len(text)
        assert al.measure(traces, [al.Metric("length", steps=pl.len())], executor=executor)["length"].sum() == 800
        assert executor.sent < 5 * len(text)


def test_workers_measure_slices_of_saved_or_changed_traces(logs, store, monkeypatch):
    monkeypatch.setattr(stored, "RUNS_PER_FILE", 4)
    monkeypatch.setattr(stored, "STEPS_PER_FILE", 10)
    traces = al.load(write_lines(logs / "a.jsonl", records(10)))
    traces.save(store)
    assert_same(al.load(store), traces)
    metrics = [al.Metric("length", steps=pl.len()), "recovery"]
    with ThreadPoolExecutor(1) as executor:
        for keep in (True, pl.col("success")):
            found = al.measure(al.load(store).where(keep), metrics, executor=executor)
            assert_frame_equal(found, al.measure(traces.where(keep), metrics))


def test_problems_in_many_files_keep_their_order(logs, store, monkeypatch):
    shrink(monkeypatch)
    for name in "abc":
        write_lines(logs / f"{name}.jsonl", [*records(3, name), {"messages": 7}])
    with warnings.catch_warnings(action="ignore"):
        al.load(logs, store=store)
        write_lines(logs / "a.jsonl", [*records(1), {"messages": 7}, {"messages": 8}])
        assert ingested(logs, store).problems["line"].to_list() == [2, 3, 4, 4]
    with pytest.raises(al.AgentlensError, match=r"a\.jsonl, line 2.*and 3 more"):
        al.load(logs, store=store, strict=True)


def test_a_temporary_folder_that_cannot_be_written(logs, store, tmp_path, monkeypatch):
    al.load(write_lines(logs / "a.jsonl", records(2)), store=store)
    shutil.copy(write_lines(logs / "b.jsonl", records(12, "b")), logs / "c.jsonl")
    shrink(monkeypatch)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(al.AgentlensError, match="TMPDIR"):
        al.load(logs, store=store)
    assert len(al.load(store)) == 2
