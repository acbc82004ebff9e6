"""The patch folder in a merge of the project: as git has left it, and with one text for each patch and no markers."""

import gzip
import itertools
from collections.abc import Container, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from patchq.config import FILE_NAME, Project, load_config, parse_project
from patchq.config.rewrite import Settings
from patchq.enclosing import top_folder
from patchq.files import content_of
from patchq.readings import note_input
from patchq.series.folder import (
    SUFFIXES,
    PatchFile,
    is_mentioned,
    read_patch_file,
    series_files,
    visible_files,
    with_levels,
)
from patchq.series.model import blob_id
from patchq.series.names import in_order, usual_width, with_number
from patchq.series.quilt import SERIES, read_entry, rewrite_series
from patchq.stack.replay.merge_order import MergedFolder
from patchq.stack.replay.merge_series import MergedPatch, MergedSeries
from patchq.stack.store.line_merge import merge_bytes
from patchq.stack.store.merge import has_markers
from patchq.stack.store.merge_sides import unmerged_paths
from patchq.stack.store.project_history import Past
from patchq.stack.writeback.patch_folder import follow, selected, top_of
from patchq.stack.writeback.project_file import Contents, read_project_file, with_data

Pasts = tuple[Past | None, Past, Past]  # the merge's base, our side and theirs


def read_merged_folder(project: Project, pasts: Pasts, unmerged: set[Path], blobs: set[str]) -> MergedFolder:
    """Read the folder. `unmerged` are the paths in conflict in the index, and `blobs` the ids of their sides."""
    folder = project.patches
    names = (path.relative_to(folder).as_posix() for path in unmerged if path.is_relative_to(folder))
    conflicted = {name for name in names if not _is_resolved_by_hand(folder / name, blobs)}
    lists = _merged_lists(project, pasts, conflicted)
    levels: dict[str, int | None] = {}
    if SERIES not in lists:
        on_top = (name for name in visible_files(folder) if "/" not in name and name.lower().endswith(SUFFIXES))
        levels = dict.fromkeys(sorted(on_top, key=lambda name: PatchFile(name, b"").sort_key))
    levels |= {name: strip for name, strip in _entries(lists).items() if (folder / name).is_file()}

    if pasts[0]:
        in_base = {file.file for file in pasts[0].files}
    else:
        in_base = set()
    known = {file.file: file for past in pasts[1:] for file in past.files}
    disabled = {name for name in conflicted if is_mentioned(name, lists) and name not in levels}
    for name in known.keys() - levels.keys():
        if is_mentioned(name, lists) or (name in in_base and name not in conflicted and (folder / name).exists()):
            disabled.add(name)
        elif (folder / name).is_file():  # one side has added it, and the other a `series` file
            levels[name] = known[name].strip
    if any(name in conflicted for name in lists):  # then it has the lines of both sides
        for past in pasts[1:]:
            left_out = in_base - {file.file for file in past.files}
            disabled.update(name for name in left_out if (past.project.patches / name).exists())

    files = [read_patch_file(folder, name, strip) for name, strip in levels.items() if name not in conflicted]
    settled = {file.file: file for file in with_levels(files, project.config) if file.file not in disabled}
    listed = [name for name in levels if name not in disabled]
    is_ordered = SERIES in lists and conflicted.isdisjoint(lists)
    return MergedFolder(listed, settled, conflicted - lists.keys(), blobs, disabled, is_ordered)


def _is_resolved_by_hand(path: Path, blobs: set[str]) -> bool:
    """Whether a file in conflict has no markers, and is none of the versions that the index has."""
    data = content_of(path)
    if data is None or has_markers(data):
        return False
    return blobs.isdisjoint({blob_id(data), blob_id(data.replace(b"\r\n", b"\n"))})


def _merged_lists(project: Project, pasts: Pasts, conflicted: set[str]) -> dict[str, str]:
    """Return the text of each `series` file that counts. One in conflict gets the lines of both sides."""
    lists = {}
    for name in series_files(project.patches):
        data = (project.patches / name).read_bytes()
        if name in conflicted:
            sides = [(past and content_of(past.project.patches / name)) or b"" for past in pasts]
            data = merge_bytes(*sides, union=True)[0]
        lists[name] = data.decode(errors="surrogateescape")
    return lists


def _entries(lists: dict[str, str]) -> dict[str, int | None]:
    """Return each patch that the `series` files list, with its -p level."""
    found = {}
    for name, text in lists.items():
        for file, strip in filter(None, map(read_entry, text.split("\n"))):
            found[name.removesuffix(SERIES) + file] = strip
    return found


def provisional_folder(
    project: Project, pasts: Pasts, found: MergedFolder, merged: MergedSeries, settings: bytes
) -> tuple[list[PatchFile], Contents]:
    """Return the patch files in their order, and the change that makes the folder and patchq.toml hold them."""
    folder = project.patches
    marked = {name for name in series_files(folder) if has_markers((folder / name).read_bytes())}
    lists = _merged_lists(project, pasts, marked)
    tops = ["", *(name.removesuffix(SERIES) for name in lists)]
    taken = set(visible_files(folder)) - merged.replaced
    names = _names(merged.patches, tops, lists, taken)
    files = [replace(patch.file, file=name) for patch, name in zip(merged.patches, names, strict=True)]

    contents: Contents = {folder / name: None for name in merged.replaced - set(names)}
    for file in files:
        note_input(file.data)
        if file.file not in found.settled or found.settled[file.file].data != file.data:
            if file.file.endswith(".gz"):
                data = gzip.compress(file.data, mtime=0)
            else:
                data = file.data
            contents |= with_data(folder / file.file, data)
    for name, text in lists.items():
        top = name.removesuffix(SERIES)
        entries = [
            (was.removeprefix(top), file.file.removeprefix(top), file.strip)
            for was, file in zip(_listed_names(merged.patches), files, strict=True)
            if top_of(file.file, tops) == top
        ]
        lists[name] = rewrite_series(text, entries)
        contents |= with_data(folder / name, lists[name].encode(errors="surrogateescape"))

    followed = Settings(settings)
    followed.follow_patches(lambda reference: _followed(reference, pasts, merged.patches, files))
    _restore_tables(followed, pasts, merged.patches, files)
    contents |= with_data(project.root / FILE_NAME, followed.data)
    levels = _entries(lists)
    files = [replace(file, strip=levels.get(file.file)) for file in files]
    return with_levels(files, parse_project(project.root, followed.data).config), contents


