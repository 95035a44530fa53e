"""The tables of a SQLite or DuckDB file, which is opened for reading only."""

from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain
from typing import Any

import polars as pl
from msgspec.msgpack import encode

from agentlens.loaders.blocks import ROWS_AT_ONCE, Blocks, arrow_frames, joined
from agentlens.loaders.frames import frame_of
from agentlens.loaders.log import Log

_DUCKDB: dict[str, Any] = {"enable_external_access": False, "threads": 1, "temp_directory": ""}
_SQLITE = b"SQLite format 3\0"


def is_database(log: Log) -> bool:
    return log.head.startswith(_SQLITE) or log.head[8:12] == b"DUCK"


def tables_in(log: Log) -> Iterator[tuple[str, Blocks]]:
    return _sqlite(log) if log.head.startswith(_SQLITE) else _duckdb(log)


def _sqlite(log: Log) -> Iterator[tuple[str, Blocks]]:
    """Stored tables only: a view or a virtual table is code."""
    import sqlite3

    listing = "select name from sqlite_master where type = 'table' and rootpage > 0 order by name"
    with log.on_disk() as path, closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        database.row_factory = sqlite3.Row
        try:
            for (name,) in database.execute(listing).fetchall():
                yield name, _alike(Blocks.of(_frames(database.execute(f"select * from {_quoted(name)}"))))
        except sqlite3.Error as error:
            raise ValueError(f"the database cannot be read: {error}") from error


def _frames(cursor: Any) -> Iterator[pl.DataFrame]:
    batches = iter(lambda: list(map(dict, cursor.fetchmany(ROWS_AT_ONCE))), [])
    return (frame_of(list(chain(*block))) for block in joined(batches, lambda rows: len(encode(rows))))


def _alike(blocks: Blocks) -> Blocks:
    """SQLite gives types to cells and not to columns, so a block's may not be those of the whole table."""
    empty = [block.clear() for block in blocks]
    schema = pl.concat(empty, how="vertical_relaxed").schema
    return blocks if all(block.schema == schema for block in empty) else Blocks.of(b.cast(schema) for b in blocks)


def _duckdb(log: Log) -> Iterator[tuple[str, Blocks]]:
    import duckdb

    try:
        with log.on_disk() as path, duckdb.connect(path, True, _DUCKDB) as database:
            database.execute("set TimeZone = 'UTC'")
            for schema, name in database.sql(
                "select schema_name, table_name from duckdb_tables() order by all"
            ).fetchall():
                batches = database.sql(f"from {_quoted(schema)}.{_quoted(name)}").to_arrow_reader(ROWS_AT_ONCE)
                yield name, Blocks.of(_uncached(arrow_frames(batches, batches.schema), database.cursor()))
    except duckdb.Error as error:
        raise ValueError(f"the database cannot be read: {error}") from error


def _uncached(frames: Iterator[pl.DataFrame], settings: Any) -> Iterator[pl.DataFrame]:
    """DuckDB would keep the whole file. A low limit empties its cache, but would refuse long cells if it stayed."""
    import duckdb

    for frame in frames:
        with suppress(duckdb.OutOfMemoryException):
            settings.execute("set memory_limit = '32MB'")
        settings.execute("set memory_limit = '1TB'")
        yield frame


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
