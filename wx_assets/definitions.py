"""What `workspace.yaml` and `wx ui` load: the definitions of the `wx.yaml` at hand."""

import os
from pathlib import Path

import dagster as dg

from wx_assets.config.project import DEMO_FOLDER
from wx_assets.defs.project import load_definitions


def _config_path() -> Path:
    """The file that WX_CONFIG names, else the one in this folder, else the demo's."""
    if os.environ.get("WX_CONFIG"):
        return Path(os.environ["WX_CONFIG"])
    here = Path("wx.yaml")
    demo = DEMO_FOLDER / "wx.yaml"
    return demo if demo.exists() and not here.exists() else here


@dg.definitions
def defs() -> dg.Definitions:
    """wx's definitions. Their sensors start switched on under `wx ui` alone."""
    definitions = load_definitions(_config_path(), running="WX_UI_PROCESS" in os.environ)
    return dg.Definitions.merge(definitions, dg.Definitions(executor=dg.in_process_executor))
