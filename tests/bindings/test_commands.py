"""python -m patchq_engine generate."""

import json
import signal
import subprocess
import sys

import pytest

from patchq_engine import Dist, IgnoreEos, Penalties, Sampler, Temperature, generate
from support import tiny_models
from support.engine import new_context

COMMAND = [sys.executable, "-m", "patchq_engine"]


def run(*args, code=0):
    result = subprocess.run([*COMMAND, *args, "--threads", "1"], capture_output=True, encoding="utf-8")
    assert result.returncode == code and "Traceback" not in result.stderr, result.stderr
    return result


def test_generate_gives_the_same_tokens_with_any_drafter(qwen35, llama):
    options = ["--prompt", "abc abc abc", "--tokens", "60", "--ignore-eos", "--json"]
    options += ["--temperature", "0.3", "--seed", "4", "--repeat-penalty", "1.1"]
    sampler = Sampler(qwen35, IgnoreEos(), Penalties(1.1), Temperature(0.3), Dist(4))
    expected = generate(new_context(qwen35), "abc abc abc", 60, sampler=sampler).finish()
    for draft, windows in (("none", "1"), ("ngram", "1"), (qwen35.path, "1"), (llama.path, "2")):
        result = json.loads(run("generate", qwen35.path, *options, "--draft", draft, "--windows", windows).stdout)
        assert (result["tokens"], result["text"], result["stop_reason"]) == (expected.tokens, expected.text, "length")
        assert (result["drafted"] > 0) == (draft != "none") and result["accepted"] <= result["drafted"]


def test_generate_streams_text_alone_to_stdout_and_applies_a_template_when_asked(tmp_path):
    model = tiny_models.write_llama(tmp_path / "m.gguf", chat_template="Q:{{ messages[0].content }} A:")
    result = run("generate", model, "--prompt", "x", "--tokens", "9", "--grammar", 'root ::= "yes"')
    assert result.stdout == "yes\n" and "the model ended" in result.stderr
    chat, raw = (["--prompt", "x", "--chat"], ["--prompt", "Q:x A:"])
    assert (
        run("generate", model, "--tokens", "20", *chat).stdout == run("generate", model, "--tokens", "20", *raw).stdout
    )


def test_generate_stops_at_a_full_context(llama):
    result = json.loads(
        run("generate", llama.path, "--prompt", "x", "--tokens", "9999", "--ignore-eos", "--json").stdout
    )
    assert (result["stop_reason"], result["prompt_tokens"] + len(result["tokens"])) == ("context", 513)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--prompt", "x" * 600], "the prompt has 604 tokens, and the context holds 512"),
        (["--grammar", "root ::= ("], "the grammar cannot be parsed"),
        (["--draft", "OTHER"], "another vocabulary"),
        (["--draft", "ngramm"], "ngramm"),
        (["--chat"], "no chat template"),
        (["--temperature", "-1"], "temperature must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_generate_names_a_mistake(llama, tmp_path, options, message):
    other = tiny_models.write_llama(tmp_path / "other.gguf", first_token="<other>")
    options = [other if option == "OTHER" else option for option in options]
    result = run("generate", llama.path, "--prompt", "x", "--tokens", "5", *options, code=2)
    assert message in result.stderr and result.stdout == ""


def test_ctrl_c_stops_generate(llama):
    options = ["--prompt", "x", "--tokens", "99999", "--ctx", "100000", "--ignore-eos", "--threads", "1"]
    with subprocess.Popen([*COMMAND, "generate", llama.path, *options], stdout=-1, stderr=-1) as process:
        assert process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1].strip() == b"Interrupted." and process.returncode == 130
