"""Kills, full disks and other writers, with real processes."""

import os
import shutil
import subprocess
import sys

import pytest

import agentlens as al
from agentlens.tables.store import Store
from tests.builders import write_lines
from tests.store.logs import assert_same, outside_count, records, start_script

# The process stops before its nth change of one kind to the store, says so, and waits to be killed.
STOPPING = """
    import sys, time
    import agentlens as al

    def watch(event, arguments):
        global left
        writes = event == "{event}" and (event != "open" or "w" in str(arguments[1]))
        if writes and "{name}" in str(arguments[0]) and (left := left - 1) == 0:
            print("stopped", flush=True)
            time.sleep(60)

    left = {nth}
    sys.addaudithook(watch)
    al.load("logs", store="store")
"""


@pytest.fixture
def states(tmp_path, monkeypatch):
    """A store that is behind its logs, with the tables before and after the next ingest."""
    monkeypatch.chdir(tmp_path)
    for agent in "ab":
        write_lines(tmp_path / "logs" / f"{agent}.jsonl", records(3, agent))
    before = al.load("logs")
    al.load("logs", store="store")
    write_lines(tmp_path / "logs" / "a.jsonl", records(300, result="other"))
    return before, al.load("logs")


@pytest.mark.parametrize(
    ("event", "name", "nth", "is_committed"),
    [
        ("open", ".parquet", 2, False),
        ("open", ".parquet", 9, False),
        ("os.rename", "draft", 1, False),
        ("os.rename", ".parquet", 2, True),
        ("os.rename", "_internal", 2, True),
        ("os.remove", ".parquet", 1, True),
    ],
)
def test_a_kill_leaves_a_good_state(tmp_path, states, event, name, nth, is_committed):
    with start_script(tmp_path, STOPPING.format(event=event, name=name, nth=nth)) as writer:
        try:
            assert writer.stdout.readline() == "stopped\n"
            assert_same(al.load("store"), states[is_committed])
        finally:
            writer.kill()
    assert_same(al.load("store"), states[is_committed])
    assert_same(al.load("logs", store="store"), states[1])
    assert outside_count("store", "steps") == states[1].steps.height


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_full_disk_leaves_the_last_state(tmp_path, states):
    files = sorted(tmp_path.glob("store/*/*"))
    code = """
        import resource
        import agentlens as al
        load = al.load
        resource.setrlimit(resource.RLIMIT_FSIZE, (4_000, 4_000))
        load("logs", store="store")
    """
    writer = start_script(tmp_path, code, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"})
    assert "File too large" in writer.communicate()[1]
    assert_same(al.load("store"), states[0])
    assert sorted(tmp_path.glob("store/*/*")) == files


def test_two_writers_both_get_their_runs_in(tmp_path, states):
    shutil.rmtree("store")
    writers = []
    for name in "ab":
        (tmp_path / name).mkdir()
        code = f"""
            from agentlens import load
            input("ready\\n")
            load("../logs/{name}.jsonl", store="../store")
        """
        writers.append(start_script(tmp_path / name, code, stdin=subprocess.PIPE))
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        print(file=writer.stdin, flush=True)
    assert [writer.communicate()[1] for writer in writers] == ["", ""]
    assert len(al.load("store")) == 303
    assert outside_count("store", "steps") == 303 * 4


def test_on_object_storage_the_later_writer_is_told(tmp_path, states):
    url = f"memory://{tmp_path.name}/store"
    with Store.writing(url) as slow:
        al.load("logs", store=url)
        with pytest.raises(al.AgentlensError, match="Another writer"):
            slow.commit(slow.manifest)
    assert_same(al.load(url), states[1])
