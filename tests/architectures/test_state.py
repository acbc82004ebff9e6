"""Whatever was done to a context's memory, each sequence goes on as it would in a fresh context."""

import itertools
import os
from collections import Counter

import pytest

from patchq_engine.raw import lib
from support.engine import new_context
from support.walk import Walk

FIRST_SEED = int(os.environ.get("PATCHQ_SEED", "0"))


def test_a_random_walk(model):
    with new_context(model, n_ubatch=16, n_rs_seq=3) as context:
        # Flash attention rounds more, which only an exact context can be held to.
        variants = [{}, {"flash_attention": None, "cache_type": "f16", "n_threads": 2}] if context.exact else [{}]
        if model.has_encoder or not lib.llama_get_memory(context.raw):
            pytest.skip("it keeps no memory of tokens alone")
        snapshots = {0, lib.llama_n_rs_seq(context.raw)}

    prefix = 240 if lib.llama_model_n_swa(model.raw) else 0  # a window's cache has 256 cells
    done, seed = Counter(), FIRST_SEED
    for variant, n_rs_seq, kv_unified in itertools.product(variants, snapshots, (False, True)):
        walk = Walk(model, seed, prefix, n_ctx=2048, n_rs_seq=n_rs_seq, kv_unified=kv_unified, **variant)
        walk.run(45)
        done += walk.done
        seed += 1
    assert {"decode", "share", "copy", "save", "load", "remove", "abort"} <= set(done)
