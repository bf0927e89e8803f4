"""The forms in which people save a table, as changes to its cells and then to its text."""

import csv
import io
import re


def is_number(cell):
    return re.fullmatch(r"-?[\d.]+(e-?\d+)?", cell) is not None


def each_cell(change):
    return lambda rows: [rows[0], *([change(cell) for cell in row] for row in rows[1:])]


def each_number(change):
    return each_cell(lambda cell: change(cell) if is_number(cell) else cell)


def each_name(change):
    return lambda rows: [list(map(change, rows[0])), *rows[1:]]


def padded(*cells):
    return lambda rows: [[*cells, *[""] * (len(rows[0]) - len(cells))], *rows]


def with_column(name, cell_of, first=False):
    def change(rows):
        added = [name, *map(cell_of, range(len(rows) - 1))]
        return [[cell, *row] if first else [*row, cell] for cell, row in zip(added, rows, strict=True)]

    return change


def recased(case):
    """Units keep their case, which tells mega from milli."""
    return each_name(lambda name: re.sub(r"^[^\[]+", lambda words: case(words[0]), name))


decimal_commas = each_number(lambda cell: cell.replace(".", ","))

CELLS = {
    "as is": list,
    "upper case": recased(str.upper),
    "title case": recased(str.title),
    "round brackets": each_name(lambda name: name.replace("[", "(").replace("]", ")")),
    "decimal commas": decimal_commas,
    "exponents": each_number(lambda cell: f"{float(cell):.6E}" if "." in cell else cell),
    "plus signs": each_number(lambda cell: cell if cell[0] == "-" else f"+{cell}"),
    "typeset minus": each_number(lambda cell: cell.replace("-", "\N{MINUS SIGN}")),
    "words for missing": each_cell(lambda cell: cell or "#N/A"),
    "reversed columns": lambda rows: [row[::-1] for row in rows],
    "text column": with_column("note", lambda row: ["ok", "see log, page 2"][row % 2], first=True),
    "row counter": with_column("", str, first=True),
    "trailing separators": with_column("", lambda row: ""),
    "padded title": padded("Exported from the archive"),
    "empty rows": lambda rows: [row for filled in rows for row in (filled, [""] * len(filled))],
    "repeated header": lambda rows: [*rows[:2], rows[0], *rows[2:]],
    "transposed": lambda rows: [list(column) for column in zip(*rows, strict=True)],
}

TEXTS = {
    "as is": str,
    "byte-order mark and windows line ends": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac line ends": lambda text: text.replace("\n", "\r"),
    "no final line break": lambda text: text.removesuffix("\n"),
    "titles": lambda text: f"Campaign 12; divertor group, 2024\n\n{text}",
    "separator hint": lambda text: "sep=,\n" + text,
    "comments": lambda text: "# made by hand\n% 1, 2, 3\n" + text.replace("\n", "\n# checked\n", 2),
    "footer": lambda text: f"{text}\nEnd of export\n(4 rows)\n",
}


def saved(rows, separator=",", quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(rows)
    return text.getvalue()


def aligned(rows):
    return "".join("".join(f"{cell or '-':>24}" for cell in row) + "\n" for row in rows)


WRITERS = {
    "commas": saved,
    "semicolons": lambda rows: saved(rows, ";"),
    "tabs": lambda rows: saved(rows, "\t"),
    "bars": lambda rows: saved(rows, "|"),
    "all quoted": lambda rows: saved(rows, quoting=csv.QUOTE_ALL),
    "spaces around": lambda rows: saved(rows, ";").replace(";", " ; "),
}


def forms_of(clean, leave_out=()):
    """Each change of the cells with each separator and with each change of the text, and a German spreadsheet."""
    rows = [line.split(",") for line in clean.splitlines()]
    forms = {"aligned with spaces": aligned(rows)}
    for name, change in CELLS.items():
        if name in leave_out:
            continue
        forms |= {f"{name}, {writer}": write(change(rows)) for writer, write in WRITERS.items()}
        forms |= {f"{name}, {kind}": edit(saved(change(rows))) for kind, edit in TEXTS.items() if edit is not str}
        german = saved(change(decimal_commas(rows)), ";")
        forms[f"{name}, german spreadsheet"] = "\ufeff" + TEXTS["titles"](german).replace("\n", "\r\n")
    first_names = {text: name for name, text in reversed(forms.items())}
    return {name: text for text, name in reversed(first_names.items())}
