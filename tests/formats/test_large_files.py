"""With the limits shrunk, small files are read as huge ones are: through the disk, and in blocks."""

import csv
import gzip
import io
import json
import random
import sqlite3
import tempfile
import tracemalloc
import zipfile
from contextlib import closing, contextmanager, nullcontext
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pyarrow import parquet

import agentlens as al
from agentlens.errors import AgentlensError
from agentlens.loaders import batch, blocks, cells, databases, shelf
from agentlens.loaders.archive import Archive
from agentlens.loaders.cells import read_table
from agentlens.loaders.discover import discover
from agentlens.loaders.log import Options
from agentlens.loaders.parse import parse
from agentlens.loaders.shelf import Backlog, shelf_of_lists
from agentlens.traces import reading
from agentlens.traces.reading import pieces_of
from tests.builders import chat, write_lines
from tests.formats import tracers
from tests.formats.test_inspect import sample, write_eval

pytestmark = pytest.mark.filterwarnings("ignore::agentlens.errors.AgentlensWarning")


@contextmanager
def limits(held=0, block=1, batch_bytes=batch.BATCH_BYTES, rows=1):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shelf, "HELD_BYTES", held)
        patch.setattr(reading, "in_memory", nullcontext)  # As for a store.
        patch.setattr(blocks, "BLOCK_BYTES", block)
        patch.setattr(batch, "BATCH_BYTES", batch_bytes)
        for module in (cells, databases):
            patch.setattr(module, "ROWS_AT_ONCE", rows)
        yield


def assert_same_when_large(path, **sizes):
    try:
        small = al.load(path)
    except AgentlensError as error:
        with limits(**sizes), pytest.raises(AgentlensError, match=str(error)[:20]):
            al.load(path)
        return None
    with limits(**sizes):
        large = al.load(path)
    for name in ("runs", "steps", "scores"):
        assert_frame_equal(getattr(large, name), getattr(small, name))
    assert_frame_equal(large.problems, small.problems, check_row_order=False)
    return large


def parts_of(path):
    return parse(pieces_of(discover(path, None, Options()), Options(), None)[0], Options(), Path.cwd())


def saved(frame, path):
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database:
            frame.to_pandas().to_sql("runs", database, index=False)
    elif path.suffix == ".duckdb":
        with duckdb.connect(path) as database:
            database.execute("create table runs as from frame")
    else:
        (frame.write_csv if path.suffix == ".csv" else frame.write_parquet)(path)
    return path


def trips(count):
    return [span for n in range(count) for span in tracers.trip(f"t{n}-", f"task{n}")]


def events(count):
    kinds = ("user_input", "tool_call", "tool_result", "final_answer")
    return [
        {"trace_id": f"t{n}", "turn_id": turn, "event_type": kind, "content": {"tool_name": "look", "text": "x" * 500}}
        for turn, kind in enumerate(kinds)
        for n in range(count)
    ]


def trials(count):
    start = {"event": "start", "agent": "a", "trial": 0, "case_hash": "c", "agent_hash": "a"}
    return [
        *(start | {"attempt": f"{attempt}{n}", "case": {"task_id": f"t{n}"}} for attempt in "ab" for n in range(count)),
        *({"event": "turn", "attempt": f"{name}{n}", "text": name * 500} for name in "ba" for n in range(count)),
    ]


def codex(count):
    said = {"type": "item.completed", "item": {"id": "0", "type": "agent_message", "text": "x" * 500}}
    return [line for n in 2 * [*range(count)] for line in ({"type": "thread.started", "thread_id": f"t{n}"}, said)]


def agentbench(count):
    line = {"error": None, "info": None, "output": {"result": chat(prompt="x" * 500)}, "time": 0}
    return [{"index": n} | line for n in range(count)]


def tau_bench(count):
    return [{"task_id": n, "reward": 1, "traj": chat(prompt="x" * 500)["messages"]} for n in range(count)]


SPANNING = {"events": events, "trials": trials, "codex": codex, "agentbench": agentbench, "tau-bench": tau_bench}


