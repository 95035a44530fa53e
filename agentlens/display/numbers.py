"""Numbers as people read them. Unknown is a dash."""

from math import isfinite
from typing import Any

import polars as pl

UNKNOWN = "–"


def number(value: float | None, digits: int = 3) -> str:
    """
    >>> number(12345.6), number(0.012345), number(-2.5), number(None)
    ('12,346', '0.0123', '−2.50', '–')
    >>> number(0.1), number(0.3 - 0.2), number(9.996)
    ('0.100', '0.100', '10.0')
    """
    if value is None or not isfinite(value):
        return UNKNOWN
    if abs(value) < 1e-12:
        return "0"
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])  # After rounding, which can raise it.
    decimals = min(6, max(0, digits - 1 - exponent))
    return f"{value:,.{decimals}f}".replace("-", "−")


def amount(value: float | None, unit: str) -> str:
    """
    >>> amount(0.4213, "share"), amount(0.0312, "usd"), amount(8.5, "seconds")
    ('42.1%', '$0.0312', '8.50 s')
    """
    if value is None or not isfinite(value):
        return UNKNOWN
    if unit == "share":
        return f"{value:.1%}".replace("-", "−")
    if unit == "usd":
        return f"{'−' if value < 0 else ''}${number(abs(value))}"
    return number(value) + (" s" if unit == "seconds" else "")


def size(value: float | None, unit: str) -> str:
    """The size of a change. Shares change by points."""
    if value is None or not isfinite(value):
        return UNKNOWN
    return f"{abs(value) * 100:.1f} pts" if unit == "share" else amount(abs(value), unit)


def change(value: float | None, unit: str) -> str:
    """
    >>> change(-0.062, "share"), change(120, "tokens")
    ('−6.2 pts', '+120')
    """
    text = size(value, unit)
    return text if value is None or not text.strip("$0. ptsa–") else ("+" if value > 0 else "−") + text


def in_words(value: float | None, unit: str, *, signed: bool = False) -> str:
    """A change, or only its size, for a sentence.

    >>> in_words(-0.062, "share"), in_words(-0.062, "share", signed=True)
    ('6.2 points', '−6.2 points')
    """
    return (change if signed else size)(value, unit).replace("pts", "points")


def span(low: float | None, high: float | None, unit: str, *, signed: bool = False) -> str:
    """An interval of amounts, or of changes."""
    if low is None or high is None:
        return UNKNOWN
    ends = [(change if signed else amount)(end, unit).removesuffix(" pts") for end in (low, high)]
    return " to ".join(ends)


def moves(rows: pl.DataFrame, unit: str) -> pl.DataFrame:
    """The columns `baseline`, `candidate` and `diff` as text, the last as `change`."""
    writers = {"baseline": amount, "candidate": amount, "diff": change}
    written = (
        pl.Series(name, [write(each, unit) for each in rows[name]], pl.String) for name, write in writers.items()
    )
    return rows.with_columns(written).rename({"diff": "change"})


def p_value(value: float | None) -> str:
    return UNKNOWN if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def level(confidence_level: float) -> str:
    return f"{confidence_level * 100:g}%"


def cell(value: Any) -> str:
    """Any value of a table that has no unit."""
    if value is None:
        return UNKNOWN
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return number(value)
    if isinstance(value, list):
        return ", ".join(map(cell, value))
    return f"{value:,}" if isinstance(value, int) and abs(value) >= 10_000 else str(value)
