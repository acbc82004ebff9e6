"""From what a user types, a revision or an archive, to an exact pin."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from patchq.config import Config, Project
from patchq.config.pin import Archive, Upstream
from patchq.errors import MachineError, UsageError
from patchq.files import sha256_of
from patchq.reporter import Reporter
from patchq.upstream.archive import ArchiveSource
from patchq.upstream.cache import cache_folder, tree_from, using_cache
from patchq.upstream.remote import GitSource, NoSuchRevisionError, find_commit, has_tag, is_commit_id, is_url, locate
from patchq.upstream.source import SourceError
from patchq.urls import split_credentials, without_credentials


@dataclass(frozen=True)
class Wanted:
    git: str = ""  # as patchq.toml has it
    revision: str = ""
    archive: str = ""  # pypi:NAME==VERSION, a URL, or a path from the current folder
    subdir: str = ""


def new_pin(project: Project, revision: str, archive: str, subdir: str | None, reporter: Reporter) -> Upstream:
    """Return the project's pin, moved to a revision or an archive."""
    old = project.config.upstream
    if subdir is None:
        subdir = next((archive.subdir for archive in old.archives), "")
    new = resolve_pin(project.root, Wanted(old.git, revision, archive, subdir), reporter)
    if new.tree == old.tree or (new.commit and new.commit == old.commit):  # its archives are still good
        new = replace(new, archives=new.archives + [a for a in old.archives if a not in new.archives])
        new = replace(new, rev=new.rev or old.rev)
    return replace(old, commit=new.commit, tree=new.tree, archives=new.archives, rev=new.rev)


def resolve_pin(root: Path, wanted: Wanted, reporter: Reporter) -> Upstream:
    """Return the pin, with the name that it was asked for by. Its tree is in the cache afterwards."""
    pin = _resolve(root, wanted, reporter)
    # Neither a commit's id nor an expression such as `main~2` is a name that another tool could be given.
    is_id = len(wanted.revision) >= 7 and pin.commit.startswith(wanted.revision.lower())
    is_name = wanted.revision != "HEAD" and not is_id and not re.search(r"[~^:]|@\{", wanted.revision)
    return replace(pin, rev=wanted.revision if is_name else "")


def is_tag(root: Path, pin: Upstream) -> bool:
    """Whether the pin's `rev` is a tag, and so can be expected to stay at its commit."""
    if not (pin.rev and pin.git):
        return False
    location = locate(root, pin.git)
    with reading(f"git {location}"):
        return has_tag(location, pin.rev)


def _resolve(root: Path, wanted: Wanted, reporter: Reporter) -> Upstream:
    location = locate(root, wanted.git)
    if not wanted.archive:
        if not location:
            raise UsageError(
                "the pin has no `git` to fetch a revision from",
                hint="Give the new upstream with `--archive`, or add `git` to [upstream] in patchq.toml.",
            )
        with reading(f"git {location}"):
            commit = find_commit(location, wanted.revision or "HEAD", reporter)
            return Upstream(wanted.git, commit, tree_from(GitSource(location, commit), reporter))

    from patchq.upstream.unpack import commit_in_archive  # late, as it is slow to load

    with reading(wanted.archive):
        archive, file = _get(root, wanted, reporter)
        commit = commit_in_archive(file, archive.subdir)
        project = Project(root, Config(Upstream(tree="0" * 40, archives=[archive])))
        tree = tree_from(ArchiveSource(archive, project, cache_folder() / "downloads"), reporter)
        if not archive.path:
            file.unlink(missing_ok=True)
    if wanted.revision and not commit.startswith(wanted.revision.lower()):
        commit = _agreed(location, wanted.revision, commit, tree, reporter)
    return Upstream(wanted.git, commit, tree, [archive])


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Turn a source's failure into an error with the right exit code."""
    name = without_credentials(source)
    try:
        yield
    except NoSuchRevisionError as error:
        raise UsageError(f"{name}: {error}", hint="Give a branch, a tag or a commit that it has.") from None
    except SourceError as error:
        hint = "Check its name and the network. An archive that holds the tree in a folder needs `--subdir`."
        raise MachineError(f"cannot get upstream from {name}:", detail=str(error), hint=hint) from None


def _get(root: Path, wanted: Wanted, reporter: Reporter) -> tuple[Archive, Path]:
    from patchq.upstream import download  # late, as it is slow to load

    source = wanted.archive
    if source.startswith("pypi:") or re.match(r"\w+://", source):
        if source.startswith("pypi:"):
            pypi = source[5:]
            url = ""
        else:
            pypi = ""
            url = source
        archive = Archive("0" * 64, pypi=pypi, url=url, subdir=wanted.subdir)
        reporter.step(f"Downloading {without_credentials(source)}")
        with using_cache() as cache:
            file = download.keep(pypi, url, "", cache / "downloads", reporter)
        archive.sha256 = file.name
        if split_credentials(url)[1]:
            reporter.warn("the archive's URL goes into patchq.toml with its credentials. Mind where you commit that.")
        return archive, file
    file = Path(source).resolve()
    if not file.is_file():
        raise UsageError(f"there is no file {file}", hint="An archive is a file, a URL or `pypi:NAME==VERSION`.")
    is_near = file.is_relative_to(root) or not Path(source).is_absolute()
    if is_near:
        path = os.path.relpath(file, root)
    else:
        path = str(file)
    return Archive(sha256_of(file), path=path, subdir=wanted.subdir), file


def _agreed(location: str, revision: str, in_archive: str, tree: str, reporter: Reporter) -> str:
    """Return the commit that `revision` names, unless the archive is known to hold another."""
    if not location and not is_commit_id(revision):
        raise UsageError(f"there is no `git` to look `{revision}` up in", hint="Give the full commit id, or none.")
    with reading(f"git {location}"):
        commit = find_commit(location, revision, reporter)
    hint = "Give an archive of that very commit, or leave the revision out."
    if in_archive and in_archive != commit:
        raise UsageError(f"the archive is of commit {in_archive}, not of {commit}", hint=hint)
    with suppress(SourceError):
        if location and not is_url(location):
            other = tree_from(GitSource(location, commit), reporter)
            if other != tree:
                raise UsageError(f"the archive holds tree {tree}, but commit {commit} has tree {other}", hint=hint)
    return commit
