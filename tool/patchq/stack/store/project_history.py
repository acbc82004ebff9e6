"""The project as a commit of its own repository has it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from patchq.config import FILE_NAME, Config, Project, load_config
from patchq.enclosing import ask_git, top_folder
from patchq.errors import UsageError
from patchq.git import GitError
from patchq.series.folder import PatchFile, read_series
from patchq.treepath import leaves_tree


@dataclass(frozen=True)
class Past:
    settings: bytes  # its patchq.toml
    config: Config  # as that has it
    project: Project  # whose patch folder and overlays are temporary copies
    files: list[PatchFile]


def commit_of(root: Path, revision: str) -> str:
    try:
        return ask_git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode().strip()
    except GitError as error:
        hint = "Name a commit of the project's own repository. In a shallow clone, fetch it first."
        raise UsageError(f"git finds no commit `{revision}`", detail=error.detail, hint=hint) from None


def file_at(root: Path, commit: str, path: Path) -> bytes | None:
    top = top_folder(root)
    try:
        return ask_git(top, "cat-file", "blob", f"{commit}:{path.relative_to(top)}")
    except GitError:
        return None


@contextmanager
def project_at(root: Path, commit: str) -> Iterator[Past | None]:
    """Yield the project at that commit, or None if it had no patchq.toml."""
    settings = file_at(root, commit, root / FILE_NAME)
    if settings is None:
        yield None
        return
    try:
        config = load_config(settings)
    except (ValueError, UsageError) as error:
        raise UsageError(f"{FILE_NAME} cannot be read as it was at {commit[:12]}: {error}") from None
    then = Project(root, config)
    with tempfile.TemporaryDirectory() as name:
        patches = _copy(root, commit, then.patches, Path(name, "patches"))
        overlays = [
            replace(overlay, folder=_copy(root, commit, then.path(overlay.folder), Path(name, str(index))))
            for index, overlay in enumerate(config.upstream.overlays)
        ]
        copied = replace(config, upstream=replace(config.upstream, overlays=overlays))
        project = Project(root, replace(copied, queue=replace(config.queue, patches=patches)))
        yield Past(settings, config, project, read_series(project))


def _copy(root: Path, commit: str, folder: Path, target: Path) -> str:
    """Write a folder's files as the commit has them. In the patch folder, a link becomes the file that it names."""
    top = top_folder(root)
    if not folder.is_relative_to(top) or (folder.exists() and top_folder(folder) != top):
        raise UsageError(f"{folder} is not in the project's repository, so its history is not known")
    target.mkdir()
    listing = ask_git(top, "--literal-pathspecs", "ls-tree", "-r", "-z", commit, "--", f"{folder.relative_to(top)}/")
    entries = [line.split(b"\t", 1) for line in listing.split(b"\0")[:-1] if b" blob " in line[:12]]
    follows_links = target.name == "patches"
    if follows_links:
        names = [commit.encode() + b":" + path for _, path in entries]
    else:
        names = [about.split()[2] for about, _ in entries]
    output = ask_git(top, "cat-file", "--batch", "--follow-symlinks", stdin=b"".join(name + b"\n" for name in names))
    position = 0
    for about, path in entries:
        end = output.index(b"\n", position)
        header = output[position:end].split()
        if leaves_tree(path) or header[1:2] != [b"blob"]:
            raise UsageError(f"{os.fsdecode(path)} at {commit[:12]} is a link to something outside the repository")
        position = end + int(header[2]) + 2
        file = target / (top / os.fsdecode(path)).relative_to(folder)
        file.parent.mkdir(parents=True, exist_ok=True)
        if about.startswith(b"120000") and not follows_links:
            file.symlink_to(os.fsdecode(output[end + 1 : position - 1]))
        else:
            file.write_bytes(output[end + 1 : position - 1])
            file.chmod(0o755 if about.startswith(b"100755") else 0o644)
    return str(target)
