"""Synthetic tokamaks to learn from and to test against. docs/simulator.md says what they model."""

import xarray as xr

from strikepoint.errors import InputError
from strikepoint.simulator.discharge import run_discharge
from strikepoint.simulator.east import EAST
from strikepoint.simulator.mast import MAST
from strikepoint.simulator.programme import plan_shot
from strikepoint.simulator.recording import Device, record

__all__ = ["DEVICES", "simulate_shot"]

_DEVICES: dict[str, Device] = {device.machine.name: device for device in (EAST, MAST)}
DEVICES = tuple(_DEVICES)


def simulate_shot(device: str, number: int, *, label_noise: bool = True) -> xr.Dataset:
    """One shot of a device in `DEVICES`. The shot number is the seed.

    With `label_noise=False` the heat flux is free of camera noise, and everything else is the same.
    """
    if device not in _DEVICES:
        raise InputError(f"There is no simulated device '{device}'. Choose one of: {', '.join(DEVICES)}.")
    if number < 0:
        raise InputError(f"Shot {number} cannot be simulated. Give a shot number of 0 or more.")
    machine, instruments = _DEVICES[device]
    discharge = run_discharge(machine, plan_shot(machine, number))
    return record(discharge, instruments(discharge), label_noise=label_noise)
