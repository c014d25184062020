"""`load_model` and `score`. They import JAX only when they are called."""

import contextlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.opening import open_dataset
from wx_catalog.artifacts.pins import pins
from wx_catalog.errors import WxError, listing
from wx_catalog.settings.places import CONFIG_NAME
from wx_catalog.storage.url import is_url

if TYPE_CHECKING:
    import pandas as pd

    from wx_training.model.forecast_model import ForecastModel


def load_model(
    path: str | os.PathLike[str],
    name: str | None = None,
    *,
    run: str | None = None,
    checkpoint: str | int = "last",
    output: str | os.PathLike[str] | None = None,
    cache: str | os.PathLike[str] | None = None,
) -> "ForecastModel":
    """Open a trained model: from its own file, or from a run in a catalog.

    A file needs neither the catalog nor the code of the network. It holds a program, so open only
    those that you trust.

    Args:
        path: A file that `wx export --format model` wrote. Or, with `run`, a catalog or a wx.yaml
            as for `open_dataset`.
        name: The dataset's name. A wx.yaml with only one dataset needs none.
        run: The run's name.
        checkpoint: "last", "best" or the number of a step.
        output: The folder that holds the runs, if that is not the catalog.
        cache: A folder that keeps what is fetched from a remote catalog.
    """
    local = None if is_url(path) else Path(path).expanduser().absolute()
    is_project = local is None or local.is_dir() or local.suffix in (".yaml", ".yml")
    if local is not None and not is_project and (local.exists() or run is None):
        from wx_training.model.model_file import read_model

        if (name, run, checkpoint, output, cache) != (None, None, "last", None, None):
            raise WxError(f"{path}: is a file, which holds one model. Give only its path.")
        return read_model(local)
    if local is None and run is None and name is None:
        raise WxError("`load_model` opens a model's file on a disk. Download it first.")

    from wx_training.evaluate.trained_model import TrainedModel
    from wx_training.model.forecast_model import warn_in_python

    folder = artifacts_of(open_dataset(path, name, output=output, cache=cache)).folder
    if run is None:
        raise WxError(f"Name the run too, with `run=`. Choose from: {listing(pins(folder))}.")
    with contextlib.chdir(_project_root(local)):  # A network of the user's own may lie there.
        return TrainedModel(folder, run, str(checkpoint), warn_in_python).for_users()


def score(
    ds: Dataset,
    forecast_fn: Callable[..., Any],
    *,
    history: int = 1,
    lead_hours: float | None = None,
    split: str | None = None,
    start_hours: list[int] | None = None,
    regions: Mapping[str, Any] | None = None,
) -> "pd.DataFrame":
    """Score any function's forecasts beside persistence and climatology, as `wx evaluate` does.

    Args:
        ds: The initial states and the truth.
        forecast_fn: Called as `forecast_fn(state, lead_hours)` for each start. `state` is like
            `ds.to_xarray()`. It returns (time, channel, lat, lon) in physical units: a DataArray
            by valid time with any of the channels, or a plain array of every lead and channel.
            An ensemble has the axis `member` first.
        history: How many time steps a state has.
        lead_hours: The longest lead. By default 72 h, or as much as the split allows.
        split: By default test, else val.
        start_hours: Start at these hours only, UTC.
        regions: Further ones to score apart, as in {"alps": {"lat": [44, 48], "lon": [5, 16]}}.

    Returns:
        A row for each forecast, channel and lead. Its `attrs` hold `by_region`, `by_event`,
        `spectra` and `rank_histograms`.
    """
    from wx_training.evaluate.function_scores import score_function
    from wx_training.evaluate.regions import parse_regions, regions_as_text
    from wx_training.evaluate.windows import ForecastWindows
    from wx_training.model.forecast_model import warn_in_python

    if not isinstance(history, int) or history < 1:
        raise WxError(f"`history` is {history!r}. Give a whole number of time steps, from 1.")
    own_regions = parse_regions(regions_as_text(regions or {}))
    windows = ForecastWindows.choose(
        ds, history, warn_in_python, split=split, lead_hours=lead_hours, start_hours=start_hours
    )
    skill = score_function(windows, forecast_fn, own_regions)
    return as_table({"dataset_version": ds.version, "split": windows.split, **skill.tables})


def as_table(result: dict[str, Any], key: str = "scores") -> "pd.DataFrame":
    """Make a table of the rows under one key of a result, with the other keys as its `attrs`."""
    import pandas as pd

    table = pd.DataFrame(result[key])
    table.attrs = {name: value for name, value in result.items() if name != key}
    return table


def _project_root(path: Path | None) -> Path:
    """The folder of the wx.yaml that a path names, holds or lies beside. Else the working one."""
    if path is None:
        return Path.cwd()
    if path.is_file():
        return path.parent
    with_config = (folder for folder in (path, path.parent) if (folder / CONFIG_NAME).is_file())
    return next(with_config, Path.cwd())
