"""Plain tables with one row a run: CSV, TSV, Parquet, JSON and JSON Lines."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any

import polars as pl

from agentlens.loaders import spelling
from agentlens.loaders.blocks import LINE, Blocks, anywhere, everywhere
from agentlens.loaders.columns import names_a_result, our_names
from agentlens.loaders.implied import VERDICT_HOLDERS
from agentlens.loaders.log import Log
from agentlens.loaders.plain import plain_run
from agentlens.loaders.registry import Format
from agentlens.loaders.run import Run
from agentlens.tables.schema import FLOAT, INT, RUNS, TEXT, TIME

_MEASURES = {"success", "score", "grade", "cost", "duration", "input_tokens", "total_tokens"}
_SUBTOTAL = r"^(?:(?:Grand |Sub-?)?(?:Total|TOTAL)|Subtotal|合计|总计|小计):?$"
_FOOT = r"^(?:(?:grand )?totals?|sum|average|mean|合计|总计|平均|```):?$"


def detect(log: Log) -> bool:
    ours = _headers(log.fields, log).keys()
    if log.unit.named:
        return bool(ours & (_MEASURES | {"task_id", "run_id", "agent"}))
    # Among a folder's files, a list of tasks or a table of totals is not a log.
    if ours & {"task_id", "run_id"} and ours & _MEASURES:
        return True
    if "task_id" in ours:
        is_many = log.blocks is not None or len(list(islice(log.records(), 2))) > 1
        return "agent" in ours or (is_many and bool(ours & {*VERDICT_HOLDERS, "metrics"}))
    return "success" in ours and log.blocks is not None and not is_totals(log)


def is_totals(log: Log) -> bool:
    """Whether a table has one row an agent."""
    agents = [header for ours, header in _headers(log.fields, log).items() if ours in ("agent", "model")]
    return bool(agents) and log.blocks is not None and log.blocks.first.select(agents).is_unique().all()


def read(log: Log) -> Iterable[Run] | Blocks:
    if log.blocks is None:
        is_run = cache(lambda names: names_a_result(names, log.options.columns))
        return log.each(lambda record: _read_record(record, is_run), dict[str, Any])
    if LINE not in log.blocks.columns:
        return log.blocks
    cells = _with_merged_cells(Blocks.of(_without_remarks(log.blocks, log)), log)
    return Blocks(cells.settled(lambda block, _: _typed(block, log)))


def _headers(names: list[str], log: Log) -> dict[str, str]:
    return {ours: header for header, ours in our_names(names, log.options.columns).items()}


def _read_record(record: dict[str, Any], is_run: Callable[[tuple[str, ...]], bool]) -> Run:
    run = plain_run(record.pop("usage") | record if isinstance(record.get("usage"), dict) else record)
    if not (is_run(tuple(run.fields)) or run.scores or run.status):
        raise ValueError("the record has no task and no result, so it is not read as a run")
    return run


def _with_merged_cells(blocks: Blocks, log: Log) -> Blocks:
    """A name that is written once above a block of empty cells, as in a merged cell, holds for the block."""
    headers = _headers(blocks.columns, log)
    names = ["agent", "model", "suite", *(["task_id"] if "trial" in headers else [])]
    merged = [headers[name] for name in names if name in headers and _is_merged(blocks, headers[name])]
    return Blocks.of(_filled_down(blocks, merged)) if merged else blocks


def _is_merged(blocks: Blocks, header: str) -> bool:
    """Whether the column starts filled, ends empty, and has no cell that repeats the one above."""
    column = pl.Series(dtype=TEXT)
    for block in blocks:
        is_start, column = column.is_empty(), pl.concat([column.tail(1), block[header]])
        if (is_start and column.head(1).has_nulls()) or (column == column.shift()).any():
            return False
    return column.tail(1).has_nulls()


def _filled_down(blocks: Blocks, headers: list[str]) -> Iterator[pl.DataFrame]:
    above = blocks.first.clear()
    for block in blocks:
        filled = pl.concat([above, block]).with_columns(pl.col(headers).forward_fill())
        yield filled[above.height :]
        above = filled.tail(1)


def _without_remarks(blocks: Blocks, log: Log) -> Iterator[pl.DataFrame]:
    """Drop the rows that are no runs: totals, and rows with no id and no value, such as units."""
    headers = _headers(blocks.columns, log)
    ids = [headers[name] for name in ("task_id", "run_id") if name in headers]
    is_subtotal = pl.col(ids[0]).str.contains(_SUBTOTAL).fill_null(False) if "task_id" in headers else pl.lit(False)
    is_foot = pl.coalesce(pl.exclude(LINE)).str.to_lowercase().str.contains(_FOOT)
    last = max(block.select(pl.col(LINE).filter(~is_subtotal & ~is_foot).max()).item() or 0 for block in blocks)
    is_body = ~is_subtotal & is_foot.is_not_null() & (pl.col(LINE) <= last)
    has_ids = any(block.filter(is_body)[name].count() for block in blocks for name in ids)
    for block in blocks:
        cells = block.filter(is_body)
        if has_ids and all(cells[name].has_nulls() for name in ids):
            values = [cells[headers[name]] for name in _MEASURES & headers.keys()]
            signs = [*cells[ids], *map(spelling.truth, values), *(column.str.extract(r"(\d)") for column in values)]
            is_run = pl.select(pl.any_horizontal(sign.is_not_null() for sign in signs)).to_series()
            for line in cells.filter(~is_run)[LINE]:
                log.problem("the row has no task and no result, so it is not read as a run", line)
            cells = cells.filter(is_run)
        yield cells


def _typed(cells: pl.DataFrame, log: Log) -> pl.DataFrame:
    """Give text cells their types, by the spelling that the whole table uses."""
    kinds = {header: RUNS.get(ours) for header, ours in our_names(cells.columns, log.options.columns).items()}
    labels = [c for c in cells if kinds[c.name] is None and c.dtype == TEXT and not c.name.lower().endswith("id")]
    measures = [column for column in cells if kinds[column.name] in (INT, FLOAT)]
    counts = [column.name for column in measures if kinds[column.name] == INT]
    decimal = log.options.decimal or spelling.decimal_mark(measures, counts)
    numeric = [column for column in labels if spelling.looks_numeric(column)]
    decimal = decimal or spelling.decimal_mark(numeric, [])
    times = [column for column in cells if kinds[column.name] == TIME]
    return cells.with_columns(
        *(_where_read(column, spelling.number(column, decimal)) for column in measures),
        *(_where_read(column, spelling.moment(column, log.options.day_first)) for column in times),
        *(_label(column, decimal) for column in labels),
    )


def _where_read(text: pl.Series, values: pl.Series) -> pl.Series:
    """The values, unless some cell is unreadable: then text, so that the cell gets reported."""
    if (values.is_null() & ~spelling.is_blank(text)).any():
        return values.cast(TEXT).fill_null(text)
    return values


def _label(text: pl.Series, decimal: str | None) -> pl.Series:
    name, filled = text.name, text.filter(~spelling.is_blank(text))
    if spelling.looks_numeric(text):
        values = spelling.number(text, decimal)
        if everywhere((name, "is read as numbers"), values.count() == len(filled)):
            is_whole = (values.abs().lt(2**53) & (values == values.round())).all()
            return values.cast(INT) if everywhere((name, "is whole"), is_whole) else values
    says_yes_or_no = filled.str.to_lowercase().is_in(["true", "false", "yes", "no"]).all()
    is_truth = anywhere((name, "is filled"), len(filled)) and everywhere((name, "says yes or no"), says_yes_or_no)
    return spelling.truth(text) if is_truth else spelling.name(text)


FORMAT = Format("table", detect, read, by_line=True, priority=-100)
