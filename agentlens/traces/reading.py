"""From units of work to parsed tables, in memory or in a store."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from agentlens.loaders import ranges
from agentlens.loaders.blocks import packed
from agentlens.loaders.builder import Part
from agentlens.loaders.log import Options, Unit
from agentlens.loaders.parse import parse
from agentlens.loaders.ranges import Piece
from agentlens.loaders.shelf import in_memory
from agentlens.loaders.watching import States
from agentlens.tables.paths import refreshed
from agentlens.tables.schema import PIECE
from agentlens.tables.store import Store
from agentlens.traces.parts import SMALL_BYTES, combined, weight, write_part
from agentlens.traces.workers import run_jobs

if TYPE_CHECKING:
    from agentlens.traces.traces import Traces

NO_LOGS = "No logs were found there. Name a log file to see why it is not read."
_ALLOCATIONS = 2_000_003


@dataclass(frozen=True)
class Parsed:
    parts: list[Any]  # Each a `Part`, or with a store a `StoredPart`.
    consulted: dict[int, States | None]  # See `parse`.


def pieces_of(units: Sequence[Unit], options: Options, executor: Any, with_digests: bool = False) -> list[list[Piece]]:
    """Each unit's pieces. They do not depend on the number of workers, so neither does the result."""
    wholes = list(map(ranges.whole, units))
    split = partial(ranges.split, options=options, here=Path.cwd(), with_digests=with_digests)
    work = split if executor is None else lambda piece: split(_afresh(piece))
    large = iter(run_jobs(work, list(filter(ranges.is_large, wholes)), executor))
    return [next(large) if ranges.is_large(piece) else [piece] for piece in wholes]


def read(pieces: Iterable[Piece], options: Options, executor: Any, store: Store | None = None) -> Parsed:
    """With a store, each worker writes its parts there and returns their names."""
    jobs = list(_jobs(pieces))
    read_job = partial(_read_job, options=options, here=Path.cwd(), store=store and store.place)
    work = read_job if executor is None else lambda job: read_job(list(map(_afresh, job)))
    done = run_jobs(work, jobs, executor, [sum(piece.size for piece in job) for job in jobs])
    consulted = {key: paths for parsed in done for key, paths in parsed.consulted.items()}
    return Parsed([part for parsed in done for part in parsed.parts], consulted)


def unassembled(part: Part, steps: pl.LazyFrame, notes: tuple[str, ...] = ()) -> "Traces":
    from agentlens.traces.traces import Traces  # Workers import this module, and start sooner without the metrics.

    return Traces(part.runs.drop(PIECE), steps, part.scores, part.problems.drop(PIECE), notes)


def _afresh(piece: Piece) -> Piece:
    """A cluster's worker outlives a load, and remembers what it listed in object storage."""
    refreshed(piece.unit.root)
    return piece


def _jobs(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    job: list[Piece] = []
    size = 0
    for piece in pieces:
        if job and size + piece.size > ranges.PIECE_BYTES:
            yield job
            job, size = [], 0
        job.append(piece)
        size += piece.size
    if job:
        yield job


def _read_job(pieces: list[Piece], options: Options, here: Path, store: Store | None) -> Parsed:
    parsed = Parsed([], {})
    parts = parse(pieces, options, here, parsed.consulted if store else None)
    with _fewer_collections(), nullcontext() if store else in_memory(), closing(parts):
        for group in packed(parts, weight, SMALL_BYTES):
            part = combined(group) if len(group) > 1 else group[0]
            parsed.parts.extend(write_part(store, part) if store else [part])
            del part, group  # They would stay in memory while the next is made.
    return parsed


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """A batch is many objects and no cycles, which the collector would search again and again."""
    before = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS, *before[1:])
    try:
        yield
    finally:
        if before[0] != _ALLOCATIONS:  # Otherwise another thread got here first, and restores it.
            gc.set_threshold(*before)
