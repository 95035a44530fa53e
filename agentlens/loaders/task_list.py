"""`tasks=`: every task of a benchmark, for logs that leave out what was not solved."""

import os
from typing import Any

import polars as pl

from agentlens.errors import AgentlensError, MissingPathError
from agentlens.loaders.columns import ALIASES, snake_case
from agentlens.loaders.harness import RESULTS
from agentlens.loaders.log import BAD_RECORD, Log, Options, Unit
from agentlens.loaders.shards import ROW, Shards
from agentlens.tables.paths import as_path
from agentlens.tables.schema import INT, KEY, TEXT
from agentlens.text.words import count, listing

_ID_FIELDS = ("task_id", *ALIASES["task_id"], "id")
_BATCH = ["agent", "suite", "_batch"]
_FENCE = "```"  # Around a list that was copied from a page.


def task_ids(tasks: Any) -> list[str]:
    """From a list, or a file: an id a line, a JSON list, or records or a table with a column of ids."""
    if isinstance(tasks, str | os.PathLike):
        path = as_path(tasks)
        if not path.is_file():
            raise MissingPathError(f"tasks= takes a list of ids or a file of them, and {str(path)!r} is no file.")
        try:
            tasks = _read(Log(Unit((path,), path.parent, named=True), Options()))
        except BAD_RECORD as error:
            raise AgentlensError(f"The task list {path.name} could not be read: {error}") from error
    elif hasattr(tasks, "columns"):
        tasks = tasks[_id_field(tasks.columns)]
    named = (task[_id_field(task)] if isinstance(task, dict) else task for task in tasks)
    ids = [text for task in named if task is not None and (text := str(task).strip())]
    if not ids:
        raise AgentlensError("tasks= names no task. Give every task id, or leave it out.")
    return list(dict.fromkeys(ids))


def with_every_task(runs: Shards, ids: list[str], notes: list[str]) -> Shards:
    """Add a failed run for each task that an evaluation, or a numbered trial, leaves out."""
    task = pl.col("task_id")
    is_listed = task.is_in(ids)
    if runs.any(task.is_not_null()) and not runs.any(is_listed):
        seen = listing(runs.distinct(task.drop_nulls().unique(maintain_order=True).head(3))["task_id"].head(3))
        raise AgentlensError(f"No run has a task of tasks= ({listing(ids, 3)}). The logs' ids are like {seen}.")
    results = pl.col(RESULTS) if RESULTS in runs.columns else pl.lit(None, TEXT)
    marks = {
        "_is_listed": is_listed,
        "_is_covered": results.is_not_null(),
        "_has_outcomes": pl.col("success").is_not_null(),
    }
    runs = runs.map(lambda rows: rows.with_columns(**marks, _batch=pl.coalesce(results, pl.col("trial").cast(TEXT))))
    runs = runs.by_kind(["agent", "suite", *marks], _with_coverage)
    tallies = runs.map(lambda rows: _tallied(rows.filter("_is_covered").with_columns(_runs=pl.lit(1, INT))))
    added = tallies.grouped(pl.struct(_BATCH)).map(lambda rows: _left_out(_tallied(rows), ids)).ordered()
    if failed := sum(rows["success"].count() for rows in added):
        notes.append(f"Tasks of tasks= that the logs leave out count as failures: {count(failed, 'run')}.")
    if unlisted := listing(tallies.distinct(task.filter(~is_listed))["task_id"].sort()):
        notes.append(f"Tasks that are not in tasks= are counted too: {unlisted}.")
    every = runs.followed_by(added)
    return _by_evaluation(every) if RESULTS in every.columns else every


def _with_coverage(runs: pl.DataFrame) -> pl.DataFrame:
    """The list is for one benchmark, so other suites stay as they are. One with no tasks is covered by results."""
    is_listed, is_covered = pl.col("_is_listed"), pl.col("_is_covered")
    runs = runs.with_columns(
        _is_covered=is_listed.any().over("suite") | (is_listed.count().over("suite") == 0) & is_covered
    )
    return runs.with_columns(_has_outcomes=(pl.col("_has_outcomes") & is_covered).any().over("agent", "suite"))


def _tallied(runs: pl.DataFrame) -> pl.DataFrame:
    """For each task of a batch, what its first run says of the batch, and how many runs it has."""
    said = [ROW, "model", "format", "source", "trial", RESULTS, "evaluation", "_has_outcomes"]
    firsts = pl.col(name for name in said if name in runs.columns).first()
    return runs.group_by(*_BATCH, "task_id", maintain_order=True).agg(firsts, pl.col("_runs").sum())


def _left_out(tallies: pl.DataFrame, ids: list[str]) -> pl.DataFrame:
    """Each task that a batch lacks, as often as it has a typical task."""
    task = pl.col("task_id")
    batches = tallies.group_by(_BATCH, maintain_order=True).agg(
        pl.exclude("task_id", "_runs").first(),
        task_id=pl.lit(pl.Series([ids])).first().list.set_difference(task.drop_nulls().implode()),
        copy=pl.col("_runs").filter(task.is_not_null()).median().fill_null(1).cast(INT),
    )
    added = batches.explode("task_id").drop_nulls("task_id").with_columns(copy=pl.int_ranges("copy")).explode("copy")
    key = (pl.struct(pl.exclude(ROW)).hash() // 4).cast(INT).alias(KEY)
    return added.with_columns(key, success=pl.when("_has_outcomes").then(False)).drop("copy")


def _by_evaluation(runs: Shards) -> Shards:
    """Trials are numbered in the order of the rows, so each added run joins the others of its evaluation."""
    runs = runs.with_figure("_first", pl.struct("agent", RESULTS), pl.col(ROW).first(), pl.Expr.first)
    place = pl.when(pl.col(RESULTS).is_null()).then(ROW).otherwise("_first").alias(ROW)
    return Shards.of(runs.map(lambda rows: rows.with_columns(place).sort(ROW, maintain_order=True)).ordered())


def _read(log: Log) -> Any:
    if log.is_json and log.suffix != ".txt":
        values = [value for _, value in log.decoded()]
        if log.problems:
            raise ValueError(log.problems[0]["reason"])
        is_mapping = len(values) == 1 and isinstance(values[0], dict) and not values[0].keys() & set(_ID_FIELDS)
        if not is_mapping:
            return values
        # Either the ids are the keys, or one key holds them all.
        lists = [value for value in values[0].values() if isinstance(value, list)]
        return lists[0] if len(lists) == 1 else list(values[0])
    if log.suffix != ".txt" and log.table is not None and (log.table.width > 2 or _has_id(log.fields)):
        return [task for task in log.table[_id_field(log.fields)] if task != _FENCE]
    lines = [line.strip().strip('"') for line in log.data.decode().splitlines()]
    lines = [line for line in lines if line and not line.startswith(("#", _FENCE))]
    return lines[1:] if _has_id(lines[:1]) else lines


def _has_id(names: Any) -> bool:
    return any(snake_case(name) in _ID_FIELDS for name in names)


def _id_field(names: Any) -> str:
    known = {snake_case(name): name for name in names}
    if found := next((known[name] for name in _ID_FIELDS if name in known), None):
        return found
    raise AgentlensError(f"tasks= has no column of ids. Name one task_id; its columns are {listing(names)}.")
