"""A Harbor trial: a folder with its result, its configuration, the agent's logs and the verifier's."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from msgspec import Struct, field

from agentlens.loaders.decoding import elapsed, timestamp
from agentlens.loaders.formats import atif
from agentlens.loaders.formats.chat import flag_exit_codes
from agentlens.loaders.harness import reward, settings, stop
from agentlens.loaders.layout import by_folder, read_or_report, with_results, with_their_folders
from agentlens.loaders.log import Log
from agentlens.loaders.messages import Message, add_messages
from agentlens.loaders.registry import Format
from agentlens.loaders.run import Run, Score
from agentlens.loaders.siblings import head_of
from agentlens.loaders.usage import Usage, record_tokens
from agentlens.loaders.watching import watched

# Harbor's types of error that lie with the sandbox or the provider, besides those that every harness has.
_INFRA_ERROR = re.compile(
    r"Daytona|Modal(?![a-z])|E2B|GKE|Sandbox|Healthcheck|SSHAccess|RuntimeRequest|(?:Tests|Verifier)Dir"
    r"|AgentSetupTimeout|NetworkConnection|Api[A-Z]|APIError|ModelNotFound|PermissionDenied|\bTimeout$"
)


class _Task(Struct):
    path: str | None = None
    name: str | None = None
    source: str | None = None


class _Agent(Struct):
    name: str | None = None
    import_path: str | None = None
    model_name: str | None = None
    kwargs: dict[str, Any] | None = None


class _Config(Struct):
    trial_name: str | None = None
    task: _Task = field(default_factory=_Task)
    agent: _Agent = field(default_factory=_Agent)


class _AgentInfo(Struct):
    name: str | None = None
    model_info: dict[str, str | None] | None = None


class _Spent(Struct):
    n_input_tokens: int | None = None
    n_output_tokens: int | None = None
    n_cache_tokens: int | None = None
    cost_usd: float | None = None


class _Result(Struct):
    """Of a trial, or of one step of a task that has several."""

    trial_name: str | None = None
    task_name: str | None = None
    step_name: str | None = None
    source: str | None = None
    config: _Config | None = None
    agent_info: _AgentInfo | None = None
    agent_result: _Spent | None = None
    agent_execution: dict[str, str | None] | None = None  # The trial's own times include set-up and grading.
    verifier_result: dict[str, Any] | None = None
    exception_info: dict[str, Any] | None = None
    reward_valid: bool | None = None
    step_results: "list[_Result] | None" = None


def detect(log: Log) -> bool:
    return log.has("trial_name", "task_name", "agent_info") or log.has("trial_name", "task", "agent")


def gather(files: Sequence[Path]) -> list[list[Path]]:
    """Everything in a trial's folder is that trial's, also the agent's logs in its own format."""
    folders = by_folder(file for file in files if file.name in ("config.json", "result.json"))
    return with_their_folders(filter(_is_trial, map(max, folders.values())), files)  # The result, if there is one.


def _is_trial(file: Path) -> bool:
    """A job's folder has files of the same names. A result that is cut off goes by the configuration beside it."""
    head = head_of(file)
    if b'"trial_name"' in head:
        return b'"n_total_trials"' not in head
    return file.name == "result.json" and b'"trial_name"' in head_of(watched(file.with_name("config.json")))


def read(log: Log) -> Iterator[Run]:
    if not (log.unit.format or log.unit.named or detect(log)):
        return  # A job's own configuration, under `format=`.
    is_result = log.name != "config.json"
    result = read_or_report(log if is_result else log.beside("result.json"), _Result) or _Result()
    config = result.config or read_or_report(log.beside("config.json"), _Config) or _Config()
    agent, task = config.agent, config.task
    info = result.agent_info or _AgentInfo()
    model = (info.model_info or {}).get("name") or (agent.model_name and agent.model_name.split("/", 1)[-1])
    name = result.trial_name or config.trial_name or log.path.parent.name
    run = Run(run_id=name, identity=namespace(model) + name, model=model, suite=result.source or task.source)
    run.task_id = result.task_name or task.name or PurePosixPath(task.path or "").name or task_of(name)
    run.config = settings(agent.kwargs) | {"scaffold": info.name or _scaffold(agent)}
    stages = result.step_results or [result]
    for stage in stages:
        _add_steps(run, log.beside(f"{f'steps/{stage.step_name}/' if stage.step_name else ''}agent/trajectory.json"))
    _record_spending(run, stages, log)
    if result.reward_valid is not False:
        _record_rewards(run, result, log)
    if error := next(filter(None, (stage.exception_info for stage in (result, *stages))), None):
        end(run, f"{error.get('exception_type')}: {error.get('exception_message')}")
    elif not result.trial_name and (traceback := log.beside("exception.txt")):
        end(run, traceback.data.decode(errors="replace").strip().rpartition("\n")[2])
    yield run


