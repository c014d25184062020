"""Names for versions. A tagged version is safe from `gc`."""

import re

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.manifest import FORMAT
from wx_catalog.errors import WxError, suggestion
from wx_catalog.storage.atomic import write_json
from wx_catalog.storage.locks import locked


def check_tag(folder: DatasetFolder, name: str) -> None:
    folder.tag(name)
    if name == "latest" or re.fullmatch(r"[0-9a-f]+", name):
        raise WxError(f"The tag {name!r} could be taken for a version. Try 'v{name}'.")


def set_tag(folder: DatasetFolder, name: str, version: str | None, *, move: bool = False) -> str:
    check_tag(folder, name)
    folder.resolve(version)
    with locked(folder.lock("pins")):
        chosen = folder.resolve(version)
        if not move and (old := folder.tags().get(name, chosen)) != chosen:
            raise WxError(f"The tag {name!r} names version {old}. Move it with `wx tag --force`.")
        write_json(folder.tag(name), {"format": FORMAT, "version": chosen})
    return chosen


def delete_tag(folder: DatasetFolder, name: str) -> None:
    if not folder.tag(name).exists():
        raise WxError(f"{folder.name} has no tag {name!r}. {suggestion(name, folder.tags())}")
    with locked(folder.lock("pins")):
        folder.tag(name).unlink(missing_ok=True)
