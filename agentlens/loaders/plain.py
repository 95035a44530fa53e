"""The fields that a team puts around its own records: ids, outcomes, labels, scores and subgoals."""

from hashlib import blake2b
from typing import Any

from agentlens.loaders.run import Run, Score
from agentlens.loaders.spelling import BLANKS

_LABEL_HOLDERS = ("labels", "metadata", "metrics", "result", "evaluation")


def plain_run(record: dict[str, Any]) -> Run:
    """A run from loose fields. Their names and types are settled later, like a table's."""
    run = Run(fields=record)
    for holder in _LABEL_HOLDERS:
        if isinstance(record.get(holder), dict):
            run.fields = record.pop(holder) | run.fields
            run.fields.pop(holder, None)
    for name, is_subgoal in (("scores", False), ("subgoals", True)):
        if isinstance(record.get(name), dict | list):
            run.scores += _scores(run.fields.pop(name), is_subgoal)
    if is_error(error := run.fields.get("error")):
        run.crash(str(error), run.fields.pop("error_source", None))
    if run.status or isinstance(error, float):  # Among text, a fraction would later pass for a message.
        run.labels["error"] = run.fields.pop("error")
    return run


def is_error(value: Any) -> bool:
    """Whether an `error` field holds one. A table's empty cell may have been saved as `None` or `false`."""
    is_given = bool(value) and not isinstance(value, float)  # A fraction is a measure, such as a model's error.
    return is_given and str(value).strip().lower() not in (*BLANKS, "false", "no", "0", "0.0", "{}", "[]")


def ending(error: str) -> str | None:
    """The status of a run that this error ended."""
    run = Run()
    run.crash(error)
    return run.status


def task_of_prompt(prompt: str | None) -> str | None:
    """An id for logs in which runs with the same prompt are trials of one task."""
    return f"prompt-{blake2b(prompt.strip().encode(), digest_size=5).hexdigest()}" if prompt else None


def _scores(given: dict[str, Any] | list[Any], is_subgoal: bool) -> list[Score]:
    """From `{name: value}`, or from a list of `{name, value or reached, step, weight, reason}`."""
    entries = [{"name": k, "value": v} for k, v in given.items()] if isinstance(given, dict) else given
    return [
        Score(
            str(entry["name"]),
            float(value) if isinstance(value := entry.get("value", entry.get("reached")), int | float) else None,
            entry.get("source", "log"),
            is_subgoal,
            entry.get("step"),
            entry.get("reason"),
            entry.get("weight"),
        )
        for entry in entries
        if isinstance(entry, dict)
    ]
