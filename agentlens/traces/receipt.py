"""Proof that a store is up to date, which costs one look at each file and opens none.

It only saves time: without a receipt that fits, ingest finds out from its ledger.
"""

import marshal
import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.msgpack import decode, encode

from agentlens.loaders.discover import matches, walk
from agentlens.loaders.watching import States, state_of
from agentlens.tables.manifest import MANIFEST
from agentlens.tables.paths import is_local
from agentlens.tables.store import INTERNAL, Store

_NAME = "receipt"


class _Receipt(Struct):
    tables: dict[str, list[str]]  # Those of the store when it was written.
    survey: bytes
    watched: dict[str, tuple[int, int, int] | None]
    until: float  # When a replaced file is next due for removal.


def survey(sources: Sequence[tuple[str | None, Any]], folder: Path, settings: str) -> bytes | None:
    """A digest of the settings and of every file's name and state. None unless the logs and the store are local."""
    if not all(isinstance(path, Path) and is_local(path) for _, path in [*sources, (None, folder)]):
        return None
    listed = [(label, str(path), os.path.realpath(path), list(_states(path))) for label, path in sources]
    # Version 2 writes equal values alike, and takes a fraction of the time of `repr`.
    return sha256(marshal.dumps((str(Path.cwd()), settings, listed), 2)).digest()


def up_to_date(folder: Path, surveyed: bytes) -> Store | None:
    with suppress(OSError, msgspec.DecodeError):
        receipt = decode((folder / INTERNAL / _NAME).read_bytes(), type=_Receipt)
        store = Store.open(folder)
        if (
            (receipt.survey, receipt.tables) == (surveyed, store.manifest.tables)
            and time.time() < receipt.until
            and all(state_of(path) == state for path, state in receipt.watched.items())
            and all(set(os.listdir(folder / table)) == set(names) for table, names in receipt.tables.items())
        ):
            return store
    return None


def write_receipt(store: Store, surveyed: bytes, watched: States) -> None:
    until = min((due for due in store.manifest.retired.values() if due > time.time()), default=math.inf)
    with suppress(OSError, UnicodeEncodeError):
        (store.folder / INTERNAL / _NAME).write_bytes(encode(_Receipt(store.manifest.tables, surveyed, watched, until)))


def _states(path: Path) -> Iterator[tuple[str, Any]]:
    for match in matches(path)[1]:
        if match.is_dir():
            # The store itself may lie among the logs.
            yield from ((entry.path, state_of(entry)) for _, entry in walk(match) if entry.name != MANIFEST)
        else:
            yield str(match), state_of(match)
