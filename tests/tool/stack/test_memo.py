"""A patch's earlier result is used again only where applying it afresh would give the same."""

import shutil
import zlib

import pytest

from support.queue import NUMBERS, git, git_line, numbers

LATER = {
    "hunk": "--- a/numbers.txt\n+++ b/numbers.txt\n@@ -29,3 +29,3 @@\n line 29\n-line 30\n+thirty\n line 31\n",
    "copy": "diff --git a/numbers.txt b/copy\ncopy from numbers.txt\ncopy to copy\n",
    "rename": "diff --git a/numbers.txt b/moved\nrename from numbers.txt\nrename to moved\n",
    "create": "--- /dev/null\n+++ b/new/file\n@@ -0,0 +1 @@\n+x\n",
}


@pytest.mark.parametrize(
    ("later", "earlier", "code"),
    [
        ("hunk", {"src/b.c": "elsewhere\n"}, 0),
        ("hunk", {"numbers.txt": b"above\n" + NUMBERS}, 0),
        ("hunk", {"numbers.txt": numbers(_30="taken")}, 1),
        ("copy", {"numbers.txt": numbers(_2="two")}, 0),
        ("rename", {"numbers.txt": numbers(_2="two")}, 0),
        ("rename", {"moved": "taken\n"}, 1),
        ("create", {"new/other": "x\n"}, 0),
        ("create", {"new": "a file\n"}, 1),
        ("create", {"new/file/below": "x\n"}, 1),
    ],
)
def test_a_new_earlier_patch_gives_what_a_first_apply_gives(queue, later, earlier, code):
    (queue.patches / "2-later.patch").write_text(LATER[later])
    queue.run("apply")
    queue.add("1-earlier", earlier)
    again = queue.run("apply", "--json", code=code)
    shutil.rmtree(queue.worktree)
    afresh = queue.run("apply", "--json", code=code)
    outputs = [[line for line in run.stdout.splitlines() if "files_written" not in line] for run in (again, afresh)]
    assert outputs[0] == outputs[1] and again.stderr == afresh.stderr


def test_an_unchanged_patch_is_not_read_again_unless_its_result_is_lost(queue):
    """The stored result is given another message, which the commit has only if that result was used."""

    def is_read():
        queue.run("apply", "--to", "1")
        memo.write_bytes(kept)
        queue.run("apply")
        return {"Second": True, "Stored": False}[git_line(queue.worktree, "log", "-1", "--format=%s")]

    queue.add("1-a", {"a": "a\n"})
    queue.add("2-b", {"b": "b\n"}, "Second")
    queue.run("apply")
    memo = queue.worktree / ".git" / "patchq" / "memo"
    whole = kept = zlib.compress(zlib.decompress(memo.read_bytes()).replace(b"Second", b"Stored"))
    assert not is_read()
    kept = whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]
    assert is_read()

    queue.run("apply", "--to", "1")
    for ref in git(queue.worktree, "for-each-ref", "--format=%(refname)", "refs/patchq/undo").split():
        git(queue.worktree, "update-ref", "-d", ref)
    git(queue.worktree, "reflog", "expire", "--expire=all", "--all")
    git(queue.worktree, "gc", "--quiet", "--prune=now")
    kept = whole
    assert is_read()
    queue.assert_equals_fork()
