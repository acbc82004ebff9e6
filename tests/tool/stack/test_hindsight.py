"""What a rebase learns from upstream's history: the commits behind a conflict, and what became of backports."""

import pytest

from patchq.config import find_project
from patchq.errors import WouldLoseWorkError
from patchq.reporter import Reporter
from patchq.series.folder import read_series
from patchq.stack.operations.rebase import write_rebase
from patchq.stack.replay.rebaser import Rebaser
from patchq.stack.replay.taken_back import is_taken_back
from patchq.stack.replay.versions import apply_version
from patchq.stack.store.temporary import TemporaryStore
from patchq.stack.transaction.transaction import transaction
from patchq.stack.worktree.worktree import make_git_dir
from patchq.upstream.resolve import new_pin
from support.queue import NUMBERS, commit, git, git_line, numbers, write


def change(queue, subject, text, name="numbers.txt", **others):
    commit(queue.upstream, {name: text, **others}, subject)
    return git_line(queue.upstream, "rev-parse", "HEAD")


def subjects(patch):
    return [commit["subject"] for commit in patch["commits"]]


def test_a_conflict_names_the_commits_that_changed_its_lines_and_fetches_few_files(queue):
    git(queue.upstream, "config", "uploadpack.allowFilter", "true")
    queue.configure(upstream=f'git = "file://{queue.upstream}"\ncommit = "{queue.commit}"')
    queue.add("1-top", {"numbers.txt": numbers(_2="line 2\nours\nours")})
    queue.add("2-a", {"numbers.txt": numbers(_2="line 2\nours\nours", _20="ours", _38="merges")})
    top = b"top\n" * 7
    change(queue, "Shift", top + NUMBERS, other="a file that is not needed\n")
    unneeded = git_line(queue.upstream, "rev-parse", "HEAD:other")
    change(queue, "First", top + numbers(_20="first"), other=None)
    change(queue, "Rename", top + numbers(_20="first"), "moved.txt", **{"numbers.txt": None})
    main = git_line(queue.upstream, "branch", "--show-current")
    git(queue.upstream, "checkout", "--quiet", "-b", "topic")
    change(queue, "Near", top + numbers(_20="first", _23="near"), "moved.txt")
    change(queue, "Second", top + numbers(_20="second", _23="near"), "moved.txt")
    git(queue.upstream, "checkout", "--quiet", main)
    git(queue.upstream, "merge", "--quiet", "--no-ff", "--message=Merge", "topic")

    assert subjects(queue.json("rebase", main, "--dry-run", code=1)["patches"][1]) == []
    history = queue.root / ".patchq/commits.git"
    assert not history.exists()
    assert subjects(queue.json("rebase", main, code=1)["patches"][1]) == ["First", "Second", "Merge"]
    assert "Second" in queue.run("status").stdout
    assert unneeded not in git_line(history, "cat-file", "--batch-check", "--batch-all-objects")
    assert "file://" not in (history / "config").read_text()


def test_a_conflict_waits_as_ever_where_the_history_is_out_of_reach(queue, tmp_path):
    queue.add("1-a", {"numbers.txt": numbers(_20="ours")})
    target = change(queue, "Theirs", numbers(_20="theirs"))
    queue.run("rebase", target, "--dry-run", code=1)
    queue.upstream.rename(tmp_path / "offline")
    assert "history cannot be read" in queue.run("rebase", target, code=1).stderr
    assert queue.json("status")["conflicts"] == ["numbers.txt"]


FIXED = numbers(_9="nine", _30="line 30\nnew code")
# What upstream does after the backported commit, and the commit that a rebase stops for, if any.
LATER = {
    "edited": ([("Tidy", numbers(_9="nine, tidied", _30="line 30\nnewer code"), {})], None),
    "moved away": ([("Move", numbers(_9="nine"), {"src/a.c": "int a;\nnine\nnew code\n"})], None),
    "reverted, and edited": ([("Take it back", NUMBERS, {}), ("Edit", numbers(_9="other"), {})], "Take it back"),
    "reverted beside an edit": (
        [("Edit", FIXED.replace(b"line 10", b"ten"), {}), ("Back", numbers(_10="ten", _30="line 30\nnew code"), {})],
        "Back",
    ),
    "reverted in part": ([("Half", numbers(_9="nine"), {})], "Half"),
    "reverted in other words": ([("Undo\n\nThis reverts commit {}.", numbers(_9="9", _30="30"), {})], "Undo"),
    "made again": ([("Back", NUMBERS, {}), ("Again", FIXED, {}), ("Tidy", FIXED.replace(b"nine", b"9"), {})], None),
    "reverted with an edit beside it": ([("Both", numbers(_10="ten", _30="line 30\nnew code"), {})], "Both"),
    "moved, and then reverted": (
        [
            ("Move", numbers(_9="nine"), {"src/a.c": "int a;\nnew code\nnine\n"}),
            ("Out", numbers(_9="nine"), {"src/a.c": "int a;\nnine\n"}),
        ],
        "Out",
    ),
}


