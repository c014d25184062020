"""Statistics taken from elsewhere, so that a model can be fine-tuned with its own normalization.

They come from a folder of Modulus' or Makani's `.npy` files (`stats.folder`), or from a version of
a dataset in the catalog (`stats.version`). What is not found there is measured as usual.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.stats import StatsConfig
from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.stats.scaling import Method
from wx_catalog.artifacts.dataset import DatasetArtifacts
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.statistics import MODULUS_FILES, MODULUS_STRIDE_FILES, Statistics
from wx_catalog.artifacts.store import Store
from wx_catalog.errors import WxError, listing
from wx_catalog.hashing import array_digest

_REQUIRED_IN_FOLDER = ("mean", "std")
_FAR_DEVIATIONS = 5  # Between a borrowed mean and the data's own, which are worth a warning.
_ABSENT = -1  # As an index, it takes the NaN with which an array was padded.

Arrays = dict[str, NDArray[Any]]  # Statistics by name, each (channel,) or (stride, channel).


@dataclass(frozen=True)
class BorrowedStatistics:
    """Statistics that replace the measured ones. With the defaults, nothing is borrowed."""

    values: Arrays = field(default_factory=dict)  # For the store's channels; NaN where absent.
    methods: dict[int, Method] = field(default_factory=dict)  # By channel.
    identity: str | None = None  # Stands for all this in the version of the statistics.
    notes: list[str] = field(default_factory=list)  # Warnings for the user.

    def override(self, measured: Arrays) -> Arrays:
        """Return the measured statistics, with each borrowed number in the place of theirs."""
        combined = dict(measured)
        for name, borrowed in self.values.items():
            if name in measured:
                combined[name] = np.where(np.isnan(borrowed), measured[name], borrowed)
        return combined

    def misfit_warnings(self, means: NDArray[np.float64], channels: tuple[str, ...]) -> list[str]:
        """Warn of each channel whose measured mean lies far from the borrowed one."""
        if not self.values:
            return []
        borrowed_means = self.values["mean"]
        borrowed_stds = self.values["std"]
        is_far = np.abs(borrowed_means - means) > _FAR_DEVIATIONS * borrowed_stds
        return [
            f"The borrowed statistics give {channels[channel]!r} a mean of "
            f"{borrowed_means[channel]:.6g} and a deviation of {borrowed_stds[channel]:.6g}, but "
            f"its own mean is {means[channel]:.6g}. Check their order and units."
            for channel in np.flatnonzero(is_far)
        ]


def load_borrowed_statistics(
    config: StatsConfig, store: Store, origins: Origins, *, root: Path, lender: DatasetFolder
) -> BorrowedStatistics:
    """Load the statistics that the settings name, if they name any.

    `stats.folder` starts at `root`, and `stats.version` is a version of the dataset `lender`.
    """
    if config.folder:
        return _from_folder(root / Path(config.folder).expanduser(), config.strides, store, origins)
    if config.version:
        return _from_version(config, lender, store, origins)
    return BorrowedStatistics()


def _from_folder(
    folder: Path, strides: list[int], store: Store, origins: Origins
) -> BorrowedStatistics:
    # The files hold a number for each channel of the source, of which the store may have only some.
    chosen = [origins.source_channels.index(name) for name in store.channels]

    def load(stem: str, *, required: bool = False) -> NDArray[np.float64]:
        path = folder / f"{stem}.npy"
        if not required and not path.exists():
            return np.full(len(chosen), np.nan)
        numbers = _load_numbers(path, origins.source_channels)[chosen]
        if not np.isfinite(numbers).all():
            raise WxError(f"{path}: does not hold one finite number for each channel. Correct it.")
        if "std" in stem and numbers.min() < 0:
            raise WxError(f"{path}: holds a negative deviation. Is it the file of the means?")
        return numbers

    values = {}
    for name, stem in MODULUS_FILES.items():
        values[name] = load(stem, required=name in _REQUIRED_IN_FOLDER)
    for name, stem in MODULUS_STRIDE_FILES.items():
        rows = [load(f"{stem}{stride}") for stride in strides]
        values[name] = np.reshape(rows, (len(strides), len(chosen)))
    return BorrowedStatistics(values, identity=array_digest(*values.values()))


def _load_numbers(path: Path, channels: list[str]) -> NDArray[np.float64]:
    """Read one number for each channel, from an array such as (channel,) or (1, channel, 1, 1)."""
    try:
        values = np.load(path, mmap_mode="r").astype(np.float64)
    except (OSError, ValueError, EOFError, TypeError, AttributeError) as error:
        raise WxError(f"{path}: cannot be read ({error}). Check `stats.folder`.") from error
    if values.size != len(channels) or values.size not in values.shape:
        raise WxError(
            f"{path}: has shape {values.shape}, but the source has {len(channels)} channels "
            f"({listing(channels)}). It needs one number for each, chosen or not, in that order, "
            "and for each that `derive` adds."
        )
    return values.ravel()


def _from_version(
    config: StatsConfig, folder: DatasetFolder, store: Store, origins: Origins
) -> BorrowedStatistics:
    version = folder.resolve(config.version)
    other = DatasetArtifacts(folder, version)
    other_channels = other.store.channels
    # For each channel that both have, its number in the other version.
    shared = {
        channel: other_channels.index(name)
        for channel, name in enumerate(store.channels)
        if name in other_channels
    }
    if not shared:
        raise WxError(f"Version {version} has none of these channels. Check `stats.version`.")
    for channel, other_channel in shared.items():
        units = origins.units[channel]
        other_units = other.units[other_channel]
        if units and other_units and units != other_units:
            raise WxError(
                f"{store.channels[channel]!r} is in {units!r}, but version {version} has it in "
                f"{other_units!r}. Convert it, or remove `stats.version`."
            )

    columns = [shared.get(channel, _ABSENT) for channel in range(len(store.channels))]
    values = _rearrange(other.stats, columns, config.strides)
    methods = {channel: other.stats.methods[number] for channel, number in shared.items()}
    new_channels = [name for name in store.channels if name not in other_channels]
    notes = []
    if new_channels:
        notes.append(
            f"Version {version} lacks {listing(new_channels)}, so their statistics are new."
        )
    return BorrowedStatistics(values, methods, other.stats.artifact.version, notes)


def _rearrange(stats: Statistics, columns: list[int], strides: list[int]) -> Arrays:
    """Take these channels and strides of another version's statistics, with NaN for absent ones."""
    rows = [stats.strides.index(steps) if steps in stats.strides else _ABSENT for steps in strides]

    def take_columns(name: str) -> NDArray[np.float64]:
        return np.pad(stats.values[name], (0, 1), constant_values=np.nan)[..., columns]

    values = {}
    for name in (*MODULUS_FILES, "offset", "scale"):
        values[name] = take_columns(name)
    for name in (*MODULUS_STRIDE_FILES, "change_mean", "change_std"):
        values[name] = take_columns(name)[rows]
    return values
