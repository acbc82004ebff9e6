"""What earlier runs of tests showed, each under a digest of everything that it depended on."""

import os
import re
import sys
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from patchq.build.identity import compiler_id, program_id
from patchq.files import digest_of
from patchq.git import user_environment
from patchq.json_state import read_state, write_state
from patchq.lab.memo import patchq_id
from patchq.lab.outcome import Outcome, Verdict

_KEPT_SECONDS = 30 * 24 * 3600
# The variables that change with each shell, terminal or job. Tests get a TMPDIR of their own.
_VOLATILE = re.compile(
    r"_|PWD|OLDPWD|SHLVL|TMPDIR|COLUMNS|LINES|WINDOWID|STY|HOSTNAME|PYTEST_(CURRENT_TEST|XDIST_\w+)"
    r"|TERM(_\w+)?|TMUX(_PANE)?|SSH_\w+|XDG_SESSION_\w+|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID"
    r"|(GITHUB|RUNNER|ACTIONS|GITLAB|BUILDKITE|CIRCLE)_\w+|CI_(JOB|PIPELINE|COMMIT|RUNNER|MERGE_REQUEST)_\w+"
    r"|BUILD_(ID|NUMBER|TAG|URL)"
)
# Each of these is often a wrapper, which stays the same when the compiler behind it changes.
_COMPILERS = ("cc", "c++", "gcc", "g++", "clang", "clang++", "nvcc", "rustc")


@dataclass(frozen=True)
class Run:
    """A subject's tests on one tree. There is one outcome for each, or one for all if the tree does not build."""

    outcomes: list[Outcome]
    log: Path
    seconds: float = 0.0
    cached: bool = False

    @property
    def passed(self) -> bool:
        return all(outcome.verdict is Verdict.PASSED for outcome in self.outcomes)


def machine_id(variables: Collection[str], *, isolated: bool) -> str:
    """Return a digest of the environment and of the programs on PATH. These `variables` count even if volatile."""
    env = {
        name: text for name, text in user_environment().items() if name in variables or not _VOLATILE.fullmatch(name)
    }
    programs: dict[str, str] = {}
    packages = []
    for folder in dict.fromkeys(Path(folder).resolve() for folder in os.get_exec_path()):
        for program in folder.glob("*") if os.access(folder, os.R_OK | os.X_OK) else ():
            if program.name not in programs and (identity := program_id(program)):
                programs[program.name] = identity
        if (folder.parent / "pyvenv.cfg").exists():  # whose scripts are the same for each version of a package
            packages += [path.name for path in folder.parent.glob("lib/*/site-packages/*.dist-info")]
    if not isolated:
        packages += [path.name for folder in sys.path for path in Path(folder).glob("*.dist-info")]
    with ThreadPoolExecutor() as pool:
        compilers = list(pool.map(compiler_id, _COMPILERS))
    return digest_of(env, programs, compilers, sorted(packages))


@dataclass(frozen=True)
class _StoredRun:
    outcomes: list[Outcome]
    seconds: float
    ignored_files: str


class Cache:
    """The runs that are kept on disk. `ignored_files` is a digest of the files that git ignores.

    Tests may write those, so it is no part of a key. A run is good while they stay as its command left them.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(exist_ok=True)

    def log(self, *inputs: object) -> Path:
        """Return where the run with these inputs has its log, which also names its entry."""
        return self._folder / f"{digest_of(patchq_id(), inputs)[:32]}.log"

    def read(self, log: Path, ignored_files: str) -> Run | None:
        entry = read_state(log.with_suffix(".json"), _StoredRun)
        if entry is None or entry.ignored_files != ignored_files or not log.exists():
            return None
        for file in (log, log.with_suffix(".json")):
            file.touch()
        return Run(entry.outcomes, log, entry.seconds, cached=True)

    def forget(self, log: Path) -> None:
        log.with_suffix(".json").unlink(missing_ok=True)

    def write(self, run: Run, ignored_files: str) -> None:
        write_state(run.log.with_suffix(".json"), _StoredRun(run.outcomes, run.seconds, ignored_files))

    def prune(self) -> None:
        for file in self._folder.glob("?" * 32 + ".*"):
            with suppress(FileNotFoundError):  # another target's proofs may be running
                if file.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    file.unlink()
