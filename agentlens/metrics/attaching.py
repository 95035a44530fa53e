"""Giving each run its golden case."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import msgspec
import polars as pl

from agentlens.errors import AgentlensError
from agentlens.loaders.columns import label_name
from agentlens.loaders.frames import frame_of
from agentlens.metrics.facts import numbered
from agentlens.tables.cases import Case
from agentlens.tables.schema import BOOL, INT, TEXT
from agentlens.tables.tables import Tables
from agentlens.text.words import count, listing

T = TypeVar("T", bound=Tables)

NO_CASE, NO_RUN, DRAFTS = "Runs without a case", "Cases without a run", "Draft cases"
TRIALS_OF = ["agent", "suite", "task_id"]
_MATCH = {**dict.fromkeys(TRIALS_OF, TEXT), "case": INT, "by_id": BOOL}
NO_MATCHES = pl.DataFrame(schema=_MATCH | {"name": pl.List(TEXT), "runs": INT})
_NAMED = 3
_encode = msgspec.json.Encoder(enc_hook=str).encode


def attach(tables: T, cases: list[Case]) -> tuple[T, pl.Series]:
    """The tables with these cases and their labels, and which runs got one."""
    tables, has_case, matches = matched(tables, cases)
    earlier = (note for note in tables.notes if not note.startswith((NO_CASE, NO_RUN, DRAFTS)))
    runs = with_trials(tables.run_rows, NO_MATCHES)
    return replace(tables, run_rows=runs, notes=(*earlier, *match_notes(matches, cases))), has_case


def matched(tables: T, cases: list[Case]) -> tuple[T, pl.Series, pl.DataFrame]:
    """The part of `attach` that needs no other runs. A run that gets its task from its case has no trial yet.

    The last value counts the runs of each agent and case. Those of several calls can be `summed`.
    """
    runs = tables.run_rows
    found, by_id = _case_numbers(runs, cases)
    has_case = found.is_not_null()
    task_ids = pl.Series([case.task_id for case in cases], dtype=TEXT)
    attached = runs.with_columns(
        *_label_columns(runs, cases, found),
        _case=_replaced_cases(runs["_case"], found, cases),
        task_id=pl.coalesce("task_id", task_ids.gather(found)),
        trial=pl.when(pl.col("task_id").is_not_null() | ~pl.lit(has_case)).then("trial"),
    )
    task = pl.when(pl.col("task_id").is_in(task_ids.implode())).then("task_id")
    rows = attached.select("agent", "suite", task, case=found, by_id=by_id, name=pl.coalesce("task_id", "run_id"))
    matches = rows.group_by(*_MATCH).agg(
        _some(pl.col("name").filter(pl.col("case").is_null())), runs=pl.len().cast(INT)
    )
    return replace(tables, run_rows=attached), has_case, matches


def summed(matches: pl.DataFrame) -> pl.DataFrame:
    return matches.group_by(*_MATCH).agg(_some(pl.col("name").explode()), pl.col("runs").sum())


def _some(names: pl.Expr) -> pl.Expr:
    return names.drop_nulls().unique().sort().head(_NAMED + 1)


def case_texts(cases: Iterable[Case]) -> pl.Series:
    return pl.Series([_encode(case).decode() for case in cases], dtype=TEXT)


def cases_in(texts: Iterable[str]) -> list[Case]:
    return [msgspec.json.decode(text, type=Case) for text in texts]


def with_trials(runs: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """Number the runs that have no trial. `earlier` counts the runs of each task that came before these."""
    if not runs["trial"].null_count():
        return runs
    earlier = earlier.group_by(TRIALS_OF).agg(pl.col("runs").sum())
    before = runs.select(TRIALS_OF).join(earlier, on=TRIALS_OF, how="left", nulls_equal=True, maintain_order="left")
    trial = pl.int_range(pl.len(), dtype=INT).over(TRIALS_OF) + before["runs"].fill_null(0)
    return runs.with_columns(pl.col("trial").fill_null(trial))


def match_notes(matches: pl.DataFrame, cases: list[Case]) -> list[str]:
    _check_one_suite(matches.filter("by_id"))
    notes, unmatched = [], matches.filter(pl.col("case").is_null())
    if unmatched.height:
        names = unmatched["name"].explode().unique().sort()
        named = f"such as {listing(names[:_NAMED])}" if len(names) > _NAMED else listing(names)
        notes.append(f"{NO_CASE}: {unmatched['runs'].sum():,} of {count(int(matches['runs'].sum()), 'run')} ({named}).")
    used = set(matches["case"].unique())
    if unused := sorted(case.task_id for number, case in enumerate(cases) if number not in used and not case.draft):
        notes.append(f"{NO_RUN}: {len(unused):,} of {count(len(cases), 'case')} ({listing(unused, _NAMED)}).")
    if drafts := sum(case.draft for case in cases):
        notes.append(f"{DRAFTS} are not used until they are accepted: {drafts:,}.")
    return notes


def _labels(case: Case) -> dict[str, Any]:
    named = {"cluster" if name == "cluster" else label_name(name): value for name, value in case.labels.items()}
    return named | ({"split": case.split} if case.split else {})


def with_own_labels(tables: T, every_case: pl.Series) -> T:
    """The tables with the labels of the cases that their log held. Each label of `every_case` becomes a column."""
    texts, places = numbered(pl.concat([every_case, tables.run_rows["_case"]]))
    found = places.slice(len(every_case))
    cases = cases_in(texts)
    return replace(tables, run_rows=tables.run_rows.with_columns(_label_columns(tables.run_rows, cases, found)))


def _label_columns(runs: pl.DataFrame, cases: list[Case], found: pl.Series) -> Iterator[pl.Expr]:
    """A case's label wins over the log's, which stays where the case has none."""
    core = pl.Series("core", [case.core for case in cases], pl.Boolean)
    for column in (*frame_of([_labels(case) for case in cases]), *[core] * core.any()):
        given = pl.lit(column.gather(found))
        yield pl.coalesce(given, column.name) if column.name in runs.columns else given


def _case_numbers(runs: pl.DataFrame, cases: list[Case]) -> tuple[pl.Series, pl.Series]:
    """By task id, else by a prompt that only one case has. Also which runs have the id of a case with no suite."""
    rows = [(number, case.suite, case.task_id, case.instruction) for number, case in enumerate(cases) if not case.draft]
    known = pl.DataFrame(rows, {"case": INT, "suite": TEXT, "task_id": TEXT, "input": TEXT}, orient="row")

    def look_up(keys: pl.DataFrame, among: pl.DataFrame) -> pl.Series:
        distinct = among.unique(keys.columns, keep="none").select(*keys.columns, "case")
        return keys.join(distinct, on=keys.columns, how="left", maintain_order="left")["case"]

    by_id = look_up(runs.select("task_id"), known.filter(pl.col("suite").is_null()))
    found = look_up(runs.select("suite", "task_id"), known).fill_null(by_id)
    found = found.fill_null(look_up(runs.select(pl.when(pl.col("suite").is_null()).then("task_id")), known))
    if found.null_count() and known["input"].count():
        prompt = pl.col("input").str.strip_chars().str.replace_all(r"\s+", " ")
        prompts = runs.select(pl.when(found.is_null()).then("input")).select(prompt)
        found = found.fill_null(look_up(prompts, known.with_columns(prompt)))
    return found, by_id.is_not_null()


def _check_one_suite(runs: pl.DataFrame) -> None:
    suites = runs.group_by("task_id").agg(pl.col("suite").drop_nulls().unique().sort())
    if (shared := suites.filter(pl.col("suite").list.len() > 1).sort("task_id")).height:
        task_id, names = shared.row(0)
        raise AgentlensError(f"Case {task_id!r} could be a task of {listing(names)}. Give the case a suite.")


def _replaced_cases(old: pl.Series, found: pl.Series, cases: list[Case]) -> pl.Series:
    pairs = pl.DataFrame({"old": old, "case": found})
    distinct = pairs.drop_nulls("case").unique()
    new = distinct.with_columns(
        new=case_texts(_with_logged_reference(cases[number], text) for text, number in distinct.iter_rows())
    )
    return pairs.join(new, on=["old", "case"], how="left", nulls_equal=True, maintain_order="left")["new"].fill_null(
        old
    )


def _with_logged_reference(case: Case, old: str | None) -> Case:
    """A case that says nothing of tools keeps the log's reference, to measure by but not to grade by."""
    if old is None or case.reference is not None or case.expected_tools is not None:
        return case
    logged = msgspec.json.decode(old, type=Case)
    if logged.complete or logged.reference is None:
        return case
    return msgspec.structs.replace(case, reference=logged.reference, complete=False, trajectory="none")
