"""Numbers, dates and yes or no, as people and spreadsheets write them."""

from typing import Literal

import polars as pl

from agentlens.errors import AgentlensError
from agentlens.loaders.blocks import anywhere, everywhere, first
from agentlens.tables.schema import BOOL, FLOAT, INT, TEXT, TIME

BLANKS = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", "\\n", "<na>"]
_YES = ("true", "t", "yes", "y", "1", "pass", "passed", "success", "resolved", "✓", "是", "成功", "wahr", "vrai")
_NO = ("false", "f", "no", "n", "0", "fail", "failed", "failure", "unresolved", "✗", "否", "失败", "falsch", "faux")
_TRUTH = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)
_WORD_BYTES = 64
_NUMBER = r"^[-+]?[\d.,]*\d[\d.,]*(?:[eE][-+]?\d+)?%?$"
_ISO = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d")
_DAY_AND_MONTH = r"^(\d{1,2})[/.-](\d{1,2})[/.-]\d{2,4}\b"


def is_blank(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in(BLANKS).fill_null(True)


def truth(text: pl.Series) -> pl.Series:
    cells = text.unique().drop_nulls()
    words = _bare_word(cells).str.replace(r"^([01])[.,]0+$", "$1")
    truths = words.replace_strict(_TRUTH, default=None, return_dtype=BOOL)
    return text.replace_strict(cells, truths, default=None, return_dtype=BOOL)


def word(column: pl.Series) -> pl.Series:
    """`Timed out.` as `timed_out`. A long text is no word, and is null."""
    text = column.cast(TEXT)
    cells = text.filter(text.str.len_bytes() <= _WORD_BYTES).unique()
    words = _bare_word(cells).str.replace_all(r"[\s-]", "_")
    return text.replace_strict(cells, words, default=None, return_dtype=TEXT)


def _bare_word(text: pl.Series) -> pl.Series:
    return _normal(text, "NFKC").str.to_lowercase().str.strip_chars().str.strip_suffix(".")


def name(text: pl.Series) -> pl.Series:
    """Ids and labels, with accents in one form and without the `.0` that pandas gives to whole numbers."""
    if text.name in ("task_id", "run_id") and everywhere((text.name, "ends in .0"), text.str.ends_with(".0").all()):
        text = text.str.replace(r"^(\d+)\.0$", "$1")
    return _normal(text, "NFC")


def _normal(text: pl.Series, form: Literal["NFC", "NFKC"]) -> pl.Series:
    return text.str.normalize(form) if (text.str.len_bytes() != text.str.len_chars()).any() else text


def bare_number(text: pl.Series) -> pl.Series:
    """Without a currency, a unit of seconds, or spaces between thousands."""
    return (
        _normal(text, "NFKC")
        .str.replace_all(r"[\s'’]|^(?:US)?\$|(?:\$|USD|s|sec)$", "")
        .str.replace("−", "-", literal=True)
    )


def looks_numeric(text: pl.Series) -> bool:
    """Whether a label's cells are all numbers. With a leading zero they are codes, such as `007`."""
    cells = text.unique()
    cells = bare_number(cells.filter(~is_blank(cells)))
    is_number = cells.str.contains(_NUMBER) & ~cells.str.contains(r"^0\d|^\d{16}|\..*\.\d{0,2}$")
    return anywhere((text.name, "is filled"), len(cells)) and everywhere((text.name, "looks numeric"), is_number.all())


def decimal_mark(columns: list[pl.Series], counts: list[str]) -> str | None:
    """The mark that the table's own numbers prove, or None when it does not matter. `counts` hold no fractions."""
    proofs, doubtful = set(), None
    for column in (bare_number(cells.unique(maintain_order=True)) for cells in columns):
        for mark, other in ((".", ","), (",", ".")):
            cells = column.filter(column.str.contains(mark, literal=True) & column.str.contains(_NUMBER))
            is_grouped = cells.str.contains(rf"^[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{other}]\d+)?$")
            is_unsure = is_grouped & (cells.str.count_matches(r"[.,]") == 1)
            ungrouped = anywhere((column.name, mark, "ungrouped"), not is_grouped.all())
            before_other = anywhere((column.name, mark, "before"), cells.str.contains(rf"[{mark}].*[{other}]").any())
            grouped = anywhere((column.name, mark, "grouped"), (is_grouped & ~is_unsure).any())
            unsure = first((column.name, mark, "unsure"), next(iter(cells.filter(is_unsure).head(1)), None))
            if ungrouped and not before_other:
                proofs.add(mark)
            elif grouped or (column.name in counts and unsure):
                proofs.add(other)
            elif mark == "," and unsure:
                doubtful = (column.name, unsure)
    if len(proofs) == 1:
        return proofs.pop()
    if proofs or doubtful:
        cause = f"{doubtful[1]!r} in {doubtful[0]} can be read in two ways" if doubtful else "numbers mix . and ,"
        raise AgentlensError(f'The table\'s decimal mark is unclear: {cause}. Pass decimal="," or decimal=".".')
    return None


def number(text: pl.Series, decimal: str | None = None) -> pl.Series:
    plain = text.cast(FLOAT, strict=False)
    if decimal != "," and plain.null_count() == text.null_count():
        return plain.fill_nan(None)
    bare, group = bare_number(text), "." if decimal == "," else ","
    digits = bare.str.replace_all(rf"[{group}](\d{{3}})\b", "$1") if decimal else bare
    value = (digits.str.replace(",", ".") if decimal == "," else digits).str.strip_suffix("%").cast(FLOAT, strict=False)
    clock = text.str.extract_groups(r"^(\d+):(\d\d):(\d\d(?:\.\d+)?)$").struct.unnest().cast(FLOAT)
    seconds = clock[:, 0] * 3600 + clock[:, 1] * 60 + clock[:, 2]
    return value.zip_with(~bare.str.ends_with("%").fill_null(False), value / 100).fill_null(seconds).fill_nan(None)


def moment(text: pl.Series, day_first: bool | None = None) -> pl.Series:
    """A time in UTC. One without a zone is taken as UTC."""
    iso = text.str.replace(r"^(\d{4}-\d\d-\d\d) ", "${1}T").str.replace(r"(?:Z| UTC)$", "+00:00")
    found = _from_count(text.cast(FLOAT, strict=False))
    for format in _ISO:
        if found.null_count() > text.null_count():
            found = found.fill_null(iso.str.to_datetime(format, time_unit="us", time_zone="UTC", strict=False))
    rest = found.is_null() & ~is_blank(text) & text.str.contains(r"\d{4}|\d[/.-]\d+[/.-]\d")
    return found.scatter(rest.arg_true(), _spelled(text.filter(rest), day_first)) if rest.any() else found


def _from_count(count: pl.Series) -> pl.Series:
    """A spreadsheet's count of days, or seconds, milliseconds, microseconds or nanoseconds since 1970."""
    value = pl.lit(count)
    seconds = pl.when(value.is_between(2e4, 1e5)).then((value - 25569) * 86400)
    for scale in (1, 1e3, 1e6, 1e9):
        seconds = seconds.when(value.is_between(1e8 * scale, 1e11 * scale)).then(value / scale)  # type: ignore[assignment]
    return pl.select((seconds * 1e3).round().cast(INT).mul(1000).cast(TIME).alias(count.name)).to_series()


def _spelled(text: pl.Series, day_first: bool | None) -> pl.Series:
    import pandas as pd

    text = text.str.replace(r"^(\d{4})年(\d+)月(\d+)日", "$1-$2-$3 ")
    parts = text.str.extract_groups(_DAY_AND_MONTH).struct.unnest().cast(INT).drop_nulls()
    has_dots = everywhere((text.name, "has dots"), text.str.contains(r"^\d{1,2}\.").all())
    has_parts = anywhere((text.name, "has day and month"), parts.height)
    if day_first is None and has_parts:
        is_day = [anywhere((text.name, at, "is above 12"), (parts[:, at] > 12).any()) for at in (0, 1)]
        day_first = is_day[0] or has_dots
        if anywhere((text.name, "day and month differ"), (parts[:, 0] != parts[:, 1]).any()) and day_first == is_day[1]:
            raise AgentlensError(
                f"In {text.name}, {text[0]!r} does not say which is the day. Pass day_first=True or day_first=False."
            )
    times = pd.to_datetime(
        text.cast(TEXT).to_list(), format="mixed", dayfirst=bool(day_first and has_parts), utc=True, errors="coerce"
    )
    return pl.Series(times).cast(TIME)
