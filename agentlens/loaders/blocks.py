"""A table of any length as blocks of rows, read with the same result as if it were one.

How a cell is read can depend on the whole table, as with its decimal mark. Code that is given one block asks such
questions through `first`, `anywhere` and `everywhere`, and `Blocks.settled` repeats it until no answer changes.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

import polars as pl

from agentlens.errors import AgentlensError
from agentlens.loaders.mixed import extremes, stacked
from agentlens.loaders.shelf import Backlog

T = TypeVar("T")

LINE = "_line"
BLOCK_BYTES = 2**23
ROWS_AT_ONCE = 1_000  # The most from a library that counts rows and not bytes.
CELL_BYTES = 16  # Polars leaves these out of the size of a text.


@dataclass
class _Round:
    """One go through the blocks."""

    expected: dict[Hashable, Any]  # What the round before found.
    found: dict[Hashable, Any] = field(default_factory=dict)
    answers: set[tuple[Hashable, Any]] = field(default_factory=set)

    def first(self, question: Hashable, value: Any) -> Any:
        if value is not None:
            self.found.setdefault(question, value)
        answer = self.found.get(question, self.expected.get(question))
        self.answers.add((question, answer))
        return answer

    def was_right(self) -> bool:
        return all(self.found.get(question) == answer for question, answer in self.answers)


_round: ContextVar[_Round | None] = ContextVar("round", default=None)


def first(question: Hashable, value: T | None) -> T | None:
    """The first value that any block has for the question, given this block's."""
    return current.first(question, value) if (current := _round.get()) else value


def anywhere(question: Hashable, holds: object) -> bool:
    return bool(first(question, bool(holds) or None))


def everywhere(question: Hashable, holds: object) -> bool:
    return not anywhere(question, not holds)


class Blocks:
    """Frames with the same columns, at least one. Those of a long table wait on disk."""

    def __init__(self, frames: Backlog[pl.DataFrame]) -> None:
        self._frames = frames
        self.first = frames[0]
        self.columns = self.first.columns

    @staticmethod
    def of(frames: Iterable[pl.DataFrame]) -> "Blocks":
        held = Backlog[pl.DataFrame]()
        for frame in frames:
            held.append(frame, size_of(frame))
        return Blocks(held)

    @staticmethod
    def alike(frames: Iterable[pl.DataFrame]) -> "Blocks":
        """From frames that may differ in their columns or their types."""
        blocks = Blocks.of(frames)
        if len(blocks) == 1:
            return blocks
        empty = stacked(map(extremes, blocks)).clear()
        return Blocks.of(stacked([empty, block]) for block in blocks)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return iter(self._frames)

    def __len__(self) -> int:
        return len(self._frames)

    def whole(self) -> pl.DataFrame:
        return stacked(self)

    def rows(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each row, with its line or else its number."""
        rows = (row for block in self for row in block.iter_rows(named=True))
        return ((row.pop(LINE, number), row) for number, row in enumerate(rows, 1))

    def settled(self, convert: Callable[[pl.DataFrame, int], T]) -> Backlog[T]:
        """What `convert` makes of each block and the count of rows before it. One round is usually enough."""
        current = _Round({})
        while True:
            made, refusal, before = Backlog[T](), None, 0
            token = _round.set(current)
            try:
                for block in self:
                    try:
                        value = convert(block, before)
                    except AgentlensError as error:  # A later block may settle what this one leaves unclear.
                        refusal = refusal or error
                    else:
                        made.append(value, size_of(block))
                    before += block.height
            finally:
                _round.reset(token)
            if current.was_right():
                if refusal:
                    raise refusal
                return made
            current = _Round(current.found)


def size_of(frame: pl.DataFrame) -> int:
    return int(frame.estimated_size()) + CELL_BYTES * frame.height * frame.width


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


def joined(pieces: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    """Rows, or small batches of them, in lists that each make a block. There is always one."""
    blocks = packed(pieces, size, BLOCK_BYTES)
    yield next(blocks, [])
    yield from blocks


def rows_in_a_block(rows: int, size: int) -> int:
    """Given that so many rows take so many bytes."""
    return max(1, rows * BLOCK_BYTES // max(size, 1))


def arrow_frames(batches: Iterable[Any], schema: Any) -> Iterator[pl.DataFrame]:
    import pyarrow as pa

    blocks = joined(batches, lambda rows: rows.get_total_buffer_size() + CELL_BYTES * len(rows) * rows.num_columns)
    usable = pa.schema((field.with_type(_for_polars(field.type)) for field in schema), schema.metadata)
    return (pl.DataFrame(pa.Table.from_batches(block, schema).cast(usable)) for block in blocks)


def _for_polars(kind: Any) -> Any:
    """Polars has no time zone such as `+05:30`, and no decimals of 256 bits."""
    import pyarrow as pa

    if pa.types.is_timestamp(kind) and re.fullmatch(r"[+-]\d\d:(?!00)\d\d", kind.tz or ""):
        return pa.timestamp(kind.unit, "UTC")
    return pa.float64() if pa.types.is_decimal256(kind) else kind
