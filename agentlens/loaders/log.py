"""A log being read: its bytes, its records, and what went wrong."""

import codecs
import json
import os
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import polars as pl
from msgspec import DecodeError, Raw, ValidationError
from msgspec.json import Decoder

from agentlens.errors import AgentlensError, unknown
from agentlens.loaders.blocks import LINE, Blocks
from agentlens.loaders.decoding import Bytes, as_text, decode
from agentlens.loaders.file import HEAD_BYTES, TOO_LARGE, File
from agentlens.loaders.run import Run
from agentlens.loaders.salvage import closed, whole_values, without_misfits
from agentlens.loaders.shelf import Backlog
from agentlens.loaders.watching import watched

# What a malformed record raises in a format's code. It becomes a problem, and the rest loads.
BAD_RECORD = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)

_FIRST_RECORDS = 20
_NULL = Raw(b"null")
_decode_fields = Decoder(dict[str, Raw]).decode


@dataclass(frozen=True)
class Options:
    """The arguments of `load` that change how a file is read."""

    format: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    encoding: str = "utf-8"
    decimal: str | None = None
    day_first: bool | None = None

    def __post_init__(self) -> None:
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise unknown("encoding", self.encoding, ["utf-8", "utf-16", "gbk", "cp1252", "shift_jis"]) from None
        if self.decimal not in (None, ".", ","):
            raise unknown("decimal mark", self.decimal, ".,")


@dataclass(frozen=True)
class Unit:
    """A piece of work: a file, a group of related files (the main one first), or a range of lines."""

    paths: tuple[Path, ...]
    root: Path  # The folder that the user gave. No reference is followed out of it.
    label: str | None = None
    format: str | None = None  # Known when a format gathered the files.
    named: bool = False  # The user named this very file, so it is never passed over quietly.
    start: int = 0  # The first byte of a range of whole lines,
    end: int | None = None  # the byte after it,
    first_line: int = 1  # and its first line's number.


