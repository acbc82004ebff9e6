"""The workflows' own shell steps are run here. scripts/checks/ci passes the files to actionlint."""

import functools
import http.server
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import pytest
import yaml

from patchq.ci.workflows import write_workflows
from patchq.config import find_project
from patchq.errors import UsageError, WouldLoseWorkError
from support.gate import TABLES, Gated
from support.queue import Executable, commit, git, git_line, write


@pytest.fixture
def queue(tmp_path):
    return Gated(tmp_path)


def workflows(queue):
    files = write_workflows(find_project(queue.root))
    return {file.stem.rpartition("-")[2]: yaml.safe_load(file.read_text()) for file in files}


def run_step(queue, job, name, context):
    """As the runner does, for a step whose only expressions are whole values in `env`."""
    (step,) = (step for step in job["steps"] if step.get("name") == name)
    assert "${{" not in step["run"]
    variables = job.get("env", {}) | step.get("env", {})
    env = {key: re.sub(r"^\$\{\{ (.*) }}$", lambda m: str(context[m[1]]), value) for key, value in variables.items()}
    env |= {"GITHUB_ENV": str(queue.root.parent / "exported"), "GITHUB_OUTPUT": str(queue.root.parent / "outputs")}
    env |= {"RUNNER_TEMP": str(queue.root.parent / "temp"), "GITHUB_STEP_SUMMARY": str(queue.root.parent / "summary")}
    env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return subprocess.run(
        ["bash", "-eo", "pipefail", "-c", step["run"]], cwd=queue.root, env=os.environ | env
    ).returncode


def matrix(job):
    return [{f"matrix.{key}": value for key, value in entry.items()} for entry in job["strategy"]["matrix"]["include"]]


@pytest.mark.parametrize(
    ("event", "code", "counts"), [("push", 1, "1 vacuous, 1 proven."), ("pull", 0, "1 unaffected")]
)
def test_the_gate_fails_in_its_last_job_and_a_pull_request_proves_only_its_change(queue, event, code, counts):
    queue.configure(TABLES + "[ci]\nshards = 2")
    queue.fix("1-vacuous", {"a": "x\n"}, "true")
    jobs = workflows(queue)["gate"]["jobs"]
    queue.commit_project()
    queue.fix("2-proven", {"b": "x\n"}, "test -e b")
    base = {"github.event.pull_request.base.sha": git_line(queue.root, "rev-parse", "HEAD") * (event == "pull")}
    for entry, expected in zip(matrix(jobs["check"]), [2, code], strict=True):
        assert run_step(queue, jobs["check"], "Check", entry | base) == 0
        assert run_step(queue, jobs["gate"], "Report", {}) == expected
    assert counts in (queue.root.parent / "summary").read_text()


def test_a_pull_request_restores_verdicts_and_never_saves_them(queue):
    steps = workflows(queue)["gate"]["jobs"]["check"]["steps"]
    restore, save = (step for step in steps if step.get("uses", "").startswith("actions/cache"))
    assert "/restore@" in restore["uses"] and "if" not in restore and ".patchq/verdicts" in restore["with"]["path"]
    assert "/save@" in save["uses"] and "github.event_name != 'pull_request'" in save["if"]
    assert save["with"].items() <= restore["with"].items()


def test_nightly_proves_what_the_gate_cannot_and_the_users_words_stay_text(queue, tmp_path):
    git(tmp_path, "init", "--quiet")
    text = "'${{ secrets.X }}: \"#"
    tables = f"[targets.gpu]\nsetup = 'true'\nci.env.V = '''{text}'''\n"
    tables += "[targets.mac]\nsystem = 'macos'\n[components.\"it's$x\"]"
    queue.configure(TABLES + "suite = 'test -d {source}'\n" + tables)
    queue.fix("1-anywhere", {"a": "x\n"}, "false")
    queue.fix("2-component", {"b": "x\n"}, "test -e b", "Test-Needs: it's$x")
    queue.fix("3-gpu", {"c": "x\n"}, "true", "Test-Needs: gpu")
    nightly = workflows(queue)["nightly"]
    assert nightly["defaults"]["run"]["working-directory"] == queue.root.name
    job = nightly["jobs"]["prove"]
    cpu, gpu, suite, gate = matrix(job)
    assert gpu["matrix.setup"] == "patchq setup gpu"
    assert gpu["matrix.variables"] == "V=" + text.replace("${{", "${{ '${{' }}")
    for entry, code, counts in (
        (cpu, 0, "Patches: 1 proven."),
        (suite, 0, "Patches: 2 not run, 1 proven. Suite: passed"),
        (gpu, 1, "Patches: 1 vacuous, 1 not run, 1 proven."),
        (gate, 1, "Patches: 1 failing, 1 vacuous, 1 proven."),
    ):
        assert run_step(queue, job, "Prove", entry) == 0
        assert run_step(queue, nightly["jobs"]["report"], "Report", {}) == code
        assert counts in (tmp_path / "summary").read_text()

    queue.configure(f'[build]\nproject = "py"\n{tables}')
    runners = [
        (entry["matrix.target"], entry["matrix.runner"])
        for entry in matrix(workflows(queue)["wheels"]["jobs"]["wheel"])
    ]
    assert runners == [("cpu", "ubuntu-24.04"), ("gpu", "ubuntu-24.04"), ("mac", "macos-15")]


