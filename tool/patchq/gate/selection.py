"""Which patches a run takes: those whose needs are met, dealt to shards by their expected cost."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property

from patchq.build.incremental import HEADERS
from patchq.build.options import Options
from patchq.build.toolchain.tools import lack_of_device
from patchq.config import Config, Project
from patchq.errors import UsageError, suggest
from patchq.gate.lint import Linted
from patchq.lab.outcome import Cause, Outcome
from patchq.lab.trees import find_mutants
from patchq.series.metadata import Metadata, check_needs, needs_the_suite
from patchq.series.pieces import pieces_of


def unmet_needs(patch: Metadata, config: Config, options: Options) -> str:
    """Say why the patch's tests cannot run with these options, or return "" if they can."""
    targets = [name for name in patch.needs if name in config.targets]
    missing = []
    if targets and options.target not in targets:
        missing = [f"--target {' or '.join(targets)}"]
    needs = dict.fromkeys([*patch.needs, *(config.test.suite_components if needs_the_suite(patch, config) else [])])
    missing += [f"--with {name}" for name in needs if name not in (*targets, *options.components)]
    if not missing:
        return ""
    return f"needs {' '.join(missing)}"


def with_suite_if_needed(patches: Iterable[Metadata], config: Config, options: Options) -> Options:
    """Add the suite's components, if a patch whose tests are the suite's can then run."""
    widened = replace(options, components=(*options.components, *config.test.suite_components))
    if any(needs_the_suite(patch, config) and not unmet_needs(patch, config, widened) for patch in patches):
        return widened
    return options


_HEADER_COST = 5  # in compiles of one source file


def expected_cost(project: Project, linted: Linted, file: str, *, with_hunks: bool) -> int:
    """Estimate the work of a patch's proof: its own tests, and a build for its absence, each mutant and each hunk."""
    layer = linted.trees.layers[linted.trees.index(file)]
    patch = linted.metadata[file]
    parsed = layer.patch
    mutants = {path for pattern in patch.mutants for path in find_mutants(project, pattern)}
    paths = []
    if patch.kind != "feature":
        paths = list(parsed.paths)
    if with_hunks:
        paths += [piece.change.path for piece in pieces_of(parsed)]
    return 1 + len(mutants) + sum(_HEADER_COST if path.endswith(HEADERS) else 1 for path in paths)


def deal(costs: dict[str, int], shard: tuple[int, int]) -> set[str]:
    """Return a shard's patches. The dearest go first, each to the shard that has least so far."""
    number, total = shard
    shares: list[set[str]] = [set() for _ in range(min(total, len(costs)))]
    loads = [0] * len(shares)
    for file in sorted(costs, key=lambda file: -costs[file]):
        index = min(range(len(shares)), key=lambda index: (loads[index], len(shares[index])))
        shares[index].add(file)
        loads[index] += costs[file]
    if number <= len(shares):
        return shares[number - 1]
    return set()


class Excuses:
    """Why a patch has no test to run with these options, on this machine."""

    def __init__(self, project: Project, options: Options) -> None:
        self._project = project
        self._options = options

    @cached_property
    def _lack_of_device(self) -> str:
        return lack_of_device(self._project, self._options)

    def of(self, patch: Metadata) -> Outcome | None:
        """Return the patch's verdict, or None if its tests are to run."""
        config = self._project.config
        check_needs(patch, config)
        unmet = unmet_needs(patch, config, self._options)
        if unmet:
            return Outcome(Cause.OTHER_BUILD, unmet)
        if patch.tests:
            # With no device, a pass may be the CPU's and a failure the machine's.
            return Outcome(Cause.NO_DEVICE, self._lack_of_device) if self._lack_of_device else None
        if patch.waiver:
            return Outcome(Cause.EXCUSED, patch.waiver)
        return Outcome(Cause.NO_TEST, "it names no test, and no reason: add a `Test:` trailer")


def require_suite(config: Config) -> None:
    if not config.test.suite:
        hint = (
            'For CMake and ctest, begin it with `preset = "cmake"`. Otherwise set `suite` under [test], such as '
            '"pytest {source}/tests".'
        )
        raise UsageError("patchq.toml does not say how to run upstream's tests", hint=hint)


def require_test_command(config: Config) -> None:
    if not config.test.command:
        hint = 'Set `command` under [test], such as "pytest {tests}".'
        raise UsageError("patchq.toml does not say how to test", hint=hint)


def require_known(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError(f"patchq.toml has no {kind} `{name}`", hint=suggest(name, known))


def require_known_options(config: Config, options: Options) -> None:
    require_known("target", [options.target], config.targets)
    require_known("component", [*options.components, *config.test.suite_components], config.components)
