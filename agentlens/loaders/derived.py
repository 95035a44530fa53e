"""What follows from a batch's steps: their places, which calls repeat, and their runs' totals."""

import polars as pl

from agentlens.loaders.frames import nulls
from agentlens.tables.schema import INT, KEY, TOKENS

TOTAL_TOKENS = pl.coalesce("total_tokens", pl.col("input_tokens") + pl.col("output_tokens"))
_IS_CALL = pl.col("kind") == "tool"


def finished_steps(steps: pl.DataFrame) -> pl.DataFrame:
    row, starts_run = pl.int_range(pl.len(), dtype=INT), pl.col(KEY).ne_missing(pl.col(KEY).shift())
    steps = steps.with_columns(
        TOTAL_TOKENS,
        index=row - pl.when(starts_run).then(row).forward_fill(),
        error_source=pl.coalesce("error_source", pl.when(_IS_CALL & pl.col("is_error")).then(pl.lit("tool"))),
        _characters=pl.col("text").str.len_bytes().cast(INT),
    )
    return steps.drop("bare_result").hstack(_repeats(steps))


def run_totals(steps: pl.DataFrame) -> pl.DataFrame:
    """One row for each run that has steps."""
    is_main, kind, text = pl.col("thread").is_null(), pl.col("kind"), pl.col("text")
    is_turn, started = is_main & (kind == "model"), pl.col("started_at")
    ended = started + pl.duration(microseconds=(pl.col("duration").fill_null(0) * 1e6).round())
    is_priced = (pl.col("total_tokens").is_null() | pl.col("cost").is_not_null()).all()
    is_answered = pl.when(is_turn | (is_main & _IS_CALL)).then(is_turn).last(ignore_nulls=True)
    # Each column of the steps, and the totals that are unknown without it.
    totals: dict[str, list[pl.Expr]] = {
        **{name: [pl.when(pl.col(name).count() > 0).then(pl.col(name).sum())] for name in TOKENS},
        "cost": [pl.when((pl.col("cost").count() > 0) & is_priced).then(pl.col("cost").sum().round(10))],
        "model": [pl.when(is_turn).then("model").first(ignore_nulls=True)],
        "started_at": [
            started.min(),
            # Rounded, since the last digit of a quotient depends on the length of the column.
            ((ended.max() - started.min()).dt.total_microseconds() / 1e6).round(6).replace(0.0, None).alias("duration"),
        ],
        "text": [
            pl.when(is_main & (kind == "user")).then(text).first(ignore_nulls=True).alias("input"),
            # A run that ends on a call has given no answer.
            pl.when(is_answered).then(text.filter(is_turn).last()).replace("", None).alias("output"),
        ],
    }
    return steps.group_by(KEY).agg(
        *(total for name, own in totals.items() if steps[name].null_count() < steps.height for total in own),
        _steps=pl.len().cast(INT),
        _characters=pl.col("_characters").sum(),
        _flags_errors=(_IS_CALL & pl.col("is_error").is_not_null()).any(),
    )


def _repeats(steps: pl.DataFrame) -> list[pl.Series]:
    """For each call, the index of the first that was the same, and of the first that had the same result too."""
    index, arguments, result = pl.col("index"), pl.col("arguments"), pl.col("result")
    calls = (
        steps.select(KEY, index, "thread", "tool", arguments, result=pl.coalesce("bare_result", "text"))
        .with_row_index("row")
        .filter(steps["kind"] == "tool")
        .with_columns(call=pl.struct(KEY, "thread", "tool", arguments).hash())
        .with_columns(outcome=pl.struct("call", result.hash()).hash())
    )
    # Unknown arguments equal nothing, and an unknown result may have been new.
    firsts = calls.select(
        _same_call=pl.when(arguments.is_null()).then(index).otherwise(index.first().over("call")),
        _same_result=pl.when(arguments.is_null() | result.is_null())
        .then(index)
        .otherwise(index.first().over("outcome")),
    )
    return [nulls(first.name, INT, steps.height).scatter(calls["row"], first) for first in firsts]
