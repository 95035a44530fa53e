"""The files of a folder that hold parts of one trace, as rotation and paging leave them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from operator import ior
from pathlib import Path

from agentlens.loaders.file import HEAD_BYTES
from agentlens.loaders.log import Log, Options, Unit
from agentlens.loaders.registry import Format, first_fit
from agentlens.loaders.shelf import Shelf
from agentlens.loaders.siblings import siblings

Link = frozenset[int]  # The numbers of the files that hold one id.

_TRACE_ID = re.compile(rb'race_?[iI][dD]" ?: ?"?([\w+/=-]+)')
_TRACE_RECORD = re.compile(rb'"id" ?: ?"([\w-]+)"')
_SDK_TRACE_RECORD = re.compile(rb'"id" ?: ?"(trace_[\w-]+)"')
_MARKS = (b"race_id", b"raceId", b"raceID", b'"trace"', b"dotted_order", b"feedback_source", b"bookmarked", b"htmlPath")
_CHUNK = 2**20


def gather(files: Sequence[Path]) -> Iterator[list[Path]]:
    """Every tracing format's `gather`. Only the few files that share an id are parsed, to learn their format."""
    for logs in siblings(files, _MARKS, _is_worth_searching):
        ids = _shared_ids(logs)
        for group in _linked(dict(ids)):
            formats = {path: found for path in group if (found := _format(Log(Unit((path,), path.parent), Options())))}
            for read in dict.fromkeys(format.read for format in formats.values()):
                # The first file names the format, and one of HTTP spans alone shows no convention.
                for parts in _linked({path: ids[path] for path, format in formats.items() if format.read is read}):
                    yield sorted(parts, key=lambda path: -formats[path].priority)


def _is_worth_searching(log: Log) -> bool:
    """Long JSON Lines show their format at less cost than their ids."""
    return len(log.head) < HEAD_BYTES or not log.is_lines or _format(log) is not None


def _format(log: Log) -> Format | None:
    with suppress(Exception):  # What is wrong with the file is reported when it is read.
        if (found := first_fit(log)) and found.gather is gather:
            return found
    return None


def _shared_ids(logs: Iterable[Log]) -> dict[Path, set[Link]]:
    """For each file, the sets of files with which it shares an id. Those are few, however many the ids are."""
    holders, paths = Shelf[set[int]](ior), list[Path]()
    for number, log in enumerate(logs):
        paths.append(log.path)
        for trace_id in _trace_ids(log):
            holders.add(trace_id, {number})
    links: dict[Path, set[Link]] = {path: set() for path in paths}
    for link in {frozenset(numbers) for _, numbers in holders.items() if len(numbers) > 1}:
        for number in link:
            links[paths[number]].add(link)
    return links


def _trace_ids(log: Log) -> Iterator[bytes]:
    """Found without parsing. An id too many only makes a group larger than it need be."""
    with suppress(Exception):
        if log.blocks is not None:
            name = next(name for name in log.fields if name.lower().replace("_", "").endswith("traceid"))
            yield from (str(value).encode() for block in log.blocks for value in block[name].drop_nulls().unique())
            return
        with log.open() as file:
            while chunk := file.read(_CHUNK) + file.readline(_CHUNK):
                # A file of trace records alone calls their ids `id`.
                found = set(_TRACE_ID.findall(chunk) or _TRACE_RECORD.findall(chunk))
                if b'"trace"' in chunk:  # The OpenAI Agents SDK writes one among other traces' spans, before its own.
                    found.update(_SDK_TRACE_RECORD.findall(chunk))
                yield from found - {b"null"}


def _linked(ids: dict[Path, set[Link]]) -> Iterator[list[Path]]:
    """The groups of several files that shared ids hold together."""
    holders = defaultdict(list)
    for path, held in ids.items():
        for link in held:
            holders[link].append(path)
    while ids:
        path, held = ids.popitem()
        group, waiting = [path], list(held)
        while waiting:
            for other in holders.pop(waiting.pop(), ()):
                if other in ids:
                    group.append(other)
                    waiting += ids.pop(other)
        if len(group) > 1:
            yield sorted(group)
