"""Each format holds the verdicts, and a patch's words and logs stay text in it."""

import json
import re
from dataclasses import replace
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

from patchq.gate.report.formats import markdown
from patchq.gate.report.model import PatchEntry, Report
from support.gate import MARKUP_LOG, MARKUP_SUBJECT, Gated, Page, message, numbers
from support.queue import git, write


@pytest.fixture
def queue(tmp_path):
    return Gated(tmp_path)


def written(queue, *args, code):
    folder = queue.root.parent / args[0]
    flags = [word for name in ("junit", "markdown", "html", "save") for word in (f"--{name}", str(folder / name))]
    result = queue.run(*args, *flags, "--json", "--github", code=code)
    return result, {file.name: file.read_text() for file in folder.iterdir()}


def results(junit):
    cases = ElementTree.fromstring(junit).iter("testcase")
    return {case.get("name"): [part.tag for part in case if part.tag != "system-out"] for case in cases}


def test_every_format_of_a_proof(queue, tmp_path):
    git(tmp_path, "init", "--quiet")  # so the project is a folder of a repository
    queue.fix(
        "1-proven",
        numbers(_5="<b>five</b>"),
        f"{MARKUP_LOG}; grep five numbers.txt || ! echo no-five",
        subject=MARKUP_SUBJECT,
    )
    queue.fix("2-a,b:100%", {"b": "x\n"}, f"{MARKUP_LOG}; false")
    queue.add("3-waived", numbers(_5="<b>five</b>", _30="x"), "Subject\n\nTest: none (<i>a comment</i>)")
    result, files = written(queue, "check", "--prove", code=1)

    assert [patch["verdict"] for patch in json.loads(result.stdout)["patches"]] == ["proven", "failing", "waived"]
    assert "forged" not in result.stdout and "forged" in json.loads(files["save"])["patches"][0]["runs"][0]["output"]

    expected = {"1-proven.patch": [], "2-a,b:100%.patch": ["failure"], "3-waived.patch": ["skipped"]}
    assert results(files["junit"]) == expected
    log = "</pre><script>alert(1)</script>]]>\n::error::forged\nred \\x01\\x00\\xff\n"
    assert log in ElementTree.fromstring(files["junit"]).find(".//system-out").text

    page = Page(files["html"])
    assert page.tags.isdisjoint({"script", "img", "i", "link"}) and page.links == page.ids & page.links != set()
    for text in (MARKUP_SUBJECT, log, "no-five", "+<b>five</b>", "something goes wrong", "Pending", "<i>a comment</i>"):
        assert text in page.text
    assert re.search(r"numbers\.txt\s+1-proven\.patch 3-waived\.patch", page.text)

    row = next(line for line in files["markdown"].split("\n") if line.startswith("| proven"))
    assert re.split(r"(?<!\\)\|", row)[3] == " `` " + MARKUP_SUBJECT.replace("|", "\\|") + " `` "

    obeyed = re.sub(r"(?ms)^::stop-commands::(\w+)$.*?^::\1::\n", "", result.stderr).splitlines()
    assert "forged" in result.stderr and [line.split()[0] for line in obeyed] == ["::error", "::warning", "::warning"]
    level, file, line, text = re.fullmatch(r"::(\w+) file=([^,:]*),line=(\d+),title=[^,:]*::(.*)", obeyed[0]).groups()
    assert level == "error" and unquote(text).startswith("exit status 1\n`patchq bisect")
    assert (tmp_path / unquote(file)).read_text().split("\n")[int(line) - 1].startswith("Test: ")

    _, again = written(queue, "report", str(tmp_path / "check/save"), code=1)
    assert again == files


@pytest.mark.parametrize("options", [[], ["--prove"]])
def test_reports_are_written_where_the_series_does_not_apply(queue, options):
    queue.fix("1-sound", {"a": "x\n"}, "true")
    patch = queue.add("2-stale", numbers(_5="five"), message("Test: a"))
    patch.write_text(patch.read_text().replace("-line 5", "-line five"))
    write(queue.patches, {"series": "1-sound.patch\n2-stale.patch\nabsent.patch\n"})
    result, files = written(queue, "check", *options, code=1)
    assert [finding["rule"] for finding in json.loads(result.stdout)["findings"]] == ["series-file", "does-not-apply"]
    sound = ["failure"] if options else []
    assert results(files["junit"]) == {"1-sound.patch": sound, "2-stale.patch": ["failure"], "series": ["failure"]}
    assert "the patch expects" in Page(files["html"]).text and "does-not-apply" in files["markdown"]


def test_a_summary_stays_under_githubs_limit_and_keeps_what_fails():
    entries = [replace(PatchEntry.absent(f"{n}-{'é' * 150}", n), verdict="waived") for n in range(5000)]
    entries.append(replace(PatchEntry.absent("the-last", 5001), verdict="vacuous"))
    summary = markdown(Report("cpu", [], "", "tree", "patches", True, False, [1, 1], entries, [], []))
    assert 900_000 < len(summary.encode()) < 1 << 20
    assert "| **vacuous** | ` the-last ` |" in summary and "cut short" in summary
