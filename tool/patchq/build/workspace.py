"""One target's folders, and how a configured command is run in them."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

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
    def defines(self) -> dict[str, str]:
        configured = self.project.config.targets[self.options.target].defines
        words = {k: ("ON" if v else "OFF") if isinstance(v, bool) else str(v) for k, v in configured.items()}
        return {"FETCHCONTENT_FULLY_DISCONNECTED": "ON", **words, **self.options.defines}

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


@contextmanager
def open_workspace(
    project: Project, files: list[PatchFile], options: Options, reporter: Reporter
) -> Iterator[Workspace]:
    """Apply if the series has changed, and hold the target's lock. The apply lock is free, for CMake to call back."""
    if options.target not in project.config.targets:
        hint = suggest(options.target, project.config.targets)
        raise UsageError(f"patchq.toml has no [targets.{options.target}]", hint=hint)
    folder = project.scratch() / "targets" / options.target
    (folder / "build").mkdir(parents=True, exist_ok=True)
    with locked(folder / "lock", str(folder), reporter):
        source = prepare_source(project, files, reporter)
        write_json(folder / "info.json", source.as_json() | {"target": options.target})
        yield Workspace(project, source, options, folder, Environment(folder, options.isolated, reporter), reporter)