def namespace(model: str | None) -> str:
    """Before a trial's name, this makes the identity that its folder and its job's summary share."""
    return f"harbor/{str(model).rpartition('/')[2]}/"


def task_of(name: str) -> str:
    """A trial is named `<task>__<random suffix>`."""
    return name.rpartition("__")[0] or name


def end(run: Run, exception: str) -> None:
    """An exception says how a trial ended. Only the reward says whether it succeeded."""
    kind = exception.partition(":")[0]
    if kind.endswith("NonZeroAgentExitCodeError"):  # Its message quotes the task, which may speak of rate limits.
        run.crash(exception, "agent")
    else:
        stop(run, exception, is_infra=bool(_INFRA_ERROR.search(kind)))


def record_rewards(run: Run, rewards: dict[str, float | None]) -> None:
    if rewards:
        headline = "reward" if "reward" in rewards else next(iter(rewards))
        reward(run, rewards[headline])
        if len(rewards) > 1:
            run.outcome = headline
            run.scores += [Score(name, value) for name, value in rewards.items()]


def _scaffold(agent: _Agent) -> str:
    return agent.name or re.sub(r"(?<=[a-z\d])(?=[A-Z])", "-", (agent.import_path or "").rpartition(":")[2]).lower()


def _record_spending(run: Run, stages: list[_Result], log: Log) -> None:
    spent = [stage.agent_result for stage in stages if stage.agent_result]
    totals = (sum(getattr(s, name) or 0 for s in spent) or None for name in _Spent.__struct_fields__)
    prompt, completion, cached, cost = totals
    record_tokens(run, prompt, completion, cached, sum(step.cache_write_tokens or 0 for step in run.steps) or None)
    cost = cost or run.cost  # The trajectory's total.
    if not prompt and (usage := read_or_report(log.beside("agent/usage.json"), Usage)):
        usage.record(run)
    run.cost = cost or run.cost
    times = [stage.agent_execution for stage in stages if stage.agent_execution]
    spans = [(timestamp(time.get("started_at")), timestamp(time.get("finished_at"))) for time in times]
    if spans:
        run.started_at, run.duration = spans[0][0], sum(elapsed(*span) or 0 for span in spans) or None


def _add_steps(run: Run, file: Log | None) -> None:
    """The trajectory is ATIF, or whatever else the agent wrote."""
    if file is None:
        return
    with file.guard():
        if b'"ATIF-' in file.head[:100] or atif.detect(file):
            atif.add_trajectory(run, file.document(atif.Trajectory), file)
        elif file.has("role") or file.has("messages"):
            add_messages(run, file.peek("messages", list[Message]) or (m for _, m in file.decoded(Message)))
            flag_exit_codes(run)


def _record_rewards(run: Run, result: _Result, log: Log) -> None:
    rewards = (result.verifier_result or {}).get("rewards")
    if not rewards and (file := log.beside("verifier/reward.txt")):
        rewards = {"reward": read_or_report(file, float)}
    record_rewards(run, rewards or read_or_report(log.beside("verifier/reward.json")) or {})
    with log.guard(part="verifier/ctrf.json"):
        for test in (read_or_report(log.beside("verifier/ctrf.json")) or {}).get("results", {}).get("tests", ()):
            if test["status"] != "skipped":
                run.scores.append(Score(test["name"], float(test["status"] == "passed"), is_subgoal=True))


FORMAT = Format("harbor", detect, with_results("harbor-job", read), gather, priority=40)