@given(
    st.lists(st.sampled_from([1, 1.0, True, "1", 20, 1.5, None, ("a", 1), ("a", 1.0), "\ud800"]), max_size=20),
    st.integers(0, 2_000),
)
@settings(max_examples=40, deadline=None, derandomize=True)
def test_a_shelf_is_a_dict_of_lists_and_a_backlog_a_list(keys, held):
    with limits(held):
        lists, backlog, expected = shelf_of_lists(), Backlog(), {}
        for number, key in enumerate(keys):
            lists.add(key, [number])
            backlog.append(key)
            expected.setdefault(key, []).append(number)
            assert lists.get(key) == expected[key]
        assert (list(lists.items()), lists.get("missing")) == (list(expected.items()), None)
        assert list(backlog) == list(backlog) == keys


@pytest.mark.parametrize("tracer", tracers.TRACERS)
def test_spans_in_no_order_meet_on_the_disk(tmp_path, tracer):
    records = tracers.TRACERS[tracer][1](trips(3))
    if tracer != "langsmith":  # Its first record must be a post.
        random.Random(0).shuffle(records)
    runs = assert_same_when_large(write_lines(tmp_path / "spans.jsonl", records * 2)).runs
    assert sorted(runs.select("task_id", "input_tokens").rows()) == [(f"task{n}", 1000) for n in range(3)]


def test_a_trace_id_is_the_same_as_a_float(tmp_path):
    spans = tracers.flat(trips(1))
    for number, span in enumerate(spans):
        span["context"]["trace_id"] = (2, 2.0)[number % 2]
    runs = assert_same_when_large(write_lines(tmp_path / "spans.jsonl", spans)).runs
    assert runs.select("run_id", "input_tokens").rows() == [("2", 1000)]


def test_old_langsmith_runs_find_their_root_and_feedback_on_the_disk(tmp_path):
    runs = [
        {k: v for k, v in run.items() if k not in ("trace_id", "dotted_order")} for run in tracers.langsmith(trips(2))
    ]
    votes = [{"key": "correct", "run_id": f"t{n}-1", "score": n, "feedback_source": {}} for n in range(2)]
    traces = assert_same_when_large(write_lines(tmp_path / "runs.jsonl", [runs[0], *votes, *reversed(runs[1:])]))
    assert traces.runs.select("success", "input_tokens").rows() == [(False, 1000), (True, 1000)]


def test_langsmith_feedback_on_the_disk_is_not_joined_by_its_own_average(tmp_path):
    root, *rest = tracers.langsmith(trips(1))
    root["feedback_stats"] = {"correct": {"avg": 0.5}, "style": {"avg": 0.25}}
    votes = [{"id": f"v{n}", "key": "correct", "run_id": "t0-1", "score": n, "feedback_source": {}} for n in range(2)]
    scores = assert_same_when_large(write_lines(tmp_path / "runs.jsonl", [root, *rest, *votes])).scores
    assert sorted(scores.select("name", "value").rows()) == [("correct", 0), ("correct", 1), ("style", 0.25)]


def test_a_trace_across_files_is_found_on_the_disk(tmp_path):
    spans = tracers.flat(trips(3))
    for number, (start, end) in enumerate([(0, 5), (5, 16), (16, 22), (22, 33)]):
        write_lines(tmp_path / f"{number}.jsonl", spans[start:end])
    assert assert_same_when_large(tmp_path).runs["input_tokens"].to_list() == [1000] * 3


@pytest.mark.parametrize("format", SPANNING)
def test_runs_that_span_lines_meet_on_the_disk(tmp_path, format):
    runs = assert_same_when_large(write_lines(tmp_path / "log.jsonl", SPANNING[format](3))).runs
    assert runs["format"].to_list() == [format] * 3


def test_a_value_too_deep_for_the_disk_is_kept(tmp_path):
    log = write_lines(tmp_path / "log.jsonl", events(2))
    log.write_text(log.read_text("utf-8").replace('"look"', '"look", "deep": ' + "[" * 700 + "]" * 700, 1), "utf-8")
    assert assert_same_when_large(log).problems.is_empty()


