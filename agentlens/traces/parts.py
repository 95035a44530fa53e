"""Runs as they were parsed, kept in a store a part at a time. Its tables are made from these."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
import polars as pl
from msgspec import Struct

from agentlens.errors import AgentlensError
from agentlens.loaders.batch import BATCH_BYTES
from agentlens.loaders.blocks import packed, size_of
from agentlens.loaders.builder import Part
from agentlens.loaders.mixed import extremes, stacked
from agentlens.tables.schema import INT, KEY, PIECE, RUNS, RUNS_INTERNAL, TEXT
from agentlens.tables.store import TABLES, Store
from agentlens.text.words import listing
from agentlens.traces.workers import run_jobs

SMALL_BYTES = 2**20
_MOST_SMALL = 16
_OURS = {*RUNS, *RUNS_INTERNAL, PIECE, "_label"}


class StoredPart(Struct, frozen=True):
    """Some runs with their steps and scores, or some problems."""

    files: dict[str, str]  # By table, for those that it has rows of.
    pieces: list[tuple[int, int]]  # In order, the key of each piece that its rows came from, and about their bytes.
    runs: int = 0
    steps: int = 0
    run_bytes: int = 0  # With the scores.

    @property
    def size(self) -> int:
        return sum(size for _, size in self.pieces)


class _Stretch(NamedTuple):
    """Pieces that follow each other both in a part and in the store."""

    part: int
    pieces: list[int]
    size: int


def combined(parts: Sequence[Part]) -> Part:
    nothing = Part.of(Part.of().runs.with_columns(pl.lit(None, TEXT).alias("_label"), pl.lit(None, INT).alias(PIECE)))
    return Part(
        _with_common_types([nothing.runs, *(part.runs for part in parts)]),
        pl.concat([nothing.steps, *(part.steps for part in parts)]),
        pl.concat([nothing.scores, *(part.scores for part in parts)], rechunk=True),
        pl.concat([nothing.problems, *(part.problems for part in parts)], how="diagonal"),
    )


def _with_common_types(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    try:
        return stacked(frames)
    except pl.exceptions.PolarsError as error:
        kinds = {(name, kind) for frame in frames for name, kind in frame.schema.items() if kind != pl.Null}
        names = listing(sorted(name for name, count in Counter(name for name, _ in kinds).items() if count > 1))
        raise AgentlensError(f"The logs disagree on the type of {names}: {error}. Save them with one type.") from error


def weight(part: Part) -> int:
    return sum(map(size_of, (part.runs, part.steps, part.scores, part.problems)))


def write_part(store: Store, part: Part) -> list[StoredPart]:
    """Problems are kept apart, since they come after the runs of later pieces."""
    stored = []
    if part.runs.height:
        frames = {"runs": part.runs, "steps": part.steps, "scores": part.scores}
        run_bytes = size_of(part.runs) + size_of(part.scores)
        of_steps = pl.col("_steps").fill_null(0) * (size_of(part.steps) // max(part.steps.height, 1))
        pieces = _pieces(part.runs, run_bytes // part.runs.height + of_steps)
        files = {table: store.write(frame) for table, frame in frames.items() if frame.height}
        stored.append(StoredPart(files, pieces, part.runs.height, part.steps.height, run_bytes))
    if part.problems.height:
        pieces = _pieces(part.problems, pl.lit(size_of(part.problems) // part.problems.height, INT))
        stored.append(StoredPart({"problems": store.write(part.problems)}, pieces))
    return stored


def read_rows(store: Store, part: StoredPart, table: str) -> pl.DataFrame:
    empty: pl.DataFrame = getattr(Part.of(), table)
    return store.read_file(table, part.files[table]) if table in part.files else empty


def common_columns(store: Store, parts: Iterable[StoredPart]) -> pl.DataFrame:
    """No runs, with every part's columns, each of a type that holds all its values."""
    return combined([Part.of(_extremes(store, name)) for name in files_of(parts, "runs")]).runs.drop(PIECE).clear()


def _extremes(store: Store, name: str) -> pl.DataFrame:
    empty = store.read_file("runs", name, rows=0)
    labels = [column.name for column in empty if column.dtype == INT and column.name not in _OURS]
    return stacked([empty, extremes(store.read_file("runs", name, labels))]) if labels else empty


def read_runs(store: Store, part: StoredPart, columns: pl.DataFrame) -> pl.DataFrame:
    return stacked([columns, read_rows(store, part, "runs")])


