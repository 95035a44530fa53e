"""The store at a million runs, the analyses at 100,000, and how time grows with the input. All simulated."""

import random
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import inputs
from harness import Timing, duration, table, timed, verdict


def within(work: str, timing: Timing, most: float, aim: float, most_megabytes: float | None = None) -> list[str]:
    is_reached = timing.seconds <= most and timing.megabytes <= (most_megabytes or timing.megabytes)
    target = f"{duration(most)}{f', {most_megabytes:,} MB' if most_megabytes else ''}; aim {duration(aim)}"
    return [work, described(timing), target, verdict(is_reached, timing.seconds <= aim)]


def described(timing: Timing) -> str:
    return f"{duration(timing.seconds)}, {timing.megabytes:,.0f} MB"


def ingest_rows(name: str, logs: Path, store: Path) -> list[list[str]]:
    first, again = timed("ours.ingest", logs, store, repeats=1), timed("ours.ingest", logs, store)
    ratio = first.seconds / again.seconds
    return [
        [f"Ingest {name}", described(first), "", ""],
        ["… again, with nothing new", f"{duration(again.seconds)}, {ratio:.0f}× faster", "50×", verdict(ratio >= 50)],
    ]


def million_rows(folder: Path) -> list[list[str]]:
    logs, store = inputs.write_many_runs(folder / "logs", 1_000_000), folder / "store"
    rows = ingest_rows("1 million runs, 20 million steps", logs, store)
    inputs.write_lines(logs / "more.jsonl", inputs.chat_records(1_000))
    rows.append(["… again, with 1,000 runs more", described(timed("ours.ingest", logs, store, repeats=1)), "", ""])
    rows.append(
        within("… open, and compare the default metrics by group", timed("ours.compare_store", store), 5, 2, 2000)
    )
    shutil.rmtree(folder)
    return rows


def analysis_rows(folder: Path) -> list[list[str]]:
    store = folder / "store"
    timed("ours.ingest", inputs.write_many_runs(folder / "logs", 100_000), store, repeats=1)
    metrics = timed("ours.every_metric", store, repeats=1)
    warm = timed("ours.compare", inputs.write_lines(folder / "small.jsonl", inputs.chat_records(2400)), "", 20)
    once = warm.seconds / 20
    modules = ("agentlens", "agentlens.traces.loading", "polars")
    ours, ready, polars = (timed("harness.importing", module).seconds for module in modules)
    return [
        within(f"The {metrics.answer} named metrics on 100,000 runs with no cases", metrics, 10, 3),
        within("`explain` on 100,000 runs", timed("ours.explain", store, repeats=1), 10, 3),
        [
            "`compare`, 300 tasks × 4 trials, warm",
            duration(once),
            "50 ms; aim 20 ms",
            verdict(once <= 0.05, once <= 0.02),
        ],
        ["`import agentlens`, against `import polars`", f"{ours / polars:.2f}×", "1.5×", verdict(ours <= 1.5 * polars)],
        ["… and what `al.load` imports on first use", f"{ready / polars:.2f}×", "", ""],
    ]


def growth_rows(folder: Path) -> list[list[str]]:
    def lines(**shape):
        return inputs.write_lines(folder / "log.jsonl", inputs.chat_records(**shape))

    cases = {
        "Load 2,000 → 20,000 runs": lambda n: ("ours.load", lines(runs=2000 * n)),
        "Load 20 runs of 1,000 → 10,000 calls": lambda n: ("ours.load", lines(runs=20, calls=1000 * n, words=20)),
        "Load 500 → 5,000 files": lambda n: (
            "ours.load",
            inputs.write_files(folder / str(n), inputs.chat_records(500 * n)),
        ),
        "Compare 10 → 100 groups": lambda n: ("ours.compare", lines(runs=8000, words=4, groups=10 * n), "domain"),
    }
    rows = []
    for name, case in cases.items():
        small, large = (timed(*case(n), repeats=2).seconds for n in (1, 10))
        rows.append(
            [name, f"{duration(small)} → {duration(large)}, {large / small:.1f}×", "12×", verdict(large <= 12 * small)]
        )
    return rows


def memory_rows(folder: Path) -> list[list[str]]:
    def lines(runs, **fields):
        rng, talk = random.Random(0), [{"role": "user", "content": "Go."}, {"role": "assistant", "content": "Done."}]
        made = ({name: inputs.prose(rng, words) for name, words in fields.items()} for _ in range(runs))
        records = (inputs.outcome(rng, n) | own | {"messages": talk} for n, own in enumerate(made))
        return inputs.write_lines(folder / "log.jsonl", records)

    cases = {
        "100,000 → 1 million runs of 20 steps": lambda n: inputs.write_many_runs(folder / "many", 100_000 * n),
        "500,000 → 5 million runs of 2 steps": lambda n: lines(500_000 * n),
        "10,000 → 100,000 runs with 25 kB of input and output": lambda n: lines(10_000 * n, input=2_000, output=2_000),
    }
    rows = []
    for name, logs in cases.items():
        small, large = (timed("ours.ingest", logs(n), folder / "store", "anew", repeats=1) for n in (1, 10))
        ratios = f"{large.seconds / small.seconds:.1f}×", f"{large.megabytes / small.megabytes:.2f}×"
        rows.append([name, described(small), described(large), *ratios])
        shutil.rmtree(folder)
    return rows


def main(folder: Path) -> None:
    chat = inputs.write_lines(folder / "chat.jsonl", inputs.chat_records(30_000))
    files = inputs.write_files(folder / "files", inputs.chat_records(5_000))
    rows = ingest_rows("30,000 runs of chat in one file", chat, folder / "of-chat")
    rows += ingest_rows("5,000 files of 9 kB", files, folder / "of-files")
    longer = inputs.write_files(folder / "longer", inputs.chat_records(5_000, calls=50))
    rows += ingest_rows("5,000 files of 50 kB", longer, folder / "of-longer")
    rows += million_rows(folder / "million") + analysis_rows(folder / "analysis") + growth_rows(folder / "growth")
    table("The store and the analyses", ["work", "measured", "target", ""], rows)
    table(
        "Ingest of ten times the input", ["one file of", "small", "large", "time", "memory"], memory_rows(folder / "m")
    )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
