"""One target's folders, and how a configured command is run in them."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from patchq import posix
from patchq.build import flags
from patchq.build.environment import Environment
from patchq.build.options import Options
from patchq.build.toolchain.probe import fill
from patchq.build.toolchain.tools import Toolchain, discover
from patchq.config import Config, Project
from patchq.config.presets import backend_defines
from patchq.errors import UsageError
from patchq.files import locked
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile
from patchq.stack.deliver.source import PatchedSource, prepare_source


@dataclass(frozen=True)
class Workspace:
    project: Project
    source: PatchedSource
    options: Options
    toolchain: Toolchain
    folder: Path
    environment: Environment
    reporter: Reporter
    cache_salt: str = ""  # see `flags.without_cache_shortcuts`

    @property
    def is_for_proofs(self) -> bool:
        return self.options.area != "targets"

    @property
    def build_dir(self) -> Path:
        return self.folder / "build"

    @property
    def log(self) -> Path:
        return self.folder / "build.log"

    @property
    def dist(self) -> Path:
        return self.area_root / "dist"

    @property
    def area_root(self) -> Path:
        return _area_root(self.project, self.options)

    @property
    def lock(self) -> Path:
        return self.folder / "lock"

    @property
    def components(self) -> list[str]:
        return sorted(set(self.options.components))

    @property
    def build_type(self) -> str:
        """CMake's build type, or "" for the project's own. A sanitizer's report needs line numbers."""
        return "Debug" if self.options.debug else "RelWithDebInfo" if self.options.sanitizers else ""

    def project_folder(self) -> Path:
        """Return the folder of `build.project`, or raise if there is no project in it."""
        folder = self.project.build_project
        if not folder or not (folder / "pyproject.toml").is_file():
            raise UsageError(f"there is no pyproject.toml in {folder}", hint="Correct `build.project` in patchq.toml.")
        return folder

    def defines(self, *, filled: bool = True) -> dict[str, str]:
        configured = self.toolchain.defines(filled=filled)
        for name in self.components:
            configured |= self.project.config.components[name].defines
        if self.build_type:
            configured["CMAKE_BUILD_TYPE"] = self.build_type
        words = {k: ("ON" if v else "OFF") if isinstance(v, bool) else str(v) for k, v in configured.items()}
        return {**words, **self.options.defines}

    def as_json(self) -> dict[str, Any]:
        """Describe what is being built."""
        return {"target": self.options.target, "components": self.components, **self.source.as_json()}

    def variables(self) -> dict[str, str]:
        """Return the environment of the build command. A target unsets a variable by giving it an empty value."""
        env = self.environment.variables()
        cache = flags.cache_variables(env, self.area_root)
        env = {"CMAKE_BUILD_PARALLEL_LEVEL": str(posix.usable_cores())} | cache | env | self.toolchain.env
        env = {name: value for name, value in env.items() if self.toolchain.env.get(name) != ""}
        if self.is_for_proofs:
            env = flags.without_cache_shortcuts(env, self.folder / "salt" / self.cache_salt)
        env |= flags.sanitizer_flags(env, self.options.sanitizers)
        if self.options.coverage:
            env |= flags.coverage_flags(env, self.defines())
            env.pop("CCACHE_BASEDIR", None)  # with which ccache would hand the compiler relative paths
            env["GCOV_PREFIX"] = str(self.folder / "counts-of-the-build")  # so that only tests' counts are read
        if self.options.jobs:
            env["CMAKE_BUILD_PARALLEL_LEVEL"] = str(self.options.jobs)
        return env | {
            "PATCHQ_SOURCE": str(self.source.path),
            "PATCHQ_COMMIT": self.project.config.upstream.commit,
            "PATCHQ_REV": self.project.config.upstream.rev,
            "PATCHQ_BUILD": str(self.build_dir),
            "PATCHQ_TARGET": self.options.target,
            "PATCHQ_COMPONENTS": " ".join(self.components),
            "PATCHQ_INFO": str(self.folder / "info.json"),
            "PATCHQ_JUNIT": str(self.folder / "build.xml"),
        }

    def test_variables(self) -> dict[str, str]:
        """Return the test command's environment. For a wheel, that preloads any sanitizer's runtime."""
        env = self.variables() | self.toolchain.test_env
        makes_wheel = self.project.config.build.project
        if self.options.coverage:
            del env["GCOV_PREFIX"]
        return env | (flags.sanitizer_runtime(env, self.options.sanitizers) if makes_wheel else {})

    def words(self, command: str, **values: str) -> list[str]:
        """Split first and fill in afterwards, in one pass, so that a value stays one word whatever it holds."""
        own = {"source": str(self.source.path), "build": str(self.build_dir), "target": self.options.target}
        known: Mapping[str, str] = self.toolchain.placeholders | values | own
        words = []
        for word in shlex.split(command):
            if word == "{defines}":
                words += [f"-D{name}={value}" for name, value in self.defines().items()]
            else:
                words.append(fill(word, known))
        return words


