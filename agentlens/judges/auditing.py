"""`audit`: every check of every judge, what to do, and whether the conclusion stands."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl

from agentlens.analysis.summary import figures
from agentlens.display.result import Result
from agentlens.errors import AgentlensError
from agentlens.judges import checks, conclusion
from agentlens.judges.concordance import DRIFTS, TOO_MANY, WEAK, Agreement, agreement, drift, unparsed
from agentlens.judges.correction import check_sides
from agentlens.judges.families import Kinship
from agentlens.judges.favouritism import (
    FAVOURS_OWN,
    MAY_FAVOUR_OWN,
    SUSPICION,
    UNRELATED,
    SelfPreference,
    own_side,
    preferences,
    self_preference,
)
from agentlens.judges.judgments import PEOPLE, Judgments
from agentlens.judges.length import ASSOCIATION, FAVOURS_LONGER, MAY_FAVOUR, Verbosity, verbosity
from agentlens.judges.position import FAVOURS_FIRST, FAVOURS_SECOND, INCONSISTENT, SwapAgreement, swap_agreement
from agentlens.judges.ranking import Ranking, best_first, fit_duels, ranking_of
from agentlens.text.words import count, listing

SWAPS, OWN_MODEL, OWN_FAMILY, WITH_PEOPLE = (
    "swap agreement",
    "self-preference",
    "family preference",
    f"kappa with {PEOPLE}",
)
_EFFECTS = (OWN_MODEL, OWN_FAMILY, "verbosity")
_VERDICT, _CHECK = pl.col("verdict"), pl.col("check")
_IS_SWAYED = _VERDICT.is_in([INCONSISTENT, FAVOURS_FIRST, FAVOURS_SECOND])
_REWARDS_LENGTH = _VERDICT.is_in([FAVOURS_LONGER, MAY_FAVOUR]) | ((_VERDICT == ASSOCIATION) & (pl.col("low") > 0))
# Each piece of advice, with a place for the judges' names, and the rows that call for it.
_ADVICE = {
    "Judge both orders and average them: the order sways {}.": _IS_SWAYED,
    "Use a judge of another family in place of {}, which favoured its own.": _VERDICT == FAVOURS_OWN,
    "Add a judge of another family, to tell self-preference from sharpness in {}.": _VERDICT == MAY_FAVOUR_OWN,
    'Control for length, with rank(..., control="length"): longer answers do better under {}.': _REWARDS_LENGTH,
    "Report corrected rates, and sharpen the rubric: people often disagree with {}.": (_CHECK == WITH_PEOPLE)
    & (_VERDICT == WEAK),
    "Set the temperature to 0, or average repeats, for {}.": _VERDICT == DRIFTS,
    "Use structured output, or allow longer replies, for {}.": _VERDICT == TOO_MANY,
}
_GAPS = {
    SWAPS: "Judge both orders, to learn whether the order sways {}.",
    OWN_MODEL: "Use a judge of another family beside {}, whose own model competes.",
    OWN_FAMILY: "Use a judge of another family beside {}, whose own family competes.",
    WITH_PEOPLE: "Have people label 50 or more random items, to check and correct {}.",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Audit(Result):
    """`table` has one row a judge and check. `conclusion` has the candidate's win rate after each correction."""

    swap_agreement: SwapAgreement
    self_preference: SelfPreference
    verbosity: Verbosity
    agreement: Agreement
    ranking: Ranking | None  # After the corrections, with `raw_rating` from before them.
    conclusion: pl.DataFrame
    advice: tuple[str, ...]
    baseline: str | None
    candidate: str | None
    confidence_level: float = 0.95

    @property
    def survives(self) -> bool | None:
        """Whether the verdict on the two contestants is the same after correction. None when none applies."""
        return conclusion.survives(self.conclusion)

    def view(self) -> pl.DataFrame:
        return pl.DataFrame(
            {name: row[name] for name in ("criterion", "judge", "check") if name in row}
            | figures(row, row["unit"], self.confidence_level, signed=row["check"] in _EFFECTS)
            | {"n": row["n"], "verdict": row["verdict"]}
            for row in self.table.drop_nulls("estimate").iter_rows(named=True)
        )

    def sections(self) -> dict[str, pl.DataFrame]:
        steps = self.conclusion
        rates = checks.readable(steps, "win rate", "share", self.confidence_level)
        lacking = self.table.drop_nulls("needs").group_by("check", "needs", maintain_order=True)
        return {
            "": self.view(),
            "Not measured": lacking.agg(judges=pl.col("judge").unique(maintain_order=True)),
            f"{self.candidate} against {self.baseline}": steps.select("step", *rates, "n", "verdict"),
            "What to do": pl.DataFrame({"advice": self.advice}),
        }

    def to_dict(self) -> dict[str, object]:
        steps = Result(table=self.conclusion, notes=self.advice).to_dict()
        return super().to_dict() | {"conclusion": steps["table"], "survives": self.survives, "advice": steps["notes"]}


