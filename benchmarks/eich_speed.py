"""Fit every step of a shot, beside loops over `scipy.optimize.curve_fit`, and time `analyse` on the NSTX shot.

The plain loop is what one usually writes. The tuned loop has every help that SciPy takes: the analytic Jacobian, and
our tolerance. Both start from our first guess and direction, at no cost to them. Times are processor times.
"""

import argparse
import os
import time
import warnings
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.optimize import curve_fit
from scipy.special import erfc

import strikepoint
from strikepoint.physics.eich_fit import first_guess, fit_eich
from strikepoint.physics.least_squares import TOLERANCE
from strikepoint.simulator import simulate_shot

NSTX_PITCH = 6.79
NSTX_DEVICE = {
    "target_radius": 0.6,
    "radius_slope": 1,
    "tile": {
        "material": {"conductivity": 93.27, "density": 1760.1, "heat_capacity": 713.132},
        "thickness": 28,
        "start_temperature": 25,
        "surface_layer": 6e4,
    },
}


def nstx_heat_flux(data):
    flux, seconds = (np.loadtxt(data / "nstx-ir" / name, delimiter=",") for name in ("q_132406.csv", "time132406.csv"))
    positions = NSTX_PITCH * np.arange(flux.shape[1])
    coordinates = [("time", seconds, {"units": "s"}), ("position", positions, {"units": "mm"})]
    return xr.DataArray(flux, coordinates, name="heat_flux", attrs={"units": "MW/m^2"})


def eich(x, strike, decay, spreading, height, background):
    ratio, distance = spreading / (2 * decay), (x - strike) / spreading
    return height / 2 * np.exp(ratio * (ratio - 2 * distance)) * erfc(ratio - distance) + background


def eich_jacobian(x, strike, decay, spreading, height, background):
    ratio, distance = spreading / (2 * decay), (x - strike) / spreading
    shape = np.exp(ratio * (ratio - 2 * distance)) * erfc(ratio - distance) / 2
    gaussian = np.exp(-(distance**2)) / np.sqrt(np.pi)
    by_distance = height / spreading * (gaussian - 2 * ratio * shape)
    by_ratio = height * ratio * (2 * (ratio - distance) * shape - gaussian)
    by_spreading = by_ratio / spreading - distance * by_distance
    return np.array([-by_distance, -by_ratio / decay, by_spreading, shape, np.ones_like(x)]).T


def scipy_loop(flux, positions, starts, directions, **options):
    """Each step's root-mean-square residual, or NaN where the fit fails."""
    residuals = np.full(len(flux), np.nan)
    for step, (profile, start, direction) in enumerate(zip(flux, starts, directions, strict=True)):
        try:
            found = curve_fit(eich, direction * positions, profile, start, full_output=True, **options)
        except RuntimeError:
            continue
        residuals[step] = np.sqrt(found[2]["fvec"] @ found[2]["fvec"] / len(profile))
    return residuals


def timed(call, repeats):
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = call()
        seconds.append(time.process_time() - start)
    return min(seconds), result


def compare(name, heat_flux, repeats):
    flux, positions = heat_flux.to_numpy().astype(float), heat_flux["position"].to_numpy()
    seconds, fit = timed(lambda: fit_eich(flux, positions), 3 * repeats)
    ours = np.sqrt(np.mean((fit.profiles(positions) - flux) ** 2, axis=1))
    print(f"{name}, {len(flux)} steps of {len(positions)} pixels: {seconds:.3f} s, {fit.good.mean():.0%} good")
    starts, directions = first_guess(flux, positions)
    starts[:, 0] *= directions
    starts[:, 1:3] = np.exp(starts[:, 1:3])
    for loop, options in {"plain": {}, "tuned": {"jac": eich_jacobian, "ftol": TOLERANCE}}.items():
        with warnings.catch_warnings(action="ignore"):
            slower, theirs = timed(lambda o=options: scipy_loop(flux, positions, starts, directions, **o), repeats)
        both = np.isfinite(theirs) & np.isfinite(ours)
        ratios = ours[both] / theirs[both]
        print(
            f"  {loop} loop: {slower:.2f} s, {slower / seconds:.1f} times as long; {np.isnan(theirs).sum()} failed. "
            f"Our residual over its: {np.linalg.norm(ours[both]) / np.linalg.norm(theirs[both]):.4f} in all, "
            f"median {np.median(ratios):.4f}; 1% larger in {np.mean(ratios > 1.01):.1%} of steps, "
            f"1% smaller in {np.mean(ratios < 0.99):.1%}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("STRIKEPOINT_DATA"))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    compare("Simulated east 1", simulate_shot("east", 1)["heat_flux"], arguments.repeats)
    if arguments.data:
        nstx = nstx_heat_flux(arguments.data)
        compare("NSTX 132406", nstx, arguments.repeats)
        start = time.perf_counter()
        analysis = strikepoint.analyse(nstx, strikepoint.Device.model_validate(NSTX_DEVICE))
        print(f"All of analyse on NSTX: {time.perf_counter() - start:.2f} s by the clock, {analysis.sizes['elm']} ELMs")


if __name__ == "__main__":
    main()