def _area_root(project: Project, options: Options) -> Path:
    """Return the folder that stands for the project's root, so that a compiler cache sees the same relative paths."""
    return project.root if options.area == "targets" else project.root / ".patchq" / options.area / options.target


def area_source(project: Project, options: Options) -> Path:
    """Return where the source of a build in another area belongs."""
    inside = project.worktree.is_relative_to(project.root)
    return _area_root(project, options) / (project.worktree.relative_to(project.root) if inside else "source")


def _is_off(value: str) -> bool:
    return value.upper() in ("", "0", "OFF", "NO", "FALSE", "N")  # as CMake reads it


def _refuse_what_has_no_effect(config: Config, options: Options, toolchain: Toolchain) -> None:
    for name in options.components:
        defines = config.components[name].defines
        off = [key for key, value in defines.items() if value is True and _is_off(options.defines.get(key, "ON"))]
        if off and len(off) == len(defines):
            raise UsageError(f"--with {name} would have no effect, as -D turns off {', '.join(off)}")
    command = config.build.command
    if config.build.project or "{defines}" in command:
        return
    hint = "Put `{defines}` into `build.command` in patchq.toml."
    for flag, given in {"-D": options.defines, "--debug": options.debug, "--option": options.values}.items():
        if given:
            raise UsageError(f"{flag} would have no effect", hint=hint)
    # Whoever writes a target knows how its command learns of it. A preset's target has only its defines to go by.
    dropped = sorted(backend_defines(config.preset) & toolchain.table.defines.keys())
    if dropped and "{target}" not in command:
        raise UsageError(
            f"--target {options.target} would have no effect, as the build would not get {dropped[0]}",
            hint=f"{hint} If the command chooses the backend by itself, give it `{{target}}`.",
        )


def plan_workspace(project: Project, files: list[PatchFile], options: Options, reporter: Reporter) -> Workspace:
    """Return the workspace without its tree. Nothing is written, and tools may be missing."""
    toolchain = discover(project, options)
    _refuse_what_has_no_effect(project.config, options, toolchain)
    folder = _area_root(project, options) / ".patchq" / "targets" / options.target
    source = PatchedSource(project.worktree, project.config.upstream, "", False, files)
    environment = Environment(folder, options.isolated, reporter)
    return Workspace(project, source, options, toolchain, folder, environment, reporter)


@contextmanager
def open_workspace(
    project: Project, files: list[PatchFile], options: Options, reporter: Reporter, source: PatchedSource | None = None
) -> Iterator[Workspace]:
    """Hold the target's lock and, given no source, apply if need be. The apply lock is free, for CMake to call back."""
    planned = plan_workspace(project, files, options, reporter)
    planned.toolchain.require()
    project.scratch()
    planned.build_dir.mkdir(parents=True, exist_ok=True)
    with locked(planned.lock, str(planned.folder), reporter):
        yield replace(planned, source=source or prepare_source(project, files, reporter))
