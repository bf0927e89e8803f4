"""Forecasts beside what then happened."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from strikepoint.report.pictures import (
    BAND,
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
    telling_shots,
)
from strikepoint.report.tables import duration
from strikepoint.runtime.model import Model
from strikepoint.runtime.predictor import pieces_of_shot
from strikepoint.shots.dataset import Dataset
from strikepoint.studies.unseen import read_labelled
from strikepoint.tasks.forecast import Forecast, ahead

_FANS = 60
_POINTS_IN_FAN = 20


def _error_by_lead(evaluation: dict[str, Any]) -> go.Figure:
    figure = go.Figure()
    for place, (name, scores) in enumerate(evaluation["scores"].items()):
        line = {"color": colour(place)}
        figure.add_scatter(
            x=evaluation["method"]["leads"], y=scores["rmse_by_lead"], name=name, mode="lines", line=line
        )
    figure.update_xaxes(title_text="Time ahead (s)", rangemode="tozero")
    figure.update_yaxes(title_text=label("RMSE", evaluation["unit"]), type="log", dtick=1)
    return styled(figure, 380)


def _shot_figure(model: Model, task: Forecast, dataset: Dataset, number: int) -> go.Figure:
    shot, (readings, measured) = read_labelled(model, dataset, number)
    time, width = shot["time"].to_numpy(), task.target.width
    channel = int(np.nansum(np.abs(measured), axis=0).argmax())
    leads = np.array([task.horizon_steps]) if task.average else task.leads
    points = np.unique(np.linspace(0, len(leads) - 1, _POINTS_IN_FAN, dtype=int))
    # [value, lower or upper, time, points]
    pieces = [
        np.array(output.given[:3])[..., points * width + channel] for output in pieces_of_shot(model.pipeline, readings)
    ]
    forecasts, measured = np.concatenate(pieces, axis=1), measured[:, [channel]]
    truth = task.mean_ahead(measured) if task.average else ahead(measured, np.arange(len(time)), leads[-1:])[:, 0]
    where = "of the mean" if task.average else f"{duration(task.horizon)} ahead"
    name = label(task.target.channels[channel], task.target.unit)
    figure = make_subplots(
        2,
        1,
        shared_xaxes=True,
        vertical_spacing=0.1,
        subplot_titles=["Measured and forecast", f"Error {where}, at the time of the forecast"],
    )

    add = partial(add_line, figure)
    drawn = steps_to_draw(measured, MOST_TRACE_POINTS)
    add(time[drawn], measured[drawn, 0], 1, MEASURED, name="measured")
    starts = np.arange(0, len(time), max(task.horizon_steps // 2, len(time) // _FANS, 1))
    when = time[starts, None] + (np.array([0, task.horizon]) if task.average else leads[points] / task.rate)
    value, lower, upper = np.broadcast_to(forecasts[:, starts], (3, *when.shape))
    breaks = np.full((len(starts), 1), np.nan)
    outline = np.hstack([when, when[:, ::-1], breaks]).ravel(), np.hstack([lower, upper[:, ::-1], breaks]).ravel()
    add(*outline, 1, BAND, 0, fill="toself", fillcolor=BAND, name="90% band", legendgroup="band")
    add(np.hstack([when, breaks]).ravel(), np.hstack([value, breaks]).ravel(), 1, PREDICTED, 2, name="forecasts")
    errors = forecasts[0, :, -1:] - truth
    drawn = steps_to_draw(errors, MOST_TRACE_POINTS)
    reach = (forecasts[2] - forecasts[0])[drawn, -1]
    add(time[drawn], -reach, 2, BAND, 0, showlegend=False, legendgroup="band", name="90% band")
    add(
        time[drawn],
        reach,
        2,
        BAND,
        0,
        fill="tonexty",
        fillcolor=BAND,
        showlegend=False,
        legendgroup="band",
        name="90% band",
    )
    add(time[drawn], errors[drawn, 0], 2, MEASURED, 0.8, showlegend=False, name="error")
    # A quench would otherwise flatten all else.
    limit = 1.5 * max(np.nanquantile(np.abs(errors), 0.98), np.quantile(reach, 0.9))
    low, high = np.nanmin(measured), np.nanmax(measured)
    figure.update_yaxes(title_text=name, range=[low - 0.2 * (high - low), high + 0.2 * (high - low)], row=1)
    figure.update_yaxes(title_text=label("error", task.target.unit), range=[-limit, limit], row=2)
    figure.update_xaxes(title_text="Time (s)", row=2)
    return styled(figure, 540)


def pictures(model: Model, dataset: Dataset, evaluation: dict[str, Any]) -> Iterator[Picture]:
    task = model.card.task
    assert isinstance(task, Forecast)
    if len(evaluation["method"]["leads"]) > 1:
        yield Picture(f"Error by time ahead, {evaluation['data']}", _error_by_lead(evaluation))
    errors = {int(shot): of[evaluation["model"]]["rmse_at_horizon"] for shot, of in evaluation["per_shot"].items()}
    for number, rank in telling_shots(errors).items():
        note = "Each short line is one forecast. Drag to zoom; a double click shows what is off the scale."
        yield Picture(
            shot_caption(number, dataset.origin([number]), rank), _shot_figure(model, task, dataset, number), note
        )
