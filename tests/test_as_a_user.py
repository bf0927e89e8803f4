"""What the manual tells a new user to type."""

import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parent.parent


def test_the_manuals_commands_and_snippets_run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pages = [
        f"docs/{name}.md"
        for name in (
            "commands",
            "running-live",
            "forecasts-and-alarms",
            "stress-testing",
            "comparing",
            "physics",
            "temperature",
        )
    ]
    manual = "".join((ROOT / page).read_text() for page in (*pages, "README.md"))
    blocks = re.findall(r"```(console|python)\n(.*?)```", manual, re.DOTALL)
    assert len(blocks) >= 10
    names = {}
    for language, text in blocks:
        if language == "python":
            exec(text, names)
            continue
        for line in text.splitlines():
            status, _, errors = command(*shlex.split(line.removeprefix("$ strikepoint ")))
            assert status == 0, errors


def test_the_demo_runs_from_a_wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
    # The working folder comes first on the path, so the wheel's copy runs.
    run = [sys.executable, "-m", "strikepoint", "demo", "--minutes", "0.3"]
    printed = subprocess.run(run, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert (tmp_path / "strikepoint/cli/__pycache__").exists() != sys.dont_write_bytecode
    errors = {name: float(re.search(rf"^{name} +([\d.]+)", printed, re.MULTILINE)[1]) for name in ("sentinel", "ridge")}
    assert errors["sentinel"] < 0.5 * errors["ridge"]
    assert "strikepoint import" in printed
    assert "simulated (east)" in (tmp_path / "strikepoint-demo/report.html").read_text()
