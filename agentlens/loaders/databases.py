"""The tables of a SQLite or DuckDB file, which is opened for reading only."""

from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from msgspec.msgpack import encode

from agentlens.loaders.blocks import ROWS_AT_ONCE, Blocks, arrow_frames, joined, rows_in_a_block
from agentlens.loaders.frames import frame_of
from agentlens.loaders.log import Log

_DUCKDB: dict[str, Any] = {"enable_external_access": False, "threads": 1, "temp_directory": ""}
_FEWEST_ROWS = 256  # Of a query. DuckDB unpacks 2,048 compressed cells for each, however few it needs.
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
                rows = map(dict, database.execute(f"select * from {_quoted(name)}"))
                # SQLite gives types to cells and not to columns.
                yield name, Blocks.alike(map(frame_of, joined(rows, lambda row: len(encode(row)))))
        except sqlite3.Error as error:
            raise ValueError(f"the database cannot be read: {error}") from error


def _duckdb(log: Log) -> Iterator[tuple[str, Blocks]]:
    import duckdb

    try:
        with log.on_disk() as path, duckdb.connect(path, True, _DUCKDB) as database:
            database.execute("set TimeZone = 'UTC'")
            for schema, name in database.sql(
                "select schema_name, table_name from duckdb_tables() order by all"
            ).fetchall():
                table = f"{_quoted(schema)}.{_quoted(name)}"
                columns = _in_seconds(database.sql(f"from {table} limit 0")).to_arrow_table().schema
                yield name, Blocks.of(arrow_frames(_batches(database, table, columns.names), columns))
    except duckdb.Error as error:
        raise ValueError(f"the database cannot be read: {error}") from error


def _batches(database: Any, table: str, names: list[str]) -> Iterator[Any]:
    """A range of rows at a time, as long as the one before allows. One query would hold thousands, however long."""
    table += f" t({', '.join(f'c{at}' for at in range(len(names)))})"  # A column called `rowid` would hide DuckDB's.
    [(end,)] = database.sql(f"select coalesce(max(rowid) + 1, 0) from {table}").fetchall()
    start, rows = 0, _FEWEST_ROWS
    while start < end:
        query, size = database.sql(f"from {table} where rowid >= {start} and rowid < {start + rows}"), 0
        for batch in _in_seconds(query).to_arrow_reader(min(rows // 16, ROWS_AT_ONCE)):
            size += batch.nbytes
            yield batch.rename_columns(names)
        _empty_cache(database)
        start, rows = start + rows, max(_FEWEST_ROWS, min(rows_in_a_block(rows, size), 4 * rows))


def _in_seconds(query: Any) -> Any:
    """Polars has no type for an interval."""
    columns = zip(map(_quoted, query.columns), query.types, strict=True)
    seconds = [f"epoch({name}) as {name}" for name, kind in columns if str(kind) == "INTERVAL"]
    return query.project(f"* replace ({', '.join(seconds)})") if seconds else query


def _empty_cache(database: Any) -> None:
    """DuckDB would keep the whole file. A low limit empties its cache, but would refuse long cells if it stayed."""
    import duckdb

    with suppress(duckdb.OutOfMemoryException):
        database.execute("set memory_limit = '32MB'")
    database.execute("set memory_limit = '1TB'")


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
