"""libgit2's merge of three texts, which is git's own. pygit2 has it only for stored UTF-8 files, with no options."""

import ctypes
from ctypes import byref, c_char_p, c_size_t, c_uint, c_ushort, c_void_p
from functools import cache, lru_cache

LONG_MARKER = 83  # a length that no source has

# As in git2/merge.h.
_VERSION = 1
_FAVOR_UNION = 3
_STYLE_DIFF3 = 2


class _FileInput(ctypes.Structure):
    _fields_ = (("version", c_uint), ("ptr", c_char_p), ("size", c_size_t), ("path", c_char_p), ("mode", c_uint))


class _FileOptions(ctypes.Structure):
    _fields_ = (
        ("version", c_uint),
        ("ancestor_label", c_char_p),
        ("our_label", c_char_p),
        ("their_label", c_char_p),
        ("favor", c_uint),
        ("flags", c_uint),
        ("marker_size", c_ushort),
    )


class _FileResult(ctypes.Structure):
    _fields_ = (("automergeable", c_uint), ("path", c_void_p), ("mode", c_uint), ("ptr", c_void_p), ("len", c_size_t))


@cache
def _library() -> ctypes.CDLL:
    """Return the libgit2 that pygit2 has loaded, through the module that links to it."""
    from pygit2 import _pygit2

    return ctypes.CDLL(_pygit2.__file__)


@lru_cache(maxsize=32)
def merge_bytes(
    base: bytes,
    ours: bytes,
    theirs: bytes,
    *,
    labels: tuple[bytes, bytes] = (b"ours", b"theirs"),
    union: bool = False,
    shows_base: bool = False,
) -> tuple[bytes, bool]:
    """Merge three texts by lines, and say whether they conflict. With `union`, a conflict keeps both sides.

    With `shows_base` each conflict has the base's lines too, and markers of LONG_MARKER characters.
    """
    options = _FileOptions(_VERSION, b"base", *labels)
    if union:
        options.favor = _FAVOR_UNION
    if shows_base:
        options.flags = _STYLE_DIFF3
        options.marker_size = LONG_MARKER
    inputs = [_FileInput(_VERSION, text, len(text)) for text in (base, ours, theirs)]
    result = _FileResult()
    if _library().git_merge_file(byref(result), *map(byref, inputs), byref(options)):
        raise MemoryError  # or a text is past its limit of 1 GiB
    merged = ctypes.string_at(result.ptr or 0, result.len), not result.automergeable
    _library().git_merge_file_result_free(byref(result))
    return merged
