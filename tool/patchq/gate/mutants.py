"""Small patches on top of the whole series, each of which a patch's tests must catch."""

import glob

from patchq.config import Project
from patchq.gate.trees import Layer, Trees, add_layer
from patchq.series.folder import PatchFile


def find_mutants(project: Project, pattern: str) -> list[str]:
    """List the files that a pattern names, from the project's root."""
    found = [pattern] if (project.root / pattern).exists() else glob.glob(pattern, root_dir=project.root)  # noqa: PTH207
    return sorted(path for path in found if (project.root / path).is_file())


def apply_mutants(project: Project, trees: Trees, patterns: tuple[str, ...]) -> list[Layer]:
    paths = dict.fromkeys(path for pattern in patterns for path in find_mutants(project, pattern))
    return [add_layer(trees.store, trees.top, PatchFile(path, (project.root / path).read_bytes())) for path in paths]
