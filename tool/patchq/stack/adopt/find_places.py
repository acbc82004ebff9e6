"""Look through a project that is being adopted for its patches, and for the places where its build names upstream."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from patchq.config.pin import OtherPlace, Upstream
from patchq.enclosing import gitlink_at, top_folder
from patchq.files import content_of
from patchq.series.folder import SUFFIXES
from patchq.series.quilt import SERIES
from patchq.series.unlisted import looks_like_a_patch
from patchq.upstream.resolve import is_tag

_DEPTH = 4  # folders below the root
_MAX_SIZE = 1 << 18
_BUILD_FILES = (
    *("cmakelists.txt", "*.cmake", "makefile*", "*.mk", "dockerfile*", "*.dockerfile", "meson.build", "*.wrap"),
    *("*version*", "*commit*", "upstream*", "*.pin", "*.env", "*.sh", "*.nix", "*.bzl", "*.gradle", "*.gradle.kts"),
    *("*.properties", "*.yml", "*.yaml", "*.toml", "pom.xml", "build.rs", "setup.py", "package.json"),
)
_NEARBY_LINES = 5
_WORD = r"[\w.+/-]+"
_URL = re.compile(r"(?:\w+://|git@)[^\s\"'),;]+")
_CALL = re.compile(r"\([^()]*\)")
# The words of a setting that says what kind of value it has, and not whose, such as `GIT_TAG` or `revision =`.
_PLAIN_WORDS = {
    *("set", "export", "arg", "env", "git", "fetch", "head", "repo", "src", "source", "pin"),
    *("tag", "ref", "rev", "revision", "commit", "branch", "version"),
}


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
    """List the submodules that are at the pin, and the build's files that have its commit or its tag."""
    if not upstream.commit:
        return []
    places = []
    modules = content_of(top_folder(root) / ".gitmodules") or b""
    tag = upstream.rev if is_tag(root, upstream) else ""  # a place that names a branch does not hold the pin
    finder = PinFinder(repository_name(upstream.git), upstream.commit, tag)
    for folder, folders, files in _folders(root):
        for inner in (str((folder / name).relative_to(root)) for name in folders):
            if os.fsencode(inner) in modules and gitlink_at(root, inner) == upstream.commit:
                places.append(OtherPlace(submodule=inner))
        for path in (folder / name for name in files if any(fnmatch(name.lower(), usual) for usual in _BUILD_FILES)):
            with suppress(UnicodeDecodeError):
                if path.is_file() and path.stat().st_size < _MAX_SIZE and not path.is_relative_to(patches):
                    places += finder.places_in(str(path.relative_to(root)), path.read_bytes().decode("utf-8-sig"))
    return places


def repository_name(location: str) -> str:
    return PurePosixPath(location.rpartition(":")[2].rstrip("/").removesuffix(".git")).name.strip(".")


class PinFinder:
    """Finds the pin in a text. Its commit is always upstream's, but any other project may have the same tag."""

    def __init__(self, name: str, commit: str, tag: str) -> None:
        self._name = name.lower()
        self._tag = tag
        forms = [commit[:length] for length in range(40, 6, -1)]
        if tag:
            forms.append(re.escape(tag))
        self._pin = re.compile(rf"(?<![\w.+/-])(?:{'|'.join(forms)})(?![\w+/-]|\.\w)")
        # llama.cpp is also LLAMA_CPP, LlamaCpp and LLAMA.
        spellings = [r"[\W_]?".join(re.findall(r"[a-z0-9]+", form)) for form in (self._name, self._name.split(".")[0])]
        words = "|".join(filter(None, [*spellings, "upstream", commit[:7] + "[0-9a-f]*"]))
        self._naming = re.compile(rf"(?<![a-z0-9])(?:{words})(?![a-z0-9])", re.IGNORECASE)

    def places_in(self, file: str, text: str) -> list[OtherPlace]:
        found = [match for match in self._pin.finditer(text) if match[0] != self._tag or self._is_ours(file, match)]
        if found and found[0][0] == text.strip():
            return [OtherPlace(file)]
        spans = {match.span() for match in found}
        patterns = [self._pattern_for(match, spans) for match in found]
        return [OtherPlace(file, pattern) for pattern in dict.fromkeys(patterns) if pattern]

    def _is_ours(self, file: str, tag: re.Match[str]) -> bool:
        """Whether what stands around a tag names upstream, and no other repository."""
        before = tag.string[: tag.start()]
        statement = _statement_around(tag.string, tag.start())
        urls = _URL.findall(statement)
        if urls:
            return any(map(self._is_our_url, urls))
        if self._naming.search(statement):
            return True
        if not _PLAIN_WORDS.issuperset(re.findall(r"[a-z]+", before.rpartition("\n")[2].lower())):
            return False
        # As in `REPO=URL` with `REV=TAG` below it, or in a file that is called after upstream.
        paragraph = re.split(r"\n\s*\n", before)[-1]
        urls = _URL.findall("\n".join(paragraph.split("\n")[-_NEARBY_LINES:]))
        if urls:
            return self._is_our_url(urls[-1])
        return bool(self._naming.search(file))

    def _is_our_url(self, url: str) -> bool:
        """Whether a URL is that of upstream's repository, or of an archive of it on a forge."""
        repository = re.split(r"(?:/-)?/(?:archive|releases)/", url.lower())[0]
        return repository_name(repository) == self._name

    def _pattern_for(self, found: re.Match[str], spans: set[tuple[int, int]]) -> str:
        """Return a pattern of as few of the words before a place as lead to nothing but such places."""
        text = found.string
        words = text[: found.start()].split()[-8:]
        space = ""
        if text[found.start() - 1].isspace():
            space = r"\s+"
        for count in range(1, len(words) + 1):
            # The pin may be among those words too, as in `COMMIT # TAG`, and will be another one later.
            parts = [_WORD.join(map(re.escape, self._pin.split(word))) for word in words[-count:]]
            pattern = r"\s+".join(parts) + space + f"({_WORD})"
            leads_to = {match.span(1) for match in re.finditer(pattern, text)}
            if re.search(r"\w", self._pin.sub("", words[-count])) and found.span() in leads_to and leads_to <= spans:
                return pattern
        return ""


def _statement_around(text: str, position: int) -> str:
    """Return the call around a position, or else its line."""
    for call in _CALL.finditer(text):
        if call.start() < position < call.end():
            return call[0]
    return text[:position].rpartition("\n")[2] + text[position:].partition("\n")[0]
