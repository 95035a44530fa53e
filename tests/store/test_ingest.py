import json
import shutil

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agentlens as al
from agentlens.cli import main
from agentlens.errors import AgentlensWarning
from agentlens.loaders import parse, registry
from agentlens.loaders.run import Run
from agentlens.tables import store as store_module
from agentlens.traces import parts
from tests.builders import write_lines
from tests.store.logs import assert_same, outside_count, records


@pytest.fixture
def logs(tmp_path):
    for agent in "ab":
        write_lines(tmp_path / "logs" / f"{agent}.jsonl", records(3, agent))
    return tmp_path / "logs"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def assert_current(logs, store):
    """The store equals a fresh load, for us and for a program that reads the folder."""
    found, expected = al.load(logs, store=store), al.load(logs)
    assert_same(found, expected)
    for table in ("runs", "steps", "scores"):
        assert outside_count(store, table) == getattr(expected, table).height


def test_only_new_and_changed_files_are_read(logs, store, parsed):
    assert_current(logs, store)
    parsed.clear()
    assert len(al.load(logs, store=store)) == 6
    assert parsed == []
    write_lines(logs / "a.jsonl", records(2, result="other"))
    write_lines(logs / "c.jsonl", records(1, "c"))
    al.load(logs, store=store)
    assert parsed == [("a.jsonl", 0), ("c.jsonl", 0)]
    assert_current(logs, store)


def test_a_grown_file_is_read_from_its_last_range(tmp_path, store, parsed, small_pieces):
    log = write_lines(tmp_path / "log.jsonl", records(35))
    al.load(log, store=store)
    last = parsed[-1]
    parsed.clear()
    write_lines(log, records(37))
    al.load(log, store=store)
    assert parsed[0] == last != ("log.jsonl", 0)
    assert_current(log, store)


def test_a_cut_off_line_is_a_problem_until_it_is_whole(logs, store):
    whole = (logs / "b.jsonl").read_bytes()
    (logs / "b.jsonl").write_bytes(whole[:-30])
    with pytest.warns(AgentlensWarning, match="b.jsonl, line 3"):
        assert len(al.load(logs, store=store)) == 5
    with pytest.raises(al.AgentlensError, match="line 3"):
        al.load(logs, store=store, strict=True)
    (logs / "b.jsonl").write_bytes(whole)
    assert_current(logs, store)


def test_runs_outlive_their_log(logs, store):
    before = al.load(logs, store=store)
    (logs / "a.jsonl").unlink()
    write_lines(logs / "b.jsonl", records(1, "b"))
    assert_same(al.load(logs, store=store).filter(agent="a"), before.filter(agent="a"))


def test_a_file_that_cannot_be_opened_loses_no_runs_and_is_tried_again(logs, store, monkeypatch):
    def refuse(_log):
        raise PermissionError(13, "Permission denied")

    al.load(logs / "a.jsonl", store=store)
    with monkeypatch.context() as broken:
        broken.setattr(parse, "detect", refuse)
        with pytest.warns(AgentlensWarning, match="b.jsonl: .*denied"):
            al.load(logs / "b.jsonl", store=store)
        write_lines(logs / "a.jsonl", records(4))
        with pytest.raises(al.AgentlensError, match="cannot be read now"):
            al.load(logs, store=store)
    assert outside_count(store, "runs") == 3
    assert len(al.load(logs / "b.jsonl", store=store)) == 6


def test_a_copy_counts_once_and_again_when_its_twin_changes(logs, store):
    shutil.copy(logs / "b.jsonl", logs / "copy.jsonl")
    assert len(al.load(logs, store=store)) == 6
    assert_current(logs, store)
    write_lines(logs / "b.jsonl", records(1, "z"))
    assert al.load(logs, store=store).agents == ["a", "z", "b"]
    assert_current(logs, store)


def test_another_spelling_of_the_path_reads_nothing(logs, store, parsed, monkeypatch):
    al.load(logs, store=store)
    monkeypatch.chdir(logs)
    parsed.clear()
    assert len(al.load("../logs", store="../store")) == 6
    assert parsed == []


