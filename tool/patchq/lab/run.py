"""Run tests on a tree that is built. Each `Test:` value has a process of its own, so a crash takes down no other."""

import os
import shlex
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree.ElementTree import ParseError

from patchq.build.pipeline import build, build_quickly
from patchq.build.workspace import Workspace
from patchq.config import Project
from patchq.config.gate import DEFAULT_TIMEOUT
from patchq.errors import MachineError
from patchq.lab.junit import read_cases
from patchq.lab.outcome import FAILURES, Cause, Evidence, Outcome, judge_report, judge_status
from patchq.lab.output import ABSENT, absent_name, differ_as_controls_do, has_lines_of, plain_lines
from patchq.printable import without_colour
from patchq.process import describe_status, run_logged
from patchq.series.metadata import OF_SUITE, Metadata, is_surely_a_file, named_path
from patchq.treepath import show

_SANITIZER_OPTIONS = ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS")


@dataclass(frozen=True)
class Subject:
    """What is run on a tree: a patch's tests, or upstream's suite."""

    owner: str
    command: str
    tests: tuple[str, ...] = ("",)  # the values of `{tests}`, each run by itself
    prepare: str = ""
    suite_test: str = ""  # the command for those of the values that name a test of the suite

    @classmethod
    def of_tests(cls, project: Project, owner: str, tests: tuple[str, ...]) -> "Subject":
        settings = project.config.test
        names_the_suite = any(test.startswith(OF_SUITE) for test in tests)
        return cls(owner, settings.command, tests, settings.prepare, settings.suite_test if names_the_suite else "")

    @classmethod
    def of_patch(cls, project: Project, patch: Metadata) -> "Subject":
        return cls.of_tests(project, patch.file, patch.tests)

    @classmethod
    def of_suite(cls, project: Project) -> "Subject":
        settings = project.config.test
        prepare = "" if "{tests}" in settings.prepare else settings.prepare
        return cls("upstream's suite", settings.suite, prepare=prepare)

    @classmethod
    def of_build(cls) -> "Subject":
        """Return the subject that has no command, and so passes on any tree that builds."""
        return cls("the build", "")

    @property
    def key(self) -> tuple[str, ...]:
        """All that decides what it does. Two patches that name the same tests share their runs."""
        return self.command, self.prepare, self.suite_test, *self.tests


def build_and_install(workspace: Workspace, *, quick: bool, suspects: Iterable[bytes] = ()) -> None:
    """Make the environment ready for tests: with the wheel to hand out, or if `quick` with no more than they need."""
    requires = workspace.project.config.test.requires
    if quick and workspace.project.config.build.project:
        build_quickly(workspace, suspects)
    elif wheel := build(workspace).wheel:
        workspace.environment.install_wheel(wheel, requires)
    else:
        workspace.environment.require(requires)


@dataclass(frozen=True)
class Conditions:
    limit: int = 0  # in seconds, or 0 for the full time
    max_failures: int = 0  # after which pytest stops
    is_control: bool = False  # then even a silent pass is set beside a name that cannot exist


@dataclass(frozen=True)
class _Call:
    """One start of a command."""

    command: str
    test: str
    log: Path
    limit: int
    max_failures: int = 0


@dataclass(frozen=True)
class _Ending:
    status: int | None  # None if it ran out of time
    output: str  # without the paths of the run's own folders


