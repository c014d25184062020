"""Tags: names for dataset versions, such as "paper". `gc` keeps every version that has one."""

import re

from wx_catalog.artifacts.folder import DatasetFolder, check_name
from wx_catalog.artifacts.manifest import FORMAT
from wx_catalog.errors import WxError, suggestion
from wx_catalog.storage.atomic import write_json
from wx_catalog.storage.locks import locked


def check_tag(name: str) -> None:
    """Refuse a name that cannot be a file's, or that could be taken for a version."""
    check_name(name, "tag")
    if name == "latest" or re.fullmatch(r"[0-9a-f]+", name):
        raise WxError(f"The tag {name!r} could be taken for a version. Try 'v{name}'.")


def set_tag(folder: DatasetFolder, name: str, version: str | None, *, move: bool = False) -> str:
    """Tag a version, or the latest for None, and return the full version.

    A tag that names another version is an error, unless `move` is set.
    """
    folder.check_local("`wx tag`")
    check_tag(name)
    folder.resolve(version)  # A mistake should fail before the lock makes any folder.
    with locked(folder.lock("pins")):  # `gc` holds it while it removes versions.
        full_version = folder.resolve(version)
        if not move:
            tagged = folder.tags().get(name, full_version)
            if tagged != full_version:
                raise WxError(
                    f"The tag {name!r} names version {tagged}. Move it with `wx tag --force`."
                )
        write_json(folder.tag(name), {"format": FORMAT, "version": full_version})
    return full_version


def delete_tag(folder: DatasetFolder, name: str) -> None:
    """Remove a tag. Its version stays until `gc` finds that nothing else needs it."""
    folder.check_local("`wx tag`")
    if not folder.tag(name).exists():
        raise WxError(f"{folder.name} has no tag {name!r}. {suggestion(name, folder.tags())}")
    with locked(folder.lock("pins")):
        folder.tag(name).unlink(missing_ok=True)
