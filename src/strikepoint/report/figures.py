"""One shot's prediction beside its measurement."""

from html import escape
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go
from numpy.typing import NDArray
from plotly.subplots import make_subplots

from strikepoint.report.tables import with_unit
from strikepoint.runtime.predictor import Output
from strikepoint.shots.signals import Axis, Signal
from strikepoint.tasks.task import Array

MOST_MAP_CELLS = 75_000
MOST_TRACE_POINTS = 6_000
_MEASURED, _PREDICTED, _BAND = "#222222", "#D55E00", "rgba(213, 94, 0, 0.22)"


class Comparison(NamedTuple):
    time: NDArray[np.float64]
    measured: Array
    predicted: Output


def steps_to_draw(measured: Array, most: int) -> NDArray[np.intp]:
    """At most `most` labelled steps. Each stretch gives its most extreme one, so that short ELMs survive."""
    labelled = np.flatnonzero(np.isfinite(measured).any(axis=1))
    peaks = np.nanmax(np.abs(measured[labelled]), axis=1)
    stretches = np.array_split(np.arange(len(labelled)), min(most, len(labelled)))
    return labelled[[stretch[peaks[stretch].argmax()] for stretch in stretches]]


def _label(name: str, unit: str) -> str:
    # Plotly reads tags in its labels.
    return escape(with_unit(name, unit), quote=False)


def shot_figure(shot: Comparison, target: Signal) -> go.Figure:
    """Maps of a profile above a trace at its most loaded channel, or the trace and error of a scalar."""
    maps = 3 if target.axis else 0
    channel = int(np.nansum(np.abs(shot.measured), axis=0).argmax())
    titles = ["Measured and predicted", "Error: predicted less measured"]
    if target.axis:
        place = _places(target.axis)[channel]
        where = f"{place} {target.axis.unit}" if isinstance(place, str) else f"{place:.4g} {target.axis.unit}"
        titles = ["Measured", "Predicted", titles[1], escape(f"At {target.axis.name} = {where}", quote=False)]
    figure = make_subplots(
        len(titles), 1, shared_xaxes=True, vertical_spacing=0.22 / len(titles), subplot_titles=titles
    )
    if target.axis:
        _add_maps(figure, shot, target, target.axis)
    _add_traces(figure, shot, channel, row=maps + 1, error_row=None if target.axis else 2)
    figure.update_yaxes(exponentformat="power", nticks=6)
    figure.update_yaxes(title_text=_label(target.name, target.unit), row=maps + 1)
    if not target.axis:
        figure.update_yaxes(title_text=_label("error", target.unit), row=2)
    figure.update_xaxes(title_text="Time (s)", row=len(titles))
    figure.update_annotations(x=0, xanchor="left", font_size=14)
    return figure.update_layout(
        template="simple_white",
        height=110 + 200 * len(titles),
        margin={"l": 80, "r": 130, "t": 40, "b": 50},
        legend={"x": 1.01, "y": 0.0 if target.axis else 1.0, "yanchor": "auto"},
    )


def _places(axis: Axis) -> list[float] | list[str]:
    if axis.labels is None or len(set(axis.labels)) < axis.size:
        return [float(index) for index in range(axis.size)]
    return list(axis.labels)  # type: ignore[return-value]


def _add_maps(figure: go.Figure, shot: Comparison, target: Signal, axis: Axis) -> None:
    steps = steps_to_draw(shot.measured, MOST_MAP_CELLS // axis.size)
    measured, predicted = shot.measured[steps], shot.predicted.value[steps]
    places = [escape(place, quote=False) if isinstance(place, str) else place for place in _places(axis)]
    for row, values in enumerate([measured, predicted, predicted - measured], start=1):
        scale = "coloraxis2" if row == 3 else "coloraxis"
        hover = "%{x:.3f} s, %{y}: %{z:.3g}<extra></extra>"
        heatmap = go.Heatmap(x=shot.time[steps], y=places, z=values.T, coloraxis=scale, hovertemplate=hover)
        figure.add_trace(heatmap, row, 1)
        figure.update_yaxes(
            title_text=_label(axis.name.rpartition("-")[2], axis.unit), matches="y" if row > 1 else None, row=row
        )
    # A few extreme values would otherwise leave the rest of the map in one colour.
    low, high = np.nanquantile(measured, [0.002, 0.998])
    bar = {"title": {"text": _label(target.name, target.unit), "side": "right"}, "thickness": 14, "ypad": 0}
    bar |= {"exponentformat": "power", "yanchor": "bottom"}
    top, middle, bottom = (figure.get_subplot(row, 1).yaxis.domain for row in (1, 2, 3))
    figure.update_layout(
        coloraxis={
            "colorscale": "Inferno",
            "cmin": low,
            "cmax": high,
            "colorbar": bar | {"y": middle[0], "len": top[1] - middle[0]},
        },
        coloraxis2={
            "colorscale": "RdBu_r",
            "cmin": (low - high) / 2,
            "cmax": (high - low) / 2,
            "colorbar": bar
            | {
                "y": bottom[0],
                "len": bottom[1] - bottom[0],
                "title": {"text": _label("error", target.unit), "side": "right"},
            },
        },
    )


def _add_traces(figure: go.Figure, shot: Comparison, channel: int, row: int, error_row: int | None) -> None:
    steps = steps_to_draw(shot.measured[:, [channel]], MOST_TRACE_POINTS)
    measured, value, lower, upper = (field[steps, channel] for field in (shot.measured, *shot.predicted[:3]))

    def add(values: Array, row: int, colour: str, width: float = 1.2, **style: object) -> None:
        line = {"color": colour, "width": width}
        figure.add_trace(go.Scatter(x=shot.time[steps], y=values, mode="lines", line=line, **style), row, 1)

    add(lower, row, _BAND, 0, name="lower", showlegend=False)
    add(upper, row, _BAND, 0, name="90% band", fill="tonexty", fillcolor=_BAND)
    add(measured, row, _MEASURED, name="measured")
    add(value, row, _PREDICTED, name="predicted")
    if error_row:
        add(value - measured, error_row, _MEASURED, name="error", showlegend=False)
