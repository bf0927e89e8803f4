"""Results as rows of plain text, for the terminal and the report alike."""

from typing import Any, NamedTuple

_SCORE_HEADINGS = {"mse": "MSE", "mae": "MAE", "ssim": "SSIM", "lsd": "LSD", "lsd_hf": "LSD-HF"}


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """So many leading columns hold words; the rest hold numbers."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def pretty_unit(unit: str) -> str:
    for power, raised in {"2": "²", "3": "³"}.items():
        unit = unit.replace(f" ** {power}", raised).replace(f"**{power}", raised).replace(f"^{power}", raised)
    return unit


def with_unit(label: str, unit: str) -> str:
    return f"{label} ({pretty_unit(unit)})" if unit else label


def _number(value: float | None, style: str = "#.3g") -> str:
    return "n/a" if value is None else format(value, style).rstrip(".")


def describe_scores(evaluation: dict[str, Any]) -> str:
    band = evaluation["band"]
    where_high = ""
    if band["coverage_where_high"] is not None:
        level = f"{band['high_above']:.3g} {pretty_unit(evaluation['unit'])}".strip()
        where_high = f", and {band['coverage_where_high']:.1%} of those predicted above {level}"
    return (
        f"{evaluation['model']} reconstructs {evaluation['target']} on "
        f"{counted(len(evaluation['shots']), 'unseen shot')}. The data are {evaluation['data']}. "
        f"Its 90% band holds {band['coverage']:.1%} of the measured values{where_high}. "
        "Scores without a unit are on the standardised target."
    )


def score_tables(evaluation: dict[str, Any]) -> list[Table]:
    method, unit = evaluation["method"], evaluation["unit"] or "unscaled"
    columns = _SCORE_HEADINGS | {
        "rmse_in_unit": with_unit("RMSE", unit),
        "mae_in_unit": with_unit("MAE", unit),
    }
    stride = method["newest_step_stride"]
    titles = {
        "newest_step": "Newest step only, as it would run live" + (f" (every {stride} steps)" * (stride > 1)),
        "whole_window": f"Whole windows of {method['window']} steps, as in the paper",
    }
    tables = [
        Table(
            title,
            ["Model", *columns.values()],
            [[name, *(_number(views[view][key]) for key in columns)] for name, views in evaluation["scores"].items()],
        )
        for view, title in titles.items()
    ]
    model, *floors = evaluation["scores"]
    by_shot = [
        [
            shot,
            *(_number(scores[model]["newest_step"][key]) for key in list(columns)[:-1]),
            *(_number(scores[floor]["newest_step"]["mse"]) for floor in floors),
        ]
        for shot, scores in evaluation["per_shot"].items()
    ]
    headings = ["Shot", *list(columns.values())[:-1], *(f"{floor} MSE" for floor in floors)]
    return [*tables, Table(f"Newest step of {model}, by shot", headings, by_shot)]
