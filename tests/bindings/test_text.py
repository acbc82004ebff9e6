"""The tokenizer, chat templates, host samplers and saved state."""

import numpy as np
import pytest

from patchq_engine import (
    ClosedError,
    Dist,
    Dry,
    Greedy,
    InputError,
    LogitBias,
    Model,
    Penalties,
    Sampler,
    SamplerError,
    Temperature,
    TopK,
    chat_text,
    chat_tokens,
    generate,
)
from support import tiny_models
from support.engine import assert_same, new_context

TEMPLATE = """{{ bos_token }}{% for message in messages %}
{% if message.role == "tool" %}{{ raise_exception("no tools") }}{% endif %}
[{{ message.role }}]{{ message.content }}{{ eos_token }}{% endfor %}
{% if add_generation_prompt %}[assistant]{% endif %}"""


def test_tokens_of_a_text(llama):
    vocab, text = llama.vocab, "naïve\0</s>"
    body = [3 + byte for byte in "▁naïve\0".encode()]
    assert vocab.tokenize(text) == [1, *body, 2]
    assert vocab.tokenize(text, add_special=False, parse_special=False) == body + [3 + byte for byte in b"</s>"]
    assert vocab.detokenize([1, *body, 2]) == "▁naïve\0"
    assert (vocab.piece(2), vocab.piece(2, special=True), vocab.piece(3 + 0xC3)) == (b"", b"</s>", b"\xc3")
    assert len(vocab.tokenize(" " * 100)) == 1 + 3 * 101  # more tokens than bytes
    assert vocab.end_tokens == {2}
    for call in (lambda: vocab.piece(259), lambda: vocab.detokenize([-1])):
        with pytest.raises(InputError):
            call()


def test_the_models_own_chat_template(tmp_path, llama):
    model = Model(tiny_models.write_llama(tmp_path / "m.gguf", chat_template=TEMPLATE))
    messages = [{"role": "user", "content": "{{ 1 + 1 }}"}]
    assert chat_text(model, messages) == "<s>[user]{{ 1 + 1 }}</s>[assistant]"
    assert chat_tokens(model, messages).count(model.vocab.bos) == 1
    with pytest.raises(InputError, match="no tools"):
        chat_text(model, [{"role": "tool", "content": ""}])
    with pytest.raises(InputError, match="no chat template"):
        chat_text(llama, messages)
    with pytest.raises(InputError, match="unsafe"):
        chat_text(Model(tiny_models.write_llama(tmp_path / "n.gguf", chat_template="{{ ''.__class__.__mro__ }}")), [])


def favouring(*tokens):
    logits = np.zeros(259)
    logits[list(tokens)] = 5 - 0.1 * np.arange(len(tokens))
    return logits


def test_the_prompt_reaches_the_stages_and_not_the_grammar(llama):
    a, b, z = (3 + ord(letter) for letter in "abz")
    sampler = Sampler(llama, Penalties(2.0), Greedy(), grammar="root ::= [ab]")
    sampler.accept_prompt([z, a])
    with pytest.raises(SamplerError, match="does not allow"):
        sampler.accept(llama.vocab.eos)
    assert [sampler.sample(favouring(z, a, b)) for _ in range(2)] == [b, llama.vocab.eos]


def test_dry_breaks_a_repetition(llama):
    sampler = Sampler(llama, Dry(), Greedy())
    sampler.accept_prompt([70, 71, 72, 70, 71])
    assert sampler.pick(favouring(72, 73)) == 73


@pytest.mark.parametrize("grammar", ["", "root ::= (", 'other ::= "a"', "root ::= missing", 'root ::= root "a"'])
def test_a_bad_grammar(llama, grammar):
    with pytest.raises(SamplerError, match="grammar"):
        Sampler(llama, grammar=grammar)


@pytest.mark.parametrize(
    "stage", [TopK(0), Temperature(-1), Temperature(np.nan), Penalties(0), LogitBias({259: 1}), Dry(base=0)], ids=repr
)
def test_a_stage_out_of_range(llama, stage):
    with pytest.raises(InputError):
        Sampler(llama, stage, Dist(0))


def test_logits_that_cannot_be_sampled_and_a_closed_model(llama):
    model = Model(llama.path)
    sampler = Sampler(model, Dist(0), grammar="root ::= [a-z]+")
    for logits, error in (([1.0], InputError), ([np.nan] * 259, InputError), ([-np.inf] * 259, SamplerError)):
        with pytest.raises(error):
            sampler.pick(logits)
    model.close()
    for call in (lambda: sampler.pick(favouring(5)), lambda: model.vocab.tokenize("a")):
        with pytest.raises(ClosedError):
            call()


@pytest.mark.parametrize("name", ["llama", "qwen35"])
def test_a_saved_state_goes_on_in_another_context(request, name):
    model, prompt = request.getfixturevalue(name), list(range(10, 30))
    with new_context(model) as first, new_context(model) as second:
        first.decode(prompt[:-1])
        second.memory.load(first.memory.save(0), seq=2)
        expected = generate(first, prompt, 10).finish().tokens
        result = generate(second, prompt, 10, seq=2, n_past=19)
        assert second.memory.tokens(2) == prompt[:-1]  # so they are not evaluated again
        assert result.finish().tokens == expected


def test_a_state_that_does_not_load_loses_nothing(llama, qwen35):
    with new_context(llama) as context, new_context(llama) as twin, new_context(qwen35) as other:
        for each in (context, twin, other):
            each.decode([10, 11, 12])
        good = context.memory.save()
        for state in (b"", good[:-1], good[:50] + b"x" + good[51:], other.memory.save()):
            with pytest.raises(InputError):
                context.memory.load(state)
        for each in (context, twin):
            each.decode([13])
        assert_same(context.logits(), twin.logits())
