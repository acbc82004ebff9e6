import codecs

import pytest

from support.gate import TABLES, Gated, message, numbers
from support.queue import FILES, commit, git, write

WAIVED = message("Test: none (not the point here)")


@pytest.fixture
def queue(tmp_path):
    return Gated(tmp_path)


def line(queue, finding):
    return (queue.patches / finding["file"]).read_text().split("\n")[finding["line"] - 1]


def test_a_sound_series_has_no_findings_however_it_was_saved_and_nothing_is_built_or_applied(queue):
    patch = queue.fix("1-a", numbers(_5="five"), "true")
    patch.write_bytes(codecs.BOM_UTF8 + patch.read_bytes().replace(b"\n", b"\r\n"))
    queue.add("2-b", {"doc.rst": "Heading\n=======\n"}, WAIVED)
    report = queue.json("check")
    assert report["findings"] == [] and report["ok"]
    assert [(p["file"], p["verdict"]) for p in report["patches"]] == [("1-a.patch", "not run"), ("2-b.patch", "waived")]
    assert queue.builds() == 0 and not queue.worktree.exists()


def test_every_finding_comes_in_one_run_with_its_line_and_remedy(queue):
    queue.add("01-first", numbers(_5="five"), WAIVED)
    queue.add("01-twice", {"twice": "x\n"}, WAIVED)
    cut = queue.add("02-cut", {"cut": "a\nb\nc\n"}, WAIVED)
    cut.write_bytes(cut.read_bytes().partition(b"+c\n")[0])
    write(queue.patches, {"03-blank.patch": ""})
    stale = queue.add("04-stale", {"src/a.c": "int a = 1;\n"}, WAIVED)
    stale.write_text(stale.read_text().replace("-int a;", "-long a;"))
    queue.add("05-follows", {"src/a.c": "int a = 2;\n"}, WAIVED)
    queue.add("06-markers", {"markers": "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n"}, WAIVED)
    queue.add("07-bare", {"bare": "x\n"}, "Only a subject\n\nTest: none\nSigned-off-by: A <a@example.com>")
    queue.add("08-absent", {"absent": "x\n"}, message("Test: tests/absent.py::test_x"))
    moved = queue.add("09-moved", numbers(_5="five", _20="twenty"), WAIVED)
    moved.write_text(moved.read_text().replace("@@ -17,7 +17,7", "@@ -15,7 +15,7"))
    queue.add("10-undoes", numbers(_20="twenty", _30="thirty"), WAIVED)
    trailers = ("Test: a", "Kind: feture", "Test-Needs: cpo", "Depends-On: 11")
    queue.add("11-typos", {"typos": "x\n"}, message(*trailers).replace("Pending", "Pendng"))

    findings = queue.json("check", code=1)["findings"]
    assert [(f["file"][3:-6], f["rule"], f["level"]) for f in findings] == [
        ("first", "undone", "warning"),
        ("twice", "duplicate-number", "error"),
        ("cut", "malformed", "error"),
        ("blank", "empty", "error"),
        ("stale", "does-not-apply", "error"),
        ("follows", "does-not-apply", "error"),
        ("markers", "conflict-markers", "error"),
        ("bare", "no-explanation", "warning"),
        ("bare", "no-status", "warning"),
        ("bare", "no-test", "error"),
        ("absent", "missing-test", "error"),
        ("moved", "offset", "warning"),
        *[("typos", "bad-trailer", "error")] * 3,
        ("typos", "no-status", "warning"),
    ]
    assert all(finding["remedy"] and "patchq apply" not in finding["remedy"] for finding in findings)
    by_name = {finding["file"][3:-6]: finding for finding in findings}
    assert by_name["first"]["message"] == "10-undoes.patch wholly undoes 01-first.patch"
    assert "01-first.patch and 01-twice.patch" in by_name["twice"]["message"]
    assert "Mend 04-stale.patch first" in by_name["follows"]["remedy"]
    starts = {"cut": "@@", "stale": "@@", "markers": "+<<<<<<<", "absent": "Test: ", "moved": "@@ -15"}
    assert all(line(queue, by_name[name]).startswith(start) for name, start in starts.items())
    assert [line(queue, f) for f in findings[-4:-1]] == list(trailers[1:])
    assert [f["remedy"] for f in findings[-4:-2]] == ["Did you mean `feature`?", "Did you mean `cpu`?"]

    # One patch's findings, those that it shares with another, and whatever keeps the series from applying.
    assert {file[3:-6] for _, _, file in queue.findings("undoes", code=1)} == {
        "first",
        "cut",
        "blank",
        "stale",
        "follows",
    }
    assert "error: 04-stale.patch:" in queue.run("check", code=1).stdout
    assert set(queue.verdicts(code=1).values()) == {"not run", "waived"} and queue.builds() == 0


