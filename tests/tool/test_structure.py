"""Rules about the code."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "tool" / "patchq"
LAYERS = ["__main__", "cli", "gate", "build", "stack", "series", "upstream"]


def depth(name):
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def imported(node):
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return []
    assert not getattr(node, "level", 0), "a relative import hides its layer"
    above = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
    return [above + alias.name.split(".") for alias in node.names]


def test_imports_run_downward_and_only_the_command_line_prints():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            for name in imported(node):
                assert name[0] != "patchq" or depth(name[1]) >= depth(layer), f"{path} imports {'.'.join(name)}"
            if isinstance(node, ast.Name) and layer != "cli":
                assert node.id not in ("print", "click", "SystemExit"), f"{path} uses {node.id}"
