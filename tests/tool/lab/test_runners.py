"""What real test runners show, with a report and without one."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.gate import Gated, message
from support.queue import write


def causes(queue, tests):
    """The cause that `patchq test` gives for each `Test:` value."""
    for number, test in enumerate(tests):
        queue.add(f"{number}-p{number}", {f"file{number}": "x\n"}, message(f"Test: {test}"))
    found = queue.json("test", "--no-isolation", code=1)["patches"]
    return {patch["tests"][0]: patch["cause"] for patch in found}


def proofs(queue):
    return {name: (patch["verdict"], patch["cause"]) for name, patch in queue.prove("--no-isolation", code=1).items()}


CMAKE = """cmake_minimum_required(VERSION 3.21)
project(u NONE)
enable_testing()
add_test(passes true)
add_test(fails false)
add_test(disabled false)
add_test(skips sh -c "exit 3")
add_test(lost no-such-program)
add_test(Math.Sqrt true)
set_tests_properties(disabled PROPERTIES DISABLED TRUE)
set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 3)
"""


@pytest.mark.parametrize("report", ["--output-junit {junit}", ""])
def test_ctest(tmp_path, report):
    queue = Gated(tmp_path, files={"CMakeLists.txt": CMAKE})
    build = '[build]\ncommand = "cmake -S {source} -B {build}"\n'
    queue.configure(f'{build}[test]\ncommand = "ctest --test-dir {{build}} {report} -R ^{{tests}}$"')
    found = causes(queue, ["passes", "Math.Sqrt", "fails", "disabled", "skips", "lost", "absent"])
    assert [test for test, cause in found.items() if cause == "passed"] == ["passes", "Math.Sqrt"]
    assert (found["fails"], found["skips"], found["absent"]) == ("failed", "skipped", "not-found")


GTEST = r"""
#include <gtest/gtest.h>
#include <unistd.h>
static bool has(std::string name) { return access((getenv("PATCHQ_SOURCE") + ("/" + name)).c_str(), 0) == 0; }
TEST(Math, Sqrt) { EXPECT_TRUE(has("sqrt")) << "sqrt: not found"; }
TEST(Math, DISABLED_Log) { FAIL(); }
TEST(Math, Skips) { if (!has("skips")) GTEST_SKIP(); }
TEST(Math, Leaves) { if (has("leaves")) exit(0); }
TEST(Math, Crashes) { if (!has("crashes")) abort(); }
class Parser : public testing::TestWithParam<int> {};
TEST_P(Parser, Rejects) { EXPECT_TRUE(has("rejects")); }
INSTANTIATE_TEST_SUITE_P(Sizes, Parser, testing::Values(1));
"""


def test_googletest_is_asked_for_a_report(tmp_path):
    prefixes = [
        prefix for prefix in (Path("/usr"), Path(sys.prefix, "debian/usr")) if (prefix / "include/gtest").exists()
    ]
    if not prefixes:
        pytest.skip("needs GoogleTest")
    libraries = [next(prefixes[0].glob(f"lib*/**/lib{name}.a")) for name in ("gtest_main", "gtest")]
    write(tmp_path, {"t.cc": GTEST})
    command = ["c++", "-idirafter", prefixes[0] / "include", "t.cc", *libraries, "-pthread", "-o", "tests"]
    subprocess.run(command, cwd=tmp_path, check=True)
    queue = Gated(tmp_path)
    queue.configure('[test]\ncommand = "../tests --gtest_filter={tests}"')
    tests = {name: f"Math.{name.title()}" for name in ("sqrt", "skips", "leaves", "crashes", "absent")}
    tests |= {"disabled": "Math.DISABLED_Log", "rejects": "Sizes/Parser.Rejects/0"}
    for number, (name, test) in enumerate(tests.items()):
        queue.add(f"{number}-{name}", {name: "x\n"}, message(f"Test: {test}"))
    assert proofs(queue) == {
        "sqrt": ("proven", "failed"),
        "skips": ("not run", "skipped"),
        "leaves": ("failing", "crashed"),
        "crashes": ("proven", "crashed"),
        "absent": ("failing", "not-found"),
        "disabled": ("not run", "skipped"),
        "rejects": ("proven", "failed"),
    }


NODE = """
const { test, describe } = require("node:test");
const has = name => require("node:assert").ok(require("node:fs").existsSync(`${process.env.PATCHQ_SOURCE}/${name}`));
"""


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js 20")
def test_node(tmp_path):
    queue = Gated(tmp_path)
    queue.configure('[test]\ncommand = "node --test --test-reporter=junit --test-reporter-destination={junit} {tests}"')
    tests = {
        "top": 'test("works", () => has("top"));',
        "nested": 'describe("a", () => describe("b", () => test("works", () => has("nested"))));',
        "todo": 'test("works", { todo: true }, () => has("todo"));',
        "loads": 'has("loads"); test("works", () => {});',
    }
    for number, (name, text) in enumerate(tests.items()):
        write(queue.root, {f"{name}.js": NODE + text})
        queue.add(f"{number}-{name}", {name: "x\n"}, message(f"Test: {name}.js"))
    assert proofs(queue) == {
        "top": ("proven", "failed"),
        "nested": ("proven", "failed"),
        "todo": ("not run", "skipped"),
        "loads": ("broken", "not-started"),
    }


@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
def test_cargo(tmp_path):
    manifest = '[package]\nname = "x"\nversion = "0.1.0"\n[lib]\ndoctest = false\n[workspace]\n'
    source = "#[test] fn passes() {}\n#[test] fn fails() { panic!() }\n#[test] #[ignore] fn ignored() {}\n"
    queue = Gated(tmp_path, files={"Cargo.toml": manifest, "src/lib.rs": source})
    command = "cargo test --offline --manifest-path {source}/Cargo.toml --target-dir {build} {tests}"
    queue.configure(f'[test]\ncommand = "{command}"')
    expected = {"absent": "not-found", "passes": "passed", "fails": "failed", "ignored": "skipped"}
    assert causes(queue, expected) == expected


# A runner in words that patchq does not know. It "compiles" the tree once, and then runs the cases of that name.
FOREIGN = """cd "$PATCHQ_SOURCE"
test -e "$PATCHQ_BUILD/warm" || { echo "Traduko komencas"; touch "$PATCHQ_BUILD/warm"; }
grep -q difinita api || { echo "Traduko malsukcesis"; exit 1; }
echo "Semo $$, post 0.0$$ s"
for case in cases/*"$1"*; do test -e "$case" || break; sh "$case" && echo bone || { echo malbone; exit 1; }; done
echo Fino
"""


def test_a_runner_that_patchq_has_never_heard_of(tmp_path):
    cases = {"cases/fix": "test -e fix", "cases/api": "true"}
    queue = Gated(tmp_path, files=cases | {"api": "\n"})
    write(queue.root, {"run.sh": FOREIGN})
    queue.configure('[test]\ncommand = "sh run.sh {tests}"')
    queue.add("1-api", {"api": "difinita\n"}, message("Test: api"))
    queue.add("2-fix", {"fix": "x\n"}, message("Test: fix"))
    queue.add("3-typo", {"typo": "x\n"}, message("Test: fxi"))
    assert proofs(queue) == {
        "api": ("broken", "not-started"),
        "fix": ("proven", "failed"),
        "typo": ("failing", "not-found"),
    }


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        ("grep -q $1 cases", "proven"),
        ("grep -q ours cases && echo good || { echo bad; exit 1; }", "proven"),
        ("grep -q $1 cases || { echo 'Nenio trovita'; exit 200; }", "broken"),
    ],
    ids=["silent", "ignores the name", "does not find it"],
)
def test_the_control_counts_only_where_the_name_matters(tmp_path, script, verdict):
    queue = Gated(tmp_path, files={"cases": "theirs\n"})
    write(queue.root, {"run.sh": f'cd "$PATCHQ_SOURCE"; {script}'})
    queue.configure('[test]\ncommand = "sh run.sh {tests}"')
    queue.add("1-a", {"cases": "ours\n"}, message("Test: ours"))
    found = queue.prove("--no-isolation", code=int(verdict != "proven"))["a"]
    assert (found["verdict"], found["evidence"]) == (verdict, "exit status")
