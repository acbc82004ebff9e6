"""With --exact, a seeded request gets the same tokens alone or among others, cached or not, with any drafter."""

import re
import subprocess

import pytest

from patchq_engine.raw import LIB_DIR
from support import weight_types
from support.exact import needs_cpu, random_tokens
from support.server import Server, draft_model, needs_server, ngram

pytestmark = [needs_server, needs_cpu]

USUAL = ["-t", "2", "-fa", "on", "-ctk", "f16", "-ctv", "f16"]
SAMPLED = {"temperature": 0.7, "seed": 5, "n_predict": 120}
PROMPT = random_tokens(530)
OTHERS = [random_tokens(count, count) for count in (3, 70, 300)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return weight_types.write(tmp_path_factory.mktemp("exact") / "m.gguf", "q4_K")


def server(model, *options):
    return Server(model, *USUAL, *options, slots=4, n_ctx=1024)


@pytest.fixture(scope="module")
def alone(model):
    with server(model, "--exact") as running:
        return running.complete(PROMPT, n_probs=3, **SAMPLED)


@pytest.mark.parametrize("cache", ["--kv-unified", "--no-kv-unified"])
def test_among_others_and_from_the_cache(model, alone, cache):
    with server(model, "--exact", cache, "-ub", "100") as running:
        *_, crowded = running.complete_at_once([*OTHERS, PROMPT], n_probs=3, **SAMPLED)
        cached = running.complete(PROMPT, cache_prompt=True, n_probs=3, **SAMPLED)
    assert cached["timings"]["prompt_n"] < len(PROMPT)
    for reply in (crowded, cached):
        assert reply["tokens"] == alone["tokens"]
        assert reply["completion_probabilities"] == alone["completion_probabilities"]


@pytest.mark.parametrize("drafter", ["ngram", "greedy", "probabilistic"])
def test_with_a_drafter(model, alone, drafter):
    with server(model, "--exact", *(ngram() if drafter == "ngram" else draft_model(model, drafter))) as running:
        *_, reply = running.complete_at_once([*OTHERS, PROMPT], **SAMPLED)
    assert reply["timings"]["draft_n"] > 0 and reply["tokens"] == alone["tokens"]


@pytest.mark.parametrize(("options", "same"), [([], True), (["--no-exact"], False)])
def test_it_is_the_default(model, alone, options, same):
    with server(model, *options) as running:
        reply = running.complete(PROMPT, n_probs=3, **SAMPLED)
    assert (reply["completion_probabilities"] == alone["completion_probabilities"]) == same


def run(program, *options):
    return subprocess.run([LIB_DIR / program, *options], capture_output=True, text=True, errors="replace", timeout=60)


def modes(log):
    return re.findall(r"exact mode is (on|off)", log)


@pytest.mark.parametrize(("option", "mode"), [("--exact", "on"), ("--no-exact", "off")])
def test_every_context_gets_it(llama, option, mode):
    with Server(llama.path, option, "--verbose", *draft_model(llama.path)) as running:
        assert modes(running.log) == [mode, mode]
    bench = run("llama-bench", "-m", llama.path, "-p", "8", "-n", "0", "-r", "1", "-t", "1", "-v", option)
    assert bench.returncode == 0 and modes(bench.stderr) == [mode]


@pytest.mark.parametrize("role", ["target", "drafter"])
def test_a_model_that_cannot_be_exact_is_refused(llama, tiny, role):
    path = tiny("minimax-01").path
    models = [path] if role == "target" else [llama.path, *draft_model(path)]
    result = run("llama-server", "-m", *models, "--host", "127.0.0.1", "--port", "0", "--offline", "--exact")
    assert result.returncode == 1 and "exact mode is not possible: a minimax-01 model" in result.stderr
