"""Questions asked of trained models."""
