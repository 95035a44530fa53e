"""A folder of Parquet files that never change, and a manifest that names those in use.

A file is written under `_internal` and moves to its table's folder after the commit, so other programs see only
current rows. Once replaced it moves back for a while, and our own readers look in both places.
"""

import io
import os
import re
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import IO, Any

import msgspec
import polars as pl
from polars.io.plugins import register_io_source

from agentlens.errors import AgentlensError
from agentlens.tables.manifest import MANIFEST, MEND, PART_NAME, Manifest, is_store, read_manifest
from agentlens.tables.paths import as_path, is_local, patiently, refreshed
from agentlens.tables.schema import STEPS, STEPS_INTERNAL
from agentlens.version import __version__

TABLES = ("runs", "steps", "scores", "problems")
INTERNAL, LOCK, DRAFT = "_internal", ".agentlens-lock", ".agentlens-draft"
KEEP_STEPS, KEEP_SEVERAL, KEEP_ONE = 7 * 24 * 3600, 24 * 3600, 600
_FILES_AT_ONCE = 8
_LITTER = (".DS_Store", "desktop.ini", "Thumbs.db", "lost+found", ".gitkeep")  # With these, a folder is still empty.
_SCAN = "agentlens store"


@dataclass(frozen=True)
class Store:
    """One generation of a store."""

    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "Store":
        return cls(folder.absolute(), read_manifest(folder))

    @classmethod
    @contextmanager
    def writing(cls, target: str | os.PathLike[str]) -> Iterator["Store"]:
        """Create the store if need be, and wait for other writers. What is not committed is removed afterwards."""
        folder = as_path(target).absolute()
        _refuse_others(folder)
        with ExitStack() as held:
            with _written_to(folder):
                folder.mkdir(parents=is_local(folder), exist_ok=True)  # A misspelt bucket is not to be made.
                if is_local(folder):
                    from filelock import FileLock

                    held.enter_context(FileLock(folder / LOCK))
            if not is_store(folder):
                _publish(folder, Manifest())
            store = cls.open(folder)
            (folder / INTERNAL).mkdir(exist_ok=True)
            held.callback(lambda: cls.open(folder).tidy())
            yield store

    @property
    def place(self) -> "Store":
        """Enough for a worker to read files by name and to write new ones."""
        return Store(self.folder, Manifest(generation=self.manifest.generation))

    def slices(self) -> list["Store"]:
        """For each file of runs, a store of just those."""
        tables, measured = self.manifest.tables, self.manifest.internal["measured"]
        steps = [[tables["steps"][place] for place in own.steps] for own in self.manifest.slices]
        files = zip(tables["runs"], tables["scores"], steps or [tables["steps"]], measured, strict=True)
        manifests = (
            Manifest(
                tables={"runs": [runs], "scores": [scores], "steps": steps, "problems": tables["problems"][:1]},
                internal={"measured": [values]},
                measured_with=self.manifest.measured_with,
            )
            for runs, scores, steps, values in files
        )
        return [Store(self.folder, manifest) for manifest in manifests]

    def read(self, table: str) -> pl.DataFrame:
        """A whole table, or an internal one."""
        names = (self.manifest.tables | self.manifest.internal)[table]
        return pl.concat((self.read_file(table, name) for name in names), how="diagonal_relaxed")

    def read_file(
        self, table: str, name: str, columns: list[str] | None = None, rows: int | None = None
    ) -> pl.DataFrame:
        return self._read(table, [name], lambda files: pl.read_parquet(files[0], columns=columns, n_rows=rows))

    def scan_steps(self, names: Sequence[str]) -> pl.LazyFrame:
        """The steps in these files. Each query finds the files anew, since a writer may have moved them."""
        if not names:
            return pl.LazyFrame(schema=STEPS | STEPS_INTERNAL)
        source = partial(self.place._steps, list(names))
        return register_io_source(source, schema=STEPS | STEPS_INTERNAL, is_pure=True, explain_name=_SCAN)

    def write(self, frame: pl.DataFrame) -> str:
        """Add a file, which counts once a manifest names it."""
        frame.write_parquet(data := io.BytesIO(), compression_level=1)
        checksum = sha256(data.getbuffer()).hexdigest()[:16]
        name = f"{self.manifest.generation + 1:06}-{checksum}{secrets.token_hex(4)}.parquet"
        _write_through(self.folder / INTERNAL / name, data.getbuffer())
        return name

    def reused(self, table: str, names: Sequence[str]) -> list[str]:
        """These files, but where the table has an equal one, that: replaced files take room for a while."""
        equal = {checksum_of(name): name for name in self.present(table)}
        return [equal.pop(checksum_of(name), name) for name in names]

    def present(self, table: str) -> set[str]:
        """The table's files that are where they belong."""
        held = (self.manifest.tables | self.manifest.internal).get(table, ())
        return _parts_in(self.folder / (table if table in TABLES else INTERNAL)).intersection(held)

    def commit(self, change: Manifest) -> "Store":
        before, now = self.manifest, time.time()
        if read_manifest(self.folder).generation != before.generation:  # Object storage has no locks.
            raise AgentlensError(f"Another writer changed the store {self.folder} meanwhile. Run this again.")
        used, files = _used(change), (before.internal | before.tables).items()
        replaced = {name: now + _grace(table, names) for table, names in files for name in names if name not in used}
        retired = {name: until for name, until in before.retired.items() if until > now} | replaced
        after = msgspec.structs.replace(change, release=__version__, generation=before.generation + 1, retired=retired)
        _publish(self.folder, after)
        return Store(self.folder, after)

    def tidy(self) -> None:
        """Put each file where the manifest wants it: out of the tables' folders first, so no row is there twice."""
        manifest, internal = self.manifest, self.folder / INTERNAL
        for table in TABLES:
            for name in _parts_in(self.folder / table) - set(manifest.tables.get(table, ())):
                _try(partial((self.folder / table / name).rename, internal / name))
        homes = {
            name: self.folder / table for table, names in manifest.tables.items() for name in names if table in TABLES
        }
        kept = _used(manifest) | {name for name, until in manifest.retired.items() if until > time.time()}
        for name in _parts_in(internal):
            if name in homes:
                homes[name].mkdir(exist_ok=True)
                _try(partial((internal / name).rename, homes[name] / name))
            # Without a lock, a file of the latest generations may be another writer's.
            elif name not in kept and (is_local(self.folder) or int(name.partition("-")[0]) < manifest.generation):
                _try((internal / name).unlink)

    def _steps(
        self, names: list[str], columns: list[str] | None, keep: pl.Expr | None, limit: int | None, _batch: int | None
    ) -> Iterator[pl.DataFrame]:
        def matching(files: list[IO[bytes]]) -> pl.DataFrame:
            rows = pl.scan_parquet(files) if is_local(self.folder) else _fetch(files, columns)
            # Polars means the limit to come before the filter.
            rows = rows.filter(condition) if limit is None else rows.head(limit)
            return rows.select(columns or pl.all()).collect()

        condition = True if keep is None else keep
        for start in range(0, len(names), _FILES_AT_ONCE):
            found = self._read("steps", names[start : start + _FILES_AT_ONCE], matching)
            yield found if limit is None else found.filter(condition)
            if limit is not None and (limit := limit - found.height) <= 0:
                return

    def _read(self, table: str, names: list[str], read: Callable[[list[IO[bytes]]], pl.DataFrame]) -> pl.DataFrame:
        """A writer may move a file between two looks, or in object storage while it is being read."""
        for _ in range(3):
            refreshed(self.folder)
            try:
                with ExitStack() as opened, suppress(FileNotFoundError):
                    return read([opened.enter_context(self._find(table, name)) for name in names])
            except pl.exceptions.ComputeError as error:
                raise AgentlensError(
                    f"The {table} of the store {self.folder} cannot be read: {error}. {MEND}"
                ) from error
        raise AgentlensError(
            f"The store {self.folder} no longer has {table} files that it needs. If it changed since you opened it, "
            f"load it again. Otherwise it is damaged. {MEND}"
        )

    def _find(self, table: str, name: str) -> IO[bytes]:
        # Reading ahead would fetch the columns that are not wanted.
        options: Any = {} if is_local(self.folder) else {"cache_type": "none"}
        with suppress(FileNotFoundError):
            return patiently(
                lambda: (self.folder / (table if table in TABLES else INTERNAL) / name).open("rb", **options)
            )
        return patiently(lambda: (self.folder / INTERNAL / name).open("rb", **options))


