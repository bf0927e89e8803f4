"""The command that predicts whole shots."""

import strikepoint
from strikepoint.atomic import require_unused
from strikepoint.cli import printing
from strikepoint.cli.options import AsJson, ModelPath, Refresh, ShotFolder, SignalsFile, Sources
from strikepoint.progress import stage


def predict(
    model: ModelPath,
    sources: Sources,
    out: ShotFolder,
    signals: SignalsFile = None,
    refresh: Refresh = None,
    as_json: AsJson = False,
) -> None:
    """Predict whole shots causally, with a 90% band or an alarm, and a status at each step."""
    from strikepoint.report.tables import counted

    require_unused(out)
    with stage("Predicting"):
        shots = strikepoint.load(model, refresh=refresh).predict_files(sources, out, signals=signals)
    if as_json:
        printing.as_json({"shots": shots})
    else:
        print(f"Wrote predictions for {counted(len(shots), 'shot')} to {out}")
