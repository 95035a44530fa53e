"""The formats that `load` knows. A module in `formats/` that defines `FORMAT` is one of them."""

import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

from agentlens.errors import unknown
from agentlens.loaders.blocks import Blocks
from agentlens.loaders.log import Log
from agentlens.loaders.run import Run

# From all files found, the groups that belong together, each with its main file first.
Gather = Callable[[Sequence[Path]], Iterable[Sequence[Path]]]


@dataclass(frozen=True)
class Format:
    name: str
    detect: Callable[[Log], bool]
    # A table has one row a run, under its own headers. Only the last item can be one.
    read: Callable[[Log], Iterable[Run | Blocks] | Blocks]
    gather: Gather | None = None
    by_line: bool = False  # Each line of JSON Lines stands alone, so a large file can be split.
    priority: int = 0  # Higher is asked first. General shapes are below zero.


_registered: dict[str, Format] = {}


def register(format: Format) -> None:
    """Add a user's format, or replace the one of that name."""
    _registered[format.name] = format
    formats.cache_clear()


def registered() -> list[Format]:
    """The users' formats, which worker processes must be given."""
    return list(_registered.values())


@cache
def formats() -> dict[str, Format]:
    for plugin in entry_points(group="agentlens.formats"):
        plugin.load()  # Importing the plugin's module registers its formats.
    package = import_module("agentlens.loaders.formats")
    modules = [import_module(f"{package.__name__}.{m.name}") for m in pkgutil.iter_modules(package.__path__)]
    found = {module.FORMAT.name: module.FORMAT for module in modules if hasattr(module, "FORMAT")} | _registered
    return dict(sorted(found.items(), key=lambda item: -item[1].priority))


def format_named(name: str) -> Format:
    if name not in formats():
        raise unknown("format", name, formats())
    return formats()[name]


def detect(log: Log) -> Format | None:
    if name := log.unit.format or log.options.format:
        return format_named(name)
    found = first_fit(log)
    return (first_fit(log) or found) if (found is None or found.name == "table") and log.look_further() else found


def first_fit(log: Log, but: Format | None = None) -> Format | None:
    for format in formats().values():
        if format is not but and format.detect(log):
            return format
    return None
