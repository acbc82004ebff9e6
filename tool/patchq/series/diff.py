"""Read a diff, git's or a plain unified or context one, into file changes."""

import re
from dataclasses import replace

from patchq import limits
from patchq.errors import PatchError
from patchq.series.binary import read_binary
from patchq.series.context_hunks import STARS, read_context_hunks
from patchq.series.cursor import Cursor
from patchq.series.header_names import HeaderName, is_at_epoch, read_git_names, read_name, stripped, unquote
from patchq.series.hunks import is_lone_header, read_hunks
from patchq.series.mail import STAT_SUMMARY
from patchq.series.model import EXECUTABLE, REGULAR, SUBMODULE, SYMLINK, Action, FileChange, Hunk
from patchq.treepath import is_git_metadata, leaves_tree, show

GIT = b"diff --git "
_FIELD = re.compile(
    rb"(old mode|new mode|deleted file mode|new file mode|(?:copy|rename) (?:from|to)|(?:dis)?similarity index|index) "
    rb"(.*?)\r?\n"
)
_NO_DATA = re.compile(rb"Binary files .* differ\r?\n")
_MAX_STRAY_LINES = 10  # between git's header and the `---` line


class TruncatedHeaderError(PatchError):
    """git's header promises new content, and no hunk follows."""


def starts_change(cursor: Cursor) -> bool:
    return cursor.peek().startswith(GIT) or _starts_plain(cursor)


def _starts_plain(cursor: Cursor, ahead: int = 0) -> bool:
    first, second, third = (cursor.peek(ahead + index) for index in range(3))
    if first.startswith(b"*** "):
        return second.startswith(b"--- ") and third.startswith(STARS)
    if third.startswith(b"index "):  # put back by hand, in the wrong place
        third = cursor.peek(ahead + 3)
    has_both_names = first.startswith(b"--- ") and second.startswith(b"+++ ") and third.startswith(b"@@ ")
    return has_both_names or is_lone_header(first, second)


def pass_over_stray_header(cursor: Cursor, strip: int) -> bool:
    """Take the rest of the file if that is a header whose hunks are missing, as a diff cut up at each `---` ends."""
    if not cursor.peek().startswith(GIT):
        return False
    end = cursor.index + 1
    while end < len(cursor.lines) and (_FIELD.fullmatch(cursor.lines[end]) or not cursor.lines[end].strip()):
        end += 1
    # Below a diffstat, the patch was meant to have those hunks.
    if end < len(cursor.lines) or any(map(STAT_SUMMARY.fullmatch, cursor.lines)):
        return False
    try:
        read_change(Cursor(cursor.file, cursor.lines[cursor.index :]), strip)
    except PatchError as error:
        if isinstance(error, TruncatedHeaderError):
            cursor.index = end
    return cursor.index == end


def read_change(cursor: Cursor, strip: int) -> FileChange:
    """Read one file's change. `strip` is patch's -p: the number of leading folders to drop from names."""
    if cursor.peek().startswith(GIT):
        change = _read_git(cursor, strip)
    else:
        change = _read_plain(cursor, strip)
    for path in (change.source, change.path):
        problem = _problem_with(path)
        if problem:
            raise cursor.error(problem, change.line)
    return change


def _problem_with(path: bytes) -> str:
    if len(path) > limits.PATH_LENGTH.most:
        return f"this path is longer than the limit of {limits.PATH_LENGTH}"
    if leaves_tree(path):
        return f"the path `{show(path)}` points outside the work tree"
    if is_git_metadata(path):
        return f"the path `{show(path)}` points into a .git folder"
    if any(len(part) > 255 for part in path.split(b"/")):
        return "a name in this path is longer than the 255 bytes that file systems take"
    return ""


def refuse_missing_data(cursor: Cursor) -> None:
    if _NO_DATA.fullmatch(cursor.peek()):
        raise cursor.error(
            "the patch says that a binary file differs, but does not hold its content",
            remedy="Make the patch again with `git format-patch` or `git diff --binary`.",
        )


