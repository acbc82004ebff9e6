"""Read a test runner's JUnit report. A case has passed only if the report says so in a way that patchq knows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from xml.etree import ElementTree

# The values of `status` and `result`, as ctest, GoogleTest, doctest, Ginkgo and others write them.
_RAN = {"", "run", "completed", "pass", "passed", "success", "ok"}
_FAILED = {"fail", "failed", "failure", "error", "panicked", "timedout"}
_SAY_NOTHING = {"system-out", "system-err", "properties"}
# pytest has no element of its own for a test that it could not collect or set up. xdist files a crash there too.
_PYTEST_DID_NOT_START = re.compile(r"collection failure$|failed on setup with (?!.worker '\w+' crashed while)")
_SEPARATOR = "\t"


class CaseStatus(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNSTARTED = "unstarted"  # an error came before the test's own code
    SKIPPED = "skipped"  # or disabled, or with a status that patchq does not know


@dataclass(frozen=True)
class Case:
    id: str  # its suites, its class and its name
    status: CaseStatus
    message: str


def read_cases(files: Iterable[Path], folders: Sequence[str] = ()) -> list[Case]:
    """Return the cases of these reports. `folders` are cut from their names, as they differ from one run to the next.

    Raises ElementTree.ParseError for a file that is not XML.
    """
    cases = []
    seen = Counter[str]()
    for file in files:
        for case in _cases_below(ElementTree.parse(file).getroot(), []):
            name = case.id
            for folder in folders:
                dotted = folder.replace("/", ".")  # as in pytest's classes
                name = name.replace(f"{folder}/", "").replace(f"{dotted}.", "")
            seen[name] += 1
            cases.append(replace(case, id=name if seen[name] == 1 else f"{name} #{seen[name]}"))
    return cases


def _cases_below(element: ElementTree.Element, suites: list[str]) -> Iterator[Case]:
    if element.tag == "testcase":
        names = [*suites, element.get("classname", ""), element.get("name", "")]
        yield Case(_join(names), *_status_of(element))
    elif element.tag in ("error", "failure"):  # of a whole suite, such as of its set-up
        yield Case(_join([*suites, "", "its set-up"]), CaseStatus.UNSTARTED, element.get("message", ""))
    else:
        inner = [*suites, element.get("name", "")] if element.tag == "testsuite" else suites
        for child in element:
            yield from _cases_below(child, inner)


def _status_of(case: ElementTree.Element) -> tuple[CaseStatus, str]:
    words = {case.get(name, "").lower() for name in ("status", "result")}
    children = {child.tag: child.get("message", "") for child in case if child.tag not in _SAY_NOTHING}
    if "skipped" in children:  # Node adds a failure to a test that is marked as to do
        return CaseStatus.SKIPPED, children["skipped"]
    if "failure" in children or words & _FAILED:
        return CaseStatus.FAILED, children.get("failure", "")
    if "error" in children:
        has_started = not _PYTEST_DID_NOT_START.match(children["error"])
        return CaseStatus.FAILED if has_started else CaseStatus.UNSTARTED, children["error"]
    unknown = (words - _RAN) | children.keys()
    if unknown:
        return CaseStatus.SKIPPED, f"the report says `{min(unknown)}`"
    return CaseStatus.PASSED, ""


def _join(names: list[str]) -> str:
    return _SEPARATOR.join(" ".join(name.split()) for name in names)


def names_of(case: str) -> list[str]:
    """Return a case's suites, its class and its own name."""
    return case.split(_SEPARATOR)


def shown_names(cases: Iterable[str]) -> dict[str, str]:
    """Name each case as `class::name`, with its suites in front only where two would otherwise be alike."""
    short = {case: _without_repeats(names_of(case)[-2:]) for case in cases}
    uses = Counter(short.values())
    return {case: name if uses[name] == 1 else _without_repeats(names_of(case)) for case, name in short.items()}


def _without_repeats(names: list[str]) -> str:
    """Join the names. ctest gives a test's name as its class too, and GoogleTest a class's as its suite."""
    return "::".join(dict.fromkeys(filter(None, names)))
