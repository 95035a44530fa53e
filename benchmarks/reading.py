"""The peak memory of reading one simulated file, at two sizes, when each batch is thrown away."""

import gzip
import json
import random
import sqlite3
import sys
import zipfile
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import inputs
from harness import HERE, duration, table, timed

sys.path.append(str(HERE.parent))

from tests.formats import tracers

MEGABYTES = (100, 400)
MARK = "@@@@"  # Stands for a run's number.
RNG = random.Random(0)


def trace():
    spans = tracers.trip(f"t{MARK}-", f"task-{MARK}")
    for span in spans:
        if span.kind == "tool":
            span.output = inputs.prose(RNG, 150)
        elif span.kind == "model" and span.input:
            span.input = tracers.ask(inputs.prose(RNG, 150))
    return spans


def events():
    kinds = ["user_input", *["plan", "tool_call", "tool_result"] * 3, "final_answer"]
    return [
        {"trace_id": MARK, "turn_id": n, "event_type": kind, "ts": tracers.iso(n), "latency_ms": 40 + n}
        | {"content": {"tool_name": "search", "text": inputs.prose(RNG, 30)}}
        for n, kind in enumerate(kinds)
    ]


def trial():
    start = {"agent": "a", "case": {"task_id": MARK}, "trial": 0, "case_hash": "c", "agent_hash": "a"}
    turns = [{"event": "turn", "text": inputs.prose(RNG, 50)} for _ in range(9)]
    lines = [{"event": "start", **start}, *turns, {"event": "end", "status": "completed"}]
    return [{"attempt": MARK, "at": 1e9} | line for line in lines]


def talk():
    return inputs.conversation(RNG, 8, 80)


def result(**more):
    return [inputs.outcome(RNG, 0) | {"task_id": f"task-{MARK}"} | more]


def repeated(records, megabytes):
    """One run's lines again and again, under new ids."""
    text = "".join(json.dumps(record) + "\n" for record in records)
    return (text.replace(MARK, str(number)) for number in range(int(megabytes * 1e6 / len(text))))


def lines(records, path, megabytes):
    opener = partial(gzip.open, compresslevel=1) if path.suffix == ".gz" else open
    with opener(path, "wt", encoding="utf-8") as file:
        file.writelines(repeated(records, megabytes))


def shuffled(records, path, megabytes):
    every = [line for run in repeated(records, megabytes) for line in run.splitlines(keepends=True)]
    RNG.shuffle(every)
    path.write_text("".join(every), encoding="utf-8")


def broken(path, megabytes):
    with path.open("w", encoding="utf-8") as file:
        file.write(json.dumps(result(messages=talk())[0]) + "\n")
        file.writelines(line[:-3] + "\n" for line in repeated(result(), megabytes))


def rows(records, path, megabytes):
    import polars as pl

    flat = [{key: tracers.text(v) if isinstance(v, dict | list) else v for key, v in r.items()} for r in records]
    frame = pl.read_ndjson("".join(repeated(flat, megabytes)).encode())
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database:
            frame.to_pandas().to_sql("runs", database, index=False)
    elif path.suffix == ".duckdb":
        import duckdb

        with duckdb.connect(path) as database:
            database.from_arrow(frame).create("runs")
    else:
        (frame.write_csv if path.suffix == ".csv" else frame.write_parquet)(path)


def archive(path, megabytes):
    turn = {"event": "model", "output": {"choices": [{"message": {"content": inputs.prose(RNG, 100)}}]}}
    sample = {"id": MARK, "epoch": 1, "input": "go", "events": [turn], "scores": {"match": {"value": "C"}}}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        for number, text in enumerate(repeated([sample], megabytes)):
            file.writestr(f"samples/{number}_epoch_1.json", text)
        file.writestr("header.json", json.dumps({"status": "success", "eval": {"task": "shop", "model": "m"}}))


def shapes():
    """By the file's name, the function that writes it."""
    bench = {"index": MARK, "error": None, "info": None, "output": {"result": {"messages": talk()}}, "time": 0}
    said = {"type": "item.completed", "item": {"id": "0", "type": "agent_message", "text": inputs.prose(RNG, 300)}}
    spans = ("otlp", "openinference", "langsmith", "openai-agents")
    return {
        **{f"{name}.jsonl": partial(lines, tracers.TRACERS[name][1](trace())) for name in spans},
        "spans-shuffled.jsonl": partial(shuffled, tracers.flat(trace())),
        "langfuse-shuffled.jsonl": partial(shuffled, list(map(tracers.observation, trace()))),
        "mlflow.jsonl.gz": partial(lines, tracers.mlflow(trace())),
        "events.jsonl": partial(lines, events()),
        "events-shuffled.jsonl": partial(shuffled, events()),
        "trials.jsonl": partial(lines, trial()),
        "codex-exec.jsonl": partial(lines, [{"type": "thread.started", "thread_id": MARK}, said]),
        "tau-bench.jsonl": partial(lines, [{"task_id": MARK, "reward": 1, "traj": talk()}]),
        "agentbench.jsonl": partial(lines, [bench]),
        "chat.jsonl": partial(lines, result(messages=talk())),
        "chat.jsonl.gz": partial(lines, result(messages=talk())),
        "long-inputs.jsonl.gz": partial(lines, result(input=inputs.prose(RNG, 10_000))),
        "broken.jsonl": broken,
        "inspect.eval": archive,
        "table.csv": partial(rows, result(output=inputs.prose(RNG, 10))),
        "table.parquet": partial(rows, result(output=inputs.prose(RNG, 10))),
        "table.db": partial(rows, result(output=inputs.prose(RNG, 10))),
        "long-outputs.duckdb": partial(rows, result(output=inputs.prose(RNG, 15_000))),
        "events.csv": partial(rows, events()),
        "chat.parquet": partial(rows, result(messages=talk())),
        "spans.parquet": partial(rows, tracers.phoenix(trace())),
    }


def parts_of(path):
    from agentlens.loaders.discover import discover
    from agentlens.loaders.log import Options
    from agentlens.loaders.parse import first_key, parse
    from agentlens.traces.reading import pieces_of

    pieces = pieces_of(discover(path, None, Options()), Options(), None)[0]
    return parse([replace(piece, key=first_key(number)) for number, piece in enumerate(pieces)], Options(), Path.cwd())


def read(path):
    return lambda: sum(part.runs.height + part.problems.height for part in parts_of(path))


def main():
    figures = []
    with TemporaryDirectory() as folder:
        for name, write in shapes().items():
            figures.append([f"`{name}`"])
            for megabytes in MEGABYTES:
                write(path := Path(folder, name), megabytes)
                timing = timed("reading.read", path, repeats=1)
                figures[-1].append(f"{timing.megabytes:,.0f} MB, {duration(timing.seconds)}")
                path.unlink()
    table("Reading one file", ["file", *(f"{size} MB as JSON" for size in MEGABYTES)], figures)


if __name__ == "__main__":
    main()
