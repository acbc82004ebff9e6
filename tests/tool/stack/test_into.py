"""`source --into` on checkouts and copies as people have them. git's own checkout is the answer to compare with."""

import shlex
import shutil

import pytest

from patchq.stack.store.surprises import clashing_names
from support.queue import FILES, Executable, Link, Queue, commit, content_of, git, git_line, numbers, snapshot, write

INTO = ("source", "--into", "lib/engine")
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{7:064}\nsize 5000\n"


def files_of(folder):
    return {name: content_of(folder / name) for name in snapshot(folder) if name != ".patchq-into.json"}


def state_of(checkout):
    head = git(checkout, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
    return files_of(checkout), head, git(checkout, "ls-files", "--stage")


def clone(queue, source=None, *options):
    git(queue.root, "clone", "--quiet", *options, source or queue.upstream, "lib/engine")
    return queue.root / "lib/engine"


def use_settings(monkeypatch, folder, text):
    (folder / "gitconfig").write_text(text)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(folder / "gitconfig"))


@pytest.mark.parametrize("kind", ["another project", "own commit", "pushed to a fork", "tagged"])
def test_a_commit_that_upstream_lacks_is_refused(queue, tmp_path, kind):
    queue.configure(upstream=f'git = "file://{queue.upstream}"\ncommit = "{queue.commit}"')
    if kind == "another project":
        git(tmp_path, "init", "--quiet", "zlib")
        commit(tmp_path / "zlib", {"zlib.c": "z\n"})
        checkout = clone(queue, tmp_path / "zlib")
    elif kind == "pushed to a fork":
        commit(queue.fork, {"src/b.c": "mine\n"})
        checkout = clone(queue, queue.fork)
        git(queue.upstream, "fetch", "--quiet", queue.fork, "HEAD:refs/pull/1/head")  # as a forge serves it
    else:
        checkout = clone(queue)
        commit(checkout, {"src/b.c": "mine\n"})
        if kind == "tagged":
            git(checkout, "tag", "ours")
    before = state_of(checkout)
    assert "upstream does not have" in queue.run(*INTO, code=4).stderr
    assert state_of(checkout) == before


def test_a_submodule_that_is_not_checked_out_is_refused_with_the_command_for_it(queue, tmp_path, monkeypatch):
    use_settings(monkeypatch, tmp_path, '[protocol "file"]\nallow = always\n')
    git(queue.root, "init", "--quiet")
    git(queue.root, "submodule", "add", "--quiet", queue.upstream, "lib/engine")
    git(queue.root, "submodule", "deinit", "--force", "lib/engine")
    queue.run("source", "--into", "lib/engine/inside", code=4)
    command = shlex.split(queue.run(*INTO, code=4).stderr.split("`")[1])
    git(*command[2:])
    queue.run(*INTO)


def test_a_copy_loses_a_file_of_a_series_that_came_and_went_between_two_pulls(queue, tmp_path):
    git(queue.root, "init", "--quiet")
    queue.add("0001-a", {"src/a.c": "ours\n"})
    queue.run(*INTO)
    write(queue.root, {".gitignore": "/vendor\n"})

    def commit_all():
        git(queue.root, "add", "--all")
        git(queue.root, "commit", "--quiet", "--message=Work")

    commit_all()
    mate = tmp_path / "mate"
    git(tmp_path, "clone", "--quiet", queue.root, mate)
    queue.run(*INTO, cwd=mate)
    patch = queue.add("0002-move", {"src/b.c": None, "z.c": FILES["src/b.c"]})
    queue.run(*INTO)
    commit_all()
    patch.unlink()
    write(queue.root, {"lib/engine/README.vendor": "notes\n"})
    commit_all()
    git(mate, "pull", "--quiet")
    assert "README.vendor" in queue.run(*INTO, cwd=mate).stderr
    assert files_of(mate / "lib/engine").keys() == {*FILES, "README.vendor"}
    assert queue.run(*INTO, cwd=mate).stderr == ""


def test_a_mode_is_the_users_unless_a_patch_gave_it(queue):
    checkout = clone(queue)
    queue.add("0001-mode", {"src/a.c": Executable(b"int a;\n")})
    queue.run(*INTO)
    queue.run(*INTO, "--off")
    (checkout / "src/b.c").chmod(0o755)
    assert "src/b.c" in queue.run(*INTO, code=4).stderr


