"""A user's way through the UI in Chromium. `make screenshots` saves pictures of it."""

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


@contextmanager
def opened(ui):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[_LOCAL, "--disable-gpu"]
        )
        page = browser.new_page(base_url=ui.address, viewport={"width": 1400, "height": 900})
        page.set_default_timeout(40_000)
        yield page
        browser.close()


def wait_for_success(ui, page, count):
    """Of the newest run, once there are `count`."""
    ui.wait_until(lambda: len(ui.runs()) == count, 40)
    page.goto("about:blank")  # An open page would poll and animate all the while.
    assert ui.ended(ui.runs()[0]["id"]) == "SUCCESS"


def fill_launchpad(page, op, **settings):
    editor = page.locator(".cm-s-config-editor")
    editor.get_by_text(op).first.wait_for()
    lines = "".join(f"      {key}: {value}\n" for key, value in settings.items())
    text = f"ops:\n  {op}:\n    config:\n{lines}"
    editor.evaluate("(box, text) => box.CodeMirror.setValue(text)", text)
    page.wait_for_timeout(2000)  # The editor checks its text after a pause.


def materialize_and_train(ui, page, shoot=lambda name: None, steps=5):
    """Materialize the dataset, then launch the run `first` from the Launchpad."""
    page.goto("/locations/wx/jobs/build_era5")
    page.get_by_text("zarr_store").first.wait_for()
    page.get_by_role("button", name="Materialize all").click()
    wait_for_success(ui, page, 1)
    page.goto("/locations/wx/jobs/train_era5")
    page.get_by_text("scores").first.wait_for()
    page.get_by_role("button", name="Materialize all").click(modifiers=["Shift"])
    expect(page.locator(".cm-s-config-editor")).to_contain_text("learning_rate: 0.004")
    shoot("launchpad")
    fill_launchpad(page, "model_era5", run="first", steps=steps)
    page.get_by_role("dialog").get_by_role("button", name="Materialize").click()
    wait_for_success(ui, page, 2)


def launch(ui, page, job, op, **settings):
    """Launch a job that makes no asset current."""
    count = len(ui.runs())
    page.goto(f"/locations/wx/jobs/{job}_era5/playground")
    fill_launchpad(page, f"{op}_era5", **settings)
    page.get_by_role("button", name="Launch Run").click()
    wait_for_success(ui, page, count + 1)


def open_report(page, asset):
    """The tab that one click on an asset's page opens."""
    page.goto(f"/assets/era5/{asset}")
    with page.expect_popup() as popup:
        page.get_by_role("link", name="/reports/").first.click()
    return popup.value


def main(folder):
    from wx_assets.demo.archive import write_project

    with tempfile.TemporaryDirectory(prefix="wx") as temporary:
        write_project(Path(temporary))
        splits = {"train": [2001, "2002-08"], "val": "2002-09", "test": ["2002-10", None]}
        site = Site(Path(temporary)).configure(splits=splits, automation={"watch": False})
        with serving(site) as ui, opened(ui) as page:

            def shoot(name):
                page.wait_for_timeout(3000)
                page.screenshot(path=folder / f"{name}.png")

            materialize_and_train(ui, page, shoot, steps=100)
            page.goto("/locations/wx/asset-groups/era5")
            shoot("lineage")
            page.set_viewport_size({"width": 1400, "height": 1300})
            page.goto("/assets/era5/dataset")
            shoot("asset")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