def _listed_names(patches: list[MergedPatch]) -> list[str]:
    """Return the name of each patch's line in a `series` file. Of two with one name, the second has no line."""
    names = [patch.file.file for patch in patches]
    return [name if names.index(name) == index else "" for index, name in enumerate(names)]


def _names(patches: list[MergedPatch], tops: list[str], lists: Container[str], taken: set[str]) -> list[str]:
    """Return names that give the merged order. Both sides may have given one number, or one name, to new patches."""
    names = [patch.file.file for patch in patches]
    for top in dict.fromkeys(tops):
        indexes = [index for index, name in enumerate(names) if top_of(name, tops) == top]
        old = [names[index] for index in indexes]
        clashing = _clashing([patches[index] for index in indexes])
        if top + SERIES in lists:  # which gives the order, so any free number will do
            highest = max((PatchFile(name, b"").number or 0 for name in (*old, *taken)), default=0)
            new = list(old)
            for number, place in enumerate(sorted(clashing), highest + 1):
                new[place] = with_number(old[place], number, usual_width(old))
        else:
            new = in_order(old, usual_width(old), clashing)
        for index, name in zip(indexes, new, strict=True):
            names[index] = name
    for index, name in enumerate(names):
        path = PurePosixPath(name)
        others = (str(path.with_stem(f"{path.stem}_{number}")) for number in itertools.count(2))
        names[index] = next(choice for choice in itertools.chain([name], others) if choice not in taken)
        taken.add(names[index])
    return names


def _clashing(patches: list[MergedPatch]) -> set[int]:
    """Return the places of the patches that our side lacks, and whose number one of ours has in that folder."""
    numbers = [(PurePosixPath(patch.file.file).parent, patch.file.number) for patch in patches]
    ours = {place for place, patch in enumerate(patches) if patch.sides.ours not in (None, patch.sides.base)}
    used = {numbers[place] for place in ours if patches[place].file.number is not None}
    return {place for place, number in enumerate(numbers) if place not in ours and number in used}


def _followed(reference: str, pasts: Pasts, patches: list[MergedPatch], files: list[PatchFile]) -> str | None:
    """Return what a reference in patchq.toml must become, to mean the patch that it meant on its own side."""
    _, ours, theirs = pasts
    is_theirs = reference in theirs.config.patches and reference not in ours.config.patches
    renames = {}
    for patch, file in zip(patches, files, strict=True):
        layer = patch.sides.theirs if is_theirs else patch.sides.ours
        if layer:
            renames[layer.file.file] = file
    side = theirs if is_theirs else ours
    return follow(reference, side.files, files, renames)


def _restore_tables(settings: Settings, pasts: Pasts, patches: list[MergedPatch], files: list[PatchFile]) -> None:
    """Give each restored patch its table in patchq.toml again, which went with it."""
    for patch, file in zip(patches, files, strict=True):
        if not patch.sides.is_restored:
            continue
        if any(selected(files, key) == file for key in load_config(settings.data).patches):
            continue
        sides = [(other.sides.base, other.sides.ours, other.sides.theirs) for other in patches]
        layers = sides[files.index(file)]
        # It is taken from the side that kept the patch, or else from the base.
        index = next((index for index in (1, 2) if layers[index] not in (None, patch.sides.base)), 0)
        past = pasts[index]
        assert past
        versions = zip((row[index] for row in sides), files, strict=True)
        renames = {layer.file.file: new for layer, new in versions if layer}
        source = Settings(past.settings)
        source.follow_patches(partial(follow, old=past.files, new=files, renames=renames))
        for key in load_config(source.data).patches:
            if selected(files, key) == file:
                settings.add_patch_table(key, source)


def paths_to_stage(project: Project, files: list[PatchFile], contents: Contents) -> list[Path]:
    """Return what a finished merge stages: the files that it writes, and those of its own that git has in conflict."""
    top = top_folder(project.root)
    patches = {project.patches / file.file for file in files}
    settings = {project.root / FILE_NAME, *(project.patches / name for name in series_files(project.patches))}
    pins = {project.root / place.file for place in project.config.upstream.also_in if place.file}
    resolved = [
        path
        for path in unmerged_paths(top)
        if path in patches
        or path in settings
        or (path in pins and not has_markers(content_of(path) or b""))
        or (path.is_relative_to(project.patches) and not path.exists())
    ]
    return sorted({*resolved, *changed_paths(top, contents)})


def changed_paths(top: Path, contents: Contents) -> Iterable[Path]:
    """Return the repository's files that these contents change."""
    return (path for path, file in contents.items() if path.is_relative_to(top) and read_project_file(path) != file)
