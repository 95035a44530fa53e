"""Members of a zip archive, including what `zipfile` cannot read: zstd, and an archive that was cut off."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

import zstandard
from msgspec import Struct

from agentlens.loaders.file import MAX_RECORD_BYTES
from agentlens.loaders.shelf import Shelf

_ZSTD = 93
# Signature, flags, method, packed size, size, and the lengths of the name and of the extra field.
_LOCAL_HEADER = struct.Struct("<4s2xHH8xLLHH")
# The same in the directory, without flags, and then the length of a comment and the member's offset.
_ENTRY = struct.Struct("<4s6xH8xLLHHH8xL")
_END, _END_64 = struct.Struct("<12xLL2x"), struct.Struct("<40xQQ20x")  # With the directory's size and offset.
_SIZES_FOLLOW, _IN_EXTRA = 8, 0xFFFFFFFF
_LONGEST_COMMENT = 2**16


class Member(Struct, gc=False):
    name: str
    method: int
    size: int
    packed_size: int
    offset: int


class Archive:
    """`zipfile` would hold the whole directory, which has an entry for every sample."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._zstd = file, zstandard.ZstdDecompressor()
        try:
            self._members, self.is_whole = _by_name(self._directory()), True
        except (zipfile.BadZipFile, struct.error):
            self._members, self.is_whole = _by_name(self._whole_members()), False

    def __contains__(self, name: str) -> bool:
        return self._members.get(name) is not None

    def __getitem__(self, name: str) -> Member:
        if member := self._members.get(name):
            return member
        raise KeyError(name)

    def listing(self) -> Iterator[Member]:
        """Every entry, also one that a later one of the same name replaces. Read no member in between."""
        return self._directory() if self.is_whole else self._whole_members()

    def read(self, name: str) -> bytes:
        member = self[name]
        if max(member.size, member.packed_size) > MAX_RECORD_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_RECORD_BYTES // 2**20:,} MiB")
        try:
            self._file.seek(member.offset)
            self._file.seek(sum(_LOCAL_HEADER.unpack(self._file.read(_LOCAL_HEADER.size))[-2:]), io.SEEK_CUR)
            packed = self._file.read(member.packed_size)
            # Unpacking stops at the stated size, so a member that lies about it cannot fill the memory.
            if member.method == _ZSTD:
                return self._zstd.stream_reader(packed, read_across_frames=True).read(member.size)
            if member.method == zipfile.ZIP_DEFLATED:
                return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, member.size + 1)
        except (zstandard.ZstdError, zlib.error, struct.error) as error:
            raise ValueError(f"damaged archive member: {error}") from error
        return packed

    def _directory(self) -> Iterator[Member]:
        file, (end, size, offset) = self._file, self._directory_place()
        if (ahead := end - size - offset) < 0:  # Offsets do not count the bytes that stand before the archive.
            raise zipfile.BadZipFile("the archive's directory is out of place")
        file.seek(end - size)
        while size > 0:
            signature, method, packed, unpacked, name, extra, comment, offset = _ENTRY.unpack(file.read(_ENTRY.size))
            if signature != b"PK\x01\x02":
                raise zipfile.BadZipFile("the archive's directory is damaged")
            rest, numbers = file.read(name + extra + comment), [unpacked, packed, offset]
            if _IN_EXTRA in numbers:
                numbers = _widened(numbers, rest[name : name + extra])
            yield Member(_name(rest[:name]), method, numbers[0], numbers[1], numbers[2] + ahead)
            size -= _ENTRY.size + len(rest)

    def _directory_place(self) -> tuple[int, ...]:
        """Where the directory ends, and its stated size and offset."""
        start = self._file.seek(max(0, self._file.seek(0, io.SEEK_END) - _LONGEST_COMMENT - _END.size - _END_64.size))
        tail = self._file.read()
        if (at := tail.rfind(b"PK\x05\x06")) < 0:
            raise zipfile.BadZipFile("the archive has no directory")
        if tail[:at][-_END_64.size :].startswith(b"PK\x06\x06"):
            return start + at - _END_64.size, *_END_64.unpack_from(tail, at - _END_64.size)
        return start + at, *_END.unpack_from(tail, at)

    def _whole_members(self) -> Iterator[Member]:
        """The directory comes last and is lost first, but each member starts with a header of its own."""
        file, offset = self._file, 0
        length = file.seek(0, io.SEEK_END)
        while offset + _LOCAL_HEADER.size <= length:
            file.seek(offset)
            signature, flags, method, packed, size, *lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
            name, extra = map(file.read, lengths)
            if packed == _IN_EXTRA and len(extra) >= 20:
                size, packed = struct.unpack_from("<4xQQ", extra)
            if signature != b"PK\x03\x04" or flags & _SIZES_FOLLOW or file.tell() + packed > length:
                return
            member, offset = Member(_name(name), method, size, packed, offset), file.tell() + packed
            yield member


def _name(encoded: bytes) -> str:
    """Names in another encoding than UTF-8 must stay distinct."""
    return encoded.decode(errors="backslashreplace")


def _by_name(members: Iterator[Member]) -> Shelf[Member]:
    """When a name repeats, the last one wins."""
    found = Shelf[Member]()
    for member in members:
        found.add(member.name, member, len(member.name))
    return found


def _widened(numbers: list[int], extra: bytes) -> list[int]:
    """Those too large for their fields stand in turn in the extra field of ZIP64, whose kind is 1."""
    while (heading := struct.unpack_from("<HH", extra))[0] != 1:
        extra = extra[4 + heading[1] :]
    wide = iter(struct.unpack_from(f"<4x{numbers.count(_IN_EXTRA)}Q", extra))
    return [next(wide) if number == _IN_EXTRA else number for number in numbers]
