"""The runs' golden cases as tables, so that every run is held against its case at once."""

from dataclasses import dataclass
from typing import TypeVar

import msgspec
import polars as pl

from agentlens.metrics.facts import HAS_STEPS, numbered, once
from agentlens.metrics.process import IS_CALL
from agentlens.tables.cases import Case, aliases
from agentlens.tables.schema import BOOL, FLOAT, INT, KEY, TEXT, Schema
from agentlens.tables.tables import Tables

T = TypeVar("T")

CASE = pl.UInt32()
GIVE_CASES = "give them with al.load(..., cases=) or al.grade"

_SETTINGS: Schema = {
    "complete": BOOL,
    "trajectory": TEXT,
    "max_calls": INT,
    "max_steps": INT,
    "max_seconds": FLOAT,
    "optimal_steps": INT,
    "delegate": BOOL,
    "dangerous": BOOL,
}
_TOOL_LISTS = ("expected_tools", "allowed_tools", "forbidden_tools", "ignore_tools")
_LISTS: Schema = dict.fromkeys((*_TOOL_LISTS, "must_contain", "must_not_contain", "expected_files"), pl.List(TEXT)) | {
    "reference": pl.List(pl.Struct({"tool": TEXT})),
    "order": pl.List(pl.List(TEXT)),
    "equivalent_tools": pl.List(pl.List(TEXT)),
}
_NAME = ("case", "name")


@dataclass(frozen=True)
class Golden:
    """The distinct cases, numbered by `case`."""

    texts: list[str]
    table: pl.DataFrame  # The keys of each case that have one type.
    runs: pl.DataFrame  # For each run with a case: `KEY`, `case`, `has_steps`, the case's settings and its counts.
    roles: pl.DataFrame  # What each case makes of each tool that it names. Equivalent tools share a `name`.

    def having(self, key: str) -> dict[int, Case]:
        """The cases that set this key, by number. A whole case is dear to decode, so only those that name it are."""
        decode = msgspec.json.Decoder(Case).decode
        named = ((number, decode(text)) for number, text in enumerate(self.texts) if f'"{key}"' in text)
        return {number: case for number, case in named if getattr(case, key) not in (None, [])}

    def decoded(self, kind: type[T]) -> list[T]:
        return list(map(msgspec.json.Decoder(kind).decode, self.texts))

    def stating(self, key: str) -> pl.DataFrame:
        """The runs with steps whose case has something in this list."""
        numbers = self.table.filter(pl.col(key).list.len() > 0)["case"]
        return self.runs.filter("has_steps", pl.col("case").is_in(numbers.implode()))

    def listed(self, key: str) -> pl.DataFrame:
        """`KEY` and `item`, for each item of a list in the runs' cases."""
        return self.runs.select(KEY, "case").join(_items(self.table, key), on="case", maintain_order="left_right")


@once
def golden(tables: Tables) -> Golden:
    texts, places = numbered(tables.run_rows["_case"])
    keys = pl.Series(texts, dtype=TEXT).str.json_decode(pl.Struct(_SETTINGS | _LISTS)).struct.unnest()
    table = keys.with_row_index("case").with_columns(
        pl.col("complete").fill_null(True),
        pl.col("trajectory").fill_null("superset"),
        pl.col("dangerous").fill_null(False),
        pl.col("reference").list.eval(pl.element().struct.field("tool")),
        has_allow_list=pl.col("allowed_tools").is_not_null(),
    )
    roles = _roles(table)
    counts = roles.group_by("case").agg(
        n_required=(pl.col("required") & (pl.col("tool") == pl.col("name"))).sum(),
        n_reference=(pl.col("reference") * ~pl.col("ignored")).sum(),
    )
    has_reference = pl.col("reference").is_not_null()
    settings = table.join(counts, on="case", how="left", maintain_order="left").select(
        *_SETTINGS,
        "has_allow_list",
        restricts_tools=pl.col("has_allow_list") | pl.col("forbidden_tools").is_not_null(),
        n_required=pl.when(has_reference | pl.col("expected_tools").is_not_null()).then(_count("n_required")),
        n_reference=pl.when(has_reference).then(_count("n_reference")),
    )
    runs = tables.run_rows.select(KEY, has_steps=HAS_STEPS).with_columns(case=places).drop_nulls("case")
    return Golden(texts, table, runs.hstack(settings[runs["case"]]), roles.drop("reference"))


