"""OpenHands: an evaluation's `output.jsonl`, an exported list of events, or a folder with a file an event."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from agentlens.loaders.decoding import as_text
from agentlens.loaders.formats.openhands_events import Event, Metrics, add_events
from agentlens.loaders.harness import reward, settings, stop
from agentlens.loaders.layout import files_in, read_or_report, with_results, with_their_folders
from agentlens.loaders.log import Log
from agentlens.loaders.registry import Format
from agentlens.loaders.run import Run
from agentlens.loaders.shelf import Shelf
from agentlens.loaders.siblings import head_of, opened

_EVENT_FILE = re.compile(r"(?:event-)?(\d+)(?:-[\w-]+)?\.json")
_REPEATS = re.compile(r"llm_completions$|output(?:\.critic_attempt_\d+|_errors)\.jsonl")
_EVENT_FOLDERS = (("events",), ("event_cache",))
_STATE = "base_state.json"


class _Metadata(Struct):
    agent_class: str | None = None
    model_name: str | None = None
    llm_config: dict[str, Any] | None = None
    llm: dict[str, Any] | None = None
    dataset: str | None = None
    max_iterations: int | None = None


class _Output(Struct):
    instance_id: str | int | None = None
    id: str | int | None = None
    task_id: str | int | None = None
    instruction: str | None = None
    metadata: _Metadata | None = None
    history: list[Event | list[Event]] | None = None
    metrics: Metrics | None = None
    test_result: Any = None
    report: dict[str, Any] | None = None
    error: Any = None


class _State(Struct):
    id: str | None = None
    agent: _Metadata | None = None
    execution_status: str | None = None
    stats: dict[str, dict[str, Metrics]] = {}


def detect(log: Log) -> bool:
    return (log.has("test_result") and (log.has("history") or log.has("instance_id"))) or _is_event(log)


def gather(files: Sequence[Path]) -> Iterator[list[Path]]:
    yield from _evaluations(files)
    yield from _sessions(files)


def _evaluations(files: Sequence[Path]) -> Iterator[list[Path]]:
    """Beside `output.jsonl` lie the attempts that it was chosen from, and a log of each model call."""
    outputs = (file for file in files if file.name == "output.jsonl" and opened(file, [b'"instance_id"'], detect))
    for output, *others in with_their_folders(outputs, files):
        if repeats := [file for file in others if _REPEATS.match(file.relative_to(output.parent).parts[0])]:
            yield [output, *repeats]


def _sessions(files: Sequence[Path]) -> Iterator[list[Path]]:
    sessions: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        if file.name == _STATE:
            sessions[file.parent].insert(0, file)
        elif file.parts[-2:-1] in _EVENT_FOLDERS and _EVENT_FILE.fullmatch(file.name):
            sessions[file.parent.parent].append(file)
    for group in sessions.values():
        head = head_of(group[-1])
        if group[0].name == _STATE or (b'"source"' in head and re.search(rb'"(kind|action|observation)"', head)):
            yield group


def read(log: Log) -> Iterator[Run]:
    if log.name == _STATE or (log.companions and log.suffix == ".json"):
        yield _read_session(log)
    elif _is_event(log):
        run = Run()
        add_events(run, (event for _, event in log.decoded(Event)), [])
        yield run
    else:
        yield from _with_crashes(log)


def _is_event(log: Log) -> bool:
    if log.has("id", "source", "kind"):
        return str(log.peek("kind")).endswith("Event")
    return log.has("id", "source") and (log.has("action", "args") or log.has("observation", "extras"))


def _with_crashes(log: Log) -> Iterator[Run]:
    """`output.jsonl` leaves out the tasks whose every attempt crashed, so those come from their last attempt."""
    tasks = Shelf[bool]()
    for file in (log, *(other for other in reversed(log.companions) if other.suffix == ".jsonl")):
        for run in _read_outputs(file):
            if file is log or not tasks.get(run.task_id):
                tasks.add(run.task_id, True)
                yield run


def _read_outputs(log: Log) -> Iterator[Run]:
    described = None
    for run in log.each(_read_output, _Output):
        # A resumed evaluation writes its metadata only on some lines.
        described = run if run.model else described
        if described:
            run.model, run.config, run.suite = described.model, described.config, described.suite
        yield run


def _read_output(output: _Output) -> Run:
    task = next(str(name) for name in (output.instance_id, output.id, output.task_id, "") if name is not None)
    run = Run(task_id=task or None, input=output.instruction)
    _describe(run, output.metadata)
    items = output.history or ()
    events = (event for item in items for event in (item if isinstance(item, list) else [item]))
    add_events(run, events, [output.metrics] if output.metrics else [])
    _record_outcome(run, output)
    if output.error:
        stop(run, str(as_text(output.error)))
    # The evaluation script writes its verdicts as lines of the same shape, with no history.
    run.verdict_only = output.history is None and run.success is not None and not output.error
    return run


def _record_outcome(run: Run, output: _Output) -> None:
    """Each benchmark has its own word for the verdict."""
    result = output.test_result if isinstance(output.test_result, dict) else {"result": output.test_result}
    fields = (output.report or {}) | (result["report"] if isinstance(result.get("report"), dict) else {}) | result
    verdicts = (fields.get(name) for name in ("resolved", "success", "result", "score", "reward"))
    reward(run, next((float(verdict) for verdict in verdicts if isinstance(verdict, int | float)), None))
    run.output = as_text(result.get("git_patch") or result.get("model_answer")) or run.output


def _describe(run: Run, metadata: _Metadata | None) -> None:
    if metadata:
        llm = metadata.llm_config or metadata.llm or {}
        sampling = settings({name: llm.get(name) for name in ("temperature", "top_p", "reasoning_effort")})
        run.model, run.suite = llm.get("model") or metadata.model_name, metadata.dataset
        run.config = sampling | {"scaffold": metadata.agent_class, "max_iterations": metadata.max_iterations}


def _read_session(log: Log) -> Run:
    state, files = _State(), [log, *log.companions]
    if log.name == _STATE:
        state = read_or_report(log, _State) or state
        files = files[1:] or files_in(log, "events", "*.json")
    numbers = {file: _EVENT_FILE.fullmatch(file.name) for file in files if file.path.parent.name == "events"}
    in_order = sorted(((int(number[1]), file) for file, number in numbers.items() if number), key=lambda pair: pair[0])
    run = Run(run_id=state.id)
    _describe(run, state.agent)
    events = (event for _, file in in_order for _, event in file.decoded(Event))
    failure = add_events(run, events, [metrics for services in state.stats.values() for metrics in services.values()])
    if state.execution_status in ("error", "stuck"):
        stop(
            run, "StuckInLoop" if state.execution_status == "stuck" else failure or "the conversation ended in an error"
        )
    return run


FORMAT = Format("openhands", detect, with_results("swe-bench", read), gather, priority=10)
