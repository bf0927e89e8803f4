"""An evaluation as one HTML file that needs no network."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from plotly.offline import get_plotlyjs

from strikepoint.atomic import new_path
from strikepoint.report.figures import Comparison, shot_figure
from strikepoint.report.tables import counted, describe_scores, score_tables
from strikepoint.runtime.model import Model
from strikepoint.runtime.predictor import run_shot
from strikepoint.shots.dataset import Dataset, open_dataset
from strikepoint.studies.evaluation import read_labelled


def _shots_to_show(evaluation: dict[str, Any]) -> dict[int, str]:
    """The median, worst and best shot, so that the pictures are not a flattering choice."""
    errors = {int(shot): of[evaluation["model"]]["newest_step"]["mse"] for shot, of in evaluation["per_shot"].items()}
    ranked = sorted(errors, key=errors.__getitem__)
    if len(ranked) < 3:
        return dict.fromkeys(ranked, "")
    return {
        ranked[len(ranked) // 2]: "median error",
        ranked[-1]: "largest error",
        ranked[0]: "smallest error",
    }


def write_report(model: Model, dataset: str | Path | Dataset, evaluation: dict[str, Any], out: str | Path) -> None:
    """Write what `evaluate` returned for this model and dataset, with pictures, to the new file `out`."""
    dataset = open_dataset(dataset)
    pictures = []
    for number, rank in _shots_to_show(evaluation).items():
        shot, (readings, measured) = read_labelled(model, dataset, number)
        comparison = Comparison(shot["time"].to_numpy(), measured, run_shot(model.predictor, readings))
        figure = shot_figure(comparison, model.card.task.target)
        caption = ", ".join(filter(None, [f"Shot {number}", dataset.origin([number]), rank]))
        options = {"displaylogo": False, "responsive": True}
        pictures.append((caption, figure.to_html(options, include_plotlyjs=False, full_html=False)))
    template = Environment(loader=PackageLoader(__package__, "."), autoescape=True).get_template("evaluation.html")
    page = template.render(
        card=model.card,
        evaluation=evaluation,
        description=describe_scores(evaluation),
        tables=score_tables(evaluation),
        pictures=pictures,
        plotly=get_plotlyjs(),
        counted=counted,
    )
    with new_path(Path(out)) as path:
        path.write_text(page, encoding="utf-8")
