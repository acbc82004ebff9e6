"""Threads that wait for their cores give way to one, and no others do."""

from pathlib import Path

import pytest

from support.exact import needs_cpu
from support.stall import needs_linux, observe

SCHEDSTAT = Path("/proc/thread-self/schedstat")
TELLS_WAITS = SCHEDSTAT.exists() and SCHEDSTAT.read_text().split() != ["0", "0", "0"]

pytestmark = [needs_linux, needs_cpu, pytest.mark.skipif(not TELLS_WAITS, reason="this kernel does not time waits")]

CONTENDED = """
decode(0.1, work_among_others)
seen = {"long": decode(0, tokens=300)}  # by the last graph, a token takes a tenth of a second
seen["next"] = decode(1)  # one thread now seems to get a tenth of a core, which two beat even on a busy machine
time.sleep(1.1)
seen["later"] = decode(0.2, work)
seen["after work"] = decode(0)
"""

COLD_PAGE = """
import mmap, resource
file = open(sys.argv[1] + ".cold", "w+b", buffering=0)
file.write(bytes(4096))
os.fsync(file.fileno())
os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
page = mmap.mmap(file.fileno(), 0)
os.unlink(file.name)

def read_and_work(seconds):
    page[0]
    work_among_others(seconds)

faults = resource.getrusage(resource.RUSAGE_SELF).ru_majflt
decode(0.02, read_and_work)
seen = decode(0) | {"cold": resource.getrusage(resource.RUSAGE_SELF).ru_majflt > faults}
"""


@pytest.fixture(scope="module")
def threads(llama):
    return {step: seen["threads"] for step, seen in observe(llama, CONTENDED).items()}


def test_one_thread_takes_over_for_a_while(threads):
    assert (threads["next"], threads["later"]) == (1, 2)


def test_a_graph_that_would_outlast_the_pause_keeps_its_threads(threads):
    assert threads["long"] == 2


def test_a_long_graph_is_no_stall_if_its_time_is_spent_working(threads):
    assert threads["after work"] == 2


def test_a_thread_that_is_blocked_is_no_contention(llama):
    assert observe(llama, "decode(0.7)\nseen = decode(0)")["threads"] == 2


def test_a_graph_that_reads_a_cold_page_does_not_count(llama):
    seen = observe(llama, COLD_PAGE)
    if not seen["cold"]:
        pytest.skip("this file system keeps its pages in memory")
    assert seen["threads"] == 2


def test_upstreams_arithmetic_keeps_its_threads(llama):
    steps = "context = Context(model, n_threads=2, exact=False)\ndecode(0.02, work_among_others)\nseen = decode(0)"
    assert observe(llama, steps)["threads"] == 2
