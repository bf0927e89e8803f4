"""Sensor faults, as plain functions on arrays."""
