"""Put a new series into the patch folder: its files' names, the `series` file, and what patchq.toml says of them."""

import gzip
import itertools
import os
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from patchq.config import FILE_NAME, Project
from patchq.config.pin import Upstream
from patchq.errors import UsageError, WouldLoseWorkError
from patchq.readings import read_input
from patchq.series.folder import GZIP, PatchFile, select, series_files, visible_files
from patchq.series.names import in_order, usual_width, with_number
from patchq.series.quilt import SERIES, read_entry, rewrite_series
from patchq.stack.writeback.patch_text import Rendered
from patchq.stack.writeback.project_file import Contents, new_file, read_project_file, with_data


@dataclass(frozen=True)
class FolderChange:
    """What happens to one file of the patch folder."""

    kind: str  # new, changed, renamed or removed
    file: str
    was: str = ""  # its old name, if that differs


@dataclass(frozen=True)
class FolderPlan:
    files: list[PatchFile]
    contents: Contents
    changes: list[FolderChange]
    removed_settings: list[str]  # as TOML


def named(project: Project, old: list[PatchFile], series: list[Rendered]) -> list[Rendered]:
    """Return the patches with names that give this order. With a `series` file, none is renamed.

    Subfolders with such a file apply after the top folder, so a patch that follows one of theirs moves in with it.
    """
    lists = list(series_files(project.patches))
    tops = ["", *(name.removesuffix(SERIES) for name in lists if name != SERIES)]
    groups: dict[str, list[Rendered]] = {top: [] for top in tops}
    reached = 0
    for item in series:
        own = top_of(item.new.file, tops)
        reached = max(reached, tops.index(own))
        if tops[reached] == own:
            name = item.new.file
        else:
            name = tops[reached] + PurePosixPath(item.new.file).name
        groups[tops[reached]].append(replace(item, new=replace(item.new, file=name)))
    return [
        item
        for top, group in groups.items()
        for item in _named_within(
            project, old, [f for f in old if top_of(f.file, tops) == top], group, top + SERIES in lists
        )
    ]


def top_of(file: str, tops: list[str]) -> str:
    """Return the innermost of these folders that holds the file."""
    return max((top for top in tops if file.startswith(top)), key=len)


def _named_within(
    project: Project, everything: list[PatchFile], old: list[PatchFile], series: list[Rendered], is_listed: bool
) -> list[Rendered]:
    width = usual_width([file.file for file in old])
    names = [item.new.file for item in series]
    own = {file.file for file in old}
    fresh = [index for index, item in enumerate(series) if not item.old or item.old.file not in own]
    if is_listed:
        numbers = itertools.count(max((file.number or 0 for file in old), default=0) + 1)
        if not old or any(file.number is not None for file in old):
            for index in fresh:
                names[index] = with_number(names[index], next(numbers), width)
    taken = {item.old.file for item in series if item.old and item.old.file in own}
    for index in fresh:
        stem = names[index].removesuffix(".patch")
        candidates = itertools.chain([names[index]], (f"{stem}-{n}.patch" for n in itertools.count(2)))
        names[index] = next(n for n in candidates if n not in taken and not _is_foreign(project, everything, n))
        taken.add(names[index])
    if not is_listed:
        follows_unnumbered = any(item.old and item.old.number is None for item in series)
        to_number = set(fresh)
        if follows_unnumbered:
            to_number = set()
        names = in_order(names, width, to_number)
    return [replace(item, new=replace(item.new, file=name)) for item, name in zip(series, names, strict=True)]


def plan(
    project: Project, old: list[PatchFile], series: list[Rendered], upstream: Upstream | None = None
) -> FolderPlan:
    folder = project.patches
    files = [item.new for item in series]
    renames = {item.old.file: item.new for item in series if item.old}
    contents: Contents = {folder / file.file: None for file in old}
    changes = [FolderChange("removed", file.file) for file in old if file.file not in renames]
    for item in series:
        name = item.new.file
        if _is_foreign(project, old, name):
            raise WouldLoseWorkError(f"{folder / name} is in the way", hint="Move it, then run the command again.")
        contents |= _placed(folder, item)
        if item.old is None:
            changes.append(FolderChange("new", name))
        elif item.old != item.new:
            kind = "renamed" if item.old.data == item.new.data else "changed"
            was = ""
            if item.old.file != name:
                was = item.old.file
            changes.append(FolderChange(kind, name, was))

    contents |= _listings(folder, series)
    contents |= covered_listings(folder, [file.file for file in old], series)
    removed_settings = []
    if upstream or (changes and project.config.patches):
        from patchq.config.rewrite import Settings  # late, as tomlkit is slow to load

        settings = Settings((project.root / FILE_NAME).read_bytes())
        settings.follow_patches(lambda reference: follow(reference, old, files, renames))
        if upstream:
            settings.set_pin(upstream)
        contents |= with_data(project.root / FILE_NAME, settings.data)
        removed_settings = settings.removed
    return FolderPlan(files, contents, changes, removed_settings)


