"""Other people's formats in, aligned shots out."""

from strikepoint.sources.importing import import_shots, read_shots
from strikepoint.sources.one_shot import as_shot

__all__ = ["as_shot", "import_shots", "read_shots"]
