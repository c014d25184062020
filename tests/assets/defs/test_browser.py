import shutil

import pytest
from archives import weather, write_hdf5
from browser import expect, launch, materialize_and_train, open_report, opened
from runs import LINEAR
from server import serving

ODD = "**bold** <img src=x id=injected> `id` $(id)"

pytestmark = pytest.mark.integration


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_user_builds_trains_compares_and_traces_in_the_browser(site):
    data = weather(channels=["a", ODD])
    data[7, 1] = 0
    write_hdf5(site.data / f"{ODD}.h5", data)
    site.configure(automation={"watch": False}, training=LINEAR)
    with serving(site) as ui, opened(ui) as page:
        materialize_and_train(ui, page)
        trace = site.command_json("lineage", "first")
        assert trace["checkpoint"]["step"] == 5
        versions = trace["artifacts"] | {"model": trace["model"]["version"]}
        for asset, texts in {
            "dataset": [versions["dataset"], ODD],
            "event_index": [versions["event_index"], f"'{ODD}' has one value everywhere"],
            "model": [*versions.values(), trace["files"][0]["hash"], f"data/{ODD}.h5"],
        }.items():
            page.goto(f"/assets/era5/{asset}?view=events")
            for text in texts:
                expect(page.get_by_text(text).first).to_be_visible()
            assert page.locator("#injected").count() == 0
        page.goto("/locations/wx/asset-groups/era5")
        page.get_by_text("zarr_store").last.click()
        expect(page.get_by_text(versions["zarr_store"]).first).to_be_visible()

        expect(open_report(page, "scores").get_by_text("Run first on era5")).to_be_visible()
        site.command_json("train", "era5", "--run", "second", "--steps", 2)
        launch(ui, page, "compare", "comparison", runs="[first, second]", lead_hours=6)
        expect(open_report(page, "comparison").get_by_text("first vs second")).to_be_visible()
        launch(ui, page, "trace", "lineage", file="data")
        page.goto("/runs")
        for text in ("versions that hold it: 1; runs: first, second", "wx/run: second"):
            expect(page.get_by_text(text).first).to_be_visible()
