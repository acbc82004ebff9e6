"""Tell from a failed test's output that it never ran: its file, module, program or fixture was missing.

Runners have no common way to say so, and most exit as they do for a failed assertion. A sign that is read where none
was meant makes a verdict `broken`, never `proven`.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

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
