"""Does a judge favour its own model, or its own family, more than the other judges do?"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from math import isnan
from typing import Any

import numpy as np
import polars as pl

from agentlens.errors import unknown
from agentlens.judges import checks
from agentlens.judges.checks import Check, Row
from agentlens.judges.families import Kinship, Scope
from agentlens.judges.judgments import IS_HUMAN, PEOPLE, Judgments, Y, beside
from agentlens.metrics.per_run import codes
from agentlens.stats import bias
from agentlens.stats.sample import FEWEST_UNITS, Interval
from agentlens.tables.schema import FLOAT, TEXT

FAVOURS_OWN, MAY_FAVOUR_OWN, UNRELATED = "favours its own", "may favour its own", "not related"
SUSPICION = "Self-preference may show in {}: its own side does better, from bias or sharpness."
SHARPER = "no more than a sharper judge"
NEUTRAL, RIVALS = "neutral judges", "its rival"
FEWEST_FOR_FIT = 4  # With fewer contestants, the fit cannot tell a sharper judge from a biased one.
_CAUTIONS = {
    MAY_FAVOUR_OWN: "A sharper judge also gives the leader more wins. A third rater on enough items can tell.",
    RIVALS: "Against a rival, the gap is both judges' bias together. Add a neutral judge to tell whose it is.",
    UNRELATED: "Relatives are told by name. If a name does not tell, pass families={name: family}.",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SelfPreference(Check):
    """`estimate` is in the row's `unit`. `gain` is always the rise in win rate, as a share."""

    @property
    def gains(self) -> pl.DataFrame:
        """The table with every estimate as a rise in win rate."""
        return self.table.with_columns(estimate="gain", low="gain_low", high="gain_high")

    def view(self) -> pl.DataFrame:
        fitted = self.table.with_columns(pl.when(unit="log-odds").then("estimate"))
        return self.table.select(
            *(name for name in ("criterion", "judge", "own") if name in self.table.columns),
            *checks.readable(self.gains, "added win rate", "share", self.confidence_level, signed=True),
            *[checks.written(fitted, "estimate", "log-odds", "number", signed=True)] * bool(fitted["estimate"].count()),
            "reference",
            "n",
            "verdict",
        )


def self_preference(
    judgments: Judgments,
    of: Scope | None = None,
    *,
    families: Mapping[str, str] | None = None,
    confidence_level: float = 0.95,
) -> SelfPreference:
    """How much more each judge favours its own `"model"` or `"family"` than the other judges do.

    By default: its own model where that competes, else its family. `families` is `{name: family}`, for judges and
    contestants whose names do not tell.

    >>> import agentlens as al
    >>> self_preference(al.judges.example()).table.filter(verdict="favours its own")["judge"].to_list()
    ['sim-gpt']
    """
    if of not in (None, "model", "family"):
        raise unknown("value of of=", of, ["model", "family"])

    def rows(part: Judgments) -> Iterator[Row]:
        kin = Kinship(part.models, families or {})
        duels = cache(partial(_duels, part, kin))
        for judge in checks.raters(part):
            scope = of or ("model" if kin.relatives(judge, part.contestants, "model") else "family")
            if own := kin.relatives(judge, part.contestants, scope):
                relatives = kin.relatives(judge, checks.raters(part), scope)
                can_fit = len(part.contestants) >= FEWEST_FOR_FIT
                yield _check(judge, duels(scope), relatives, can_fit, confidence_level) | {"own": ", ".join(own)}
            else:
                yield {"judge": judge, "n": 0, "verdict": UNRELATED}

    extra = dict.fromkeys(("gain", "gain_low", "gain_high"), FLOAT) | dict.fromkeys(("unit", "own", "reference"), TEXT)
    return preferences(judgments, checks.tabulate(judgments, confidence_level, rows, **extra), confidence_level)


def preferences(judgments: Judgments, table: pl.DataFrame, level: float) -> SelfPreference:
    sure, clear = checks.flagged(table, FAVOURS_OWN), "No judge shows a preference for its own."
    found = "Self-preference shows in {}." if sure else SUSPICION
    if (table["verdict"] == UNRELATED).all():
        clear = "No judge is related to one contestant more than to another."
    return SelfPreference.of(
        judgments,
        table,
        level,
        *(note for sign, note in _CAUTIONS.items() if sign in table["verdict"] or sign in table["reference"]),
        title="self-preference",
        headline=checks.finding(table, sure or checks.flagged(table, MAY_FAVOUR_OWN), found, clear),
        method="A logistic fit of each judge's verdicts on the slot, neutral judges' log-odds for the pair, and its "
        "own side. With under four contestants: its own side's win rate, less that under another rater on the same "
        "items, held against what a sharper judge would show. Intervals are clustered by item, and each judge's check "
        "stands uncorrected.",
    )


def own_side(judgments: Judgments, kin: Kinship, scope: Scope) -> tuple[pl.Expr, pl.Expr]:
    """For rows of `duels`: +1 where only `a` is the judge's own, −1 where only `b` is; and whether either is."""
    names = [*judgments.contestants, *judgments.judges]
    kinds = pl.Series(codes(pl.DataFrame({"kind": [kin.of(name, scope) for name in names]})))
    judge = pl.col("judge").replace_strict(dict(zip(names, kinds, strict=True)), default=-1)
    a, b = (pl.lit(kinds).gather(pl.col(side).to_physical()) for side in "ab")
    return (judge == a).cast(FLOAT) - (judge == b).cast(FLOAT), ~IS_HUMAN & ((judge == a) | (judge == b))


