"""Which of the project's own files a patch's tests depend on."""

import os
import re
import shlex
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from patchq.config import FILE_NAME, Project
from patchq.files import sha256_of
from patchq.gate.enclosing import unignored_files
from patchq.gate.mutants import find_mutants
from patchq.gate.patterns import matcher
from patchq.series.metadata import Metadata, named_path

_DERIVED = matcher([".git", "/.patchq", "/dist", "__pycache__", ".*_cache", ".hypothesis", "*.egg-info", ".DS_Store"])
_NOT_FOR_TESTS = matcher(
    ["/*.md", "/*.rst", "/*.log", "/docs", "/LICENSE*", "/.git*", "/.coverage*", "/.pre-commit-*", ".*.sw?", "*~"]
)


class Inputs:
    """A file is shared by all tests unless it is one patch's own. Paths start from the project's root."""

    def __init__(self, project: Project, patches: Iterable[Metadata], outputs: Iterable[Path] = ()) -> None:
        self._project, self._root = project, project.root
        settings, patches = project.config.test, list(patches)
        self._listed = None if settings.inputs is None else matcher(settings.inputs)
        self._in_commands = self._existing(shlex.split(project.config.build.command) + shlex.split(settings.command))
        self._named = {test: self._named_by(test) for patch in patches for test in patch.tests}
        self._tests = {path for paths in self._named.values() for path in paths if (self._root / path).is_file()}
        self._digest = cache(lambda file, _size, _changed: sha256_of(file))
        mutants = [path for patch in patches for pattern in patch.mutants for path in find_mutants(project, pattern)]
        self._unshared = self._tests | self._existing(mutants) | {self._relative(path.resolve()) for path in outputs}

    def is_shared(self, path: str) -> bool:
        if path in self._in_commands and not (self._root / path).is_dir():
            return True
        file, project = self._root / path, self._project
        is_patch = file.is_relative_to(project.patches) and re.search(r"(^|/)series$|\.(patch|diff)$", path, re.I)
        if is_patch or path in self._unshared or path == FILE_NAME or self._is_derived(path):
            return False
        if self._listed and self._listed(path):
            return True
        if _NOT_FOR_TESTS(path):
            return False
        build = project.config.build.project
        in_build = build and Path(os.path.normpath(file)).is_relative_to(project.path(build))
        return bool(in_build) or not (self._listed or path.startswith("../"))

    def own(self, patch: Metadata) -> set[str]:
        """What its tests name, and other patches' tests that those mention. A test's bare name may be in any file."""
        if "{tests}" not in self._project.config.test.command:
            return self._tests | {path for test in patch.tests for path in self._named[test]}
        found = set(pending := [path for test in patch.tests for path in self._named[test] or self._tests])
        while pending:
            text = file.read_bytes() if (file := self._root / pending.pop()).is_file() else b""
            pending += (more := {path for path in self._tests - found if _mentions(text, Path(path))})
            found |= more
        return found

    def hashes(self, patch: Metadata) -> dict[str, str]:
        paths = None if self._listed else unignored_files(self._root)
        listed = {*(self._walk(".") if paths is None else paths)}
        listed |= {path for name in listed for path in self._walk(name)}  # submodules, and links to folders
        own = [path for name in self.own(patch) for path in (name, *self._walk(name))]
        files = {path: self._root / path for path in (*filter(self.is_shared, listed | self._in_commands), *own)}
        stats = {path: file.stat() for path, file in files.items() if file.is_file()}
        return {path: self._digest(files[path], stat.st_size, stat.st_ctime_ns) for path, stat in stats.items()}

    def _walk(self, start: str) -> list[str]:
        paths: list[str] = []
        if self._is_derived(start):
            return paths
        for here, folders, files in os.walk(self._root / start):
            if "pyvenv.cfg" in files or "CMakeCache.txt" in files:
                files, folders[:] = [], []
            folders[:] = [name for name in folders if not self._is_derived(self._relative(Path(here, name)))]
            links = [name for name in folders if Path(here, name).is_symlink()]
            paths += [self._relative(Path(here, name)) for name in files + links]
        return paths

    def _is_derived(self, path: str) -> bool:
        return _DERIVED(path) or (self._root / path).is_relative_to(self._project.worktree)

    def _named_by(self, test: str) -> set[str]:
        """By the value itself, or by a word of the command such as `tests/{tests}.sh`."""
        words = [word for word in shlex.split(self._project.config.test.command) if "{tests}" in word]
        filled = [word.replace("{tests}", test.partition("::")[0]) for word in words]
        return self._existing([named_path(test), *filled])

    def _existing(self, words: Iterable[str]) -> set[str]:
        paths = (self._root / word for word in words if word)
        return {self._relative(path) for path in paths if os.path.exists(path)}  # noqa: PTH110 - Path's raises if long

    def _relative(self, path: Path) -> str:
        return os.path.relpath(path, self._root)


def _mentions(text: bytes, file: Path) -> bool:
    name, module = (re.escape(os.fsencode(part)) for part in (file.name, file.stem))
    return bool(re.search(rb"\b%s\b|^\s*(from|import)\b.*\b%s\b" % (name, module), text, re.MULTILINE))
