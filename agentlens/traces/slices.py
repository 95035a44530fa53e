"""From a store's parsed parts to its tables, a slice of the runs at a time.

One job settles the runs' outlines. Then a job for each slice fills them in, grades, measures and writes them. Jobs
hand each other the names of files, so no rows pass through the process that directs them.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from itertools import accumulate
from typing import Any

import polars as pl

from agentlens.loaders.assemble import Wishes, settle
from agentlens.loaders.builder import Part
from agentlens.loaders.outline import ORIGIN, filled_in, rows_needed, with_origins
from agentlens.loaders.shards import Shards
from agentlens.metrics import tallies
from agentlens.metrics.tallies import Tally
from agentlens.tables.cases import Case
from agentlens.tables.schema import HOLDS_CASES, INT, KEY, PIECE
from agentlens.tables.store import Store, checksum_of
from agentlens.tables.tables import Tables, with_unflagged_calls
from agentlens.traces.parts import StoredPart, common_columns, files_of, read_rows, read_runs
from agentlens.traces.stored import Files, Written, by_recipe, write_runs
from agentlens.traces.workers import Done, Job, run_job, run_jobs

SLICE_BYTES = 2**25
_SLICE_WORK = 2**23  # The bytes of logs that take as long to read as a slice takes to make.
_MEASURED_STEP_BYTES = 100  # The default metrics read no text.

_Numbered = tuple[int, StoredPart]  # With the `ORIGIN` of its first run.


@dataclass(frozen=True)
class _Slice:
    outlines: str  # Their file.
    parts: list[_Numbered]  # That they are filled in from.


@dataclass(frozen=True)
class _Plan:
    columns: pl.DataFrame
    slices: list[_Slice]
    shown_steps: Counter[int]  # For each part, how many belong to runs that count.
    own_cases: str | None  # The file of the cases that logs of `run` held.
    notes: list[str]


def write_tables(
    store: Store, parts: Sequence[StoredPart], wishes: Wishes, cases: list[Case] | None, executor: Any
) -> tuple[list[Written], list[str], list[str]]:
    """The slices, the files of their steps, and the notes."""
    plan = run_job(partial(_planned, store.place, wishes, cases is not None), list(parts), executor)
    notes: list[str] = []
    if cases is None and plan.own_cases is None:
        written = _ungraded(store, plan, executor)
    else:
        written, notes = _graded(store.place, plan, cases, executor)
    shown = _shown_steps(store.place, parts, plan, executor)
    slices = [replace(own, steps=[shown[name] for name in own.steps if name in shown]) for own in written]
    return slices, list(shown.values()), [*plan.notes, *notes]


def _planned(store: Store, wishes: Wishes, has_cases: bool, parts: list[StoredPart]) -> _Plan:
    columns = common_columns(store, parts)
    parsed = ((read_runs(store, part, columns).drop(PIECE), read_rows(store, part, "scores")) for part in parts)
    runs, notes = settle(parsed if parts else [(columns, Part.of().scores)], wishes)
    own_cases = None if has_cases or not runs.any(HOLDS_CASES) else _own_cases(store, parts)
    numbered = _numbered(parts)
    starts = pl.Series([start for start, _ in numbered], dtype=INT)
    slices, shown_steps = [], Counter[int]()
    for outlines in _sliced(runs, starts, _sizes(parts, has_cases or own_cases is not None)):
        needed = (starts.search_sorted(rows_needed(outlines), "right") - 1).unique().sort()
        slices.append(_Slice(store.write(outlines), [numbered[number] for number in needed]))
        shown_steps.update(dict(outlines.group_by(_part_of_row(starts)).agg(pl.col("_steps").sum()).rows()))
    return _Plan(columns, slices, shown_steps, own_cases, notes)


def _numbered(parts: Sequence[StoredPart]) -> list[_Numbered]:
    return list(zip(accumulate((part.runs for part in parts), initial=0), parts, strict=False))


def _part_of_row(starts: pl.Series) -> pl.Expr:
    return pl.when(pl.col(ORIGIN).is_not_null()).then(
        pl.lit(starts).search_sorted(pl.col(ORIGIN), "right").cast(INT) - 1
    )


def _sizes(parts: Sequence[StoredPart], is_graded: bool) -> pl.Series:
    """The memory that a run of each part takes while its slice is made."""
    whole = (part.size if is_graded else part.run_bytes + _MEASURED_STEP_BYTES * part.steps for part in parts)
    return pl.Series([size // part.runs for size, part in zip(whole, parts, strict=True)], dtype=INT)


def _sliced(runs: Shards, starts: pl.Series, sizes: pl.Series) -> Iterator[pl.DataFrame]:
    """With no runs there is one slice, so that the tables have their columns."""
    size = pl.lit(sizes).gather(_part_of_row(starts)).fill_null(0)
    if not runs.any(pl.col(KEY).is_not_null()):
        yield next(iter(runs))
    for rows in runs:
        yield from (own for _, own in rows.group_by(size.cum_sum() // SLICE_BYTES, maintain_order=True))


def _own_cases(store: Store, parts: Sequence[StoredPart]) -> str:
    cases = Shards.of(store.read_file("runs", name, ["_case"]) for name in files_of(parts, "runs"))
    return store.write(cases.distinct("_case").drop_nulls())


def _filled(store: Store, columns: pl.DataFrame, own: _Slice) -> Tables:
    outlines = store.read_file("runs", own.outlines)
    is_needed = pl.col(ORIGIN).is_in(rows_needed(outlines).implode())
    runs, scores = [with_origins(columns, 0)], [Part.of().scores]
    for start, part in own.parts:
        runs.append(with_origins(read_runs(store, part, columns).drop(PIECE), start).filter(is_needed))
        scores.append(read_rows(store, part, "scores").filter(pl.col(KEY).is_in(runs[-1][KEY].implode())))
    return _tables(store, own, *filled_in(outlines, pl.concat(runs), pl.concat(scores)))


def _tables(store: Store, own: _Slice, runs: pl.DataFrame, scores: pl.DataFrame) -> Tables:
    steps = store.scan_steps(_steps_files(own)).filter(pl.col(KEY).is_in(runs[KEY].implode()))
    return Tables(runs, with_unflagged_calls(runs, steps), scores, Part.of().problems)


def _steps_files(own: _Slice) -> list[str]:
    return files_of((part for _, part in own.parts), "steps")


def _ungraded(store: Store, plan: _Plan, executor: Any) -> list[Written]:
    """Most slices are as they were, when logs only grow."""
    slices = {_recipe(plan.columns, own): own for own in plan.slices}
    files = by_recipe(store)
    due = {recipe: own for recipe, own in slices.items() if recipe not in files}
    files |= zip(
        due, _for_each(partial(_finished, store.place, plan.columns), list(due.values()), executor), strict=True
    )
    return [Written(files[recipe], _steps_files(own), recipe) for recipe, own in slices.items()]


def _for_each(work: Callable[[Job], Done], slices: Sequence[Job], executor: Any) -> list[Done]:
    """Half as many processes as read the logs, since each takes nearly twice the memory."""
    return run_jobs(work, slices, executor, [_SLICE_WORK] * len(slices), "Writing tables", cores_each=2)


def _recipe(columns: pl.DataFrame, own: _Slice) -> str:
    return sha256(repr((columns.schema, checksum_of(own.outlines), own.parts)).encode()).hexdigest()[:32]


def _finished(store: Store, columns: pl.DataFrame, own: _Slice) -> Files:
    return write_runs(store, _filled(store, columns, own))


def _graded(store: Store, plan: _Plan, cases: list[Case] | None, executor: Any) -> tuple[list[Written], list[str]]:
    """In two rounds, because what a crash counts as, and a trial's number, depend on other slices' grades."""
    columns, own_cases = plan.columns, plan.own_cases

    def draft(own: _Slice) -> tuple[tuple[_Slice, str, str], Tally]:
        given = store.read_file("runs", own_cases)["_case"] if own_cases else cases
        assert given is not None
        tables, tally = tallies.graded_apart(_filled(store, columns, own), given)
        return (own, store.write(tables.run_rows), store.write(tables.score_rows)), tally

    def conclude(job: tuple[tuple[_Slice, str, str], tallies.Others]) -> Written:
        (own, runs, scores), others = job
        rows = tallies.concluded(store.read_file("runs", runs), others)
        files = write_runs(store, _tables(store, own, rows, store.read_file("scores", scores)))
        return Written(files, _steps_files(own))

    drafts, counted = zip(*_for_each(draft, plan.slices, executor), strict=True)
    jobs = list(zip(drafts, tallies.others(counted), strict=True))
    return _for_each(conclude, jobs, executor), tallies.notes(counted, cases)


def _shown_steps(store: Store, parts: Sequence[StoredPart], plan: _Plan, executor: Any) -> dict[str, str]:
    """For each file of parsed steps, the one that has no duplicate's. They count again if their twin's log changes."""
    shown = {
        part.files["steps"]: count < part.steps
        for number, part in enumerate(parts)
        if (count := plan.shown_steps[number])
    }
    outlines = defaultdict(list)
    for own in plan.slices:
        for name in filter(shown.get, _steps_files(own)):
            outlines[name].append(own.outlines)
    copies = run_jobs(partial(_without_others, store), list(outlines.items()), executor)
    return {name: name for name in shown} | dict(zip(outlines, copies, strict=True))


def _without_others(store: Store, job: tuple[str, list[str]]) -> str:
    name, outlines = job
    steps = store.read_file("steps", name)
    keys = pl.concat(store.read_file("runs", file, [KEY]) for file in outlines)[KEY]
    return store.write(steps.filter(pl.col(KEY).is_in(keys.implode())))
