"""Success where a log states none: from a reward or a word, whose meaning only all the runs together can show."""

import polars as pl

from agentlens.loaders.shards import Shards
from agentlens.tables.schema import BOOL, TEXT

# Hints on the runs that state no success.
IS_REWARD, STATUS_WORD, VERDICT = "_is_reward", "_status_word", "_verdict"
IMPLYING = {IS_REWARD: BOOL, STATUS_WORD: TEXT, VERDICT: BOOL}
VERDICTS = {"pass": True, "passed": True, "correct": True, "fail": False, "failed": False, "incorrect": False}
FAILED = ("failed", "failure")


def with_implied_success(runs: Shards) -> Shards:
    """A reward of 1 is a success, unless some are larger. `failed` is a verdict beside `passed`, and else a crash."""
    if IMPLYING.keys().isdisjoint(runs.columns):
        return runs
    absent = [pl.lit(None, kind).alias(name) for name, kind in IMPLYING.items() if name not in runs.columns]
    runs = runs.map(lambda rows: rows.with_columns(absent))
    success, score, word = pl.col("success"), pl.col("score"), pl.col(STATUS_WORD)
    said = word.replace_strict(VERDICTS, default=None, return_dtype=BOOL)
    implied = pl.coalesce(
        pl.when(pl.col(IS_REWARD) & ~_beside(runs, pl.col(IS_REWARD) & (score > 1 + 1e-6), "suite")).then(
            score >= 1 - 1e-6
        ),
        pl.when(_beside(runs, said, "agent")).then(said),
        VERDICT,
    )
    success = pl.when(_beside(runs, success.is_not_null())).then(success).otherwise(implied)
    status = pl.coalesce("status", pl.when(success.is_null() & word.is_in(FAILED)).then(pl.lit("agent_error")))
    return runs.map(lambda rows: rows.with_columns(success=success, status=status))


def _beside(runs: Shards, holds: pl.Expr, *shared: str) -> pl.Expr:
    """Whether this holds for any run of the same file, or with the same value in one of these columns."""
    found = runs.distinct(pl.col("source", *shared).filter(holds))
    return pl.any_horizontal(pl.col(own.name).is_in(own.implode(), nulls_equal=True) for own in found)
