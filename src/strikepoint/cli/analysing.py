"""The command that turns heat flux into physics."""

import strikepoint
from strikepoint.atomic import require_unused
from strikepoint.cli import printing
from strikepoint.cli.options import AsJson, DeviceFile, HeatFlux, ShotFolder, SignalsFile, Sources
from strikepoint.progress import stage


def analyse(
    sources: Sources,
    out: ShotFolder,
    target: HeatFlux = "heat_flux",
    device: DeviceFile = None,
    signals: SignalsFile = None,
    as_json: AsJson = False,
) -> None:
    """Find the peak, strike point, widths, power, ELMs and temperature of a measured or predicted heat flux."""
    require_unused(out)
    with stage("Analysing"):
        from strikepoint.report.analysis_tables import analysis_findings

        summaries = strikepoint.analyse_files(sources, out, target=target, device=device, signals=signals)
    if as_json:
        printing.as_json(summaries)
    else:
        printing.findings(*analysis_findings(summaries))
        print(f"Wrote the analysis to {out}")
