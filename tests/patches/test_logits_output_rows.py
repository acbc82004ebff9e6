"""A batch in which only some rows are outputs gives the logits of those rows."""

import pytest

from support.engine import assert_same, batch_of, new_context


@pytest.mark.parametrize("outputs", [[4], [1, 3]])
@pytest.mark.parametrize("name", ["cogvlm", "dflash"])
def test_some_rows(tiny, name, outputs):
    with new_context(tiny(name)) as everything, new_context(tiny(name)) as some:
        everything.decode(batch_of([0] * 5))
        some.decode(batch_of([0] * 5, outputs))
        assert_same(some.logits(), everything.logits()[outputs])
