"""The JSON file by which a model folder describes itself."""

from pathlib import Path

from strikepoint.conditioning.learned import Alarms, BandWidths, Scaling
from strikepoint.errors import InputError
from strikepoint.models.design import Design
from strikepoint.settings import Settings, read_versioned
from strikepoint.shots.splits import Split
from strikepoint.tasks.choosing import AnyTask

FORMAT_VERSION = 1
CARD = "model.json"
WEIGHTS = "weights.safetensors"
GRAPH = "step.onnx"


class TrainingRecord(Settings):
    release: str
    data: str
    """Whether the shots were simulated or real."""
    seed: int
    steps: int
    seconds: float
    cores_used: float = 1.0
    """Under one, it had to wait for a processor or a disk."""
    validation_mse: float
    """Standardised, of the weights that were kept. For a disruption, of the risk out of fold."""
    history: tuple[tuple[int, float], ...]
    """The validation loss by training step."""
    ridge_penalty: float | None
    fingerprints: dict[int, str]
    """Of each shot that was trained or validated on."""
    started_from: str = ""
    """For a model that was fine-tuned, the first one's folder and data."""
    inherited: tuple[str, ...] = ()
    """The `Dataset.signs` of the shots that the first one had seen."""

    @property
    def seen(self) -> set[str]:
        """The `Dataset.signs` of every shot behind these weights."""
        numbers = {f"{origin} {shot}" for origin in self.data.split(" and ") for shot in self.fingerprints}
        return {*self.fingerprints.values(), *numbers, *self.inherited}


class Card(Settings):
    format_version: int = FORMAT_VERSION
    design: Design
    training: TrainingRecord
    split: Split
    band: BandWidths
    alarms: Alarms | None = None
    task: AnyTask
    scaling: Scaling

    @classmethod
    def read(cls, folder: Path) -> "Card":
        if not (folder / CARD).is_file():
            cause = f"has no {CARD}, so it is not a model" if folder.exists() else "does not exist"
            raise InputError(f"{folder} {cause}. Make a model with `strikepoint train`.")
        return read_versioned(folder / CARD, cls, FORMAT_VERSION)

    def write(self, folder: Path) -> None:
        (folder / CARD).write_text(self.model_dump_json(indent=1), encoding="utf-8")
