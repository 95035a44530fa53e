"""Ratings and win rates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.special import expit, softmax

from agentlens.analysis.arguments import as_columns
from agentlens.display.result import Result
from agentlens.errors import AgentlensError, unknown
from agentlens.judges import checks
from agentlens.judges.judgments import IS_HUMAN, Judgments, N, Y
from agentlens.stats import logistic, ratings
from agentlens.stats.sample import Ints
from agentlens.tables.schema import FLOAT, INT, TEXT
from agentlens.text.words import count, listing, that_apply

CONTROLS = {"slot": "slot", "length": "longer"}
MOST_CONTESTANTS = 2000
_WIN_RATE = pl.col("won").sum() / N.sum()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Ranking(Result):
    """`table` has `rating` on the Elo scale, and `raw_rating` before any control. `effects` has the controls."""

    matrix: pl.DataFrame  # The share of its battles that each row's contestant won against each column's.
    effects: pl.DataFrame
    confidence_level: float = 0.95

    @property
    def is_corrected(self) -> bool:
        return not np.allclose(self.table["rating"], self.table["raw_rating"], atol=0.5)

    def view(self) -> pl.DataFrame:
        rows = self.table.with_columns(estimate="rating")
        before = [checks.written(rows, "raw_rating", "uncorrected", "number")] * self.is_corrected
        shown = checks.readable(rows, "rating", "number", self.confidence_level)
        return rows.select("model", *shown, *before, checks.written(rows, "win_rate", "win rate", "share"), "n")

    def sections(self) -> dict[str, pl.DataFrame]:
        return {"": self.view(), "Controls, in log-odds": self.effects}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WinRates(Result):
    confidence_level: float = 0.95

    def view(self) -> pl.DataFrame:
        rows = self.table
        controlled = checks.written(rows, "length_controlled", "at equal length", "share")
        return rows.select("model", *checks.readable(rows, "win rate", "share", self.confidence_level), controlled, "n")


def rank(
    judgments: Judgments,
    *,
    judge: str | None = None,
    control: str | Sequence[str] | None = None,
    criterion: str | None = None,
    confidence_level: float = 0.95,
) -> Ranking:
    """Bradley–Terry ratings on the Elo scale, centred on 1000, with intervals clustered by item.

    `control` takes `"slot"`, `"length"` or both. `judge` names one judge or `"people"`; by default, all judges count.

    >>> import agentlens as al
    >>> rank(al.judges.example(), control=["slot", "length"]).table.columns[:4]
    ['model', 'rating', 'low', 'high']
    """
    checks.validate(judgments, confidence_level)
    judgments = judgments.on(criterion)
    duels = _duels(judgments, judge)
    ranking = ranking_of(duels, duels, as_columns(control), confidence_level)
    notes = (*ranking.notes, *_whose(judgments, judge), *judgments.caveats)
    return replace(ranking, notes=notes, sources=judgments.sources)


def win_rates(
    judgments: Judgments, *, judge: str | None = None, criterion: str | None = None, confidence_level: float = 0.95
) -> WinRates:
    """Each contestant's share of the battles that it fought, ties as halves, and the same at equal lengths.

    >>> import agentlens as al
    >>> win_rates(al.judges.example()).table.columns
    ['model', 'estimate', 'low', 'high', 'length_controlled', 'n']
    """
    checks.validate(judgments, confidence_level)
    judgments = judgments.on(criterion)
    duels = _duels(judgments, judge)
    rows = []
    for (name,), own in _sides(duels).partition_by("model", as_dict=True).items():
        won, item, n = (own[column].to_numpy() for column in ("won", "cluster", "n"))
        rate = checks.rate(won, item, confidence_level, n)
        rows.append({"model": name, **vars(rate), "length_controlled": None, "n": int(n.sum())})
    table = pl.DataFrame(rows, schema_overrides={"length_controlled": FLOAT}).fill_nan(None)
    if (sized := duels.drop_nulls("longer"))["longer"].ne(0).any():
        _, fit = fit_duels(sized, [*["slot"] * judgments.is_pairwise, "length"])
        if fit.term(-1).items:
            level = sized.with_columns(y=expit(fit.design @ np.append(fit.coef[:-1], 0))[fit.row])
            rates = _sides(level).group_by("model").agg(length_controlled=_WIN_RATE)
            table = table.update(rates.cast({"model": TEXT}), on="model")
    table = best_first(table, "estimate")
    return WinRates(
        table=table,
        confidence_level=confidence_level,
        headline=f"{table['model'][0]} wins most often: {table['estimate'][0]:.1%} of its battles.",
        notes=(*_whose(judgments, judge), *judgments.caveats),
        method="The rate at equal length comes from a Bradley–Terry fit with one term for length, set to zero.",
        sources=judgments.sources,
    )


def fit_duels(duels: pl.DataFrame, controls: Sequence[str], *, smooth: bool = True) -> tuple[list[str], logistic.Fit]:
    """The contestants, and a fit with their strengths followed by the controls."""
    names, a, b = _seats(duels)
    outcome, item, count = (duels[name].to_numpy() for name in ("y", "cluster", "n"))
    terms = [duels[CONTROLS[control]].to_numpy() for control in controls]
    return names, ratings.bradley_terry(a, b, outcome, item, len(names), terms, count=count, smooth=smooth)


def best_first(table: pl.DataFrame, column: str) -> pl.DataFrame:
    """Level contestants go by name, and not by the rounding errors of their sums."""
    return table.sort(-pl.col(column).round(9), "model", nulls_last=True)


def ranking_of(raw: pl.DataFrame, kept: pl.DataFrame, controls: Sequence[str], level: float) -> Ranking:
    """Ratings from the `kept` duels with the controls, beside those from the `raw` ones with none."""
    for control in set(controls) - CONTROLS.keys():
        raise unknown("control", control, CONTROLS)
    usable = kept.drop_nulls([CONTROLS[control] for control in controls]) if controls else kept
    if usable.is_empty():
        raise AgentlensError("Control for length needs first_length and second_length, or length.")
    battles = _battles(usable)
    _check_graph(battles)
    names, fit = fit_duels(usable, controls, smooth=bool(controls))
    size, effects = len(names), [fit.term(len(names) + at).interval(level) for at in range(len(controls))]
    for control in (c for c, found in zip(controls, effects, strict=True) if np.isnan(found.estimate)):
        raise AgentlensError(
            f"The effect of {control} cannot be told from the contestants' strengths: it needs to vary for the same "
            "contestants. Leave it out of control=."
        )
    centred = np.eye(size, len(fit.coef)) - np.pad(np.full(size, 1 / size), (0, len(controls)))
    ends = np.array([tuple(vars(fit.effect(contrast).interval(level)).values()) for contrast in centred])
    table = pl.DataFrame(ratings.ELO_CENTRE + ratings.ELO_PER_LOG_ODDS * ends, ["rating", "low", "high"], orient="row")
    before = (names, fit) if usable is raw else fit_duels(raw, [])
    strengths = dict(zip(before[0], before[1].coef, strict=True))
    raw_strength = np.array([strengths[name] for name in names])
    battles = battles.cast({"a": TEXT, "b": TEXT})
    records = battles.group_by(model="a").agg(win_rate=_WIN_RATE, n=N.sum())
    table = table.select(pl.Series("model", names), pl.all()).with_columns(
        raw_rating=ratings.ELO_CENTRE + ratings.ELO_PER_LOG_ODDS * (raw_strength - raw_strength.mean()),
        strength=softmax(ends[:, 0]),
    )
    table = best_first(table.join(records, on="model").fill_nan(None), "rating")
    first, second = (names.index(name) for name in table["model"][:2])
    lead = "clearly" if fit.effect(centred[first] - centred[second]).interval(level).low > 0 else "but not clearly"
    unsized = int(kept["n"].sum()) - int(usable["n"].sum())
    told = {
        f"Left out {count(unsized, 'verdict')} without lengths.": unsized,
        f"Intervals need {checks.TOO_FEW}.": table["low"].null_count(),
    }
    return Ranking(
        table=table,
        matrix=_matrix(battles, table["model"]),
        effects=pl.DataFrame([{"control": c, **vars(found)} for c, found in zip(controls, effects, strict=True)]),
        confidence_level=level,
        headline=f"{names[first]} ranks first, {lead} ahead of {names[second]}.",
        notes=that_apply(told),
        method="Bradley–Terry on the Elo scale, centred on 1000, with ties as halves and sandwich intervals clustered "
        f"by item. Controls: {listing(controls) or 'none'}.",
    )


def _duels(judgments: Judgments, judge: str | None) -> pl.DataFrame:
    duels = judgments.pooled(judge)
    if duels.is_empty():
        raise AgentlensError("No parsed verdict compares two contestants on one item, so there is nothing to rank.")
    return duels


def _whose(judgments: Judgments, judge: str | None) -> tuple[str, ...]:
    rows = judgments.votes.filter(judgments.rated_by(judge))
    is_mixed = judge is None and judgments.judges and judgments.table.select(IS_HUMAN.any()).item()
    told = {
        f"Left out {count(rows['y'].null_count(), 'unparsed verdict')}.": rows["y"].null_count(),
        'People\'s labels are not counted here. For theirs, pass judge="people".': is_mixed,
    }
    return that_apply(told)


def _seats(duels: pl.DataFrame) -> tuple[list[str], Ints, Ints]:
    names = pl.concat([duels["a"].unique(), duels["b"].unique()]).unique().sort()
    if len(names) > MOST_CONTESTANTS:
        raise AgentlensError(
            f"There are {len(names):,} contestants, over the limit of {MOST_CONTESTANTS:,}. Check that first and "
            "second hold the names of models, not their answers."
        )
    seat = np.cumsum(np.bincount(names.to_physical().to_numpy())) - 1
    a, b = (seat[duels[side].to_physical().to_numpy()] for side in "ab")
    return names.to_list(), a, b


def _battles(duels: pl.DataFrame) -> pl.DataFrame:
    """What `a` won against `b`, with each pair from both sides."""
    pairs = duels.group_by("a", "b").agg(won=(N * Y).sum(), lost=(N * (1 - Y)).sum(), n=N.sum().cast(INT))
    return pl.concat([pairs, pairs.with_columns(a="b", b="a", won="lost")])


def _sides(duels: pl.DataFrame) -> pl.DataFrame:
    """Each duel twice, with what each `model` `won` of its `n` battles."""
    return pl.concat(duels.select("cluster", "n", model=seat, won=N * y) for seat, y in (("a", Y), ("b", 1 - Y)))


def _check_graph(battles: pl.DataFrame) -> None:
    (names, a, b), has_won = _seats(battles), battles["won"].to_numpy() > 0
    met = ratings.groups(a, b, len(names), "weak")
    if met.any():
        parts = "; ".join(listing(np.array(names)[met == group], 4) for group in np.unique(met)[:4])
        raise AgentlensError(
            f"The comparisons are disconnected: these groups never met ({parts}). Add battles between them, or rank "
            "each group on its own with .filter()."
        )
    winner, loser = a[has_won], b[has_won]
    if (group := ratings.groups(winner, loser, len(names), "strong")).any():
        beaten = group[loser][group[winner] != group[loser]]
        unbeaten = np.array(names)[group == np.setdiff1d(group, beaten)[0]]
        rest = [name for name in names if name not in unbeaten]
        raise AgentlensError(
            f"Unbeaten: {listing(unbeaten)} never lost to or tied with {listing(rest)}, so no rating is finite. Add "
            "battles, leave one side out with .filter(), or use al.judges.win_rates."
        )


def _matrix(battles: pl.DataFrame, order: pl.Series) -> pl.DataFrame:
    at = {name: position for position, name in enumerate(order)}
    shares = np.full((len(at), len(at)), np.nan)
    row, column = (battles[side].replace_strict(at).to_numpy() for side in "ab")
    shares[row, column] = (battles["won"] / battles["n"]).to_numpy()
    headers = [f"vs {name}" if name == "model" else name for name in order]
    return pl.DataFrame(shares, headers, orient="row").fill_nan(None).insert_column(0, order)
