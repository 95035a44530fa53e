"""The four tables, held together."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import polars as pl

from agentlens.errors import unknown
from agentlens.tables.schema import KEY, RUNS, RUNS_INTERNAL, SCORES, STEPS

FIELDS = {"runs": "run_rows", "scores": "score_rows", "problems": "problems"}


@dataclass(frozen=True, eq=False, repr=False)
class Tables:
    """The `*_rows` fields are joined by `KEY` and hold internal columns; the properties are what users see.

    A run's steps are contiguous and in order. They are lazy, over memory or Parquet.
    """

    run_rows: pl.DataFrame
    step_rows: pl.LazyFrame
    score_rows: pl.DataFrame
    problems: pl.DataFrame
    notes: tuple[str, ...] = ()  # What every result made from these tables must say.
    # Frames with one row a run that depend on that run alone, so that `where` can keep them.
    measured: dict[Any, pl.DataFrame] = field(default_factory=dict, init=False)

    @cached_property
    def runs(self) -> pl.DataFrame:
        """One row an attempt at a task."""
        return self.run_rows.select(*RUNS, *self.labels)

    @cached_property
    def steps(self) -> pl.DataFrame:
        """One row a message, a model turn, or a tool call with its result."""
        rows, runs = self.step_rows.select(KEY, *STEPS).collect(), self.run_rows[KEY, "run_id"].with_row_index("place")
        owners = rows.select(KEY).join(runs, on=KEY, how="left", maintain_order="left")  # This copies no wide rows.
        rows = rows.drop(KEY).insert_column(0, owners["run_id"])
        if owners["place"].null_count() == 0 and owners["place"].is_sorted():
            return rows
        # In a store, the steps of a log that changed come last, though its runs keep their place.
        return rows.sort(owners["place"], maintain_order=True).drop_nulls("run_id")

    @cached_property
    def scores(self) -> pl.DataFrame:
        """One row a verdict on a run."""
        scores = self.run_rows.select(KEY, "run_id").join(self.score_rows, on=KEY, maintain_order="left_right")
        return scores.select("run_id", *SCORES)

    @property
    def labels(self) -> list[str]:
        """The columns of `runs` that the log or the user added."""
        return [name for name in next(self.in_slices("runs")).columns if name not in RUNS and name not in RUNS_INTERNAL]

    @property
    def agents(self) -> list[str]:
        """The agents, in the order that they were loaded."""
        return self.run_rows["agent"].unique(maintain_order=True).to_list()

    def __len__(self) -> int:
        return sum(map(len, self.in_slices("runs", [KEY])))

    def in_slices(self, table: str, columns: list[str] | None = None) -> Iterator[pl.DataFrame]:
        """A table's rows with at least these columns, for work that should not bring a large store into memory."""
        return iter([getattr(self, FIELDS[table])])

    def named(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Add `run_id` to rows that have `KEY`."""
        return rows.join(self.run_rows.lazy().select(KEY, "run_id"), on=KEY, maintain_order="left")

    def check_columns(self, *names: str) -> None:
        for name in names:
            if name not in self.run_rows.columns:
                raise unknown("column", name, [*self.labels, *RUNS])

    def where(self, keep: pl.Series | pl.Expr) -> Self:
        """Only the runs where `keep` is true, with their steps, scores and measured values."""
        mask = self.run_rows.with_columns(_keep=keep)["_keep"].fill_null(False)
        if mask.all():
            return self
        runs = self.run_rows.filter(mask)
        kept = pl.col(KEY).is_in(runs[KEY].implode())
        part = replace(
            self, run_rows=runs, step_rows=self.step_rows.filter(kept), score_rows=self.score_rows.filter(kept)
        )
        part.measured.update({key: values.filter(mask) for key, values in self.measured.items()})
        return part

    def steps_of(self, run_id: str) -> pl.DataFrame:
        """One run's steps, with the internal columns."""
        keys = self.run_rows.filter(pl.col("run_id") == str(run_id))[KEY]
        if keys.is_empty():
            raise unknown("run", run_id, self.run_rows["run_id"].head(5000))
        return self.step_rows.filter(pl.col(KEY) == keys[0]).collect()


def count_crashes_as_failures(runs: pl.DataFrame) -> pl.DataFrame:
    """A crash or a limit with no outcome is a failure, wherever that agent and suite have outcomes at all."""
    success = pl.col("success")
    failed = pl.col("status").is_in(["agent_error", "limit"]) & success.is_null()
    if not runs.select(failed.any()).item():
        return runs
    has_outcomes = success.is_not_null().any().over("agent", "suite")
    return runs.with_columns(success=pl.when(failed & has_outcomes).then(False).otherwise(success))


def with_unflagged_calls(runs: pl.DataFrame, steps: pl.LazyFrame) -> pl.LazyFrame:
    """Many logs flag only the calls that failed. In a run with `_flags_errors`, the other answered calls worked."""
    known = runs[KEY].filter(runs["_flags_errors"] & (runs["_steps"] > 0))
    if known.is_empty():
        return steps
    worked = pl.col("_same_call").is_not_null() & pl.col("_characters").is_not_null()
    if len(known) < runs.select((pl.col("_steps") > 0).sum()).item():
        worked &= pl.col(KEY).is_in(known.implode())
    return steps.with_columns(is_error=pl.coalesce("is_error", pl.when(worked).then(False)))
