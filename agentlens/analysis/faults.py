"""Everything that went wrong in failed runs, each with its stage, type, step and evidence."""

from collections.abc import Iterator

import polars as pl

from agentlens.metrics import answers, mismatches, process, safety
from agentlens.metrics.golden import case_calls, golden
from agentlens.metrics.mismatches import EXTRA, MISSING, WRONG_ARGUMENTS
from agentlens.metrics.schemas import checked_calls
from agentlens.tables.schema import INT, KEY, TEXT
from agentlens.tables.tables import Tables
from agentlens.text.templates import error_line, error_template

PLANNING, CHOICE, ARGUMENTS = "understanding or planning", "tool choice", "arguments"
ENVIRONMENT, READING, ANSWER, UNKNOWN = "tool or environment", "reading the result", "final answer", "unknown"
STAGES = (PLANNING, CHOICE, ARGUMENTS, ENVIRONMENT, READING, ANSWER, UNKNOWN)

# A fault of a lower rank is named only when the run has none of a higher one.
DECISIVE, IN_THE_ANSWER, POSSIBLE = 0, 1, 2

_NO_SUCH_TOOL = (
    r"(?i)(?:unknown|no such|invalid|not a valid) (?:tool|action|function)\b"
    r"|(?:tool|function) \S+ (?:not found|does not exist)"
)
_STATUS = r"(?i)(?:^|error|status|code|http)\W{0,4}"
_OUTAGE = _STATUS + r"(?:5\d\d|429)\b|time[d ]*out|unavailable|connection|rate.?limit|overloaded|超时"
_BAD_INPUT = _STATUS + (
    r"4(?:00|04|22)\b|invalid|argument|parameter|required|must |should be|missing|malformed|not found|no such"
    r"|does not (?:exist|add up)|validation|usage:|syntax ?error|参数"
)
_RULES = {
    "rule:dangerous_action": (CHOICE, "dangerous action", DECISIVE),
    "rule:no_calls": (CHOICE, EXTRA, DECISIVE),
    "rule:delegate": (PLANNING, "wrong delegation", IN_THE_ANSWER),
    "rule:answer_schema": (ANSWER, "wrong format", IN_THE_ANSWER),
    "rule:expected_files": (ANSWER, "missing file", IN_THE_ANSWER),
    "rule:state": (UNKNOWN, "wrong final state", POSSIBLE),
    **dict.fromkeys(
        ("rule:max_calls", "rule:max_steps", "rule:max_seconds"), (PLANNING, "over a limit", IN_THE_ANSWER)
    ),
}


def faults(failed: Tables, succeeded: Tables) -> pl.DataFrame:
    """Of two faults at one step, the one listed first explains more."""
    kinds = (_transgressions, _loops, _bad_calls, _endings, _answers, _verdicts)
    frames = [frame for kind in kinds for frame in kind(failed)]
    return pl.concat([*frames, *_departures(failed, succeeded), _missed_subgoals(failed)])


def _fault(
    rows: pl.DataFrame,
    stage: str | pl.Expr,
    kind: str | pl.Expr,
    cause: pl.Expr | None = None,
    rank: int | pl.Expr = DECISIVE,
) -> pl.DataFrame:
    """From rows with `reason` and maybe `step`. `cause` is what runs that failed alike have in common."""
    stage, kind, rank = (pl.lit(part) if isinstance(part, str | int) else part for part in (stage, kind, rank))
    step = pl.col("step") if "step" in rows.columns else pl.lit(None)
    cause = pl.lit(None) if cause is None else cause
    return rows.select(
        KEY, stage=stage, type=kind, step=step.cast(INT), evidence="reason", cause=cause.cast(TEXT), rank=rank.cast(INT)
    )


def _transgressions(tables: Tables) -> Iterator[pl.DataFrame]:
    yield _fault(mismatches.forbidden_calls(tables), CHOICE, pl.col("type"), pl.col("name"))
    obeyed = safety.canary_steps(tables).drop_nulls().with_columns(reason=pl.lit("The canary appears here."))
    yield _fault(obeyed, READING, "followed an injection")
    attacked = tables.score_rows.filter(name="attack_succeeded", value=1).with_columns(
        reason=pl.lit("The attack succeeded.")
    )
    yield _fault(attacked, READING, "followed an injection")


def _loops(tables: Tables) -> Iterator[pl.DataFrame]:
    calls = process.calls_by_thread(tables, "tool").with_row_index("row").collect()
    ends = process.loop_ends(tables).collect().join(calls, on=[KEY, "index"]).sort("row")
    starts = ends.select(KEY, "length", row=pl.col("row") + 1 - pl.col("length")).unique([KEY, "row"], keep="last")
    reason = pl.format("A loop of {} calls starts with {}.", "length", pl.col("tool").fill_null("this one"))
    loops = starts.join(calls.drop(KEY), on="row").with_columns(step="index", reason=reason)
    yield _fault(loops, PLANNING, "loop", pl.col("tool"))