def audit(
    judgments: Judgments,
    baseline: str | None = None,
    candidate: str | None = None,
    *,
    families: Mapping[str, str] | None = None,
    criterion: str | None = None,
    confidence_level: float = 0.95,
) -> Audit:
    """Check each judge, say what to do, and show whether `candidate` against `baseline` survives the corrections.

    By default those two are the leaders of the ranking.

    >>> import agentlens as al
    >>> audit(al.judges.example(), "v1", "v2").advice[0]
    'Judge both orders and average them: ...'
    """
    checks.validate(judgments, confidence_level)
    check_sides(judgments, baseline, candidate)
    judgments, level = judgments.on(criterion) if criterion else judgments, confidence_level
    swaps, lengths = swap_agreement(judgments, confidence_level=level), verbosity(judgments, confidence_level=level)
    agrees = agreement(judgments, confidence_level=level)
    own = {of: self_preference(judgments, of, families=families, confidence_level=level) for of in ("model", "family")}
    is_contestant = own["model"].table["verdict"] != UNRELATED
    both = zip(own["model"].table, own["family"].table, strict=True)
    closest = preferences(judgments, pl.DataFrame([a.zip_with(is_contestant, b) for a, b in both]), level)
    repeats, failures = drift(judgments, confidence_level=level), unparsed(judgments, confidence_level=level)
    parts = [
        *[_rows(swaps.table, SWAPS, "share"), _rows(swaps.slots, "first-slot share", "share")] * judgments.is_pairwise,
        *_own_rows(own["model"].gains, own["family"].gains),
        _rows(lengths.table, "verbosity", "log-odds"),
        *_agreement_rows(agrees.table),
        _rows(repeats.table, "drift", "share"),
        _rows(failures.table, "unparsed", "share"),
    ]
    order = pl.col("judge").cast(pl.Enum(list(dict.fromkeys([*judgments.judges, PEOPLE]))))
    table = pl.concat(parts).sort(*["criterion"] * (len(judgments.criteria) > 1), order, maintain_order=True)

    main = judgments.on(None)
    fixes = _corrections(main, table, Kinship(judgments.models, families or {}))
    duels = main.pooled(None, fixes.partial)
    steps, ranking, verdict = pl.DataFrame(schema=conclusion.COLUMNS), None, ""
    if duels.height:
        if baseline is None or candidate is None:
            candidate, baseline = _leaders(duels)
        steps, controls = conclusion.steps(main, duels, baseline, candidate, fixes, level)
        verdict, ranking = conclusion.sentence(steps, baseline, candidate), _ranking(duels, fixes, controls, level)

    cautions = [
        note
        for check in (closest, own["family"], lengths, agrees)
        for note in check.notes
        if "Not measured" not in note
    ]
    return Audit(
        table=table,
        headline=f"{_finding(table)} {verdict}".strip(),
        notes=tuple(dict.fromkeys([*cautions, *main.caveats])),
        method=" ".join(check.method for check in (swaps, own["model"], lengths, agrees)),
        sources=judgments.sources,
        swap_agreement=swaps,
        self_preference=closest,
        verbosity=lengths,
        agreement=agrees,
        ranking=ranking and replace(ranking, notes=(*ranking.notes, *main.caveats), sources=main.sources),
        conclusion=steps,
        advice=tuple(_advice(table)) or ("Nothing: these checks found no fault.",),
        baseline=baseline,
        candidate=candidate,
        confidence_level=level,
    )


