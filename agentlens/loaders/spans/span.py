"""What a tracing format hands over: spans in our terms, collected by trace."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from agentlens.loaders.columns import snake_case
from agentlens.loaders.decoding import as_text
from agentlens.loaders.harness import reward
from agentlens.loaders.run import Run, Score
from agentlens.loaders.shelf import Shelf
from agentlens.loaders.spans.tokens import Tokens

# A `chain` only holds other spans. What lies below a `grader` is not the agent's work.
MODEL, TOOL, AGENT, CHAIN, GRADER = "model", "tool", "agent", "chain", "grader"

_KINDS = {
    MODEL: ("llm", "chat", "chat_model", "generation", "response", "completion", "text_completion",
            "generate_content", "call_llm"),
    TOOL: ("tool", "execute_tool", "function"),
    AGENT: ("agent", "invoke_agent"),
    CHAIN: ("chain", "workflow", "invoke_workflow"),
    GRADER: ("evaluator",),
}  # fmt: skip
KINDS = {spelling: kind for kind, names in _KINDS.items() for name in names for spelling in (name, name.upper())}

# What the spans measure is not replaced by a tag that happens to have the same name.
_MEASURED = frozenset({"run_id", "status", "input", "output", "started_at", "duration", "tokens", "cost"})
_OUTCOME = re.compile(r"((is|task|answer)_)?(correct(ness)?|success(ful)?|pass(ed)?|(re)?solved|exact_match|ok)")
_VERDICTS = dict.fromkeys(("yes", "true", "pass", "passed", "correct"), 1.0) | dict.fromkeys(
    ("no", "false", "fail", "failed", "incorrect"), 0.0
)


class Span(Struct, gc=False):
    id: Any
    parent: Any
    name: str | None
    kind: str | None = None
    start: float | None = None
    end: float | None = None
    error: str | None = None
    input: Any = None  # In any shape that `content` reads.
    output: Any = None
    system: Any = None
    model: str | None = None
    tools: Any = None
    call_id: Any = None  # The id of a tool's call, or of a model's response.
    tokens: Tokens | None = None
    cost: float | None = None
    first_token_at: float | None = None
    metadata: Callable[[], Mapping[str, Any]] | None = None  # Asked only of a trace's outermost spans.


class Trace(Struct):
    """A run in the making. Its spans may come in any order, and a span that comes twice counts once."""

    run: Run
    spans: dict[Any, Span] = {}
    whole: Span | None = None  # What the format says of the trace itself, apart from its spans.
    scored: dict[Any, tuple[Any, ...]] = {}  # The arguments of each call of `score`.
    votes: list[float] = []  # The values of the score that gives `success`.

    def add(self, span: Span) -> None:
        known = self.spans.get(span.id)
        if known is None or known.end is None:
            self.spans[len(self.spans) if span.id is None else span.id] = span

    def describe(self, metadata: Mapping[str, Any], columns: Mapping[str, str]) -> None:
        """Make columns of a user's metadata. Of two values for one key, the first stays."""
        for key, value in metadata.items():
            if key == "tags" and isinstance(value, list):
                value = ", ".join(sorted(map(str, value))) or None
            if isinstance(value, str | int | float):
                name = key if key in columns else key.replace(".", "_")
                is_label = name.lower() in _MEASURED and key not in columns
                (self.run.labels if is_label else self.run.fields).setdefault(name, value)

    def score(
        self, name: Any, value: Any, source: str, reason: Any = None, id: Any = None, decides: bool = True
    ) -> None:
        """Add a verdict. A category becomes a label, and the first score named like an outcome gives `success`."""
        run, score = self.run, Score(str(name), None, source, reason=as_text(reason or None))
        key = id or repr((score, value))
        if key in self.scored:
            return
        self.scored[key] = name, value, source, reason, id, decides
        try:
            score.value = None if value is None else float(_VERDICTS.get(str(value).lower(), value))
        except (ValueError, TypeError):
            run.labels[score.name] = value
            return
        run.scores.append(score)
        is_outcome = decides and run.outcome in (None, score.name) and _OUTCOME.fullmatch(snake_case(score.name))
        if is_outcome and score.value is not None and 0 <= score.value <= 1:
            self.votes.append(score.value)
            run.outcome = score.name
            reward(run, sum(self.votes) / len(self.votes))

    def joined(self, later: "Trace") -> "Trace":
        """This trace, with what later records said of it."""
        for span in later.spans.values():
            self.add(span)
        for own, more in ((self.run.fields, later.run.fields), (self.run.labels, later.run.labels)):
            own |= more | own
        for arguments in later.scored.values():
            self.score(*arguments)
        self.whole = later.whole or self.whole
        self.run.task_id, self.run.case = later.run.task_id or self.run.task_id, later.run.case or self.run.case
        return self


class Traces(Shelf[Trace]):
    """The traces of one unit by id. Asking for one starts it."""

    def __init__(self) -> None:
        super().__init__(Trace.joined)
        self.line: int | None = None  # That of the record being read.

    def __getitem__(self, trace_id: Any) -> Trace:
        if (trace := self.held.get(trace_id)) is None:
            if trace_id is None or trace_id == "":
                raise ValueError("a span has no trace id")
            trace = self.held[trace_id] = Trace(Run(run_id=str(trace_id), line=self.line))
        return trace
