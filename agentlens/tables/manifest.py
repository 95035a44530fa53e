"""The one file that says what a store holds. Replacing it is what commits a change."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from agentlens.errors import AgentlensError
from agentlens.tables.paths import patiently, refreshed

FORMAT = 2
MANIFEST = "agentlens-manifest.json"
PART_NAME = r"\d{6,}-[0-9a-f]{16,24}\.parquet"  # The generation that wrote it, a checksum, and chance.
MEND = "Restore it from a copy, or ingest the logs into a new folder."

Name = Annotated[str, Meta(pattern=f"^{PART_NAME}$")]


class Slice(Struct, frozen=True):
    steps: list[int]  # The places of the files that hold its runs' steps.
    recipe: str | None = None  # Equal for two slices that are made in the same way from the same rows.


class Manifest(Struct, kw_only=True, frozen=True):
    format: int = FORMAT
    release: str = ""  # Of agentlens.
    measured_with: str = ""  # What gave the default metrics. With anything else they are worked out again.
    generation: int = 0  # How many changes were committed.
    tables: dict[str, list[Name]] = {}  # The files of runs, steps, scores and problems.
    slices: list[Slice] = []  # One for each file of runs, of scores and of the default metrics.
    internal: dict[str, list[Name]] = {}  # What the next ingest needs, and the default metrics.
    retired: dict[Name, float] = {}  # Replaced files that readers may still use, and when each can go.
    notes: list[str] = []
    settings: str | None = None  # Equal for two ingests that make the same tables from the same parsed runs.


class _AnyFormat(Struct):
    format: int


def is_store(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def read_manifest(folder: Path) -> Manifest:
    data = patiently((refreshed(folder) / MANIFEST).read_bytes)
    try:
        if (format := msgspec.json.decode(data, type=_AnyFormat).format) <= FORMAT:
            return msgspec.json.decode(data, type=Manifest)
    except msgspec.DecodeError as error:
        raise AgentlensError(f"The manifest of the store {folder} is damaged ({error}). {MEND}") from None
    raise AgentlensError(
        f"The store {folder} has format {format}, from a newer release; this one reads up to {FORMAT}. "
        "Upgrade agentlens to open it."
    )
