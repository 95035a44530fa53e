"""What the user named, sorted into logs, frames and stores, and read into one set of tables."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from agentlens.errors import AgentlensError, unknown
from agentlens.loaders.builder import Part
from agentlens.loaders.discover import discover
from agentlens.loaders.log import Options, Unit
from agentlens.loaders.parse import first_key, parse_frame
from agentlens.tables.manifest import MANIFEST, is_store
from agentlens.tables.paths import as_path
from agentlens.tables.schema import KEY, TEXT
from agentlens.tables.store import INTERNAL, Store
from agentlens.traces.joining import as_polars
from agentlens.traces.ledger import Name, full_paths
from agentlens.traces.parts import combined
from agentlens.traces.reading import NO_LOGS, pieces_of, read, unassembled
from agentlens.traces.stored import open_store
from agentlens.traces.traces import Traces

T = TypeVar("T")


@dataclass(frozen=True)
class Logs:
    units: dict[Name, Unit]


@dataclass(frozen=True)
class Frame:
    label: str | None
    frame: pl.DataFrame
    number: int


@dataclass(frozen=True)
class Saved:
    label: str | None
    store: Store


Source = Logs | Frame | Saved
Given = tuple[str | None, Path | pl.DataFrame]  # With its label.


def flattened(source: Any, label: str | None = None) -> list[Given]:
    if isinstance(source, Mapping):
        return [given for name, inner in source.items() for given in flattened(inner, str(name))]
    if isinstance(source, list | tuple | Iterator):
        return [given for inner in source for given in flattened(inner, label)]
    return [(label, _path_or_frame(source))]


def find_sources(given: list[Given], options: Options, target: str | os.PathLike[str] | None) -> list[Source]:
    """In the order given, each file once. `target` is the store being written, which is no source."""
    found: list[Source] = []
    seen: set[Name] = set()

    def unseen(label: str | None, paths: list[Path], things: list[T]) -> dict[Name, T]:
        named = zip(((label, path) for path in full_paths(paths)), things, strict=True)
        new = {name: thing for name, thing in named if name not in seen}
        seen.update(new)
        return new

    for label, item in _pooled(given):
        if isinstance(item, pl.DataFrame):
            found.append(Frame(label, item, 1 + sum(isinstance(earlier, Frame) for earlier in found)))
            continue
        stores, units = _contents(item, label, options, target)
        found += [Saved(label, Store.open(folder)) for folder in unseen(label, stores, stores).values()]
        if not stores:
            earlier = found.pop() if found and isinstance(found[-1], Logs) else Logs({})
            assert isinstance(earlier, Logs)
            earlier.units.update(unseen(label, [unit.paths[0] for unit in units], units))
            found.append(earlier)
    return found


def parse_sources(sources: list[Source], options: Options, executor: Any) -> Traces:
    parts: list[Part] = []
    steps: list[pl.LazyFrame] = []
    notes: list[str] = []
    for source in sources:
        if isinstance(source, Saved):
            tables = _as_parsed(source)
            parts.append(Part(tables.run_rows, Part.of().steps, tables.score_rows, tables.problems))
            steps.append(tables.step_rows)
            notes += tables.notes
            continue
        if isinstance(source, Logs):
            part = combined(_parse_logs(list(source.units.values()), options, executor))
        else:
            name = f"frame {source.number}" if source.number > 1 else "frame"
            part = combined(list(parse_frame(source.frame, name, source.label, options)))
        parts.append(part)
        steps.append(part.steps.lazy())
    every = combined(parts)
    is_named = any(not isinstance(s, Logs) or any(unit.named for unit in s.units.values()) for s in sources)
    if not (is_named or every.runs.height or every.problems.height):
        raise AgentlensError(NO_LOGS)
    return unassembled(every, pl.concat(steps) if len(steps) > 1 else steps[0], tuple(dict.fromkeys(notes)))


def _pooled(given: list[Given]) -> Iterator[tuple[str | None, pl.DataFrame | Path | list[Path]]]:
    """Files that are listed one by one are discovered together, so that a sub-agent's file joins its run's."""
    for (label, is_file), group in groupby(given, lambda pair: (pair[0], _is_file(pair[1]))):
        members: list[Any] = [item for _, item in group]
        yield from [(label, members)] if is_file else ((label, member) for member in members)


def _is_file(item: Path | pl.DataFrame) -> bool:
    return not isinstance(item, pl.DataFrame) and item.is_file()


def _path_or_frame(item: Any) -> Path | pl.DataFrame:
    if hasattr(item, "collect_schema") or hasattr(item, "columns"):
        return as_polars(item)
    if isinstance(item, str | os.PathLike) or hasattr(item, "protocol"):
        return as_path(item)
    raise unknown("kind of source", type(item).__name__, ["path", "frame", "list", "dict"])


def _contents(
    path: Path | list[Path], label: str | None, options: Options, target: str | os.PathLike[str] | None
) -> tuple[list[Path], list[Unit]]:
    """The stores or the logs at a path. A store that lies among logs was most likely made from them."""
    if not isinstance(path, list) and is_store(path):
        return [path], []
    if not isinstance(path, list) and (path / INTERNAL).is_dir() and (path / "steps").is_dir():
        raise AgentlensError(f"{path} is a store that has lost its {MANIFEST}. Restore that file, or ingest anew.")
    units = discover(path, label, options)
    stores = [unit.paths[0].parent for unit in units if unit.paths[0].name == MANIFEST]
    if stores:
        inside = set(stores)
        units = [unit for unit in units if inside.isdisjoint(unit.paths[0].parents)]
    return ([], units) if units or target is not None else (stores, [])


def _parse_logs(units: list[Unit], options: Options, executor: Any) -> list[Part]:
    pieces = (piece for pieces in pieces_of(units, options, executor) for piece in pieces)
    keyed = (replace(p, key=first_key(p.unit.label, p.unit.paths[0], p.unit.start)) for p in pieces)
    return read(keyed, options, executor).parts


def _as_parsed(source: Saved) -> Traces:
    """Two stores can hold the same keys, so each one's are moved."""
    tables = open_store(source.store)
    key = pl.col(KEY).xor(first_key(source.label, source.store.folder))
    return replace(
        tables,
        run_rows=tables.run_rows.with_columns(key, _label=pl.lit(source.label, TEXT)),
        step_rows=tables.step_rows.with_columns(key),
        score_rows=tables.score_rows.with_columns(key),
    )
