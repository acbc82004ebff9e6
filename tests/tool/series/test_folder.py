import pytest

from patchq.config.gate import PatchSettings
from patchq.errors import PatchError, UsageError
from patchq.series.folder import PatchFile, read_folder, select
from patchq.series.metadata import read_metadata
from support.queue import write

SERIES = [PatchFile(name, b"") for name in ("0001-fix.patch", "0002-fix-more.diff", "10-same.patch", "11-same.patch")]
DIFF = "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n"


def test_order_is_by_number_then_name_with_unnumbered_last(tmp_path):
    ordered = ["2-z.patch", "0009-a.diff", "9-b.patch", "10-a.patch", "a.patch"]
    write(tmp_path, dict.fromkeys([*ordered, "README.md", "1-a.patch~", "1-a.patch.orig", "._1-a.patch"], ""))
    assert [patch.file for patch in read_folder(tmp_path)] == ordered


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"sub/1.patch": ""}, "sub/1.patch:1: .*no `series` file lists it"),
        ({"series": "\nabsent.patch\n"}, "series:2: .*no such file"),
        ({"series": "a\na\n", "a": ""}, "series:2: .*twice"),
    ],
)
def test_a_folder_that_cannot_be_ordered(tmp_path, files, message):
    write(tmp_path, files)
    with pytest.raises(PatchError, match=message):
        read_folder(tmp_path)


def test_a_patch_past_the_size_limit_is_not_read(tmp_path):
    with (tmp_path / "1.patch").open("wb") as file:
        file.truncate((128 << 20) + 1)
    with pytest.raises(PatchError, match="limit of 128 MiB"):
        read_folder(tmp_path)


@pytest.mark.parametrize(
    ("reference", "index"),
    [("1", 0), ("0002", 1), ("fix", 0), ("fix-m", 1), ("0002-f", 1), ("11-same", 3), ("patches/10-same.patch", 2)],
)
def test_references(reference, index):
    assert select(SERIES, reference) is SERIES[index]


@pytest.mark.parametrize(
    ("reference", "message"), [("same", "2 patches"), ("f", "2 patches"), ("3", "no patch"), ("", "no patch")]
)
def test_bad_references(reference, message):
    with pytest.raises(UsageError, match=message):
        select(SERIES, reference)


def test_trailers_come_from_the_end_of_the_message():
    message = (
        "Subject\n\nTest: not a trailer\n\nProse.\n\nTest: a.py\ntest: b.py::c\nKind: feature\n\nSigned-off-by: x\n"
    )
    (patch,) = read_metadata([PatchFile("1.patch", (message + DIFF).encode())], {})
    assert (patch.tests, patch.kind, patch.waiver) == (("a.py", "b.py::c"), "feature", "")


def test_patchq_toml_speaks_for_an_adopted_patch():
    files = [PatchFile("1-a.patch", f"Why\n\nTest: a.py\n{DIFF}".encode())]
    (patch,) = read_metadata(files, {"a": PatchSettings("none (only comments)", "Pending")})
    assert (patch.tests, patch.waiver, patch.upstream_status) == ((), "only comments", "Pending")
    with pytest.raises(UsageError, match=r"\[patches.b\]: no patch matches"):
        read_metadata(files, {"b": PatchSettings()})
