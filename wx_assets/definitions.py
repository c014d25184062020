"""What `workspace.yaml` and `wx ui` load: the definitions of the `wx.yaml` at hand."""

import os
from pathlib import Path

import dagster as dg

from wx_assets.config.project import DEMO_FOLDER
from wx_assets.defs.project import load_definitions


def _config_path() -> Path:
    if named := os.environ.get("WX_CONFIG"):
        return Path(named)
    own, demo = Path("wx.yaml"), DEMO_FOLDER / "wx.yaml"
    return demo if demo.exists() and not own.exists() else own


@dg.definitions
def defs() -> dg.Definitions:
    own = load_definitions(_config_path(), running="WX_UI_PROCESS" in os.environ)
    return dg.Definitions.merge(own, dg.Definitions(executor=dg.in_process_executor))
