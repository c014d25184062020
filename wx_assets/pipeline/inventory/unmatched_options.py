"""Warning of each option of a source that matches nothing in any of its files.

Every file gives the entries that found nothing in it: its reader those that decide how it is read
(`Contents.unmatched`), and this module those that are applied to its pieces afterwards. An entry
is worth a warning if all files of the source give it.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wx_assets.config.selection import Selection
from wx_assets.config.sources import ReadOptions, SourceConfig
from wx_assets.pipeline.inventory.fingerprints import SourceFile
from wx_assets.sources.formats.sidecar import SidecarOptions, typed_options
from wx_assets.sources.model.protocol import Contents, Unmatched, unmatched_in_all
from wx_assets.sources.model.selection import ChannelNames
from wx_assets.sources.stores.blocks import StoreDescription
from wx_catalog.errors import listing, suggestion
from wx_catalog.storage.url import Url, is_url

# All that has an effect on a file that a user's own reader opens.
_OPTIONS_WITH_A_READER = {"reader", "rename", "units", "preliminary", "shift_hours"}


class DescribedFile(NamedTuple):
    """A source file with what its header says."""

    file: SourceFile
    contents: Contents


def unmatched_option_warnings(files: Sequence[DescribedFile], selection: Selection) -> list[str]:
    """A warning for each option, or entry of one, that has no effect on any file of its source."""
    by_source: dict[int, list[DescribedFile]] = {}
    for described in files:  # The files of a source share one object of options.
        by_source.setdefault(id(typed_options(described.file.options)), []).append(described)
    warnings = []
    for own_files in by_source.values():
        options = typed_options(own_files[0].file.options)
        unmatched = _unmatched_by_readers(own_files)
        unmatched |= _unmatched_names(own_files, options, selection)
        unmatched |= _unmatched_time_options(own_files, options, files)
        typed = set(options.non_defaults())
        if options.member == selection.member:
            typed -= {"member"}  # The dataset's is for all sources.
        for entry, cause in unmatched.items():
            if entry.partition(".")[0] in typed:
                warnings.append(
                    f"{_labels(own_files)}: `{entry}` on its source matches nothing. {cause}"
                )
    return warnings + _unmatched_member(files, selection) + _unmatched_renames(files, selection)


def source_warnings(
    sources: Sequence[SourceConfig], files: Sequence[SourceFile], selection: Selection
) -> list[str]:
    """Warnings of what no fingerprint covers: how the sources are found, and their `data.json`."""
    distinct_options = {id(file.options): file.options for file in files}.values()
    warnings = []
    for options in distinct_options:
        if isinstance(options, SidecarOptions):
            warnings += options.notes
    in_use = [typed_options(options).non_defaults() for options in distinct_options]
    for source in sources:
        url = Url(source.path) if is_url(source.path) else None
        name = url or source.path
        if source.anonymous and (url is None or url.is_web):
            warnings.append(
                f"{name}: `anonymous` on its source matches nothing. It is for s3:// and gs://, "
                "so remove it."
            )
        if source.dataset and not any(f"/{source.dataset}#" in file.label for file in files):
            warnings.append(
                f"{name}: `dataset` on its source matches nothing. This is the folder of another "
                f"dataset than {source.dataset!r}. Set `path` to the catalog."
            )
        typed = source.options().identity()
        if typed and source.options(selection.member).non_defaults() not in in_use:
            warnings.append(
                f"{name}: each of its files takes the options of a narrower source, so "
                f"{listing(f'`{key}`' for key in typed)} on this one matches nothing. "
                "Move that to the narrower sources."
            )
    return list(dict.fromkeys(warnings))


def _labels(files: Iterable[DescribedFile]) -> str:
    return listing((described.file.label for described in files), 1)


def _unmatched_by_readers(files: Iterable[DescribedFile]) -> Unmatched:
    """The description of a store speaks for its blocks. A user's own reader gets no options."""
    of_each_file = []
    for file, contents in files:
        if file.content.contents:
            if isinstance(file.content, StoreDescription):
                of_each_file.append(contents.unmatched)
        elif file.options.reader:
            unused = [key for key in file.options.identity() if key not in _OPTIONS_WITH_A_READER]
            cause = "A `reader` is not given it. Do that in the reader's code."
            of_each_file.append(dict.fromkeys(unused, cause))
        else:
            of_each_file.append(contents.unmatched)
    return unmatched_in_all(of_each_file)


def _renamable_names(contents: Contents) -> set[str]:
    """The names under which `rename` changes some channel of a file."""
    names = set(contents.refused)
    for piece in contents.pieces:
        names.update(piece.channels)
        if piece.levels:
            names.add(piece.name)
    return names


def _unmatched_names(
    files: Sequence[DescribedFile], options: ReadOptions, selection: Selection
) -> Unmatched:
    """The entries of `rename` and `units` that name nothing in these files."""
    if not options.rename and not options.units:
        return {}
    rename = selection.rename | (options.rename or {})
    known: dict[str, set[str]] = {"rename": set(), "units": set()}
    for _, contents in files:
        known["rename"] |= _renamable_names(contents)
        for variable in contents.refused:
            known["units"].update([variable, rename.get(variable, variable)])
        for piece in contents.pieces:
            names = ChannelNames.of(piece, rename)
            known["units"].update([piece.name, names.variable], names.channels)
    unmatched = {}
    for option, known_names in known.items():
        for name in getattr(options, option) or ():
            if name not in known_names:
                advice = suggestion(name, sorted(known_names))
                unmatched[f"{option}.{name}"] = f"No variable has that name. {advice}"
    return unmatched


def _unmatched_time_options(
    own_files: Sequence[DescribedFile], options: ReadOptions, all_files: Sequence[DescribedFile]
) -> Unmatched:
    """A preliminary source need not overlap another yet, but must have one to give way to."""
    if not _has_times(own_files):
        cause = "No variable has times. Remove it."
        return {"shift_hours": cause, "preliminary": cause}
    if options.preliminary:
        final_files = [each for each in all_files if not each.file.options.preliminary]
        if not _has_times(final_files):
            cause = "There is no other source to give way to. Set it only on the one that should."
            return {"preliminary": cause}
    return {}


def _has_times(files: Iterable[DescribedFile]) -> bool:
    return any(piece.times is not None for _, contents in files for piece in contents.pieces)


def _unmatched_member(files: Sequence[DescribedFile], selection: Selection) -> list[str]:
    """The dataset's `member` may be meant for only one of its sources."""
    if selection.member is None:
        return []
    problem = "`member` in wx.yaml matches nothing."
    own_files = [each for each in files if each.file.options.member == selection.member]
    if not own_files:
        return [f"{problem} Each source sets its own, so remove it."]
    cause = _unmatched_by_readers(own_files).get("member")
    return [f"{_labels(own_files)}: {problem} {cause}"] if cause else []


def _unmatched_renames(files: Sequence[DescribedFile], selection: Selection) -> list[str]:
    """Entries of the dataset's `rename` that a source overrules, or that name a whole array."""
    unmatched = set(selection.rename)
    for file, contents in files:
        if not unmatched:
            break
        unmatched -= _renamable_names(contents) - set(file.options.rename or ())
    return [
        f"`rename.{name}` in wx.yaml matches nothing. It is no channel or variable, or `rename` on "
        "its source comes first. Correct it, or remove it."
        for name in sorted(unmatched)
    ]
