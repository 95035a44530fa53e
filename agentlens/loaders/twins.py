"""A plain table of results beside the logs of the same runs."""

from pathlib import PurePath

import polars as pl

from agentlens.loaders.outline import TWIN, with_scores_lent
from agentlens.loaders.shards import Shards
from agentlens.tables.schema import KEY, ORIGIN
from agentlens.text.words import count, listing

_RESULTS = r"(?i)(?:result|score|summary|eval|grade|verdict|outcome|metric)[^/\\]*$"
_HAS_TASK = pl.col("task_id").is_not_null()
_IS_TABLE = pl.col("format").is_in(["table", "container"]) & (pl.col("_steps").fill_null(0) <= 1)  # One is a crash.
_IS_ROW, _IS_LOG = _HAS_TASK & _IS_TABLE, _HAS_TASK & ~_IS_TABLE & (pl.col("_steps") > 0)
_ATTEMPT = ["agent", "task_id", "_nth", "_of"]


def with_nameless_marked(runs: Shards) -> Shards:
    """Before agents are named, mark the rows in files such as `results.csv` that do not say whose they are."""
    if not (runs.any(_IS_ROW) and runs.any(_IS_LOG)):
        return runs
    is_nameless = pl.all_horizontal(pl.col("_label", "agent", "model").is_null())
    return runs.map(lambda rows: rows.with_columns(_is_nameless=is_nameless & pl.col("source").str.contains(_RESULTS)))


def join_twins(runs: Shards, notes: list[str]) -> Shards:
    """A row fills in the logged run of its agent, task and trial. A table that contradicts a log is other runs."""
    if "_is_nameless" not in runs.columns:
        return runs
    agents, by_task = runs.distinct(pl.col("agent").filter(_IS_LOG))["agent"], runs.grouped("task_id")
    tables = by_task.gather(lambda rows: _pairs(rows, agents).group_by("source").agg(pl.len(), pl.col("differs").sum()))
    tables = tables.group_by("source").sum().filter(differs=0)
    if tables.is_empty():
        return runs
    names = listing(sorted({PurePath(source).name for source in tables["source"]}))
    notes.append(f"{count(int(tables['len'].sum()), 'row')} of {names} describe logged runs, and were joined to them.")
    agrees = pl.col("source").is_in(tables["source"].implode())
    return by_task.map(lambda rows: _joined(rows, _pairs(rows, agents).filter(agrees))).ordered()


def _pairs(runs: pl.DataFrame, agents: pl.Series) -> pl.DataFrame:
    """Each logged run's `KEY`, with the key and the `source` of each row that stands for the same attempt."""
    known = runs.sort("trial", maintain_order=True)
    rows, logs = known.filter(_IS_ROW), known.filter(_IS_LOG)
    if len(agents) == 1:
        rows = rows.with_columns(agent=pl.when("_is_nameless").then(pl.lit(agents[0])).otherwise("agent"))
    pairs = _numbered(logs).join(_numbered(rows, "source"), on=_ATTEMPT, suffix="_row")
    differs = pl.any_horizontal(pl.col(name) != pl.col(f"{name}_row") for name in ("success", "trial", "suite"))
    return pairs.select(KEY, lender=f"{KEY}_row", source="source_row", differs=differs.fill_null(False))


def _joined(runs: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    names = [name for name in runs.columns if name[0] != "_"]
    values = runs.select(*names, pl.col(ORIGIN).alias(TWIN), lender=KEY)
    filling = pairs.select(KEY, "lender").join(values, on="lender").sort(TWIN).unique(KEY, keep="first")
    filled = runs.join(filling, on=KEY, how="left", suffix="_row", maintain_order="left")
    filled = filled.with_columns(pl.coalesce(name, f"{name}_row") for name in names).select(*runs.columns, TWIN)
    return with_scores_lent(filled, pairs.select(KEY, "lender")).filter(~pl.col(KEY).is_in(pairs["lender"].implode()))


def _numbered(runs: pl.DataFrame, *within: str) -> pl.DataFrame:
    task = ("agent", "task_id", *within)
    return runs.with_columns(_nth=pl.int_range(pl.len()).over(task), _of=pl.len().over(task))
