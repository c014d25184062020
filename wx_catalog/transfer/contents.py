"""`contents.json`, which stands in for listings where a server or a bucket's policy gives none.

A push leaves one in the catalog, with its datasets, and one in the dataset's folder, with its
versions, provenance records and tags. Readers prefer a listing, which is never out of date.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from wx_catalog.artifacts.folder import check_name
from wx_catalog.artifacts.manifest import FORMAT
from wx_catalog.artifacts.remote_folder import CONTENTS, explaining_read_faults
from wx_catalog.errors import WxError
from wx_catalog.storage.atomic import write_json
from wx_catalog.storage.location import Location
from wx_catalog.storage.threads import request_threads
from wx_catalog.storage.url import Url
from wx_catalog.transfer.run_files import document_at


def write_contents(catalog: Location, home: Location) -> None:
    """Bring the files of a catalog and of the dataset's folder `home` up to date."""
    threads = request_threads("contents", 2)
    folders = [["datasets"], ["dataset", "provenance", "tags"]]
    list(threads.map(_write_until_true, [catalog, home], folders))


def dataset_names(catalog: Location) -> list[str]:
    """The datasets in a catalog, from a listing or from what a push has left in place of one."""
    with explaining_read_faults():
        names: list[Any] = []
        with suppress(FileNotFoundError, PermissionError):
            names = [name for name in (catalog / "datasets").entries() if name.endswith("/")]
        names = names or (document_at(catalog / CONTENTS) or {}).get("datasets") or []
    if not names or not isinstance(names, list):
        raise WxError(
            f"{catalog}: holds no dataset, or gives no listing. Check the address and your "
            "credentials, or name the dataset."
        )
    return sorted(check_name(str(name).rstrip("/"), "dataset") for name in names)


def _write_until_true(place: Location, folders: list[str]) -> None:
    """Write until a later listing agrees, as another push may have added to the folders."""
    written = None
    while True:
        listings = request_threads().map(_names_in, [place / folder for folder in folders])
        contents = {"format": FORMAT, **dict(zip(folders, listings, strict=True))}
        if contents == written:
            return
        file = place / CONTENTS
        if isinstance(file, Url):
            file.write(json.dumps(contents).encode())
        else:
            write_json(Path(file.address), contents)
        written = contents


def _names_in(folder: Location) -> list[str]:
    with suppress(FileNotFoundError):
        return sorted(name for name in folder.entries() if not name.startswith("."))
    return []
