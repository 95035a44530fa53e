"""A table of verdicts as people write it, brought to our columns."""

import re
from collections.abc import Mapping

import polars as pl

from agentlens.errors import AgentlensError, unknown
from agentlens.judges.judgments import IS_HUMAN, PAIRWISE, PEOPLE, POINTWISE
from agentlens.loaders import spelling
from agentlens.loaders.columns import snake_case
from agentlens.tables.schema import BOOL, FLOAT, TEXT
from agentlens.text.words import count, listing

# Other names for our columns, used when the table lacks ours. Earlier ones win.
_ALIASES = {
    "item": ("item_id", "question_id", "task_id", "text_id", "uid", "instruction", "question", "prompt", "id"),
    "judge": ("judge_model", "rater", "annotator", "annotator_id", "worker"),
    "first": ("model_a", "left"),
    "second": ("model_b", "right"),
    "winner": ("verdict",),
    "first_length": ("chars_first", "length_a"),
    "second_length": ("chars_second", "length_b"),
    "model": ("agent",),
    "human": ("is_human",),
    "part": ("turn",),
}
_WORDS = {
    "first": ("first", "a", "model_a", "left", "1", "a>b", "a>>b", "b<a", "b<<a"),
    "second": ("second", "b", "model_b", "right", "2", "b>a", "b>>a", "a<b", "a<<b"),
    "tie": ("tie", "draw", "3", "c", "a=b", "b=a", "tie_(bothbad)", "tie_(inconsistent)", "both_bad", "equal"),
    None: ("-1", "error", "invalid", "unparsed", *spelling.BLANKS),
}
_WINNERS = {word: winner for winner, words in _WORDS.items() for word in words}
_PERSON = (
    r"(?i)^arena_user|^(?:humans?|people|crowd|expert|author|annotator|gold)(?:[\s_-]?\d*|_winner|_labels?|_votes?)$"
)
P_FIRST = {"first": 1.0, "tie": 0.5, "second": 0.0}


class AmbiguousError(AgentlensError):
    """Verdicts that could be read in two ways. Leaving them out would change every figure."""


def tidy(
    frame: pl.DataFrame, columns: Mapping[str, str], name: str, notes: list[str], decimal: str | None = None
) -> pl.DataFrame:
    """`name` stands in for the judge when the table names none. What a reader must know is added to `notes`."""
    by_people = not {"worker", "annotator_id"}.isdisjoint(map(snake_case, frame.columns))
    headers, frame = frame.columns, _renamed(frame.drop("_line", strict=False), columns)
    is_pairwise = {"first", "second"} <= set(frame.columns)
    is_wide = is_pairwise and {"winner", "p_first"}.isdisjoint(frame.columns)
    raters = _rater_columns(frame) if is_wide else []
    if "score" in frame.columns and (not raters if is_wide else not is_pairwise and _has_twins(frame)):
        raise AmbiguousError(
            "Each row has two answers and one score. If the score names the winner (1, 2, or 3 for a tie), pass "
            'columns={"score": "winner"}, and map the two contestants to first and second.'
        )
    if not (raters if is_wide else is_pairwise or "score" in frame.columns):
        raise AgentlensError(
            f"The columns {listing((h for h in headers if h != '_line'), 12)} are not verdicts. A table needs item, "
            "judge, first, second and winner, or item, judge, model and score. Map yours with columns={theirs: ours}."
        )
    if is_pairwise and frame.height:
        # The file `a_vs_b_gpt-4o` is gpt-4o's, and the whole name would pass for a relative of a's.
        sides = "|".join(re.escape(str(side)) for side in frame["first", "second"].row(0))
        name = re.sub(rf"^(?:{sides})[-_]vs[-_](?:{sides})[-_]", "", name)
    if "item" not in frame.columns:
        notes.append("The table has no `item`, so each row counts as one. If rows share a question, name its column.")
        frame = frame.with_columns(item=pl.format("{} row {}", pl.lit(name), pl.int_range(pl.len())))
    if raters:
        rest = [column for column in frame.columns if column not in (*raters, "judge")]
        frame = frame.unpivot(raters, index=rest, variable_name="judge", value_name="winner")
        frame = frame.with_columns(pl.col("judge").replace("judge_pick", name))
    schema = PAIRWISE if is_pairwise else POINTWISE
    frame = _typed(frame, schema, {"judge": PEOPLE if by_people else name, "model": "all"}, notes, decimal)
    frame = frame.with_columns(
        pl.col("human").fill_null(pl.col("judge").str.contains(_PERSON) | by_people),
        pl.col("random").fill_null(True),
        pl.col("_weight").fill_null(1.0),
    )
    named = signed(frame).drop_nulls(["item", "judge", *(("first", "second") if is_pairwise else ("model",))])
    if named.height < frame.height:
        notes.append(f"Left out {count(frame.height - named.height, 'row')} with no item, judge or contestant.")
    return (_with_winners(named, notes) if is_pairwise else named).select(*schema, pl.exclude(list(schema)))


def signed(rows: pl.DataFrame) -> pl.DataFrame:
    """No name stands for both a model and people, whose rows may name no judge, or the one whose verdict they check."""
    judge = pl.col("judge")
    is_unsigned = judge.is_null() | ~IS_HUMAN.all().over(judge)
    of_person = pl.when(is_unsigned).then(pl.lit(PEOPLE)).otherwise(judge)
    return rows.with_columns(judge=pl.when(IS_HUMAN).then(of_person).otherwise(judge.replace(PEOPLE, "people (judge)")))


