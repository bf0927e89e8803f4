"""`study`: one of the papers' tables, on any dataset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from strikepoint.comparisons.compare import carry_out, typed_rows
from strikepoint.comparisons.cost import measure_costs
from strikepoint.comparisons.papers import NETWORKS, STUDIES
from strikepoint.comparisons.plan import Options, Plan
from strikepoint.errors import InputError
from strikepoint.models.design import Design
from strikepoint.models.recipe import Recipe
from strikepoint.models.registry import DEFAULT_PRESET
from strikepoint.shots.dataset import Dataset, open_dataset
from strikepoint.shots.summary import summarise


def study(
    name: str, dataset: str | Path | Dataset, out: str | Path, *, models: Sequence[str] = (), **options: Unpack[Options]
) -> dict[str, Any]:
    """Run `main`, `components`, `spectral`, `perturbation`, `cost` or `robustness`, with `models` as further rows.

    The options are those of `compare`. Studies in one folder share their runs.
    """
    if name not in (*STUDIES, "cost"):
        raise InputError(f"there is no study '{name}'. Choose one of: {', '.join(STUDIES)}, cost.")
    kind = "forecast" if name == "robustness" else "reconstruct"
    if options.get("task") not in (None, kind):
        raise InputError(f"the study {name} has the task {kind}. Leave out --task, or use `compare`.")
    dataset, further = open_dataset(dataset), typed_rows(models)
    if name == "cost":
        return measure_costs(dataset, typed_rows([*dict.fromkeys([*NETWORKS, *dict(further)])]), Path(out), options)
    changes = {key: value for key, value in (options.get("settings") or {}).items() if key in Recipe.model_fields}
    title, rows, claims = STUDIES[name](
        Design.of("t1", options.get("preset") or DEFAULT_PRESET, changes, "reconstruct").recipe
    )
    more: dict[str, Any] = {"title": title}
    if name == "robustness":
        scenarios = options.get("scenarios")
        options |= {"task": kind, "average": True, "scenarios": ["study"] if scenarios is None else scenarios}
    plan = Plan(dataset, [*rows.items(), *(row for row in further if row[0] not in rows)], options)
    if len({plan.folder_name(entry) for entry in plan.entries if entry.label in rows}) < len(rows):
        raise InputError(f"--set makes two rows of the study {name} the same. Leave out the settings that it varies.")
    if name == "robustness":
        summary = summarise(dataset)
        more["gaps"] = {key: summary[key] for key in ("signals", "failing_together")}
    return carry_out(plan, Path(out), name, claims, more)
