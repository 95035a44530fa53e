"""Runs to columns, a batch at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import attrgetter, iadd
from typing import Any

import msgspec
import polars as pl

from agentlens.loaders.columns import Report, is_ours, label_name, tidy, with_crashes
from agentlens.loaders.derived import TOTAL_TOKENS, finished_steps, run_totals
from agentlens.loaders.frames import complete, filled, frame_of, known_columns, nulls, typed, without_unknown
from agentlens.loaders.log import Options
from agentlens.loaders.mixed import stacked
from agentlens.loaders.run import Run, Score, Step
from agentlens.tables import schema
from agentlens.tables.schema import BOOL, FLOAT, INT, KEY, TEXT, Schema

_STEP_FIELDS = {name: schema.STEPS.get(name, TEXT) for name in Step.__struct_fields__}
_SCORE_FIELDS = {name: schema.SCORES.get(name, FLOAT) for name in Score.__struct_fields__} | {"nth": INT}
_RUN_FIELDS = {name: kind for name, kind in schema.RUNS.items() if name in Run.__struct_fields__} | {
    "identity": TEXT,
    "outcome": TEXT,
    "verdict_only": BOOL,
}
_INTERNAL = {name: f"_{name}" for name in _RUN_FIELDS if name not in schema.RUNS}
_STEPS = schema.STEPS | schema.STEPS_INTERNAL
_SCORES = schema.SCORES | schema.SCORES_INTERNAL
_NO_STEPS, _NO_SCORES = pl.DataFrame(schema=_STEPS), pl.DataFrame(schema=_SCORES)
_NO_PROBLEMS = pl.DataFrame(schema=schema.PROBLEMS | {schema.PIECE: INT})
_encode = msgspec.json.Encoder(enc_hook=str).encode


@dataclass(frozen=True)
class Part:
    """Some runs as columns, before the pass that sees all of them together."""

    runs: pl.DataFrame
    steps: pl.DataFrame
    scores: pl.DataFrame
    problems: pl.DataFrame

    @staticmethod
    def of(runs: pl.DataFrame | None = None, problems: Sequence[dict[str, Any]] = ()) -> "Part":
        """A part with no steps and no scores."""
        return Part(
            complete(pl.DataFrame() if runs is None else runs, schema.RUNS | schema.RUNS_INTERNAL),
            _NO_STEPS,
            _NO_SCORES,
            pl.DataFrame(list(problems), schema=_NO_PROBLEMS.schema) if problems else _NO_PROBLEMS,
        )


def children(runs: Sequence[Run], keys: Sequence[int]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The runs' steps and scores as plain columns, without those that are all unknown, for `build`."""
    return _children(runs, keys, "steps", _STEP_FIELDS), _children(runs, keys, "scores", _SCORE_FIELDS)


def build(
    runs: Sequence[Run],
    keys: Sequence[int],
    files: Sequence[int],
    steps: pl.DataFrame,
    scores: pl.DataFrame,
    options: Options,
    report: Report,
) -> Part:
    """`files` numbers the file that each run came from."""
    rows = _with_own_columns(_run_rows(runs, pl.Series(KEY, keys, INT)), runs, files, options, report)
    rows = rows.with_columns(TOTAL_TOKENS)
    if steps.height:
        steps = finished_steps(complete(steps, _STEP_FIELDS))
        # What a run does not state is filled from its steps.
        rows = filled(rows, rows[[KEY]].join(run_totals(steps), on=KEY, how="left", maintain_order="left"))
    if "nth" in scores:
        scores = scores.with_columns(pl.col(KEY) + pl.col("nth").fill_null(0)).drop("nth")
    scores = complete(scores.rename({"weight": "_weight"}, strict=False), _SCORES)
    return replace(Part.of(rows), steps=complete(without_unknown(steps), _STEPS), scores=scores)


