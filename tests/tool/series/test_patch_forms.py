"""Patches as git writes them and as people save them give the tree that their author had."""

import codecs
import random
import re
import shutil
import subprocess

import pytest

from patchq.errors import PatchError
from patchq.series.reader import read_patch
from support.queue import NUMBERS, ODD_NAME, Executable, Link, Queue, commit, git, git_line

BINARY = random.Random(0).randbytes(5000)
LATIN1_NAME = f"{ODD_NAME}.txt"
BEFORE = {
    "numbers.txt": NUMBERS,
    "moved.txt": NUMBERS.replace(b"line", b"moved"),
    "crlf.txt": b"one\r\ntwo\r\n\r\nthree\r\n",
    "latin1.txt": b"caf\xe9\n\x0c\nend\rof line\n",
    "blank.txt": b"a\n\nb\n\nc\n\n",
    "dashes.txt": b"--\n- \n-- x\nkeep\n",
    "unended.txt": b"a\nb",
    "with space.txt": b"a\n",
    "image.bin": BINARY,
    "gone.bin": b"\0\1",
    "to-folder": b"file\n",
    "to-file/inner": b"inner\n",
    "to-link": b"regular\n",
    "link": Link("numbers.txt"),
    "script": b"#!/bin/sh\n",
    "empty": b"",
    ".gitignore": b"*.log\n",
}
AFTER = {
    "numbers.txt": NUMBERS.replace(b"line 2\n", b"two\n").replace(b"line 30\n", b"") + b"appended\n",
    "copy.txt": NUMBERS + b"copied\n",
    "moved.txt": None,
    "dir/möved here.txt": NUMBERS.replace(b"line", b"moved") + b"more\n",
    "crlf.txt": b"one\r\n2\r\n\r\nthree\r\n",
    "new-crlf.txt": b"new\r\nfile\r\n",
    "latin1.txt": b"caf\xe9s\n\x0c\nend\rof line\n",
    "blank.txt": b"a\n\nB\n\nc\n\n",
    "dashes.txt": b"++ y\nkeep\n",
    "unended.txt": b"a\nb\nc",
    "with space.txt": b"b\n",
    'quote"\ttab': b"x\n",
    LATIN1_NAME: b"x\n",
    "image.bin": BINARY[:2000] + b"\0changed" + BINARY[2000:],
    "new.bin": b"\0" + BINARY[::-1],
    "gone.bin": None,
    "to-folder": None,
    "to-folder/inner": b"now a folder\n",
    "to-file/inner": None,
    "to-file": b"now a file\n",
    "to-link": Link("script"),
    "link": Link("../elsewhere"),
    "script": Executable(b"#!/bin/sh\n"),
    "empty": None,
    "ignored.log": b"tracked all the same\n",
}
QUOTED = "Quote a diff\n\ndiff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-quoted\n+only\n\nThe end.\n"
SAVED = {
    "as written": lambda data: data,
    "byte-order mark": lambda data: codecs.BOM_UTF8 + data,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "CRLF by unix2dos": lambda data: re.sub(rb"\r?\n", b"\r\n", data),
    "blank lines trimmed": lambda data: data.replace(b"\n \n", b"\n\n").replace(b"\n-- \n2", b"\n--\n2"),
    "last newline trimmed": lambda data: data.rstrip(b"\n"),
}


@pytest.fixture
def queue(tmp_path):
    return Queue(tmp_path, BEFORE)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("options", [["-C"], ["--no-stat", "--no-signature", "--no-renames"]], ids=" ".join)
def test_every_kind_of_change(queue, options, saved):
    patch = queue.add("0001-all", AFTER, QUOTED if "-C" in options else "Change\n", options)
    head = queue.json("apply")["head"]
    queue.assert_equals_fork()
    patch.write_bytes(SAVED[saved](patch.read_bytes()))
    assert queue.json("apply")["head"] == head


def test_a_bare_diff_below_prose(queue):
    commit(queue.fork, AFTER | {"new-empty": b""})
    diff = git(queue.fork, "diff", "--binary", "--no-renames", "HEAD~")
    (queue.patches / "fix.diff").write_bytes(b"Why this exists.\n\n" + diff)
    queue.run("apply")
    queue.assert_equals_fork()
    assert git_line(queue.worktree, "log", "-1", "--format=%B") == "Why this exists."


def test_diff_ruN(queue, tmp_path):
    commit(queue.fork, {"numbers.txt": AFTER["numbers.txt"], "new.txt": "new\n", "blank.txt": None})
    command = ["diff", "-ruN", "--no-dereference", "--exclude=.git", "upstream", "fork"]
    (queue.patches / "fix.diff").write_bytes(subprocess.run(command, cwd=tmp_path, capture_output=True).stdout)
    queue.run("apply")
    queue.assert_equals_fork()


def test_several_mails_with_a_cover_letter_in_one_file(queue):
    commit(queue.fork, {"numbers.txt": "one\n"}, "First\n")
    commit(queue.fork, {"numbers.txt": "two\n"}, "Second\n")
    (queue.patches / "all.patch").write_bytes(git(queue.fork, "format-patch", "-2", "--stdout", "--cover-letter"))
    queue.run("apply")
    queue.assert_equals_fork()
    assert git_line(queue.worktree, "log", "-2", "--format=%s").split() == ["Second", "First"]


def test_two_files_that_swap_names(queue):
    swapped = {"numbers.txt": BEFORE["moved.txt"], "moved.txt": NUMBERS, "image.bin": None, "other.bin": BINARY}
    patch = queue.add("0001-swap", swapped, options=["-B", "-M"])
    assert b"rename from image.bin" in patch.read_bytes()
    queue.run("apply")
    queue.assert_equals_fork()


