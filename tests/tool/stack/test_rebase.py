"""Moving pin and series to another upstream."""

import shutil
import tarfile
import tomllib

import pytest

from support.queue import NUMBERS, Queue, commit, git, git_line, numbers, snapshot, write


def outcomes(report):
    return [patch["outcome"] for patch in report["patches"]]


@pytest.fixture
def conflicted(queue):
    """Stopped at the first of two conflicts. `before` is the state to go back to."""
    queue.add("0001-five", {"numbers.txt": numbers(_5="our five")})
    queue.add("0002-fine", {"new": "x\n"})
    queue.add("0003-b", {"src/b.c": "our b\n"})
    queue.run("apply")
    queue.before = queue.state()
    queue.target = queue.advance_upstream({"numbers.txt": numbers(_5="their five"), "src/b.c": "their b\n"})
    queue.said = queue.run("rebase", queue.target, code=1).stderr
    return queue


def test_each_patch_is_clean_merged_or_upstream_and_renames_are_followed(tmp_path):
    filler = {f"many/{n}": f"{n}\n" for n in range(250)}
    moved = NUMBERS.replace(b"line", b"moved")
    queue = Queue(tmp_path, {"numbers.txt": NUMBERS, "old/x.c": moved, "a": "a\n", "b": "b\n"} | filler)
    queue.add("1-clean", {"a": "ours\n"})
    queue.add("2-offset", {"numbers.txt": numbers(_30="thirty")})
    queue.add("3-near", {"numbers.txt": numbers(_30="thirty", _10="ten")})
    queue.add("4-taken", {"b": "fixed\n"})
    queue.add("5-renamed", {"old/x.c": moved + b"ours\n", "old/y.c": "beside it\n"})
    before = queue.series()
    upstream = {"numbers.txt": b"top\n" + numbers(_12="twelve"), "b": "fixed\n", "old/x.c": None}
    target = queue.advance_upstream(upstream | {"new/x.c": b"top\n" + moved} | dict.fromkeys(filler, "changed\n"))

    report = queue.json("rebase", target[:8])
    assert outcomes(report) == ["clean", "clean", "merged", "upstream", "merged"]
    assert queue.read("numbers.txt") == b"top\n" + numbers(_10="ten", _12="twelve", _30="thirty")
    assert (queue.read("new/x.c"), queue.read("new/y.c")) == (b"top\n" + moved + b"ours\n", b"beside it\n")
    assert queue.series()["1-clean.patch"] == before["1-clean.patch"] and "4-taken.patch" not in queue.series()
    assert queue.json("apply")["offsets"] == []
    queue.assert_series_gives_worktree()


BLOCK = "a\nb\nc\nold\nd\ne\nf\n"


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "outcome"),
    [
        (BLOCK * 3, BLOCK + BLOCK.replace("old", "new") + BLOCK, None, "upstream"),
        (
            BLOCK + "g\n" * 9,
            BLOCK.replace("old", "old\nnew") + "g\n" * 9,
            "g\n" * 9 + BLOCK.replace("old", "old\nnew"),
            "upstream",
        ),
        (
            "x\n" + BLOCK + "y\n",
            "x\n" + BLOCK.replace("old", "new") + "y\n",
            "x\n" + BLOCK + "y\n" + BLOCK.replace("old", "new"),
            "clean",
        ),
    ],
    ids=["would apply to a twin", "taken and moved", "only a new twin has it"],
)
def test_a_patch_that_would_apply_a_second_time(tmp_path, base, ours, theirs, outcome):
    queue = Queue(tmp_path, {"f": "top\n" + base + "end\n"})
    queue.add("1-fix", {"f": "top\n" + ours + "end\n"})
    target = queue.advance_upstream({"f": "top\n" + (theirs or ours) + "end\n"})
    assert outcomes(queue.json("rebase", target)) == [outcome]
    assert queue.read("f").count(b"new") == (1 if outcome == "upstream" else 2)


def test_two_patches_to_one_line_that_upstream_took_together(queue):
    queue.add("1-first", {"numbers.txt": numbers(_5="first")})
    queue.add("2-second", {"numbers.txt": numbers(_5="second")})
    target = queue.advance_upstream({"numbers.txt": numbers(_5="second", _30="other")})
    assert outcomes(queue.json("rebase", target)) == ["upstream", "upstream"]
    assert queue.series() == {}


