"""Makani's `data.json`, which describes the yearly files near it."""

import json
from pathlib import Path

from pydantic import ValidationError

from wx_assets.config.schema import ReadOptions
from wx_training.errors import WxError

SPLIT_FOLDERS = {"train": "train", "test": "val", "out_of_sample": "test"}


def find_sidecar(folder: Path) -> Path | None:
    homes = [folder, folder.parent] if folder.name in SPLIT_FOLDERS else [folder]
    places = (home / name for home in homes for name in ("data.json", "metadata/data.json"))
    return next((place for place in places if place.is_file()), None)


def read_sidecar(path: Path) -> ReadOptions:
    try:
        document = json.loads(path.read_bytes(), object_pairs_hook=_without_duplicates)
        coords = document.get("coords") or document.get("coord") or {}
        if coords.get("grid_type", "equiangular") != "equiangular" and not coords.get("lat"):
            raise ValueError(f"a {coords['grid_type']} grid needs its `lat` listed")
        return ReadOptions(
            channel_names=coords.get("channel"),
            h5_path=document.get("h5_path"),
            step_hours=document.get("dhours"),
            lat=coords.get("lat"),
            lon=coords.get("lon"),
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise WxError(
            f"{path}: {first['input']!r:.60} cannot give `{first['loc'][0]}`. {first['msg']}."
        ) from None
    except (OSError, ValueError, AttributeError) as error:
        raise WxError(
            f"{path}: cannot be read as the description of yearly files ({error}). "
            "Correct it, or move it away."
        ) from error


def _without_duplicates(pairs: list[tuple[str, object]]) -> dict[str, object]:
    keys = [key for key, _ in pairs]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise ValueError(f"the key {repeated[0]!r} appears twice")
    return dict(pairs)
