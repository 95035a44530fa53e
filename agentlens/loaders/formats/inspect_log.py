"""Inspect's `.eval` and `.json` logs, read without importing Inspect."""

import math
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from msgspec import Raw, Struct

from agentlens.loaders.archive import Archive
from agentlens.loaders.decoding import decode
from agentlens.loaders.formats.inspect_samples import Event, Message, Sample, read_sample
from agentlens.loaders.log import Log
from agentlens.loaders.registry import Format
from agentlens.loaders.run import Run
from agentlens.loaders.shelf import Shelf, shelf_of_lists

# These change how fast a log is made, not what the agent does.
_PLUMBING = ("max_connections", "max_retries", "timeout", "attempt_timeout", "batch", "cache", "seed")
_OPENING = re.compile(rb'\s*{[^{]{,200}"eval"')


class _Spec(Struct):
    task: str
    model: str | None = None
    task_id: str = ""
    run_id: str = ""
    task_args: dict[str, Any] = {}
    model_generate_config: dict[str, Any] = {}


class _Plan(Struct):
    steps: list[dict[str, Any]] = []
    config: dict[str, Any] = {}


class _Results(Struct):
    headline: dict[str, Any] | None = None


class _Header(Struct):
    eval: _Spec
    status: str = "started"
    plan: _Plan | None = None
    results: _Results | None = None
    samples: list[Raw] | None = None


def detect(log: Log) -> bool:
    if log.head.startswith(b"PK"):
        return log.suffix == ".eval" or b"_journal/" in log.head or b"header.json" in log.head[:100]
    return bool(_OPENING.match(log.head)) or (log.has("eval") and log.has("plan"))


def read(log: Log) -> Iterator[Run]:
    if log.is_json:
        header = log.document(_Header)
        yield from _runs(log, header, _document_samples(log, header))
        return
    with log.open() as file:
        archive = Archive(file)
        name = next((name for name in ("header.json", "_journal/start.json") if name in archive), None)
        if name is None:
            raise ValueError("the archive holds no header of an Inspect log, or is cut off before it")
        header = log.decode(archive.read(name), _Header)
        if not (archive.is_whole or header.status == "started" or log.unit.start):
            log.problem("the archive is cut off, so samples may be missing")
        yield from _runs(log, header, _archive_samples(log, archive))


def _runs(log: Log, header: _Header, samples: Iterator[Sample]) -> Iterator[Run]:
    spec, headline, config = header.eval, _headline(header), _config(header)
    if header.status == "started" and not log.unit.start:
        log.problem("the log is unfinished or cut off, so it holds only the samples that have ended")
    for sample in samples:
        with log.guard(part=f"sample {sample.id}"):
            run = read_sample(sample, spec.model, headline)
            run.suite, run.config = spec.task, config
            # A retry keeps `task_id`, which names the log and not a task.
            run.identity = f"{spec.task_id or spec.run_id or log.path}/{spec.task}/{sample.id}/{sample.epoch}"
            yield run


def _headline(header: _Header) -> str | None:
    named = (header.results and header.results.headline) or {}
    scorer, score = named.get("scorer"), named.get("score")
    return f"{scorer}.{score}" if scorer and score and score != scorer else scorer


def _config(header: _Header) -> dict[str, Any]:
    plan = header.plan or _Plan()
    solvers = {"solver": "+".join(str(step.get("solver")) for step in plan.steps)}
    parameters = {f"{s.get('solver')}.{k}": v for s in plan.steps for k, v in (s.get("params") or {}).items()}
    settings = header.eval.task_args | header.eval.model_generate_config | plan.config | solvers | parameters
    return {key: value for key, value in settings.items() if key not in _PLUMBING and value is not None}


def _document_samples(log: Log, header: _Header) -> Iterator[Sample]:
    for number, record in enumerate(header.samples or (), 1):
        with log.guard(part=f"sample {number}"):
            yield log.decode(record, Sample)


def _archive_samples(log: Log, archive: Archive) -> Iterator[Sample]:
    """Those that start in the unit's range, in the order in which they were written."""
    start, end = log.unit.start, log.unit.end or math.inf
    places, folders = Shelf[str](), shelf_of_lists()
    for member in archive.listing():
        if (name := member.name).startswith("samples/") and name.endswith(".json"):
            folder, _, rest = name.partition("_epoch_")
            if (sample := f"{folder}_epoch_{rest.partition('/')[0]}") != name:
                folders.add(sample, [name], len(name))
            if start <= member.offset < end:
                places.add(member.offset, sample)
    for offset, sample in places.items(by_key=True):
        names = list(dict.fromkeys(folders.get(sample) or ()))
        if archive[names[0] if names else sample].offset == offset:
            with log.guard(part=sample):
                yield _chunked(archive, sample, names) if names else log.decode(archive.read(sample), Sample)


def _chunked(archive: Archive, folder: str, names: list[str]) -> Sample:
    """A sample stored as a folder, with each list cut into files that are named by their first index."""

    def joined(part: str, kind: Any) -> list[Any]:
        files = [path for path in map(PurePosixPath, names) if path.parent.name == part and path.stem.isdigit()]
        files.sort(key=lambda path: int(path.stem))
        return [item for path in files for item in decode(archive.read(str(path)), list[kind])]

    sample = decode(archive.read(f"{folder}/sample.json"), Sample)
    sample.events, sample.messages = joined("events", Event), joined("messages", Message)
    sample.attachments = {str(index): text for index, text in enumerate(joined("attachments", Raw))}
    if f"{folder}/metadata.json" in names:
        sample.metadata = decode(archive.read(f"{folder}/metadata.json"))
    return sample


FORMAT = Format("inspect", detect, read, priority=50)
