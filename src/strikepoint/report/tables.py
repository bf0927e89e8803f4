"""Results as rows of plain text, for the terminal and the report alike."""

from collections.abc import Sequence
from typing import NamedTuple


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """So many leading columns hold words; the rest hold numbers."""
    bold: frozenset[tuple[int, int]] = frozenset()
    """By row and column."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def pretty_unit(unit: str) -> str:
    for power, raised in {"2": "²", "3": "³"}.items():
        unit = unit.replace(f" ** {power}", raised).replace(f"**{power}", raised).replace(f"^{power}", raised)
    return unit


def with_unit(label: str, unit: str) -> str:
    return f"{label} ({pretty_unit(unit)})" if unit else label


def number(value: float | None, style: str = "#.3g") -> str:
    if value is None:
        return "n/a"
    text = format(value, style).rstrip(".")
    return (
        format(float(text), "+" * style.startswith("+") + ",.0f")
        if text.endswith(("e+03", "e+04", "e+05", "e+06"))
        else text
    )


def with_interval(value: float | None, interval: Sequence[float] | None, style: str = "#.3g") -> str:
    if value is None or interval is None:
        return number(value, style)
    low, high = (number(edge, style) for edge in interval)
    return f"{number(value, style)} ({f'{low} to {high}' if '-' in low or '+' in low else f'{low}-{high}'})"


def risk(value: float | None) -> str:
    """With enough digits to tell it from 1."""
    return number(value, ".7f" if value and value > 0.999 else ".4f")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "n/a"
    return f"{seconds:.3g} s" if abs(seconds) >= 1 else f"{1000 * seconds:.3g} ms"
