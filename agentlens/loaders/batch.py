"""Runs that wait to be made into columns together."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec
import polars as pl

from agentlens.errors import AgentlensError
from agentlens.loaders.blocks import Blocks
from agentlens.loaders.builder import Part, build, children, one_each
from agentlens.loaders.columns import tidy
from agentlens.loaders.derived import TOTAL_TOKENS
from agentlens.loaders.log import BAD_RECORD, Options
from agentlens.loaders.run import Run
from agentlens.tables.schema import INT, KEY, PIECE, TEXT

T = TypeVar("T")

BATCH_BYTES = 2**25
_ROWS_AT_ONCE = 5_000
_RUN_BYTES, _LISTED_BYTES, _PROBLEM_BYTES = 2_000, 500, 1_000  # Of one that waits as Python objects.
_WEIGH_EVERY = 13  # A sample is enough to notice long texts. This is no multiple of a usual count of agents or trials.
_BAD_VALUE = (*BAD_RECORD, pl.exceptions.PolarsError, pl.exceptions.PanicException)
_ORIGIN = {"format": TEXT, "source": TEXT, "_label": TEXT, PIECE: INT}
_pack = msgspec.msgpack.Encoder(enc_hook=str).encode


class Origin(NamedTuple):
    format: str
    source: str
    label: str | None
    piece: int


_Waiting = tuple[Run, int, Origin]  # With its key. A named tuple would cost a tenth of the time of a run with no steps.


class Batch:
    """Steps become columns a few at a time, while they are in the processor's cache. The rest waits for `flush`."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.problems: list[dict[str, Any]] = []
        self._start()

    def add(self, run: Run, key: int, origin: Origin) -> bool:
        """Whether the batch is now full."""
        self.recent.append((run, key, origin))
        self.recent_rows += len(run.steps) + len(run.scores) + 1
        if run.each:
            self.size += _LISTED_BYTES * run.count
        elif len(self.recent) % _WEIGH_EVERY == 1:
            self.recent_bytes += _weight(run) * _WEIGH_EVERY
        if self.recent_rows >= _ROWS_AT_ONCE or self.recent_bytes >= BATCH_BYTES:
            self._convert()
        return self.size >= BATCH_BYTES

    def report(self, source: str, line: int | None, reason: str, piece: int) -> bool:
        """Whether the batch is now full."""
        self.problems.append(_problem(source, line, reason, piece))
        self.size += _PROBLEM_BYTES + len(reason)
        return self.size >= BATCH_BYTES

    def flush(self) -> Iterator[Part]:
        self._convert()
        parts = list(self._sparing(self._part, self.converted))
        self._start()
        yield from parts
        if self.problems:
            problems, self.problems = self.problems, []
            yield Part.of(problems=problems)

    def _start(self) -> None:
        self.recent: list[_Waiting] = []
        self.converted: list[_Waiting] = []
        self.children: list[tuple[pl.DataFrame, pl.DataFrame]] = []
        self.recent_rows = self.recent_bytes = self.size = 0

    def _convert(self) -> None:
        made = list(self._sparing(self._children, self.recent))
        in_columns = sum(int(table.estimated_size()) for tables in made for table in tables)
        self.size += max(in_columns, self.recent_bytes) + _RUN_BYTES * len(self.recent)
        self.children += made
        self.recent, self.recent_rows, self.recent_bytes = [], 0, 0

    def _sparing(self, make: Callable[[list[_Waiting]], T], waiting: list[_Waiting]) -> Iterator[T]:
        """Halving finds the run with a value that fits no column, so that it alone is lost."""
        try:
            yield from [make(waiting)] if waiting else []
        except AgentlensError:
            raise
        except _BAD_VALUE as error:
            if len(waiting) == 1:
                run, _, origin = waiting[0]
                self.report(origin.source, run.line, f"a value cannot be stored: {error}", origin.piece)
            else:
                yield from self._sparing(make, waiting[: len(waiting) // 2])
                yield from self._sparing(make, waiting[len(waiting) // 2 :])

    def _children(self, waiting: list[_Waiting]) -> tuple[pl.DataFrame, pl.DataFrame]:
        runs, keys, _ = zip(*waiting, strict=True)
        steps, scores = children(runs, keys)
        for run in runs:
            run.steps = run.scores = []
        self.converted += waiting
        return steps, scores

    def _part(self, waiting: list[_Waiting]) -> Part:
        runs, keys, origins = zip(*waiting, strict=True)
        problems = []

        def report(reason: str, row: int) -> None:
            problems.append(_problem(origins[row].source, runs[row].line, reason, origins[row].piece))

        steps, scores = (pl.concat(own, how="diagonal", rechunk=True) for own in zip(*self.children, strict=True))
        if len(waiting) < len(self.converted):
            steps, scores = (rows.filter(pl.col(KEY).is_in(keys)) for rows in (steps, scores))
        numbers: dict[Origin, int] = {}
        files = [numbers.setdefault(origin, len(numbers)) for origin in origins]
        part = build(runs, keys, files, steps, scores, self.options, report)
        where = pl.DataFrame(list(numbers), _ORIGIN, orient="row")[files]
        rows = one_each(pl.DataFrame(part.runs.to_dict() | where.to_dict()), runs)
        self.problems += problems
        return replace(part, runs=rows)


def table_parts(table: Blocks, options: Options, key: int, origin: Origin) -> Iterator[Part]:
    """A table with one row a run. A column `_line` says where each row stood in its file."""
    where = [pl.lit(value, kind).alias(name) for (name, kind), value in zip(_ORIGIN.items(), origin, strict=True)]
    for rows, problems in table.settled(partial(_tidied, options=options, origin=origin)):
        keys = (pl.int_range(pl.len(), dtype=INT) + key).alias(KEY)
        yield Part.of(Part.of(rows).runs.with_columns(keys, *where, TOTAL_TOKENS), problems)
        key += rows.height


def _tidied(
    frame: pl.DataFrame, rows_before: int, options: Options, origin: Origin
) -> tuple[pl.DataFrame, list[dict[str, Any]]]:
    problems: list[dict[str, Any]] = []
    lines = frame["_line"] if "_line" in frame.columns else range(rows_before + 1, rows_before + frame.height + 1)

    def report(reason: str, row: int) -> None:
        problems.append(_problem(origin.source, lines[row], reason, origin.piece))

    return tidy(frame.drop("_line", strict=False), options.columns, report, options.day_first), problems


def _weight(run: Run) -> int:
    try:
        return len(_pack(run))
    except BAD_RECORD:  # Making columns reports it.
        return 0


def _problem(source: str, line: int | None, reason: str, piece: int) -> dict[str, Any]:
    return {"source": source, "line": line, "reason": reason.encode(errors="replace").decode(), PIECE: piece}
