"""Tell what has become of the commit that a patch is a backport of."""

import re
from collections import Counter

from patchq.series.cursor import source_lines, split_lines
from patchq.series.model import SUBMODULE, Blob
from patchq.stack.replay.already_upstream import compare
from patchq.stack.replay.stretches import changed_ranges, lines_of
from patchq.stack.replay.taken_back import is_taken_back
from patchq.stack.store.clashes import merge_in_parts, our_way
from patchq.stack.store.entry import Entry
from patchq.stack.store.merge import is_text, merge
from patchq.stack.store.objects import Store, StoredCommit
from patchq.upstream.history import FileStep, UpstreamHistory
from patchq.upstream.source import SourceError

_NAMED = re.compile(
    r"^(?:Upstream-Status: *Backport\b.*(?:\n[ \t].*)*|\(cherry picked from commit \w+\))", re.IGNORECASE | re.MULTILINE
)
_COMMIT_ID = re.compile(r"\b[0-9a-f]{7,40}\b")


def named_commits(message: str) -> list[str]:
    """Return the ids of the commits that a message says it is a backport of, the last first. They may be in URLs."""
    return [name for line in reversed(_NAMED.findall(message)) for name in _COMMIT_ID.findall(line.lower())]


def revert_line(commit: str) -> str:
    """Return how the message of `git revert` begins to name a commit."""
    return f"This reverts commit {commit[:7]}"


