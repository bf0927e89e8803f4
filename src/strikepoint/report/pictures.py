"""What all pictures share."""

from html import escape
from typing import Any, NamedTuple

from plotly.colors import get_colorscale

from strikepoint.report.tables import with_unit

Figure = dict[str, Any]
"""Plotly's `data` and `layout` as plain values, which are made many times faster than its checked objects."""

MEASURED, PREDICTED, BAND, GUIDE = "#222222", "#D55E00", "rgba(213, 94, 0, 0.22)", "#888888"
COLOURS = (PREDICTED, "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", MEASURED)
"""Okabe and Ito's, which every kind of colour vision tells apart."""
SEQUENTIAL, DIVERGING = get_colorscale("Inferno"), get_colorscale("RdBu_r")
"""Their lightness alone carries the size of a value."""
LOG_AXIS = {"type": "log", "tickformat": "~g", "minorloglabels": "complete", "dtick": "D2"}
FULL_WIDTH = 1000
MARGIN = {"l": 70, "r": 30, "t": 48, "b": 70}

_AXIS = {
    "showline": True,
    "linecolor": MEASURED,
    "mirror": True,
    "ticks": "outside",
    "ticklen": 4,
    "tickcolor": MEASURED,
    "showgrid": False,
    "zeroline": False,
    "automargin": True,
    "exponentformat": "power",
    "title": {"standoff": 8, "font": {"size": 13}},
}
_PAPER = {
    "font": {"family": "Helvetica, Arial, Liberation Sans, sans-serif", "size": 12, "color": MEASURED},
    "xaxis": _AXIS,
    "yaxis": _AXIS,
    "hoverlabel": {"bgcolor": "white", "font": {"color": MEASURED}, "namelength": -1},
}


class Picture(NamedTuple):
    caption: str
    """Says whether the data are simulated or real."""
    figure: Figure
    note: str = ""
    width: int = FULL_WIDTH
    """In pixels, once saved."""

    def stamped(self) -> Figure:
        """The figure with the caption in its corner, so that no copy of it loses the origin of its data."""
        place = {"x": 1, "xanchor": "right", "y": 0, "yanchor": "bottom", "pad": {"r": 6, "b": 6}}
        title = {"text": label(self.caption), "font": {"size": 11, "color": "#666666"}, **place}
        return self.figure | {"layout": self.figure["layout"] | {"title": title}}


def label(name: str, unit: str = "") -> str:
    # Plotly reads tags in its labels.
    return escape(with_unit(name, unit), quote=False)


def colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def numbered(name: str, place: int) -> str:
    """What Plotly calls an axis or a legend, counting from 1."""
    return f"{name}{place}" if place > 1 else name


def styled(figure: Figure, height: int) -> Figure:
    layout = figure["layout"] | {"template": {"layout": _PAPER}, "height": height, "margin": MARGIN}
    layout["annotations"] = [note | {"font": {"size": 13}} for note in layout.get("annotations", ())]
    return {"data": figure["data"], "layout": layout}
