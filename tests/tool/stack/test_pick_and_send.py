"""Changes from upstream and to it."""

import pytest

from patchq.config.gate import PatchSettings
from patchq.series.folder import PatchFile
from patchq.series.metadata import describe
from support.gate import message
from support.queue import Queue, commit, functions, git, git_line, numbers, write


def test_a_commit_becomes_a_patch_with_its_author_and_status(queue, monkeypatch):
    queue.add("0001-five", {"numbers.txt": numbers(_5="five")})
    queue.run("apply")
    before = queue.state()
    queue.advance_upstream({"unrelated": "x\n"})
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Upstream Äuthor")
    commit(
        queue.upstream, {"numbers.txt": numbers(_7="seven"), "logo": b"\0\1"}, "Fix seven\n\nWhy.\n\nAcked-by: A <a@b>"
    )
    fix = git_line(queue.upstream, "rev-parse", "HEAD")
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Someone else")

    assert [change["file"] for change in queue.json("pick", fix[:8])["changes"]] == ["0002-fix-seven.patch"]
    assert queue.read("numbers.txt") == numbers(_5="five", _7="seven") and not (queue.worktree / "unrelated").exists()
    assert git_line(queue.worktree, "log", "-1", "--format=%an %aI") == "Upstream Äuthor 2026-01-02T03:04:05-03:30"
    assert f"Acked-by: A <a@b>\nUpstream-Status: Backport [{fix}]\n".encode() in queue.series()["0002-fix-seven.patch"]
    queue.assert_series_gives_worktree()
    assert "has it already" in queue.run("pick", fix, code=1).stderr
    queue.run("undo")
    assert queue.state() == before


def test_a_range_is_picked_in_order_and_a_rebase_finds_it_upstream(queue):
    first = queue.advance_upstream({"a": "1\n"})
    for number in (2, 3):
        commit(queue.upstream, {"b": f"{number}\n"}, f"Step {number}")
    queue.run("pick", f"{first}..HEAD")
    assert list(queue.series()) == ["0001-step-2.patch", "0002-step-3.patch"] and queue.read("b") == b"3\n"
    assert [patch["outcome"] for patch in queue.json("rebase", "HEAD")["patches"]] == ["upstream"] * 2


@pytest.mark.parametrize("is_merged", [False, True])
def test_a_pull_request_gives_only_its_own_commits(queue, is_merged):
    main = git_line(queue.upstream, "branch", "--show-current")
    queue.advance_upstream({"before": "x\n"})
    git(queue.upstream, "checkout", "--quiet", "--detach")
    commit(queue.upstream, {"one": "1\n"}, "One")
    commit(queue.upstream, {"two": "2\n"}, "Two")
    git(queue.upstream, "update-ref", "refs/pull/7/head", "HEAD")
    git(queue.upstream, "checkout", "--quiet", main)
    queue.advance_upstream({"meanwhile": "x\n"})
    if is_merged:
        git(queue.upstream, "merge", "--quiet", "--no-edit", "refs/pull/7/head")
        queue.advance_upstream({"later": "x\n"})
    queue.configure(upstream=f'git = "file://{queue.upstream}"\ncommit = "{queue.commit}"')
    queue.run("pick", "pull/7/head")
    assert list(queue.series()) == ["0001-one.patch", "0002-two.patch"]
    assert (b"Status: Backport [" if is_merged else b"Status: Submitted [pull/7/head]") in queue.series()[
        "0002-two.patch"
    ]


def test_a_pick_that_conflicts_waits_as_a_rebase_does(queue):
    queue.add("0001-five", {"numbers.txt": numbers(_5="ours")})
    queue.advance_upstream({"later": "one\n"})
    first = queue.advance_upstream({"numbers.txt": numbers(_5="theirs")})
    second = queue.advance_upstream({"later": "two\n"})
    assert f"in commit {first[:12]}" in queue.run("pick", first, second, code=1).stderr
    assert list(queue.series()) == ["0001-five.patch"] and queue.json("status")["stopped_at"] == first
    write(queue.worktree, {"numbers.txt": numbers(_5="both")})
    git(queue.worktree, "gc", "--quiet", "--prune=now")
    said = queue.run("rebase", "--continue", code=1).stderr
    assert "later (not in the tree)" in said and "deleted" not in said
    assert "Picked" in queue.run("rebase", "--skip").stdout
    assert b"-ours\n+both\n" in queue.series()["0002-upstream-moves-on.patch"]


def test_a_pick_is_not_taken_for_a_look_alike(tmp_path):
    queue = Queue(tmp_path, functions(tx="wake;\n", rx=""))
    queue.advance_upstream(functions(rx="", tx=""))
    said = queue.run("pick", queue.advance_upstream(functions(rx="wake;\n", tx="")), code=1).stderr
    assert "a look-alike" in said and "has it already" not in said
    queue.run("rebase", "--continue")
    assert queue.read("q.c").count(b"wake") == 2


