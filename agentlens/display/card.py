"""The card of a set of traces: what it holds, what the logs record, and what was skipped."""

from collections.abc import Iterable
from pathlib import PurePath

import polars as pl

from agentlens.display.result import Result
from agentlens.errors import AgentlensError
from agentlens.loaders.shards import ROW, Shards
from agentlens.tables.schema import PROBLEMS, TASK
from agentlens.tables.tables import Tables
from agentlens.text.words import count, listing

_RECORDS = {
    "outcomes": pl.col("success").is_not_null(),
    "task ids": pl.col("task_id").is_not_null(),
    "steps": pl.col("_steps") > 0,
    "tool errors": pl.col("_flags_errors"),
    "tokens": pl.col("total_tokens").is_not_null(),
    "cost": pl.col("cost").is_not_null(),
    "time": pl.col("duration").is_not_null(),
    "cases": pl.col("_case").is_not_null(),
}
_READ = ["agent", *TASK, "status", "format", "_outcome", "success"]
_HAS_TASK = pl.col("task_id").is_not_null()
_TASKS = pl.struct(TASK).filter(_HAS_TASK).n_unique() + (~_HAS_TASK).sum()
_COUNTS = {
    "tasks": _TASKS,
    "runs": pl.len(),
    "succeeded": pl.col("success").sum(),
    "no outcome": pl.col("success").null_count(),
    "crashed": (pl.col("status") == "agent_error").sum(),
    "hit a limit": (pl.col("status") == "limit").sum(),
    "infra errors": (pl.col("status") == "infra_error").sum(),
}


def card(tables: Tables) -> Result:
    """It goes through the runs in slices, since it is shown after an ingest of any size."""
    needed = {*_READ, *(name for test in _RECORDS.values() for name in test.meta.root_names())}
    runs = Shards.of(rows.select(*_READ, **_RECORDS) for rows in tables.in_slices("runs", sorted(needed)))
    by_task = runs.grouped("task_id")
    agents = by_task.gather(lambda rows: rows.group_by("agent").agg(pl.col(ROW).first(), **_COUNTS))
    agents = agents.sort(ROW).drop(ROW).group_by("agent", maintain_order=True).sum()
    agents = agents.with_columns(pl.when(pl.col("no outcome") < pl.col("runs")).then("succeeded"))
    unused = [column.name for column in agents[:, 4:] if not column.sum()]
    tasks = by_task.gather(lambda rows: rows.select(_TASKS)).sum().item()
    headline = f"{count(int(agents['runs'].sum()), 'run')} of {count(agents.height, 'agent')} on {count(tasks, 'task')}"
    formats = runs.distinct("format")["format"].drop_nulls()
    return Result(
        table=agents.drop(unused),
        headline=f"{headline} ({listing(formats)})" if len(formats) else headline,
        notes=(*_contents(tables, runs), *caveats(tables), *count_problems(tables.in_slices("problems"))[1]),
    )


def caveats(tables: Tables) -> tuple[str, ...]:
    """What every result made from these traces must say."""
    if not (unread := sum(map(len, tables.in_slices("problems", ["line"])))):
        return tables.notes
    said = f"{count(unread, 'record')} could not be read in full, so figures may be off: see traces.problems."
    return (said, *tables.notes)


def sources(tables: Tables) -> tuple[str, ...]:
    return tuple(tables.run_rows["source"].drop_nulls().unique(maintain_order=True))


def _contents(tables: Tables, runs: Shards) -> list[str]:
    known = runs.gather(lambda rows: rows.select(pl.col(*_RECORDS).any())).max().row(0, named=True)
    known["subgoals"], names = False, set[str]()
    for scores in tables.in_slices("scores", ["name", "is_subgoal"]):
        known["subgoals"] |= scores["is_subgoal"].any()
        names.update(scores.filter(~pl.col("is_subgoal"))["name"].unique().drop_nulls())
    lines = {
        "Recorded": [name for name in known if known[name]],
        "Not recorded": [name for name in known if not known[name]],
        "Suites": sorted(runs.distinct("suite")["suite"].drop_nulls()),
        "Labels": tables.labels,
        "Scores": sorted(names),
        "Success comes from the score": sorted(runs.distinct("_outcome")["_outcome"].drop_nulls()),
    }
    return [f"{title}: {listing(items, 10)}." for title, items in lines.items() if items]


def count_problems(slices: Iterable[pl.DataFrame]) -> tuple[int, list[str]]:
    """How many there are, and the first three in words."""
    total, first = 0, list[str]()
    for problems in slices:
        total += problems.height
        first += (describe_problem(*row) for row in problems.select(*PROBLEMS).head(3 - len(first)).rows())
    return total, first


def refuse_problems(slices: Iterable[pl.DataFrame]) -> None:
    total, first = count_problems(slices)
    if total:
        raise AgentlensError(first[0] + (f" (and {total - 1:,} more)" if total > 1 else ""))


def describe_problem(source: str | None, line: int | None, reason: str) -> str:
    return f"{PurePath(source or 'frame').name}{'' if line is None else f', line {line}'}: {reason}"
