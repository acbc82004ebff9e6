"""One of upstream's random models for each kind of memory, or with PATCHQ_MODELS=FOLDER all that are there."""

import fcntl
import os
import sys
from pathlib import Path

import pytest

from patchq_engine import Model
from support import upstream_models

KINDS = {
    "llama-dense": "attention",
    "gemma3-dense": "attention with a sliding window",
    "mamba2-dense": "recurrent",
    "qwen35-dense": "hybrid",
    "lfm3-dense": "hybrid with a sliding window",
    "qwen4exp-moe": "hybrid with an indexer",
    "deepseek32-moe": "sparse attention",
    "dots3note-moe": "sparse attention with a sliding window",
    "minimax-m3-moe": "block-sparse attention",
    "deepseek4-moe": "compressed",
}
FOLDER = os.environ.get("PATCHQ_MODELS")
NAMES = sorted(path.stem for path in Path(FOLDER).glob("*.gguf")) if FOLDER else list(KINDS)


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory, worker_id):
    if FOLDER:
        return Path(FOLDER)
    if sys.platform != "linux":
        pytest.skip("needs Linux, to link upstream's generator")
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "architectures"
    with folder.with_suffix(".lock").open("w") as lock:  # the workers share the models
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            unfinished = tmp_path_factory.mktemp("models")
            upstream_models.write(unfinished, f"^({'|'.join(name.rpartition('-')[0] for name in KINDS)})$")
            unfinished.rename(folder)
    return folder


@pytest.fixture(params=NAMES)
def model(request, model_folder):
    with Model(model_folder / f"{request.param}.gguf", device="CPU") as loaded:
        yield loaded
