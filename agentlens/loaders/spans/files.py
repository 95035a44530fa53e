"""From the records of a tracing format's files to runs."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from agentlens.loaders.decoding import Bytes
from agentlens.loaders.log import BAD_RECORD, Log
from agentlens.loaders.run import Run
from agentlens.loaders.shelf import NoRoomError
from agentlens.loaders.spans.span import Traces
from agentlens.loaders.spans.steps import finish


def read_traces(add: Callable[[Traces, Bytes, Log], None], log: Log) -> Iterator[Run]:
    """Pass each record of the unit's files to `add`, and make a run of each trace."""
    return runs_of(collect(add, log), log)


def collect(add: Callable[[Traces, Bytes, Log], None], log: Log) -> Traces:
    traces = Traces()
    for part in (log, *log.companions):
        try:
            for traces.line, record in part.records():
                traces.make_room(len(record))
                add_each((record,), add, traces, part)
        except NoRoomError:
            raise
        except (*BAD_RECORD, EOFError, OSError) as error:
            part.problem(error)  # The spans before a break in the file still make runs.
    return traces


def add_each(records: Iterable[Any], add: Callable[[Traces, Any, Log], None], traces: Traces, log: Log) -> None:
    """A record that cannot be read is a problem, and its neighbours load."""
    for record in records:
        try:
            add(traces, record, log)
        except NoRoomError:
            raise
        except BAD_RECORD as error:
            log.problem(error, traces.line)


def runs_of(traces: Traces, log: Log) -> Iterator[Run]:
    for trace_id, trace in traces.items():
        with log.guard(trace.run.line, f"trace {trace_id}"):
            if run := finish(trace, log.options.columns):
                yield run
