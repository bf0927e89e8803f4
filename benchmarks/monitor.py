"""The monitor's steps, missed deadlines and memory over a minute, with headless Chromium attached and without.

python benchmarks/monitor.py MODEL... --replay SOURCE [other options of `strikepoint monitor`] [--seconds 60]
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import time
from urllib.request import ProxyHandler, build_opener

import psutil
from playwright.sync_api import sync_playwright

# The first shots fill the buffers, and the browser compiles Plotly.
SETTLING_SECONDS = 10
TICK = 0.001


def status(url):
    with build_opener(ProxyHandler({})).open(f"{url}status") as answer:
        return json.load(answer)


def megabytes(processes):
    return sum(process.memory_info().rss for process in processes) / 1e6


def measure(label, url, server, seconds, wait):
    processes = [server, *server.children()]
    wait(SETTLING_SECONDS)
    before, started, memory = status(url), time.perf_counter(), [megabytes(processes)]
    for _ in range(6):
        wait(seconds / 6)
        memory.append(megabytes(processes))
    after, elapsed = status(url), time.perf_counter() - started
    steps, missed = (after[key] - before[key] for key in ("steps", "missed"))
    print(f"{label}: {steps:,} steps in {elapsed:.1f} s ({steps / elapsed:.1f} Hz)")
    print(f"  missed deadlines: {missed:,} ({missed / steps:.2%})")
    print(f"  last 1,000 steps: median {1e6 * after['step_median']:.0f} µs, 99% {1e6 * after['step_99']:.0f} µs")
    print("  memory of the monitor's processes (MB):", *(f"{size:.1f}" for size in memory))


def machine_floor(seconds):
    """The share of deadlines that a loop misses here which only sleeps."""
    started, missed, ticks = time.perf_counter(), 0, round(seconds / TICK)
    for tick in range(ticks):
        time.sleep(max(0, started + tick * TICK - time.perf_counter()))
        missed += time.perf_counter() > started + (tick + 1) * TICK
    return missed / ticks


def with_browser(url, server, seconds):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        # Counted in the page: Playwright's own listener would copy every frame out of the browser.
        page.add_init_script(
            "window.frameCount = 0; const send = WebSocket.prototype.send;"
            "WebSocket.prototype.send = function (text) { frameCount++; send.call(this, text); };"
        )
        page.goto(url)
        measure("With a browser", url, server, seconds, lambda pause: page.wait_for_timeout(1000 * pause))
        print(f"  frames drawn: {page.evaluate('frameCount / performance.now() * 1000'):.1f} a second")
        browser.close()


def main():
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("--seconds", type=float, default=60)
    options, arguments = parser.parse_known_args()
    print(f"An empty loop at 1 kHz misses {machine_floor(options.seconds / 6):.2%} of its deadlines on this machine")
    command = [sys.executable, "-m", "strikepoint", "monitor", *arguments, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as monitor:
        try:
            if not (announced := re.search(r"http://\S+", monitor.stdout.readline())):
                sys.exit("The monitor did not start.")
            server = psutil.Process(monitor.pid)
            measure("Without a browser", announced[0], server, options.seconds, time.sleep)
            with_browser(announced[0], server, options.seconds)
        finally:
            monitor.terminate()
        print("In all, the browser's start included:", monitor.stdout.read().splitlines()[-1])


if __name__ == "__main__":
    main()
