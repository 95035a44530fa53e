"""Does a judge agree with people, with other judges, and with itself?"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isnan

import numpy as np
import polars as pl

from agentlens.display.numbers import number
from agentlens.display.result import Result
from agentlens.judges import checks
from agentlens.judges.checks import Check, Row
from agentlens.judges.judgments import IS_HUMAN, PEOPLE, RATER, Judgments, Y
from agentlens.judges.position import LEANING
from agentlens.metrics.per_run import codes
from agentlens.stats.agreement import cohen_kappa, krippendorff_alpha
from agentlens.tables.schema import FLOAT, TEXT
from agentlens.text.words import count

GOOD_KAPPA, MOST_DRIFT, MOST_UNPARSED, MOST_LEVELS = 0.6, 0.1, 0.05, 12
FEWEST_SHARED = 30  # The alpha among people has no interval, so it is left out unless they share this many cases.
WEAK, DRIFTS, TOO_MANY = "weak", "drifts", "too many"
_SLOTS = {1.0: "first", 0.0: "tie", -1.0: "second"}
_MINE, _OTHER = pl.col("mine"), pl.col("other")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Agreement(Check):
    """One row a judge and `other` rater. `estimate` is Cohen's kappa. `confusion` counts each pair of verdicts."""

    confusion: pl.DataFrame

    def details(self) -> list[pl.Series]:
        rows = self.table
        return [checks.written(rows, "accuracy", "accuracy", "share"), checks.written(rows, "alpha", "alpha", "number")]


def agreement(judgments: Judgments, *, confidence_level: float = 0.95) -> Agreement:
    """Each judge against people, and against each other judge: Cohen's kappa, accuracy and Krippendorff's alpha.

    Several people's votes make one label: the sign of their mean, or the median of their scores.

    >>> import agentlens as al
    >>> agreement(al.judges.example()).table.filter(other="people").height
    4
    """
    cells = []

    def rows(part: Judgments) -> Iterator[Row]:
        for judge, both in _meetings(part):
            met = {(PEOPLE,): both.clear()} | both.sort("other", maintain_order=True).partition_by(
                "other", as_dict=True
            )
            for (other,), verdicts in met.items():
                yield _agreement(judge, verdicts, not part.is_pairwise, confidence_level) | {"other": other}
            cells.append(_confusion(judge, part.criteria[0], both))

    extra = dict.fromkeys(("accuracy", "accuracy_low", "accuracy_high", "alpha"), FLOAT)
    table = checks.tabulate(judgments, confidence_level, rows, other=TEXT, **extra)
    with_people = table.filter(other=PEOPLE).drop_nulls("low")
    basis, whom = (with_people, PEOPLE) if with_people.height else (table, "other judges")
    spread = " to ".join(dict.fromkeys(number(end, 2) for end in (basis["estimate"].min(), basis["estimate"].max())))  # type: ignore[arg-type]
    summary = f"Agreement with {whom} beyond chance (kappa) is {spread}."
    return Agreement.of(
        judgments,
        table,
        confidence_level,
        *_among_people(judgments),
        title="kappa",
        confusion=_in_words(pl.concat(cells), judgments).rename({"mine": "verdict", "theirs": "other_verdict"}),
        headline=checks.finding(table, (), "", summary),
        method=f"Kappa and alpha weigh a disagreement on a scale by its square. Good means surely above {GOOD_KAPPA}. "
        "Unparsed verdicts are left out. Intervals are clustered by item.",
    )


