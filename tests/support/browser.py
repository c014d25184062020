"""A user's way through the UI in Chromium. `make screenshots` saves pictures of it."""

import re
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from archives import Site
from playwright.sync_api import expect, sync_playwright
from server import serving

expect.set_options(timeout=40_000)
_LOCAL = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
_ALL = re.compile(r"Materialize all \(\d")  # It has a count once the assets are loaded.


@contextmanager
def opened(ui):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[_LOCAL, "--disable-gpu"]
        )
        page = browser.new_page(base_url=ui.address, viewport={"width": 1500, "height": 900})
        page.set_default_timeout(40_000)
        yield page
        browser.close()


def tour(ui, page, shoot=lambda name: None, steps=5):
    """Materialize the dataset, then launch a training from the Launchpad."""

    def succeeds(count):
        ui.wait_until(lambda: len(ui.runs()) == count, 40)
        page.goto("about:blank")  # An open page would poll and animate all the while.
        assert ui.ended(ui.runs()[0]["id"]) == "SUCCESS"

    page.goto("/locations/wx/asset-groups/era5")
    page.get_by_role("button", name=_ALL).click()
    succeeds(1)
    page.goto("/locations/wx/jobs/train_era5")
    page.get_by_text("scores").first.wait_for()
    page.get_by_role("button", name="Materialize all").click(modifiers=["Shift"])
    page.locator(".cm-s-config-editor").wait_for()
    config = f"ops:\n  model_era5:\n    config:\n      run: first\n      steps: {steps}\n"
    page.locator(".cm-s-config-editor").evaluate(
        "(box, text) => box.CodeMirror.setValue(text)", config
    )
    page.locator(".cm-s-config-editor").evaluate(
        "box => { box.CodeMirror.focus(); box.CodeMirror.setCursor(4, 8) }"
    )
    page.wait_for_timeout(2000)  # The editor checks its text after a pause.
    shoot("launchpad")
    page.get_by_role("dialog").get_by_role("button", name="Materialize").click()
    succeeds(2)


def main(folder):
    from wx_assets.demo.archive import write_project

    with tempfile.TemporaryDirectory(prefix="wx") as temporary:
        write_project(Path(temporary))
        site = Site(Path(temporary)).configure(
            splits={
                "train": [2001, "2002-08"],
                "val": ["2002-09", "2002-10"],
                "test": ["2002-11", None],
            },
            automation={"watch": False},
        )
        with serving(site) as ui, opened(ui) as page:

            def shoot(name):
                page.wait_for_timeout(3000)
                page.screenshot(path=folder / f"{name}.png")

            tour(ui, page, shoot, steps=100)
            page.goto("/assets/era5/zarr_store?view=events")
            page.get_by_text("[Show Markdown]").click()
            shoot("asset")
            page.set_viewport_size({"width": 2400, "height": 800})
            page.goto("/locations/wx/asset-groups/era5")
            shoot("lineage")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
