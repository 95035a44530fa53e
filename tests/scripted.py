"""Traces from steps written out by hand, for tests of metrics and grading."""

import polars as pl

import agentlens as al
from agentlens.loaders.assemble import Wishes, assemble
from agentlens.loaders.builder import build, children
from agentlens.loaders.decoding import canonical
from agentlens.loaders.log import Options
from agentlens.loaders.run import Run, Step


def call(tool, arguments=None, result="ok", failed=False, **fields):
    return Step(
        "tool",
        result,
        tool=tool,
        arguments=canonical({} if arguments is None else arguments),
        is_error=failed,
        **fields,
    )


def fails(tool, arguments=None, result="Error"):
    return call(tool, arguments, result, failed=True)


def turn(text=None, **fields):
    return Step("model", text, **fields)


def user(text):
    return Step("user", text)


def run(*steps, task_id="t", agent="a", **fields):
    """A run of these steps after a prompt. Text stands for calls without arguments, a letter each."""
    steps = [made for step in steps for made in (map(call, step) if isinstance(step, str) else [step])]
    return Run(task_id=task_id, agent=agent, steps=[user("Do it."), *steps], **fields)


def traces(*runs, **case):
    """With keywords, graded by the case that they describe."""
    keys = list(range(len(runs)))
    part = build(runs, keys, [0] * len(runs), *children(runs, keys), Options(), print)
    rows = part.runs.with_columns(source=pl.lit("script"), format=pl.lit("script"), _label=pl.lit(None, pl.String))
    loaded = assemble(al.Traces(rows, part.steps.lazy(), part.scores, part.problems), Wishes())
    return al.grade(loaded, [{"task_id": "t", **case}]) if case else loaded


def values(metric, *runs, **case):
    return al.measure(traces(*runs, **case), [metric])[getattr(metric, "name", metric)].to_list()


def estimate(metric, *runs, **case):
    return al.summarize(traces(*runs, **case), [metric]).table["estimate"].item()