def _listings(folder: Path, series: list[Rendered]) -> Contents:
    """Return the change that makes each `series` file list its patches."""
    lists = list(series_files(folder))
    tops = ["", *(name.removesuffix(SERIES) for name in lists)]
    contents: Contents = {}
    for name in lists:
        top = name.removesuffix(SERIES)
        entries = []
        for item in (item for item in series if top_of(item.new.file, tops) == top):
            was = ""
            if item.old and top_of(item.old.file, tops) == top:
                was = item.old.file
            entries.append((was.removeprefix(top), item.new.file.removeprefix(top), item.new.strip))
        text = rewrite_series((folder / name).read_bytes().decode(errors="surrogateescape"), entries)
        contents |= with_data(folder / name, text.encode(errors="surrogateescape"))
    return contents


def covered_listings(folder: Path, old: list[str], series: list[Rendered]) -> Contents:
    """Return the change that keeps those subfolders' `series` files true which the top one takes the place of.

    Their patches follow the series in name and order. A line for a patch that is not in the series stays.
    """
    counting = series_files(folder)
    contents: Contents = {}
    for name in visible_files(folder):
        if PurePosixPath(name).name != SERIES or name in counting or not (folder / name).is_file():
            continue
        top = name.removesuffix(SERIES)
        text = read_input(folder / name).decode(errors="surrogateescape")
        listed = [entry[0] for entry in map(read_entry, text.split("\n")) if entry]
        staying = []
        for item in (item for item in series if item.new.file.startswith(top)):
            was = ""
            if item.old:
                was = item.old.file.removeprefix(top)
            if was in listed or not was:
                staying.append((was, item.new.file.removeprefix(top), item.new.strip))
        entries: list[tuple[str, str, int | None]] = []
        for file in listed:
            if top + file not in old:
                entries.append((file, file, None))
            elif staying:
                entries.append(staying.pop(0))
        contents |= with_data(folder / name, rewrite_series(text, entries + staying).encode(errors="surrogateescape"))
    return contents


def _placed(folder: Path, item: Rendered) -> Contents:
    """Return the change that writes a patch. Renamed too, its file keeps its mode and gzip, or stays a link."""
    path = folder / item.new.file
    old = None
    if item.old:
        old = read_project_file(folder / item.old.file)
    if not (item.old and old):
        return {path: new_file(item.new.data)}
    if item.new.data == item.old.data:
        return {path: old}
    data = item.new.data
    if (folder / item.old.file).read_bytes().startswith(GZIP):
        data = gzip.compress(data, mtime=0)
    if old.is_link:
        return {path: old} | with_data(folder / item.old.file, data)
    return {path: replace(old, data=data)}


def _is_foreign(project: Project, old: list[PatchFile], name: str) -> bool:
    """Whether a file of this name exists and is not in the series, and so must not be overwritten."""
    return os.path.lexists(project.patches / name) and all(file.file != name for file in old)


def follow(reference: str, old: list[PatchFile], new: list[PatchFile], renames: dict[str, PatchFile]) -> str | None:
    """Return a reference to the same patch, as like the old one as can be, or None if the patch is gone."""
    meant = selected(old, reference)
    if meant is None:
        return reference
    now = renames.get(meant.file)
    if now is None:
        return None
    choices = (reference, now.name, PurePosixPath(now.file).stem)
    return next((choice for choice in choices if selected(new, choice) == now), now.file)


def selected(files: list[PatchFile], reference: str) -> PatchFile | None:
    try:
        return select(files, reference)
    except UsageError:
        return None
