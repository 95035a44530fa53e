"""The columns of the four tables. Those that start with an underscore are internal and never shown."""

import polars as pl

KEY = "_run"  # Joins the tables. It is known while parsing, before `run_id` can be made unique.
PIECE = "_piece"  # Until runs are assembled: the file, or range of one, that a run or problem came from.
ORIGIN = "_parsed_row"  # While runs are assembled: a run's place among the parsed. Null for one that is added.
TASK = ("suite", "task_id")
STATUSES = ("completed", "agent_error", "limit", "infra_error")
KINDS = ("system", "user", "model", "tool", "error")
NO_GROUP = "(none)"
HOLDS_CASES = pl.col("format") == "trials"  # The log of `run` has the cases, and no verdicts.

Schema = dict[str, pl.DataType]
TEXT, INT, FLOAT, BOOL, TIME = pl.String(), pl.Int64(), pl.Float64(), pl.Boolean(), pl.Datetime("us", "UTC")

TOKENS: Schema = dict.fromkeys(
    ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "total_tokens"), INT
)

RUNS: Schema = {
    "run_id": TEXT,
    "agent": TEXT,
    "model": TEXT,
    "suite": TEXT,
    "task_id": TEXT,
    "trial": INT,
    "cluster": TEXT,
    "success": BOOL,
    "score": FLOAT,
    "grade": TEXT,
    "status": TEXT,
    "input": TEXT,
    "output": TEXT,
    "started_at": TIME,
    "duration": FLOAT,
    "first_token": FLOAT,
    **TOKENS,
    "cost": FLOAT,
    "format": TEXT,
    "source": TEXT,
}

RUNS_INTERNAL: Schema = {
    KEY: INT,
    "_identity": TEXT,  # Equal for two records of one run, wherever they were found.
    "_outcome": TEXT,  # The name of the score that gave `success`.
    "_config": TEXT,  # JSON: the recorded settings that tell two agents of one model apart.
    "_case": TEXT,  # JSON: the golden case.
    "_tools": TEXT,  # JSON: each tool's name and the JSON Schema of its arguments.
    "_verdict_only": BOOL,  # From a results file: it joins the task's trajectory when there is one.
    "_steps": INT,
    "_characters": INT,
    "_flags_errors": BOOL,  # Whether any call says if it failed.
    "_records_answers": BOOL,  # Whether any run of its file has an output.
}

STEPS: Schema = {
    "index": INT,
    "thread": TEXT,
    "parent_thread": TEXT,
    "kind": TEXT,
    "text": TEXT,
    "reasoning": TEXT,
    "tool": TEXT,
    "arguments": TEXT,
    "is_error": BOOL,
    "error_source": TEXT,
    "model": TEXT,
    **TOKENS,
    "cost": FLOAT,
    "started_at": TIME,
    "duration": FLOAT,
}

# Worked out while loading, so that the default metrics read no bulky text. Indexes, unlike hashes, mean the
# same in every release.
STEPS_INTERNAL: Schema = {
    KEY: INT,
    "_same_call": INT,  # The index of the thread's first call with this tool and these arguments.
    "_same_result": INT,  # The same, with this result too. A call that brings something new names itself.
    "_characters": INT,  # Null when the step has no text: a call with no result.
}

SCORES: Schema = {
    "name": TEXT,
    "value": FLOAT,
    "source": TEXT,
    "is_subgoal": BOOL,
    "step": INT,
    "reason": TEXT,
}
SCORES_INTERNAL: Schema = {KEY: INT, "_weight": FLOAT}

PROBLEMS: Schema = {"source": TEXT, "line": INT, "reason": TEXT}
