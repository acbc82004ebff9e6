"""Explain a hunk that does not apply: what it expects, beside what the file has at the likeliest place."""

from collections import Counter, defaultdict
from difflib import SequenceMatcher
from itertools import zip_longest

from patchq.series.model import Hunk
from patchq.treepath import show

_MAX_WIDTH = 56
_CONTEXT = 3
_MAX_COMPARED = 200  # lines, as difflib takes cubic time at worst


def explain(lines: list[bytes], hunk: Hunk, expected_at: int) -> tuple[int, str, str]:
    """Say why a hunk does not apply: the file's first line to show, the cause, and the two texts side by side."""
    old = hunk.old
    start = _likeliest(lines, old, expected_at)
    found = lines[start : start + len(old)]
    return start + 1, _cause(lines, hunk, found), _columns(old, lines, start)


def likeliest_span(lines: list[bytes], old: list[bytes], expected_at: int) -> tuple[int, int]:
    """Return the start and the end of the lines that a hunk's old ones have most likely become."""
    start = _likeliest(lines, old, expected_at)
    slack = min(len(old), _MAX_COMPARED) // 2
    first = max(start - slack, 0)
    near = [line.strip() for line in lines[first : start + len(old) + slack]]
    matcher = SequenceMatcher(None, [line.strip() for line in old[: 10 * _MAX_COMPARED]], near, autojunk=False)
    blocks = matcher.get_matching_blocks()[:-1]
    if not blocks:
        return start, min(start + len(old), len(lines))
    top = blocks[0]
    bottom = blocks[-1]
    return max(first + top.b - top.a, 0), min(first + bottom.b + len(old) - bottom.a, len(lines))


def _likeliest(lines: list[bytes], old: list[bytes], expected_at: int) -> int:
    """Return the hunk's likeliest start. Each line that it shares with the file votes, and rare lines count more."""
    places = defaultdict(list)
    for number, line in enumerate(lines):
        places[line.strip()].append(number)
    votes: Counter[int] = Counter()
    for index, line in enumerate(old):
        matches = places[line.strip()]
        if len(matches) > 100:
            continue
        for number in matches:
            votes[max(number - index, 0)] += 1000 // len(matches)
    fallback = max(min(expected_at, len(lines) - len(old)), 0)
    return max(votes, key=lambda start: (votes[start], -abs(start - expected_at)), default=fallback)


def _cause(lines: list[bytes], hunk: Hunk, found: list[bytes]) -> str:
    old = hunk.old
    new = hunk.new
    if all(line[:1] != b" " for line in hunk.lines) and (found == old or not old):
        return "it has no context lines to place it by"
    if found == old:
        return "its lines are there, but it is tied to the file's start or end, or an earlier hunk changed them"
    if new and b"\n" + b"".join(new) in b"\n" + b"".join(lines):
        return "the file has this change already"
    if [line.rstrip(b"\r\n") for line in found] == [line.rstrip(b"\r\n") for line in old]:
        return "only the line ends differ"
    if [line.split() for line in found] == [line.split() for line in old]:
        return "only white space differs"
    return "the file's lines differ"


def _visible(line: bytes) -> str:
    text = show(line.removesuffix(b"\n")).replace("\r", "\\r").replace("\t", "\\t")
    if not line.endswith(b"\n"):
        text += "<no newline>"
    return text


def _columns(old: list[bytes], lines: list[bytes], start: int) -> str:
    same = next((i for i, (a, b) in enumerate(zip(old, lines[start:], strict=False)) if a != b), 0)
    skipped = max(same - 2 * _CONTEXT, 0)
    old = old[skipped : skipped + _MAX_COMPARED]
    start = start + skipped
    found = lines[start : start + len(old) + _CONTEXT]
    rows: list[tuple[bool, str, str, str]] = []
    opcodes = SequenceMatcher(None, old, found, autojunk=False).get_opcodes()
    if len(opcodes) > 1 and opcodes[-1][0] == "insert":  # the file's lines below the hunk
        opcodes.pop()
    for tag, a0, a1, b0, b1 in opcodes:
        for a, b in zip_longest(range(a0, a1), range(b0, b1)):
            left = ""
            if a is not None:
                left = _visible(old[a])
            if b is None:
                number = ""
                right = ""
            else:
                number = str(start + b + 1)
                right = _visible(found[b])
            rows.append((tag != "equal", left, number, right))

    width = min(max([len("the patch expects"), *(len(row[1]) for row in rows)]), _MAX_WIDTH)
    differing = [i for i, row in enumerate(rows) if row[0]] or [0]
    shown = sorted({j for i in differing[:20] for j in range(i - 2 * _CONTEXT, i + 2 * _CONTEXT) if 0 <= j < len(rows)})
    table = [f"  {'the patch expects':{width}} |  line  the file has"]
    for differs, left, number, right in (rows[i] for i in shown):
        if len(left) > width and differs:  # cutting it could hide the difference
            table += [f"! {left}", f"! {'':{width}} | {number:>5}  {right}"]
        else:
            if len(left) > width:
                left = left[: width - 3] + "..."
            mark = "!" if differs else " "
            table.append(f"{mark} {left:{width}} | {number:>5}  {right}".rstrip())
    return "\n".join(table)
