"""A thread that waits for another does not keep a core busy."""

from support.stall import needs_linux, observe

pytestmark = needs_linux


def test_a_waiting_thread_sleeps(llama):
    seen = observe(llama, "seen = decode(0.5)")
    assert seen["threads"] == 2 and seen["cpu"] < 0.03
