"""`open_dataset` on a wx.yaml, or on its folder."""

import json

import pytest

from wx_training import WxError, open_dataset


def test_a_project_stands_for_its_catalog(plain):
    site, ds, _ = plain
    assert open_dataset(site.config).version == ds.version
    assert open_dataset(site.root, "era5").store_path == ds.store_path
    with pytest.raises(WxError, match="Name the dataset"):
        open_dataset(site.catalog)
    with pytest.raises(WxError, match="other.yaml: cannot be read"):
        open_dataset(site.root / "other.yaml")


def test_its_paths_start_at_its_folder(plain, tmp_path):
    site, ds, _ = plain
    (tmp_path / "built").symlink_to(site.catalog)
    settings = {"catalog": "built", "output": "mine", "datasets": {"era5": {}, "other": {}}}
    (tmp_path / "wx.yaml").write_text(json.dumps(settings))
    assert open_dataset(tmp_path, "era5", run="first").version == ds.version
    assert (tmp_path / "mine/datasets/era5/runs/first/pin.json").exists()
    with pytest.raises(WxError, match="name one of its datasets: era5, other"):
        open_dataset(tmp_path)
