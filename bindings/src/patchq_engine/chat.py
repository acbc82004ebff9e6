"""A conversation as a prompt, by the model's own template, and the assistant's next turn."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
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
        messages: Each has a `role` and a `content`. All but an assistant's reasoning must show in the prompt.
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
    if tokens[:2] == [model.vocab.bos] * 2:
        return tokens[1:]
    return tokens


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
        markers = _Markers()
        tools = [_renamed(tool, markers.new(f"tools[{index}]")) for index, tool in enumerate(self.tools)]
        messages = [markers.in_message(message, f"messages[{index}]") for index, message in enumerate(self.messages)]
        marked = replace(self, messages=messages, tools=tools)
        marked_text = marked.render()
        for index, message in enumerate(messages):
            if _is_printed_as_python(_field(message, "content"), marked_text):
                raise self._error(f"takes no list of parts, as messages[{index}] has; give its content as one string")

        excused = {*self._nameless_tools_shown(text), *marked._earlier_reasoning(markers, marked_text)}
        missing = [place for place in markers.missing_from(marked_text) if place not in excused]
        missing += self._data_not_shown(text)
        if missing:
            advice = "leave it out, or put it as one string into the content of a message that is shown"
            raise self._error(f"does not show {missing[0]} here; {advice}")
        return text

    def _nameless_tools_shown(self, text: str) -> Iterator[str]:
        """Yield the tools that have no name, such as a code interpreter, and that change the text."""
        for index, tool in enumerate(self.tools):
            others = [*self.tools[:index], *self.tools[index + 1 :]]
            if "function" not in tool and "name" not in tool and replace(self, tools=others)._differs_from(text):
                yield f"tools[{index}]"

    def _earlier_reasoning(self, markers: "_Markers", text: str) -> Iterator[str]:
        """Yield the texts beside tool calls that the template shows at first, and drops once the turn is over."""
        missing = markers.missing_from(text)
        for index, message in enumerate(self.messages):
            places = [place for place in missing if place.startswith(f"messages[{index}]['content']")]
            if places and _field(message, "tool_calls"):
                with suppress(InputError):
                    missing_then = markers.missing_from(replace(self, messages=self.messages[: index + 1]).render())
                    yield from (place for place in places if place not in missing_then)

    def _data_not_shown(self, text: str) -> Iterator[str]:
        """Yield the contents and parts that are no text, such as a dict or an image, and that change nothing."""
        other = {"type": _plain_text.new_marker()}
        for index, message in enumerate(self.messages):
            content = _field(message, "content")
            changed: dict[str, Any] = {}
            if isinstance(content, list | tuple):
                for number, part in enumerate(content):
                    if _is_data(part):
                        changed[f"[{number}]"] = [*content[:number], other, *content[number + 1 :]]
            elif _is_data(content):
                changed[""] = other
            for place, value in changed.items():
                messages = [*self.messages[:index], {**message, "content": value}, *self.messages[index + 1 :]]
                if not replace(self, messages=messages)._differs_from(text):
                    yield f"messages[{index}]['content']{place}"

    def _differs_from(self, text: str) -> bool:
        try:
            return self.render() != text
        except InputError:
            return True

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


class _Markers:
    """Puts markers into a conversation's texts, to see which of them come out of the template."""

    def __init__(self) -> None:
        self._places: dict[str, str] = {}  # by marker

    def new(self, place: str) -> str:
        marker = _plain_text.new_marker()
        self._places[marker] = place
        return marker

    def missing_from(self, text: str) -> list[str]:
        return [place for marker, place in self._places.items() if marker not in text]

    def in_message(self, message: Message, place: str) -> Message:
        if not isinstance(message, Mapping):
            return message
        marked = dict(message)
        if "content" in message:
            may_reason = message.get("role") == "assistant"
            marked["content"] = self._in_content(message["content"], f"{place}['content']", may_reason)
        calls = message.get("tool_calls")
        if calls and all(isinstance(call, Mapping) for call in calls):
            marked["tool_calls"] = [self._in_call(call, f"{place}['tool_calls'][{i}]") for i, call in enumerate(calls)]
        return marked

    def _in_content(self, content: Any, place: str, may_reason: bool) -> Any:
        """Mark both ends of each text, or only its end if it may begin with reasoning, which templates cut off."""
        if isinstance(content, str) and content.strip():
            start = ""
            if not may_reason:
                start = self.new(place)
            return start + content + self.new(place)
        if isinstance(content, list | tuple):
            parts = [self._in_content(part, f"{place}[{i}]", may_reason) for i, part in enumerate(content)]
            if isinstance(content, tuple):
                return tuple(parts)
            return parts
        if _is_text_part(content):
            return {**content, "text": self._in_content(content["text"], place, may_reason)}
        if isinstance(content, Mapping) and "type" not in content:  # data, such as a tool's result
            return {key: self._in_content(value, f"{place}[{key!r}]", may_reason) for key, value in content.items()}
        if type(content) in (int, float):
            return int(self.new(place))
        return content

    def _in_call(self, call: Mapping[str, Any], place: str) -> Mapping[str, Any]:
        if isinstance(call.get("function"), Mapping):
            return {**call, "function": self._in_call(call["function"], place)}
        marked = {**call, "name": self.new(place)}
        arguments = call.get("arguments")
        if isinstance(arguments, Mapping) and arguments:
            marked["arguments"] = {**arguments, "marker": self.new(f"the arguments of {place}")}
        elif isinstance(arguments, str) and arguments.strip("{} "):
            marked["arguments"] = arguments + self.new(f"the arguments of {place}")
        return marked


def _field(value: Any, name: str) -> Any:
    if not isinstance(value, Mapping):
        return None
    return value.get(name)


def _is_reasoning_part(part: Any) -> bool:
    return _field(part, "type") in ("thinking", "reasoning")


def _is_text_part(part: Any) -> bool:
    return isinstance(_field(part, "text"), str) and "type" in part and not _is_reasoning_part(part)


def _is_data(part: Any) -> bool:
    return not (part is None or isinstance(part, str) or _is_text_part(part) or _is_reasoning_part(part))


def _is_printed_as_python(content: Any, text: str) -> bool:
    if isinstance(content, list | tuple) and content:
        return repr(content) in text or any(_is_printed_as_python(part, text) for part in content)
    return _is_text_part(content) and repr(content) in text


def _renamed(tool: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    if not isinstance(tool, Mapping):
        raise InputError(f"each tool is a dict in the form of OpenAI's API, not a {type(tool).__name__}")
    if "function" in tool:
        return {**tool, "function": _renamed(tool["function"], name)}
    return {**tool, "name": name}


def _text_of(model: Model, token: int | None) -> str:
    if token is None:
        return ""
    return model.vocab.piece(token, special=True).decode(errors="replace")
