"""Layer inputs and unmasked nextn embeddings have a row for every token, and must not be permuted as output rows are.

Upstream had this wrong in August 2026 and right at the pin, so no patch is needed; this holds the next pin to it.
"""

import functools
import itertools

import pytest

from patchq_engine import Context
from support.engine import alone, assert_same, batch_of, new_context

ORDERS = [
    "0000",
    "0011",
    "0101",
    "0110",
    "1001",
    "1100",
    "010101",
    "012012",
    "210210",
    "0120110",
    "00102132",
    "3210123",
]
OUTPUTS = {
    "all": lambda n: range(n),
    "none": lambda n: [],
    # With one output, or with these two of an interleaved batch, the outputs are in order while the token rows are not.
    "last": lambda n: [n - 1],
    "ends": lambda n: [0, n - 1],
    "odd": lambda n: range(1, n, 2),
}
LAYOUTS = {"streams": {}, "unified": {"kv_unified": True}, "ubatch-3": {"n_ubatch": 3}}
SHAPES = list(itertools.product(ORDERS, OUTPUTS, LAYOUTS))


def switch_on(context):
    context.set_layer_input(0)
    context.set_layer_input(1)
    if context.model.architecture == "qwen35":
        context.set_nextn(masked=False)


def readers(model):
    layers = [functools.partial(lambda layer, c, row=None: c.layer_inputs(layer, row), layer) for layer in (0, 1)]
    return layers + [Context.nextn_embeddings] * (model.architecture == "qwen35")


@functools.cache
def expected_rows(model, order):
    batch = batch_of(map(int, order))
    return [alone(model, batch, read, switch_on) for read in (Context.logits, *readers(model))]


@pytest.mark.parametrize("name", ["llama", "qwen35"])
@pytest.mark.parametrize(("order", "outputs", "layout"), SHAPES)
def test_rows_are_in_batch_order(request, name, order, outputs, layout):
    model, rows = request.getfixturevalue(name), list(OUTPUTS[outputs](len(order)))
    logits, *token_rows = expected_rows(model, order)
    with new_context(model, **LAYOUTS[layout]) as context:
        switch_on(context)
        context.decode(batch_of(map(int, order), rows))
        for read, expected in zip(readers(model), token_rows, strict=True):
            assert_same(read(context), expected)
        if rows:
            assert_same(context.logits(), logits[rows])
