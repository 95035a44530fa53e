"""From the rules' verdicts to `scores` and `success`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import polars as pl

from agentlens.metrics.attaching import attach, with_own_labels
from agentlens.metrics.facts import among
from agentlens.metrics.golden import golden
from agentlens.metrics.rules import RULES, Rule
from agentlens.metrics.subgoals import with_subgoal_scores
from agentlens.tables.cases import read_cases
from agentlens.tables.schema import FLOAT, HOLDS_CASES, INT, KEY, TEXT
from agentlens.tables.tables import Tables, count_crashes_as_failures
from agentlens.text.words import count, that_apply

T = TypeVar("T", bound=Tables)
Judge = Callable[[T], tuple[pl.DataFrame, list[str]]]  # Gives `KEY`, `value` and `reason`, and its notes.

GRADED = "graded"  # The score that holds a run's verdict. Each rule's is `rule:<name>`.
_NOTE = "Grading: "
_VERDICT = {KEY: INT, "step": INT, "reason": TEXT}
_IS_OURS = pl.col("_outcome").eq_missing(GRADED)


def apply_cases(tables: T, cases: Any) -> T:
    """Attach the cases, and grade the runs that got one. An outcome that the log recorded stays."""
    attached, has_case = attach(tables, read_cases(cases))
    return graded(attached, has_case)


def apply_own_cases(tables: T) -> T:
    """Grade runs by the cases that their log held, and make the cases' labels columns."""
    runs = tables.run_rows
    return graded(with_own_labels(tables, runs["_case"]), runs.select(HOLDS_CASES).to_series())


def graded(
    tables: T,
    chosen: pl.Series | None,
    checks: Sequence[Rule] = (),
    judge: Judge[T] | None = None,
    overwrite: bool = False,
) -> T:
    """Grade the chosen runs, or all, by their cases' rules, then by `checks`, then by the judge."""
    tables, counts, of_judge = with_grades(tables, chosen, checks, judge, overwrite)
    earlier = (note for note in tables.notes if not note.startswith(_NOTE))
    return replace(tables, notes=(*earlier, *grade_notes(counts, overwrite), *(_NOTE + note for note in of_judge)))


def with_grades(
    tables: T,
    chosen: pl.Series | None,
    checks: Sequence[Rule] = (),
    judge: Judge[T] | None = None,
    overwrite: bool = False,
) -> tuple[T, Counter[str], list[str]]:
    """The graded tables, the counts that `grade_notes` takes, and the judge's notes."""
    part = tables.where((pl.col("status") != "infra_error") & (True if chosen is None else pl.lit(chosen)))
    rules = _rule_verdicts(part, (*RULES, *checks))
    is_open = pl.col("success").is_null() | _IS_OURS | overwrite
    verdicts, notes = _verdicts(part, rules, is_open, judge)
    runs = tables.run_rows.select(KEY).join(verdicts, on=KEY, how="left", maintain_order="left")["value"]
    is_regraded = among(part.run_rows) & _IS_OURS
    takes = is_regraded | (is_open & pl.lit(runs).is_not_null())
    decided = tables.run_rows.with_columns(
        success=pl.when(takes).then(runs).otherwise("success"),
        _outcome=pl.when(takes).then(pl.when(runs.is_not_null()).then(pl.lit(GRADED))).otherwise("_outcome"),
    )
    scores = _scores(tables, part, rules.join(verdicts, on=KEY, how="semi"), verdicts)
    return (
        replace(tables, run_rows=count_crashes_as_failures(decided), score_rows=scores),
        _counts(part, verdicts),
        notes,
    )


def grade_notes(counts: Counter[str], overwrite: bool = False) -> list[str]:
    lost, won = counts["lost"], counts["won"]
    fate = "The grades replace them." if overwrite else "The recorded ones stand: see the score `graded`."
    notes = {
        f"{count(lost + won, 'recorded outcome')} and the grades differ ({lost:,} recorded as success, "
        f"{won:,} as failure). {fate}": lost + won,
        f"{count(counts['undecided'], 'run')} could not be decided. Add rules to the cases, or pass judge= to "
        "al.grade.": counts["undecided"],
        f"Rules on calls could not be checked in {count(counts['blind'], 'run')} with no steps.": counts["blind"],
    }
    return [_NOTE + note for note in that_apply(notes)]


