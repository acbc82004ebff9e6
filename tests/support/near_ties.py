"""Speculation in upstream's programs, with near_ties.cpp making every row a near tie that flips from pass to pass."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from patchq_engine import Model
from patchq_engine.raw import INCLUDE_DIR, LIB_DIR
from support import tiny_models
from support.server import EXACT, NGRAM, PROMPT, Server, draft_model, environment, ngram

RESTORED = "(restore checkpoint)"


def compile_library(library):
    if sys.platform != "linux":
        pytest.skip("needs Linux, for LD_PRELOAD")
    compiler = [os.environ.get("CXX", "c++"), "-std=c++17", "-shared", "-fPIC", f"-I{INCLUDE_DIR}"]
    subprocess.run([*compiler, Path(__file__).with_suffix(".cpp"), "-o", library, "-ldl"], check=True)
    return library


def drafting(request, kind):
    """A target and its drafter's options. MTP and EAGLE3 get 2 snapshots, so the n-gram drafts need checkpoints."""
    qwen35, llama, eagle3, folder = map(request.getfixturevalue, ("qwen35", "llama", "eagle3", "tmp_path"))
    short = ["--spec-draft-n-max", "2", "--spec-draft-p-min", "0", *NGRAM]
    if kind == "mtp":
        return tiny_models.write_qwen35(folder / "mtp.gguf", mtp=True), ["--spec-type", "ngram-mod,draft-mtp", *short]
    if kind == "recurrent-draft-model":
        return qwen35.path, draft_model(tiny_models.write_qwen35(folder / "other.gguf", seed=8))
    eagle = ["--spec-type", "ngram-mod,draft-eagle3", "-md", eagle3.path, *short]
    return qwen35.path, {"ngram-mod": ngram(), "draft-model": draft_model(llama.path), "eagle3": eagle}[kind]


def assert_server_is_serial(model, drafter, library, slots):
    prompts = [[1, 10 + slot, *PROMPT[2:]] for slot in range(slots)]
    with Server(model) as serial, Server(model, *drafter, slots=slots, preload=library) as speculative:
        expected = [serial.complete(prompt)["tokens"] for prompt in prompts]
        assert [reply["tokens"] for reply in speculative.complete_at_once(prompts)] == expected
        assert RESTORED in speculative.log


def assert_example_is_serial(model, drafter, library):
    text = "The quick brown fox jumps over the lazy dog"
    with Server(model) as serial, Model(model, device="CPU") as loaded:
        expected = b"".join(loaded.vocab.piece(token, special=True) for token in serial.complete(text)["tokens"])
    command = [LIB_DIR / "llama-speculative-simple", "-m", model, "-p", text, "-n", "80", "-c", "512", *EXACT, *drafter]
    result = subprocess.run([*command, "--temp", "0", "--ignore-eos"], env=environment(library), capture_output=True)
    assert result.returncode == 0, result.stderr[-1500:]
    assert expected.replace(b"\0", b"") in result.stdout
