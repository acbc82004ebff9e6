"""Random queues whose tests are disabled, renamed, deleted or do not compile, against the known truth and shards."""

import os
import random

import pytest

from support.gate import Gated, message
from support.queue import Executable, write

SLOTS = range(8)
# It "compiles" all cases with a tool, and then runs those of one name. patchq knows none of its words.
RUNNER = """cd "$PATCHQ_SOURCE"
for needed in $(sed -n 's/^# needs //p' cases/*) ""; do
    translate && { test -z "$needed" || grep -q yes $needed; } || { echo "Traduko malsukcesis"; exit 1; }
done
for case in cases/${1:-*}; do
    test -e $case || continue
    if test -e disabled/${case#*/}; then status=notrun; elif sh $case; then status=run; else status=fail code=1; fi
    test $status = notrun || echo "$case: $status"
    rows="$rows<testcase name='${case#*/}' status='$status'/>"
done
echo Fino; test -z "$REPORT" || echo "<testsuite>$rows</testsuite>" > "$PATCHQ_JUNIT"; exit ${code:-0}
"""


def change(kind, slot):
    """A patch's files and its `Test:` value."""
    fix = {f"value{slot}": "yes\n", f"cases/own{slot}": f"grep -q yes value{slot}\n"}
    return {
        "fix": (fix, f"own{slot}"),
        "renamed": (fix, f"old{slot}"),
        "idle": (fix | {f"cases/own{slot}": "true\n"}, f"own{slot}"),
        "uncompiled": (fix | {f"cases/own{slot}": f"# needs value{slot}\n"}, f"own{slot}"),
        "disabled": ({f"cases/own{slot}": "false\n", f"disabled/own{slot}": "x\n"}, f"own{slot}"),
        "deleter": ({f"cases/theirs{slot}": None}, "none (it removes a test)"),
        "disabler": ({f"disabled/theirs{slot}": "x\n"}, "none (it disables a test)"),
    }[kind]


def truth(kind, has_report, tool_works):
    if kind in ("deleter", "disabler"):
        return "waived"
    if not tool_works:
        return "failing"
    disabled = "not run" if has_report else "failing"
    return {"fix": "proven", "renamed": "failing", "idle": "vacuous", "uncompiled": "broken", "disabled": disabled}[
        kind
    ]


def summary(report):
    verdicts = {patch["file"]: patch["verdict"] for patch in report["patches"]}
    return verdicts, {(test["verdict"], *test["patches"]) for test in report["suites"][0]["tests"]}


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))])
@pytest.mark.parametrize("has_report", [True, False])
def test_each_verdict_is_the_true_one_whole_and_in_shards(tmp_path, monkeypatch, has_report, seed):
    rng = random.Random(f"{has_report} {seed}")
    files = {f"value{slot}": "no\n" for slot in SLOTS} | {f"cases/theirs{slot}": "true\n" for slot in SLOTS}
    queue = Gated(tmp_path, files=files)
    write(queue.root, {"run.sh": RUNNER})
    queue.configure('[test]\ncommand = "sh run.sh {tests}"\nsuite = "sh run.sh"\nkeep = ["cases/**"]')
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("REPORT", "yes" * has_report)
    kinds = rng.sample(["fix", "renamed", "idle", "uncompiled", "disabled", "deleter", "disabler"], 7)
    patches = {}

    for tool_works, count in ((True, 4), (False, 0), (True, 3)):
        write(tmp_path, {"bin/translate": Executable(f"#!/bin/sh\nexit {int(not tool_works)}\n".encode())})
        if count and patches:
            (queue.patches / patches.pop(rng.choice(sorted(patches)))[0]).unlink()
        for _ in range(count):
            slot = len(kinds)
            files, test = change(kinds[-1], slot)
            patches[slot] = queue.add(f"{9 - slot}-p", files, message(f"Test: {test}")).name, kinds.pop()

        verdicts = {file: truth(kind, has_report, tool_works) for file, kind in patches.values()}
        lost = {("broken", file) for file, kind in patches.values() if kind in ("deleter", "disabler") and has_report}
        expected = verdicts, lost if tool_works else {("cannot tell",)}
        code = int(bool(expected[1] or {*verdicts.values()} & {"failing", "vacuous", "broken"}))
        command = ("check", "--prove", "--suite", "--no-isolation")
        assert summary(queue.json(*command, code=code)) == expected

    for shard in (1, 2):
        queue.start(*command, "--shard", f"{shard}/2", "--save", f"{shard}.json").communicate()
    assert summary(queue.json("report", "1.json", "2.json", code=code)) == expected
    write(queue.root, {"run.sh": RUNNER + "# changed\n"})
    queue.start(*command, "--shard", "2/2", "--save", "2.json").communicate()
    assert "differ in the tests" in queue.run("report", "1.json", "2.json", code=2).stderr
