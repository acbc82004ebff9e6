"""This repository's own pin, series and wheel, as a user gets them."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.queue import git, git_line

ROOT = Path(__file__).parents[2]


def patchq(folder, *args):
    result = subprocess.run([sys.executable, "-m", "patchq", *args, "--json"], cwd=folder, stdout=subprocess.PIPE)
    return json.loads(result.stdout)


def assert_decodes(python, model):
    code = (
        f"from patchq_engine import *; c = Context(Model({str(model.path)!r})); c.decode([1]); print(c.logits().shape)"
    )
    assert python("-c", code).strip() == "(1, 259)"
    info = json.loads(python("-m", "patchq_engine", "info", "--json"))
    assert info["patches"] == sorted(path.name for path in (ROOT / "patches").iterdir())
    assert not info["dirty"]


def test_the_series_gives_the_tree_that_git_am_gives(clone):
    applied, worktree = patchq(clone, "apply"), clone / "third_party/llama.cpp"
    assert applied["offsets"] == []
    assert git(clone, "status", "--porcelain") == b""
    for mutant in clone.glob("tests/mutants/**/*.patch"):
        git(worktree, "apply", "--check", mutant)
    git(worktree, "checkout", "--quiet", "upstream")
    git(worktree, "-c", "user.name=Test", "-c", "user.email=test@example.com", "am", *sorted(clone.glob("patches/*")))
    assert git_line(worktree, "rev-parse", "HEAD^{tree}") == applied["tree"]


def test_each_patch_has_its_test_module_its_status_and_a_place_in_the_manual():
    for patch in (ROOT / "patches").iterdir():
        own = f"tests/patches/test_{patch.stem.partition('-')[2].replace('-', '_')}.py"
        (test,) = re.findall(r"^Test: (\S+)", patch.read_text(), re.MULTILINE)
        assert (test == own) == (ROOT / own).exists()
        # A feature may have the tests of the fix that needs it.
        assert test in (own, "none") or ("\nKind: feature" in patch.read_text() and (ROOT / test).exists())
        assert "\nUpstream-Status: " in patch.read_text()
        assert patch.stem in (ROOT / "docs/reference/series.md").read_text()


def test_the_wheel_works_alone(install, llama):
    assert_decodes(install(patchq(ROOT, "build")["wheel"]), llama)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/how-to/engine.md", "docs/reference/json.md", "docs/how-to/speculation.md"]
)
def test_the_manuals_examples_run(page, llama, tmp_path):
    shutil.copy(llama.path, tmp_path / "model.gguf")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert examples
    for example in examples:
        subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_tool_installs_and_runs(clone, install, tmp_path, source):
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, clone], check=True)
    python = install(next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{clone.as_uri()}")
    assert python("-m", "patchq", "apply", cwd=clone).startswith("Applied")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["folder", "git"])
def test_pip_installs_the_engine(clone, install, llama, source):
    python = install(clone / "bindings" if source == "folder" else f"git+{clone.as_uri()}#subdirectory=bindings")
    assert git(clone, "status", "--porcelain") == b""
    shutil.rmtree(clone)
    assert_decodes(python, llama)


@pytest.mark.slow
def test_one_changed_source_is_one_compile(clone):
    patchq(clone, "build")
    patch = clone / "patches/0003-sampling-rows.patch"
    patch.write_bytes(patch.read_bytes().replace(b"and this call", b"and the first read"))
    log = Path(patchq(clone, "build")["log"]).read_text()
    assert re.findall(r"Building \w+ object .*/(.*)\.o", log) == ["llama-context.cpp"]
