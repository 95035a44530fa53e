"""Naming the thing compared: the user's label, the log's own name, the model, else the file or folder."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import PurePath
from typing import Any

import polars as pl

from agentlens.loaders.shards import ROW, Shards
from agentlens.tables.schema import TASK, TEXT
from agentlens.text.escape import one_line
from agentlens.text.words import listing

_OWN_LOGS = ["table", "container", "chat", "steps"]  # These record no settings.


def name_agents(runs: Shards, absolute: Callable[[str], str]) -> Shards:
    runs = runs.map(lambda rows: rows.with_columns(agent=pl.coalesce("_label", "agent")))
    if not runs.any(pl.col("agent").is_null()):
        return runs
    return runs.by_kind(
        ["agent", "model", "suite", "_config", "format", "source"], partial(_with_missing_names, absolute)
    )


def pooling_notes(runs: Shards) -> Iterator[str]:
    """On the agents whose runs of one task may be of several agents."""
    if agents := _with_several("model", runs, pl.col("model").is_not_null(), TASK):
        yield f'Several models ran under the name {agents}. by="model" keeps them apart.'
    # A model's files may be two versions, since a team's own log records no settings.
    is_by_model = (pl.col("agent") == pl.col("model")) & pl.col("_label").is_null() & pl.col("format").is_in(_OWN_LOGS)
    if agents := _with_several("source", runs, is_by_model, (*TASK, "trial")):
        yield (
            f"{agents} ran the same tasks in several files, which count as trials. "
            "To compare files, load {label: source}."
        )


def _with_missing_names(absolute: Callable[[str], str], runs: pl.DataFrame) -> pl.DataFrame:
    # A run that crashed before its first reply names no model, though the rest of its file does.
    model = pl.col("model")
    sole_model = pl.when(model.drop_nulls().n_unique() == 1).then(model.drop_nulls().first()).over("source")
    runs = runs.with_columns(model=pl.coalesce(model, sole_model))
    runs = runs.with_columns(agent=pl.coalesce("agent", _model_with_settings(runs)))
    if runs["agent"].null_count() == 0:
        return runs
    places = _places(runs.select("agent", "source", "task_id").filter(pl.col("agent").is_null()), absolute)
    return runs.with_columns(agent=pl.coalesce("agent", pl.col("source").replace_strict(places, default=None)))


def _with_several(column: str, runs: Shards, among: pl.Expr, within: Sequence[str]) -> str:
    """The agents, in words, that have several values of the column within one group of runs."""
    among &= pl.col("task_id").is_not_null()
    agents = runs.distinct(pl.col("agent", column).filter(among))["agent"]
    if agents.is_unique().all():
        return ""
    group, kind = pl.struct("agent", *within), ["agent", *within, column]
    kinds = runs.map(lambda rows: rows.filter(among).select(ROW, *kind).unique(kind, maintain_order=True))
    found = kinds.grouped(group).distinct(pl.col("agent").filter(pl.col(column).n_unique().over(group) > 1))
    return listing(found["agent"].sort())


def run_folder() -> pl.Expr:
    """Where a batch of runs lies: its file, or the folder above the files and folders named after each task."""
    source, task = pl.col("source"), pl.col("task_id")
    parts = source.str.extract_groups(r"^(?<folder>(?:(?<above>.*)[/\\])?(?<parent>[^/\\]*))[/\\](?<name>[^/\\]*)$")
    name = parts.struct["name"].fill_null(source)
    return (
        pl.when(parts.struct["parent"] == task)
        .then(parts.struct["above"].fill_null("."))
        .when(name.str.starts_with(task + "."))
        .then(parts.struct["folder"].fill_null("."))
        .otherwise(source)
        .alias("folder")
    )


def _model_with_settings(runs: pl.DataFrame) -> pl.Series:
    """Where one model ran a suite under several configurations, name the settings that differ."""
    keys = ["model", "suite", "_config"]
    # tau2-bench names a variant of a domain after it: `telecom-workflow` is `telecom` under another policy.
    tasks = pl.when(pl.col("format") == "tau2-bench").then(pl.col("suite").str.extract("^([^_-]+)")).otherwise("suite")
    seen = runs.filter(pl.col("agent").is_null()).select(*keys, tasks=tasks).drop_nulls(["model", "_config"]).unique()
    names = []
    for (model, _), group in seen.filter(pl.col("_config").n_unique().over("model", "tasks") > 1).group_by(
        "model", "tasks"
    ):
        configs = {text: json.loads(text) for text in sorted(group["_config"])}
        details = dict(_differences(configs))
        is_by_suite = group["suite"].n_unique() == group.height
        for suite, text in group.select("suite", "_config").rows():
            detail = suite if is_by_suite else details[text]
            names.append((model, suite, text, f"{model} ({detail})" if detail else model))
    if not names:
        return runs["model"]
    table = pl.DataFrame(names, schema=dict.fromkeys([*keys, "name"], TEXT), orient="row")
    joined = runs.select(keys).join(table, on=keys, how="left", nulls_equal=True, maintain_order="left")
    return joined["name"].fill_null(joined["model"])


def _differences(configs: dict[str, dict[str, Any]]) -> Iterator[tuple[str, str]]:
    settings = sorted({key for config in configs.values() for key in config})
    differing = [key for key in settings if len({repr(c.get(key)) for c in configs.values()}) > 1]
    for number, (text, config) in enumerate(configs.items(), 1):
        detail = ", ".join(f"{key}={config.get(key)}" for key in differing)
        yield text, detail if len(detail) <= 48 else f"{one_line(detail, 40)} #{number}"


def _places(runs: pl.DataFrame, absolute: Callable[[str], str]) -> dict[str, str]:
    """A file of many runs is an agent, and so is a folder of one-run files. Shared path parts are dropped."""
    firsts = runs.group_by("source").agg(pl.len(), pl.col("task_id").first())
    files, places = firsts.select("source", "len", run_folder()).rows(), {}
    for source, size, folder in files:
        parent, name = os.path.split(source)
        stem = os.path.splitext(name.removesuffix(".gz").removesuffix(".zst"))[0]
        if folder != source:
            parts = _parts(absolute(folder))
            places[source] = parts[:-1] if parts[-1] in ("trajs", "trajectories") else parts
        elif size > 1 or len(files) == 1:
            places[source] = (*_parts(parent), stem)
        else:
            places[source] = _parts(parent) or (stem,)
    distinct = set(places.values())
    end = 0
    while len(distinct) > 1 and min(map(len, distinct)) > end + 1 and len({p[-end - 1] for p in distinct}) == 1:
        end += 1
    length = 1
    while len({place[: len(place) - end][-length:] for place in distinct}) < len(distinct):
        length += 1
    return {source: "/".join(place[: len(place) - end][-length:]) for source, place in places.items()}


@lru_cache(256)
def _parts(folder: str) -> tuple[str, ...]:
    return PurePath(folder).parts
