"""`tasks=`: every task of a benchmark, for logs that leave out what was not solved."""

import os
from typing import Any

import polars as pl

from agentlens.errors import AgentlensError, MissingPathError
from agentlens.loaders.columns import ALIASES, snake_case
from agentlens.loaders.harness import RESULTS
from agentlens.loaders.log import BAD_RECORD, Log, Options, Unit
from agentlens.tables.paths import as_path
from agentlens.tables.schema import INT, KEY, TEXT
from agentlens.text.words import count, listing

_ID_FIELDS = ("task_id", *ALIASES["task_id"], "id")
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


def with_every_task(runs: pl.DataFrame, ids: list[str], notes: list[str]) -> pl.DataFrame:
    """Add a failed run for each task that an evaluation, or a numbered trial, leaves out."""
    task = pl.col("task_id")
    is_listed, agent = task.is_in(ids), ["agent", "suite"]
    if runs["task_id"].count() and not runs.select(is_listed.any()).item():
        seen = listing(runs["task_id"].drop_nulls().unique(maintain_order=True), 3)
        raise AgentlensError(f"No run has a task of tasks= ({listing(ids, 3)}). The logs' ids are like {seen}.")
    results = pl.col(RESULTS) if RESULTS in runs.columns else pl.lit(None, TEXT)
    # The list is for one benchmark, so other suites stay as they are.
    covered = runs.filter(is_listed.any().over("suite") | (task.count().over("suite") == 0) & results.is_not_null())
    covered = covered.with_columns(_batch=pl.coalesce(results, pl.col("trial").cast(TEXT)))
    batches = covered.group_by(*agent, "_batch", maintain_order=True).agg(
        pl.col("model", "format", "source", "trial", *_evaluation(runs)).first(),
        task_id=pl.lit(pl.Series([ids])).first().list.set_difference(task.drop_nulls().implode()),
        copies=task.drop_nulls().unique_counts().median().fill_null(1).cast(INT),
        has_outcomes=pl.col("success").count() > 0,
    )
    added = (
        batches.explode("task_id")
        .drop_nulls("task_id")
        .with_columns(copies=pl.int_ranges("copies"))
        .explode("copies")
        .with_columns(success=pl.when(pl.col("has_outcomes").any().over(agent)).then(False))
        .with_columns((pl.struct(pl.all()).hash() // 4).cast(INT).alias(KEY))
        .drop("_batch", "copies", "has_outcomes")
    )
    # Trials are numbered in the order of the rows, so each added run stays with its evaluation.
    every = pl.concat([runs, added], how="diagonal_relaxed")
    if RESULTS in runs.columns:
        first_row = pl.col("_place").first().over("agent", RESULTS)
        every = every.with_row_index("_place").sort(first_row, maintain_order=True).drop("_place")
    notes += _notes(added, covered.filter(~is_listed))
    return every


def _evaluation(runs: pl.DataFrame) -> list[str]:
    return [name for name in (RESULTS, "evaluation") if name in runs.columns]


def _notes(added: pl.DataFrame, unlisted: pl.DataFrame) -> list[str]:
    notes = []
    if failed := added["success"].count():
        notes.append(f"Tasks of tasks= that the logs leave out count as failures: {count(failed, 'run')}.")
    if unlisted.height:
        notes.append(f"Tasks that are not in tasks= are counted too: {listing(unlisted['task_id'].unique().sort())}.")
    return notes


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
