"""Where the lab builds. Each test finds the tree as its build left it.

Each tree is built from nothing, unless `build.incremental` is set and only C and C++ sources differ from the last.
There may be a second room, so that the next tree compiles while this one is built and tested.
"""

import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from patchq import posix
from patchq.background import Background
from patchq.build.flags import compiler_cache
from patchq.build.incremental import HEADERS, only_sources_differ
from patchq.build.options import Options
from patchq.build.workspace import Workspace, area_source, open_workspace
from patchq.config import Project
from patchq.errors import BuildError
from patchq.files import content_of, digest_of
from patchq.git import Git
from patchq.lab.run import Tester, build_and_install
from patchq.lab.trees import Trees
from patchq.listing import Listing, list_folder, remove, restore
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile
from patchq.stack.deliver.source import PatchedSource
from patchq.stack.store.apply_series import base_commit
from patchq.stack.store.objects import Store
from patchq.stack.worktree.worktree import BRANCH, make_git_dir

_CMAKE_OWN = re.compile(r"/(CMakeFiles|\.cmake)/")


@dataclass(frozen=True)
class Variant:
    """A tree to test."""

    tree: str
    patches: list[PatchFile]
    label: str  # such as "without 0003-x.patch"
    max_failures: int = 0  # after which more would show nothing
    suspects: tuple[bytes, ...] = ()  # sources that are likeliest not to compile


@dataclass(frozen=True)
class _Salt:
    value: str
    names: set[str]  # of the files in the build that first had it


class CleanRoom:
    """A checkout, a build folder and an environment for proofs. The caller holds the workspace's lock."""

    def __init__(self, workspace: Workspace, trees: Trees) -> None:
        self.workspace, self._trees, self._store = workspace, trees, Store(trees.git_dir)
        self.tester = Tester(workspace)
        self.has_built = False
        self._tree = ""
        self._error: BuildError | None = None
        self._as_built: Listing = {}
        self._suspects: tuple[bytes, ...] = ()
        self._unlisted = [workspace.lock]
        self._salts: dict[str, _Salt] = {}  # by the paths that a tree adds to the series' and takes from it

    def prepare(self, variant: Variant) -> BuildError | None:
        """Make ready for a test of this tree. It is built again if a test has changed what the build made."""
        last_tree, tree = self._tree, variant.tree
        if tree == last_tree and self._error:
            return self._error
        is_intact = bool(last_tree) and restore(self.workspace.area_root, self._as_built, self._unlisted)
        if tree == last_tree and is_intact:
            return None
        source = replace(self.workspace.source, tree=tree, patches=variant.patches)
        self.workspace = replace(self.workspace, source=source)
        self._tree = ""
        self.has_built = True
        is_allowed = self.workspace.project.config.build.incremental
        if is_allowed and is_intact and only_sources_differ(self._store, last_tree, tree):
            self._git().run("read-tree", "--reset", "-u", tree)
            self._build(variant.suspects)
        else:
            self._build_afresh(tree)
        self._tree = tree
        return self._error

    def forget_failure(self) -> None:
        """Have the next `prepare` try a build that failed again."""
        if self._error and self.workspace.project.config.build.incremental:
            self._build(self._suspects)
        elif self._error:
            self._tree = ""

    def _build_afresh(self, tree: str) -> None:
        """Build in an empty folder. A cache may skip the preprocessor only if its last build had the same files."""
        changed = self._store.differences(self._trees.top, tree)
        sides = (self._trees.top, tree)
        shape = repr([path for path in changed if not all(self._store.leaf(side, path) for side in sides)])
        if known := self._salts.get(shape):
            self._start_over(tree, known.value)
            if self._names() == known.names or not shutil.which("ccache"):
                return
        self._start_over(tree, secrets.token_hex(8))
        self._salts[shape] = _Salt(self.workspace.cache_salt, self._names())

    def _start_over(self, tree: str, salt: str) -> None:
        self.workspace = replace(self.workspace, cache_salt=salt)
        workspace, config = self.workspace, self.workspace.project.config
        self._empty()
        self._check_out(tree)
        workspace.environment.reset(self._requirements_id())
        # All at once, so that the first tree's build finds the same packages as the next.
        workspace.environment.require([*config.build.requires, *config.test.requires])
        self._build(())
        _advise_a_compiler_cache(workspace)

    def _build(self, suspects: tuple[bytes, ...]) -> None:
        self._suspects = suspects
        self.tester = Tester(self.workspace)
        try:
            build_and_install(self.workspace, quick=True, suspects=suspects)
            self._error = None
        except BuildError as error:
            self._error = error
        self._as_built = list_folder(self.workspace.area_root, self._unlisted)

    def _names(self) -> set[str]:
        """Return the files of the last build that a source could include. Some of CMake's own are named at random."""
        folders = f"{self.workspace.source.path}/", f"{self.workspace.build_dir}/"
        return {path for path in self._as_built if path.startswith(folders) and not _CMAKE_OWN.search(path)}

    def _empty(self) -> None:
        workspace, environment = self.workspace, self.workspace.environment
        kept = {workspace.lock, environment.root, environment.listing}
        _remove_all_but(workspace.area_root, kept | {workspace.folder / "requires.json"})  # which holds its own key
        workspace.build_dir.mkdir()

    def _git(self) -> Git:
        return Git(self.workspace.source.path / ".git", self.workspace.source.path)

    def _check_out(self, tree: str) -> None:
        self.workspace.source.path.mkdir(parents=True)
        git = self._git()
        make_git_dir(git.git_dir)
        (git.git_dir / "objects/info/alternates").write_bytes(os.fsencode(self._trees.git_dir / "objects"))
        git.run("-c", "checkout.workers=0", "read-tree", "--reset", "-u", tree)
        # HEAD is the same for every tree, as a build that writes the commit's id into a header would compile more.
        git.run("update-ref", BRANCH, base_commit(self._store, self._trees.base))

    def _requirements_id(self) -> str:
        """Return a digest of all that names a package for the environment."""
        project = self.workspace.project
        build = project.config.build
        pyproject = content_of(project.build_project / "pyproject.toml") if project.build_project else None
        named = [build.requires, project.config.test.requires, self.workspace.toolchain.dependencies]
        return digest_of(named, (pyproject or b"").hex())


