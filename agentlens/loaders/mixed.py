"""One type for a column whose values have several, which is the same in whatever batches they meet.

Whole numbers and fractions are floats together, unless a float would round one of them. Any other mix is text.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import polars as pl

from agentlens.loaders.decoding import as_text
from agentlens.tables.schema import BOOL, FLOAT, INT, TEXT

_PLAIN = {str: TEXT, bool: BOOL, float: FLOAT}
_EXACT = 2**53  # A float holds every whole number up to this one.


def inferred(name: str, values: list[Any]) -> pl.Series:
    """
    >>> inferred("size", [1, 2.5]).to_list(), inferred("size", [True, 1, 1.0, 2.5]).to_list()
    ([1.0, 2.5], ['true', '1', '1', '2.5'])
    """
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return pl.Series(name, values, pl.Null)
    if len(kinds) == 1 and kinds <= _PLAIN.keys():
        return pl.Series(name, values, _PLAIN[kinds.pop()])
    if kinds <= {int, float}:
        kind, most = (FLOAT, _EXACT) if float in kinds else (INT, 2**63 - 1)
        if all(-most <= value <= most for value in values if type(value) is int):
            return pl.Series(name, values, kind, strict=False)
    floats = pl.Series(name, [value if type(value) is float else None for value in values], FLOAT)
    return spelt(floats).fill_null(pl.Series([None if type(v) is float else as_text(v) for v in values], dtype=TEXT))


def spelt(column: pl.Series) -> pl.Series:
    """As text. A column of floats no longer knows whether the log said `1` or `1.0`, so both are `1`."""
    return column.fill_nan(None).cast(TEXT).str.strip_suffix(".0") if column.dtype.is_float() else column.cast(TEXT)


def alike(frames: Iterable[pl.DataFrame]) -> list[pl.DataFrame]:
    """The frames, with text in the columns to which Polars would give a type that changes a value."""
    frames, by_name = list(frames), defaultdict[str, set[pl.DataType]](set)
    for name, kind in {pair for frame in frames for pair in zip(frame.columns, frame.dtypes, strict=True)}:
        by_name[name] |= {kind} - {pl.Null()}
    for name, kinds in by_name.items():
        if len(kinds) > 1 and _is_text([frame[name] for frame in frames if name in frame], kinds):
            frames = [frame.with_columns(spelt(frame[name])) if name in frame else frame for frame in frames]
    return frames


def stacked(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(alike(frames), how="diagonal_relaxed", rechunk=True)


def extremes(frame: pl.DataFrame) -> pl.DataFrame:
    """As little of a frame as decides its columns' types among others."""
    return pl.concat([frame.clear(), frame.select(pl.col(INT).abs().max())], how="diagonal")


def _is_text(columns: list[pl.Series], kinds: set[pl.DataType]) -> bool:
    if all(kind.is_numeric() for kind in kinds):
        is_long = (not column.is_between(-_EXACT, _EXACT).all() for column in columns if column.dtype == INT)
        return any(kind.is_float() for kind in kinds) and any(is_long)
    return bool(kinds & {TEXT, BOOL}) and not any(kind.is_nested() for kind in kinds)
