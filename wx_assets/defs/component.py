"""wx as a Dagster component, which a `dg` project adds with a few lines of YAML."""

import dagster as dg
from pydantic import Field

from wx_assets.defs.project import load_definitions


class WxComponent(dg.Component, dg.Model, dg.Resolvable):
    """The assets, checks, jobs, sensors and schedules of every dataset in a `wx.yaml`."""

    config: str = Field(
        default="wx.yaml", description="The path of wx.yaml, from the root of the Dagster project."
    )
    running: bool = Field(default=False, description="Start sensors and schedules switched on.")

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        """Load the definitions, as `load_definitions` does."""
        return load_definitions(context.project_root / self.config, running=self.running)
