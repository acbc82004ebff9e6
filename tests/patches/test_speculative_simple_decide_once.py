"""The example never verifies a decided token again, so a near tie cannot stall it."""

import pytest

from support.near_ties import assert_example_is_serial, drafting
from support.server import needs_server

pytestmark = needs_server


@pytest.mark.parametrize("kind", ["ngram-mod", "draft-model", "recurrent-draft-model"])
def test_it_passes_a_near_tie_twice_and_gives_the_serial_text(request, near_ties, kind):
    assert_example_is_serial(*drafting(request, kind), near_ties)
