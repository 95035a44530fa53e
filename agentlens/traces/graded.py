"""Grading a store's slices apart, with the result of grading them together.

It takes two rounds, because what a crash counts as, and a trial's number, depend on other slices.
"""

from collections import Counter
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from agentlens.metrics.attaching import (
    NO_MATCHES,
    TRIALS_OF,
    case_texts,
    cases_in,
    match_notes,
    matched,
    summed,
    with_own_labels,
    with_trials,
)
from agentlens.metrics.grading import grade_notes, with_grades
from agentlens.tables.cases import Case
from agentlens.tables.schema import HOLDS_CASES
from agentlens.tables.store import Store
from agentlens.tables.tables import count_crashes_as_failures
from agentlens.traces.plan import Plan, Slice, for_each_slice
from agentlens.traces.stored import Written, write_runs
from agentlens.traces.workers import run_job


class _Draft(NamedTuple):
    slice: Slice
    runs: str
    scores: str
    matches: str  # See `matched`.
    counts: Counter[str]
    outcomes: pl.DataFrame  # One for each agent and suite that has any.


def write_graded(store: Store, plan: Plan, cases: list[Case] | None, executor: Any) -> tuple[list[Written], list[str]]:
    """By the user's cases, else by those that the logs held. Also gives the notes."""
    file = plan.own_cases or store.write(case_texts(cases or []).to_frame("_case"))
    drafts = for_each_slice(partial(_draft, store, plan.columns, file, cases is None), plan.slices, executor)
    earlier, notes = run_job(partial(_compared, store, file), [draft.matches for draft in drafts], executor)
    outcomes = pl.concat(draft.outcomes for draft in drafts).unique()
    written = for_each_slice(partial(_concluded, store, outcomes), list(zip(drafts, earlier, strict=True)), executor)
    counts = sum((draft.counts for draft in drafts), Counter[str]())
    return written, [*([] if cases is None else notes), *grade_notes(counts)]


def _draft(store: Store, columns: pl.DataFrame, cases: str, are_own: bool, own: Slice) -> _Draft:
    tables, texts = own.filled(store, columns), store.read_file("runs", cases)["_case"]
    if are_own:
        tables, matches = with_own_labels(tables, texts), NO_MATCHES
        chosen = tables.run_rows.select(HOLDS_CASES).to_series()
    else:
        tables, chosen, matches = matched(tables, cases_in(texts))
    tables, counts, _ = with_grades(tables, chosen)
    outcomes = tables.run_rows.select("agent", "suite", "success").drop_nulls("success").unique()
    runs, scores, matches_file = map(store.write, (tables.run_rows, tables.score_rows, matches))
    return _Draft(own, runs, scores, matches_file, counts, outcomes)


def _compared(store: Store, cases: str, files: list[str]) -> tuple[list[str], list[str]]:
    """For each slice, a file that counts the earlier runs of its tasks. Also the notes on the matches."""
    so_far, earlier = NO_MATCHES, []
    for matches in (store.read_file("runs", name) for name in files):
        earlier.append(store.write(so_far.join(matches, on=TRIALS_OF, how="semi", nulls_equal=True)))
        so_far = summed(pl.concat([so_far, matches]))
    return earlier, match_notes(so_far, cases_in(store.read_file("runs", cases)["_case"]))


def _concluded(store: Store, outcomes: pl.DataFrame, job: tuple[_Draft, str]) -> Written:
    draft, earlier = job
    runs = with_trials(store.read_file("runs", draft.runs), store.read_file("runs", earlier))
    every = pl.concat([runs.select(*outcomes.columns, "status"), outcomes], how="diagonal")
    runs = runs.with_columns(count_crashes_as_failures(every)["success"].head(runs.height))
    tables = draft.slice.tables(store, runs, store.read_file("scores", draft.scores))
    return Written(write_runs(store, tables), draft.slice.steps)
