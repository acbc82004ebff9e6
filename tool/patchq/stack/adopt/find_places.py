"""Look through a project that is being adopted for its patches, and for the places where its build names upstream."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from patchq.config.pin import OtherPlace, Upstream
from patchq.enclosing import gitlink_at, top_folder
from patchq.files import content_of
from patchq.series.folder import SUFFIXES
from patchq.series.quilt import SERIES
from patchq.series.unlisted import looks_like_a_patch

_DEPTH = 4  # folders below the root
_MAX_SIZE = 1 << 18
_BUILD_FILES = (
    *("cmakelists.txt", "*.cmake", "makefile*", "*.mk", "dockerfile*", "*.dockerfile", "meson.build", "*.wrap"),
    *("*version*", "*commit*", "upstream*", "*.pin", "*.env", "*.sh", "*.nix", "*.bzl", "*.gradle", "*.gradle.kts"),
    *("*.properties", "*.yml", "*.yaml", "*.toml", "pom.xml", "build.rs", "setup.py", "package.json"),
)
_VALUE = r"([\w.+/-]+)"


def _folders(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Walk the project, but neither hidden folders nor other repositories."""
    for above, folders, files in os.walk(root):
        folder = Path(above)
        folders.sort()
        yield folder, list(folders), sorted(files)
        is_deep = len(folder.relative_to(root).parts) >= _DEPTH
        folders[:] = [
            name
            for name in folders
            if not is_deep and (name[0] != "." or name == ".github") and name != "node_modules"
            if not (folder / name / ".git").exists()
        ]


def folders_with_patches(root: Path) -> list[str]:
    """List the outermost folders below the root that hold patches, whatever they are called."""
    found: list[Path] = []
    for folder, _, files in _folders(root):
        named = (
            name for name in files if name.lower().removesuffix(".gz").endswith(SUFFIXES) or name.startswith("patch-")
        )
        has_patches = any(looks_like_a_patch(folder / name) for name in named) or (
            SERIES in files and folder.name == "patches"
        )
        if folder != root and has_patches and not any(map(folder.is_relative_to, found)):
            found.append(folder)
    return [str(folder.relative_to(root)) for folder in found]


def places_with_pin(root: Path, upstream: Upstream, patches: Path) -> list[OtherPlace]:
    """List the submodules that are at the pin, and the build's files that have its commit or its name."""
    names = [re.escape(upstream.rev)] if re.search(r"\d", upstream.rev) else []  # `master` may mean anything
    names += [f"{upstream.commit[:7]}[0-9a-f]*"] if upstream.commit else []
    pattern = re.compile(rf"(?<![\w.+/-])({'|'.join(names)})(?![\w+/-]|\.\w)")
    places, modules = [], content_of(top_folder(root) / ".gitmodules") or b""
    for folder, folders, files in _folders(root) if names else ():
        for inner in (str((folder / name).relative_to(root)) for name in folders):
            if os.fsencode(inner) in modules and upstream.commit and gitlink_at(root, inner) == upstream.commit:
                places.append(OtherPlace(submodule=inner))
        for path in (folder / name for name in files if any(fnmatch(name.lower(), usual) for usual in _BUILD_FILES)):
            with suppress(UnicodeDecodeError):
                if path.is_file() and path.stat().st_size < _MAX_SIZE and not path.is_relative_to(patches):
                    places += _places_in(str(path.relative_to(root)), path.read_text("utf-8-sig"), pattern, upstream)
    return places


def _places_in(file: str, text: str, pattern: re.Pattern[str], upstream: Upstream) -> list[OtherPlace]:
    def is_pin(value: str) -> bool:
        return value == upstream.rev or (len(value) >= 7 and upstream.commit.startswith(value))

    if is_pin(text.strip()):
        return [OtherPlace(file)]
    matches = []
    for found in (found for found in pattern.finditer(text) if is_pin(found[1])):
        # The words before it, and more of them until they lead to nothing but the pin.
        words = text[: found.start()].split()[-8:]
        for count in range(1, len(words) + 1):
            space = r"\s+" if text[found.start() - 1].isspace() else ""
            match = r"\s+".join(map(re.escape, words[-count:])) + space + _VALUE
            if re.search(r"\w", words[-count]) and all(map(is_pin, re.findall(match, text))):
                matches.append(match)
                break
    return [OtherPlace(file, match) for match in dict.fromkeys(matches)]
