import re

import pytest

from patchq.config import find_project, load_config, parse_project, presets
from patchq.config.build import Build
from patchq.errors import UsageError
from patchq.lab.inputs import Inputs
from patchq.lab.misplaced import doubt_about_source
from patchq.stack.store.project_history import project_at
from support.queue import commit, git

PIN = f'[upstream]\ngit = "x"\ncommit = "{"a" * 40}"\n'
ARCHIVE = f'[[upstream.archives]]\nsha256 = "{"a" * 64}"\n'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "`upstream` is missing"),
        ("[upstream", "Expected ']'"),
        (PIN + 'comit = ""', "unknown key `upstream.comit` Did you mean `commit`?"),
        (PIN + "[tagets.cpu]", "Did you mean `targets`?"),
        (PIN + "[targets.cpu]\ndefine = {}", "unknown key `targets.cpu.define` Did you mean `defines`?"),
        (PIN + '[targets."../x"]', "letters and digits"),
        (PIN + '[test]\nrequires = "pytest"', "`test.requires` must be a list"),
        (PIN + "[test]\nrequires = [1]", "`test.requires[0]` must be a string"),
        (PIN + '[test]\ncommand = "a \'b"', "cannot be split"),
        (PIN + '[build]\nproject = "a"\ncommand = "b"', "not both"),
        (PIN.replace("a" * 40, "main"), "40 hexadecimal digits"),
        ('[upstream]\ngit = "x"', "needs `upstream.commit`"),
        (PIN + ARCHIVE + 'url = "x"', "needs `upstream.tree`"),
        (PIN + ARCHIVE + 'url = "x"\npath = "y"', "exactly one"),
        (PIN + ARCHIVE + 'pypi = "x>=1"', "NAME==VERSION"),
        (PIN + '[queue]\nworktree = "."', "holds the project itself"),
        (PIN + '[queue]\nworktree = "w"\npatches = "w/p"', "lies inside `queue.worktree`"),
        (PIN + '[queue]\nworktree = ".git/w"', "lies inside .git"),
        ('preset = "cmak"\n' + PIN, "there is no preset `cmak` Did you mean `cmake`?"),
        ('preset = ["cmake"]\n' + PIN, "`preset` must be a string"),
        (PIN + 'preset = "cmake"', "`preset` is inside [upstream] Move it to the top"),
        (f'preset = "llama.cpp"\n{PIN}[targets.vulcan.ci]', "no such target Did you mean `vulkan`?"),
        (f'preset = "llama.cpp"\n{PIN}[targets]\ncpu = ""', "cannot be turned off"),
        (PIN.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_mistake_is_named(tmp_path, text, expected):
    (tmp_path / "patchq.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(UsageError, match=re.escape("patchq.toml")) as caught:
        find_project(tmp_path)
    assert expected in f"{caught.value} {caught.value.hint}"


def test_as_notepad_saves_it(tmp_path):
    (tmp_path / "patchq.toml").write_text(PIN.replace("a" * 40, "A" * 40), encoding="utf-8-sig", newline="\r\n")
    assert find_project(tmp_path).config.upstream.commit == "a" * 40


@pytest.mark.parametrize("name", presets.preset_names())
def test_each_preset_loads_and_has_a_suite(name):
    assert load_config(f'preset = "{name}"\n{PIN}'.encode()).test.suite


def test_the_preset_for_llama_cpp_brings_a_wheel_project_unless_the_file_builds_otherwise(tmp_path):
    def project(tables):
        return parse_project(tmp_path, f'preset = "llama.cpp"\n{PIN}\n{tables}'.encode())

    assert (project("").build_project / "pyproject.toml").is_file()
    assert project('[build]\nproject = "own"').build_project == tmp_path / "own"
    assert project('[build]\ncommand = "make"').config.build == Build(command="make")


def test_the_preset_for_llama_cpp_is_known_to_build_the_tree_under_test(tmp_path):
    project = parse_project(tmp_path, f'preset = "llama.cpp"\n{PIN}'.encode())
    assert doubt_about_source(project, Inputs(project, []), "suite") == ""


def test_the_files_keys_override_the_presets_at_any_depth(tmp_path, monkeypatch):
    (tmp_path / "deep.toml").write_text("""
        fits = []
        build.command = "make"
        test = { command = "check", suite = "all", keep = ["a", "b"] }
        targets.gpu = { defines = { A = 1, B = 2 }, tools.cc = { program = ["cc"], help = "a compiler" } }
    """)
    monkeypatch.setattr(presets, "_FOLDER", tmp_path)
    own = """
        preset = "deep"
        build.project = "wheel"
        test = { suite = "", keep = ["c"] }
        targets.gpu = { defines = { B = 3 }, tools.cc.file = ["cc.h"] }
    """
    config = load_config(f"{own}{PIN}".encode())
    assert (config.build.project, config.build.command) == ("wheel", "")
    assert (config.test.command, config.test.suite, config.test.keep) == ("check", "", ["c"])
    assert config.targets["gpu"].defines == {"A": 1, "B": 3}
    tool = config.targets["gpu"].tools["cc"]
    assert (tool.program, tool.file, tool.help) == ([], ["cc.h"], "a compiler")


def test_init_suggests_or_writes_a_preset_which_doctor_and_history_then_see(queue):
    settings = queue.root / "patchq.toml"
    settings.unlink()
    assert queue.json("init", "--git", "../upstream")["suggested_preset"] is None
    settings.unlink()
    queue.advance_upstream({"CMakeLists.txt": "project(u)\n"})
    assert '`preset = "cmake"`' in queue.run("init", "--git", "../upstream").stdout
    plain = settings.read_text()
    settings.unlink()
    queue.run("init", "--git", "../upstream", "--preset", "cmake")
    assert settings.read_text() == f'preset = "cmake"\n\n{plain}'
    assert 'test.suite = "ctest ' in queue.run("doctor").stdout
    git(queue.root, "init", "--quiet")
    commit(queue.root, {})
    with project_at(queue.root, "HEAD") as past:
        assert past.config == find_project(queue.root).config


def test_outside_a_project(queue, tmp_path):
    assert "no patchq.toml" in queue.run("status", cwd=tmp_path, code=2).stderr
