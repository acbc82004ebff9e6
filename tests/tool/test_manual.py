"""The manual against the code: its references are complete, and its examples run."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import click
import pytest

from patchq import config
from patchq.cli import main
from patchq.config import schema
from patchq.config.gate import RULES
from patchq.config.presets import with_preset
from patchq.gate.proofs import Proof
from patchq.lab.outcome import Cause
from support.gate import Gated, message
from support.queue import FILES, Executable, Queue, git, git_line, numbers, write

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
PAGES.remove(ROOT / "CHANGELOG.md")  # which names what no longer exists


@pytest.mark.parametrize("name", main.list_commands(None))
def test_each_command_has_an_example_and_help_for_each_option(name):
    command = main.get_command(None, name)
    assert re.search(rf"Examples?:\n.*patchq {name}", command.help)
    assert all(option.help for option in command.params if isinstance(option, click.Option))


def test_the_reference_is_what_the_code_gives():
    subprocess.run([sys.executable, ROOT / "scripts/lib/reference.py", "--check"], check=True)


def test_the_site_builds_with_every_page_and_no_broken_link(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path], cwd=ROOT, check=True)
    assert "vacuous" in (tmp_path / "search/search_index.json").read_text()


def test_the_manuals_commands_and_options_exist():
    """In code blocks and in running text alike. What follows an operator or a comment is the shell's."""
    examples = re.findall(r"(?:^|`|\$ |\$\()patchq ([a-z]+)\b([^`#|&;)\n]*)", "\n".join(map(code_of, PAGES)), re.M)
    assert len(examples) > 50
    for name, rest in examples:
        assert name in main.list_commands(None)
        known = {flag for option in main.get_command(None, name).params for flag in option.opts + option.secondary_opts}
        assert set(re.findall(r"(?<= )--?[A-Za-z][\w-]*", rest)) <= known | {"--help"}, name + rest


def code_of(page):
    return "\n".join(re.findall(r"(?s)```.*?```|`[^`]+`", page.read_text()))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_and_script_in_the_manual_exists(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"
    for script in re.findall(r"\bscripts/[\w./-]*\w", page.read_text()):
        assert (ROOT / script).exists()


@pytest.mark.parametrize("folder", ["scripts", "scripts/benchmarks", "scripts/checks"])
def test_each_script_finds_the_files_that_it_uses(folder):
    for script in filter(Path.is_file, (ROOT / folder).iterdir()):
        text = script.read_text()
        beside = [script.parent / name for name in re.findall(r'\$\(dirname "\$0"\)/([\w./-]+)', text)]
        from_root = [ROOT / name for name in re.findall(r"(?<!/)\b(?:scripts|tests)/[\w./-]*\w", text)]
        assert [path for path in beside + from_root if not path.exists()] == [], script.name


def test_each_rule_is_in_the_manual_with_its_level():
    page = (ROOT / "docs/explanation/gate.md").read_text()
    assert dict(re.findall(r"^\| `([\w-]+)` \| (error|warning) \|", page, re.MULTILINE)) == RULES


def test_each_cause_is_in_the_manual():
    rows = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs/explanation/evidence.md").read_text(), re.MULTILINE)
    assert {*re.findall(r"`(.*?)`", " ".join(rows))} == {*Cause}


def test_each_verdict_has_advice_and_each_quoted_message_exists():
    verdicts, _, errors = (ROOT / "docs/how-to/troubleshooting.md").read_text().partition("## Errors")
    assert {*Proof} <= {*re.findall(r"^\| `(.*?)`", verdicts, re.MULTILINE)}
    source = "".join(file.read_text() for file in ROOT.glob("tool/**/*.py"))
    quoted = re.findall(r"^\| `(.*?)` \|", errors, re.MULTILINE)
    assert len(quoted) > 10 and [words for words in quoted if words not in source] == []


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / page).read_text())


def test_each_piece_of_configuration_loads():
    examples = [block for page in PAGES for block in blocks(page, "toml")]
    assert len(examples) > 3
    for example in examples:
        schema.load(config.Config, with_preset({"upstream": {"git": "x", "commit": "a" * 40}} | tomllib.loads(example)))


@pytest.fixture
def fork(tmp_path):
    """Laid out as this repository is, with three patches that their tests prove."""
    fork = Gated(tmp_path, files=FILES | {"src/llama-context.cpp": b"int context;\n"})
    settings = fork.root / "patchq.toml"
    settings.write_text(settings.read_text().replace("vendor/engine", "third_party/llama.cpp"))
    fork.worktree = fork.root / "third_party/llama.cpp"
    for number, name in enumerate("abc", 1):
        fork.fix(f"000{number}-{name}", {name: "fixed\n"}, f"test -e {name}")
    fork.run("apply")
    return fork


def run_example(fork, example):
    write(fork.root.parent, {"editor": Executable(b'#!/bin/sh\necho "int edited;" >> "$1"\n')})
    path = f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "EDITOR": "../editor", "GIT_EDITOR": "echo Described >"}
    subprocess.run(["bash", "-euo", "pipefail", "-c", example], cwd=fork.root, env=env, check=True)


