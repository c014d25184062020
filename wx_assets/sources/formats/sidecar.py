"""Makani's `data.json`, which describes the yearly files near it."""

import json
from collections import Counter

from pydantic import ValidationError

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.model.limits import MOST_DESCRIPTION_BYTES
from wx_assets.sources.model.places import Place, status_of
from wx_catalog.errors import WxError

SPLIT_FOLDERS = {"train": "train", "test": "val", "out_of_sample": "test"}


def with_sidecar(given: ReadOptions, folder: Place) -> ReadOptions:
    homes = [folder, folder.parent] if folder.name in SPLIT_FOLDERS else [folder]
    places = (home / name for home in homes for name in ("data.json", "metadata/data.json"))
    if (sidecar := next((place for place in places if place.is_file()), None)) is None:
        return given
    return _read(sidecar).model_copy(
        update={key: value for key, value in given if value is not None}
    )


def _read(path: Place) -> ReadOptions:
    try:
        if (status := status_of(path)) and status.size > MOST_DESCRIPTION_BYTES:
            raise ValueError(f"it is over the limit of {MOST_DESCRIPTION_BYTES >> 20} MiB")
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
    except (OSError, ValueError, AttributeError, RecursionError) as error:
        raise WxError(
            f"{path}: cannot be read as the description of yearly files ({error}). "
            "Correct it, or move it away."
        ) from error


def _without_duplicates(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if repeated := [key for key, n in Counter(key for key, _ in pairs).items() if n > 1]:
        raise ValueError(f"the key {repeated[0]!r} appears twice")
    return dict(pairs)
