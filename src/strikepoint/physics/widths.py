"""Scalings of the heat-flux widths, in mm at the outer midplane, for attached H-modes between ELMs."""

from strikepoint.physics.arrays import Values


def decay_length_14(poloidal_field: Values) -> Values:
    """lambda_q from regression 14 of Eich et al., NF 53 093031."""
    return 0.63 * poloidal_field**-1.19


def decay_length_15(
    poloidal_field: Values, separatrix_power: Values, major_radius: Values, minor_radius: Values
) -> Values:
    """lambda_q from regression 15 of the same paper, whose aspect-ratio term suits spherical tokamaks."""
    shape: Values = major_radius**0.04 * (minor_radius / major_radius) ** 0.42
    plasma: Values = separatrix_power**-0.02 * poloidal_field**-0.92
    return 1.35 * shape * plasma


def spreading(current: Values, toroidal_field: Values, minor_radius: Values, greenwald_fraction: Values) -> Values:
    """S, the diffusion into the private region (Makowski et al., PoP 19 056122)."""
    plasma: Values = current**-1.31 * toroidal_field**-0.29 * greenwald_fraction**1.03
    return 3.01 * minor_radius**-0.33 * plasma