@pytest.mark.parametrize("name", LATER)
def test_a_backport_goes_once_the_pin_has_it_unless_it_was_reverted(queue, name):
    commits, revert = LATER[name]
    fix = change(queue, "Fix", FIXED)
    queue.run("pick", fix)
    for subject, text, others in commits:
        change(queue, subject.format(fix), text, **others)
    [patch] = queue.json("rebase", "HEAD", code=1 if revert else 0)["patches"]
    if revert:
        assert (patch["conflict_kinds"], subjects(patch)) == ({"numbers.txt": "reverted upstream"}, [revert])
    else:
        assert (patch["outcome"], queue.series()) == ("upstream", {})


@pytest.mark.parametrize(
    ("before", "after", "later", "is_back"),
    [
        ("x < 9|b", "x <= 9|b", "x <= 9|B", False),
        ("x < 9|b", "x <= 9|b", "x < 9|B", True),
        ("x < 9|b", "x <= 9|b", "y <= 9|B", False),
        ("x < 9|b", "x <= 9|b", "y < 9|B", True),
        ("x < 9|b", "x <= 9|b", "  x < 9|  b", True),
        ("f(old)|b", "f(new)|b", "g(old, 1)|B", True),
        ("f(old)|b", "f(new)|b", "rewritten|B", False),
        ("b", "check(p);|b", "B(p, q);|C", True),
        ("b", "if (!p) return;|b", "B();|C();", True),
        ("b", "if (!p) return;|b", "if (!q) return;|B", False),
        ("b", "if (!p) return;|b", "assert(q);|b", False),
        ("free(p);|b", "b", "free(p);|B", True),
        ("free(p);|b", "b", "B", False),
    ],
)
def test_a_change_is_taken_back_whatever_is_edited_beside_it(before, after, later, is_back):
    texts = (f"top|{text}|end|".replace("|", "\n").encode() for text in (before, after, later))
    assert is_taken_back(*texts) == is_back


def test_a_backport_that_upstreams_merge_left_out_is_not_dropped(queue):
    fix = change(queue, "Fix", FIXED)
    git(queue.upstream, "checkout", "--quiet", "-b", "other", "HEAD^")
    git(queue.upstream, "merge", "--quiet", "--no-ff", "--strategy=ours", "--message=Merge", fix)
    queue.run("pick", fix)
    change(queue, "Edit", numbers(_9="other", _30="other"))
    assert subjects(queue.json("rebase", "other", code=1)["patches"][0]) == ["Merge"]


def test_a_backport_goes_with_its_revert(queue):
    fix = change(queue, "Fix", FIXED)
    git(queue.upstream, "revert", "--no-edit", "HEAD")
    queue.run("pick", fix, "HEAD")
    change(queue, "Later", numbers(_1="later"))
    assert [patch["outcome"] for patch in queue.json("rebase", "HEAD")["patches"]] == ["upstream"] * 2


@pytest.mark.parametrize(
    "own",
    [
        {"src/a.c": "own\n"},
        {"numbers.txt": FIXED + b"own\n"},
        {"numbers.txt": numbers(_9="nine", _20="line 20\nnew code")},
    ],
    ids=["another file", "another line", "another place"],
)
def test_a_backport_with_changes_of_its_own_is_not_dropped(queue, own):
    fix = change(queue, "Fix", FIXED)
    queue.add(
        "1-fix", {"numbers.txt": FIXED} | own, f"Fix\n\nUpstream-Status: Backport [https://example.org/c/{fix[:9]}]"
    )
    change(queue, "Tidy", FIXED.replace(b"nine", b"tidied"))
    assert "changes of its own" in queue.run("rebase", "HEAD", code=1).stderr


def test_a_replay_in_another_store_is_written_as_one_step(queue, tmp_path):
    queue.add("1-a", {"numbers.txt": numbers(_5="line five")})
    queue.run("apply")
    before = queue.state()
    change(queue, "Row", numbers(_5="row 5"))
    project, reporter = find_project(queue.root), Reporter()
    make_git_dir(tmp_path / "other")
    store, files = TemporaryStore(tmp_path / "other"), read_series(project)
    rebaser = Rebaser(project, store, files, apply_version(project, store, files, reporter), reporter)
    stopped = rebaser.onto(new_pin(project, "HEAD", "", None, reporter))
    replay = rebaser.go_on(stopped, stopped.stopped_at.proposal.tree)
    assert queue.state() == before

    write(queue.patches, {"1-a.patch": before[0]["1-a.patch"].replace(b"five", b"FIVE")})
    with pytest.raises(WouldLoseWorkError), transaction(project, reporter) as step:
        write_rebase(step, replay, store)
    write(queue.patches, before[0])
    with transaction(project, reporter) as step:
        write_rebase(step, replay, store)
    assert queue.read("numbers.txt") == numbers(_5="row five")
    queue.assert_series_gives_worktree()
    queue.run("undo")
    assert queue.state() == before
