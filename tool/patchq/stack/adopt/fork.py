"""Turn a fork's branch into a series that gives the branch's tree."""

import tempfile
from pathlib import Path

from patchq.errors import UsageError
from patchq.git import Git, GitError
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile
from patchq.series.names import with_number
from patchq.stack.replay.model import Pick
from patchq.stack.store.merge import merge
from patchq.stack.store.objects import Store
from patchq.stack.worktree.worktree import make_git_dir
from patchq.stack.writeback.patch_text import render
from patchq.upstream.remote import fetch_history, find_commit
from patchq.upstream.resolve import reading


def read_fork(fork: str, branch: str, upstream: str, revision: str, reporter: Reporter) -> tuple[str, list[PatchFile]]:
    """Return the branch's last commit in common with upstream's `revision`, and its own commits as patches."""
    with tempfile.TemporaryDirectory() as folder:
        git_dir = Path(folder, "git")
        make_git_dir(git_dir)
        git = Git(git_dir)
        tips = []
        for location, name in ((fork, branch), (upstream, revision)):
            with reading(f"git {location}"):
                tips.append(find_commit(location, name, reporter))
                if not git.has_objects(tips[-1]):
                    fetch_history(location, tips[-1], git, reporter)
        try:
            base = git.line("merge-base", *tips)
        except GitError:
            hint = "Give the commit that the fork began from with `--rev`. A shallow clone must reach back to it."
            raise UsageError(f"the fork's {branch} shares no commit with upstream's {revision}", hint=hint) from None
        own = git.line("rev-list", "--reverse", "--topo-order", "--no-merges", f"{base}..{tips[0]}").split()
        store = Store(git_dir)
        rendered = render(store, _in_one_line(store, base, own, tips[0], reporter), [])
    return base, [PatchFile(with_number(item.new.file, n, 4), item.new.data) for n, item in enumerate(rendered, 1)]


def _in_one_line(store: Store, base: str, commits: list[str], tip: str, reporter: Reporter) -> list[Pick]:
    """Put the commits in one line without merges. What the merges decided, and what conflicts, comes last."""
    picks = []
    head = base
    for commit in map(store.read_commit, commits):
        merged = merge(store, store.tree_of(commit.parent), store.tree_of(head), commit.tree, favour_theirs=True)
        if merged.tree != store.tree_of(head) and not merged.stages:
            head = store.commit(merged.tree, head, commit.message, commit.author)
            picks.append(Pick(commit.id, new=head))
    last = store.read_commit(tip)
    if last.tree != store.tree_of(head):
        reporter.warn("the fork's merges changed files too. The last patch has those changes.")
        picks.append(Pick(tip, new=store.commit(last.tree, head, "Changes made in the fork's merges\n", last.author)))
    return picks
