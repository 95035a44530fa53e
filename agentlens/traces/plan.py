"""One job settles the outlines of a store's runs, and cuts them into slices that other jobs can fill in."""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import Any

import polars as pl

from agentlens.loaders.assemble import Wishes, settle
from agentlens.loaders.blocks import packed
from agentlens.loaders.builder import Part
from agentlens.loaders.outline import counted_from, filled_in, rows_needed, with_origins
from agentlens.loaders.shards import Shards
from agentlens.tables.schema import HOLDS_CASES, INT, KEY, ORIGIN, PIECE
from agentlens.tables.store import Store, checksum_of
from agentlens.tables.tables import Tables, with_unflagged_calls
from agentlens.traces.parts import StoredPart, common_columns, files_of, read_rows, read_runs
from agentlens.traces.workers import Done, Job, run_jobs

SLICE_BYTES = 3 * 2**24
_SLICE_WORK = 2**23  # The bytes of logs that take as long to read as a slice takes to make.
_MEASURED_STEP_BYTES = 100  # The default metrics read no text.


@dataclass(frozen=True)
class Slice:
    outlines: str  # Their file.
    parts: list[tuple[int, StoredPart]]  # That they are filled in from, each with the `ORIGIN` of its first run.

    @property
    def steps(self) -> list[str]:
        return files_of((part for _, part in self.parts), "steps")

    def filled(self, store: Store, columns: pl.DataFrame) -> Tables:
        outlines = store.read_file("runs", self.outlines)
        is_needed = pl.col(ORIGIN).is_in(rows_needed(outlines).implode())
        runs, scores = [with_origins(columns, 0)], [Part.of().scores]
        for start, part in self.parts:
            runs.append(with_origins(read_runs(store, part, columns).drop(PIECE), start).filter(is_needed))
            scores.append(read_rows(store, part, "scores").filter(pl.col(KEY).is_in(runs[-1][KEY].implode())))
        return self.tables(store, *filled_in(outlines, pl.concat(runs), pl.concat(scores)))

    def tables(self, store: Store, runs: pl.DataFrame, scores: pl.DataFrame) -> Tables:
        steps = store.scan_steps(self.steps).filter(pl.col(KEY).is_in(runs[KEY].implode()))
        return Tables(runs, with_unflagged_calls(runs, steps), scores, Part.of().problems)


@dataclass(frozen=True)
class Plan:
    columns: pl.DataFrame  # See `common_columns`.
    slices: list[Slice]
    shown_steps: Counter[int]  # For each part, how many belong to runs that count.
    own_cases: str | None  # The file of the cases that logs of `run` held.
    notes: list[str]


def planned(store: Store, wishes: Wishes, has_cases: bool, parts: list[StoredPart]) -> Plan:
    columns = common_columns(store, parts)
    parsed = ((read_runs(store, part, columns).drop(PIECE), read_rows(store, part, "scores")) for part in parts)
    runs, notes = settle(parsed if parts else [(columns, Part.of().scores)], wishes)
    own_cases = None if has_cases or not runs.any(HOLDS_CASES) else _own_cases(store, parts)
    starts = pl.Series(list(accumulate((part.runs for part in parts), initial=0)), dtype=INT)
    part_of_run = pl.when(pl.col(ORIGIN).is_not_null()).then(pl.lit(starts).search_sorted(pl.col(ORIGIN), "right") - 1)
    slices, shown_steps = [], Counter[int]()
    for outlines in _cut(runs, parts, part_of_run, has_cases or own_cases is not None):
        needed = (starts.search_sorted(rows_needed(outlines), "right") - 1).unique().sort().to_list()
        first = starts[min(needed, default=0)]
        name = store.write(counted_from(outlines, first))
        slices.append(Slice(name, [(starts[number] - first, parts[number]) for number in needed]))
        shown_steps.update(dict(outlines.group_by(part_of_run).agg(pl.col("_steps").sum()).rows()))
    return Plan(columns, slices, shown_steps, own_cases, notes)


def for_each_slice(work: Callable[[Job], Done], slices: Sequence[Job], executor: Any) -> list[Done]:
    """In half as many processes as read the logs, since each takes nearly twice the memory."""
    return run_jobs(work, slices, executor, [_SLICE_WORK] * len(slices), "Writing tables", cores_each=2)


def cuts(sizes: Sequence[int], checksums: Sequence[str], most: int) -> list[int]:
    """Where to cut a list so that each stretch is one thing or has at most this size.

    A stretch that is too large is cut before its lowest checksum. Whether a place is cut then depends only on what
    lies within `most` of it, so a change leaves the rest of the cuts where they were.

    >>> cuts([2, 2, 2, 2, 2], ["a", "d", "e", "b", "c"], most=4)
    [1, 3]
    """

    def within(start: int, end: int) -> list[int]:
        if end - start < 2 or sum(sizes[start:end]) <= most:
            return []
        cut = min(range(start + 1, end), key=checksums.__getitem__)
        return [*within(start, cut), cut, *within(cut, end)]

    return within(0, len(sizes))


def _cut(runs: Shards, parts: Sequence[StoredPart], part_of_run: pl.Expr, is_graded: bool) -> Iterator[pl.DataFrame]:
    """With no runs there is one slice, so that the tables have their columns."""
    sizes = [part.size if is_graded else part.run_bytes + _MEASURED_STEP_BYTES * part.steps for part in parts]
    between = cuts(sizes, [checksum_of(part.files["runs"]) for part in parts], SLICE_BYTES)
    weights = pl.Series([size // part.runs for size, part in zip(sizes, parts, strict=True)], dtype=INT)
    weight, latest = pl.col("_weight"), part_of_run.cum_max().forward_fill()
    weighed = (
        rows.with_columns(_weight=pl.lit(weights).gather(part_of_run).fill_null(0)) for rows in runs if len(rows)
    )
    # A part can be too large for one slice, and a task list can bring runs of later parts forward.
    keys = {"part": latest.fill_null(0), "share": (weight.cum_sum() - weight).over(latest) // SLICE_BYTES}
    stretches = (stretch for rows in weighed for stretch in rows.group_by(maintain_order=True, **keys))
    groups = (
        group
        for _, neighbours in groupby(stretches, lambda stretch: bisect(between, stretch[0][0]))
        for group in packed((rows for _, rows in neighbours), lambda rows: int(rows["_weight"].sum()), SLICE_BYTES)
    )
    yield pl.concat(next(groups, [next(iter(runs)).clear()]))
    yield from map(pl.concat, groups)


def _own_cases(store: Store, parts: Sequence[StoredPart]) -> str:
    cases = Shards.of(store.read_file("runs", name, ["_case"]) for name in files_of(parts, "runs"))
    return store.write(cases.distinct("_case").drop_nulls())
