"""Other people's formats in, aligned shots out."""

from strikepoint.sources.importing import import_shots, read_shots

__all__ = ["import_shots", "read_shots"]
