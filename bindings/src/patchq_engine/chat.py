"""A conversation as a prompt, by the model's own template, and the assistant's next turn."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from patchq_engine import _plain_text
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
    """Render the model's template, to be read. To generate, take `chat_tokens`, which keeps a message's text as text.

    Args:
        messages: Each has a `role` and a `content`.
        tools: Functions that the model may call, in the form of OpenAI's API. Each must show in the prompt.
        variables: More names for the template, such as `enable_thinking`.
    """
    return _Conversation(model, list(messages), list(tools or ()), variables or {}, add_generation_prompt).text()


def chat_tokens(
    model: Model, messages: Sequence[Message], *, tools: Tools | None = None, variables: Mapping[str, Any] | None = None
) -> list[int]:
    """Return the prompt for the assistant's next turn, with one BOS whether the template or the tokenizer adds it.

    Only the template writes control tokens. Text in a message, a tool or a variable stays text.
    """
    conversation = _Conversation(model, list(messages), list(tools or ()), variables or {}, True)
    text = conversation.text()
    disguise = _plain_text.Disguise(model.vocab, model.chat_template or "")
    tokens = _plain_text.tokenize(model.vocab, text, conversation.disguised(disguise).render(), disguise)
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


@dataclass(frozen=True)
class _Conversation:
    """All that a template is rendered from."""

    model: Model
    messages: Sequence[Message]
    tools: Tools
    variables: Mapping[str, Any]
    add_generation_prompt: bool
    now: datetime = field(default_factory=datetime.now)

    def text(self) -> str:
        """Render it, and check that the template shows what it is given."""
        text = self.render()
        for index, message in enumerate(self.messages):
            content = _field(message, "content")
            if content and isinstance(content, list) and repr(content) in text:
                raise self._error(f"takes no list of parts, as messages[{index}] has; give its content as one string")
        if missing := self._tool_use_not_shown(text):
            raise self._error(f"does not show {missing[0]} here; leave it out, or put it into a message's text")
        return text

    def _tool_use_not_shown(self, text: str) -> list[str]:
        """Render it with a marker in each tool, call and result, and return those whose marker does not come out."""
        markers: dict[str, str] = {}

        def mark(what: str) -> str:
            markers[what] = _plain_text.new_marker()
            return markers[what]

        tools = [_renamed(tool, mark(f"tools[{index}]")) for index, tool in enumerate(self.tools)]
        messages = list(self.messages)
        for index, message in enumerate(self.messages):
            calls = _field(message, "tool_calls")
            if calls and all(isinstance(call, Mapping) for call in calls):
                names = [f"messages[{index}]['tool_calls'][{number}]" for number in range(len(calls))]
                messages[index] = {**message, "tool_calls": list(map(_renamed, calls, map(mark, names)))}
            elif _field(message, "role") == "tool" and isinstance(_field(message, "content"), str):
                messages[index] = {**message, "content": mark(f"the result in messages[{index}]")}
        if not markers:
            return []
        marked = replace(self, messages=messages, tools=tools).render()
        for index, tool in enumerate(self.tools):
            # A tool that has no name, such as a code interpreter, is shown if it changes the text.
            others = [*self.tools[:index], *self.tools[index + 1 :]]
            if "function" not in tool and "name" not in tool and replace(self, tools=others).render() != text:
                del markers[f"tools[{index}]"]
        return [what for what, marker in markers.items() if marker not in marked]

    def _error(self, what: str) -> InputError:
        return InputError(f"the chat template of {self.model.path} {what}")

    def disguised(self, disguise: _plain_text.Disguise) -> Self:
        variables = {
            name: value if name.endswith("_token") else disguise.hide(value) for name, value in self.variables.items()
        }
        return replace(
            self, messages=disguise.hide(self.messages), tools=disguise.hide(self.tools), variables=variables
        )

    def render(self) -> str:
        from patchq_engine._template import compiled  # Jinja is slow to import

        model = self.model
        if not model.chat_template:
            raise InputError(f"{model.path} has no chat template; give the prompt as raw text")
        if "{" not in model.chat_template:
            raise InputError(f"the chat template of {model.path} is not Jinja: {model.chat_template[:40]!r}")
        if "tts_norm_" in model.chat_template:
            raise InputError(f"the template of {model.path} is for speech, and needs llama.cpp's own text normalizer")
        names: dict[str, Any] = {
            "bos_token": _text_of(model, model.vocab.bos),
            "eos_token": _text_of(model, model.vocab.eos),
            "strftime_now": self.now.strftime,
        }
        if "functools[" in model.chat_template:  # FireFunction's takes the tools and the date in a form of its own
            names["functions"] = json.dumps(self.tools, indent=2)
            names["datetime"] = self.now.strftime("%b %d %Y")
        names.update(self.variables, messages=self.messages, add_generation_prompt=self.add_generation_prompt)
        if self.tools:
            names["tools"] = self.tools
        try:
            return compiled(model.chat_template).render(names)
        except Exception as error:  # a template is a program, and can fail in any way
            raise self._error(f"failed: {error}") from error


def _field(message: Message, name: str) -> Any:
    return message.get(name) if isinstance(message, Mapping) else None


def _renamed(tool: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    if not isinstance(tool, Mapping):
        raise InputError(f"each tool is a dict in the form of OpenAI's API, not a {type(tool).__name__}")
    if "function" in tool:
        return {**tool, "function": _renamed(tool["function"], name)}
    return {**tool, "name": name}


def _text_of(model: Model, token: int | None) -> str:
    return "" if token is None else model.vocab.piece(token, special=True).decode(errors="replace")
