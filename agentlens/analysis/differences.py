"""The table of a comparison: differences, their correction and their verdicts."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

import numpy as np
import polars as pl

from agentlens.analysis.pairing import Arms
from agentlens.analysis.sampling import Layout, Part, Values
from agentlens.display import numbers
from agentlens.metrics.metric import Metric
from agentlens.stats.multiple import holm
from agentlens.stats.sample import FEWEST_UNITS, Difference, Numbers, Sample, Several
from agentlens.tables.schema import FLOAT, INT, TEXT

COLUMNS = (
    {"metric": TEXT}
    | dict.fromkeys(("baseline", "candidate", "diff", "low", "high", "p_value", "p_adjusted"), FLOAT)
    | {"verdict": TEXT, "n_tasks": INT, "detectable": FLOAT, "n_units": INT}
)

Row = dict[str, Any]
Pair = tuple[Values, Part, Part]


def differences(
    arms: Arms,
    metrics: Sequence[Metric],
    by: Sequence[str],
    margin: Mapping[str, float],
    level: float,
    grouped: Arms | None = None,
) -> pl.DataFrame:
    """`n_units` counts a row's independent tasks or clusters. `grouped` gives the group rows other runs."""
    values, whole = [Values.of(arms.traces, metric) for metric in metrics], arms.layout()
    paired = bool(arms.shared)
    primary, *others = (pairs(arms, whole, each)[0] for each in values)
    overall = _frame([*family([primary], paired, margin, level), *family(others, paired, margin, level)])
    if not by:
        return overall
    if grouped is not None and grouped is not arms:
        arms, values = grouped, [Values.of(grouped.traces, metric) for metric in metrics]
    layout = arms.layout(by)
    rows = [row for each in values for row in family(pairs(arms, layout, each), bool(arms.shared), margin, level)]
    groups = pl.concat([layout.groups] * len(values)).hstack(_frame(rows))
    return pl.concat([overall, groups], how="diagonal").select(*by, *COLUMNS)


def pairs(arms: Arms, layout: Layout, values: Values) -> list[Pair]:
    """Each group's two samples: on the tasks where both sides have a value, unless no task is shared."""
    before, after = layout.cells(values, arms.is_baseline), layout.cells(values, arms.is_candidate)
    both = before.present & after.present if arms.shared else None
    return [(values, *parts) for parts in zip(before.parts(both), after.parts(both), strict=True)]


def family(members: Sequence[Pair], paired: bool, margin: Mapping[str, float], level: float) -> list[Row]:
    """Rows that are corrected together."""
    size = sum(before.is_known and after.is_known for _, before, after in members)
    rows = [_row(*member, paired, level, size) for member in members]
    for row, adjusted, (values, _, _) in zip(rows, holm([row["p_value"] for row in rows]), members, strict=True):
        row["p_adjusted"] = adjusted
        row["verdict"] = _verdict(row, values.metric, margin.get(values.metric.name), level)
    return rows


def readable(row: Row, unit: str) -> dict[str, str]:
    """A row's figures as text. With no `diff`, the interval is of the candidate."""
    return {
        "baseline": numbers.amount(row["baseline"], unit),
        "candidate": numbers.amount(row["candidate"], unit),
        "change": numbers.change(row["diff"], unit),
        "interval": numbers.span(row["low"], row["high"], unit, signed=row["diff"] is not None),
        "p (adj.)": numbers.p_value(row["p_adjusted"]),
    }


def tested(values: Values, before: Sample, after: Sample | Several, paired: bool, level: float, family: int) -> Row:
    """The difference of two samples, or of many at once."""
    found = (values.method.paired if paired else values.method.unpaired)(before, after, level, family)
    most = 1.0 if values.is_bounded else np.inf
    ends = {"low": np.maximum(found.low, -most), "high": np.minimum(found.high, most)}
    return vars(found) | ends | {"n_units": np.minimum(before.units, after.units)}


def is_clear(units: Numbers, p_adjusted: Numbers, level: float) -> Numbers:
    return (units >= FEWEST_UNITS) & (p_adjusted < 1 - level)


def way(metric: Metric, rose: bool) -> str:
    """The verdict on a clear difference."""
    moved = "higher" if rose else "lower"
    return moved if metric.direction is None else "better" if moved == metric.direction else "worse"


def _row(values: Values, before: Part, after: Part, paired: bool, level: float, family: int) -> Row:
    row = vars(Difference(nan)) | {"n_units": 0}
    if before.is_known and after.is_known:
        row = tested(values, before.sample, after.sample, paired, level, family)
    return row | {
        "metric": values.metric.name,
        "baseline": values.method.value(before.sample) if before.is_known else nan,
        "candidate": values.method.value(after.sample) if after.is_known else nan,
        "n_tasks": min(before.n_tasks, after.n_tasks),
        "detectable": row["detectable"] if row["n_units"] >= FEWEST_UNITS else nan,
    }


def _verdict(row: Row, metric: Metric, margin: float | None, level: float) -> str:
    if row["n_units"] >= FEWEST_UNITS and margin is not None and -margin < row["low"] and row["high"] < margin:
        return "equivalent"
    return way(metric, row["diff"] > 0) if is_clear(row["n_units"], row["p_adjusted"], level) else "inconclusive"


def _frame(rows: list[Row]) -> pl.DataFrame:
    return pl.DataFrame(
        [
            pl.Series(name, np.array([row[name] for row in rows], np.float64), nan_to_null=True)
            if kind == FLOAT
            else pl.Series(name, [row[name] for row in rows], kind)
            for name, kind in COLUMNS.items()
        ]
    )
