"""One target's folders, and how a configured command is run in them."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from patchq.build.environment import Environment
from patchq.config import Project
from patchq.errors import UsageError, suggest
from patchq.files import locked, write_json
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile
from patchq.stack.source import Source, prepare_source


@dataclass(frozen=True)
class Options:
    target: str = "cpu"
    components: tuple[str, ...] = ()
    defines: Mapping[str, str] = field(default_factory=dict)
    jobs: int | None = None
    isolated: bool = True


@dataclass(frozen=True)
class Workspace:
    project: Project
    source: Source
    options: Options
    folder: Path
    environment: Environment
    reporter: Reporter

    @property
    def build_dir(self) -> Path:
        return self.folder / "build"

    @property
    def log(self) -> Path:
        return self.folder / "build.log"

    @property
    def components(self) -> list[str]:
        return sorted(set(self.options.components))

    @property
    def defines(self) -> dict[str, str]:
        config = self.project.config
        configured = dict(config.targets[self.options.target].defines)
        for name in self.components:
            configured |= config.components[name].defines
        words = {k: ("ON" if v else "OFF") if isinstance(v, bool) else str(v) for k, v in configured.items()}
        return {"FETCHCONTENT_FULLY_DISCONNECTED": "ON", **words, **self.options.defines}

    def as_json(self) -> dict[str, Any]:
        """What is being built."""
        return {"target": self.options.target, "components": self.components, **self.source.as_json()}

    def variables(self) -> dict[str, str]:
        """The environment of the build and test commands."""
        defaults = {"CMAKE_BUILD_PARALLEL_LEVEL": str(os.cpu_count() or 1)}
        if ccache := shutil.which("ccache"):
            defaults |= {f"CMAKE_{language}_COMPILER_LAUNCHER": ccache for language in ("C", "CXX", "CUDA")}
            defaults["CCACHE_BASEDIR"] = str(self.project.root)  # so that checkouts share their results
        env = defaults | self.environment.variables()
        if self.options.jobs:
            env["CMAKE_BUILD_PARALLEL_LEVEL"] = str(self.options.jobs)
        return env | {
            "PATCHQ_SOURCE": str(self.source.path),
            "PATCHQ_BUILD": str(self.build_dir),
            "PATCHQ_TARGET": self.options.target,
            "PATCHQ_COMPONENTS": " ".join(self.components),
            "PATCHQ_INFO": str(self.folder / "info.json"),
            "PATCHQ_JUNIT": str(self.folder / "build.xml"),
        }

    def words(self, command: str, **values: str) -> list[str]:
        """Split first and fill in afterwards, in one pass, so that a value stays one word whatever it holds."""
        values |= {"source": str(self.source.path), "build": str(self.build_dir), "target": self.options.target}
        words = []
        for word in shlex.split(command):
            if word == "{defines}":
                words += [f"-D{name}={value}" for name, value in self.defines.items()]
            else:
                words.append(re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), word))
        return words


def require_table(kind: str, name: str, tables: Mapping[str, object], asker: str = "") -> None:
    if name not in tables:
        raise UsageError(f"{asker}patchq.toml has no [{kind}.{name}]", hint=suggest(name, tables))


@contextmanager
def open_workspace(
    project: Project, files: list[PatchFile], options: Options, reporter: Reporter
) -> Iterator[Workspace]:
    """Apply if the series has changed, and hold the target's lock. The apply lock is free, for CMake to call back."""
    require_table("targets", options.target, project.config.targets)
    for name in options.components:
        require_table("components", name, project.config.components)
    folder = project.scratch() / "targets" / options.target
    (folder / "build").mkdir(parents=True, exist_ok=True)
    with locked(folder / "lock", str(folder), reporter):
        source = prepare_source(project, files, reporter)
        environment = Environment(folder, options.isolated, reporter)
        workspace = Workspace(project, source, options, folder, environment, reporter)
        write_json(folder / "info.json", workspace.as_json())
        yield workspace
