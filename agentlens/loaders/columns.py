"""A user's own columns, brought to our names and types."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

import polars as pl

from agentlens.errors import AgentlensError, unknown
from agentlens.loaders import spelling
from agentlens.loaders.blocks import anywhere
from agentlens.loaders.frames import filled, without_unknown
from agentlens.loaders.implied import IMPLYING, has_text, hints
from agentlens.loaders.mixed import spelt
from agentlens.loaders.plain import ending, is_error
from agentlens.tables.schema import BOOL, FLOAT, INT, ORIGIN, PIECE, RUNS, RUNS_INTERNAL, STATUSES, TEXT, TIME

Report = Callable[[str, int], None]  # Takes the reason and the row's position.

# Other names for our columns, used when the table lacks ours. Earlier ones win.
ALIASES = {
    "task_id": ("task", "instance_id", "case_id", "sample_id", "problem_id", "question_id"),
    "agent": ("agent_name", "agent_id", "variant"),
    "model": ("model_name",),
    "trial": ("epoch", "attempt"),
    "success": ("passed", "pass", "resolved", "correct", "is_correct", "solved", "is_success"),
    "score": ("reward",),
    "started_at": ("start_time", "timestamp", "date"),
    "input_tokens": ("prompt_tokens",),
    "output_tokens": ("completion_tokens",),
    "total_tokens": ("tokens",),
    "cost": ("cost_usd", "total_cost"),
    "duration": (
        "duration_s",
        "duration_seconds",
        "latency_s",
        "latency_seconds",
        "duration_ms",
        "latency_ms",
        "duration_min",
        "duration_minutes",
    ),
}
# What `columns=` can name besides the columns of `runs`: the parts of a conversation or an event.
STRUCTURE = ("messages", "steps", "trace_id", "turn_id", "event_type", "content", "latency_ms", "cost_tokens", "ts")

_OURS = {name.replace("_", "") for name in (*RUNS, *STRUCTURE, *(a for names in ALIASES.values() for a in names))}
_MEANINGS = {n.replace("_", ""): ours for ours in RUNS for n in (ours, *ALIASES.get(ours, ()))}
_RESERVED = {*RUNS, *RUNS_INTERNAL, *IMPLYING, "_label", PIECE, ORIGIN}
_STATUS = (
    {status: status for status in STATUSES}
    | dict.fromkeys(("error", "errored", "crash", "crashed", "exception"), "agent_error")
    | dict.fromkeys(("timeout", "timed_out", "max_steps", "max_turns"), "limit")
)
_SIGNS_OF_A_RUN = {*RUNS} - {"agent", "model", "suite", "started_at"}
_PER_SECOND = {"ms": 1000, "min": 1 / 60, "minutes": 1 / 60}


@lru_cache(4096)
def snake_case(header: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", header.strip().replace("($)", "(usd)")).lower()
    return re.sub(r"[\s-]+", "_", re.sub(r"\s*\((\w+)\)$", r"_\1", words))


def is_ours(header: str, columns: Mapping[str, str]) -> bool:
    return _bare(header) in _OURS or _bare(header) in map(_bare, columns)


def our_names(headers: Iterable[str], columns: Mapping[str, str]) -> dict[str, str]:
    """What each header is called in `runs`. Letter case, spaces and underscores do not count."""
    return dict(_our_names(tuple(headers), tuple(columns.items())))


@lru_cache(256)
def _our_names(headers: tuple[str, ...], columns: tuple[tuple[str, str], ...]) -> dict[str, str]:
    chosen = {_bare(theirs): ours for theirs, ours in columns}
    names = {header: chosen[_bare(header)] for header in headers if _bare(header) in chosen}
    free = {_bare(header): header for header in reversed(headers) if header not in names and header[:1] != "_"}
    for ours in RUNS:
        found = next((name for name in map(_bare, (ours, *ALIASES.get(ours, ()))) if name in free), None)
        if found and ours not in names.values() and ours not in ("format", "source"):
            names[free.pop(found)] = ours
    taken = set(names.values())
    for header in headers:
        if header not in names:
            name = label_name(snake_case(header))
            names[header] = name if name not in taken else f"{name}_{len(taken)}"
            taken.add(names[header])
    return names


def check_mapping(known: Iterable[str], columns: Mapping[str, str]) -> None:
    """A mistyped name in `columns=` would otherwise leave its column unknown without a word."""
    found = [name for name in known if name[0] != "_"]
    for theirs, ours in columns.items():
        is_kept_as_label = ours == "status" and "log_status" in found
        if ours not in STRUCTURE and ours not in found and not is_kept_as_label:
            raise unknown("column in columns=", theirs, found)


def label_name(name: str) -> str:
    """A label keeps its name unless one of our columns has it, or Polars would read it as a pattern."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return f"log_{name}"
    return f"log_{name}" if name in _RESERVED else name


