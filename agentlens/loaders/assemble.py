"""The one pass that sees all runs together: it names agents, drops duplicates, joins verdicts and numbers trials."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

import polars as pl

from agentlens.errors import AgentlensError, unknown
from agentlens.loaders.agents import name_agents, pooling_notes
from agentlens.loaders.columns import check_mapping
from agentlens.loaders.duplicates import with_settings_of_twins, without_duplicates, without_parts
from agentlens.loaders.harness import NOTE
from agentlens.loaders.implied import with_implied_success
from agentlens.loaders.outline import COUNT, TOTAL, filled_in, is_number, outcome_column, outline, with_origins
from agentlens.loaders.shards import Shards
from agentlens.loaders.task_list import with_every_task
from agentlens.loaders.twins import join_twins, with_nameless_marked
from agentlens.loaders.verdicts import IS_REST, join_verdicts, merge_verdicts
from agentlens.tables.schema import KEY, ORIGIN, TASK, TEXT
from agentlens.tables.tables import Tables, count_crashes_as_failures, with_unflagged_calls

T = TypeVar("T", bound=Tables)

_NAMES_TO_SUGGEST = 5_000


@dataclass(frozen=True)
class Wishes:
    """The arguments of `load` that assembly follows."""

    columns: Mapping[str, str] = field(default_factory=dict)
    outcome: str | None = None
    tasks: list[str] | None = None
    here: str = field(default_factory=os.getcwd)  # Where relative paths start. A cluster's worker is elsewhere.

    def absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.here, path))


def assemble(parsed: T, wishes: Wishes) -> T:
    """Finish parsed tables that are in memory. The steps can stay where they are."""
    (outlines,), notes = settle([(parsed.run_rows, parsed.score_rows)], wishes)
    runs, scores = filled_in(outlines, with_origins(parsed.run_rows, 0), parsed.score_rows)
    steps = parsed.step_rows
    if outlines[ORIGIN].count() < len(parsed):
        steps = steps.filter(pl.col(KEY).is_in(runs[KEY].implode()))
    said = tuple(dict.fromkeys([*parsed.notes, *notes]))
    return replace(parsed, run_rows=runs, step_rows=with_unflagged_calls(runs, steps), score_rows=scores, notes=said)


def settle(parts: Iterable[tuple[pl.DataFrame, pl.DataFrame]], wishes: Wishes) -> tuple[Shards, list[str]]:
    """From parsed runs and their scores, the outlines of the runs that count, in order, and the notes on them."""
    notes: list[str] = []
    runs = without_parts(Shards.of(_checked_outlines(parts, wishes)), wishes.absolute)
    if has_verdicts := runs.any(pl.col("_verdict_only")):
        runs = merge_verdicts(runs)
    runs = name_agents(with_settings_of_twins(with_nameless_marked(runs)), wishes.absolute)
    runs = join_twins(without_duplicates(with_implied_success(runs), notes), notes)
    if has_verdicts:
        runs = join_verdicts(runs, wishes.tasks, wishes.absolute, notes)
    if wishes.outcome is not None:
        runs = _with_outcome(runs, wishes.outcome)
    if wishes.tasks is not None:
        runs = with_every_task(runs, wishes.tasks, notes)
    if NOTE in runs.columns:
        notes += runs.distinct(NOTE)[NOTE].drop_nulls().to_list()
    notes += pooling_notes(runs)
    runs = _with_trials(runs.map(lambda rows: rows.filter(~IS_REST)) if has_verdicts else runs)
    shared = ["source", "format", "agent", "suite", "status", "success", "_flags_errors", "_records_answers"]
    return _with_unique_ids(runs.by_kind(shared, _with_what_others_show)), list(dict.fromkeys(notes))


def _checked_outlines(parts: Iterable[tuple[pl.DataFrame, pl.DataFrame]], wishes: Wishes) -> Iterator[pl.DataFrame]:
    """A mistyped name in `columns=` or `outcome=` shows once every part has been seen."""
    found: dict[str, None] = {}
    outcome, names, start = wishes.outcome, pl.Series(dtype=TEXT), 0
    for runs, scores in parts:
        found |= dict.fromkeys(column.name for column in runs if column.count())
        if outcome is not None and (outcome in scores["name"] or is_number(runs, outcome)):
            outcome = None
        elif outcome is not None:
            names = pl.concat([names, scores["name"]]).unique().sort().head(_NAMES_TO_SUGGEST)
        yield outline(with_origins(runs, start), scores, wishes.outcome)
        start += runs.height
    check_mapping(found, wishes.columns)
    if outcome is not None:
        raise unknown("outcome", outcome, names)


def _with_outcome(runs: Shards, name: str) -> Shards:
    """Let the named score, or column, define success."""
    is_score, column = runs.any(pl.col(COUNT) > 0), outcome_column(name)
    if not is_score and column not in runs.columns:
        raise AgentlensError(f"The score {name!r} has no value on any run that counts. Name another as outcome=.")
    value = pl.when(pl.col(COUNT) > 0).then(pl.col(TOTAL) / pl.col(COUNT)) if is_score else pl.col(column).cast(float)
    return runs.map(lambda rows: rows.with_columns(score=value, success=value >= 1 - 1e-6, _outcome=pl.lit(name)))


def _with_what_others_show(runs: pl.DataFrame) -> pl.DataFrame:
    flags = pl.col("_flags_errors").any()
    runs = runs.with_columns(
        pl.col("status").fill_null("completed"),
        pl.col("_records_answers").any().over("source"),
        # Many logs flag only the calls that failed. Where a file or an agent does so, its other calls worked.
        _flags_errors=flags.over("source") | flags.over("agent", "format"),
    )
    return count_crashes_as_failures(runs)


def _with_trials(runs: Shards) -> Shards:
    """Keep the log's trial numbers where they tell a task's runs apart, and count from 0 elsewhere."""
    trial, nth = pl.col("trial"), pl.col("_nth")
    task, attempt = pl.struct("agent", *TASK).hash(), pl.struct("agent", *TASK, trial).hash()
    if not (runs.any(trial.is_null()) or runs.repeats(attempt)):
        return runs
    numbered = nth
    if runs.any(trial.is_not_null()):
        tells_apart = (trial.is_not_null() & (nth == 0)).all()
        runs = runs.with_nth(attempt).with_figure("_is_logged", task, tells_apart, pl.Expr.all)
        numbered = pl.when("_is_logged").then(trial).otherwise(nth)
    numbered = pl.when(pl.col("task_id").is_null()).then(trial.fill_null(0)).otherwise(numbered)
    return runs.with_nth(task).map(lambda rows: rows.with_columns(trial=numbered))


def _with_unique_ids(runs: Shards) -> Shards:
    run_id, nth = pl.col("run_id"), pl.col("_nth")
    if runs.any(run_id.is_null()):
        suite = ["suite"] if runs.distinct("suite").height > 1 else []
        task = pl.concat_str("task_id", "trial", separator="/")
        if runs.any(pl.col("task_id").is_null()):
            runs, task = runs.with_nth(pl.col("agent")), pl.coalesce(task, nth.cast(TEXT))
        made = pl.concat_str("agent", *suite, task, separator="/", ignore_nulls=True)
        runs = runs.map(lambda rows: rows.with_columns(run_id=pl.coalesce(run_id, made)))
    while runs.repeats(run_id):
        renamed = pl.when(nth > 0).then(pl.format("{}#{}", run_id, nth + 1)).otherwise(run_id)
        runs = runs.with_nth(run_id).map(lambda rows: rows.with_columns(run_id=renamed))  # noqa: B023
    return runs
