"""`check --suite`: upstream's own tests on the patched tree."""

import pytest

from support.gate import TABLES, Gated, Page, message
from support.queue import commit, git_line, write

# Upstream's runner: each file in tests/ is a case, and one that exits with 77 is skipped.
RUNNER = """echo ran >> ../runs; cd "$PATCHQ_SOURCE"; test -e crash && exit 9
for case in tests/*; do
    sh $case; code=$?; echo "<testcase classname='up' name='${case#tests/}'>"
    case $code in 0) ;; 77) echo '<skipped/>' ;; *) echo '<failure/>'; status=1 ;; esac; echo '</testcase>'
done > "$PATCHQ_BUILD/cases"
echo "<testsuite>$(cat "$PATCHQ_BUILD/cases")</testsuite>" > "$PATCHQ_JUNIT"; exit ${status:-0}
"""
UPSTREAM = {"run.sh": RUNNER, "tests/a": "test ! -e breaks-a", "tests/b": "test ! -e breaks-b", "tests/fine": "true"}


class Suited(Gated):
    def __init__(self, folder, **more):
        super().__init__(folder, files=UPSTREAM | {f"tests/{name}": text for name, text in more.items()})
        self.runs = folder / "runs"
        self.tables = TABLES + "suite = 'sh {source}/run.sh'\n"
        self.configure(self.tables)

    def patch(self, name, files, *trailers):
        self.add(name, files, message("Test: none (x)", *trailers))

    def suite(self, code):
        (suite,) = self.json("check", "--suite", code=code)["suites"]
        return {test["name"]: (test["verdict"], *test["patches"]) for test in suite["tests"]}


@pytest.fixture
def queue(tmp_path):
    return Suited(tmp_path)


def test_a_suite_that_passes_is_run_once_there_and_once_at_the_pin(queue):
    queue.patch("1-fine", {"x": "x"})
    assert "Suite: 3 passed." in queue.run("check", "--suite").stdout and queue.suite(0) == {}
    assert queue.runs.read_text() == "ran\n" * 2


@pytest.mark.parametrize(("first", "second"), [(1, 5), (3, 3), (4, 2)])
def test_each_failure_is_traced_to_its_patch(tmp_path, first, second):
    queue = Suited(tmp_path, red="false")
    for number in range(1, 6):
        breaks = {name: "" for name, at in (("breaks-a", first), ("breaks-b", second)) if at == number}
        queue.patch(f"{number}-p", {f"file{number}": "x"} | breaks)
    assert queue.suite(1) == {
        "up::a": ("broken", f"{first}-p.patch"),
        "up::b": ("broken", f"{second}-p.patch"),
        "up::red": ("upstream",),
    }


def test_the_reports_name_test_and_patch_together(queue):
    queue.patch("1-bad", {"breaks-a": ""})
    files = ("--html", "a.html", "--markdown", "a.md", "--junit", "a.xml", "--save", "a.json")
    result = queue.run("check", "--suite", "--github", *files, code=1)
    assert "broken      up::a: it fails from 1-bad.patch on\n" in result.stdout
    assert "::error file=patches/1-bad.patch,line=1," in result.stderr
    assert "up::a" in Page((queue.root / "a.html").read_text()).text
    assert "| **broken** | ` up::a ` |" in (queue.root / "a.md").read_text()
    assert '<failure message="broken: it fails from 1-bad.patch on">' in (queue.root / "a.xml").read_text()
    assert queue.run("report", "a.json", code=1).stdout == result.stdout


def test_a_failure_at_the_pin_excuses_a_test_only_while_it_is_seen(tmp_path):
    queue = Suited(tmp_path, red=f"test ! -e {tmp_path}/outage -a ! -e breaks-red")
    queue.patch("1-fine", {"x": "x"})
    write(tmp_path, {"outage": ""})
    assert queue.suite(0) == {"up::red": ("upstream",)}
    write(tmp_path, {"outage": None})
    queue.patch("2-bad", {"breaks-red": ""})
    assert queue.suite(1) == {"up::red": ("broken", "2-bad.patch")}


def test_a_declaration_does_not_cover_a_later_break(queue):
    queue.patch("1-meant", {"breaks-a": ""}, "Changes-Test: a (on purpose)")
    queue.patch("2-fine", {"x": "x"})
    assert queue.suite(0) == {"up::a": ("declared", "1-meant.patch")}
    queue.patch("3-updates", {"tests/a": "test -e breaks-a -a ! -e again"})
    queue.patch("4-bad", {"again": ""})
    assert queue.suite(1) == {"up::a": ("broken", "4-bad.patch")}


@pytest.mark.parametrize(
    ("option", "ours", "expected"),
    [
        ("", {"conftest.py": "import atexit, os; atexit.register(os.abort)"}, ("broken", "1-ours.patch")),
        ("-x", {"x": "x"}, ("cannot tell",)),
    ],
)
def test_a_red_test_of_upstreams_hides_no_crash_and_no_test_that_did_not_run(tmp_path, option, ours, expected):
    tests = "def test_a(): pass\ndef test_red(): 1 / 0\ndef test_z(): pass\n"
    queue = Suited(tmp_path, **{"test_up.py": tests, "pytest.ini": "[pytest]\naddopts = -x\n"})
    queue.configure(TABLES + f"suite = 'pytest {option} {{source}}/tests'")
    queue.patch("1-ours", {f"tests/{name}": text for name, text in ours.items()})
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    (suite,) = queue.json("check", "--suite", "--no-isolation", code=1, env=env)["suites"]
    assert [(test["verdict"], *test["patches"]) for test in suite["tests"]] == [("upstream",), expected]


