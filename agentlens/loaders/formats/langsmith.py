"""LangSmith: runs as the SDK sends them (a `post`, then a `patch`), or as the API and bulk exports return them."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, count
from typing import Any

from msgspec import Raw, Struct

from agentlens.loaders.decoding import Bytes, as_text, decode, timestamp
from agentlens.loaders.log import Log
from agentlens.loaders.registry import Format
from agentlens.loaders.run import Run
from agentlens.loaders.shelf import Shelf
from agentlens.loaders.spans.attributes import LANGCHAIN_KEYS
from agentlens.loaders.spans.content import lazily, parsed
from agentlens.loaders.spans.files import add_each, collect, runs_of
from agentlens.loaders.spans.keys import pick, without
from agentlens.loaders.spans.parts import gather
from agentlens.loaders.spans.span import CHAIN, KINDS, MODEL, TOOL, Span, Trace, Traces
from agentlens.loaders.spans.tokens import tokens, usage_tokens, without_uncached_input

_HOLDERS = ("post", "patch", "runs")
_SOURCES = {"model": "judge", "auto_eval": "judge", "app": "human"}
_unnamed = count(-1, -1)  # Keys for records that have no id.


class _Record(Struct, gc=False):
    id: str | int | None = None
    trace_id: str | int | None = None
    parent_run_id: str | int | None = None
    dotted_order: str | None = None
    name: str | None = None
    run_type: str | None = None
    start_time: str | float | None = None
    end_time: str | float | None = None
    first_token_time: str | float | None = None
    inputs: Raw = Raw()
    outputs: Raw = Raw()
    extra: Raw = Raw()
    error: Any = None
    tags: Any = None
    reference_example_id: str | None = None
    session_name: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_token_details: Any = None
    total_cost: float | None = None
    feedback_stats: Any = None
    child_runs: list[Raw] | None = None
    post: list[Raw] | None = None
    patch: list[Raw] | None = None
    runs: list[Raw] | None = None
    feedback: list[Raw] | None = None
    # A feedback record has these.
    run_id: str | None = None
    key: str | None = None
    score: Any = None
    value: Any = None
    comment: Any = None
    feedback_source: Any = None


def detect(log: Log) -> bool:
    fields = set(log.fields)
    if not fields.isdisjoint(_HOLDERS):
        return b'"run_type"' in log.head or b'"dotted_order"' in log.head
    is_run = "run_type" in fields and not fields.isdisjoint(("inputs", "trace_id", "start_time"))
    return ("id" in fields and (is_run or "dotted_order" in fields)) or {"key", "run_id", "feedback_source"} <= fields


class _Placed(Struct, gc=False):
    record: _Record
    line: int | None


_Records = Shelf[_Placed]  # By id.


def read(log: Log) -> Iterator[Run]:
    feedback, runs, roots = Shelf(_merged), Shelf(_merged), Shelf[Any]()
    traces = collect(partial(_hold, feedback, runs), log)
    # Feedback comes first, since a run's `feedback_stats` only averages it.
    for key, placed in chain(feedback.items(), runs.items()):
        record, traces.line = placed.record, placed.line
        traces.make_room(len(record.inputs) + len(record.outputs) + len(record.extra))
        trace_id = _stated_trace(record) or _root(record.parent_run_id or record.run_id or key, runs, roots)
        add_each([record], partial(_add_record, trace_id), traces, log)
    return runs_of(traces, log)


def _hold(feedback: _Records, runs: _Records, traces: Traces, encoded: Bytes, log: Log) -> None:
    record = decode(encoded, _Record)
    held = [record.post, record.patch, record.runs, record.child_runs, record.feedback]
    record.post = record.patch = record.runs = record.child_runs = record.feedback = None
    if record.id is not None or record.key:
        (feedback if record.key else runs).add(record.id or next(_unnamed), _Placed(record, traces.line), len(encoded))
    elif held.count(None) == len(held):
        raise ValueError("a run has no id")
    for inner in filter(None, held):
        add_each(inner, partial(_hold, feedback, runs), traces, log)


def _merged(known: _Placed, later: _Placed) -> _Placed:
    """Only the post has the kind, and only the patch has the result."""
    for name in _Record.__struct_fields__:
        value = getattr(later.record, name)
        if (lazily(value) if type(value) is Raw else value) is not None:
            setattr(known.record, name, value)
    return known


def _stated_trace(record: _Record) -> Any:
    return record.trace_id or (record.dotted_order or "").partition(".")[0].partition("Z")[2]


def _root(key: Any, runs: _Records, roots: Shelf[Any]) -> Any:
    """Older runs name only their parent, and feedback only its run. `roots` remembers the way from each run."""
    path: dict[Any, None] = {}
    while not (root := roots.get(key)) and key not in path and (placed := runs.get(key)):
        path[key] = None
        if root := _stated_trace(placed.record):
            break
        key = placed.record.parent_run_id or placed.record.run_id or key
    for passed in path:
        roots.add(passed, root or key)
    return root or key


def _add_record(trace_id: Any, traces: Traces, record: _Record, log: Log) -> None:
    trace = traces[trace_id]
    if record.key:
        source = _SOURCES.get((parsed(record.feedback_source) or {}).get("type", ""), "log")
        value = record.value if record.score is None else record.score
        trace.score(record.key, value, source, record.comment, id=record.id, decides=record.run_id == trace_id)
        return
    kind = KINDS.get(record.run_type or "", CHAIN)
    start, end = timestamp(record.start_time), timestamp(record.end_time)
    span = Span(record.id, record.parent_run_id or None, record.name, kind, start, end, as_text(record.error or None))
    span.input, span.output = lazily(record.inputs), lazily(record.outputs)
    if kind == MODEL:
        _fill_model(span, record)
    elif kind == TOOL:
        outputs = parsed(span.output)
        span.output = outputs.get("output", outputs) if isinstance(outputs, dict) else outputs
        span.call_id = _extra(record).get("tool_call_id")
    if span.parent is None:
        _describe(trace, record, log)
        _add_averages(trace_id, traces, parsed(record.feedback_stats) or {})
    trace.add(span)


def _extra(record: _Record) -> dict[str, Any]:
    return parsed(lazily(record.extra)) or {}


def _fill_model(span: Span, record: _Record) -> None:
    """Usage travels on with each message, so it is read only where a model call made it."""
    extra, span.output = _extra(record), parsed(span.output)
    outputs = span.output if isinstance(span.output, dict) else {}
    metadata, request = extra.get("metadata") or {}, extra.get("invocation_params") or {}
    message, summary = _generated(outputs), outputs.get("llm_output") or {}
    usage = message.get("usage_metadata") or outputs.get("usage_metadata") or metadata.get("usage_metadata") or {}
    details = parsed(record.prompt_token_details) or {}
    span.tokens = usage_tokens(usage or outputs.get("usage") or pick(summary, ("token_usage", "usage"))) or tokens(
        record.prompt_tokens, record.completion_tokens, details.get("cache_read"), details.get("cache_creation")
    )
    span.tokens = without_uncached_input(span.tokens, span.name)
    span.cost = float(record.total_cost or usage.get("total_cost") or 0) or None
    dated = (message.get("response_metadata") or {}).get("model_name") or summary.get("model_name")
    span.model = (
        dated or outputs.get("model") or metadata.get("ls_model_name") or pick(request, ("model", "model_name"))
    )
    span.tools, span.first_token_at = request.get("tools"), timestamp(record.first_token_time)


def _generated(outputs: dict[str, Any]) -> dict[str, Any]:
    """The fields of the message that a LangChain model made."""
    generation = outputs.get("generations")
    while isinstance(generation, list):
        generation = next(iter(generation), None)
    message = (generation or {}).get("message") or {}
    return message.get("kwargs") or message


def _describe(trace: Trace, record: _Record, log: Log) -> None:
    columns, metadata = log.options.columns, _extra(record).get("metadata") or {}
    trace.describe(without(metadata, LANGCHAIN_KEYS, columns), columns)
    trace.describe({"tags": parsed(record.tags), "project": record.session_name}, columns)
    trace.run.task_id = record.reference_example_id or None  # In an experiment, the dataset's example.


def _add_averages(trace_id: Any, traces: Traces, averages: dict[str, Any]) -> None:
    """They stand in for feedback that the export lacks. What it has may be on disk by now."""
    whole = traces.get(trace_id) if averages else None
    given = {score.name for score in whole.run.scores} if whole else set()
    for name, stats in averages.items():
        if stats and name not in given:
            traces[trace_id].score(name, stats.get("avg"), "log")


FORMAT = Format("langsmith", detect, read, gather, priority=10)
