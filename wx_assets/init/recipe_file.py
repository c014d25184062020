"""Reading a recipe: a wx.yaml with one dataset, from the folder `recipes` or of the user's own."""

from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from wx_assets.config.schema import DatasetConfig, ProjectConfig
from wx_catalog.errors import WxError, listing
from wx_catalog.settings.yaml_file import load_document

FOLDER = Path(__file__).with_name("recipes")


class _AsTyped(BaseModel):
    datasets: dict[str, dict[str, Any]]


class RecipeFile(NamedTuple):
    """The settings of a published model's dataset."""

    heading: list[str]  # The file's first lines of comment.
    config: DatasetConfig
    settings: dict[str, Any]  # The same, in the forms that the file has.


def read_recipe(name: str) -> RecipeFile:
    """Read the recipe of this name, or the file at this path."""
    known = {path.stem: path for path in FOLDER.glob("*.yaml")}
    path = known.get(name) or Path(name).expanduser()
    if not path.is_file():
        raise WxError(
            f"There is no recipe {name!r}. Choose from: {listing(sorted(known))}. Or give the path "
            f"of your own copy of a file in {FOLDER}."
        )
    config, *others = load_document(path, ProjectConfig).datasets.values()
    if others or not config.named_channels:
        raise WxError(f"{path}: a recipe has one dataset, which lists its `channels` by name.")
    (settings,) = load_document(path, _AsTyped).datasets.values()
    lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
    return RecipeFile(list(takewhile(lambda line: line.startswith("#"), lines)), config, settings)