def test_undo_takes_back_head_index_and_record(queue):
    queue.advance_upstream({"newer.c": "x\n", "src/b.c": None})
    queue.configure(upstream=f'git = "file://{queue.upstream}"\ncommit = "{queue.commit}"')
    checkout = clone(queue, f"file://{queue.upstream}", "--depth=1")
    git(queue.upstream, "config", "uploadpack.allowFilter", "true")
    git(checkout, "remote", "remove", "origin")  # so only upstream can say whose commit this is
    write(checkout, {"notes": "staged\n"})
    git(checkout, "add", "notes")
    queue.add("0001-five", {"numbers.txt": numbers(_5="five")})
    before = state_of(checkout)
    queue.run(*INTO)
    assert git(checkout, "status", "--porcelain") == b"A  notes\n M numbers.txt\n"
    assert git_line(checkout, "rev-parse", "HEAD") == queue.commit
    queue.run("undo")
    assert state_of(checkout) == before and not (checkout / ".git/.patchq-into.json").exists()


@pytest.mark.parametrize("kind", ["checkout", "committed copy"])
def test_files_are_seen_and_written_as_git_does(tmp_path, monkeypatch, kind):
    use_settings(monkeypatch, tmp_path, '[filter "turn"]\nclean = tr a-z n-za-m\nsmudge = tr a-z n-za-m\n')
    rules = "*.id ident\n*.rc working-tree-encoding=UTF-16LE-BOM\n*.bat eol=crlf\n*.x filter=turn\n"

    def texts(word):
        files = {f"{word}.{suffix}": f"$Id$ {word}\n" for suffix in ("id", "bat", "x")}
        return files | {f"{word}.rc": b"\xff\xfe" + f"{word}\n".encode("utf-16-le")}

    changed = {name.replace("new", "old"): text for name, text in texts("new").items()}
    queue = Queue(tmp_path, texts("same") | texts("old") | {".gitattributes": rules, "a.sh": "a\r\n", "b.txt": "b\n"})
    git(queue.root, "init", "--quiet")
    folder = clone(queue) if kind == "checkout" else queue.root / "lib/engine"

    def assert_is_a_checkout_of(repository):
        shutil.rmtree(tmp_path / "answer", ignore_errors=True)
        git(tmp_path, "clone", "--quiet", repository, "answer")
        assert files_of(folder) == files_of(tmp_path / "answer")

    queue.add("0001-all", changed | texts("new") | {"a.sh": "a\n"})
    queue.run(*INTO)
    assert_is_a_checkout_of(queue.fork)
    assert queue.json(*INTO)["written"] == []
    queue.add("0002-rules", {".gitattributes": rules + "*.txt eol=crlf\n"})
    queue.run(*INTO)
    assert_is_a_checkout_of(queue.fork)
    queue.run(*INTO, "--off")
    assert_is_a_checkout_of(queue.upstream)


@pytest.mark.parametrize("kind", ["checkout", "ignored", "no repository", "unignored"])
def test_the_record_survives_a_move_or_a_new_clone(queue, tmp_path, kind):
    if kind != "no repository":
        git(queue.root, "init", "--quiet")
        write(queue.root, {".gitignore": "/lib/engine/\n" if kind == "ignored" else ""})
    if kind == "checkout":
        clone(queue)
    queue.add("0001-extra", {"extra/new.c": "new\n", "src/a.c": "ours\n"})
    queue.run(*INTO)
    queue.root = queue.root.rename(tmp_path / "moved")
    shutil.rmtree(queue.root / "vendor")
    if kind != "unignored":
        shutil.rmtree(queue.root / ".patchq")
    (queue.root / "patches/0001-extra.patch").unlink()
    queue.run(*INTO)
    assert files_of(queue.root / "lib/engine") == files_of(queue.upstream)


def test_without_a_record_no_file_of_a_series_is_passed_over(queue):
    git(queue.root, "init", "--quiet")
    queue.add("0001-extra", {"extra.c": "new\n"})
    commit(queue.root, {".gitignore": "/lib\n/vendor\n"})
    folder = clone(queue)
    write(folder, {"extra.c": "new\n"})  # as the project's old script did
    assert queue.json(*INTO, "--off")["removed"] == ["extra.c"]
    queue.run("undo")
    (queue.patches / "0001-extra.patch").unlink()
    assert "extra.c" in queue.run(*INTO, code=4).stderr