def disagreements(judgments: Judgments) -> Result:
    """What the raters do not agree on, most evenly split first: one row a pair or an answer, one column a rater.

    A judge that names both contestants, as in `v1 / v2`, changed its verdict with the order or on a repeat.

    >>> import agentlens as al
    >>> disagreements(al.judges.example()).table.columns[:4]
    ['item', 'a', 'b', 'spread']
    """
    checks.validate(judgments)
    votes = _parsed(judgments).with_columns(rater=RATER)
    winner = pl.when(_MINE > 0).then("a").when(_MINE < 0).then("b").otherwise(pl.lit("tie"))
    said = winner if judgments.is_pairwise else Y.round(3).cast(TEXT).str.strip_suffix(".0")
    split = votes.with_columns(said=said, spread=_MINE.std(ddof=0).over("unit")).filter(pl.col("spread") > 1e-9)
    keys = [name for name in ("item", "part", "criterion") if name == "item" or votes[name].count()]
    keys += ["a", "b", "spread"] if judgments.is_pairwise else ["a", "spread"]
    cells = split.group_by(*keys, "rater", maintain_order=True).agg(pl.col("said").unique().sort().str.join(" / "))
    cells = cells.with_columns(pl.col("rater").replace({key: f"{key} (judge)" for key in keys}))
    table = cells.pivot("rater", index=keys, values="said").sort("spread", descending=True, maintain_order=True)
    noun = "pair" if judgments.is_pairwise else "answer"
    return Result(
        table=table if judgments.is_pairwise else table.rename({"a": "model"}),
        headline=f"The verdicts differ on {table.height:,} of {count(votes['unit'].n_unique(), noun)}.",
        notes=judgments.caveats,
        sources=judgments.sources,
    )


def drift(judgments: Judgments, *, confidence_level: float = 0.95) -> Check:
    """The chance that a judge changes its verdict when asked the very same thing again.

    >>> import agentlens as al
    >>> drift(al.judges.example()).table.filter(verdict="drifts")["judge"].to_list()
    ['sim-qwen']
    """

    def rows(part: Judgments) -> Iterator[Row]:
        n = pl.col("len")
        alike = _parsed(part).group_by("judge", "cluster", "unit", "side", "mine").len().cast({"len": FLOAT})
        asked = alike.group_by("judge", "cluster", "unit", "side").agg(same=(n * (n - 1)).sum(), len=n.sum())
        for judge in checks.raters(part):
            repeated = asked.filter(n > 1, judge=judge) if part.judges else asked.clear()
            found = checks.share(repeated, 1 - pl.col("same") / (n * (n - 1)), confidence_level)
            row = checks.measured(judge, found, repeated.height, checks.against(found, MOST_DRIFT, "stable", DRIFTS))
            yield row if repeated.height else checks.unmeasured(judge, "the same question put to it twice")

    table = checks.tabulate(judgments, confidence_level, rows)
    headline = checks.finding(
        table, checks.flagged(table, DRIFTS), "Repeats differ under {}.", "No judge clearly drifts."
    )
    return Check.of(judgments, table, confidence_level, title="drift", unit="share", headline=headline)


def unparsed(judgments: Judgments, *, confidence_level: float = 0.95) -> Check:
    """The share of each judge's verdicts that are null: refusals, failures and replies that could not be read.

    >>> import agentlens as al
    >>> unparsed(al.judges.example()).table.filter(verdict="too many")["judge"].to_list()
    ['sim-qwen']
    """

    def rows(part: Judgments) -> Iterator[Row]:
        for judge in checks.raters(part):
            votes = part.votes.filter(judge=judge)
            found = checks.share(votes, Y.is_null(), confidence_level)
            verdict = "none" if found.estimate == 0 else checks.against(found, MOST_UNPARSED, "few", TOO_MANY)
            yield checks.measured(judge, found, votes.height, verdict)

    table = checks.tabulate(judgments, confidence_level, rows)
    clear = f"Unparsed: {judgments.votes.filter(judgments.is_checked)['y'].null_count():,} of the verdicts."
    headline = checks.finding(table, checks.flagged(table, TOO_MANY), "Many verdicts of {} are unparsed.", clear)
    return Check.of(judgments, table, confidence_level, title="unparsed", unit="share", headline=headline)


def _parsed(judgments: Judgments) -> pl.DataFrame:
    """The votes, with the verdict as a class or a score in `mine`."""
    return judgments.votes.drop_nulls("y").with_columns(mine=_verdict(judgments))


def _verdict(judgments: Judgments) -> pl.Expr:
    return LEANING if judgments.is_pairwise else Y


