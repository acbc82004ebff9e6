"""Deal patches to shards by their expected cost. Only the project's files count, so every runner deals alike."""

from patchq.build.incremental import HEADERS
from patchq.config import Project
from patchq.gate.lint import Linted
from patchq.gate.mutants import find_mutants
from patchq.series.pieces import pieces_of

_HEADER_COST = 5  # in compiles of one source file


def expected_cost(project: Project, linted: Linted, file: str, *, with_hunks: bool) -> int:
    """Estimate the work of a patch's proof: its own tests, and a build for its absence, each mutant and each hunk."""
    layer, patch = linted.trees.layers[linted.trees.index(file)], linted.metadata[file]
    parsed = layer.patch
    mutants = {path for pattern in patch.mutants for path in find_mutants(project, pattern)}
    paths = [] if patch.kind == "feature" else list(parsed.paths)
    paths += [piece.change.path for piece in pieces_of(parsed)] if with_hunks else []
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
    return shares[number - 1] if number <= len(shares) else set()
