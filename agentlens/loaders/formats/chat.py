"""Conversations in a provider's message shape, with whatever the writer put around them."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import encode

from agentlens.loaders.blocks import Blocks
from agentlens.loaders.columns import names_a_result
from agentlens.loaders.decoding import as_text, decode
from agentlens.loaders.dialects import messages_of
from agentlens.loaders.log import Log
from agentlens.loaders.messages import Message, add_messages, text_of, tool_schemas
from agentlens.loaders.plain import plain_run
from agentlens.loaders.registry import Format
from agentlens.loaders.run import Run
from agentlens.loaders.usage import Usage

Record = dict[str, Raw]

_CONVERSATIONS = ("messages", "conversation", "conversations", "trajectory", "traj", "history", "contents", "input")
_REQUESTS = ("responses_create_params", "request")
_SPEAKER = re.compile(rb'"role"|"from": ?"(?:human|gpt|system)"')
_EXIT_CODE = re.compile(r"\(exit_code=(-?\d+)\)\s*$")


class _Choice(Struct):
    message: Message


class _Response(Message):
    """A reply of any of the three APIs. Anthropic's is itself a message."""

    choices: tuple[_Choice, ...] = ()
    output: list[Message] | None = None


def detect(log: Log) -> bool:
    if is_bare(log) or log.has("choices", "usage") or log.peek("object") == "response":
        return True
    if log.blocks is not None:
        return _conversation_column(log.blocks, log) is not None
    if log.is_lines and log.head.startswith(b"[{"):  # Each line is a conversation with nothing around it.
        return bool(_SPEAKER.search(log.head))
    record = next((inner for key in _REQUESTS if (inner := log.peek(key, Record))), log.first)
    key = _conversation_key(record, log)
    if key is None:
        return (log.peek("messages", str) or "").startswith("[")
    return key == "messages" or bool(_SPEAKER.search(memoryview(record[key])[:100_000]))


def read(log: Log) -> Iterator[Run]:
    if log.blocks is not None:
        yield from _read_rows(log.blocks, log)
    elif is_bare(log):
        yield _read_bare(log)
    elif log.companions:
        yield _read_record({**log.first, "response": Raw(log.companions[0].data)}, log)
    else:
        yield from log.each(lambda record: _read_record(record, log), Record | list[Raw])


def gather(files: Sequence[Path]) -> Iterator[list[Path]]:
    """A saved response is the next turn of the request beside it, not another run."""
    present = set(files)
    for file in files:
        if file.name.endswith("request.json"):
            response = file.with_name(file.name.removesuffix("request.json") + "response.json")
            if response in present:
                yield [file, response]


def flag_exit_codes(run: Run) -> None:
    """Terminal harnesses close each result with its exit code."""
    for step in run.steps:
        if step.tool and step.is_error is None and step.text and (found := _EXIT_CODE.search(step.text[-24:])):
            step.is_error = found[1] != "0"


def is_bare(log: Log) -> bool:
    """Whether the file is one conversation with nothing around it."""
    return log.has("role") and (log.has("content") or log.has("tool_calls")) and not log.has("messages")


def _read_bare(log: Log) -> Run:
    run = Run()
    add_messages(run, (message for _, message in log.decoded(Message)))
    flag_exit_codes(run)
    return run


def _conversation_column(table: Blocks, log: Log) -> str | None:
    """A column of conversations, as JSON text or as lists. One that is called `history` may hold anything."""
    for name in (*_chosen(log), *_CONVERSATIONS):
        if name in table.columns and name != "input":
            cells = (cell for block in table for cell in block[name].drop_nulls().head(1).to_list())
            first = as_text(next(cells, "")) or ""
            if name in _chosen(log) or (first.lstrip().startswith("[") and (name == "messages" or "role" in first)):
                return name
    return None


def _read_rows(table: Blocks, log: Log) -> Iterator[Run]:
    key = _conversation_column(table, log)
    for line, row in table.rows():
        with log.guard(line):
            conversation = _from_text(as_text(row.pop(key or "messages")) or "")
            run = _read_record(decode(str(as_text(row)).encode(), Record) | {"messages": conversation}, log)
            run.line = line
            yield run


def _from_text(text: str) -> Raw:
    """A list as JSON, or as pandas prints one into a CSV."""
    if text.startswith("[{'"):
        with suppress(SyntaxError, MemoryError):
            return Raw(str(as_text(ast.literal_eval(text))))
    return Raw(text.strip() or "[]")


def _opens(value: Raw, bracket: str) -> bool:
    return memoryview(value)[0] == ord(bracket)


def _chosen(log: Log) -> list[str]:
    return [theirs for theirs, ours in log.options.columns.items() if ours == "messages"]


def _conversation_key(record: Record, log: Log) -> str | None:
    for key in (*_chosen(log), *_CONVERSATIONS) if log.options.columns else _CONVERSATIONS:
        if key in record and _opens(record[key], "["):
            return key
    return None


def _read_record(record: Record | list[Raw], log: Log) -> Run:
    if isinstance(record, list):
        record = {"messages": Raw(encode(record))}
    if "choices" in record or ("object" in record and decode(record["object"]) == "response"):
        record = {"response": Raw(encode(record))}
    is_rollout = "responses_create_params" in record
    for key in _REQUESTS:
        if key in record and _opens(record[key], "{"):
            record = _request_fields(decode(record.pop(key), Record)) | record
    if "messages" in record and _opens(record["messages"], '"'):
        record["messages"] = _from_text(decode(record["messages"]))
    conversation = _conversation_key(record, log)
    messages = messages_of(record.pop(conversation), log) if conversation else []
    has_response = "response" in record and _opens(record["response"], "{")
    response = decode(record.pop("response"), _Response) if has_response else None
    if conversation is None and response is None and bytes(record.pop("messages", b"null")) != b"null":
        raise ValueError("messages is not a list")
    usage = log.decode(record.pop("usage"), Usage | None) if "usage" in record else None
    fields: dict[str, Any] = decode(encode(record))
    tools, system = fields.pop("tools", None), fields.pop("system", None) or fields.pop("instructions", None)

    if (
        conversation is None
        and response is None
        and not ("error" in fields or names_a_result(fields, log.options.columns))
    ):
        raise ValueError("the record has no messages, no task and no result, so it is not read as a run")
    run = plain_run(fields)
    crash, run.steps = run.steps, []
    run.tools = tool_schemas(tools)
    if system:
        run.say("system", text_of(system))
    if response and not messages and isinstance(fields.get("input"), str):
        run.say("user", fields["input"])
    add_messages(run, messages)
    if response:
        _add_response(run, response, is_rollout)
    if usage:
        usage.record(run)
    flag_exit_codes(run)
    run.steps += crash
    return run


def _request_fields(request: Record) -> Record:
    """What describes the conversation, without the sampling options."""
    wanted = ("messages", "input", "tools", "system", "instructions", "model")
    return {key: request[key] for key in wanted if key in request}


def _add_response(run: Run, response: _Response, is_rollout: bool) -> None:
    usage, response.usage = response.usage, None
    replies = [choice.message for choice in response.choices[:1]] or response.output
    add_messages(run, replies or ([response] if response.role else []))
    run.model = response.model
    turns = [step for step in run.steps if step.kind == "model"]
    # A response's usage covers one request. In rollouts that would measure only the shortest runs.
    if usage and len(turns) == 1 and not is_rollout:
        usage.record(turns[0])


FORMAT = Format("chat", detect, read, gather, priority=-50, by_line=True)
