"""One shot's prediction beside its measurement."""

from collections.abc import Iterator
from functools import partial
from html import escape
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
from numpy.typing import NDArray
from plotly.subplots import make_subplots

from strikepoint.report.pictures import (
    BAND,
    MEASURED,
    MOST_TRACE_POINTS,
    PREDICTED,
    Picture,
    add_line,
    label,
    shot_caption,
    steps_to_draw,
    telling_shots,
)
from strikepoint.runtime.model import Model
from strikepoint.runtime.predictor import Output, run_shot
from strikepoint.shots.dataset import Dataset
from strikepoint.shots.signals import Axis, Signal
from strikepoint.studies.unseen import read_labelled
from strikepoint.tasks.task import Array

MOST_MAP_CELLS = 75_000


class Comparison(NamedTuple):
    time: NDArray[np.float64]
    measured: Array
    predicted: Output


def shot_figure(shot: Comparison, target: Signal) -> go.Figure:
    """Maps of a profile above a trace at its most loaded channel, or the trace and error of a scalar."""
    maps = 3 if target.axis else 0
    channel = int(np.nansum(np.abs(shot.measured), axis=0).argmax())
    titles = ["Measured and predicted", "Error: predicted less measured"]
    if target.axis:
        place = axis_places(target.axis)[channel]
        where = place if isinstance(place, str) else f"{place:.4g}"
        titles = [
            "Measured",
            "Predicted",
            titles[1],
            f"At {label(target.axis.name)} = {where} {label(target.axis.unit)}",
        ]
    figure = make_subplots(
        len(titles), 1, shared_xaxes=True, vertical_spacing=0.22 / len(titles), subplot_titles=titles
    )
    if target.axis:
        _add_maps(figure, shot, target, target.axis)
    _add_traces(figure, shot, channel, row=maps + 1, error_row=None if target.axis else 2)
    figure.update_yaxes(exponentformat="power", nticks=6)
    figure.update_yaxes(title_text=label(target.name, target.unit), row=maps + 1)
    if not target.axis:
        figure.update_yaxes(title_text=label("error", target.unit), row=2)
    figure.update_xaxes(title_text="Time (s)", row=len(titles))
    figure.update_annotations(x=0, xanchor="left", font_size=14)
    return figure.update_layout(
        template="simple_white",
        height=110 + 200 * len(titles),
        margin={"l": 80, "r": 130, "t": 40, "b": 50},
        legend={"x": 1.01, "y": 0.0 if target.axis else 1.0, "yanchor": "auto"},
    )


def axis_places(axis: Axis) -> list[float | str]:
    if axis.labels is None or len(set(axis.labels)) < axis.size:
        return [float(index) for index in range(axis.size)]
    return [escape(place, quote=False) if isinstance(place, str) else place for place in axis.labels]


def _add_maps(figure: go.Figure, shot: Comparison, target: Signal, axis: Axis) -> None:
    steps = steps_to_draw(shot.measured, MOST_MAP_CELLS // axis.size)
    measured, predicted = shot.measured[steps], shot.predicted.value[steps]
    places = axis_places(axis)
    for row, values in enumerate([measured, predicted, predicted - measured], start=1):
        scale = "coloraxis2" if row == 3 else "coloraxis"
        hover = "%{x:.3f} s, %{y}: %{z:.3g}<extra></extra>"
        heatmap = go.Heatmap(x=shot.time[steps], y=places, z=values.T, coloraxis=scale, hovertemplate=hover)
        figure.add_trace(heatmap, row, 1)
        figure.update_yaxes(
            title_text=label(axis.name.rpartition("-")[2], axis.unit), matches="y" if row > 1 else None, row=row
        )
    # A few extreme values would otherwise leave the rest of the map in one colour.
    low, high = np.nanquantile(measured, [0.002, 0.998])
    bar = {"title": {"text": label(target.name, target.unit), "side": "right"}, "thickness": 14, "ypad": 0}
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
                "title": {"text": label("error", target.unit), "side": "right"},
            },
        },
    )


def _add_traces(figure: go.Figure, shot: Comparison, channel: int, row: int, error_row: int | None) -> None:
    steps = steps_to_draw(shot.measured[:, [channel]], MOST_TRACE_POINTS)
    measured, value, lower, upper = (field[steps, channel] for field in (shot.measured, *shot.predicted[:3]))

    add = partial(add_line, figure, shot.time[steps])
    add(lower, row, BAND, 0, name="lower", showlegend=False)
    add(upper, row, BAND, 0, name="90% band", fill="tonexty", fillcolor=BAND)
    add(measured, row, MEASURED, name="measured")
    add(value, row, PREDICTED, name="predicted")
    if error_row:
        add(value - measured, error_row, MEASURED, name="error", showlegend=False)


def pictures(model: Model, dataset: Dataset, evaluation: dict[str, Any]) -> Iterator[Picture]:
    target = model.card.task.target
    note = (
        "Drag to zoom, and double-click to go back. Each prediction uses only inputs up to its own time. A long shot "
        "is thinned to the step of each short stretch whose measured value is most extreme, so that ELMs stay visible."
    )
    if evaluation["method"]["newest_step_stride"] > 1:
        note += " A window model holds its output between passes, which pictures and band include and scores do not."
    if target.axis:
        note += " Colour scales saturate at the most extreme 0.2% of the measured values."
    errors = {int(shot): of[evaluation["model"]]["newest_step"]["mse"] for shot, of in evaluation["per_shot"].items()}
    for number, rank in telling_shots(errors).items():
        shot, (readings, measured) = read_labelled(model, dataset, number)
        comparison = Comparison(shot["time"].to_numpy(), measured, run_shot(model.predictor, readings))
        yield Picture(shot_caption(number, dataset.origin([number]), rank), shot_figure(comparison, target), note)
