"""The plugin with which the tests of scripts/pack-gpu-tests go on after their time limit."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import os, signal, time
from pathlib import Path
import pytest

@pytest.fixture(autouse=True)
def log(request):
    with open("ran", "a") as file:
        print(request.node.name, file=file)

@pytest.fixture
def bad_teardown():
    yield
    raise OSError

def test_a(): pass
def test_a_fails(): assert False
def test_teardown(bad_teardown): pass
def test_skipped(): pytest.skip()

def test_time_limit():
    if not Path("stopped").exists():
        while not Path("passed").read_text():
            time.sleep(0.01)
        Path("stopped").touch()
        os.killpg(0, signal.SIGINT)
        time.sleep(60)

def test_later(): pass

def test_crash():
    if "PYTEST_XDIST_WORKER" in os.environ:
        os._exit(1)

def test_last(): pass
"""


@pytest.mark.parametrize("workers", [0, 1])
def test_only_what_has_passed_is_left_out_and_only_until_a_run_ends(tmp_path, workers):
    (tmp_path / "test_all.py").write_text(TESTS)
    everything = [line[4:].partition("(")[0] for line in TESTS.splitlines() if line.startswith("def test_")]
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(Path(__file__).parents[2] / "scripts/lib")}

    def run():
        (tmp_path / "ran").write_text("")
        command = [sys.executable, "-m", "pytest", "-p", "resume_tests", "--passed=passed", f"--numprocesses={workers}"]
        status = subprocess.run(command, cwd=tmp_path, env=env, start_new_session=True).returncode
        return status, (tmp_path / "ran").read_text().split()

    assert run() == (pytest.ExitCode.INTERRUPTED, everything[:5])
    assert run() == (pytest.ExitCode.TESTS_FAILED, everything[1:])
    assert run() == (pytest.ExitCode.TESTS_FAILED, everything)
