"""Threads that hold each other up give way to one."""

import pytest

from support.stall import needs_linux, observe

pytestmark = needs_linux

STEPS = """
seen = {"stalled": decode(0.5)}
seen["next"] = decode(1)  # one thread now seems to get a tenth of a core, which two beat even on a busy machine
time.sleep(1.1)
seen["later"] = decode(0.2, work)
seen["after work"] = decode(0)
"""


@pytest.fixture(scope="module")
def decodes(llama):
    return observe(llama, STEPS)


def test_one_thread_takes_over_for_a_while(decodes):
    assert (decodes["next"]["threads"], decodes["later"]["threads"]) == (1, 2)


def test_a_long_graph_is_no_stall_if_its_time_is_spent_working(decodes):
    assert decodes["after work"]["threads"] == 2
