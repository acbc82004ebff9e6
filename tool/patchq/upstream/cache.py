"""The pinned tree as a git pack, fetched from the first source that gives it and kept for every checkout."""

import os
import textwrap
from pathlib import Path

import platformdirs

from patchq.config import Project
from patchq.errors import MachineError, UsageError
from patchq.files import locked
from patchq.git import Git, GitError
from patchq.reporter import Reporter
from patchq.upstream.archive import ArchiveSource
from patchq.upstream.remote import GitSource, locate
from patchq.upstream.scratch import scratch_in
from patchq.upstream.source import Source, SourceError


def cache_folder() -> Path:
    return Path(os.environ.get("PATCHQ_CACHE") or platformdirs.user_cache_dir("patchq")).expanduser().resolve()


def import_pin(project: Project, repository: Git, reporter: Reporter) -> str:
    """Make sure that `repository` holds the pinned tree, and return its id."""
    wanted = project.config.upstream.tree
    cache = cache_folder()
    packs = cache / "packs"
    packs.mkdir(parents=True, exist_ok=True)
    failures: dict[str, str] = {}
    wrong_tree = False
    # Whatever is cached comes first, so that a source which needs the network is not even tried.
    for source in sorted(_sources(project, cache), key=lambda source: _cached(packs, source) is None):
        try:
            with locked(packs / f"{source.key}.lock", source.name, reporter):
                pack = _cached(packs, source) or _fetch(packs, source, reporter)
                tree = _tree_in(pack)
                if wanted and tree != wanted:
                    wrong_tree = True
                    raise SourceError(f"it gives tree {tree}, but `upstream.tree` is {wanted}")
                try:
                    _import(pack, tree, repository)
                except GitError:  # git checks every object, so this is where a damaged cache shows
                    pack.unlink()
                    _import(_fetch(packs, source, reporter), tree, repository)
        except SourceError as error:
            failures[source.name] = f"{source.name}:\n{textwrap.indent(str(error), '  ')}"
            continue
        for failure in failures.values():
            reporter.warn(f"passed over {failure}")
        return tree
    tried = "\n".join(failures.values())
    if wrong_tree:
        hint = "Correct `tree`, `commit` or the archive's `subdir` in patchq.toml, then run `patchq apply`."
        raise UsageError("no source gives the pinned tree. Tried:", detail=tried, hint=hint)
    hint = "Check the network and [upstream] in patchq.toml, or set PATCHQ_CACHE to a copy of another machine's cache."
    raise MachineError("cannot get upstream. Tried:", detail=tried, hint=hint)


def tree_from(source: Source, reporter: Reporter) -> str:
    """The id of the tree that a source gives. It is in the cache afterwards."""
    packs = cache_folder() / "packs"
    packs.mkdir(parents=True, exist_ok=True)
    with locked(packs / f"{source.key}.lock", source.name, reporter):
        return _tree_in(_cached(packs, source) or _fetch(packs, source, reporter))


def _sources(project: Project, cache: Path) -> list[Source]:
    upstream = project.config.upstream
    sources: list[Source] = [ArchiveSource(archive, project, cache / "downloads") for archive in upstream.archives]
    if upstream.git and upstream.commit:
        sources.append(GitSource(locate(project.root, upstream.git), upstream.commit))
    return sources


def _tree_in(pack: Path) -> str:
    return pack.stem.rpartition("-")[2]


def _cached(packs: Path, source: Source) -> Path | None:
    return next(packs.glob(f"{source.key}-*.pack"), None)


def _fetch(packs: Path, source: Source, reporter: Reporter) -> Path:
    reporter.step(f"Fetching {source.name}")
    with scratch_in(packs) as folder:
        repository = Git(folder / "git")
        repository.init()
        tree = source.fetch(repository, reporter)
        repository.run("pack-objects", "--quiet", "--revs", "--window=0", f"{folder}/tree", stdin=f"{tree}\n".encode())
        return next(folder.glob("tree-*.pack")).replace(packs / f"{source.key}-{tree}.pack")


def _import(pack: Path, tree: str, repository: Git) -> None:
    if not repository.has_objects(tree):
        with pack.open("rb") as stream:
            repository.run("index-pack", "--stdin", stdin=stream)
