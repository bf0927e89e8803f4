"""What `stress` found, as plain text."""

from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Any

from strikepoint.report.alarm_tables import describe_terms, true_and_false
from strikepoint.report.tables import Table, counted, duration, number, with_interval

IMPUTER_LABELS = {"none": "No imputer", "zero": "Zero-fill", "mean": "Mean-fill", "last": "Last value"}
MOST_RANKED = 20
_MOST_WITH_INTERVALS = 3
_ERRORS = {
    "reconstruct": "of {target} at each window's last step",
    "forecast": "of the mean of {target} over the horizon",
    "disruption": "of the risk against whether a disruption lies within the horizon",
}

Result = dict[str, Any]
_ERROR_COLUMNS: dict[str, Callable[[Result], str]] = {
    "NRMSE": lambda scores: number(scores["nrmse"]),
    "Change": lambda scores: with_interval(scores["change"], scores["change_interval"], "+,.0%"),
}
_ALARM_COLUMNS: dict[str, Callable[[Result], str]] = {
    "True, false alarms": lambda scores: true_and_false(scores["alarms"]),
    "AUC": lambda scores: with_interval(scores["alarms"]["auc"], scores["alarms"]["auc_interval"], ".3f"),
}


def is_alarm(result: Result) -> bool:
    """A fault that only lowers a risk lowers its NRMSE too, so a disruption model is shown by its alarms."""
    return bool(result["task"] == "disruption")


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


def _remarks(result: Result) -> Iterator[str]:
    method = result["method"]
    if method["quench_values"]:
        yield "Windows that reach a disruption's quench are scored apart."
    if result["clean"]["nrmse"] is None:
        yield "The NRMSE is undefined, as the truth does not vary over these windows: give more shots or --windows."
    if "alarms" in result["clean"]:
        own = result["task"] == "disruption"
        yield "Every decision has the fault." if own else "Alarms are the study's, which a ramp-down also sets off."
        yield describe_terms(method)
    if checked := [name for name, one in by_model(result).items() if one["method"]["rejects_faults"]]:
        yield f"Health checks turn implausible zeros back into gaps for {', '.join(checked)}."
    if not all(cell["applies"] for cell in result["cells"] + result["further"]):
        yield "A fault does not apply without its group (see `import --signals`), enough signals, or gaps to replay."


def describe(result: Result) -> str:
    method = result["method"]
    return (
        f"{', '.join(by_model(result))}: failing sensors on {counted(len(result['shots']), 'unseen shot')}. "
        f"The data are {result['data']}. Faults lie in up to {counted(method['windows'], 'window')} of "
        f"{duration(method['window'])} a shot. The NRMSE is that "
        f"{_ERRORS[result['task']].format(target=result['target'])}. {' '.join(_remarks(result))} "
        "Brackets after a score hold its 95% interval."
    )


def _alarm_summary(result: Result) -> dict[str, str]:
    rows = {"Clean: true, false alarms": true_and_false(result["clean"]["alarms"])}
    cells = [cell["imputers"] for cell in result["cells"] if cell["applies"]]
    for imputer, label in IMPUTER_LABELS.items() if cells and is_alarm(result) else ():
        means = {key: round(fmean(cell[imputer]["alarms"][key] for cell in cells), 1) for key in ("true", "false")}
        rows[f"Mean of the cells, {label.lower()}"] = true_and_false(result["clean"]["alarms"] | means)
    return rows


def _error_summary(result: Result, intervals: bool) -> dict[str, str]:
    clean, robustness = result["clean"], result["robustness"]
    scores = {"Clean NRMSE": (clean["nrmse"], clean["interval"])}
    if result["method"]["quench_values"]:
        scores["Clean NRMSE at a quench"] = clean["nrmse_quench"], None
    if cells := robustness["cells"]:
        for imputer, mean in robustness["faulted"].items():
            scores[f"NRMSE of {counted(cells, 'cell')}, {IMPUTER_LABELS[imputer].lower()}"] = tuple(mean.values())
        scores["Robustness Score"] = robustness["score"], robustness["score_interval"]
    return {label: with_interval(value, interval if intervals else None) for label, (value, interval) in scores.items()}


def summary_table(result: Result) -> Table:
    results, columns = by_model(result), []
    for one in results.values():
        errors = _error_summary(one, intervals=len(results) <= _MOST_WITH_INTERVALS)
        alarms = _alarm_summary(one) if "alarms" in one["clean"] else {}
        columns.append(alarms | errors if is_alarm(one) else errors | alarms)
    rows = [[label, *(column.get(label, "n/a") for column in columns)] for label in columns[0]]
    return Table("Summary. The Robustness Score is a ratio, which a worse clean model raises", ["", *results], rows)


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
    return f"{number(scores['nrmse'])} ({change:+z,.0%})"


def _ranking_table(name: str, result: Result) -> Table:
    ranking, columns = result["ranking"][:MOST_RANKED], _ALARM_COLUMNS if is_alarm(result) else _ERROR_COLUMNS
    some = f", the first {len(ranking)} of {len(result['ranking'])}" * (len(ranking) < len(result["ranking"]))
    rows = [[scores["signal"], *(entry(scores) for entry in columns.values())] for scores in ranking]
    return Table(f"{name}: signals by what their loss costs{some}", ["Signal", *columns], rows)


def _model_tables(name: str, result: Result) -> Iterator[Table]:
    errors, alarms = "NRMSE (change from clean)", "true alarms of disruptions, false alarms of healthy shots"
    entries: dict[str, Callable[[Result], str]] = {} if is_alarm(result) else {errors: _error}
    if "alarms" in result["clean"]:
        entries[alarms] = lambda scores: true_and_false(scores["alarms"])
    for what, entry in entries.items():
        for key, where in {"cells": "the study's cells", "further": "further faults"}.items():
            if result[key]:
                yield _cell_table(f"{name}, {where}: {what}", result[key], entry)
    if result["ranking"]:
        yield _ranking_table(name, result)


def _grid_table(results: dict[str, Result]) -> Table:
    def best(cell: Result) -> str:
        imputer = best_imputer(cell)
        return "n/a" if imputer is None else f"{number(cell['imputers'][imputer]['nrmse'])} {imputer}"

    cells = zip(*(one["cells"] + one["further"] for one in results.values()), strict=True)
    rows = [[cell_name(row[0]), *map(best, row)] for row in cells if row[0]["applies"]]
    return Table("NRMSE with each model's best imputer", ["Fault", *results], rows)


def tables(result: Result) -> list[Table]:
    results = by_model(result)
    grid = (
        [_grid_table(results)]
        if len(results) > 1 and not is_alarm(result) and (result["cells"] or result["further"])
        else []
    )
    return [summary_table(result), *grid, *(table for pair in results.items() for table in _model_tables(*pair))]
