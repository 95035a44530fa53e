"""Rows that need not fit in memory: one frame, or many that wait in a temporary file and are held one at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import polars as pl

from agentlens.loaders.blocks import packed, size_of
from agentlens.loaders.frames import complete, without_unknown
from agentlens.loaders.shelf import shelf_of_lists
from agentlens.tables.schema import INT

Change = Callable[[pl.DataFrame], pl.DataFrame]

ROW = "_row_number"  # A row's place among all. Within a shard it always rises.
SHARD_ROWS = 50_000
_BASE = 100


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

    def followed_by(self, more: "Shards") -> "Shards":
        """These rows and then the others, which may lack columns, numbered anew. What is in memory stays there."""
        empty = next(iter(self)).clear()
        frames = chain(self, (pl.concat([empty, rows], how="diagonal") for rows in more))
        return Shards.of([pl.concat(frames)] if len(self.starts) == 1 else frames)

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
        """One digit of the shard's number at a time, or a vast number of shards would each send crumbs to all."""
        frames, unit, empty = self.frames, 1, next(iter(self)).clear()
        while unit < len(self.starts):
            shelved = _Shelved(empty, len(self.starts))
            for number, rows in enumerate(frames):
                digits = rows.with_columns(_digit=shard // unit % _BASE)
                for (digit,), moved in digits.partition_by("_digit", as_dict=True, include_key=False).items():
                    shelved.add(number + (digit - number // unit % _BASE) * unit, moved)
            frames, unit = shelved, unit * _BASE
        return replace(self, frames=frames)


def _looked_up(keys: pl.DataFrame, values: pl.DataFrame) -> pl.DataFrame:
    return keys.join(values, on=keys.columns, how="left", nulls_equal=True, maintain_order="left").drop(keys.columns)


def _kept(frames: Iterator[pl.DataFrame]) -> Iterable[pl.DataFrame]:
    first = list(islice(frames, 2))
    if len(first) == 1:
        return first
    shelved = _Shelved(first[0].clear(), 0)
    for number, rows in enumerate(chain(first, frames)):
        shelved.add(number, rows)
    return shelved


class _Shelved:
    def __init__(self, empty: pl.DataFrame, shards: int) -> None:
        self._empty, self._shards, self._shelf = empty, shards, shelf_of_lists()

    def add(self, shard: int, rows: pl.DataFrame) -> None:
        self._shards = max(self._shards, shard + 1)
        self._shelf.add(shard, [without_unknown(rows)] if rows.height else [], size_of(rows))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for shard in range(self._shards):
            frames = self._shelf.get(shard) or [self._empty]
            rows = frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal").sort(ROW, maintain_order=True)
            yield complete(rows, dict(self._empty.schema))
