"""`load`: from whatever the user has to `Traces`."""

import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from agentlens.display.card import count_problems, refuse_problems
from agentlens.errors import AgentlensWarning
from agentlens.loaders.assemble import Wishes, assemble
from agentlens.loaders.log import Options
from agentlens.loaders.registry import format_named
from agentlens.loaders.task_list import task_ids
from agentlens.loaders.watching import watching
from agentlens.tables.cases import Case, read_cases
from agentlens.tables.paths import as_path
from agentlens.tables.schema import HOLDS_CASES
from agentlens.text.words import count
from agentlens.traces.ingest import Request, ingest
from agentlens.traces.ledger import reader_stamp
from agentlens.traces.receipt import survey, up_to_date, write_receipt
from agentlens.traces.sources import Given, Logs, Saved, Source, find_sources, flattened, parse_sources
from agentlens.traces.stored import measured_with, open_store
from agentlens.traces.traces import Traces


def load(
    source: Any,
    *,
    format: str | None = None,
    cases: Any = None,
    tasks: Iterable[str] | str | os.PathLike[str] | None = None,
    columns: Mapping[str, str] | None = None,
    outcome: str | None = None,
    store: str | os.PathLike[str] | None = None,
    executor: Any = None,
    strict: bool = False,
    estimate_tokens: bool = False,
    encoding: str = "utf-8",
    decimal: str | None = None,
    day_first: bool | None = None,
) -> Traces:
    """Read logs, with the format detected from the content.

    `source` is a file, folder, glob, store, a pandas or Polars frame with one row a run, a list of these, or
    `{label: source}`, whose labels become `agent`. `columns` is `{theirs: ours}`. `outcome` names the score
    that defines success. `tasks` lists every task id, for logs that leave out what was not solved. `cases` are
    golden cases. `estimate_tokens` fills unknown counts from the text. What cannot be read goes to
    `traces.problems`, or raises with `strict=True`. `encoding`, `decimal` and `day_first` settle how a table is spelt.

    `store` names a folder of Parquet to keep the tables in; loading into it again reads only what is new. Large
    inputs use every core, or the `executor`: a Dask client or any `concurrent.futures` executor.

    >>> import polars as pl
    >>> load(pl.DataFrame({"task_id": ["a", "b"], "ok": [True, False]}), columns={"ok": "success"}).runs.height
    2
    """
    options = Options(format and format_named(format).name, dict(columns or {}), encoding, decimal, day_first)
    given = flattened(source)
    wishes = Wishes(options.columns, outcome, None if tasks is None else task_ids(tasks))
    request = Request(options, wishes, None if cases is None else read_cases(cases), strict, executor)
    traces = _without_store(given, request) if store is None else _into_store(given, as_path(store), request)
    if strict:
        refuse_problems(traces.in_slices("problems"))
    _warn_of_problems(traces)
    if estimate_tokens:
        from agentlens.metrics import estimates

        return estimates.estimate_tokens(traces)
    return traces


def _without_store(given: list[Given], request: Request) -> Traces:
    match find_sources(given, request.options, None):
        case [Saved(None, saved)] if request.wishes == Wishes():
            return _with_cases(open_store(saved), request.cases)
        case sources:
            return _finished(sources, request)


def _into_store(given: list[Given], folder: Path, request: Request) -> Traces:
    """Logs are ingested. With a frame or a store among the sources, the whole is saved."""
    options, settings = request.options, request.settings
    surveyed = survey(given, folder, f"{settings} {reader_stamp(options)} {measured_with()}") if settings else None
    if surveyed and (store := up_to_date(folder, surveyed)):
        return open_store(store, on_demand=True)
    with watching() as watched:
        match find_sources(given, options, folder):
            case [Logs(units)]:
                store, is_complete = ingest(units, folder, request)
            case sources:
                traces = _finished(sources, request)
                traces.save(folder)
                return traces
    if surveyed and is_complete:
        write_receipt(store, surveyed, watched)
    return open_store(store, on_demand=True)


def _finished(sources: list[Source], request: Request) -> Traces:
    parsed = parse_sources(sources, request.options, request.executor)
    if request.strict or not len(parsed):
        refuse_problems([parsed.problems])
    traces = assemble(parsed, request.wishes)
    if request.cases is None and traces.run_rows.select(HOLDS_CASES.any()).item():
        from agentlens.metrics.grading import apply_own_cases

        return apply_own_cases(traces)
    return _with_cases(traces, request.cases)


def _with_cases(traces: Traces, cases: list[Case] | None) -> Traces:
    if cases is None:
        return traces
    from agentlens.metrics.grading import apply_cases

    return apply_cases(traces, cases)


def _warn_of_problems(traces: Traces) -> None:
    unread, first = count_problems(traces.in_slices("problems"))
    if unread:
        message = f"{count(unread, 'record')} could not be read; see traces.problems. The first is {first[0]}"
        warnings.warn(message, AgentlensWarning, 3)