def one_each(rows: pl.DataFrame, runs: Sequence[Run]) -> pl.DataFrame:
    """From a row for each of these, a row for each run that they stand for."""
    names = {name for run in runs if run.each for name in run.each}
    if not names:
        return rows
    counts = pl.DataFrame({"count": [run.count for run in runs]})
    places = counts.select(nth=pl.int_ranges("count")).with_row_index().explode("nth").drop_nulls()
    rows = rows[places["index"]].with_columns(pl.col(KEY) + places["nth"])
    for name in names:
        values: list[Any] = reduce(iadd, ((run.each or {}).get(name) or [None] * run.count for run in runs), [])
        own = typed(_INTERNAL.get(name, name), values, _RUN_FIELDS[name])
        rows = rows.with_columns(own.fill_null(rows[own.name]))
    return rows


def _children(runs: Sequence[Run], keys: Sequence[int], attribute: str, fields: Schema) -> pl.DataFrame:
    lists = list(map(attrgetter(attribute), runs))
    key = pl.Series(KEY, reduce(iadd, ([key] * len(own) for key, own in zip(keys, lists, strict=True) if own), []), INT)
    return pl.DataFrame([key, *known_columns(reduce(iadd, lists, []), fields)])


def _run_rows(runs: Sequence[Run], key: pl.Series) -> pl.DataFrame:
    rows = complete(pl.DataFrame([key, *known_columns(runs, _RUN_FIELDS)]), _RUN_FIELDS)
    shared = [_shared_json(runs, name) for name in ("config", "case", "tools")]
    return rows.rename(_INTERNAL).hstack(shared)


def _shared_json(runs: Sequence[Run], name: str) -> pl.Series:
    """Runs mostly repeat a few values, and rows gathered from one copy of each share its memory."""
    codes: dict[bytes, int] = {}
    values = list(map(attrgetter(name), runs))
    if not any(values):
        return nulls(f"_{name}", TEXT, len(runs))
    rows = [codes.setdefault(_encode(value), len(codes)) if value else None for value in values]
    distinct = pl.Series(f"_{name}", [*(text.decode() for text in codes), None], TEXT)
    return distinct.gather(pl.Series(rows, dtype=pl.UInt32))


def _with_own_columns(
    rows: pl.DataFrame, runs: Sequence[Run], files: Sequence[int], options: Options, report: Report
) -> pl.DataFrame:
    """Add the labels, and the fields that go by a user's own names."""
    labels, columns = frame_of([run.labels for run in runs]), options.columns
    chosen = {name: columns[name] for name in labels.columns if name in columns}
    rows = rows.hstack([c.alias(label_name(c.name)) for c in labels if c.name not in chosen])
    if not (chosen or any(run.fields for run in runs)):
        return rows
    tidied = []
    for group in _same_spelling(runs, files, columns):
        fields = [*frame_of([runs[row].fields for row in group]), *(labels[name][group] for name in chosen)]
        own = tidy(pl.DataFrame(fields), columns, partial(_in_group, report, group), options.day_first)
        tidied.append(pl.DataFrame([pl.Series("_row", group), *own]))
    own = tidied[0] if len(tidied) == 1 else stacked(tidied).sort("_row")
    if "error" in labels and "status" in own:  # `plain_run` has read the errors.
        own = with_crashes(own, rows.select(pl.when(labels["error"].is_not_null()).then("status")).to_series())
    return filled(own.drop("_row"), rows)[list(dict.fromkeys(rows.columns + own.columns[1:]))]


def _in_group(report: Report, group: list[int], reason: str, row: int) -> None:
    report(reason, group[row])


def _same_spelling(runs: Sequence[Run], files: Sequence[int], columns: dict[str, str]) -> list[list[int]]:
    """The rows, grouped by what their files call our columns: `task` in one file is `task_id` in the next."""
    if files[0] == files[-1]:
        return [list(range(len(runs)))]
    names: dict[int, set[str]] = defaultdict(set)
    for run, file in zip(runs, files, strict=True):
        names[file].update(run.fields)
    ours = {name for name in set().union(*names.values()) if is_ours(str(name), columns)}
    spellings = {file: frozenset(found & ours) for file, found in names.items()}
    groups = defaultdict(list)
    for row, file in enumerate(files):
        groups[spellings[file]].append(row)
    return list(groups.values())
