"""`load`: verdicts from tables, benchmarks' files and traces."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from agentlens.display.card import describe_problem
from agentlens.errors import AgentlensError, unknown
from agentlens.judges import formats, review
from agentlens.judges.judgments import IS_HUMAN, PEOPLE, Judgments
from agentlens.judges.tidying import AmbiguousError, signed, tidy
from agentlens.loaders.cells import read_table
from agentlens.loaders.discover import discover
from agentlens.loaders.frames import frame_of
from agentlens.loaders.log import Log, Options, Unit
from agentlens.tables.tables import Tables
from agentlens.text.match import folded
from agentlens.text.words import count, listing
from agentlens.traces.examples import shipped
from agentlens.traces.joining import as_polars

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".xlsx")


def load(
    source: Any,
    *,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    labels: Any = None,
    models: Mapping[str, str] | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
) -> Judgments:
    """Read verdicts from a file, folder, glob, frame or traces, a list of them, or `{judge: source}`.

    A pairwise table has `item`, `judge`, `first`, `second` and `winner`; a pointwise one has `item`, `judge`, `model`
    and `score`. `columns` is `{theirs: ours}`. `labels` holds people's labels: for traces, a table with `run_id`,
    `name` and `value`. `models` names the model behind an agent, as in `{"v1": "gpt-4o"}`.

    >>> load(pl.DataFrame({"item": [1], "judge": "j", "first": "v1", "second": "v2", "winner": "tie"})).headline
    '1 pairwise verdict on 1 item, for v1 and v2'
    """
    if format not in (None, "table", *formats.FORMATS):
        raise unknown("format", format, ["table", *formats.FORMATS])
    reader = _Reader(format, dict(columns or {}), Options(format="table", encoding=encoding, decimal=decimal))
    if labels is not None and isinstance(source, Tables):
        source, labels = review.with_labels(source, labels, encoding=encoding), None
    parts = [*reader.read(source), *(() if labels is None else reader.read({PEOPLE: labels}))]
    parts = [part for part in parts if part.height]
    if not parts:
        raise AgentlensError(" ".join(["No verdicts were found.", *reader.notes[:3]]))
    pairs = [part for part in parts if "winner" in part.columns]
    if pairs and len(pairs) < len(parts):
        reader.notes.append("Pointwise scores were left out, as pairwise verdicts came with them. Load them alone.")
    table = signed(_one_spelling(_joined(pairs or parts), reader.notes))
    return Judgments(
        table=table,
        models={**reader.models, **(models or {})},
        caveats=tuple(dict.fromkeys(reader.notes)),
        sources=tuple(reader.sources),
    )


@cache
def example() -> Judgments:
    """Simulated verdicts of four judges and some people on five agents, among them the sample's v1 and v2.

    >>> example().judges
    ['sim-gpt', 'sim-claude', 'sim-gemini', 'sim-qwen']
    """
    loaded = load(shipped("data") / "verdicts.csv.gz", models={"v1": "sim-claude", "v2": "sim-gpt"})
    return replace(loaded, caveats=("These verdicts, the people's included, are simulated.",))


@dataclass
class _Reader:
    format: str | None
    columns: dict[str, str]
    options: Options
    notes: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    models: dict[str, str] = field(default_factory=dict)

    def read(self, source: Any) -> Iterator[pl.DataFrame]:
        if isinstance(source, Mapping):
            for name, each in source.items():
                yield from (_named(part, name) for part in self.read(each))
        elif isinstance(source, list | tuple) and not all(isinstance(row, dict) for row in source):
            for each in source:
                yield from self.read(each)
        elif isinstance(source, Judgments | Tables):
            known = source if isinstance(source, Judgments) else review.judgments_of(source)
            self.notes += known.caveats
            self.sources += known.sources
            self.models |= known.models
            yield known.table
        elif isinstance(source, str | os.PathLike):
            yield from self._files(source)
        else:
            frame = frame_of(source) if isinstance(source, list | tuple) else as_polars(source)
            yield self._tidy(frame, Path("judge"))

    def _files(self, source: str | os.PathLike[str]) -> Iterator[pl.DataFrame]:
        options, skipped = self.options, []
        for unit in discover(source, None, options):
            path = unit.paths[0]
            log = Log(Unit((path,), unit.root, named=unit.named), options)
            if not unit.named and log.suffix not in _SUFFIXES:
                continue
            try:
                yield self._file(log)
                self.sources.append(str(path))
            except ValueError as error:
                if unit.named or isinstance(error, AmbiguousError):
                    where = "" if str(error).startswith(path.name) else f"{path.name}: "
                    raise AgentlensError(f"{where}{error}") from error
                skipped.append(path.name)
        if skipped:
            files, names = count(len(skipped), "file"), listing(dict.fromkeys(skipped), 4)
            self.notes.append(f"Skipped {files} that did not read as verdicts ({names}). Load one alone to see why.")

    def _file(self, log: Log) -> pl.DataFrame:
        if not log.is_json:
            return self._tidy(read_table(log.path, self.options.encoding), log.path)
        rows = self._translated(log, log.decoded(dict[str, Any]), self._format_of(log.fields, log.path))
        return tidy(rows, self.columns, Path(log.name).stem, self.notes, self.options.decimal)

    def _tidy(self, frame: pl.DataFrame, path: Path) -> pl.DataFrame:
        format = self._format_of(frame.columns, path)
        is_flat = {"conversation_a", "conv_metadata"}.isdisjoint(frame.columns)
        if format == "chatbot-arena" and is_flat and not any(kind.is_nested() for kind in frame.dtypes):
            # The Arena's own files name no judge, as every vote is a person's.
            return tidy(frame, self.columns, PEOPLE, self.notes, self.options.decimal)
        if format != "table":
            log = Log.of_frame(frame, str(path), Options())
            frame = self._translated(log, log.decoded(dict[str, Any]), format)
        return tidy(frame, self.columns, Path(path.name.removesuffix(".gz")).stem, self.notes, self.options.decimal)

    def _format_of(self, fields: list[str], path: Path) -> str:
        return self.format or ("table" if self.columns else formats.detect(set(fields), path))

    def _translated(self, log: Log, records: Iterator[tuple[int, formats.Row]], format: str) -> pl.DataFrame:
        rows: list[formats.Row] = []
        read = None if format == "table" else formats.FORMATS[format][0]
        for line, record in records:
            with log.guard(line):
                rows += [record] if read is None else list(read(formats.unfolded(record), log.path, line))
        if log.problems:
            first = describe_problem(**log.problems[0])
            if not rows:
                raise AgentlensError(f"No record could be read. {first}")
            self.notes.append(f"{count(len(log.problems), 'record')} could not be read. {first}")
        return frame_of(rows)


def _named(part: pl.DataFrame, name: str) -> pl.DataFrame:
    if name.lower() in (PEOPLE, "human", "humans"):
        return part.with_columns(human=True)
    return part.with_columns(judge=pl.when(IS_HUMAN).then("judge").otherwise(pl.lit(name)))


def _one_spelling(table: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Names that differ only in letter case or width take the spelling that sorts first."""
    for kind in (["judge"], ["criterion"], ["first", "second"] if "winner" in table else ["model"]):
        names = sorted({name for column in kind for name in table[column].unique().drop_nulls()})
        firsts: dict[str, str] = {}
        if others := {name: first for name in names if (first := firsts.setdefault(folded(name), name)) != name}:
            notes.append(f"Read as one name: {listing(f'{name} as {first}' for name, first in others.items())}.")
            table = table.with_columns(pl.col(kind).replace(others))
    return table


def _joined(parts: list[pl.DataFrame]) -> pl.DataFrame:
    """Files of different judges may each carry the same labels, which must count once."""
    keys = [name for name in ("item", "part", "criterion", "judge", "first", "second", "model") if name in parts[0]]
    numbered = [part.with_columns(_file=at, _carried=IS_HUMAN & ~IS_HUMAN.all()) for at, part in enumerate(parts)]
    rows = pl.concat(numbered, how="diagonal_relaxed")
    if len(parts) > 1:
        rows = rows.filter(~pl.col("_carried") | (pl.col("_file") == pl.col("_file").min().over(keys)))
    return rows.drop("_file", "_carried")
