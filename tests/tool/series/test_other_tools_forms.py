"""Patches as other tools write them, and as hands have changed them, give the tree that GNU patch or git gives."""

import gzip
import random
import subprocess

import pytest

from patchq.series.reader import read_patch
from patchq.series.text import Remarks, apply_hunks
from support.queue import FILES, NUMBERS, Queue, commit, git, numbers, write

TWENTY = numbers(_20="twenty")
HUNK = "@@ -19,3 +19,3 @@\n line 19\n-line 20\n+twenty\n line 21\n"
NEW = "@@ -0,0 +1 @@\n+new\n"
A = "@@ -1 +1 @@\n-int a;\n+int x;\n"
USUAL = f"--- a/numbers.txt\n+++ b/numbers.txt\n{HUNK}"
STAT = "---\n src/a.c | 2 +-\n 1 file changed\n\ndiff --git a/src/a.c b/src/a.c\n--- a/src/a.c\n+++ b/src/a.c\n" + A
CHANGED, BOTH = {"numbers.txt": TWENTY}, {"numbers.txt": TWENTY, "src/a.c": b"int x;\n"}
CONTEXT = "*** a/src/a.c\n--- b/src/a.c\n***************\n*** 1 ****\n! int a;\n--- 1 ----\n! int x;\n"
FORMS = {
    "a context diff above a unified one": (CONTEXT + USUAL, BOTH),
    "a context diff below a unified one": (USUAL + CONTEXT, BOTH),
    "spaces before the date": (USUAL.replace(".txt\n", ".txt   2020-01-01 10:00:00.000000000 +0000\n"), CHANGED),
    "Subversion's revision": (USUAL.replace(".txt\n", ".txt (revision 12)\n"), CHANGED),
    "a dot and two slashes": (f"--- a/./src//a.c\n+++ b/./src//a.c\n{A}", {"src/a.c": b"int x;\n"}),
    "only the old name is there": (USUAL.replace("b/numbers.txt", "b/mine.txt"), CHANGED),
    "an absolute old name": (USUAL.replace("a/numbers.txt", "/tmp/copy"), CHANGED),
    "other names in git's header": (f"diff --git a/numbers.txt b/numbers.txt.mine\n{USUAL}", CHANGED),
    "a blank line in git's header": (f"diff --git a/numbers.txt b/numbers.txt\nindex 1..2 100644\n\n{USUAL}", CHANGED),
    "a new file with no /dev/null": (f"--- a/n\n+++ b/n\n{NEW}", {"n": b"new\n"}),
    "a new file with no mode": (f"diff --git a/n b/n\n--- /dev/null\n+++ b/n\n{NEW}", {"n": b"new\n"}),
    "one part saved with CRLF": (USUAL + f"--- a/src/a.c\n+++ b/src/a.c\n{A}".replace("\n", "\r\n"), BOTH),
    "no context": (USUAL.replace(HUNK, "@@ -20 +20 @@\n-line 20\n+twenty\n"), CHANGED),
    "only +++ lines": (f"+++ ./numbers.txt\n{HUNK}+++ ./src/a.c\n{A}", BOTH),
    "-p0": (f"--- src/a.c.orig\n+++ src/a.c\n{A}", {"src/a.c": b"int x;\n"}),
    "-p0 with a new file": (
        f"--- /dev/null\n+++ src/n\n{NEW}--- numbers.txt\n+++ numbers.txt\n{HUNK}",
        CHANGED | {"src/n": b"new\n"},
    ),
    "-p3": (f"--- our/vendor/engine/src/a.c\n+++ our/vendor/engine/src/a.c\n{A}", {"src/a.c": b"int x;\n"}),
    "a new file between two top folders": (f"--- old/src/n\n+++ new/src/n\n{NEW}", {"src/n": b"new\n"}),
    "mails joined without postmarks": (f"Subject: One\n\n{USUAL}From: T <t@example.com>\nSubject: Two\n\n{STAT}", BOTH),
}
# Each of these could be meant otherwise.
DOUBTFUL = {
    "a new file at -p0": (f"--- /dev/null\n+++ src/n\n{NEW}", {"src/n": b"new\n"}, "-p0 and -p1 both fit"),
    "a new folder": (f"--- /dev/null\n+++ top/n\n{NEW}", {"n": b"new\n"}, "-p1 and -p0 both fit"),
    "two names that are there": (f"--- a/src/b.c\n+++ b/src/a.c\n{A}", {"src/a.c": b"int x;\n"}, "names both"),
    "a quoted diff": (f"Subject: S\n\n{USUAL}\nSo.\n{STAT}", {"src/a.c": b"int x;\n"}, "is not applied"),
    "a quoted diff, and no stat": (f"Subject: S\n\n{USUAL}\nSo.\n{STAT[STAT.index('diff') :]}", BOTH, "may only quote"),
    "a file on one side": (f"Only in b/src: n.c\n{USUAL}", CHANGED, "on one side of the diff only"),
    "a stray header": (f"{USUAL}diff --git a/src/a.c b/src/a.c\nindex 1..2 100644\n", CHANGED, "header with no hunk"),
    "an indented hunk": (f"{USUAL}And:\n  @@ -1 +1 @@\n", CHANGED, "indented"),
}


