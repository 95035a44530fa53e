"""At which step a run reached each subgoal of its case."""

from collections import Counter

import polars as pl
from msgspec import Struct

from agentlens.loaders.decoding import canonical
from agentlens.metrics.facts import on_distinct, steps_of
from agentlens.metrics.golden import CASE, case_calls, golden
from agentlens.tables.cases import Subgoal, aliases
from agentlens.tables.schema import BOOL, FLOAT, KEY, TEXT
from agentlens.tables.tables import Tables
from agentlens.text.arguments import includes

_GOALS = {"case": CASE, "goal": TEXT, "name": TEXT, "wanted": TEXT, "contains": TEXT, "_weight": FLOAT}


class _Subgoals(Struct, gc=False):
    subgoals: tuple[Subgoal, ...] = ()
    equivalent_tools: list[list[str]] = []


def with_subgoal_scores(tables: Tables, scores: pl.DataFrame) -> pl.DataFrame:
    """`scores` and one more for each subgoal. One that the log has scored already takes only the case's weight."""
    goals = _goals(tables)
    if goals.is_empty():
        return scores
    named = goals.select(KEY, "_weight", name="goal", is_subgoal=True)
    unscored = goals.join(scores.select(KEY, goal="name"), on=[KEY, "goal"], how="anti", maintain_order="left")
    reached = pl.concat([_by_call(tables, unscored), _by_text(tables, unscored)]).group_by(KEY, "goal").min()
    new = (
        unscored.filter("has_steps")
        .join(reached, on=[KEY, "goal"], how="left", maintain_order="left")
        .select(KEY, "_weight", name="goal", step="index", source=pl.lit("rule"), is_subgoal=True)
        .with_columns(value=pl.col("step").is_not_null().cast(FLOAT))
    )
    return pl.concat([scores.update(named, on=[KEY, "name"]), new], how="diagonal")


def _goals(tables: Tables) -> pl.DataFrame:
    """A subgoal with nothing but a name is a tool of that name, or that text."""
    found, rows = golden(tables), []
    for number, case in enumerate(found.decoded(_Subgoals)):
        seen: Counter[str] = Counter()
        for goal in case.subgoals:
            seen[goal.name] += 1
            label = goal.name if seen[goal.name] == 1 else f"{goal.name} #{seen[goal.name]}"
            is_bare = goal.tool is None and goal.contains is None
            tool, text = (goal.name, goal.name) if is_bare else (goal.tool, goal.contains)
            name = tool and aliases(case.equivalent_tools).get(tool, tool)
            rows.append((number, label, name, canonical(goal.arguments), text, goal.weight, is_bare))
    goals = pl.DataFrame(rows, _GOALS | {"is_bare": BOOL}, orient="row")
    return found.runs.select(KEY, "case", "has_steps").join(goals, on="case", maintain_order="left_right")


def _holds_text() -> pl.Expr:
    return pl.col("text").str.to_lowercase().str.contains(pl.col("contains").str.to_lowercase(), literal=True)


def _by_call(tables: Tables, goals: pl.DataFrame) -> pl.DataFrame:
    worked = case_calls(tables).filter(pl.col("is_error").ne_missing(True)).select(KEY, "index", "name")
    calls = (
        tables.step_rows.select(KEY, "index", "arguments", "text")
        .join(goals.join(worked, on=[KEY, "name"]).lazy(), on=[KEY, "index"])
        .filter(pl.col("is_bare") | pl.col("contains").is_null() | _holds_text())
        .select(KEY, "goal", "index", "wanted", arguments=pl.when(pl.col("wanted").is_not_null()).then("arguments"))
        .collect()
    )
    return calls.filter(on_distinct(calls.select("wanted", "arguments"), includes, BOOL)).select(KEY, "goal", "index")


def _by_text(tables: Tables, goals: pl.DataFrame) -> pl.DataFrame:
    worded = goals.filter(pl.col("is_bare") | pl.col("name").is_null()).select(KEY, "goal", "contains")
    said = steps_of(tables, worded).filter(pl.col("kind").is_in(["model", "tool"]), pl.col("is_error").ne_missing(True))
    return said.join(worded.lazy(), on=KEY).filter(_holds_text()).select(KEY, "goal", "index").collect()
