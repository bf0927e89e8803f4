"""An alarm's trade between true and false, its warning times, and single shots' risk."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots
from scipy.special import logit

from strikepoint.metrics.alarms import Series
from strikepoint.report.pictures import (
    BAND,
    GUIDE,
    MEASURED,
    MOST_TRACE_POINTS,
    PREDICTED,
    Picture,
    add_line,
    colour,
    label,
    shot_caption,
    steps_to_draw,
    styled,
)
from strikepoint.runtime.model import Model
from strikepoint.runtime.predictor import run_shot
from strikepoint.shots.dataset import Dataset
from strikepoint.studies.unseen import read_labelled
from strikepoint.tasks.disruption import Disruption

_OUTCOME_WORDS = {
    "true": "a true alarm with the median warning",
    "late": "a late alarm",
    "early": "an early alarm",
    "missed": "a missed disruption",
    "false": "a false alarm",
    "quiet": "the healthy shot that came closest to an alarm",
}
_TICKS, _REACH = (0.0001, 0.01, 0.5, 0.99, 0.9999), 12


def _stretched(risk: Series) -> Series:
    """The logit, since thresholds lie too close to 1 for an even scale to show."""
    return np.asarray(logit(risk.clip(1e-6, 1 - 1e-6)))


def _curves(evaluation: dict[str, Any]) -> go.Figure:
    method = evaluation["method"]
    titles = ["ROC; dots are the thresholds as set", "Warning times at those thresholds"]
    figure = make_subplots(1, 2, subplot_titles=titles, horizontal_spacing=0.12)
    shortest = max(method["shortest_warning"] / 3, 1e-3)
    for place, (name, scores) in enumerate(evaluation["scores"].items()):
        style = {
            "line": {"color": colour(place), "width": 1.5 if place else 3.5},
            "legendgroup": name,
            "cliponaxis": False,
        }
        warnings = evaluation["warning_curve"][name]
        if roc := evaluation["roc"][name]:
            figure.add_scatter(
                x=roc["false_alarm_rate"],
                y=roc["warned_rate"],
                mode="lines",
                name=name,
                showlegend=False,
                row=1,
                col=1,
                **style,
            )
            warned = (scores["true"] + scores["early"]) / scores["disruptive"]
            figure.add_scatter(
                x=[scores["false_alarm_rate"]],
                y=[warned],
                mode="markers",
                marker_size=11,
                name=name,
                showlegend=False,
                row=1,
                col=1,
                **style,
            )
        times = np.maximum(
            [max([method["longest_warning"] * 2, *warnings["warning"]]), *warnings["warning"], 0], shortest
        )
        shares = [0, *warnings["share"], max(warnings["share"], default=0)]
        title = f"{name}: {scores['false']} of {scores['healthy']} false"
        figure.add_scatter(x=times, y=shares, mode="lines", line_shape="hv", name=title, row=1, col=2, **style)
    for limit in (method["shortest_warning"], method["longest_warning"]):
        figure.add_vline(
            max(limit, shortest), line={"color": GUIDE, "dash": "dot", "width": 1}, opacity=1, row=1, col=2
        )
    figure.update_xaxes(title_text="Healthy shots with an alarm", tickformat=".0%", range=[-0.02, 1.02], col=1)
    figure.update_xaxes(title_text="Warning time (s)", type="log", dtick=1, col=2)
    figure.update_yaxes(tickformat=".0%", range=[-0.02, 1.02])
    figure.update_yaxes(title_text="Disruptions warned of, however early", col=1)
    figure.update_yaxes(title_text="Disruptions with at least this warning", col=2)
    return styled(figure, 430).update_layout(legend={"orientation": "h", "y": -0.22})


def _shot_figure(
    model: Model, task: Disruption, dataset: Dataset, number: int, evaluation: dict[str, Any]
) -> go.Figure:
    shot, (readings, _) = read_labelled(model, dataset, number)
    time, output, of = shot["time"].to_numpy(), run_shot(model.pipeline, readings), evaluation["per_shot"][str(number)]
    rows = 2 if task.current else 1
    figure = make_subplots(rows, 1, shared_xaxes=True, vertical_spacing=0.06, row_heights=[2, 1][:rows])

    def add(values: Any, steps: Any, row: int, shade: str, width: float, **style: object) -> None:
        add_line(figure, time[steps], values[steps, 0], row, shade, width, **style)

    steps = steps_to_draw(output.value, MOST_TRACE_POINTS)
    add(_stretched(output.lower), steps, 1, BAND, 0, name="lowest", showlegend=False, hoverinfo="skip")
    add(
        _stretched(output.upper),
        steps,
        1,
        BAND,
        0,
        name="range of the committee",
        fill="tonexty",
        fillcolor=BAND,
        hoverinfo="skip",
    )
    add(
        _stretched(output.value),
        steps,
        1,
        PREDICTED,
        1.4,
        name="risk",
        customdata=output.value[steps, 0],
        hovertemplate="%{x:.3f} s: %{customdata:.4f}",
    )
    threshold = evaluation["method"]["rules"][evaluation["model"]]["threshold"]
    marks = [("threshold", time[[0, -1]], _stretched(np.array([threshold] * 2)), GUIDE, "dot")]
    for name, shade, dash in [("alarm", colour(1), "dash"), ("disruption", MEASURED, "solid")]:
        if (when := of[f"{name}_time"]) is not None:
            marks.append((name, np.array([when] * 2), np.array([-_REACH, _REACH]), shade, dash))
    for name, x, y, shade, dash in marks:
        add_line(figure, x, y, 1, shade, 1.4, line_dash=dash, name=name)
    ticks = {"tickvals": _stretched(np.array(_TICKS)), "ticktext": [f"{risk:g}" for risk in _TICKS]}
    figure.update_yaxes(title_text="Risk", range=[-_REACH, _REACH], row=1, **ticks)
    if task.current:
        current = readings[:, task.columns_of(task.current)]
        add(current, steps_to_draw(current, MOST_TRACE_POINTS), 2, MEASURED, 1.2, name="current", showlegend=False)
        figure.update_yaxes(title_text=label(task.current.name, task.current.unit), row=2)
    figure.update_xaxes(title_text="Time (s)", row=rows)
    return styled(figure, 160 + 140 * rows)


def _one_of_each_outcome(per_shot: dict[str, Any]) -> Iterator[tuple[int, str]]:
    for outcome, words in _OUTCOME_WORDS.items():
        shots = [shot for shot, of in per_shot.items() if of["outcome"] == outcome]
        shots.sort(key=lambda shot: per_shot[shot]["warning_time"] or per_shot[shot]["peak_risk"] or 0)
        if shots:
            yield int(shots[len(shots) // 2 if outcome == "true" else -1]), words


def pictures(model: Model, dataset: Dataset, evaluation: dict[str, Any]) -> Iterator[Picture]:
    task = model.card.task
    assert isinstance(task, Disruption)
    if evaluation["scores"][evaluation["model"]]["disruptive"]:
        note = "An alarm is true between the dotted lines."
        note += "" if evaluation["roc"][evaluation["model"]] else " An ROC needs healthy shots too."
        yield Picture(f"True against false alarms, {evaluation['data']}", _curves(evaluation), note)
    for number, words in _one_of_each_outcome(evaluation["per_shot"]):
        yield Picture(
            shot_caption(number, dataset.origin([number]), words),
            _shot_figure(model, task, dataset, number, evaluation),
        )
