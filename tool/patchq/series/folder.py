"""The patch folder: which files count, in what order, and how a user refers to one."""

import hashlib
import itertools
import os
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from patchq import limits
from patchq.config import FILE_NAME, Config, Project, find_root
from patchq.enclosing import ask_paths, is_ignored, is_in_repository, top_folder
from patchq.errors import PatchError, SeriesFileError, SeriesTooLargeError, UsageError, listing, suggest
from patchq.git import GitError
from patchq.readings import read_input
from patchq.series.quilt import SERIES, read_entry

if TYPE_CHECKING:
    from patchq.series.model import Patch

SUFFIXES = (".patch", ".diff")
GZIP = b"\x1f\x8b"
_USUAL_PREFIX = re.compile(rb'^(diff --git|---|\+\+\+) "?[ab]/', re.MULTILINE)
_NUMBERED = re.compile(r"([0-9]+)[-_. ]*(.*)", re.DOTALL)


@dataclass(frozen=True)
class PatchFile:
    file: str  # from the patch folder
    data: bytes  # of a gzip file, what it holds
    strip: int | None = None  # the -p level, where one is given

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(b"-p%d\0" % (1 if self.strip is None else self.strip))
        digest.update(self.data)
        return digest.hexdigest()

    def parse(self, strip: int | None = None) -> "Patch":
        """Read it at this level, or else at its own, or else at the first at which it can be read."""
        level = self.strip if strip is None else strip
        try:
            return self._read(1 if level is None else level)
        except PatchError:
            if level is None and not _USUAL_PREFIX.search(self.data):
                # Only a file that is in the tree can show that a deeper level is meant.
                for patch in self.readings():
                    if patch.strip == 0 or any(change.hunks and change.hunks[0].old for change in patch.changes):
                        return patch
            raise

    def _read(self, level: int) -> "Patch":
        from patchq.series.reader import read_patch  # late, as an apply with nothing to do parses nothing

        if level not in self._parsed:
            self._parsed[level] = read_patch(self.file, self.data, level)
        return self._parsed[level]

    @cached_property
    def _parsed(self) -> dict[int, "Patch"]:
        return {}

    def readings(self) -> list["Patch"]:
        """Read it at each level that it may have, the lowest first."""
        found = []
        levels = list(range(limits.STRIP.most + 1))
        if self.strip is not None:
            levels = [self.strip]
        for level in levels:
            with suppress(PatchError):
                patch = self.parse(level)
                if level > 1 and self.strip is None and any(change.is_too_shallow for change in patch.changes):
                    break
                found.append(patch)
        return found

    @property
    def possible_paths(self) -> set[bytes]:
        """Every path that it may write or remove, on whatever tree."""
        usual = self.parse()
        if usual.has_usual_prefixes:
            readings = [usual]
        else:
            readings = self.readings()
        others = {path for patch in readings for change in patch.changes for path in change.other_paths}
        return others.union(*(patch.paths for patch in readings))

    @cached_property
    def stem(self) -> str:
        path = PurePosixPath(self.file.removesuffix(".gz"))
        if path.suffix.lower() in SUFFIXES:
            return path.stem
        return path.name

    @property
    def number(self) -> int | None:
        match = _NUMBERED.fullmatch(self.stem)
        if not match:
            return None
        return int(match[1])

    @property
    def name(self) -> str:
        """The file's name without its number and suffix."""
        match = _NUMBERED.fullmatch(self.stem)
        if match:
            return match[2]
        return self.stem

    @property
    def sort_key(self) -> tuple[bool, int, str]:
        number = self.number
        return number is None, number or 0, self.file


def read_series(project: Project) -> list[PatchFile]:
    """Read the project's patches in their order, each with the -p level that is given for it."""
    return with_levels(read_folder(project.patches), project.config)


