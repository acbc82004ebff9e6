"""Run a patch's tests on any tree: from the cache, or by a build of its own apart from the user's own."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from patchq.build.identity import build_inputs
from patchq.build.options import Options
from patchq.config import Project
from patchq.errors import MachineError
from patchq.files import digest_of
from patchq.lab.cache import Cache, Run
from patchq.lab.inputs import Inputs
from patchq.lab.outcome import Outcome, Verdict, unreached
from patchq.lab.rooms import CleanRoom, Rooms, Variant, open_rooms
from patchq.lab.run import run_test
from patchq.lab.trees import Trees
from patchq.process import log_lines
from patchq.reporter import Reporter
from patchq.series.metadata import Metadata

_ADVICE = (
    "If a test or the build writes it, have it write to PATCHQ_BUILD: what is left in the project reaches the next run."
)


class Bench:
    """A run is cached only when the bench is closed, and only if `keep` was called for it."""

    def __init__(self, rooms: Rooms, trees: Trees, inputs: Inputs, reuse: bool) -> None:
        self.rooms, workspace = rooms, rooms.first.workspace
        self._reporter, self._trees, self._inputs, self._reuse = workspace.reporter, trees, inputs, reuse
        self._cache = Cache(workspace.project.scratch() / "verdicts")
        self._cache.prune()
        test = workspace.project.config.test
        variables = {name: os.environ.get(name) for name in ("PYTEST_ADDOPTS", *test.variables)}
        how = [test.command, test.requires, test.timeout, workspace.options.isolated]
        self._common = [build_inputs(workspace), how, variables, inputs.digest]
        self._ignored_files = digest_of(inputs.at_start.ignored)
        self._fresh: dict[Path, Run] = {}
        self._kept: dict[Path, Run] = {}
        self._distrusted: set[Path] = set()
        self._failed_in: dict[tuple[str, ...], list[CleanRoom]] = defaultdict(list)  # by the tests

    def recall(self, variant: Variant, patch: Metadata, occasion: str = "") -> Run | None:
        """Return the cached run. `occasion` tells apart the runs of the same tests on the same tree."""
        return self._cache.read(self._log(variant, patch, occasion), self._ignored_files) if self._reuse else None

    def run(self, variant: Variant, patch: Metadata, occasion: str = "", passing: Run | None = None) -> Run:
        """Run the tests, unless that has been done for another patch. `passing` is a run in which they passed."""
        return self._run_in([], variant, patch, occasion, passing)

    def run_control(self, variant: Variant, patch: Metadata, occasion: str, passing: Run) -> Run:
        """Run the tests in each room where they have failed, as a pass says nothing of another room."""
        return self._run_in(list(self._failed_in[patch.tests]), variant, patch, occasion, passing)

    def _run_in(
        self, rooms: list[CleanRoom], variant: Variant, patch: Metadata, occasion: str, passing: Run | None
    ) -> Run:
        log = self._log(variant, patch, occasion)
        if log in self._fresh:
            return self._fresh[log]
        self._reporter.step(f"Testing {patch.file} {variant.label}")
        self._cache.forget(log)
        usual = set(log_lines(passing.log)) if passing else set()
        for room in (self.rooms.take(variant, wanted) for wanted in rooms or [self.rooms.best_for(variant)]):
            log.write_bytes(b"")
            self._fresh[log] = self._run(room, variant, patch, log, usual)
            if not self._fresh[log].passed:
                if room not in self._failed_in[patch.tests]:
                    self._failed_in[patch.tests].append(room)
                break
        return self._fresh[log]

    def keep(self, runs: Iterable[Run]) -> None:
        self._kept |= {run.log: run for run in runs}

    def distrust(self, runs: Iterable[Run]) -> None:
        """Take these runs out of the cache, and keep them out."""
        for run in runs:
            self._distrusted.add(run.log)
            self._cache.forget(run.log)

    def close(self) -> None:
        """Cache the runs that were kept, if their inputs held still."""
        if not self._fresh:
            return
        before, after = self._inputs.at_start, self._inputs.census()
        if changed := before.files.items() ^ after.files.items():
            self._reporter.warn(
                f"{min(changed)[0]} changed while the tests ran, so their results are not cached. {_ADVICE}"
            )
            return
        if changed := before.ignored.items() ^ after.ignored.items():
            self._reporter.warn(f"{min(changed)[0]} changed while the tests ran. {_ADVICE}")
        for log, run in self._kept.items():
            if log not in self._distrusted:
                self._cache.write(run, digest_of(after.ignored))

    def _run(self, room: CleanRoom, variant: Variant, patch: Metadata, log: Path, usual: set[str]) -> Run:
        outcomes, seconds = [], 0.0
        for test in patch.tests:
            if error := room.prepare(variant):
                diagnosis = f"\n{error.message}\n{error.detail}\n".encode(errors="replace")
                log.write_bytes(room.workspace.log.read_bytes() + diagnosis)
                return Run([Outcome(Verdict.FAILED, "the build fails", reached_tests=False, is_built=False)], log)
            started = time.monotonic()
            outcomes.append(self._test(room, variant, test, log, usual))
            seconds += time.monotonic() - started
        log.with_suffix(".xml").unlink(missing_ok=True)
        return Run(outcomes, log, round(seconds, 2))

    def _log(self, variant: Variant, patch: Metadata, occasion: str) -> Path:
        return self._cache.log(self._common, variant.tree, variant.max_failures, patch.tests, occasion)

    def _test(self, room: CleanRoom, variant: Variant, test: str, log: Path, usual: set[str]) -> Outcome:
        try:
            return run_test(room.workspace, test, log, variant.max_failures, usual)
        except MachineError as error:
            if variant.tree == self._trees.top:
                raise
            return unreached(error.message)  # the program is one that a missing patch adds


@contextmanager
def open_bench(
    project: Project, trees: Trees, inputs: Inputs, options: Options, reporter: Reporter, *, reuse: bool = True
) -> Iterator[Bench]:
    with open_rooms(project, trees, options, reporter) as rooms:
        bench = Bench(rooms, trees, inputs, reuse)
        yield bench
        bench.close()
