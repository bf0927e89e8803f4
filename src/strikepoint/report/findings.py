"""Any result of `evaluate` or `stress` as a paragraph and tables, for the terminal and the report alike."""

from typing import Any

from strikepoint.report import alarm_tables, forecast_tables, profile_tables, stress_tables
from strikepoint.report.tables import Table

_WRITERS = {
    "reconstruct": profile_tables,
    "forecast": forecast_tables,
    "disruption": alarm_tables,
    "stress": stress_tables,
}


def kind_of(result: dict[str, Any]) -> str:
    return "stress" if "robustness" in result else str(result["task"])


def findings(result: dict[str, Any]) -> tuple[str, list[Table]]:
    writer = _WRITERS[kind_of(result)]
    return writer.describe(result), writer.tables(result)
