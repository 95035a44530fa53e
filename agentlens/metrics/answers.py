"""Holding what a run said against its case."""

from typing import Any

import polars as pl

from agentlens.errors import AgentlensError
from agentlens.loaders.decoding import as_text
from agentlens.metrics.facts import HAS_STEPS, on_distinct, steps_of
from agentlens.metrics.golden import golden
from agentlens.metrics.schemas import validator
from agentlens.tables.cases import Case
from agentlens.tables.schema import KEY, TEXT
from agentlens.tables.tables import Tables
from agentlens.text.escape import one_line
from agentlens.text.match import field_of, is_match, json_in


def _folded(text: pl.Expr) -> pl.Expr:
    plain = text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s{2,}|[^\S ]", " ")
    return plain.str.replace_all(r"(\d),(\d{3})", "$1$2")


def phrases(tables: Tables, key: str) -> pl.DataFrame:
    """Each `item` of the cases' `must_contain` or `must_not_contain`, and the `reason` if the final answer breaks it.

    A case from a log is about a conversation, so there any reply counts.
    """
    found = golden(tables)
    wanted = found.listed(key)
    said = _recorded_outputs(tables).join(wanted, on=KEY, how="semi")
    talks = found.runs.filter(~pl.col("complete")).join(wanted, on=KEY, how="semi")
    if talks.height:
        replies = steps_of(tables, talks).filter(kind="model")
        said = said.update(replies.group_by(KEY).agg(output=pl.col("text").str.join("\n")).collect(), on=KEY)
    pairs = wanted.join(said.with_columns(_folded(pl.col("output"))), on=KEY, maintain_order="left")
    is_said = pl.col("output").str.contains(_folded(pl.col("item")), literal=True).fill_null(False)
    is_broken, fault = (~is_said, "lacks") if key == "must_contain" else (is_said, "says")
    reason = pl.when(is_broken).then(pl.format(f'The answer {fault} "{{}}".', "item"))
    return pairs.select(KEY, reason=reason, item="item")


def answer_faults(tables: Tables) -> pl.DataFrame:
    """For each run whose case has an `answer`, the `reason` why the output is not it, or null."""
    cases = golden(tables).having("answer")
    runs = _outputs(tables, list(cases))
    reasons = on_distinct(runs.drop(KEY), lambda number, output: _answer_fault(cases[number], output), TEXT)
    return runs.select(KEY).with_columns(reason=reasons)


def schema_faults(tables: Tables) -> pl.DataFrame:
    """The same for `answer_schema`."""
    cases = golden(tables).having("answer_schema")
    validators = {number: _validator(case) for number, case in cases.items()}
    runs = _outputs(tables, list(validators))
    reasons = on_distinct(runs.drop(KEY), lambda number, output: _schema_fault(validators[number], output), TEXT)
    return runs.select(KEY).with_columns(reason=reasons)


def _outputs(tables: Tables, cases: list[int]) -> pl.DataFrame:
    runs = golden(tables).runs.filter(pl.col("case").is_in(cases)).select(KEY, "case")
    return runs.join(_recorded_outputs(tables), on=KEY)


def _recorded_outputs(tables: Tables) -> pl.DataFrame:
    """A null output means that no answer was given, unless the log records neither steps nor answers."""
    records_answers = pl.col("_records_answers") | (pl.col("output").count() > 0).over("source")
    return tables.run_rows.filter(HAS_STEPS | records_answers).select(KEY, "output")


def _answer_fault(case: Case, output: str | None) -> str | None:
    if not output:
        return "There is no final answer."
    absolute, relative = case.tolerance, case.relative_tolerance
    match = case.match if absolute is None and relative is None else "number"
    accepted = case.answer if isinstance(case.answer, list) else [case.answer]
    try:
        if case.answer_field:
            output = as_text(field_of(json_in(output), case.answer_field)) or ""
            match = "exact" if match == "contains" else match
        if any(is_match(output, answer, match, absolute or 0, relative or 0) for answer in accepted):
            return None
    except ValueError as error:
        return f"{str(error)[0].upper()}{str(error)[1:]}."
    return f"Expected {' or '.join(map(repr, accepted))} ({match}), got {one_line(output[:400], 120)!r}."


def _validator(case: Case) -> Any:
    if (found := validator(case.answer_schema, formats=True)) is None:
        raise AgentlensError(f"Case {case.task_id!r}: answer_schema is not a valid JSON Schema, or has a remote $ref.")
    return found


def _schema_fault(schema: Any, output: str | None) -> str | None:
    try:
        error = next(iter(schema.iter_errors(json_in(output or ""))), None)
    except ValueError:
        return "The answer holds no JSON."
    return error and f"The answer breaks its schema: {one_line(error.message, 160)}."