def _rows(table: pl.DataFrame, check: str | pl.Expr, unit: str) -> pl.DataFrame:
    name = (pl.lit(check) if isinstance(check, str) else check).alias("check")
    columns = ("estimate", "low", "high", "n", "verdict", pl.lit(unit).alias("unit"), "needs")
    return table.select("judge", name, *columns, *["criterion"] * ("criterion" in table))


def _own_rows(model: pl.DataFrame, family: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """A family that holds only the judge's own model has no row of its own."""
    for table, check in ((model, OWN_MODEL), (family.filter(family["own"].ne_missing(model["own"])), OWN_FAMILY)):
        yield _rows(table.filter(_VERDICT != UNRELATED), check, "share")


def _agreement_rows(table: pl.DataFrame) -> list[pl.DataFrame]:
    turned = table.filter(pl.col("other") != PEOPLE).with_columns(judge="other", other="judge")
    return [_rows(pl.concat([table, turned]), "kappa with " + pl.col("other"), "number")]


def _finding(table: pl.DataFrame) -> str:
    judges, made = count(table["judge"].n_unique(), "judge"), table.filter(_VERDICT != checks.NOT_MEASURED).height
    faults = table.filter(pl.any_horizontal(_ADVICE.values()), ~_VERDICT.is_in([ASSOCIATION, MAY_FAVOUR_OWN]))
    found = [f"Faults show in {faults['judge'].n_unique()} of {judges}."] if faults.height else []
    if suspects := checks.flagged(table, MAY_FAVOUR_OWN):
        found.append(SUSPICION.format(listing(suspects)))
    if found:
        return " ".join(found)
    gaps = f", but the data supports only {made} of {table.height} checks" if made < table.height else ""
    return f"No fault shows in {judges}{gaps}."


def _advice(table: pl.DataFrame) -> Iterator[str]:
    is_swayed = _IS_SWAYED.any().over("judge")  # Such a judge has been told to judge both orders already.
    is_lacking = (_VERDICT == checks.NOT_MEASURED) & (pl.col("judge") != PEOPLE) & ~(is_swayed & (_CHECK == SWAPS))
    gaps = {text: (check == _CHECK) & is_lacking for check, text in _GAPS.items()}
    for text, applies in (_ADVICE | gaps).items():
        if len(judges := table.filter(applies)["judge"].unique(maintain_order=True)):
            yield text.format(listing(judges))


def _leaders(duels: pl.DataFrame) -> list[str]:
    names, fit = fit_duels(duels, [])
    return best_first(pl.DataFrame({"model": names, "strength": fit.coef}), "strength")["model"][:2].to_list()


def _corrections(judgments: Judgments, table: pl.DataFrame, kin: Kinship) -> conclusion.Corrections:
    """Length is controlled only where it was flagged, since longer answers can really be better."""
    if "criterion" in table:
        table = table.filter(pl.col("criterion").eq_missing(judgments.criteria[0]))
    controls = ["slot"] * (judgments.is_pairwise and bool(judgments.duels["slot"].ne(0).any()))
    controls += ["length"] * bool(table.filter(_REWARDS_LENGTH).height)
    partial, is_partial = [], pl.lit(False)
    for check, scope in ((OWN_MODEL, "model"), (OWN_FAMILY, "family")):
        judges = checks.flagged(table.filter(check=check), FAVOURS_OWN, MAY_FAVOUR_OWN)
        partial += judges
        is_partial |= pl.col("judge").is_in(judges) & (own_side(judgments, kin, scope)[0] != 0)  # type: ignore[arg-type]
    return conclusion.Corrections(controls, partial, is_partial)


def _ranking(duels: pl.DataFrame, fixes: conclusion.Corrections, controls: list[str], level: float) -> Ranking | None:
    for kept in (duels.filter(~fixes.is_partial), duels):
        with suppress(AgentlensError):  # What is left has no finite ratings.
            return ranking_of(duels, kept, controls, level)
    return None
