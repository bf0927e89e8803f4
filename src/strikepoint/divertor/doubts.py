"""Results that a slip in the input explains better than the plasma does. Each doubt names the likely slip."""

from collections.abc import Iterable, Iterator

import numpy as np
import xarray as xr

from strikepoint.divertor.device import Device, Tile
from strikepoint.divertor.profile import FLUX_UNIT
from strikepoint.errors import notices
from strikepoint.physics.arrays import Array
from strikepoint.shots.clocks import Clock

_HIGHEST_FLUX = 5000  # MW/m^2
_HOTTEST = 4000  # degC
_LOWEST_SURFACE_LAYER = 1000  # W/m^2/K
_LONGEST_WITHOUT_UNIT = 20  # s
_DIP_OF_PEAK, _DIP_OF_JITTER = 0.1, 15


def voice(doubts: Iterable[str], source: object) -> None:
    for doubt in doubts:
        notices.warning("%s: %s", source, doubt)


def analysis_doubts(analysis: xr.Dataset, device: Device, clock: Clock | None) -> Iterator[str]:
    yield from _clock_doubts(clock)
    if "radius" in analysis and device.target_radius and device.radius_slope:
        positions, radii = analysis["position"] / 1000, analysis["radius"]
        if positions.min() > device.target_radius / 4 and positions.max() > 0.8 * device.target_radius:
            yield (
                f"its positions, {positions.min():.3g} to {positions.max():.3g} m, look like major radii already, but "
                f"the device puts them at {radii.min():.3g} to {radii.max():.3g} m, which scales the power. "
                "If they are radii, give target_radius: 0 and radius_slope: 1."
            )
    peak = analysis["peak" if "peak" in analysis else "profile_peak"]
    if peak.attrs.get("units") == FLUX_UNIT and peak.max() > _HIGHEST_FLUX:
        yield f"the heat flux reaches {peak.max():.3g} MW/m². Check its unit: the values may be in W/m² or kW/m²."
    elif device.tile and "peak_temperature" in analysis:
        yield from (layer := list(_layer_doubts(device.tile)))
        if not layer and (hottest := analysis["peak_temperature"].max()) > _HOTTEST:
            yield (
                f"the surface reaches {hottest:,.0f} °C, which no tile survives. "
                "Check the units of the heat flux, the clock and the tile."
            )


def inversion_doubts(flux: Array, tile: Tile, clock: Clock) -> Iterator[str]:
    """Of `flux` [time, places] in MW/m^2."""
    yield from _clock_doubts(clock)
    yield from _layer_doubts(tile)
    if np.isnan(changes := np.abs(np.diff(flux, axis=0))).all():
        return
    lowest, highest = np.nanmin(flux), np.nanmax(flux)
    if -lowest > max(_DIP_OF_PEAK * highest, _DIP_OF_JITTER * np.nanmedian(changes)):
        yield (
            f"the heat flux dips to {lowest:.3g} MW/m², against a peak of {highest:.3g}. A deposit on the tile does "
            f"that, and inflates the peaks. {'Lower the' if tile.surface_layer else 'Give the'} tile's surface_layer"
            f"{'' if tile.surface_layer else ', and lower it'} until the dips vanish."
        )


def _clock_doubts(clock: Clock | None) -> Iterator[str]:
    if clock and not clock.unit and (length := np.ptp(clock.seconds)) > _LONGEST_WITHOUT_UNIT:
        yield (
            f"the clock '{clock.name}' states no unit, and as seconds it lasts {length:,.0f} s. If it counts ms, "
            "the results are far off: state its unit, in the file or with --signals."
        )


def _layer_doubts(tile: Tile) -> Iterator[str]:
    if tile.surface_layer and tile.surface_layer < _LOWEST_SURFACE_LAYER:
        yield (
            f"a surface_layer of {tile.surface_layer:g} W/m²/K heats the surface by {1e6 / tile.surface_layer:,.0f} K "
            "for each MW/m². If the device file means kW/m²/K, state that unit."
        )
