import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import loky
import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

import agentlens as al
from agentlens.cli import main
from agentlens.errors import AgentlensWarning
from agentlens.loaders import batch, registry
from agentlens.traces import cores, stored, workers
from tests.builders import write_lines
from tests.store.logs import assert_same, outside_count, records, start_script

# No `__main__` guard, and a format that exists only in the script.
SCRIPT = """
    import os, pathlib, time
    import loky, polars as pl
    import agentlens as al
    from agentlens.loaders import ranges
    from agentlens.traces import cores

    ranges.PIECE_BYTES, cores.PARALLEL_BYTES, loky.cpu_count = 16_000, 1000, lambda: 2

    @al.formats.register("mine", keys=["ticket"])
    def read(record):
        pathlib.Path(f"started-{{os.getpid()}}").touch()
        time.sleep({seconds})
        return al.formats.Run(task_id=record["ticket"], labels={{"pid": os.getpid(), "threads": pl.thread_pool_size()}})

    runs = al.load("logs", store="store").runs
    print(*runs["task_id"], os.getpid() in runs["pid"], runs["threads"].max())
"""


@pytest.fixture
def own_formats(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    yield
    registry.formats.cache_clear()


def write_tickets(folder):
    for number in range(4):
        write_lines(folder / "logs" / f"{number}.jsonl", [{"ticket": number}])


def wait_for(condition):
    deadline = time.monotonic() + 15
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_ranges_and_batches_change_nothing(tmp_path, parsed, request, monkeypatch):
    log = write_lines(tmp_path / "log.jsonl", [*records(30), {"messages": 7}, *records(5, start=30)])
    with pytest.warns(AgentlensWarning, match="line 31"):
        whole = al.load(log)
        request.getfixturevalue("small_pieces")
        monkeypatch.setattr(batch, "_ROWS_AT_ONCE", 10)
        monkeypatch.setattr(batch, "BATCH_BYTES", 12_000)
        with ThreadPoolExecutor(2) as threads:
            assert_same(al.load(log, executor=threads), whole)
    assert len(parsed) > 3


def test_two_cores_take_turns(monkeypatch):
    monkeypatch.setattr(cores, "PARALLEL_BYTES", 10)
    monkeypatch.setattr(loky, "cpu_count", lambda: 2)

    def work(number):
        time.sleep(0.01)
        return number, os.getpid()

    numbers, processes = zip(*workers.run_jobs(work, range(20), None, [1] * 20), strict=True)
    assert numbers == tuple(range(20))
    assert len(set(processes)) == 2


@pytest.mark.parametrize("has_room", [True, False])
def test_frames_come_back_whole_and_leave_no_file(tmp_path, monkeypatch, has_room):
    monkeypatch.setattr(cores, "PARALLEL_BYTES", 10)
    monkeypatch.setattr(loky, "cpu_count", lambda: 2)
    folder = tmp_path / "spool [1]"
    monkeypatch.setattr(cores, "mkdtemp", lambda prefix: (has_room and folder.mkdir()) or str(folder))

    def work(number):
        unknown = pl.lit(None, pl.Datetime("us", "UTC"))
        return pl.select(first=unknown, text=pl.int_range(30_000).cast(pl.String), number=number, last=None)

    for number, frame in enumerate(workers.run_jobs(work, range(4), None, [5] * 4)):
        assert_frame_equal(frame, work(number))
    assert not folder.exists()


def test_long_work_shows_its_progress(monkeypatch, capsys):
    monkeypatch.setattr(workers, "_QUIET_SECONDS", -1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    workers.run_jobs(str, range(4), None, [1] * 4)
    assert "Reading logs  25%" in capsys.readouterr().err


def test_one_long_conversation_is_not_split(tmp_path, small_pieces):
    log = write_lines(tmp_path / "log.jsonl", [{"role": "user", "content": "words " * 50}] * 50)
    assert al.load(log).steps["index"].to_list() == list(range(50))


@pytest.mark.parametrize("place", ["step", "run"])
def test_a_value_that_fits_no_column_loses_only_its_run(tmp_path, own_formats, place):
    @al.formats.register("mine", keys=["ticket"])
    def read(record):
        text = "\ud800" if record["ticket"] == 2 else "fine"
        run = al.formats.Run(task_id=record["ticket"], labels={"note": text if place == "run" else ""})
        run.turn(text if place == "step" else "fine")
        return run

    with pytest.warns(AgentlensWarning, match="line 3: a value cannot be stored"):
        traces = al.load(write_lines(tmp_path / "log.jsonl", [{"ticket": n} for n in range(5)]))
    assert traces.runs["task_id"].to_list() == ["0", "1", "3", "4"]
    assert traces.step_rows.collect().height == 4


def test_files_of_one_batch_keep_their_own_column_names(tmp_path):
    write_lines(tmp_path / "a.jsonl", [{"task": "x", "passed": True}])
    write_lines(tmp_path / "b.jsonl", [{"task_id": "y", "success": False}])
    write_lines(tmp_path / "c.jsonl", [{"task": "z", "passed": False}])
    assert al.load(tmp_path).runs["task_id", "success"].rows() == [("x", True), ("y", False), ("z", False)]


def test_a_plain_script_uses_other_processes_of_one_thread(tmp_path):
    write_tickets(tmp_path)
    assert start_script(tmp_path, SCRIPT.format(seconds=0)).communicate() == ("0 1 2 3 False 1\n", "")


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
@pytest.mark.parametrize("how", ["ctrl-c", "kill", "SIGTERM", "SIGHUP"])
def test_no_worker_or_file_outlives_its_parent(tmp_path, how, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    write_tickets(tmp_path)

    def as_in_a_terminal():  # Under `nohup`, or in the background, these are ignored.
        for number in (signal.SIGHUP, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)

    options = {"start_new_session": True, "preexec_fn": as_in_a_terminal}
    with start_script(tmp_path, SCRIPT.format(seconds=20), **options) as script:
        wait_for(lambda: len(list(tmp_path.glob("started-*"))) == 2)
        children = [psutil.Process(int(path.name.partition("-")[2])) for path in tmp_path.glob("started-*")]
        if how == "kill":
            script.kill()
        elif how != "ctrl-c":
            os.killpg(script.pid, getattr(signal, how))
        else:
            os.killpg(script.pid, signal.SIGINT)
            assert script.communicate(timeout=15)[1].count("Traceback") == 1
        wait_for(lambda: all(map(has_ended, children)))
    assert not list(tmp_path.glob("agentlens-*"))
    assert not list(tmp_path.glob("store/*/*.parquet"))


def test_a_dask_cluster_that_loses_a_worker_gives_the_local_result(tmp_path, small_pieces, own_formats, monkeypatch):
    from distributed import Client, LocalCluster

    logs, mark, here = tmp_path / "logs", str(tmp_path / "killed"), os.getpid()
    write_lines(logs / "a.jsonl", records(30))
    write_lines(logs / "b.jsonl", [{"ticket": "T-1"}])
    write_lines(logs / "c.jsonl", records(30, "c"))

    @al.formats.register("mine", keys=["ticket"])
    def read(record):
        if os.getpid() != here and not Path(mark).exists():
            Path(mark).touch()
            psutil.Process().kill()
        return al.formats.Run(task_id=record["ticket"], agent="b")

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path / "dask")}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        monkeypatch.chdir(tmp_path)  # The workers stay where they were.
        local, remote = al.load("logs"), al.load("logs", store="store", executor=client)
        monkeypatch.setattr(stored, "RUNS_PER_FILE", 25)
        length = al.Metric("length", steps=pl.len())
        measured = al.measure(remote, [length, "recovery"], executor=client)
        assert main(["ingest", "logs", "--store", "other", "--scheduler", cluster.scheduler_address]) == 0
    assert Path(mark).exists()
    assert_frame_equal(measured, al.measure(local, [length, "recovery"]))
    assert_same(remote, local)
    assert_same(al.load("other"), local)
    assert outside_count("store", "steps") == 240


def test_what_is_no_executor_is_refused(tmp_path):
    with pytest.raises(al.AgentlensError, match="Dask client"):
        al.load(write_lines(tmp_path / "log.jsonl", records(1)), executor="dask")


@pytest.mark.parametrize("runs", [1, 3])
def test_a_duration_does_not_depend_on_the_size_of_the_batch(tmp_path, runs):
    times = {"user": "2025-01-01T00:00:00Z", "assistant": "2025-01-01T00:01:28.241150Z"}
    talk = {"messages": [{"role": role, "content": "Hi.", "timestamp": time} for role, time in times.items()]}
    assert al.load(write_lines(tmp_path / "log.jsonl", [talk] * runs)).runs["duration"].to_list() == [88.24115] * runs
