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
from tests.builders import write_lines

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
