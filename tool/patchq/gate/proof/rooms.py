"""One clean room, or two, so that the next tree compiles while this one is built and tested."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from patchq import posix
from patchq.background import Background
from patchq.build.incremental import HEADERS, only_sources_differ
from patchq.build.options import Options
from patchq.build.workspace import area_source, open_workspace
from patchq.config import Project
from patchq.gate.proof.clean_room import CleanRoom, Variant
from patchq.gate.trees import Trees
from patchq.reporter import Reporter
from patchq.stack.operations.source import PatchedSource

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

    def best_for(self, variant: Variant) -> CleanRoom:
        """Return the room that has the tree or is building it, or else the first."""
        return next((room for room, tree in self._tree_in.items() if tree == variant.tree), self.first)

    def take(self, variant: Variant, room: CleanRoom) -> CleanRoom:
        """Return the room once it is free for this tree. The other one begins to build the next."""
        self._tree_in[room] = variant.tree
        self._expected = [other for other in self._expected if other.tree != variant.tree]
        for other in self._tree_in if self._expected else ():
            if other is not room and self._tree_in[other] != self._expected[0].tree:
                self._wait_for(other)
                self._tree_in[other] = self._expected[0].tree
                self._building[other] = Background(partial(other.prepare, self._expected[0]))
        self._wait_for(room)
        return room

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
        rooms = Rooms(open_room("proofs"), partial(open_room, "proofs-2") if may_overlap else None, trees)
        try:
            yield rooms
        finally:
            rooms.cancel()
