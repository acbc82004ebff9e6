"""What `generate` and `parity` share: a model, a drafter, and contexts for them."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable

from patchq_engine.context import Context
from patchq_engine.drafters import Drafter, ModelDrafter, NgramDrafter
from patchq_engine.model import Model

_SNAPSHOTS = 4  # each costs a copy of the recurrent state; a longer draft is taken back by a replay


def at_least(low: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < low:
            raise ArgumentTypeError(f"must be {low} or more")
        return int(text)

    return number


def add_arguments(parser: ArgumentParser, default_draft: str) -> None:
    parser.add_argument("model", metavar="MODEL", help="a GGUF file")
    parser.add_argument(
        "--draft", default=default_draft, metavar="none|ngram|DRAFT.gguf", help="who guesses (default: %(default)s)"
    )
    parser.add_argument("--windows", type=int, choices=(1, 2), default=1, help="windows of guesses in flight")
    parser.add_argument("--device", metavar="NAME", help="one that `info` lists; default: a GPU wheel's GPUs")
    parser.add_argument("--threads", type=at_least(1), metavar="N", help="default: the number of cores, up to 8")
    parser.add_argument(
        "--exact", action=BooleanOptionalAction, help="the same bits in any batch; default: wherever that is possible"
    )


def new_context(model: Model, n_ctx: int, arguments: Namespace) -> Context:
    snapshots = 0
    if arguments.draft != "none" and arguments.windows == 1:
        snapshots = _SNAPSHOTS
    return Context(model, n_ctx=max(n_ctx, 256), n_rs_seq=snapshots, n_threads=arguments.threads, exact=arguments.exact)


def new_drafter(context: Context, arguments: Namespace) -> Drafter | None:
    if arguments.draft == "none":
        return None
    if arguments.draft == "ngram":
        return NgramDrafter()
    model = Model(arguments.draft, device=arguments.device)
    draft = Context(model, n_ctx=context.n_ctx_seq, n_threads=arguments.threads)
    return ModelDrafter(draft, context.model)
