"""How close was the run's path to its reference?"""

from functools import cache, partial

import numpy as np
import polars as pl

from agentlens.metrics.choice import NEEDS_COMPLETE
from agentlens.metrics.facts import among
from agentlens.metrics.golden import GIVE_CASES, golden
from agentlens.metrics.metric import Metric, good_share
from agentlens.metrics.pairing import equal_pairs, is_as_wanted, made_calls, pairing, references
from agentlens.tables.cases import MODES, check_mode
from agentlens.tables.schema import BOOL, FLOAT, INT, KEY, TEXT
from agentlens.tables.tables import Tables
from agentlens.text.arguments import EQUAL

_NEEDS_REFERENCE = f"cases with a `reference`: {GIVE_CASES}"
_MEANINGS = {
    "exact": "the reference calls in their order, and no others",
    "in_order": "the reference calls in their order, with any others between",
    "any_order": "the reference calls in any order, and no others",
    "subset": "no calls beyond the reference",
    "superset": "at least the reference calls, in any order",
}
ALLOWS_EXTRAS = ("in_order", "superset")


def _with_reference(tables: Tables) -> pl.DataFrame:
    return golden(tables).runs.filter("has_steps", pl.col("n_reference").is_not_null())


def _counted(runs: pl.DataFrame, **frames: pl.DataFrame) -> pl.DataFrame:
    """`runs`, with how many rows each has in these frames."""
    for name, frame in frames.items():
        runs = runs.join(frame.group_by(KEY).len(name), on=KEY, how="left")
    return runs.with_columns(pl.col(list(frames)).fill_null(0).cast(INT))


def _paired(tables: Tables, arguments: bool) -> pl.DataFrame:
    return pairing(tables).filter(pl.col("grade") == EQUAL if arguments else pl.col("index").is_not_null())


def out_of_order(tables: Tables, arguments: bool = True) -> pl.DataFrame:
    """Of runs that made every reference call: the first that was not made after those `before` it, and all later."""
    paired, index = _paired(tables, arguments), pl.col("index")
    # Where the paired calls are in order already, there is nothing to search for.
    crossed = paired.filter(pl.col("place") > 0, index < index.shift())
    whole = _counted(_with_reference(tables).filter(among(crossed)), paired=paired).filter(paired=pl.col("n_reference"))
    wanted, made = paired.filter(among(whole)), made_calls(tables).filter(among(whole))
    if not arguments:
        wanted = wanted.with_columns(wanted=None)
    calls = {key: iter(rows) for key, rows in made.select(KEY, "name", "arguments").rows_by_key(KEY).items()}
    # Each search takes up where the run's last one ended, and one that fails leaves nothing for the next.
    is_found = [
        any(name == tool and is_as_wanted(expected, given) for tool, given in calls[key])
        for key, name, expected in wanted.select(KEY, "name", "wanted").iter_rows()
    ]
    return wanted.with_columns(before=pl.col("name").shift()).filter(~pl.Series(is_found, dtype=BOOL))


def _matched(tables: Tables, mode: str, arguments: bool) -> pl.DataFrame:
    """A row for each reference call that the run made in the way that the mode asks."""
    if mode == "exact":
        pairs = references(tables).join(made_calls(tables), on=[KEY, "place", "name"])
        return equal_pairs(pairs) if arguments else pairs
    paired = _paired(tables, arguments)
    return paired.filter(~among(out_of_order(tables, arguments))) if mode == "in_order" else paired


def matches(tables: Tables, mode: str, arguments: bool = True) -> pl.DataFrame:
    """`KEY`, and as `value` whether the run matches its reference."""
    runs = _counted(_with_reference(tables), made=made_calls(tables), matched=_matched(tables, mode, arguments))
    none_missing, none_extra = pl.col("matched") == pl.col("n_reference"), pl.col("matched") == pl.col("made")
    if mode in ALLOWS_EXTRAS:
        return runs.select(KEY, value=none_missing)
    return runs.filter("complete").select(KEY, value=none_extra if mode == "subset" else none_missing & none_extra)


@cache
def trajectory_match(mode: str = "exact", arguments: bool = True) -> Metric:
    """Runs whose calls match the reference: `exact`, `in_order`, `any_order`, `subset` or `superset`.

    Arguments must be equal where the reference gives them, unless `arguments` is false.

    >>> trajectory_match("any order")
    Metric('trajectory_match_any_order')
    """
    mode = check_mode(mode)
    return good_share(
        "trajectory_match" if mode == "exact" else f"trajectory_match_{mode}",
        function=partial(matches, mode=mode, arguments=arguments),
        meaning=f"Runs that made {_MEANINGS[mode]}.",
        needs=_NEEDS_REFERENCE if mode in ALLOWS_EXTRAS else NEEDS_COMPLETE,
    )


argument_accuracy = good_share(
    "argument_accuracy",
    function=lambda tables: pairing(tables).group_by(KEY).agg(value=pl.col("grade").mean() / EQUAL),
    meaning="Each reference call is paired with one call and graded: 3 equal, 2 only optional arguments differ, 1 some "
    "required ones are equal, 0 none is, one is missing or there is no call. The mean / 3.",
    needs=_NEEDS_REFERENCE,
)


def _similarity(tables: Tables) -> pl.DataFrame:
    from rapidfuzz.distance import Levenshtein
    from rapidfuzz.process import cpdist

    sides = {"wanted": references(tables), "made": made_calls(tables)}
    names = pl.concat(side["name"] for side in sides.values()).unique()
    letters = [chr(0x10000 + number) for number in range(len(names))]  # A path is then a word.
    runs = _with_reference(tables).filter("complete").select(KEY)
    for name, side in sides.items():
        spelled = side.select(KEY, pl.col("name").replace_strict(names, letters, return_dtype=TEXT).alias(name))
        runs = runs.join(spelled.group_by(KEY).agg(name).with_columns(pl.col(name).list.join("")), on=KEY, how="left")
    runs = runs.filter(pl.any_horizontal(pl.col(list(sides)).is_not_null())).fill_null("")
    words = (runs[name].to_list() for name in sides)
    similarity = cpdist(*words, scorer=Levenshtein.normalized_similarity, dtype=np.float64).ravel()
    return runs.select(KEY).with_columns(value=pl.Series(similarity, dtype=FLOAT))


trajectory_similarity = good_share(
    "trajectory_similarity",
    function=_similarity,
    meaning="1 − the edit distance between the tool names in order and the reference's / the longer length.",
    needs=NEEDS_COMPLETE,
)

METRICS = (argument_accuracy, trajectory_similarity, *map(trajectory_match, MODES))
