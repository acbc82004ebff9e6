"""Run a patch's tests on any tree: from the cache, or by a build of its own apart from the user's own."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from patchq.build.identity import build_inputs
from patchq.build.options import Options
from patchq.build.workspace import Workspace, area_source, open_workspace
from patchq.config import Project
from patchq.errors import MachineError
from patchq.files import digest_of
from patchq.gate.outcome import Outcome, Verdict, unreached
from patchq.gate.proof.cache import Cache, Run
from patchq.gate.proof.clean_room import CleanRoom
from patchq.gate.proof.inputs import Inputs
from patchq.gate.run import run_test
from patchq.gate.trees import Trees
from patchq.process import log_lines
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile
from patchq.series.metadata import Metadata
from patchq.stack.operations.source import PatchedSource

_ADVICE = (
    "If a test or the build writes it, have it write to PATCHQ_BUILD: what is left in the project reaches the next run."
)


@dataclass(frozen=True)
class Variant:
    tree: str
    patches: list[PatchFile]
    label: str  # such as "without 0003-x.patch"
    max_failures: int = 0  # after which more would show nothing


class Bench:
    """A run is cached only when the bench is closed, and only if `keep` was called for it."""

    def __init__(self, workspace: Workspace, trees: Trees, inputs: Inputs, reuse: bool) -> None:
        self.room = CleanRoom(workspace, trees)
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

    def recall(self, variant: Variant, patch: Metadata, occasion: str = "") -> Run | None:
        """Return the cached run. `occasion` tells apart the runs of the same tests on the same tree."""
        return self._cache.read(self._log(variant, patch, occasion), self._ignored_files) if self._reuse else None

    def run(self, variant: Variant, patch: Metadata, occasion: str = "", passing: Run | None = None) -> Run:
        """Run the tests, unless that has been done for another patch. `passing` is a run in which they passed."""
        log = self._log(variant, patch, occasion)
        if log not in self._fresh:
            self._reporter.step(f"Testing {patch.file} {variant.label}")
            self._cache.forget(log)
            log.write_bytes(b"")
            usual = set(log_lines(passing.log)) if passing else set()
            self._fresh[log] = self._run(variant, patch, log, usual)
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
        self.room.prune_objects()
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

    def _run(self, variant: Variant, patch: Metadata, log: Path, usual: set[str]) -> Run:
        outcomes, seconds = [], 0.0
        for test in patch.tests:
            if error := self.room.prepare(variant.tree, variant.patches):
                diagnosis = f"\n{error.message}\n{error.detail}\n".encode(errors="replace")
                log.write_bytes(self.room.workspace.log.read_bytes() + diagnosis)
                return Run([Outcome(Verdict.FAILED, "the build fails", reached_tests=False, is_built=False)], log)
            started = time.monotonic()
            outcomes.append(self._test(variant, test, log, usual))
            seconds += time.monotonic() - started
        log.with_suffix(".xml").unlink(missing_ok=True)
        return Run(outcomes, log, round(seconds, 2))

    def _log(self, variant: Variant, patch: Metadata, occasion: str) -> Path:
        return self._cache.log(self._common, variant.tree, variant.max_failures, patch.tests, occasion)

    def _test(self, variant: Variant, test: str, log: Path, usual: set[str]) -> Outcome:
        try:
            return run_test(self.room.workspace, test, log, variant.max_failures, usual)
        except MachineError as error:
            if variant.tree == self._trees.top:
                raise
            return unreached(error.message)  # the program is one that a missing patch adds


@contextmanager
def open_bench(
    project: Project, trees: Trees, inputs: Inputs, options: Options, reporter: Reporter, *, reuse: bool = True
) -> Iterator[Bench]:
    options, files = replace(options, area="proofs"), [layer.file for layer in trees.layers]
    source = PatchedSource(area_source(project, options), project.config.upstream, trees.top, False, files)
    with open_workspace(project, files, options, reporter, source=source) as workspace:
        bench = Bench(workspace, trees, inputs, reuse)
        yield bench
        bench.close()
