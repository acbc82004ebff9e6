"""The example takes back an n-gram draft that is longer than the snapshots of its other drafter."""

import pytest

from support.near_ties import assert_example_is_serial, drafting
from support.server import needs_server

pytestmark = needs_server


@pytest.mark.parametrize("kind", ["mtp", "eagle3"])
def test_it_gives_the_serial_text(request, near_ties, kind):
    assert_example_is_serial(*drafting(request, kind), near_ties)
