"""What all pictures share."""

from html import escape
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go
from numpy.typing import ArrayLike, NDArray

from strikepoint.report.tables import with_unit
from strikepoint.tasks.task import Array

MOST_TRACE_POINTS = 6_000
MEASURED, PREDICTED, BAND, GUIDE = "#222222", "#D55E00", "rgba(213, 94, 0, 0.22)", "#888888"
COLOURS = (PREDICTED, "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", MEASURED)
"""Okabe and Ito's, which every kind of colour vision tells apart."""


class Picture(NamedTuple):
    caption: str
    figure: go.Figure
    note: str = ""


def label(name: str, unit: str = "") -> str:
    # Plotly reads tags in its labels.
    return escape(with_unit(name, unit), quote=False)


def colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def add_line(
    figure: go.Figure, x: ArrayLike, y: ArrayLike, row: int, shade: str, width: float = 1.2, **style: object
) -> None:
    figure.add_scatter(x=x, y=y, mode="lines", line={"color": shade, "width": width}, row=row, col=1, **style)


def styled(figure: go.Figure, height: int) -> go.Figure:
    figure.update_annotations(font_size=14)
    figure.update_yaxes(exponentformat="power", automargin=True)
    return figure.update_layout(template="simple_white", height=height, margin={"l": 80, "r": 30, "t": 40, "b": 50})


def steps_to_draw(measured: Array, most: int) -> NDArray[np.intp]:
    """At most `most` labelled steps. Each stretch gives its most extreme one, so that short ELMs survive."""
    labelled = np.flatnonzero(np.isfinite(measured).any(axis=1))
    if len(labelled) <= most:
        return labelled
    peaks = np.nanmax(np.abs(measured[labelled]), axis=1)
    return labelled[[stretch[peaks[stretch].argmax()] for stretch in np.array_split(np.arange(len(labelled)), most)]]


def telling_shots(errors: dict[int, float | None]) -> dict[int, str]:
    """The median, worst and best shot, so that the pictures are not a flattering choice."""
    ranked = sorted((shot for shot, error in errors.items() if error is not None), key=lambda shot: errors[shot] or 0)
    if len(ranked) < 3:
        return dict.fromkeys(ranked, "")
    return {ranked[len(ranked) // 2]: "median error", ranked[-1]: "largest error", ranked[0]: "smallest error"}


def shot_caption(shot: int, origin: str, rank: str) -> str:
    return ", ".join(filter(None, [f"Shot {shot}", origin, rank]))
