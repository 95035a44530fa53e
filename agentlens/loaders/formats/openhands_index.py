"""The OpenHands Index: `<model>/instance_results/<benchmark>.json`, with `{task: {resolved, cost}}`."""

from collections.abc import Iterator

from msgspec import Raw, Struct

from agentlens.loaders.decoding import decode
from agentlens.loaders.harness import NOTE, RESULTS, the_rest
from agentlens.loaders.layout import by_layout, full_path
from agentlens.loaders.log import BAD_RECORD, Log
from agentlens.loaders.registry import Format
from agentlens.loaders.run import Run

_SIZES = {"swe-bench": 500, "gaia": 165}  # What the leaderboard divides by.


class _Verdict(Struct, gc=False):
    resolved: bool | None = None
    cost: float | None = None


class _Published(Struct):
    benchmark: str
    score: float | None = None
    metric: str | None = None


def detect(log: Log) -> bool:
    entry = log.peek(next(iter(log.first), ""), dict[str, Raw]) if b'"resolved"' in log.head[:400] else None
    return entry is not None and bytes(entry.get("resolved", b"")) in (b"true", b"false", b"null")


def read(log: Log) -> Iterator[Run]:
    path, benchmark = full_path(log), log.name.removesuffix(".json")
    in_layout = path.parent.name == "instance_results"
    home = path.parent.parent if in_layout else path.parent
    verdicts = dict(_verdicts(log))
    # A null verdict is a failure, as it is in the published score.
    successes = [bool(verdict.resolved) for verdict in verdicts.values()]
    costs = [verdict.cost or None for verdict in verdicts.values()]
    runs = [Run(each={"task_id": list(verdicts), "success": successes, "cost": costs})]
    solved, size = sum(successes), _SIZES.get(benchmark, 0) if in_layout else 0
    if len(verdicts) < size:
        note = (
            f"{home.name} has {len(verdicts)} of {benchmark}'s {size} tasks. The leaderboard counts the rest as "
            f"failures ({solved / size:.1%}); to do so, pass every id as tasks=."
        )
        runs.append(the_rest(note))
    elif verdicts and in_layout:
        runs[0].labels[NOTE] = _disagreement(log, benchmark, 100 * solved / len(verdicts))
    model, suite = (home.name, benchmark) if in_layout or benchmark in _SIZES else (None, None)
    # In SWE-bench's own submissions, this file repeats the reports that lie beside it.
    labels = {RESULTS: str(home)} if benchmark == "per_instance_details" else {}
    for run in runs:
        run.labels |= labels
        run.model, run.suite, run.verdict_only = model, suite, True
        yield run


def _verdicts(log: Log) -> Iterator[tuple[str, _Verdict]]:
    for task, entry in log.first.items():
        try:
            yield task, decode(entry, _Verdict)
        except BAD_RECORD as error:
            log.problem(f"{task}: {error}")


def _disagreement(log: Log, benchmark: str, percent: float) -> str | None:
    home = full_path(log).parent.parent
    if scores := by_layout(log, home / "scores.json"):
        for _, entry in scores.decoded(_Published):
            if (entry.benchmark, entry.metric) == (benchmark, "accuracy") and abs((entry.score or 0) - percent) > 0.051:
                return f"{home.name} is published at {entry.score}% on {benchmark}; its tasks give {percent:.1f}%."
    return None


FORMAT = Format("openhands-index", detect, read, priority=5)
