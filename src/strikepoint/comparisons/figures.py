"""A comparison's pictures: the scores shot by shot, and the models side by side as in the paper's figures 3 and 4."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
from numpy.typing import NDArray
from plotly.subplots import make_subplots

from strikepoint.comparisons.headings import heading, main_score
from strikepoint.comparisons.marks import Marks
from strikepoint.comparisons.plan import Plan
from strikepoint.report.maps import colour_range
from strikepoint.report.pictures import (
    COLOURS,
    FULL_WIDTH,
    GUIDE,
    MEASURED,
    PREDICTED,
    SEQUENTIAL,
    Picture,
    label,
    styled,
)
from strikepoint.report.scales import Places, Scale
from strikepoint.report.thinning import pooled
from strikepoint.tasks.task import Array

_MOST_MAP_CELLS = 2_400_000
_SHADES = 254
# Those of the palette that are far apart, and from the black of the measurement.
_HUES, _DASHES = 4, ("solid", "dot", "dash", "dashdot")


class _Column(NamedTuple):
    shot: int
    time: NDArray[np.float64]
    measured: Array
    predicted: dict[str, Array]


def _columns(plan: Plan, marks: Mapping[str, list[list[Marks]]]) -> Iterator[_Column]:
    factor = Scale.of(plan.task.target).factor
    for number in sorted(plan.exams[0].drawn):
        predicted = {
            row: factor * fold.stretches[number]
            for row, seeds in marks.items()
            for fold in seeds[0]
            if number in fold.stretches
        }
        if predicted:
            _, time, measured = plan.exams[0].pictured(number, plan.dataset[number])
            yield _Column(number, time, factor * measured, predicted)


def _grid(rows: int, columns: list[_Column]) -> go.Figure:
    figure = make_subplots(
        rows,
        len(columns),
        shared_xaxes=True,
        shared_yaxes=True,
        column_titles=[f"Shot {column.shot}" for column in columns],
        horizontal_spacing=0.015,
        vertical_spacing=0.1 / rows,
    )
    return figure.update_xaxes(title_text="Time (s)", row=rows)


def _maps(plan: Plan, columns: list[_Column]) -> go.Figure:
    target, names = plan.task.target, ["measured", *columns[0].predicted]
    assert target.axis
    figure, places = _grid(len(names), columns), Places.of(target.axis)
    low, high = colour_range(np.concatenate([column.measured for column in columns]))
    span = high - low
    # No more columns than pixels, or the browser would drop short ELMs.
    most = max(20, min(FULL_WIDTH, _MOST_MAP_CELLS // (len(names) * target.width)) // len(columns))
    for place, column in enumerate(columns, start=1):
        known = np.where(np.isfinite(list(column.predicted.values())).all(axis=0), column.measured, np.nan)
        steps = np.flatnonzero(np.isfinite(known).any(axis=1))
        stretch = max(1, math.ceil(len(steps) / most))
        for row, values in enumerate([column.measured, *column.predicted.values()], start=1):
            # A byte a cell keeps dozens of maps in a small file. The lowest value stands for a gap.
            shares = ((pooled(values[steps], stretch).T[places.order] - low) / span).clip(0, 1)
            shades = np.nan_to_num(1 + _SHADES * np.sqrt(shares)).round().astype(np.uint8)
            heatmap = go.Heatmap(x=column.time[steps[::stretch]], y=places.positions, z=shades, coloraxis="coloraxis")
            figure.add_trace(heatmap.update(hovertemplate="%{x:.3f} s, %{y}<extra></extra>"), row, place)
    for row, name in enumerate(names, start=1):
        figure.update_yaxes(places.axis(most_names=4), title_font_size=11, nticks=4, row=row, col=1)
        corner = {"x": 0, "y": 1, "xref": "x domain", "yref": "y domain", "xanchor": "left", "yanchor": "top"}
        figure.add_annotation(text=label(name), showarrow=False, bgcolor="white", **corner, row=row, col=1)
    step = float(f"{span / 4:.0e}")
    ticks = step * np.arange(np.ceil(low / step), high / step) + 0.0
    colours = go.layout.Coloraxis(colorscale=SEQUENTIAL).colorscale
    figure.update_layout(
        coloraxis={
            "colorscale": [
                (0, "white"),
                *((min(1, (0.5 + _SHADES * at + at / 2) / 255), shade) for at, shade in colours),
            ],
            "cmin": 0,
            "cmax": 255,
            "colorbar": {
                "title": {"text": Scale.of(target).title, "side": "right"},
                "tickvals": 1 + _SHADES * np.sqrt((ticks - low).clip(0) / span),
                "ticktext": [f"{value:.4g}" for value in ticks],
                "thickness": 14,
                "lenmode": "pixels",
                "len": 240,
                "y": 1,
                "yanchor": "top",
            },
        }
    )
    return styled(figure, 110 + 115 * len(names))


def _traces(plan: Plan, columns: list[_Column]) -> go.Figure:
    figure, target = _grid(1, columns), plan.task.target
    for place, column in enumerate(columns, start=1):
        lines = [
            (name, values, {"color": COLOURS[row % _HUES], "dash": _DASHES[row // _HUES % len(_DASHES)], "width": 1.2})
            for row, (name, values) in enumerate(column.predicted.items())
        ]
        for name, values, line in [("measured", column.measured, {"color": MEASURED, "width": 2.2}), *lines]:
            known = np.isfinite(values[:, 0])
            trace = go.Scatter(x=column.time[known], y=values[known, 0], mode="lines", line=line, name=label(name))
            figure.add_trace(trace.update(legendgroup=name, showlegend=place == 1), 1, place)
    figure.update_yaxes(title_text=Scale.of(target).title, col=1)
    return styled(figure, 380)


def _overview(result: dict[str, Any]) -> go.Figure:
    score, figure = main_score(result), go.Figure()
    for place, (name, scores) in enumerate(result["scores"].items()):
        by_shot = {shot: of[score] for shot, of in result["per_shot"][name].items() if of.get(score) is not None}
        marker = {"color": GUIDE, "size": 5, "opacity": 0.6}
        figure.add_scatter(x=list(by_shot.values()), y=[place + 0.2] * len(by_shot), text=list(by_shot), marker=marker)
        figure.data[-1].hovertemplate = "shot %{text}: %{x:.3g}<extra></extra>"
        if (value := scores[score]["value"]) is not None:
            low, high = scores[score]["interval"] or (value, value)
            reach = {"array": [high - value], "arrayminus": [value - low]}
            marker = {"color": PREDICTED, "size": 9}
            figure.add_scatter(
                x=[value], y=[place], error_x=reach, marker=marker, hovertemplate="%{x:.3g}<extra></extra>"
            )
    names = [label(name) for name in result["scores"]]
    figure.update_traces(mode="markers", showlegend=False)
    figure.update_yaxes(tickvals=list(range(len(names))), ticktext=names, range=[len(names) - 0.4, -0.6])
    figure.update_xaxes(title_text=label(heading(score, result["unit"])), type="linear" if score == "auc" else "log")
    if score != "auc":
        figure.update_xaxes(tickformat="~g", minorloglabels="complete", dtick="D2")
    return styled(figure, 140 + 32 * len(names))


def pictures(result: dict[str, Any], plan: Plan, marks: Mapping[str, list[list[Marks]]]) -> Iterator[Picture]:
    note = "Bars are 95% intervals. " * (len(result["shots"]) > 1) + "Grey dots are single shots." * (
        result["task"] != "disruption"
    )
    view = {"mse": " of the newest step", "window_mse": " of whole windows"}.get(main_score(result), "")
    yield Picture(f"{heading(main_score(result))}{view}, {result['data']}", _overview(result), note)
    if columns := list(_columns(plan, marks)):
        axis, note = (
            plan.task.target.axis,
            "Shots and stretches are drawn at random, and each model has its first seed.",
        )
        if result["task"] == "forecast":
            note += " A forecast and what came of it both stand at the time when it was made."
        else:
            note += " A window model is shown by its whole windows, end to end."
        if axis:
            note += " A column of several steps shows the one with the highest peak."
            note += " All maps share one colour scale, which follows the square root."
        yield Picture(f"Side by side, {result['data']}", (_maps if axis else _traces)(plan, columns), note)
