"""The wrappers that OpenTelemetry spans are exported in: OTLP, Tempo, Jaeger, plain lists and tables."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

from msgspec import Raw, Struct

from agentlens.loaders.columns import snake_case
from agentlens.loaders.decoding import Bytes, decode, timestamp
from agentlens.loaders.log import Log
from agentlens.loaders.run import Run
from agentlens.loaders.spans.attributes import Attributes, fill, kind_of, span_metadata
from agentlens.loaders.spans.content import parsed
from agentlens.loaders.spans.events import Event, error_of, events_of, from_events
from agentlens.loaders.spans.files import add_each, read_traces
from agentlens.loaders.spans.keys import pick
from agentlens.loaders.spans.span import MODEL, TOOL, Span, Trace, Traces
from agentlens.loaders.spans.values import Pair, flattened, of_any, of_pairs

_BATCHES = {"resourceSpans", "resource_spans", "batches"}
_HOLDERS = {"spans", "data", "trace", "result"}
_WRAPPERS = _BATCHES | _HOLDERS
_SPAN_MARKS = (b'"span_id"', b'"spanId"', b'"spanID"')
_SPAN_IDS = {"span_id", "context.span_id", "context"}
_ATTRIBUTES = {"attributes", "span_attributes", "span_kind"}
_TRANSPORT_KINDS = ("INTERNAL", "CLIENT", "SERVER", "PRODUCER", "CONSUMER", "UNKNOWN")
_ANNOTATORS = {"LLM": "judge", "HUMAN": "human", "CODE": "rule"}


class _Part(Struct, gc=False):
    """A resource or an event of OTLP; a process or a log of Jaeger."""

    name: Any = None
    attributes: list[Pair] | None = None
    tags: list[Pair] | None = None
    fields: list[Pair] | None = None


class _OtlpSpan(Struct, rename="camel", gc=False):
    trace_id: str | int
    span_id: str | int
    parent_span_id: str | int | None = None
    name: str | None = None
    start_time_unix_nano: int | float | None = None
    end_time_unix_nano: int | float | None = None
    attributes: list[Pair] | None = None
    events: list[_Part] | None = None
    status: Any = None


class _JaegerSpan(Struct, gc=False):
    traceID: str
    spanID: str
    operationName: str | None = None
    references: list[dict[str, Any]] | None = None
    startTime: float | None = None
    duration: float | None = None
    tags: list[Pair] | None = None
    logs: list[_Part] | None = None
    processID: str | None = None


class _Scope(Struct):
    spans: list[Raw] | None = None


class _Batch(Struct, rename="camel"):
    resource: _Part | None = None
    scope_spans: list[_Scope] | None = None
    instrumentation_library_spans: list[_Scope] | None = None


class _Export(Struct):
    resourceSpans: list[_Batch] | None = None
    batches: list[_Batch] | None = None
    resource_spans: list[dict[str, Any]] | None = None  # As protobuf spells it, with `scope_spans` and `trace_id`.
    trace: "_Export | None" = None
    result: "_Export | None" = None
    data: list[Raw] | None = None
    spans: list[Raw] | None = None
    processes: dict[str, _Part] | None = None


def holds_spans(log: Log) -> bool:
    names = frozenset(log.fields)
    if names & _BATCHES:
        return b'pans"' in log.head
    if names & _HOLDERS and not _is_span(names):
        is_wrapper = "spans" in names or len(names) <= 5
        return is_wrapper and log.blocks is None and any(mark in log.head for mark in _SPAN_MARKS)
    return _is_span(names)


def read(log: Log) -> Iterator[Run]:
    found = False
    for run in read_traces(_add_record, log):
        found = True
        yield run
    if log.unit.named and not found:
        log.problem("no span is marked as an agent, model or tool (gen_ai.* or openinference.* attributes)")


@lru_cache(256)
def _is_span(fields: frozenset[str]) -> bool:
    names = set(map(snake_case, fields))
    if not any("trace" in name or name == "context" for name in names):
        return False
    has_attributes = names & _ATTRIBUTES or any(name.startswith("attributes.") for name in names)
    return bool(has_attributes and names & _SPAN_IDS and names & {"name", "span_name"})


def _add_record(traces: Traces, record: Bytes, log: Log) -> None:
    if log.blocks is not None or _WRAPPERS.isdisjoint(log.first):
        _add_flat(traces, decode(record, dict[str, Any]), log)
    else:
        _add_export(traces, record, log)


def _add_export(traces: Traces, record: Bytes, log: Log) -> None:
    export = decode(record, _Export)
    export = export.trace or export.result or export
    for batch in export.resourceSpans or export.batches or ():
        add = partial(_add_otlp, of_pairs(batch.resource and batch.resource.attributes))
        for scope in batch.scope_spans or batch.instrumentation_library_spans or ():
            add_each(scope.spans or (), add, traces, log)
    for spelled in export.resource_spans or ():
        spans = [span for scope in spelled.get("scope_spans", ()) for span in scope.get("spans", ())]
        add_each((span | {"resource": spelled.get("resource")} for span in spans), _add_flat, traces, log)
    if export.processes is not None:
        resources = {name: of_pairs(process.tags) for name, process in export.processes.items()}
        add_each(export.spans or (), partial(_add_jaeger, resources), traces, log)
    elif export.spans:
        add_each(export.spans, _add_plain, traces, log)
    elif export.data:  # Jaeger's traces, or spans.
        add_each(export.data, _add_export, traces, log)
    elif export == _Export():
        _add_plain(traces, record, log)


def _add_plain(traces: Traces, record: Bytes, log: Log) -> None:
    if row := decode(record, dict[str, Any]):
        _add_flat(traces, row, log)


def _add_otlp(resource: Attributes, traces: Traces, record: Raw, log: Log) -> None:
    raw = decode(record, _OtlpSpan)
    start, end = timestamp(raw.start_time_unix_nano), timestamp(raw.end_time_unix_nano)
    span = Span(raw.span_id, raw.parent_span_id or None, raw.name, None, start, end)
    events = [(event.name, of_pairs(event.attributes)) for event in raw.events or ()]
    _add(traces[raw.trace_id], span, of_pairs(raw.attributes), resource, raw.status, events, log)


def _add_jaeger(resources: dict[str, Attributes], traces: Traces, record: Raw, log: Log) -> None:
    raw = decode(record, _JaegerSpan)
    parent = next((link["spanID"] for link in raw.references or () if link.get("traceID") == raw.traceID), None)
    start = timestamp(raw.startTime)
    span = Span(raw.spanID, parent, raw.operationName, None, start, start and start + (raw.duration or 0) / 1e6)
    tags, logs = of_pairs(raw.tags), [of_pairs(entry.fields) for entry in raw.logs or ()]
    code = "ERROR" if tags.get("error") in (True, "true") else tags.get("otel.status_code")
    status = {"code": code, "message": tags.get("otel.status_description")}
    events = [(fields.get("event"), fields) for fields in logs]
    _add(traces[raw.traceID], span, tags, resources.get(raw.processID or "", {}), status, events, log)


def _add_flat(traces: Traces, row: dict[str, Any], log: Log) -> None:
    """A span as the SDKs print it, or a row of Phoenix's or ClickHouse's table."""
    if "span_id" not in row and "context.span_id" not in row and "context" not in row:
        row = {snake_case(key): value for key, value in row.items()}
    get = row.get
    attributes = of_any(row["attributes"]) if "attributes" in row else _column_attributes(row)
    if "span_kind" in row and not str(row["span_kind"]).upper().endswith(_TRANSPORT_KINDS):
        attributes.setdefault("openinference.span.kind", row["span_kind"])
    ids = parsed(get("context")) or row
    parent = get("parent_span_id") or get("parent_id") or get("parent") or None
    start = timestamp(get("start_time") or get("start_time_unix_nano") or get("timestamp"))
    end = timestamp(get("end_time") or get("end_time_unix_nano"))
    if start and not end and "span_name" in row:
        end = start + float(get("duration") or 0) / 1e9
    span_id, name = ids.get("span_id") or get("context.span_id"), get("name") or get("span_name")
    span = Span(span_id, parent.get("span_id") if type(parent) is dict else parent, name, None, start, end)
    status = get("status") or {"code": get("status_code"), "message": get("status_message")}
    resource = of_any(get("resource") or get("resource_attributes"))
    resource = of_any(resource["attributes"]) if "attributes" in resource else resource
    trace = traces[ids.get("trace_id") or get("context.trace_id")]
    if get("annotation_name"):  # Phoenix's annotations, joined to its spans.
        source, value = _ANNOTATORS.get(get("annotator_kind", ""), "log"), pick(row, ("result.score", "result.label"))
        trace.score(row["annotation_name"], value, source, get("result.explanation"), decides=span.parent is None)
    _add(trace, span, attributes, resource, status, events_of(get("events") or get("span_events")), log)


def _column_attributes(row: dict[str, Any]) -> Attributes:
    own_columns = {key.removeprefix("attributes."): cell for key, cell in row.items() if key.startswith("attributes.")}
    return of_any(row.get("span_attributes")) | flattened(own_columns)


def _add(
    trace: Trace, span: Span, attributes: Attributes, resource: Attributes, status: Any, events: list[Event], log: Log
) -> None:
    if events:
        attributes = from_events(trace, events) | attributes
    span.kind = kind_of(attributes) or None
    span.error = error_of(status, events) if status else None
    columns = log.options.columns
    if span.kind or span.parent is None:
        span.metadata = partial(span_metadata, span.kind in (MODEL, TOOL), attributes, resource, columns)
    if columns:
        trace.describe({name: attributes.get(name) for name in columns}, columns)
    trace.add(span)
    fill(span, attributes)  # Last, so that a count that cannot be read does not lose the step.
