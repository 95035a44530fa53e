"""tau-bench results: one array, with one element for each task and trial."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from msgspec import Struct

from agentlens.loaders.decoding import decode
from agentlens.loaders.harness import reward
from agentlens.loaders.log import Log
from agentlens.loaders.messages import Message, add_messages
from agentlens.loaders.registry import Format
from agentlens.loaders.run import Run
from agentlens.loaders.shelf import Backlog
from agentlens.tables.cases import Case, ReferenceCall

_RESULT_PREFIX = "API output:"
_DOMAIN = re.compile(r"#\s*(\w+) agent policy", re.IGNORECASE)
_FILE_NAME = re.compile(r"(?P<strategy>tool-calling|react|act|few-shot)-(?P<model>.+)-(?P<temperature>[\d.]+)_range_")


class _Action(Struct):
    name: str
    kwargs: Any = None


class _Task(Struct):
    instruction: str | None = None
    actions: list[_Action] = []
    outputs: list[Any] = []


class _Info(Struct):
    task: _Task | None = None
    reward_info: Any = None
    error: str | None = None
    traceback: str | None = None


class _Record(Struct):
    task_id: int | str
    reward: float | None
    traj: list[Message]
    info: _Info | None = None
    trial: int | None = None


def detect(log: Log) -> bool:
    return log.has("task_id", "reward", "traj")


def read(log: Log) -> Iterator[Run]:
    named = _FILE_NAME.match(log.name)
    for run in _with_domain(log.each(_read_record, _Record), log):
        if named:
            run.model, run.config = named["model"], {key: named[key] for key in ("strategy", "temperature")}
        yield run


def _with_domain(runs: Iterator[Run], log: Log) -> Iterator[Run]:
    """A crashed run has no prompt to tell its domain by, and a file holds one domain."""
    opening, domain = Backlog[Run](), None
    for run in runs:
        opening.append(run, log.record_size)
        if domain := run.suite:
            break
    for run in chain(opening, runs):
        run.suite = run.suite or domain
        yield run


def _read_record(record: _Record) -> Run:
    info = record.info or _Info()
    run = Run(task_id=str(record.task_id), trial=record.trial)
    reward(run, record.reward)
    add_messages(run, _with_text_actions(record.traj))
    for step in run.steps:
        if step.kind == "tool" and step.text is not None:
            step.is_error = step.text.startswith(("Error", "Unknown action"))
    if run.steps and (domain := _DOMAIN.search((run.steps[0].text or "")[:2000])):
        run.suite = domain[1].lower()
    if task := info.task:
        reference = [ReferenceCall(action.name, action.kwargs) for action in task.actions]
        run.case = Case(
            task_id=str(record.task_id),
            instruction=task.instruction,
            reference=reference,
            must_contain=list(map(str, task.outputs)),
            complete=False,
        )
    if info.error:
        run.crash(info.error)
    elif info.task and info.reward_info is None:
        run.status = "limit"  # Only a run that used up its steps never reaches scoring.
    return run


def _with_text_actions(messages: list[Message]) -> Iterator[Message]:
    """ReAct and Act write a call as JSON after `Action:`, and get its result as a user message."""
    for before, message in zip([None, *messages], messages, strict=False):
        content = message.content
        if before and message.role == "user" and isinstance(content, str) and content.startswith(_RESULT_PREFIX):
            action = _text_action(str(before.content))
            yield Message(type="function_call", name=action.get("name", "unknown"), arguments=action.get("arguments"))
            yield Message(role="tool", content=content.removeprefix(_RESULT_PREFIX).strip())
        else:
            yield message


def _text_action(reply: str) -> dict[str, Any]:
    try:
        return decode(reply.rpartition("Action:")[2].encode(), dict[str, Any])
    except ValueError:
        return {}


FORMAT = Format("tau-bench", detect, read)
