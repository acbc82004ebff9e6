"""A failure without a patch proves it only if the test ran, fails again, and passes once the patch is back."""

import shutil

import pytest

from support.gate import TABLES, Gated, message, numbers
from support.queue import FILES, write

COMMENT = numbers(_5="line 5 # a comment")
CALC = "def add(a, b):\n    return a + b\n"


@pytest.fixture
def queue(tmp_path):
    return Gated(tmp_path, files=FILES | {"calc.py": CALC, "tests/__init__.py": ""})


def on_runs(tmp_path, pattern, action="exit 1"):
    """A script that does something on the runs whose numbers match, whatever the tree."""
    return f"echo >> {tmp_path}/runs; case $(wc -l < {tmp_path}/runs) in {pattern}) {action};; esac"


@pytest.mark.parametrize(
    ("runs", "action"),
    [("2", "exit 1"), ("2", "kill -9 $$"), ("2", "sleep 60"), ("2|3|4", "exit 1"), ("2|4", "exit 1")],
)
def test_a_test_that_fails_by_chance_is_unreliable_and_is_not_cached(queue, tmp_path, runs, action):
    queue.configure(TABLES + "timeout = 3")
    queue.fix("1-a", COMMENT, on_runs(tmp_path, runs, action))
    found = queue.prove(code=1)["a"]
    assert found["verdict"] == "broken" and "unreliable" in found["reason"]
    write(tmp_path, {"runs": "\n" * 9})
    found = queue.prove(code=1)["a"]
    assert found["verdict"] == "vacuous" and not any(run["cached"] for run in found["runs"])


@pytest.mark.parametrize("runs", ["2", "2|3|4"])
def test_a_mutant_has_the_same_controls(queue, tmp_path, runs):
    queue.fix("1-a", COMMENT, on_runs(tmp_path, runs), "Kind: feature")
    write(queue.root, {"mutant.patch": "--- /dev/null\n+++ b/idle\n@@ -0,0 +1 @@\n+x\n"})
    queue.configure(TABLES + '[patches.a]\nmutants = ["mutant.patch"]')
    found = queue.prove(code=1)["a"]
    assert found["verdict"] == "broken" and "unreliable" in found["reason"]


def test_a_test_that_turns_out_unreliable_loses_its_cached_proof(queue, tmp_path):
    queue.fix("1-a", COMMENT, on_runs(tmp_path, "8") + "\ngrep comment numbers.txt")
    controls = queue.prove()["a"]["controls"]
    assert [(run["role"], run["outcome"]) for run in controls] == [("repeat", "failed"), ("with again", "passed")]
    assert queue.verdicts("--no-cache", code=1) == {"a": "broken"}
    found = queue.prove()["a"]
    assert not any(run["cached"] for run in found["runs"] + found["controls"])


def test_two_different_failures_are_no_repeat(queue, tmp_path):
    write(queue.root, {"one.sh": on_runs(tmp_path, "3"), "two.sh": on_runs(tmp_path, "6")})
    queue.add("1-a", COMMENT, message("Test: one.sh", "Test: two.sh"))
    assert "unreliable" in queue.prove(code=1)["a"]["reason"]


def report_of(result):
    return f"""echo '<testsuite><testcase name="it">{result}</testcase></testsuite>' > "$1\""""


@pytest.mark.parametrize(("hangs", "verdict"), [("2", "proven"), ("3", "proven"), ("3|4", "broken")])
def test_a_fault_may_fail_a_case_in_one_run_and_hang_in_the_other(queue, tmp_path, hangs, verdict):
    queue.configure('[test]\ncommand = "sh {tests} {junit}"\ntimeout = 3')
    passes = f'if grep -q comment "$PATCHQ_SOURCE/numbers.txt"; then {report_of("")}; exit; fi'
    script = [on_runs(tmp_path, hangs, "sleep 60"), passes, report_of("<failure/>"), "exit 1"]
    write(queue.root, {"it.sh": "\n".join(script)})
    queue.add("1-a", COMMENT, message("Test: it.sh"))
    assert queue.prove(code=int(verdict == "broken"))["a"]["verdict"] == verdict


UNITTEST = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): pass\n"
# What a patch carries beside its comment, and the test that needs it.
CARRIED = {
    "script": ({"check.sh": "true\n"}, "sh check.sh"),
    "program": ({"check": "true\n"}, "bash check"),
    "silent": ({"data": "x\n"}, "cat data 2>/dev/null"),
    "python-file": ({"check.py": "#\n"}, "python check.py"),
    "module": ({"helper.py": "#\n"}, "python -c 'import helper'"),
    "unittest": ({"tests/test_it.py": UNITTEST}, "python -m unittest tests.test_it"),
    "case": ({"tests/__init__.py": UNITTEST}, "python -m unittest tests.T.test_it"),
    "name": ({"calc.py": CALC + "CASES = []\n"}, "python -c 'from calc import CASES'"),
    "function": ({"src/b.c": "check() { true; }\n"}, ". src/b.c 2>/dev/null; check"),
}
if shutil.which("make"):
    CARRIED["target"] = ({"src/a.c": "verify:\n"}, "make -f src/a.c verify 2>&1 || make verify")


