"""Network architectures, one a file, and their registry."""

from strikepoint.models.registry import NAMES, build, register

__all__ = ["NAMES", "build", "register"]
