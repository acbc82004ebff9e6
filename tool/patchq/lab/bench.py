"""Run tests on any tree: from the cache, or by a build apart from the user's own."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from patchq.build.identity import build_inputs, compilers_id
from patchq.build.options import Options
from patchq.config import Project
from patchq.errors import MachineError
from patchq.files import digest_of
from patchq.lab.cache import Cache, Run, machine_id
from patchq.lab.inputs import Inputs
from patchq.lab.misplaced import Misplaced, misplaced_in_build
from patchq.lab.outcome import Cause, Outcome
from patchq.lab.rooms import CleanRoom, Rooms, Variant, open_rooms
from patchq.lab.run import Conditions, Subject
from patchq.lab.trees import Trees
from patchq.reporter import Reporter

# A test that may hang gets this many times as long as it took to pass, and at least this many seconds.
_LIMIT_FACTOR = 10
_LEAST_LIMIT = 20
_ADVICE = (
    "If a test or the build writes it, have it write to PATCHQ_BUILD: what is left in the project reaches the next run."
)


class Bench:
    """Runs and recalls. A run is cached only when the bench is closed, and only if `keep` was called for it.

    An `occasion` tells apart the runs of one subject on one tree. No run is made twice for the same one.
    """

    def __init__(self, rooms: Rooms, trees: Trees, inputs: Inputs, reuse: bool) -> None:
        workspace = rooms.first.workspace
        self.rooms = rooms
        self._reporter = workspace.reporter
        self._settings = workspace.project.config.test
        self._top = trees.top
        self._inputs = inputs
        self._reuse = reuse
        self._cache = Cache(workspace.project.scratch() / "verdicts")
        self._cache.prune()
        machine = machine_id(self._settings.variables, isolated=workspace.options.isolated)
        how = [self._settings.requires, self._settings.timeout, workspace.options.isolated]
        self._common = [build_inputs(workspace), compilers_id(workspace), how, machine, digest_of(inputs.digests)]
        self._common.append(digest_of([tool.test_env for tool in workspace.toolchain.table.tools.values()]))
        self._ignored_files = digest_of(inputs.at_start.ignored)
        self._fresh: dict[Path, Run] = {}
        self._kept: dict[Path, Run] = {}
        self._distrusted: set[Path] = set()
        self._failed_in: dict[tuple[str, ...], list[CleanRoom]] = defaultdict(list)  # by the subject's key

    def baseline(self, variant: Variant, subject: Subject) -> Run:
        """Return a run on a tree where the tests should pass. Only a pass is cached: a failure may be the machine's."""
        run = self.recall(variant, subject) or self.run(variant, subject)
        if run.passed:
            self.keep([run])
        return run

    def misplaced(self) -> Misplaced | None:
        """Say why no run shows anything, if the last build has not kept to its own folders. Nothing is then cached."""
        room = self.rooms.first
        found = misplaced_in_build(room.workspace, self._inputs) if room.has_built else None
        if found:
            self.distrust(self._fresh.values())
        return found

    def limit_after(self, passing: Run) -> int:
        """Return the seconds that tests get where they may hang."""
        return self._settings.timeout or max(_LEAST_LIMIT, math.ceil(_LIMIT_FACTOR * passing.seconds))

    def recall(self, variant: Variant, subject: Subject, occasion: str = "") -> Run | None:
        if not self._reuse:
            return None
        return self._cache.read(self._log(variant, subject, occasion), self._ignored_files)

    def run(self, variant: Variant, subject: Subject, occasion: str = "", limit: int = 0) -> Run:
        conditions = Conditions(limit, variant.max_failures)
        return self._run_in([self.rooms.best_for(variant)], variant, subject, occasion, conditions)

    def run_control(self, variant: Variant, subject: Subject, occasion: str, limit: int = 0) -> Run:
        """Run the tests in each room where they have failed, as a pass says nothing of another room."""
        rooms = list(self._failed_in[subject.key]) or [self.rooms.best_for(variant)]
        return self._run_in(rooms, variant, subject, occasion, Conditions(limit, is_control=True))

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
        before = self._inputs.at_start
        after = self._inputs.census()
        if changed := before.files.items() ^ after.files.items():
            path = min(changed)[0]
            self._reporter.warn(f"{path} changed while the tests ran, so their results are not cached. {_ADVICE}")
            return
        if changed := before.ignored.items() ^ after.ignored.items():
            self._reporter.warn(f"{min(changed)[0]} changed while the tests ran. {_ADVICE}")
        for log, run in self._kept.items():
            if log not in self._distrusted:
                self._cache.write(run, digest_of(after.ignored))

    def _run_in(
        self, rooms: list[CleanRoom], variant: Variant, subject: Subject, occasion: str, conditions: Conditions
    ) -> Run:
        log = self._log(variant, subject, occasion)
        if log in self._fresh:
            return self._fresh[log]
        self._reporter.step(f"Testing {subject.owner} {variant.label}")
        self._cache.forget(log)
        for room in rooms:
            self.rooms.take(variant, room)
            log.write_bytes(b"")
            self._fresh[log] = self._run(room, variant, subject, log, conditions)
            if not self._fresh[log].passed:
                if room not in self._failed_in[subject.key]:
                    self._failed_in[subject.key].append(room)
                break
        return self._fresh[log]

    def _run(self, room: CleanRoom, variant: Variant, subject: Subject, log: Path, conditions: Conditions) -> Run:
        outcomes = []
        seconds = 0.0
        for test in subject.tests:
            if error := room.prepare(variant):
                diagnosis = f"\n{error.message}\n{error.detail}\n".encode(errors="replace")
                log.write_bytes(room.workspace.log.read_bytes() + diagnosis)
                return Run([Outcome(Cause.NOT_BUILT, "the build fails", obstacles=error.detail.splitlines())], log)
            started = time.monotonic()
            try:
                outcomes.append(room.tester.test(subject, test, log, conditions))
            except MachineError as missing:
                if variant.tree == self._top:
                    raise
                outcomes.append(Outcome(Cause.NOT_STARTED, missing.message))  # a patch adds the program
            seconds += time.monotonic() - started
        return Run(outcomes, log, round(seconds, 2))

    def _log(self, variant: Variant, subject: Subject, occasion: str) -> Path:
        return self._cache.log(self._common, variant.tree, variant.max_failures, subject.key, occasion)


@contextmanager
def open_bench(
    project: Project, trees: Trees, inputs: Inputs, options: Options, reporter: Reporter, *, reuse: bool = True
) -> Iterator[Bench]:
    with open_rooms(project, trees, options, reporter) as rooms:
        bench = Bench(rooms, trees, inputs, reuse)
        try:
            yield bench
        except KeyboardInterrupt:  # so that long work goes on from where it was
            bench.close()
            raise
        bench.close()
