"""A log that comes back under another path is not counted twice, and an equal trial is not taken for one."""

import gzip
import os
import shutil
from pathlib import Path

import polars as pl
import pytest

import agentlens as al
from agentlens.loaders.implied import without_implied
from tests.builders import write_lines
from tests.store.logs import assert_same, outside_count, records


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    log = write_lines(Path("logs-1/a.jsonl"), records(5))
    os.utime(log, (1e9, 1e9))
    al.load("logs-1", store="store")
    return log


def assert_holds_only(logs):
    expected = al.load(logs)
    assert_same(al.load(logs, store="store"), expected)
    assert outside_count("store", "steps") == expected.steps.height


@pytest.mark.parametrize("count", [5, 6])
def test_a_renamed_folder(count):
    Path("logs-1").rename("logs-2")
    if count > 5:
        write_lines(Path("logs-2/a.jsonl"), records(count))
    assert_holds_only("logs-2")


def test_a_log_that_grew_and_was_compressed(log):
    log.with_suffix(".jsonl.gz").write_bytes(gzip.compress(write_lines(log, records(6)).read_bytes()))
    log.unlink()
    assert_holds_only("logs-1")


def test_a_copy_of_the_project_with_its_store(monkeypatch):
    monkeypatch.chdir(shutil.copytree(".", "../copy", copy_function=shutil.copy))
    assert_holds_only("logs-1")


def test_one_file_under_two_names(log):
    Path("logs-2").mkdir()
    os.link(log, "logs-2/a.jsonl")  # As in another letter case, where that makes no difference.
    assert_holds_only("logs-2")


def test_runs_with_times_are_known_wherever_they_are():
    timed = [run | {"duration": 1.5} for run in records(4, "b")]
    al.load(write_lines(Path("b1.jsonl"), timed[:3]), store="store")
    assert len(al.load(write_lines(Path("b2.jsonl"), timed), store="store")) == 5 + 4


def test_a_moved_log_keeps_its_place(log):
    write_lines(Path("logs-1/b.jsonl"), records(2, "b"))
    before = al.load("logs-1", store="store").runs["run_id"]
    log.rename("logs-1/z.jsonl")
    assert al.load("logs-1", store="store").runs["run_id"].equals(before)


def test_equal_trials_all_move():
    shutil.copytree("logs-1", "seeds/1")
    shutil.move("logs-1", "seeds/2")
    assert len(al.load("seeds", store="store")) == 10
    Path("seeds").rename("moved")
    assert_holds_only("moved")


@pytest.mark.parametrize(("is_deleted", "count"), [(True, 5), (False, 5), (False, 6)])
def test_a_later_trial_with_equal_runs_is_no_move(log, is_deleted, count):
    if is_deleted:
        log.unlink()
    write_lines(Path("logs-2/a.jsonl"), records(count))
    assert len(al.load("logs-2", store="store")) == 5 + count


def test_other_runs_or_another_label_are_no_move(log):
    log.rename("elsewhere.jsonl")
    assert al.load({"new": "elsewhere.jsonl"}, store="store").agents == ["a", "new"]
    assert len(al.load(write_lines(Path("other.jsonl"), records(6, start=1)), store="store")) == 16


def test_a_log_that_was_only_compressed(log):
    packed = log.with_suffix(".jsonl.gz")
    packed.write_bytes(gzip.compress(log.read_bytes()))
    shutil.copystat(log, packed)  # As gzip and zstd do.
    log.unlink()
    assert_holds_only("logs-1")


def test_equal_trials_of_one_name_in_two_working_folders_both_stay(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    write_lines(Path("logs-1/a.jsonl"), records(5))
    assert len(al.load("logs-1", store="project/store")) == 10


def test_a_new_log_stands_for_one_old_one_only(log):
    longer = write_lines(Path("logs-1/b.jsonl"), records(7))
    al.load("logs-1", store="store")
    log.unlink()
    longer.rename("logs-1/c.jsonl")
    assert len(al.load("logs-1", store="store")) == 5 + 7


def test_of_two_equal_trials_one_is_deleted_and_one_moves(log):
    twin = write_lines(Path("logs-2/a.jsonl"), records(5))
    al.load("logs-2", store="store")
    log.unlink()
    twin.parent.rename("logs-3")
    assert len(al.load("logs-3", store="store")) == 10


def test_logs_that_moved_and_grew_since_a_store_of_format_1():
    """The fixture is an ingest of these simulated tables without their last rows, under other paths."""
    tables = {
        "rewards": "task_id,agent,reward,duration a,x,1,5 b,x,0,6 c,x,1,7",
        "verdicts": "task_id,agent,status,duration a,y,passed,5 b,y,failed,6 c,y,timeout,7 d,y,passed,8",
        "crashes": "task_id,agent,status,duration a,z,completed,5 b,z,failed,6 c,z,completed,7",
    }
    for name, rows in tables.items():
        Path(f"{name}.csv").write_text(rows.replace(" ", "\n"), encoding="utf-8")
    store = shutil.copytree(Path(__file__).with_name("format-1-implied"), "old")
    runs = al.load([f"{name}.csv" for name in tables], store=store).runs
    assert runs["success"].to_list() == [True, False, True] + [True, False, False, True] + [None] * 3


def test_a_longer_log_with_other_outcomes_is_not_the_deleted_one():
    for name, rows in (("first", "a,1,yes b,0,yes"), ("second", "a,1,no b,0,yes c,1,no")):
        (log := Path(f"{name}.csv")).write_text(f"task_id,reward,success {rows}".replace(" ", "\n"), encoding="utf-8")
        runs = al.load(log, store="other").runs
        log.unlink()
    assert runs["success"].to_list() == [True, True, False, True, False]


def test_a_crash_that_an_error_implies_does_not_tell_logs_apart():
    runs = pl.DataFrame({"success": True, "score": 0.0, "status": ["limit", "agent_error"], "error": [None, "boom"]})
    assert without_implied(runs)["success", "status"].rows() == [(True, "limit"), (True, None)]
