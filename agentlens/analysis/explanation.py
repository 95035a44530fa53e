"""`explain`: where a change is, what behaviour goes with it, and which runs to read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from agentlens.analysis.comparison import Comparison
from agentlens.analysis.differences import Row, pairs
from agentlens.analysis.evidence import PAIR_COLUMNS, telling_pairs, with_partings
from agentlens.analysis.sampling import Mask, Values
from agentlens.analysis.search import Cause, Place, Search
from agentlens.analysis.signals import FAULT, VOLUME, Signal, signals
from agentlens.analysis.slices import ALL, Slices, task_labels
from agentlens.display import numbers
from agentlens.display.result import Result
from agentlens.errors import AgentlensError
from agentlens.stats.sample import FEWEST_UNITS
from agentlens.tables.schema import FLOAT, INT, TEXT
from agentlens.text.escape import one_line
from agentlens.text.words import count, listing

_FIGURES = {"baseline": FLOAT, "candidate": FLOAT, "p_adjusted": FLOAT}
_COLUMNS = {"slice": TEXT, "signal": TEXT, **_FIGURES, "examples": pl.List(TEXT)}
_SLICE_COLUMNS = {"slice": TEXT, "n_tasks": INT, **_FIGURES, "diff": FLOAT, "contribution": FLOAT, "share": FLOAT}
_MOST_SIGNALS = 3
_METHOD = (
    "Every value of every label, and of every pair of labels, is tested for a change by Student's t on tasks, with a "
    "weighted Bonferroni correction over the whole search. Within a slice, a signal must have changed, and by more "
    "than elsewhere, after correction over all signals. Signals rank by how their change correlates with the "
    "outcome's across tasks, less what ordinary failures show too, with faults before their symptoms."
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explanation(Result):
    """`table` has one row a slice and signal, with the signal's value on each side. Losses come first.

    `slices` has the outcome in each slice, its `contribution` to the overall change, and that as a `share`.
    `pairs` has the runs to read, with the step on each side where they part.
    """

    diff: Comparison
    slices: pl.DataFrame
    pairs: pl.DataFrame
    units: dict[str, str]  # Of each signal.

    def show(self, pair: int = 0) -> Result:
        """The two runs of a row of `pairs`, side by side.

        >>> import agentlens as al
        >>> side_by_side = al.explain(al.compare(al.example(), "v1", "v2")).show()
        """
        from agentlens.display.transcript import show_pair

        if not 0 <= pair < self.pairs.height:
            raise AgentlensError(f"There is no pair {pair}: this explanation has {count(self.pairs.height, 'pair')}.")
        return show_pair(self.diff.traces, *self.pairs.select("baseline_run", "candidate_run").row(pair))

    def view(self) -> pl.DataFrame:
        return pl.DataFrame(
            {"slice": self._named(row), "signal": row["signal"]} | _figures(row, self.units[row["signal"]])
            for row in self.table.iter_rows(named=True)
        )

    def sections(self) -> dict[str, pl.DataFrame]:
        metric = self.diff.primary
        where = pl.DataFrame(
            {"slice": self._named(row), "tasks": row["n_tasks"]}
            | _figures(row, metric.unit)
            | {"adds to the overall change": numbers.change(row["contribution"], metric.unit)}
            | {"share of it": numbers.amount(row["share"], "share")}
            for row in self.slices.iter_rows(named=True)
        )
        runs = self.pairs.filter(pl.int_range(pl.len()).over("slice") < 2).drop("signal", "task_id")
        runs = runs.with_columns(pl.col("slice").replace(ALL, self._named({"slice": ALL})))
        return {
            f"Where {metric.name} changed": where,
            "What changed there": self.view() if set(self.units) - {metric.name} else pl.DataFrame(),
            "Runs to read, and the steps where they part": runs.rename(lambda name: name.replace("_", " ")),
        }

    def _named(self, row: Row) -> str:
        return "all other tasks" if row["slice"] == ALL and self.slices.height > 1 else row["slice"]


def explain(diff: Comparison) -> Explanation:
    """Find the slices that carry a comparison's change, the behaviour that changed there, and the runs to read.

    It explains the comparison's first metric. The table is empty when nothing is beyond noise.

    >>> import agentlens as al
    >>> al.explain(al.compare(al.example(), "v1", "v2")).table.row(0)[:2]
    ('domain=files', 'error in read_file: FileNotFoundError: no such file: ...')
    """
    if not isinstance(diff, Comparison):
        raise AgentlensError("explain takes a comparison: al.explain(al.compare(traces, baseline, candidate)).")
    search, overall_p = _search(diff), diff.table["p_value"][0]
    is_testable = overall_p is not None and search.changes(search.sides(search.outcome)).units[0] >= FEWEST_UNITS
    places = list(search.places(overall_p)) if is_testable else []
    places.sort(key=lambda place: (not search.is_loss(place.change), place.at == 0, place.p_adjusted))
    slices = [_slice_row(diff, search, place) for place in places]
    rows = [
        row
        for place, found in zip(places, slices, strict=True)
        for row in _signal_rows(
            diff, search, place, found, _distinct(search.causes(place), place.tasks[search.layout.cell])
        )
    ]
    examples = [{"slice": row["slice"], "signal": row["signal"]} | pair for row in rows for pair in row["pairs"]]
    return Explanation(
        table=pl.DataFrame(rows, _COLUMNS),
        headline=_headline(diff, slices, rows) if places else _nothing(diff, search, is_testable),
        notes=(*_notes(diff, search, places, rows), *search.slices.notes, *diff.notes),
        method=_METHOD,
        sources=diff.sources,
        diff=diff,
        slices=pl.DataFrame(slices, _SLICE_COLUMNS),
        pairs=with_partings(diff.traces, pl.DataFrame(examples, {"slice": TEXT, "signal": TEXT} | PAIR_COLUMNS)),
        units={row["signal"]: row["unit"] for row in rows},
    )


def _search(diff: Comparison) -> Search:
    arms, layout = diff.arms, diff.arms.layout()
    labels = task_labels(arms, layout, diff.by).drop(diff.on, diff.primary.name, strict=False)
    outcome = arms.outcome(diff.primary)
    slices = Slices.of(labels, layout.cluster)
    alpha, lower_is_better = 1 - diff.confidence_level, diff.primary.direction == "lower"
    return Search(arms, layout, slices, outcome, *signals(arms, diff.primary), alpha, lower_is_better)


def _slice_row(diff: Comparison, search: Search, place: Place) -> Row:
    whole = Values.of(diff.traces, diff.primary)
    values = whole.within(place.tasks[search.layout.cell])
    [(_, *parts)], [(_, *everything)] = (pairs(diff.arms, search.layout, each) for each in (values, whole))
    before, after = (values.method.value(part.sample) for part in parts)
    portion = sum(part.sample.weight.sum() for part in parts) / sum(part.sample.weight.sum() for part in everything)
    contribution, overall = (after - before) * portion, diff.table["diff"][0]
    return {
        "slice": search.slices.names[place.at],
        "n_tasks": parts[0].n_tasks if diff.arms.shared else sum(part.n_tasks for part in parts),
        "baseline": before,
        "candidate": after,
        "p_adjusted": place.p_adjusted,
        "diff": after - before,
        "contribution": contribution,
        "share": contribution / overall if abs(overall) > 1e-12 else None,
    }


def _distinct(causes: Sequence[Cause], runs: Mask) -> list[Cause]:
    """A tool that fails and the error that it fails with are one finding, under the name that ranks higher."""
    firsts: dict[object, Cause] = {}
    for cause in causes:
        firsts.setdefault(cause.signal.topic or cause.signal, cause)
    kept = list(firsts.values())
    if len(kept) > 1 and kept[0].signal.coincides(kept[1].signal, runs):
        # The data cannot rank two faults that always come together, so neither is put first.
        both = replace(kept[0].signal, name=f"{kept[0].signal.name}, with {kept[1].signal.name}")
        kept[:2] = [replace(kept[0], signal=both)]
    return kept[:_MOST_SIGNALS]


def _signal_rows(diff: Comparison, search: Search, place: Place, found: Row, causes: list[Cause]) -> Iterator[Row]:
    """With no signal to name, the row is the outcome itself."""
    outcome = Signal(diff.primary.name, search.outcome, 0, diff.primary.unit)
    for cause in causes or [Cause(outcome, place.change, 0, 0)]:
        signal, sides = cause.signal, search.sides(cause.signal.values).only(place.tasks)
        examples = telling_pairs(search, place, cause)
        yield {
            "slice": found["slice"],
            "signal": _name(signal, cause.change),
            "baseline": float(np.nanmean(sides.before)) if causes else found["baseline"],
            "candidate": float(np.nanmean(sides.after)) if causes else found["candidate"],
            "p_adjusted": max(place.p_adjusted, cause.p_adjusted),
            "examples": [pair[side] for pair in examples for side in ("baseline_run", "candidate_run")],
            "pairs": examples,
            "unit": signal.unit,
        }


def _name(signal: Signal, change: float) -> str:
    return signal.fallen if signal.fallen and change < 0 else signal.name


def _figures(row: Row, unit: str) -> dict[str, str]:
    sides = {side: numbers.amount(row[side], unit) for side in ("baseline", "candidate")}
    return sides | {"p (adj.)": numbers.p_value(row["p_adjusted"])}


def _headline(diff: Comparison, slices: list[Row], rows: list[Row]) -> str:
    metric, first, signal = diff.primary, slices[0], rows[0]

    def moved(row: Row) -> str:
        everywhere = "across the other tasks" if len(slices) > 1 else "with no slice standing out"
        size = numbers.in_words(row["diff"], metric.unit)
        where = everywhere if row["slice"] == ALL else f"in {row['slice']}"
        return f"{'rose' if row['diff'] > 0 else 'fell'} {size} {where}"

    sentences = [f"From {diff.baseline} to {diff.candidate}, {metric.name} {moved(first)}{_weight(diff, first)}."]
    if signal["signal"] != metric.name:
        before, after = (numbers.amount(signal[side], signal["unit"]) for side in ("baseline", "candidate"))
        sentences.append(f"That goes with “{one_line(signal['signal'], 100)}”, from {before} to {after}.")
    if slices[1:]:
        sentences.append(f"Meanwhile {metric.name} {listing(map(moved, slices[1:]), 3)}.")
    return " ".join(sentences)


def _weight(diff: Comparison, row: Row) -> str:
    if row["slice"] == ALL:
        return ""
    overall = numbers.in_words(diff.table["diff"][0], diff.primary.unit, signed=True)
    if row["share"] is None or not 0 < row["share"] < 2:
        return f", which the overall change of {overall} hides"
    share = f"{row['share']:.0%}" if row["share"] < 1 else "all"
    return f", which is {share} of the overall change of {overall}"


def _nothing(diff: Comparison, search: Search, is_testable: bool) -> str:
    if not is_testable:
        return diff.headline
    searched = count(len(search.slices.names) - 1, "slice")
    if diff.table["verdict"][0] in ("inconclusive", "equivalent"):
        where = f", overall or in any of {searched}" if search.slices.names[1:] else ""
        return f"Nothing beyond noise: {diff.primary.name} did not clearly change{where}."
    return (
        f"Nothing beyond noise once the search of {searched} is allowed for: "
        f"the overall change in {diff.primary.name} is too slight to place."
    )


def _notes(diff: Comparison, search: Search, places: list[Place], rows: list[Row]) -> Iterator[str]:
    blamed = {row["signal"] for row in rows}
    if blamed - {diff.primary.name}:
        yield "These are associations, not proof: read the runs, then test the fix."
    elif rows:
        yield f"No recorded behaviour sets apart the tasks where {diff.primary.name} changed."
    leads, placed = search.leads(search.shifts), {place.at for place in places}
    unplaced = [
        f"{_name(signal, search.shifts[signal].value[at])} in {search.slices.names[at]}"
        for signal, at in leads.items()
        if signal.weight == FAULT and at not in placed
    ]
    if unplaced:
        yield f"Changed with no clear effect on {diff.primary.name}: {listing(unplaced, 3)}."
    everywhere = [
        f"{name} ({'up' if shift.value[0] > 0 else 'down'})"
        for signal, shift in search.shifts.items()
        if signal not in leads
        and signal.weight in (FAULT, VOLUME)
        and (name := _name(signal, shift.value[0])) not in blamed
        and shift.take([0]).p_value[0] * search.searched < search.alpha
    ]
    if everywhere:
        yield f"Changed across tasks, and not singled out: {listing(everywhere, 4)}."
