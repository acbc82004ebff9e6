"""Editing the series through the work tree."""

import codecs
import itertools
import random
import re

import pytest

from patchq.series.folder import PatchFile
from patchq.series.names import in_order
from support.queue import ODD_NAME, Executable, Link, commit, git, git_line, numbers, write


@pytest.fixture
def three(queue):
    queue.add("0001-ten", {"numbers.txt": numbers(_10="ten")}, "[SYCL] Ten\n\nWhy.\n\nTest: t.py\n")
    queue.add("0002-b", {"src/b.c": "int b2;\n"}, "B\n")
    queue.add("0003-thirty", {"numbers.txt": numbers(_10="ten", _30="thirty")}, "Thirty\n")
    queue.run("apply")
    queue.before = queue.series()
    return queue


def changed(queue):
    now = queue.series()
    return sorted(name for name in {*now, *queue.before} if now.get(name) != queue.before.get(name))


def reorder(queue, monkeypatch, script):
    monkeypatch.setenv("GIT_SEQUENCE_EDITOR", f"sed -i.old '{script}'")
    git(queue.worktree, "rebase", "--quiet", "-i", "upstream")


@pytest.mark.parametrize("way", ["files", "amend", "apply --to", "fixup"])
def test_a_one_line_fix_is_a_one_file_review(three, way):
    if way != "fixup":
        three.run(*(("apply", "--to") if way == "apply --to" else ("edit",)), "ten")
    write(three.worktree, {"numbers.txt": three.read("numbers.txt").replace(b"ten\n", b"ten\nand a half\n")})
    if way != "files":
        git(three.worktree, "commit", "-a", "--no-edit", "--fixup=HEAD~2" if way == "fixup" else "--amend")
    three.run("export", "--check", code=1)
    assert changed(three) == []
    three.run("export")
    assert changed(three) == ["0001-ten.patch"]
    assert three.series()["0001-ten.patch"].split(b"---")[0] == three.before["0001-ten.patch"].split(b"---")[0]
    assert three.read("numbers.txt") == numbers(_10="ten\nand a half", _30="thirty")
    three.run("export", "--check")
    three.assert_series_gives_worktree()


def test_a_build_takes_an_edit_as_it_stands_and_apply_leaves_it(three):
    three.run("edit", "2")
    assert three.json("status")["stopped_at"] == "0002-b.patch"
    assert three.json("source")["dirty"] and b"thirty" not in three.read("numbers.txt")
    three.run("apply")
    three.assert_equals_fork()


def test_a_later_patch_that_conflicts_with_the_edit(three):
    three.run("edit", "1")
    write(three.worktree, {"src/b.c": "int b1;\n"})
    assert "0002-b.patch" in three.run("export", code=1).stderr
    three.run("rebase", "--abort")
    assert (three.read("src/b.c"), changed(three)) == (b"int b1;\n", [])
    three.run("export", code=1)
    write(three.worktree, {"src/b.c": "int b1, b2;\n"})
    three.run("export")
    assert changed(three) == ["0001-ten.patch", "0002-b.patch"]
    three.assert_series_gives_worktree()


def test_reordered_patches_keep_their_bytes_and_their_settings(three, monkeypatch):
    three.configure('[patches.2]\nstatus = "Pending"\n[patches.thirty]\ndepends = ["0002"]')
    reorder(three, monkeypatch, "2{h;d;};3G")
    assert three.json("export")["changes"] == [{"kind": "renamed", "file": "0004-b.patch", "was": "0002-b.patch"}]
    assert sorted(three.series().values()) == sorted(three.before.values())
    text = (three.root / "patchq.toml").read_text()
    assert '[patches.b]\nstatus = "Pending"' in text and 'depends = ["b"]' in text


def test_a_dropped_commit_and_a_reworded_one(three, monkeypatch):
    reorder(three, monkeypatch, "2d")
    git(three.worktree, "commit", "--amend", "-m", "[CUDA] [v2] Thïrty\n\nUpstream-Status: Pending")
    three.run("export")
    assert list(three.series()) == ["0001-ten.patch", "0003-thirty.patch"]
    assert git_line(three.worktree, "log", "-1", "--format=%B") == "[CUDA] [v2] Thïrty\n\nUpstream-Status: Pending"


