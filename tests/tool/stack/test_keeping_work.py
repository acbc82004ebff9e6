"""Apply refuses to overwrite what exists nowhere else, and --force keeps it."""

import shutil
import subprocess
import sys

import pytest

from support.queue import Link, commit, git, git_line, snapshot, write


@pytest.fixture
def applied(queue):
    """A work tree with one patch, and a second patch that is yet to be applied."""
    queue.add("0001-a", {"src/a.c": "int a1;\n"})
    queue.run("apply")
    queue.add("0002-b", {"src/new.c": "int n;\n", "run.log": "ignored upstream\n", "docs/guide": "text\n"})
    return queue


def edit_staged_twice(worktree):
    write(worktree, {"src/b.c": "staged\n"})
    git(worktree, "add", "src/b.c")
    write(worktree, {"src/b.c": "mine\n"})


def commit_and_leave_the_branch(worktree):
    commit(worktree, {"src/b.c": "mine\n"})
    git(worktree, "checkout", "--quiet", "upstream")


def untrack_and_edit(worktree):
    git(worktree, "rm", "--quiet", "--cached", "src/b.c")
    write(worktree, {"src/b.c": "mine\n"})


WORK = {
    "edit": ("src/b.c", lambda worktree: write(worktree, {"src/b.c": "mine\n"})),
    "staged": ("src/b.c", edit_staged_twice),
    "untracked again": ("src/b.c", untrack_and_edit),
    "commit": ("src/b.c", lambda worktree: commit(worktree, {"src/b.c": "mine\n"})),
    "commit, HEAD elsewhere": ("src/b.c", commit_and_leave_the_branch),
    "untracked in the way": ("src/new.c", lambda worktree: write(worktree, {"src/new.c": "mine\n"})),
    "ignored in the way": ("run.log", lambda worktree: write(worktree, {"run.log": "mine\n"})),
    "file where a folder goes": ("docs", lambda worktree: write(worktree, {"docs": "mine\n"})),
    "folder where a file goes": ("src/new.c/x", lambda worktree: write(worktree, {"src/new.c/x": "mine\n"})),
    "folder where a file was": (
        "src/b.c/x",
        lambda worktree: write(worktree, {"src/b.c": None, "src/b.c/x": "mine\n"}),
    ),
}


@pytest.mark.parametrize("kind", WORK)
def test_work_is_refused_and_then_saved(applied, kind):
    path, make = WORK[kind]
    make(applied.worktree)
    before = snapshot(applied.worktree)
    assert "patchq apply --force" in applied.run("apply", code=4).stderr
    assert snapshot(applied.worktree) == before

    (saved,) = applied.json("apply", "--force")["saved"]
    applied.assert_equals_fork()
    git(applied.worktree, "reflog", "expire", "--expire=all", "--all")
    git(applied.worktree, "gc", "--quiet", "--prune=now")
    assert git(applied.worktree, "show", f"{saved['where']}:{path}") == b"mine\n"
    if kind == "staged":
        assert git(applied.worktree, "show", f"{saved['where']}~:{path}") == b"staged\n"


def test_the_printed_command_brings_the_work_back(applied):
    commit(applied.worktree, {"committed": "mine\n"})
    write(applied.worktree, {"src/b.c": "mine too\n"})
    command = applied.run("apply", "--force").stderr.splitlines()[-1]
    subprocess.run(command, shell=True, check=True)
    assert [applied.read(name) for name in ("committed", "src/b.c", "src/new.c")] == [
        b"mine\n",
        b"mine too\n",
        b"int n;\n",
    ]


@pytest.mark.parametrize("change", [{"src/b.c": "int B;\n"}, {"src/b.c": None}], ids=["same size", "deleted"])
def test_an_edit_is_noticed_when_there_is_nothing_else_to_do(applied, change):
    applied.run("apply")
    write(applied.worktree, change)
    assert "edited      src/b.c" in applied.run("apply", code=4).stderr


def test_untracked_files_out_of_the_way_stay(applied):
    write(applied.worktree, {"notes.txt": "mine\n", "docs/other.log": "mine\n"})
    applied.run("apply")
    applied.run("apply", "--to", "1", "--force")
    assert applied.read("notes.txt") == applied.read("docs/other.log") == b"mine\n"


def test_work_that_has_become_a_patch_is_no_loss(queue):
    queue.run("apply")
    commit(queue.worktree, {"src/a.c": "committed\n"}, "Mine\n")
    git(queue.worktree, "format-patch", "-1", "--signoff", "-o", queue.patches)
    write(queue.worktree, {"src/b.c": "edited\n"})
    (queue.patches / "0002-edit.diff").write_bytes(git(queue.worktree, "diff"))
    assert queue.json("apply")["saved"] == []
    assert (queue.read("src/a.c"), queue.read("src/b.c")) == (b"committed\n", b"edited\n")


def test_a_reworded_commit_is_work(applied):
    git(applied.worktree, "commit", "--quiet", "--amend", "-m", "A better message")
    assert "A better message" in applied.run("apply", code=4).stderr


