"""A judged rate, corrected by a few human labels."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from agentlens.display import numbers
from agentlens.display.result import Result
from agentlens.errors import AgentlensError, unknown
from agentlens.judges import checks
from agentlens.judges.checks import Row
from agentlens.judges.judgments import IS_HUMAN, Judgments, Y, mirrored
from agentlens.judges.ranking import best_first
from agentlens.stats import ppi
from agentlens.stats.sample import FEWEST_UNITS
from agentlens.tables.schema import FLOAT, INT, TEXT
from agentlens.text.words import count, listing, that_apply

_COLUMNS = {
    "model": TEXT,
    **dict.fromkeys(("estimate", "low", "high", "judge_only", "labels_only", "labels_low", "labels_high"), FLOAT),
    "reliance": FLOAT,
    **dict.fromkeys(("n_labels", "n_unlabelled", "more_labels"), INT),
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Corrected(Result):
    """`reliance` is the weight λ of the judge. `more_labels` would narrow the interval to `width`."""

    unit: str
    is_difference: bool
    width: float
    confidence_level: float = 0.95

    def view(self) -> pl.DataFrame:
        rows, signed = self.table, self.is_difference
        return rows.select(
            "model",
            *checks.readable(rows, "corrected", self.unit, self.confidence_level, signed=signed),
            checks.written(rows, "judge_only", "judge alone", self.unit, signed=signed),
            checks.written(rows, "labels_only", "labels alone", self.unit, signed=signed),
            pl.col("n_labels").alias("labels"),
            pl.col("n_unlabelled").alias("unlabelled"),
            pl.col("more_labels").alias(f"more labels for a width of {numbers.size(self.width, self.unit)}"),
        )


def corrected(
    judgments: Judgments,
    baseline: str | None = None,
    candidate: str | None = None,
    *,
    judge: str | None = None,
    criterion: str | None = None,
    width: float = 0.1,
    confidence_level: float = 0.95,
) -> Corrected:
    """What people would have said of everything, from many verdicts and a random few labels (PPI++).

    It gives each contestant's mean score or win rate. With `baseline` and `candidate`, it gives the difference of
    their scores, or the candidate's win rate against the baseline. `width` is the interval's wanted width, end to end.

    >>> import agentlens as al
    >>> corrected(al.judges.example(), "v1", "v2").table["n_labels"].item()
    120
    """
    checks.validate(judgments, confidence_level)
    check_sides(judgments, baseline, candidate)
    if not width > 0:
        raise AgentlensError(f"width must be above 0, not {width}. Ten points is 0.1.")
    judgments = judgments.on(criterion)
    units = _units(judgments, judge)
    in_unit_range = bool(units["label"].is_between(0, 1).all())
    is_difference = baseline is not None and not judgments.is_pairwise
    if is_difference:
        units = _differences(units.filter(a=baseline), units.filter(a=candidate), f"{candidate} − {baseline}")
    elif baseline is not None:
        units = units.filter(a=candidate, b=baseline).with_columns(a=pl.lit(f"{candidate} against {baseline}"))
    if not units["label"].count():
        raise AgentlensError(
            "A correction needs a judge's verdicts, and people's labels on a random part of the same items"
            f"{', for both contestants' * is_difference}. Add rows with human=True, or pass labels= to al.judges.load."
        )
    groups = units.sort("a").partition_by("a")
    rows = [_row(group, in_unit_range and not is_difference, width, confidence_level) for group in groups]
    table = best_first(pl.DataFrame(rows, _COLUMNS).fill_nan(None), "estimate")
    unit = "share" if in_unit_range else "number"
    return Corrected(
        table=table,
        unit=unit,
        is_difference=is_difference,
        width=width,
        confidence_level=confidence_level,
        headline=_headline(table.row(0, named=True), unit, is_difference),
        notes=(*_notes(table, judgments), *judgments.caveats),
        method="PPI++: the labels' mean, moved by the judge's verdicts on the rest as far as the two are correlated. "
        "Several judges' verdicts are averaged. Intervals are clustered by item.",
        sources=judgments.sources,
    )


def check_sides(judgments: Judgments, baseline: str | None, candidate: str | None) -> None:
    if (baseline is None) != (candidate is None) or (baseline is not None and baseline == candidate):
        raise AgentlensError("Name two different contestants as baseline and candidate, or neither.")
    for name in {baseline, candidate} - {None, *judgments.contestants}:
        raise unknown("contestant", name, judgments.contestants)


def _units(judgments: Judgments, judge: str | None) -> pl.DataFrame:
    """One row for each thing that was judged, with the judges' mean and people's."""
    by_judge, votes = judgments.rated_by(judge) & ~IS_HUMAN, judgments.votes
    if judgments.is_pairwise:
        votes = mirrored(votes.filter(pl.col("a") != pl.col("b")))
    return (
        votes.with_columns(
            predicted=pl.when(by_judge).then(Y), label=pl.when(IS_HUMAN, "random").then(Y), was_judged=by_judge
        )
        .group_by("cluster", "part", "a", "b", maintain_order=True)
        .agg(pl.col("_weight").first(), pl.col("predicted", "label").mean(), pl.col("was_judged").any())
        .filter("was_judged")
    )


def _differences(baseline: pl.DataFrame, candidate: pl.DataFrame, name: str) -> pl.DataFrame:
    both = candidate.join(baseline, on=["cluster", "part"], nulls_equal=True, maintain_order="left")
    gaps = [pl.col(column) - pl.col(f"{column}_right") for column in ("predicted", "label")]
    return both.with_columns(*gaps, _weight=pl.max_horizontal("_weight", "_weight_right"), a=pl.lit(name))


def _row(units: pl.DataFrame, is_rate: bool, width: float, level: float) -> Row:
    label, item, weight = (units[name].to_numpy() for name in ("label", "cluster", "_weight"))
    parsed, n = units.drop_nulls("predicted"), units["label"].count()
    judged = float(np.average(parsed["predicted"], weights=parsed["_weight"])) if parsed.height else None
    row = {"model": units["a"][0], "judge_only": judged, "n_labels": n, "n_unlabelled": units.height - n}
    if not n:
        return row
    # Dropping what the judge failed on would change the population, so those get a guess that says nothing.
    predicted = units["predicted"].fill_null(judged or 0.0).to_numpy()
    found, alone = (
        ppi.corrected_mean(guess, label, item, weight, is_rate=is_rate, level=level)
        for guess in (predicted, np.zeros_like(predicted))
    )
    labels = dict(zip(("labels_only", "labels_low", "labels_high"), vars(alone.interval).values(), strict=True))
    return row | vars(found.interval) | labels | {"reliance": found.reliance, "more_labels": found.more_labels(width)}


def _headline(row: Row, unit: str, signed: bool) -> str:
    write = numbers.change if signed else numbers.amount
    return (
        f"{row['model']}: {write(row['estimate'], unit)} ({numbers.span(row['low'], row['high'], unit, signed=signed)})"
        f" after {count(row['n_labels'], 'human label')}, where the judge alone says {write(row['judge_only'], unit)}."
    )


def _notes(table: pl.DataFrame, judgments: Judgments) -> tuple[str, ...]:
    few = table.filter(pl.col("low").is_null())["model"]
    short = table.filter(pl.col("low").is_not_null(), pl.col("more_labels").is_null())["model"]
    sought = judgments.table.filter(IS_HUMAN, ~pl.col("random")).height
    told = {
        "This holds only if the labelled items were drawn at random.": True,
        f"Left out {count(sought, 'label')} sought for disagreements, which are no random sample.": sought,
        f"An interval needs labels on {FEWEST_UNITS} or more items, which {listing(few)} did not get.": len(few),
        f"For {listing(short)}, labelling everything would not reach that width: judge more items.": len(short),
    }
    return that_apply(told)