def test_only_the_tests_that_are_given_count(queue):
    commit(queue.upstream, {"a": "1\n"}, "Test: a subject\n\nTest: by hand\nDepends-On: https://example.org/7\nKind: x")
    queue.run("pick", "HEAD", "--test", "one.sh", "--test", "two.sh")
    [(name, data)] = queue.series().items()
    found = describe(PatchFile(name, data).parse(), PatchSettings())
    assert (found.tests, found.depends, found.kind) == (("one.sh", "two.sh"), (), "fix") and b"Test: by hand" in data


def test_a_range_gives_upstreams_tree_with_what_its_merges_changed(queue):
    main = git_line(queue.upstream, "branch", "--show-current")
    for name, files in (("plain", {}), ("adapted", {"src/a.c": "adapted\n"})):
        git(queue.upstream, "checkout", "--quiet", "-b", name)
        commit(queue.upstream, {name: "1\n"}, f"Add {name}")
        git(queue.upstream, "checkout", "--quiet", main)
        git(queue.upstream, "merge", "--quiet", "--no-ff", "--no-commit", name)
        commit(queue.upstream, files, f"Merge {name}")
    queue.run("pick", f"{queue.commit}..HEAD")
    assert list(queue.series()) == ["0001-add-plain.patch", "0002-add-adapted.patch", "0003-merge-adapted.patch"]
    assert git(queue.worktree, "rev-parse", "HEAD:") == git(queue.upstream, "rev-parse", "HEAD:")


@pytest.mark.parametrize("is_left_out", [False, True])
def test_a_pick_follows_a_submodules_move(queue, tmp_path, monkeypatch, is_left_out):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    git(tmp_path, "init", "--quiet", "lib")
    commit(tmp_path / "lib", {"l": "old\n"})
    git(queue.upstream, "submodule", "--quiet", "add", "../lib")
    pin = f'git = "../upstream"\ncommit = "{queue.advance_upstream({})}"\n'
    queue.configure(upstream=pin + 'without_submodules = ["lib"]' * is_left_out)
    commit(tmp_path / "lib", {"l": "new\n"})
    git(queue.upstream / "lib", "pull", "--quiet")
    said = queue.run("pick", queue.advance_upstream({"a": "1\n"})).stderr
    assert "leaves out" in said if is_left_out else queue.read("lib/l") == b"new\n"
    queue.assert_series_gives_worktree()


@pytest.mark.parametrize("revision", ["nothing", "HEAD..HEAD", "HEAD...HEAD", "..HEAD", "HEAD"])
def test_what_names_no_change_is_refused(queue, revision):
    queue.run("pick", revision, code=2)
    assert queue.series() == {}


def test_git_am_takes_a_sent_patch_on_the_bare_pin(queue):
    queue.add("0001-top", {"numbers.txt": b"top\n" + numbers(_18="ours")})
    trailers = ("Test: tests/a.sh", "Kind: fix", "Signed-off-by: A <a@example.com>")
    queue.add("0002-twenty", {"numbers.txt": b"top\n" + numbers(_18="ours", _20="twenty")}, message(*trailers))
    before = queue.series()
    git(queue.upstream, "am", stdin=queue.run("send", "2").stdout.encode())
    assert (queue.upstream / "numbers.txt").read_bytes() == numbers(_20="twenty") and queue.series() == before
    assert git_line(queue.upstream, "log", "-1", "--format=%an%n%B") == (
        "Test Äuthor\nChange\n\nWithout it, something goes wrong.\n\nSigned-off-by: A <a@example.com>"
    )


@pytest.mark.parametrize(("change", "text"), [(numbers(_5="second"), "Second"), (None, "Second\n\nDepends-On: first")])
def test_a_patch_that_needs_another_is_not_sent(queue, change, text):
    queue.add("0001-first", {"numbers.txt": numbers(_5="first")})
    queue.add("0002-second", {"numbers.txt": change} if change else {"other": "x\n"}, text)
    result = queue.run("send", "2", code=1)
    assert "0001-first.patch" in result.stderr and result.stdout == ""


def test_a_patch_with_no_author_gets_a_real_one(queue, monkeypatch):
    write(queue.patches, {"0001-a.patch": "--- a/src/a.c\n+++ b/src/a.c\n@@ -1 +1 @@\n-int a;\n+long a;\n"})
    assert queue.json("send", "1")["authors"] == ["Test Äuthor <test@example.com>"]
    for name in ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "EMAIL"):
        monkeypatch.delenv(name, raising=False)
    assert "--author" in queue.run("send", "1", code=2).stderr
    assert queue.json("send", "1", "--author", "B <b@example.com>")["authors"] == ["B <b@example.com>"]


def test_send_writes_a_new_file_only(queue):
    queue.add("0001-a", {"a": "a\n"})
    write(queue.root, {"taken": "mine\n"})
    queue.run("send", "1", "-o", "taken", code=4)
    queue.run("send", "1", "-o", "out.patch")
    assert (queue.root / "out.patch").read_text() == queue.run("send", "1").stdout
    assert (queue.root / "taken").read_text() == "mine\n"
