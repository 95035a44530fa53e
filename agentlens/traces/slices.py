"""From a store's parsed parts to its tables, a slice of the runs at a time.

Jobs hand each other the names of files, so no rows pass through the process that directs them.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import Any

import polars as pl

from agentlens.loaders.assemble import Wishes
from agentlens.tables.cases import Case
from agentlens.tables.schema import KEY
from agentlens.tables.store import Store, checksum_of
from agentlens.traces.parts import StoredPart
from agentlens.traces.plan import Plan, Slice, for_each_slice, planned
from agentlens.traces.stored import Files, Written, by_recipe, write_runs
from agentlens.traces.workers import run_job, run_jobs


def write_tables(
    store: Store, parts: Sequence[StoredPart], wishes: Wishes, cases: list[Case] | None, executor: Any
) -> tuple[list[Written], list[str], list[str]]:
    """The slices, the files of their steps, and the notes."""
    plan = run_job(partial(planned, store.place, wishes, cases is not None), list(parts), executor)
    notes: list[str] = []
    if cases is None and plan.own_cases is None:
        written = _ungraded(store, plan, executor)
    else:
        from agentlens.traces.graded import write_graded

        written, notes = write_graded(store.place, plan, cases, executor)
    shown = _shown_steps(store.place, parts, plan, executor)
    slices = [replace(own, steps=[shown[name] for name in own.steps if name in shown]) for own in written]
    return slices, list(shown.values()), [*plan.notes, *notes]


def _ungraded(store: Store, plan: Plan, executor: Any) -> list[Written]:
    """Most slices are as they were."""
    slices, files = {_recipe(plan.columns, own): own for own in plan.slices}, by_recipe(store)
    due = {recipe: own for recipe, own in slices.items() if recipe not in files}
    made = for_each_slice(partial(_finished, store.place, plan.columns), list(due.values()), executor)
    files |= zip(due, made, strict=True)
    return [Written(files[recipe], own.steps, recipe) for recipe, own in slices.items()]


def _recipe(columns: pl.DataFrame, own: Slice) -> str:
    return sha256(repr((columns.schema, checksum_of(own.outlines), own.parts)).encode()).hexdigest()[:32]


def _finished(store: Store, columns: pl.DataFrame, own: Slice) -> Files:
    return write_runs(store, own.filled(store, columns))


def _shown_steps(store: Store, parts: Sequence[StoredPart], plan: Plan, executor: Any) -> dict[str, str]:
    """For each file of parsed steps, the one that has no duplicate's. They count again if their twin's log changes."""
    counts = ((part, plan.shown_steps[number]) for number, part in enumerate(parts))
    is_mixed = {part.files["steps"]: count < part.steps for part, count in counts if count}
    outlines = defaultdict(list)
    for own in plan.slices:
        for name in filter(is_mixed.get, own.steps):
            outlines[name].append(own.outlines)
    copies = run_jobs(partial(_without_others, store), list(outlines.items()), executor)
    return {name: name for name in is_mixed} | dict(zip(outlines, copies, strict=True))


def _without_others(store: Store, job: tuple[str, list[str]]) -> str:
    name, outlines = job
    steps = store.read_file("steps", name)
    keys = pl.concat(store.read_file("runs", file, [KEY]) for file in outlines)[KEY]
    return store.write(steps.filter(pl.col(KEY).is_in(keys.implode())))
