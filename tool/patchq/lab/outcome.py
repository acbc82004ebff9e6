"""What one run of the test command showed: its JUnit file if it wrote one, and its exit status."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

from junitparser import Error, Failure, JUnitXml, JUnitXmlError, TestCase

from patchq import posix
from patchq.process import describe_status

_SIGNS = re.compile(
    "|".join(
        [
            # shells, make and the loader
            r": (command )?not found$",
            r"^\S*sh: .*(cannot open \S+\.sh|Can't open|Permission denied)",
            r"No rule to make target|unknown target '|error while loading shared libraries|symbol lookup error",
            # Python and unittest
            r"\b(ModuleNotFoundError|ImportError): |No module named |can't open file |, in _execute_child$",
            r"unittest\.loader\._FailedTest|, in (setUp|setUpClass|setUpModule)$|cannot open shared object file",
            # pytest, where it writes no JUnit
            r"fixture '.*' not found|ERROR (collecting|at setup of) |^ERROR: (file or directory )?not found: ",
            # ctest
            r"\*\*\*Not Run|^Unable to find (executable|required file): ",
            # a test that is compiled as it is run
            r"fatal error: .*(No such file or directory|file not found)|undefined reference to |^Undefined symbols",
            # Node.js, Perl, Ruby, Java, Go and cargo
            r"Cannot find (module|package) |^Can't locate \S+ in @INC|\(LoadError\)",
            r"NoClassDefFoundError|ClassNotFoundException|\[(build|setup) failed\]|no test target named",
        ]
    )
)
_MISSING_FILE = re.compile(r"no such file|does not exist|can(not|'t) (open|cd|find)|FileNotFound|ENOENT", re.IGNORECASE)
_TEST_MATERIAL = re.compile(r"(?<![a-z])((conf)?test(s|data|ing)?|fixtures?|specs?|golden|expected)(?![a-z])")


def is_test_material(path: str) -> bool:
    """Whether a path is named as tests and their fixtures are."""
    return bool(_TEST_MATERIAL.search(path.lower()))


@dataclass(frozen=True)
class StartCheck:
    folders: Iterable[str] = ()  # the run's own, innermost first, whose names say nothing of a missing file
    usual: Collection[str] = ()  # lines that the same test prints when it passes

    def sign_in(self, output: str) -> str:
        """Return the first line which shows that the test could not start, or "" if there is none."""
        for line in output.splitlines():
            if line not in self.usual and (_SIGNS.search(line) or self._lacks_test_material(line)):
                return self._shortened(line).strip()[:200]
        return ""

    def _lacks_test_material(self, line: str) -> bool:
        """Whether a missing file is a test or its data. Any other may be the very thing that the test looks for."""
        if not _MISSING_FILE.search(line):
            return False
        # A shell begins its complaint with the script's name and line.
        complaint = re.sub(r"^.*?: (line )?\d+: ", "", self._shortened(line))
        return is_test_material(complaint)

    def _shortened(self, line: str) -> str:
        for path in self.folders:
            line = line.replace(f"{path}/", "")
        return line


# What pytest, ctest, unittest and go say when they end before any test, and so perhaps without a JUnit file.
_NOTHING_COLLECTED = re.compile(
    r"^(ImportError while loading conftest|No tests were found!!!|Unable to find executable: |Ran 0 tests in "
    r"|=* ?no tests ran in |testing: warning: no tests to run)",
    re.MULTILINE,
)
# What a shell exits with when a program is missing, or cannot be run.
_CANNOT_EXECUTE = (126, 127)
# How xdist and ctest say that a case was not ended by an assertion. ctest's JUnit does not tell.
_CRASH = r"worker '\w+' crashed while running|\*\*\*Exception"
_ENDINGS = {_CRASH: "a crash", r"\*\*\*Timeout": "a time-out"}


class Verdict(StrEnum):
    """The result of a patch's tests. The worst comes first, and counts where its runs differ."""

    FAILED = "failed"
    NOT_RUN = "not run"
    PASSED = "passed"
    WAIVED = "waived"


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    reason: str = ""
    reached_tests: bool = True  # false for a failure that came before any test could show anything
    is_built: bool = True
    failed: list[str] = field(default_factory=list)  # the cases, where JUnit names them
    passed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    unstarted: list[str] = field(default_factory=list)  # which failed before they could show anything


