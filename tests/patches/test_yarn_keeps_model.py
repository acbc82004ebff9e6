"""A context with YaRN scaling leaves its model as it was."""

from patchq_engine import Context, Rope
from patchq_engine.raw import lib
from support import tiny_models
from support.device import load_on_device


def test_a_later_context_takes_the_files_training_length(tmp_path):
    with load_on_device(tiny_models.write_llama(tmp_path / "m.gguf")) as model:
        Context(model, rope=Rope("yarn", 4)).close()
        assert lib.llama_model_n_ctx_train(model.raw) == Context(model, n_ctx=0).n_ctx == 512
