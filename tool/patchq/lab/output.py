"""What a run's output shows where there is no report. It can withhold a pass or a proof, and never grants one."""

import re
from collections import Counter
from pathlib import PurePosixPath

ABSENT = "patchq_absent"

_COULD_NOT_START = re.compile(
    "|".join(
        [
            # shells, make and the loader
            r": (command )?not found$|: [Ss]yntax error",
            r"^\S*sh: .*(cannot open \S+\.sh|Can't open|Permission denied)",
            r"No rule to make target|unknown target '|error while loading shared libraries|symbol lookup error",
            # compilers and linkers
            r"\S:\d+:\d+: (fatal )?error\b|\.(java|scala|s):\d+: [Ee]rror|\.cuh?\(\d+\): error|\berror [A-Z]{2}\d{4}",
            r"^error\[E\d+\]|^error: (could not compile|aborting due to)|^\S+\.go:\d+:\d+: |^e: |^CMake Error",
            r"undefined reference to |^Undefined symbols|ld returned \d+ exit|linker command failed",
            r"(?i:compil(ation|er?) (failed|terminated|aborted|error)|failed to (compile|build)|build (failed|stop))",
            # Python and unittest
            r"\b(ModuleNotFound|Import|Syntax|Indentation|Tab)Error\b|No module named |can't open file ",
            r"unittest\.loader\._FailedTest|, in (setUp|setUpClass|setUpModule|_execute_child)$",
            r"cannot open shared object file",
            # pytest and ctest, where they write no report
            r"fixture '.*' not found|ERROR (collecting|at setup of) |^ERROR: (file or directory )?not found: ",
            r"\*\*\*Not Run|^Unable to find (executable|required file): ",
            # Node.js, Perl, Ruby, Java, Go and cargo
            r"Cannot find (module|package) |^Can't locate \S+ in @INC|^syntax error at |\(LoadError\)",
            r"NoClassDefFoundError|ClassNotFoundException|\[setup failed\]|no test target named",
        ]
    )
)
_MISSING_FILE = re.compile(r"no such file|does not exist|can(not|'t) (open|cd|find)|FileNotFound|ENOENT", re.IGNORECASE)
_TEST_MATERIAL = re.compile(r"(?<![a-z])((conf)?test(s|data|ing)?|fixtures?|specs?|golden|expected)(?![a-z])")

_NO_TESTS = re.compile(r"(?i)\bno (matching )?(test|test case|example|spec)s? (were |was )?(found|ran|to run|match)")
# Runners' counts of the tests that they found, and of those that passed. cargo prints one for each program.
_FOUND = (
    r"\b(?:ran|running|executed) (\d+) (?:test|spec)",
    r"\b(\d+) (?:tests?|examples?|runs?)(?:,| ran\b| run\b)",
    r"\btests run: (\d+),",
)
_PASSED = (r"\b(\d+) (?:tests? )?pass(?:ed|ing)\b", r"^\W*pass (\d+)$", r"\btests=(\d+),", r"^1\.\.(\d+)\b")
_ALL_SKIPPED = re.compile(r"^Ran (\d+) tests? in .*\s+OK \(skipped=\1\)", re.MULTILINE)
# What ctest, go and TAP print for each test.
_ONE_SKIPPED = re.compile(r"(?m)\*\*\*(Skipped|Not Run)|^\s*--- SKIP: |^ok \d+.*# *(?i:skip)")
_ONE_PASSED = re.compile(
    r"(?m) Passed +\d+\.\d+ sec|^\s*--- PASS: |^ok +\t(?!.*no tests to run)|^ok \d+(?!.*# *(?i:skip))"
)

# What differs between two runs of one command: addresses, times and temporary names.
_NOISE = re.compile(r"0x[0-9a-f]+|\d+(?:[.:]\d+)+ ?[a-zµ]*|\d+ ?(?:[mnuµ]?s|sec|seconds?)\b|\btmp\.?\w{6,}")
_NUMBER = re.compile(r"\d+")


def is_test_material(path: str) -> bool:
    """Whether a path is named as tests and their fixtures are."""
    return bool(_TEST_MATERIAL.search(path.lower()))


def obstacles_in(output: str) -> list[str]:
    """Return the lines which say that something could not be compiled, loaded or found."""
    lines = [line[:1000] for line in dict.fromkeys(output.splitlines())]
    return [line.strip()[:200] for line in lines if _COULD_NOT_START.search(line) or _lacks_test_material(line)]


def _lacks_test_material(line: str) -> bool:
    """Whether a missing file is a test or its data. Any other may be the very thing that the test looks for."""
    if not _MISSING_FILE.search(line):
        return False
    return is_test_material(re.sub(r"^.*?: (line )?\d+: ", "", line))  # a shell first names the script and its line


def says_none_was_found(output: str) -> bool:
    return (bool(_NO_TESTS.search(output)) or _counts_none(_FOUND, output)) and not _ONE_PASSED.search(output)


def says_none_passed(output: str) -> bool:
    """Whether the output of a run that ended well says that it skipped all its tests."""
    if _counts_none(_PASSED, output) or _ALL_SKIPPED.search(output):
        return True
    return bool(_ONE_SKIPPED.search(output)) and not _ONE_PASSED.search(output)


def _counts_none(patterns: tuple[str, ...], output: str) -> bool:
    """Whether the output has counts of one of these kinds, and all of those are 0."""
    counts = [re.findall(pattern, output, re.IGNORECASE | re.MULTILINE) for pattern in patterns]
    return any(numbers and not any(number.strip("0") for number in numbers) for numbers in counts)


def absent_name(test: str) -> tuple[str, str]:
    """Return a name of the same shape that cannot exist, and the part of `test` that `ABSENT` replaces in it."""
    is_file = "/" in test and "::" not in test
    stem = test.removesuffix(PurePosixPath(test).suffix) if is_file else test
    words = list(re.finditer(r"\w(?:[\w -]*\w)?", stem))
    if not words:
        return ABSENT, test
    last = words[-1]
    return test[: last.start()] + ABSENT + test[last.end() :], last[0]


def plain_lines(output: str) -> list[str]:
    """Return the lines without what differs between two runs, in an order that does not depend on timing."""
    lines = (" ".join(_NOISE.sub("", line).split()) for line in output.splitlines())
    return sorted(filter(None, lines), key=lambda line: (_NUMBER.sub("", line), line))


def has_lines_of(lines: list[str], others: list[str]) -> bool:
    """Whether `lines` has all of `others`, numbers aside."""
    return Counter(_NUMBER.sub("", line) for line in lines) >= Counter(_NUMBER.sub("", line) for line in others)


def differ_as_controls_do(lines: list[str], control: list[str], again: list[str]) -> bool:
    """Whether `lines` differs from a control only in numbers, such as a seed, that differ between two controls too."""
    texts = ["\n".join(run) for run in (lines, control, again)]
    if len({_NUMBER.sub("0", text) for text in texts}) > 1:
        return False
    numbers = zip(*map(_NUMBER.findall, texts), strict=True)
    return all(own == first for own, first, second in numbers if first == second)
