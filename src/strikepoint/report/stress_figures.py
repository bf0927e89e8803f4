"""How errors grow with each fault."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from strikepoint.report.pictures import GUIDE, MEASURED, Figure, Picture, colour, label, styled
from strikepoint.report.stress_tables import IMPUTER_LABELS, MOST_RANKED, Result, by_model, cell_name, is_alarm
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
# One hue, and light enough throughout for dark numbers.
_PALE_TO_DEEP = ["#FFF8F0", "#FDC98F", "#E8772E"]
_TICKS = [step * 10.0**power for power in range(-6, 4) for step in (1, 2, 3, 5)]
_TICK_LABELS = [f"{tick:g}" for tick in _TICKS]


def _error_bars(values: list[float | None], intervals: list[tuple[float, float] | None]) -> dict[str, object]:
    reaches = [
        (max(0, value - interval[0]), max(0, interval[1] - value)) if value is not None and interval else (0, 0)
        for value, interval in zip(values, intervals, strict=True)
    ]
    below, above = zip(*reaches, strict=True)
    return {"array": above, "arrayminus": below, "thickness": 1, "width": 2}


def _curves(scores: list[Result], alarm: bool) -> list[tuple[list[Any], list[Any], str]]:
    """Values, their intervals and the line's dash: of the error, or of true and false alarms."""
    if not alarm:
        return [([of["nrmse"] for of in scores], [of["interval"] for of in scores], "solid")]
    return [
        ([of["alarms"][f"{kind}_alarm_rate"] for of in scores], [None] * len(scores), dash)
        for kind, dash in {"true": "solid", "false": "dot"}.items()
    ]


def _error_range(results: dict[str, Result], keys: tuple[str, ...], margin: float) -> list[float] | None:
    """One scale for all models and for the faults under `keys`, as logarithms."""
    cells = [(one, cell) for one in results.values() for key in keys for cell in one[key]]
    scores = [of for one, cell in cells for of in (one["clean"], *cell["imputers"].values())]
    errors = [of["nrmse"] for of in scores if of["nrmse"]]
    return [math.log10(min(errors)) - margin, math.log10(max(errors)) + margin] if errors else None


