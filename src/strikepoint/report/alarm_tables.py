"""An alarm's scores as plain text. A rate of true alarms never stands without that of false ones."""

from typing import Any

from strikepoint.report.tables import Table, counted, duration, number, pretty_unit, risk, with_interval

_SOURCES = {"events": "an events file", "current quench": "the current quench", "simulator": "the simulator"}


def true_and_false(scores: dict[str, Any]) -> str:
    return f"{scores['true']}/{scores['disruptive']}, {scores['false']}/{scores['healthy']}"


def describe_terms(method: dict[str, Any]) -> str:
    sources = (
        f"{_SOURCES.get(name, name)} ({counted(count, 'shot')})" for name, count in method["disruption_sources"].items()
    )
    return (
        f"An alarm is true from {duration(method['longest_warning'])} down to {duration(method['shortest_warning'])} "
        f"before a disruption. The endings come from {' and '.join(sources)}."
    )


def describe(evaluation: dict[str, Any]) -> str:
    name, method = evaluation["model"], evaluation["method"]
    scores, rule = evaluation["scores"][name], method["rules"][name]
    return (
        f"{name} on {counted(len(evaluation['shots']), 'unseen shot')}. Disruptions warned of in time: "
        f"{scores['true']} of {scores['disruptive']}. Healthy shots with a false alarm: "
        f"{scores['false']} of {scores['healthy']}. "
        f"The data are {evaluation['data']}. {describe_terms(method)} "
        f"The threshold of {risk(rule['threshold'])} and the dwell of {duration(rule['dwell'])} were set for "
        f"{100 * method['false_alarm_rate']:g}% false alarms on "
        f"{counted(method['healthy_shots_seen'], 'other healthy shot')}. "
        "Brackets hold 95% intervals."
    )


def outcome_table(title: str, first_heading: str, by_name: dict[str, dict[str, Any]]) -> Table:
    rows = [
        [
            name,
            true_and_false(scores),
            *(str(scores[outcome]) for outcome in ("late", "early", "missed")),
            with_interval(scores["true_alarm_rate"], scores["true_alarm_interval"], ".0%"),
            with_interval(scores["false_alarm_rate"], scores["false_alarm_interval"], ".0%"),
            with_interval(scores["auc"], scores["auc_interval"], ".2f"),
            duration(scores["median_warning"]),
        ]
        for name, scores in by_name.items()
    ]
    counts = ["True, false", "Late", "Early", "Missed"]
    return Table(title, [first_heading, *counts, "True rate", "False rate", "AUC", "Warning"], rows)


def tables(evaluation: dict[str, Any]) -> list[Table]:
    found = [
        outcome_table("First alarms, by shot, with the median warning of true ones", "Alarm", evaluation["scores"])
    ]
    if high := evaluation["high_current"]:
        level = f"{number(high['above'], '.3g')} {pretty_unit(high['unit'])}".strip()
        found.append(outcome_table(f"Among shots whose current passes {level}", "Alarm", high["scores"]))
    rows = [
        [
            shot,
            of["outcome"],
            *("" if of[key] is None else f"{of[key]:.3f}" for key in ("disruption_time", "alarm_time", "warning_time")),
            risk(of["peak_risk"]),
        ]
        for shot, of in evaluation["per_shot"].items()
    ]
    headings = ["Shot", "Outcome", "Disruption (s)", "Alarm (s)", "Warning (s)", "Peak risk up to the shortest warning"]
    return [*found, Table(f"{evaluation['model']}, by shot", headings, rows, text_columns=2)]
