"""`discover` on a C library whose every patch is of a known kind, and on a suite in another language."""

import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from patchq.config.rewrite import Settings
from patchq.gate.discover.reach import CountedSource
from patchq.gate.discover.rows import judge_absence
from patchq.lab.coverage import FileCoverage, named_in, parse_gcov
from patchq.lab.experiment import Effect
from patchq.lab.outcome import Cause, Outcome
from support.gate import Gated, Page, message
from support.queue import Queue, write

GAP = "\n" * 8
LIBRARY = GAP.join(
    [
        "int half(int x) {\n    return x / 3;\n}",
        "int noisy(void) {\n    return 100;\n}",
        "int unused(void) {\n    return 200;\n}",
        "const int limit = 300;",
        "int idle(void) {\n    return 400;\n}",
        "const int spare = 500;",
        "int rare(int x) {\n    if (x) {\n        x += 600;\n        x *= 2;\n    }\n    return x;\n}",
        "int other(void) {\n#ifdef _WIN32\n    noisy(); /* 700 */\n#endif\n    return 0;\n}",
        "int sudden(void) {\n    return 800;\n}",
        "int old_name(void) { return 0; }\n",
    ]
)
CHECKS = """#include <string.h>
#include <unistd.h>
extern const int limit;
int half(int), noisy(void), rare(int), other(void), sudden(void);
int main(int count, char **words) {
    if (!strcmp(words[1], "half")) return half(0) != 0;
    if (!strcmp(words[1], "noise+")) return noisy() < 0 || rare(0) || other();
    if (!strcmp(words[1], "limit")) return limit < 0;
    if (!strcmp(words[1], "sudden")) return sudden() < 0;
    return 127;
}
"""
# It runs the test that it is given, or else all, and writes JUnit.
RUNNER = """
for name in ${1:-half noise+ limit sudden}; do
    if "$PATCHQ_BUILD/checks" "$name"; then result=; else result='<failure/>' status=1; fi
    cases="$cases<testcase name='$name'>$result</testcase>"
done
echo "<testsuite>$cases</testsuite>" > "$PATCHQ_JUNIT"
exit $status
"""
BUILD = """
echo built >> ../builds
cd "$PATCHQ_BUILD" && ${CC:-cc} $CPPFLAGS $CFLAGS -c "$PATCHQ_SOURCE/lib.c" "$PATCHQ_SOURCE/tests/checks.c" || exit
${CC:-cc} lib.o checks.o $LDFLAGS -o checks
"""
TABLES = """
[build]
command = "sh build.sh"
[test]
command = "sh run.sh {tests}"
suite = "sh run.sh"
keep = ["tests/"]
"""


class Library(Gated):
    def __init__(self, folder):
        files = {"lib.c": LIBRARY, "tests/checks.c": CHECKS, "gpu/lib.c": "int kernel = 1;\n", "table.txt": "1\n"}
        super().__init__(folder, files=files)
        write(self.root, {"build.sh": BUILD, "run.sh": RUNNER})
        self.configure(TABLES)

    def change(self, name, *edits):
        """Add a patch. Each edit is a file, an old text and a new one."""
        files = {path: (self.fork / path).read_text().replace(old, new) for path, old, new in edits}
        self.add(f"{len(self.series()) + 1:04}-{name}", files, message(subject=f"<b>{name}</b>"))

    def halve(self):
        self.change("halve", ("lib.c", "/ 3", "/ 2"), ("tests/checks.c", "half(0) != 0", "half(8) != 4"))

    def rows(self, *args, **options):
        patches = self.json("discover", *args, **options)["patches"]
        return {patch["file"][5:-6]: patch for patch in patches}


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path)


def verdicts(rows):
    return {name: row["verdict"] for name, row in rows.items()}


