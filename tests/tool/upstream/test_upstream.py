"""Every source gives the pinned tree or says why not. The servers are on loopback."""

import base64
import functools
import hashlib
import http.server
import io
import os
import random
import shutil
import tarfile
import threading

import pytest

from support.queue import FILES, Executable, Link, Queue, commit, git, git_line, write


@pytest.fixture
def queue(tmp_path):
    return Queue(tmp_path, FILES | {"run": Executable(b"x"), "link": Link("/etc"), "kept.log": "x", 'ö "q"': "x"})


@pytest.fixture
def server(tmp_path):
    """Serves tmp_path/www."""
    (tmp_path / "www").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "www")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


def archive_table(source, file, extra=""):
    return f'[[upstream.archives]]\n{source}\nsha256 = "{hashlib.sha256(file.read_bytes()).hexdigest()}"\n{extra}\n'


def pin(queue, *tables, tree=None):
    queue.configure(upstream=f'tree = "{tree or queue.tree}"\n' + "".join(tables))


def export(queue, file, prefix="engine-1/"):
    git(queue.upstream, "archive", f"--prefix={prefix}", "-o", file, "HEAD")
    return file


@pytest.mark.parametrize(
    ("name", "prefix", "subdir"),
    [("a.tar.gz", "engine-1/", ""), ("a.zip", "engine-1/", ""), ("a.tar", "", ""), ("a.tgz", "sdist/v/e/", "v/e")],
)
def test_an_archive_gives_the_same_commits_as_git(queue, name, prefix, subdir):
    queue.add("0001-a", {"new": "x\n"})
    head = queue.json("apply")["head"]
    shutil.rmtree(queue.worktree)
    pin(queue, archive_table(f'path = "{name}"', export(queue, queue.root / name, prefix), f'subdir = "{subdir}"'))
    assert queue.json("apply")["head"] == head
    queue.assert_equals_fork()


def test_an_older_commit_is_fetched_alone_and_then_served_from_the_cache(queue):
    commit(queue.upstream, {"later": "x\n"})
    queue.run("apply")
    queue.assert_equals_fork()
    shutil.rmtree(queue.upstream)
    shutil.rmtree(queue.worktree)
    assert "Fetching" not in queue.run("apply").stderr
    queue.assert_equals_fork()


def test_a_shallow_repository_and_a_change_of_pin(queue, tmp_path):
    queue.run("apply")
    commit(queue.fork, {"later": "x\n", "src/a.c": None})
    git(tmp_path, "clone", "--quiet", "--depth=1", queue.fork.as_uri(), "shallow")
    queue.configure(upstream=f'git = "../shallow"\ncommit = "{git_line(queue.fork, "rev-parse", "HEAD")}"')
    assert queue.json("status")["pin_changed"]
    assert queue.json("apply")["files_written"] == 2
    queue.assert_equals_fork()


def test_the_users_git_settings_hold_and_a_dumb_server_will_do(queue, server, tmp_path):
    git(tmp_path, "clone", "--quiet", "--bare", queue.upstream, "www/engine.git")
    git(tmp_path / "www/engine.git", "update-server-info")
    write(tmp_path, {"gitconfig": f'[url "{server}/"]\ninsteadOf = mirror:\n'})
    queue.configure(upstream=f'git = "mirror:engine.git"\ncommit = "{queue.commit}"')
    queue.run("apply", env={"GIT_CONFIG_GLOBAL": str(tmp_path / "gitconfig")})
    queue.assert_equals_fork()


def test_a_download_shows_progress_and_is_cached(queue, server, tmp_path):
    file = export(queue, tmp_path / "www/a.tar.gz")
    pin(
        queue, archive_table(f'url = "{server}/absent.tar.gz"', file), archive_table(f'url = "{server}/a.tar.gz"', file)
    )
    said = queue.run("apply").stderr
    assert "100%" in said and "404" in said
    file.unlink()
    shutil.rmtree(queue.worktree)
    assert queue.run("apply").stderr == ""
    queue.assert_equals_fork()


