"""The signals that --only chooses."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from strikepoint.sources.signal_file import SignalFile


class Choice:
    """Names, or patterns such as `equilibrium-*`, in any letter case. Without any, every signal is chosen."""

    def __init__(self, patterns: Iterable[str] | None, signals: SignalFile) -> None:
        self.patterns = (patterns,) if isinstance(patterns, str) else tuple(patterns or ())
        self.signals = signals
        self.matched: set[str] = set()

    def __call__(self, name: str) -> bool:
        """Whether a signal is chosen, under this name or the one that the signals file gives it."""
        names = {name.lower(), self.signals.new_name(name).lower()}
        # Brackets are part of many names, so only * and ? are special.
        fitting = {
            pattern
            for pattern in self.patterns
            if any(fnmatchcase(spelling, pattern.lower().replace("[", "[[]")) for spelling in names)
        }
        self.matched |= fitting
        return bool(fitting) or not self.patterns
