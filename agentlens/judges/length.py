"""Does a judge reward length for its own sake?"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isnan

import polars as pl

from agentlens.judges import checks
from agentlens.judges.checks import Check, Row
from agentlens.judges.judgments import IS_HUMAN, PEOPLE, Judgments, Y, beside
from agentlens.stats import bias, logistic
from agentlens.stats.sample import FEWEST_UNITS, Interval
from agentlens.tables.schema import FLOAT, TEXT

FAVOURS_LONGER, MAY_FAVOUR, ASSOCIATION = "favours longer", "may favour longer", "association"
LIKE_OTHERS, OTHERS, SECOND_PERSON = "no more than others", "other judges", "a second person"
TWICE_AS_LONG = 1 / 3  # (2 − 1) / (2 + 1)
_CAUTIONS = {
    ASSOCIATION: "With no reference this is only an association: longer answers may be better. Add human labels.",
    MAY_FAVOUR: "Noise in the reference can also cause this. A second person's labels on the same items would tell.",
    LIKE_OTHERS: "Length goes with some judges' verdicts no more than with other raters', who may share the taste.",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Verbosity(Check):
    """`estimate` is in log-odds for a unit of (a − b) / (a + b). `doubling` is what twice the length gains.

    `expected` is the effect that the `placebo` rater would show if as sharp as this judge, and `excess` the rest.
    """

    def details(self) -> list[pl.Series]:
        return [
            checks.written(self.table, "doubling", "twice as long", "share", signed=True),
            self.table["reference"].alias("given"),
            checks.written(self.table, "expected", "placebo", "number"),
        ]


def verbosity(judgments: Judgments, *, confidence_level: float = 0.95) -> Verbosity:
    """The effect of length on each judge's verdict, given what people (or else the other judges) said.

    No reference is perfect, so length explains something for every rater. The verdict therefore rests on the excess
    over a placebo: a second person, or other judges.

    >>> import agentlens as al
    >>> verbosity(al.judges.example()).table.filter(verdict="favours longer")["judge"].to_list()
    ['sim-gemini']
    """

    def rows(part: Judgments) -> Iterator[Row]:
        votes = _votes(part)
        return (_check(judge, votes, confidence_level) for judge in checks.raters(part))

    extra = dict.fromkeys(("doubling", "expected", "excess", "excess_low", "excess_high"), FLOAT)
    table = checks.tabulate(judgments, confidence_level, rows, **extra, reference=TEXT, placebo=TEXT)
    sure = checks.flagged(table, FAVOURS_LONGER)
    found = "Length sways {} more than other raters." if sure else "Longer answers do better under {}."
    suspects = sure or checks.flagged(table, MAY_FAVOUR, ASSOCIATION)
    return Verbosity.of(
        judgments,
        table,
        confidence_level,
        *(note for verdict, note in _CAUTIONS.items() if verdict in table["verdict"]),
        title="length effect",
        headline=checks.finding(table, suspects, found, "No judge stands out for rewarding length."),
        method="A logistic fit of each judge's verdicts on the slot, the reference label and the relative difference "
        "in length, set beside the same fit for a placebo rater. Intervals are clustered by item.",
    )


def _votes(part: Judgments) -> pl.DataFrame:
    """Verdicts between 0 and 1. Scores are stretched to that range, and their intercept takes the slot's place."""
    if part.is_pairwise:
        votes = part.duels
    else:
        stretched = ((Y - Y.min()) / (Y.max() - Y.min())).fill_nan(0.5).over("human")
        votes = part.votes.drop_nulls("y").with_columns(y=stretched, slot=1.0)
    return votes.filter("random").drop_nulls("longer")


