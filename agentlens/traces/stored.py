"""Traces in and out of a store, with their default metrics."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any, NamedTuple

import polars as pl

from agentlens.errors import AgentlensError
from agentlens.loaders.builder import Part
from agentlens.loaders.frames import complete
from agentlens.metrics.catalogue import CATALOGUE, DEFAULTS
from agentlens.metrics.metric import Metric
from agentlens.tables.manifest import Manifest, Slice
from agentlens.tables.schema import KEY, PROBLEMS, RUNS, RUNS_INTERNAL, STEPS, STEPS_INTERNAL
from agentlens.tables.store import Store
from agentlens.tables.tables import FIELDS, Tables, with_unflagged_calls
from agentlens.traces.traces import Traces
from agentlens.version import __version__

STEPS_PER_FILE, RUNS_PER_FILE = 200_000, 50_000


class Files(NamedTuple):
    runs: str
    scores: str
    measured: str


@dataclass(frozen=True)
class Written:
    """A slice of the runs."""

    files: Files
    steps: list[str]  # These may hold other slices' too.
    recipe: str | None = None


class StoredTraces(Traces):
    """Traces just as a store has them, which read each table on first use. Those made from them have no `store`."""

    store: Store | None = None

    @cached_property
    def run_rows(self) -> pl.DataFrame:
        return complete(self._store.read("runs"), RUNS | RUNS_INTERNAL)

    @cached_property
    def step_rows(self) -> pl.LazyFrame:
        return with_unflagged_calls(self.run_rows, self._store.scan_steps(self._store.manifest.tables["steps"]))

    @cached_property
    def score_rows(self) -> pl.DataFrame:
        return self._store.read("scores")

    @cached_property
    def problems(self) -> pl.DataFrame:
        return self._store.read("problems").select(*PROBLEMS)

    @cached_property
    def measured(self) -> dict[Any, pl.DataFrame]:
        is_current = self._store.manifest.measured_with == measured_with()
        return by_metric(kept_metrics(), self._store.read("measured")) if is_current else {}

    def in_slices(self, table: str, columns: list[str] | None = None) -> Iterator[pl.DataFrame]:
        if self.store is None or FIELDS[table] in vars(self):
            return super().in_slices(table, columns)
        return (self._store.read_file(table, name, columns) for name in self.store.manifest.tables[table])

    @property
    def _store(self) -> Store:
        assert self.store is not None
        return self.store


def kept_metrics() -> list[Metric]:
    """The default metrics that take more than a look at `runs`."""
    return [CATALOGUE[name] for name in DEFAULTS if CATALOGUE[name].runs is None]


@cache
def measured_with() -> str:
    return f"agentlens {__version__}, genai-prices {version('genai-prices')}"


def values_of(tables: Tables, metrics: Sequence[Metric]) -> pl.DataFrame:
    """One column a metric, with its value and any denominator."""
    return pl.DataFrame([metric.values(tables).to_struct(metric.name) for metric in metrics])


def by_metric(metrics: Sequence[Metric], values: pl.DataFrame) -> dict[Any, pl.DataFrame]:
    """The values as `Tables.measured` keeps them."""
    return {
        metric.function or metric: values[metric.name].struct.unnest() for metric in metrics if metric.name in values
    }


def open_store(store: Store, on_demand: bool = False) -> Traces:
    """With `on_demand`, a table that fills several files is left there until it is used."""
    if not store.manifest.tables:
        raise AgentlensError(f"The store {store.folder} is empty: its first ingest has not finished.")
    traces = object.__new__(StoredTraces)
    vars(traces).update(store=store, notes=tuple(store.manifest.notes))
    for table, field in (*FIELDS.items(), ("runs", "measured")):
        if not on_demand or len(store.manifest.tables[table]) == 1:
            getattr(traces, field)
    return traces


def save(tables: Tables, folder: str | os.PathLike[str]) -> None:
    with Store.writing(folder) as store:
        if "files" in store.manifest.internal:
            raise AgentlensError(
                f"The store {folder} is kept by ingest and may hold runs whose logs are gone. Save to another folder."
            )
        steps, held = [], defaultdict[int, list[str]](list)
        numbers = tables.run_rows.select(KEY, slice=pl.int_range(pl.len()) // RUNS_PER_FILE)
        for batch in tables.step_rows.select(*STEPS, *STEPS_INTERNAL).collect_batches(chunk_size=STEPS_PER_FILE):
            steps.append(store.write(batch))
            for number in batch.select(KEY).unique().join(numbers, on=KEY)["slice"].unique():
                held[number].append(steps[-1])
        values_of(tables, kept_metrics())  # Measured once, for every slice.
        slices = [Written(write_runs(store, own), held[number]) for number, own in enumerate(sliced(tables))]
        commit(store, slices, steps, [store.write(tables.problems)], tables.notes)


def sliced(tables: Tables) -> Iterator[Tables]:
    number = pl.int_range(len(tables), eager=True) // RUNS_PER_FILE
    return (tables.where(number == n) for n in range(max(len(tables) - 1, 0) // RUNS_PER_FILE + 1))


def write_runs(store: Store, tables: Tables) -> Files:
    return Files(*map(store.write, (tables.run_rows, tables.score_rows, values_of(tables, kept_metrics()))))


def by_recipe(store: Store) -> dict[str | None, Files]:
    """The slices that need not be made again."""
    if not store.manifest.slices or store.manifest.measured_with != measured_with():
        return {}
    files = store.manifest.tables | store.manifest.internal
    present = set[str]().union(*map(store.present, Files._fields))
    slices = zip(store.manifest.slices, *(files[table] for table in Files._fields), strict=True)
    return {own.recipe: Files(*names) for own, *names in slices if present.issuperset(names)}


def commit(
    store: Store,
    slices: Sequence[Written],
    steps: list[str],
    problems: list[str],
    notes: Sequence[str],
    internal: Mapping[str, list[str]] | None = None,
    settings: str | None = None,
) -> Store:
    """Make these files the store's content."""
    tables = {
        "runs": [own.files.runs for own in slices],
        "scores": [own.files.scores for own in slices],
        # Even with no rows there is a file, so that a query from outside finds the columns.
        "problems": problems or [store.write(Part.of().problems)],
        "steps": steps or [store.write(Part.of().steps)],
    }
    places = {name: place for place, name in enumerate(steps)}
    measured = store.reused("measured", [own.files.measured for own in slices])
    return store.commit(
        Manifest(
            tables={table: store.reused(table, names) for table, names in tables.items()},
            slices=[Slice([places[name] for name in own.steps], own.recipe) for own in slices],
            internal={"measured": measured, **(internal or {})},
            measured_with=measured_with(),
            notes=list(notes),
            settings=settings,
        )
    )
