"""Find the first patch with which another patch's tests fail."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from patchq.build.options import Options
from patchq.config import Project
from patchq.errors import UsageError
from patchq.gate.outcome import Verdict, combine
from patchq.gate.proof.bench import Bench, open_bench
from patchq.gate.proof.cache import Run
from patchq.gate.proof.clean_room import Variant
from patchq.gate.proof.inputs import Inputs
from patchq.gate.run import excuse, require_test_command
from patchq.gate.trees import Trees, open_trees
from patchq.reporter import Reporter
from patchq.series.folder import read_series, select
from patchq.series.metadata import Metadata, read_metadata


class Mark(StrEnum):
    GOOD = "good"
    BAD = "bad"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class BisectStep:
    label: str
    mark: Mark
    reason: str
    log: Path


@dataclass
class Bisection:
    file: str
    candidates: list[str] = field(default_factory=list)  # none if the tests pass; several if some trees were skipped
    steps: list[BisectStep] = field(default_factory=list)


def bisect_patches(project: Project, reference: str, options: Options, reporter: Reporter) -> Bisection:
    """Find the patch that breaks another's tests. Each tree that is tried has that one, so an earlier can be found."""
    require_test_command(project.config)
    files = read_series(project)
    index, patches = files.index(select(files, reference)), read_metadata(files, project.config.patches)
    patch, result = patches[index], Bisection(files[index].file)
    if outcome := excuse(patch, project.config, options):
        raise UsageError(f"{patch.file} has no test to run here: {outcome.reason}", hint="See `patchq bisect --help`.")
    trees = open_trees(project, files, reporter)
    if error := next((layer.error for layer in trees.layers if layer.error), None):
        raise error
    others = [file.file for file in files if file.file != patch.file]

    with open_bench(project, trees, Inputs(project, patches), options, reporter) as bench:
        whole = _test(bench, Variant(trees.top, files, "with the whole series"), patch)
        if (outcome := combine(whole.outcomes)).verdict is Verdict.NOT_RUN:
            raise UsageError(f"{patch.file} has no test to run here: {outcome.reason}", hint=f"See {whole.log}.")

        def note(label: str, run: Run) -> Mark:
            result.steps.append(BisectStep(label, _mark(run, whole), combine(run.outcomes).reason, run.log))
            return result.steps[-1].mark

        if note("with the whole series", whole) is Mark.GOOD:
            return result
        # A number stands for the tree with that many of the other patches. -1 is before the patch itself.
        good, bad, untried = -1, len(others), set(range(len(others)))
        while between := [count for count in untried if good < count < bad]:
            # Where it stands in the series comes first, as it most likely passed there when it was written.
            count = index if index in between else min(between, key=lambda n: (abs(2 * n - good - bad), n))
            untried.remove(count)
            if variant := _with_first(trees, index, count):
                mark = note(variant.label, _test(bench, variant, patch))
                good, bad = count if mark is Mark.GOOD else good, count if mark is Mark.BAD else bad
    result.candidates = [patch.file, *others][good + 1 : bad + 1]
    return result


def _test(bench: Bench, variant: Variant, patch: Metadata) -> Run:
    """Run the tests. Only a pass is cached, as a failure may be the machine's fault."""
    run = bench.recall(variant, patch)
    if not (run and run.passed):
        run = bench.run(variant, patch)
    bench.keep([run] if run.passed else [])
    return run


def _mark(run: Run, whole: Run) -> Mark:
    """Mark a tree good or bad. One that does not build is skipped, unless the whole series does not build either."""
    if run.passed:
        return Mark.GOOD
    fails = combine(run.outcomes).verdict is Verdict.FAILED
    return Mark.BAD if run.failures or (fails and not whole.failures) else Mark.SKIPPED


def _with_first(trees: Trees, index: int, count: int) -> Variant | None:
    """Return the patch at `index` with the first `count` others; None if it does not merge there."""
    files, layer = [layer.file for layer in trees.layers], trees.layers[index]
    if count >= index:
        return Variant(trees.layers[count].after, files[: count + 1], f"with the series up to {files[count].file}")
    tree = trees.carry(layer, trees.layers[count].before)
    label = f"with itself and the series up to {files[count - 1].file}" if count else "with itself alone"
    return Variant(tree, [*files[:count], layer.file], label) if tree else None
