"""What `generate` and `parity` share: a model, a drafter, and contexts for them."""

from argparse import Namespace

from patchq_engine.context import Context
from patchq_engine.drafters import Drafter, ModelDrafter, NgramDrafter
from patchq_engine.model import Model

_SNAPSHOTS = 4  # each costs a copy of the recurrent state; a longer draft is taken back by a replay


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