def test_an_unfinished_rebase_is_work(applied):
    git(applied.worktree, "rebase", "--exec", "false", "upstream", check=False)
    assert "unfinished git operation" in applied.run("apply", code=4).stderr
    applied.run("apply", "--force")
    assert git_line(applied.worktree, "status").splitlines()[:2] == [
        "On branch patchq",
        "nothing to commit, working tree clean",
    ]


def test_a_users_symlink_is_not_followed(applied, tmp_path):
    write(tmp_path, {"outside/a.c": "outside\n"})
    shutil.rmtree(applied.worktree / "src")
    write(applied.worktree, {"src": Link(tmp_path / "outside"), "docs": Link(tmp_path / "outside")})
    before = snapshot(tmp_path / "outside")
    applied.run("apply", code=4)
    applied.run("apply", "--force")
    applied.assert_equals_fork()
    assert snapshot(tmp_path / "outside") == before


def test_a_repository_in_the_way_is_not_overwritten_even_by_force(applied):
    git(applied.worktree, "init", "--quiet", "src/new.c")
    assert "another git repository" in applied.run("apply", "--force", code=4).stderr


BREAKAGES = {
    "no .git": lambda git_dir: shutil.rmtree(git_dir),
    "no HEAD": lambda git_dir: (git_dir / "HEAD").unlink(),
    "no objects": lambda git_dir: shutil.rmtree(git_dir / "objects" / "pack"),
    "bad index": lambda git_dir: (git_dir / "index").write_bytes(b"x" * 100),
    "someone's clone": lambda git_dir: shutil.rmtree(git_dir / "patchq"),
}


@pytest.mark.parametrize("kind", BREAKAGES)
def test_a_broken_work_tree_is_moved_aside_and_the_enclosing_repository_is_left_alone(applied, kind):
    git(applied.root, "init", "--quiet")
    git(applied.root, "add", "patches")
    write(applied.worktree, {"src/b.c": "mine\n"})
    BREAKAGES[kind](applied.worktree / ".git")
    before = snapshot(applied.root / ".git")
    assert applied.json("status")["state"] == "foreign"
    applied.run("apply", code=4)
    applied.run("apply", "--force")
    applied.assert_equals_fork()
    assert (applied.root / "vendor/engine.saved-1/src/b.c").read_text() == "mine\n"
    assert snapshot(applied.root / ".git") == before


def test_an_apply_that_is_cut_off_while_writing_is_finished_by_the_next(applied):
    """A limit on file size kills git in the middle of the large file."""
    applied.add("0003-c", {"src/large": "x\n" * 100_000})
    limited = ["bash", "-c", 'ulimit -f 64; exec "$@"', "-", sys.executable, "-m", "patchq", "apply"]
    assert subprocess.run(limited, cwd=applied.root, capture_output=True).returncode == 3
    assert 0 < len(applied.read("src/large")) < 200_000
    applied.run("apply", "--to", "1")
    assert git(applied.worktree, "status", "--porcelain", "--ignored") == b""
    applied.run("apply")
    applied.assert_equals_fork()


def test_an_edit_that_git_was_told_to_overlook(applied):
    git(applied.worktree, "update-index", "--assume-unchanged", "src/b.c")
    write(applied.worktree, {"src/b.c": "mine\n"})
    applied.add("0003-c", {"src/b.c": None})
    assert "edited      src/b.c" in applied.run("apply", code=4).stderr


@pytest.mark.parametrize(
    "amend",
    [
        ["--author=Another <a@example.com>", "--no-edit"],
        ["-m", "Do free it"],
        ["-m", "free it Do not"],
        ["-m", "Do not free it"],
    ],
    ids=["author", "a word less", "word order", "a trailer less"],
)
def test_a_commit_whose_author_or_message_is_in_no_patch_is_work(queue, amend):
    queue.add("0001-a", {"a": "x\n"}, "Do not free it\n\nTest: a.py\n")
    queue.run("apply")
    git(queue.worktree, "commit", "--quiet", "--amend", *amend)
    queue.run("apply", code=4)


@pytest.mark.parametrize("operation", ["rebase", "merge"])
def test_an_autostash_is_saved(applied, operation):
    side = git_line(applied.worktree, "commit-tree", "-m", "Side", "-p", "upstream", "upstream^{tree}")
    write(applied.worktree, {"src/b.c": "mine\n"})
    options = ["--exec=false", "upstream"] if operation == "rebase" else ["--no-commit", "-m", "My words", side]
    git(applied.worktree, operation, "--autostash", *options, check=False)
    saved = applied.json("apply", "--force")["saved"]
    applied.assert_equals_fork()
    subprocess.run(saved[0]["restore"], shell=True, check=True)
    assert applied.read("src/b.c") == b"mine\n"
    kept = git(applied.worktree, "log", "--patch", "--glob=refs/patchq/saved")
    assert operation == "rebase" or (b"My words" in kept and side.encode() in kept)


def test_the_mails_of_an_unfinished_am_are_saved(applied):
    mail = (applied.patches / "0001-a.patch").read_bytes().replace(b"Change", b"Only in a pipe")
    git(applied.worktree, "am", stdin=mail, check=False)
    (saved,) = applied.json("apply", "--force")["saved"]
    assert b"Only in a pipe" in subprocess.check_output(saved["restore"], shell=True)
