"""A column whose values have several types reads the same wherever the batches are cut."""

import sqlite3
from contextlib import closing
from functools import reduce

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import agentlens as al
from agentlens.loaders import batch, blocks
from agentlens.loaders.frames import frame_of, known_columns
from agentlens.loaders.mixed import stacked
from agentlens.loaders.run import Run
from agentlens.tables.schema import RUNS
from agentlens.traces import parts, reading
from tests.builders import chat, write_lines

pytestmark = pytest.mark.filterwarnings("ignore::agentlens.errors.AgentlensWarning")

LONG = 2**53 + 1
VALUES = st.sampled_from([None, True, False, 0, 1, 1.0, 1.5, 1e16, 1e-7, LONG, 2**53, 2**70, "x", "1", "1.0", [1.0]])
MIXES = [
    ([True, 1], ["true", "1"]),
    ([1.5, None, False], ["1.5", None, "false"]),
    ([True, 1, "x", 1.5], ["true", "1", "x", "1.5"]),
    ([1, 1.0, 1.5, "x"], ["1", "1", "1.5", "x"]),
    ([1, 1.5], [1.0, 1.5]),
    ([LONG, 1], [LONG, 1]),
    ([0.5, LONG, 1], ["0.5", str(LONG), "1"]),
]


@pytest.fixture(params=["whole", "apart", "stored apart"])
def load(request, monkeypatch, tmp_path):
    if request.param != "whole":
        for module, name in ((batch, "_ROWS_AT_ONCE"), (batch, "BATCH_BYTES"), (blocks, "BLOCK_BYTES")):
            monkeypatch.setattr(module, name, 1)
        for module in (reading, parts):
            monkeypatch.setattr(module, "SMALL_BYTES", 0)
    return lambda path: al.load(path, store=tmp_path / "store" if request.param == "stored apart" else None).runs


def log_of(tmp_path, name, values):
    records = ({"task_id": n, "success": True} | {name: value} for n, value in enumerate(values))
    return write_lines(tmp_path / "runs.jsonl", records)


def typed(values):
    return [(type(value), value) for value in values]


@given(st.lists(st.lists(VALUES, min_size=1, max_size=3), min_size=2, max_size=4))
@settings(max_examples=300, deadline=None, derandomize=True)
def test_batches_in_any_grouping_equal_the_whole(batches):
    frames = [frame_of([{"a": value} for value in values]) for values in batches]
    whole = frame_of([{"a": value} for values in batches for value in values])
    assert_frame_equal(stacked(frames), whole)
    assert_frame_equal(reduce(lambda left, right: stacked([left, right]), frames), whole)


@given(st.sampled_from(["task_id", "trial", "success", "cost"]), st.lists(VALUES, min_size=2, max_size=4))
@settings(max_examples=200, deadline=None, derandomize=True)
def test_a_runs_own_field_does_not_depend_on_its_neighbours(name, values):
    def read(own):
        columns = known_columns([Run(**{name: value}) for value in own], {name: RUNS[name]})
        return columns[0].to_list() if columns else [None] * len(own)

    assert read(values) == pytest.approx([read([value])[0] for value in values])


@pytest.mark.parametrize(("values", "expected"), MIXES)
def test_a_label(tmp_path, load, values, expected):
    assert typed(load(log_of(tmp_path, "size", values))["size"]) == typed(expected)


@pytest.mark.parametrize(
    ("name", "values", "column", "expected"),
    [
        ("task_id", [1, 2.0, "x", 2.5], "task_id", ["1", "2", "x", "2.5"]),
        ("score", [True, 0.5, False], "score", [1, 0.5, 0]),
        ("error", [False, 500], "error", ["false", "500"]),
        ("error", ["", 0.25, "boom"], "status", ["completed", "completed", "agent_error"]),
    ],
)
def test_a_field_with_a_meaning(tmp_path, load, name, values, column, expected):
    assert load(log_of(tmp_path, name, values))[column].to_list() == expected


def outcomes(tmp_path, load, records, layout):
    files = [records] if layout == "one file" else [[record] for record in records]
    for number, own in enumerate(files):
        write_lines(tmp_path / "logs" / f"{number}.jsonl", [chat(agent="a", task_id=number) | record for record in own])
    return load(tmp_path / "logs")


@pytest.mark.parametrize("layout", ["one file", "a file each"])
@pytest.mark.parametrize(
    ("name", "values", "success", "status"),
    [
        ("reward", [0, 7, 1], [None] * 3, ["completed"] * 3),
        ("reward", [0, 0.5, 1], [False, False, True], ["completed"] * 3),
        ("status", ["failed", "Passed", "failed"], [False, True, False], ["completed"] * 3),
        ("status", ["failed", "completed"], [None, None], ["agent_error", "completed"]),
        ("status", ["timeout", "passed", "skipped"], [False, True, None], ["limit", "completed", "completed"]),
        ("status", ["Passed.", "\uff46ailed", "Timed out."], [True, False, False], ["completed", "completed", "limit"]),
        ("result", ["fail", "42", "pass"], [False, None, True], ["completed"] * 3),
    ],
)
def test_what_a_reward_or_a_word_implies(tmp_path, load, layout, name, values, success, status):
    runs = outcomes(tmp_path, load, [{name: value} for value in values], layout)
    assert (runs["success"].to_list(), runs["status"].to_list()) == (success, status)
    assert not [column for column in runs.columns if column.startswith("_")]


