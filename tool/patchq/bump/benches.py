"""Run tests on the series at any of upstream's commits, each built as the project with that pin."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from patchq.build.options import Options
from patchq.bump.candidates import Candidate, Candidates
from patchq.errors import UsageError
from patchq.lab.bench import Bench, open_bench
from patchq.lab.cache import Run
from patchq.lab.inputs import Inputs
from patchq.lab.misplaced import Misplaced, doubt_about_source, misplaced_in_settings
from patchq.lab.rooms import Variant
from patchq.lab.run import Subject
from patchq.reporter import Reporter
from patchq.stack.store.base_tree import import_upstream


class Benches:
    """One bench is open at a time, as the pin is part of a build. `close` caches what it has found."""

    def __init__(self, candidates: Candidates, options: Options, outputs: Iterable[Path], reporter: Reporter) -> None:
        self.candidates = candidates
        self.options = options
        self._project = candidates.project
        self._reporter = reporter
        self._inputs = Inputs(self._project, candidates.patches.values(), outputs)
        self._open = ExitStack()
        self._bench: tuple[Candidate, Options, Bench] | None = None
        self._probes: list[Run] = []
        self.recalled = 0  # how many probes the cache has answered
        refuse(misplaced_in_settings(self._project, self._inputs))

    def close(self) -> None:
        self._bench = None
        self._open.close()

    def pin(self) -> Candidate:
        candidate = self.candidates.at(0)
        assert isinstance(candidate, Candidate)
        return candidate

    def at(self, candidate: Candidate, *, for_suite: bool = False) -> Bench:
        options = self.options
        if for_suite:
            options = replace(options, components=(*options.components, *self._project.config.test.suite_components))
        if not (self._bench and self._bench[0] is candidate and self._bench[1] == options):
            self.close()
            opening = open_bench(candidate.project, candidate.linted.trees, self._inputs, options, self._reporter)
            self._bench = candidate, options, self._open.enter_context(opening)
        return self._bench[2]

    def _variant(self, candidate: Candidate) -> Variant:
        label = f"at {self.candidates.line.label(candidate.position)}"
        return Variant(candidate.linted.trees.top, candidate.linted.files, label)

    def bare(self, candidate: Candidate) -> Variant:
        """Return upstream's own tree there."""
        tree = import_upstream(candidate.project, candidate.linted.trees.store, self._reporter)
        return Variant(tree, [], f"at {self.candidates.line.label(candidate.position)}, without the series")

    def baseline(self, candidate: Candidate, subject: Subject, *, for_suite: bool = False) -> Run:
        bench = self.at(candidate, for_suite=for_suite)
        run = bench.baseline(self._variant(candidate), subject)
        refuse(bench.misplaced())
        return run

    def probe(
        self, candidate: Candidate, subject: Subject, repeat: int, variant: Variant | None = None, limit: int = 0
    ) -> Run:
        """Run a step of a search. Its failure is cached too, as no repeat is, and no blame goes without repeats."""
        bench = self.at(candidate, for_suite=subject == Subject.of_suite(self._project))
        variant = variant or self._variant(candidate)
        if repeat:
            bench.rooms.best_for(variant).forget_failure()
            return bench.run(replace(variant, label=f"{variant.label}, again"), subject, f"repeat {repeat}", limit)
        cached = bench.recall(variant, subject, "search")
        self.recalled += cached is not None
        run = cached or bench.run(variant, subject, "search", limit)
        bench.keep([run])
        self._probes.append(run)
        return run

    def distrust_probes(self) -> None:
        self.at(self.pin()).distrust(self._probes)

    def refuse_doubt(self, key: str) -> None:
        """Raise if that command of [test] may not see the tree under test."""
        refuse(misplaced_in_settings(self._project, self._inputs, key))
        doubt = doubt_about_source(self._project, self._inputs, key)
        if doubt:
            raise UsageError("a pass would show nothing about the new upstream", hint=doubt)


def refuse(misplaced: Misplaced | None) -> None:
    if misplaced:
        raise UsageError(f"no commit can be checked: {misplaced.reason}", hint=misplaced.remedy)
