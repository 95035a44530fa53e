"""The log that `al.run` appends to: one event a line, with the attempts of concurrent trials interleaved."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from agentlens.loaders.log import Log
from agentlens.loaders.registry import Format
from agentlens.loaders.run import Run, Score, Step
from agentlens.loaders.shelf import Shelf, shelf_of_lists
from agentlens.tables.cases import Case

TrialKey = tuple[str, str | None, str, str | None, int]  # Agent, suite, task, stress and trial.
EXPECTATIONS = ("answer", "state", "must_contain", "answer_schema", "expected_files", "expected_tools", "reference")


class Event(Struct, tag_field="event", tag=str.lower, kw_only=True, omit_defaults=True):
    attempt: str = ""
    at: float = 0.0  # Seconds since 1970.


class Start(Event):
    agent: str
    case: Case
    trial: int
    case_hash: str
    agent_hash: str
    stress: str | None = None
    retries: int = 0

    @property
    def key(self) -> TrialKey:
        return self.agent, self.case.suite, self.case.task_id, self.stress, self.trial

    @property
    def run_id(self) -> str:
        return "/".join(str(part) for part in self.key if part is not None)


class Tools(Event):
    schemas: dict[str, Any]


class Message(Event):
    role: str
    text: str


class Turn(Event):
    text: str | None = None
    reasoning: str | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost: float | None = None
    duration: float | None = None


class Call(Event):
    id: int
    tool: str
    arguments: Any


class Result(Event):
    id: int
    text: str | None
    duration: float
    error_source: str | None = None


class Error(Event):
    text: str
    source: str


class End(Event):
    status: str
    duration: float | None = None
    scores: list[Score] = []
    labels: dict[str, Any] = {}


AnyEvent = Start | Tools | Message | Turn | Call | Result | Error | End


def detect(log: Log) -> bool:
    return log.has("event", "attempt", "case", "case_hash")


def read(log: Log) -> Iterator[Run]:
    """A trial's last attempt is its run."""
    attempts, last_attempts = shelf_of_lists(), Shelf[str]()
    for line, event in log.decoded(AnyEvent):
        attempts.add(event.attempt, [(line, event)], log.record_size)
        if isinstance(event, Start):
            last_attempts.add(event.key, event.attempt)
    for _, attempt in last_attempts.items():
        events = attempts.get(attempt) or []
        with log.guard(events[0][0]):
            yield _replayed(events)


def defines_success(case: Case) -> bool:
    """Where no run could succeed, counting the crashes as failures would give a rate of 0."""
    return case.expected_tools is not None or any(getattr(case, name) not in (None, "", []) for name in EXPECTATIONS)


def _replayed(events: list[tuple[int, Event]]) -> Run:
    """A start clears what came before it, as in a log that was joined to a copy of itself."""
    run = Run()
    for line, event in events:
        if isinstance(event, Start):
            run = _started(event, line)
        else:
            _add(run, event)
    if run.status is None:
        run.crash("The job ended before this trial did.", "infra")
    return run


def _started(start: Start, line: int) -> Run:
    case = start.case
    labels = {
        "case_hash": start.case_hash,
        "case_version": case.version,
        "stress": start.stress,
        "retries": start.retries or None,
    }
    return Run(
        run_id=start.run_id,
        identity=start.attempt,
        agent=start.agent,
        suite=case.suite,
        task_id=case.task_id,
        trial=start.trial,
        started_at=start.at,
        case=case,
        labels={name: value for name, value in labels.items() if value is not None},
        line=line,
    )


def _add(run: Run, event: Event) -> None:
    match event:
        case Tools():
            run.tools = event.schemas
        case Message():
            run.say(event.role, event.text).started_at = event.at
        case Turn():
            step = run.turn(event.text, event.reasoning, event.model)
            step.input_tokens, step.output_tokens = event.input_tokens, event.output_tokens
            step.cached_tokens, step.cost = event.cached_tokens, event.cost
            step.started_at, step.duration = event.at - (event.duration or 0), event.duration
        case Call():
            run.call(event.tool, event.arguments, event.id).started_at = event.at
        case Result():
            step = run.result(event.text, event.id, event.error_source is not None)
            step.error_source, step.duration = event.error_source, event.duration
        case Error():
            run.steps.append(Step("error", event.text, is_error=True, error_source=event.source, started_at=event.at))
        case End():
            run.status, run.duration, run.scores = event.status, event.duration, event.scores
            run.labels |= event.labels
            if event.status in ("agent_error", "limit") and run.case and defines_success(run.case):
                run.success = False


FORMAT = Format("trials", detect, read, priority=10)
