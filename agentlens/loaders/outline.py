"""What assembly sees of the runs: their short columns, and a checksum of the rest."""

from zlib import crc32

import polars as pl

from agentlens.loaders.frames import filled
from agentlens.loaders.harness import NOTE, ONLY_SOLVED, PARTS, RESULTS
from agentlens.loaders.implied import IMPLYING
from agentlens.tables.schema import INT, KEY, ORIGIN, RUNS, TEXT

HINTS = ("_label", NOTE, RESULTS, PARTS, ONLY_SOLVED, *IMPLYING)  # They speak to assembly alone.
TWIN = "_twin"  # The `ORIGIN` that fills in what this run leaves unknown.
LENDERS = "_lenders"  # The `ORIGIN`s whose scores are this run's too.
HAS_SCORES = "_has_scores"
TOTAL, COUNT = "_total", "_count"  # Of the values of the score that defines success.
OUTCOME = "outcome"  # The column that defines success, unless it is a short one.
_REST = "_rest"

_WHERE = {KEY, "format", "source", "_verdict_only", "_flags_errors", "_records_answers"}  # These differ in a copy.
_SHORT = _WHERE | {
    *("run_id", "agent", "model", "suite", "task_id", "trial", "success", "score", "status", "started_at"),
    *("duration", "cost", "evaluation", "_identity", "_outcome", "_config", "_steps", *HINTS),
}


def with_origins(runs: pl.DataFrame, start: int) -> pl.DataFrame:
    return runs.with_columns(pl.int_range(start, start + runs.height, dtype=INT).alias(ORIGIN))


def outline(runs: pl.DataFrame, scores: pl.DataFrame, outcome: str | None) -> pl.DataFrame:
    short = _short(runs)
    rows = runs.select(
        ORIGIN,
        *short,
        checksum(runs.drop(ORIGIN, *short)).alias(_REST),
        pl.col(KEY).is_in(scores[KEY].implode()).alias(HAS_SCORES),
    ).with_columns(_records_answers=runs["_records_answers"] | runs["output"].is_not_null())
    rows = rows.cast({name: TEXT for name in (NOTE, PARTS) if name in short})  # A log may have a label of that name.
    if outcome is None:
        return rows
    value = pl.col("value")
    sums = scores.filter(name=outcome).group_by(KEY).agg(value.sum().alias(TOTAL), value.count().cast(INT).alias(COUNT))
    rows = rows.with_columns(runs[outcome].alias(outcome_column(outcome))) if is_number(runs, outcome) else rows
    return rows.join(sums, on=KEY, how="left", maintain_order="left")


def outcome_column(name: str) -> str:
    return name if name in _SHORT else OUTCOME


def is_number(runs: pl.DataFrame, name: str) -> bool:
    return name in runs.columns and (runs[name].dtype.is_numeric() or runs[name].dtype == pl.Boolean)


def checksum(rows: pl.DataFrame) -> pl.Expr:
    """Equal for rows with equal values, whatever other columns are unknown."""
    total = pl.repeat(0, pl.len(), dtype=pl.UInt64)
    for column in rows:
        if column.count():
            value = pl.col(column.name)
            total ^= pl.when(value.is_not_null()).then(value.hash(crc32(column.name.encode()))).otherwise(0)
    return total


def content(outlines: pl.DataFrame) -> pl.Expr:
    """Equal for two copies of a run, wherever they were found."""
    return checksum(outlines.select(*_short(outlines), _REST).drop(_WHERE | IMPLYING.keys(), strict=False))


def with_scores_lent(outlines: pl.DataFrame, loans: pl.DataFrame) -> pl.DataFrame:
    """Give the run of each `KEY` in `loans` the scores of the run whose key is `lender`."""
    sums = [name for name in (TOTAL, COUNT) if name in outlines.columns]
    lenders = outlines.filter(HAS_SCORES).select(ORIGIN, *sums, lender=KEY)
    lent = loans.join(lenders, on="lender").sort(ORIGIN).group_by(KEY).agg(pl.col(sums).sum(), lent=ORIGIN)
    rows = outlines.join(lent, on=KEY, how="left", suffix="_lent", maintain_order="left")
    earlier = pl.col(LENDERS) if LENDERS in rows.columns else pl.lit([], pl.List(INT))
    return rows.with_columns(
        pl.concat_list(earlier.fill_null([]), pl.col("lent").fill_null([])).alias(LENDERS),
        *(pl.sum_horizontal(name, f"{name}_lent") for name in sums),
    ).drop("lent", *(f"{name}_lent" for name in sums))


def rows_needed(outlines: pl.DataFrame) -> pl.Series:
    """The parsed rows that `filled_in` reads."""
    needed = [outlines[name].explode() if name == LENDERS else outlines[name] for name in _links(outlines)]
    return pl.concat(needed).drop_nulls().unique()


def counted_from(outlines: pl.DataFrame, first: int) -> pl.DataFrame:
    """What `filled_in` reads of the outlines, for parsed rows that are numbered from this one."""
    return outlines.select(*_short(outlines), pl.col(_links(outlines)) - first)


def filled_in(outlines: pl.DataFrame, runs: pl.DataFrame, scores: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The whole runs and the scores of these outlines, from parsed runs that have their `ORIGIN`."""
    rest = runs.drop(short := _short(runs))

    def at(rows: pl.Series) -> pl.DataFrame:
        return rows.to_frame(ORIGIN).join(rest, on=ORIGIN, how="left", maintain_order="left")

    is_same = outlines[ORIGIN].equals(runs[ORIGIN])
    whole = rest if is_same else at(outlines[ORIGIN])
    if TWIN in outlines.columns:
        whole = filled(
            whole, at(outlines[TWIN]).select(name for name in rest.columns if name in RUNS or name[0] != "_")
        )
    own = scores if is_same else scores.filter(pl.col(KEY).is_in(outlines[KEY].implode()))
    if LENDERS in outlines.columns:
        loans = outlines.select(KEY, LENDERS).explode(LENDERS)
        loans = loans.join(runs.select(ORIGIN, lender=KEY), left_on=LENDERS, right_on=ORIGIN, maintain_order="left")
        lent = loans.join(scores, left_on="lender", right_on=KEY, maintain_order="left_right")
        own = pl.concat([own, lent.select(scores.columns)])
    columns = whole.to_dict() | outlines[short].to_dict()
    return pl.DataFrame([columns[name] for name in runs.columns if name not in (ORIGIN, *HINTS)]), own


def _short(runs: pl.DataFrame) -> list[str]:
    return [name for name in runs.columns if name in _SHORT]


def _links(outlines: pl.DataFrame) -> list[str]:
    return [name for name in (ORIGIN, TWIN, LENDERS) if name in outlines.columns]
