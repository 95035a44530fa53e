"""Finding the runs that were read twice."""

from collections.abc import Callable
from pathlib import PurePath

import polars as pl

from agentlens.loaders.harness import PARTS
from agentlens.loaders.outline import content
from agentlens.loaders.shards import ROW, Shards
from agentlens.text.words import listing

_IS_TIMED = pl.any_horizontal(pl.col("started_at", "duration").is_not_null())
_HAS_IDENTITY = pl.col("_identity").is_not_null()
_HAS_TWIN = _HAS_IDENTITY & pl.col("_identity").hash().is_duplicated()  # Few have, and the rest need no closer look.


def without_parts(runs: Shards, absolute: Callable[[str], str]) -> Shards:
    """Drop a sub-agent's file, or a continuation, that another run has taken in."""
    if PARTS not in runs.columns:
        return runs
    files = runs.distinct("source", PARTS, pl.col("task_id").is_null().alias("is_loose"))
    taken: set[str] = set()
    # Wholes come before their parts, so of two files that refer to each other one stays.
    wholes = files.drop_nulls(PARTS).sort(pl.col(PARTS).str.count_matches("\n"), descending=True, maintain_order=True)
    for source, parts in wholes.select("source", PARTS).iter_rows():
        if absolute(source) not in taken:
            taken.update(map(absolute, parts.strip().split("\n")))
    sources = [source for source in files.filter("is_loose")["source"] if absolute(source) in taken]
    return runs.map(lambda rows: rows.filter(~pl.col("source").is_in(sources)))


def with_settings_of_twins(runs: Shards) -> Shards:
    """A summary says less about its agent than the full record of one of its runs, and is the same agent."""
    if not (runs.any(_HAS_IDENTITY) and runs.any(pl.col("_steps").fill_null(0) == 0)):
        return runs
    config, length, on = pl.col("_config"), pl.col("_config").str.len_bytes(), ["source", "model", "_config"]

    def fuller_settings(rows: pl.DataFrame) -> pl.DataFrame:
        twins = rows.lazy().filter(_HAS_TWIN, config.is_not_null()).sort(length, descending=True, maintain_order=True)
        twins = twins.with_columns(fuller=config.first().over("_label", "_identity"))
        return twins.filter(pl.col("fuller").str.len_bytes() > length).select(ROW, *on, "fuller").collect()

    def filled(rows: pl.DataFrame) -> pl.DataFrame:
        joined = rows.join(fuller, on=on, how="left", nulls_equal=True, maintain_order="left")
        return joined.with_columns(_config=pl.coalesce("fuller", config)).drop("fuller")

    fuller = runs.grouped("_identity").firsts(on, fuller_settings).drop(ROW)
    return runs.map(filled) if fuller.height else runs


def without_duplicates(runs: Shards, notes: list[str]) -> Shards:
    """Equal rows can be trials of one task, so a duplicate needs more evidence than that."""
    runs = runs.map(lambda rows: rows.with_columns(_content=content(rows)))
    if runs.repeats(pl.col("_content")):
        runs = _with_repeats_marked(runs)
        copies = _copied_files(runs)
        if names := listing(sorted({PurePath(source).name for source in copies.filter("is_unsure")["source"]})):
            notes.append(
                f"Files that repeat another's runs count once: {names}. If they are trials, give each run a trial."
            )
        is_copy = pl.col("source").is_in(copies["source"].implode())
        runs = runs.map(lambda rows: rows.filter(~pl.col("_is_repeat"), ~is_copy))
    return runs.grouped("_identity").map(_without_superseded).ordered() if runs.any(_HAS_IDENTITY) else runs


def _with_repeats_marked(runs: Shards) -> Shards:
    """The same numbered or named run. A `run_id` that several tasks share names a batch, and not a run."""
    run_id, task, has_id = pl.col("run_id"), pl.col("task_id"), pl.col("trial").is_not_null()
    if runs.any(run_id.is_not_null() & ~has_id):
        sole_task = pl.when(task.n_unique() == 1).then(task.hash().first())
        runs = runs.with_figure("_is_run", run_id, sole_task, lambda sole: sole.is_not_null() & (sole.n_unique() == 1))
        has_id |= run_id.is_not_null() & pl.col("_is_run")
    is_named = has_id & (_IS_TIMED | pl.col("_steps").is_not_null()) & ~_HAS_IDENTITY
    if not runs.any(is_named):
        return runs.map(lambda rows: rows.with_columns(_is_repeat=False))
    is_repeat = is_named & (pl.col("_nth") > 0)
    return runs.with_nth(pl.col("_content")).map(lambda rows: rows.with_columns(_is_repeat=is_repeat).drop("_nth"))


def _copied_files(runs: Shards) -> pl.DataFrame:
    """Equal files are copies, unless they are a series, such as `seed1.csv` and `seed2.csv`, with no times or ids."""
    sums = {
        "content": (pl.col("_content") // 2**24).sum(),
        "runs": pl.len(),
        "distinctive": (_IS_TIMED | pl.any_horizontal(pl.col("run_id", "trial").is_not_null())).sum(),
        "unsure": (~pl.col("_is_repeat") & ~_IS_TIMED & ~_HAS_IDENTITY).sum(),
    }
    files = runs.gather(lambda rows: rows.group_by("source", maintain_order=True).agg(**sums))
    equal = pl.struct("content", "runs")
    files = files.group_by("source", maintain_order=True).sum().filter(equal.is_duplicated())
    series = pl.col("source").str.replace_all(r"[\da-f-]*\d[\da-f-]*", "#")
    is_copy = ~equal.is_first_distinct() & ((pl.col("distinctive") > 0) | (series != series.first().over(equal)))
    return files.filter(is_copy).select("source", is_unsure=pl.col("unsure") > 0)


def _without_superseded(runs: pl.DataFrame) -> pl.DataFrame:
    """Of two records of one run, a retry that finished beats the attempt that broke off, and steps beat a summary."""
    finished = pl.col("status").fill_null("completed").is_in(["completed", "limit"])
    merits = (pl.col("success").is_not_null(), pl.col("_steps").fill_null(0) > 0, finished, "started_at", "_steps")
    superseded = (
        runs.select(ROW, "agent", "_identity", "_steps", "status", "started_at", "success")
        .filter(_HAS_TWIN)
        .sort(merits, descending=True, nulls_last=True, maintain_order=True)
        .filter(~pl.struct("agent", "_identity").is_first_distinct())
    )
    return runs.filter(~pl.col(ROW).is_in(superseded[ROW].implode())) if superseded.height else runs
