"""Stream a tar or zip file into git objects. No member reaches the disk under its own name, so none can escape."""

import os
import posixpath
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import IO

from patchq.git import Git, GitError
from patchq.treepath import is_git_metadata, leaves_tree, show
from patchq.upstream.members import comment, members, reading
from patchq.upstream.source import SourceError

_NAMES_A_COMMIT = re.compile(rb"(^|/)(\.git|HEAD|packed-refs|refs/heads/.*)$")


def import_archive(archive: Path, subdir: str, repository: Git) -> str:
    """Store an archive's tree, and return its id. `subdir` is looked for below its one top folder, then at its root."""
    arguments = ("-c", "pack.compression=1", "fast-import", "--quiet", "--done", "--depth=0")
    with repository.start(*arguments) as process:
        assert process.stdin
        with reading(), suppress(BrokenPipeError):  # git's own message follows a broken pipe
            files = _write_blobs(archive, process.stdin)
            _write_commit(_select(files, subdir), process.stdin)
        _, said = process.communicate()
    if process.returncode:
        raise GitError("git could not store the archive", detail=show(said))
    return repository.line("rev-parse", "refs/heads/archive^{tree}")


@reading()
def commit_in_archive(archive: Path, subdir: str) -> str:
    """Return the commit that the archive's own git metadata gives for `subdir`; empty if it has none."""
    names = set()
    small = {}
    for member in members(archive):
        path = _checked(member.name)
        if not is_git_metadata(path):
            names.add(path)
        elif member.data and member.size < 1 << 20 and _NAMES_A_COMMIT.search(path):
            small[path] = member.data.read().strip()
    git_dir = _root(names, subdir) + b".git"
    if small.get(git_dir, b"").startswith(b"gitdir: "):  # a submodule
        git_dir = posixpath.normpath(posixpath.join(posixpath.dirname(git_dir), small[git_dir][8:]))
    head = small.get(git_dir + b"/HEAD", b"")
    if head.startswith(b"ref: "):
        packed = re.search(rb"(?m)^(\w+) %s$" % re.escape(head[5:]), small.get(git_dir + b"/packed-refs", b""))
        head = small.get(git_dir + b"/" + head[5:], packed[1] if packed else b"")
    commit = show(head)
    if not commit and not subdir:
        commit = comment(archive)
    if re.fullmatch("[0-9a-f]{40}", commit):
        return commit
    return ""


def _checked(name: str) -> bytes:
    path = os.fsencode(posixpath.normpath(name))
    if leaves_tree(path):
        raise SourceError(f"its member {name!r} points outside the archive")
    return path


def _write_blobs(archive: Path, stream: IO[bytes]) -> dict[bytes, tuple[int, int]]:
    """Write the members' content, and return each path's mode and fast-import mark."""
    files: dict[bytes, tuple[int, int]] = {}
    for mark, member in enumerate(members(archive), 1):
        path = _checked(member.name)
        if is_git_metadata(path):
            continue
        if member.data:
            stream.write(b"blob\nmark :%d\ndata %d\n" % (mark, member.size))
            shutil.copyfileobj(member.data, stream)
            files[path] = member.mode, mark
        elif original := files.get(_checked(member.same_as)):
            files[path] = original
        else:
            raise SourceError(f"its member {member.name!r} links to {member.same_as!r}, which it does not hold")
    return files


def _root(paths: Collection[bytes], subdir: str) -> bytes:
    """Return what the paths under `subdir` begin with."""
    tops = {path.partition(b"/")[0] for path in paths}
    roots = [b"."]
    if len(tops) == 1:
        roots = [*tops, b"."]
    for root in roots:
        prefix = (posixpath.normpath(root + b"/" + os.fsencode(subdir)) + b"/").removeprefix(b"./")
        if any(path.startswith(prefix) for path in paths):
            return prefix
    raise SourceError(f"it has no files under `{subdir or '.'}`")


def _select(files: dict[bytes, tuple[int, int]], subdir: str) -> dict[bytes, tuple[int, int]]:
    prefix = _root(files, subdir)
    return {path[len(prefix) :]: entry for path, entry in files.items() if path.startswith(prefix)}


def _write_commit(files: dict[bytes, tuple[int, int]], stream: IO[bytes]) -> None:
    stream.write(b"commit refs/heads/archive\ncommitter patchq <> 0 +0000\ndata 0\n")
    for path, (mode, mark) in files.items():
        quoted = path.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
        stream.write(b'M %o :%d "%s"\n' % (mode, mark, quoted))
    stream.write(b"done\n")
