"""What a store has read, so that the next ingest reads only what is new."""

import os
from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
import polars as pl
from msgspec import Struct

from agentlens.loaders.log import Options, Unit
from agentlens.loaders.registry import registered
from agentlens.loaders.watching import first_state, state_of
from agentlens.tables.manifest import FORMAT
from agentlens.tables.paths import is_local
from agentlens.tables.store import Store
from agentlens.version import __version__

Name = tuple[str | None, str]  # A unit's label and its main file's full path.


class Range(Struct, array_like=True, gc=False):
    start: int
    digest: str | None
    key: int


class Entry(Struct, array_like=True, gc=False):
    label: str | None
    path: str
    stamp: str = ""  # Changes when the unit would read differently.
    ranges: list[Range] = []
    consulted: list[str] = []  # Other files and folders that its format looked at, from its folder.
    store: str = ""  # Where the store was when it read this.


def read_ledger(store: Store) -> dict[Name, Entry]:
    if "files" not in store.manifest.internal:
        return {}
    entries = msgspec.json.decode(store.read("files").item(), type=list[Entry])
    return {(entry.label, entry.path): entry for entry in entries}


def write_ledger(store: Store, entries: Iterable[Entry]) -> str:
    return store.write(pl.DataFrame({"entries": [msgspec.json.encode(list(entries))]}))


def full_paths(paths: Iterable[Path]) -> list[str]:
    """One spelling for each file. Links are resolved once a folder, which is far quicker than once a file."""

    @cache
    def real(folder: str) -> str:
        above, name = os.path.split(folder)
        if name in ("", ".", "..") or os.path.islink(folder):
            return os.path.join(os.path.realpath(folder), "")
        return real(above) + name + os.sep

    def full(path: Path) -> str:
        folder, name = os.path.split(str(path))
        return real(folder) + name if is_local(path) else str(path)

    return list(map(full, paths))


def reader_stamp(options: Options) -> str:
    """Changes with anything but the files that decides how they are read."""
    return sha256(f"{__version__} {FORMAT} {options}".encode() + _users_formats()).hexdigest()[:16]


def unit_stamp(unit: Unit, reader: str) -> str:
    return f"{reader} {unit.format} {unit.named} {[state_of(path) for path in unit.paths]}"


def consulted_stamp(states: Iterable[object]) -> str:
    return "".join(f" {state}" for state in states)


def is_current(entry: Entry | None, unit: Unit, stamp: str) -> bool:
    """Whether the unit, whose own stamp this is, would read as it did."""
    if entry is None:
        return False
    states = (first_state(_beside(unit.paths[0], name)) for name in entry.consulted)
    return entry.stamp == stamp + consulted_stamp(states)


def _beside(file: Any, name: str) -> Path:
    """What lies outside the file's folder has its full path, or its URL."""
    return file.with_segments(name) if "://" in name else file.parent / name


def _users_formats() -> bytes:
    if not registered():
        return b""
    import cloudpickle

    try:
        return cloudpickle.dumps(registered())
    except TypeError:  # There is no telling whether its code changed.
        return os.urandom(8)