def test_an_sdist_comes_from_the_users_index_and_its_hash_is_checked_before_its_code_runs(queue, server, tmp_path):
    sdist, ran = tmp_path / "sdist" / "demo-1.0", tmp_path / "ran"
    shutil.copytree(queue.upstream, sdist / "vendor", symlinks=True, ignore=shutil.ignore_patterns("link"))
    commit(queue.fork, {"link": None})  # pip refuses a link that leaves the archive
    backend = f"""if True:
        import pathlib
        pathlib.Path({str(ran)!r}).touch()
        def prepare_metadata_for_build_wheel(folder, config_settings=None):
            (info := pathlib.Path(folder, "demo-1.0.dist-info")).mkdir()
            (info / "METADATA").write_text("Metadata-Version: 2.1\\nName: demo\\nVersion: 1.0\\n")
            return info.name"""
    build_system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    write(sdist, {"pyproject.toml": build_system, "backend.py": backend})
    shutil.make_archive(tmp_path / "www/demo/demo-1.0", "gztar", sdist.parent, sdist.name)
    env = {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": server, "PIP_EXTRA_INDEX_URL": "", "PIP_NO_CACHE_DIR": "1"}
    tree = git_line(queue.fork, "rev-parse", "HEAD^{tree}")

    pin(queue, archive_table('pypi = "demo==1.0"', sdist / "backend.py", 'subdir = "vendor"'), tree=tree)
    assert "HASHES" in queue.run("apply", code=3, env=env).stderr and not ran.exists()
    pin(
        queue,
        archive_table('pypi = "demo==1.0"', tmp_path / "www/demo/demo-1.0.tar.gz", 'subdir = "vendor"'),
        tree=tree,
    )
    queue.run("apply", env=env)
    queue.assert_equals_fork()


def test_unreachable_sources_are_all_listed(queue, server):
    write(queue.root, {"other.tar": "other", "text.tar": "not an archive"})
    file = queue.root / "text.tar"
    secret = server.replace("//", "//user:secret@")
    sources = [f'url = "{server}/a.tar"', 'path = "absent.tar"', 'path = "other.tar"', 'path = "text.tar"']
    pin(queue, f'git = "{secret}/x.git"\ncommit = "{queue.commit}"\n', *(archive_table(s, file) for s in sources))
    said = queue.run("apply", code=3).stderr.partition("Tried:")[2]
    for expected in ("404", "there is no file", "its sha256 is", "not a readable tar or zip", f"git {server}/x.git"):
        assert expected in said
    assert "secret" not in said and not queue.worktree.exists()


def test_a_commit_that_upstream_lacks(queue):
    queue.configure(upstream=f'git = "../upstream"\ncommit = "{"1" * 40}"')
    assert "it has no commit 1111" in queue.run("apply", code=3).stderr


def test_another_tree_than_the_pinned_one_is_refused_even_from_the_cache(queue):
    pin(queue, f'git = "../upstream"\ncommit = "{queue.commit}"\n', tree="1" * 40)
    for _ in range(2):
        assert f"it gives tree {queue.tree}" in queue.run("apply", code=2).stderr


def test_a_damaged_cache_is_fetched_again(queue, tmp_path):
    queue.run("apply")
    shutil.rmtree(queue.worktree)
    (pack,) = (tmp_path / "cache").rglob("*.pack")
    write(pack.parent, {pack.name: pack.read_bytes()[:-40]})
    queue.run("apply")
    queue.assert_equals_fork()


@pytest.mark.parametrize("names", [["../escaped"], ["TMP/escaped"], ["top/door", "top/door/escaped"]], ids=str)
def test_no_member_of_an_archive_lands_outside(queue, tmp_path, names):
    with tarfile.open(queue.root / "a.tar", "w") as tar:
        for name in names:
            member = tarfile.TarInfo(name.replace("TMP", str(tmp_path)))
            if name.endswith("door"):
                member.type, member.linkname = tarfile.SYMTYPE, str(tmp_path)
            tar.addfile(member, io.BytesIO())
    pin(queue, archive_table('path = "a.tar"', queue.root / "a.tar"))
    queue.run("apply", code=3 if len(names) == 1 else 2)
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize("changed", ["small", "large"])
def test_many_pins_take_little_more_room_than_one(tmp_path, changed):
    files = {"small": b"", "large": base64.encodebytes(random.Random(0).randbytes(1_000_000))}
    queue = Queue(tmp_path / "second", files)

    def size():
        queue.run("check")
        folders = tmp_path / "cache", queue.root / ".patchq", queue.worktree / ".git"
        return sum(path.stat().st_size for folder in folders for path in folder.rglob("*"))

    queue.run("apply")
    first = size()
    for number in range(4):
        queue.run("rebase", queue.advance_upstream({changed: files[changed] + b"%d\n" % number}))
        assert size() < 1.5 * first
    for _ in range(4):
        queue.run("undo")
    queue.assert_equals_fork()
