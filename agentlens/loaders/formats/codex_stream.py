"""The output of `codex exec --json`. It has no prompts, models or times, and tokens only as a running total."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from agentlens.loaders.decoding import as_text
from agentlens.loaders.formats.codex_lines import add_failure, record_counts
from agentlens.loaders.log import Log
from agentlens.loaders.messages import text_of
from agentlens.loaders.run import Run, Step
from agentlens.loaders.shelf import shelf_of_lists
from agentlens.loaders.transcripts import join_threads

OPENINGS = ("thread.started", "session.created", "turn.started")
# For each kind of call, the tool's name in a rollout and the field that holds its arguments.
_CALLS = {
    "command_execution": ("shell", "command"),
    "file_change": ("apply_patch", "changes"),
    "web_search": ("web_search", "query"),
    "todo_list": ("update_plan", "items"),
}


class _Event(Struct, gc=False):
    type: str = ""
    thread_id: str | None = None
    session_id: str | None = None
    item: dict[str, Any] | None = None
    usage: dict[str, Any] | None = None
    error: dict[str, Any] | None = None


def read_stream(log: Log) -> Iterator[Run]:
    """A file may hold several threads, and a thread that was resumed."""
    threads, thread = shelf_of_lists(), None
    for line, event in log.decoded(_Event):
        thread = event.thread_id or event.session_id or thread
        threads.add(thread, [(line, event)], log.record_size)
    return (_read_thread(thread, events, log) for thread, events in threads.items())


def _read_thread(thread: str | None, events: list[tuple[int, _Event]], log: Log) -> Run:
    run = Run(run_id=thread, line=events[0][0])
    calls: dict[Any, Step] = {}
    for line, event in events:
        with log.guard(line):
            if event.type in OPENINGS:
                calls.clear()  # Items are numbered anew.
            elif event.item:
                _add_item(run, event.item, calls, event.type == "item.completed")
            elif event.usage:
                record_counts(run, event.usage)
            elif event.type == "turn.failed":
                add_failure(run, as_text((event.error or {}).get("message")))
    return join_threads(run, [])


def _add_item(run: Run, item: dict[str, Any], calls: dict[Any, Step], is_complete: bool) -> None:
    kind = item.get("type") or item["item_type"]
    if kind in ("agent_message", "assistant_message") and is_complete:
        _open_turn(run, is_said=True).text = item.get("text") or None
    elif kind == "reasoning" and is_complete:
        turn = _open_turn(run)
        turn.reasoning = "\n".join(filter(None, (turn.reasoning, item.get("text")))) or None
    elif kind in _CALLS or kind.endswith("tool_call"):
        if (call := calls.get(item["id"])) is None:
            if all(earlier.text is not None or earlier.tool == "update_plan" for earlier in calls.values()):
                _open_turn(run)  # Calls that overlap were asked for together.
            call = calls[item["id"]] = run.called(*_asked(kind, item), None)
        if is_complete:
            result = item.get("error") or (item.get("result") or {}).get("content") or item.get("aggregated_output")
            call.text = text_of(result) or ""
            call.is_error = bool(item.get("exit_code")) or item.get("status") in ("failed", "declined")


def _asked(kind: str, item: dict[str, Any]) -> tuple[str | None, Any]:
    if kind not in _CALLS:
        return item.get("tool"), item.get("arguments")
    tool, field = _CALLS[kind]
    return tool, {field: item.get(field)}


def _open_turn(run: Run, is_said: bool = False) -> Step:
    last = run.steps[-1] if run.steps else None
    return last if last and last.kind == "model" and not (is_said and last.text) else run.turn()