def tidy(frame: pl.DataFrame, columns: Mapping[str, str], report: Report, day_first: bool | None) -> pl.DataFrame:
    """Rename and convert. A cell that cannot be read becomes null and is reported."""
    names = our_names(frame.columns, columns)
    if len(set(names.values())) < len(names):
        raise AgentlensError(f"columns={dict(columns)!r} gives two columns the same name.")
    theirs = {ours: snake_case(header) for header, ours in names.items()}
    frame = frame.rename(names)
    frame = frame.with_columns(
        converted(column, report, day_first) for column in _with_other_spellings(frame) if column.name in RUNS
    )
    units = {name: theirs[name].rpartition("_")[2] for name in ("duration", "first_token") if name in theirs}
    frame = frame.with_columns(pl.col(name) / _PER_SECOND.get(unit, 1) for name, unit in units.items())
    return _with_status(frame.with_columns(*hints(frame, is_reward=theirs.get("score") == "reward")))


def our_status(column: pl.Series) -> pl.Series:
    """Null where the word is none of ours."""
    return spelling.word(column).replace_strict(_STATUS, default=None, return_dtype=TEXT)


def with_crashes(frame: pl.DataFrame, crashes: pl.Series) -> pl.DataFrame:
    """An error overrules `completed`, and no other status."""
    status = frame.get_column("status", default=crashes)
    return frame.with_columns(status=pl.coalesce(status.replace("completed", None), crashes, status))


def names_a_result(names: Iterable[str], columns: Mapping[str, str]) -> bool:
    """Whether these fields can be a run's, and not only a header's or a summary's."""
    return not _SIGNS_OF_A_RUN.isdisjoint(our_names(names, columns).values())


def converted(cells: pl.Series, report: Report, day_first: bool | None = None) -> pl.Series:
    """One of our columns in its own type. Nothing is spent below zero, and no model call has no tokens."""
    values = _in_own_type(cells, report, day_first)
    if values.dtype not in (INT, FLOAT) or cells.name == "trial":
        return values
    value = pl.col(cells.name)
    least = {"score": -math.inf, "input_tokens": 1, "total_tokens": 1}.get(cells.name, 0)
    return values.to_frame().select(pl.when(value.is_finite() & (value >= least)).then(value)).to_series()


def _in_own_type(cells: pl.Series, report: Report, day_first: bool | None) -> pl.Series:
    kind = RUNS[cells.name]
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    if cells.dtype == kind and kind != TEXT:
        return cells
    if kind == TIME and isinstance(cells.dtype, pl.Datetime):
        return cells.dt.convert_time_zone("UTC").dt.cast_time_unit("us")
    if kind == FLOAT and isinstance(cells.dtype, pl.Duration):
        return (cells.dt.total_microseconds() / 1e6).round(6)
    if kind in (INT, FLOAT) and (cells.dtype.is_integer() or cells.dtype in (BOOL, pl.Null)):
        return cells.cast(kind, strict=False)
    text = _as_text(cells)
    if kind == TEXT:
        return text if cells.name in ("input", "output") else spelling.name(text)
    values = spelling.moment(text, day_first) if kind == TIME else _parse(text, kind)
    if values.null_count() > text.null_count():
        for row in (values.is_null() & ~spelling.is_blank(text)).arg_true():
            report(f"{cells.name} cannot be {text[row][:80]!r}; it is left unknown", row)
    return values


def _bare(header: str) -> str:
    return snake_case(header).replace("_", "")


def _with_other_spellings(frame: pl.DataFrame) -> pl.DataFrame:
    """A log may say `success` on some lines and `passed` or `Success` on the others."""
    for name in frame.columns:
        bare = _bare(name.removeprefix("log_"))
        ours = _MEANINGS.get(bare)
        if ours not in frame.columns or ours in (name, "duration"):
            continue
        has_both = anywhere((ours, name), (frame[ours].is_not_null() & frame[name].is_not_null()).any())
        if frame[ours].has_nulls() and not has_both:
            frame = frame.with_columns(_as_text(frame[ours]).fill_null(_as_text(frame[name])))
    return frame


def _with_status(frame: pl.DataFrame) -> pl.DataFrame:
    """An error's text marks a crash. A status that is not one of ours is kept as a label."""
    if "status" in frame.columns:
        status = our_status(frame["status"])
        kept = without_unknown(frame.select(log_status=pl.when(status.is_null()).then("status")))
        frame = filled(frame.with_columns(status=status), kept)
    if has_text(frame, "error") or frame.schema.get("error") == BOOL:
        error = frame["error"].cast(TEXT)
        endings = {text: ending(text) for text in error.drop_nulls().unique() if is_error(text)}
        frame = with_crashes(frame, error.replace_strict(endings, default=None, return_dtype=TEXT))
    return frame


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested():
        wrapped = cells.rename("v").to_frame().to_struct(cells.name).struct.json_encode()
        return wrapped.str.slice(len('{"v":')).str.strip_suffix("}").replace("null", None)
    return spelt(cells).str.strip_chars().replace("", None)


def _parse(text: pl.Series, kind: pl.DataType) -> pl.Series:
    if kind == BOOL:
        return spelling.truth(text)
    values = spelling.number(text.replace({"true": "1", "false": "0"}))  # As in a column of nothing else.
    return values.round().cast(INT, strict=False) if kind == INT else values
