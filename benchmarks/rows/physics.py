"""Eich fits, ELMs and conduction, alone and as `analyse` and `invert`, beside benchmarks/plain_physics.py."""

from functools import partial

import numpy as np

import strikepoint
from rows import OUT, Row, Sides, python_command, strikepoint_command

STEPS, PIXELS, RATE, PITCH = 2347, 93, 1600, 1.9
# The peer's two stages put a sudden flux some 5% too low.
PEER_FLUX_ERROR = 0.06


def elmy_course(steps, rate, generator):
    """Times, and a load near 1 with an ELM every 17 to 40 ms."""
    time, bursts = 0.13 + np.arange(steps) / rate, np.zeros(steps)
    onsets = np.cumsum(generator.uniform(0.017, 0.04, steps) * rate).astype(int)
    onsets = onsets[onsets < steps - 0.01 * rate]
    bursts[onsets] = generator.uniform(2, 5, len(onsets))
    age = np.arange(1, round(0.008 * rate)) / rate / 7e-4
    return time, 1 + 0.2 * np.sin(3 * time) + np.convolve(bursts, age * np.exp(1 - age))[:steps]


def heat_flux(steps, seed=0):
    """A swept Eich profile with ELMs and a camera's noise."""
    import xarray as xr
    from plain_physics import eich

    generator = np.random.default_rng(seed)
    (time, load), positions = elmy_course(steps, RATE, generator), PITCH * np.arange(PIXELS)
    flux = eich(positions, 55 + 14 * np.sin(7 * time[:, None]), 17 + 2 * load[:, None], 6.5, 4 * load[:, None], 0.1)
    flux += generator.normal(0, 0.03 + 0.04 * flux)
    axes = [("time", time, {"units": "s"}), ("position", positions, {"units": "mm"})]
    return xr.DataArray(flux.astype(np.float32), axes, name="heat_flux", attrs={"units": "MW/m^2"})


def device_file(folder):
    from plain_physics import COOLANT, COOLING, THICKNESS

    tile = f"material: tungsten, thickness: {1000 * THICKNESS}, cooling: {COOLING}, coolant_temperature: {COOLANT}"
    (path := folder / "device.yaml").write_text(f"tile: {{{tile}}}")
    return path


def camera(steps, device, seed=0):
    surface = strikepoint.surface_temperature(heat_flux(steps, seed), device).rename("temperature")
    return surface.copy(data=np.random.default_rng(seed).normal(surface, 0.5).astype(np.float32))


def within(share, ours, theirs):
    """No value differs by more than that share of their range."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=share * (np.nanmax(theirs) - np.nanmin(theirs)))


def fitting(scale, folder):
    import plain_physics

    from strikepoint.physics.eich_fit import fit_eich

    flux, positions = heat_flux(STEPS * scale).values.astype(float), PITCH * np.arange(PIXELS)

    def as_close(ours, theirs):
        fitted = ours.profiles(positions), plain_physics.eich(positions, *theirs.T[:5, :, None])
        our_misfit, their_misfit = (np.linalg.norm(profiles - flux, axis=1) for profiles in fitted)
        assert not (our_misfit > 1.001 * their_misfit).any()

    return Sides(lambda out: fit_eich(flux, positions), lambda out: plain_physics.fit_eich(flux, positions), as_close)


def finding_elms(scale, folder):
    import plain_physics

    from strikepoint.physics.elms import find_elms

    generator = np.random.default_rng(0)
    time, power = elmy_course(23_011 * scale, 6300, generator)
    power += generator.normal(0, 0.03, len(power))
    return Sides(
        lambda out: find_elms(time, power),
        lambda out: plain_physics.find_elms(time, power),
        lambda ours, theirs: np.testing.assert_array_equal(ours.peak, theirs[1]),
    )


def heating(scale, folder):
    import plain_physics

    flux, device = heat_flux(STEPS * scale), device_file(folder)
    return Sides(
        lambda out: strikepoint.surface_temperature(flux, device),
        lambda out: plain_physics.surface_temperature(flux.values, flux["time"].values),
        partial(within, 0.02),
    )


def inverting(scale, folder):
    import plain_physics

    device = device_file(folder)
    surface = camera(STEPS * scale, device)
    return Sides(
        lambda out: strikepoint.heat_flux_from(surface, device),
        lambda out: plain_physics.heat_flux(surface.values, surface["time"].values),
        partial(within, PEER_FLUX_ERROR),
    )


def same_analysis(ours, theirs):
    for name in ("peak", "line_power", "strike_point", "decay_length", "elm_time", "surface_temperature"):
        within(0.02, ours[name], theirs[name])


def analysing(scale, folder):
    import plain_physics

    flux, device = heat_flux(STEPS * scale), device_file(folder)
    return Sides(lambda out: strikepoint.analyse(flux, device), lambda out: plain_physics.analyse(flux), same_analysis)


def commands(name, make_shot, agree, scale, folder):
    """One shot's file, or ten."""
    import xarray as xr

    device, source = device_file(folder), folder / "shots"
    source.mkdir()
    for number in range(1, scale + 1):
        make_shot(device, number).to_netcdf(source / f"{number}.nc")
    return Sides(
        strikepoint_command(name, source, "--device", device, "--out", OUT),
        python_command(f"import sys, plain_physics; plain_physics.{name}_files(*sys.argv[1:])", source, OUT),
        lambda *outs: agree(*(xr.load_dataset(out / "1.nc") for out in outs)),
    )


def same_flux(ours, theirs):
    within(PEER_FLUX_ERROR, ours["heat_flux"], theirs["heat_flux"])


analyse_command = partial(commands, "analyse", lambda device, seed: heat_flux(STEPS, seed), same_analysis)
invert_command = partial(commands, "invert", partial(camera, STEPS), same_flux)

SOLVER, SCRIPT = "an implicit solver on LAPACK", "a script of `curve_fit`, `find_peaks` and that solver"
ROWS = [
    Row("Eich fits", "Python", "`curve_fit` with a Jacobian", "peer", fitting),
    Row("ELM detection", "Python", "`find_peaks` over a running noise level", "peer", finding_elms),
    Row("surface temperature", "Python", SOLVER, "peer", heating),
    Row("invert", "Python", SOLVER, "peer", inverting),
    Row("invert", "command", f"xarray and {SOLVER}", "peer", invert_command),
    Row("analyse", "Python", SCRIPT, "peer", analysing),
    Row("analyse", "command", SCRIPT, "peer", analyse_command),
]
