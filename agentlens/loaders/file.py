"""A file's bytes, decompressed and within limits."""

import codecs
import gzip
import io
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, cast

from agentlens.tables.paths import is_local

MAX_RECORD_BYTES = 2**30
MAX_EXPANSION = 500  # Of a compressed file, once it has passed the size of the largest record.
HEAD_BYTES = 2**16
COMPRESSED = (".gz", ".zst")
TOO_LARGE = f"a record is larger than the limit of {MAX_RECORD_BYTES // 2**20:,} MiB"


def buffered(path: Path, size: int) -> IO[bytes]:
    """A file of object storage takes no `buffering`, and its own `readline` takes no limit."""
    return path.open("rb", buffering=size) if is_local(path) else io.BufferedReader(cast(Any, path.open("rb")), size)


class _Recoded(io.RawIOBase):
    def __init__(self, text: IO[str]) -> None:
        self._text, self._rest = text, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        ready, room = self._rest or self._text.read(HEAD_BYTES).encode(), len(buffer)
        data, self._rest = ready[:room], ready[room:]
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._text.close()
        super().close()


def as_utf8(file: IO[bytes], encoding: str) -> IO[bytes]:
    return io.BufferedReader(_Recoded(io.TextIOWrapper(file, encoding, newline="")), HEAD_BYTES)


class File:
    """`name` and `suffix` are without `.gz` or `.zst`. A small file is read once, however often it is opened."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self._encoding = path, encoding
        stem, suffix = os.path.splitext(path.name)
        self.packing = suffix.lower() if suffix.lower() in COMPRESSED else None
        self.name = stem if self.packing else path.name
        self.suffix = (os.path.splitext(stem)[1] if self.packing else suffix).lower()
        self._whole: bytes | None = None

    def open(self) -> IO[bytes]:
        if self._whole is not None:
            return io.BytesIO(self._whole)
        if self._is_wide_json():
            return as_utf8(self._unpacked(), self._encoding)
        return self._unpacked()

    def _unpacked(self) -> IO[bytes]:
        if self.packing == ".gz":
            return cast(IO[bytes], gzip.open(self.path if is_local(self.path) else self.path.open("rb")))
        if self.packing == ".zst":
            import zstandard

            reader = zstandard.ZstdDecompressor().stream_reader(self.path.open("rb"), read_across_frames=True)
            return io.BufferedReader(cast(Any, reader))
        return buffered(self.path, HEAD_BYTES)

    @cached_property
    def head(self) -> bytes:
        start = b""
        with self.open() as file, suppress(EOFError):  # A cut-off archive is reported when it is read.
            while len(start) < HEAD_BYTES and (more := getattr(file, "read1", file.read)(HEAD_BYTES - len(start))):
                start += more
            self._whole = start if len(start) < HEAD_BYTES else None
        return start.removeprefix(codecs.BOM_UTF8)

    @cached_property
    def data(self) -> bytes:
        """The whole file."""
        if self._whole is not None:
            return self.head
        if not self.packing and self.path.stat().st_size > MAX_RECORD_BYTES:
            raise ValueError(TOO_LARGE)
        with self.open() as file:
            data = file.read(MAX_RECORD_BYTES + 1 if self.packing else -1)
        if len(data) > MAX_RECORD_BYTES:
            raise ValueError(TOO_LARGE)
        return data.removeprefix(codecs.BOM_UTF8)

    def lines(self, start: int = 0, end: int | None = None, number: int = 1) -> Iterator[tuple[int, bytes | None]]:
        """The numbered lines that start in a range of bytes, without blank ones. One past the limit is None."""
        most = self._most_bytes if self.packing else math.inf
        with self.open() as file:
            if position := start:
                file.seek(start)
            while (end is None or position < end) and (line := file.readline(MAX_RECORD_BYTES + 1)):
                size = len(line)
                if size > MAX_RECORD_BYTES:
                    yield number, None
                    while line and not line.endswith(b"\n") and position + size <= most:
                        size += len(line := file.readline(HEAD_BYTES))
                elif not line.isspace():
                    yield number, line if position else line.removeprefix(codecs.BOM_UTF8)
                position, number = position + size, number + 1
                if position > most:
                    self.check_unpacked(position)

    def check_unpacked(self, size: int) -> None:
        if self.packing and size > self._most_bytes:
            raise ValueError(f"it unpacks to more than the limit of {MAX_EXPANSION:,} times its size")

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """A local path to the unpacked bytes, for a library that reads them in its own order."""
        if is_local(self.path) and not self.packing:
            yield self.path
            return
        with TemporaryDirectory() as folder:
            with self.open() as file, Path(folder, "log").open("wb") as copy:
                while copy.write(file.read(2**20)):
                    self.check_unpacked(copy.tell())
            yield Path(folder, "log")

    @cached_property
    def _most_bytes(self) -> int:
        return max(MAX_RECORD_BYTES, self.path.stat().st_size * MAX_EXPANSION)

    def _is_wide_json(self) -> bool:
        """JSON is UTF-8 whatever the tables beside it are, unless it is UTF-16 or UTF-32."""
        is_json = self._encoding != "utf-8" and self.suffix in (".json", ".jsonl")
        return is_json and codecs.lookup(self._encoding).name.startswith(("utf-16", "utf-32"))
