"""Does the order of two answers change the verdict?"""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from agentlens.judges import checks
from agentlens.judges.checks import Check, Row
from agentlens.judges.judgments import Judgments, Y, mirrored
from agentlens.judges.ranking import fit_duels
from agentlens.tables.schema import FLOAT, INT, TEXT

CONSISTENT = 0.8
INCONSISTENT, FAVOURS_FIRST, FAVOURS_SECOND = "inconsistent", "favours first", "favours second"
LEANING = (Y - 0.5).round(9).sign()  # +1 where `a` won, 0 for a tie.


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SwapAgreement(Check):
    """`averaged` has each contestant's win rate when shown first, when shown second, and the mean of the two."""

    averaged: pl.DataFrame

    @property
    def slots(self) -> pl.DataFrame:
        """The first slot's share as a check of its own."""
        needs = pl.when(slot=checks.NOT_MEASURED).then(pl.lit("the same contestants shown in both slots"))
        ends = {"estimate": "first_share", "low": "first_low", "high": "first_high"}
        return self.table.with_columns(**ends, n="n_decisive", verdict="slot", needs=needs)

    def details(self) -> list[pl.Series]:
        return [checks.written(self.table, "first_share", "first slot wins", "share"), self.table["slot"]]


def swap_agreement(judgments: Judgments, *, confidence_level: float = 0.95) -> SwapAgreement:
    """Of the pairs judged in both orders, the share with the same winner, or a tie, both times.

    `first_share` is the first slot's share of decisive verdicts.

    >>> import agentlens as al
    >>> swap_agreement(al.judges.example()).table.filter(slot="favours first")["judge"].to_list()
    ['sim-gemini']
    """

    def rows(part: Judgments) -> Iterator[Row]:
        for judge in checks.raters(part):
            duels = _shown(part).filter(judge=judge)
            yield _swaps(judge, duels, confidence_level) | _slots(duels.filter(pl.col("slot") != 0), confidence_level)

    slots = dict.fromkeys(("first_share", "first_low", "first_high"), FLOAT) | {"n_decisive": INT, "slot": TEXT}
    table = checks.tabulate(judgments, confidence_level, rows, agreeing=FLOAT, **slots)
    swayed = checks.flagged(table, INCONSISTENT) + checks.flagged(table, FAVOURS_FIRST, FAVOURS_SECOND, column="slot")
    clear = "No judge is clearly swayed by the order."
    return SwapAgreement.of(
        judgments,
        table,
        confidence_level,
        title="swap agreement",
        unit="share",
        averaged=_averaged(judgments),
        headline=checks.finding(table, list(dict.fromkeys(swayed)), "The order of the answers sways {}.", clear),
        method=f"Pairs with an unparsed verdict are left out. Consistent means surely above {CONSISTENT:.0%}. A slot "
        "is favoured when it wins beyond what the contestants' strengths explain. Intervals are clustered by item.",
    )


def _shown(judgments: Judgments) -> pl.DataFrame:
    """The duels that a rater saw side by side, which those made from scores are not."""
    return judgments.duels if judgments.is_pairwise else judgments.votes.clear()


def _swaps(judge: str, duels: pl.DataFrame, level: float) -> Row:
    verdicts = duels.select("cluster", "unit", "side", leaning=LEANING)
    both = verdicts.filter(side=1).join(verdicts.filter(side=-1), on=["cluster", "unit"])
    pairs = both.group_by("cluster", "unit").agg(same=(pl.col("leaning") == pl.col("leaning_right")).mean())
    if pairs.is_empty():
        return checks.unmeasured(judge, "pairs judged in both orders")
    found = checks.share(pairs, pl.col("same"), level)
    verdict = checks.against(found, CONSISTENT, INCONSISTENT, "consistent")
    return checks.measured(judge, found, pairs.height, verdict, agreeing=pairs["same"].sum())


def _slots(duels: pl.DataFrame, level: float) -> Row:
    decisive = duels.filter(LEANING != 0)
    found = checks.share(decisive, pl.col("slot") == LEANING, level)
    verdict = checks.NOT_MEASURED
    # The first slot also wins when the better contestant is mostly shown first, so strengths are held fixed.
    if decisive.height and (effect := fit_duels(duels, ["slot"])[1].term(-1).interval(level)).low <= effect.high:
        verdict = checks.against(effect, 0, FAVOURS_SECOND, FAVOURS_FIRST, checks.NO_SIGN)
    shares = {"first_share": found.estimate, "first_low": found.low, "first_high": found.high}
    return {**shares, "n_decisive": decisive.height, "slot": verdict}


def _averaged(judgments: Judgments) -> pl.DataFrame:
    duels = mirrored(_shown(judgments).filter(judgments.is_checked, pl.col("slot") != 0))
    rates = duels.group_by("judge", *["criterion"] * (len(judgments.criteria) > 1), model="a").agg(
        shown_first=Y.filter(pl.col("slot") == 1).mean(), shown_second=Y.filter(pl.col("slot") == -1).mean()
    )
    rates = rates.with_columns(pl.col(pl.Categorical, pl.Enum).cast(TEXT)).sort(pl.col(TEXT))
    return rates.with_columns(averaged=(pl.col("shown_first") + pl.col("shown_second")) / 2)