def _rule_verdicts(tables: Tables, rules: Sequence[Rule]) -> pl.DataFrame:
    frames = (
        pl.concat([pl.DataFrame(schema=_VERDICT), rule.check(tables)], how="diagonal_relaxed")
        .select(*_VERDICT, name=pl.lit(f"rule:{rule.name}"), role=pl.lit(rule.role))
        .sort(KEY)
        for rule in rules
    )
    return pl.concat(frames).with_columns(value=pl.col("reason").is_null())


def _verdicts(
    tables: T, rules: pl.DataFrame, is_open: pl.Expr, judge: Judge[T] | None
) -> tuple[pl.DataFrame, list[str]]:
    """Each run that could be graded: `value`, `source`, and the first broken rule's `reason` and `step`."""
    found, role = golden(tables), pl.col("role")
    awaits_state = among(found.runs.filter(pl.col("case").is_in(list(found.having("state")))))
    heard = rules.lazy().select(
        KEY, is_ruled=role != "veto", is_proved=role == "proves", has_state=pl.col("name") == "rule:state"
    )
    broken = rules.filter(~pl.col("value")).unique(KEY, keep="first").select(KEY, "step", "reason")
    runs = (
        tables.run_rows.select(KEY, is_open=is_open)
        .join(heard.group_by(KEY).agg(pl.all().any()).collect(), on=KEY, how="left", maintain_order="left")
        .join(broken, on=KEY, how="left", maintain_order="left")
        .with_columns(pl.col("is_ruled", "is_proved", "has_state").fill_null(False), source=pl.lit("rule"))
    )
    is_broken, lacks_state = pl.col("reason").is_not_null(), awaits_state & ~pl.col("has_state")
    has_judge = pl.col("is_open") & (judge is not None)
    runs = runs.with_columns(
        value=pl.when(is_broken & (pl.col("is_ruled") | has_judge | awaits_state))
        .then(False)
        .when(~lacks_state & (pl.col("is_proved") | (pl.col("is_ruled") & ~has_judge)))
        .then(True)
    )
    undecided, notes = runs["value"].is_null() & runs["is_open"], list[str]()
    if judge is not None and undecided.any():
        opinions, notes = judge(tables.where(undecided))
        runs = runs.update(opinions.with_columns(source=pl.lit("judge")), on=KEY)
    return runs.select(KEY, "value", "source", "step", "reason").drop_nulls("value"), notes


def _scores(tables: Tables, part: Tables, rules: pl.DataFrame, verdicts: pl.DataFrame) -> pl.DataFrame:
    """The scores, with the new verdicts in place of those of an earlier grading."""
    name = pl.col("name")
    is_verdict = (
        (name == GRADED) | name.str.starts_with("rule:") | (pl.col("is_subgoal") & (pl.col("source") == "rule"))
    )
    is_stale = is_verdict & ~name.str.starts_with("state:") & among(part.run_rows)
    new = pl.concat(
        [verdicts.with_columns(name=pl.lit(GRADED)), rules.drop("role").with_columns(source=pl.lit("rule"))],
        how="diagonal",
    ).with_columns(pl.col("value").cast(FLOAT), is_subgoal=False)
    kept = with_subgoal_scores(part, tables.score_rows.filter(~is_stale.fill_null(False)))
    return pl.concat([kept, new], how="diagonal")


def _counts(tables: Tables, verdicts: pl.DataFrame) -> Counter[str]:
    runs = tables.run_rows.select(KEY, "success", "_outcome", "status").join(verdicts, on=KEY, how="left")
    logged = runs.filter(~_IS_OURS, pl.col("success").is_not_null())
    is_undecided = pl.col("value").is_null() & (pl.col("success").is_null() | _IS_OURS)
    return Counter(
        lost=logged.filter(success=True, value=False).height,
        won=logged.filter(success=False, value=True).height,
        undecided=runs.filter(is_undecided, status="completed").height,
        blind=golden(tables).runs.filter(~pl.col("has_steps")).join(verdicts, on=KEY, how="semi").height,
    )
