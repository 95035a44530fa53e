"""SWE-bench's verdicts: a run's summary, a report for each instance, or lists of ids. They hold no steps."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from agentlens.loaders.harness import RESULTS, the_rest
from agentlens.loaders.layout import by_folder, full_path
from agentlens.loaders.log import Log
from agentlens.loaders.registry import Format
from agentlens.loaders.run import Run, Score
from agentlens.loaders.siblings import head_of
from agentlens.loaders.watching import watched

_ATTEMPTED = ("submitted_ids", "completed_ids", "unresolved_ids", "generated")
_UNGRADED = ("empty_patch_ids", "error_ids", "no_generation", "no_logs")
_PREDICTION = {"instance_id", "model_name_or_path", "model_patch", "full_output", "text"}
_PLAIN_FOLDERS = {"logs", "results", "reports", "run_evaluation", "eval_outputs"}
_TRIAL = re.compile(r"(?:^|[-_.])(?:run|trial|seed|attempt)[-_]?\d+$", re.IGNORECASE)


class _Tests(Struct, gc=False):
    success: list[str] = []
    failure: list[str] = []


class _Report(Struct, gc=False):
    resolved: bool | None = None
    tests_status: dict[str, _Tests] | None = None


def detect(log: Log) -> bool:
    is_report = b'"patch_exists"' in log.head[: None if log.name == "report.json" else 200]
    return _is_list(log) or _is_prediction(log) or (is_report and log.is_json)


def gather(files: Sequence[Path]) -> Iterator[list[Path]]:
    """The harness writes `<model>.<run id>.json` beside a folder of trajectories that is named after the run."""
    trajectories = (file for file in files if file.name.endswith((".traj", ".traj.json")))
    runs = {file.parent.parent for file in trajectories if file.name.startswith(f"{file.parent.name}.")}
    for parent, folders in by_folder(folder if folder.name else folder.absolute() for folder in runs).items():
        endings = tuple(f".{folder.name}.json" for folder in folders)
        for report in watched(parent).glob("*.json"):
            if report.name.endswith(endings) and b'"resolved_i' in head_of(watched(report)):
                yield [report]


def read(log: Log) -> Iterator[Run]:
    path = full_path(log)
    if _is_prediction(log):
        if log.unit.named:
            log.problem("these are SWE-bench predictions, with no verdicts or steps. Load the harness's report")
        return
    if _is_list(log):
        runs, (home, model) = _from_lists(log.document(dict[str, Any])), _summary_origin(path)
    else:
        runs, (home, model) = _from_report(log, path.parent.name), _report_origin(path)
    agent = None if model else _TRIAL.sub("", home.name) or home.parent.name
    labels = {RESULTS: str(home), "evaluation": home.name.removeprefix(f"{model}.")}
    for run in runs:
        run.agent, run.model, run.suite = agent, model and model.replace("__", "/"), "swe-bench"
        run.verdict_only, run.labels = True, run.labels | labels
        yield run


def _is_list(log: Log) -> bool:
    if log.has("resolved_ids"):
        return True
    # A table of runs can have a column of this name too, but it does not hold lists.
    return log.has("resolved") and log.peek("resolved", list[str]) is not None


def _is_prediction(log: Log) -> bool:
    if log.has("model_patch"):
        return log.first.keys() <= _PREDICTION
    return "pred" in log.name and log.holds(next(iter(log.first), ""), "model_patch")


def _from_lists(lists: dict[str, Any]) -> list[Run]:
    """The lists overlap, repeat ids and leave tasks out."""
    resolved = set(lists["resolved_ids"] if "resolved_ids" in lists else lists["resolved"])
    others = {key: ids for key in (*_ATTEMPTED, *_UNGRADED) if isinstance(ids := lists.get(key), list)}
    every = resolved.union(*others.values())
    if len(set(map(type, every))) > 1:  # To leave such a task out would change the rate.
        raise ValueError("among its task ids is one that is not text, such as a null")
    tasks = sorted(every)
    size, note = lists.get("total_instances"), None
    if not isinstance(size, int):
        note = "Lists of ids can leave out tasks that failed, which raises the rate. Pass every id as tasks=."
    elif size > len(tasks):
        note = (
            f"A report covers {len(tasks):,} of its dataset's {size:,} tasks. Leaderboards count the rest as "
            f"failures ({len(resolved) / size:.1%}); to do so, pass every id as tasks=."
        )
    rest = the_rest(note, only_solved=not others.keys() & set(_ATTEMPTED))
    return [Run(each={"task_id": tasks, "success": [task in resolved for task in tasks]}), rest]


def _from_report(log: Log, folder: str) -> list[Run]:
    reports = {folder: log.document(_Report)} if log.has("patch_exists") else log.document(dict[str, _Report])
    return [
        Run(task_id=task, success=bool(report.resolved), scores=_scores(report.tests_status or {}))
        for task, report in reports.items()
    ]


def _scores(groups: dict[str, _Tests]) -> list[Score]:
    """Each test is a subgoal. The two groups weigh the same, or hundreds of old tests would hide the new ones."""
    scores = []
    for group in ("FAIL_TO_PASS", "PASS_TO_PASS"):
        tests = groups.get(group) or _Tests()
        if size := len(tests.success) + len(tests.failure):
            scores.append(Score(group.lower(), len(tests.success) / size))
            for names, value in ((tests.success, 1.0), (tests.failure, 0.0)):
                scores += [Score(name, value, "log", True, None, group, 1 / size) for name in names]
    return scores


def _summary_origin(path: Path) -> tuple[Path, str | None]:
    """The path that stands for the evaluation, and its model."""
    stem = path.name.partition(".json")[0]
    if model := stem.rpartition(".")[0]:
        return path.with_name(stem), model
    return (_home(path.parent) if re.fullmatch(r"(final_)?(report|results?)", stem) else path.with_name(stem)), None


def _report_origin(path: Path) -> tuple[Path, str | None]:
    match path.parts[-6:-2]:
        case ("logs", "run_evaluation", run, model):
            return path.parents[5] / f"{model}.{run}", model
        case (_, "run_evaluation", run, model):
            return path.parents[4] / f"{model}.{run}", model
    return _home(path.parent.parent), None


def _home(folder: Path) -> Path:
    return _home(folder.parent) if folder.name in _PLAIN_FOLDERS else folder


FORMAT = Format("swe-bench", detect, read, gather, priority=10)