def unreached(reason: str) -> Outcome:
    return Outcome(Verdict.FAILED, reason, reached_tests=False)


def combine(outcomes: list[Outcome]) -> Outcome:
    """Return the worst outcome of a patch's runs, with the reasons of all that have it."""
    verdict = next(verdict for verdict in Verdict if any(outcome.verdict is verdict for outcome in outcomes))
    return Outcome(verdict, "; ".join(o.reason for o in outcomes if o.verdict is verdict and o.reason))


def judge(status: int, junit: Path, output: str, start: StartCheck) -> Outcome:
    if not junit.exists():
        if _NOTHING_COLLECTED.search(output):
            return unreached("no test was collected")
        return _judge_status(status, output, start) if status else Outcome(Verdict.PASSED)
    try:
        cases = [case for suite in JUnitXml.fromfile(str(junit)) for case in suite]
    except (JUnitXmlError, SyntaxError) as error:  # the XML parsers' errors derive from SyntaxError
        return Outcome(Verdict.FAILED, f"{_describe(status)}, and its JUnit file cannot be read: {error}", status < 0)

    faulty = [case for case in cases if any(isinstance(result, Failure | Error) for result in case.result)]
    skipped = [case for case in cases if case.is_skipped]
    obstacles = [_obstacle(case, start) for case in faulty]
    failed = [case for case, obstacle in zip(faulty, obstacles, strict=True) if not obstacle]
    unstarted = _names([case for case, obstacle in zip(faulty, obstacles, strict=True) if obstacle])
    passed = [case for case in cases if not case.result]
    if failed:
        how = "".join(f", with {ending}" for pattern, ending in _ENDINGS.items() if re.search(pattern, output))
        reason = f"{len(faulty)} of {len(cases)} failed, first {failed[0].name}{how}"
        return Outcome(Verdict.FAILED, reason, failed=_names(failed), passed=_names(passed), unstarted=unstarted)
    if faulty:
        return replace(unreached(f"{faulty[0].name} {obstacles[0]}"), passed=_names(passed), unstarted=unstarted)
    if not cases:
        return unreached("no test was collected")
    if len(skipped) == len(cases):
        # pytest exits with 5 when whole modules skip themselves.
        if status in (0, 5):
            return Outcome(Verdict.NOT_RUN, f"skipped: {_message(skipped[0]) or 'no reason given'}")
        return unreached(f"{_describe(status)}, and no test ran: {_message(skipped[0]) or 'no reason given'}")
    if status:  # ctest lists a test whose program is missing as skipped, and exits with an error
        return _judge_status(status, output, start)
    reason = f"{len(passed)} passed, {len(skipped)} skipped" if skipped else f"{len(passed)} passed"
    return Outcome(Verdict.PASSED, reason, passed=_names(passed), skipped=_names(skipped))


def _judge_status(status: int, output: str, start: StartCheck) -> Outcome:
    """Judge a failure that no JUnit case accounts for."""
    if sign := start.sign_in(output):
        return unreached(f"the test could not start: {sign}")
    if status in _CANNOT_EXECUTE or _NOTHING_COLLECTED.search(output):
        return unreached(f"the test could not start: {_describe(status)}")
    return Outcome(Verdict.FAILED, _describe(status))


def _obstacle(case: TestCase, start: StartCheck) -> str:
    """Say what kept a case that did not pass from running, or return "" if it ran."""
    message = _message(case)
    if message == "collection failure":
        return "cannot be collected"
    if re.search(_CRASH, message):  # xdist files a crash under setup, wherever it came
        return ""
    # pytest quotes the test's source, indented, above what went wrong.
    said = [line for line in (case.result[0].text or "").splitlines() if not line.startswith(("    ", ">   "))]
    sign = start.sign_in("\n".join([message, *said, case.system_out or "", case.system_err or ""]))
    if sign or message.startswith("failed on setup"):
        return f"could not start: {sign or message.partition(chr(10))[0][:200]}"
    return ""


def _describe(status: int) -> str:
    """Describe an exit status. A shell passes on its command's death as 128 plus the signal."""
    crashed = status - 128 in posix.CRASH_SIGNALS
    return describe_status(status) + (f", which from a shell means {describe_status(128 - status)}" if crashed else "")


def _message(case: TestCase) -> str:
    return case.result[0].message or ""


def _names(cases: list[TestCase]) -> list[str]:
    return [f"{case.classname}::{case.name}" for case in cases]
