"""What the checks of a judge share: one kind of result, and intervals clustered by item."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import isnan, nan
from typing import Any, Self

import numpy as np
import polars as pl

from agentlens.analysis.arguments import check_level
from agentlens.display import numbers
from agentlens.display.result import Result
from agentlens.errors import AgentlensError
from agentlens.judges.judgments import PEOPLE, Judgments
from agentlens.stats.logistic import Effect
from agentlens.stats.sample import FEWEST_UNITS, Interval, Ints, Numbers
from agentlens.tables.schema import FLOAT, INT, TEXT, Schema
from agentlens.text.words import listing

Row = dict[str, Any]

NOT_MEASURED, INCONCLUSIVE, NO_SIGN = "not measured", "inconclusive", "no sign"
TOO_FEW = f"verdicts on {FEWEST_UNITS} or more items"
_COLUMNS: Schema = {"judge": TEXT, "estimate": FLOAT, "low": FLOAT, "high": FLOAT, "n": INT, "verdict": TEXT}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Check(Result):
    """One row a judge. A row that is `not measured` says in `needs` what data it lacks."""

    title: str
    unit: str = "number"
    confidence_level: float = 0.95

    @classmethod
    def of(cls, judgments: Judgments, table: pl.DataFrame, level: float, *cautions: str, **fields: Any) -> Self:
        lacking = table.drop_nulls("needs").group_by("needs", maintain_order=True).agg(pl.col("judge").unique().sort())
        needs = (f"Not measured for {listing(judges)}: it needs {what}." for what, judges in lacking.rows())
        notes = (*cautions, *needs, *judgments.caveats)
        return cls(table=table, confidence_level=level, notes=notes, sources=judgments.sources, **fields)

    def view(self) -> pl.DataFrame:
        rows = self.table
        shown = rows.select(
            *(name for name in ("criterion", "judge", "other") if name in rows.columns),
            *readable(rows, self.title, self.unit, self.confidence_level),
            "n",
            "verdict",
        )
        return shown.hstack(self.details())

    def details(self) -> list[pl.Series]:
        """Further columns to show."""
        return []


def readable(rows: pl.DataFrame, title: str, unit: str, level: float, *, signed: bool = False) -> list[pl.Series]:
    """`estimate`, `low` and `high` as two columns of text."""
    spans = [numbers.span(low, high, unit, signed=signed) for low, high in rows["low", "high"].rows()]
    estimates = written(rows, "estimate", title, unit, signed=signed)
    return [estimates, pl.Series(f"{numbers.level(level)} interval", spans, TEXT)]


def written(rows: pl.DataFrame, column: str, title: str, unit: str, *, signed: bool = False) -> pl.Series:
    write = numbers.change if signed else numbers.amount
    return pl.Series(title, [write(value, unit) for value in rows[column]], TEXT)


def validate(judgments: Any, confidence_level: float = 0.95) -> None:
    check_level(confidence_level)
    if not isinstance(judgments, Judgments):
        raise AgentlensError(f"This takes judgments, not {type(judgments).__name__}. Pass it through al.judges.load.")


def tabulate(
    judgments: Judgments, level: float, rows: Callable[[Judgments], Iterable[Row]], **extra: Any
) -> pl.DataFrame:
    """The rows of each criterion in one table, with the `extra` columns and types."""
    validate(judgments, level)
    if not judgments.judges:  # A crowd is checked as one, or some of its members would be flagged by chance.
        judgments = replace(judgments, table=judgments.table.with_columns(judge=pl.lit(PEOPLE)))
    found = [row | {"criterion": part.criteria[0]} for part in judgments.by_criterion() for row in rows(part)]
    schema = {**_COLUMNS, **extra, "needs": TEXT, **({"criterion": TEXT} if len(judgments.criteria) > 1 else {})}
    return pl.DataFrame([[row.get(name) for name in schema] for row in found], schema, orient="row").fill_nan(None)


def raters(judgments: Judgments) -> list[str]:
    """The judges to check. With none, the people are checked."""
    return judgments.judges or [PEOPLE]


def measured(judge: str, found: Interval, n: int, verdict: str, **extra: Any) -> Row:
    if isnan(found.low):
        return unmeasured(judge, TOO_FEW) | {"estimate": found.estimate, "n": n, **extra}
    return {"judge": judge, **vars(found), "n": n, "verdict": verdict, **extra}


def unmeasured(judge: str, needs: str) -> Row:
    return {"judge": judge, "n": 0, "verdict": NOT_MEASURED, "needs": needs}


def against(found: Interval, bar: float, below: str, above: str, otherwise: str = INCONCLUSIVE) -> str:
    """The verdict, by the side of the bar on which the whole interval lies."""
    return above if found.low > bar else below if found.high < bar else otherwise


def share(rows: pl.DataFrame, value: pl.Expr, level: float) -> Interval:
    """The mean over rows of a value between 0 and 1."""
    values = rows.with_columns(value=value.cast(FLOAT))["value"]
    return rate(values.to_numpy(), rows["cluster"].to_numpy(), level)


def rate(total: Numbers, item: Ints, level: float, n: Numbers = None) -> Interval:
    """The share won of all verdicts, where each `total` is of one verdict, or of `n`."""
    seen = np.bincount(item, n)
    total, n = np.bincount(item, total)[seen > 0], seen[seen > 0]
    if not len(n):
        return Interval(nan)
    mean = float(total.sum() / n.sum())
    return Effect(mean, (total - mean * n) / n.sum(), len(n), (0.5 / len(n)) ** 2).rate_interval(level)


def flagged(table: pl.DataFrame, *verdicts: str, column: str = "verdict") -> list[str]:
    return table.filter(pl.col(column).is_in(verdicts))["judge"].unique(maintain_order=True).to_list()


def finding(table: pl.DataFrame, judges: Sequence[str], found: str, clear: str) -> str:
    """A headline. `found` has a place for the names of the flagged judges."""
    if (table["verdict"] == NOT_MEASURED).all():
        return f"This cannot be measured: it needs {table['needs'][0]}."
    return found.format(listing(judges)) if judges else clear
