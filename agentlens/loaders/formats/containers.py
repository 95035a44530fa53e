"""Files that hold logs inside: a workbook's sheets, a database's tables, or a JSON object around the records."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from agentlens.loaders import registry
from agentlens.loaders.blocks import Blocks
from agentlens.loaders.cells import sheets
from agentlens.loaders.columns import our_names
from agentlens.loaders.databases import is_database, tables_in
from agentlens.loaders.file import MAX_RECORD_BYTES
from agentlens.loaders.log import Log
from agentlens.loaders.run import Run
from agentlens.loaders.wrappers import records_inside


def detect(log: Log) -> bool:
    if not log.is_json:
        return is_database(log) or log.suffix in (".xlsx", ".xlsm")
    return any(registry.first_fit(inner, but=FORMAT) for _, inner in _contents(log))


def read(log: Log) -> Iterator[Run | Blocks]:
    tables: dict[str, Blocks] = {}
    found = False
    for name, inner in _contents(log):
        if format := registry.first_fit(inner, but=FORMAT):
            found, made = True, format.read(inner)
            if isinstance(made, Blocks):
                tables[name] = made
            else:
                yield from made
    if tables:
        yield _stacked(tables, log)
    elif not found and log.unit.named:
        log.problem("no sheet or table in it is a log. Map its columns with columns=")


def _contents(log: Log) -> Iterator[tuple[str, Log]]:
    def inner() -> Log:
        return Log(replace(log.unit, named=False), log.options, log.problems)

    if not log.is_json:
        tables = tables_in(log) if is_database(log) else _workbook(log)
        yield from ((name, inner().holding(table)) for name, table in tables)
    elif records := records_inside(log):
        yield "", inner().holding(records=records)


def _stacked(tables: dict[str, Blocks], log: Log) -> Blocks:
    if len(tables) == 1:
        return next(iter(tables.values()))
    return Blocks.alike(_with_agent(block, name, log) for name, table in tables.items() for block in table)


def _with_agent(table: pl.DataFrame, name: str, log: Log) -> pl.DataFrame:
    """Sheets that name no agent are an agent each."""
    names = our_names(table.columns, log.options.columns)
    is_named = {"agent", "model"} & set(names.values())
    return table.rename(names).with_columns([] if is_named else pl.lit(name).alias("agent"))


def _workbook(log: Log) -> Iterator[tuple[str, Blocks]]:
    with log.open() as file:
        if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_RECORD_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_RECORD_BYTES // 2**20:,} MiB")
    return sheets(log)


FORMAT = registry.Format("container", detect, read, priority=-90)
