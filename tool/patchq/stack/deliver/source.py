"""The patched source as a build takes it: applied if the series has changed, with any edits left in."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from patchq.config import Project
from patchq.config.pin import Upstream
from patchq.errors import PatchqError
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile
from patchq.stack.operations.apply import apply_for_build
from patchq.stack.worktree.worktree import WorkTree


@dataclass(frozen=True)
class PatchedSource:
    path: Path
    pin: Upstream
    tree: str  # of the files as they stand
    dirty: bool
    patches: list[PatchFile]

    def as_json(self) -> dict[str, Any]:
        return {
            "source": str(self.path),
            "upstream": self.pin.commit or None,
            **({"rev": self.pin.rev} if self.pin.rev else {}),
            "tree": self.tree,
            "dirty": self.dirty,
            "patches": [patch.file for patch in self.patches],
        }


def prepare_source(
    project: Project, files: list[PatchFile], reporter: Reporter, *, strict: bool = False
) -> PatchedSource:
    """Apply the series if it has changed. With `strict`, a work tree that is not exactly the series is an error."""
    applied = apply_for_build(project, files, reporter)
    if applied.changed:
        reporter.step(f"Applied the series to {project.worktree}")
    worktree = WorkTree(project.worktree)
    record = applied.record
    survey = worktree.survey(untracked=True)
    clean = survey and survey.is_exactly(record.head) and not survey.untracked
    if clean:
        tree = record.tree
    else:
        tree = worktree.tree_on_disk()
    dirty = tree != record.tree or len(record.patches) < len(files)
    if dirty:
        if strict:
            if record.editing:
                problem = f"is stopped at {record.editing}"
            else:
                problem = "has edits that are in no patch"
            hint = "`patchq status` shows them. Run `patchq export`, or `patchq apply`."
            raise PatchqError(f"the work tree is not the series: it {problem}", hint=hint)
        reporter.warn("the work tree differs from the series, and is used as it stands. `patchq status` shows how.")
    return PatchedSource(worktree.root, project.config.upstream, tree, dirty, files[: len(record.patches)])
