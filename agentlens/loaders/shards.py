"""Rows that need not fit in memory: one frame, or many that wait in a temporary file and are held one at a time."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import TypeVar

import polars as pl

from agentlens.errors import AgentlensError
from agentlens.loaders.frames import complete, without_unknown
from agentlens.tables.schema import INT

T = TypeVar("T")
Change = Callable[[pl.DataFrame], pl.DataFrame]

ROW = "_row_number"  # A row's place among all. Within a shard it always rises.
SHARD_ROWS = 50_000


@dataclass(frozen=True)
class Shards:
    frames: Iterable[pl.DataFrame]
    starts: Sequence[int]  # The first `ROW` of each shard, while the rows are in order.

    @classmethod
    def of(cls, frames: Iterable[pl.DataFrame]) -> "Shards":
        """Number the rows of one or more frames with the same columns. Small frames share a shard."""
        starts, ends = list[int](), [0]

        def numbered(group: list[pl.DataFrame]) -> pl.DataFrame:
            rows, start = pl.concat(group), ends[-1]
            starts.append(start)
            ends.append(start + rows.height)
            return rows.with_columns(pl.int_range(start, ends[-1], dtype=INT).alias(ROW))

        return cls(_kept(map(numbered, packed(frames, len, SHARD_ROWS))), starts)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return iter(self.frames)

    @property
    def columns(self) -> list[str]:
        return next(iter(self)).columns

    def map(self, change: Change) -> "Shards":
        return replace(self, frames=_kept(map(change, self)))

    def gather(self, summarise: Change) -> pl.DataFrame:
        """Something small from each shard, together."""
        return pl.concat(map(summarise, self))

    def any(self, condition: pl.Expr) -> bool:
        return any(rows.select(condition.any()).item() for rows in self)

    def distinct(self, *columns: str | pl.Expr) -> pl.DataFrame:
        return self.gather(lambda rows: rows.select(columns).unique(maintain_order=True)).unique(maintain_order=True)

    def firsts(self, columns: Sequence[str], among: Change) -> pl.DataFrame:
        """Of the rows that `among` gives, the first with each combination of these columns, in order."""

        def first(rows: pl.DataFrame) -> pl.DataFrame:
            return rows.unique(columns, keep="first", maintain_order=True)

        return first(self.gather(lambda rows: first(among(rows))).sort(ROW))

    def grouped(self, by: str | pl.Expr) -> "Shards":
        """With the rows that have one value in one shard. A null goes anywhere."""
        value = pl.col(by) if isinstance(by, str) else by
        return self._moved(pl.when(value.is_null()).then(pl.col(ROW).hash()).otherwise(value.hash()) % len(self.starts))

    def ordered(self) -> "Shards":
        """With each row back in the shard that it started in."""
        return self._moved(pl.lit(pl.Series(self.starts, dtype=INT)).search_sorted(pl.col(ROW), "right") - 1)

    def by_kind(self, columns: Sequence[str], change: Change) -> "Shards":
        """Change these columns in a way that depends on which combinations of them occur, and on whether twice."""
        if len(self.starts) == 1:
            return self.map(change)
        kind = pl.struct(columns).hash().alias("_kind")
        samples = self.gather(lambda rows: rows.filter(pl.int_range(pl.len()).over(kind) < 2).with_columns(kind))
        new = change(samples).select("_kind", *columns).unique("_kind")
        return self.map(lambda rows: rows.with_columns(*_looked_up(rows.select(kind), new)))

    def repeats(self, key: pl.Expr) -> bool:
        """Whether any two rows have the same key."""
        keys = self.map(lambda rows: rows.select(ROW, _key=key.hash()))
        return keys._repeats_within() or (len(self.starts) > 1 and keys.grouped("_key")._repeats_within())

    def with_nth(self, key: pl.Expr) -> "Shards":
        """Add `_nth`: how many earlier rows have the same key."""
        nth = pl.int_range(pl.len(), dtype=INT).over(key)
        if len(self.starts) == 1:
            return self.map(lambda rows: rows.with_columns(_nth=nth))
        earlier = self.with_figure("_nth", key, pl.len().cast(INT), lambda counts: counts.cum_sum() - counts)
        return earlier.map(lambda rows: rows.with_columns(pl.col("_nth") + nth))

    def with_figure(self, name: str, key: pl.Expr, within: pl.Expr, between: Callable[[pl.Expr], pl.Expr]) -> "Shards":
        """Add a figure of the rows that have the same key, however many they are.

        `within` sums up those of one shard, and `between` makes each shard's figure from all shards' sums.
        """
        key = key.hash()
        sums = self.map(lambda rows: rows.group_by(_key=key).agg(pl.col(ROW).first(), within.alias(name)).sort(ROW))
        figures = sums.grouped("_key").map(lambda rows: rows.with_columns(between(pl.col(name)).over("_key")))
        pairs = zip(self, figures.ordered(), strict=True)
        added = (rows.with_columns(*_looked_up(rows.select(_key=key), own.drop(ROW))) for rows, own in pairs)
        return replace(self, frames=_kept(added))

    def _repeats_within(self) -> bool:
        return any(rows["_key"].n_unique() < rows.height for rows in self)

    def _moved(self, shard: pl.Expr) -> "Shards":
        if len(self.starts) == 1:
            return self
        spill = _Spill()
        for rows in self:
            spill.start(len(self.starts), rows)
            for (number,), moved in rows.with_columns(_to=shard).partition_by("_to", as_dict=True).items():
                spill.add(number, moved.drop("_to"))
        return replace(self, frames=spill)


def packed(things: Iterable[T], size: Callable[[T], float], enough: float) -> Iterator[list[T]]:
    """Neighbours together, until they are large enough.

    >>> list(packed(["a", "bc", "def", "g"], len, 3))
    [['a', 'bc'], ['def'], ['g']]
    """
    group: list[T] = []
    total = 0.0
    for thing in things:
        group.append(thing)
        if (total := total + size(thing)) >= enough:
            yield group
            group, total = [], 0
        del thing  # It may be large.
    if group:
        yield group


def _looked_up(keys: pl.DataFrame, values: pl.DataFrame) -> pl.DataFrame:
    return keys.join(values, on=keys.columns, how="left", nulls_equal=True, maintain_order="left").drop(keys.columns)


def _kept(frames: Iterator[pl.DataFrame]) -> Iterable[pl.DataFrame]:
    first = list(islice(frames, 2))
    if len(first) == 1:
        return first
    spill = _Spill()
    for number, rows in enumerate(chain(first, frames)):
        spill.start(number + 1, rows)
        spill.add(number, rows)
    return spill


class _Spill:
    """The file has no name, so nothing is left of it however the process ends."""

    def __init__(self) -> None:
        with _explaining_full_disk():
            self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.offsets: list[list[int]] = []  # Of each shard's frames.

    def start(self, shards: int, like: pl.DataFrame) -> None:
        self.empty = like.clear()
        self.offsets += [[] for _ in range(len(self.offsets), shards)]

    def add(self, shard: int, rows: pl.DataFrame) -> None:
        self.offsets[shard].append(self.file.seek(0, os.SEEK_END))
        with _explaining_full_disk():
            pickle.dump(without_unknown(rows), self.file)
            self.file.flush()

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for offsets in self.offsets:
            rows = pl.concat(map(self._read, offsets), how="diagonal") if offsets else self.empty
            rows = rows.sort(ROW, maintain_order=True) if len(offsets) > 1 else rows
            yield complete(rows, dict(self.empty.schema))

    def _read(self, offset: int) -> pl.DataFrame:
        self.file.seek(offset)
        rows: pl.DataFrame = pickle.load(self.file)
        return rows


@contextmanager
def _explaining_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AgentlensError(
            f"The temporary folder cannot be written: {error.strerror or error}. Free space, or set TMPDIR to another."
        ) from error
