"""What a format hands over: a run with its steps and scores. Calls meet their results here."""

import re
from typing import Any

from msgspec import Struct

from agentlens.loaders.decoding import as_text, canonical
from agentlens.tables.cases import Case

# Only error types that name the provider or the sandbox. Any other crash may be the agent's doing.
_INFRA_ERROR = re.compile(
    r"\b(?:RateLimit|APIConnection|APITimeout|InternalServer|ServiceUnavailable|Overloaded|Authentication"
    r"|BadGateway|EnvironmentStartTimeout|SandboxBuildFailed|Docker)(?:Error|Exception)\b"
    r"|\b(?:rate_limit|overloaded)_error\b"
)


class Step(Struct, gc=False):
    """A row of `steps`. Input tokens include cached ones, output tokens include reasoning."""

    kind: str
    text: str | None = None
    reasoning: str | None = None
    tool: str | None = None
    arguments: str | None = None
    is_error: bool | None = None
    error_source: str | None = None
    model: str | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cost: float | None = None
    started_at: float | None = None  # Seconds since 1970: see `decoding.timestamp`.
    duration: float | None = None
    thread: str | None = None
    parent_thread: str | None = None
    bare_result: str | None = None  # The result without the ids and timings that a harness adds to each.


class Score(Struct, gc=False):
    name: str
    value: float | None
    source: str = "log"
    is_subgoal: bool = False
    step: int | None = None
    reason: str | None = None
    weight: float | None = None
    nth: int | None = None  # Which of the runs in `Run.each` it is on.


class Run(Struct, kw_only=True):
    """One attempt at a task. Leave unset what the log does not say.

    Unset tokens, cost, model, input, output and times are worked out from the steps.
    """

    run_id: str | None = None
    agent: str | None = None
    model: str | None = None
    suite: str | None = None
    task_id: str | int | None = None
    trial: int | None = None
    cluster: str | None = None
    success: bool | None = None
    score: float | None = None
    grade: str | None = None
    status: str | None = None
    input: str | None = None
    output: str | None = None
    started_at: float | None = None
    duration: float | None = None
    first_token: float | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cost: float | None = None

    labels: dict[str, Any] = {}  # More columns of `runs`.
    fields: dict[str, Any] = {}  # Values under a user's own names, read like the cells of a table.
    identity: str | None = None  # An id that no other run anywhere has. Of two records with it, one stays.
    outcome: str | None = None  # The name of the score that gave `success`.
    config: dict[str, Any] | None = None  # Settings that make two agents of one model.
    case: Case | None = None
    tools: dict[str, Any] | None = None  # Each tool's JSON Schema, by name.
    verdict_only: bool = False  # From a results file: joins the task's trajectory when there is one.
    line: int | None = None
    each: dict[str, list[Any]] | None = None  # For a list of results: the fields in which its runs differ.

    steps: list[Step] = []
    scores: list[Score] = []
    _waiting: list[tuple[Any, Step]] = []  # The latest turn's calls that have no result yet.
    _overdue: dict[Any, Step] = {}  # Those of earlier turns, by id.

    @property
    def count(self) -> int:
        """How many runs this stands for."""
        return len(next(iter(self.each.values()))) if self.each else 1

    def say(self, kind: str, text: Any) -> Step:
        """Add a `system` or `user` message."""
        step = Step(kind, as_text(text))
        self.steps.append(step)
        return step

    def turn(self, text: str | None = None, reasoning: str | None = None, model: str | None = None) -> Step:
        """Add one reply of the model. Its calls follow."""
        if self._waiting:
            self._overdue.update(self._waiting)
            self._waiting.clear()
        step = Step("model", text or None, reasoning or None)
        step.model = model
        self.steps.append(step)
        return step

    def call(self, tool: str | None, arguments: Any, call_id: Any = None) -> Step:
        """Add a call whose result comes later, through `result`."""
        step = Step("tool", None, None, tool, canonical(arguments))
        self.steps.append(step)
        self._waiting.append((call_id, step))
        return step

    def called(self, tool: str | None, arguments: Any, result: Any, is_error: bool | None = None) -> Step:
        """Add a call together with its result."""
        step = Step("tool", as_text(result), None, tool, canonical(arguments), is_error)
        self.steps.append(step)
        return step

    def result(self, text: Any, call_id: Any = None, is_error: bool | None = None, tool: str | None = None) -> Step:
        """Answer a call: by id, else in order. A result with no call becomes a call with unknown arguments."""
        step = self._take_call(call_id, tool) or self.called(tool, None, None)
        step.text = text if type(text) is str else as_text(text) or ""
        step.is_error = is_error
        return step

    def crash(self, message: str | None, source: str | None = None) -> Step:
        """End the run in an error. It is the agent's unless `source` or a known error type says `infra`."""
        source = source or ("infra" if _INFRA_ERROR.search(message or "") else "agent")
        self.status = "infra_error" if source == "infra" else "agent_error"
        step = Step("error", message, is_error=True, error_source=source)
        self.steps.append(step)
        return step

    def _take_call(self, call_id: Any, tool: str | None) -> Step | None:
        waiting = self._waiting
        if call_id is not None:
            if waiting and waiting[0][0] == call_id:
                return waiting.pop(0)[1]
            # Ids repeat in some logs, so the latest turn comes first.
            for position, (known, _) in enumerate(waiting):
                if known == call_id:
                    return waiting.pop(position)[1]
            if call_id in self._overdue:
                return self._overdue.pop(call_id)
        for position, (known, step) in enumerate(waiting):
            if (call_id is None or known is None) and tool in (None, step.tool):
                return waiting.pop(position)[1]
        return None
