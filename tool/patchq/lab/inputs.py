"""The files outside the patched tree that a build or a test may read. Any test may read any of them."""

import os
import re
import shlex
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pathspec import GitIgnoreSpec

from patchq.config import FILE_NAME, Project
from patchq.enclosing import repository_files
from patchq.errors import UsageError
from patchq.files import digest_of, sha256_of
from patchq.lab.output import is_test_material
from patchq.lab.trees import find_mutants
from patchq.series.metadata import Metadata, is_surely_a_file, named_path


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Return a test of whether a path, or a folder above it, matches. A path that is given outright always does."""
    given = [pattern.rstrip("/") for pattern in patterns]
    lines = [pattern[1:] if pattern.startswith("./") else pattern for pattern in given]
    try:
        spec = GitIgnoreSpec.from_lines(lines)
    except ValueError as error:
        raise UsageError(f"patchq.toml has a pattern that cannot be read: {error}") from None
    # In these, .gitignore would see a class of characters, a comment, an exception or an escape.
    outright = tuple(f"{line.lstrip('/')}/" for line in lines if {*line} & {*"[#!\\"})
    return lambda path: f"{path}/".startswith(outright) or spec.match_file(path)


# What tools write by themselves. It counts only where git tracks it.
_DERIVED = matcher(
    [
        *(".git", ".patchq", "/dist/.gitignore", "/dist/*+*.b???????????-*.whl"),
        *("__pycache__", ".*_cache", ".hypothesis", "*.egg-info", "/.coverage*", ".DS_Store", ".*.sw?", "*~"),
    ]
)
# How each format of patchq's reports begins.
_OWN_REPORT = re.compile(
    rb'\{\s+"format": \d+,\s+"ok": |## patchq|<\?xml.*<testsuites>\s*<testsuite name="patchq |<!doctype.*<title>patchq',
    re.DOTALL,
)
_LARGEST_SCRIPT = 1 << 20


@dataclass(frozen=True)
class Census:
    """The inputs at one moment: for each path, its mode, its size and the time of its last change."""

    files: dict[str, tuple[int, int, int]]
    ignored: dict[str, tuple[int, int, int]]  # by git, and named by nothing in patchq.toml. They are never read
    committed: set[str]
    local: set[str]  # of `files`, those that git ignores or that lie outside the repository


class Inputs:
    """The files that verdicts depend on. Paths start from the project's root, and may lead out of it."""

    def __init__(self, project: Project, patches: Iterable[Metadata], outputs: Iterable[Path] = ()) -> None:
        config = project.config
        patches = list(patches)
        self._project = project
        self._root = project.root
        self._worktree = self._relative(project.worktree)
        self._listed = None if config.test.inputs is None else matcher(config.test.inputs)
        self._named = {test: self._named_by(test) for patch in patches for test in patch.tests}
        self._tests = {path for paths in self._named.values() for path in paths}
        self.has_tests_in_tree = any(
            is_surely_a_file(named_path(test, config.test.command)) and not paths for test, paths in self._named.items()
        )
        commands = [config.build.command, config.test.prepare, config.test.command]
        commands += [config.test.suite, config.test.suite_test]
        self._scripts = {path for command in commands for path in self.files_in(command)}
        self._build_project = self._existing([config.build.project])
        # A key has the tree that the patches give, so their files are no inputs.
        series = [project.patches / patch.file for patch in patches] + list(project.patches.rglob("series"))
        self._never = {self._relative(path) for path in (*series, *map(Path.resolve, outputs))}

    def tests_of(self, patch: Metadata) -> set[str]:
        """Return the files and folders that a patch's `Test:` values name."""
        return {path for test in patch.tests for path in self._named[test]}

    def files_in(self, command: str) -> set[str]:
        return {path for path in self._existing(shlex.split(command)) if (self._root / path).is_file()}

    def is_shared(self, path: str) -> bool:
        """Whether the path is an input for another reason than that a patch's `Test:` names it."""
        if path in self._scripts:
            return True
        if path in self._never or is_below(path, [self._worktree]):
            return False
        if self._listed and self._listed(path):
            return True
        return not self.is_test(path) and (not self._listed or is_below(path, self._build_project))

    def is_test(self, path: str) -> bool:
        return is_below(path, self._tests) and path not in self._never

    def is_run_directly(self, path: str) -> bool:
        """Whether a command, a `Test:` value or `build.project` leads to the path."""
        return is_below(path, [*self._scripts, *self._build_project]) or self.is_test(path)

    def is_derived(self, path: str) -> bool:
        """Whether tools write the path by themselves, as patchq does its reports and what it prints."""
        if _DERIVED(path) or is_below(path, [self._worktree]):
            return True
        file = self._root / path
        with suppress(OSError):
            if file.is_file():
                with file.open("rb") as stream:
                    is_output = any(os.path.sameopenfile(stream.fileno(), own) for own in (1, 2))
                    return is_output or (bool(_OWN_REPORT.match(stream.read(500))) and path not in self._tests)
        return False

    @cached_property
    def at_start(self) -> Census:
        return self.census()

    @cached_property
    def digests(self) -> dict[str, str]:
        """For each input, a digest of its kind and its content at the start."""
        files = self.at_start.files.items()
        return {path: digest_of(mode & 0o170100, sha256_of(self._root / path)) for path, (mode, _, _) in files}

    def fingerprints(self, patches: Iterable[Metadata]) -> dict[str, str]:
        """Return digests of what all runs of one gate must share, each under its name for the user.

        A file that is not committed may be one machine's own. It counts by itself, if it looks like a test's helper.
        """
        patches = list(patches)
        mutants = [path for patch in patches for each in patch.mutants for path in find_mutants(self._project, each)]
        tests = {path for path in self.digests if self.is_test(path) or path in self._scripts}
        others = {path: digest for path, digest in self.digests.items() if path not in tests}
        committed = self.at_start.committed
        parts = {
            FILE_NAME: sha256_of(self._root / FILE_NAME),
            "what the patches say": [vars(patch) for patch in patches],
            "the mutants": {path: sha256_of(self._root / path) for path in mutants},
            "the tests": {path: self.digests[path] for path in tests if path not in self.at_start.local},
            "the committed files": {path: digest for path, digest in others.items() if path in committed},
        }
        for path in sorted(others.keys() - committed - self.at_start.local):
            if is_test_material(path) or is_surely_a_file(Path(path).name):
                parts.setdefault(path, others[path])
        return {name: digest_of(part)[:16] for name, part in parts.items()}

    def census(self) -> Census:
        committed, untracked, ignored = self._candidates()
        files = {path for path in committed | untracked if self.is_shared(path) or self.is_test(path)}
        files |= {path for path in ignored if self.is_test(path) or (self._listed and self.is_shared(path))}
        files |= self._scripts
        others = filter(self.is_shared, ignored - files)
        return Census(self._stats(files), self._stats(others), committed, files - committed - untracked)

    def cmake_caches(self) -> list[Path]:
        """Return the cache file of each CMake build folder that is not patchq's."""
        paths = (self._root / path for group in self._candidates() for path in group)
        return sorted(path for path in paths if path.name == "CMakeCache.txt")

    def text_of(self, path: str) -> bytes:
        """Return a file's content, or nothing if it is too large to be a script."""
        file = self._root / path
        return file.read_bytes() if file.is_file() and file.stat().st_size <= _LARGEST_SCRIPT else b""

    def _candidates(self) -> tuple[set[str], set[str], set[str]]:
        """Return every file that could be an input: those that git tracks, the others, and those that it ignores."""
        # What patchq.toml and the patches name may lie outside the repository.
        patterns = self._project.config.test.inputs or []
        starts = [re.split(r"[*?]", pattern)[0].rpartition("/")[0] for pattern in patterns]
        starts += [*patterns, *self._tests, *self._build_project]
        untracked = {path for start in starts if start.startswith("../") for path in self._walk(start)}
        listed = repository_files(self._root)
        if listed is None:
            return set(), untracked | set(self._walk(".")), set()
        tracked: set[str] = set()
        for path in map(self._relative, listed.tracked):
            tracked.update(self._walk(path) if (self._root / path).is_dir() else [path])
        untracked.update(path for start in listed.untracked for path in self._walk(self._relative(start)))
        ignored = {path for start in listed.ignored for path in self._walk(self._relative(start))}
        return tracked, untracked - tracked, ignored - tracked - untracked

    def _walk(self, start: str, above: tuple[Path, ...] = ()) -> Iterator[str]:
        """Yield the files at or below a path, through links too. Of a CMake build folder, only its cache file."""
        here = self._root / start
        if self.is_derived(start):
            return
        if not os.path.isdir(here):  # noqa: PTH112 - Path's raises for a name that is too long
            yield start
            return
        names = os.listdir(here) if os.access(here, os.R_OK | os.X_OK) else []  # noqa: PTH208
        if "pyvenv.cfg" in names or here.resolve() in above:
            return
        if "CMakeCache.txt" in names and "CMakeLists.txt" not in names and FILE_NAME not in names:
            names = ["CMakeCache.txt"]
        for name in names:
            yield from self._walk(os.path.normpath(f"{start}/{name}"), (*above, here.resolve()))

    def _stats(self, paths: Iterable[str]) -> dict[str, tuple[int, int, int]]:
        stats = {}
        for path in paths:
            with suppress(OSError):  # a broken link, or a file that has just been removed
                found = (self._root / path).stat()
                if stat.S_ISREG(found.st_mode) and os.access(self._root / path, os.R_OK):
                    stats[path] = found.st_mode, found.st_size, found.st_ctime_ns
        return stats

    def _named_by(self, test: str) -> set[str]:
        """Return what a `Test:` value names by itself, or through a word of the command such as `tests/{tests}.sh`."""
        command = self._project.config.test.command
        words = [word for word in shlex.split(command) if "{tests}" in word]
        filled = [word.replace("{tests}", test.partition("::")[0]) for word in words]
        return self._existing([named_path(test, command), *filled])

    def _existing(self, words: Iterable[str]) -> set[str]:
        paths = (self._root / word for word in words if word)
        return {self._relative(path) for path in paths if os.path.exists(path)}  # noqa: PTH110 - Path's raises if long

    def _relative(self, path: Path) -> str:
        return os.path.relpath(path, self._root)


def is_below(path: str, folders: Collection[str]) -> bool:
    """Whether the path is one of these, or lies below one."""
    if "." in folders and not path.startswith("../"):
        return True
    while path and path not in folders:
        path = path.rpartition("/")[0]
    return bool(path)