def test_a_new_patch_is_valid_for_git_am_whatever_the_users_settings(three, tmp_path):
    files = {"crlf": b"a\r\nb\r\n", "bin": b"\0\1", "é x": b"caf\xe9", "run": Executable(b""), "l": Link("run")}
    write(three.worktree, files | {"src/a.c": None, "moved.c": "int a;\n"})
    git(three.worktree, "add", "--all")
    message = "Añadir: files\n\nFrom: Not The <author@example.com>\n\nSigned-off-by: Ö <o@example.com>\n"
    git(three.worktree, "commit", "-m", message, "--author", "Doe, Jö <j@example.com>")
    three.run("export")
    first = three.series()
    three.run("undo")
    settings = (
        "[diff]\nnoprefix\nalgorithm=patience\nrenames=false\nsuppressBlankEmpty\n[core]\nabbrev=20\nquotePath=no\n"
    )
    write(tmp_path, {"gitconfig": settings})
    with (three.worktree / ".git/config").open("a") as config:
        config.write(settings)
    three.run(
        "export", env={"GIT_CONFIG_GLOBAL": str(tmp_path / "gitconfig"), "TZ": "Asia/Tokyo", "GIT_AUTHOR_NAME": "X"}
    )
    assert three.series() == first and changed(three) == ["0004-anadir-files.patch"]
    git(three.upstream, "am", "--keep-cr", "--keep-non-patch", *sorted(three.patches.iterdir()))
    log = ("log", "-4", "--format=%T %an %ae %ad%n%B")
    assert git(three.worktree, *log) == git(three.upstream, *log)


DEP3 = b"Description: Why\n more\nAuthor: A Person <a@example.com>\nForwarded: no\n"
DIFF = b"--- a/src/a.c\n+++ b/src/a.c\n@@ -1 +1 @@\n-int a;\n+int a1;\n"


@pytest.mark.parametrize(
    ("head", "diff"),
    [
        (b"", DIFF),
        (DEP3, b"Index: x/src/a.c\n" + b"=" * 67 + b"\n" + DIFF),
        (b"From: A <a@example.com>\nSubject: Why\nOrigin: vendor\n\nCaf\xe9\n---\nA note\n", DIFF),
        (codecs.BOM_UTF8 + DEP3.replace(b"\n", b"\r\n"), DIFF.replace(b"\n", b"\r\n")),
    ],
    ids=["bare", "quilt", "DEP-3 mail", "CRLF"],
)
def test_an_adopted_patch_keeps_all_but_its_diff(queue, head, diff):
    write(queue.patches, {"fix.diff": head + diff})
    queue.run("edit", "fix")
    write(queue.worktree, {"src/a.c": "int a2;\n"})
    queue.run("export")
    ((name, data),) = queue.series().items()
    assert name == "fix.diff" and data.startswith(head + b"diff --git") and (b"\r" in data) == (b"\r" in diff)
    assert queue.read("src/a.c") == b"int a2;\n"
    queue.assert_series_gives_worktree()


def test_one_mail_of_several_in_a_file(queue):
    commit(queue.fork, {"src/a.c": "1\n"}, "First\n")
    commit(queue.fork, {"src/b.c": "2\n"}, "Second\n")
    old = git(queue.fork, "format-patch", "-2", "--stdout", "--cover-letter")
    write(queue.patches, {"1-both.patch": old})
    queue.run("edit", "1")
    write(queue.worktree, {"src/b.c": "3\n"})
    queue.run("export")
    (new,) = queue.series().values()
    assert [a for a, b in zip(new.splitlines(), old.splitlines(), strict=True) if a != b][1:] == [b"+3"]


def test_a_series_file_gains_a_line_and_nothing_is_renamed(queue):
    (queue.patches / "sub").mkdir()
    queue.add("sub/z", {"src/a.c": "1\n"}, "Z\n", ["--no-prefix"])
    queue.add("a", {"src/b.c": "2\n"}, "A\n")
    write(queue.patches, {"series": "# ours\r\nsub/z.patch -p0\r\n# about a\r\na.patch\r\n", "new.patch": "unlisted"})
    queue.run("edit", "z")
    write(queue.worktree, {"src/a.c": "one\n"})
    git(queue.worktree, "commit", "--quiet", "-a", "--amend", "--no-edit")
    commit(queue.worktree, {"n": "x\n"}, "New\n")
    queue.run("export")
    series = queue.series()
    assert series["series"] == b"# ours\r\nsub/z.patch -p0\r\nnew-2.patch\r\n# about a\r\na.patch\r\n"
    assert series["new.patch"] == b"unlisted" and b"+++ src/a.c" in series["sub/z.patch"]
    queue.assert_series_gives_worktree()


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("10-a new 20-b", "10-a 11-new 20-b"),
        ("01-a new 02-b 03-c 09-d", "01-a 02-new 03-b 04-c 09-d"),
        ("new 01-a 02-b", "00-new 01-a 02-b"),
        ("02-a 03-b new 04-c 05-d 06-e", "01-a 02-b 03-new 04-c 05-d 06-e"),
        ("01-a 01-b 02-c new", "01-a 01-b 02-c 03-new"),
        ("new", "01-new"),
    ],
)
def test_numbers_for_an_insertion(files, expected):
    assert in_order(files.split(), 2, {files.split().index("new")}) == expected.split()