@pytest.mark.parametrize("part", [0, 1])
def test_the_tutorial(tmp_path, part):
    text = (ROOT / "docs/tutorial.md").read_text().split("\n## Part 2")[part]
    env = os.environ | {"PATCHQ": str(ROOT), "PATH": f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"}
    (tmp_path / "empty").mkdir()
    steps = ["bash", "-euc", "".join(re.findall(r"(?s)```sh\n(.*?)```", text))]
    printed = subprocess.check_output(steps, cwd=tmp_path / "empty", env=env, text=True)
    assert printed.endswith("".join(re.findall(r"(?s)```text\n(.*?)```", text)))
    assert list((tmp_path / "empty/fork").glob("*.d")) == []  # which a compiler leaves where CMake probes it


def test_the_way_to_a_nightly_pull_request(tmp_path):
    env = os.environ | {"PATH": f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["bash", "-euc", "".join(blocks("docs/how-to/nightly.md", "sh"))], cwd=tmp_path, env=env, check=True)
    blocker, _, resolution = (tmp_path / "pull-request.md").read_text().partition("### Resolved by a proposal")
    assert "` Triple `" in blocker and "${1:-0} / 2" in resolution
    assert "patchq-nightly.yml" in git_line(tmp_path / "fork", "ls-files")


def test_the_wheel_project_builds_under_patchq_and_under_pip(tmp_path):
    page, upstream, root = "docs/how-to/wheel-project.md", tmp_path / "midpoint", tmp_path / "project"
    assert blocks(page, "cmake") == [(ROOT / "examples/wheel/pkg/CMakeLists.txt").read_text()]
    for example, folder in {"midpoint": upstream, "wheel": root, "app/patches": root / "patches"}.items():
        shutil.copytree(ROOT / "examples" / example, folder)
    for words in ("init --quiet", "add .", "-c user.name=T -c user.email=t@example.com commit -qm Add", "tag v1"):
        git(upstream, *words.split())
    env = os.environ | {"PATH": f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["bash", "-euc", *blocks(page, "sh")], cwd=root, env=env, check=True)

    call = "from midpoint import midpoint; print(midpoint(3000000000, 4000000000) % 2**32)"
    for number, package in enumerate([*root.glob("dist/*.whl"), root / "pkg"]):
        site = tmp_path / f"site-{number}"
        subprocess.run([sys.executable, "-m", "pip", "install", "--target", site, package], env=env, check=True)
        assert subprocess.check_output([sys.executable, "-c", call], cwd=site) == b"3500000000\n"
    assert number == 1


def test_the_recipes(tmp_path):
    queue = Queue(tmp_path)
    (queue.root / "patchq.toml").write_text(
        (queue.root / "patchq.toml").read_text().replace("vendor/engine", "third_party/llama.cpp")
    )
    queue.worktree = queue.root / "third_party/llama.cpp"
    queue.add("0001-one", {"one": "1\n"}, "One")
    queue.add("0002-both", {"src/a.c": "long a;\n", "src/b.c": "long b;\n"}, "Both")
    queue.add("0003-three", {"three": "3\n"}, message("Test: none (x)", subject="Three"))
    original = queue.series()

    def subjects_after(recipe):
        write(queue.patches, dict.fromkeys(queue.series()) | original)
        queue.run("apply")
        run_example(queue, recipe)
        return git_line(queue.worktree, "log", "--reverse", "--format=%s", "upstream..").split("\n")

    split, squash, disable, backport, send = blocks("docs/how-to/recipes.md", "sh")
    assert subjects_after(split) == ["One", "Widen a", "Widen b", "Three"]
    queue.assert_equals_fork()
    assert subjects_after(squash) == ["One", "Three"]
    queue.assert_equals_fork()
    assert subjects_after(disable) == ["One", "Three"] and queue.read("src/a.c") == FILES["src/a.c"]
    queue.advance_upstream({"theirs": "x\n"})
    git(queue.upstream, "branch", "--move", "master")
    assert subjects_after(backport) == ["One", "Both", "Three", "Upstream moves on"]
    git(tmp_path, "clone", "--quiet", queue.upstream, "llama.cpp")
    subjects_after(send)
    assert git_line(tmp_path / "llama.cpp", "log", "-1", "--format=%s") == "Three"


def test_the_examples_of_editing(fork):
    with_git, with_edit, completion = blocks("docs/how-to/editing.md", "sh")
    write(fork.worktree, {"numbers.txt": numbers(_5="five")})
    run_example(fork, with_git)
    assert b"+five\n" in fork.series()["0004-described.patch"]
    run_example(fork, with_edit)
    assert b"+int edited;\n" in fork.series()["0003-c.patch"]
    run_example(fork, completion + "complete -p patchq")


def test_the_example_of_moving_upstream(fork):
    new = fork.advance_upstream({"numbers.txt": numbers(_5="five")})
    git(fork.upstream, "branch", "--move", "master")
    run_example(fork, *blocks("docs/how-to/upstream.md", "sh"))
    assert fork.json("status")["pin"] == {"commit": new, "tree": git_line(fork.upstream, "rev-parse", "HEAD^{tree}")}


def test_the_example_of_shards(fork):
    fork.commit_project()
    run_example(fork, blocks("docs/how-to/ci.md", "sh")[0])
    assert "3 proven" in (fork.root / "report.html").read_text()


def test_the_gates_example_is_what_it_prints(tmp_path):
    fork = Gated(tmp_path)
    fork.configure('[test]\ncommand = "sh {tests}"')
    fork.fix("0001-round-up", {"a": "fixed\n"}, "test -e a")
    fork.fix("0002-clamp", {"b": "fixed\n"}, "true")
    fork.add("0003-typo", {"c": "fixed\n"}, message("Test: none (a comment)"))
    assert blocks("docs/explanation/gate.md", "console") == [
        "$ patchq check --prove\n" + fork.run("check", "--prove", code=1).stdout
    ]
