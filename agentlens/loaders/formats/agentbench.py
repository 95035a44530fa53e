"""AgentBench: `<agent>/<task>/runs.jsonl`, and `error.jsonl` with the attempts that crashed."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct

from agentlens.loaders.decoding import decode
from agentlens.loaders.harness import reward, stop
from agentlens.loaders.layout import by_folder, full_path
from agentlens.loaders.log import Log
from agentlens.loaders.messages import Message, add_messages
from agentlens.loaders.registry import Format
from agentlens.loaders.run import Run
from agentlens.loaders.shelf import Shelf
from agentlens.loaders.siblings import head_of

_FILES = ("error.jsonl", "runs.jsonl")  # In this order, so that a retry that finished replaces its crashes.
_INFRA = ("START_FAILED", "NETWORK_ERROR", "NOT_AVAILABLE")


class _Result(Struct):
    """Each task returns its own shape."""

    reward: Any = None
    result: Any = None
    messages: list[Message] | None = None


class _Output(Struct):
    status: str | None = None
    result: Raw = Raw(b"null")
    history: Raw = Raw(b"null")


class _Line(Struct):
    index: int | str
    error: str | None = None
    info: Any = None
    output: _Output | None = None


def detect(log: Log) -> bool:
    return log.has("index", "error", "info", "output", "time")


def gather(files: Sequence[Path]) -> Iterator[list[Path]]:
    for group in by_folder(file for file in files if file.name in _FILES).values():
        if any((head := head_of(file)).startswith(b'{"index"') and b'"info"' in head[:200] for file in group):
            yield sorted(group, reverse=True)


def read(log: Log) -> Iterator[Run]:
    files = [file for name in _FILES if (file := log.beside(name))] if log.name in _FILES else [log]
    latest = Shelf[Run]()
    for file in files:
        for run in file.each(_read_line, _Line):
            latest.add(run.task_id, run, file.record_size)
    folder = full_path(log).parent
    for _, run in latest.items():
        run.agent, run.suite = folder.parent.name or None, folder.name
        yield run


def _read_line(line: _Line) -> Run:
    run, output = Run(task_id=str(line.index)), line.output or _Output()
    result = decode(output.result, _Result) if bytes(output.result).startswith(b"{") else _Result()
    if result.messages:
        add_messages(run, result.messages)
        for step in run.steps:
            if step.kind == "tool" and step.tool is None:  # The environment can answer one call twice.
                step.kind = "system"
    else:  # The text-only edition. In the later one, `history` leaves out the calls.
        for said in decode(output.history, list[dict[str, Any]] | None) or ():
            run.say("model" if said["role"] == "agent" else "user", said["content"])
    reward(run, next((float(v) for v in (result.reward, result.result) if isinstance(v, int | float)), None))
    if line.error:
        stop(run, f"{line.error}: {line.info}", is_infra=line.error in _INFRA)
    elif output.status not in (None, "completed"):
        stop(run, str(output.status))
    return run


FORMAT = Format("agentbench", detect, read, gather, priority=10)
