"""How errors grow with each fault."""

import math
from collections.abc import Iterator

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from strikepoint.report.pictures import GUIDE, Picture, colour, label, styled
from strikepoint.report.stress_tables import IMPUTER_LABELS, MOST_RANKED, Result, by_model, cell_name
from strikepoint.report.tables import number

_SEVERITIES = {
    "dropout": "Share of values",
    "ablation": "Dead signals",
    "front gap": "Share of the window",
    "random gap": "Share of the window",
    "end gap": "Share of the window",
    "proximate": "Share of the window",
}
_COLUMNS = 3


def _error_bars(values: list[float | None], intervals: list[tuple[float, float] | None]) -> dict[str, object]:
    reaches = [
        (max(0, value - interval[0]), max(0, interval[1] - value)) if value is not None and interval else (0, 0)
        for value, interval in zip(values, intervals, strict=True)
    ]
    below, above = zip(*reaches, strict=True)
    return {"array": above, "arrayminus": below, "thickness": 1, "width": 2}


def _degradation(result: Result) -> go.Figure | None:
    graded = {
        scenario: cells
        for scenario in _SEVERITIES
        if (cells := [cell for cell in result["cells"] if cell["scenario"] == scenario and cell["applies"]])
    }
    if not graded or result["clean"]["nrmse"] is None:
        return None
    rows = math.ceil(len(graded) / _COLUMNS)
    figure = make_subplots(
        rows, _COLUMNS, subplot_titles=list(graded), shared_yaxes="all", vertical_spacing=0.2, horizontal_spacing=0.03
    )
    for panel, (scenario, cells) in enumerate(graded.items()):
        where = {"row": 1 + panel // _COLUMNS, "col": 1 + panel % _COLUMNS}
        severities = [0, *(cell["severity"] for cell in cells)]
        for place, (imputer, name) in enumerate(IMPUTER_LABELS.items()):
            scores = [result["clean"], *(cell["imputers"][imputer] for cell in cells)]
            errors = [of["nrmse"] for of in scores]
            figure.add_scatter(
                x=severities,
                y=errors,
                error_y=_error_bars(errors, [of["interval"] for of in scores]),
                name=name,
                mode="lines+markers",
                line={"color": colour(place), "dash": "dot" if imputer == "last" else "solid"},
                legendgroup=name,
                showlegend=not panel,
                **where,
            )
        ticks = {"tickvals": severities, "tickformat": "d" if scenario == "ablation" else ".0%"}
        figure.update_xaxes(title_text=_SEVERITIES[scenario], **ticks, **where)
    figure.update_yaxes(type="log", minorloglabels="complete", tickformat="~g")
    figure.update_yaxes(title_text="NRMSE", col=1)
    return styled(figure, 60 + 270 * rows)


def _grid(results: dict[str, Result], key: str) -> go.Figure:
    """Faults down, and across each model with each of the imputers that any of these faults takes."""
    cells = next(iter(results.values()))[key]
    imputers = [name for name in IMPUTER_LABELS if any(name in cell["imputers"] for cell in cells)]
    columns = [(name, imputer) for name in results for imputer in imputers]
    errors = np.array(
        [
            [of["clean"]["nrmse"], *(cell["imputers"].get(imputer, {}).get("nrmse") for cell in of[key])]
            for of, imputer in ((results[name], imputer) for name, imputer in columns)
        ],
        float,
    ).T
    names = ["clean", *(label(cell_name(cell)) + ("" if cell["applies"] else " (does not apply)") for cell in cells)]
    with np.errstate(divide="ignore"):
        logarithms = np.where(errors > 0, np.log10(errors), np.nan)
    ticks = [step * 10.0**power for power in range(-6, 4) for step in (1, 2, 5)]
    heatmap = go.Heatmap(
        z=logarithms,
        y=names,
        x=[[label(name) for name, _ in columns], [imputer for _, imputer in columns]],
        text=[[number(error, ".2g") if np.isfinite(error) else "" for error in row] for row in errors],
        texttemplate="%{text}",
        textfont={"size": 11 if len(columns) <= 12 else 9},
        xgap=1,
        ygap=1,
        hoverongaps=False,
        hovertemplate="%{y}, %{x}: %{text}<extra></extra>",
        colorscale="Cividis",
        colorbar={
            "title": {"text": "NRMSE"},
            "tickvals": np.log10(ticks),
            "ticktext": [f"{tick:g}" for tick in ticks],
            "thickness": 14,
        },
    )
    figure = go.Figure(heatmap).update_yaxes(autorange="reversed", dtick=1, ticks="", showline=False)
    figure.update_xaxes(side="top", ticks="", showline=False, automargin=True)
    return styled(figure, 110 + 20 * len(names))


def _ranking(results: dict[str, Result]) -> go.Figure:
    signals = [of["signal"] for of in next(iter(results.values()))["ranking"][:MOST_RANKED]]
    figure = go.Figure()
    for place, (name, result) in enumerate(results.items()):
        by_signal = {of["signal"]: of for of in result["ranking"]}
        changes, intervals = ([by_signal[signal][key] for signal in signals] for key in ("change", "change_interval"))
        bars = _error_bars(changes, intervals) | {"color": GUIDE}
        figure.add_bar(
            x=changes,
            y=list(map(label, signals)),
            orientation="h",
            name=label(name),
            marker_color=colour(place),
            error_x=bars,
        )
    figure.update_xaxes(title_text="Change in NRMSE without the signal", tickformat="+,.0%")
    figure.update_yaxes(autorange="reversed", type="category", dtick=1)
    return styled(figure, 110 + len(signals) * (14 + 8 * len(results)))


def pictures(result: Result) -> Iterator[Picture]:
    results, data = by_model(result), result["data"]
    note = "Columns are imputers: none (as it runs live), zero, the training mean and the last value."
    for key, caption in {"cells": "The study's scenarios by model", "further": "Further faults"}.items():
        if any(cell["applies"] for cell in result[key]):
            yield Picture(f"{caption}, {data}", _grid(results, key), note)
    for name, one in results.items():
        if figure := _degradation(one):
            yield Picture(f"Degradation of {name}, {data}", figure, "Bars are 95% intervals.")
    if result["ranking"]:
        yield Picture(f"What losing a signal costs, {data}", _ranking(results), "No imputer. Bars are 95% intervals.")
