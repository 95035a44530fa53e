"""Grading runs a slice at a time, with the result of grading them together."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from agentlens.metrics.attaching import TRIALS_OF, match_notes, matched, with_own_labels, with_trials
from agentlens.metrics.grading import grade_notes, with_grades
from agentlens.tables.cases import Case
from agentlens.tables.schema import HOLDS_CASES
from agentlens.tables.tables import Tables, count_crashes_as_failures


class Tally(NamedTuple):
    matches: pl.DataFrame | None  # See `matched`.
    grades: Counter[str]
    outcomes: pl.DataFrame  # One for each agent and suite that has any.


class Others(NamedTuple):
    """What a slice must know of the other slices."""

    earlier: pl.DataFrame | None  # How many runs of its tasks came before.
    outcomes: pl.DataFrame


def graded_apart(tables: Tables, cases: list[Case] | pl.Series) -> tuple[Tables, Tally]:
    """`cases` are the user's, or the texts of all those that the logs held."""
    if isinstance(cases, pl.Series):
        tables, matches = with_own_labels(tables, cases), None
        chosen = tables.run_rows.select(HOLDS_CASES).to_series()
    else:
        tables, chosen, matches = matched(tables, cases)
    tables, grades, _ = with_grades(tables, chosen)
    outcomes = tables.run_rows.select("agent", "suite", "success").drop_nulls("success").unique()
    return tables, Tally(matches, grades, outcomes)


def others(tallies: Sequence[Tally]) -> Iterator[Others]:
    outcomes = pl.concat(tally.outcomes for tally in tallies).unique()
    counts = [
        tally.matches.group_by(TRIALS_OF).agg(pl.col("runs").sum(), slice=number)
        for number, tally in enumerate(tallies)
        if tally.matches is not None
    ]
    if not counts:
        return iter([Others(None, outcomes)] * len(tallies))
    earlier = pl.concat(counts).with_columns(pl.col("runs").cum_sum().over(TRIALS_OF) - pl.col("runs"))
    return (Others(earlier.filter(slice=number), outcomes) for number in range(len(tallies)))


def concluded(runs: pl.DataFrame, others: Others) -> pl.DataFrame:
    runs = runs if others.earlier is None else with_trials(runs, others.earlier)
    every = pl.concat([runs.select("agent", "suite", "success", "status"), others.outcomes], how="diagonal")
    return runs.with_columns(count_crashes_as_failures(every)["success"].head(runs.height))


def notes(tallies: Sequence[Tally], cases: list[Case] | None) -> list[str]:
    matches = [tally.matches for tally in tallies if tally.matches is not None]
    of_matches = [] if cases is None else match_notes(pl.concat(matches), cases)
    return [*of_matches, *grade_notes(sum((tally.grades for tally in tallies), Counter()))]