def _renamed(frame: pl.DataFrame, columns: Mapping[str, str]) -> pl.DataFrame:
    known, free = PAIRWISE | POINTWISE, {snake_case(header): header for header in frame.columns}
    names: dict[str, str] = {}
    for theirs, ours in columns.items():
        if snake_case(theirs) not in free:
            raise unknown("column in columns=", theirs, frame.columns)
        if ours not in known or ours in names.values():
            raise unknown("or repeated column of verdicts", ours, [n for n in known if n not in names.values()])
        names[free.pop(snake_case(theirs))] = ours
    for ours in known:
        found = next((name for name in (ours, *_ALIASES.get(ours, ())) if name in free), None)
        if found and ours not in names.values():
            names[free.pop(found)] = ours
    return frame.rename(names | {header: f"log_{header}" for header in free.values() if header in names.values()})


def _has_twins(frame: pl.DataFrame) -> bool:
    """Whether a table with no `model` has columns such as `answer1_id` and `answer2_id`."""
    names = set(map(snake_case, frame.columns))
    return "model" not in names and any("1" in name and name.replace("1", "2") in names for name in names)


def _rater_columns(frame: pl.DataFrame) -> list[str]:
    """The columns that each hold one rater's verdicts. Digits could be anything, so they need `columns=`."""
    words = [word for word, winner in _WINNERS.items() if winner and not word.isdigit()]
    texts = frame.drop("item", "first", "second", strict=False).select(pl.col(TEXT))
    return [cells.name for cells in texts if _word(cells).is_in(words).sum() > 0.9 * cells.count()]


def _typed(
    frame: pl.DataFrame,
    schema: Mapping[str, pl.DataType],
    defaults: Mapping[str, str],
    notes: list[str],
    decimal: str | None,
) -> pl.DataFrame:
    numbers = [cells for cells in frame if schema.get(cells.name) == FLOAT and cells.dtype == TEXT]
    decimal = decimal or spelling.decimal_mark(numbers, ["length", "first_length", "second_length"])

    def converted(cells: pl.Series) -> pl.Series:
        kind = schema[cells.name]
        if kind != TEXT and (cells.dtype.is_numeric() or cells.dtype == BOOL):
            return _finite(cells.cast(FLOAT)).cast(kind)
        text = cell_text(cells)
        if kind == TEXT:
            return text
        values = spelling.truth(text) if kind == BOOL else numbers_or_truths(text, decimal)
        if len(unread := text.filter(values.is_null() & ~spelling.is_blank(text))):
            if kind == BOOL or not values.count():
                raise AgentlensError(f"{cells.name} cannot be {unread[0]!r}. Fix the cell, or map other columns=.")
            notes.append(f"{count(len(unread), 'cell')} of {cells.name} could not be read, such as {unread[0]!r}.")
        return values

    missing = [pl.lit(defaults.get(name), kind).alias(name) for name, kind in schema.items() if name not in frame]
    return frame.with_columns(*(converted(cells) for cells in frame if cells.name in schema), *missing)


def cell_text(cells: pl.Series) -> pl.Series:
    text = cells.cast(TEXT).str.strip_chars().replace("", None)
    # pandas turns whole numbers into floats as soon as one is missing.
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def numbers_or_truths(text: pl.Series, decimal: str | None) -> pl.Series:
    return _finite(spelling.number(text, decimal)).fill_null(spelling.truth(text).cast(FLOAT))


def _finite(numbers: pl.Series) -> pl.Series:
    return numbers.fill_nan(None).replace([float("inf"), -float("inf")], None)


def _word(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().str.replace_all(" ", "_").str.strip_suffix(".0")


def _with_winners(frame: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """A winner is a word for a slot, or a contestant's name. With `p_first`, the likelier side wins."""
    said, p = pl.col("winner"), pl.col("p_first")
    spellings = frame["winner"].drop_nulls().unique()
    meanings = {text: _WINNERS.get(word, "?") for text, word in zip(spellings, _word(spellings), strict=True)}
    by_word = frame["winner"].replace_strict(meanings, default=None, return_dtype=TEXT)

    def names(slot: str) -> pl.Expr:
        """A word for a slot is a contestant's name only in the very same spelling."""
        is_name = said == pl.col(slot)
        if "?" in meanings.values():
            is_name |= (said.str.to_lowercase() == pl.col(slot).str.to_lowercase()) & (by_word == "?")
        return pl.when(is_name, ~said.is_in(list(P_FIRST))).then(pl.lit(slot))

    winner = frame.select(winner=pl.coalesce(names("first"), names("second"), by_word))["winner"]
    if ((winner != by_word) & (by_word != "?")).any():
        notes.append("A winner that is both a contestant's name and a word for a slot is read as the name.")
    odd = frame["winner"].filter(winner == "?")
    if "0" in _word(odd) or len(odd) * 2 > frame.height:
        raise AmbiguousError(
            f"winner cannot be {listing(map(repr, odd.unique(maintain_order=True)), 3)}. Write first, second or tie "
            "(or 1, 2, 3), or the winner's name. A chance that the first wins goes in p_first."
        )
    if len(odd):
        notes.append(f"{count(len(odd), 'verdict')} named no winner, such as {odd[0][:60]!r}: they count as unparsed.")
    if not frame["p_first"].is_between(0, 1).all():
        raise AgentlensError("p_first is the chance that the first wins, so it must be between 0 and 1.")
    likelier = (p - 0.5).sign().replace_strict({1: "first", 0: "tie", -1: "second"}, default=None, return_dtype=TEXT)
    frame = frame.with_columns(
        pl.col("ordered", "counts").fill_null(True), winner=pl.lit(winner).replace("?", None).fill_null(likelier)
    )
    return frame.with_columns(p.fill_null(said.replace_strict(P_FIRST, default=None, return_dtype=FLOAT)))
