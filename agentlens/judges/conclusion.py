"""Does "the candidate beats the baseline" still hold once the judges' biases are taken out?"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import isnan

import numpy as np
import polars as pl
from scipy.special import expit

from agentlens.display import numbers
from agentlens.errors import AgentlensError
from agentlens.judges import checks
from agentlens.judges.checks import Row
from agentlens.judges.correction import corrected
from agentlens.judges.judgments import Judgments
from agentlens.judges.ranking import fit_duels
from agentlens.stats.sample import FEWEST_UNITS, Interval
from agentlens.tables.schema import BOOL, FLOAT, INT, TEXT

COLUMNS = {
    "step": TEXT,
    **dict.fromkeys(("estimate", "low", "high"), FLOAT),
    "n": INT,
    "verdict": TEXT,
    "decides": BOOL,  # Whether the conclusion must hold in this row to survive.
}
_STEPS = {"slot": "both orders weighed equally", "length": "at equal length"}


@dataclass(frozen=True)
class Corrections:
    """What the checks call for."""

    controls: Sequence[str]
    partial: Sequence[str]  # The judges that favour their own side.
    is_partial: pl.Expr  # True on the duels in which such a judge has a side.


def steps(
    judgments: Judgments, duels: pl.DataFrame, baseline: str, candidate: str, fixes: Corrections, level: float
) -> tuple[pl.DataFrame, list[str]]:
    """The candidate's win rate as judged and after each correction in turn, and the controls that could be applied."""

    def row(step: str, duels: pl.DataFrame, controls: Sequence[str], decides: bool = False) -> Row:
        found = _win_rate(duels, baseline, candidate, controls, level)
        return _row(step, found, int(duels["n"].sum())) | {"decides": decides}

    applied: list[str] = []
    direct = duels.filter(a=min(baseline, candidate), b=max(baseline, candidate))
    # Battles with other contestants speak for these two only when they seldom met.
    duels = direct if direct["cluster"].n_unique() >= FEWEST_UNITS else duels
    rows = [row("as judged", duels, [])]
    for control in fixes.controls:
        usable = duels.drop_nulls("longer") if control == "length" else duels
        if not isnan((found := row(_STEPS[control], usable, [*applied, control]))["estimate"]):
            duels, applied, rows = usable, [*applied, control], [*rows, found]
    kept = duels.filter(~fixes.is_partial)
    if kept.height == duels.height:
        rows[-1]["decides"] = len(rows) > 1
    elif not isnan((found := row("without self-preferring judges", kept, applied, True))["estimate"]):
        rows.append(found)
    else:
        unpooled = judgments.duels.filter(judgments.rated_by(None), pl.col("unit").is_in(duels["unit"].implode()))
        each = ((judge, unpooled.filter(judge=judge)) for judge in judgments.judges)
        rows += [row(f"by {judge} alone", own, applied, True) for judge, own in each if own.height]
    rows += _by_people(judgments, baseline, candidate, level)
    return pl.DataFrame(rows, COLUMNS).fill_nan(None), applied


def survives(table: pl.DataFrame) -> bool | None:
    """None when there was nothing to correct with."""
    deciding = table.filter("decides")["verdict"]
    return bool((deciding == table["verdict"][0]).all()) if len(deciding) else None


def sentence(table: pl.DataFrame, baseline: str, candidate: str) -> str:
    raw = table.row(0, named=True)
    claims = {"better": f"{candidate} beats {baseline}", "worse": f"{baseline} beats {candidate}"}
    claim = claims.get(raw["verdict"], f"{candidate} and {baseline} cannot be told apart")
    opening = f"As judged, {claim} ({candidate} wins {numbers.amount(raw['estimate'], 'share')})"
    if survives(table) is None:
        return f"{opening}; no correction applies."
    if survives(table):
        return f"{opening}, and that survives correction."
    last = table.filter("decides", pl.col("verdict") != raw["verdict"]).row(0, named=True)
    rate, span = numbers.amount(last["estimate"], "share"), numbers.span(last["low"], last["high"], "share")
    return f"{opening}, but that does not survive correction: {rate} ({span}) {last['step']}."


def _win_rate(duels: pl.DataFrame, baseline: str, candidate: str, controls: Sequence[str], level: float) -> Interval:
    if duels.is_empty():
        return Interval(np.nan)
    names, fit = fit_duels(duels, controls)
    if not {baseline, candidate} <= set(names):
        return Interval(np.nan)
    contrast = np.zeros(len(fit.coef))
    contrast[[names.index(candidate), names.index(baseline)]] = 1, -1
    # The rate in each slot is averaged, which is what judging both orders gives.
    slot = fit.coef[len(names)] if "slot" in controls else 0.0
    ends = vars(fit.effect(contrast).interval(level)).values()
    return Interval(*(float(expit([end + slot, end - slot]).mean()) for end in ends))


def _by_people(judgments: Judgments, baseline: str, candidate: str, level: float) -> Iterator[Row]:
    with suppress(AgentlensError):  # There are no labels for this pair.
        pairs = judgments.filter(*(pl.col(seat).is_in([baseline, candidate]) for seat in judgments.seats)).as_pairs()
        found = corrected(pairs, baseline, candidate, confidence_level=level).table.drop_nulls("low")
        for estimate, low, high, n in found["estimate", "low", "high", "n_labels"].rows():
            yield _row("with human labels", Interval(estimate, low, high), n) | {"decides": True}


def _row(step: str, found: Interval, n: int) -> Row:
    return {"step": step, **vars(found), "n": n, "verdict": checks.against(found, 0.5, "worse", "better")}