def with_levels(files: list[PatchFile], config: Config) -> list[PatchFile]:
    """Give each patch the level of its table in patchq.toml, or else of its `series` file, or else of the folder."""
    own = {}
    for reference, settings in config.patches.items():
        if settings.strip is not None:
            with suppress(UsageError):  # reading the tables reports that
                own[select(files, reference).file] = settings.strip
    if not own and config.queue.strip is None:
        return files
    levelled = []
    for file in files:
        strip = own.get(file.file, file.strip)
        if strip is None:
            strip = config.queue.strip
        levelled.append(replace(file, strip=strip))
    return levelled


def read_folder(folder: Path) -> list[PatchFile]:
    if not folder.is_dir():
        if _is_empty_in_git(folder):
            return []
        raise UsageError(
            f"the patch folder {folder} does not exist", hint="Create it, or correct `queue.patches` in patchq.toml."
        )
    names = visible_files(folder)
    found = [name for name in names if name.lower().endswith(SUFFIXES)]
    lists = series_files(folder, names)
    listed: dict[str, int | None] = {}
    if SERIES not in lists:
        listed = dict.fromkeys(sorted((f for f in found if "/" not in f), key=lambda f: PatchFile(f, b"").sort_key))
    for name in lists:
        _add_listed(folder, name, listed)
    for file in found:
        if "/" in file and file not in listed and not is_mentioned(file, lists):
            remedy = "Move it up into the patch folder, or list it in a `series` file."
            raise SeriesFileError(file, 1, "this patch is in a subfolder, and no `series` file lists it", remedy=remedy)
    _check_sizes(folder, list(listed))
    patches = []
    total = 0
    for file, strip in listed.items():
        patches.append(read_patch_file(folder, file, strip))
        total += len(patches[-1].data)
        _check_total(file, total)
    return patches


def _is_empty_in_git(folder: Path) -> bool:
    """Whether a patch folder is missing only because git keeps no empty one, and not misspelt, moved or left out."""
    top = top_folder(folder)
    if os.path.lexists(folder) or not is_in_repository(folder) or is_ignored(folder, is_folder=True):
        return False
    name = str(folder.relative_to(top))
    try:
        root = find_root(folder)
        tracked = [top / path for path in ask_paths(top, "ls-files")]
        if root / FILE_NAME not in tracked or any(folder in path.parents for path in tracked):
            return False
        others = [root / path for path in ask_paths(root, "ls-files", "--cached", "--others", "--exclude-standard")]
        if not any(path.suffix.lower() in SUFFIXES or path.name == SERIES for path in others):
            return True
        # There are patches elsewhere, so the history must show that this folder's last ones were deleted.
        last = ask_paths(top, "log", "-1", "--format=", "--name-status", "-M", "--full-diff", "--", name)
    except (GitError, UsageError):
        return False
    kinds = [kind.strip() for kind, path in itertools.pairwise(last) if path.startswith(f"{name}/")]
    return set(kinds) == {"D"}


def read_patch_file(folder: Path, file: str, strip: int | None) -> PatchFile:
    return PatchFile(file, _unpacked(file, read_input(folder / file)), strip)


def holds_patches(folder: Path) -> bool:
    names = []
    if folder.is_dir():
        names = visible_files(folder)
    return any(name == SERIES or name.lower().endswith(SUFFIXES) for name in names)


def visible_files(folder: Path) -> list[str]:
    """List the folder's files at any depth. Hidden ones are editors' locks and macOS's resource forks."""
    found = []
    for above, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        prefix = f"{os.path.relpath(above, folder)}/".removeprefix("./")
        found += [prefix + name for name in files if not name.startswith(".")]
    return sorted(found)


def series_files(folder: Path, names: list[str] | None = None) -> dict[str, str]:
    """Return the text of each `series` file that counts, in the order in which they apply.

    That of a subfolder does not count if the top one mentions anything in that folder.
    """
    lists: dict[str, str] = {}
    if names is None:
        names = visible_files(folder)
    paths = [PurePosixPath(name) for name in names]
    for path in sorted((path for path in paths if path.name == SERIES), key=lambda path: path.parent.parts):
        is_covered = re.search(rf"(?<![^\s#/]){re.escape(str(path.parent))}/", lists.get(SERIES, ""))
        if (folder / path).is_file() and not is_covered:
            lists[str(path)] = _read_list(folder / path)
    return lists


