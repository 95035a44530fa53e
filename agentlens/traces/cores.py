"""Running jobs in local processes."""

import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from shutil import rmtree
from tempfile import mkdtemp
from typing import Any

from agentlens.errors import AgentlensError
from agentlens.traces.cluster import Finished
from agentlens.traces.spool import spooled

PARALLEL_BYTES = 2**26  # Below this, starting processes costs more than it saves.
_ONE_THREAD = {"POLARS_MAX_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def processes_for(sizes: Sequence[int], cores_each: int) -> int:
    if sum(sizes) - max(sizes, default=0) < PARALLEL_BYTES or multiprocessing.current_process().daemon:
        return 1
    import loky

    return min(loky.cpu_count() // cores_each, len(sizes), 2 * sum(sizes) // PARALLEL_BYTES)


def on_cores(work: Callable[[Any], Any], jobs: Sequence[Any], sizes: Sequence[int], count: int) -> Finished:
    """loky does not import the user's script again, so that needs no `__main__` guard."""
    import loky

    is_quick = max(sizes) < PARALLEL_BYTES
    # With only two cores, this process is the second worker, which saves starting one and holding it in memory.
    takes_turns = is_quick and count == 2
    workers, folder = count - takes_turns, mkdtemp(prefix="agentlens-")
    pool = loky.ProcessPoolExecutor(workers, initializer=_serve, initargs=(os.getpid(), folder), env=_ONE_THREAD)
    waiting = deque(range(len(jobs)))
    running: dict[Future[bytes], int] = {}
    has_started = False
    try:
        while waiting or running:
            while len(waiting) > takes_turns and len(running) < 2 * workers:
                running[pool.submit(_call, work, jobs[waiting[0]], folder)] = waiting[0]
                waiting.popleft()
            # This process also works while the others are importing Polars.
            if is_busy := bool(waiting) and is_quick and (takes_turns or not has_started):
                yield waiting[-1], work(jobs[waiting.pop()])
            for future in wait(running, 0 if is_busy else 1, FIRST_COMPLETED).done:
                has_started = True
                yield running.pop(future), pickle.loads(future.result())
    except BrokenExecutor as error:
        raise AgentlensError(
            "A worker process died, perhaps out of memory. Set LOKY_MAX_CPU_COUNT=1 to use one process."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)
        rmtree(folder, ignore_errors=True)


def _call(work: Callable[[Any], Any], job: Any, folder: str) -> bytes:
    """As bytes, because the pool's own thread would unpickle the result slowly, waiting for the GIL at each step."""
    return spooled(work(job), folder)


def _serve(parent: int, folder: str) -> None:
    """A worker leaves the signals that end a whole group to its parent, and when that has ended, clears up."""

    def watch() -> None:
        _wait_for_end(parent)
        rmtree(folder, ignore_errors=True)
        os._exit(1)

    for number in signal.Signals:
        if number.name in ("SIGINT", "SIGTERM", "SIGHUP"):
            signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _wait_for_end(parent: int) -> None:
    if os.name == "nt":  # Windows gives an orphan no new parent.
        import psutil

        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
    else:
        while os.getppid() == parent:
            time.sleep(0.5)
