"""What lies below the series besides the pin's own files: overlays, and upstream's submodules."""

import pytest

from support.gate import TABLES, Gated
from support.queue import Executable, Queue, commit, git, git_line, numbers, snapshot, write

OVERLAYS = '[[upstream.overlays]]\nfolder = "extra"\n[[upstream.overlays]]\nfolder = "server"\nto = "tools/server"'


def with_upstream(queue, lines, rest=""):
    queue.configure(rest, f'git = "../upstream"\ncommit = "{queue.commit}"\n{lines}')


@pytest.fixture
def overlaid(tmp_path):
    queue = Gated(tmp_path)
    with_upstream(queue, OVERLAYS, TABLES)
    write(queue.root, {"extra/src/b.c": "our b\n", "server/main.c": "main\n", "server/run": Executable(b"run\n")})
    queue.fix(
        "0001-five", {"numbers.txt": numbers(_5="five")}, "grep five numbers.txt && grep main tools/server/main.c"
    )
    queue.run("apply")
    return queue


def test_overlays_are_in_the_tree_and_a_change_to_one_writes_only_that_file(overlaid):
    assert (overlaid.read("src/b.c"), overlaid.read("tools/server/main.c")) == (b"our b\n", b"main\n")
    assert git(overlaid.worktree, "ls-files", "--stage", "tools/server/run").startswith(b"100755")
    write(overlaid.root, {"server/main.c": "main 2\n"})
    assert overlaid.json("status")["state"] == "stale"
    before = snapshot(overlaid.worktree)
    overlaid.run("source")
    assert {name for name, _ in snapshot(overlaid.worktree).items() - before.items()} == {"tools/server/main.c"}
    write(overlaid.root, {"extra/src/b.c": None})
    overlaid.run("apply")
    assert overlaid.read("src/b.c") == b"int b;\n"


def test_a_commit_is_exported_to_the_overlay_and_to_a_patch(overlaid):
    changes = {"tools/server/main.c": "better\n", "tools/server/new.c": "new\n", "tools/server/run": None}
    commit(overlaid.worktree, changes | {"src/a.c": "long a;\n", "src/c.c": "int c;\n"}, "Both")
    tree = git_line(overlaid.worktree, "rev-parse", "HEAD^{tree}")
    overlaid.run("export", "--check", code=1)
    overlaid.run("export")
    assert {path.name: path.read_text() for path in (overlaid.root / "server").iterdir()} == {
        "main.c": "better\n",
        "new.c": "new\n",
    }
    patch = overlaid.series()["0002-both.patch"]
    assert b"src/a.c" in patch and b"src/c.c" in patch and b"tools/server" not in patch
    assert overlaid.json("status")["state"] == "current" and overlaid.json("apply")["tree"] == tree
    overlaid.assert_series_gives_worktree()
    overlaid.run("undo")
    assert (overlaid.root / "server/main.c").read_text() == "main\n" and not (overlaid.root / "server/new.c").exists()


def test_an_edit_to_an_overlay_alone_makes_no_patch(overlaid):
    before = overlaid.series()
    overlaid.run("edit", "1")
    write(overlaid.worktree, {"src/b.c": "our better b\n"})
    overlaid.run("export")
    assert (overlaid.root / "extra/src/b.c").read_text() == "our better b\n" and overlaid.series() == before


def test_no_output_is_written_into_an_overlay(overlaid):
    overlaid.run("source", "--tar", "extra/source.tar", code=2)
    assert "overlay" in overlaid.run("send", "1", "-o", "server/five.patch", code=2).stderr
    assert overlaid.json("status")["state"] == "current"


def test_export_does_not_overwrite_an_overlay_that_has_changed_too(overlaid):
    commit(overlaid.worktree, {"src/b.c": "in the tree\n"})
    write(overlaid.root, {"extra/src/b.c": "in the project\n"})
    assert "an overlay" in overlaid.run("export", code=4).stderr
    overlaid.run("apply", code=4)
    assert (overlaid.root / "extra/src/b.c").read_text() == "in the project\n"


@pytest.mark.parametrize("autocrlf", ["true", "false"])
def test_an_overlay_is_what_git_would_commit(queue, tmp_path, autocrlf):
    with_upstream(queue, '[[upstream.overlays]]\nfolder = "extra"\nto = "extra"')
    rules = "*.bat eol=crlf\n*.txt text=auto\n*.raw -text\n*.id ident\n"
    write(queue.root, {".gitignore": "/vendor\n.env\n*.gen\nout/\n", ".gitattributes": rules})
    names = [".env", "out/a", "table.gen", "a.bat", "a.txt", "a.raw", "a.c", "gone"]
    write(queue.root / "extra", dict.fromkeys(names, "a\r\nb\r\n") | {"a.id": "$Id: 1 $\n", "b.bat": "a\n"})
    git(queue.root, "init", "--quiet")
    git(queue.root, "config", "core.autocrlf", autocrlf)
    git(queue.root, "add", "--force", "extra/table.gen", "extra/gone")
    write(queue.root, {"extra/gone": None})
    tree = queue.json("apply")["tree"]
    git(queue.root, "add", "--all")
    git(queue.root, "commit", "--quiet", "--message=All")
    assert git(queue.worktree, "rev-parse", "HEAD:extra") == git(queue.root, "rev-parse", "HEAD:extra")
    git(tmp_path, "clone", "--quiet", queue.root, "clone")
    assert queue.json("apply", cwd=tmp_path / "clone")["tree"] == tree

    commit(queue.worktree, {"extra/new.gen": "no overlay can hold it\n"})
    queue.run("export")
    assert b"extra/new.gen" in queue.series()["0001-change.patch"]
    git(queue.root, "rm", "--quiet", "-r", "--cached", "extra")
    write(queue.root, {".gitignore": "/extra\n"})
    assert "ignores the overlay" in queue.run("apply", code=2).stderr