def test_each_kind_of_patch_gets_its_row_and_what_is_written_is_proven(library):
    library.halve()
    library.change("noise", ("lib.c", "100", "101"))
    library.change("unused", ("lib.c", "200", "201"))
    library.change("limit", ("lib.c", "300", "301"), ("tests/checks.c", "limit < 0", "limit != 301"))
    library.change("spare", ("lib.c", "500", "501"))
    library.change("branch", ("lib.c", "600", "601"))
    library.change("windows", ("lib.c", "noisy(); /* 700 */", "idle();"))
    library.change("kernel", ("gpu/lib.c", "1", "2"))
    library.change("data", ("table.txt", "1", "2"))
    library.change("tests", ("tests/checks.c", "#include <string.h>", "#include <string.h> /* strcmp */"))
    uses_it = ("tests/checks.c", "return 127;\n}", "return 127;\n}\nint new_name(void), (*used)(void) = new_name;")
    library.change("rename", ("lib.c", "old_name", "new_name"), uses_it)
    rows = library.rows("--save", "all.json", "--html", "page.html")
    assert verdicts(rows) == {
        "halve": "found",
        "noise": "reached",
        "unused": "not reached",
        "limit": "found",
        "spare": "cannot tell",
        "branch": "not reached",
        "windows": "cannot tell",
        "kernel": "not compiled",
        "data": "cannot tell",
        "tests": "tests only",
        "rename": "needed to build",
    }
    assert (rows["halve"]["tests"], rows["limit"]["tests"]) == (["half"], ["limit"])
    assert rows["noise"]["nearest"] == ["noise+"] and "new_name" in rows["rename"]["reason"]
    assert {name for name, row in rows.items() if not row["built_alone"]} == {"unused", "branch", "kernel", "tests"}
    assert library.builds() > 0

    page = Page((library.root / "page.html").read_text())
    assert "<b>noise</b>" in page.text and page.links <= page.ids and len(page.links) == len(rows)
    assert "not reached+    return 201;" in page.text and "\nreached+    return 101;" in page.text

    assert verdicts(library.rows()) == verdicts(rows) and library.builds() == 0
    for number in "12":
        library.run("discover", "2", "5", "9", "--shard", f"{number}/2", "--save", f"{number}.json")
    merged = library.json("report", "2.json", "1.json")["patches"]
    assert [patch["verdict"] for patch in merged] == ["reached", "cannot tell", "cannot tell"]
    assert "each of 1 to 2 is needed" in library.run("report", "1.json", code=2).stderr

    before = (library.root / "patchq.toml").read_text()
    said = library.run("check", "--prove", code=1).stdout
    assert "`patchq discover --write`" in said and said.endswith("It proved nothing.\n")
    library.run("discover", "--write")
    tables = tomllib.loads((library.root / "patchq.toml").read_text())["patches"]
    assert tables == {"halve": {"tests": ["half"]}, "limit": {"tests": ["limit"]}}
    assert {name for name, verdict in library.verdicts(code=1).items() if verdict == "proven"} == {"halve", "limit"}
    library.run("undo")
    assert (library.root / "patchq.toml").read_text() == before


@pytest.mark.parametrize("compiler", ["cc", "clang"])
def test_what_coverage_cannot_see_is_found_all_the_same(library, compiler, monkeypatch):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    link = [compiler, "--coverage", "-xc", "-", "-o", "probe"]
    if subprocess.run(link, input=b"int main(void) {}", cwd=library.root.parent, capture_output=True).returncode:
        pytest.skip(f"needs {compiler}'s runtime for coverage")
    monkeypatch.setenv("CC", compiler)
    library.change(
        "sudden", ("lib.c", "800", "801"), ("tests/checks.c", "return sudden() < 0", "_exit(sudden() != 801)")
    )
    library.change("unused", ("lib.c", "200", "201"))
    assert verdicts(library.rows()) == {"sudden": "found", "unused": "not reached"}


def test_two_patches_that_seem_unnoticed_do_not_hide_each_other(tmp_path):
    library = Library(tmp_path)
    library.add("0001-copies", {"gpu/other.c": "int kernel = 1;\n"}, message())
    write(library.root, {"build.sh": 'cmp "$PATCHQ_SOURCE"/gpu/l*.c "$PATCHQ_SOURCE"/gpu/o*.c || exit\n' + BUILD})
    library.change("one", ("gpu/lib.c", "1", "2"))
    library.change("other", ("gpu/other.c", "1", "2"))
    assert verdicts(library.rows("one", "other")) == {"one": "needed to build", "other": "needed to build"}


def test_a_test_that_fails_without_a_patch_and_that_it_disables_is_named():
    passing = Outcome(Cause.PASSED, passed=["a"], skipped=["net"])
    without = Outcome(Cause.FAILED, passed=["a"], failed=["net"])
    row, reason = judge_absence(Effect(Cause.UNCOUNTED, ""), without, passing)
    assert row == "cannot tell" and "net failed" in reason


