"""Verdicts of judges and people, and the forms in which the checks read them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import polars as pl

from agentlens.display.result import Result
from agentlens.errors import AgentlensError, unknown
from agentlens.metrics.per_run import codes
from agentlens.stats.ratings import round_robin
from agentlens.tables.schema import BOOL, FLOAT, TEXT, Schema
from agentlens.text.words import count, listing

PEOPLE = "people"

_SHARED: Schema = {
    "criterion": TEXT,
    "part": TEXT,  # Tells apart the things judged within an item: turns, trials, requirements.
    "human": BOOL,
    "random": BOOL,  # False on a label that was sought because the case was hard.
    "_weight": FLOAT,
}
PAIRWISE: Schema = {
    **dict.fromkeys(("item", "judge", "first", "second", "winner"), TEXT),
    **dict.fromkeys(("p_first", "first_length", "second_length"), FLOAT),
    "ordered": BOOL,  # False where `first` is not known to have been shown first.
    "counts": BOOL,  # False on a verdict that is kept for the audit, but that a second judge overruled.
    **_SHARED,
}
POINTWISE: Schema = {"item": TEXT, "judge": TEXT, "model": TEXT, "score": FLOAT, "length": FLOAT, **_SHARED}

_POOL = ("item", "cluster", "part", "criterion", "human", "judge")  # What scores that share duels have in common.
_MET: Schema = {"left": pl.UInt32(), "right": pl.UInt32(), "won": FLOAT, "n": pl.Int32()}

IS_HUMAN, Y, N = pl.col("human"), pl.col("y"), pl.col("n")
RATER = pl.when(IS_HUMAN).then(pl.lit(PEOPLE)).otherwise("judge").alias("judge")  # With all people as one.


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Judgments(Result):
    """`table` has one row a verdict, pairwise or pointwise. `models` has the model behind each agent."""

    models: Mapping[str, str] = field(default_factory=dict)
    caveats: tuple[str, ...] = ()  # What every result made from these verdicts must say.

    def __post_init__(self) -> None:
        rows, kind = self.table, "pairwise verdict" if self.is_pairwise else "score"
        headline = f"{count(rows.height, kind)} on {count(rows['item'].n_unique(), 'item')}"
        object.__setattr__(self, "headline", f"{headline}, for {listing(self.contestants, 4)}")
        object.__setattr__(self, "notes", self.caveats)

    def __len__(self) -> int:
        return self.table.height

    @property
    def is_pairwise(self) -> bool:
        return "winner" in self.table.columns

    @property
    def seats(self) -> list[str]:
        """The columns that name contestants."""
        return ["first", "second"] if self.is_pairwise else ["model"]

    @cached_property
    def contestants(self) -> list[str]:
        return sorted({name for seat in self.seats for name in self.table[seat].unique()})

    @cached_property
    def judges(self) -> list[str]:
        """The judges that are not people."""
        return self.table.filter(~IS_HUMAN)["judge"].unique(maintain_order=True).to_list()

    @cached_property
    def criteria(self) -> list[str | None]:
        return self.table["criterion"].unique(maintain_order=True).to_list()

    def filter(self, *conditions: pl.Expr, **equal: Any) -> Self:
        """Keep the verdicts that meet every condition.

        >>> import agentlens as al
        >>> al.judges.example().filter(judge="sim-qwen").judges
        ['sim-qwen']
        """
        for name in equal.keys() - set(self.table.columns):
            raise unknown("column", name, self.table.columns)
        tests = [pl.col(k).is_in(v) if isinstance(v, list) else pl.col(k).eq_missing(v) for k, v in equal.items()]
        kept = self.table.filter(*conditions, *tests, pl.lit(True))
        if kept.is_empty():
            raise AgentlensError("No verdict meets these conditions. See .table for the values.")
        return replace(self, table=kept)

    def by_criterion(self) -> Iterator[Self]:
        """Criteria have scales and directions of their own, so no check pools them."""
        if len(self.criteria) == 1:
            yield self
        else:
            yield from (replace(self, table=rows) for rows in self.table.partition_by("criterion"))

    def on(self, criterion: str | None) -> Self:
        """One criterion's verdicts: by default the first that people labelled, else the first."""
        if criterion is not None and criterion not in self.criteria:
            raise unknown("criterion", criterion, filter(None, self.criteria))
        if len(self.criteria) == 1:
            return self
        chosen = criterion or [*self.table.filter(IS_HUMAN)["criterion"].head(1), *self.criteria][0]
        note = f"This is for the criterion {chosen}. Name another with criterion=."
        return replace(self.filter(criterion=chosen), caveats=self.caveats if criterion else (note, *self.caveats))

    @property
    def is_checked(self) -> pl.Expr:
        """Picks every judge's rows, or else people's."""
        return ~IS_HUMAN if self.judges else IS_HUMAN

    def rated_by(self, judge: str | None) -> pl.Expr:
        """Picks one judge's rows, or those of `"people"`. By default the checked ones that count."""
        if judge is None:
            return self.is_checked & pl.col("counts") if self.is_pairwise else self.is_checked
        if judge != PEOPLE and judge in self.table["judge"]:
            return pl.col("judge") == judge
        if judge in (PEOPLE, "human") and self.table["human"].any():
            return IS_HUMAN
        raise unknown("judge", judge, [*self.judges, *[PEOPLE] * self.table["human"].any()])

    def as_pairs(self) -> Self:
        """Pointwise scores as pairwise verdicts: of two scores on one item, the higher wins."""
        if self.is_pairwise:
            return self
        if self.duels.is_empty():
            raise AgentlensError("No rater scored two contestants on one item, so there are no pairs.")
        heats = self.table.select("item", "part", "criterion", RATER).unique(maintain_order=True).cast(pl.Categorical)
        duels = heats.join(self.duels, on=heats.columns, nulls_equal=True, maintain_order="left_right")
        winner = pl.when(Y > 0.5).then(pl.lit("first")).when(Y < 0.5).then(pl.lit("second")).otherwise(pl.lit("tie"))
        lengths = {"first_length": 1 + pl.col("longer"), "second_length": 1 - pl.col("longer")}
        pairs = duels.with_columns(first="a", second="b", winner=winner, p_first=Y, ordered=False, **lengths)
        return replace(self, table=pairs.with_columns(counts=True).select(*PAIRWISE).cast(pl.Schema(PAIRWISE)))

    def view(self) -> pl.DataFrame:
        unparsed = pl.col("winner" if self.is_pairwise else "score").null_count()
        return self.table.group_by(RATER, *["criterion"] * any(self.criteria), maintain_order=True).agg(
            verdicts=pl.len(), items=pl.col("item").n_unique(), unparsed=unparsed
        )

    @cached_property
    def votes(self) -> pl.DataFrame:
        """Each verdict, with codes for its item (`cluster`) and for what was judged (`unit`).

        A pair is turned so that `a` is the name that sorts first. Then `y` is the share of the win that went to `a`,
        `slot` is +1 where `a` was shown first, and `longer` is (a − b) / (a + b) of their lengths. A score has no
        `b`, and its length is set against the median.
        """
        if self.is_pairwise:
            kept = pl.col("first") <= pl.col("second")
            side, p = pl.when(kept).then(1.0).otherwise(-1.0), pl.col("p_first")
            columns = {
                "a": pl.when(kept).then("first").otherwise("second"),
                "b": pl.when(kept).then("second").otherwise("first"),
                "y": pl.when(kept).then(p).otherwise(1 - p),
                "counts": pl.col("counts"),
                "side": side,
                "slot": side * pl.col("ordered"),
                "longer": side * _contrast(pl.col("first_length"), pl.col("second_length")),
            }
        else:
            size = pl.col("length")
            columns = {"a": pl.col("model"), "b": pl.lit(""), "y": pl.col("score"), "side": pl.lit(1.0)}
            columns |= {"slot": pl.lit(0.0), "longer": _contrast(size, size.median()), "length": size}
        rows = self.table.select("item", "judge", *_SHARED, **columns, n=1, cluster=codes(self.table.select("item")))
        return _with_units(rows)

    @cached_property
    def duels(self) -> pl.DataFrame:
        """The parsed votes between two contestants, as enums. Of two scores on one item, the higher wins."""
        if not self.is_pairwise:
            return _by_score(self.votes, self.contestants, self.judges)
        names = pl.Enum(self.contestants)
        return self.votes.filter(Y.is_not_null(), pl.col("a") != pl.col("b")).cast({"a": names, "b": names})

    def pooled(self, judge: str | None, apart: Sequence[str] = ()) -> pl.DataFrame:
        """The duels that are `rated_by` the judge, where a row's `y` may be the mean of `n` judges' verdicts.

        Scores give far more duels than there are scores, so only the judges in `apart` keep rows of their own.
        """
        chosen, length = self.rated_by(judge), pl.col("length")
        if self.is_pairwise:
            return self.duels.filter(chosen)
        needs_others = (chosen & length.is_null()).any() & length.is_not_null().any()  # To lend their lengths.
        votes = self.votes.filter(chosen | needs_others)
        return _by_score(votes, self.contestants, [judge] if judge else apart).filter(chosen)


