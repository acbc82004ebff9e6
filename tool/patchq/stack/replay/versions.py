"""Two versions of a series: each patch as a change from one tree to another, and which is which."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from patchq.config import Project
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile
from patchq.stack.store.apply_series import base_commit, commit_series
from patchq.stack.store.base_tree import import_base
from patchq.stack.store.diffs import changed_lines
from patchq.stack.store.objects import Store, StoredCommit
from patchq.stack.store.record import Record


@dataclass(frozen=True, eq=False)
class Version:
    """One patch of a series that has been applied."""

    file: PatchFile
    before: str
    commits: list[StoredCommit]
    strip: int | None  # the -p level at which it applied

    @property
    def after(self) -> str:
        return self.commits[-1].tree

    @property
    def message(self) -> str:
        return "\n".join(commit.message for commit in self.commits)

    def lines(self, store: Store) -> Counter[tuple[str, str]]:
        """Return each line that it adds or removes, with its file."""
        return changed_lines(store, store.commit(self.after, store.commit(self.before, "", "Before\n"), "After\n"))


def apply_version(project: Project, store: Store, files: list[PatchFile], reporter: Reporter) -> Record:
    return commit_series(store, "", import_base(project, store, reporter), files)


def versions_of(store: Store, series: Record, files: list[PatchFile]) -> list[Version]:
    versions, below = [], base_commit(store, series.base_tree)
    for file, patch in zip(files, series.patches, strict=True):
        versions.append(Version(file, store.tree_of(below), store.chain(below, patch.commit), patch.strip))
        below = patch.commit
    return versions


def pair_up(store: Store, old: list[Version], new: list[Version]) -> dict[Version, Version]:
    """Return the old version of each new patch that has one: by its bytes, its name, its subject or its lines."""
    pairs: dict[Version, Version] = {}
    keys: list[Callable[[Version], Hashable]] = [
        lambda version: version.file.digest,
        lambda version: version.file.file,
        lambda version: version.file.name,
        lambda version: version.commits[0].subject,
    ]
    for key in keys:
        taken = set(pairs.values())
        free = {key(version): version for version in reversed(old) if version not in taken}
        for version in new:
            if version not in pairs and key(version) in free:
                pairs[version] = free.pop(key(version))
    taken = set(pairs.values())
    rest = {version: version.lines(store) for version in old if version not in taken}
    for version in (version for version in new if version not in pairs and rest):
        lines = version.lines(store)
        best = max(rest, key=lambda other: (rest[other] & lines).total())
        if 2 * (rest[best] & lines).total() > max(lines.total(), rest[best].total()):
            pairs[version] = best
            del rest[best]
    return pairs
