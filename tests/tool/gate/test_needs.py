"""What a patch's tests need of the build and of the machine."""

import pytest

from support.gate import TABLES, Gated, message, numbers
from support.queue import write

SUITE = """suite_test = "sh suite.sh {tests}"
suite_components = ["suite"]
[components.suite]
[components.server]
"""


@pytest.fixture
def queue(tmp_path):
    return Gated(tmp_path)


@pytest.mark.parametrize("needs", [[], ["Test-Needs: suite"]])
def test_the_plain_gate_builds_the_suite_for_a_patch_whose_test_is_the_suites(queue, tmp_path, needs):
    queue.configure(TABLES + SUITE)
    write(queue.root, {"suite.sh": 'test "$PATCHQ_COMPONENTS" = suite && grep -q $1 "$PATCHQ_SOURCE/numbers.txt"'})
    queue.add("1-five", numbers(_5="five"), message("Test: suite:five", *needs))
    queue.fix("2-served", {"served": ""}, "test -e served", "Test-Needs: server")
    assert queue.verdicts() == {"five": "proven", "served": "not run"}
    assert queue.json("test", "five", "--no-isolation")["patches"][0]["reason"] == "needs --with suite"

    # The nightly would otherwise have two reports of one build, which cannot be merged.
    queue.run("init", "--ci", "github")
    nightly = (queue.root / ".github/workflows/patchq-nightly.yml").read_text()
    assert "--with=server" in nightly and "--with=suite" not in nightly

    queue.add("3-undo", numbers(_5="5"), message("Test: none (a fault)"))
    for shard in "12":
        queue.run("check", "--prove", f"--shard={shard}/2", f"--save={tmp_path / shard}", code=None)
    assert queue.json("report", tmp_path / "1", tmp_path / "2", code=1)["patches"][0]["verdict"] == "failing"


def test_with_no_device_a_test_neither_passes_nor_fails(queue):
    queue.configure(TABLES + 'suite = "true {source}"\n[targets.gpu.devices.card]\nfile = ["../card"]')
    queue.fix("1-anywhere", numbers(_5="five"), "grep -q five numbers.txt")
    queue.fix("2-card", {"a": ""}, f"test -e a && test -e '{queue.root}/../card'")
    tested = queue.json("test", "--target=gpu", "--no-isolation")["patches"]
    assert [(patch["verdict"], patch["cause"]) for patch in tested] == [("not run", "no-device")] * 2
    assert queue.builds() == 1
    assert "no usable device" in queue.run("check", "--prove", "--strict", "--target=gpu", code=1).stdout
    assert "no usable device" in queue.run("check", "--suite", "--target=gpu").stderr
    queue.run("discover", "--target=gpu", code=3)

    write(queue.root.parent, {"card": ""})
    assert queue.verdicts("--strict", "--target=gpu") == {"anywhere": "proven", "card": "proven"}