def test_other_labels_and_options_replace_the_earlier_ones(logs, store):
    al.load(logs, store=store)
    assert al.load({"new": logs / "a.jsonl"}, store=store).agents == ["b", "new"]
    assert al.load(logs, store=store, outcome="style").runs["success"].sum() == 0
    assert al.load(store).runs["success"].sum() == 0
    al.load(logs, store=store, columns={"agent": "suite"})
    assert al.load(store).runs["suite"].unique().sort().to_list() == ["a", "b"]


def test_a_store_inside_the_logs_is_no_log(logs):
    assert_current(logs, logs / "store")
    assert len(al.load(logs, store=logs / "store")) == 6


def test_a_reader_keeps_the_state_that_it_opened(logs, store):
    expected, reader = al.load(logs), al.load(logs, store=store)
    for result in ("second", "third"):
        write_lines(logs / "a.jsonl", records(1, result=result))
        al.load(logs, store=store)
    assert_same(reader, expected)


def test_replaced_and_small_files_do_not_pile_up(logs, store, monkeypatch):
    monkeypatch.setattr(store_module, "_grace", lambda *_: 0)
    monkeypatch.setattr(parts, "_MOST_SMALL", 2)
    for number in range(5):
        write_lines(logs / f"c{number}.jsonl", records(1, f"c{number}"))
        al.load(logs, store=store)
    assert len(list(store.glob("steps/*"))) <= 2
    assert len(list(store.glob("_internal/*.parquet"))) <= 7  # Two lists, the metrics, and two parts' runs and scores.
    assert_current(logs, store)


def test_a_file_that_a_format_looks_for_is_watched(tmp_path, store, monkeypatch):
    def read(log):
        verdict = log.beside("verdict.txt")
        yield Run(task_id="t", success=verdict and verdict.data == b"yes")

    mine = registry.Format("mine", lambda log: log.name == "run.mine", read)
    monkeypatch.setitem(registry.formats(), "mine", mine)
    write_lines(tmp_path / "logs" / "run.mine", ["text"])
    assert al.load(tmp_path / "logs", store=store).runs["success"].to_list() == [None]
    (tmp_path / "logs" / "verdict.txt").write_bytes(b"yes")
    assert al.load(tmp_path / "logs", store=store).runs["success"].to_list() == [True]


def test_tables_without_steps(tmp_path, store):
    (tmp_path / "logs").mkdir()
    for name, label in (("a", "team"), ("b", "level"), ("a", "owner")):
        (tmp_path / "logs" / f"{name}.csv").write_text(f"task_id,success,{label}\nt,1,x\nu,0,y\n", encoding="utf-8")
        stored = al.load(tmp_path / "logs", store=store)
    assert stored.runs["agent", "level", "owner"].rows()[1:3] == [("a", None, "y"), ("b", "x", None)]
    assert "team" not in stored.labels


def test_object_storage(logs, tmp_path):
    url = f"memory://{tmp_path.name}/store"
    reader, expected = al.load(logs, store=url), al.load(logs)
    write_lines(logs / "a.jsonl", records(1))
    assert_same(al.load(logs, store=url), al.load(logs))
    assert_same(reader, expected)
    assert al.load(url).step_rows.filter(pl.col("is_error")).select("text").collect().height == 2


def test_no_logs_is_an_error(tmp_path, store):
    (tmp_path / "empty").mkdir()
    with pytest.raises(al.AgentlensError, match="No logs"):
        al.load(tmp_path / "empty", store=store)
    with pytest.raises(al.AgentlensError, match="is empty"):
        al.load(store)


def test_the_command(logs, store, capsys):
    assert main(["ingest", str(logs), "--store", str(store), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["headline"].startswith("6 runs of 2 agents")
    assert main(["ingest", str(logs), "--store", str(logs)]) == 2


@settings(max_examples=6)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 3), st.sampled_from("xy")), min_size=2, max_size=4))
def test_any_history_of_changes_equals_a_fresh_load(tmp_path_factory, changes):
    folder = tmp_path_factory.mktemp("history")
    for name, count, agent in [("a", 1, "x"), ("b", 1, "x"), ("c", 1, "y")]:
        write_lines(folder / "logs" / f"{name}.jsonl", records(count, agent))
    for name, count, agent in changes:
        al.load(folder / "logs", store=folder / "store")
        write_lines(folder / "logs" / f"{name}.jsonl", records(count, agent))
    assert_current(folder / "logs", folder / "store")