def _mode(cursor: Cursor, text: bytes, line: int) -> int:
    mode = 0
    if re.fullmatch(rb"[0-7]{6}", text):
        mode = int(text, 8)
    if mode == SUBMODULE:
        raise cursor.error("the patch changes a submodule's commit, and a series can change only its files", line)
    if mode != SYMLINK and mode >> 9 != REGULAR >> 9:
        raise cursor.error(f"`{show(text)}` is not the mode of a file or a symlink", line)
    if mode == SYMLINK:
        return mode
    if mode & 0o100:
        return EXECUTABLE
    return REGULAR


def _read_git(cursor: Cursor, strip: int) -> FileChange:
    start = cursor.line
    header = cursor.take()[len(GIT) : -1].removesuffix(b"\r")
    if len(header) > 10 * limits.PATH_LENGTH.most:  # two names, and quoting makes four bytes of one
        raise cursor.error(f"these paths are longer than the limit of {limits.PATH_LENGTH}", start)
    fields = {}
    while match := _FIELD.fullmatch(cursor.peek()):
        fields[match[1].decode()] = match[2]
        cursor.take()

    old_id, _, rest = show(fields.get("index", b"")).partition("..")
    new_id, index_mode = [*rest.split(), "", ""][:2]
    for known_mode in (index_mode.encode(), fields.get("deleted file mode")):
        if known_mode:
            _mode(cursor, known_mode, start)
    mode_text = fields.get("new file mode") or fields.get("new mode")
    mode = None
    if mode_text:
        mode = _mode(cursor, mode_text, start)
    action = Action.MODIFY
    if "new file mode" in fields:
        action = Action.CREATE
    elif "deleted file mode" in fields:
        action = Action.DELETE
    stays_empty = action is not Action.MODIFY and "e69de29" in (old_id[:7], new_id[:7])
    has_new_content = old_id != new_id and not stays_empty
    moved = _moved(fields, strip)
    promises_content = has_new_content or (action is Action.MODIFY and not mode and not moved)

    if promises_content and action is not Action.DELETE:
        _skip_stray_lines(cursor)
    if _starts_plain(cursor) and (promises_content or _is_same_file(cursor, header, moved, strip)):
        change = _read_plain(cursor, strip)
        if header != header.rstrip() and all(line.endswith(b" \n") for line in change.hunks[0].lines):
            raise cursor.error("spaces have been added at the end of this line, and of the hunks' lines", start)
    else:
        change = _read_without_names(cursor, header, moved, strip, start, is_deletion=action is Action.DELETE)
        if promises_content and not (change.hunks or change.binary or (action is Action.DELETE and len(old_id) >= 7)):
            cause = f"the patch is truncated: no hunk follows the header for {show(change.path)}"
            raise TruncatedHeaderError(cursor.file, start, cause)

    if moved:
        change = replace(change, action=moved[0], source=moved[1], path=moved[2], other_paths=())
    elif action is not Action.MODIFY:
        change = replace(change, action=action)
    return replace(change, line=start, mode=mode, old_id=old_id, new_id=new_id)


def _moved(fields: dict[str, bytes], strip: int) -> tuple[Action, bytes, bytes] | None:
    """Return a rename or a copy, with its two paths. git writes those with no `a/` or `b/`."""
    for action in (Action.RENAME, Action.COPY):
        old = fields.get(f"{action.value} from")
        new = fields.get(f"{action.value} to")
        if old and new:
            source, path = (stripped(unquote(name), max(strip - 1, 0)).path for name in (old, new))
            return action, source, path
    return None


def _skip_stray_lines(cursor: Cursor) -> None:
    """Pass over blank lines, or another tool's headers, between git's header and the `---` line."""
    for ahead in range(_MAX_STRAY_LINES):
        if _starts_plain(cursor, ahead):
            cursor.index += ahead
            return
        if cursor.peek(ahead).startswith((GIT, b"@@ ", b"GIT binary patch", b"Binary files ")):
            return


