"""The files outside the patched tree that a build or a test may read. Any test may read any of them."""

import os
import re
import shlex
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pathspec import GitIgnoreSpec

from patchq.config import FILE_NAME, Project
from patchq.enclosing import repository_files
from patchq.errors import UsageError
from patchq.files import digest_of, sha256_of
from patchq.lab.trees import find_mutants
from patchq.series.metadata import Metadata, named_path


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


_DERIVED = matcher(
    [".git", ".patchq", "/dist", "__pycache__", ".*_cache", ".hypothesis", "*.egg-info", ".DS_Store", ".*.sw?", "*~"]
)
_REPORTS = matcher(["/*.log", "/.coverage*", "/nohup.out"])
# What is written for people or for GitHub. It counts only where another input names it, or its ending.
_PROSE = matcher(
    [
        *("/*.md", "/*.rst", "/docs/**/*.md", "/docs/**/*.rst", "/LICENSE*"),
        *("/.github/workflows", "/.gitignore", "/.pre-commit-*"),
    ]
)
_LARGEST_SCRIPT = 1 << 20


@dataclass(frozen=True)
class Census:
    """The inputs at one moment: for each path, its mode, its size and the time of its last change."""

    files: dict[str, tuple[int, int, int]]
    ignored: dict[str, tuple[int, int, int]]  # by git, and named by nothing in patchq.toml. They are never read


class Inputs:
    """The files that verdicts depend on. Paths start from the project's root, and may lead out of it."""

    def __init__(self, project: Project, patches: Iterable[Metadata], outputs: Iterable[Path] = ()) -> None:
        self._project, self._root = project, project.root
        self._worktree, self._patches = self._relative(project.worktree), self._relative(project.patches)
        config, patches = project.config, list(patches)
        self._listed = None if config.test.inputs is None else matcher(config.test.inputs)
        self._named = {test: self._named_by(test) for patch in patches for test in patch.tests}
        self._tests = {path for paths in self._named.values() for path in paths}
        self.build_scripts = self._files_in(config.build.command)
        self.test_scripts = self._files_in(config.test.command)
        self._build_project = self._existing([config.build.project])
        mutants = [path for patch in patches for pattern in patch.mutants for path in find_mutants(project, pattern)]
        # These are no inputs: the cache's key has the mutant's tree, and the settings that matter.
        self._never = {FILE_NAME, *self._existing(mutants), *(self._relative(path.resolve()) for path in outputs)}

    def tests_of(self, patch: Metadata) -> set[str]:
        """Return the files and folders that a patch's `Test:` values name."""
        return {path for test in patch.tests for path in self._named[test]}

    def is_shared(self, path: str) -> bool:
        """Whether the path is an input for another reason than that a patch's `Test:` names it."""
        if path in self.build_scripts or path in self.test_scripts:
            return True
        is_patch = is_below(path, [self._patches]) and re.search(r"(^|/)series$|\.(patch|diff)$", path, re.I)
        if is_patch or path in self._never or is_below(path, [self._worktree]):
            return False
        if self._listed and self._listed(path):
            return True
        if self.is_test(path):
            return False
        if self._listed and not is_below(path, self._build_project):
            return False
        return not _PROSE(path) or self._is_mentioned(path)

    def is_derived(self, path: str) -> bool:
        """Whether the path is one that tools write by themselves, which counts only where git tracks it."""
        return _DERIVED(path) or _REPORTS(path) or is_below(path, [self._worktree])

    def is_test(self, path: str) -> bool:
        return is_below(path, self._tests) and path not in self._never

    def is_run_directly(self, path: str) -> bool:
        """Whether a command, a `Test:` value or `build.project` leads to the path."""
        return is_below(path, [*self.build_scripts, *self.test_scripts, *self._build_project]) or self.is_test(path)

    @cached_property
    def at_start(self) -> Census:
        return self.census()

    @cached_property
    def digest(self) -> str:
        """A digest of the inputs' names, kinds and content, as they were at the start."""
        files = self.at_start.files.items()
        return digest_of({path: (mode & 0o170100, sha256_of(self._root / path)) for path, (mode, _, _) in files})

    def census(self) -> Census:
        unignored, ignored = self._candidates()
        files = {path for path in unignored if self.is_shared(path) or self.is_test(path)}
        files |= {path for path in ignored if self.is_test(path) or (self._listed and self.is_shared(path))}
        files |= self.build_scripts | self.test_scripts
        return Census(self._stats(files), self._stats(filter(self.is_shared, ignored - files)))

    def cmake_caches(self) -> list[Path]:
        """Return the cache file of each CMake build folder that is not patchq's."""
        paths = (self._root / path for group in self._candidates() for path in group)
        return sorted(path for path in paths if path.name == "CMakeCache.txt")

    def text_of(self, path: str) -> bytes:
        """Return a file's content, or nothing if it is too large to be a script."""
        file = self._root / path
        return file.read_bytes() if file.is_file() and file.stat().st_size <= _LARGEST_SCRIPT else b""

    def _candidates(self) -> tuple[set[str], set[str]]:
        """Return every file that could be an input: those that git does not ignore, and those that it does."""
        # What patchq.toml and the patches name may lie outside the repository.
        starts = [
            re.split(r"[*?]", pattern)[0].rpartition("/")[0] for pattern in self._project.config.test.inputs or ()
        ]
        starts += [*(self._project.config.test.inputs or ()), *self._tests, *self._build_project]
        unignored = {path for start in starts if start.startswith("../") for path in self._walk(start)}
        listed = repository_files(self._root)
        if listed is None:
            return unignored | set(self._walk(".")), set()
        for path in map(self._relative, listed.tracked):
            unignored.update(self._walk(path) if (self._root / path).is_dir() else [path])
        unignored.update(path for start in listed.untracked for path in self._walk(self._relative(start)))
        return unignored, {path for start in listed.ignored for path in self._walk(self._relative(start))} - unignored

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

    def _is_mentioned(self, prose: str) -> bool:
        return any(mention in prose for mention in self._mentions)

    @cached_property
    def _mentions(self) -> set[str]:
        """The endings and names of prose that the commands or the other inputs have."""
        config = self._project.config
        paths = (path for path in self._candidates()[0] if not _PROSE(path))
        texts = [self.text_of(path) for path in paths if self.is_shared(path) or self.is_test(path)]
        texts.append(f"{config.build.command} {config.test.command}".encode())
        return {
            word.decode() for text in texts for word in re.findall(rb"(?:\.(?:md|rst|ya?ml|gitignore)|LICENSE)\b", text)
        }

    def _named_by(self, test: str) -> set[str]:
        """Return what a `Test:` value names by itself, or through a word of the command such as `tests/{tests}.sh`."""
        words = [word for word in shlex.split(self._project.config.test.command) if "{tests}" in word]
        filled = [word.replace("{tests}", test.partition("::")[0]) for word in words]
        return self._existing([named_path(test), *filled])

    def _files_in(self, command: str) -> set[str]:
        return {path for path in self._existing(shlex.split(command)) if (self._root / path).is_file()}

    def _existing(self, words: Iterable[str]) -> set[str]:
        paths = (self._root / word for word in words if word)
        return {self._relative(path) for path in paths if os.path.exists(path)}  # noqa: PTH110 - Path's raises if long

    def _relative(self, path: Path) -> str:
        return os.path.relpath(path, self._root)


def is_below(path: str, folders: Iterable[str]) -> bool:
    """Whether the path is one of these, or lies below one."""
    inside = not path.startswith("../")
    return any(path == folder or path.startswith(f"{folder}/") or (folder == "." and inside) for folder in folders)
