"""GitHub workflows for a project: the gate, the wheels, and the nightly work."""

import hashlib
import json
import os
import re
import shlex
from pathlib import Path, PurePosixPath

from patchq.build.toolchain.target import option_values, require_table, setup_command, target_table, tools_for
from patchq.config import Project
from patchq.enclosing import top_folder
from patchq.errors import WouldLoseWorkError
from patchq.series.folder import read_series
from patchq.series.metadata import Metadata, check_needs, needs_the_suite, read_metadata

_Job = dict[str, object]

_DEFAULT_TARGET = "cpu"
_NAMES = ("gate", "wheels", "nightly")
_PLAIN_GATE = re.compile(r"^  gate:\n(?!    name:)", re.MULTILINE)
_WRITTEN_BY = "# Written by `patchq init --ci github`"


def write_workflows(project: Project) -> list[Path]:
    """Write all the workflows, or none if one has been edited since it was written."""
    workflows = render_workflows(project)
    for file in filter(Path.exists, workflows):
        header, body = _read(file)
        if header != _header(body):
            raise WouldLoseWorkError(
                f"{file} has been edited, or is not patchq's",
                hint="Move it away, run `patchq init --ci github` again, and carry your changes over.",
            )
    for file, text in workflows.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    return list(workflows)


def stale_workflows(project: Project, patches: list[Metadata]) -> dict[Path, bool]:
    """Return patchq's workflows that it would now write otherwise, each with whether it would write it at all.

    The header's digest is of the text as it was written, so a user's edits make no difference here.
    """
    paths = (_path(project, name) for name in _NAMES)
    headers = {file: _read(file)[0] for file in paths if file.is_file()}
    headers = {file: header for file, header in headers.items() if header.startswith(_WRITTEN_BY)}
    wanted = render_workflows(project, patches) if headers else {}
    return {file: file in wanted for file, header in headers.items() if not wanted.get(file, "").startswith(header)}


def render_workflows(project: Project, patches: list[Metadata] | None = None) -> dict[Path, str]:
    """Return each workflow's text. `patches` saves reading the series again."""
    from patchq.templating import render  # late, as most checks have no workflow to compare

    config = project.config
    proofs = _nightly_checks(project, patches)
    tests = _nightly_tests(project)
    wanted = {"gate": True, "wheels": config.build.project, "nightly": proofs or tests or config.upstream.git}
    default = _job(project, _DEFAULT_TARGET)
    values = {
        "config": config,
        "folder": _folder(project),
        "prefix": _prefix(project),
        "suffix": _suffix(project),
        "default": default,
        "shards": [default | {"shard": shard} for shard in range(1, config.ci.shards + 1)],
        "on_push": [_release(project, name) for name, table in config.targets.items() if table.ci.on_push],
        "on_tag": [_release(project, name) for name, table in config.targets.items() if not table.ci.on_push],
        "tests": tests,
        "proofs": proofs,
    }
    bodies = {name: render("patchq.ci", f"{name}.yml", {"yaml": _yaml}, **values) for name in wanted if wanted[name]}
    return {_path(project, name): f"{_header(body)}\n{body}" for name, body in bodies.items()}


def _folder(project: Project) -> PurePosixPath:
    return PurePosixPath(os.path.relpath(project.root, top_folder(project.root)))


def _prefix(project: Project) -> str:
    """Return what the project's workflows are named after, as several projects may share a repository."""
    return re.sub(r"[^A-Za-z0-9]+", "-", "-".join(["patchq", *_folder(project).parts])).rstrip("-")


def _suffix(project: Project) -> str:
    """Return what sets the project's job names apart from another's in the repository.

    GitHub requires a check by its job's name alone. So the first project keeps the plain names, which its branch rules
    may hold already.
    """
    own = _path(project, "gate")
    others = (file for file in own.parent.glob("patchq*-gate.yml") if file != own)
    return f" for {_prefix(project)}" if any(_PLAIN_GATE.search(_read(file)[1]) for file in others) else ""


def _path(project: Project, name: str) -> Path:
    return top_folder(project.root) / f".github/workflows/{_prefix(project)}-{name}.yml"


