"""Pieces of work to parts. The same function runs inline, in local processes and on a cluster."""

import os
import zipfile
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path

import polars as pl
from zstandard import ZstdError

from agentlens.errors import AgentlensError
from agentlens.loaders.batch import Batch, Origin, table_parts
from agentlens.loaders.blocks import Blocks
from agentlens.loaders.builder import Part
from agentlens.loaders.log import BAD_RECORD, Log, Options
from agentlens.loaders.ranges import Piece, anchored
from agentlens.loaders.registry import Format, detect, format_named
from agentlens.loaders.run import Run
from agentlens.loaders.unknown import could_be_log, why_unknown
from agentlens.loaders.watching import States, watching

_BAD_TABLE = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_BAD_FILE = (*BAD_RECORD, *_BAD_TABLE, OSError, EOFError, zipfile.BadZipFile, zlib.error, ZstdError)


class WatchedLog(Log):
    """Notes a failure of the storage, after which the same bytes may read differently."""

    was_unavailable = False

    def problem(self, reason: str | BaseException, line: int | None = None) -> None:
        self.was_unavailable |= isinstance(reason, OSError) and reason.errno is not None
        super().problem(reason, line)


def parse(
    pieces: Iterable[Piece], options: Options, here: Path, consulted: dict[int, States | None] | None = None
) -> Generator[Part]:
    """Small files share a batch, because making columns has a fixed cost.

    `consulted` receives, by key, what else a piece looked at and how it stood then, or None to try the piece again.
    """
    batch = Batch(options)
    for piece in pieces:
        log = WatchedLog(anchored(piece.unit, here), options)
        with nullcontext(States()) if consulted is None else watching() as states:
            yield from _fill(batch, log, piece.key, str(piece.unit.paths[0]))
        prefix = "" if log.unit is piece.unit else os.path.join(here, "")
        for problem in log.problems:
            if batch.report(problem["source"].removeprefix(prefix), problem["line"], problem["reason"], piece.key):
                yield from batch.flush()
        if consulted is not None and (states or log.was_unavailable):
            folder = os.path.join(os.path.dirname(str(log.path)), "")
            beside = {path.removeprefix(folder): state for path, state in states.items()}
            consulted[piece.key] = None if log.was_unavailable else beside
    yield from batch.flush()


def parse_frame(frame: pl.DataFrame, name: str, label: str | None, options: Options) -> Iterator[Part]:
    """A frame is read like a table file. In no known format, it is still a plain table."""
    log, batch, key = Log.of_frame(frame, name, options), Batch(options), first_key(name)
    log.unit = replace(log.unit, label=label)
    yield from _fill(batch, log, key, name, fallback=format_named("table"))
    for problem in log.problems:
        batch.report(name, problem["line"], problem["reason"], key)
    yield from batch.flush()


def first_key(*names: object) -> int:
    """A key for a piece's first run that is the same on every machine."""
    return int.from_bytes(blake2b(repr(tuple(map(str, names))).encode(), digest_size=8).digest()) >> 2


def _fill(batch: Batch, log: Log, key: int, source: str, fallback: Format | None = None) -> Iterator[Part]:
    """Add what a file holds, up to the point where it cannot be read, and give the parts that this completes."""
    try:
        if not (format := detect(log) or fallback):
            if could_be_log(log):
                log.problem(why_unknown(log))
            return
        origin, made = Origin(format.name, source, log.unit.label, key), format.read(log)
        items: Iterable[Run | Blocks] = [made] if isinstance(made, Blocks) else made
        for item in items:
            if isinstance(item, Blocks):
                yield from batch.flush()
                yield from table_parts(item, log.options, key, origin)
                continue
            if batch.add(item, key, origin):
                yield from batch.flush()
            key += item.count
    except AgentlensError as error:
        if log.path.name in str(error):
            raise
        raise AgentlensError(f"{log.path.name}: {error}") from error
    except _BAD_FILE as error:
        log.problem(error)
