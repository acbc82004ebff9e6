"""The pinned tree, fetched from the first source that gives it and kept for every checkout."""

import os
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from patchq.config import Project
from patchq.errors import MachineError, UsageError
from patchq.git import Git
from patchq.reporter import Reporter
from patchq.upstream.archive import ArchiveSource
from patchq.upstream.remote import GitSource, locate
from patchq.upstream.source import Source, SourceError
from patchq.upstream.tree_cache import TreeCache


def cache_folder() -> Path:
    return Path(os.environ.get("PATCHQ_CACHE") or platformdirs.user_cache_dir("patchq")).expanduser().resolve()


@contextmanager
def using_cache() -> Iterator[Path]:
    """Yield the cache's folder. A failure to write there becomes an error that says how to choose another."""
    cache = cache_folder()
    try:
        yield cache
    except OSError as error:
        path = None
        if error.filename:
            path = Path(os.fsdecode(error.filename))
        if not path or not (path.is_relative_to(cache) or cache.is_relative_to(path)):
            raise
        hint = "Set PATCHQ_CACHE to a folder that you can write to."
        raise MachineError(f"cannot write to the cache in {cache}: {error}", hint=hint) from None


def cached_trees(reporter: Reporter) -> Git:
    """Return the cache's repository, to read from. It may not exist yet."""
    with using_cache() as cache:
        return TreeCache(cache, reporter).git


def import_pin(project: Project, repository: Git, reporter: Reporter) -> str:
    """Make sure that `repository` holds the pinned tree, and return its id."""
    with using_cache() as cache:
        return _import_pin(project, repository, cache, reporter)


def _import_pin(project: Project, repository: Git, cache: Path, reporter: Reporter) -> str:
    wanted = project.config.upstream.tree
    trees = TreeCache(cache, reporter)
    failures: dict[str, str] = {}
    wrong_tree = False
    # Whatever is cached comes first, so that a source which needs the network is not even tried.
    for source in sorted(_sources(project, cache), key=lambda source: not trees.has(source)):
        try:
            tree = trees.tree_of(source)
            if wanted and tree != wanted:
                wrong_tree = True
                raise SourceError(f"it gives tree {tree}, but `upstream.tree` is {wanted}")
            if not repository.has_objects(tree):
                trees.copy_to(source, repository)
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
    """Return the id of the tree that a source gives. It is in the cache afterwards."""
    with using_cache() as cache:
        return TreeCache(cache, reporter).tree_of(source)


def import_source(source: Source, repository: Git, reporter: Reporter) -> str:
    """Make sure that `repository` holds the tree that a source gives, and return its id."""
    with using_cache() as cache:
        trees = TreeCache(cache, reporter)
        tree = trees.tree_of(source)
        if not repository.has_objects(tree):
            trees.copy_to(source, repository)
        return tree


def _sources(project: Project, cache: Path) -> list[Source]:
    upstream = project.config.upstream
    sources: list[Source] = [ArchiveSource(archive, project, cache / "downloads") for archive in upstream.archives]
    if upstream.git and upstream.commit:
        sources.append(GitSource(locate(project.root, upstream.git), upstream.commit))
    return sources