@pytest.mark.parametrize("records", [events(2), tracers.flat(trips(1)), tracers.langsmith(trips(1))])
def test_a_failing_temporary_folder_stops_the_load(tmp_path, monkeypatch, records):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with limits(), pytest.raises(AgentlensError, match="set TMPDIR"):
        al.load(write_lines(tmp_path / "log.jsonl", records))


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_an_archives_samples_come_in_the_order_of_their_last_copies(tmp_path):
    log = write_eval(tmp_path / "log.eval", *map(sample, range(4)))
    with zipfile.ZipFile(log, "a") as archive:
        archive.writestr("samples/1_epoch_1.json", json.dumps(sample(1, value="I")))
    runs = assert_same_when_large(log).runs
    assert runs.select("task_id", "success").rows() == [("0", True), ("2", True), ("3", True), ("1", False)]


@pytest.mark.parametrize("ahead", [b"", b"#!/bin/sh\n"])
@pytest.mark.parametrize("wide_from", [50, zipfile.ZIP64_LIMIT])
def test_an_archive_with_wide_numbers_a_comment_and_bytes_ahead(monkeypatch, wide_from, ahead):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", wide_from)
    members, file = {f"é{n}": b"x" * 30 * n for n in range(4)}, io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as written:
        written.comment = b"by hand"
        for name, data in members.items():
            written.writestr(name, data)
    archive = Archive(io.BytesIO(ahead + file.getvalue()))
    assert archive.is_whole
    assert {name: archive.read(name) for name in members} == members


@pytest.mark.parametrize("end", [None, -30])
def test_an_archives_names_in_an_old_encoding_stay_distinct(tmp_path, end):
    log = write_eval(tmp_path / "log.eval", sample("one"), sample("two"))
    data = log.read_bytes().replace(b"/one_", "/été_".encode("cp437")).replace(b"/two_", "/ètè_".encode("cp437"))
    log.write_bytes(data[:end])
    assert al.load(log).runs["task_id"].to_list() == ["one", "two"]


CELLS = {
    "task_id": ["1.0", "2.0", "a", "", "Total"],
    "agent": ["v1", "v2", "", ""],
    "reward": ["1", "0", "5", "", "?"],
    "cost": ["1,234", "0,5", "0.5", "1.234,5", "2", ""],
    "date": ["01/02/2026", "13/02/2026", "02/13/2026", "1.2.2026", "2026-02-01", "3 May 2026", ""],
    "status": ["completed", "passed", "failed", "odd", ""],
    "success": ["yes", "", ""],
    "passed": ["no", "", ""],
    "size": ["1", "1.5", "007", "yes", "n/a", "", 'two\n"lines", here'],
}


@st.composite
def tables(draw):
    names = ["task_id", *draw(st.lists(st.sampled_from(list(CELLS)[1:]), min_size=2, max_size=3, unique=True))]
    return [
        names,
        *draw(st.lists(st.tuples(*(st.sampled_from(CELLS[name]) for name in names)), min_size=2, max_size=5)),
    ]


