"""Did the run pick the tools that its case expects, and no more calls than it needed?"""

import polars as pl

from agentlens.metrics.facts import from_facts, once
from agentlens.metrics.golden import GIVE_CASES, case_calls, golden, tool_counts
from agentlens.metrics.metric import Metric, bad_share, good_share
from agentlens.tables.schema import KEY
from agentlens.tables.tables import Tables

_EXPECTED = f"cases with `expected_tools` or a `reference`: {GIVE_CASES}"
NEEDS_COMPLETE = (
    f"cases with a complete `reference` (a log's own lists only the calls that change something): {GIVE_CASES}"
)

_required, _calls, _reference = pl.col("n_required"), pl.col("calls"), pl.col("n_reference")
_judges_extras = pl.col("complete") & _required.is_not_null()
_is_rightly_idle = (_required == 0) & (_calls == 0)

_precision = pl.when(_is_rightly_idle).then(1.0).otherwise(pl.col("expected_tools") / pl.col("tools"))
_recall = pl.when(_is_rightly_idle).then(1.0).otherwise(pl.col("required_tools") / _required)
_f1 = (2 / (1 / _precision + 1 / _recall)).fill_nan(0.0)


def _share(name: str, value: pl.Expr, meaning: str, needs: str, denominator: pl.Expr | None = None) -> Metric:
    return good_share(name, function=from_facts(tool_counts, value, denominator), meaning=meaning, needs=needs)


tool_precision = _share(
    "tool_precision",
    pl.when(_judges_extras).then(_precision),
    "Of the tools that a run called, the share that its case expects. Nothing expected and nothing called is 1.",
    f"complete {_EXPECTED}",
)
tool_recall = _share("tool_recall", _recall, "Of the tools that a case expects, the share that was called.", _EXPECTED)
tool_f1 = _share(
    "tool_f1",
    pl.when(_judges_extras).then(_f1),
    "The harmonic mean of `tool_precision` and `tool_recall`.",
    f"complete {_EXPECTED}",
)
tool_selection = _share(
    "tool_selection",
    pl.when(_judges_extras).then("expected_calls"),
    "Calls to an expected or equivalent tool / calls.",
    f"complete {_EXPECTED}",
    denominator=_calls,
)
path_efficiency = _share(
    "path_efficiency",
    pl.when("complete", _reference > 0, _calls > 0).then((_reference / _calls).clip(upper_bound=1)),
    "Reference calls / actual calls, at most 1. Unknown when either made no call.",
    NEEDS_COMPLETE,
)
step_redundancy = bad_share(
    "step_redundancy",
    function=from_facts(tool_counts, pl.when("complete", _reference > 0).then((_calls / _reference - 1).clip(0))),
    aggregation="mean",
    meaning="Calls beyond the reference's / reference calls. Three times the calls is 200%.",
    needs=NEEDS_COMPLETE,
)


@once
def order_edges(tables: Tables) -> pl.DataFrame:
    """Each run's "`before`, then `after`" edges, whether each `holds`, and the `step` of the first `after`."""
    found = golden(tables)
    edges = found.table.select("case", "order").explode("order").drop_nulls()
    for end, name in enumerate(("before", "after")):
        known = found.roles.select("case", "tool", "name")
        edges = edges.with_columns(tool=pl.col("order").list.get(end)).join(known, on=["case", "tool"], how="left")
        edges = edges.with_columns(pl.coalesce("name", "tool").alias(name)).drop("name", "tool")
    edges = edges.drop("order").unique()
    named = pl.concat([edges["before"], edges["after"]]).unique().implode()
    calls = case_calls(tables).filter(pl.col("case").is_in(edges["case"].implode()), pl.col("name").is_in(named))
    firsts = calls.group_by(KEY, "name").agg(pl.col("index").min())
    required = found.roles.filter("required").select("case", after="name", is_needed=True).unique()
    runs = found.runs.filter("has_steps").select(KEY, "case", "n_required")
    may_be_skipped = pl.col("n_required").is_not_null() & pl.col("is_needed").is_null()
    holds = pl.when(pl.col("step").is_null()).then(may_be_skipped).otherwise(pl.col("index") < pl.col("step"))
    return (
        runs.join(edges.join(required, on=["case", "after"], how="left"), on="case")
        .join(firsts.rename({"name": "before"}), on=[KEY, "before"], how="left")
        .join(firsts.rename({"name": "after", "index": "step"}), on=[KEY, "after"], how="left")
        .select(KEY, "before", "after", "step", holds=holds.fill_null(False))
    )


order_compliance = good_share(
    "order_compliance",
    function=lambda tables: order_edges(tables).group_by(KEY).agg(value=pl.col("holds").mean()),
    meaning='Share of the case\'s "A before B" edges that hold: A is called before the first B. A B that is never '
    "called breaks its edge, unless the case lists its expected tools and B is not one.",
    needs=f"cases with an `order`: {GIVE_CASES}",
)

METRICS = (tool_precision, tool_recall, tool_f1, tool_selection, order_compliance, path_efficiency, step_redundancy)
