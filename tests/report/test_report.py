import json
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from pulses import options, pulse_dataset
from toy import toy_dataset

import strikepoint
from strikepoint.report.pictures import steps_to_draw

HOSTILE = "<b>x</b></script>"


def test_one_step_elms_survive_thinning():
    flux = np.ones((10_000, 5), np.float32)
    flux[[17, 5003, 9999], 2] = 9
    steps = steps_to_draw(flux, 100)
    assert len(steps) == 100
    assert {17, 5003, 9999} <= set(steps)


@contextmanager
def opened(report):
    """The page in a browser, which must ask nothing of the network and log no error."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url.startswith("http") and problems.append(request.url))
        page.goto(report.as_uri())
        page.wait_for_function("[...document.querySelectorAll('.plotly-graph-div')].every(p => p.querySelector('svg'))")
        yield page
        assert problems == []


@pytest.mark.slow
@pytest.mark.parametrize(("target", "heatmaps"), [("flux", 9), ("total", 0)])
def test_the_report_draws_offline_and_keeps_names_as_text(tmp_path, target, heatmaps):
    dataset = toy_dataset(tmp_path / "data", change=lambda shot: shot.rename({target: HOSTILE}))
    model = strikepoint.train(dataset, tmp_path / "model", target=HOSTILE, model="ridge")
    strikepoint.write_report(model, dataset, strikepoint.evaluate(model, dataset), tmp_path / "report.html")
    with opened(tmp_path / "report.html") as page:
        page.wait_for_function("document.querySelectorAll('.scatterlayer .trace').length >= 12")
        assert page.locator(".hm image").count() == heatmaps
        assert HOSTILE in page.locator("h1").inner_text()
        assert HOSTILE in page.locator(".infolayer").first.text_content()


@pytest.mark.slow
@pytest.mark.parametrize(("target", "heatmaps"), [("flux", 9), ("total", 0)])
def test_a_comparison_is_drawn(tmp_path, target, heatmaps):
    dataset = toy_dataset(tmp_path / "data", change=lambda shot: shot.rename({target: HOSTILE}))
    strikepoint.compare(dataset, tmp_path / "c", models=["ridge"], target=HOSTILE)
    with opened(tmp_path / "c/comparison.html") as page:
        page.wait_for_function(f"document.querySelectorAll('.hm image').length == {heatmaps}")
        assert HOSTILE in "".join(page.locator(".main-svg").all_text_contents())
        assert not page.locator("b").count()


@pytest.mark.slow
@pytest.mark.parametrize("task", ["forecast", "disruption"])
@pytest.mark.parametrize("study", ["evaluate", "stress"])
def test_forecasts_alarms_and_faults_are_drawn(tmp_path, command, task, study):
    dataset = pulse_dataset(tmp_path / "data", change=lambda shot: shot.rename(ip=HOSTILE))
    strikepoint.train(dataset, tmp_path / "model", **options(task, "persistence"))
    status, printed, _ = command(
        study, tmp_path / "model", dataset.path, "--json", "--report", tmp_path / "report.html"
    )
    assert (status, json.loads(printed)["task"]) == (0, task)
    with opened(tmp_path / "report.html") as page:
        assert page.locator(".plotly-graph-div").count() >= 3
        assert HOSTILE in "".join(page.locator(".main-svg").all_text_contents())
        assert not page.locator("b").count()