def test_a_dry_run_lists_every_conflict_and_changes_nothing(queue):
    queue.add("1-a", {"src/a.c": "our a\n"})
    queue.add("2-builds-on-it", {"src/a.c": "our a\nmore\n"})
    queue.add("3-b", {"src/b.c": "our b\n"})
    target = queue.advance_upstream({"src/a.c": "their a\n", "src/b.c": None})
    before = snapshot(queue.root)
    report = queue.json("rebase", target, "--dry-run", code=1)
    assert [patch["conflicts"] for patch in report["patches"]] == [["src/a.c"], [], ["src/b.c"]]
    assert outcomes(queue.json("rebase", queue.commit, "--dry-run")) == ["clean"] * 3
    assert snapshot(queue.root) == before


def test_a_conflict_is_resolved_and_the_lost_upstream_line_is_shown(conflicted):
    queue = conflicted
    assert "0001-five.patch" in queue.said and "patchq rebase --continue" in queue.said
    assert b"their five\n=======\nour five\n>>>>>>> 0001-five.patch\n" in queue.read("numbers.txt")
    assert git_line(queue.worktree, "status", "--porcelain") == "UU numbers.txt"
    assert (queue.json("status")["state"], queue.state()[:2]) == ("conflict", queue.before[:2])
    for other in ("apply", "source", "export", "undo", "renumber"):
        assert "rebase --continue" in queue.run(other, code=1).stderr

    git(queue.worktree, "add", "numbers.txt")
    assert "numbers.txt:5" in queue.run("rebase", "--continue", code=1).stderr
    write(queue.worktree, {"numbers.txt": numbers(_5="our five")})
    assert "0003-b.patch" in queue.run("rebase", "--continue", code=1).stderr
    commit(queue.worktree, {"src/b.c": "their b\nour b\n"}, "Resolved with git\n")
    result = queue.run("rebase", "--continue")
    assert ["now", "-their", "five"] in [line.split() for line in result.stdout.splitlines()]
    assert "patchq check --prove" in result.stdout and "saved" not in result.stderr
    assert (queue.json("status")["pin"]["commit"], queue.read("src/b.c")) == (queue.target, b"their b\nour b\n")
    queue.run("undo")
    assert queue.state() == queue.before


def test_skip(conflicted):
    assert "saved" not in conflicted.run("rebase", "--skip", code=1).stderr
    assert outcomes(conflicted.json("rebase", "--skip")) == ["skipped", "clean", "skipped"]
    assert list(conflicted.series()) == ["0002-fine.patch"]
    conflicted.assert_series_gives_worktree()


@pytest.mark.parametrize("resolved", [False, True])
def test_abort_puts_everything_back_and_saves_resolutions(conflicted, resolved):
    if resolved:
        write(conflicted.worktree, {"numbers.txt": "an hour's work\n"})
        conflicted.run("rebase", "--continue", code=1)
    assert ("saved" in conflicted.run("rebase", "--abort").stderr) == resolved
    assert conflicted.state() == conflicted.before and conflicted.json("status")["state"] == "current"
    if resolved:
        assert git(conflicted.worktree, "show", "refs/patchq/saved/1:numbers.txt") == b"an hour's work\n"
    assert "no conflict" in conflicted.run("rebase", "--abort", code=2).stderr


def test_a_patch_file_edited_during_a_conflict_is_not_overwritten(conflicted):
    patch = conflicted.patches / "0002-fine.patch"
    patch.write_bytes(patch.read_bytes().replace(b"+x", b"+y"))
    assert "have changed since" in conflicted.run("rebase", "--skip", code=4).stderr
    conflicted.run("rebase", "--abort")
    assert b"+y" in patch.read_bytes()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"src/a.c": "ours\n"}, {"src/a.c": None}),
        ({"src/a.c": None}, {"src/a.c": "theirs\n"}),
        ({"src/a.c": b"\0ours"}, {"src/a.c": b"\0theirs"}),
        ({"x": "a file\n"}, {"x/inner": "a folder\n"}),
        ({"x/inner": "a folder\n"}, {"x": "a file\n"}),
    ],
    ids=["deleted upstream", "deleted here", "binary", "file and folder", "folder and file"],
)
def test_a_conflict_without_markers_needs_a_decision(queue, ours, theirs):
    queue.add("1-a", ours | {"other": "x\n"})
    queue.run("rebase", queue.advance_upstream(theirs), code=1)
    assert "whole files" in queue.run("rebase", "--continue", code=1).stderr
    git(queue.worktree, "add", "--all")
    queue.run("rebase", "--continue")
    queue.assert_series_gives_worktree()


