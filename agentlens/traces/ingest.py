"""Bringing a store up to date with its logs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from agentlens.display.card import refuse_problems
from agentlens.errors import AgentlensError
from agentlens.loaders.assemble import Wishes
from agentlens.loaders.log import Options, Unit
from agentlens.loaders.parse import first_key
from agentlens.loaders.ranges import Piece
from agentlens.tables.cases import Case
from agentlens.tables.store import Store
from agentlens.traces import ledger
from agentlens.traces.ledger import Entry, Name, Range, is_current
from agentlens.traces.moves import with_moves
from agentlens.traces.parts import StoredPart, files_of, internal_files, read_parts, repacked
from agentlens.traces.reading import NO_LOGS, pieces_of, read
from agentlens.traces.slices import write_tables
from agentlens.traces.stored import commit, measured_with
from agentlens.traces.upgrade import parts_of_format_1


@dataclass(frozen=True)
class Request:
    """How `load` was asked to read the logs, and what to make of them."""

    options: Options
    wishes: Wishes
    cases: list[Case] | None
    strict: bool
    executor: Any

    @property
    def settings(self) -> str | None:
        """Equal for two requests that make the same tables of the same parts. Tasks and cases are applied anew."""
        return f"outcome={self.wishes.outcome!r}" if self.wishes.tasks is None and self.cases is None else None


def ingest(units: dict[Name, Unit], folder: str | os.PathLike[str], request: Request) -> tuple[Store, bool]:
    """The store, and whether every file could be opened and is still as it was read."""
    with Store.writing(folder) as store:
        manifest = store.manifest
        if manifest.tables and "files" not in manifest.internal:
            raise AgentlensError(f"The store {folder} was saved from traces. Ingest into another folder.")
        known, reader = ledger.read_ledger(store), ledger.reader_stamp(request.options)
        entries = _still_valid(known, units)
        stamps = {name: ledger.unit_stamp(unit, reader) for name, unit in units.items()}
        changed = {name: unit for name, unit in units.items() if not is_current(entries.get(name), unit, stamps[name])}
        is_finished = request.settings == manifest.settings and manifest.measured_with == measured_with()
        if changed or len(entries) < len(known) or request.settings is None or not is_finished:
            parts = _parsed_before(store) + _read_changes(store, entries, changed, stamps, request)
            entries = with_moves(entries, known, units, store.place, parts, request.executor)
            store = _rebuild(store, entries, parts, request)
    return store, all(is_current(entries[name], unit, stamps[name]) for name, unit in changed.items())


def _still_valid(known: dict[Name, Entry], units: dict[Name, Unit]) -> dict[Name, Entry]:
    """A deleted log keeps its runs. One that now has another label, or belongs to another file, gives them anew."""
    absent = known.keys() - units.keys()
    present = set(ledger.full_paths(path for unit in units.values() for path in unit.paths)) if absent else set()
    return {name: entry for name, entry in known.items() if name not in absent or entry.path not in present}


def _read_changes(
    store: Store, entries: dict[Name, Entry], changed: dict[Name, Unit], stamps: dict[Name, str], request: Request
) -> list[StoredPart]:
    """Parse the ranges that are new, and bring their `entries` up to date."""
    new: list[Piece] = []
    options, executor = request.options, request.executor
    (home,) = ledger.full_paths([store.folder])
    was_read = {name for name in changed if name in entries and entries[name].stamp}
    for name, pieces in zip(changed, pieces_of(list(changed.values()), options, executor, True), strict=True):
        before = entries.get(name)
        is_comparable = before and not before.consulted and before.stamp.split()[:1] == stamps[name].split()[:1]
        same = {(r.start, r.digest): r.key for r in before.ranges} if before and is_comparable else {}
        entries[name] = Entry(*name, store=home)
        for piece in pieces:
            key = same.get((piece.unit.start, piece.digest)) if piece.digest else None
            if key is None:
                # A key is never used twice, so a replaced step cannot join the run that replaced it.
                key = first_key(*name, piece.unit.start, store.manifest.generation)
                new.append(replace(piece, key=key))
            entries[name].ranges.append(Range(piece.unit.start, piece.digest, key))
    parsed = read(new, options, executor, store)
    for name, unit in changed.items():
        entry = entries[name]
        looked = [parsed.consulted.get(within.key, {}) for within in entry.ranges]
        if None in looked and name in was_read:
            raise AgentlensError(
                f"{unit.paths[0]} cannot be read now. The store keeps its runs, and is left as it was."
            )
        if None not in looked:
            states = {path: state for seen in looked if seen for path, state in seen.items()}
            entry.consulted, entry.stamp = list(states), stamps[name] + ledger.consulted_stamp(states.values())
    return parsed.parts


def _parsed_before(store: Store) -> list[StoredPart]:
    if "files" not in store.manifest.internal:
        return []
    return parts_of_format_1(store) if store.manifest.format == 1 else read_parts(store)


def _rebuild(store: Store, entries: dict[Name, Entry], parts: Sequence[StoredPart], request: Request) -> Store:
    if not parts:
        raise AgentlensError(NO_LOGS)
    pieces = [within.key for entry in entries.values() for within in entry.ranges]
    parts = repacked(store.place, parts, pieces, request.executor)
    problems, of_runs = files_of(parts, "problems"), [part for part in parts if part.runs]
    if request.strict or not of_runs:
        refuse_problems(store.read_file("problems", name) for name in problems)
    slices, steps, notes = write_tables(store, of_runs, request.wishes, request.cases, request.executor)
    internal = internal_files(store, parts) | {"files": [ledger.write_ledger(store, entries.values())]}
    return commit(store, slices, steps, problems, notes, internal, request.settings)
