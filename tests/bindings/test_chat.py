"""A chat turn, and every template that upstream collects."""

from types import SimpleNamespace

import pytest

from patchq_engine import InputError, Model, chat_text, chat_turn, generate
from support import tiny_models
from support.device import DEVICE
from support.engine import new_context
from support.speculation import new_sampler
from support.upstream_models import source_tree

WEATHER = {
    "name": "get_weather",
    "description": "The weather in a city.",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string", "description": "Its name."}},
        "required": ["city"],
    },
}
TOOLS = [{"type": "function", "function": WEATHER}]
MESSAGES = [
    {"role": "user", "content": "First question"},
    {"role": "assistant", "content": "First answer"},
    {"role": "user", "content": "Second question"},
]
TEMPLATE = (
    "{% for tool in tools %}{{ tool.function.name }};{% endfor %}{{ mood }}"
    "{% for m in messages %}<{% generation %}{{ m.content }}{% endgeneration %}{% endfor %}<"
)


@pytest.fixture
def model(tmp_path):
    return Model(tiny_models.write_llama(tmp_path / "m.gguf", chat_template=TEMPLATE), device=DEVICE)


def test_a_turn_is_a_generation_from_the_template(model):
    sampler = new_sampler(model, "greedy")
    turn = chat_turn(new_context(model), MESSAGES[:1], 8, tools=TOOLS, variables={"mood": "calm"}, sampler=sampler)
    plain = generate(new_context(model), "get_weather;calm<First question<", 8, sampler=sampler, special=True)
    assert turn.finish().text == plain.finish().text and len(turn.tokens) == 8


def test_the_next_turn_evaluates_only_what_is_new(model):
    context = new_context(model)
    reply = chat_turn(context, MESSAGES[:1], 12, sampler=new_sampler(model, "grammar"), stop=" ").finish()
    before = context.memory.next_position()
    chat_turn(context, [MESSAGES[0], {"role": "assistant", "content": reply.text}, MESSAGES[2]])
    assert context.memory.next_position() == before > 20


def conversation_for(name):
    """Two templates demand more of a message than its text."""
    if "translategemma" in name:
        part = {"type": "text", "source_lang_code": "en", "target_lang_code": "de", "text": "Second question"}
        return [{"role": "user", "content": [part]}]
    if "K2-Horizon" in name:
        return [MESSAGES[0], MESSAGES[1] | {"reasoning_content": ""}, MESSAGES[2]]
    return MESSAGES


def test_upstreams_templates_render(llama):
    paths, for_speech = sorted(source_tree().glob("models/templates/*.jinja")), []
    for path in paths:
        model = SimpleNamespace(path=path.name, chat_template=path.read_text(), vocab=llama.vocab)
        try:
            for tools in (None, TOOLS):
                assert "Second question" in chat_text(model, conversation_for(path.name), tools=tools), path.name
        except InputError as error:
            assert "is for speech" in str(error) and path.stem.endswith("-tts")
            for_speech.append(path)
    assert len(paths) > 80 and len(for_speech) == 4
