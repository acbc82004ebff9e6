"""The gate with the programs around it. scripts/checks/ci installs them and runs this file."""

import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

from patchq.ci.workflows import write_workflows
from patchq.config import find_project
from support.gate import MARKUP_LOG, MARKUP_SUBJECT, TABLES, Gated, Page, message, numbers
from support.queue import git, write

ROOT = Path(__file__).parents[3]
TARGETS = """
[build]
project = "py"
[test]
command = "true"
[ci]
install = "./tool"
shards = 3
[components.extra]
[targets."gpu.1"]
setup = "echo '${{ x }}: \\"#'"
[targets.metal]
system = "macos"
"""


pytestmark = pytest.mark.slow


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}; see scripts/checks/ci")


@pytest.fixture
def queue(tmp_path):
    return Gated(tmp_path)


@needs("actionlint")
def test_this_repositorys_workflows_pass_actionlint():
    subprocess.run(["actionlint"], cwd=ROOT, check=True)


@needs("actionlint")
@pytest.mark.parametrize(("tables", "count"), [("", 2), (TABLES, 2), (TARGETS, 3)], ids=["pin", "scripts", "targets"])
def test_other_projects_workflows_pass_actionlint(queue, tmp_path, tables, count):
    git(tmp_path, "init", "--quiet")
    queue.configure(tables)
    if tables == TARGETS:
        queue.add("1-a", {"a": "x\n"}, message("Test: a", "Test-Needs: extra gpu.1 cpu"))
    files = write_workflows(find_project(queue.root))
    assert len(files) == count
    subprocess.run(["actionlint", *files], cwd=tmp_path, check=True)


@needs("chromium")
def test_the_page_in_chromium(queue, tmp_path):
    queue.fix("1-proven", numbers(_5="five"), "grep five numbers.txt", subject="Spell the fifth line out")
    queue.fix("2-vacuous", numbers(_5="five!"), MARKUP_LOG, subject=MARKUP_SUBJECT)
    queue.add("3-waived", {"src/a.c": "int a; /* a */\n"}, "Explain a\n\nTest: none (a comment)")
    queue.run("check", "--prove", "--html", str(tmp_path / "page.html"), code=1)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    flags += ["--dump-dom", f"--screenshot={tmp_path / 'page.png'}", "--window-size=1100,1100"]
    command = ["chromium", *flags, (tmp_path / "page.html").as_uri()]
    page = Page(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    assert page.tags.isdisjoint({"script", "img"}) and MARKUP_SUBJECT in page.text and "<script>" in page.text
    print(f"Screenshot: {tmp_path / 'page.png'}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def redis(tmp_path):
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--loglevel", "warning"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
        while subprocess.run(["redis-cli", "-p", str(port), "ping"], capture_output=True).returncode:
            assert server.poll() is None
            time.sleep(0.05)
        yield f"redis://127.0.0.1:{port}"
        server.terminate()


@needs("sccache", "redis-server")
def test_a_second_runner_compiles_nothing_that_the_first_put_into_redis(tmp_path, redis):
    sources = {f"{name}.c": f"int {name}(void) {{ return 1; }}\n" for name in "abcd"}
    sources["main.c"] = "int a(void), b(void);\nint main(void) { return a() + b(); }\n"
    listed = " ".join(sources)
    sources["CMakeLists.txt"] = f"cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_executable(p {listed})\n"
    queue = Gated(tmp_path, files=sources)
    write(queue.root, {"build.sh": 'cmake -S "$PATCHQ_SOURCE" -B "$PATCHQ_BUILD" && cmake --build "$PATCHQ_BUILD"'})
    for number, name in enumerate("ab"):
        queue.fix(f"{number}-{name}", {f"{name}.c": f"int {name}(void) {{ return 0; }}\n"}, '"$PATCHQ_BUILD/p"')

    def runner():
        """A new checkout and a new sccache server, which patchq's build starts. Only Redis is left of the last."""
        shutil.rmtree(queue.root / ".patchq", ignore_errors=True)
        env = {"SCCACHE_REDIS_ENDPOINT": redis, "SCCACHE_SERVER_PORT": str(free_port())}
        try:
            assert queue.verdicts(env=env) == {"a": "proven", "b": "proven"}
            info = json.loads(subprocess.check_output(["sccache", "-s", "--stats-format=json"], env=os.environ | env))
        finally:
            subprocess.run(["sccache", "--stop-server"], env=os.environ | env, capture_output=True)
        assert info["cache_location"].startswith("redis")
        counts = [sum(info["stats"][key]["counts"].values()) for key in ("cache_hits", "cache_misses")]
        print("hits, misses:", counts)
        return counts

    # CMake's probe of the compiler, the whole series, and a file for each patch. The hit is the file that is put back.
    assert runner() == [1, 1 + 5 + 2]
    assert runner() == [9, 0]


@needs("pre-commit")
def test_the_pre_commit_hook(queue, tmp_path):
    def hook():
        env = os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "hooks")}
        return subprocess.run(["pre-commit", "run"], cwd=queue.root, env=env, capture_output=True, text=True)

    head = git(ROOT, "rev-parse", "HEAD").decode().strip()
    config = {"repos": [{"repo": str(ROOT), "rev": head, "hooks": [{"id": "patchq-check"}]}]}
    write(queue.root, {".pre-commit-config.yaml": json.dumps(config)})
    queue.fix("1-a", {"a": "x\n"}, "true")
    queue.commit_project()
    assert "Passed" in (result := hook()).stdout, result.stdout
    git(queue.root, "rm", "--quiet", "tests/a.sh")
    assert (result := hook()).returncode == 1 and "[missing-test]" in result.stdout
