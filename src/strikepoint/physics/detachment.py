"""How near a divertor is to detachment, from fits to ASDEX Upgrade (Kallenbach et al., NF 55 053026)."""

from strikepoint.physics.arrays import Values

NEON_EFFICIENCY = 45.0


def divertor_pressure(separatrix_density: Values) -> Values:
    """The neutral pressure in Pa that goes with a density at the upstream separatrix."""
    return (separatrix_density / 2.65) ** (1 / 0.31)


def detachment_qualifier(
    separatrix_power: Values,
    major_radius: Values,
    pressure: Values,
    integral_width: Values,
    neon_concentration: Values = 0.0,
) -> Values:
    """Above 1 where the target is attached and below 1 where it is not. The width is the midplane's."""
    cooling = pressure * (1 + NEON_EFFICIENCY * neon_concentration)
    return 1.3 * (separatrix_power / major_radius) * (5 / integral_width) / cooling
