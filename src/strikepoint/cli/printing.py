"""Results as the terminal shows them."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from strikepoint.report.findings import findings as findings_of
from strikepoint.report.summary_tables import summary_tables
from strikepoint.report.tables import Table, counted, duration

if TYPE_CHECKING:
    from strikepoint.runtime.model import Model
    from strikepoint.shots.dataset import Dataset

_GAP = 2


def as_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=1, allow_nan=False))


def _show(table: Table) -> None:
    # Names such as "Ip [kA]" are text, not markup; and a pipe has no width to fold them to.
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000
    console.print(f"\n{table.title}", style="bold")
    for columns in _column_groups(table, console.width) if table.headings else ():
        drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for column, width in columns.items():
            if column < table.text_columns:
                drawn.add_column(table.headings[column], overflow="fold")
            else:
                narrow = console.is_terminal
                drawn.add_column(table.headings[column], justify="right", width=width if narrow else None)
        for row, cells in enumerate(table.rows):
            drawn.add_row(*(Text(cells[column], "bold" * ((row, column) in table.bold)) for column in columns))
        console.print(drawn)


def _column_groups(table: Table, room: int) -> list[dict[int, int]]:
    """Columns with their widths. A table that is too wide goes on below, so that no number is broken."""
    widths = [
        max(map(len, [*heading.split(), "", *(row[place] for row in table.rows)]))
        for place, heading in enumerate(table.headings)
    ]
    words = dict(enumerate(widths[: table.text_columns]))
    # Words may fold, so they never claim more than half of the room.
    room -= min(room // 2, sum(words.values()) + _GAP * len(words))
    groups, used = [dict(words)], 0
    for column, width in list(enumerate(widths))[table.text_columns :]:
        if used and used + width > room:
            groups, used = [*groups, dict(words)], 0
        groups[-1][column], used = width, used + width + _GAP
    return groups


def dataset_written(dataset: "Dataset") -> None:
    print(f"Wrote {counted(len(dataset), 'shot')} with {counted(len(dataset.signals), 'signal')} to {dataset.path}")


def predictions_written(shots: list[int], out: Path) -> None:
    print(f"Wrote predictions for {counted(len(shots), 'shot')} to {out}")


def dataset_summary(summary: dict[str, Any]) -> None:
    shots, signals = counted(len(summary["shots"]), "shot"), counted(len(summary["signals"]), "signal")
    print(f"{shots}, {summary['data']}, with {signals} at {summary['rate']:g} Hz")
    for table in summary_tables(summary):
        _show(table)


def model_written(model: "Model", out: Path) -> None:
    card, task, record = model.card, model.card.task, model.card.training
    steps = f"{counted(record.steps, 'step')} in " if record.steps else ""
    purpose, shots = f"for {task.target.name}", len(card.split.train)
    outcome = (
        f"Its standardised MSE on {counted(len(card.split.validation), 'validation shot')} is "
        f"{record.validation_mse:.3g}."
    )
    if task.kind == "forecast":
        purpose = f"to forecast {task.target.name} {duration(task.horizon)} ahead"
    if task.kind == "disruption" and card.alarms:
        purpose, shots = "to warn of disruptions", len(record.fingerprints)
        counts, healthy = card.alarms.out_of_fold, card.alarms.healthy_shots
        outcome = (
            f"Its alarm is set for {100 * task.false_alarm_rate:g}% false alarms. Out of fold it warns in time of "
            f"{counts.get('true', 0)} of the {shots - healthy} disruptions, and alarms in {counts.get('false', 0)} of "
            f"the {healthy} healthy shots that set it."
        )
    print(
        f"{'Fine-tuned' if record.started_from else 'Trained'} {card.design.name} {purpose} "
        f"from {counted(len(task.inputs), 'signal')} on {counted(shots, 'shot')}, {record.data}: "
        f"{steps}{record.seconds:.0f} s.\n{outcome} Wrote {out}"
    )


def scores(result: dict[str, Any]) -> None:
    findings(*findings_of(result))


def findings(description: str, tables: list[Table]) -> None:
    print(description)
    for table in tables:
        _show(table)
    print()


def next_commands(purpose: str, *commands: Sequence[str | Path]) -> None:
    print(f"{purpose}:")
    for command in commands:
        print(f"  strikepoint {shlex.join(map(str, command))}")
