"""Tell which of the work tree's commits is which patch, after the user has amended, reworded or reordered them.

A wrong guess costs a file its name, never its content: that always comes from the commit.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache

from patchq.stack.replay.model import Pick
from patchq.stack.store.diffs import changed_lines
from patchq.stack.store.objects import Store, StoredCommit


def match(store: Store, commits: list[StoredCommit], applied: list[Pick]) -> list[Pick]:
    """Return a pick for each commit, in their order."""

    @cache
    def paths(commit: StoredCommit) -> frozenset[bytes]:
        return frozenset(store.changes(commit))

    @cache
    def lines(commit: StoredCommit) -> Hashable:
        return frozenset(changed_lines(store, commit.id).items())

    def whole(commit: StoredCommit) -> Hashable:
        return commit.author, commit.message, paths(commit)

    keys: list[tuple[Callable[[StoredCommit], Hashable], bool]] = [  # the surest first; must it be the only one?
        (lambda commit: commit.id, True),
        (whole, True),
        (lambda commit: (commit.message, lines(commit)), False),
        (lines, False),
        (whole, False),
        (lambda commit: (commit.subject, paths(commit)), False),
        (lambda commit: (commit.author, commit.subject), False),
        (lambda commit: (commit.author, paths(commit)), True),
        (lambda commit: commit.subject, True),
    ]
    waiting = {store.read_commit(pick.old): pick for pick in applied}
    found: dict[str, Pick] = {}
    for key, must_be_unique in keys:
        unmatched = [commit for commit in commits if commit.id not in found and not _fixes(commit)]
        if not (waiting and unmatched):
            break
        groups: dict[Hashable, tuple[list[StoredCommit], list[StoredCommit]]] = defaultdict(lambda: ([], []))
        for side, members in enumerate((waiting, unmatched)):
            for commit in members:
                groups[key(commit)][side].append(commit)
        for olds, news in groups.values():
            if not must_be_unique or len(olds) == len(news) == 1:
                for old, new in zip(olds, news, strict=False):
                    found[new.id] = replace(waiting.pop(old), old=new.id)
    return _with_fixups_in_place(commits, [found.get(commit.id, Pick(commit.id)) for commit in commits])


def _fixes(commit: StoredCommit) -> str:
    """Return the subject, or the id, that `git commit --fixup` gave."""
    if not commit.subject.startswith("fixup! "):
        return ""
    return commit.subject.rpartition("fixup! ")[2]


def _with_fixups_in_place(commits: list[StoredCommit], picks: list[Pick]) -> list[Pick]:
    """Order the commits as `git rebase --autosquash` does."""
    groups: dict[StoredCommit, list[Pick]] = {}
    for commit, pick in zip(commits, picks, strict=True):
        name = _fixes(commit)
        targets = []
        if name:
            targets = [other for other in groups if other.subject == name or other.id.startswith(name)]
        if targets:
            groups[targets[0]].append(replace(pick, is_fixup=True))
        else:
            groups[commit] = [pick]
    return [pick for group in groups.values() for pick in group]