def test_an_edited_workflow_is_kept_and_patchq_is_never_installed_by_name(queue):
    gate, nightly = write_workflows(find_project(queue.root))
    nightly.write_text(nightly.read_text(), newline="\r\n")
    queue.configure('[ci]\ninstall = "git+https://example.com/patchq@v1"')
    assert workflows(queue)["gate"]["env"] == {"PATCHQ_INSTALL": "git+https://example.com/patchq@v1"}
    nightly.write_text(edited := nightly.read_text().replace("17 3", "17 4"))
    before = gate.read_text()
    queue.configure()
    with pytest.raises(WouldLoseWorkError, match=nightly.name):
        workflows(queue)
    assert (gate.read_text(), nightly.read_text()) == (before, edited)
    queue.configure('[ci]\ninstall = "patchq>=0.1"')
    with pytest.raises(UsageError, match="not this tool"):
        workflows(queue)


def test_check_warns_of_a_workflow_that_no_longer_matches(queue):
    queue.configure()
    queue.commit_project()
    gate, _ = write_workflows(find_project(queue.root))
    gate.write_text(gate.read_text() + "# an edit\n")
    assert queue.findings() == []
    queue.configure("[ci]\nshards = 2")
    assert queue.findings() == [("stale-workflow", "warning", "../.github/workflows/patchq-gate.yml")]
    assert "::warning file=.github/workflows/patchq-gate.yml," in queue.run("check", "--github").stderr
    gate.unlink()
    queue.run("init", "--ci", "github")
    assert queue.findings() == []


# Stands in for GitHub's command line, and has a pull request once it has been asked to create one.
GH = b"""#!/bin/sh
if [ "$2" = list ]; then test ! -e "$RUNNER_TEMP/../asked" || echo 7; exit; fi
echo "$2 $3" >> "$RUNNER_TEMP/../asked"
for last; do :; done; cp "$last" "$RUNNER_TEMP/../body"
"""


def test_nightly_opens_and_updates_a_pull_request_and_leaves_a_persons_commits_alone(queue, tmp_path, monkeypatch):
    queue.fix("1-a", {"a": "x\n"}, "test -e a && test ! -e regression")
    queue.fix("2-taken", {"b": "x\n"}, "test -e b")
    nightly = workflows(queue)["nightly"]
    bump, opening = nightly["jobs"]["bump"], nightly["jobs"]["pull-request"]
    assert (
        nightly["permissions"] == {"contents": "read"} and "permissions" not in bump and "{{ secrets" not in str(bump)
    )
    queue.commit_project()
    base, origin = git_line(queue.root, "rev-parse", "HEAD"), tmp_path / "origin"
    git(tmp_path, "clone", "--quiet", "--bare", queue.root, origin)
    git(queue.root, "remote", "add", "origin", origin)
    write(tmp_path, {"bin/gh": Executable(GH)})
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")

    def night():
        codes = []
        for job, names in (
            (bump, ["Move the pin as far as all holds", "Pack the change"]),
            (opening, ["Open or update the pull request"]),
        ):
            git(queue.root, "reset", "--quiet", "--hard", base)
            context = {"secrets.PATCHQ_TOKEN || github.token": "token", "github.ref_name": "main"}
            codes += [run_step(queue, job, name, context) for name in names]
        return codes

    first = queue.advance_upstream({"b": "x\n"})
    assert night() == [0, 0, 0] and first in git_line(origin, "show", "patchq-bump:patchq.toml")
    assert git_line(origin, "ls-tree", "--name-only", "patchq-bump:patches") == "1-a.patch"
    second = queue.advance_upstream({"harmless": "x\n"})
    commit(queue.upstream, {"regression": "x\n"}, "$(touch ../ran) @all")
    assert night() == [1, 0, 0] and second in git_line(origin, "show", "patchq-bump:patchq.toml")
    assert (tmp_path / "asked").read_text() == "create --head\nedit 7\n" and not (tmp_path / "ran").exists()
    assert "` $(touch ../ran) @all `" in (tmp_path / "body").read_text()

    git(queue.root, "commit", "--quiet", "--allow-empty", "--message=Mine")
    git(queue.root, "push", "--quiet", "origin", "HEAD:patchq-bump")
    assert night() == [1, 0, 1] and git_line(origin, "log", "-1", "--format=%s", "patchq-bump") == "Mine"


RELEASE = """
[build]
project = "py"
[components.extra]
[targets.cpu]
setup = "echo base >>../installed"
options.old = { default = "" }
tools.sdk = { option = "old", file = ["sdk"], install = "echo sdk >>../installed; touch sdk" }
ci = { release_options = { old = "it's" }, release_components = ["extra"], env = { DEVICE = "a b" }, minutes = 7 }
"""


