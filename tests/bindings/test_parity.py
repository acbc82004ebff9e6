"""python -m patchq_engine parity passes a sound engine, and fails one with a fault in either mode."""

import json
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from patchq_engine import Batch, Context, Dist, IgnoreEos, Model, Penalties, Sampler, generate, parity
from patchq_engine._cli import main
from patchq_engine._tap import Tap
from patchq_engine.raw import lib
from support import weight_types

MODES = ["--exact", "--no-exact"]


@pytest.fixture
def run(monkeypatch, capsys):
    def run(path, *options, code):
        arguments = ["parity", str(path), "--device", "CPU", "--threads", "1", "--tokens", "40", *map(str, options)]
        monkeypatch.setattr(sys, "argv", ["-", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        output = capsys.readouterr().out
        assert stopped.value.code == code, output
        return json.loads(output) if "--json" in options else output

    return run


@pytest.fixture(scope="module", params=["f16", "q4_K"])
def path(request, tmp_path_factory):
    return weight_types.write(tmp_path_factory.mktemp("parity") / "m.gguf", request.param)


def verdicts(report):
    return {row["logits"]["verdict"] for row in report["prompts"]}


def test_the_keys_of_its_json(run, qwen35):
    report = run(qwen35.path, "--draft", qwen35.path, "--windows", "2", "--tokens", "400", "--json", code=0)
    assert (report["ok"], report["tie"], report["devices"], report["exact"]) == (True, 0.02, ["CPU"], True)
    assert [row["name"] for row in report["prompts"]] == ["prose", "code", "maths", "edit", "story"]
    assert all(row["tokens"] == 400 and row["accepted"] > 300 and not row["difference"] for row in report["prompts"])
    assert verdicts(report) == {"same bits"}


def test_a_sound_engine_passes(run, path):
    assert run(path, "--draft", path, code=0).count("same 40 tokens, identical logits") == 5
    assert "within rounding" in verdicts(run(path, "--draft", path, "--no-exact", "--json", code=0))


@pytest.mark.parametrize(("first_is_sound", "speed"), [(True, 2), (False, 1)])
def test_on_a_gpu_a_second_run_is_timed_and_hides_no_fault(run, llama, monkeypatch, first_is_sound, speed):
    runs = Counter()

    def on_a_gpu(path, device):
        model = Model(path, device=device)
        model.devices = ["Vulkan0"]
        return model

    def numbered(context, name, *arguments):
        runs[name] += 1
        result = replace(parity.compare(context, name, *arguments), serial_tokens_per_second=runs[name])
        if runs[name] == 1 and not first_is_sound:
            return replace(result, logits=replace(result.logits, verdict="different"))
        return result

    monkeypatch.setattr("patchq_engine._cli.parity.Model", on_a_gpu)
    monkeypatch.setattr("patchq_engine._cli.parity.compare", numbered)
    report = run(llama.path, "--json", code=0 if first_is_sound else 1)
    assert [row["serial_tokens_per_second"] for row in report["prompts"]] == [speed] * 5


def lose_every_fourth_token(context, seq=0):
    end = context.memory.next_position(seq) - 1
    with context._handle.use() as pointer:
        for position in range(3, end, 4):
            assert lib.llama_memory_seq_rm(lib.llama_get_memory(pointer), seq, position, position + 1)


@pytest.mark.parametrize("mode", MODES)
def test_a_cache_that_loses_tokens_fails_whatever_the_tie(run, path, monkeypatch, mode):
    def lossy(context, *args, drafter, **options):
        def draft(tokens, limit):
            lose_every_fourth_token(context)
            return drafter(tokens, limit)

        return generate(context, *args, drafter=draft, **options)

    monkeypatch.setattr(parity, "generate", lossy)
    assert run(path, mode, "--tie", "100", code=1).count("DIFFERENT at token") == 5


def test_a_fault_in_the_batches_that_measure_rounding_is_not_taken_for_rounding(run, path, monkeypatch):
    decode = Context.decode

    def lossy(context, batch):
        if isinstance(batch, Batch):
            lose_every_fourth_token(context)
        decode(context, batch)

    monkeypatch.setattr(Context, "decode", lossy)
    assert "cannot tell" in verdicts(run(path, "--draft", path, "--no-exact", "--json", code=1))


def disturb(monkeypatch, change):
    """Have `change` alter the logits of the speculative run before they are compared."""
    monkeypatch.setattr(parity, "Tap", lambda watch: Tap(lambda logits: (change(logits), watch(logits))))


def test_in_exact_mode_one_bit_fails(run, path, monkeypatch):
    def flip(logits):
        logits.view(np.uint32)[7] ^= 1

    disturb(monkeypatch, flip)
    report = run(path, "--json", code=1)
    assert not report["ok"] and verdicts(report) == {"different"}
    assert run(path, "--no-exact", "--json", code=0)["ok"]


@pytest.mark.parametrize("mode", MODES)
def test_logits_that_are_no_numbers_fail(run, path, monkeypatch, mode):
    disturb(monkeypatch, lambda logits: logits.fill(np.nan))
    assert run(path, mode, code=1).count("not a number") == 5


@pytest.mark.parametrize(("tie", "code", "word"), [("0", 1, "DIFFERENT"), ("0.02", 0, "near tie")])
def test_another_token_is_judged_by_its_margin(run, llama, monkeypatch, tie, code, word):
    def swap_a_near_tie(logits):
        second, best = np.argsort(logits)[-2:]
        if logits[best] - logits[second] < 0.004:
            logits[[second, best]] = logits[[best, second]]

    disturb(monkeypatch, swap_a_near_tie)
    output = run(llama.path, "--no-exact", "--tokens", "200", "--tie", tie, code=code)
    assert f"{word} at token" in output and ", margin 0.00" in output and "logits (" not in output


@pytest.mark.parametrize("mode", MODES)
def test_tokens_that_did_not_come_from_the_compared_rows_fail(run, llama, monkeypatch, mode):
    def penalised(context, *args, sampler, **options):
        return generate(context, *args, sampler=Sampler(context.model, IgnoreEos(), Penalties(9), Dist(0)), **options)

    monkeypatch.setattr(parity, "generate", penalised)
    assert run(llama.path, mode, code=1).count("DIFFERENT at token") == 5