def _is_same_file(cursor: Cursor, header: bytes, moved: tuple[Action, bytes, bytes] | None, strip: int) -> bool:
    """Whether the `---` and `+++` lines below a header that needs none are its own, and not another diff's."""
    names = read_git_names(header, strip)
    if moved:
        own = list(moved[1:])
    elif names:
        own = [names[0].path]
    else:
        return True
    found = (read_name(cursor.peek(ahead), strip) for ahead in (0, 1))
    return any(name and name.path in own for name in found)


def _read_without_names(
    cursor: Cursor, header: bytes, moved: tuple[Action, bytes, bytes] | None, strip: int, start: int, is_deletion: bool
) -> FileChange:
    """Read a change that only git's header names: of a mode, a binary file or an empty one, a rename or a copy."""
    names = read_git_names(header, strip)
    if not (names or moved):
        raise cursor.error(
            "the two names in this header differ, and no rename follows",
            start,
            remedy="Make the patch with git's a/ and b/ prefixes, or give its -p level as `strip` in patchq.toml.",
        )
    binary = None
    if cursor.peek().startswith(b"--- ") and cursor.peek(1).startswith(b"+++ ") and not _starts_plain(cursor):
        raise cursor.error("the patch is truncated: no hunk follows this header", start)
    if cursor.peek() == b"GIT binary patch\n":
        cursor.take()
        binary = read_binary(cursor)
    elif is_deletion and _NO_DATA.fullmatch(cursor.peek()):  # the `index` line says which file goes
        cursor.take()
    refuse_missing_data(cursor)
    change = FileChange(start, Action.MODIFY, b"", b"", read_hunks(cursor), binary)
    if names:
        path = _path_of(names[1])
        return replace(_with_names(change, *names), source=path, path=path)
    if header.lstrip(b'"').startswith(b"a/"):
        return replace(change, prefixes=(b"a/", b"b/"))
    return change


def _read_plain(cursor: Cursor, strip: int) -> FileChange:
    start = cursor.line
    old_line = new_line = cursor.take()
    if not is_lone_header(old_line, cursor.peek()):
        new_line = cursor.take()
    old = read_name(old_line, strip)
    new = read_name(new_line, strip)
    if cursor.peek().startswith(b"index "):
        cursor.take()
    if old_line.startswith(b"*** "):
        hunks = read_context_hunks(cursor)
    else:
        hunks = read_hunks(cursor)
    action = Action.MODIFY
    if old is None or (is_at_epoch(old_line) and not hunks[0].old):
        action = Action.CREATE
    elif new is None or (is_at_epoch(new_line) and not hunks[0].new):
        action = Action.DELETE
    # As in `git apply`, the new name counts, unless it is the old one with a suffix such as `.new`.
    names = [name for name in (new, old) if name]
    if old and new and new.path.startswith(old.path):
        names.reverse()
    if not names:
        raise cursor.error("both sides of this diff are /dev/null", start)
    # An absolute name can find a file that is there, but does not say where a new one goes.
    if action is Action.CREATE:
        paths = [_path_of(name) for name in names]
    else:
        paths = [name.path for name in names]
    paths += [name.first_word for name in names if name.first_word]
    usable = [path for path in dict.fromkeys(paths) if not _problem_with(path)] or paths[:1]
    change = FileChange(start, action, usable[0], usable[0], hunks, other_paths=tuple(usable[1:]))
    if new_line.endswith(b"\r\n"):  # this file's part was saved with CRLF, though not the whole patch
        change = replace(change, hunks=tuple(map(_without_carriage_returns, hunks)), line_ends_lost=True)
    return _with_names(change, *names)


def _path_of(name: HeaderName) -> bytes:
    if name.is_absolute:
        return name.prefix + name.path
    return name.path


def _with_names(change: FileChange, *names: HeaderName) -> FileChange:
    prefixes = tuple(name.prefix for name in names)
    is_too_shallow = all(name.is_too_shallow for name in names)
    return replace(change, prefixes=prefixes, is_too_shallow=is_too_shallow)


def _without_carriage_returns(hunk: Hunk) -> Hunk:
    return replace(hunk, lines=tuple(re.sub(rb"\r(?=\n?\Z)", b"", line) for line in hunk.lines))
