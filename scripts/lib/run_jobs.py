"""Run the shell steps of the workflows' Linux jobs as they are written, each job in a new clone of HEAD.

    python scripts/lib/run_jobs.py [JOB...]

A job is named as GitHub shows it, such as "wheel (cpu)". The default is all. A GPU job is stopped once it has compiled
a source of its backend, which it is told to build before all else. Of the actions, only the checkout and Python's
set-up are imitated.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parents[2]
_EXPRESSION = re.compile(r"\$\{\{ (\S+) }}")
_KERNEL = re.compile(r"ggml-cuda\.dir/.*\.cu\.o|ggml-sycl\.dir/.*\.cpp\.o")


def fill(text: object, matrix: dict[str, Any]) -> str:
    """Any expression but the matrix's is empty, as it is in a push."""
    return _EXPRESSION.sub(lambda match: str(matrix.get(match[1].removeprefix("matrix."), "")), str(text))


def linux_jobs() -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    """Yield each job's name, its table with the workflow's variables added, and its entry in the matrix."""
    for file in sorted(ROOT.glob(".github/workflows/*.yml")):
        workflow = yaml.safe_load(file.read_text())
        for key, job in workflow["jobs"].items():
            for matrix in job.get("strategy", {}).get("matrix", {}).get("include", [{}]):
                # A job with permissions of its own writes to GitHub, and the index needs the wheels of other jobs.
                if fill(job["runs-on"], matrix).startswith("ubuntu") and "permissions" not in job and key != "index":
                    yield (
                        fill(job.get("name", key), matrix),
                        job | {"env": workflow["env"] | job.get("env", {})},
                        matrix,
                    )


def is_due(step: dict[str, Any], matrix: dict[str, Any]) -> bool:
    """Whether a step runs in a job in which nothing has failed."""
    condition = re.fullmatch(r"matrix\.(\w+) != ''", step.get("if", ""))
    return "run" in step and (bool(matrix[condition[1]]) if condition else "if" not in step)


def has_compiled_a_kernel(clone: Path) -> bool:
    return any(_KERNEL.search(log.read_text()) for log in clone.glob(".patchq/**/build/.ninja_log"))


def run_job(job: dict[str, Any], matrix: dict[str, Any], folder: Path, shared: Path) -> str:
    """Return how the job ended. `shared` stands in for the artifacts that one job leaves to another."""
    clone, exported = folder / "clone", folder / "env"
    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
    subprocess.run([sys.executable, "-m", "venv", folder / "python"], check=True)
    exported.touch()
    env = os.environ | {"RUNNER_TEMP": str(shared), "GITHUB_ENV": str(exported), "GITHUB_STEP_SUMMARY": os.devnull}
    env["PATH"] = f"{folder}/python/bin{os.pathsep}{env['PATH']}"
    if matrix.get("target") in ("cuda", "sycl"):  # or each variant of the CPU backend would be compiled first
        env["SKBUILD_BUILD_TARGETS"] = f"ggml-{matrix['target']}"
    for step in (step for step in job["steps"] if is_due(step, matrix)):
        print(f"--- {step['name']}", flush=True)
        env |= dict(line.split("=", 1) for line in exported.read_text().splitlines())
        own = {name: fill(value, matrix) for name, value in (job["env"] | step.get("env", {})).items()}
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        with subprocess.Popen(command, cwd=clone, env=env | own, process_group=0) as process:
            while process.poll() is None:
                time.sleep(2)
                if has_compiled_a_kernel(clone):
                    os.killpg(process.pid, signal.SIGTERM)  # a shell starts background commands with SIGINT ignored
                    return "passed, as far as its first kernel"
        if process.returncode and not step.get("continue-on-error"):
            return f"FAILED at {step['name']}"
    return "passed"


def main(wanted: list[str]) -> int:
    jobs = {name: (job, matrix) for name, job, matrix in linux_jobs()}
    if not jobs.keys() >= set(wanted):
        sys.exit(f"the jobs are: {', '.join(jobs)}")
    results = {}
    base = Path(tempfile.mkdtemp(prefix="jobs-"))
    for number, name in enumerate(wanted or jobs):
        job, matrix = jobs[name]
        folder = base / str(number)
        folder.mkdir()
        print(f"=== {name}, in {folder}", flush=True)
        is_of_the_gate = "shard" in matrix or "needs" in job
        results[name] = run_job(job, matrix, folder, base / "gate" if is_of_the_gate else folder / "temp")
    for name, result in results.items():
        print(f"{name}: {result}")
    return not all(result.startswith("passed") for result in results.values())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
