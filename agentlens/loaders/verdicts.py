"""Joining a results file to its trajectories by task."""

import os
from collections import defaultdict
from itertools import takewhile
from operator import eq
from pathlib import PurePath
from typing import NamedTuple

import polars as pl

from agentlens.errors import AgentlensError
from agentlens.loaders.agents import run_folder
from agentlens.loaders.harness import NOTE, ONLY_SOLVED, RESULTS
from agentlens.loaders.outline import HAS_SCORES, with_scores_lent
from agentlens.tables.schema import BOOL, KEY, TEXT
from agentlens.text.words import count, listing

_IS_VERDICT = pl.col("_verdict_only").fill_null(False)
IS_REST = _IS_VERDICT & pl.col("task_id").is_null()  # See `harness.the_rest`.
_IS_LOG = ~_IS_VERDICT & pl.col("task_id").is_not_null()
_EVALUATION = ["_label", RESULTS]
_AGENT = ["agent", "model", "suite"]
_FOLDER = ["_label", "_folder"]


class _Batch(NamedTuple):
    """The verdicts of one evaluation, or the trajectories in one file or folder."""

    label: str | None
    place: str
    parts: tuple[str, ...]  # Of its absolute path.
    is_folder: bool
    models: frozenset[str]
    tasks: frozenset[str]


def merge_verdicts(runs: pl.DataFrame) -> pl.DataFrame:
    """Leave one verdict for each task of an evaluation. An instance's own report has the tests that a summary lacks."""
    hints = {RESULTS: TEXT, NOTE: TEXT, ONLY_SOLVED: BOOL}
    runs = runs.with_columns(pl.lit(None, kind).alias(name) for name, kind in hints.items() if name not in runs)
    runs = runs.with_columns(
        pl.when(_IS_VERDICT).then(pl.coalesce(RESULTS, "source")).alias(RESULTS),
        pl.col(NOTE).cast(TEXT),
        pl.col(ONLY_SOLVED).cast(BOOL),
    )
    verdicts = runs.filter(_IS_VERDICT).select(KEY, *_EVALUATION, "source", "task_id", "agent", "model", HAS_SCORES)
    verdicts = verdicts.filter(pl.col("source").n_unique().over(_EVALUATION) > 1)
    if verdicts.is_empty():
        return runs
    best_first = verdicts.sort(HAS_SCORES, descending=True, maintain_order=True)
    repeated = best_first.filter(pl.col("source") != pl.col("source").first().over(*_EVALUATION, "task_id"))
    names = best_first.group_by(_EVALUATION).agg(pl.col("agent", "model").first())
    return _updated(runs, names, _EVALUATION).filter(~pl.col(KEY).is_in(repeated[KEY].implode()))


def join_verdicts(runs: pl.DataFrame, tasks: list[str] | None, notes: list[str]) -> pl.DataFrame:
    """Move verdicts to their trajectories. Those with no trajectories at all stay as runs."""
    if runs.select(_IS_LOG.any()).item():
        runs = _paired(runs, tasks or [], notes)
    if tasks is None:
        return _without_rate_from_solved_alone(runs, notes)
    return runs.with_columns(pl.when(~IS_REST).then(NOTE).alias(NOTE))


def _paired(runs: pl.DataFrame, tasks: list[str], notes: list[str]) -> pl.DataFrame:
    folders = runs.filter(_IS_LOG).select(KEY, _folder=run_folder())
    runs = runs.join(folders, on=KEY, how="left", maintain_order="left")
    pairs, doubts = _pairs(_batches(runs, RESULTS), _batches(runs, "_folder"))
    notes += doubts
    if pairs:
        links = pl.DataFrame(pairs, dict.fromkeys([*_EVALUATION, "_folder"], TEXT), orient="row")
        runs = _joined(runs, links, tasks, notes)
    return runs.drop("_folder")


def _batches(runs: pl.DataFrame, place: str) -> list[_Batch]:
    model = pl.col("model").str.split("/").list.last()
    groups = runs.drop_nulls(place).group_by("_label", place, maintain_order=True)
    rows = groups.agg(model.drop_nulls().unique(), pl.col("task_id").drop_nulls(), pl.col("source").first())
    batches = []
    for label, where, models, tasks, source in rows.iter_rows():
        path, file = (PurePath(os.path.abspath(name)) for name in (where, source))
        batches.append(_Batch(label, where, path.parts, path in file.parents, frozenset(models), frozenset(tasks)))
    return batches


def _affinity(results: _Batch, logs: _Batch, is_only_pair: bool) -> tuple[bool, int, bool] | None:
    """How surely these verdicts are on these trajectories: by the run's name, by nearness, then by the model."""
    ours, theirs = results.parts, logs.parts
    shared = sum(takewhile(bool, map(eq, ours, theirs)))
    is_within = shared == len(ours) or shared == len(theirs)
    is_beside = shared == len(ours) - 1 and not results.is_folder
    is_named = any(ours[-1].endswith(f".{name}") or name in results.models for name in theirs[shared:])
    same_model = bool(results.models & logs.models)
    other_model = bool(results.models and logs.models) and not same_model
    if not (is_named or is_within or ((is_beside or is_only_pair) and not other_model)):
        return None
    if results.tasks.isdisjoint(logs.tasks):  # A list of solved tasks may name none of those in its folder.
        return (False, shared, False) if is_within else None
    return is_named, shared, same_model


