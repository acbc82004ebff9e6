import json

import pytest

from support.queue import write

TESTS = """
import os, pytest
def test_passes(): assert open(os.environ["PATCHQ_SOURCE"] + "/passes").read() == "x\\n"
def test_fails(): assert 1 == 2
def test_crashes(): os.kill(os.getpid(), 11)
def test_skips(): pytest.skip("no device")
"""


def verdicts(queue, *args, code):
    return {p["file"][2:-6]: (p["verdict"], p["reason"]) for p in queue.json("test", *args, code=code)["patches"]}


def add(queue, tests):
    for number, (name, values) in enumerate(tests.items()):
        queue.add(f"{number}-{name}", {name: "x\n"}, "Why\n\n" + "".join(f"Test: {value}\n" for value in values))


def test_one_verdict_for_each_patch_with_plain_pytest(queue):
    write(queue.root, {"t.py": TESTS, "empty.py": "", "gpu.py": "import pytest; pytest.importorskip('absent')"})
    queue.configure('[test]\ncommand = "pytest {tests}"')
    tests = {name: [f"t.py::test_{name}"] for name in ("crashes", "passes", "skips")}
    tests |= {"both": ["t.py::test_passes", "t.py::test_fails"], "empty": ["empty.py"], "gpu": ["gpu.py"]}
    add(queue, tests | {"missing": ["tests/absent.py"], "waived": ["none (comments)"], "silent": []})
    found = verdicts(queue, "--no-isolation", code=1)
    assert found.pop("crashes")[1].startswith("killed by signal 11")
    assert [found.pop(name)[0] for name in ("gpu", "silent")] == ["not run", "not run"]
    assert found == {
        "passes": ("passed", "1 passed"),
        "skips": ("not run", "skipped: no device"),
        "both": ("failed", "1 of 1 failed, first test_fails"),
        "empty": ("failed", "no test was collected"),
        "missing": ("failed", "the test file tests/absent.py does not exist"),
        "waived": ("waived", "comments"),
    }
    assert list(verdicts(queue, "--no-isolation", "passes", "7", code=0)) == ["passes", "waived"]
    result = queue.run("test", "--no-isolation", "both", code=1)
    assert "assert 1 == 2" in result.stderr and "assert" not in result.stdout


@pytest.mark.parametrize(
    ("script", "verdict", "reason"),
    [
        ("exit 0", "passed", ""),
        ("exit 7", "failed", "exit status 7"),
        ("sleep 600", "failed", "timed out after 2 s"),
        ("sleep 600 & exit 0", "passed", ""),
        (
            'echo "<testsuite><testcase name=\'a\'><failure/></testcase></testsuite>" > "$PATCHQ_JUNIT"',
            "failed",
            "1 of",
        ),
        ('echo "<testsuite><testcase name=\'a\'/></testsuite>" > "$PATCHQ_JUNIT"; exit 1', "failed", "exit status 1"),
        ('echo "<testsuite" > "$PATCHQ_JUNIT"', "failed", "cannot be read"),
    ],
)
def test_any_command_can_be_the_test(queue, script, verdict, reason):
    write(queue.root, {"t.sh": script})
    queue.configure('[test]\ncommand = "sh t.sh"\ntimeout = 2')
    add(queue, {"a": ["name"]})
    found = verdicts(queue, code=int(verdict == "failed"))["a"]
    assert found[0] == verdict and reason in found[1]


def test_a_tests_name_stays_one_word_and_its_environment_is_the_targets_own(queue):
    name = "a b; $(touch x) '{build}"
    write(queue.root, {"t.py": "import json, sys; json.dump([sys.prefix, sys.argv[1:]], open('seen', 'w'))"})
    queue.configure('[test]\ncommand = "python t.py --name={tests}"')
    add(queue, {"a": [name], "b": ["--collect-only"]})
    assert verdicts(queue, code=1)["b"] == ("failed", "the test `--collect-only` would be read as an option")
    prefix, arguments = json.loads((queue.root / "seen").read_text())
    assert arguments == [f"--name={name}"] and prefix == str(queue.root / ".patchq/targets/cpu/env")


def test_a_patch_that_needs_a_component_is_not_run_without_it(queue):
    write(queue.root, {"t.sh": 'test "$PATCHQ_COMPONENTS $*" = "extra -DEXTRA=ON"'})
    queue.configure('[components.extra]\ndefines = { EXTRA = true }\n[test]\ncommand = "sh t.sh {defines}"')
    queue.add("0-a", {"a": "x\n"}, "Why\n\nTest: name\nTest-Needs: extra\n")
    assert verdicts(queue, code=0) == {"a": ("not run", "needs --with extra")}
    assert verdicts(queue, "--with", "extra", code=0) == {"a": ("passed", "by exit status alone")}
    assert "Did you mean `extra`?" in queue.run("test", "--with", "xtra", code=2).stderr
    queue.add("1-b", {"b": "x\n"}, "Why\n\nTest: name\nTest-Needs: absent\n")
    assert "1-b.patch needs `absent`" in queue.run("test", code=2).stderr


def test_a_patch_that_names_targets_runs_on_any_of_them_and_on_no_other(queue):
    tables = "[targets.one]\n[targets.two]\n[components.extra]\n"
    queue.configure(f'{tables}[test]\ncommand = "true"\n[patches.c]\nneeds = ["cpu"]')
    queue.add("0-a", {"a": "x\n"}, "Why\n\nTest: name\nTest-Needs: one, two\n")
    queue.add("1-b", {"b": "x\n"}, "Why\n\nTest: name\nTest-Needs: extra two\n")
    queue.add("2-c", {"c": "x\n"}, "Why\n\nTest: name\n")

    def reasons(*args):
        found = verdicts(queue, "--no-isolation", *args, code=0).values()
        return [verdict if verdict == "passed" else reason for verdict, reason in found]

    assert reasons() == ["needs --target one or two", "needs --target two --with extra", "passed"]
    assert reasons("--target", "one", "--with", "extra") == ["passed", "needs --target two", "needs --target cpu"]
    assert reasons("--target", "two", "--with", "extra") == ["passed", "passed", "needs --target cpu"]
    queue.add("3-d", {"d": "x\n"}, "Why\n\nTest: name\nTest-Needs: tow\n")
    assert "Did you mean `two`?" in queue.run("test", code=2).stderr


def test_a_run_with_passed_and_skipped_cases_passes_and_counts_both(queue):
    write(queue.root, {"t.py": TESTS})
    queue.configure("[test]\ncommand = \"pytest -k 'passes or skips' {tests}\"")
    add(queue, {"passes": ["t.py"]})
    assert verdicts(queue, "--no-isolation", code=0) == {"passes": ("passed", "1 passed, 1 skipped")}