def mirrored(duels: pl.DataFrame) -> pl.DataFrame:
    """Each duel twice, once from each contestant's side."""
    turned = duels.with_columns(-pl.col("side", "slot", "longer"), a="b", b="a", y=1 - Y)
    return pl.concat([duels, turned])


def beside(rows: pl.DataFrame, **raters: pl.DataFrame) -> pl.DataFrame:
    """The rows that all these raters saw too, with each one's mean verdict."""
    for name, theirs in raters.items():
        rows = rows.join(theirs.group_by("unit").agg(Y.mean().alias(name)), on="unit", maintain_order="left")
    return rows


def _by_score(votes: pl.DataFrame, contestants: list[str], apart: Sequence[str]) -> pl.DataFrame:
    """A duel for each two scores of a rater on an item. Judges of the same answers share it, unless `apart`."""
    is_apart = pl.col("judge").is_in(apart)
    rater = pl.when(is_apart).then("judge").otherwise(RATER)
    votes = votes.drop_nulls("y").with_columns(
        rater=rater, judge=pl.when(is_apart | IS_HUMAN).then(rater).otherwise(pl.lit(""))
    )
    votes = votes.cast({"a": pl.Enum(contestants)}).with_columns(pl.col(TEXT).cast(pl.Categorical))
    scores = votes.group_by(pl.struct(_POOL).hash().alias("pool"), "rater", "a", maintain_order=True).agg(
        pl.col(_POOL).first(), pl.col("y", "length", "_weight").mean(), pl.col("random").all()
    )
    scores = pl.concat([scores, _gaps(scores)], how="diagonal").sort("a", maintain_order=True)
    pairs = pl.concat([pl.DataFrame(schema=_MET), *_met(scores)]).filter(N > 0)
    left = scores.select(*_POOL, "a", "_weight", "random", "length")[pairs["left"]]
    right = scores.select("a", "random", "length")[pairs["right"]]
    duels = left.with_columns(
        pairs["n"],
        pl.col("random") & right["random"],
        b=right["a"],
        y=pairs["won"] / pairs["n"],
        side=1.0,
        slot=0.0,
        longer=_contrast(pl.col("length"), pl.lit(right["length"])),
    )
    return _with_units(duels.drop("length"))