def test_a_patch_that_makes_a_test_crash_is_not_called_unnoticed(library):
    library.change("crash", ("lib.c", "return 800;", "__builtin_trap();"))
    library.change("unused", ("lib.c", "200", "201"))
    rows = library.rows()
    assert verdicts(rows) == {"crash": "cannot tell", "unused": "not reached"}
    assert "sudden failed with it and passed without it" in rows["crash"]["reason"]


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_a_program_that_cmake_knows_and_does_not_build_is_not_compiled(tmp_path, generator, monkeypatch):
    if generator != "Ninja" and not shutil.which("make"):
        pytest.skip("needs make")
    monkeypatch.setenv("CMAKE_GENERATOR", generator)
    cmake = "cmake_minimum_required(VERSION 3.21)\nproject(u C)\nenable_testing()\nadd_test(used used)\n"
    cmake += "add_executable(used used.c)\nadd_executable(spare EXCLUDE_FROM_ALL spare.c)\n"
    program = "int main(void) {\n    return 0;\n}\n"
    queue = Gated(tmp_path, files={"CMakeLists.txt": cmake, "used.c": program, "spare.c": program})
    queue.add("0001-spare", {"spare.c": program.replace("0", "1")}, message())
    queue.configure()
    settings = queue.root / "patchq.toml"
    settings.write_text('preset = "cmake"\n' + settings.read_text())
    assert queue.json("discover")["patches"][0]["verdict"] == "not compiled"


def test_a_later_patchs_test_that_fails_without_both_says_nothing_of_the_first(library):
    library.change("first", ("lib.c", "x / 3", "x / 4"))
    library.change("second", ("lib.c", "x / 4", "x / 2"), ("tests/checks.c", "half(0) != 0", "half(8) != 4"))
    row = library.rows("1")["first"]
    assert (row["verdict"], row["tests"], row["left_out"]) == ("cannot tell", [], ["0002-second.patch"])


def test_without_coverage_each_patch_is_tried(library):
    write(library.root, {"build.sh": BUILD.replace("$CPPFLAGS $CFLAGS", "")})
    library.change("unused", ("lib.c", "200", "201"))
    library.change("kernel", ("gpu/lib.c", "1", "2"))
    for row in library.rows().values():
        assert row["verdict"] == "cannot tell" and row["built_alone"] and "CFLAGS" in row["reason"]


def test_write_records_nothing_that_the_gate_would_not_prove(library):
    library.halve()
    library.configure(TABLES.replace("sh run.sh {tests}", "true {tests}"))
    before = (library.root / "patchq.toml").read_text()
    assert "would say vacuous" in library.rows("--write")["halve"]["not_written"]
    assert "cannot record" in library.run("discover", "--write", "--sanitize", "address", code=2).stderr
    assert (library.root / "patchq.toml").read_text() == before


def test_a_suite_with_another_runner_than_the_patches_tests_is_recorded_and_proven(library):
    library.halve()
    library.change("noise", ("lib.c", "100", "101"))
    tables = TABLES.replace("sh run.sh {tests}", "false {tests}") + 'suite_components = ["all"]\n[components.all]'
    library.configure(tables.replace("[test]", '[test]\nsuite_test = "sh run.sh {tests}"'))
    said = library.run("discover", "--write").stdout
    assert "nearest: noise+" in said and "for `patchq check --prove`" in said
    assert tomllib.loads((library.root / "patchq.toml").read_text())["patches"]["halve"]["tests"] == ["suite:half"]
    assert library.verdicts("halve", code=None)["halve"] == "proven"

    settings = library.root / "patchq.toml"
    settings.write_text(settings.read_text().replace("sh run.sh {tests}", "sh run.sh limit {tests}"))
    assert library.verdicts("halve", code=1)["halve"] == "vacuous"


