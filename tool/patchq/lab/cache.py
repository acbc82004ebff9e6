"""What earlier runs of tests showed, each under a digest of everything that it depended on."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from patchq.files import digest_of
from patchq.json_state import read_state, write_state
from patchq.lab.memo import patchq_id
from patchq.lab.outcome import Outcome, Verdict

_KEPT_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Run:
    """A patch's tests on one tree."""

    outcomes: list[Outcome]
    log: Path
    seconds: float = 0.0
    cached: bool = False

    @property
    def passed(self) -> bool:
        return all(outcome.verdict is Verdict.PASSED for outcome in self.outcomes)

    @property
    def is_built(self) -> bool:
        return all(outcome.is_built for outcome in self.outcomes)

    @property
    def failures(self) -> list[Outcome]:
        """The outcomes in which a test itself failed, and not the build or the collection."""
        return [outcome for outcome in self.outcomes if outcome.verdict is Verdict.FAILED and outcome.reached_tests]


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
