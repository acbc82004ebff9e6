"""The patch folder after a merge of the project: one side's text for each patch, with no conflict markers."""

import gzip
from dataclasses import replace
from pathlib import Path

from patchq.config import FILE_NAME, Project
from patchq.config.rewrite import Settings
from patchq.enclosing import ask_git, ask_paths, top_folder
from patchq.files import content_of
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile, read_series, series_files, with_levels
from patchq.series.names import in_order, usual_width
from patchq.series.quilt import SERIES, read_entry, rewrite_series
from patchq.stack.replay.merge_series import MergedSeries
from patchq.stack.store.merge import has_markers, merge_bytes
from patchq.stack.store.project_history import Past
from patchq.stack.writeback.patch_folder import follow, top_of
from patchq.stack.writeback.project_file import Contents, with_data


def provisional_folder(
    project: Project,
    pasts: tuple[Past | None, Past, Past],
    merged: MergedSeries,
    settings: bytes,
    unmerged: set[Path],
    reporter: Reporter,
) -> tuple[list[PatchFile], Contents]:
    """Return the patch files in their order, and the change that makes the folder and patchq.toml hold them."""
    folder = project.patches
    lists = [series_files(past.project.patches) if past else {} for past in pasts]
    tops = ["", *sorted({name.removesuffix(SERIES) for texts in lists[1:] for name in texts} - {""})]
    texts = [patch.file for patch in merged.patches]
    names = _names(merged, tops, is_listed=any(SERIES in side for side in lists[1:]))

    sides = [file for past in pasts if past for file in past.files]
    contents: Contents = {folder / file.file: None for file in sides if (folder / file.file).exists()}
    for path in sorted(unmerged & contents.keys()):
        if not has_markers(data := path.read_bytes()) and all(file.data != data for file in sides):
            reporter.warn(f"your own resolution of {path.name} is replaced. `patchq undo` brings it back.")
    for name, file in zip(names, texts, strict=True):
        if (folder / name).exists() and content_of(folder / name) == file.data:
            contents.pop(folder / name, None)
        else:
            contents |= with_data(
                folder / name, gzip.compress(file.data, mtime=0) if name.endswith(".gz") else file.data
            )

    levels: dict[str, int | None] = {}
    for top in (top for top in tops if any(top + SERIES in side for side in lists[1:])):
        union = merge_bytes(
            *(side.get(top + SERIES, "").encode(errors="surrogateescape") for side in lists), union=True
        )
        own = [(old, name) for old, name in zip(texts, names, strict=True) if top_of(name, tops) == top]
        entries: list[tuple[str, str, int | None]] = [
            (old.file.removeprefix(top), name.removeprefix(top), None) for old, name in own
        ]
        text = rewrite_series(union[0].decode(errors="surrogateescape"), entries)
        levels |= {top + entry[0]: entry[1] for entry in map(read_entry, text.split("\n")) if entry}
        contents |= with_data(folder / top / SERIES, text.encode(errors="surrogateescape"))

    files = [replace(file, file=name, strip=levels.get(name)) for name, file in zip(names, texts, strict=True)]
    renames = {old.file: new for old, new in zip(texts, files, strict=True)}
    followed = Settings(settings)
    followed.follow_patches(lambda reference: follow(reference, texts, files, renames))
    contents |= with_data(project.root / FILE_NAME, followed.data)
    # The levels are those of the tables before any was renamed.
    given = with_levels([replace(file, file=old.file) for old, file in zip(texts, files, strict=True)], project.config)
    return [replace(file, file=name) for file, name in zip(given, names, strict=True)], contents


def _names(merged: MergedSeries, tops: list[str], is_listed: bool) -> list[str]:
    """Return names that give the merged order. Both sides may have given one number to their new patches."""
    files = [patch.file for patch in merged.patches]
    on_top = [index for index, file in enumerate(files) if top_of(file.file, tops) == ""]
    names = [file.file for file in files]
    if not is_listed:
        ours = {files[index].number for index in on_top if not merged.patches[index].is_theirs_alone} - {None}
        clashing = {n for n, i in enumerate(on_top) if merged.patches[i].is_theirs_alone and files[i].number in ours}
        own = [names[index] for index in on_top]
        for index, name in zip(on_top, in_order(own, usual_width(own), clashing), strict=True):
            names[index] = name
    return names


def mark_resolved(project: Project) -> None:
    """Stage the series and the pin in the project's repository, as far as they have no conflict left."""
    top = top_folder(project.root)
    own = {
        project.root / FILE_NAME,
        *(project.root / place.file for place in project.config.upstream.also_in if place.file),
    }
    changed = [top / name for name in ask_paths(top, "diff", "--name-only", "--no-renames")]
    listed = [project.patches / file.file for file in read_series(project)]
    paths = [
        path
        for path in dict.fromkeys([*changed, *listed])
        if path in own
        or path in listed
        or (path.is_relative_to(project.patches) and (path.name == SERIES or not path.exists()))
        if not (path.is_file() and path not in listed and has_markers(path.read_bytes()))
    ]
    ask_git(
        top, "update-index", "--add", "--remove", "-z", "--stdin", stdin=b"".join(bytes(path) + b"\0" for path in paths)
    )
