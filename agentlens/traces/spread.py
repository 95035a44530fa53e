"""Per-run metrics on an executor. A run's value depends on that run alone, so any split will do."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import polars as pl

from agentlens.loaders.builder import Part
from agentlens.metrics.catalogue import CATALOGUE
from agentlens.metrics.metric import Metric
from agentlens.tables.store import is_stored
from agentlens.tables.tables import Tables
from agentlens.traces.stored import StoredTraces, by_metric, open_store, sliced, values_of
from agentlens.traces.traces import Traces
from agentlens.traces.workers import run_jobs


def measure_on(executor: Any, tables: Tables, metrics: Sequence[Metric]) -> None:
    """Have the workers measure a store's runs. Steps in memory are quicker to measure here than to send."""
    due = [metric for metric in metrics if metric.runs is None and (metric.function or metric) not in tables.measured]
    if due and is_stored(tables.step_rows):
        sent = [metric.name if CATALOGUE.get(metric.name) is metric else metric for metric in due]
        values = run_jobs(partial(_values, sent), _parts(tables), executor)
        tables.measured.update(by_metric(due, pl.concat(values, how="vertical_relaxed")))


def _parts(tables: Tables) -> list[Callable[[], Tables]]:
    """Workers read the runs from the store, unless they were changed here."""
    if isinstance(tables, StoredTraces) and tables.store is not None:
        return [partial(open_store, own) for own in tables.store.slices()]
    return [
        partial(Traces, part.run_rows, part.step_rows, part.score_rows, Part.of().problems) for part in sliced(tables)
    ]


def _values(sent: Sequence[Metric | str], part: Callable[[], Tables]) -> pl.DataFrame:
    return values_of(part(), [CATALOGUE[metric] if isinstance(metric, str) else metric for metric in sent])
