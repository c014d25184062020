"""`push` and `pull`, which are one copy in two directions.

The order is what makes a kill harmless: first the parts of a version and its provenance, then the
version itself, and last whatever names it: a run, tags, and the pointer to the latest.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from wx_catalog.artifacts.folder import DatasetFolder, check_name
from wx_catalog.artifacts.manifest import FORMAT
from wx_catalog.artifacts.provenance import RECEIVED
from wx_catalog.artifacts.remote_folder import RemoteDatasetFolder, explaining_read_faults
from wx_catalog.errors import WxError
from wx_catalog.storage.address import Address, public_settings
from wx_catalog.storage.atomic import explaining_write_faults
from wx_catalog.storage.location import Location
from wx_catalog.storage.url import Url
from wx_catalog.transfer.contents import write_contents
from wx_catalog.transfer.destination import Destination, age_of
from wx_catalog.transfer.run_files import RunFiles
from wx_catalog.transfer.shipment import Shipment
from wx_catalog.transfer.to_bucket import BucketDestination
from wx_catalog.transfer.to_folder import FolderDestination

_BUCKET_CURE = (
    "Check that the bucket exists, and that your credentials may list it and write to it. Then "
    "push again: what has been sent is kept."
)


@dataclass(frozen=True)
class CopyOptions:
    """What to copy, and what to do with what is there already."""

    version: str | None = None  # By default the run's, else the latest.
    run: str | None = None
    force: bool = False  # Replace tags, a run and the latest that differ at the destination.
    repair: bool = False  # Verify what is there already, and copy what is damaged again.


class _CopyOutcome(NamedTuple):
    """How a copy ended."""

    bytes_moved: int
    latest: str  # The version that is now the latest at the destination.
    refusals: list[str]  # What differs there, and was not replaced.


def push(source: DatasetFolder, catalog: Location, options: CopyOptions) -> dict[str, Any]:
    """Copy a version to a catalog in a bucket or a folder. Returns what `wx push --json` prints."""
    source.check_local("`wx push`")
    destination = _destination_at(catalog, source.name, repair=options.repair)
    _check_differ(source, destination.home)
    shipment = Shipment.of(source, options.version, options.run)
    with _explaining_faults(destination.home):
        outcome = _deliver(shipment, destination, force=options.force)
        write_contents(catalog, destination.home)
    return _result(shipment, destination, outcome) | {"bytes_sent": outcome.bytes_moved}


def pull(
    catalog: Location, folder: DatasetFolder, options: CopyOptions
) -> tuple[dict[str, Any], Shipment]:
    """Copy a version from any catalog. Returns what `wx pull --json` prints, and what came."""
    folder.check_local("`wx pull`")
    source = RemoteDatasetFolder.of(catalog, folder.name)
    _check_differ(folder, source.origin)
    destination = FolderDestination(folder, f"Pulling {folder.name}", repair=options.repair)
    try:
        with explaining_read_faults():
            shipment = Shipment.of(source, options.version, options.run)
        with _explaining_faults(destination.home):
            outcome = _deliver(shipment, destination, force=options.force)
    except (KeyError, TypeError, ValueError, AttributeError, ZeroDivisionError) as error:
        raise WxError(
            f"{source.origin}: its records are not as wx writes them ({error!r:.80}). Have the "
            "dataset pushed again."
        ) from error
    result = _result(shipment, destination, outcome)
    return result | {"bytes_fetched": outcome.bytes_moved}, shipment


def _destination_at(catalog: Location, name: str, *, repair: bool) -> Destination:
    title = f"Pushing {name}"
    if not isinstance(catalog, Url):
        return FolderDestination(DatasetFolder.at(catalog.address, name), title, repair=repair)
    if catalog.is_web:
        raise WxError(
            f"{catalog}: a web server is only read. Push to the folder or bucket that it serves."
        )
    if Address.parse(catalog.address).query:  # It would become part of each object's name.
        raise WxError(
            f"{catalog}: a bucket's address takes no token. Give it as for its cloud's CLI."
        )
    return BucketDestination(catalog / "datasets" / name, title, repair=repair)


def _check_differ(folder: DatasetFolder, other: Location) -> None:
    if other.local_path is not None and other.local_path.resolve() == folder.path.resolve():
        raise WxError(f"{folder.catalog}: is this project's own catalog. Name another.")


@contextmanager
def _explaining_faults(home: Location) -> Iterator[None]:
    if home.local_path is not None:
        with explaining_write_faults(home.local_path):
            yield
        return
    try:
        yield
    except OSError as error:
        cause = "access is denied" if isinstance(error, PermissionError) else error.strerror
        place = error.filename or home
        raise WxError(f"{place}: cannot be written ({cause}). {_BUCKET_CURE}") from error


def _deliver(shipment: Shipment, destination: Destination, *, force: bool) -> _CopyOutcome:
    refusals = []
    with destination.receiving():
        moved = destination.put_artifacts(shipment.parts)
        names = {name: _put_record(destination, name, shipment) for name in shipment.records}
        moved += destination.put_artifacts([shipment.dataset])
        if shipment.run is not None:
            record = names.get(shipment.run.pin.get("record", ""), names[shipment.newest_record])
            run = replace(shipment.run, pin=shipment.run.pin | {"record": record})
            earlier = RunFiles.find(destination.home_of_runs, run.name)
            if earlier is None or force or run.follows(earlier):
                moved += destination.put_run(_with_results_of(earlier, run), earlier)
            else:
                refusals.append(f"its run {run.name!r} is another one, or is further on")
        for tag in shipment.tags:
            tagged = _put_tag(destination, tag, shipment.version, force=force)
            if tagged != shipment.version:
                refusals.append(f"its tag {tag!r} names version {tagged}")
        latest = _offer_latest(destination, shipment, names[shipment.newest_record], force=force)
    return _CopyOutcome(moved, latest, refusals)


def _result(shipment: Shipment, destination: Destination, outcome: _CopyOutcome) -> dict[str, Any]:
    """What both commands print. A tag or a run that could not be copied is an error."""
    if outcome.refusals:
        raise WxError(
            f"{destination.home}: now has version {shipment.version}, but "
            f"{' and '.join(outcome.refusals)}. That was left as it is. Add --force to replace it."
        )
    warnings = []
    if shipment.latest and outcome.latest != shipment.version:
        warnings.append(
            f"{destination.home}: version {outcome.latest} was built later, and stays the latest. "
            "--force makes this one the latest."
        )
    return {
        "version": shipment.version,
        "latest": outcome.latest == shipment.version,
        "tags": shipment.tags,
        "run": shipment.run.name if shipment.run else None,
        "warnings": warnings,
    }


def _put_record(destination: Destination, name: str, shipment: Shipment) -> str:
    """Add a provenance record, and return its name there: the next free one, if it is taken."""
    record = shipment.records[name]
    while True:
        found = public_settings(destination.create(f"provenance/{name}.json", record))
        found.pop(RECEIVED, None)
        if found == public_settings(record):
            return name
        name = f"{int(name.partition('-')[0]) + 1:08}-{shipment.version}"


def _with_results_of(earlier: RunFiles | None, run: RunFiles) -> RunFiles:
    """The run, with the scores that only its earlier state has, as they were measured there."""
    if earlier is None or not run.follows(earlier):
        return run
    results = {name: file for name, file in earlier.files.items() if name.startswith("results/")}
    return replace(run, files=results | run.files)


def _put_tag(destination: Destination, tag: str, version: str, *, force: bool) -> str:
    """Add a tag, and return the version that it names there."""
    path = f"tags/{check_name(tag, 'tag')}.json"
    document = {"format": FORMAT, "version": version}
    tagged = destination.create(path, document)["version"]
    if tagged == version or not force:
        return tagged
    destination.write(path, document)
    return version


def _offer_latest(destination: Destination, shipment: Shipment, record: str, *, force: bool) -> str:
    """Return the version that is the latest afterwards.

    One that is not the latest where it comes from becomes so only where there is none.
    """
    scanned = age_of(shipment.latest)[0] if shipment.latest else 0.0
    pointer = {"format": FORMAT, "version": shipment.version, "record": record, "scanned": scanned}
    newest = destination.offer_latest(pointer)
    if force and shipment.latest and newest["version"] != shipment.version:
        newest = destination.offer_latest(pointer | {"scanned": age_of(newest)[0] + 0.001})
    return newest["version"]