def read_parts(store: Store) -> list[StoredPart]:
    return msgspec.json.decode(store.read("parts").item(), type=list[StoredPart])


def internal_files(store: Store, parts: Sequence[StoredPart]) -> dict[str, list[str]]:
    """For the manifest: the list of the parts, and their files."""
    listed = {"parts": [store.write(pl.DataFrame({"parts": [msgspec.json.encode(parts)]}))]}
    return listed | {f"parsed_{table}": files_of(parts, table) for table in TABLES}


def files_of(parts: Iterable[StoredPart], table: str) -> list[str]:
    return [part.files[table] for part in parts if table in part.files]


def repacked(store: Store, parts: Sequence[StoredPart], pieces: Sequence[int], executor: Any) -> list[StoredPart]:
    """Parts that hold these pieces and no others, in this order: a changed log keeps its place, and so its ids."""
    places = {key: place for place, key in enumerate(pieces)}
    plans = [plan for has_runs in (True, False) for plan in _plans(parts, places, has_runs)]
    jobs = [plan for plan in plans if not isinstance(plan, StoredPart)]
    made = iter(run_jobs(partial(_merged, store.place), jobs, executor))
    return [part for plan in plans for part in ([plan] if isinstance(plan, StoredPart) else next(made))]


_Merge = tuple[list[tuple[StoredPart, list[int]]], list[int]]  # The pieces to take from each part, and their order.


def _plans(every: Sequence[StoredPart], places: dict[int, int], has_runs: bool) -> Iterator[StoredPart | _Merge]:
    parts = [part for part in every if bool(part.runs) == has_runs]
    # Many small ingests leave many small parts, which are merged on the way.
    least = SMALL_BYTES if sum(part.size < SMALL_BYTES for part in parts) > _MOST_SMALL else 0

    def is_whole(stretch: _Stretch) -> bool:
        return stretch.pieces == [key for key, _ in parts[stretch.part].pieces]

    for stays, stretches in groupby(_stretches(parts, places), lambda own: is_whole(own) and own.size >= least):
        for group in packed(stretches, lambda own: own.size, 0 if stays else BATCH_BYTES):
            if len(group) == 1 and is_whole(group[0]):
                yield parts[group[0].part]
                continue
            taken = defaultdict[int, list[int]](list)
            for stretch in group:
                taken[stretch.part] += stretch.pieces
            order = dict.fromkeys(key for stretch in group for key in stretch.pieces)
            yield [(parts[number], taken[number]) for number in sorted(taken)], list(order)


def _stretches(parts: Sequence[StoredPart], places: dict[int, int]) -> Iterator[_Stretch]:
    held = ((number, key, size) for number, part in enumerate(parts) for key, size in part.pieces if key in places)
    for number, stretch in groupby(sorted(held, key=lambda piece: places[piece[1]]), lambda piece: piece[0]):
        _, keys, sizes = zip(*stretch, strict=True)
        yield _Stretch(number, list(keys), sum(sizes))


def _merged(store: Store, merge: _Merge) -> list[StoredPart]:
    taken, order = merge
    every = combined([_rows_of(store, part, pieces) for part, pieces in taken])
    place = pl.col(PIECE).replace_strict(order, range(len(order)), return_dtype=INT)
    runs, problems = (rows.sort(place, maintain_order=True) for rows in (every.runs, every.problems))
    return write_part(store, Part(runs, every.steps, every.scores, problems))


def _rows_of(store: Store, part: StoredPart, pieces: list[int]) -> Part:
    problems = read_rows(store, part, "problems").filter(pl.col(PIECE).is_in(pieces))
    if not part.runs:
        return Part(Part.of().runs, Part.of().steps, Part.of().scores, problems)
    runs = read_rows(store, part, "runs").filter(pl.col(PIECE).is_in(pieces))
    if runs.height < part.runs:  # A label goes with the last run that had it.
        runs = runs.drop(column.name for column in runs if column.name not in _OURS and not column.count())
    is_kept = pl.col(KEY).is_in(runs[KEY].implode())
    steps = store.scan_steps(files_of([part], "steps")).filter(is_kept).collect()
    return Part(runs, steps, read_rows(store, part, "scores").filter(is_kept), problems)


def _pieces(rows: pl.DataFrame, size: pl.Expr) -> list[tuple[int, int]]:
    return rows.select(PIECE, size=size).group_by(PIECE, maintain_order=True).sum().rows()
