"""What `stress` found, as plain text."""

from collections.abc import Callable
from typing import Any

from strikepoint.report.alarm_tables import describe_terms, true_and_false
from strikepoint.report.tables import Table, counted, duration, number, with_interval

IMPUTER_LABELS = {"none": "No imputer", "zero": "Zero-fill", "mean": "Mean-fill", "last": "Last value"}
MOST_RANKED = 20
_ERRORS = {
    "reconstruct": "of {target} at each window's last step",
    "forecast": "of the mean of {target} over the horizon",
    "disruption": "of the risk against whether a disruption lies within the horizon",
}

Result = dict[str, Any]


def by_model(result: Result) -> dict[str, Result]:
    """The result and those beside it, by the model's name; by its folder too where two share one."""
    results = [result, *result.get("beside", [])]
    names = [one["model"] for one in results]
    if len(set(names)) < len(names):
        names = [f"{place}. {one['model']} ({one['folder']})" for place, one in enumerate(results, start=1)]
    return dict(zip(names, results, strict=True))


def cell_name(cell: Result) -> str:
    return f"{cell['scenario']}: {cell['case']}"


def best_imputer(cell: Result) -> str | None:
    errors = {name: scores["nrmse"] for name, scores in cell["imputers"].items() if scores["nrmse"] is not None}
    return min(errors, key=errors.__getitem__, default=None)


def describe(result: Result) -> str:
    method, alarms = result["method"], ""
    if "alarms" in result["clean"]:
        whose = "the model's own" if result["task"] == "disruption" else "the study's current-drop alarm"
        alarms = f" Alarms are {whose}, with the fault in every decision. {describe_terms(method)}"
    apart = " Windows that reach a disruption's quench are scored apart." if method["quench_values"] else ""
    if not all(cell["applies"] for cell in result["cells"] + result["further"]):
        apart += " A fault does not apply if these shots lack its group, its number of signals, or gaps to replay."
    return (
        f"{' and '.join(by_model(result))} with failing sensors, on {counted(len(result['shots']), 'unseen shot')}. "
        f"The data are {result['data']}. Faults lie in up to {counted(method['windows'], 'window')} of "
        f"{duration(method['window'])} a shot. The error is the NRMSE "
        f"{_ERRORS[result['task']].format(target=result['target'])}.{apart}{alarms} Brackets hold 95% intervals."
    )


def summary_table(result: Result) -> Table:
    results, quench = by_model(result), result["method"]["quench_values"] > 0
    rows = {"Clean": [with_interval(one["clean"]["nrmse"], one["clean"]["interval"]) for one in results.values()]}
    if quench:
        rows["Clean, at a quench"] = [number(one["clean"]["nrmse_quench"]) for one in results.values()]
    summaries = [one["robustness"] for one in results.values()]
    if cells := result["robustness"]["cells"]:
        for imputer, label in IMPUTER_LABELS.items():
            means = [one["faulted"][imputer] for one in summaries]
            rows[f"Mean of {counted(cells, 'cell')}, {label.lower()}"] = [
                with_interval(mean["nrmse"], mean["interval"]) for mean in means
            ]
        rows["Robustness Score (a worse clean model scores higher)"] = [
            with_interval(one["score"], one["score_interval"], ".3f") for one in summaries
        ]
    if "alarms" in result["clean"]:
        rows["Clean alarms: true, false"] = [true_and_false(one["clean"]["alarms"]) for one in results.values()]
    return Table("NRMSE", ["", *results], [[label, *row] for label, row in rows.items()])


def _cell_table(title: str, cells: list[Result], entry: Callable[[Result], str]) -> Table:
    rows = []
    for cell in cells:
        entries = [entry(cell["imputers"][name]) if name in cell["imputers"] else "" for name in IMPUTER_LABELS]
        if cell["applies"]:
            rows.append([cell_name(cell), number(cell["removed_share"], ".0%").replace("n/a", ""), *entries])
        else:
            rows.append([cell_name(cell), "", "does not apply", *entries[1:]])
    return Table(title, ["Fault", "Removed", *IMPUTER_LABELS.values()], rows)


def _error(scores: Result) -> str:
    if (change := scores["change"]) is None:
        return number(scores["nrmse"])
    return f"{number(scores['nrmse'])} ({f'{change:+.0%}' if change < 9 else f'{1 + change:.0f} times'})"


def _model_tables(name: str, result: Result) -> list[Table]:
    found = []
    for key, what in {"cells": "the study's cells", "further": "further faults, outside its score"}.items():
        if result[key]:
            found.append(_cell_table(f"{name}: NRMSE (change from clean) in {what}", result[key], _error))
    if "alarms" in result["clean"] and (cells := [c for c in result["cells"] + result["further"] if c["applies"]]):
        title = f"{name}: true alarms of disruptions, false alarms of healthy shots"
        found.append(_cell_table(title, cells, lambda scores: true_and_false(scores["alarms"])))
    if ranking := result["ranking"][:MOST_RANKED]:
        alarms = "alarms" in result["clean"]
        rows = [
            [of["signal"], number(of["nrmse"]), with_interval(of["change"], of["change_interval"], "+,.0%")]
            + ([true_and_false(of["alarms"])] if alarms else [])
            for of in ranking
        ]
        title = f"{name}: the {len(ranking)} of {counted(len(result['ranking']), 'signal')} whose loss costs most"
        found.append(Table(title, ["Signal", "NRMSE", "Change", *["Alarms: true, false"] * alarms], rows))
    return found


def _grid_table(results: dict[str, Result]) -> Table:
    def best(cell: Result) -> str:
        imputer = best_imputer(cell)
        return "n/a" if imputer is None else f"{number(cell['imputers'][imputer]['nrmse'])} {imputer}"

    cells = zip(*(one["cells"] + one["further"] for one in results.values()), strict=True)
    rows = [[cell_name(row[0]), *map(best, row)] for row in cells if row[0]["applies"]]
    return Table("NRMSE with each model's best imputer", ["Fault", *results], rows)


def tables(result: Result) -> list[Table]:
    results = by_model(result)
    grid = [_grid_table(results)] if len(results) > 1 and (result["cells"] or result["further"]) else []
    return [summary_table(result), *grid, *(table for pair in results.items() for table in _model_tables(*pair))]
