"""Sizes and fields of a plasma with an elliptical cross-section."""

import math

from scipy.constants import mu_0

from strikepoint.physics.arrays import Values


def circumference(minor_radius: Values, elongation: Values) -> Values:
    """The poloidal circumference in m."""
    return 2 * math.pi * minor_radius * ((1 + elongation**2) / 2) ** 0.5


def surface_area(major_radius: Values, minor_radius: Values, elongation: Values) -> Values:
    """The plasma's surface in m^2."""
    return 2 * math.pi * major_radius * circumference(minor_radius, elongation)


def cross_section(minor_radius: Values, elongation: Values) -> Values:
    """The poloidal cross-section in m^2."""
    return math.pi * minor_radius**2 * elongation


def poloidal_field(current: Values, minor_radius: Values, elongation: Values) -> Values:
    """The poloidal field averaged round the boundary. Codes that leave out the elongation get more."""
    return mu_0 * 1e6 * current / circumference(minor_radius, elongation)
