"""The parts of a store of format 1, which kept all parsed runs in one file."""

import polars as pl

from agentlens.loaders.builder import Part
from agentlens.loaders.columns import our_status
from agentlens.loaders.implied import has_text, without_implied
from agentlens.tables.schema import KEY
from agentlens.tables.store import Store
from agentlens.traces.parts import StoredPart, write_part

_STEPS_FILE = "_steps_file"
_ROWS_PER_PART = 100_000


def parts_of_format_1(store: Store) -> list[StoredPart]:
    every, scores, problems = (store.read(f"parsed_{table}") for table in ("runs", "scores", "problems"))
    nothing = Part.of()
    parts = write_part(store, Part(nothing.runs, nothing.steps, nothing.scores, problems))
    for _, runs in every.group_by((pl.col("_steps").fill_null(0) + 1).cum_sum() // _ROWS_PER_PART, maintain_order=True):
        is_theirs = pl.col(KEY).is_in(runs[KEY].implode())
        steps = store.scan_steps(runs[_STEPS_FILE].drop_nulls().unique(maintain_order=True).to_list())
        part = Part(
            runs.drop(_STEPS_FILE), steps.filter(is_theirs).collect(), scores.filter(is_theirs), nothing.problems
        )
        parts += write_part(store, part)
    return parts


def alike_in_every_format(runs: pl.DataFrame) -> pl.DataFrame:
    """Parsed runs, to compare. Format 1 held what was implied in place of the hints, and every status as a label."""
    if has_text(runs, "log_status"):
        runs = runs.with_columns(pl.when(our_status(runs["log_status"]).is_null()).then("log_status"))
    return without_implied(runs)