class Backport:
    """A commit of the series, and the commit of upstream that it names."""

    def __init__(self, store: Store, history: UpstreamHistory, own: StoredCommit, original: str) -> None:
        self._store = store
        self._history = history
        self._own = own
        self._paths = list(store.changes(own))
        self.original = original
        self.moved_from: set[bytes] = set()  # the files out of which `reverts` has seen its lines move
        self._steps = {step.path: step for step in self._stored(history.steps([original], self._paths))}

    def has_changes_of_its_own(self) -> bool:
        """Whether it does anything that the original does not. It may leave some of that one's changes out."""
        store = self._store
        if set(self._paths) != self._steps.keys():
            return True
        base = store.tree_of(self._own.parent)
        for path, step in self._steps.items():
            old, own = (store.only(tree, [path]) for tree in (base, self._own.tree))
            before, after = (store.edit("", {path: side}) for side in (step.before, step.after))
            whole = merge(store, before, old, after)
            if whole.stages:
                if not self._has_only_its_lines(store.leaf(old, path), store.leaf(own, path), step):
                    return True
            elif not compare(store, old, whole.tree, own, merge(store, old, whole.tree, own)).is_taken:
                return True
        return False

    def _has_only_its_lines(self, old: Entry, own: Entry, step: FileStep) -> bool:
        """Whether a change that was fitted to an older file has only the original's lines, in their places."""
        store = self._store
        sides = [side for side in (old, own, step.before, step.after) if side and is_text(store, side)]
        if len(sides) < 4 or sides[1][0] not in (sides[0][0], sides[3][0]):
            return False
        if self._would_change(old, own, step.after):
            return False
        own_removed, own_added = _changed_lines(*(store.data(side[1]) for side in sides[:2]))
        removed, added = _changed_lines(*(store.data(side[1]) for side in sides[2:]))
        # It may also remove a line that upstream had changed or removed before the original.
        still_there = set(source_lines(store.data(sides[3][1])))
        return own_added <= added and not any(line in still_there for line in own_removed - removed)

    def reverts(self, pin: str) -> list[str]:
        """Return the commits up to `pin` that have taken the original back, in whole or in part, for good."""
        return self._reverts_by_message(self.original, pin) or self._reverts_by_content(pin)

    def _reverts_by_message(self, commit: str, pin: str) -> list[str]:
        search = "--fixed-strings", f"--grep={revert_line(commit)}"
        found = self._history.git.line("rev-list", "--reverse", *search, f"{commit}..{pin}").split()
        return [revert for revert in found if not self._reverts_by_message(revert, pin)]

    def _reverts_by_content(self, pin: str) -> list[str]:
        """Return the commits since which some of the original's changes are gone from their files."""
        git = self._history.git
        span = f"{self.original}..{pin}"
        descendants = set(git.line("rev-list", "--ancestry-path", span).split())
        rows = [
            row.split() for row in git.line("rev-list", "--reverse", "--first-parent", "--parents", span).splitlines()
        ]
        line = [row for row in rows if row[0] in descendants]
        commits = [row[0] for row in line]
        steps = self._stored(self._history.steps(commits, self._paths))
        reverts: dict[bytes, str] = {}
        if line and line[0][1] != self.original:  # a merge brought it, which may have left some of it out
            brought = {step.path for step in steps if step.commit == line[0][0]}
            reverts = {path: line[0][0] for path in self._paths if path not in brought}
        for step in steps:
            original = self._steps[step.path]
            if self._is_whole_in(original, step.after):
                reverts.pop(step.path, None)
            elif step.path not in {*reverts, *self.moved_from} and self._takes_back(step, original):
                homes = self._new_homes(step.commit, original)
                if not homes:
                    reverts[step.path] = step.commit
                    continue
                self.moved_from.add(step.path)
                later = commits[commits.index(step.commit) + 1 :]
                for revert in filter(None, (self._revert_after_move(original, home, later) for home in homes)):
                    reverts[step.path] = revert
        return list(dict.fromkeys(reverts.values()))

    def _takes_back(self, step: FileStep, original: FileStep) -> bool:
        """Whether a step leaves the file without one of the original's changes, or does the very opposite of one."""
        if step.after == original.before or self._would_change(original.before, original.after, step.after):
            return True
        before, after = self._texts(original)
        if is_taken_back(before, after, self._texts(step)[1]):
            return True
        opposites = {(added, removed) for removed, added in _edits(before, after)}
        return any(edit in opposites and re.search(rb"\w", b"".join(edit)) for edit in _edits(*self._texts(step)))

    def _texts(self, step: FileStep) -> list[bytes]:
        sides = step.before, step.after
        return [self._store.data(side[1]) if side and is_text(self._store, side) else b"" for side in sides]

    def _new_homes(self, commit: str, original: FileStep) -> list[FileStep]:
        """Return the steps by which a commit puts the original's new lines into other files, if it moves them all."""
        added = {line.strip() for line in _changed_lines(*self._texts(original))[1]} - {b""}
        steps = [step for step in self._history.steps([commit]) if step.path != original.path]
        homes = []
        gained: set[bytes] = set()
        for step, texts in zip(steps, self._fetched_texts(steps), strict=True):
            lines = added.intersection(line.strip() for line in _changed_lines(*texts)[1])
            if lines:
                homes.append(step)
                gained |= lines
        if gained == added:
            return homes
        return []

    def _revert_after_move(self, original: FileStep, home: FileStep, commits: list[str]) -> str:
        """Return the one of these later commits since which the moved lines are taken back in their new file."""
        if not commits:
            return ""
        steps = [step for step in self._history.steps(commits, [home.path]) if step.path == home.path]
        moved, *later = (texts[1] for texts in self._fetched_texts([home, *steps]))
        before, after = self._texts(original)
        revert = ""
        for step, text in zip(steps, later, strict=True):
            if not is_taken_back(before, after, text, moved_to=moved):
                revert = ""
            elif not revert:
                revert = step.commit
        return revert

    def _fetched_texts(self, steps: list[FileStep]) -> list[list[bytes]]:
        """Return each step's file before it and after it, without giving them to the store."""
        sides = (side for step in steps for side in (step.before, step.after) if side and side[0] != SUBMODULE)
        files = self._history.read_files(object_id for _, object_id in sides)
        return [[files.get(side[1], b"") if side else b"" for side in (step.before, step.after)] for step in steps]

    def _would_change(self, before: Entry, after: Entry, version: Entry) -> bool:
        """Whether some of the change from `before` to `after` merges into this version of the file, and alters it."""
        store = self._store
        if not (before and after and version and all(is_text(store, side) for side in (before, after, version))):
            return False
        return our_way(merge_in_parts(store, before, version, after)) != store.data(version[1])

    def _is_whole_in(self, original: FileStep, version: Entry) -> bool:
        store = self._store
        before, present, after = (
            store.edit("", {original.path: s}) for s in (original.before, version, original.after)
        )
        return compare(store, before, present, after, merge(store, before, present, after)).is_taken

    def _stored(self, steps: list[FileStep]) -> list[FileStep]:
        """Give the store the files of those steps that are about the patch's own paths, and return them."""
        steps = [step for step in steps if step.path in self._paths]
        sides = {side for step in steps for side in (step.before, step.after) if side and side[0] != SUBMODULE}
        files = self._history.read_files(object_id for _, object_id in sides)
        for mode, object_id in sides:
            if object_id not in files:
                raise SourceError(f"it lacks the file {object_id}")
            self._store.add_blob(Blob(mode, files[object_id]))
        return steps


def _edits(old: bytes, new: bytes) -> list[tuple[bytes, bytes]]:
    """Return the text that each run of changed lines removes, and that which it adds."""
    before = lines_of(old)
    after = lines_of(new)
    ranges = changed_ranges(before, after)
    return [(b"".join(before[a.start : a.stop]), b"".join(after[b.start : b.stop])) for a, b in ranges]


def _changed_lines(old: bytes, new: bytes) -> tuple[Counter[bytes], Counter[bytes]]:
    """Count the lines that a change removes, and those that it adds."""
    edits = _edits(old, new)
    removed = Counter(line for text, _ in edits for line in split_lines(text))
    return removed, Counter(line for _, text in edits for line in split_lines(text))
