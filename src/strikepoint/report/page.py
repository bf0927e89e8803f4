"""A result as one HTML file that needs no network."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from plotly.offline import get_plotlyjs

from strikepoint.atomic import new_path
from strikepoint.report import alarm_figures, forecast_figures, profile_figures, stress_figures
from strikepoint.report.findings import findings, kind_of
from strikepoint.report.tables import counted
from strikepoint.runtime.model import Model, open_model
from strikepoint.shots.dataset import Dataset, open_dataset

_TITLES = {
    "reconstruct": "{target}: predicted against measured",
    "forecast": "{target}: forecast against measured",
    "disruption": "Disruption alarms",
    "stress": "Failing sensors: {target}",
}
_SHOT_PICTURES = {"reconstruct": profile_figures, "forecast": forecast_figures, "disruption": alarm_figures}


def render(template: str, **parts: Any) -> str:
    """`frame.html` takes a title, a description, tables and pictures, and `page.html` adds a model's provenance."""
    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True)
    return pages.get_template(template).render(plotly=get_plotlyjs, counted=counted, **parts)


def write_report(
    model: str | Path | Model, dataset: str | Path | Dataset, result: dict[str, Any], out: str | Path
) -> None:
    """Write what `evaluate` or `stress` returned for this model and dataset, with pictures, to the new file `out`."""
    model, dataset, kind = open_model(model), open_dataset(dataset), kind_of(result)
    pictures = (
        stress_figures.pictures(result) if kind == "stress" else _SHOT_PICTURES[kind].pictures(model, dataset, result)
    )
    description, tables = findings(result)
    page = render(
        "page.html",
        title=_TITLES[kind].format(target=result["target"]),
        kind=kind,
        card=model.card,
        result=result,
        description=description,
        tables=tables,
        pictures=list(pictures),
    )
    with new_path(Path(out)) as path:
        path.write_text(page, encoding="utf-8")