def _gaps(scores: pl.DataFrame) -> pl.DataFrame:
    """Null scores for a rater that lacks fewer than half of its pool's answers, so that it can share their duels."""
    answers = scores.drop("rater", "y").unique(["pool", "a"], keep="first")
    raters = scores.group_by("pool", "rater").len().join(answers.group_by("pool").len("size"), on="pool")
    lacking = raters.filter(pl.col("len").is_between(pl.col("size") / 2, "size", "none")).select("pool", "rater")
    absent = answers.join(lacking, on="pool").join(scores, on=["pool", "rater", "a"], how="anti")
    return absent.sort("cluster", "part", "criterion", "rater")  # So that sums come in one order every time.


def _met(scores: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Each two rows of a line-up, and what the `left` one `won` under the `n` raters that share it."""
    lineups = scores.with_row_index().group_by("pool", "rater", maintain_order=True).agg("a", "length", "index")
    shared, y = lineups.group_by("pool", "a", "length", maintain_order=True).agg("index"), scores["y"].to_numpy()
    for shape, alike in shared.group_by(pl.col("index", "a").list.len().name.suffix("_size"), maintain_order=True):
        rows = alike["index"].explode().explode().to_numpy().reshape(-1, *shape)
        a, b, won, n = round_robin(y[rows])
        found = rows[:, 0].take(a, 1), rows[:, 0].take(b, 1), won, n
        yield pl.DataFrame([values.ravel() for values in found], _MET)


def _with_units(rows: pl.DataFrame) -> pl.DataFrame:
    """People's labels seldom come with lengths, so a unit's length is shared among its rows."""
    rows = rows.with_columns(unit=pl.struct("cluster", "part", "criterion", "a", "b").hash())
    longer = pl.col("longer")
    if 0 < rows["longer"].count() < rows.height:
        shared = (N * longer).sum().over("unit") / (N * longer.is_not_null()).sum().over("unit")
        return rows.with_columns(longer.fill_null(shared.fill_nan(None)))
    return rows


def _contrast(a: pl.Expr, b: pl.Expr) -> pl.Expr:
    return ((a - b) / (a + b)).fill_nan(0.0)