@given(tables())
@settings(max_examples=20, deadline=None, derandomize=True)
def test_a_table_in_blocks_is_read_like_the_whole(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("table") / "runs.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    assert_same_when_large(path)


def test_the_last_row_settles_how_the_first_is_read(tmp_path):
    rows = ["Results;;;;", "task;agent;cost;date;size", "a;v1;1,234;01/02/2026;1", 'b";;2;;2', "c;;0,5;13/02/2026;x"]
    (tmp_path / "runs.csv").write_text("\n".join([*rows, "Sum;;3,7;;"]), "utf-8")
    runs = assert_same_when_large(tmp_path / "runs.csv", block=20).runs
    assert runs.select("agent", "cost", pl.col("started_at").dt.month(), "size").rows() == [
        ("v1", 1.234, 2, "1"),
        ("v1", 2, None, "2"),
        ("v1", 0.5, 2, "x"),
    ]


@pytest.mark.parametrize("name", ["log.csv", "log.parquet", "log.db", "log.duckdb"])
@pytest.mark.parametrize("kind", ["table", "events", "chat"])
def test_every_kind_of_table_is_read_in_blocks(tmp_path, name, kind):
    records = {
        "table": [{"task_id": n, "reward": 2 * n, "cost": "?"} for n in range(3)],
        "events": [event | {"content": json.dumps(event["content"]), "latency_ms": "?"} for event in events(3)],
        "chat": [{"task_id": n, "messages": json.dumps(chat()["messages"]) if n else None} for n in range(3)],
    }
    path = saved(pl.DataFrame(records[kind]), tmp_path / name)
    assert assert_same_when_large(path).runs["format"].len() == 3
    with limits():
        assert kind != "table" or [part.runs.height for part in parts_of(path) if part.runs.height] == [1, 1, 1]


@pytest.mark.parametrize("kind", [pl.Int128, pl.UInt128])
def test_parquet_with_128_bit_integers_is_read_in_blocks(tmp_path, kind):
    frame = pl.DataFrame({"task_id": ["a", "b"], "success": True, "input_tokens": pl.Series([5, 7], dtype=kind)})
    frame.write_parquet(tmp_path / "runs.parquet")
    assert assert_same_when_large(tmp_path / "runs.parquet").runs["input_tokens"].to_list() == [5, 7]


def test_sparks_times_are_right_in_any_century(tmp_path):
    times = [datetime(1600, 1, 2, tzinfo=UTC)]  # Before 1970, PyArrow 21 writes a wrong time of day.
    times += [datetime(year, 1, 2, 3, 4, 5, 6, UTC) for year in (2026, 2263, 9999)]
    table = pa.table({"task_id": list("abcd"), "success": [True] * 4, "started_at": times})
    parquet.write_table(table, tmp_path / "runs.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert assert_same_when_large(tmp_path / "runs.parquet").runs["started_at"].to_list() == times


def test_types_that_polars_lacks(tmp_path):
    start = pa.array([datetime(2026, 1, 2, 3, tzinfo=UTC)], pa.timestamp("ms", "+05:30"))
    table = pa.table({"task_id": ["a"], "started_at": start, "cost": pa.array([Decimal("1.5")], pa.decimal256(50, 2))})
    parquet.write_table(table, tmp_path / "runs.parquet")
    for source in (tmp_path / "runs.parquet", table.to_pandas()):
        assert al.load(source).runs["started_at", "cost"].row(0) == (datetime(2026, 1, 2, 3, tzinfo=UTC), 1.5)


def test_types_that_some_releases_of_pyarrow_refuse(tmp_path):
    pairs = pl.Series([None, [1, 2]], dtype=pl.Array(pl.Int8, 2))
    saved(pl.DataFrame({"task_id": ["a", "b"], "success": True, "pair": pairs}), tmp_path / "arrays.parquet")
    assert al.load(tmp_path / "arrays.parquet").runs["pair"].to_list() == [None, [1, 2]]
    parquet.write_table(pa.table({"task_id": pa.array(["a"], pa.string_view())}), tmp_path / "views.parquet")
    assert al.load(tmp_path / "views.parquet").runs["task_id"].to_list() == ["a"]


@pytest.mark.parametrize("place", [slice(4, 34), slice(-60, -8)], ids=["page", "footer"])
def test_damaged_parquet_is_refused_by_name(tmp_path, place):
    path = saved(pl.DataFrame({"task_id": ["a"], "success": True}), tmp_path / "runs.parquet")
    data = bytearray(path.read_bytes())
    data[place] = b"\xff" * len(data[place])
    path.write_bytes(data)
    for read in (al.load, read_table):
        with pytest.raises(AgentlensError, match=r"runs\.parquet: .*out of specification"):
            read(path)


@pytest.mark.parametrize("name", ["log.parquet", "log.db", "log.duckdb"])
def test_long_cells_come_a_few_at_a_time(tmp_path, name):
    frame = pl.DataFrame({"task_id": range(600), "success": True, "output": [f"{n:2000}" for n in range(600)]})
    with limits(block=40_000, rows=1_000):
        heights = [part.runs.height for part in parts_of(saved(frame, tmp_path / name))]
    assert sum(heights) == 600
    assert max(heights) <= 40


def test_duckdb_rows_are_all_read_past_deleted_ones_and_a_column_called_rowid(tmp_path):
    with duckdb.connect(tmp_path / "runs.duckdb") as database:
        database.execute("create table empty (task_id text, success bool)")
        database.execute("create table runs as select n task_id, true success, -n rowid from range(9000) t(n)")
        database.execute("delete from runs where task_id between 300 and 8000")
    assert al.load(tmp_path / "runs.duckdb").runs["rowid"].to_list() == [-n for n in (*range(300), *range(8001, 9000))]


def test_a_sqlite_column_has_one_type_in_every_block(tmp_path):
    with closing(sqlite3.connect(tmp_path / "runs.db")) as database, database:
        database.execute("create table runs (task_id, agent, error)")
        database.executemany("insert into runs values (?, 'a', ?)", enumerate([None, 500, "boom"]))
    runs = assert_same_when_large(tmp_path / "runs.db").runs
    assert runs["status"].to_list() == ["completed", "agent_error", "agent_error"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
@pytest.mark.parametrize("name", ["runs.json", "runs.jsonl"])
def test_wide_json_is_read_past_its_head(tmp_path, name, encoding):
    lines = [json.dumps({"task_id": n, "success": True, "input": "é上😀" * 400}, ensure_ascii=False) for n in range(90)]
    (tmp_path / name).write_text("\n".join(lines) if name == "runs.jsonl" else f"[{','.join(lines)}]", encoding)
    assert al.load(tmp_path / name, encoding=encoding).runs["input"].to_list() == ["é上😀" * 400] * 90


def test_a_wide_character_is_not_taken_for_a_line_end(tmp_path):
    (tmp_path / "runs.csv").write_bytes("task,success\r上,1\r下,0\r".encode("utf-16"))  # 上 holds the byte of \n.
    runs = al.load(tmp_path / "runs.csv", encoding="utf-16").runs
    assert runs.select("task_id", "success").rows() == [("上", True), ("下", False)]


def packed(records, path):
    path.with_suffix(".jsonl.gz").write_bytes(gzip.compress(write_lines(path, records).read_bytes(), 1))
    return path.with_suffix(".jsonl.gz")


WRITERS = {
    **{name: lambda path, n, make=make: write_lines(path, make(n)) for name, make in SPANNING.items()},
    "spans": lambda path, n: write_lines(path, tracers.flat(trips(n // 5))),
    "langsmith": lambda path, n: write_lines(path, tracers.langsmith(trips(n // 5))),
    "long inputs": lambda path, n: packed([{"task_id": k, "input": f"{k:9000}"} for k in range(n)], path),
    "bad lines": lambda path, n: write_lines(path, [chat(), *[[1]] * 5 * n]),
    "archive": lambda path, n: write_eval(path.with_suffix(".eval"), *map(sample, range(2 * n))),
}


@pytest.mark.parametrize("shape", WRITERS)
def test_four_times_the_file_takes_no_more_memory(tmp_path, monkeypatch, shape):
    def peak(count):
        path = WRITERS[shape](tmp_path / f"{count}.jsonl", count)
        tracemalloc.start()
        try:
            assert sum(part.runs.height for part in parts_of(path))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    monkeypatch.setattr(batch, "_ROWS_AT_ONCE", 50)
    with limits(held=30_000, batch_bytes=100_000):
        peak(5)  # Imports and caches.
        assert peak(600) < 1.5 * peak(150)


def test_lines_of_bare_conversations_stay_lines_when_the_first_is_long(tmp_path):
    talks = [chat(prompt="x" * 70_000)["messages"], chat()["messages"]]
    assert al.load(write_lines(tmp_path / "log.jsonl", talks)).runs["input"].str.len_chars().to_list() == [70_000, 5]


def test_in_memory_needs_no_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    monkeypatch.setattr(shelf, "HELD_BYTES", 0)
    assert len(al.load(write_lines(tmp_path / "log.jsonl", events(3)))) == 3


def test_a_duckdb_interval_is_read_in_seconds(tmp_path):
    with duckdb.connect(tmp_path / "runs.duckdb") as database:
        database.execute("create table runs (task_id text, success bool, duration interval)")
        database.execute("insert into runs values ('a', true, '1 day 1.5 seconds'), ('b', false, null)")
    assert al.load(tmp_path / "runs.duckdb").runs["duration"].to_list() == [86_401.5, None]