def _advise_a_compiler_cache(workspace: Workspace) -> None:
    """Say how to get a compiler cache, once for each project, where CMake has built without one."""
    said = workspace.project.scratch() / "advised-ccache"
    if compiler_cache(os.environ) or said.exists() or not any(workspace.build_dir.rglob("CMakeCache.txt")):
        return
    said.touch()
    workspace.reporter.warn(
        "each tree is compiled whole, as neither ccache nor sccache is on PATH. "
        "Get one with `apt-get install ccache`, `brew install ccache` or `pip install sccache`."
    )


def _remove_all_but(folder: Path, kept: set[Path]) -> None:
    for path in folder.iterdir():
        if any(path in other.parents for other in kept):
            _remove_all_but(path, kept)
        elif path not in kept:
            remove(path)


_WORTH_A_SECOND_ROOM = 6  # trees to try; with fewer, its own first build costs more than it saves


class Rooms:
    """The clean rooms of one run. Tests never run at once: only a build runs beside them."""

    def __init__(self, first: CleanRoom, open_second: Callable[[], CleanRoom] | None, trees: Trees) -> None:
        self.first, self._open_second, self._trees = first, open_second, trees
        self._tree_in = {first: ""}  # which it has, or is building
        self._building: dict[CleanRoom, Background] = {}
        self._expected: list[Variant] = []

    def rank(self, variant: Variant) -> tuple[bool, list[bytes], list[bytes]]:
        """Return a key that sorts trees so that each rebuilds little: those that change the same headers together."""
        store, top = self._trees.store, self._trees.top
        paths = sorted(store.differences(top, variant.tree))
        return not only_sources_differ(store, top, variant.tree), [p for p in paths if p.endswith(HEADERS)], paths

    def expect(self, variants: Iterable[Variant]) -> None:
        """Say which trees will be taken next, in their order."""
        self._expected = list({variant.tree: variant for variant in variants}.values())
        if self._open_second and len(self._tree_in) == 1 and len(self._expected) >= _WORTH_A_SECOND_ROOM:
            self._tree_in[self._open_second()] = ""

    def holds(self, tree: str) -> bool:
        return tree in self._tree_in.values()

    def best_for(self, variant: Variant) -> CleanRoom:
        """Return the room that has the tree or is building it, or else the first."""
        return next((room for room, tree in self._tree_in.items() if tree == variant.tree), self.first)

    def take(self, variant: Variant, room: CleanRoom) -> None:
        """Wait until the room is free for this tree. The other one begins to build the next."""
        self._tree_in[room] = variant.tree
        self._expected = [other for other in self._expected if other.tree != variant.tree]
        for other in self._tree_in if self._expected else ():
            if other is not room and self._tree_in[other] != self._expected[0].tree:
                self._wait_for(other)
                self._tree_in[other] = self._expected[0].tree
                self._building[other] = Background(partial(other.prepare, self._expected[0]))
        self._wait_for(room)

    def _wait_for(self, room: CleanRoom) -> None:
        if room in self._building:
            self._building[room].finish()
            del self._building[room]

    def cancel(self) -> None:
        for build in self._building.values():
            build.cancel()


@contextmanager
def open_rooms(project: Project, trees: Trees, options: Options, reporter: Reporter) -> Iterator[Rooms]:
    files = [layer.file for layer in trees.layers]
    with ExitStack() as stack:

        def open_room(area: str) -> CleanRoom:
            own = replace(options, area=area)
            source = PatchedSource(area_source(project, own), project.config.upstream, trees.top, False, files)
            return CleanRoom(stack.enter_context(open_workspace(project, files, own, reporter, source=source)), trees)

        has_cores = (options.jobs or posix.usable_cores()) > 1
        may_overlap = project.config.build.incremental and options.isolated and has_cores and shutil.which("ccache")
        area = "coverage" if options.coverage else "proofs"
        rooms = Rooms(open_room(area), partial(open_room, f"{area}-2") if may_overlap else None, trees)
        try:
            yield rooms
        finally:
            rooms.cancel()