def test_unexported_work_is_refused_first(queue):
    queue.run("apply")
    commit(queue.worktree, {"mine": "x\n"})
    assert "patchq export" in queue.run("rebase", queue.advance_upstream({"new": "x\n"}), code=4).stderr


def pin_with_comments(queue):
    git(queue.upstream, "archive", "--prefix=top/v/", "-o", queue.root / "old.tar", "HEAD")
    (queue.root / "patchq.toml").unlink()
    queue.run("init", "--git", "../upstream", "--archive", "old.tar", "--subdir", "v", "--worktree", "vendor/engine")
    text = (queue.root / "patchq.toml").read_text()
    text = text.replace("[[", "# the mirror\n[[").replace("[queue]", "# our folders\n[queue]")
    text = "# top\n" + text.replace(f'{queue.tree}"', f'{queue.tree}"  # checked')
    (queue.root / "patchq.toml").write_bytes(text.replace("\n", "\r\n").encode())


def pin_and_comments(queue):
    text = (queue.root / "patchq.toml").read_bytes().decode()
    assert text.count("\n") == text.count("\r\n")
    assert all(comment in text for comment in ("# top", "# checked", "# the mirror", "# our folders\r\n[queue]"))
    return tomllib.loads(text)["upstream"]


def test_a_revision_removes_the_old_pins_archives_and_keeps_comments(queue, tmp_path):
    pin_with_comments(queue)
    target = queue.advance_upstream({"new": "x\n"})
    git(tmp_path, "clone", "--quiet", "--depth=1", queue.upstream.as_uri(), "shallow")
    shutil.rmtree(queue.upstream)
    (tmp_path / "shallow").rename(queue.upstream)
    assert 'path = "old.tar"' in queue.run("rebase", "HEAD").stderr
    tree = git_line(queue.upstream, "rev-parse", "HEAD^{tree}")
    assert pin_and_comments(queue) == {"git": "../upstream", "commit": target, "tree": tree}


@pytest.mark.parametrize("metadata", ["repository", "submodule", None])
def test_an_archive_gives_its_commit_or_none(queue, tmp_path, metadata):
    pin_with_comments(queue)
    queue.add("1-a", {"src/a.c": "ours\n"})
    target = queue.advance_upstream({"new": "x\n"})
    top = tmp_path / "top"
    shutil.copytree(
        queue.upstream, top / "v", ignore=None if metadata == "repository" else shutil.ignore_patterns(".git")
    )
    if metadata == "submodule":
        write(top, {"v/.git": "gitdir: ../.git/modules/v\n", ".git/modules/v/HEAD": target, ".git/HEAD": "1" * 40})
    with tarfile.open(queue.root / "new.tar", "w") as tar:
        tar.add(top, "top")
    assert "the archive " in queue.run("rebase", queue.commit, "--archive", "new.tar", code=2).stderr
    queue.run("rebase", "--archive", "../new.tar", cwd=queue.patches)
    pin = pin_and_comments(queue)
    assert pin.get("commit") == (target if metadata else None)
    assert [(archive["path"], archive["subdir"]) for archive in pin["archives"]] == [("new.tar", "v")]
    shutil.rmtree(tmp_path / "cache")
    queue.assert_series_gives_worktree()


def test_another_archive_of_the_same_tree_joins_the_first(queue):
    pin_with_comments(queue)
    git(queue.upstream, "archive", "--prefix=top/v/", "-o", queue.root / "new.zip", "HEAD")
    queue.run("rebase", "--archive", "new.zip")
    assert {archive["path"] for archive in pin_and_comments(queue)["archives"]} == {"old.tar", "new.zip"}