def test_no_numbering_renames_fewer_files():
    rng = random.Random(0)
    for _ in range(200):
        old = rng.sample(range(1, 8), rng.randint(1, 4))
        files = [f"{number}-p{index}" for index, number in enumerate(old)]
        names = in_order(files, 1, set())
        assert names == sorted(names, key=lambda name: PatchFile(name, b"").sort_key)
        best = min(sum(map(int.__ne__, new, old)) for new in itertools.combinations(range(1, 12), len(old)))
        assert sum(map(str.__ne__, names, files)) <= best


def test_uncommitted_edits_stay_and_fail_the_check(three):
    commit(three.worktree, {"new": "x\n"}, "New\n")
    write(three.worktree, {"src/a.c": "not yet\n"})
    assert "src/a.c" in three.run("export").stderr
    assert (changed(three), three.read("src/a.c")) == (["0004-new.patch"], b"not yet\n")
    assert three.json("export", "--check", code=1)["other_differences"] == ["src/a.c has uncommitted edits"]


def edit_a_patch_file(queue):
    write(queue.patches, {"0002-b.patch": queue.before["0002-b.patch"].replace(b"b2", b"b3")})


def merge_a_branch(queue):
    side = git_line(queue.worktree, "commit-tree", "-m", "Side", "-p", "upstream", "upstream^{tree}")
    git(queue.worktree, "merge", "--no-ff", "-m", "Merge", side)


def commit_a_submodule(queue):
    git(queue.worktree, "update-index", "--add", "--cacheinfo", f"160000,{queue.commit},sub")
    git(queue.worktree, "commit", "-m", "Submodule")


@pytest.mark.parametrize(
    ("make", "code", "said"),
    [
        (edit_a_patch_file, 4, "have changed since"),
        (lambda queue: git(queue.worktree, "checkout", "upstream"), 1, "not on the branch"),
        (lambda queue: git(queue.worktree, "rebase", "-x", "false", "upstream", check=False), 1, "unfinished"),
        (merge_a_branch, 1, "is a merge"),
        (commit_a_submodule, 1, "submodule"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_exported_changes_nothing(three, make, code, said):
    commit(three.worktree, {ODD_NAME: "x\n"})
    make(three)
    before = three.state()
    assert said in three.run("export", code=code).stderr
    three.run("export", "--check", code=1)
    assert three.state() == before


def test_an_edit_stays_open_when_the_caches_are_lost(three):
    three.run("edit", "2")
    write(three.worktree, {"src/b.c": "int b3;\n", ".git/patchq/record.json": None, ".git/patchq/memo": None})
    assert (three.json("status")["state"], three.json("source")["dirty"]) == ("editing", True)
    three.run("export")
    assert changed(three) == ["0002-b.patch"] and three.json("status")["state"] == "current"


@pytest.mark.parametrize(
    ("options", "is_kept"),
    [
        (["--fixup=HEAD", "-m", "My reason"], True),
        (["--fixup=HEAD", "--author=My reason <a@b>"], True),
        (["--fixup=HEAD"], False),
    ],
    ids=["message", "author", "neither"],
)
def test_what_a_folded_commit_said_is_kept(three, options, is_kept):
    write(three.worktree, {"src/a.c": "int a1;\n"})
    git(three.worktree, "commit", "--all", *options)
    assert ("kept in refs/patchq/saved/1" in three.run("export").stderr) == is_kept
    assert (b"My reason" in git(three.worktree, "log", "--glob=refs/patchq/saved", "upstream")) == is_kept


@pytest.mark.parametrize("date", ["1700000000000 +0000", "1700000000 +9999", "-5 +0000"])
def test_a_date_that_no_mail_can_hold_is_refused(three, date):
    commit(three.worktree, {"new": "x\n"}, "New\n")
    text = re.sub(rb"(author .*>) .*", rb"\1 " + date.encode(), git(three.worktree, "cat-file", "commit", "HEAD"))
    odd = git(three.worktree, "hash-object", "-t", "commit", "-w", "--literally", "--stdin", stdin=text)
    git(three.worktree, "update-ref", "HEAD", odd.strip())
    assert "a date that no patch can hold" in three.run("export", code=1).stderr and changed(three) == []


def test_a_table_that_goes_is_shown(three):
    three.configure('[patches.b]\nstatus = "Submitted [1]"\n[patches.thirty]\ndepends = ["b"]')
    said = three.run("drop", "b").stderr
    assert '[patches.b]\n  status = "Submitted [1]"' in said and '[patches.thirty]\n  depends = ["b"]' in said