def test_nothing_is_implied_in_a_file_that_states_success(tmp_path, load):
    runs = outcomes(tmp_path, load, [{"success": False, "reward": 1}, {"reward": 1}], "one file")
    assert runs["success"].to_list() == [False, None]


@pytest.mark.parametrize("layout", ["one file", "a file each"])
def test_a_success_of_null_stays_unknown(tmp_path, load, layout):
    records = [{"success": None, "reward": 0}, {"success": None, "reward": 1, "status": "passed"}]
    assert outcomes(tmp_path, load, records, layout)["success"].to_list() == [None, None]


@pytest.mark.parametrize(
    ("records", "success"),
    [
        ([{"reward": 0}, {"status": "passed"}, {"result": "pass"}], [False, None, None]),
        ([{"status": "passed", "result": "fail"}, {"result": "pass"}], [True, None]),
        ([{"reward": 7, "result": "fail"}, {"reward": 1, "status": "failed", "result": "pass"}], [False, True]),
    ],
)
def test_one_thing_decides_in_a_file(tmp_path, load, records, success):
    assert outcomes(tmp_path, load, records, "one file")["success"].to_list() == success


def test_a_file_that_states_success_has_no_say_in_other_files(tmp_path, load):
    records = [{"success": None, "reward": 7, "status": "passed"}, {"reward": 1}, {"status": "failed"}]
    assert outcomes(tmp_path, load, records, "a file each")["success", "status"].rows() == [
        (None, "completed"),
        (True, "completed"),
        (False, "agent_error"),
    ]


def test_a_reward_counts_beside_saved_runs_with_the_same_source(tmp_path):
    al.load(pl.DataFrame({"task_id": ["a"], "reward": [0]})).save(tmp_path)
    runs = al.load([tmp_path, pl.DataFrame({"task_id": ["b"], "reward": [1]})]).runs
    assert runs["source", "success"].rows() == [("frame", False), ("frame", True)]


def test_an_error_overrules_completed(tmp_path, load):
    records = [{"status": "completed", "error": error} for error in ("boom", "", "RateLimitError")]
    runs = outcomes(tmp_path, load, records, "one file")
    assert runs["status"].to_list() == ["agent_error", "completed", "infra_error"]


@pytest.mark.parametrize(("other", "success"), [("passed", [False, True]), ("done", [None, None])])
def test_a_mapped_status_may_hold_none_of_our_words(other, success):
    frame = pl.DataFrame({"task_id": ["a", "b"], "state": ["failed", other]})
    assert al.load(frame, columns={"state": "status"}).runs["success"].to_list() == success


def test_a_displaced_status_keeps_its_label():
    frame = pl.DataFrame({"task_id": ["a", "b"], "state": ["done", "timeout"], "status": ["old", "new"]})
    assert al.load(frame, columns={"state": "status"}).runs["log_status"].to_list() == ["old", "new"]


@pytest.mark.parametrize("kind", [pl.Categorical, pl.Enum(["pass", "fail", "boom"])])
def test_categories_are_words(kind):
    frame = pl.DataFrame({"task_id": ["a", "b"], "result": ["pass", "fail"], "error": [None, "boom"]})
    runs = al.load(frame.cast({"result": kind, "error": kind})).runs
    assert runs["success", "status"].rows() == [(True, "completed"), (False, "agent_error")]


def test_another_suite_or_agent_keeps_its_own_meaning(tmp_path, load):
    records = [
        {"suite": "quiz", "reward": 7},
        {"suite": "code", "reward": 1},
        {"agent": "b", "status": "passed"},
        {"agent": "c", "status": "failed"},
    ]
    assert outcomes(tmp_path, load, records, "a file each")["success", "status"].rows() == [
        (None, "completed"),
        (True, "completed"),
        (True, "completed"),
        (None, "agent_error"),
    ]


def test_only_a_status_that_is_not_ours_is_a_label(tmp_path, load):
    runs = load(log_of(tmp_path, "status", ["completed", "Queued"]))
    assert runs["log_status"].to_list() == [None, "Queued"]


def test_a_failure_that_is_ingested_later_is_no_crash(tmp_path):
    for task, status in enumerate(["passed", "failed"]):
        write_lines(tmp_path / "logs" / f"{task}.jsonl", [chat(agent="a", task_id=task, status=status)])
        runs = al.load(tmp_path / "logs", store=tmp_path / "store").runs
    assert runs["success", "status"].rows() == [(True, "completed"), (False, "completed")]


@pytest.mark.parametrize(("day_first", "month"), [(True, 2), (False, 1)])
def test_day_first_holds_for_records_and_frames(tmp_path, day_first, month):
    log = log_of(tmp_path, "started_at", ["01/02/2026"])
    for source in (log, pl.read_ndjson(log)):
        assert al.load(source, day_first=day_first).runs["started_at"].item().month == month


def test_files_with_a_type_each(tmp_path, load):
    (logs := tmp_path / "logs").mkdir()
    for number, value in enumerate([True, 1, 2.0]):
        pl.DataFrame({"task_id": [number], "success": True, "size": value}).write_parquet(logs / f"{number}.parquet")
    assert load(logs)["size"].to_list() == ["true", "1", "2"]


@pytest.mark.parametrize(("values", "expected"), MIXES[3:])
def test_a_sqlite_column(tmp_path, load, values, expected):
    with closing(sqlite3.connect(tmp_path / "runs.db")) as database, database:
        database.execute("create table runs (task_id, success, size)")
        database.executemany("insert into runs values (?, 1, ?)", enumerate(values))
    assert typed(load(tmp_path / "runs.db")["size"]) == typed(expected)
