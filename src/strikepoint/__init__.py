"""Virtual tokamak diagnostics that keep working when sensors fail."""