def _pairs(results: list[_Batch], logs: list[_Batch]) -> tuple[list[tuple[str | None, str, str]], list[str]]:
    """Evaluations and trajectories that are each other's best match, unless a task would get two partners."""
    by_label = defaultdict(list)
    for batch in logs:
        by_label[batch.label].append(batch)
    scored: dict[tuple[_Batch, _Batch], tuple[bool, int, bool]] = {}
    for ours in results:
        candidates = by_label[ours.label]
        is_only_pair = len(candidates) == 1 and sum(other.label == ours.label for other in results) == 1
        scored |= {(ours, theirs): score for theirs in candidates if (score := _affinity(ours, theirs, is_only_pair))}
    best = {batch: score for pair, score in sorted(scored.items(), key=lambda item: item[1]) for batch in pair}
    pairs = [pair for pair, score in scored.items() if best[pair[0]] == best[pair[1]] == score]
    partners = defaultdict(list)
    for ours, theirs in pairs:
        partners[ours].append(theirs.tasks)
        partners[theirs].append(ours.tasks)
    unclear = {batch for batch, sets in partners.items() if sum(map(len, sets)) > len(frozenset().union(*sets))}
    names = listing(sorted({PurePath(pair[0].place).name for pair in pairs if unclear.intersection(pair)}))
    note = f"It is unclear which trajectories the verdicts in {names} are on. Pair them: {{label: [logs, report]}}."
    clear = [(ours.label, ours.place, theirs.place) for ours, theirs in pairs if unclear.isdisjoint((ours, theirs))]
    return clear, [note] if unclear else []


def _joined(runs: pl.DataFrame, links: pl.DataFrame, tasks: list[str], notes: list[str]) -> pl.DataFrame:
    verdicts = runs.drop("_folder").filter(_IS_VERDICT).join(links, on=_EVALUATION, nulls_equal=True)
    logs = runs.drop(RESULTS).join(
        links.unique(_FOLDER, keep="first"), on=_FOLDER, nulls_equal=True, maintain_order="left"
    )
    found = verdicts.drop_nulls("task_id").unique([*_FOLDER, "task_id"], keep="last", maintain_order=True)
    matched = logs.join(found, on=[*_FOLDER, "task_id"], how="left", nulls_equal=True, suffix="_verdict")
    suite = verdicts.drop_nulls("suite").unique("_folder", keep="first")
    # The harness writes no verdict for an empty patch, and counts it as a failure.
    graded = matched.select(
        KEY,
        RESULTS,
        score=pl.coalesce("score_verdict", "score"),
        success=pl.coalesce("success_verdict", "success", False),
        cost=pl.coalesce("cost", "cost_verdict"),
        suite=pl.coalesce("suite", pl.col("_folder").replace_strict(suite["_folder"], suite["suite"], default=None)),
    )
    moves = matched.select(KEY, lender=f"{KEY}_verdict").drop_nulls()
    spare = runs.filter(pl.col(KEY).is_in(verdicts[KEY].implode()), ~pl.col(KEY).is_in(moves["lender"].implode()))
    is_wanted = pl.col("task_id").is_in(tasks).fill_null(False)
    runs = _updated(runs, graded, [KEY])
    agents = runs.filter(~_IS_VERDICT).drop_nulls(RESULTS).group_by(_EVALUATION).agg(pl.col(_AGENT).first())
    kept = spare.filter(is_wanted).select(KEY, *_EVALUATION).join(agents, on=_EVALUATION, nulls_equal=True)
    notes += _left_out(spare.filter(~is_wanted, ~IS_REST))
    runs = with_scores_lent(_updated(runs, kept.select(KEY, *_AGENT), [KEY]), moves)
    return runs.filter(~pl.col(KEY).is_in(pl.concat([moves["lender"], spare.filter(~is_wanted)[KEY]]).implode()))


def _left_out(spare: pl.DataFrame) -> list[str]:
    if spare.is_empty():
        return []
    names = listing(sorted({PurePath(place).name for place in spare[RESULTS]}))
    return [
        f"{count(spare.height, 'verdict')} in {names} ({spare['success'].sum():,} of them successes) had no "
        "trajectory and were left out. To count them, pass every id as tasks=."
    ]


def _without_rate_from_solved_alone(runs: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """A file that lists only what was solved would read as 100%, unless other files supply the failures."""
    if not runs[ONLY_SOLVED].any():
        return runs
    is_alone = pl.col("source").n_unique().over(_EVALUATION) == 1
    is_partial = pl.col(ONLY_SOLVED) & (is_alone | pl.col("success").any().over("_label", "source"))
    partial = runs.select(is_partial.fill_null(False).any().over(_EVALUATION) & _IS_VERDICT).to_series()
    if not partial.any():
        return runs
    names = listing(sorted({PurePath(place).name for place in runs[RESULTS].filter(partial)}))
    message = f"The results in {names} list only the solved tasks, so they give no rate. Pass every id as tasks=."
    if partial.all():
        raise AgentlensError(message)
    notes.append(message)
    return runs.with_columns(pl.when(~partial).then(name).alias(name) for name in ("success", NOTE))


def _updated(runs: pl.DataFrame, new: pl.DataFrame, on: list[str]) -> pl.DataFrame:
    """Replace the values of the rows that `new` has, nulls included."""
    names = [name for name in new.columns if name not in on]
    joined = runs.join(
        new.with_columns(_new=True), on=on, how="left", suffix="_new", nulls_equal=True, maintain_order="left"
    )
    values = (pl.when("_new").then(f"{name}_new").otherwise(name).alias(name) for name in names)
    return joined.with_columns(values).select(runs.columns)
