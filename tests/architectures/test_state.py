"""Whatever was done to a context's memory, each sequence goes on as it would in a fresh context."""

import itertools
import os
from collections import Counter

import gguf
import pytest

from patchq_engine import Adapter, InputError
from patchq_engine.raw import lib
from support import tiny_models
from support.engine import new_context
from support.walk import Walk

FIRST_SEED = int(os.environ.get("PATCHQ_SEED", "0"))


def write_adapters(model, folder):
    """Three adapters of one matrix in the first layer, so that their order matters, and every later state."""
    names = [f"blk.0.{part}.weight" for part in ("attn_output", "ssm_out", "ffn_down", "ffn_down_shexp")]
    matrices = [each for each in gguf.GGUFReader(model.path).tensors if each.name in names and len(each.shape) == 2]
    for matrix in matrices:
        paths = [folder / f"{seed}.gguf" for seed in range(3)]
        for seed, path in enumerate(paths):
            tiny_models.write_lora(path, seed, model.architecture, matrix.name, matrix.shape)
        try:
            Adapter(model, paths[0])
        except InputError as error:
            assert "the engine would ignore" in str(error)
        else:
            return paths
    return []  # the engine applies none to this architecture's first layer


def gives_embeddings(context):
    try:
        context.set_embeddings()
    except InputError:
        return False
    return True


def test_a_random_walk(model, tmp_path):
    with new_context(model, n_ubatch=16, n_rs_seq=3) as context:
        # Flash attention rounds more, which only an exact context can be held to.
        variants = [{}, {"flash_attention": None, "cache_type": "f16", "n_threads": 2}] if context.exact else [{}]
        if model.has_encoder or not lib.llama_get_memory(context.raw):
            pytest.skip("it keeps no memory of tokens alone")
        snapshots = {0, lib.llama_n_rs_seq(context.raw)}
        poolings = ["mean", "cls", "last"] if gives_embeddings(context) else [None]
    paths = write_adapters(model, tmp_path)

    def load_adapters():
        return {Adapter(model, path): 0.02 for path in paths}

    prefix = 240 if lib.llama_model_n_swa(model.raw) else 0  # a window's cache has 256 cells
    done, seed = Counter(), FIRST_SEED
    for variant, n_rs_seq, kv_unified in itertools.product(variants, snapshots, (False, True)):
        options = {"n_ctx": 2048, "n_rs_seq": n_rs_seq, "kv_unified": kv_unified} | variant
        if seed % 3 != 1:
            options["load_adapters"] = load_adapters
        walk = Walk(model, seed, prefix, poolings[seed % len(poolings)], **options)
        walk.run(45)
        done += walk.done
        seed += 1
    assert {"decode", "share", "copy", "save", "load", "remove", "abort", "travel"} <= set(done)
    assert "pool" in done or poolings == [None]
