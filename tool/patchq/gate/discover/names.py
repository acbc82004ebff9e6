"""From a case in the suite's report to the `Test:` value that runs it alone."""

import os
import re
import shlex
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import PurePosixPath

from patchq.config import Project
from patchq.lab.bench import Bench
from patchq.lab.junit import names_of
from patchq.lab.rooms import Variant
from patchq.lab.run import Subject
from patchq.lab.trees import Trees
from patchq.series.metadata import OF_SUITE

# A way to spell a case, given its class and its name. It gives "" where it does not apply.
Spelling = Callable[[str, str], str]


class Namer:
    """Runners differ in how they select a test, so it tries each usual way on a case that is known to pass."""

    def __init__(self, project: Project, trees: Trees, bench: Bench, series: Variant, passing: list[str]) -> None:
        self._project = project
        self._trees = trees
        self._bench = bench
        self._series = series
        self._passing = passing

    def subject(self, *values: str) -> Subject:
        return Subject.of_tests(self._project, values[0] if len(values) == 1 else "each test", values)

    def value_of(self, case: str) -> str:
        """Return the value for a case, or "" if no way to run a case by itself is known."""
        return self._spelling(*names_of(case)[-2:]) if self._spelling else ""

    def passing_value_of(self, case: str) -> str:
        """Return a value with which this very case was seen to pass by itself, or ""."""
        spelling = self._spelling_for(case)
        return spelling(*names_of(case)[-2:]) if spelling else ""

    def groups(self, most: int) -> dict[str, list[str]]:
        """Return values that together run the passing cases, each with its cases. None, if more than `most` are needed.

        Where there are too many of pytest's cases, each file stands for its own.
        """
        for is_whole_file in (False, True):
            groups: dict[str, list[str]] = {}
            for case in self._passing:
                value = self.value_of(case)
                if is_whole_file and ".py::" in value:
                    value = value.partition("::")[0]
                if value:
                    groups.setdefault(value, []).append(case)
            if len(groups) <= most:
                return groups
        return {}

    @cached_property
    def _spelling(self) -> Spelling | None:
        """The way that works for one of a few cases. Those go first whose names a regular expression would misread."""
        cases = sorted(self._passing, key=lambda case: _as_pattern("", case) == case)
        return next(filter(None, map(self._spelling_for, cases[:3])), None)

    def _spelling_for(self, case: str) -> Spelling | None:
        group, name = names_of(case)[-2:]
        tried = []
        for spelling in self._spellings():
            value = spelling(group, name)
            if not value:
                continue
            run = self._bench.baseline(self._series, self.subject(value))
            tried.append(run)
            ran = [names_of(other)[-1] for other in run.outcomes[0].passed]
            if run.passed and (name in ran or not ran):
                self._bench.keep(tried)  # the others failed for their spelling, and not for a fault of the machine
                return spelling
        return None

    def _spellings(self) -> list[Spelling]:
        settings = self._project.config.test
        usual: list[Spelling] = [self._as_node_id, _as_pattern, _as_name, _as_member]
        spellings: list[Spelling] = []
        if settings.suite_test:
            spellings += [partial(_for_suite_test, spelling) for spelling in usual]
        if "{tests}" in settings.command:
            spellings += usual
        return spellings

    def _as_node_id(self, group: str, name: str) -> str:
        """Spell one of pytest's cases, whose class is the dotted path of its file and then any classes."""
        parts = group.split(".")
        for folder in self._folders:
            for length in range(len(parts), 0, -1):
                path = f"{PurePosixPath(folder, *parts[:length])}.py"
                is_in_tree = self._trees.store.leaf(self._trees.top, os.fsencode(path))
                if is_in_tree or os.path.isfile(self._project.root / path):  # noqa: PTH113 - Path's raises if long
                    return "::".join([path, *parts[length:], name])
        return ""

    @cached_property
    def _folders(self) -> list[str]:
        """Return the folders from which pytest may count a file's path: those in the suite's command, and above."""
        words = [word.removeprefix("{source}/") for word in shlex.split(self._project.config.test.suite)]
        paths = [PurePosixPath(word) for word in words if not word.startswith(("-", "/"))]
        return list(dict.fromkeys([".", *(str(folder) for path in paths for folder in (path, *path.parents))]))


def _for_suite_test(spelling: Spelling, group: str, name: str) -> str:
    value = spelling(group, name)
    return OF_SUITE + value if value else ""


def _as_pattern(_group: str, name: str) -> str:
    """Spell a name as a regular expression, as ctest takes one. A dot matches itself too."""
    if name.lower() == "none":  # which as a `Test:` value would say that there is no test
        return f"({name})"
    return re.sub(r"[][\\^$*+?(){}|]", r"\\\g<0>", name)


def _as_name(_group: str, name: str) -> str:
    return name


def _as_member(group: str, name: str) -> str:
    """Spell a case as GoogleTest and unittest do."""
    return f"{group}.{name}" if group else ""
