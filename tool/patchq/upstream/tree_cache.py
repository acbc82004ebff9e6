"""The trees that have been fetched, in one repository that all checkouts share."""

import re
import shutil
from contextlib import AbstractContextManager
from pathlib import Path

from patchq.files import content_of, locked, write_whole
from patchq.git import Git, GitError
from patchq.reporter import Reporter
from patchq.upstream.scratch import scratch_in
from patchq.upstream.source import Source
from patchq.upstream.transfer import copy_tree


class TreeCache:
    def __init__(self, cache: Path, reporter: Reporter) -> None:
        self._folder = cache / "packs"
        self._reporter = reporter
        self._folder.mkdir(parents=True, exist_ok=True)
        self.git = Git(self._folder / "trees.git")

    def has(self, source: Source) -> bool:
        return bool(self._known_tree(source))

    def tree_of(self, source: Source) -> str:
        """Return the id of the tree that a source gives. It is fetched unless the cache has it."""
        with locked(self._folder / f"{source.key}.lock", source.name, self._reporter):
            return self._known_tree(source) or self._fetch(source)

    def copy_to(self, source: Source, repository: Git) -> None:
        """Give the repository the source's tree. A damaged cache shows here, and is begun again."""
        tree = self.tree_of(source)
        with self._locked():
            try:
                copy_tree(self.git, tree, repository)
            except GitError:
                if self.git.has_objects(tree) and self._is_sound():
                    raise
            if repository.has_objects(tree):
                return
            self._discard()
        tree = self.tree_of(source)
        with self._locked():
            copy_tree(self.git, tree, repository)

    def _fetch(self, source: Source) -> str:
        with scratch_in(self._folder) as scratch:
            fetched = Git(scratch / "fetched")
            fetched.init()
            self._reporter.step(f"Fetching {source.name}")
            tree = source.fetch(fetched, self._reporter)
            with self._locked():
                if not self.git.exists():
                    self._discard()
                    Git(scratch / "new").init()
                    (scratch / "new" / "sources").mkdir()
                    (scratch / "new").rename(self.git.git_dir)
                for left in self.git.git_dir.glob("objects/pack/*tmp*"):  # by a command that was killed
                    left.unlink()
                copy_tree(fetched, tree, self.git)
                write_whole(self._marker(source), tree.encode())
        return tree

    def _marker(self, source: Source) -> Path:
        return self.git.git_dir / "sources" / source.key

    def _known_tree(self, source: Source) -> str:
        tree = content_of(self._marker(source)) or b""
        if not re.fullmatch(rb"[0-9a-f]{40}", tree):
            return ""
        return tree.decode()

    def _is_sound(self) -> bool:
        try:
            self.git.run("fsck", "--no-dangling")
        except GitError:
            return False
        return True

    def _discard(self) -> None:
        shutil.rmtree(self.git.git_dir, ignore_errors=True)

    def _locked(self) -> AbstractContextManager[None]:
        return locked(self._folder / "trees.lock", str(self.git.git_dir), self._reporter)
