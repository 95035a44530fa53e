"""Pairing a run's calls with its reference calls, one to one."""

from functools import cache

import numpy as np
import polars as pl
from msgspec import Struct

from agentlens.loaders.decoding import canonical
from agentlens.metrics.facts import among, on_distinct, once, steps_of
from agentlens.metrics.golden import case_calls, golden
from agentlens.metrics.process import IS_CALL
from agentlens.metrics.schemas import tool_schemas
from agentlens.tables.cases import ReferenceCall
from agentlens.tables.schema import INT, KEY, TEXT
from agentlens.tables.tables import Tables
from agentlens.text.arguments import EQUAL, accepts, grade_arguments, parsed

_ROW = pl.int_range(pl.len(), dtype=INT)
_ZERO_FRACTION = r'("(?:[^"\\]|\\.)*")|(\d)\.0([,\]}])'


class _Reference(Struct, gc=False):
    """Arguments have no fixed type, so they cannot be read with the rest of a case as a table."""

    reference: tuple[ReferenceCall, ...] = ()


def _place_in(group: pl.Expr) -> pl.Expr:
    """Each row's place, from 0, among the neighbouring rows of its group."""
    return _ROW - pl.when(group.ne_missing(group.shift())).then(_ROW).forward_fill()


def _comparable(arguments: pl.Series) -> pl.Series:
    """1.0 written as 1, so that equal arguments are equal text."""
    rows = arguments.str.contains(r"\d\.0[,\]}]").arg_true()
    return arguments.clone().scatter(rows, arguments[rows].str.replace_all(_ZERO_FRACTION, "$1$2$3")).replace("", "{}")


@once
def references(tables: Tables) -> pl.DataFrame:
    """Each run's reference calls in order: `place`, `name`, `wanted` arguments, and whether only those will do."""
    found = golden(tables)
    wanted = [canonical(call.arguments) for case in found.decoded(_Reference) for call in case.reference]
    calls = found.table.select("case", tool="reference").explode("tool").drop_nulls()
    calls = calls.with_columns(wanted=pl.Series(wanted, dtype=TEXT))
    calls = calls.join(found.roles, on=["case", "tool"], maintain_order="left").filter(~pl.col("ignored"))
    calls = calls.with_columns(_comparable(calls["wanted"])).select(
        "case", "name", "wanted",
        place=_place_in(pl.col("case")),
        is_plain=~pl.col("wanted").str.contains(r'"\$(?:any|optional)":').fill_null(True),
    )  # fmt: skip
    runs = found.runs.filter("has_steps").select(KEY, "case")
    return runs.join(calls, on="case", maintain_order="left_right").drop("case")


@once
def made_calls(tables: Tables) -> pl.DataFrame:
    """The calls that count against a reference, in order: `place`, `index`, `tool`, `name` and `arguments`."""
    found = golden(tables).runs
    arguments = steps_of(tables, found).filter(IS_CALL).select("arguments").collect()
    has_reference = among(found.drop_nulls("n_reference"))
    calls = case_calls(tables).hstack(arguments).filter(has_reference, ~pl.col("ignored"))
    return calls.select(KEY, "index", "tool", "name", _comparable(calls["arguments"]), place=_place_in(pl.col(KEY)))


def is_as_wanted(wanted: str | None, given: str | None) -> bool:
    if wanted is None or wanted == given:
        return True
    return given is not None and accepts(parsed(wanted), parsed(given))


def equal_pairs(pairs: pl.DataFrame) -> pl.DataFrame:
    """Of pairs of a reference call and a call to its tool, those where the arguments are as wanted."""
    is_same = pl.col("wanted").eq_missing(pl.col("arguments"))
    others = pairs.filter(~is_same)
    accepted = on_distinct(others.select("wanted", "arguments"), is_as_wanted, pl.Boolean())
    return pl.concat([pairs.filter(is_same), others.filter(accepted)])


@once
def pairing(tables: Tables) -> pl.DataFrame:
    """`references`, each with the `index` of its call and that call's `grade`. With no call they are null and 0.

    As many as can be are paired with equal calls, and the rest so that the grades add up to the most.
    """
    wanted, made = references(tables).with_row_index("want"), made_calls(tables).drop("place").with_row_index("call")
    twins = _twins(wanted.filter("is_plain"), "wanted", "want").join(
        _twins(made.drop_nulls("arguments"), "arguments", "call", "index"), on="twin"
    )
    unmet, spare = (side.join(twins, on=row, how="anti") for side, row in ((wanted, "want"), (made, "call")))
    chosen = pl.concat([
        twins.select("want", "index", grade=pl.lit(EQUAL, INT)),
        _best_pairs(_graded(tables, unmet.join(spare, on=[KEY, "name"]))).select("want", "index", "grade"),
    ])  # fmt: skip
    paired = wanted.join(chosen, on="want", how="left", maintain_order="left").drop("want")
    return paired.with_columns(pl.col("grade").fill_null(0))


def _twins(calls: pl.DataFrame, arguments: str, *kept: str) -> pl.DataFrame:
    """The nth time that a call is wanted has the same `twin` as the nth time that it is made."""
    twin = pl.col("twin")
    alike = calls.select(*kept, twin=pl.struct(KEY, "name", pl.col(arguments).alias("text")).hash())
    return alike.sort(twin, maintain_order=True).with_columns(twin + _place_in(twin).cast(pl.UInt64))


def _graded(tables: Tables, pairs: pl.DataFrame) -> pl.DataFrame:
    known, read = tool_schemas(tables), cache(parsed)
    required = [schema.get("required", ()) if isinstance(schema, dict) else None for schema in known.schemas]

    def grade(wanted: str | None, given: str | None, schema: int | None) -> int:
        if wanted is None or given is None:
            return EQUAL * (wanted is None)
        return grade_arguments(read(wanted), parsed(given), None if schema is None else required[schema])

    pairs = known.of(pairs.lazy()).collect()
    return pairs.with_columns(grade=on_distinct(pairs.select("wanted", "arguments", "schema"), grade, INT))


def _best_pairs(pairs: pl.DataFrame) -> pl.DataFrame:
    """A run's open pairs for one tool are a full matrix of grades, and an assignment problem unless one side is 1."""
    pairs = pairs.sort(KEY, "name", "place", "index").with_row_index("row")
    groups = pairs.group_by(pl.struct(KEY, "name").rle_id()).agg(
        start=pl.col("row").first(),
        size=pl.len(),
        height=(pl.col("index") == pl.col("index").first()).sum(),
        best=pl.col("row").first() + pl.col("grade").arg_max(),
    )
    is_line = (pl.col("height") == 1) | (pl.col("height") == pl.col("size"))
    rows, matrices = [groups.filter(is_line)["best"].to_numpy()], groups.filter(~is_line)
    if matrices.height:
        from scipy.optimize import linear_sum_assignment

        grades = pairs["grade"].to_numpy()
        worth = np.where(grades == EQUAL, EQUAL * len(grades), grades).astype(np.float64)
        for start, size, height in matrices.select("start", "size", "height").iter_rows():
            down, across = linear_sum_assignment(worth[start : start + size].reshape(height, -1), maximize=True)
            rows.append(start + down * (size // height) + across)
    return pairs[np.concatenate(rows)]
