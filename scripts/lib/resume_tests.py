"""A pytest plugin with which a run that was stopped goes on where it was.

`--passed FILE` lists each test in FILE as it passes, and leaves out those that are listed. A run that reaches its end
deletes the file. So every test that has not passed is in that last run, and its exit status speaks for all of them.
"""

from pathlib import Path
from typing import Any

import pytest


class Record:
    """Keeps the file. With xdist, only the controller has one."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.file.touch()
        self.earlier = file.read_text().split("\n")[:-1]
        self._called: set[str] = set()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        # A worker that replaces a crashed one must collect the same tests, so none reads the growing file.
        node.workerinput["passed"] = self.earlier

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.passed and report.when == "call":
            self._called.add(report.nodeid)
        elif report.passed and report.when == "teardown" and report.nodeid in self._called:
            with self.file.open("a") as stream:
                stream.write(f"{report.nodeid}\n")

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        if exitstatus != pytest.ExitCode.INTERRUPTED:
            self.file.unlink()

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.earlier:
            terminalreporter.write_line(f"Passed before this run, and left out of it: {len(self.earlier)}")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--passed", type=Path, required=True, metavar="FILE", help="the tests that have passed so far")


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Record(config.getoption("passed")), "record")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if hasattr(config, "workerinput"):
        passed = set(config.workerinput["passed"])
    else:
        passed = set(config.pluginmanager.get_plugin("record").earlier)
    items[:] = [item for item in items if item.nodeid not in passed]