def assert_has(queue, changes):
    commit(queue.fork, changes)
    queue.assert_equals_fork()


@pytest.mark.parametrize("form", FORMS)
def test_a_form_applies_and_can_be_edited(queue, form):
    text, changes = FORMS[form]
    write(queue.patches, {"1.patch": text})
    assert "1.patch" not in queue.run("apply").stderr.replace("1.patch:3: hunk applied", "")
    assert_has(queue, changes)
    queue.run("edit", "1")
    write(queue.worktree, {"src/b.c": "edited\n"})
    queue.run("export")
    assert_has(queue, {"src/b.c": "edited\n"})
    queue.assert_series_gives_worktree()


def test_a_patch_made_one_folder_up_is_told_its_level(queue):
    write(queue.patches, {"1.patch": USUAL.replace("/numbers", "/engine/numbers")})
    assert "`strip = 2`" in queue.run("apply", code=1).stderr
    queue.configure("strip = 2")
    queue.run("apply")
    assert_has(queue, CHANGED)


@pytest.mark.parametrize("form", DOUBTFUL)
def test_a_doubt_is_a_warning_and_a_finding(queue, form):
    text, changes, words = DOUBTFUL[form]
    write(queue.patches, {"1.patch": text})
    assert words in queue.run("apply").stderr
    assert_has(queue, changes)
    findings = queue.json("check", code=1)["findings"]
    assert [words in finding["message"] for finding in findings if finding["rule"] == "ambiguous"] == [True]


@pytest.mark.parametrize("context", ["-C0", "-C1", "-C3"])
def test_a_context_diff_gives_the_file_that_it_was_made_from(tmp_path, context):
    rng = random.Random(context)
    for _ in range(60):
        old, new = (b"\n".join(rng.choices([b"a", b"b", b"", b"! c", b"*** 1"], k=rng.randint(1, 12))) for _ in "ab")
        write(tmp_path, {"a/f": old + b"\n", "b/f": new + rng.choice([b"\n", b"."])})
        if patch := subprocess.run(["diff", context, "a/f", "b/f"], cwd=tmp_path, capture_output=True).stdout:
            change = read_patch("p", patch).changes[0]
            if len(change.hunks) > 1 or change.hunks[0].old_start:
                assert apply_hunks("p", change, old + b"\n", Remarks()) == (tmp_path / "b/f").read_bytes(), patch


def test_trimmed_blank_lines_at_the_end_are_assumed_and_others_are_missed(tmp_path):
    queue = Queue(tmp_path, FILES | {"f": b"one\ntwo\n\nfour\n"})
    write(queue.patches, {"1.patch": "--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n"})
    queue.run("apply")
    assert queue.read("f") == b"one\n2\n\nfour\n"
    write(queue.patches, {"1.patch": USUAL.removesuffix(" line 21\n")})
    assert (
        "1.patch:3: hunk 1 does not apply to numbers.txt:19: the patch is truncated"
        in queue.run("apply", code=1).stderr
    )


