"""In-house event streams: one event a line or row, with conversations interleaved in time."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl

from agentlens.loaders import spelling
from agentlens.loaders.blocks import LINE, Blocks, size_of
from agentlens.loaders.columns import snake_case
from agentlens.loaders.decoding import as_text, decode, timestamp
from agentlens.loaders.harness import add_error
from agentlens.loaders.log import Log
from agentlens.loaders.registry import Format
from agentlens.loaders.run import Run, Step
from agentlens.loaders.shelf import shelf_of_lists

Event = dict[str, Any]

_FIELDS = {"trace_id", "run_id", "turn_id", "event_type", "content", "latency_ms", "cost_tokens", "ts"}
_WITHIN_A_TURN = {"user_input": 0, "plan": 1, "tool_call": 2, "tool_result": 3, "error": 4, "final_answer": 5}


def detect(log: Log) -> bool:
    names = _names(log.fields, log).values() if log.options.columns else map(snake_case, log.fields)
    return {"trace_id", "event_type"}.issubset(names)


def read(log: Log) -> Iterator[Run]:
    """`trace_id` names the conversation and `run_id` the batch, so our run is the pair."""
    conversations = shelf_of_lists()
    for line, event in _events(log):
        with log.guard(line):
            if not (event.get("event_type") and as_text(event.get("trace_id"))):
                raise ValueError("the record has no trace_id or no event_type, so it is not read as an event")
            event["ts"], event["line"] = timestamp(event.get("ts")), line
            event["event_type"] = snake_case(event["event_type"])
            place = (event["ts"] or 0, float(event.get("turn_id") or 0), _WITHIN_A_TURN.get(event["event_type"], 3))
            key = as_text(event.get("run_id")), as_text(event["trace_id"])
            conversations.add(key, [(place, event)], log.record_size)
    for (batch, task), placed in conversations.items():
        events = [event for _, event in sorted(placed, key=lambda pair: pair[0])]
        run = Run(run_id="/".join(filter(None, (batch, task))), agent=batch, task_id=task, line=events[0]["line"])
        run.fields = {k: v for e in events for k, v in e.items() if k not in _FIELDS and k != "line" and v is not None}
        for event in events:
            with log.guard(event["line"]):
                _add_event(run, event, is_last=event is events[-1])
        yield run


def _names(headers: list[str], log: Log) -> dict[str, str]:
    chosen = {snake_case(theirs): ours for theirs, ours in log.options.columns.items()}
    return {header: chosen.get(snake_case(header), snake_case(header)) for header in headers}


def _events(log: Log) -> Iterator[tuple[int, Event]]:
    rows = log.decoded(Event) if log.blocks is None else _rows(log.blocks, log)
    names: dict[str, str] = {}
    for line, row in rows:
        if not row.keys() <= names.keys():
            names |= _names(list(row), log)
        yield line, {names[key]: value for key, value in row.items()}


def _rows(blocks: Blocks, log: Log) -> Iterator[tuple[int, Event]]:
    for table, unread in blocks.settled(partial(_typed, log=log)):
        for reason, line in unread:
            log.problem(reason, line)
        log.record_size = size_of(table) // max(table.height, 1)
        yield from ((row.pop(LINE), row) for row in table.iter_rows(named=True))


def _typed(table: pl.DataFrame, rows_before: int, log: Log) -> tuple[pl.DataFrame, list[tuple[str, int]]]:
    """Read numbers and times by the table's own spelling. A cell that cannot be read leaves its event whole."""
    text = {ours: table[name] for name, ours in _names(table.columns, log).items() if table[name].dtype == pl.String}
    cells = {
        ours: text[ours].str.strip_suffix("ms") for ours in ("latency_ms", "cost_tokens", "turn_id") if ours in text
    }
    counts = [column.name for ours, column in cells.items() if ours != "latency_ms"]
    decimal = log.options.decimal or spelling.decimal_mark(list(cells.values()), counts)
    typed = [spelling.number(column, decimal) for column in cells.values()]
    typed += [spelling.moment(text["ts"], log.options.day_first)] if "ts" in text else []
    table = table if LINE in table.columns else table.with_row_index(LINE, rows_before + 1)
    unread = [
        (f"{values.name} cannot be {table[values.name][row][:80]!r}; it is left unknown", table[LINE][row])
        for values in typed
        for row in (values.is_null() & ~spelling.is_blank(table[values.name])).arg_true()
    ]
    return table.with_columns(typed), unread


def _add_event(run: Run, event: Event, is_last: bool) -> None:
    kind = event["event_type"]
    content = _content(event.get("content"), is_call=kind == "tool_call")
    if kind == "user_input":
        step = run.say("user", content.get("text"))
    elif kind in ("plan", "final_answer", "tool_call"):
        step = run.turn(as_text(content.get("text")))
        if kind == "tool_call":
            run.call(content.get("tool_name"), content.get("arguments"))
    elif kind == "tool_result":
        step = run.result(content.get("result", content.get("text")), None, False, content.get("tool_name"))
    elif kind == "error":
        step = _add_error(run, as_text(content.get("message", content.get("text"))), content.get("source"), is_last)
    else:
        step = run.say("system", f"{kind}: {as_text(content)}")
    step.total_tokens = int(float(event.get("cost_tokens") or 0)) or None
    step.duration = float(event.get("latency_ms") or 0) / 1000 or None
    step.started_at = event["ts"]


def _add_error(run: Run, message: str | None, source: str | None, is_last: bool) -> Step:
    source = source and source.lower()
    if source == "tool":
        return run.result(message, is_error=True)
    source = "infra" if source == "infra" else "agent"
    return run.crash(message, source) if is_last else add_error(run, message, source)


def _content(content: Any, is_call: bool) -> dict[str, Any]:
    """A table holds the content as JSON text."""
    if isinstance(content, str) and content.lstrip().startswith("{"):
        try:
            return decode(content.encode(), dict[str, Any])
        except ValueError:
            if is_call:  # Words and results may start with a brace too.
                raise
    return content if isinstance(content, dict) else {"text": content}


FORMAT = Format("events", detect, read, priority=-30)
