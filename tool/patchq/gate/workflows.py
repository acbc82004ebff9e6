"""GitHub workflows for a project: the gate, the wheels, and the nightly work."""

import hashlib
import json
import os
import re
import shlex
from pathlib import Path, PurePosixPath

from patchq.build.target import target_table
from patchq.config import Project
from patchq.errors import WouldLoseWorkError
from patchq.gate.enclosing import top_folder
from patchq.gate.needs import check_needs
from patchq.gate.templating import render
from patchq.series.folder import read_folder
from patchq.series.metadata import read_metadata

_DEFAULT_TARGET = "cpu"


def write_workflows(project: Project) -> list[Path]:
    """Writes all or none. One that was edited since it was written is never replaced."""
    workflows = render_workflows(project)
    for file in filter(Path.exists, workflows):
        header, _, body = file.read_text(encoding="utf-8-sig", errors="replace").partition("\n")
        if header != _header(body):
            raise WouldLoseWorkError(
                f"{file} has been edited, or is not patchq's",
                hint="Move it away, run `patchq init --ci github` again, and carry your changes over.",
            )
    for file, text in workflows.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    return list(workflows)


def render_workflows(project: Project) -> dict[Path, str]:
    config, top = project.config, top_folder(project.root)
    folder = PurePosixPath(os.path.relpath(project.root, top))
    # Several projects may share a repository.
    prefix = re.sub(r"[^A-Za-z0-9]+", "-", "-".join(["patchq", *folder.parts])).rstrip("-")
    proofs = _other_proofs(project) if config.test.command else []
    wanted = {"gate": True, "wheels": config.build.project, "nightly": proofs or config.upstream.git}
    values = {
        "config": config,
        "folder": folder,
        "prefix": prefix,
        "targets": {name: _job(project, name) for name in config.targets},
        "proofs": proofs,
    }
    bodies = {name: render(f"{name}.yml", {"yaml": _yaml}, **values) for name in wanted if wanted[name]}
    return {top / f".github/workflows/{prefix}-{name}.yml": f"{_header(body)}\n{body}" for name, body in bodies.items()}


def _header(body: str) -> str:
    digest = hashlib.sha256(body.encode()).hexdigest()[:12]
    return f"# Written by `patchq init --ci github`, which writes it again unless it is edited. Digest: {digest}"


def _yaml(value: object) -> str:
    """JSON is YAML. GitHub would evaluate `${{` in any string, so that is given as an expression's result."""
    text = json.dumps(str(value) if isinstance(value, PurePosixPath) else value, ensure_ascii=False)
    text = re.sub("[\x7f-\x9f\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", text)
    return text.replace("${{", "${{ '${{' }}")


def _job(project: Project, target: str) -> dict[str, str]:
    table = target_table(project.config, target)
    return {"target": target, "runner": table.runner, "setup": table.setup}


def _other_proofs(project: Project) -> list[dict[str, str]]:
    """A job for each target on which there are proofs that the gate does not run."""
    config = project.config
    components: dict[str, set[str]] = {}
    for patch in read_metadata(read_folder(project.patches), config.patches):
        check_needs(patch, config)
        needed = {name for name in patch.needs if name in config.components}
        for target in [name for name in patch.needs if name in config.targets] or [_DEFAULT_TARGET]:
            if patch.tests and (needed or target != _DEFAULT_TARGET):
                components.setdefault(target, set()).update(needed)
    jobs = []
    for target, names in sorted(components.items()):
        needing = sorted(names) if target == _DEFAULT_TARGET else [target]
        words = [f"--target={target}", *(f"--with={name}" for name in sorted(names))]
        words += [f"--needing={name}" for name in needing]
        jobs.append(_job(project, target) | {"command": shlex.join(["patchq", "check", "--prove", *words])})
    return jobs