def _duels(part: Judgments, kin: Kinship, scope: Scope) -> pl.DataFrame:
    """What the check of every judge reads."""
    side, takes_part = own_side(part, kin, scope)
    duels = part.duels.select(
        "judge", "human", "random", "cluster", "unit", "slot", "y", own=side, takes_part=takes_part
    )
    return duels.with_columns(pair=codes(part.duels["a", "b"])).filter("random")


def _check(judge: str, duels: pl.DataFrame, relatives: list[str], can_fit: bool, level: float) -> Row:
    mine, others = duels.filter(judge=judge), duels.lazy().filter(~pl.col("judge").is_in(relatives))
    references = {
        NEUTRAL: others.filter(~IS_HUMAN, ~pl.col("takes_part")),
        PEOPLE: others.filter(IS_HUMAN),
        RIVALS: others.filter("takes_part"),
    }
    fits = (NEUTRAL, PEOPLE) if can_fit else ()
    fitted = ((name, _fitted(judge, mine, references[name], level)) for name in fits)
    gaps = ((name, _gap(judge, mine, rows.collect(), others.collect(), level)) for name, rows in references.items())
    for name, row in chain(fitted, gaps):
        if row:
            return row | {"reference": name}
    needs = "another judge or people on the same items: one judge alone cannot show a preference for its own"
    if not mine["own"].ne(0).any():
        needs = "verdicts that set its own side against another's"
    return checks.unmeasured(judge, needs)


def _fitted(judge: str, mine: pl.DataFrame, reference: pl.LazyFrame, level: float) -> Row | None:
    others = reference.select("y", "pair", "cluster").collect()
    mine = mine.filter(np.isin(mine["pair"].to_numpy(), others["pair"].to_numpy()))
    own = mine.filter(pl.col("own") != 0)
    if own["cluster"].n_unique() < FEWEST_UNITS or mine["pair"].n_unique() < FEWEST_FOR_FIT:
        return None
    judged, theirs = (
        (rows["y"].to_numpy(), rows["pair"].to_numpy(), rows["cluster"].to_numpy()) for rows in (mine, others)
    )
    n_items = max(judged[2].max(), theirs[2].max()) + 1
    effect, expected = bias.own_effect(judged, theirs, mine["slot"].to_numpy(), mine["own"].to_numpy(), n_items)
    found = effect.interval(level)
    if isnan(found.low):
        return None
    gain = Interval(*(bias.gain(expected, added) for added in vars(found).values()))
    return _row(judge, found, gain, own.height, "log-odds")


def _gap(judge: str, mine: pl.DataFrame, reference: pl.DataFrame, others: pl.DataFrame, level: float) -> Row | None:
    """`others` holds the `reference`, and every other rater that is no relative."""
    shared = beside(mine.filter(pl.col("own") != 0), theirs=reference)
    if shared["cluster"].n_unique() < FEWEST_UNITS:
        return None
    gap, slot = shared.select(pl.col("own") * (Y - pl.col("theirs")), pl.col("slot") * pl.col("own"))
    found = bias.mean_gap(gap.to_numpy(), slot.to_numpy(), shared["cluster"].to_numpy()).interval(level)
    row = _row(judge, found, found, shared.height, "share")
    if row["verdict"] == checks.NO_SIGN:
        return row
    side = 1 if found.estimate > 0 else -1
    is_bias = _is_bias(shared.with_columns(pl.col("own") * side), reference, others, level)
    unproved = SHARPER if is_bias is False else MAY_FAVOUR_OWN
    return row if is_bias else row | {"verdict": unproved if side > 0 else checks.NO_SIGN}


def _is_bias(shared: pl.DataFrame, reference: pl.DataFrame, others: pl.DataFrame, level: float) -> bool | None:
    """Whether a gap towards `own` is more than a difference in sharpness would give. None when nothing tells."""
    level = 2 * level - 1  # The gap has shown the side already, so these tests have one tail.

    def leanings(rows: pl.DataFrame, *raters: str) -> list[Any]:
        centred = (pl.col("y", *raters) - 0.5) * pl.col("own")
        units = rows.group_by("cluster", "unit", maintain_order=True).agg(centred.mean())
        return [units[name].to_numpy() for name in ("y", *raters, "cluster")]

    mine, theirs, item = leanings(shared, "theirs")
    if all(bias.beyond_sharpness(mine, theirs, bound, item).interval(level).low > 0 for bound in (mine, theirs)):
        return True
    is_main = pl.col("judge") == reference["judge"].mode().min()
    trios = beside(shared.drop("theirs"), theirs=reference.filter(is_main), third=others.filter(~is_main))
    if trios.is_empty():
        return None
    mine, theirs, third, item = leanings(trios, "theirs", "third")
    sharpness = bias.covariance(theirs, third, item).interval(level)
    excess = bias.beyond_sharpness(mine, theirs, third, item).interval(level)
    if not sharpness.low > 0:
        return None
    if excess.low > 0:
        return True
    # To clear a judge, sharpness must explain most of the gap, on most of the items.
    is_explained = excess.estimate / sharpness.estimate < (mine - theirs).mean() / 2
    return False if is_explained and trios.height > shared.height / 2 else None


def _row(judge: str, found: Interval, gain: Interval, n: int, unit: str) -> Row:
    verdict = checks.against(found, 0, "harder on its own", FAVOURS_OWN, checks.NO_SIGN)
    gains = {"gain": gain.estimate, "gain_low": gain.low, "gain_high": gain.high}
    return checks.measured(judge, found, n, verdict, unit=unit, **gains)
