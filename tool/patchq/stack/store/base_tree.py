"""The tree that the series applies to: the pin, with its submodules filled in and the overlays on top."""

import os
import posixpath
from collections.abc import Callable

from patchq.config import Project
from patchq.errors import MachineError, UsageError
from patchq.git import Git, GitError
from patchq.overlays import read_overlays
from patchq.reporter import Reporter
from patchq.series.model import SUBMODULE, Blob
from patchq.stack.store.entry import Entry
from patchq.stack.store.objects import Store
from patchq.treepath import parents, show
from patchq.upstream.cache import import_pin, import_source
from patchq.upstream.remote import GitSource, is_url, locate
from patchq.upstream.source import SourceError


def import_base(project: Project, store: Store, reporter: Reporter) -> str:
    """Make sure that the store holds the tree, and return its id."""
    return with_overlays(project, store, import_upstream(project, store, reporter))


def import_upstream(project: Project, store: Store, reporter: Reporter) -> str:
    """Make sure that the store holds the pin with its submodules, and return that tree's id."""
    return with_submodules(project, store, import_pin(project, Git(store.git_dir), reporter), reporter)


def with_overlays(project: Project, store: Store, tree: str) -> str:
    files = read_overlays(project)
    for path, file in files.items():
        if store.is_folder(tree, path) or any(p in files or store.leaf(tree, p) for p in parents(path)):
            raise UsageError(f"{file.source} cannot be copied to {show(path)}: a file and a folder would share a name")
    entries = {path: store.add_blob(Blob(file.mode, file.data)) for path, file in files.items()}
    if entries:
        return store.edit(tree, entries)
    return tree


def with_submodules(
    project: Project, store: Store, tree: str, reporter: Reporter, is_wanted: Callable[[bytes], bool] | None = None
) -> str:
    """Return the tree with the files of each submodule in place of its commit, at any depth."""

    def fill(tree: str, location: str, prefix: bytes) -> str:
        filled: dict[bytes, Entry] = {}
        for path, source in submodule_sources(project, store, tree, location, prefix).items():
            if is_wanted and not is_wanted(prefix + path):
                continue
            inner = _import(source, show(prefix + path), store, reporter)
            inner = fill(inner, source.location, prefix + path + b"/")
            filled[path] = None
            filled |= {path + b"/" + file: store.leaf(inner, file) for file in store.differences("", inner)}
        if filled:
            return store.edit(tree, filled)
        return tree

    return fill(tree, locate(project.root, project.config.upstream.git), b"")


def submodule_sources(
    project: Project, store: Store, tree: str, location: str, prefix: bytes
) -> dict[bytes, GitSource]:
    """Return the submodules of a tree that are not left out. The tree is from `location`, and lies at `prefix`."""
    sources = {}
    for name, settings in _submodules(store, tree).items():
        path = os.fsencode(settings.get("path", ""))
        entry = store.entry(tree, path)
        is_left_out = {name, os.fsdecode(prefix + path)} & {*project.config.upstream.without_submodules}
        if entry and entry[0] == SUBMODULE and not is_left_out and settings.get("update") != "none":
            sources[path] = GitSource(_resolved(settings.get("url", ""), location), entry[1], is_from_user=False)
    return sources


def _submodules(store: Store, tree: str) -> dict[str, dict[str, str]]:
    """Return the settings of each submodule in the tree's .gitmodules, by its name."""
    entry = store.leaf(tree, b".gitmodules")
    if not entry:
        return {}
    try:
        text = Git(store.git_dir).run("config", "--no-includes", "--blob", entry[1], "--list", "-z")
    except GitError as error:
        raise UsageError("upstream's .gitmodules cannot be read", detail=error.detail) from None
    modules: dict[str, dict[str, str]] = {}
    for setting in os.fsdecode(text).split("\0"):
        key, _, value = setting.partition("\n")
        name, _, field = key.removeprefix("submodule.").rpartition(".")
        if key.startswith("submodule."):
            modules.setdefault(name, {})[field] = value
    return modules


def _resolved(url: str, parent: str) -> str:
    """Return a submodule's URL. As in git, one that begins with a dot starts from that of its parent."""
    if not url.startswith(("./", "../")):
        return url
    if not is_url(parent):
        return posixpath.normpath(posixpath.join(parent, url))
    scheme, slashes, rest = parent.partition("://")
    if slashes:
        host, separator, path = rest.partition("/")
    else:
        host, separator, path = parent.partition(":")
    path = posixpath.normpath(posixpath.join("/", path, url))
    if slashes:
        return f"{scheme}://{host}{path}"
    return f"{host}{separator}{path.lstrip('/')}"


def _import(source: GitSource, path: str, store: Store, reporter: Reporter) -> str:
    try:
        return import_source(source, Git(store.git_dir), reporter)
    except SourceError as error:
        raise MachineError(
            f"cannot get upstream's submodule {path} from {source.name}:",
            detail=str(error),
            hint=f'Check the network, or leave it out with `without_submodules = ["{path}"]` under [upstream].',
        ) from None
