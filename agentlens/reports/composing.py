"""From results, figures and notes to an outline: overall, then groups, then runs to read, then the method."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from itertools import accumulate, chain, groupby
from operator import attrgetter
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from agentlens.analysis.comparison import Comparison
from agentlens.analysis.curves import Curve
from agentlens.analysis.standings import Leaderboard
from agentlens.analysis.summary import Summary
from agentlens.analysis.timeline import History
from agentlens.display.grid import Grid, plain
from agentlens.display.numbers import UNKNOWN
from agentlens.display.result import Result
from agentlens.display.transcript import SideBySide, Transcript
from agentlens.plots import charts, export
from agentlens.plots.export import Chart
from agentlens.plots.style import wordings
from agentlens.reports import runs
from agentlens.reports.openings import MOST_ROWS, dressed
from agentlens.reports.outline import DPI, Chapter, Finding, Outline, Picture
from agentlens.reports.provenance import provenance
from agentlens.text.escape import one_line
from agentlens.text.redact import redact
from agentlens.version import __version__

Item = Result | Figure | Axes | str

RUNS, NOTES, CHARTS, FINDINGS = _SHARED = "Runs to read", "Notes", "Charts", "Findings"  # Open to many items.
MOST_STEPS, LONGEST_CELL, LONGEST_TITLE = 40, 400, 120
LONGEST_OPENING = 14  # Rows.
ROWS_TOGETHER = 10  # Small tables share a slide up to so many rows, counting two for each heading.
# In a short report each item's first finding stays, with a weight of 0, and then those with the lowest numbers.
WEIGHTS = {"forest of groups": 1, "forest of metrics": 1, "matrix": 3, "radar of metrics": 4, "flips": 5}
FIRST_PAIR, NEXT, LOOK_UP = 2, 3, 9


class Part(NamedTuple):
    chapter: str
    weight: int
    content: Finding | Chart | Axes | Figure  # A chart is drawn only if it is kept.


def compose(items: Sequence[Item], title: str | None, most: int | None = None) -> Outline:
    results = [item for item in items if isinstance(item, Result)]
    diffs = [result for result in results if isinstance(result, Comparison)]
    # Runs follow the last result, so that a closing note still closes.
    end = max((at + 1 for at, item in enumerate(items) if isinstance(item, Result)), default=0)
    each = list(_numbered([_parts(item) for item in items]))
    parts = [*chain(*each[:end]), *_runs_to_read(results), *chain(*each[end:])]
    weightiest = sorted(range(len(parts)), key=lambda at: parts[at].weight)[:most]
    kept = (part for at, part in enumerate(parts) if at in weightiest or not part.weight)
    chapters = [
        Chapter(plain(name), [_drawn(part.content) for part in run])
        for name, run in groupby(kept, attrgetter("chapter"))
    ]
    axes = (ax for item in items if isinstance(item, Figure | Axes) for ax in export.figure(item).axes)
    closing = provenance([*results, *filter(None, map(wordings.get, axes))])
    default = f"{diffs[0].candidate} against {diffs[0].baseline}" if diffs else "Agent review"
    return Outline(
        title=plain(title or default),
        headline=plain(results[0].headline) if results else "",
        byline=f"{date.today():%Y-%m-%d} · agentlens {__version__}",
        chapters=[*chapters, Chapter("Method and sources", [closing])],
    )


def _numbered(items: list[list[Part]]) -> Iterator[list[Part]]:
    """Results of one kind would otherwise run together under one heading."""
    chapters = [{part.chapter for part in parts}.difference(_SHARED) for parts in items]
    total, seen = Counter(chain(*chapters)), Counter[str]()
    for parts, own in zip(items, chapters, strict=True):
        seen.update(own)
        names = {name: f"{name} ({seen[name]} of {total[name]})" for name in own if total[name] > 1}
        yield [part._replace(chapter=names.get(part.chapter, part.chapter)) for part in parts]


def _parts(item: Item) -> list[Part]:
    match item:
        case str():
            return [Part(NOTES, 0, note) for note in _note(item)]
        case Figure() | Axes():
            return [Part(CHARTS, 0, item)]
        case SideBySide() | Transcript():
            return [Part(RUNS, 0, _transcript(item))]
        case Comparison():
            return list(_comparison(item))
        case Curve():
            [chart] = charts(item).values()
            return [Part(CHARTS, 0, replace(_drawn(chart), title=plain(item.headline)))]
    name = FINDINGS if type(item) is Result else re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(item).__name__)
    return [Part(name.capitalize(), NEXT * at, content) for at, content in enumerate(_result(item))]


def _result(result: Result) -> list[Finding | Chart]:
    (opening, *tables), pictures = _tables(result), charts(result).values()
    is_long = isinstance(result, Summary) and not opening.tiles  # Of many groups.
    is_long |= any(len(grid.rows) > LONGEST_OPENING for _, grid in opening.tables)
    if pictures and (is_long or isinstance(result, History | Leaderboard)):
        # Here the charts say it best, and the main table is for looking things up.
        return [*pictures, *tables, replace(opening, title="The figures") if isinstance(result, Summary) else opening]
    return [opening, *pictures, *tables]


def _comparison(diff: Comparison) -> Iterator[Part]:
    opening, *tables = _tables(diff, room=0)
    by = f"By {' and '.join(diff.by)}" if diff.by else "Overall"
    yield Part("Overall", 0, opening)
    if runs.has_few_tasks(diff):  # With no verdict to draw, the tasks themselves are the finding.
        yield from (Part(by, 1, table) for table in tables)
        return
    for name, chart in charts(diff).items():
        yield Part("Overall" if name.endswith("of metrics") else by, WEIGHTS.get(name, LOOK_UP), chart)
    yield from (Part(by, LOOK_UP, table) for table in tables)


def _runs_to_read(results: list[Result]) -> Iterator[Part]:
    diffs, summaries = runs.comparisons(results), [result for result in results if isinstance(result, Summary)]
    unlisted = [diff for diff in diffs if diff not in results or not runs.has_few_tasks(diff)]
    for title, tasks in map(runs.losses, unlisted) if diffs else map(runs.failures, summaries[:1]):
        if tasks.height:
            listed = Finding(plain(title), tables=_alone(Grid.of(tasks, runs.MOST_LOSSES)))
            yield Part(RUNS, LOOK_UP - 1, listed)
    if not any(isinstance(result, SideBySide) for result in results):  # Or the user has chosen them.
        for at, pair in enumerate(runs.pairs(results, diffs)):
            yield Part(RUNS, LOOK_UP if at else FIRST_PAIR, _transcript(pair))


def _tables(result: Result, room: int = ROWS_TOGETHER) -> list[Finding]:
    """The headline with the notes and as many tables as there is room for, at least one. Then each other table."""
    tables = [(caption, _grid(grid)) for caption, grid in result.grids(MOST_ROWS)]
    together = max(1, sum(rows <= room for rows in accumulate(len(grid.rows) + 2 for _, grid in tables)))
    opening = Finding(plain(result.headline), tables=tuple(tables[:together]), notes=_lines(result.notes))
    return [dressed(opening, result), *(Finding(caption, tables=_alone(grid)) for caption, grid in tables[together:])]


def _alone(grid: Grid) -> tuple[tuple[str, Grid], ...]:
    return (("", _grid(grid)),) if grid.rows else ()


def _grid(grid: Grid) -> Grid:
    """With long cells cut, and without the columns that say nothing."""
    kept = [at for at in range(len(grid.headers)) if any(row[at] not in ("", UNKNOWN) for row in grid.rows)] or [0]
    rows = [[one_line(row[at], LONGEST_CELL) for at in kept] for row in grid.rows]
    return Grid([grid.headers[at] for at in kept], rows, grid.hidden)


def _transcript(shown: SideBySide | Transcript) -> Finding:
    if isinstance(shown, SideBySide):
        steps, parting = runs.around_parting(shown)
    else:
        steps, parting = Grid.of(shown.view(), MOST_STEPS), None
    title = re.sub(r"^\d+: ", r"Task \g<0>", plain(shown.headline))
    html = replace(shown, headline="").to_html(most=MOST_STEPS)
    return Finding(title, tables=_alone(steps), marked=parting, notes=_lines(shown.notes), html=html)


def _drawn(content: Finding | Chart | Axes | Figure) -> Finding:
    if isinstance(content, Finding):
        return content
    figure = export.figure(content)
    wording, image = export.taken_apart(figure, DPI)
    if wording is None:
        return Finding(plain(str(figure.get_label())), picture=Picture(image))
    return Finding(wording.title, picture=Picture(image), notes=_lines([wording.caption]))


def _note(text: str) -> list[Finding]:
    """A short first line is the note's title."""
    lines = _lines(redact(text).splitlines())
    if lines and len(lines[0]) <= LONGEST_TITLE:
        return [Finding(lines[0], paragraphs=lines[1:])]
    return [Finding("Note", paragraphs=lines)] if lines else []


def _lines(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(filter(None, map(plain, texts)))
