"""Where a run's calls depart from its case: which call was missing, extra, out of order or wrongly made."""

import polars as pl

from agentlens.metrics.choice import order_edges
from agentlens.metrics.facts import among, on_distinct, once
from agentlens.metrics.golden import case_calls, golden
from agentlens.metrics.pairing import made_calls, pairing
from agentlens.metrics.trajectory import out_of_order
from agentlens.tables.schema import INT, KEY, TEXT
from agentlens.tables.tables import Tables
from agentlens.text.arguments import EQUAL, describe_difference

MISSING, EXTRA, OUT_OF_ORDER, WRONG_ARGUMENTS = "missing call", "extra call", "out of order", "wrong arguments"
FORBIDDEN = "forbidden call"


def _found(rows: pl.DataFrame, kind: str, reason: pl.Expr, step: str | None = "index") -> pl.DataFrame:
    return rows.select(KEY, "name", type=pl.lit(kind), step=step or pl.lit(None, INT), reason=reason)


def _call(arguments: str) -> pl.Expr:
    return pl.format("{}({})", "name", pl.col(arguments).fill_null("").str.head(120))


def forbidden_calls(tables: Tables) -> pl.DataFrame:
    return _found(case_calls(tables).filter("forbidden"), FORBIDDEN, pl.format("{} is not allowed.", "tool"))


def missing_tools(tables: Tables) -> pl.DataFrame:
    found = golden(tables)
    required = found.roles.filter("required").select("case", "name").unique()
    wanted = found.stating("expected_tools").select(KEY, "case").join(required, on="case")
    missing = wanted.join(case_calls(tables), on=[KEY, "name"], how="anti").sort(KEY, "name")
    return _found(missing, MISSING, pl.format("{} was never called.", "name"), None)


def broken_order(tables: Tables) -> pl.DataFrame:
    edges = order_edges(tables).filter(~pl.col("holds")).rename({"after": "name"}).sort(KEY, "name", "before")
    early, never = edges.drop_nulls("step"), edges.filter(pl.col("step").is_null())
    return pl.concat([
        _found(early, OUT_OF_ORDER, pl.format("{} was called before {}.", "name", "before"), "step"),
        _found(never, MISSING, pl.format("{} was never called.", "name"), None),
    ])  # fmt: skip


@once
def departures(tables: Tables) -> pl.DataFrame:
    """Each departure from the reference: `name`, `type`, `step`, `reason`, and whether the case `forbids` it."""
    paired, made = pairing(tables), made_calls(tables).drop("place")
    missing = paired.filter(pl.col("index").is_null())
    unequal = paired.filter(pl.col("grade") < EQUAL).join(made.drop("name"), on=[KEY, "index"], maintain_order="left")
    unequal = unequal.with_columns(how=on_distinct(unequal.select("wanted", "arguments"), describe_difference, TEXT))
    extra = made.join(paired, on=[KEY, "index"], how="anti", maintain_order="left")
    rows = pl.concat([
        _found(missing, MISSING, pl.format("{} is missing.", _call("wanted")), None),
        _found(unequal, WRONG_ARGUMENTS, pl.format("{}: {}.", "name", "how")),
        _found(extra, EXTRA, pl.format("{} is not in the reference.", _call("arguments"))),
        _misplaced(tables),
    ])  # fmt: skip
    mode, kind = pl.col("trajectory"), pl.col("type")
    forbids = (
        pl.when(kind == EXTRA)
        .then(pl.col("complete") & mode.is_in(["exact", "any_order", "subset"]))
        .otherwise((mode != "none") & ((kind != MISSING) | (mode != "subset")))
    )
    runs = golden(tables).runs.select(KEY, "complete", "trajectory")
    return rows.join(runs, on=KEY, maintain_order="left").with_columns(forbids=forbids).drop("trajectory")


def _misplaced(tables: Tables) -> pl.DataFrame:
    """Where order counts and every reference call was made, the first that was not made after those before it."""
    strict = golden(tables).runs.filter(pl.col("trajectory").is_in(["exact", "in_order"]))
    late = (
        out_of_order(tables).filter(among(strict))
        if strict.height
        else pairing(tables).clear().with_columns(before="name")
    )
    reason = pl.format("{} should come after {}.", "name", "before")
    return _found(late.unique(KEY, keep="first"), OUT_OF_ORDER, reason)
