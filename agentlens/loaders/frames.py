"""Python values to columns."""

from collections.abc import Sequence
from functools import cache, reduce
from itertools import chain
from operator import iadd
from typing import Any

import msgspec
import polars as pl

from agentlens.loaders.mixed import alike, inferred, spelt
from agentlens.tables.schema import FLOAT, INT, TEXT, TIME, Schema


def known_columns(records: Sequence[Any], fields: Schema) -> list[pl.Series]:
    """The fields of these structs that any of them has set."""
    # Each record is visited once, into one long list that is then sliced: the quickest way to transpose.
    cells: list[Any] = reduce(iadd, map(msgspec.structs.astuple, records), [])
    names = records[0].__struct_fields__ if records else ()
    unset = [None] * len(records)
    values = ((name, cells[at :: len(names)]) for at, name in enumerate(names) if name in fields)
    return [typed(name, own, fields[name]) for name, own in values if own != unset]


def frame_of(records: Sequence[dict[str, Any]]) -> pl.DataFrame:
    """Columns from dicts. Every record is looked at, so that a late field or a late 0.5 is kept."""
    names = dict.fromkeys(chain.from_iterable(records))
    return pl.DataFrame([inferred(str(name), [record.get(name) for record in records]) for name in names])


def complete(frame: pl.DataFrame, columns: Schema) -> pl.DataFrame:
    """The frame with these columns first, null where it lacks one."""
    present, height = frame.to_dict(), frame.height
    ours = [present.pop(name) if name in present else nulls(name, kind, height) for name, kind in columns.items()]
    return pl.DataFrame([*ours, *present.values()])


def without_unknown(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame without its columns of nulls, which `complete` puts back."""
    return pl.DataFrame([column for column in frame if column.null_count() < len(column)])


def filled(rows: pl.DataFrame, fallback: pl.DataFrame) -> pl.DataFrame:
    """The columns of both. Where they share one, `fallback` gives only what is unknown."""
    columns = rows.to_dict()
    for other in fallback:
        own = columns.get(other.name)
        if own is None or (own.null_count() == len(own) and own.dtype == other.dtype):
            columns[other.name] = other
        elif own.null_count():
            first, second = alike([own.to_frame(), other.to_frame()])
            columns[other.name] = first.to_series().fill_null(second.to_series())
    return pl.DataFrame(columns)


def nulls(name: str, kind: pl.DataType, length: int) -> pl.Series:
    """Most logs leave half the columns unknown, and slices of one column of nulls take no memory."""
    shared = _many_nulls(name, kind)
    return shared.slice(0, length) if length <= len(shared) else shared.clear(length)


@cache
def _many_nulls(name: str, kind: pl.DataType) -> pl.Series:
    return _many_nulls("", kind).alias(name) if name else pl.Series(dtype=kind).clear(2**17)


def typed(name: str, values: list[Any], kind: pl.DataType) -> pl.Series:
    if kind == TIME:
        return (typed(name, values, FLOAT) * 1e6).round().cast(INT, strict=False).cast(TIME)
    try:
        column = pl.Series(name, values, kind)
    except (TypeError, OverflowError):
        # A log may hold 7 where text is expected, or 7.0 where a count is.
        if kind == TEXT:
            return spelt(inferred(name, values))
        column = pl.Series(name, list(map(_number, values)), FLOAT).fill_nan(None).cast(kind, strict=False)
    return column.fill_nan(None) if kind == FLOAT else column


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None
