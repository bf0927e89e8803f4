"""Send a recorded shot to a live monitor in real time, as a data acquisition system would.

strikepoint monitor runs/heat-flux
python examples/send_samples.py data/east/1.nc [ws://127.0.0.1:8765/samples]
"""

import asyncio
import sys
import time

import aiohttp
import numpy as np

from strikepoint.shots.signals import Signal
from strikepoint.shots.units import convert
from strikepoint.sources import read_shots

ROWS_A_MESSAGE = 10


def table(shot, channels, units):
    """[time, channels] in the order and units that the monitor asks for, with None for missing."""
    rows = np.full((shot.sizes["time"], len(channels)), np.nan)
    for signal in (Signal.of(shot, name) for name in shot.data_vars):
        for channel, values in zip(signal.channels, signal.read(shot).T, strict=True):
            if channel in channels:
                column = channels.index(channel)
                rows[:, column] = convert(values, signal.unit, units[column])
    return np.where(np.isfinite(rows), rows, None).tolist()


async def print_errors(socket):
    async for message in socket:
        print("Refused:", message.json()["message"], file=sys.stderr)


async def send(source, url="ws://127.0.0.1:8765/samples"):
    async with aiohttp.ClientSession() as session, session.ws_connect(url) as socket:
        hello = await socket.receive_json()
        if hello["type"] == "error":
            sys.exit(f"Refused: {hello['message']}")
        shot = next(read_shots(source, rate=hello["rate"]))
        rows, times = table(shot, hello["channels"], hello["units"]), shot["time"].values.tolist()
        listening = asyncio.create_task(print_errors(socket))  # Reading also answers the monitor's pings.
        started = time.monotonic()
        for first in range(0, len(rows), ROWS_A_MESSAGE):
            message = {"time": times[first], "values": rows[first : first + ROWS_A_MESSAGE]}
            if first == 0:
                message["shot"] = int(shot.attrs["shot"])
            await asyncio.sleep(started + (first + ROWS_A_MESSAGE) / hello["rate"] - time.monotonic())
            await socket.send_json(message)
        listening.cancel()
        print(f"Sent {len(rows):,} samples of shot {shot.attrs['shot']}.")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    asyncio.run(send(*sys.argv[1:]))