def test_a_crash_of_pytest_is_traced_to_its_test(tmp_path):
    test = "import lib\ndef test_other(): pass\nclass TestEnd:\n    def test_end(self): lib.end()\n"
    queue = Gated(tmp_path, files={"lib.py": "import os\nend = os.abort\n", "tests/test_lib.py": test})
    queue.add("0001-end", {"lib.py": "end = int\n"}, message())
    runner = f"env PYTHONPATH={{source}} PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {shlex.quote(sys.executable)} -m pytest"
    queue.configure(
        f'[test]\ncommand = "{runner} {{source}}/{{tests}}"\nsuite = "{runner} {{source}}/tests"\n'
        'suite_components = ["all"]\n[components.all]'
    )
    queue.run("discover", "--write")
    tables = tomllib.loads((queue.root / "patchq.toml").read_text())["patches"]
    assert tables == {"end": {"tests": ["tests/test_lib.py::TestEnd::test_end"], "needs": ["all"]}}


@pytest.mark.parametrize(
    ("tables", "code", "said"),
    [
        ("", 2, 'preset = "cmake"'),
        ('[test]\nsuite = "false {source}"', 1, "the suite shows nothing"),
        ('[build]\ncommand = "false {source}"\n[test]\nsuite = "true"', 1, "does not build"),
        ('[test]\nsuite = "make -C vendor/engine"', 2, "reads the work tree"),
    ],
)
def test_a_suite_that_can_show_nothing_is_refused(tmp_path, tables, code, said):
    queue = Queue(tmp_path)
    queue.add("0001-a", {"a": "a\n"})
    queue.configure(tables)
    assert said in queue.run("discover", code=code).stderr


SOURCE = b"""int f(int x) {
    int y;
    g(1,
      2);
    if (x) {
        int z;
        g(3, 4);
        int w;
        g(5, 6);
    }
    g(7, 8);
#ifdef NEVER
    g(9, 9);
#endif
    return y;
}
const int k = 1;
int h(void) { return k; }
"""


@pytest.mark.parametrize(
    ("line", "has_run"), [(1, True), (2, True), (4, True), (6, None), (7, False), (8, False), (13, None), (17, None)]
)
def test_a_line_with_no_count_takes_that_of_its_statement_or_of_both_neighbours(line, has_run):
    coverage = FileCoverage(run=[1, 3, 5, 11, 15, 18], idle=[7, 9], starts=[1, 18])
    assert CountedSource(SOURCE.split(b"\n"), coverage).has_run(line) is has_run


def test_a_line_has_run_if_it_did_in_any_object():
    listing = "\n".join(
        f"-: 0:Source:{name}\nfunction f called 1\n{first}: 3:f() {{\nbranch 0 taken 1\n=====: 4:a: 1:\n-: 5:}}"
        for name, first in [("a/../x.h", "#####"), ("/tree/x.h", "10*")]
    )
    assert parse_gcov(listing, Path("/tree")) == {"x.h": FileCoverage(run=[3], idle=[4], starts=[3])}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("o: /p/up/cpu/a.c /p/up/data.c", {"cpu/a.c"}),
        ("o: /p/up/a.c /p/up/a.cpp", {"a.c"}),
        ("o: /p/build/copy/a.c", {"a.c", "cpu/a.c", "gpu/a.c"}),
        ("o: ../a.c", {"a.c", "cpu/a.c", "gpu/a.c"}),
        ("o: /p/up/b\\ c.h", {"b c.h"}),
    ],
)
def test_a_file_counts_as_read_unless_another_of_its_name_is_meant(text, named):
    tree = ["a.c", "cpu/a.c", "gpu/a.c", "b c.h"]
    assert named_in(text, tree, tree, "up") == named


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[patches.a]\nallow = []\n# of the next\n[ci]\n",
        "[patches.b]\nallow = []\n[ci]\n[patches.a]\nallow = []\n",
        "[patches]\nb.allow = []\n",
        "[patches]\na.allow = []\n",
        "[patches]\na = { allow = [] }\n",
        "patches = { b = { allow = [] } }\n",
        "patches.b.allow = []\n[ci]\n",
        "\ufeff[ci]\r\nshards = 2",
    ],
)
def test_tests_are_recorded_in_any_layout(text):
    settings = Settings(text.encode())
    settings.set_for_patch("a", {"tests": ['"x\\+'], "needs": []})
    expected = tomllib.loads(text.removeprefix("\ufeff"))
    expected.setdefault("patches", {}).setdefault("a", {})["tests"] = ['"x\\+']
    assert tomllib.loads(settings.data.decode("utf-8-sig")) == expected
    assert settings.data.count(b"\r\n") in (0, settings.data.count(b"\n"))