class Log(File):
    """What a format's `detect` and `read` are given."""

    def __init__(self, unit: Unit, options: Options, problems: Backlog[dict[str, Any]] | None = None) -> None:
        super().__init__(unit.paths[0], options.encoding)
        self.unit, self.options = unit, options
        self.problems = Backlog() if problems is None else problems
        self.record_size = 0  # Of the record that `each` or `decoded` gave last.
        self._refused: set[int] = set()
        self._place: tuple[int | None, str] = (None, "")  # The line and the part being read.

    @classmethod
    def of_frame(cls, frame: pl.DataFrame, name: str, options: Options) -> "Log":
        """A frame in memory, to be detected and read like a table file."""
        return cls(Unit((Path(name),), Path(name), named=True), options).holding(Blocks.of([frame]))

    def holding(self, blocks: Blocks | None = None, records: Sequence[Bytes] = ()) -> "Log":
        """Stand for a table or for JSON records that were found inside the file, in place of its bytes."""
        data = b"[" + b",".join(records) + b"]" if records else b""
        vars(self).update(head=data[:HEAD_BYTES], data=data, blocks=blocks, is_json=bool(records), is_lines=False)
        return self

    @property
    def companions(self) -> list["Log"]:
        """The other files of this unit."""
        return [self._other(path) for path in self.unit.paths[1:]]

    def beside(self, relative: str) -> "Log | None":
        """A file named from this one's folder, unless it is missing or outside the folder that was given."""
        if not self.reaches(relative):
            return None
        return self._other(path) if (path := watched(self._folder / relative)).is_file() else None

    def reaches(self, relative: str) -> bool:
        """Whether a path from this file's folder stays inside the folder that was given."""
        names = relative.split("/")
        is_downwards = all(names) and not ("\\" in relative or ":" in relative or ".." in names)
        places = (f"{self._folder}/{inner}" for inner in accumulate(names, "{}/{}".format))
        if is_downwards and not (self._is_folder_a_link or any(map(os.path.islink, places))):
            return True
        return (self._folder / relative).resolve().is_relative_to(self.unit.root.resolve())

    def document(self, kind: Any = Any) -> Any:
        """The whole file as one JSON value."""
        try:
            return self.decode(self.data, kind)
        except json.JSONDecodeError:
            if not (mended := closed(self.data)):
                raise
        self.data = mended
        self.problem("the file is cut off, so it holds only the runs before that point")
        return self.decode(mended, kind)

    def decode(self, data: Bytes, kind: Any = Any) -> Any:
        """JSON as `kind`. An optional field of another type is a problem, and the rest of the record counts."""
        try:
            return decode(data, kind)
        except ValidationError:
            return without_misfits(data, kind, lambda reason: self._problem_at(*self._place, reason))

    @cached_property
    def is_json(self) -> bool:
        opens = self.head.lstrip()[:1] in (b"{", b"[") and self.suffix not in (".csv", ".tsv", ".toml", ".md")
        # A program's captured output may start with a line or two of chatter.
        opens |= self.suffix in (".txt", ".log", ".out") and any(map(_is_whole, self.head.splitlines()[:3]))
        is_binary = b"\0" in self.head[:20]  # A database may start with any byte.
        return (opens and not is_binary) or self.suffix in (".jsonl", ".ndjson")

    @cached_property
    def is_lines(self) -> bool:
        """Whether this is JSON Lines: a whole object stands at the very start of one of the first lines."""
        if self.unit.start or not self.is_json:
            return self.is_json
        if self.suffix == ".json" and self.head.startswith((b"{\n", b"[")):
            return False
        if self.head.startswith(b'{"') and self.head.find(b"\n") in (-1, len(self.head) - 1):
            return True
        lines = [line.rstrip() for line in self.head.split(b"\n", _FIRST_RECORDS)[:_FIRST_RECORDS] if line.strip()]
        if self.suffix in (".jsonl", ".ndjson") and not (lines and lines[0] in (b"{", b"[")):
            return len(lines) != 1 or not lines[0].startswith(b"[") or len(list(islice(self.lines(), 2))) > 1
        if not lines or lines[0].startswith(b"[") or len(lines[0]) == 1:
            return False
        return len(lines) == 1 or any(map(_is_whole, lines))

    @cached_property
    def first(self) -> dict[str, Raw]:
        """The fields of the first readable record, undecoded. Empty when the file is not JSON objects."""
        return self._object or next(self._objects(), {})

    def look_further(self) -> bool:
        """Add the next records' fields to `first`, which may be a header or a crash. Whether any was new."""
        before = self.first
        filled = [{k: v for k, v in record.items() if v != _NULL} for record in self._objects()] if before else []
        self.first = before | dict(ChainMap(*filled))
        return self.first != before

    @property
    def fields(self) -> list[str]:
        """A table's headers, or the first record's fields."""
        return list(self.first) if self.blocks is None else [name for name in self.blocks.columns if name != LINE]

    def has(self, *keys: str) -> bool:
        """Whether the first record has all these fields."""
        return keys[0] in self.first and all(map(self.first.__contains__, keys))

    def holds(self, key: str, inner: str) -> bool:
        """Whether a field of the first record is an object that has this field."""
        return inner in (self.peek(key, dict[str, Raw]) or ())

    def peek(self, key: str, kind: Any = Any) -> Any:
        """One field of the first record, or None when it is missing or of another type."""
        try:
            return decode(self.first[key], kind)
        except BAD_RECORD:
            return None

    def records(self) -> Iterator[tuple[int, Bytes]]:
        """Each line of JSON Lines, each item of an array, each row of a table, or the one document, from 1."""
        if not self.is_json and self.blocks is not None:
            return ((line, str(as_text(row)).encode()) for line, row in self.blocks.rows())
        return self._lines(self.unit) if self.is_lines else enumerate(self._items, 1)

    def each(self, read: Callable[[Any], Run | Iterable[Run] | None], kind: Any = Any) -> Iterator[Run]:
        """Decode each record as `kind` and translate it. One that fails becomes a problem."""
        for line, record in self.records():
            self._place, self.record_size = (line, ""), len(record)
            try:
                made = read(self.decode(record, kind))
                runs = [made] if isinstance(made, Run) else list(made or ())
            except AgentlensError:
                raise
            except BAD_RECORD as error:
                self.problem(error, line)
                continue
            for run in runs:
                run.line = line
                yield run

    def decoded(self, kind: Any = Any) -> Iterator[tuple[int, Any]]:
        """Each record as `kind`, for formats whose runs span records. One that fails becomes a problem."""
        for line, record in self.records():
            self._place, self.record_size = (line, ""), len(record)
            try:
                value = self.decode(record, kind)
            except BAD_RECORD as error:
                self.problem(error, line)
            else:
                yield line, value

    @contextmanager
    def guard(self, line: int | None = None, part: str = "") -> Iterator[None]:
        """Turn a failure to read one part of the file into a problem."""
        self._place = line, part
        try:
            yield
        except AgentlensError:
            raise
        except BAD_RECORD as error:
            self._problem_at(line, part, _describe(error))

    def problem(self, reason: str | BaseException, line: int | None = None) -> None:
        reason = reason if isinstance(reason, str) else _describe(reason)
        self.problems.append({"source": str(self.path), "line": line, "reason": reason}, len(reason))

    @cached_property
    def table(self) -> pl.DataFrame | None:
        """All the blocks in memory. For side files only: a log may be of any size."""
        return None if self.blocks is None else self.blocks.whole()

    @cached_property
    def blocks(self) -> Blocks | None:
        """The cells of a CSV, Parquet or other table file, under the file's own headers."""
        from agentlens.loaders.cells import read_cells

        return None if self.is_json else read_cells(self)

    @cached_property
    def _folder(self) -> Path:
        return self.path.parent

    @cached_property
    def _is_folder_a_link(self) -> bool:
        return os.path.islink(str(self._folder))  # As text, since it may be a URL.

    @cached_property
    def _object(self) -> dict[str, Raw] | None:
        """The fields of a file that is one sound JSON object."""
        with suppress(DecodeError, UnicodeDecodeError):
            return _decode_fields(self.data) if self.is_json and not self.is_lines else None
        return None

    @cached_property
    def _items(self) -> list[Bytes]:
        if self._object is not None:
            return [self.data]
        is_array = self.head.lstrip().startswith(b"[")
        try:
            return self.document(list[Raw]) if is_array else [self.document(Raw)]
        except json.JSONDecodeError:
            return list(whole_values(self.data.decode(errors="replace")))

    def _objects(self) -> Iterator[dict[str, Raw]]:
        records = () if not self.is_json else self.lines() if self.is_lines else self.records()
        for _, record in islice(records, _FIRST_RECORDS):
            try:
                yield decode(record or b"", dict[str, Raw])
            except BAD_RECORD:
                continue

    def _lines(self, unit: Unit) -> Iterator[tuple[int, bytes]]:
        for number, line in self.lines(unit.start, unit.end, unit.first_line):
            if line is not None:
                yield number, line
            elif number not in self._refused:  # Detection may have passed this way already.
                self._refused.add(number)
                self.problem(TOO_LARGE, number)

    def _problem_at(self, line: int | None, part: str, reason: str) -> None:
        self.problem(f"{part}: {reason}" if part else reason, line)

    def _other(self, path: Path) -> "Log":
        return Log(Unit((path,), self.unit.root), self.options, self.problems)


def _is_whole(line: bytes) -> bool:
    return line.startswith(b"{") and line.endswith(b"}")


def _describe(error: BaseException) -> str:
    if isinstance(error, RecursionError):
        return "nested deeper than the limit of Python, which is 900 levels or more"
    return f"missing field {error}" if isinstance(error, KeyError) else str(error) or type(error).__name__
