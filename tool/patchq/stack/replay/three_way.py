"""Merge a patch that does not apply from the files that its `index` lines name, as `git am --3way` does."""

import os
import re
from contextlib import suppress
from functools import cached_property

from patchq.config import Project
from patchq.errors import PatchError
from patchq.git import Git, GitError
from patchq.reporter import Reporter
from patchq.series.model import REGULAR, Action, Blob, Commit, FileChange
from patchq.stack.replay.already_upstream import compare
from patchq.stack.store.apply_series import patched
from patchq.stack.store.entry import Entry
from patchq.stack.store.merge import merge
from patchq.stack.store.objects import Store
from patchq.stack.store.renames import Renames
from patchq.upstream.cache import cached_trees
from patchq.upstream.history import UpstreamHistory
from patchq.upstream.source import SourceError


class ThreeWay:
    """Looks for those files in the work tree's repository, in the cache, and last in upstream's history."""

    def __init__(self, project: Project, store: Store, reporter: Reporter) -> None:
        self._project = project
        self._store = store
        self._reporter = reporter

    def merge(self, tree: str, file: str, commit: Commit) -> str | None:
        """Return the tree with the commit merged, or None where that cannot be done beyond doubt."""
        store = self._store
        originals: dict[bytes, Entry] = {}
        for change in commit.changes:
            if change.action is Action.CREATE or change.source in originals:
                continue
            present = store.leaf(tree, change.source)
            if present and present[1].startswith(change.old_id):
                continue
            data = self._find(change)
            if data is not None:
                mode = present[0] if present else REGULAR
                originals[change.source] = store.add_blob(Blob(mode, data))
        gone = [path for path in originals if not store.leaf(tree, path)]
        new_names = Renames(store).targets(store.edit("", originals), tree, gone)
        base = store.edit(tree, dict.fromkeys(new_names) | originals)
        try:
            theirs = patched(store, base, file, commit)[0]
        except PatchError:
            return None
        merged = merge(store, base, tree, theirs)
        comparison = compare(store, base, tree, theirs, merged)
        if comparison.is_taken:
            self._reporter.warn(f"the tree has this change of {file} already, so you may want to drop it")
        if merged.stages or comparison.is_taken or comparison.places:
            return None
        return merged.tree

    def _find(self, change: FileChange) -> bytes | None:
        if not re.fullmatch(r"[0-9a-f]{4,40}", change.old_id):
            return None
        for git in (Git(self._store.git_dir), cached_trees(self._reporter)):
            with suppress(GitError):
                return git.run("cat-file", "blob", change.old_id)
        if not self._history:
            return None
        history, tips = self._history
        with suppress(SourceError, GitError):
            commits = history.git.line("rev-list", "--full-history", *tips, "--", os.fsdecode(change.source)).split()
            ids = (step.after[1] for step in history.steps(commits, [change.source]) if step.after)
            return next(iter(history.read_files(id_ for id_ in ids if id_.startswith(change.old_id)).values()), None)
        return None

    @cached_property
    def _history(self) -> tuple[UpstreamHistory, list[str]] | None:
        """Upstream's history, with the pin and its head, as a patch may have been made before the pin or after it."""
        upstream = self._project.config.upstream
        if not upstream.git:
            return None
        history = UpstreamHistory(self._project, self._reporter)
        try:
            return history, history.fetch("HEAD", upstream.commit or "HEAD")
        except (SourceError, GitError) as error:
            self._reporter.warn(f"upstream's history, which a three-way merge needs, cannot be fetched: {error}")
            return None
