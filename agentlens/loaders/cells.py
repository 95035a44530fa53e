"""The cells of a table file, as people really save it."""

import os
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import polars as pl

from agentlens.errors import AgentlensError, MissingPathError
from agentlens.loaders.blocks import LINE as LINE
from agentlens.loaders.blocks import ROWS_AT_ONCE, Blocks, arrow_frames, joined, rows_in_a_block, size_of
from agentlens.loaders.columns import is_ours
from agentlens.loaders.delimited import FIRST_ROWS, text_rows
from agentlens.tables.paths import as_path

if TYPE_CHECKING:
    from agentlens.loaders.log import Log

# Spark's INT96 times would overflow as nanoseconds.
_PARQUET = {
    "buffer_size": 2**20,
    "pre_buffer": False,
    "arrow_extensions_enabled": False,
    "coerce_int96_timestamp_unit": "us",
}
_TEXT_TABLES = (".csv", ".tsv", ".tab", ".psv")


def read_table(path: str | os.PathLike[str], encoding: str = "utf-8") -> pl.DataFrame:
    """A CSV, TSV or Parquet file, or a workbook's largest sheet. `_line` says where each row stood."""
    from agentlens.loaders.log import Log, Options, Unit

    file = as_path(path)
    if not file.is_file():
        raise MissingPathError(f"There is no file {str(file)!r}.")
    log = Log(Unit((file,), file.parent, named=True), Options(encoding=encoding))
    try:
        table = max((cells.whole() for _, cells in sheets(log)), key=len) if log.suffix == ".xlsx" else _whole(log)
    except (ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise AgentlensError(f"{file.name}: {error}") from error
    if log.problems:
        raise AgentlensError("{}, line {line}: {reason}".format(file.name, **log.problems[0]))
    if table is None:
        raise AgentlensError(f"{file.name} is not a table. Save it as CSV, Parquet or xlsx.")
    return table if LINE in table.columns else table.with_row_index(LINE, 1)


def _whole(log: "Log") -> pl.DataFrame | None:
    return None if (cells := read_cells(log)) is None else cells.whole()


def read_cells(log: "Log") -> Blocks | None:
    """None when the file is no table."""
    if log.head.startswith(b"PAR1"):
        return _parquet(log)
    is_text = log.suffix in _TEXT_TABLES or (log.suffix == ".txt" and (log.unit.named or _opens_with_header(log)))
    return Blocks.of(_under_header(text_rows(log), log)) if is_text and log.head.strip() else None


def _parquet(log: "Log") -> Blocks:
    """By PyArrow, since Polars holds a whole group of rows, which may be the whole file."""
    from pyarrow import ArrowException, parquet

    with log.on_disk() as path:
        try:
            with parquet.ParquetFile(path, **_PARQUET) as file:
                return Blocks.of(arrow_frames(_batches(file), file.schema_arrow))
        except (ArrowException, OSError) as error:
            if getattr(error, "errno", None):  # The storage failed. Damaged bytes give an OSError with no number.
                raise
        # PyArrow refuses some of what Polars writes, such as 128-bit integers. A damaged file fails here too.
        table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        blocks = joined(table.collect_batches(chunk_size=ROWS_AT_ONCE), size_of)
        return Blocks.of(pl.concat(block or [table.collect()]) for block in blocks)


def _batches(file: Any) -> Iterator[Any]:
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        rows = min(rows_in_a_block(group.num_rows, group.total_byte_size), ROWS_AT_ONCE)
        yield from file.iter_batches(rows, [number], use_threads=False)


def sheets(log: "Log") -> Iterator[tuple[str, Blocks]]:
    """Each sheet of a workbook that holds a table."""
    import fastexcel

    try:
        book = fastexcel.read_excel(log.data)
        for name in book.sheet_names:
            rows = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            if rows.height:
                yield name, Blocks.of(_under_header([rows.with_row_index(LINE, 1)], log))
    except fastexcel.FastExcelError as error:
        raise ValueError(f"the workbook cannot be read: {error}") from error


def _opens_with_header(log: "Log") -> bool:
    """Spreadsheets save a table with tabs as `.txt`."""
    cells = log.head[:500].partition(b"\n")[0].decode(errors="replace").split("\t")
    return sum(is_ours(cell, log.options.columns) for cell in cells) > 1


def _under_header(blocks: Iterable[pl.DataFrame], log: "Log") -> Iterator[pl.DataFrame]:
    """Drop empty rows and whatever stands above the header, and name the columns by it."""
    cells, header = pl.exclude(LINE), None
    for block in blocks:
        rows = block.with_columns(cells.str.strip_chars().replace("", None))
        rows = rows.filter(pl.any_horizontal(cells.is_not_null()))
        if header is None and rows.height:
            at = _header_row(rows.drop(LINE).head(FIRST_ROWS).rows(), log)
            header, rows = rows.drop(LINE).row(at, named=True), rows.slice(at + 1)
        if header:
            yield _named(rows, header, log)
    if header is None:
        yield pl.DataFrame(schema={LINE: pl.UInt32})


def _named(body: pl.DataFrame, header: dict[str, str | None], log: "Log") -> pl.DataFrame:
    names = _column_names(header, body)
    beyond = list(takewhile(lambda column: not header[column], reversed(header)))
    overflows = pl.any_horizontal(pl.col(beyond).is_not_null()) if beyond else pl.lit(False)
    for line in body.filter(overflows)[LINE]:
        log.problem("the row has more cells than the header. Put quotes around a cell that holds the separator", line)
    repeats_header = pl.all_horizontal(pl.col(column).eq_missing(name) for column, name in names.items())
    return body.filter(~overflows, ~repeats_header).select(*names, LINE).rename(names)


def _column_names(header: dict[str, str | None], body: pl.DataFrame) -> dict[str, str]:
    """A column that is written twice, as pandas does with an index, is kept once."""
    columns: dict[str, str] = {}
    for column, name in header.items():
        if name and not body[columns.setdefault(name, column)].equals(body[column]):
            raise ValueError(f"two columns are called {name!r}. Rename one of them")
    return {column: name for name, column in columns.items()}


def _header_row(rows: list[tuple[str | None, ...]], log: "Log") -> int:
    """Of the rows that are mostly filled, the first that names a column we know, else the first."""
    filled = [[cell for cell in row if cell] for row in rows]
    widest = max(map(len, filled))
    full = [at for at, cells in enumerate(filled) if len(cells) * 2 > widest]
    known = [sum(is_ours(cell, log.options.columns) for cell in filled[at]) for at in full]
    return full[known.index(max(known))] if max(known) > 1 else full[0]
