"""A heat flux's errors in a physicist's terms, as plain text."""

from collections.abc import Iterator
from typing import Any

from strikepoint.report.tables import Table, number

_ERRORS = {
    "peak": "Peak error (MW/m²)",
    "strike_point": "Strike-point error (mm)",
    "width": "Width error (mm)",
    "power": "Power error (MW)",
    "temperature": "Temperature error (K)",
}
_HIGHEST = {
    "measured_peak": "Highest measured (MW/m²)",
    "predicted_peak": "Highest predicted (MW/m²)",
    "measured_temperature": "Hottest by the measured (°C)",
    "predicted_temperature": "Hottest by the predicted (°C)",
}
_WORST_SHOTS = 5


def describe(physics: dict[str, Any]) -> str:
    return "".join(f" Not scored: {what}, as {reason}." for what, reason in physics["left_out"].items())


def tables(physics: dict[str, Any]) -> Iterator[Table]:
    by_model, share = physics["scores"], f"{physics['missed_by']:.0%}"
    model = next(iter(by_model))
    errors = {key: heading for key, heading in _ERRORS.items() if key in by_model[model]}
    rows = [[name, *(number(scores[key]) for key in errors)] for name, scores in by_model.items()]
    yield Table("Mean absolute errors on the target", ["Model", *errors.values()], rows)

    rows = [
        [
            name,
            *(number(scores.get(key), ".1%") for key in ("under_predicted", "under_beyond_band")),
            number(scores["shortfall"]),
            number(scores["over_predicted"], ".1%"),
        ]
        for name, scores in by_model.items()
    ]
    yield Table(
        f"Peaks missed by over {share}, of the {physics['loaded_steps']:,} steps "
        f"above {physics['loaded_above']:.2g} MW/m²",
        ["Model", "Too low", "And beyond the band", "Their mean shortfall (MW/m²)", "Too high"],
        rows,
    )

    shots = {str(shot): physics["per_shot"][str(shot)] for shot in physics["worst_shots"][:_WORST_SHOTS]}
    columns = errors | {key: heading for key, heading in _HIGHEST.items() if key in next(iter(shots.values()))}
    rows = [[shot, *(number(scores[key]) for key in columns)] for shot, scores in shots.items()]
    yield Table(f"The worst shots of {model}, by their error in the peak", ["Shot", *columns.values()], rows)

    if moments := physics["worst_moments"]:
        rows = [
            [str(one["shot"]), f"{one['time']:.3f}", number(one["measured_peak"]), number(one["predicted_peak"])]
            for one in moments
        ]
        headings = ["Shot", "Time (s)", "Measured peak (MW/m²)", "Predicted peak (MW/m²)"]
        yield Table(f"The moments at which {model} falls furthest short", headings, rows)