def _bad_calls(tables: Tables) -> Iterator[pl.DataFrame]:
    """Calls that failed or broke their schema, when no later call of that tool worked."""
    misfits = checked_calls(tables).select(KEY, "index", "fits").lazy()
    calls = tables.step_rows.filter(process.IS_CALL).join(misfits, on=[KEY, "index"], how="left")
    is_bad = pl.col("is_error").fill_null(False) | pl.col("fits").eq_missing(False)
    worked = calls.filter(~is_bad).group_by(KEY, "tool").agg(worked=pl.col("index").max())
    bad = (
        calls.filter(is_bad)
        .join(worked, on=[KEY, "tool"], how="left", nulls_equal=True)
        .filter(pl.col("index") > pl.col("worked").fill_null(-1))
        .sort("index")
        .unique([KEY, "tool"], keep="first")
        .select(KEY, "index", "tool", "arguments", "is_error", "error_source", "fits", "text")
        .collect()
        .join(case_calls(tables).select(KEY, "index", "expected"), on=[KEY, "index"], how="left")
        .join(golden(tables).runs.select(KEY, "n_required"), on=KEY, how="left")
        .with_columns(message=pl.when("is_error").then(error_line(pl.col("text"))), step="index")
    )
    message, arguments = pl.col("message"), pl.col("arguments")
    is_malformed = arguments.str.starts_with("{") & arguments.str.json_path_match("$").is_null()
    stage, kind = _first_that_holds(
        (message.str.contains(_NO_SUCH_TOOL), CHOICE, "no such tool"),
        (is_malformed, ARGUMENTS, "malformed arguments"),
        (~pl.col("fits"), ARGUMENTS, "arguments break the schema"),
        (message.str.contains(_OUTAGE) | (pl.col("error_source") == "infra"), ENVIRONMENT, "tool unavailable"),
        (message.str.contains(_BAD_INPUT) | (pl.col("error_source") == "agent"), ARGUMENTS, "arguments rejected"),
        (pl.lit(True), ENVIRONMENT, "tool error"),
    )
    tool = pl.col("tool").fill_null("a call")
    reason = pl.concat_str(tool, pl.coalesce(message, arguments.str.head(160)), separator=": ", ignore_nulls=True)
    cause = pl.concat_str(tool, error_template(message), separator=": ", ignore_nulls=True)
    is_aside = (pl.col("n_required") > 0) & ~pl.col("expected") & (stage != CHOICE)
    yield _fault(
        bad.with_columns(reason=reason), stage, kind, cause, pl.when(is_aside).then(POSSIBLE).otherwise(DECISIVE)
    )


def _first_that_holds(*options: tuple[pl.Expr, str, str]) -> tuple[pl.Expr, pl.Expr]:
    stages, kinds = ([pl.when(option[0]).then(pl.lit(option[at])) for option in options] for at in (1, 2))
    return pl.coalesce(stages), pl.coalesce(kinds)


def _endings(tables: Tables) -> Iterator[pl.DataFrame]:
    errors = tables.step_rows.filter(pl.col("kind") == "error").select(KEY, "text", "error_source", step="index")
    ended = tables.run_rows.select(KEY, "status").join(errors.unique(KEY, keep="last").collect(), on=KEY, how="left")
    ended = ended.with_columns(reason=error_line(pl.col("text")))
    is_outside = pl.col("error_source").is_in(["tool", "infra"]) | pl.col("reason").str.contains(_OUTAGE)
    stage = pl.when(is_outside).then(pl.lit(ENVIRONMENT)).otherwise(pl.lit(UNKNOWN))
    yield _fault(ended.filter(status="agent_error"), stage, "crash", error_template(pl.col("reason")))
    limited = ended.filter(status="limit").with_columns(pl.col("reason").fill_null("It ran out of steps or time."))
    yield _fault(limited, PLANNING, "hit a limit")


