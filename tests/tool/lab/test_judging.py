"""Tables for the pure functions that turn runs into verdicts."""

import random
from dataclasses import replace
from pathlib import Path

import pytest

from patchq.gate.bisect import mark_of
from patchq.gate.hunks import judge_hunk
from patchq.gate.inert import Likeness
from patchq.gate.proofs import judge_effects
from patchq.gate.suite import WHOLE, fate_of, fates, is_wrong
from patchq.lab.cache import Run
from patchq.lab.experiment import Effect, Role, bisect, effect_of, trace
from patchq.lab.junit import read_cases, shown_names
from patchq.lab.outcome import Cause, Evidence, Outcome, against, judge_report, judge_status
from patchq.series.metadata import is_surely_a_file, named_path


def cases_of(tmp_path, xml):
    (tmp_path / "report.xml").write_text(xml)
    return read_cases([tmp_path / "report.xml"], ["/room/src"])


@pytest.mark.parametrize(
    ("case", "status"),
    [
        ("<testcase/>", "passed"),
        ("<testcase status='run' result='completed'><system-out>error: x</system-out></testcase>", "passed"),
        ("<testcase status='disabled'/>", "skipped"),
        ("<testcase status='notrun' result='suppressed'/>", "skipped"),
        ("<testcase status='run' result='skipped'/>", "skipped"),
        ("<testcase status='pending'/>", "skipped"),
        ("<testcase><flakyFailure/></testcase>", "skipped"),
        ("<testcase><skipped type='todo'/><failure/></testcase>", "skipped"),
        ("<testcase status='fail'/>", "failed"),
        ("<testcase><failure message='x: command not found'/></testcase>", "failed"),
        ("<testcase><error message='NullPointerException'/></testcase>", "failed"),
        ("<testcase><error message='collection failure'/></testcase>", "unstarted"),
        ("<error message='cannot set up'/>", "unstarted"),
    ],
)
def test_a_case_has_passed_only_if_the_report_says_that_it_ran(tmp_path, case, status):
    assert [found.status for found in cases_of(tmp_path, f"<testsuite>{case}</testsuite>")] == [status]


def test_a_case_is_known_by_its_suites_its_class_and_its_name(tmp_path):
    case = "<testcase classname='c' name='n'/>"
    inner = f"<testsuite name='a'>{case}<testsuite name='b'>{case}{case}</testsuite></testsuite>"
    cases = cases_of(tmp_path, f"<testsuites><testcase classname='t' name='/room/src/t'/>{inner}</testsuites>")
    assert list(shown_names(case.id for case in cases).values()) == ["t", "a::c::n", "a::b::c::n", "c::n #2"]


@pytest.mark.parametrize(
    ("status", "cases", "cause"),
    [
        (0, "<testcase/>", "passed"),
        (0, "<testcase><failure/></testcase>", "failed"),
        (0, "", "not-found"),
        (0, "<testcase><skipped/></testcase>", "skipped"),
        (8, "<testcase><skipped/></testcase>", "not-started"),
        (1, "<testcase/>", "not-started"),
        (-6, "<testcase/>", "crashed"),
    ],
)
def test_a_report_decides(tmp_path, status, cases, cause):
    found = cases_of(tmp_path, f"<testsuite>{cases}</testsuite>")
    assert judge_report(status, found, "No tests were found!!!\nImportError: x").cause == cause


@pytest.mark.parametrize(
    ("status", "output", "cause"),
    [
        (0, "", "passed"),
        (0, "test result: ok. 0 passed; 0 failed\ntest result: ok. 2 passed; 0 failed", "passed"),
        (0, "ok  \ta\t0.1s [no tests to run]\nok  \tb\t0.1s", "passed"),
        (0, "ok  \ta\t0.1s [no tests to run]", "not-found"),
        (0, "Ran 2 tests in 0.0s\n\nOK (skipped=1)", "passed"),
        (0, "Ran 2 tests in 0.0s\n\nOK (skipped=2)", "skipped"),
        (0, "1..0 # SKIP no device", "skipped"),
        (0, "1..1\nok 1 # skip no device", "skipped"),
        (0, "1..2\nok 1 # skip no device\nok 2", "passed"),
        (0, "Files=1, Tests=0,  0 wallclock secs", "skipped"),
        (0, "0 examples, 0 failures", "not-found"),
        (0, "Ran 0 tests in 0.0s\n\nOK", "not-found"),
        (5, "Ran 0 tests in 0.0s", "not-found"),
        (1, "t.c:3: main: Assertion `x' failed.", "failed"),
        (1, 't.cpp(12): error: in "t": check x has failed', "failed"),
        (1, "t.c:3:9: error: 'x' undeclared", "not-started"),
        (1, "T.java:3: error: cannot find symbol", "not-started"),
        (1, "./t.go:3:2: undefined: x", "not-started"),
        (2, "t.ts(1,7): error TS2322: Type", "not-started"),
        (1, "SyntaxError: invalid syntax", "not-started"),
        (77, "", "not-started"),
        (139, "", "crashed"),
    ],
)
def test_wording_only_withholds(status, output, cause):
    assert against(judge_status(status, output), judge_status(0, "")).cause == cause


def reported(passed="", failed="", skipped=""):
    """A run in which each letter is a case."""
    cause = Cause.FAILED if failed else Cause.PASSED if passed else Cause.SKIPPED
    return Run([Outcome(cause, "", Evidence.REPORT, [*passed], [*failed], [*skipped])], Path())


def bare(cause, **facts):
    return Run([Outcome(cause, "", Evidence.STATUS, **facts)], Path())


