"""Notice a change to the project's files, on which the evidence of a bump rests."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from patchq.config import FILE_NAME, Project
from patchq.errors import WouldLoseWorkError, listing
from patchq.files import sha256_of
from patchq.lab.inputs import Inputs
from patchq.lab.output import is_test_material
from patchq.listing import describe
from patchq.readings import note_input
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile
from patchq.series.metadata import is_surely_a_file, read_metadata
from patchq.stack.transaction.rescue import save_files
from patchq.stack.transaction.step import Step
from patchq.stack.transaction.transaction import transaction
from patchq.stack.writeback.project_file import Contents, ProjectFile, read_project_file

_LARGEST_COPY = 1 << 22  # of a larger file, only a digest is kept


class Watch:
    """The files as they are when it is made: all that git does not ignore, and those others that look like a test's.

    With `copies` it can put them back.
    """

    def __init__(
        self, project: Project, files: list[PatchFile], outputs: Iterable[Path], *, copies: bool = False
    ) -> None:
        self._project = project
        self._largest_copy = _LARGEST_COPY if copies else 0
        patches = read_metadata(files, project.config.patches)
        self._inputs = Inputs(project, patches, outputs)
        unnarrowed = replace(project.config, test=replace(project.config.test, inputs=None))
        self._all_inputs = Inputs(Project(project.root, unnarrowed), patches, outputs)
        tests = [FILE_NAME, *filter(self._inputs.is_run_directly, self._inputs.at_start.files)]
        self._test_texts = b"\n".join(map(self._inputs.text_of, tests))
        self._before = {path: self._version(path) for path in self._paths()}
        self._states = {path: describe(path.lstat()) for path in self._before}
        self._sizes = {path: path.lstat().st_size for path in self._before}

    def _paths(self) -> set[Path]:
        project = self._project
        census = self._all_inputs.census()
        names = {FILE_NAME, *census.files, *self._inputs.census().files, *filter(self._may_be_read, census.ignored)}
        paths = {Path(os.path.normpath(project.root / name)) for name in names}.union(project.patches.rglob("*"))
        return {own for path in paths for own in (path, path.resolve()) if own.is_file() or own.is_symlink()}

    def _may_be_read(self, name: str) -> bool:
        return is_test_material(name) or os.fsencode(Path(name).name) in self._test_texts

    def _version(self, path: Path) -> ProjectFile | str | None:
        """Return a file, or its digest, or None where there is none."""
        if path.is_symlink():
            return read_project_file(path)
        if not path.is_file():
            return None
        if path.stat().st_size > self._largest_copy:
            return sha256_of(path)
        return read_project_file(path)

    def _has_changed(self, path: Path) -> bool:
        if os.path.lexists(path) and describe(path.lstat()) == self._states.get(path):
            return False
        return self._version(path) != self._before.get(path)

    def _is_growing_log(self, path: Path) -> bool:
        """Whether a file has only grown, and is neither committed, nor a patch or a script, nor named by a test."""
        name = self._name(path)
        before = self._before.get(path)
        is_input = name in (FILE_NAME, *self._inputs.at_start.committed) or path.is_relative_to(self._project.patches)
        if is_input or is_surely_a_file(path.name) or self._may_be_read(name) or self._inputs.is_run_directly(name):
            return False
        if before is None or path.is_symlink() or not path.is_file():
            return False
        if isinstance(before, str):
            return path.stat().st_size > self._sizes[path]
        return path.read_bytes().startswith(before.data)

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self._project.root)

    def refuse_changes(self) -> None:
        """Raise if a setting, a test or a committed input has changed. What else tests leave behind may."""
        inputs = self._inputs.at_start
        relied_on = {FILE_NAME, *(inputs.committed & inputs.files.keys())}
        relied_on.update(filter(self._inputs.is_run_directly, inputs.files))
        paths = [path for path in sorted(self._before) if self._name(path) in relied_on]
        changed = [self._name(path) for path in paths if self._has_changed(path)]
        if changed:
            raise WouldLoseWorkError(
                "these files changed while `patchq bump` ran, so what it has checked may not hold:",
                detail=listing(changed),
                hint="The pin has not moved. Run the command again. If a test writes them, have it use PATCHQ_BUILD.",
            )

    def put_back(self, reporter: Reporter) -> list[str]:
        """Restore each file that has changed, save the version that this replaces, and return their names."""
        changed = [path for path in sorted({*self._before, *self._paths()}) if self._has_changed(path)]
        changed = [path for path in changed if not self._is_growing_log(path)]
        contents: Contents = {}
        for path in changed:
            before = self._before.get(path)
            if not isinstance(before, str) and (path.is_symlink() or not path.is_dir()):
                contents[path] = before
        if contents:
            self._write(contents, reporter)
        lost = [self._name(path) for path in changed if path not in contents]
        if lost:
            raise WouldLoseWorkError(
                "these files changed while the resolver ran, and patchq cannot put them back:",
                detail=listing(lost),
                hint="The pin has not moved. Restore them, and keep the resolver to the tree at PATCHQ_SOURCE.",
            )
        return [self._name(path) for path in changed]

    def _write(self, contents: Contents, reporter: Reporter) -> None:
        names = listing(f"  {self._name(path)}" for path in contents)
        reporter.warn(f"these files changed while the resolver ran, and are put back as they were:\n{names}")
        with transaction(self._project, reporter, as_given=True) as change:
            present = {path: file for path in contents if (file := read_project_file(path))}
            for path, file in present.items():
                note_input(file.data, path)
            if present:
                for saved in save_files(self._project, present):
                    reporter.warn(f"the changed version is saved in {saved.where}. To get it back:\n  {saved.restore}")
            change.commit(Step("bump", None, None, is_undoable=False), contents)
