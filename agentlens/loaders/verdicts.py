"""Joining a results file to its trajectories by task."""

from collections import defaultdict
from collections.abc import Callable
from itertools import takewhile
from operator import eq
from pathlib import PurePath
from typing import NamedTuple

import polars as pl

from agentlens.errors import AgentlensError
from agentlens.loaders.agents import run_folder
from agentlens.loaders.harness import NOTE, ONLY_SOLVED, RESULTS
from agentlens.loaders.outline import HAS_SCORES, with_scores_lent
from agentlens.loaders.shards import ROW, Shards
from agentlens.tables.schema import BOOL, KEY, TEXT
from agentlens.text.words import count, listing

_IS_VERDICT = pl.col("_verdict_only").fill_null(False)
_HAS_TASK = pl.col("task_id").is_not_null()
IS_REST = _IS_VERDICT & ~_HAS_TASK  # See `harness.the_rest`.
_IS_LOG = ~_IS_VERDICT & _HAS_TASK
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
    tasks: frozenset[int]


def merge_verdicts(runs: Shards) -> Shards:
    """Leave one verdict for each task of an evaluation. An instance's own report has the tests that a summary lacks."""
    return runs.map(_with_hints).grouped(RESULTS).map(_merged).ordered()


def join_verdicts(runs: Shards, tasks: list[str] | None, absolute: Callable[[str], str], notes: list[str]) -> Shards:
    """Move verdicts to their trajectories. Those with no trajectories at all stay as runs."""
    if runs.any(_IS_LOG):
        runs = _paired(runs.map(_with_folders).grouped("task_id"), tasks or [], absolute, notes).ordered()
    if tasks is not None:
        return runs.map(lambda rows: rows.with_columns(pl.when(~IS_REST).then(NOTE).alias(NOTE)))
    if not runs.any(pl.col(ONLY_SOLVED)):
        return runs
    said = [*_EVALUATION, "source", "_verdict_only", "success", NOTE, ONLY_SOLVED]
    return runs.by_kind(said, lambda rows: _without_rate_from_solved_alone(rows, notes))


def _with_hints(runs: pl.DataFrame) -> pl.DataFrame:
    hints = {RESULTS: TEXT, NOTE: TEXT, ONLY_SOLVED: BOOL}
    runs = runs.with_columns(pl.lit(None, kind).alias(name) for name, kind in hints.items() if name not in runs)
    return runs.with_columns(
        pl.when(_IS_VERDICT).then(pl.coalesce(RESULTS, "source")).alias(RESULTS),
        pl.col(NOTE).cast(TEXT),
        pl.col(ONLY_SOLVED).cast(BOOL),
    )


def _merged(runs: pl.DataFrame) -> pl.DataFrame:
    verdicts = runs.filter(_IS_VERDICT).select(KEY, *_EVALUATION, "source", "task_id", "agent", "model", HAS_SCORES)
    verdicts = verdicts.filter(pl.col("source").n_unique().over(_EVALUATION) > 1)
    if verdicts.is_empty():
        return runs
    best_first = verdicts.sort(HAS_SCORES, descending=True, maintain_order=True)
    repeated = best_first.filter(pl.col("source") != pl.col("source").first().over(*_EVALUATION, "task_id"))
    names = best_first.group_by(_EVALUATION).agg(pl.col("agent", "model").first())
    return _updated(runs, names, _EVALUATION).filter(~pl.col(KEY).is_in(repeated[KEY].implode()))


def _with_folders(runs: pl.DataFrame) -> pl.DataFrame:
    folders = runs.filter(_IS_LOG).select(KEY, _folder=run_folder())
    return runs.join(folders, on=KEY, how="left", maintain_order="left")