class Tester:
    """Runs tests on one build of one tree, and remembers what the command does there for a name that cannot exist."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._controls: dict[tuple[str, str, int], _Ending] = {}

    def test(self, subject: Subject, test: str, log: Path, conditions: Conditions) -> Outcome:
        """Run one of the subject's values, and append its output to `log`."""
        project, source = self._workspace.project, self._workspace.source.path
        if subject.suite_test and test.startswith(OF_SUITE):
            subject = replace(Subject.of_suite(project), command=subject.suite_test)
            test = test.removeprefix(OF_SUITE)
        if not subject.command:
            return Outcome(Cause.PASSED)
        if test.startswith("-"):
            return Outcome(Cause.NOT_FOUND, f"the test `{test}` would be read as an option")
        path = named_path(test, subject.command)
        if path and not os.path.exists(project.root / path):  # noqa: PTH110 - Path's raises for a long name
            is_in_tree = os.path.exists(source / path)  # noqa: PTH110
            if not is_in_tree and is_surely_a_file(path):
                return Outcome(Cause.NOT_FOUND, f"the test file {path} does not exist")
            if is_in_tree and not _finds_tests_in_tree(project.root, subject.command):
                test = f"{source}/{test}"

        timeout = project.config.test.timeout or DEFAULT_TIMEOUT
        call = _Call(subject.command, test, log, conditions.limit or timeout, conditions.max_failures)
        with tempfile.TemporaryDirectory(prefix="pq", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            if subject.prepare:
                status = self._execute(_Call(subject.prepare, test, log, timeout), folder).status
                if status != 0:
                    how = "it timed out" if status is None else describe_status(status)
                    return Outcome(Cause.NOT_PREPARED, f"`test.prepare` fails: {how}")
            ending = self._execute(call, folder)
            outcome = self._judge(call, ending, folder)
            says_something = ending.output.strip() or ending.status is None or conditions.is_control
            if outcome.evidence is Evidence.STATUS and "{tests}" in subject.command and says_something:
                return self._with_control(call, ending, outcome, folder)
        return outcome

    def _execute(self, call: _Call, folder: Path) -> _Ending:
        """Run the command. `folder` is for its temporary files and its reports."""
        workspace = self._workspace
        for name in ("reports", "tmp"):
            (folder / name).mkdir(exist_ok=True)
        for stale in [folder / "junit.xml", folder / "unfinished", *(folder / "reports").iterdir()]:
            stale.unlink(missing_ok=True)  # as of a `prepare` that only collects
        env = _asking_for_reports(workspace.test_variables(), folder, call.max_failures)
        command = shlex.join(word for word in shlex.split(call.command) if call.test or word != "{tests}")
        words = workspace.words(command, tests=call.test, junit=env["PATCHQ_JUNIT"])
        lines: list[str] = []

        def follow(line: str) -> None:
            lines.append(line)
            workspace.reporter.output(line)

        root = workspace.project.root
        status = run_logged(words, cwd=root, env=env, log=call.log, on_line=follow, timeout=call.limit)
        output = show(without_colour("\n".join(lines).encode()))
        for path in (workspace.source.path, workspace.build_dir, root, folder / "tmp", folder):
            output = output.replace(f"{path}/", "")
        return _Ending(status, output)

    def _judge(self, call: _Call, ending: _Ending, folder: Path) -> Outcome:
        if ending.status is None:
            return Outcome(Cause.TIMED_OUT, f"timed out after {call.limit} s", Evidence.STATUS)
        files = [folder / "junit.xml"]
        evidence = Evidence.REPORT
        if not files[0].exists():
            if (folder / "unfinished").exists():
                return Outcome(Cause.CRASHED, f"{describe_status(ending.status)}, in the middle of a test", evidence)
            files = sorted((folder / "reports").iterdir())  # each is named after its program
            programs = {"pytest", *(Path(word).stem for word in shlex.split(call.command))}
            if any(file.stem not in programs for file in files):
                evidence = Evidence.PARTIAL
        if not files:
            return judge_status(ending.status, ending.output)
        try:
            cases = read_cases(files, self._own_folders())
        except ParseError as error:
            cause = Cause.CRASHED if ending.status < 0 else Cause.NOT_STARTED
            return Outcome(cause, f"{describe_status(ending.status)}, and its report cannot be read: {error}", evidence)
        return judge_report(ending.status, cases, ending.output, evidence)

    def _own_folders(self) -> list[str]:
        """Return the paths that a runner may put into a case's name."""
        root = self._workspace.project.root
        folders = (self._workspace.source.path, self._workspace.build_dir)
        return [*map(str, folders), *(os.path.relpath(folder, root) for folder in folders), str(root)]

    def _with_control(self, call: _Call, ending: _Ending, outcome: Outcome, folder: Path) -> Outcome:
        """Set a run that has no report beside one with a name that cannot exist."""
        is_silent = not ending.output.strip()
        absent, word = absent_name(call.test)
        if outcome.cause is Cause.TIMED_OUT or (outcome.cause in FAILURES and not is_silent):
            return replace(outcome, is_like_absent=self._is_like(call, ending, absent, word, folder))
        if outcome.cause not in (Cause.PASSED, Cause.SKIPPED):
            return outcome
        if not self._is_like(call, ending, absent, word, folder):
            return replace(outcome, selects=True)
        if is_silent:
            return outcome
        # Either the runner has found nothing, or the command ignores the name, and then does the same with none.
        if outcome.cause is Cause.PASSED and ABSENT not in self._control(call, absent, folder).output:
            unnamed = replace(call, test="")
            if self._is_like(unnamed, self._control(call, "", folder), absent, word, folder):
                return outcome
        reason = "no test was found, as the command does the same for a name that cannot exist"
        return replace(outcome, cause=Cause.NOT_FOUND, reason=reason)

    def _is_like(self, call: _Call, ending: _Ending, absent: str, word: str, folder: Path) -> bool:
        """Whether a call ended and printed as it does for the name `absent`, but for the one word that differs."""

        def lines_of(run: _Ending) -> list[str]:
            return plain_lines(run.output.replace(ABSENT, word))

        control = self._control(call, absent, folder)
        if ending.status != control.status:
            return False
        lines = lines_of(ending)
        expected = lines_of(control)
        if ending.status is None or lines == expected:
            return True
        if not expected or not has_lines_of(lines, expected):
            return False
        if len(lines) > len(expected):  # the first run may have compiled what the control then found ready
            lines = lines_of(self._control(call, call.test, folder, repeat=1))
        if lines == expected or not has_lines_of(expected, lines):
            return lines == expected
        return differ_as_controls_do(lines, expected, lines_of(self._control(call, absent, folder, repeat=1)))

    def _control(self, call: _Call, name: str, folder: Path, repeat: int = 0) -> _Ending:
        """Run the command with another name, unless that has been done on this build."""
        key = call.command, name, repeat
        if key not in self._controls:
            try:
                self._controls[key] = self._execute(replace(call, test=name, log=folder / "control.log"), folder)
            except MachineError as error:  # the name is the program's
                self._controls[key] = _Ending(127, error.message)
        return self._controls[key]


def _asking_for_reports(env: dict[str, str], folder: Path, max_failures: int) -> dict[str, str]:
    """Return the environment in which pytest and GoogleTest write a report, even if the command asks for none."""
    options = [f"--junitxml={folder / 'reports/pytest.xml'}", f"--maxfail={max_failures}"]  # 0 undoes an ini's `-x`
    # A sanitizer may find a leak after the report is written, and that must show as a crash.
    aborting = {name: f"abort_on_error=1:{env.get(name, '')}" for name in _SANITIZER_OPTIONS}
    return {
        **env,
        **aborting,
        "TMPDIR": str(folder / "tmp"),
        "PATCHQ_JUNIT": str(folder / "junit.xml"),
        "PYTEST_ADDOPTS": f"{env.get('PYTEST_ADDOPTS', '')} {shlex.join(options)}",
        "GTEST_OUTPUT": f"xml:{folder / 'reports'}/",
        "TEST_PREMATURE_EXIT_FILE": str(folder / "unfinished"),  # GoogleTest removes it when it ends in order
    }


def _finds_tests_in_tree(root: Path, command: str) -> bool:
    """Whether the test command does more with a test's path than open it: it names the tree, or runs a script."""
    words = shlex.split(command)
    has_script = any(os.path.isfile(root / word) for word in words if not Path(word).is_absolute())  # noqa: PTH113
    return has_script or "{tests}" not in words or "{source}" in command or "PATCHQ_SOURCE" in command