def _degradation(result: Result, error_range: list[float] | None) -> Figure | None:
    graded = {
        scenario: cells
        for scenario in _SEVERITIES
        if (cells := [cell for cell in result["cells"] if cell["scenario"] == scenario and cell["applies"]])
    }
    if not graded or not ((alarm := is_alarm(result)) or error_range):
        return None
    rows, spacing = math.ceil(len(graded) / _COLUMNS), {"vertical_spacing": 0.2, "horizontal_spacing": 0.03}
    figure = make_subplots(rows, _COLUMNS, subplot_titles=list(graded), shared_yaxes="all", **spacing)
    for panel, (scenario, cells) in enumerate(graded.items()):
        where = {"row": 1 + panel // _COLUMNS, "col": 1 + panel % _COLUMNS}
        severities = [0, *(cell["severity"] for cell in cells)]
        for place, (imputer, name) in enumerate(IMPUTER_LABELS.items()):
            for values, intervals, dash in _curves(
                [result["clean"], *(cell["imputers"][imputer] for cell in cells)], alarm
            ):
                # Ever thinner, so that lines that coincide all show.
                line = {"color": colour(place), "dash": dash, "width": 3.4 - 0.7 * place}
                legend = {"name": name, "legendgroup": name, "showlegend": not panel and dash == "solid"}
                bars = _error_bars(values, intervals)
                figure.add_scatter(
                    x=severities, y=values, error_y=bars, mode="lines+markers", line=line, **legend, **where
                )
        ticks = {"tickvals": severities, "tickformat": "d" if scenario == "ablation" else ".0%"}
        figure.update_xaxes(title_text=_SEVERITIES[scenario], **ticks, **where)
    if alarm:
        figure.update_yaxes(range=[-0.05, 1.05], tickformat=".0%")
    else:
        figure.update_yaxes(type="log", range=error_range, tickvals=_TICKS, ticktext=_TICK_LABELS)
    figure.update_yaxes(title_text="True and false alarms" if alarm else "NRMSE", col=1)
    return styled(figure.to_dict(), 60 + 270 * rows)


def _shade_and_text(scores: Result | None, alarm: bool) -> tuple[float, str]:
    if scores and alarm:
        counts = scores["alarms"]
        true_rate = 1 if counts["true_alarm_rate"] is None else counts["true_alarm_rate"]
        return 1 - true_rate + (counts["false_alarm_rate"] or 0), f"{counts['true']}, {counts['false']}"
    return (
        (math.log10(scores["nrmse"]), number(scores["nrmse"], ".2g")) if scores and scores["nrmse"] else (math.nan, "")
    )


def _grid(results: dict[str, Result], key: str) -> Figure:
    """Faults down, and across each model with each of the imputers that any of these faults takes."""
    first = next(iter(results.values()))
    alarm, applying = is_alarm(first), {place: cell for place, cell in enumerate(first[key]) if cell["applies"]}
    imputers = [name for name in IMPUTER_LABELS if any(name in cell["imputers"] for cell in applying.values())]
    columns = [(name, imputer) for name in results for imputer in imputers]
    rows = {"clean": [results[name]["clean"] for name, _ in columns]}
    for place, cell in applying.items():
        rows[label(cell_name(cell))] = [results[name][key][place]["imputers"].get(imputer) for name, imputer in columns]
    entries = [[_shade_and_text(scores, alarm) for scores in row] for row in rows.values()]
    bar = {"title": {"text": "NRMSE"}, "tickvals": np.log10(_TICKS), "ticktext": _TICK_LABELS}
    low, high = (0, 1) if alarm else _error_range(results, ("cells", "further"), margin=0) or (None, None)
    heatmap = go.Heatmap(
        z=[[shade for shade, _ in row] for row in entries],
        text=[[text for _, text in row] for row in entries],
        y=list(rows),
        x=[[label(name) for name, _ in columns], [imputer for _, imputer in columns]],
        texttemplate="%{text}",
        textfont={"size": 11 if len(columns) <= 12 else 9, "color": MEASURED},
        xgap=1,
        ygap=1,
        hoverongaps=False,
        hovertemplate="%{y}, %{x}: %{text}<extra></extra>",
        colorscale=_PALE_TO_DEEP,
        zmin=low,
        zmax=high,
        colorbar={"thickness": 14, **({"title": {"text": "Missed<br>+ false"}, "tickformat": ".0%"} if alarm else bar)},
    )
    figure = go.Figure(heatmap).update_yaxes(
        autorange="reversed", dtick=1, ticks="", ticklabelstandoff=6, showline=False
    )
    figure.update_xaxes(side="top", ticks="", showline=False, automargin=True)
    return styled(figure.to_dict(), max(280, 150 + 20 * len(rows)))


def _cost(scores: Result, result: Result) -> tuple[float | None, tuple[float, float] | None]:
    if not is_alarm(result):
        return scores["change"], scores["change_interval"]
    without, clean = scores["alarms"], result["clean"]["alarms"]
    return clean["true"] - without["true"] + without["false"] - clean["false"], None


def _ranking(results: dict[str, Result]) -> Figure:
    first, figure = next(iter(results.values())), go.Figure()
    signals = [of["signal"] for of in first["ranking"][:MOST_RANKED]]
    for place, (name, result) in enumerate(results.items()):
        by_signal = {of["signal"]: of for of in result["ranking"]}
        costs, intervals = map(list, zip(*(_cost(by_signal[signal], result) for signal in signals), strict=True))
        style = {"orientation": "h", "name": label(name), "marker_color": colour(place)}
        figure.add_bar(
            x=costs, y=list(map(label, signals)), error_x=_error_bars(costs, intervals) | {"color": GUIDE}, **style
        )
    if is_alarm(first):
        figure.update_xaxes(title_text="Further shots with a missed or false alarm, without the signal")
    else:
        figure.update_xaxes(title_text="Change in NRMSE without the signal", tickformat="+,.0%")
    figure.update_xaxes(zeroline=True, zerolinecolor=GUIDE)
    figure.update_yaxes(autorange="reversed", type="category", dtick=1)
    return styled(figure.to_dict(), 140 + len(signals) * (14 + 8 * len(results)))


def pictures(result: Result) -> Iterator[Picture]:
    results, data, bars = by_model(result), result["data"], "Bars are 95% intervals."
    note = "Columns are imputers: none (as it runs live), zero, the training mean and the last value."
    note += " A silent fault leaves no gap for an imputer to fill."
    if is_alarm(result):
        counts, bars = result["clean"]["alarms"], "Solid lines are true alarms, and dotted ones false alarms."
        note += f" Entries are true alarms of {counts['disruptive']} and false alarms of {counts['healthy']}."
    for key, caption in {"cells": "The study's scenarios by model", "further": "Further faults"}.items():
        if any(cell["applies"] for cell in result[key]):
            yield Picture(f"{caption}, {data}", _grid(results, key), note)
    for name, one in results.items():
        if figure := _degradation(one, _error_range(results, ("cells",), margin=0.15)):
            yield Picture(f"Degradation of {name}, {data}", figure, bars)
    if result["ranking"]:
        yield Picture(f"What losing a signal costs, {data}", _ranking(results), "Without an imputer.")
