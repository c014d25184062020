"""What wx's assets, jobs and sensors share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from wx_assets.config.project import Project
from wx_assets.config.schema import identifier
from wx_catalog.errors import WxError
from wx_catalog.storage.locks import locked

DATA_VERSION = "dagster/data_version"


@dataclass(frozen=True)
class DatasetRef:
    """One dataset of one `wx.yaml`, which each run and tick reads afresh."""

    config_path: Path
    dataset: str

    def load(self) -> Project:
        project = Project.load(self.config_path)
        project.dataset(self.dataset)
        return project

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([self.dataset, asset])

    def name(self, action: str) -> str:
        """Of a job, an op or a sensor."""
        return f"{action}_{identifier(self.dataset)}"

    def made_from(self, **versions: str) -> dict[str, str]:
        """Tags with the versions really used. Dagster would assume those it recorded last."""
        return {f"dagster/input_data_version/{self.dataset}/{a}": v for a, v in versions.items()}


def alive_lock(project: Project, run_id: str) -> Path:
    return project.output / "dagster" / "alive" / f"{run_id}.lock"


@contextmanager
def running(ref: DatasetRef, context: Any) -> Iterator[Project]:
    """Shows a user's mistake as its message. Its lock tells a sensor that this run still lives."""
    try:
        project = ref.load()
        with locked(lock := alive_lock(project, context.run.run_id)):
            try:
                yield project
            finally:
                lock.unlink(missing_ok=True)
    except WxError as error:
        raise dg.Failure(str(error), allow_retries=False) from None


def table(rows: list[dict[str, Any]]) -> dg.TableMetadataValue:
    """Cells show as plain text, which Markdown would not."""
    columns = [dg.TableColumn(name) for name in (rows[0] if rows else ["none"])]
    records = [dg.TableRecord({name: str(cell) for name, cell in row.items()}) for row in rows]
    return dg.MetadataValue.table(records, dg.TableSchema(columns))


def image(address: str) -> dg.MarkdownMetadataValue:
    return dg.MetadataValue.md(f"![]({address})")