def test_where_the_tools_disagree_the_old_line_number_counts(tmp_path):
    queue = Queue(tmp_path, {"f": NUMBERS + b"first\n{\nx\n}\nsecond\n{\nx\n}\n"})
    hunks = "@@ -4,2 +4,6 @@\n line 4\n+1\n+2\n+3\n+4\n line 5\n@@ -46,3 +46,3 @@\n {\n-x\n+ours\n }\n"
    write(queue.patches, {"1.patch": f"--- a/f\n+++ b/f\n{hunks}"})
    assert "1.patch:10: `git apply` puts this hunk at line 46 of f, and GNU patch at 50" in queue.run("apply").stderr
    assert queue.read("f").endswith(b"{\nx\n}\nsecond\n{\nours\n}\n")


def test_a_deletion_without_its_lines_needs_the_very_file(queue):
    git(queue.fork, "rm", "--quiet", "numbers.txt")
    write(queue.patches, {"2.patch": git(queue.fork, "diff", "-D", "HEAD")})
    queue.run("apply")
    assert not (queue.worktree / "numbers.txt").exists()
    write(queue.patches, {"1.patch": USUAL})
    assert "another version of the file" in queue.run("apply", code=1).stderr


def test_a_level_in_the_settings_ends_the_doubt(queue):
    write(queue.patches, {"1-top.patch": f"--- /dev/null\n+++ top/n\n{NEW}"})
    queue.run("apply")
    for settings, path in [("strip = 0", "top/n"), ("strip = 0\n[patches.top]\nstrip = 1", "n")]:
        queue.configure(settings)
        assert "both fit" not in queue.run("apply").stderr
        assert git(queue.worktree, "diff", "--name-only", "upstream").decode().split() == [path]
    commit(queue.worktree, {"src/a.c": "x\n"}, "Next")
    queue.run("export")
    assert b"\n+++ src/a.c\n" in queue.series()["2-next.patch"]


def test_other_names_are_reported_and_apply_once_listed(queue):
    files = {"patch-numbers": USUAL, "2.patch.gz": gzip.compress(CONTEXT.encode())}
    write(queue.patches, files | {"README": "Prose.\n", "old.patch.orig": USUAL})
    warnings = queue.run("apply").stderr
    assert [name in warnings for name in (*files, "README", "orig")] == [True, True, False, False]
    assert {finding["file"] for finding in queue.json("check")["findings"]} == set(files)
    assert queue.read("numbers.txt") == NUMBERS

    write(queue.patches, {"series": "patch-numbers\n2.patch.gz\n"})
    assert "warning" not in queue.run("apply").stderr
    assert_has(queue, BOTH)
    queue.run("edit", "2")
    write(queue.worktree, {"src/a.c": "edited\n"})
    queue.run("export")
    assert b"+edited" in gzip.decompress(queue.series()["2.patch.gz"])


def test_a_gzip_file_past_the_limit_is_refused(queue):
    write(queue.patches, {"a.gz": gzip.compress(bytes(129 << 20), 1), "series": "a.gz\n"})
    assert "limit of 128 MiB" in queue.run("apply", code=1).stderr


def test_a_subfolders_series_applies_last_and_takes_new_patches(queue):
    (queue.patches / "models").mkdir()
    queue.add("0002-top", {"n": "1\n"}, "Top")
    queue.add("models/0001-below", {"n": "2\n"}, "Below")
    write(queue.patches, {"models/series": "# ours\n0001-below.patch\n"})
    queue.run("apply")
    commit(queue.worktree, {"n": "3\n"}, "Last")
    queue.run("export")
    assert queue.series()["models/series"] == b"# ours\n0001-below.patch\n0002-last.patch\n"
    queue.assert_series_gives_worktree()
    queue.run("drop", "last")
    assert queue.series()["models/series"] == b"# ours\n0001-below.patch\n"
