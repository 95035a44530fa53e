"""Success where a log states none: from a reward or a word, whose meaning only all the runs together can show."""

import polars as pl

from agentlens.loaders.frames import complete, without_unknown
from agentlens.loaders.shards import Shards
from agentlens.loaders.spelling import word
from agentlens.tables.schema import BOOL, TEXT

_RESULTS = ("result", "outcome", "verdict")
VERDICT_HOLDERS = ("status", *_RESULTS)
_VERDICTS = {"pass": True, "passed": True, "correct": True, "fail": False, "failed": False, "incorrect": False}
_FAILED = ("failed", "failure")

_HAS_FIELD = "_has_success_field"
_CLUES = {"_is_reward": BOOL, "_status_word": TEXT, "_verdict": BOOL}
IMPLYING = {_HAS_FIELD: BOOL} | _CLUES  # The columns that `hints` adds.
_IS_FULL, _IS_OVER = pl.col("score") >= 1 - 1e-6, pl.col("score") > 1 + 1e-6


def hints(frame: pl.DataFrame, is_reward: bool) -> pl.DataFrame:
    """What `with_implied_success` needs to know of a user's own columns."""
    status = _words(frame, "status")
    found: dict[str, pl.Expr] = {"_status_word": pl.when(status.is_in([*_VERDICTS, *_FAILED])).then(status)}
    if "success" in frame:
        found[_HAS_FIELD] = pl.lit(True)
    else:
        found["_is_reward"] = pl.lit(is_reward or None, BOOL)
        found["_verdict"] = pl.coalesce(_said(_words(frame, name)) for name in _RESULTS)
    return without_unknown(frame.with_columns(**found).select(*found))


def with_implied_success(runs: Shards) -> Shards:
    """One thing decides in a file: its field for success, else its reward, else its status, else a verdict.

    A reward of 1 is a success, unless some are larger. `failed` is a verdict beside `passed`, and else a crash.
    """
    if _CLUES.keys().isdisjoint(runs.columns):
        return runs
    runs = runs.map(lambda rows: complete(rows, dict(rows.schema) | IMPLYING))
    is_open, status_word = ~_beside(runs, pl.col(_HAS_FIELD)), pl.col("_status_word")
    is_reward, said = is_open & pl.col("_is_reward"), pl.when(is_open).then(_said(status_word))
    by_reward = _beside(runs, is_reward) & ~_beside(runs, is_reward & _IS_OVER, "suite")
    by_status = _beside(runs, said.is_not_null()) & _beside(runs, said, "agent")
    implied = pl.when(by_reward).then(pl.when(is_reward).then(_IS_FULL)).when(by_status).then(said)
    success = pl.coalesce(implied.when(is_open).then("_verdict"), "success")
    crash = pl.when(pl.col("success").is_null() & status_word.is_in(_FAILED)).then(pl.lit("agent_error"))
    return runs.map(lambda rows: rows.with_columns(success=success).with_columns(status=pl.coalesce("status", crash)))


def without_implied(runs: pl.DataFrame) -> pl.DataFrame:
    """Parsed runs without the hints, and without a success or a crash that their other columns could imply."""
    success, status = pl.col("success"), pl.col("status")
    verdicts = (_said(_words(runs, name)) for name in ("log_status", *_RESULTS))
    follows = pl.any_horizontal(success.eq_missing(implied) for implied in (_IS_FULL, *verdicts))
    is_telling = (status != "completed") & ~_words(runs, "log_status").is_in(_FAILED, nulls_equal=True)
    if "error" in runs:
        is_telling &= pl.col("error").is_null()
    return runs.drop(IMPLYING, strict=False).with_columns(
        pl.when(~follows).then(success), pl.when(is_telling).then(status)
    )


def has_text(frame: pl.DataFrame, name: str) -> bool:
    return frame.schema.get(name) in (TEXT, pl.Categorical, pl.Enum)


def _said(words: pl.Expr) -> pl.Expr:
    return words.replace_strict(_VERDICTS, default=None, return_dtype=BOOL)


def _words(frame: pl.DataFrame, name: str) -> pl.Expr:
    return pl.lit(word(frame[name])) if has_text(frame, name) else pl.lit(None, TEXT)


def _beside(runs: Shards, holds: pl.Expr, *shared: str) -> pl.Expr:
    """Whether this holds for any run of the same file, or with the same value in one of these columns."""
    found = runs.distinct(pl.col("source", *shared).filter(holds))
    return pl.any_horizontal(pl.col(own.name).is_in(own.implode(), nulls_equal=True) for own in found)