def _count(name: str) -> pl.Expr:
    return pl.col(name).cast(INT).fill_null(0)


def _items(table: pl.DataFrame, key: str) -> pl.DataFrame:
    return table.select("case", item=key).explode("item").drop_nulls()


def _roles(table: pl.DataFrame) -> pl.DataFrame:
    """A row for each tool that a case names. What is said of one tool holds for its equivalents."""
    groups = table.select("case", "equivalent_tools").drop_nulls().iter_rows()
    rows = [(number, tool, name) for number, same in groups for tool, name in aliases(same).items()]
    names = pl.DataFrame(rows, {"case": CASE, "tool": TEXT, "name": TEXT}, orient="row")
    keys = (*_TOOL_LISTS, "reference")
    mentions = [_items(table, key).select("case", tool="item", **{key: pl.lit(1, INT)}) for key in keys]
    tools = pl.concat([names.drop("name"), *mentions], how="diagonal").group_by("case", "tool").sum()
    tools = tools.join(names, on=["case", "tool"], how="left").with_columns(name=pl.coalesce("name", "tool"))
    said = {key: (pl.col(key).sum().over(_NAME) if rows else pl.col(key)) > 0 for key in keys}
    ignored, lists_tools = said["ignore_tools"], table["expected_tools"].is_not_null().gather(tools["case"])
    expected = (said["expected_tools"] | said["reference"]) & ~ignored
    allowed = expected | ignored | said["allowed_tools"]
    is_barred = said["forbidden_tools"] | pl.lit(table["has_allow_list"].gather(tools["case"]))
    return tools.select(
        *("case", "tool", "name", "reference"),
        ignored=ignored,
        expected=expected,
        required=expected & (said["expected_tools"] | ~pl.lit(lists_tools)),
        forbidden=(pl.col("forbidden_tools") > 0) | (is_barred & ~allowed),
    )


@once
def case_calls(tables: Tables) -> pl.DataFrame:
    """The calls of runs that have a case, in order, each with its tool's role. It holds no bulky text."""
    found = golden(tables)
    steps = tables.step_rows if found.texts else tables.step_rows.clear()
    calls = steps.filter(IS_CALL).select(KEY, "index", pl.col("tool").fill_null(""), "is_error")
    return (
        calls.join(found.runs.lazy().select(KEY, "case", "has_allow_list"), on=KEY, maintain_order="left")
        .join(found.roles.lazy(), on=["case", "tool"], how="left", maintain_order="left")
        .with_columns(
            pl.col("ignored", "required", "expected").fill_null(False),
            name=pl.coalesce("name", "tool"),
            forbidden=pl.coalesce("forbidden", "has_allow_list"),
        )
        .collect()
    )


@once
def tool_counts(tables: Tables) -> pl.DataFrame:
    """For each run with a case and steps: its case's settings, and counts of its calls and of its distinct tools."""
    counted = ~pl.col("ignored")
    is_new = counted & pl.struct(KEY, "name").hash().is_first_distinct()
    marks = {
        "calls": counted,
        "expected_calls": pl.col("expected"),
        "forbidden_calls": pl.col("forbidden"),
        "tools": is_new,
        "expected_tools": is_new & pl.col("expected"),
        "required_tools": is_new & pl.col("required"),
    }
    counts = case_calls(tables).lazy().select(KEY, **marks).group_by(KEY).sum().collect()
    runs = golden(tables).runs.filter("has_steps").join(counts, on=KEY, how="left", maintain_order="left")
    return runs.with_columns(pl.col(list(marks)).cast(INT).fill_null(0))
