"""CPU time of each function of analysis, `al.metrics` and `al.judges`, on simulated inputs of three sizes.

Usage: python benchmarks/functions.py [WORD ...], for only the rows that hold one of the words. Set
OPENBLAS_NUM_THREADS=1, or the time that idle threads spin counts too.
"""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import polars as pl
from judges import FIVE, PANEL, battles
from metrics import simulate

import agentlens as al

SIZES = (1, 10, 100)  # Percent of the input that a row names.
ROW = pl.int_range(pl.len())
OWN = [
    al.metrics.dangerous_action({"large": lambda _, arguments: arguments["id"] > 999_000}, root="/srv"),
    al.metrics.valid_argument_rate({"refund.id": lambda number: number > 9}),
    al.metrics.cost({"gpt-4o": (2.5, 10)}, {"search": 0.01}),
]
METRICS = [name.replace("K", "2") for name in al.metrics.catalog()["name"]]


@cache
def logged(runs, calls=8):
    """Agents v0 and v1 with two trials a task, graded by their cases. In one domain of 8, v1 is worse."""
    with TemporaryDirectory() as folder:
        log, cases, _ = simulate(Path(folder), runs, 4, calls)
        traces = al.load(log, cases=cases)
    kept = pl.col("success") & ((ROW % 32 != 1) & (ROW % 32 != 3))
    return traces.with_columns(agent=pl.format("v{}", ROW % 2), domain=ROW // 4 % 8, success=kept)


@cache
def tabled(runs, agents=2, groups=8, labels=0):
    """One row a run and no steps, with two trials a task."""
    rng, task = np.random.default_rng(0), np.arange(runs) // (2 * agents)
    columns = {"task_id": task, "domain": task % groups, "success": rng.random(runs) < rng.random(runs)[task]}
    columns |= {"cost": rng.lognormal(size=runs), "duration": rng.lognormal(size=runs)}
    columns |= {f"label_{n}": rng.integers(4, size=runs)[task] for n in range(labels)}
    return al.load(pl.DataFrame(columns).with_columns(agent=pl.format("v{}", ROW % agents)))


@cache
def judged(items, models=5):
    """Five judges and a person, on every pair of five contestants or on one pair of many."""
    strengths = FIVE if models == 5 else {f"m{n}": n / models for n in range(models)}
    return battles(np.random.default_rng(0), strengths, PANEL, items, every_pair=models == 5, people=1)


@cache
def scored(models, prefix):
    """Five judges and a person score every contestant on 100 items. With the prefix m, the judges compete too."""
    rng, (rater, item, model) = np.random.default_rng(0), np.indices((6, 100, models)).reshape(3, -1)
    quality = (np.linspace(1, -1, models) + rng.normal(size=(100, models)))[item, model]
    rows = pl.DataFrame({"item": item, "judge": rater, "model": model, "human": rater == 5})
    rows = rows.with_columns(score=quality + rng.logistic(size=len(item)), length=500 * np.exp(0.15 * quality))
    return al.judges.load(rows.with_columns(judge=pl.format(prefix + "{}", "judge"), model=pl.format("m{}", "model")))


@cache
def paneled(judges):
    return battles(np.random.default_rng(0), FIVE, {f"j{n}": 1.0 for n in range(judges)}, 100, people=1)


@cache
def labelled(names):
    traces = tabled(1000)
    rows = traces.runs.select("run_id").join(pl.DataFrame({"name": [f"s{n}" for n in range(names)]}), how="cross")
    return al.judges.with_labels(traces, rows.with_columns(value=np.random.default_rng(0).random(rows.height)))


def diff(traces, **options):
    return al.compare(traces, "v0", "v1", **options)


def grader(_prompt):
    return {"reason": "See step 1.", "verdict": "done", "winner": "A"}


def named(module, names):
    return {name: getattr(module, name) for name in names.split()}


ON_STEPS = {
    "measure, the default metrics": al.measure,
    f"measure, all {len(METRICS)} metrics": lambda traces: al.measure(traces, METRICS),
    "measure, with own rules, predicates and prices": lambda traces: al.measure(traces, OWN),
    "grade": al.grade,
    "compare and explain": lambda traces: al.explain(diff(traces)),
    "gate, release": lambda traces: al.gate(traces, "release", candidate="v1"),
    "failures": al.failures,
    **named(al.metrics, "ungrounded dangerous_calls"),
    **named(al.curves, "budget progress funnel context redundancy_by_tool"),
}
ON_GROUPS = {
    "summarize": lambda traces: al.summarize(traces, by=["agent", "domain"]),
    "compare": lambda traces: diff(traces, by="domain"),
    "gate, nightly": lambda traces: al.gate(traces, "nightly", baseline="v0", candidate="v1", by="domain"),
}
ON_AGENTS = {
    **named(al, "leaderboard history"),
    "plan": lambda traces: al.plan(traces, change=0.03),
    **named(al.curves, "pass_k frontier"),
    **named(al.metrics, "flaky_tasks intraclass_correlation"),
}
ON_VERDICTS = {
    "load": lambda verdicts: al.judges.load(verdicts.table),
    **named(al.judges, "audit swap_agreement self_preference verbosity agreement disagreements drift unparsed"),
    **named(al.judges, "rank win_rates corrected"),
}
JUDGING = {
    "score": lambda traces: al.judges.score(traces, grader, progress=False),
    "pairwise": lambda traces: al.judges.pairwise(traces, "v0", "v1", grader, progress=False),
    "with_labels": lambda t: al.judges.with_labels(t, t.runs.select("run_id", name=pl.lit("ok"), value="success")),
}
TRIAGE = {"compare and triage": lambda traces: al.triage(diff(traces))}
EXPLAIN = {"compare and explain": ON_STEPS["compare and explain"]}
BOARDS = {
    "leaderboard of cost": lambda traces: al.leaderboard(traces, "cost"),
    "leaderboard of duration_p50": lambda traces: al.leaderboard(traces, "duration_p50"),
}
UNPAIRED = {"leaderboard of the groups": lambda traces: al.leaderboard(traces, on="domain")}
EVERY_SCORE = {"summarize them all": lambda traces: al.summarize(traces, traces.scores["name"].unique().to_list())}
ON_SCORES = named(al.judges, "audit rank win_rates")
INPUTS = {
    "100,000 runs of 8 calls, with cases": (lambda n: logged(1000 * n), ON_STEPS | ON_GROUPS | ON_AGENTS | TRIAGE),
    "8 runs of 2,000 calls, with cases": (lambda n: logged(8, 20 * n), ON_STEPS),
    "100,000 runs in 1,000 groups": (lambda n: tabled(1000 * n, groups=10 * n), ON_GROUPS | EXPLAIN | UNPAIRED),
    "100,000 runs of 200 agents": (lambda n: tabled(1000 * n, agents=2 * n), ON_AGENTS | BOARDS),
    "10,000 runs with 100 labels": (lambda n: tabled(10_000, labels=n), EXPLAIN),
    "1,000 runs with 300 names of scores": (lambda n: labelled(3 * n), EVERY_SCORE),
    "10,000 runs of 8 calls, an instant judge": (lambda n: logged(100 * n), JUDGING),
    "300,000 verdicts on 5 contestants": (lambda n: judged(50 * n), ON_VERDICTS),
    "300,000 verdicts on 400 contestants": (lambda n: judged(500 * n, 4 * n), ON_VERDICTS),
    "41,000 verdicts of 40 judges": (lambda n: paneled(max(1, n * 2 // 5)), named(al.judges, "audit")),
    "60,000 scores on 100 contestants": (lambda n: scored(max(2, n), "j"), ON_SCORES),
    "those scores, by judges that compete": (lambda n: scored(max(2, n), "m"), named(al.judges, "audit")),
}


def seconds(call, given):
    fresh, start = replace(given), process_time()  # A copy has nothing cached.
    call(fresh)
    return process_time() - start


if __name__ == "__main__":
    print("| input | function | ms at 1% | at 10% | at 100% | growth |\n|---|---|---:|---:|---:|---:|")
    for title, (make, calls) in INPUTS.items():
        for name, call in calls.items():
            if any(word in f"{title} {name}" for word in sys.argv[1:] or [""]):
                _, *times = (seconds(call, make(size)) for size in (SIZES[0], *SIZES))  # The first pays for imports.
                cells = " | ".join(f"{1000 * time:,.0f}" for time in times)
                print(f"| {title} | {name} | {cells} | {times[2] / times[1]:.1f}× |", flush=True)
