"""Carry the series to any other upstream. Only objects are written, so one series can be tried on many."""

from patchq.config import Project
from patchq.config.pin import Upstream
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile
from patchq.stack.replay.model import Position, Purpose, Replay
from patchq.stack.replay.replay import advance, picks_of, resolved_as
from patchq.stack.store.apply_series import base_commit
from patchq.stack.store.base_tree import import_base
from patchq.stack.store.objects import Store
from patchq.stack.store.record import Record


class Rebaser:
    """`series` is made from `files` on the project's pin. With `looks_up`, upstream's history is fetched as needed."""

    def __init__(
        self,
        project: Project,
        store: Store,
        files: list[PatchFile],
        series: Record,
        reporter: Reporter,
        looks_up: bool = True,
    ) -> None:
        self._project = project
        self._store = store
        self._files = files
        self._series = series
        self._reporter = reporter
        self._looks_up = looks_up

    def onto(self, upstream: Upstream, base_tree: str = "", *, past_conflicts: bool = False) -> Replay:
        """Replay up to the first conflict, or the end. With `past_conflicts`, each goes the patch's way.

        `base_tree` is the new pin's tree with its submodules and the overlays, if the store has that already.
        """
        store = self._store
        base = base_commit(store, base_tree or import_base(self._project.at(upstream), store, self._reporter))
        start = Position.at(base_commit(store, self._series.base_tree), self._series)
        replay = Replay(Purpose.REBASE, upstream, self._series, start, base, base, picks_of(store, self._series))
        return self._advance(replay, past_conflicts)

    def go_on(self, replay: Replay, resolution: str) -> Replay:
        """Take a tree as the result of the pick in conflict, and replay up to the next conflict, or the end."""
        return self._advance(resolved_as(self._store, replay, resolution), past_conflicts=False)

    def _advance(self, replay: Replay, past_conflicts: bool) -> Replay:
        review = None
        if self._looks_up and replay.purpose.moves_pin:
            from patchq.stack.replay.hindsight import Hindsight  # late, as a dry run does without

            review = Hindsight(self._project, self._store, self._files, replay.upstream.commit, self._reporter).review
        return advance(self._store, replay, self._files, past_conflicts=past_conflicts, review=review)
