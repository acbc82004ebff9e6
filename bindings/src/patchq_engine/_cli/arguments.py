"""The commands and their options. It imports nothing of the engine's, so that the manual is made with no build."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable
from pathlib import Path

_PROGRAM = "python -m patchq_engine"
# Each command's description, and an example of its arguments.
_COMMANDS = {
    "info": ("Say what this wheel was built from, and which devices it finds.", "--json"),
    "generate": (
        "Continue a prompt. In exact mode the tokens are the same with any drafter.",
        'model.gguf --chat --prompt "Write a haiku." --tokens 100 --draft ngram',
    ),
    "parity": (
        "Run five kinds of prompt serially and speculatively, and compare the logits, the tokens and the speed.",
        "model.gguf --draft ngram --windows 2",
    ),
}


def make_parsers() -> tuple[ArgumentParser, dict[str, ArgumentParser]]:
    """Return the program's parser, and that of each command by its name."""
    parser = ArgumentParser(prog=_PROGRAM, description="llama.cpp with patchq's series.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    commands = {}
    for name, (description, example) in _COMMANDS.items():
        epilog = f"Example: {_PROGRAM} {name} {example}"
        commands[name] = subparsers.add_parser(name, help=description, description=description, epilog=epilog)
        commands[name].set_defaults(command=name)
    _add_generate(commands["generate"])
    _add_parity(commands["parity"])
    for command in commands.values():
        command.add_argument("--json", action="store_true", help="Print the result as JSON.")
        command.add_argument("-v", "--verbose", action="store_true", help="Show the engine's log.")
    return parser, commands


def _at_least(low: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < low:
            raise ArgumentTypeError(f"must be {low} or more")
        return int(text)

    return number


def _add_model(parser: ArgumentParser, default_draft: str) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="A GGUF file.")
    add(
        "--draft",
        default=default_draft,
        metavar="DRAFTER",
        help="Who guesses: `none`, `ngram`, or the GGUF file of a draft model. The default is `%(default)s`.",
    )
    add("--windows", type=int, choices=(1, 2), default=1, help="Windows of guesses in flight. The default is 1.")
    add("--device", metavar="NAME", help="A device that `info` lists. By default a GPU wheel uses its GPUs.")
    add("--threads", type=_at_least(1), metavar="N", help="The default is the number of cores, up to 8.")
    add(
        "--exact",
        action=BooleanOptionalAction,
        help="Require the same bits in any batch, or turn that off. By default it is on where the CPU can give that.",
    )


def _add_generate(parser: ArgumentParser) -> None:
    _add_model(parser, default_draft="none")
    add = parser.add_argument
    add("--prompt", required=True, metavar="TEXT", help="Raw text, in which `<s>` and the like are tokens.")
    add("--chat", action="store_true", help="Make the prompt a user's turn in the model's template, as plain text.")
    add("--tokens", required=True, type=_at_least(0), metavar="N", help="The most new tokens.")
    add(
        "--ctx",
        type=_at_least(256),
        metavar="N",
        help="The context's size. The default is as much as is needed, up to the model's training length.",
    )
    add("--temperature", type=float, default=0.0, metavar="T", help="The default is 0, which is greedy.")
    add("--seed", type=int, metavar="S", help="By default a random one is chosen, and reported.")
    add("--top-k", type=int, metavar="K", help="Keep the K likeliest tokens.")
    add("--top-p", type=float, metavar="P", help="Keep the fewest likeliest tokens whose probabilities add up to P.")
    add("--repeat-penalty", type=float, default=1.0, metavar="P", help="Penalise the last 64 tokens. 1 is no penalty.")
    add("--dry", type=float, default=0.0, metavar="MULTIPLIER", help="Penalise repeated phrases.")
    add("--ignore-eos", action="store_true", help="Ban the tokens that end a generation.")
    grammar = parser.add_mutually_exclusive_group()
    grammar.add_argument("--grammar", metavar="GBNF", help="A grammar that the new text must follow.")
    grammar.add_argument("--grammar-file", type=Path, metavar="FILE", help="Or a file that has the grammar.")


def _add_parity(parser: ArgumentParser) -> None:
    _add_model(parser, default_draft="ngram")
    add = parser.add_argument
    add("--tokens", type=_at_least(1), default=400, metavar="N", help="New tokens for each prompt. The default is 400.")
    add(
        "--tie",
        type=float,
        metavar="MARGIN",
        help="The largest near tie outside exact mode. The default is 0.02 for F16 and F32 weights, and else 1.25.",
    )