def test_a_release_installs_and_asks_for_what_its_target_says(queue, tmp_path):
    queue.configure(RELEASE)
    job = workflows(queue)["wheels"]["jobs"]["wheel"]
    (entry,) = matrix(job)
    assert [run_step(queue, job, name, entry) for name in ("Install the toolchain", "Set the target's variables")] == [
        0,
        0,
    ]
    assert [(tmp_path / name).read_text() for name in ("installed", "exported")] == ["base\nsdk\n", "DEVICE=a b\n"]
    assert shlex.split(entry["matrix.arguments"]) == ["--target=cpu", "--with=extra", "--option=old=it's"]
    (queue.root / "sdk").unlink()
    assert (run_step(queue, job, "Build", entry), entry["matrix.minutes"]) == (3, 7)  # for want of that sdk


def test_a_slow_wheel_waits_for_a_tag_and_the_nightly_tests_where_a_target_asks(queue):
    settings = queue.root / "patchq.toml"
    settings.write_text('preset = "llama.cpp"\n' + settings.read_text().partition("[build]")[0].partition("[test]")[0])
    queue.add("1-a", {"a": "x\n"}, "Fix\n\nTest: a.py\nTest-Needs: vulkan\n")
    written = workflows(queue)
    jobs = written["wheels"]["jobs"]
    assert {name: [entry["matrix.target"] for entry in matrix(job)] for name, job in jobs.items()} == {
        "wheel": ["cpu"],
        "release-wheel": ["cuda", "sycl", "vulkan", "metal"],
    }
    assert "if" not in jobs["wheel"] and "'tag'" in jobs["release-wheel"]["if"]
    tests = matrix(written["nightly"]["jobs"]["test"])
    assert [[entry[f"matrix.{key}"] for key in ("runner", "setup", "arguments")] for entry in tests] == [
        ["macos-15", "", "--target=cpu"],
        ["ubuntu-24.04", "patchq setup vulkan -o lavapipe", "--target=vulkan --option=lavapipe=on"],
    ]
    proof = matrix(written["nightly"]["jobs"]["prove"])[0]
    assert proof["matrix.setup"] == "patchq setup vulkan -o lavapipe"
    assert proof["matrix.command"] == "patchq check --prove --target=vulkan --option=lavapipe=on --needing=vulkan"


def test_pip_gets_each_targets_wheel_from_the_index_that_a_tag_publishes(queue, tmp_path):
    queue.configure('[build]\nproject = "py"\n[ci]\npublish = true')
    (step,) = (step for step in workflows(queue)["wheels"]["jobs"]["index"]["steps"] if step.get("shell") == "python")
    served = tmp_path / "served"
    (served / "wheels").mkdir(parents=True)
    for target in ("cuda", "vulkan"):
        version = f"1.0+{target}.b0123456789a"
        with zipfile.ZipFile(served / f"wheels/my_fork-{version}-py3-none-any.whl", "w") as wheel:
            info = f"my_fork-{version}.dist-info"
            wheel.writestr("target.txt", target)
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: my-fork\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
    shutil.copytree(served / "wheels", served / "me/fork/releases/download/v#1")

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        env = {"GITHUB_SERVER_URL": url, "GITHUB_REPOSITORY": "me/fork"}
        subprocess.run([sys.executable, "-c", step["run"]], cwd=served, env=env | {"TAG": "v#1"}, check=True)
        # The first index stands for PyPI. Of the two versions pip would prefer the other, if it saw both.
        indexes = [f"--index-url={url}/none", f"--extra-index-url={url}/site/cuda/simple"]
        pip = [sys.executable, "-m", "pip", "install", "--no-cache-dir", f"--target={tmp_path / 'installed'}"]
        subprocess.run([*pip, *indexes, "my-fork==1.0"], env={"PIP_CONFIG_FILE": os.devnull}, check=True)
        server.shutdown()
    assert (tmp_path / "installed/target.txt").read_text() == "cuda"
    assert sorted(path.name for path in (served / "site").iterdir()) == ["cuda", "vulkan"]


def test_each_job_has_a_limit_and_a_name_that_no_other_queue_has(queue, tmp_path):
    def names(root):
        files = write_workflows(find_project(root))
        assert not any("-latest" in file.read_text() for file in files)
        jobs = [item for file in files for item in yaml.safe_load(file.read_text())["jobs"].items()]
        assert all("timeout-minutes" in job for _, job in jobs)
        return {job.get("name", key) for key, job in jobs}

    git(tmp_path, "init", "--quiet")
    queue.configure('[build]\nproject = "py"')
    alone = names(queue.root)
    others = [names(shutil.copytree(queue.root, tmp_path / name)) for name in ("second", "third")]
    assert "gate" in alone and names(queue.root) == alone
    assert len(alone.union(*others)) == 3 * len(alone)
    assert "merge_group" in workflows(queue)["gate"][True]  # YAML reads `on` so