def test_a_series_file_that_disagrees_with_the_folder(queue):
    for name in ("1-a", "1-b", "off", "forgotten"):
        queue.add(name, {name: "x\n"}, WAIVED)
    series = "1-a.patch\r\ngone.patch\r\n1-b.patch\r\n1-a.patch\r\n# off.patch\r\nlost.patch\r\n"
    write(queue.patches, {"series": series, "sub/deep.patch": ""})
    findings = queue.json("check", code=1)["findings"]
    assert {finding["rule"] for finding in findings} == {"series-file"}
    places = [("forgotten.patch", 1), ("series", 2), ("series", 4), ("series", 6), ("sub/deep.patch", 1)]
    assert [(finding["file"], finding["line"]) for finding in findings] == places
    assert (queue.patches / "series").read_bytes() == series.encode() and (queue.patches / "sub/deep.patch").exists()


def test_each_rule_has_a_level_and_a_patch_may_be_excused(queue):
    queue.add("1-a", {"a": "x\n"}, "Adopted")
    queue.add("2-b", {"b": "x\n"}, "Adopted")
    rules = '[check.rules]\nno-test = "warning"\nno-explanation = "off"\nno-status = "%s"\n'
    tables = '[patches.b]\nallow = ["no-test"]\nstatus = "Backport [v2]"'
    queue.configure(rules % "warning" + tables)
    assert queue.findings() == [("no-test", "warning", "1-a.patch"), ("no-status", "warning", "1-a.patch")]
    queue.configure(rules % "error" + tables)
    assert ("no-status", "error", "1-a.patch") in queue.findings(code=1)
    queue.configure('[check.rules]\nno-tests = "off"')
    assert "Did you mean `no-test`?" in queue.run("check", code=2).stderr
    queue.configure('[patches.a]\nstatus = "Pending"\n[patches.1]\nkind = "feature"')
    assert "are both for 1-a.patch" in queue.run("check", code=2).stderr


def test_a_series_that_does_not_apply_is_never_proven_whatever_the_rules_say(queue):
    commit(queue.fork, {"absent": "x\n"})
    queue.fix("1-a", {"absent": "y\n"}, "true")
    queue.configure(TABLES + '[check.rules]\ndoes-not-apply = "off"')
    assert queue.findings() == []
    assert queue.prove(code=1)["a"]["reason"] == "the series does not apply"


KERNEL = """\
void %(name)s_scale(float *x, int n) {
%(indent)sassert(x != NULL && n > 0);
%(indent)sint blocks = n / BLOCK_SIZE;
%(indent)slaunch(x, blocks);
%(indent)sreturn;
}

void %(name)s_clear(float *x, int n) {
%(indent)sassert(x != NULL && n > 0);
%(indent)s%(name)s_fill(x, n, 0);
}
"""


def test_the_forgotten_twin(tmp_path):
    cuda, sycl = KERNEL % {"name": "cuda", "indent": "    "}, "\n" + KERNEL % {"name": "sycl", "indent": "\t"}
    queue = Gated(tmp_path, files=FILES | {"cuda/k.cu": cuda, "sycl/ops/k.cpp": sycl, "cuda-docs/k.txt": cuda})
    queue.configure('[check]\nsiblings = [["cuda", "sycl/"]]')

    def twins(old, new):
        git(queue.fork, "reset", "--quiet", "--hard", queue.commit)
        queue.add("1-a", {"cuda/k.cu": cuda.replace(old, new, 1)}, WAIVED)
        return queue.json("check")["findings"]

    assert twins("cuda_fill(x, n, 0)", "cuda_zero(x, n)") == []
    # This line is in both, but the patch leaves it standing elsewhere, and its surroundings differ.
    assert twins("n > 0);\n    cuda_fill", "n >= 0);\n    cuda_fill") == []
    (added,) = twins("    launch(", "    if (!blocks) return;\n    launch(")
    assert added["message"].endswith("the same lines at sycl/ops/k.cpp:4")
    (changed,) = twins("n / BLOCK_SIZE", "(n + BLOCK_SIZE - 1) / BLOCK_SIZE")
    assert (changed["rule"], changed["level"]) == ("forgotten-twin", "warning")
    assert changed["message"] == "it changes cuda/k.cu, and no patch changes the same lines at sycl/ops/k.cpp:4"
    assert line(queue, changed) == "-    int blocks = n / BLOCK_SIZE;"

    queue.add("2-b", {"sycl/ops/k.cpp": sycl.replace("n / BLOCK_SIZE", "ceil_div(n, BLOCK_SIZE)")}, WAIVED)
    assert queue.findings() == []
    queue.configure('[check]\nsiblings = [["cuda", "sicl"]]')
    assert "names sicl" in queue.run("check", code=2).stderr
