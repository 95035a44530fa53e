import json
import shutil
import sys
from pathlib import Path

import duckdb
import polars as pl
import pytest

import agentlens as al
from agentlens.errors import AgentlensWarning
from agentlens.tables import store as store_module
from agentlens.tables.manifest import MANIFEST
from agentlens.traces import stored
from tests.builders import outcomes, write_lines
from tests.store.logs import assert_same, outside_count, records


@pytest.fixture
def traces(tmp_path):
    return al.load(write_lines(tmp_path / "log.jsonl", records(6)))


def edit_manifest(store, **changes):
    path = store / MANIFEST
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes), encoding="utf-8")


def test_a_save_keeps_labels_verdicts_notes_and_filters(example, tmp_path):
    mine = example.filter(domain="files").with_columns(owner=pl.lit("安娜"), success=pl.col("trial") == 0)
    mine.save(tmp_path)
    assert_same(al.load(tmp_path), mine)
    assert outside_count(tmp_path, "steps") == mine.steps.height


def test_a_save_keeps_cases_and_problems(tmp_path):
    log = write_lines(tmp_path / "log.jsonl", [*records(2), {"messages": 7}])
    with pytest.warns(AgentlensWarning):
        al.load(log, cases=[{"task_id": "t0", "expected_tools": ["search"]}]).save(tmp_path / "s")
    with pytest.warns(AgentlensWarning, match="line 3"):
        assert al.load(tmp_path / "s").run_rows["_case"].is_not_null().to_list() == [True, False]


@pytest.mark.parametrize("keep", [True, False])
def test_runs_without_steps_and_no_runs_at_all(tmp_path, keep):
    table = outcomes(a=[1, 0]).filter(pl.lit(keep))
    table.save(tmp_path)
    assert_same(al.load(tmp_path), table)
    assert outside_count(tmp_path, "steps") == 0


def test_a_store_can_be_saved_over_itself(traces, tmp_path):
    traces.save(tmp_path / "s")
    al.load(tmp_path / "s").filter(success=True).save(tmp_path / "s")
    assert_same(al.load(tmp_path / "s"), traces.filter(success=True))


def test_stores_combine_under_labels_though_their_keys_are_equal(traces, tmp_path):
    for name in "ab":
        traces.save(tmp_path / name)
    both = al.load({"old": tmp_path / "a", "table": pl.DataFrame({"task_id": ["t0"]}), "new": tmp_path / "b"})
    assert both.agents == ["old", "table", "new"]
    assert both.steps.group_by("run_id").len()["len"].to_list() == [4] * 12


def test_another_outcome_can_be_chosen_on_opening(traces, tmp_path):
    traces.save(tmp_path / "s")
    assert al.load(tmp_path / "s", outcome="style").runs["score"].to_list() == [0, 0.1, 0.2, 0.3, 0.4, 0.5]


def test_default_metrics_need_no_steps_unless_the_release_differs(traces, tmp_path):
    traces.save(tmp_path / "s")
    shutil.rmtree(tmp_path / "s" / "steps")
    assert al.measure(al.load(tmp_path / "s"))["tool_error_rate"].to_list() == [1, 0, 0, 1, 0, 0]
    edit_manifest(tmp_path / "s", measured_with="agentlens 0.0.1")
    with pytest.raises(al.AgentlensError, match="no longer has steps"):
        al.measure(al.load(tmp_path / "s"))


def test_duckdb_joins_steps_to_agents(traces, tmp_path):
    traces.save(tmp_path / "s")
    query = f"""select agent, count(*) from '{tmp_path}/s/steps/*.parquet' join '{tmp_path}/s/runs/*.parquet'
                using (_run) where is_error group by all"""
    assert duckdb.sql(query).fetchall() == [("a", 2)]
    assert al.load(tmp_path / "s").sql("select run_id from steps limit 5")["run_id"].n_unique() == 2
    assert al.load(tmp_path / "s").step_rows.head(3).collect().height == 3


def test_a_limit_counts_rows_before_a_filter_across_files(traces, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "STEPS_PER_FILE", 4)
    monkeypatch.setattr(store_module, "_FILES_AT_ONCE", 1)
    traces.save(tmp_path / "s")
    steps = al.load(tmp_path / "s").step_rows
    assert steps.head(9).filter(kind="tool").select("text").collect()["text"].to_list() == ["found 0", "found 1"]
    assert steps.filter(kind="tool").head(3).collect().height == 3


def test_a_file_url_is_a_local_folder_with_its_lock(traces, tmp_path):
    traces.save((store := tmp_path / "my store").as_uri())
    assert (store / store_module.LOCK).exists() or sys.platform == "win32"
    assert_same(al.load(store), traces)


@pytest.mark.parametrize("target", [".", "log.jsonl"])
def test_what_is_not_a_store_is_left_alone(traces, tmp_path, target):
    with pytest.raises(al.AgentlensError, match="not a store"):
        traces.save(tmp_path / target)
    assert [path.name for path in tmp_path.iterdir()] == ["log.jsonl"]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 3, "tables": 1}, "newer release"), ({"tables": {"runs": ["../../log.jsonl"]}}, "damaged")],
)
def test_a_newer_or_damaged_store_is_neither_read_nor_written(traces, tmp_path, change, message):
    traces.save(tmp_path / "s")
    edit_manifest(tmp_path / "s", **change)
    for use in (al.load, traces.save):
        with pytest.raises(al.AgentlensError, match=message):
            use(tmp_path / "s")
    assert outside_count(tmp_path / "s", "runs") == 6


def test_saving_and_ingesting_do_not_overwrite_each_other(traces, tmp_path):
    traces.save(tmp_path / "saved")
    al.load(tmp_path / "log.jsonl", store=tmp_path / "ingested")
    with pytest.raises(al.AgentlensError, match="another folder"):
        al.load(tmp_path / "log.jsonl", store=tmp_path / "saved")
    with pytest.raises(al.AgentlensError, match="another folder"):
        traces.save(tmp_path / "ingested")


@pytest.mark.filterwarnings("ignore::agentlens.errors.AgentlensWarning")
@pytest.mark.parametrize(("name", "problems"), [("format-1", 0), ("format-2", 1)])
def test_each_format_opens_and_takes_more_runs(tmp_path, name, problems):
    """Each fixture is an ingest of the simulated `records(6)`, the second with a bad line. None is written again."""
    traces = al.load(fixture := Path(__file__).with_name(name))
    assert traces.runs["success"].to_list() == [True, False] * 3
    assert traces.steps["kind"].to_list() == ["user", "model", "tool", "model"] * 6
    assert traces.scores["value"].to_list() == [0, 0.1, 0.2, 0.3, 0.4, 0.5]
    assert al.measure(traces)["tool_error_rate"].to_list() == [1, 0, 0, 1, 0, 0]
    shutil.copytree(fixture, tmp_path / "s")
    more = al.load(write_lines(tmp_path / "new.jsonl", records(2, start=6)), store=tmp_path / "s")
    assert (more.steps.height, more.scores.height, more.problems.height) == (32, 8, problems)
    assert more.runs.head(6).equals(traces.runs)
    assert outside_count(tmp_path / "s", "steps") == 32


def test_a_store_without_its_manifest_is_not_read_as_logs(tmp_path):
    al.example().save(tmp_path)
    (tmp_path / "agentlens-manifest.json").unlink()
    with pytest.raises(al.AgentlensError, match="has lost its"):
        al.load(tmp_path)
