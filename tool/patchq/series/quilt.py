"""quilt's `series` file: a patch on each line, perhaps with its -p level, and comments."""

import re
from collections import defaultdict
from pathlib import PurePosixPath

SERIES = "series"


def read_entry(line: str) -> tuple[str, int | None] | None:
    """Return the file and the -p level, if any, that a line gives."""
    entry = re.sub(r"(^|\s)#.*", "", line.removeprefix("\ufeff")).strip()
    if not entry:
        return None
    match = re.fullmatch(r"(.*?)(?:\s+-p\s*(\d))?", entry)
    assert match
    file = PurePosixPath(match[1]).as_posix()
    if match[2]:
        return file, int(match[2])
    return file, None


def rewrite_series(text: str, patches: list[tuple[str, str, int | None]]) -> str:
    """List these patches: each one's old name, if any, new name and -p level. Comments move with the line below."""
    end = "\r\n" if "\r\n" in text else "\n"
    staying = {old for old, _, _ in patches}
    top: list[str] = []
    loose: list[str] = []
    blocks: dict[str, list[str]] = defaultdict(list)
    is_first = True
    old_lines = []
    if text:
        old_lines = text.removeprefix("\ufeff").removesuffix(end).split(end)
    for line in old_lines:
        entry = read_entry(line)
        if entry is None:
            if is_first:
                top.append(line)
            else:
                loose.append(line)
            continue
        is_first = False
        if entry[0] in staying:
            blocks[entry[0]] = [*loose, line]
            loose = []
    if [(old, old) for old in blocks] == [(old, new) for old, new, _ in patches] and len(blocks) == _count(text):
        return text
    lines = top
    for old, new, strip in patches:
        if blocks[old]:
            *comments, line = blocks[old]
        else:
            comments = []
            if strip in (None, 1):
                line = new
            else:
                line = f"{new} -p{strip}"
        if old:
            line = line.replace(old, new, 1)
        lines += [*comments, line]
    mark = ""
    if text.startswith("\ufeff"):
        mark = "\ufeff"
    return mark + "".join(line + end for line in lines + loose)


def _count(text: str) -> int:
    return sum(read_entry(line) is not None for line in text.split("\n"))
