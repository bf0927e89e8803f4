"""The summaries of `analyse` as tables: one shot in full, or many with a row each."""

from typing import Any

import numpy as np

from strikepoint.report.tables import Table, counted, number, with_interval, with_unit

Summary = dict[str, Any]

_LABELS = {
    "peak": "Peak",
    "peak_upper": "Peak, upper band",
    "peak_position": "Peak position",
    "strike_point": "Strike point",
    "integral_width": "Integral width",
    "decay_length": "Decay length",
    "lambda_q": "lambda_q, midplane",
    "spreading": "Spreading S",
    "height": "Height q0",
    "background": "Background",
    "line_power": "Power per toroidal length",
    "power": "Power",
    "line_energy": "Energy per toroidal length",
    "energy": "Energy",
    "peak_temperature": "Surface temperature",
    "peak_temperature_upper": "Surface temperature, upper band",
}
_LARGEST_ELMS = 5


def analysis_findings(summaries: dict[str, Summary]) -> tuple[str, list[Table]]:
    name, first = next(iter(summaries.items()))
    origins = " and ".join(dict.fromkeys(summary["data"] for summary in summaries.values()))
    if len(summaries) > 1:
        return f"{counted(len(summaries), 'shot')}. Data: {origins}", [_shots(summaries), *_left_out(summaries)]
    description, tables = f"{'Shot ' * ('shot' in first)}{name}, {first['target']}", [_profile(first)]
    if time := first.get("time"):
        description += f", {counted(time['steps'], 'step')} from {time['start']:g} to {time['end']:g} s"
        tables = [_extremes(first), *_good_fits(first), *_elms(first), *tables]
    return f"{description}. Data: {origins}", [*tables, *_left_out(summaries)]


def _label(summary: Summary, name: str) -> str:
    return with_unit(_LABELS[name], summary["units"].get(name, ""))


def _shown(summary: Summary, names: dict[str, Any]) -> list[str]:
    """A quantity per toroidal length stands in only for the whole that is not known."""
    return [
        name
        for name in _LABELS
        if name in names and not (name.startswith("line_") and name.removeprefix("line_") in summary["units"])
    ]


def _digits(name: str) -> str:
    """A position's origin is arbitrary, so its size says nothing about its precision."""
    return ".1f" if name in ("peak_position", "strike_point") else "#.3g"


def _extremes(summary: Summary) -> Table:
    highest, totals = summary["highest"], summary["totals"]
    rows = [
        [_label(summary, name), number(highest[name]["value"]), number(highest[name]["time"], ".4f")]
        for name in _shown(summary, highest)
    ]
    rows += [[_label(summary, name), number(totals[name]), ""] for name in _shown(summary, totals)]
    return Table("Highest values and totals", ["", "Value", "At (s)"], rows)


def _good_fits(summary: Summary) -> list[Table]:
    if (fits := summary.get("good_fits")) is None:
        return []
    rows = [
        [_label(summary, name), with_interval(spread["median"], (spread["low"], spread["high"]), _digits(name))]
        for name in _shown(summary, fits)
        for spread in [fits[name]]
    ]
    title = f"The Eich fit is good at {fits['steps']:,} of {counted(summary['time']['steps'], 'step')}"
    return [Table(title, ["", "Median (5-95%)"] if rows else [], rows)]


def _elms(summary: Summary) -> list[Table]:
    if (elms := summary.get("elms")) is None or not elms["count"]:
        return [] if elms is None else [Table("No ELMs were found", [], [])]
    title = counted(elms["count"], "ELM") + (f", typically at {elms['frequency']:.0f} Hz" if elms["frequency"] else "")
    columns = {_label(summary, "peak"): np.array(elms["elm_peak"])}
    sizes = elms["elm_peak"]
    for name in _shown(summary, summary["totals"]):
        heading, sizes = _label(summary, name).replace("(MJ", "(kJ"), 1000 * np.array(elms[f"elm_{name}"])
        columns[heading] = sizes
    rows = [
        [f"{elms['elm_time'][place]:.4f}", *(number(values[place]) for values in columns.values())]
        for place in np.sort(np.argsort(sizes)[-_LARGEST_ELMS:])
    ]
    rows.append(["Median", *(number(float(np.median(values))) for values in columns.values())])
    return [Table(title + "; the largest" * (elms["count"] > _LARGEST_ELMS), ["Time (s)", *columns], rows)]


def _profile(summary: Summary) -> Table:
    profile = summary["profile"]
    title = f"The profile {profile['taken']}"
    if "steps" in profile:
        title += f", a mean of {counted(profile['steps'], 'step')}"
    if "fit_good" in profile:
        verdict = "good" if profile["fit_good"] else "NOT good"
        title += f". Its Eich fit is {verdict} (R² {number(profile['r_squared'], '.3f')})"
    rows = [
        [
            _label(summary, name),
            number(profile[name], _digits(name)),
            number(profile[f"{name}_error"], "#.2g") if f"{name}_error" in profile else "",
        ]
        for name in _shown(summary, profile)
    ]
    return Table(title, ["", "Value", "Error"], rows)


def _shots(summaries: dict[str, Summary]) -> Table:
    cells = {name: _cells(summary) for name, summary in summaries.items()}
    headings = list(dict.fromkeys(heading for row in cells.values() for heading in row))
    rows = [[name, *(row.get(heading, "n/a") for heading in headings)] for name, row in cells.items()]
    return Table("Each shot's highest values, and the fit to its mean profile", ["Shot", *headings], rows)


def _cells(summary: Summary) -> dict[str, str]:
    profile = summary["profile"]
    values = profile | summary.get("totals", {})
    values |= {name: highest["value"] for name, highest in summary.get("highest", {}).items()}
    width = "lambda_q" if "lambda_q" in values else "decay_length"
    names = ("peak", "power", "energy", "peak_temperature", "strike_point", "integral_width", width)
    cells = {_label(summary, name): number(values[name], _digits(name)) for name in names if name in values}
    if "fit_good" in profile:
        cells["Good fit"] = "yes" if profile["fit_good"] else "no"
    return cells | ({"ELMs": f"{summary['elms']['count']:,}"} if "elms" in summary else {})


def _left_out(summaries: dict[str, Summary]) -> list[Table]:
    reasons = dict.fromkeys(reason for summary in summaries.values() for reason in summary["left_out"].items())
    return [Table("Left out", ["What", "Why"], [list(reason) for reason in reasons], text_columns=2)] if reasons else []
