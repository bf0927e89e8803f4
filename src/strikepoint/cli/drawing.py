"""A table drawn to fit the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from strikepoint.report.tables import Table

_GAP = 2


def draw(table: Table) -> None:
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
