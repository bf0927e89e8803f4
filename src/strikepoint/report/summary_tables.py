"""What `inspect` found, as rows of plain text."""

from typing import Any

from strikepoint.report.tables import Table, counted


def summary_tables(summary: dict[str, Any]) -> list[Table]:
    return [shot_table(summary), signal_table(summary)]


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3g}"


def shot_table(summary: dict[str, Any]) -> Table:
    def ending(shot: dict[str, Any]) -> str:
        if not shot["disruption_source"]:
            return "unknown"
        return "none" if shot["disruption_time"] is None else f"{shot['disruption_time']:.3f}"

    rows = [
        [str(shot["shot"]), f"{shot['start']:.3f}", f"{shot['end']:.3f}", f"{shot['steps']:,}", ending(shot)]
        for shot in summary["shots"]
    ]
    return Table("Shots", ["Shot", "Start (s)", "End (s)", "Steps", "Disruption (s)"], rows)


def signal_table(summary: dict[str, Any]) -> Table:
    headings = [
        "Signal",
        "Unit",
        "Channels",
        "Lowest",
        "Highest",
        "Missing",
        "Held",
        "Longest gap (s)",
        "Absent",
    ]
    rows = [
        [
            signal["name"],
            signal["unit"],
            str(signal["channels"]),
            _number(signal["minimum"]),
            _number(signal["maximum"]),
            f"{signal['missing_share']:.1%}",
            f"{signal['held_share']:.0%}",
            f"{signal['longest_gap']:.4g}",
            counted(len(signal["absent_from"]), "shot") if signal["absent_from"] else "",
        ]
        for signal in summary["signals"]
    ]
    return Table("Signals", headings, rows, text_columns=2)
