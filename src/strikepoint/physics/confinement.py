"""Energy confinement times, the L-H threshold and the density limit. Ion masses are in amu."""

import math

from strikepoint.physics.arrays import Values


def ipb98_confinement_time(
    current: Values,
    toroidal_field: Values,
    density: Values,
    power: Values,
    major_radius: Values,
    minor_radius: Values,
    elongation: Values,
    ion_mass: float = 2.0,
) -> Values:
    """The H-mode scaling IPB98(y,2) (NF 39 2175). `power` must be above zero."""
    shape: Values = major_radius**1.97 * (minor_radius / major_radius) ** 0.58 * elongation**0.78
    plasma: Values = current**0.93 * toroidal_field**0.15 * density**0.41 * power**-0.69
    return 0.0562 * math.pow(ion_mass, 0.19) * shape * plasma


def iter89_confinement_time(
    current: Values,
    toroidal_field: Values,
    density: Values,
    power: Values,
    major_radius: Values,
    minor_radius: Values,
    elongation: Values,
    ion_mass: float = 2.0,
) -> Values:
    """The L-mode scaling ITER89-P (NF 30 1999). `power` must be above zero."""
    shape: Values = major_radius**1.2 * minor_radius**0.3 * elongation**0.5
    plasma: Values = current**0.85 * toroidal_field**0.2 * (density / 10) ** 0.1 * power**-0.5
    return 0.048 * math.sqrt(ion_mass) * shape * plasma


def threshold_power(density: Values, toroidal_field: Values, surface_area: Values, ion_mass: float = 2.0) -> Values:
    """The power that starts an H-mode (Martin et al., JPCS 123 012033), for a surface in m^2."""
    plasma: Values = (density / 10) ** 0.717 * toroidal_field**0.803 * surface_area**0.941
    return 0.0488 * 2 / ion_mass * plasma


def greenwald_density(current: Values, minor_radius: Values) -> Values:
    """The Greenwald limit on the line-averaged density."""
    return 10 * current / (math.pi * minor_radius**2)
