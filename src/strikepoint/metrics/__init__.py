"""Scores of predicted against measured values."""

from strikepoint.metrics.profiles import profile_scores

__all__ = ["profile_scores"]
