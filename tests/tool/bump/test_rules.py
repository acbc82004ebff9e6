"""The rules of a bump that need no repository."""

import itertools

import pytest

from patchq.bump.faults import broken_upstream
from patchq.bump.line import tag_rank
from patchq.bump.search import start_of_last_stretch
from patchq.bump.tokens import edits_in, undone
from patchq.lab.outcome import Cause, Outcome
from patchq.series.metadata import with_dependencies
from patchq.stack.replay.stretches import changed_ranges, lines_of


def edits(*texts):
    old, new = (lines_of(f"{text}\n".encode()) for text in texts)
    return edits_in(b"file", old, new, changed_ranges(old, new))


@pytest.mark.parametrize(
    ("base", "patch", "upstream", "honest"),
    [
        ("i <= n and n < 100", "i <= n and n < 1000", "i < n and n < 200", "i < n and n < 1000"),
        ("n <= 100", "n <= 1000", "n < 200", "n < 1000"),
        ("n < 100", "n < 1000", "n <= 200", "n <= 1000"),
        ("(hi - lo) / 3", "(hi - lo) / 2", "(lo - hi) / 4", "(lo - hi) / 2"),
        ("(hi - lo) / 3", "(hi - lo) / 2", "(hi + lo) / 4", "(hi + lo) / 2"),
        ("rm -f x; echo 3", "rm -f x; echo 2", "echo 4", "echo 2"),
        ("f(!a, 3)", "f(!a, 2)", "f(a, 4)", "f(a, 2)"),
        ("a && b", "a && !b", "!a && b", "!a && !b"),
        ("(a + b) * 3", "(a + b) * 2", "a + b * 4", "a + b * 2"),
        ("a b 3", "a b 2", "b a 4", "b a 2"),
        ("g(100)", "g(100 * k)", "g(200)", "g(200 * k)"),
        ("f(a)\nx\ny", "x\ny\nf(a)", "f(a, b)\nx\ny", "x\ny\nf(a, b)"),
        ("f(a < b)\nx\ny", "x\ny\nf(a < b)", "f(a > b)\nx\ny", "x\ny\nf(a > b)"),
        ("echo x / 3", "x = x / 2\necho x", "echo v / 3", "v = v / 2\necho v"),
    ],
)
def test_the_patchs_side_undoes_upstreams_change_and_both_together_do_not(base, patch, upstream, honest):
    sides = edits(base, patch), edits(base, upstream)
    assert undone(*sides, edits(upstream, patch))
    assert undone(*sides, edits(upstream, honest)) == ""


@pytest.mark.parametrize(
    ("passed", "failed", "counted"),
    [
        ("a", "red b", "b"),
        ("a", "red file", "file"),  # b no longer loads
        ("a", "red", ""),  # b is deleted
        ("a c", "red", ""),  # or renamed
        ("a b", "red new", ""),
    ],
)
def test_which_of_upstreams_own_failures_count(passed, failed, counted):
    at_pin = Outcome(Cause.FAILED, passed=["a", "b"], failed=["red"])
    now = Outcome(Cause.FAILED, passed=passed.split(), failed=failed.split())
    assert list(broken_upstream(now, at_pin)) == counted.split()


def test_the_last_failing_stretch_is_found_in_every_short_history():
    for middle in itertools.product((False, True), repeat=6):
        fails = [False, *middle, True]
        turns = [at for at in range(1, 8) if fails[at] != fails[at - 1]]
        assert start_of_last_stretch(7, [*turns, 4], fails.__getitem__) == (turns[-1] - 1, turns[-1])


@pytest.mark.parametrize("names", ["v2.0.0-rc1 v2.0.0", "2.0b1 2.0", "v2-rc9 v2-rc10", "v2 v2.0.1", "b999 b1000"])
def test_of_two_tags_on_one_commit_the_second_wins(names):
    first, second = names.split()
    assert tag_rank(first) < tag_rank(second)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"Depends-On: gone\nTest: gone\n", b"Test: gone\n"),
        (b"depends-on: gone,\r\n 2 kept\r\n\r\n", b"depends-on: second, kept\r\n\r\n"),
        (b"Depends-On:  kept\n+Depends-On: gone\n\xff", b"Depends-On:  kept\n+Depends-On: gone\n\xff"),
    ],
)
def test_dependencies_follow_their_patches(old, new):
    assert with_dependencies(old, {"kept": "kept", "2": "second"}.get) == new