def test_the_author_is_the_one_in_the_body_when_another_sent_it(queue):
    queue.add("0001-a", {"new": "x\n"}, options=["--from=Sender <sender@example.com>"])
    queue.run("apply")
    assert git_line(queue.worktree, "log", "-1", "--format=%an|%B") == "Test Äuthor|Change"


def test_a_series_file_decides_the_order_and_the_strip_level(queue):
    (queue.patches / "sub").mkdir()
    queue.add("sub/z-first", {"new": "1\n"}, options=["--no-prefix"])
    queue.add("a-second", {"new": "2\n"})
    (queue.patches / "unlisted.patch").write_text("not a patch")
    (queue.patches / "series").write_bytes(b"\xef\xbb\xbf# why\r\nsub/z-first.patch -p0\r\n\r\na-second.patch # x\r\n")
    queue.run("apply")
    queue.assert_equals_fork()


def test_a_binary_change_needs_the_file_it_was_made_for(queue):
    commit(queue.fork, {"image.bin": b"\0other"})
    queue.add("0001-a", {"image.bin": b"\0new"})
    assert "made for another version" in queue.run("apply", code=1).stderr


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"new": "x\n"}, "cannot create new: it exists already"),
        ({"script": None}, "cannot delete script: there is no such file"),
        ({"numbers.txt": NUMBERS.replace(b"line 20", b"x")}, "the file has this change already"),
    ],
)
def test_a_patch_that_is_in_the_series_twice(queue, files, cause):
    shutil.copy(queue.add("0001-a", files), queue.patches / "0002-again.patch")
    assert re.search(rf"0002-again\.patch:\d+: .*{cause}", queue.run("apply", code=1).stderr)


def test_a_crlf_file_and_a_patch_that_lost_its_crs(queue):
    patch = queue.add("0001-a", {"crlf.txt": AFTER["crlf.txt"]})
    patch.write_bytes(patch.read_bytes().replace(b"\r", b""))
    assert "only the line ends differ" in queue.run("apply", code=1).stderr


HEADER = "diff --git a/f b/f\nindex 1111111..2222222 100644\n--- a/f\n+++ b/f\n"
HUNK = "@@ -1,2 +1,2 @@\n a\n-b\n+c\n"
STAT = f"---\n f | 2 +-\n 1 file changed\n\n{HEADER}{HUNK}"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", 1, "holds no diff"),
        ("<html>Not Found</html>\n", 1, "holds no diff"),
        (HEADER + "@@ -1,6 +1,6 @@\n a\n-b\n+c\n", 5, "truncated"),
        (HEADER + "@@ -1,2 +1,3 @@\n a\n-b\n+c\n", 5, "truncated"),
        (HEADER + "@@ -1,3 +1,3 @@\n a\n-b\n+c\n" + HEADER + HUNK, 5, "truncated"),
        (HEADER + HUNK + "+added by hand\n", 5, "more lines than its header counts: line 9"),
        (HEADER + HUNK + "junk\n" + HUNK, 10, "follows neither"),
        (HEADER + "@@ -x +y @@\n", 5, "hunk header"),
        (HEADER, 1, "no hunk follows"),
        ("diff --git a/f b/f\nnew file mode 100644\nindex 0000000..2222222\n", 1, "no hunk follows"),
        (HEADER + HUNK + "2c2\n< b\n---\n> c\n", 9, "without context lines"),
        ("Index: f\n2c2\n< b\n---\n> c\n", 2, "without context lines"),
        (f"<<<<<<< ours\n{HEADER}=======\n{HEADER}>>>>>>> theirs\n{HUNK}", 1, "conflict markers"),
        ("*** a/f\n--- b/f\n***************\n*** 1,2 ****\n  a\n! b\n--- 1,2 ----\n  a\n", 3, "truncated"),
        (HEADER.replace("100644", "160000") + HUNK, 1, "submodule"),
        ("diff --git a/f b/f\nindex 1..2 100644\nBinary files a/f and b/f differ\n", 3, "does not hold its content"),
        ("diff --git a/f b/f\nindex 1..2 100644\nGIT binary patch\nliteral 3\n!!!\n", 5, "damaged"),
        (f"Subject: one\n\n{STAT}And then\n\n{STAT}", 19, "second diffstat"),
        (f"Subject: =?nonsense?q?x?=\n\n{STAT}", 1, "headers cannot be read"),
        ((HEADER + HUNK).replace("\n", "\r").encode(), 1, "CR alone"),
        ((HEADER + HUNK).replace("\n", "  \n"), 1, "spaces have been added"),
        ((HEADER + HUNK).encode("utf-16"), 1, "UTF-16"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_malformed_patch_is_refused_with_its_line_and_cause(text, line, cause):
    with pytest.raises(PatchError, match=rf"^x\.patch:{line}: .*{cause}"):
        read_patch("x.patch", text if isinstance(text, bytes) else text.encode())


def test_a_damaged_patch_raises_only_patch_errors(queue):
    data, rng = queue.add("0001-all", AFTER, QUOTED).read_bytes(), random.Random(0)
    refused = 0
    for _ in range(1000):
        start = rng.randrange(rng.choice([300, len(data)]))
        try:
            read_patch("x.patch", data[:start] + rng.randbytes(rng.randrange(3)) + data[start + rng.randrange(40) :])
        except PatchError:
            refused += 1
    assert refused > 100
