"""Does the answer rest on what the run was told?"""

import polars as pl

from agentlens.metrics.facts import HAS_STEPS, check_traces, once, steps_of
from agentlens.metrics.metric import good_share
from agentlens.tables.schema import BOOL, KEY
from agentlens.tables.tables import Tables
from agentlens.text.claims import claims, is_stated

_BATCH_BYTES = 2**28  # Of source text in memory at once.


@once
def checked_claims(tables: Tables) -> pl.DataFrame:
    """Each distinct `claim` of each run's answer, and whether it `is_grounded`."""
    runs = tables.run_rows.filter(HAS_STEPS).select(KEY, "_characters", claim=claims(pl.col("output")))
    runs = runs.filter(pl.col("claim").list.len() > 0)
    batches = runs.with_columns(batch=pl.col("_characters").fill_null(0).cum_sum() // _BATCH_BYTES).partition_by(
        "batch"
    )
    return pl.concat(_checked(tables, batch) for batch in batches or [runs])


def _checked(tables: Tables, runs: pl.DataFrame) -> pl.DataFrame:
    kind = pl.col("kind")
    # A sub-agent's prompt was written by the agent itself.
    is_source = (kind == "tool") | (kind.is_in(["system", "user"]) & pl.col("thread").is_null())
    steps = steps_of(tables, runs).filter(is_source)
    texts = steps.group_by(KEY).agg("text").with_columns(pl.col("text").list.join("\n").str.to_lowercase())
    sources = dict(texts.collect().iter_rows())
    found = runs.select(KEY, "claim").explode("claim").unique(maintain_order=True)
    verdicts = [is_stated(claim, sources.get(key, "")) for key, claim in found.iter_rows()]
    return found.with_columns(is_grounded=pl.Series(verdicts, dtype=BOOL))


def ungrounded(traces: Tables) -> pl.DataFrame:
    """The numbers, dates and identifiers in answers that no prompt or tool result holds.

    >>> import agentlens as al
    >>> ungrounded(al.example()).columns
    ['run_id', 'claim']
    """
    check_traces(traces)
    unstated = checked_claims(traces).lazy().filter(~pl.col("is_grounded"))
    return traces.named(unstated).select("run_id", "claim").collect()


grounding = good_share(
    "grounding",
    function=lambda tables: checked_claims(tables).group_by(KEY).agg(value=pl.col("is_grounded").mean()),
    meaning="Share of the numbers, dates and identifiers in the final answer that occur in a prompt or a tool result.",
    needs="steps, and a final answer that holds a number, a date or an identifier",
)

METRICS = (grounding,)