def _paired(by_task: Shards, tasks: list[str], absolute: Callable[[str], str], notes: list[str]) -> Shards:
    # Tasks that are in the same batches count as one, since only whether batches overlap matters.
    company = pl.struct(*_EVALUATION, "_folder").hash().unique().sum().over("task_id")
    kinds = by_task.firsts(
        [*_EVALUATION, "_folder", "model", "task_id"],
        lambda rows: rows.select(
            ROW, *_EVALUATION, "_folder", "model", "source", task_id=pl.when(_HAS_TASK).then(company)
        ),
    )
    pairs, doubts = _pairs(_batches(kinds, RESULTS, absolute), _batches(kinds, "_folder", absolute))
    notes += doubts
    if not pairs:
        return by_task
    links = pl.DataFrame(pairs, dict.fromkeys([*_EVALUATION, "_folder"], TEXT), orient="row")
    suites = by_task.firsts(["_folder"], lambda rows: _linked(rows, links).drop_nulls("suite"))
    return _without_spare(by_task.map(lambda rows: _joined(rows, links, suites)), tasks, notes)


def _batches(runs: pl.DataFrame, place: str, absolute: Callable[[str], str]) -> list[_Batch]:
    model = pl.col("model").str.split("/").list.last()
    groups = runs.drop_nulls(place).group_by("_label", place, maintain_order=True)
    rows = groups.agg(model.drop_nulls().unique(), pl.col("task_id").drop_nulls(), pl.col("source").first())
    batches = []
    for label, where, models, tasks, source in rows.iter_rows():
        path, file = (PurePath(absolute(name)) for name in (where, source))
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


def _linked(runs: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """The verdicts that are on trajectories, once for each folder of them."""
    verdicts = runs.drop("_folder").filter(_IS_VERDICT)
    return verdicts.join(links, on=_EVALUATION, nulls_equal=True, maintain_order="left_right")


def _joined(runs: pl.DataFrame, links: pl.DataFrame, suites: pl.DataFrame) -> pl.DataFrame:
    """Verdicts that found their trajectory are gone, and `_is_spare` marks those that looked in vain."""
    verdicts = _linked(runs, links)
    logs = runs.drop(RESULTS).join(
        links.unique(_FOLDER, keep="first"), on=_FOLDER, nulls_equal=True, maintain_order="left"
    )
    found = verdicts.drop_nulls("task_id").unique([*_FOLDER, "task_id"], keep="last", maintain_order=True)
    matched = logs.join(found, on=[*_FOLDER, "task_id"], how="left", nulls_equal=True, suffix="_verdict")
    # The harness writes no verdict for an empty patch, and counts it as a failure.
    graded = matched.select(
        KEY,
        RESULTS,
        score=pl.coalesce("score_verdict", "score"),
        success=pl.coalesce("success_verdict", "success", False),
        cost=pl.coalesce("cost", "cost_verdict"),
        suite=pl.coalesce("suite", pl.col("_folder").replace_strict(suites["_folder"], suites["suite"], default=None)),
    )
    moves = matched.select(KEY, lender=f"{KEY}_verdict").drop_nulls()
    runs = with_scores_lent(_updated(runs, graded, [KEY]), moves)
    runs = runs.with_columns(_is_spare=pl.col(KEY).is_in(verdicts[KEY].implode()))
    return runs.filter(~pl.col(KEY).is_in(moves["lender"].implode()))


def _without_spare(runs: Shards, tasks: list[str], notes: list[str]) -> Shards:
    """A verdict with no trajectory stays only if its task is listed, as a run of the trajectories' agent."""
    is_left_out = pl.col("_is_spare") & ~pl.col("task_id").is_in(tasks).fill_null(False)
    counts = {"verdicts": pl.len(), "successes": pl.col("success").sum()}
    spare = runs.gather(lambda rows: rows.filter(is_left_out, ~IS_REST).group_by(RESULTS).agg(**counts))
    if names := listing(sorted({PurePath(place).name for place in spare[RESULTS]})):
        notes.append(
            f"{count(int(spare['verdicts'].sum()), 'verdict')} in {names} ({spare['successes'].sum():,} of them "
            "successes) had no trajectory and were left out. To count them, pass every id as tasks=."
        )
    agents = runs.firsts(_EVALUATION, lambda rows: rows.filter(~_IS_VERDICT).drop_nulls(RESULTS))
    agents = agents.select(*_EVALUATION, *_AGENT, _is_spare=True)
    return runs.map(lambda rows: _updated(rows.filter(~is_left_out), agents, [*_EVALUATION, "_is_spare"]))


def _without_rate_from_solved_alone(runs: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """A file that lists only what was solved would read as 100%, unless other files supply the failures."""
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
