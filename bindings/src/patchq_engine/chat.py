"""A conversation as a prompt, by the model's own template, and the assistant's next turn."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from patchq_engine.context import Context
from patchq_engine.drafters import Drafter
from patchq_engine.errors import InputError
from patchq_engine.generation import Generation, generate
from patchq_engine.model import Model
from patchq_engine.sampler import Sampler

Message = Mapping[str, Any]
Tools = Sequence[Mapping[str, Any]]


def chat_text(
    model: Model,
    messages: Sequence[Message],
    *,
    add_generation_prompt: bool = True,
    tools: Tools | None = None,
    variables: Mapping[str, Any] | None = None,
) -> str:
    """Render the model's template.

    Args:
        messages: Each has a `role` and a `content`.
        tools: Functions that the model may call, in the form of OpenAI's API.
        variables: More names for the template, such as `enable_thinking`.
    """
    from patchq_engine._template import compiled  # Jinja is slow to import

    if not model.chat_template:
        raise InputError(f"{model.path} has no chat template; give the prompt as raw text")
    if "{" not in model.chat_template:
        raise InputError(f"the chat template of {model.path} is not Jinja: {model.chat_template[:40]!r}")
    if "tts_norm_" in model.chat_template:
        raise InputError(f"the template of {model.path} is for speech, and needs llama.cpp's own text normalizer")
    names = {
        "bos_token": _text_of(model, model.vocab.bos),
        "eos_token": _text_of(model, model.vocab.eos),
        "strftime_now": datetime.now().strftime,
        **_firefunction_names(model.chat_template, tools),
        **(variables or {}),
        "messages": messages,
        "add_generation_prompt": add_generation_prompt,
    }
    if tools:
        names["tools"] = tools
    try:
        return compiled(model.chat_template).render(names)
    except Exception as error:  # a template is a program, and can fail in any way
        raise InputError(f"the chat template of {model.path} failed: {error}") from error


def chat_tokens(
    model: Model, messages: Sequence[Message], *, tools: Tools | None = None, variables: Mapping[str, Any] | None = None
) -> list[int]:
    """Return the prompt for the assistant's next turn, with one BOS whether the template or the tokenizer adds it."""
    tokens = model.vocab.tokenize(chat_text(model, messages, tools=tools, variables=variables))
    return tokens[1:] if tokens[:2] == [model.vocab.bos] * 2 else tokens


def chat_turn(
    context: Context,
    messages: Sequence[Message],
    max_tokens: int | None = None,
    *,
    tools: Tools | None = None,
    variables: Mapping[str, Any] | None = None,
    sampler: Sampler | None = None,
    drafter: Drafter | None = None,
    seq: int = 0,
    stop: str | Iterable[str] = (),
    logprobs: int | None = None,
) -> Generation:
    """Generate the assistant's next turn. `chat_text` and `generate` describe the arguments.

    With tools, control tokens are written into the text, as some models mark a call with one.
    """
    prompt = chat_tokens(context.model, messages, tools=tools, variables=variables)
    return generate(
        context,
        prompt,
        max_tokens,
        sampler=sampler,
        drafter=drafter,
        seq=seq,
        stop=stop,
        logprobs=logprobs,
        special=bool(tools),
    )


def _firefunction_names(template: str, tools: Tools | None) -> dict[str, str]:
    """Return the tools and the date, as the template of FireFunction takes them."""
    if "functools[" not in template:
        return {}
    return {"functions": json.dumps(tools or [], indent=2), "datetime": datetime.now().strftime("%b %d %Y")}


def _text_of(model: Model, token: int | None) -> str:
    return "" if token is None else model.vocab.piece(token, special=True).decode(errors="replace")