PASSES, FAILS_A, FAILS_B = reported("ab"), reported("b", "a"), reported("a", "b")
UNBUILT, LIKE_ABSENT = bare(Cause.NOT_BUILT), bare(Cause.FAILED, is_like_absent=True)


@pytest.mark.parametrize(
    ("passing", "runs", "cause"),
    [
        (PASSES, [PASSES], "passed"),
        (PASSES, [reported(skipped="ab")], "skipped"),
        (PASSES, [reported("ab", "c")], "uncounted"),
        (PASSES, [FAILS_A, FAILS_A, PASSES], "failed"),
        (PASSES, [FAILS_A, PASSES, PASSES], "unreliable"),
        (PASSES, [FAILS_A, FAILS_B, PASSES], "unreliable"),
        (PASSES, [FAILS_A, FAILS_A, FAILS_B], "unreliable"),
        (PASSES, [FAILS_A, FAILS_A, reported("b", skipped="a")], "unreliable"),
        (PASSES, [FAILS_A, FAILS_A, PASSES, PASSES], "carries-its-test"),
        (PASSES, [FAILS_A, FAILS_A, PASSES, FAILS_A], "failed"),
        (PASSES, [UNBUILT, UNBUILT, PASSES], "not-built"),
        (PASSES, [UNBUILT, PASSES, PASSES], "unreliable"),
        (PASSES, [reported(failed="z")] * 2 + [PASSES], "not-started"),
        (PASSES, [bare(Cause.FAILED)] * 2 + [PASSES], "not-started"),
        (PASSES, [bare(Cause.CRASHED)] * 2 + [PASSES], "crashed"),
        (FAILS_B, [FAILS_B], "uncounted"),
        (FAILS_B, [reported(failed="ab")] * 2 + [FAILS_B], "failed"),
        (bare(Cause.PASSED), [LIKE_ABSENT, LIKE_ABSENT, bare(Cause.PASSED)], "failed"),
        (bare(Cause.PASSED), [LIKE_ABSENT, LIKE_ABSENT, bare(Cause.PASSED, selects=True)], "not-started"),
    ],
)
def test_the_controls(passing, runs, cause):
    roles = (Role.WITHOUT, Role.REPEAT, Role.WITH_AGAIN, Role.ADDED_FILES)
    assert effect_of(passing, dict(zip(roles, runs, strict=False))).cause == cause


@pytest.mark.parametrize("cause", Cause)
def test_only_a_failure_of_the_test_itself_is_a_yes(cause):
    is_failure = cause in ("failed", "crashed", "timed-out")
    caught = Effect(Cause.FAILED, "")
    for effects in ({"": Effect(cause, "")}, {"": caught, "mutant": Effect(cause, "")}):
        assert (judge_effects(Evidence.REPORT, effects).verdict == "proven") == is_failure
    for likeness in Likeness:
        verdict = judge_hunk(Effect(cause, ""), likeness)[0]
        assert (verdict == "tested") == is_failure
        assert (verdict == "inert") == (likeness is Likeness.SAME and cause in ("passed", "no-change", "entangled"))


@pytest.mark.parametrize(
    ("run", "must_pass", "wrong", "whole"),
    [
        (PASSES, True, False, "passed"),
        (FAILS_A, False, True, "passed"),
        (reported("b"), True, True, "passed"),
        (reported("b"), False, False, "passed"),
        (reported("b", skipped="a"), True, True, "passed"),
        (bare(Cause.PASSED), True, True, "passed"),
        (bare(Cause.CRASHED), True, None, "crashed"),
        (Run([replace(reported("b").outcomes[0], cause=Cause.CRASHED)], Path()), True, True, "crashed"),
        (UNBUILT, True, None, None),
    ],
)
def test_what_became_of_a_suites_test(run, must_pass, wrong, whole):
    known = fates(run.outcomes[0])
    assert (is_wrong(fate_of("a", known), must_pass=must_pass), fate_of(WHOLE, known)) == (wrong, whole)


@pytest.mark.parametrize(
    ("run", "whole", "mark"),
    [(PASSES, FAILS_A, "good"), (FAILS_B, UNBUILT, "bad"), (UNBUILT, FAILS_A, "skipped"), (UNBUILT, UNBUILT, "bad")],
)
def test_the_marks_of_bisect(run, whole, mark):
    assert mark_of(run, whole) == mark


@pytest.mark.parametrize("seed", range(20))
def test_bisection_finds_the_nearest_positions_that_tell(seed):
    seeded = random.Random(seed)
    count = seeded.randint(1, 200)
    first = seeded.randint(1, count)
    silent = {at for at in range(1, count) if seeded.random() < seed % 3 / 4}
    tried = []

    def fails(at, repeat=0):
        tried.append(at)
        return None if at in silent else at >= first

    telling = set(range(count + 1)) - silent
    expected = max(at for at in telling if at < first), min(at for at in telling if at >= first)
    assert bisect(0, count, fails) == expected and (silent or len(tried) <= (count - 1).bit_length())
    assert trace(0, count, fails) == expected
    assert trace(0, count, lambda at, repeat: fails(at) and repeat != 2) is None


@pytest.mark.parametrize(
    ("test", "command", "is_file"),
    [
        ("tests/t.py::test_a", "pytest {tests}", True),
        ("t.sh", "sh {tests}", True),
        ("Math.Sqrt", "sh run.sh {tests}", False),
        ("Sizes/Parser.Rejects/0", "sh run.sh {tests}", False),
        ("scripts/lint.sh", "ctest -R ^{tests}$", False),
    ],
)
def test_a_name_is_no_missing_file(test, command, is_file):
    assert is_surely_a_file(named_path(test, command)) == is_file
