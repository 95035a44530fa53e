"""Running jobs inline, on every core, or on the user's executor."""

import pickle
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import lru_cache, partial
from typing import Any, TypeVar

from agentlens.errors import AgentlensError
from agentlens.loaders import registry
from agentlens.traces.cluster import on_executor
from agentlens.traces.cores import on_cores, processes_for

Job = TypeVar("Job")
Done = TypeVar("Done")

LONG_WAIT = 4e6  # Seconds. Once Polars has set its signal handler, Ctrl-C ends only a wait that has a time-out.
_THIS_PROCESS = secrets.token_hex(8)  # Processes on two machines can have the same id.
_QUIET_SECONDS = 1.0
_BAR = "{desc} {percentage:3.0f}% {bar} {remaining} left"


def run_jobs(
    work: Callable[[Job], Done],
    jobs: Sequence[Job],
    executor: Any,
    sizes: Sequence[int] = (),
    title: str = "Reading logs",
    cores_each: int = 1,
) -> list[Done]:
    """The results, in order. With the jobs' `sizes` in bytes there is a progress bar, and a choice of cores."""
    if executor is not None and jobs:
        finished = on_executor(_portable(work), jobs, executor)
    elif (count := processes_for(sizes, cores_each)) > 1 and (portable := _portable_if_possible(work)):
        finished = on_cores(portable, jobs, sizes, count)
    else:
        finished = ((number, work(job)) for number, job in enumerate(jobs))
    results: dict[int, Done] = {}
    with closing(finished), _progress(sum(sizes), title) as advance:
        for number, result in finished:
            results[number] = result
            advance(sizes[number] if sizes else 0)
    return [results[number] for number in range(len(jobs))]


def run_job(work: Callable[[Job], Done], job: Job, executor: Any) -> Done:
    return run_jobs(work, [job], executor)[0]


def _portable(work: Callable[[Job], Done]) -> Callable[[Job], Done]:
    """By value, so that functions and formats from a notebook reach the workers."""
    import cloudpickle

    try:
        return partial(_call, cloudpickle.dumps((work, _THIS_PROCESS, registry.registered())))
    except (TypeError, pickle.PicklingError) as error:
        raise AgentlensError(f"A format or metric cannot be sent to the workers: {error}.") from error


def _portable_if_possible(work: Callable[[Job], Done]) -> Callable[[Job], Done] | None:
    try:
        return _portable(work)
    except AgentlensError:  # A user's format holds something of this process, such as a connection.
        return None


@lru_cache(1)
def _unpacked(packed: bytes) -> Callable[[Any], Any]:
    work, sender, formats = pickle.loads(packed)
    for format in formats if sender != _THIS_PROCESS else ():
        registry.register(format)
    return work


def _call(packed: bytes, job: Any) -> Any:
    return _unpacked(packed)(job)


@contextmanager
def _progress(total: int, title: str) -> Iterator[Callable[[int], None]]:
    """A bar appears once the work has lasted a moment, so that quick work does not even import it."""
    start, done, bar = time.monotonic(), 0, None

    def advance(size: int) -> None:
        nonlocal done, bar
        done += size
        if bar is not None:
            bar.update(size)
        elif done < total and time.monotonic() > start + _QUIET_SECONDS:
            from tqdm.auto import tqdm

            bar = shown.enter_context(
                tqdm(desc=title, total=total, initial=done, bar_format=_BAR, leave=False, disable=None)
            )

    with ExitStack() as shown:
        yield advance