def _meetings(part: Judgments) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each judge's verdicts beside those of people and of each later judge, in terms of the slots that it saw."""
    votes, labels = _parsed(part).select("judge", "cluster", "unit", "side", "mine"), _labels(part)
    for at, judge in enumerate(checks.raters(part)):
        others = labels.filter(_OTHER.is_in([PEOPLE, *part.judges[at + 1 :]]))
        both = votes.filter(judge=judge).join(others, on=["unit", "side"], maintain_order="left")
        yield judge, both.select("other", "cluster", (pl.col("mine", "theirs") * pl.col("side")).replace(-0.0, 0.0))


def _labels(part: Judgments) -> pl.DataFrame:
    """What each `other` rater said of a unit, for each order. A judge's is its verdict in that order, if it saw it."""
    other = RATER.cast(pl.Enum([PEOPLE, *part.judges]))
    votes = part.votes.select("judge", "human", "random", "unit", "side", mine=_verdict(part), other=other).lazy()
    judges = votes.filter(~IS_HUMAN)
    people = votes.drop_nulls("mine").filter(IS_HUMAN, ~pl.col("judge").is_in(checks.raters(part)))
    # Labels sought for hard cases would understate agreement, so they count only when there are no others.
    people = people.filter(pl.col("random") | ~pl.col("random").any())
    label = (_MINE.mean().round(9).sign() if part.is_pairwise else _MINE.median()).alias("theirs")
    overall, keys = pl.concat([judges, people]).group_by("other", "unit").agg(label), ["other", "unit", "side"]
    in_order = judges.group_by(keys).agg(label)
    unseen = overall.join(votes.select("side").unique(), how="cross").join(in_order, on=keys, how="anti")
    return pl.concat([in_order, unseen], how="diagonal").drop_nulls("theirs").collect()


def _confusion(judge: str, criterion: str | None, both: pl.DataFrame) -> pl.DataFrame:
    counted = both.group_by("other", "mine", "theirs").len("n").sort("other", "mine", "theirs")
    levels = pl.max_horizontal(pl.col("mine", "theirs").n_unique().over("other"))
    return counted.filter(levels <= MOST_LEVELS).select(
        pl.lit(judge).alias("judge"),
        _OTHER.cast(TEXT),
        pl.lit(criterion, TEXT).alias("criterion"),
        "mine",
        "theirs",
        "n",
    )


def _agreement(judge: str, both: pl.DataFrame, scale: bool, level: float) -> Row:
    if both.is_empty():
        return checks.unmeasured(judge, "people's labels on some of the same items")
    x, y, item = (both[name].to_numpy() for name in ("mine", "theirs", "cluster"))
    kappa = cohen_kappa(x, y, item, scale=scale, level=level)
    accuracy = checks.rate(abs(x - y) < 1e-9, item, level)
    alpha = krippendorff_alpha(np.concatenate([x, y]), np.tile(np.arange(len(x)), 2), scale=scale)
    ends = {"accuracy": accuracy.estimate, "accuracy_low": accuracy.low, "accuracy_high": accuracy.high}
    row = checks.measured(judge, kappa, len(x), checks.against(kappa, GOOD_KAPPA, WEAK, "good"), alpha=alpha, **ends)
    return row | {"needs": "verdicts that are not all the same"} if isnan(kappa.estimate) else row


def _among_people(judgments: Judgments) -> list[str]:
    people = _parsed(judgments).filter(IS_HUMAN).filter(pl.len().over("unit") > 1)
    if people["unit"].n_unique() < FEWEST_SHARED or len(judgments.criteria) > 1:
        return []
    values = people["mine"].to_numpy()
    alpha = krippendorff_alpha(values, codes(people.select("unit")), scale=not judgments.is_pairwise)
    return [] if isnan(alpha) else [f"For comparison, people agree with each other at an alpha of {number(alpha, 2)}."]


def _in_words(confusion: pl.DataFrame, judgments: Judgments) -> pl.DataFrame:
    if judgments.is_pairwise:
        return confusion.with_columns(pl.col("mine", "theirs").replace_strict(_SLOTS, return_dtype=TEXT))
    return confusion
