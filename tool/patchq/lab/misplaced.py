"""Notice a build or a test that uses the user's work tree or build folder in place of the proof's own."""

import itertools
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass

from patchq.build.workspace import Workspace
from patchq.config import FILE_NAME, Project
from patchq.lab.inputs import Inputs

_READ_THE_SOURCE = "Have it read the tree at PATCHQ_SOURCE, which is `{source}` in a command."
_NAMES_THE_SOURCE = re.compile(rb"PATCHQ_SOURCE|PATCHQ_INFO|\{source\}")
_COMMENT = re.compile(rb"^\s*(#|//).*", re.MULTILINE)


@dataclass(frozen=True)
class Misplaced:
    reason: str
    remedy: str


def misplaced_in_settings(project: Project, inputs: Inputs, key: str = "command") -> Misplaced | None:
    """Say why no run shows anything, if the build or that command of [test] is sure to read the work tree."""
    worktree = _worktree_pattern(project)
    if project.build_project and project.build_project.is_relative_to(project.worktree):
        remedy = "Keep the build project outside the work tree, and have it read the tree at PATCHQ_SOURCE."
        return Misplaced("`build.project` is in the work tree, not the tree under test", remedy)
    for name, command in _commands(project, key).items():
        if worktree.search(command.encode()):
            return _reads_the_work_tree(f"`{name}`")
        if not _NAMES_THE_SOURCE.search(command.encode()):
            for script in _readers(project, inputs, inputs.files_in(command)):
                return _reads_the_work_tree(script)
    return None


def misplaced_in_build(workspace: Workspace, inputs: Inputs) -> Misplaced | None:
    """Say why no run shows anything, if the last build used the work tree or a build folder of the project's."""
    worktree = os.fsencode(workspace.project.worktree) + b"/"
    spellings = worktree, worktree.replace(b" ", b"$ "), worktree.replace(b" ", b"\\ ")
    for name in ("build.ninja", "build.make"):
        for rules in workspace.build_dir.rglob(name):
            text = rules.read_bytes()
            if any(spelling in text for spelling in spellings):
                return _reads_the_work_tree("the build")
    for cache in inputs.cmake_caches():
        if cache.is_file() and os.fsencode(workspace.source.path) in cache.read_bytes():
            folder = os.path.relpath(cache.parent, workspace.project.root)
            remedy = "Have it build in PATCHQ_BUILD, which is `{build}` in a command, and remove that CMakeCache.txt."
            return Misplaced(f"the build keeps its files in {folder}, from one tree to the next", remedy)
    return None


def doubt_about_source(project: Project, inputs: Inputs, key: str = "command") -> str:
    """Say why the build and the tests may not see the tree under test, or return "" if there is no cause for doubt."""
    files = [path for path in inputs.at_start.files if path != FILE_NAME]
    if readers := _readers(project, inputs, filter(inputs.is_run_directly, files)):
        return f"{readers[0]} names the work tree, which proofs leave as it is. {_READ_THE_SOURCE}"
    commands = " ".join(_commands(project, key).values()).encode()
    if key == "command" and inputs.has_tests_in_tree:
        return ""
    if project.build_project and project.preset_folder:  # the preset's CMake files find the tree
        return ""
    if not any(map(_NAMES_THE_SOURCE.search, itertools.chain([commands], map(inputs.text_of, files)))):
        return f"Nothing in the build or the tests names the tree under test. {_READ_THE_SOURCE}"
    return ""


def _commands(project: Project, key: str) -> dict[str, str]:
    build, test = project.config.build, project.config.test
    commands = {"build.command": build.command, "test.prepare": test.prepare, f"test.{key}": getattr(test, key)}
    return commands | {"test.suite_test": test.suite_test}


def _reads_the_work_tree(what: str) -> Misplaced:
    return Misplaced(f"{what} reads the work tree in place of PATCHQ_SOURCE", _READ_THE_SOURCE)


def _readers(project: Project, inputs: Inputs, paths: Iterable[str]) -> list[str]:
    """Return those of the files that name the work tree outside comments, and never the tree under test."""
    worktree = _worktree_pattern(project)
    texts = {path: _COMMENT.sub(b"", inputs.text_of(path)) for path in sorted(paths)}
    return [path for path, text in texts.items() if worktree.search(text) and not _NAMES_THE_SOURCE.search(text)]


def _worktree_pattern(project: Project) -> re.Pattern[bytes]:
    """Match the work tree's path, or the command that prints it. A path of one word counts only before a slash."""
    path = os.fsencode(os.path.relpath(project.worktree, project.root))
    end = rb"(?![\w.-])" if b"/" in path else rb"/"
    # Below `{source}`, `{build}` or their variables, the same names are another folder.
    start = rb"(?<![\w.-])(?<!source\}/)(?<!build\}/)(?<!_BUILD/)(?<!_BUILD\}/)"
    return re.compile(start + re.escape(path) + end + rb"|\bpatchq source\b")
