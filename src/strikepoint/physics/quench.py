"""The time scale of a current quench."""

from strikepoint.physics.arrays import Values


def fastest_quench_time(cross_section: Values) -> Values:
    """The shortest quench of a conventional tokamak with this cross-section in m^2 (NF 47 S128).

    A quench time is the time from 80% to 20% of the current, divided by 0.6.
    """
    return 1.67e-3 * cross_section