def _read(file: Path) -> tuple[str, str]:
    header, _, body = file.read_text(encoding="utf-8-sig", errors="replace").partition("\n")
    return header, body


def _header(body: str) -> str:
    digest = hashlib.sha256(body.encode()).hexdigest()[:12]
    return f"{_WRITTEN_BY}, which writes it again unless it is edited. Digest: {digest}"


def _yaml(value: object) -> str:
    """Write a value as JSON, which is YAML too. `${{` is escaped, as GitHub would evaluate it in any string."""
    text = json.dumps(str(value) if isinstance(value, PurePosixPath) else value, ensure_ascii=False)
    text = re.sub("[\x7f-\x9f\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", text)
    return text.replace("${{", "${{ '${{' }}")


def _job(project: Project, target: str, options: dict[str, str] | None = None) -> _Job:
    table = target_table(project.config, target)
    values = option_values(target, table, options or {})
    tools = tools_for(table, values).values()
    has_setup = table.setup or any(tool.kit or (tool.option and tool.install) for tool in tools)
    return {
        "target": target,
        "runner": table.runner,
        "minutes": table.ci.minutes,
        "setup": setup_command(target, table, values) if has_setup else "",
        "variables": "\n".join(f"{name}={value}" for name, value in table.ci.env.items()),
    }


def _option_words(options: dict[str, str]) -> list[str]:
    return [f"--option={name}={value}" for name, value in options.items()]


def _release(project: Project, target: str) -> _Job:
    """Return the job that builds a target's wheel to hand out."""
    settings = target_table(project.config, target).ci
    for name in settings.release_components:
        require_table("components", name, project.config.components)
    words = [f"--target={target}", *(f"--with={name}" for name in settings.release_components)]
    words += _option_words(settings.release_options)
    return _job(project, target, settings.release_options) | {"arguments": shlex.join(words)}


def _nightly_tests(project: Project) -> list[_Job]:
    """Return a job for each runner on which a target asks to have the patches' tests run."""
    if not project.config.test.command:
        return []
    jobs = []
    for target, table in project.config.targets.items():
        options = table.ci.nightly_options
        arguments = shlex.join([f"--target={target}", *_option_words(options)])
        for runner in table.ci.nightly_runners:
            job = _job(project, target, options)
            jobs.append(job | {"runner": runner, "label": f"{target} on {runner}", "arguments": arguments})
    return jobs


def _nightly_checks(project: Project, patches: list[Metadata] | None) -> list[_Job]:
    """Return the jobs whose reports make the nightly page. There are none if the gate runs all that there is."""
    settings, default = project.config.test, _job(project, _DEFAULT_TARGET)
    jobs = _other_proofs(project, patches) if settings.command else []
    if settings.suite:
        jobs.append(default | {"label": "upstream's suite", "command": "patchq check --suite"})
    if jobs and settings.command:
        jobs.append(default | {"label": "as the gate", "command": "patchq check --prove"})
    return [job | {"number": number} for number, job in enumerate(jobs, 1)]


def _other_proofs(project: Project, patches: list[Metadata] | None) -> list[_Job]:
    """Return a job for each target on which there are proofs that the gate does not run."""
    config = project.config
    components: dict[str, set[str]] = {}
    for patch in patches or read_metadata(read_series(project), config.patches):
        check_needs(patch, config)
        needed = {name for name in patch.needs if name in config.components}
        if needs_the_suite(patch, config):  # which `check --prove` builds by itself
            needed -= set(config.test.suite_components)
        for target in [name for name in patch.needs if name in config.targets] or [_DEFAULT_TARGET]:
            if patch.tests and (needed or target != _DEFAULT_TARGET):
                components.setdefault(target, set()).update(needed)
    jobs = []
    for target, names in sorted(components.items()):
        needing = sorted(names) if target == _DEFAULT_TARGET else [target]
        words = [f"--target={target}", *(f"--with={name}" for name in sorted(names))]
        options = target_table(config, target).ci.nightly_options
        words += [*_option_words(options), *(f"--needing={name}" for name in needing)]
        command = shlex.join(["patchq", "check", "--prove", *words])
        jobs.append(_job(project, target, options) | {"label": target, "command": command})
    return jobs
