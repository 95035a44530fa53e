"""The rows of a CSV or other text table, whatever its separator, a block at a time."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice
from typing import IO, TYPE_CHECKING

import polars as pl

from agentlens.loaders import blocks
from agentlens.loaders.blocks import LINE
from agentlens.loaders.file import MAX_RECORD_BYTES, TOO_LARGE
from agentlens.tables.schema import TEXT

if TYPE_CHECKING:
    from agentlens.loaders.log import Log

FIRST_ROWS = 50
_LONGEST_CELL = 2**26  # Of one with line breaks. Past this, its opening quote is taken for a stray one.


def text_rows(log: "Log") -> Iterator[pl.DataFrame]:
    """Cells stay text, so that `007` is not `7`. Columns are numbered, and `_line` counts the rows."""
    ends_lines_in_returns = "\n" not in log.head.decode(log.options.encoding, errors="replace")
    try:
        with io.TextIOWrapper(
            log.open(), log.options.encoding, newline=None if ends_lines_in_returns else "\n"
        ) as file:
            yield from _blocks(file, log)
    except UnicodeError as error:
        raise ValueError(f'it is not {log.options.encoding} text. Name its encoding, such as encoding="gbk"') from error


def _blocks(file: IO[str], log: "Log") -> Iterator[pl.DataFrame]:
    text = _whole_lines(file, blocks.BLOCK_BYTES).removeprefix("\ufeff")
    separator, width = _separator(text)
    rows_before = lines_before = size = 0
    ending = ""
    while text:
        text += _rest_of_row(text, file, separator)
        log.check_unpacked(size := size + len(text))
        ending, lines = _last_two_lines(ending + _last_two_lines(text)), text.count("\n")
        before, _, last = ending.rpartition("\n")
        if '"' not in ending and 0 < last.count(separator) < before.count(separator) == width - 1:
            reason = "the last row has too few cells and no line end, so it may be cut off"
            log.problem(reason, lines_before + lines + 1)
        rows = _cells(text, separator, width, log, lines_before)
        yield rows.with_row_index(LINE, rows_before + 1)
        rows_before, lines_before = rows_before + rows.height, lines_before + lines
        text = _whole_lines(file, blocks.BLOCK_BYTES)


def _whole_lines(file: IO[str], size: int) -> str:
    start, rest = file.read(size), file.readline(MAX_RECORD_BYTES)
    if len(rest) == MAX_RECORD_BYTES:
        raise ValueError(TOO_LARGE)
    return start + rest


def _last_two_lines(text: str) -> str:
    return text[text.rfind("\n", 0, max(text.rfind("\n"), 0)) + 1 :]


def _rest_of_row(text: str, file: IO[str], separator: str) -> str:
    """The lines up to the end of a quoted cell that the text ends in."""
    quoted = re.compile(rf'"(?<![^{separator}\n]")[^"]*(?:""[^"]*)*("?)')
    rest = io.StringIO(newline="")
    while len(text) >= blocks.BLOCK_BYTES or rest.tell():
        is_open = any(not cell[1] for cell in deque(quoted.finditer(text), 1))
        if not (is_open and rest.tell() < _LONGEST_CELL and (line := _whole_lines(file, 0))):
            break
        rest.write(line)
        text = f'"{line}'
    return rest.getvalue()


def _cells(text: str, separator: str, width: int, log: "Log", lines_before: int) -> pl.DataFrame:
    # One column more than the first rows have shows a later row with too many cells.
    schema = {str(number): TEXT for number in range(width + 1)}
    padded = (separator * width + "\n" + text).encode()
    try:
        return pl.read_csv(padded, has_header=False, separator=separator, schema=schema, truncate_ragged_lines=True)[1:]
    except pl.exceptions.ComputeError:  # Polars refuses the whole block for one stray quote.
        return pl.DataFrame(list(_loose_rows(text, separator, len(schema), log, lines_before)), schema, orient="row")


def _loose_rows(text: str, separator: str, width: int, log: "Log", lines_before: int) -> Iterator[list[str | None]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
    while True:
        try:
            row: list[str | None] = [*next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            log.problem(f"the row is cut off, or its quotes do not match: {error}", lines_before + reader.line_num)
            row = []
        yield (row + [None] * width)[:width]


def _separator(text: str) -> tuple[str, int]:
    """The separator that cuts the most of the first rows into equally many cells, and the widest such row."""

    def widths(separator: str) -> list[int]:
        start = io.StringIO(text[: csv.field_size_limit()], newline="")
        return [len(row) for row in islice(csv.reader(start, delimiter=separator), FIRST_ROWS)]

    def fit(separator: str) -> tuple[int, int]:
        counts = Counter(width for width in widths(separator) if width > 1)
        return max(((rows, width) for width, rows in counts.items()), default=(0, 0))

    separator = max(",;\t|", key=fit)
    return separator, max(widths(separator), default=1)
