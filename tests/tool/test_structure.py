"""Rules about the code and its manual."""

import ast
import dataclasses
import re
import typing
from pathlib import Path

import click
import pytest

from patchq import config
from patchq.cli import main

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "tool" / "patchq"
LAYERS = ["__main__", "cli", "gate", "build", "stack", "series", "upstream"]
MANUAL = "\n".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))


def depth(name):
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def test_imports_run_downward_and_only_the_command_line_prints():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("patchq."):
                assert depth(node.module.split(".")[1]) >= depth(layer), f"{path} imports {node.module}"
            if isinstance(node, ast.Name) and layer != "cli":
                assert node.id not in ("print", "click", "SystemExit"), f"{path} uses {node.id}"


@pytest.mark.parametrize("name", main.list_commands(None))
def test_each_command_has_an_example_and_is_in_the_manual(queue, name):
    assert re.search(rf"Examples?:\n.*patchq {name}", queue.run(name, "--help").stdout)
    assert f"## `patchq {name}`" in MANUAL
    for option in main.get_command(None, name).params:
        assert not isinstance(option, click.Option) or f"`{(option.secondary_opts or option.opts)[-1]}" in MANUAL


def keys(kind):
    """Of a table and all below it. A key that holds tables is documented by a heading, so it is left out."""
    if not dataclasses.is_dataclass(kind):
        return {key for inner in typing.get_args(kind) for key in keys(inner)}
    return {key for field in dataclasses.fields(kind) for key in keys(field.type) or [field.name]}


def test_each_key_of_patchq_toml_is_in_the_manual():
    assert keys(config.Config) <= set(re.findall(r"^\| `(\w+)` \|", MANUAL, re.MULTILINE))
