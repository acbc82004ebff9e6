"""What a rebase proposes for a conflict, and `--accept`."""

import pytest

from patchq.stack.replay.combine import combine
from patchq.stack.store.clashes import Clash
from support.queue import NUMBERS, git, numbers, write

# The base, upstream's side, the patch's, and what is proposed.
CLASHES = {
    "both insert": ("", "a\n", "b\n", "a\nb\n"),
    "neighbouring lines": ("a 1\nb 1\n", "a 2\nb 1\n", "a 1\nb 3\n", "a 2\nb 3\n"),
    "different tokens": ("f(x, 1);\r\n", "g(x, 1);\r\n", "f(x, 2);\r\n", "g(x, 2);\r\n"),
    "one word": ("size_t n;\n", "ssize_t n;\n", "size_type n;\n", None),
    "one operator": ("a < b\n", "a <= b\n", "a << b\n", None),
    "one string": ('p("a b c");\n', 'p("A b c");\n', 'p("a b C");\n', None),
    "arguments at one place": ("f(x);\n", "f(x, y);\n", "f(x, z);\n", None),
    "the same insertion, and more": ("", "a();\nb();\n", "a();\n", None),
    "a name that upstream changes": ("f(old);\n", "f(new);\n", "f(old);\ng(old);\n", None),
    "beside what upstream removes": ("a();\n", "", "a();\nb();\n", None),
    "a line that upstream removes": ("f(x);\n", "", "f(y);\n", None),
    "two last lines with no end": ("", "a", "b", None),
}


@pytest.mark.parametrize("name", CLASHES)
def test_both_changes_are_made_only_where_they_do_not_meet(name):
    *sides, proposed = CLASHES[name]
    assert combine(Clash(*(side.encode() for side in sides))) == (proposed and (proposed.encode(), name))


def test_a_proposal_stops_the_rebase_until_it_is_accepted(queue):
    queue.add("1-a", {"numbers.txt": numbers(_5="line five")})
    queue.add("2-b", {"src/b.c": "ours\n"})
    target = queue.advance_upstream({"numbers.txt": numbers(_5="row 5"), "src/b.c": "theirs\n"})
    assert [patch["proposed"] for patch in queue.json("rebase", target, "--dry-run", code=1)["patches"]] == [
        True,
        False,
    ]
    said = queue.run("rebase", target, code=1).stderr
    assert all("row five" in text for text in (said, queue.run("status").stdout))
    assert b"<<<<<<<" in queue.read("numbers.txt")
    git(queue.worktree, "gc", "--quiet", "--prune=now")

    marked = queue.read("numbers.txt")
    write(queue.worktree, {"numbers.txt": numbers(_5="by hand")})
    queue.run("rebase", "--accept", code=4)
    write(queue.worktree, {"numbers.txt": marked, "src/a.c": "an edit elsewhere\n"})
    assert "2-b.patch" in queue.run("rebase", "--accept", code=1).stderr
    assert (queue.read("numbers.txt"), queue.read("src/a.c")) == (numbers(_5="row five"), b"an edit elsewhere\n")
    assert "nothing is proposed" in queue.run("rebase", "--accept", code=1).stderr


@pytest.mark.parametrize("ending", ["--continue", "--abort"])
def test_a_proposal_for_a_part_leaves_the_rest(queue, ending):
    queue.add("1-a", {"numbers.txt": numbers(_5="line five", _30="ours"), "src/a.c": "long a;\n"})
    target = queue.advance_upstream({"numbers.txt": numbers(_5="row 5", _30="theirs"), "src/a.c": "int x;\n"})
    assert not queue.json("rebase", target, code=1)["patches"][0]["proposed"]
    write(queue.worktree, {"src/b.c": "mine\n"})
    assert queue.json("rebase", "--accept", code=1)["patches"][0]["conflicts"] == ["numbers.txt"]
    assert queue.read("numbers.txt").count(b"<<<<<<<") == 1 and b"row five" in queue.read("numbers.txt")
    assert "markers are left" in queue.run("rebase", "--continue", code=1).stderr
    if ending == "--abort":
        queue.run("rebase", "--abort")
        assert git(queue.worktree, "show", "refs/patchq/saved/1:src/b.c") == b"mine\n"
        return
    write(queue.worktree, {"numbers.txt": numbers(_5="row five", _30="both")})
    queue.run("rebase", "--continue")
    assert (queue.read("src/a.c"), queue.read("src/b.c")) == (b"long x;\n", b"mine\n")


LINES = NUMBERS.splitlines(keepends=True)
OURS = numbers(_20="ours\n  and more", _35="thirty-five").splitlines(keepends=True)


def split(lines, shift=0):
    return {"numbers.txt": None, "a": lines[:14], "b": lines[14 : 27 + shift], "c": lines[27 + shift :]}


def taken_out(lines, shift=0):
    inner = [b"\t" + line for line in lines[14 : 27 + shift]]
    return {"numbers.txt": lines[:14] + lines[27 + shift :], "src/a.c": [b"int a;\n", *inner]}


def joined(files):
    return {name: lines and b"".join(lines) for name, lines in files.items()}


@pytest.mark.parametrize("move", [split, taken_out])
def test_patched_lines_are_followed_into_other_files(queue, move):
    queue.add("1-a", {"numbers.txt": b"".join(OURS)})
    assert queue.json("rebase", queue.advance_upstream(joined(move(LINES))), code=1)["patches"][0]["proposed"]
    queue.run("rebase", "--accept")
    for name, data in joined(move(OURS, shift=1)).items():
        assert queue.read(name) == data if data else not (queue.worktree / name).exists()
    queue.assert_series_gives_worktree()


def test_lines_that_went_to_two_files_are_not_followed(queue):
    queue.add("1-a", {"numbers.txt": numbers(_20="ours")})
    target = queue.advance_upstream(joined(split(LINES) | {"copy": LINES[14:27]}))
    assert not queue.json("rebase", target, "--dry-run", code=1)["patches"][0]["proposed"]


def test_nothing_is_proposed_for_a_patch_that_upstream_may_have_taken(queue):
    taken = {"_10": "one\ntwo", "_20": "three"}
    queue.add("1-a", {"numbers.txt": numbers(**taken, _30="line 30\nfour")})
    target = queue.advance_upstream({"numbers.txt": numbers(**taken, _30="line 30\nFOUR")})
    assert not queue.json("rebase", target, "--dry-run", code=1)["patches"][0]["proposed"]
