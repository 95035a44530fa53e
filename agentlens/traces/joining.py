"""Matching a user's frame to the runs."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import polars as pl

from agentlens.errors import AgentlensError, unknown
from agentlens.loaders.columns import converted
from agentlens.tables.schema import RUNS
from agentlens.tables.tables import Tables

_TASK_KEYS = ("agent", "suite", "task_id", "trial")


def as_polars(frame: Any) -> pl.DataFrame:
    """A pandas, Polars or Arrow frame as Polars. A named pandas index becomes columns."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    if not type(frame).__module__.startswith("pandas"):
        return pl.DataFrame(frame)
    from agentlens.loaders.frames import frame_of

    levels = [name for name in frame.index.names if name and name not in frame.columns]
    frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True).rename(columns=str)
    if not frame.columns.is_unique:
        raise AgentlensError(f"The frame has two columns called {frame.columns[frame.columns.duplicated()][0]!r}.")
    for name, times in frame.select_dtypes("datetimetz").items():
        if (offset := times.dt.tz.utcoffset(None)) and offset.seconds % 3600:  # Polars has no zone such as `+05:30`.
            frame[name] = times.dt.tz_convert("UTC")
    # Arrow refuses a column of objects that mixes types, such as True, "no" and NaN.
    loose = frame.select_dtypes("object", exclude="string")
    rows = loose.where(loose.notna(), None).to_dict("records")
    mixed = frame_of([{name: _plain(cell) for name, cell in row.items()} for row in rows])
    typed = pl.from_pandas(frame.drop(columns=loose.columns))
    return pl.DataFrame([*typed, *mixed]).select(pl.col(n) for n in frame.columns if n in typed or n in mixed)


def _plain(cell: Any) -> Any:
    """NumPy's arrays and numbers as Python's, and a database's decimals as floats."""
    if isinstance(cell, Decimal):
        return int(cell) if cell.as_tuple().exponent == 0 else float(cell)
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, dict):
        return {key: _plain(value) for key, value in cell.items()}
    return list(map(_plain, cell)) if isinstance(cell, list) else cell


def joined_columns(tables: Tables, frame: Any, on: str | Sequence[str] | None) -> pl.DataFrame:
    """The frame's other columns, one row a run."""
    runs, theirs = tables.runs, as_polars(frame)
    keys = [on] if isinstance(on, str) else list(on or _default_keys(runs, theirs))
    tables.check_columns(*keys)
    for key in keys:
        if key not in theirs.columns:
            raise unknown("column of the frame", key, theirs.columns)

    def refuse(reason: str, row: int) -> None:
        raise AgentlensError(f"Row {row + 1} of the frame: {reason.partition(';')[0]}.")

    theirs = theirs.with_columns(converted(column, refuse) for column in theirs if column.name in RUNS)
    theirs = theirs.cast({key: runs.schema[key] for key in keys}).unique(maintain_order=True)
    if (repeated := theirs.filter(pl.struct(keys).is_duplicated())).height:
        raise AgentlensError(
            f"The frame has different rows for {repeated.select(keys).row(0, named=True)}. Name more columns in on=."
        )
    if runs.height and theirs.join(runs, on=keys, how="semi", nulls_equal=True).is_empty():
        raise AgentlensError(f"No row of the frame matches a run on {keys}. Check the values, or name other on=.")
    matched = runs.select(keys).join(theirs, on=keys, how="left", nulls_equal=True, maintain_order="left")
    return pl.DataFrame([c.fill_null(runs[c.name]) if c.name in runs.columns else c for c in matched.drop(keys)])


def _default_keys(runs: pl.DataFrame, theirs: pl.DataFrame) -> list[str]:
    if "run_id" in theirs.columns:
        return ["run_id"]
    shared = [name for name in theirs.columns if name in runs.columns]
    keys = [name for name in shared if name in _TASK_KEYS] or shared
    if not keys:
        raise AgentlensError("The frame shares no column with runs. Give it run_id or task_id.")
    return keys