def _check(judge: str, votes: pl.DataFrame, level: float) -> Row:
    mine, rest = votes.filter(judge=judge), votes.filter(pl.col("judge") != judge)
    if not mine["longer"].ne(0).any():
        return checks.unmeasured(judge, "answers of different lengths, in first_length and second_length, or length")
    n_items, judges = int(votes["cluster"].to_numpy().max()) + 1, rest.filter(~IS_HUMAN)
    for reference in (PEOPLE, OTHERS):
        # A judge's two orders share its view of the pair, so they count as one rater.
        raters = rest.filter(IS_HUMAN) if reference == PEOPLE else _pooled(judges, "judge").with_columns(n=1)
        if fit := _fit(beside(mine, label=raters), n_items):
            found = _excess(fit, mine, raters, judges if reference == PEOPLE else judges.clear(), n_items, level)
            return _with_placebo(judge, fit, found, reference, level) | {"reference": reference}
    fit = logistic.fit(mine["slot", "longer"].to_numpy(), mine["y"].to_numpy(), mine["cluster"].to_numpy())
    return _row(judge, fit, level, ASSOCIATION, ASSOCIATION)


def _pooled(votes: pl.DataFrame, *by: str) -> pl.DataFrame:
    """The mean of the `n` votes on a unit that are alike in these columns."""
    means = pl.col("y", "slot", "longer").exclude(by).mean()
    return votes.group_by("cluster", "unit", *by, maintain_order=True).agg(means, n=pl.len())


def _given_the_rest(raters: pl.DataFrame) -> pl.DataFrame:
    several = raters.filter(pl.len().over("unit") > 1)
    return several.with_columns(label=((Y.sum() - Y) / (pl.len() - 1)).over("unit"))


def _fit(rows: pl.DataFrame, n_items: int) -> logistic.Fit | None:
    if rows["cluster"].n_unique() < FEWEST_UNITS:
        return None
    design = rows.select("slot", pl.col("label") - 0.5, "longer").to_numpy()
    outcome, item, count = (rows[name].to_numpy() for name in ("y", "cluster", "n"))
    return logistic.fit(design, outcome, item, count=count, n_items=n_items)


def _excess(
    fit: logistic.Fit, mine: pl.DataFrame, raters: pl.DataFrame, judges: pl.DataFrame, n_items: int, level: float
) -> tuple[Interval, bool] | None:
    """The excess over each of the `raters` in turn, else over the `judges`; and whether it was the former."""
    each = _given_the_rest(raters)
    # The judge is fitted on the very labels that the placebo gets, which are noisier than the whole panel's.
    alike = mine.join(each.select("unit", "label"), on="unit", maintain_order="left")
    for own, rows in ((_fit(alike, n_items), each), (fit, beside(_pooled(judges, "slot", "longer"), label=raters))):
        placebo = own and _fit(rows, n_items)
        if own and placebo and not isnan((excess := bias.excess(own, placebo).interval(level)).low):
            return excess, rows is each
    return None


def _with_placebo(
    judge: str, fit: logistic.Fit, found: tuple[Interval, bool] | None, reference: str, level: float
) -> Row:
    if found is None:
        return _row(judge, fit, level, "may favour shorter", MAY_FAVOUR)
    excess, placebo = found[0], SECOND_PERSON if found[1] and reference == PEOPLE else OTHERS
    # Beside judges that reward length, a fair one would seem to punish it.
    shorter = "favours shorter" if excess.high < 0 and placebo == SECOND_PERSON else checks.NO_SIGN
    row = _row(judge, fit, level, shorter, FAVOURS_LONGER if excess.low > 0 else LIKE_OTHERS)
    ends = {"excess": excess.estimate, "excess_low": excess.low, "excess_high": excess.high}
    return row | ends | {"expected": float(fit.coef[-1]) - excess.estimate, "placebo": placebo}


def _row(judge: str, fit: logistic.Fit, level: float, shorter: str, longer: str) -> Row:
    found = fit.term(-1).interval(level)
    if isnan(found.estimate):
        return checks.unmeasured(judge, "lengths that vary apart from the slot and the reference")
    at_equal_length = fit.design[:, :-1] @ fit.coef[:-1]
    doubling = bias.gain(at_equal_length, found.estimate * TWICE_AS_LONG)
    verdict = checks.against(found, 0, shorter, longer, checks.NO_SIGN)
    return checks.measured(judge, found, len(at_equal_length), verdict, doubling=doubling)