def test_an_overlay_inside_the_folder_is_not_taken_off(queue):
    overlay = '[[upstream.overlays]]\nfolder = "lib/engine/ours"\nto = "ours"'
    queue.configure(upstream=f'git = "../upstream"\ncommit = "{queue.commit}"\n{overlay}')
    write(queue.root, {"lib/engine/ours/a.c": "ours\n"})
    queue.run(*INTO)
    queue.run(*INTO, "--off", code=2)
    assert (queue.root / "lib/engine/ours/a.c").exists()


@pytest.mark.parametrize("kind", ["sha256", "copied submodule"])
def test_a_repository_that_cannot_convert_gets_plain_files(queue, kind):
    if kind == "sha256":
        git(queue.root, "init", "--quiet", "--object-format=sha256")
    else:
        write(queue.root, {".git": "gitdir: ../gone\n", "lib/engine/.git": "gitdir: ../gone\n"})
    queue.run(*INTO)
    assert files_of(queue.root / "lib/engine") == files_of(queue.upstream)


def test_the_folder_of_another_patchq_project_is_refused(queue, tmp_path):
    other = Queue(tmp_path / "other", {"zlib.c": "z\n"})
    other.configure(upstream=f'git = "{other.upstream}"\ncommit = "{other.commit}"')
    other.run("source", "--into", queue.root / "lib/engine")
    queue.run(*INTO, code=2)
    assert files_of(queue.root / "lib/engine") == {"zlib.c": b"z\n"}


def test_a_file_and_a_folder_change_places(queue):
    queue.run(*INTO)
    queue.add("0001-swap", {"src/a.c": None, "src/b.c": None, "src": Link("x"), "numbers.txt": None})
    queue.add("0002-swap", {"numbers.txt/a.c": "a\n"})
    queue.run(*INTO)
    assert files_of(queue.root / "lib/engine") == files_of(queue.fork)
    queue.run("undo")
    assert files_of(queue.root / "lib/engine") == files_of(queue.upstream)


def test_inner_submodules_follow_and_keep_their_own_commits(queue, tmp_path, monkeypatch):
    use_settings(monkeypatch, tmp_path, '[protocol "file"]\nallow = always\n')
    git(tmp_path, "init", "--quiet", "inner")
    commit(tmp_path / "inner", {"l": "one\n", "gone": "x\n"})
    git(queue.upstream, "submodule", "add", "--quiet", "../inner", "inner")
    queue.commit = queue.advance_upstream({})
    queue.configure()
    checkout = clone(queue, None, "--recurse-submodules")
    commit(tmp_path / "inner", {"l": "two\n", "gone": None})
    git(queue.upstream / "inner", "pull", "--quiet")
    queue.run("rebase", queue.advance_upstream({}))

    before = state_of(checkout), state_of(checkout / "inner")
    queue.run(*INTO)
    assert git(checkout, "status", "--porcelain") == b"" and files_of(checkout) == files_of(queue.upstream)
    queue.run("undo")
    assert (state_of(checkout), state_of(checkout / "inner")) == before
    commit(checkout / "inner", {"l": "mine\n"})
    queue.run(*INTO, code=4)


def test_ignored_files_other_files_and_pointers_are_named(tmp_path):
    queue = Queue(tmp_path, FILES | {"kept.log": "x\n", ".gitattributes": "*.bin filter=lfs\n", "big.bin": POINTER})
    git(queue.root, "init", "--quiet")
    write(queue.root, {"lib/engine/left.c": "x\n"})
    assert "big.bin" in queue.run("apply").stderr and "big.bin" in queue.run("source", "--tar", "a.tar").stderr
    said = queue.run(*INTO).stderr
    assert "kept.log" in said and "left.c" in said and "big.bin" in said
    git(queue.root, "add", "--force", "lib")
    assert "kept.log" not in queue.run(*INTO).stderr


def test_names_that_the_file_system_takes_for_one(tmp_path):
    names = [b"README", b"readme", "é".encode(), "e\u0301".encode(), b"Doc", b"doc/a", b"src/a", b"SRC/b"]
    assert clashing_names(names) == ["README, readme", "e\u0301, é", "Doc, doc/"]

    queue = Queue(tmp_path, {"a": "x\n"})
    write(queue.patches, {"1.patch": "--- /dev/null\n+++ b/A\n@@ -0,0 +1 @@\n+x\n"})
    for folder in (queue.worktree, queue.root / "lib/engine"):
        folder.mkdir(parents=True)
        if not folder.with_name("ENGINE").exists():  # this is how such a file system is recognised
            folder.with_name("ENGINE").symlink_to("engine")
    assert "A, a" in queue.run("apply").stderr
    assert "A, a" in queue.run(*INTO, code=3).stderr
