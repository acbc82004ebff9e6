"""A conversation as a prompt, by the model's own template."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

from patchq_engine.errors import InputError
from patchq_engine.model import Model

Message = Mapping[str, Any]


def chat_text(model: Model, messages: Sequence[Message], *, add_generation_prompt: bool = True) -> str:
    """Each message has a `role` and a `content`. The template comes from the model's file, so it runs in a sandbox."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    if not model.chat_template:
        raise InputError(f"{model.path} has no chat template; give the prompt as raw text")
    if "{" not in model.chat_template:
        raise InputError(f"the chat template of {model.path} is not Jinja: {model.chat_template[:40]!r}")
    # The settings and names that templates are written for, those of Hugging Face's transformers.
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False} | options)
    try:
        return environment.from_string(model.chat_template).render(
            messages=messages,
            add_generation_prompt=add_generation_prompt,
            bos_token=_text_of(model, model.vocab.bos),
            eos_token=_text_of(model, model.vocab.eos),
            raise_exception=_refuse,
            strftime_now=datetime.now().strftime,
        )
    except Exception as error:  # a template is a program, and can fail in any way
        raise InputError(f"the chat template of {model.path} failed: {error}") from error


def chat_tokens(model: Model, messages: Sequence[Message]) -> list[int]:
    """The prompt for the assistant's next turn. It has one BOS, whether the template or the tokenizer adds it."""
    tokens = model.vocab.tokenize(chat_text(model, messages))
    return tokens[1:] if tokens[:2] == [model.vocab.bos] * 2 else tokens


def _text_of(model: Model, token: int | None) -> str:
    return "" if token is None else model.vocab.piece(token, special=True).decode(errors="replace")


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)
