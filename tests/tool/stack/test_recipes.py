"""The manual's recipes for a project's own build, on the examples."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from support.queue import commit, git

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs/how-to/own-build.md").read_text()
RECIPES = re.findall(r"(?s)\n### ([^\n]*).*?```cmake\n(.*?)```\s*```sh\n(.*?)```", PAGE)


def shell(folder, script):
    env = os.environ | {"PATH": f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(["bash", "-euc", script], cwd=folder, env=env, check=True, stdout=subprocess.PIPE).stdout


def test_there_are_three():
    assert [name for name, _, _ in RECIPES] == ["FetchContent", "A submodule", "A committed copy"]


@pytest.mark.parametrize(("name", "cmake", "commands"), RECIPES, ids=[recipe[0] for recipe in RECIPES])
def test_a_build_follows_the_series_and_the_pin(tmp_path, monkeypatch, name, cmake, commands):
    (tmp_path / "gitconfig").write_text('[protocol "file"]\nallow = always\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    app, upstream = (shutil.copytree(ROOT / "examples" / part, tmp_path / part) for part in ("app", "midpoint"))
    for folder, files in ((app, {"upstream.cmake": cmake, ".gitignore": "/build/\n"}), (upstream, {})):
        git(folder, "init", "--quiet")
        commit(folder, files)
    git(upstream, "tag", "v1")
    before_a_build = "true" if name == "FetchContent" else commands.splitlines()[-1]

    def output():
        return int(shell(app, f"({before_a_build}; cmake --build build) >&2; build/app"))

    shell(app, commands + "cmake -B build")
    assert output() == 3_500_000_000

    shell(app, "patchq edit 1; sed -i.old 's,/ 2,/ 4,' third_party/midpoint/midpoint.c; rm third_party/*/*.old")
    shell(app, "patchq export")
    assert output() == 3_250_000_000

    source = (upstream / "midpoint.c").read_text()
    commit(upstream, {"midpoint.c": "#define return return 1 +\n" + source})
    git(upstream, "tag", "v2")
    shell(app, "patchq rebase v2")
    assert output() == 3_250_000_001
    shell(app, "patchq check")
    assert ("GIT_TAG v2" in (app / "upstream.cmake").read_text()) == (name == "FetchContent")
