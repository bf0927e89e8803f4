import shutil

import numpy as np
import pytest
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


@pytest.mark.slow
@pytest.mark.parametrize(("target", "heatmaps"), [("flux", 9), ("total", 0)])
def test_the_report_draws_offline_and_keeps_names_as_text(tmp_path, target, heatmaps):
    from playwright.sync_api import sync_playwright

    dataset = toy_dataset(tmp_path / "data", change=lambda shot: shot.rename({target: HOSTILE}))
    model = strikepoint.train(dataset, tmp_path / "model", target=HOSTILE, model="ridge")
    strikepoint.write_report(model, dataset, strikepoint.evaluate(model, dataset), tmp_path / "report.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url.startswith("http") and problems.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_function("document.querySelectorAll('.scatterlayer .trace').length >= 12")
        assert page.locator(".hm image").count() == heatmaps
        assert HOSTILE in page.locator("h1").inner_text()
        assert HOSTILE in page.locator(".infolayer").first.text_content()
        assert problems == []
