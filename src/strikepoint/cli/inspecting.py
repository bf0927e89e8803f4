"""The command that shows what a dataset or a raw file holds."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import strikepoint
from strikepoint.cli import printing
from strikepoint.cli.options import AsJson, Only, SignalsFile, Sources, parse_names
from strikepoint.progress import stage


def inspect(
    sources: Sources,
    signals: SignalsFile = None,
    only: Only = None,
    draft: Annotated[Path | None, Option(metavar="YAML", help="Write the drafted signals file here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the shots and signals of a dataset, or what import would find in raw files, with a draft of --signals."""
    with stage("Inspecting"):
        result = strikepoint.inspect(sources, signals=signals, only=parse_names(only), draft=draft)
    if as_json:
        printing.as_json(result)
    elif "draft" not in result:
        _print_summary(result)
    else:
        from strikepoint.report.source_tables import source_findings

        printing.findings(*source_findings(result))
        if not draft:
            print(f"A draft of the signals file, which --draft signals.yaml writes:\n\n{result['draft']}", end="")
        else:
            chosen = ["--only", only] if only else []
            printing.next_commands(
                f"Wrote a draft to {draft}. Correct its guesses, and then",
                ["import", *sources, "--signals", draft, *chosen, "--out", "data"],
            )


def _print_summary(summary: dict[str, Any]) -> None:
    from strikepoint.report.summary_tables import summary_tables
    from strikepoint.report.tables import counted

    shots, signals = counted(len(summary["shots"]), "shot"), counted(len(summary["signals"]), "signal")
    printing.findings(f"{shots}, {summary['data']}, with {signals} at {summary['rate']:g} Hz", summary_tables(summary))