def on_runs(tmp_path, condition):
    """A test that fails where the condition holds of `n`, the number of the suite's run."""
    return f"n=$(wc -l < {tmp_path}/runs); test $(({condition})) = 0"


@pytest.mark.parametrize("condition", ["n % 2 == 0", "n % 3 == 2", "n % 3 != 1"])
def test_a_test_that_fails_sometimes_at_the_pin_too_blames_no_one(tmp_path, condition):
    queue = Suited(tmp_path, flaky=on_runs(tmp_path, condition))
    queue.patch("1-fine", {"x": "x"})
    assert queue.suite(0) == {"up::flaky": ("unreliable",)}


@pytest.mark.parametrize(
    ("condition", "expected"), [("n % 2 == 0", ("broken", "2-race.patch")), ("n == 2", ("cannot tell",))]
)
def test_a_test_that_is_unreliable_only_with_the_series_fails_the_gate(tmp_path, condition, expected):
    queue = Suited(tmp_path, flaky=f"test -e race || exit 0; {on_runs(tmp_path, condition)}")
    for name in ("1-fine", "2-race", "3-fine"):
        queue.patch(name, {name[2:] if "race" in name else name: "x"})
    assert queue.suite(1) == {"up::flaky": expected}


def test_a_test_that_is_deleted_renamed_skipped_or_cut_off_is_traced(queue):
    queue.patch("1-deletes", {"tests/a": None})
    queue.patch("2-skips", {"tests/b": "exit 77"}, "Changes-Test: b (it needs a device now)")
    queue.patch("3-renames", {"tests/fine": None, "tests/good": "true"})
    (suite,) = queue.json("check", "--suite", code=1)["suites"]
    assert sorted((test["name"], test["verdict"], test["cause"], *test["patches"]) for test in suite["tests"]) == [
        ("up::a", "broken", "not-found", "1-deletes.patch"),
        ("up::b", "declared", "skipped", "2-skips.patch"),
        ("up::fine", "broken", "not-found", "3-renames.patch"),
    ]


def test_a_patch_that_makes_the_suite_run_must_say_so(tmp_path):
    queue = Suited(tmp_path)
    commit(queue.upstream, {"uses": "helper"})
    queue.commit = git_line(queue.upstream, "rev-parse", "HEAD")
    queue.configure(queue.tables)
    queue.patch("1-builds", {"helper": ""})
    assert queue.suite(1) == {"the suite as a whole": ("cannot tell",)}
    queue.configure(queue.tables + "[patches.builds]\nchanges_tests = ['* (the pin does not build)']")
    assert queue.suite(0) == {}
    queue.patch("2-deletes", {"tests/a": None})
    assert queue.suite(1) == {"up::a": ("broken", "2-deletes.patch")}


def test_only_the_patch_that_changes_a_test_can_declare_it(queue):
    queue.patch("1-meant", {"breaks-a": ""}, "Changes-Test: a (we round up)", "Changes-Test: up::b (and this)")
    assert queue.suite(0) == {"up::a": ("declared", "1-meant.patch")}
    queue.patch("2-bad", {"breaks-b": ""})
    assert queue.suite(1)["up::b"] == ("broken", "2-bad.patch")
    queue.configure(queue.tables + "[patches.bad]\nchanges_tests = ['*b (meant too)']")
    assert queue.suite(0)["up::b"] == ("declared", "2-bad.patch")


def test_a_crash_of_the_whole_suite_is_traced_too(queue):
    queue.patch("1-fine", {"x": "x"})
    queue.patch("2-crash", {"crash": ""}, "Changes-Test: * (anything)")
    assert queue.suite(1) == {"the suite as a whole": ("broken", "2-crash.patch")}


def test_trees_that_do_not_build_leave_several_candidates(queue):
    queue.patch("1-fine", {"x": "x"})
    queue.patch("2-half", {"uses": "helper"})
    queue.patch("3-other-half", {"helper": "", "breaks-a": ""})
    assert queue.suite(1) == {"up::a": ("broken", "2-half.patch", "3-other-half.patch")}


def test_an_overlay_is_no_part_of_the_pin(queue):
    write(queue.root, {"extra/breaks-a": ""})
    queue.configure(queue.tables + '[[upstream.overlays]]\nfolder = "extra"')
    assert "it fails from the overlays on" in queue.run("check", "--suite", code=1).stdout


@pytest.mark.parametrize(
    ("upstream", "ours"),
    [
        ({"crash": ""}, {"x": "x"}),
        ({"x": "x"}, {"uses": "nothing"}),
        ({"uses": "helper"}, {"helper": "", "breaks-a": ""}),
        (dict.fromkeys(["tests/a", "tests/b", "tests/fine"], "exit 77"), {"x": "x"}),
    ],
    ids=["it never runs", "the series does not build", "the pin does not build", "all are skipped"],
)
def test_where_nothing_is_shown_the_gate_fails(queue, upstream, ours):
    commit(queue.upstream, upstream)
    queue.commit = git_line(queue.upstream, "rev-parse", "HEAD")
    queue.configure(queue.tables)
    queue.patch("1-ours", ours)
    assert list(queue.suite(1).values()) == [("cannot tell",)]


def test_a_suite_that_reads_the_work_tree_shows_nothing(queue):
    queue.run("apply")
    queue.configure(TABLES + "suite = 'test -d vendor/engine/tests'")
    assert list(queue.suite(1).values()) == [("cannot tell",)]


def test_with_no_suite_there_is_an_error(queue):
    queue.configure(TABLES)
    assert "`suite` under [test]" in queue.run("check", "--suite", code=2).stderr
