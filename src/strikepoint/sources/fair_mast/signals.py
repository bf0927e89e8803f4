"""FAIR-MAST's signals under one set of names, whichever release of the archive they come from."""

import re
from collections.abc import Sequence

import xarray as xr

from strikepoint.errors import notices
from strikepoint.shots.lazy import renamed, unindexed
from strikepoint.sources.names import Wanted

_EQUILIBRIUM = (
    "q95 li beta_pol beta_tor beta_normal wmhd elongation triangularity_upper triangularity_lower minor_radius "
    "magnetic_axis_r magnetic_axis_z x_point_r x_point_z bvac_rmag"
)
# Each signal with its diagnostic group.
MACROSCOPIC = {
    "summary-ip": "plasma_current",
    "summary-power_nbi": "heating",
    "summary-power_radiated": "bolometer",
    "summary-line_average_n_e": "interferometer",
    "interferometer-n_e_line": "interferometer",
    "spectrometer_visible-filter_spectrometer_dalpha_voltage": "dalpha",
    "gas_injection-total_injected": "fuelling",
    "pulse_schedule-i_plasma": "schedule",
    "pulse_schedule-n_e_line": "schedule",
    "pf_active-coil_current": "active_coils",
    "pf_active-coil_ampere_turns": "active_coils",
    "pf_active-solenoid_current": "active_coils",
    **{f"equilibrium-{name}": "equilibrium" for name in _EQUILIBRIUM.split()},
}
MAGNETICS = {
    "magnetics-flux_loop_flux": "flux_loops",
    **{f"magnetics-b_field_pol_probe_{probe}_field": "pickup_coils" for probe in ("ccbv", "obr", "obv")},
}
LEVEL_1 = {
    "amc-plasma_current": "plasma_current",
    "anb-tot_sum_power": "heating",
    "abm-prad_pol": "bolometer",
    "ane-density": "interferometer",
    "aga-integ_gas": "fuelling",
}
_GROUPS = MACROSCOPIC | MAGNETICS | LEVEL_1
_ACTUATORS = ("heating", "fuelling", "schedule")

ALIASES = {
    "equilibrium-beta_tor_normal": "equilibrium-beta_normal",
    "equilibrium-whmd": "equilibrium-wmhd",
    "equilibrium-j_tor": "equilibrium-j_phi",
    "summary-plasma_current": "summary-ip",
    "summary-line_averaged_density": "summary-line_average_n_e",
    "summary-integrated_electron_density": "interferometer-n_e_line",
    "pulse_schedule-ref_plasma_current": "pulse_schedule-i_plasma",
    "pulse_schedule-ref_plasma_density": "pulse_schedule-n_e_line",
    "thomson_scattering-te": "thomson_scattering-t_e",
    "thomson_scattering-ne": "thomson_scattering-n_e",
    "thomson_scattering-pe": "thomson_scattering-p_e",
}
"""Names of other releases, and the one that is used instead."""
_FEED_CURRENT, _AMPERE_TURNS = "pf_active-coil_current", "pf_active-coil_ampere_turns"


def stored_names(name: str) -> list[str]:
    """What a store may call a signal."""
    return [name, *(old for old, new in (*ALIASES.items(), (_FEED_CURRENT, _AMPERE_TURNS)) if new == name)]


def is_stored_for(wanted: Wanted, stored: str) -> bool:
    return wanted(ALIASES.get(stored, stored)) or (stored == _FEED_CURRENT and wanted(_AMPERE_TURNS))


def harmonised(raw: xr.Dataset, wanted: Wanted) -> xr.Dataset:
    """The wanted signals under their one name, with short channel labels, groups and roles."""
    labels = {
        name: xr.Variable(name, _short_labels(variable.to_numpy().tolist()), variable.attrs)
        for name, variable in raw.coords.variables.items()
        if variable.dims == (name,) and variable.dtype.kind == "U"
    }
    names = {old: new for old, new in ALIASES.items() if old in raw.data_vars and new not in raw.data_vars}
    coils = raw.variables[_FEED_CURRENT].dims if _FEED_CURRENT in raw.data_vars else ()
    # The release that put the solenoid among these channels also multiplied them by their turns.
    if axis := next((axis for axis in coils if axis in labels and "SOL" in labels[axis].values), None):
        names |= {_FEED_CURRENT: _AMPERE_TURNS, str(axis): "pf_active-coil"}
        if wanted(_FEED_CURRENT) and not wanted(_AMPERE_TURNS):
            notices.warning("This release has %s multiplied by turns. Ask for %s.", _FEED_CURRENT, _AMPERE_TURNS)
    raw = renamed(unindexed(raw.data_vars.variables, {**raw.coords.variables, **labels}, raw.attrs), names)
    for name in _GROUPS.keys() & set(raw.data_vars):
        role = "actuator" if _GROUPS[name] in _ACTUATORS else "diagnostic"
        raw.variables[name].attrs |= {"group": _GROUPS[name], "role": role}
    return raw.drop_vars([name for name in raw.data_vars if not wanted(str(name))])


def _short_labels(labels: Sequence[str]) -> list[str]:
    """Without the words that all share, so that `AMB_CCBV01` of one release is `CCBV01` of another."""
    words = [re.split(r"(?<=[_/ #])", label.upper()) for label in labels]
    while len(words) > 1 and min(map(len, words)) > 1 and len({label[0] for label in words}) == 1:
        words = [label[1:] for label in words]
    short = ["".join(label).removesuffix(" CURRENT") for label in words]
    # The saddle coils M10 to M12 are M010 to M012 in earlier shots.
    return [re.sub(r"^M0(?=1\d$)", "M", label) for label in short]
