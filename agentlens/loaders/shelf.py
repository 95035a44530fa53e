"""What must wait for the end of a file: in memory while it is little, and then in temporary files."""

import io
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import reduce
from itertools import islice
from operator import iadd
from typing import Any, Generic, TypeVar

from agentlens.errors import AgentlensError

T = TypeVar("T")

HELD_BYTES = 2**25
_PAGE_BYTES = 2**16  # Of a backlog, read back at once.
_OBJECT_BYTES = 300  # What even the shortest record costs as Python objects.
_may_use_disk = ContextVar("may_use_disk", default=True)


class NoRoomError(AgentlensError):
    """It stops the load. As a problem of one record, a full disk would lose runs."""


def latest(_: T, later: T) -> T:
    return later


@contextmanager
def in_memory() -> Iterator[None]:
    """Nothing goes to disk within this, for a caller that keeps all that is read anyway."""
    token = _may_use_disk.set(False)
    try:
        yield
    finally:
        _may_use_disk.reset(token)


class Shelf(Generic[T]):
    """Values by key. A value may come in parts, in any order, and `join` puts an earlier and a later one together."""

    def __init__(self, join: Callable[[T, T], T] = latest) -> None:
        self.held: dict[Any, T] = {}  # The parts that are in memory. They may be changed until the next `make_room`.
        self._join, self._size = join, 0
        self._disk: _Disk | None = None

    def make_room(self, size: int) -> None:
        """Call this before holding what was read from so many bytes."""
        if self._size > HELD_BYTES and _may_use_disk.get():
            self._disk = self._disk or _Disk()
            self._put_away(self._disk)
        self._size += size + _OBJECT_BYTES

    def add(self, key: Any, part: T, size: int = 0) -> None:
        self.make_room(size)
        self.held[key] = self._join(self.held[key], part) if key in self.held else part

    def get(self, key: Any) -> T | None:
        if self._disk is None:
            return self.held.get(key)
        parts = self._disk.parts_of(key) + ([self.held[key]] if key in self.held else [])
        return reduce(self._join, parts) if parts else None

    def items(self, by_key: bool = False) -> Iterator[tuple[Any, T]]:
        """Each whole value, in the order in which the keys first came, or in that of keys that are whole numbers."""
        if self._disk is None:
            return iter(sorted(self.held.items()) if by_key else self.held.items())
        self._put_away(self._disk)
        return (
            (key, reduce(self._join, parts))
            for key, parts in self._disk.groups("cast(key as integer)" if by_key else "min(place)")
        )

    def _put_away(self, disk: "_Disk") -> None:
        disk.write(self.held)
        self.held, self._size = {}, 0


def shelf_of_lists() -> Shelf[list[Any]]:
    return Shelf(iadd)


class Backlog(Generic[T]):
    """A list that only grows, and is read in order."""

    def __init__(self) -> None:
        self._pages, self._length, self._size = shelf_of_lists(), 0, 0

    def append(self, item: T, size: int = 0) -> None:
        self._length, self._size = self._length + 1, self._size + size + _OBJECT_BYTES
        self._pages.add(self._size // _PAGE_BYTES, [item], size)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        return (item for _, page in self._pages.items() for item in page)

    def __getitem__(self, position: int) -> T:
        return next(islice(self, position, None))


def _spelt(key: Any) -> str:
    """The same text for keys that a dict takes for the same, such as 2 and 2.0."""
    if isinstance(key, tuple):
        return f"({','.join(map(_spelt, key))})"
    return repr(int(key) if isinstance(key, bool | float) and key % 1 == 0 else key)


class _Disk:
    """Pickles in one file and their places in a database. Both have no name, so not even a kill leaves them behind."""

    def __init__(self) -> None:
        import sqlite3

        self._failures = (OSError, sqlite3.OperationalError)
        self._too_deep: dict[int, tuple[Any, Any]] = {}  # By place.
        closing = ExitStack()
        weakref.finalize(self, closing.close)
        with self._explaining():
            raw = closing.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
            self._file = io.BufferedRandom(raw)
            self._index = sqlite3.connect("", check_same_thread=False)
            closing.callback(self._index.close)
            self._index.executescript("pragma temp_store = file; create table parts (place integer primary key, key)")

    def write(self, parts: dict[Any, Any]) -> None:
        with self._explaining(), self._index:
            self._index.executemany("insert into parts values (?, ?)", self._written(parts))

    def parts_of(self, key: Any) -> list[Any]:
        with self._explaining():
            self._index.execute("create index if not exists by_key on parts (key)")
            places = self._index.execute("select place from parts where key = ? order by place", [_spelt(key)])
            return [self._read(place)[1] for (place,) in places]

    def groups(self, order: str) -> Iterator[tuple[Any, list[Any]]]:
        with self._explaining():
            for (places,) in self._index.execute(
                f"select group_concat(place) from parts group by key order by {order}"
            ):
                pairs = list(map(self._read, sorted(map(int, places.split(",")))))
                yield pairs[0][0], [part for _, part in pairs]

    def _written(self, parts: dict[Any, Any]) -> Iterator[tuple[int, str]]:
        place = self._file.seek(0, io.SEEK_END)
        for pair in parts.items():
            try:
                data = pickle.dumps(pair, pickle.HIGHEST_PROTOCOL)
            except RecursionError:  # JSON may be nested twice as deep as a pickle.
                self._too_deep[place], data = pair, b" "
            yield place, _spelt(pair[0])
            place += self._file.write(data)

    def _read(self, place: int) -> tuple[Any, Any]:
        self._file.seek(place)
        return self._too_deep.get(place) or pickle.load(self._file)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except self._failures as error:
            raise NoRoomError(
                f"A log this large is sorted in temporary files, and they failed: {error}. "
                f"Make room in {tempfile.gettempdir()}, or set TMPDIR to another folder."
            ) from error