def _read_list(file: Path) -> str:
    return re.sub(r"\r\n?", "\n", read_input(file).decode("utf-8-sig", "surrogateescape"))


def is_mentioned(file: str, lists: dict[str, str]) -> bool:
    """Whether a `series` file names this one, if only behind a `#`, which is quilt's way to switch a patch off."""
    for name, text in lists.items():
        prefix = name.removesuffix(SERIES)
        if file.startswith(prefix) and re.search(
            rf"(?<![^\s#/]){re.escape(file.removeprefix(prefix))}(?![\w.-])", text
        ):
            return True
    return False


def _add_listed(folder: Path, name: str, listed: dict[str, int | None]) -> None:
    """Add each patch of one `series` file, with its -p level."""
    text = _read_list(folder / name)
    for number, line in enumerate(text.split("\n"), 1):
        entry = read_entry(line)
        if entry is None:
            continue
        file = name.removesuffix(SERIES) + entry[0]
        if "\0" in file or not (folder / file).is_file():
            raise SeriesFileError(name, number, f"it lists {entry[0]!r}, and there is no such file")
        if file in listed:
            raise SeriesFileError(name, number, f"it lists {entry[0]} twice")
        listed[file] = entry[1]


def _unpacked(file: str, data: bytes) -> bytes:
    if not data.startswith(GZIP):
        return data
    import gzip  # late, as few patches need it
    import io

    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limits.PATCH_SIZE.most + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise PatchError(file, 1, f"this gzip file is damaged: {error}") from None
    if len(data) > limits.PATCH_SIZE.most:
        raise PatchError(file, 1, f"unpacked, the file is larger than the limit of {limits.PATCH_SIZE}")
    return data


_FOLD = "Fold patches together, or pin a commit of your fork that has the older ones."


def _check_sizes(folder: Path, files: list[str]) -> None:
    if len(files) > limits.PATCH_COUNT.most:
        cause = f"the series has {len(files):,} patches, and the limit is {limits.PATCH_COUNT}"
        raise SeriesTooLargeError(files[-1], 1, cause, remedy=_FOLD)
    total = 0
    for file in files:
        path = folder / file
        if not path.is_file():
            raise PatchError(file, 1, "this is a broken symlink or a special file")
        size = path.stat().st_size
        total += size
        if size > limits.PATCH_SIZE.most:
            raise PatchError(file, 1, f"the file is larger than the limit of {limits.PATCH_SIZE}")
        _check_total(file, total)


def _check_total(file: str, total: int) -> None:
    if total > limits.SERIES_SIZE.most:
        cause = f"with this file the series is larger than the limit of {limits.SERIES_SIZE}"
        raise SeriesTooLargeError(file, 1, cause, remedy=_FOLD)


def select(patches: list[PatchFile], reference: str) -> PatchFile:
    """Return the patch that a file name, a number, a name without its number, or a prefix of one of these means."""
    base = PurePosixPath(reference).name  # shell completion gives patches/0001-x.patch
    is_number = reference.isascii() and reference.isdecimal()
    readings = (
        [p for p in patches if reference == p.file],
        [p for p in patches if is_number and int(reference) == p.number],
        [p for p in patches if base in (PurePosixPath(p.file).name, p.stem, p.name)],
        [p for p in patches if not is_number and any(x.startswith(reference) for x in (p.file, p.stem, p.name))],
    )
    matches = next((found for found in readings if found and reference), [])
    if not matches:
        raise UsageError(f"no patch matches `{reference}`", hint=suggest(reference, (p.name for p in patches)))
    if len(matches) > 1:
        raise UsageError(
            f"`{reference}` matches {len(matches)} patches:",
            detail=listing(p.file for p in matches),
            hint="Give the whole file name.",
        )
    return matches[0]
