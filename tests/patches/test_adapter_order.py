"""Adapters are summed in the order given, wherever they lie in memory."""

import itertools

import numpy as np

from patchq_engine import Adapter
from patchq_engine.raw import lib
from support import tiny_models
from support.engine import new_context
from support.exact import assert_same_bits, needs_cpu, random_tokens

pytestmark = needs_cpu


def write_adapters(folder, count):
    return [tiny_models.write_lora(folder / f"{seed}.gguf", seed)[0] for seed in range(count)]


def logits(context):
    context.memory.clear()
    context.decode(random_tokens(8))
    return context.logits()


def test_forty_loads_of_the_same_files(llama, tmp_path):
    """A hash table puts so many addresses into the same bucket now and then, which changes its order."""
    paths = write_adapters(tmp_path, 6)
    rows = [logits(new_context(llama, adapters={Adapter(llama, path): 0.3 for path in paths})) for _ in range(40)]
    for row in rows[1:]:
        assert_same_bits(row, rows[0])


def test_setting_the_same_adapters_in_another_order(llama, tmp_path):
    adapters = [Adapter(llama, path) for path in write_adapters(tmp_path, 3)]
    reused, rows = new_context(llama), []
    for order in itertools.permutations(adapters):
        lib.llama_set_adapters_lora(reused.raw, [adapter._pointer for adapter in order], 3, [0.3] * 3)
        rows.append(logits(reused))
        assert_same_bits(rows[-1], logits(new_context(llama, adapters=dict.fromkeys(order, 0.3))))
    assert len(np.unique(rows, axis=0)) > 1, "the order must show in the bits"
