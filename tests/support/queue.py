"""A small upstream, a project that pins it, and the real command run on them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.forked import run_forked

# A file name that is not UTF-8, except on macOS, whose file system has none such.
ODD_NAME = "café" if sys.platform == "darwin" else os.fsdecode(b"caf\xe9")
NUMBERS = b"".join(b"line %d\n" % number for number in range(1, 41))
needs_gnu_patch = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("patch"), reason="needs GNU patch")
FILES = {"numbers.txt": NUMBERS, "src/a.c": b"int a;\n", "src/b.c": b"int b;\n", ".gitignore": b"*.log\n"}


def git(folder, *args, stdin=None, check=True):
    result = subprocess.run(["git", "-C", folder, *args], input=stdin, capture_output=True)
    assert not (check and result.returncode), result.stderr
    return result.stdout


def git_line(folder, *args):
    return git(folder, *args).decode().strip()


class Link(str):
    """The target of a symlink, as a value for `write`."""


class Executable(bytes):
    """The content of a file with mode 755, as a value for `write`."""


def write(folder, files):
    """None removes a file."""
    for name, content in sorted(files.items(), key=lambda item: item[1] is not None):
        path = folder / name
        if path.is_symlink() or path.is_file():
            path.unlink()
        elif path.is_dir():
            path.rmdir()
        if content is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Link):
                path.symlink_to(content)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
                path.chmod(0o755 if isinstance(content, Executable) else 0o644)


def commit(repository, files, message="Change"):
    write(repository, files)
    git(repository, "add", "--all", "--force")
    git(repository, "commit", "--quiet", "--cleanup=verbatim", "--file=-", stdin=message.encode())


def snapshot(folder):
    """What would change if any file outside .git were written, even with the same content."""
    paths = (path for path in folder.rglob("*") if ".git" not in path.relative_to(folder).parts)
    return {
        str(path.relative_to(folder)): (path.lstat().st_ino, path.lstat().st_ctime_ns)
        for path in paths
        if path.is_symlink() or not path.is_dir()
    }


def content_of(path):
    return str(path.readlink()) if path.is_symlink() else path.read_bytes()


def numbers(**lines):
    """NUMBERS with some lines replaced: `numbers(_20="twenty")`."""
    text = NUMBERS
    for key, new in lines.items():
        text = text.replace(b"line %s\n" % key[1:].encode(), new.encode() + b"\n")
    return text


def functions(**bodies):
    """A file of functions that look alike but for their names and these lines in their middles."""
    return {"q.c": "".join(f"int {n}()\n{{\na;\nb;\nc;\n{body}d;\ne;\nf;\n}}\n" for n, body in bodies.items())}


class Queue:
    """`fork` is where the patches are made, so its tree is the one that apply must give."""

    def __init__(self, folder, files=FILES):
        self.upstream, self.fork, self.root = folder / "upstream", folder / "fork", folder / "my pröject"
        self.patches, self.worktree = self.root / "patches", self.root / "vendor" / "engine"
        self.patches.mkdir(parents=True)
        git(folder, "init", "--quiet", self.upstream)
        commit(self.upstream, files)
        git(folder, "clone", "--quiet", self.upstream, self.fork)
        self.commit, self.tree = git_line(self.upstream, "rev-parse", "HEAD", "HEAD^{tree}").split()
        self.configure()

    def configure(self, rest="", upstream=None):
        upstream = upstream or f'git = "../upstream"\ncommit = "{self.commit}"'
        text = f'[upstream]\n{upstream}\n[queue]\nworktree = "vendor/engine"\n{rest}\n'
        (self.root / "patchq.toml").write_text(text)

    def add(self, name, files, message="Change", options=()):
        commit(self.fork, files, message)
        path = self.patches / f"{name}.patch"
        path.write_bytes(git(self.fork, "format-patch", "-1", "--stdout", *options))
        return path

    def start(self, *args, cwd=None, env=None):
        command = [sys.executable, "-m", "patchq", *args]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=cwd or self.root, env=os.environ | (env or {}), **pipes)

    def run(self, *args, code=0, cwd=None, env=None):
        """With `env` the command starts from nothing, as Python and libgit2 read some variables only then."""
        if env is None:
            returncode, stdout, stderr = run_forked(args, cwd or self.root)
        else:
            process = self.start(*args, cwd=cwd, env=env)
            stdout, stderr = process.communicate()
            returncode = process.returncode
        assert code in (returncode, None), stdout + stderr
        assert "\nTraceback" not in f"\n{stderr}", stderr  # a quoted log is indented
        return subprocess.CompletedProcess(args, returncode, stdout, stderr)

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def assert_equals_fork(self):
        assert git_line(self.worktree, "rev-parse", "HEAD^{tree}") == git_line(self.fork, "rev-parse", "HEAD^{tree}")
        assert git(self.worktree, "status", "--porcelain") == b""
        git(self.worktree, "fsck", "--strict")

    def advance_upstream(self, files):
        commit(self.upstream, files, "Upstream moves on")
        return git_line(self.upstream, "rev-parse", "HEAD")

    def series(self):
        """Each file of the patch folder, with its bytes."""
        files = sorted(path for path in self.patches.rglob("*") if path.is_file())
        return {path.relative_to(self.patches).as_posix(): path.read_bytes() for path in files}

    def state(self):
        """All that `undo` must restore."""
        files = {name: content_of(self.worktree / name) for name in snapshot(self.worktree)}
        refs = git(self.worktree, "rev-parse", "HEAD", "upstream", "--symbolic-full-name", "HEAD")
        return self.series(), (self.root / "patchq.toml").read_bytes(), files, refs

    def assert_series_gives_worktree(self):
        """The patch files alone, in a work tree made afresh, give the very same commits."""
        head = git_line(self.worktree, "rev-parse", "HEAD")
        assert git(self.worktree, "status", "--porcelain", "--untracked-files=no") == b""
        derived = shutil.ignore_patterns("vendor", "third_party", ".patchq")
        copy = shutil.copytree(self.root, self.root.with_name("afresh"), symlinks=True, ignore=derived)
        assert self.json("apply", cwd=copy)["head"] == head
        shutil.rmtree(copy)

    def read(self, name):
        return Path(self.worktree, name).read_bytes()
