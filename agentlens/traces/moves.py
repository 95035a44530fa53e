"""Logs that a store has read before, under another path."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from operator import eq
from typing import Any

import polars as pl

from agentlens.loaders.outline import checksum
from agentlens.tables.schema import INT, KEY, PIECE
from agentlens.tables.store import Store
from agentlens.traces.ledger import Entry, Name
from agentlens.traces.parts import StoredPart, combined, common_columns, read_runs
from agentlens.traces.upgrade import alike_in_every_format
from agentlens.traces.workers import run_job


def with_moves(
    entries: dict[Name, Entry],
    known: Collection[Name],
    named: Collection[Name],
    store: Store,
    parts: Sequence[StoredPart],
    executor: Any,
) -> dict[Name, Entry]:
    """A new log takes the place of an absent one whose runs it starts with, since it is that log, moved or renamed."""
    absent = [entry for name, entry in entries.items() if name not in named]
    added = [entry for name, entry in entries.items() if name not in known]
    if not (absent and added):
        return entries
    ends, starts = run_job(partial(_common_runs, store, absent, added), [part for part in parts if part.runs], executor)
    successors = {(old.label, old.path): new for old, new in _moves(absent, added, ends, starts)}
    return {(entry.label, entry.path): entry for entry in (successors.get(*item) for item in entries.items())}


def _moves(
    absent: list[Entry], added: list[Entry], ends: pl.DataFrame, starts: pl.DataFrame
) -> Iterator[tuple[Entry, Entry]]:
    """Trials can be equal too. So unless the runs have times, two logs must share a clue, and each has one partner."""
    firsts: dict[int, int] = {}
    offers: dict[Hashable, deque[int]] = defaultdict(deque)
    for to, so_far, is_whole in starts.select("entry", "so_far", "is_last").rows():
        firsts.setdefault(so_far, to)
        for clue in _clues(added[to], may_have_left=True, may_have_grown=not is_whole):
            offers[so_far, clue].append(to)
    taken: set[int] = set()
    longest_first = ends.sort("place", descending=True, maintain_order=True)
    for at, so_far, is_timed in longest_first.select("entry", "so_far", "is_timed").rows():
        old = absent[at]
        is_gone = "://" not in old.path and not os.path.exists(old.path)
        queues = (offers[so_far, clue] for clue in _clues(old, may_have_left=is_gone, may_have_grown=is_gone))
        offered = (queue.popleft() for queue in queues for _ in range(len(queue)))
        if (to := next((to for to in offered if to not in taken), firsts[so_far] if is_timed else None)) is not None:
            taken.add(to)
            yield old, added[to]


def _clues(entry: Entry, may_have_left: bool, may_have_grown: bool) -> Iterator[Hashable]:
    """What a log has in common with itself elsewhere, the surest first."""
    shared = sum(takewhile(bool, map(eq, entry.path, entry.store)))  # By letters, since either may be a URL.
    yield "copied with the store", entry.path[shared:], entry.store[shared:]
    if os.path.exists(entry.path):  # It may be one file still, in another letter case or under another mount.
        found = os.stat(entry.path)
        yield "same file", found.st_dev, found.st_ino
    # Moving and compressing keep the modification times of the unit's own files.
    if may_have_left and (times := re.findall(r"\(\d+, (\d+)", entry.stamp.partition("]")[0])):
        yield "as old", *times
    if may_have_grown:
        yield "longer"


def _common_runs(
    store: Store, absent: list[Entry], added: list[Entry], parts: list[StoredPart]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The last runs of absent logs, and the runs of added logs, up to which the two are equal."""
    columns = common_columns(store, parts)
    ends = pl.concat(rows.filter("is_last") for rows in _beginnings(store, absent, parts, columns))
    ends = ends.filter(pl.col("entry").is_last_distinct()).sort("entry")
    is_an_end = pl.col("so_far").is_in(ends["so_far"].implode())
    starts = pl.concat(rows.filter(is_an_end | pl.col("is_last")) for rows in _beginnings(store, added, parts, columns))
    starts = starts.with_columns(is_last=pl.col("entry").is_last_distinct()).filter(is_an_end)
    return ends.filter(pl.col("so_far").is_in(starts["so_far"].implode())), starts


def _beginnings(
    store: Store, entries: list[Entry], parts: list[StoredPart], columns: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    """Part by part, for each run of these logs, a checksum of its log up to and including it."""
    entry_of = {within.key: number for number, entry in enumerate(entries) for within in entry.ranges}
    reached: dict[int, tuple[int, int]] = {}  # Each log's place and checksum after the parts so far.
    yield _marked(combined([]).runs, [])
    for part in parts:
        keys = [(key, entry_of[key]) for key, _ in part.pieces if key in entry_of]
        if keys:
            rows = _marked(read_runs(store, part, columns), [(*key, *reached.get(key[1], (0, 0))) for key in keys])
            reached |= {log: tuple(rest) for log, *rest in rows.filter("is_last")["entry", "place", "so_far"].rows()}
            yield rows


def _marked(runs: pl.DataFrame, pieces: list[tuple[int, int, int, int]]) -> pl.DataFrame:
    """`pieces` gives each piece's log, and how far that has come."""
    logs = pl.DataFrame(pieces, dict.fromkeys([PIECE, "entry", "place", "so_far"], INT), orient="row")
    is_timed = pl.any_horizontal(pl.col("started_at", "duration").is_not_null())
    runs = alike_in_every_format(runs)
    marks = runs.select(PIECE, content=checksum(runs.drop(KEY, PIECE, "source")), is_timed=is_timed)
    rows = marks.join(logs, on=PIECE, maintain_order="left")
    rows = rows.with_columns(pl.col("place") + pl.int_range(1, pl.len() + 1).over("entry"))
    placed = pl.struct("content", "place").hash().reinterpret(signed=True)
    so_far = pl.col("so_far") + placed.cum_sum().over("entry")
    return rows.select("entry", "place", so_far, "is_timed", is_last=pl.col("entry").is_last_distinct())
