"""Files in no known format: which of them to report, and in what words."""

import codecs
import re
from itertools import islice

from agentlens.loaders import spelling
from agentlens.loaders.formats.table import is_totals
from agentlens.loaders.log import BAD_RECORD, Log
from agentlens.loaders.registry import formats
from agentlens.tables.schema import TEXT

_LOG_WORDS = re.compile(r"\b(?:messages|traj\w*|trace_?id|spans|success|reward|transcript|turns)\b")
_TASK_WORDS = re.compile(r"expected|instruction|question|prompt|ground_truth|problem_statement|patch")
_CONVERSATION = re.compile(rb'"(?:role|from)": ?"(?:assistant|gpt|model)"')
_UNREAD = re.compile(r"\.(?:xls|ods|arrow|feather|(?:jsonl?|csv|tsv)\.(?:zip|bz2|xz|7z|lz4))$", re.IGNORECASE)
_JSON = (".json", ".jsonl", ".ndjson")


def could_be_log(log: Log) -> bool:
    """Others, such as images, settings and lists of tasks, are passed over."""
    if log.unit.named or log.suffix == ".eval" or _UNREAD.search(log.name):
        return True
    if not log.head.strip():
        return log.suffix in (*_JSON, ".csv", ".tsv", ".parquet")
    if log.suffix in _JSON and not log.first:
        return _json_error(log) is not None or bool(_CONVERSATION.search(log.head))
    if log.blocks is not None and is_totals(log):
        return False
    names = " ".join(log.fields).lower()
    if _LOG_WORDS.search(names) or _TASK_WORDS.search(names):
        return bool(_LOG_WORDS.search(names))
    if log.blocks is not None:
        return any(_holds_verdicts(log, name) for name in log.fields)
    is_many = log.is_lines and len(list(islice(log.records(), 2))) > 1
    return bool(log.first and (is_many or _CONVERSATION.search(log.head)))


def why_unknown(log: Log) -> str:
    if not log.head.strip():
        return "the file is empty"
    if _UNREAD.search(log.name):
        return "this kind of file is not read. Save it as CSV, Parquet, xlsx or JSON Lines, packed as .gz if you like"
    if log.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and not log.fields:
        return 'the file is in UTF-16. Pass encoding="utf-16"'
    if (log.is_json or log.suffix in _JSON) and not log.first and (error := _json_error(log)):
        return f"the JSON is cut off or broken: {error}"
    seen = f" (its fields: {', '.join(log.fields[:12])})" if log.fields else ""
    return f"unknown format{seen}. Map its fields with columns=, or name a format=: {', '.join(formats())}"


def _holds_verdicts(log: Log, name: str) -> bool:
    assert log.blocks is not None
    cells = log.blocks.first[name].drop_nulls().head(100)
    return len(cells) > 1 and not cells.dtype.is_nested() and not spelling.truth(cells.cast(TEXT)).has_nulls()


def _json_error(log: Log) -> BaseException | None:
    try:
        # Of JSON Lines, which may be of any size, the first few show what is wrong.
        lines = [line or b"" for _, line in islice(log.lines(), 3)] if log.is_lines else []
        log.decode(b"".join(lines)) if len(lines) > 2 else log.document()
    except BAD_RECORD as error:
        return error
    return None