@pytest.mark.parametrize("names", [["src/b.c"], ["tools/server/main.c", "tools/server/run"]])
def test_a_deletion_that_a_new_clone_would_not_have_is_refused(overlaid, names):
    commit(overlaid.worktree, dict.fromkeys(names))
    before = snapshot(overlaid.root / "extra"), snapshot(overlaid.root / "server")
    assert "a commit deletes" in overlaid.run("export", code=1).stderr
    assert (snapshot(overlaid.root / "extra"), snapshot(overlaid.root / "server")) == before


def test_a_patch_may_not_change_an_overlays_file(overlaid):
    write(overlaid.patches, {"0002-b.patch": "--- a/src/b.c\n+++ b/src/b.c\n@@ -1 +1 @@\n-our b\n+other\n"})
    assert "overlay" in overlaid.run("apply", code=1).stderr
    overlaid.run("check", code=1)


def test_a_verdict_depends_on_the_overlays(overlaid):
    overlaid.commit_project()
    assert overlaid.verdicts() == {"five": "proven"}
    write(overlaid.root, {"server/main.c": "gone\n"})
    assert overlaid.verdicts("--since", "HEAD", code=1) == {"five": "failing"}


def test_rebase_names_a_change_of_upstream_that_an_overlay_hides(overlaid):
    said = overlaid.run("rebase", overlaid.advance_upstream({"src/b.c": "their b\n"})).stderr
    assert "upstream has changed src/b.c" in said and overlaid.read("src/b.c") == b"our b\n"


@pytest.mark.parametrize(
    "table", ['folder = "none"', 'folder = "."', 'folder = "extra"\nto = "../x"', 'folder = "extra"\nto = ".git"']
)
def test_an_overlay_that_cannot_be_is_refused(queue, table):
    write(queue.root, {"extra/config": "x\n"})
    with_upstream(queue, f"[[upstream.overlays]]\n{table}")
    queue.run("apply", code=2)


@pytest.fixture
def nested(tmp_path, monkeypatch):
    """Upstream has the submodule `lib`, and that has `deep`. Both have moved on since."""
    (tmp_path / "gitconfig").write_text('[protocol "file"]\nallow = always\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    queue = Queue(tmp_path)
    for name in ("deep", "lib"):
        git(tmp_path, "init", "--quiet", name)
        commit(tmp_path / name, {f"{name}.c": f"{name}\n"})
    for outer, inner, path in (("lib", "deep", "deep"), ("upstream", "lib", "third/lib")):
        git(tmp_path / outer, "submodule", "add", "--quiet", f"../{inner}", path)
        git(tmp_path / outer, "commit", "--quiet", "--message=Add")
        commit(tmp_path / inner, {"later.c": "later\n"})
    queue.commit, queue.tree = git_line(queue.upstream, "rev-parse", "HEAD", "HEAD^{tree}").split()
    with_upstream(queue, f'tree = "{queue.tree}"')
    return queue


def files_of(folder):
    return {name: (folder / name).read_bytes() for name in snapshot(folder)}


def test_submodules_are_what_git_checks_out(nested, tmp_path):
    git(tmp_path, "clone", "--quiet", "--recurse-submodules", nested.upstream, "clone")
    nested.run("apply")
    assert files_of(nested.worktree) == files_of(tmp_path / "clone") and nested.read("third/lib/deep/deep.c")


def test_a_submodule_can_be_patched_and_rebased(nested):
    nested.run("apply")
    commit(nested.worktree, {"third/lib/deep/deep.c": "patched\n"}, "Deep")
    nested.run("export")
    git(nested.upstream, "submodule", "update", "--quiet", "--remote")
    git(nested.upstream, "commit", "--quiet", "--all", "--message=Move")
    report = nested.json("rebase", "HEAD")
    assert report["pin"]["tree"] == git_line(nested.upstream, "rev-parse", "HEAD^{tree}")
    assert (nested.read("third/lib/later.c"), nested.read("third/lib/deep/deep.c")) == (b"later\n", b"patched\n")
    nested.assert_series_gives_worktree()


def test_a_submodule_that_cannot_be_fetched_is_named_and_can_be_left_out(nested, tmp_path):
    (tmp_path / "deep").rename(tmp_path / "gone")
    assert 'without_submodules = ["third/lib/deep"]' in nested.run("apply", code=3).stderr
    with_upstream(nested, 'without_submodules = ["third/lib/deep"]')
    nested.run("apply")
    assert nested.read("third/lib/lib.c") and not (nested.worktree / "third/lib/deep/deep.c").exists()
    with_upstream(nested, 'without_submodules = ["third/lib"]')
    nested.run("apply")
    assert not (nested.worktree / "third/lib/lib.c").exists() and nested.json("status")["state"] == "current"