def is_stored(steps: pl.LazyFrame) -> bool:
    return _SCAN in steps.explain(optimized=False)


def _fetch(files: list[IO[bytes]], columns: list[str] | None) -> pl.LazyFrame:
    """Arrow asks a remote file for the wanted columns only, where Polars would download it all."""
    return pl.concat(pl.read_parquet(file, columns=columns, use_pyarrow=True) for file in files).lazy()


def _refuse_others(folder: Path) -> None:
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    if folder.is_file() or (MANIFEST not in names and names - {LOCK, DRAFT, *_LITTER}):
        raise AgentlensError(f"{folder} exists and is not a store, so it is left alone. Name a new or empty folder.")


def _used(manifest: Manifest) -> set[str]:
    return set(chain(*manifest.tables.values(), *manifest.internal.values()))


def _grace(table: str, names: Sequence[str]) -> float:
    """How long a replaced file stays for the sake of open traces."""
    if table.endswith("steps"):  # Each query reads them.
        return KEEP_STEPS
    if table in (*TABLES, "measured"):  # One file is read on opening, and several may wait for their first use.
        return KEEP_SEVERAL if len(names) > 1 else KEEP_ONE
    return 0


def checksum_of(name: str) -> str:
    return name.partition("-")[2][:16]


def _parts_in(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir() if re.fullmatch(PART_NAME, path.name)} if folder.is_dir() else set()


def _try(action: Callable[[], Any]) -> None:
    """Windows does not move a file that a reader has open. The next writer tries again."""
    with suppress(PermissionError, FileNotFoundError):
        action()


def _publish(folder: Path, manifest: Manifest) -> None:
    data = msgspec.json.format(msgspec.json.encode(manifest))
    if is_local(folder):
        _write_through(folder / DRAFT, data)
        with _written_to(folder):
            patiently(partial((folder / DRAFT).replace, folder / MANIFEST))
    else:
        _write_through(folder / MANIFEST, data)


def _write_through(path: Any, data: bytes | memoryview) -> None:
    with _written_to(path.parent):
        if is_local(path):
            with path.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        else:
            path.fs.pipe_file(path.path, bytes(data))  # An object appears whole or not at all.


@contextmanager
def _written_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AgentlensError(
            f"{folder} cannot be written: {error.strerror or error}. The store is as it was. It needs free space, and "
            "a place that exists and that you, and any workers, may write to."
        ) from error
