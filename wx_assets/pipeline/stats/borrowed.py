"""Statistics that a dataset takes from elsewhere, as fine-tuning needs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.stats import StatsConfig
from wx_assets.pipeline.assembly.origins import Origins
from wx_catalog.artifacts.dataset import DatasetArtifacts
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.statistics import MODULUS_FILES, MODULUS_STRIDE_FILES
from wx_catalog.artifacts.store import Store
from wx_catalog.errors import WxError, listing
from wx_catalog.hashing import array_digest

# Modulus' and Makani's file for each statistic.


@dataclass(frozen=True)
class Borrowed:
    """Each array has the store's channels, and NaN where the lender has nothing."""

    values: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    methods: dict[int, dict[str, Any]] = field(default_factory=dict)  # By channel.
    identity: Any = None
    notes: list[str] = field(default_factory=list)


def borrow(
    config: StatsConfig, store: Store, origins: Origins, *, root: Path, lender: DatasetFolder
) -> Borrowed:
    if config.folder:
        places = [origins.source_channels.index(name) for name in store.channels]
        return _from_folder(
            root / Path(config.folder).expanduser(), config.strides, origins, places
        )
    return _from_version(config, lender, store, origins) if config.version else Borrowed()


def _from_folder(folder: Path, strides: list[int], origins: Origins, places: list[int]) -> Borrowed:
    def load(stem: str, *, required: bool = False) -> NDArray[np.float64]:
        if not (required or (folder / f"{stem}.npy").exists()):
            return np.full(len(places), np.nan)
        values = _load(path := folder / f"{stem}.npy", origins.source_channels)
        if not np.isfinite(values[places]).all():
            raise WxError(f"{path}: does not hold one finite number for each channel. Correct it.")
        if "std" in stem and values[places].min() < 0:
            raise WxError(f"{path}: holds a negative deviation. Is it the file of the means?")
        return values[places]

    values = {
        name: load(stem, required=name in ("mean", "std")) for name, stem in MODULUS_FILES.items()
    }
    for name, stem in MODULUS_STRIDE_FILES.items():
        values[name] = np.reshape(
            [load(f"{stem}{n}") for n in strides], (len(strides), len(places))
        )
    return Borrowed(values, {}, array_digest(*values.values()))


def _load(path: Path, channels: list[str]) -> NDArray[np.float64]:
    try:
        values = np.load(path, mmap_mode="r").astype(np.float64)
    except (OSError, ValueError, EOFError, TypeError, AttributeError) as error:
        raise WxError(f"{path}: cannot be read ({error}). Check `stats.folder`.") from error
    if values.size != len(channels) or values.size not in values.shape:
        raise WxError(
            f"{path}: has shape {values.shape}, but the source has {len(channels)} channels "
            f"({listing(channels)}). It needs one number for each, chosen or not, in that order."
        )
    return values.ravel()


def _from_version(
    config: StatsConfig, folder: DatasetFolder, store: Store, origins: Origins
) -> Borrowed:
    lender = DatasetArtifacts(folder, version := folder.resolve(config.version))
    theirs = lender.store.channels
    shared = {at: theirs.index(name) for at, name in enumerate(store.channels) if name in theirs}
    if not shared:
        raise WxError(f"Version {version} has none of these channels. Check `stats.version`.")
    for at, there in shared.items():
        if "" not in (units := (origins.units[at], lender.units[there])) and units[0] != units[1]:
            raise WxError(
                f"{theirs[there]!r} is in {units[0]!r}, but version {version} has it in "
                f"{units[1]!r}. Convert it, or remove `stats.version`."
            )
    rows = [
        lender.stats.strides.index(n) if n in lender.stats.strides else -1 for n in config.strides
    ]
    columns = [shared.get(at, -1) for at in range(len(store.channels))]

    def taken(name: str) -> NDArray[np.float64]:
        padded = np.pad(lender.stats.values[name], (0, 1), constant_values=np.nan)[..., columns]
        return padded[rows] if name.startswith(("diff", "change")) else padded

    names = [*MODULUS_FILES, *MODULUS_STRIDE_FILES, "offset", "scale", "change_mean", "change_std"]
    methods = {at: lender.stats.methods[there] for at, there in shared.items()}
    own = [name for name in store.channels if name not in theirs]
    notes = [f"Version {version} lacks {listing(own)}, so their statistics are new."] * bool(own)
    return Borrowed(
        {name: taken(name) for name in names}, methods, lender.stats.artifact.version, notes
    )