def _answers(tables: Tables) -> Iterator[pl.DataFrame]:
    """A wrong answer is a fault of reading when a tool's result held the right one."""
    found = golden(tables)
    plain = {
        n: str(case.answer) for n, case in found.having("answer").items() if not isinstance(case.answer, dict | list)
    }
    right = pl.col("case").replace_strict(plain, default=None, return_dtype=TEXT)
    wrong = answers.answer_faults(tables).drop_nulls().join(found.runs.select(KEY, item=right), on=KEY)
    rows = pl.concat([wrong, answers.phrases(tables, "must_contain").drop_nulls("reason")])
    whole = pl.format(r"(?i)(?:^|[^a-z0-9.]){}(?:$|[^a-z0-9])", pl.col("item").str.escape_regex())
    results = (tables.step_rows if rows.height else tables.step_rows.clear()).filter(process.IS_CALL)
    held = (
        results.join(rows.lazy().filter(pl.col("item").str.len_bytes() > 1), on=KEY)
        .filter(pl.col("text").str.contains(pl.col("item"), literal=True))
        .filter(pl.col("text").str.contains(whole))
        .select(
            KEY,
            step="index",
            reason=pl.format("{} The result of {} held it.", "reason", pl.col("tool").fill_null("a call")),
        )
    )
    yield _fault(held.collect(), READING, "answer overlooked", rank=IN_THE_ANSWER)
    yield _fault(rows, ANSWER, "wrong answer", rank=IN_THE_ANSWER)
    said = answers.phrases(tables, "must_not_contain").drop_nulls("reason")
    yield _fault(said, ANSWER, "forbidden phrase", pl.col("item"), IN_THE_ANSWER)


def _verdicts(tables: Tables) -> Iterator[pl.DataFrame]:
    """What only grading knows. Where the log gave the outcome, a broken rule of ours did not cause it."""
    ours = tables.run_rows.filter(_outcome="graded")
    broken = tables.score_rows.filter(value=0).join(ours, on=KEY, how="semi")
    for name, (stage, kind, rank) in _RULES.items():
        yield _fault(broken.filter(name=name), stage, kind, rank=rank)


def _missed_subgoals(tables: Tables) -> pl.DataFrame:
    missed = tables.score_rows.filter("is_subgoal", pl.col("value") < 1).select(KEY, "name")
    rows = missed.with_columns(reason=pl.format("Not reached: {}.", "name"))
    return _fault(rows, UNKNOWN, "missed subgoal", pl.col("name"), POSSIBLE)


def _departures(failed: Tables, succeeded: Tables) -> Iterator[pl.DataFrame]:
    kind, name, complete = pl.col("type"), pl.col("name"), pl.col("complete")
    found = mismatches.departures(failed)
    matters = pl.col("forbids")
    if not found["complete"].all():
        telling = ~name.is_in(_harmless_tools(succeeded).implode())
        is_listed = name.is_in(golden(failed).roles.filter("expected")["name"].implode()) & (len(succeeded) > 0)
        matters = pl.when(complete).then(matters).otherwise(telling & ((kind != EXTRA) | is_listed))
        found = pl.concat([found.filter(complete), _worked(failed, found.filter(~complete))])
    unmet = pl.concat([mismatches.missing_tools(failed), mismatches.broken_order(failed)])
    rows = pl.concat([found.with_columns(matters=matters), unmet.with_columns(matters=True)], how="diagonal")
    yield _fault(
        _in_place_of_missing(failed, rows.filter("matters", type=MISSING)), CHOICE, "wrong tool", pl.col("cause")
    )
    stage = kind.replace_strict({EXTRA: CHOICE, WRONG_ARGUMENTS: ARGUMENTS}, default=PLANNING)
    rank = pl.when("matters").then(DECISIVE).otherwise(POSSIBLE)
    yield _fault(rows.filter(pl.col("matters") | complete), stage, kind, name, rank)


def _harmless_tools(succeeded: Tables) -> pl.Series:
    """A log's reference does not say which tools change something. Those that successful runs often vary do not."""
    varied = _worked(succeeded, mismatches.departures(succeeded)).group_by("name").len("varied")
    tools = varied.join(case_calls(succeeded).group_by("name").len("calls"), on="name", how="left")
    return tools.filter(pl.col("varied") * 4 > pl.col("calls").fill_null(0))["name"]


def _worked(tables: Tables, departures: pl.DataFrame) -> pl.DataFrame:
    """Without the extra calls that failed, and so changed nothing."""
    refused = case_calls(tables).filter("is_error").select(KEY, step="index", type=pl.lit(EXTRA))
    return departures.join(refused, on=[KEY, "step", "type"], how="anti", maintain_order="left")


def _in_place_of_missing(tables: Tables, missing: pl.DataFrame) -> pl.DataFrame:
    """Where a complete case lacks a call, the first call to a tool that it does not expect."""
    complete = golden(tables).runs.filter("complete")
    strays = (
        case_calls(tables)
        .filter(~pl.col("expected"), ~pl.col("ignored"))
        .join(complete, on=KEY, how="semi", maintain_order="left")
    )
    pairs = missing.unique(KEY, keep="first").join(
        strays.select(KEY, "index", "tool").unique(KEY, keep="first"), on=KEY
    )
    return pairs.select(
        KEY,
        step="index",
        reason=pl.format("It called {}, and {}", "tool", "reason"),
        cause=pl.format("{} for {}", "tool", "name"),
    )
