"""A Harbor job's summary. It names trials by reward and by exception; a trial's own folder replaces its row."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from agentlens.loaders.formats.harbor import end, namespace, record_rewards, task_of
from agentlens.loaders.log import Log
from agentlens.loaders.registry import Format
from agentlens.loaders.run import Run
from agentlens.loaders.watching import watched

_Rewards = tuple[tuple[str, float], ...]


class _Evaluation(Struct):
    reward_stats: dict[str, dict[str, list[str]]] = {}
    exception_stats: dict[str, list[str]] = {}


class _Stats(Struct):
    evals: dict[str, _Evaluation] = {}


class _Job(Struct):
    n_total_trials: int
    stats: _Stats
    finished_at: str | None = None


def detect(log: Log) -> bool:
    return log.has("n_total_trials", "stats")


def read(log: Log) -> Iterator[Run]:
    job, known = log.document(_Job), set[str]()
    for key, evaluation in job.stats.evals.items():
        endings = _endings(evaluation)
        known.update(endings)
        yield _named_trials(_trials_of(key), endings)
    if job.finished_at and known:
        if not log.unit.named:
            known.update(file.parent.name for file in watched(log.path.parent).glob("*__*/config.json"))
        if len(known) >= job.n_total_trials:
            return
        if len(job.stats.evals) == 1:
            (key,) = job.stats.evals
            yield replace(_trials_of(key), status="agent_error", each={"task_id": _unnamed(known, job.n_total_trials)})
        else:
            log.problem(f"it names only {len(known):,} of its {job.n_total_trials:,} trials")


def _trials_of(key: str) -> Run:
    """The key is `<agent>__<model>__<dataset>`, and the model can be missing."""
    scaffold, _, rest = key.partition("__")
    model, _, suite = rest.rpartition("__")
    return Run(model=model or None, suite=None if suite == "adhoc" else suite, config={"scaffold": scaffold})


def _endings(evaluation: _Evaluation) -> dict[str, Run]:
    """By the trials' names, in order."""
    errors = {name: error for error, names in evaluation.exception_stats.items() for name in names}
    rewards: dict[str, _Rewards] = dict.fromkeys(errors, ())
    for kind, trials in evaluation.reward_stats.items():
        for value, names in trials.items():
            reward = ((kind, float(value)),)
            rewards |= {name: rewards.get(name, ()) + reward for name in names}
    return {name: _ending(rewards[name], errors.get(name)) for name in sorted(rewards)}


@lru_cache(256)
def _ending(rewards: _Rewards, error: str | None) -> Run:
    record_rewards(run := Run(), dict(rewards))
    if error is not None:
        end(run, error)
    return run


def _named_trials(run: Run, endings: dict[str, Run]) -> Run:
    names, ends, prefix = list(endings), endings.values(), namespace(run.model)
    run.each = {field: list(map(attrgetter(field), ends)) for field in ("score", "success", "status", "outcome")}
    run.each |= {"run_id": names, "identity": [prefix + name for name in names], "task_id": list(map(task_of, names))}
    run.scores = [replace(score, nth=nth) for nth, ending in enumerate(ends) for score in ending.scores]
    return run


def _unnamed(known: set[str], total: int) -> list[str]:
    """Trials with neither a reward nor an exception failed. They belong to the tasks that have too few."""
    counts = Counter(map(task_of, known))
    most = max(counts.values())
    short = [task for task, count in sorted(counts.items()) for _ in range(most - count)]
    missing = min(total - len(known), len(known))
    return short[:missing] + [f"unnamed-{number // most}" for number in range(missing - len(short))]


FORMAT = Format("harbor-job", detect, read, priority=10)
