"""The tile's surface temperature under a heat flux."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import xarray as xr

from strikepoint.divertor.device import Device, Tile, open_device
from strikepoint.divertor.profile import FLUX_UNIT, factor_to
from strikepoint.divertor.series import Series
from strikepoint.errors import InputError
from strikepoint.physics.conduction import Cooling, Slab, temperature_under
from strikepoint.physics.integrals import steps_and_gaps
from strikepoint.physics.materials import MATERIALS, Material
from strikepoint.progress import stage

TEMPERATURE_UNIT = "degC"
# In W/m^2: far beyond any disruption, and about what W/m^2 gives when it is taken for MW/m^2.
_LARGEST_FLUX = 1e12


def tile_of(device: str | Path | Device | None) -> Tile:
    if (tile := open_device(device).tile) is None:
        raise InputError("the tile is not described. Give a device file whose `tile` has a material and a thickness.")
    return tile


def start_of(tile: Tile) -> float:
    if tile.first_temperature is None:
        raise InputError("the tile's temperature before the shot is unknown. Add start_temperature to the device file.")
    return tile.first_temperature


@lru_cache(maxsize=8)
def slab_of(tile: Tile) -> Slab:
    given = tile.material
    material = MATERIALS[given] if isinstance(given, str) else Material.constant(**given.model_dump())
    cooling = None
    if tile.cooling is not None and tile.coolant_temperature is not None:
        cooling = Cooling(tile.cooling, tile.coolant_temperature)
    return Slab(material, tile.thickness / 1000, cooling, tile.surface_layer)


def watts_in(unit: str, name: object) -> float:
    """How many W/m^2 the unit of a heat flux is."""
    if (factor := factor_to(unit, FLUX_UNIT)) is None:
        cause = f"is in '{unit}'" if unit else "states no unit"
        raise InputError(f"'{name}' {cause}, and a temperature needs a heat flux in a unit such as {FLUX_UNIT}.")
    return 1e6 * factor


@stage("Conducting heat")
def surface_temperature(heat_flux: xr.DataArray, device: str | Path | Device | None) -> xr.DataArray:
    """In degC at each time and place of `heat_flux`, whose samples are means over the step that ends at their time.

    A gap is bridged with the recent mean flux. A place has no temperature before its first sample or after its last.
    """
    tile, series = tile_of(device), Series(heat_flux, "heat_flux")
    start, flux = start_of(tile), series.values * watts_in(series.unit, series.name)
    if (np.abs(flux) > _LARGEST_FLUX).any():
        raise InputError(
            f"'{series.name}' reaches {np.nanmax(np.abs(flux)) / 1e6:.3g} {FLUX_UNIT}, which no tile meets. "
            f"Check that its unit is '{series.unit}'."
        )
    steps, absent = steps_and_gaps(series.seconds)
    if (gaps := np.flatnonzero(absent)).size:
        flux, steps = np.insert(flux, gaps, np.nan, axis=0), np.insert(steps, gaps, absent[gaps])
    temperature = temperature_under(slab_of(tile), flux, steps, start)
    if gaps.size:
        temperature = np.delete(temperature, gaps + np.arange(len(gaps)), axis=0)
    return series.labelled(temperature, "surface_temperature", TEMPERATURE_UNIT)
