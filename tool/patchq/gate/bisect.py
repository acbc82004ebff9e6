"""Find the first patch with which another's tests fail."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from patchq.build.options import Options
from patchq.config import Project
from patchq.errors import UsageError
from patchq.gate.selection import Excuses, require_test_command, with_suite_if_needed
from patchq.lab.bench import open_bench
from patchq.lab.cache import Run
from patchq.lab.experiment import trace
from patchq.lab.inputs import Inputs
from patchq.lab.outcome import FAILURES, Cause, Outcome, Verdict, against, combine
from patchq.lab.rooms import Variant
from patchq.lab.run import Subject
from patchq.lab.trees import Trees, open_trees
from patchq.reporter import Reporter
from patchq.series.folder import read_series, select
from patchq.series.metadata import read_metadata


class Mark(StrEnum):
    GOOD = "good"
    BAD = "bad"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class BisectStep:
    label: str
    mark: Mark
    cause: Cause
    reason: str
    log: Path


@dataclass
class Bisection:
    file: str
    candidates: list[str] = field(default_factory=list)  # none if the tests pass; several if some trees were skipped
    steps: list[BisectStep] = field(default_factory=list)
    unreliable: bool = False  # the tests gave two results on one tree, so no patch is blamed


def bisect_patches(project: Project, reference: str, options: Options, reporter: Reporter) -> Bisection:
    """Find the patch that breaks another's tests. Each tree that is tried has that one, so an earlier can be found."""
    require_test_command(project.config)
    files = read_series(project)
    index = files.index(select(files, reference))
    patches = read_metadata(files, project.config.patches)
    patch = patches[index]
    result = Bisection(files[index].file)
    options = with_suite_if_needed([patch], project.config, options)
    outcome = Excuses(project, options).of(patch)
    if outcome:
        raise UsageError(f"{patch.file} has no test to run here: {outcome.reason}", hint="See `patchq bisect --help`.")
    trees = open_trees(project, files, reporter)
    error = next((layer.error for layer in trees.layers if layer.error), None)
    if error:
        raise error
    others = [file.file for file in files if file.file != patch.file]

    subject = Subject.of_patch(project, patch)
    # A number stands for the tree with that many of the other patches. -1 is before the patch itself.
    with open_bench(project, trees, Inputs(project, patches), options, reporter) as bench:
        whole = bench.baseline(Variant(trees.top, files, "with the whole series"), subject)
        outcome = combine(whole.outcomes)
        if outcome.verdict is Verdict.NOT_RUN:
            raise UsageError(f"{patch.file} has no test to run here: {outcome.reason}", hint=f"See {whole.log}.")

        def note(label: str, run: Run) -> Mark:
            said = combine(run.outcomes)
            result.steps.append(BisectStep(label, mark_of(run, whole), said.cause, said.reason, run.log))
            return result.steps[-1].mark

        def fails(count: int, repeat: int) -> bool | None:
            if count < 0:
                return False
            variant = _with_first(trees, index, count)
            if variant is None:
                return None
            if repeat:
                mark = mark_of(bench.run(variant, subject, f"repeat {repeat}"), whole)
            else:
                mark = note(variant.label, bench.baseline(variant, subject))
            if mark is Mark.SKIPPED:
                return None
            return mark is Mark.BAD

        if note("with the whole series", whole) is Mark.GOOD:
            return result
        # Where it stands in the series comes first, as it most likely passed there when it was written.
        found = trace(-1, len(others), fails, likely=[index])
    if found:
        result.candidates = [patch.file, *others][found[0] + 1 : found[1] + 1]
    else:
        result.unreliable = True
    return result


def mark_of(run: Run, whole: Run) -> Mark:
    """Mark a tree good or bad. One on which the tests do not start is skipped, unless that is what is sought."""
    if run.passed:
        return Mark.GOOD
    if _has_failed_in_a_test(run):
        return Mark.BAD
    has_stopped = combine(run.outcomes).verdict is Verdict.FAILED
    if has_stopped and not _has_failed_in_a_test(whole):
        return Mark.BAD
    return Mark.SKIPPED


def _has_failed_in_a_test(run: Run) -> bool:
    return any(against(outcome, Outcome(Cause.PASSED)).cause in FAILURES for outcome in run.outcomes)


def _with_first(trees: Trees, index: int, count: int) -> Variant | None:
    """Return the patch at `index` with the first `count` others; None if it does not merge there."""
    files = [layer.file for layer in trees.layers]
    layer = trees.layers[index]
    if count >= index:
        return Variant(trees.layers[count].after, files[: count + 1], f"with the series up to {files[count].file}")
    tree = trees.carry(layer, trees.layers[count].before)
    if count:
        label = f"with itself and the series up to {files[count - 1].file}"
    else:
        label = "with itself alone"
    if not tree:
        return None
    return Variant(tree, [*files[:count], layer.file], label)