def test_a_test_that_cannot_start_without_the_patch_shows_nothing(queue):
    for number, (name, (files, script)) in enumerate(CARRIED.items()):
        comment = {".gitignore": "*.log\n" + "".join(f"# {n}\n" for n in range(number + 1))}
        queue.fix(f"{number}-{name}", files | (comment if name == "silent" else {}), script)
    queue.fix("20-fixture", {"tests/data/one.json": "{}\n"}, "test -e tests/data/one.json")
    queue.fix("21-product", {"product": "x\n"}, "grep x product")
    assert queue.verdicts(code=1) == dict.fromkeys([*CARRIED, "fixture"], "broken") | {"product": "proven"}


PYTESTS = {
    "fixture": "from calc import *\ndef test_it(served): pass",
    "setup": "import calc, pytest\n@pytest.fixture\ndef ready(): calc.setup\ndef test_it(ready): pass",
    "late": "def test_it():\n    import late",
    "data": "import calc, pathlib\ndef test_it(): pathlib.Path(calc.__file__).with_name('expected.txt').read_text()",
    "quoting": "import calc\ndef test_it():\n    'ImportError: is only quoted'\n    assert hasattr(calc, 'quoting')",
}


def test_a_case_that_pytest_cannot_set_up_shows_nothing(queue):
    queue.configure('[test]\ncommand = "pytest -o pythonpath=\'\\"{source}\\"\' {tests}"')
    served = "import pytest\n@pytest.fixture\ndef served(): pass\n"
    changes = {
        "fixture": {"calc.py": served + CALC},
        "setup": {"calc.py": served + CALC + "setup = 1\n"},
        "late": {"late.py": "#\n"},
        "data": {"expected.txt": "x\n"},
        "quoting": {"calc.py": served + CALC.replace("b):\n", "b):\n    pass\n") + "setup = 1\n\nquoting = 1\n"},
    }
    for number, (name, text) in enumerate(PYTESTS.items()):
        write(queue.root, {f"test_{name}.py": text})
        queue.add(f"{number}-{name}", changes[name], message(f"Test: test_{name}.py"))
    found = queue.prove("--no-isolation", code=1, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    # The report says that `late` ran and failed, and the module that it lacks is the patch's product.
    assert {name: (patch["verdict"], patch["cause"]) for name, patch in found.items()} == {
        "fixture": ("broken", "not-started"),
        "setup": ("broken", "not-started"),
        "late": ("proven", "failed"),
        "data": ("broken", "carries-its-test"),
        "quoting": ("proven", "failed"),
    }


def test_what_a_test_prints_when_it_passes_too_is_no_sign(queue):
    queue.fix("1-a", COMMENT, "python -c 'import optional' 2>&1; grep comment numbers.txt")
    assert queue.verdicts() == {"a": "proven"}


@pytest.mark.parametrize("command", ["sh {source}/{tests}", "sh {tests}", "sh run.sh {tests}"])
def test_a_test_may_be_in_the_patched_tree(queue, command):
    write(queue.root, {"run.sh": 'sh "$PATCHQ_SOURCE/$1"'})
    test = {"tests/five.sh": 'grep -q five "$PATCHQ_SOURCE/numbers.txt"\n'}
    queue.add("1-a", numbers(_5="five") | test, message("Test: tests/five.sh"))
    queue.configure(f'[test]\ncommand = "{command}"\nkeep = ["tests/**"]')
    assert queue.verdicts() == {"a": "proven"}
    assert queue.json("test")["patches"][0]["verdict"] == "passed"
    queue.configure(f'[test]\ncommand = "{command}"')
    assert "test.keep" in queue.prove(code=1)["a"]["remedy"]


def test_nothing_is_shown_where_prepare_fails(queue):
    write(queue.root, {"prepare.sh": 'case $1 in *api*) grep -q api "$PATCHQ_SOURCE/calc.py";; esac'})
    queue.configure(TABLES + 'prepare = "sh prepare.sh {tests}"')
    queue.fix("1-fix", numbers(_5="five"), "grep five numbers.txt")
    queue.fix("2-api", {"calc.py": CALC + "api = 1\n"}, "grep api calc.py")
    found = queue.prove(code=1)
    assert [(p["verdict"], p["cause"]) for p in found.values()] == [("proven", "failed"), ("broken", "not-prepared")]


@pytest.mark.parametrize("later_test", ["", "grep -q later numbers.txt"])
def test_a_test_that_a_dependent_brings_counts_unless_it_needs_that_dependent(tmp_path, later_test):
    start, check = 'cd "$PATCHQ_SOURCE"\n', "grep -q five numbers.txt || exit 1\n"
    queue = Gated(tmp_path, files=FILES | {"tests/all.sh": start})
    queue.configure(TABLES + 'keep = ["tests/**"]')
    own = {"tests/all.sh": start + check} if later_test else {}
    queue.add("1-fix", numbers(_5="five") | own, message("Test: tests/all.sh"))
    later = numbers(_5="five", _6="later") | {"tests/all.sh": start + check + later_test}
    queue.add("2-later", later, message("Test: none (a test)"))
    found = queue.prove()["fix"]
    assert (found["verdict"], found["left_out"]) == ("proven", ["2-later.patch"])


def test_a_patch_that_only_mends_its_test_is_not_proven_by_it(tmp_path):
    queue = Gated(tmp_path, files=FILES | {"t/a.sh": "false\n"})
    queue.add("1-a", COMMENT | {"t/a.sh": "true\n"}, message("Test: t/a.sh"))
    assert queue.prove(code=1)["a"]["cause"] == "carries-its-test"
