"""Continue a prompt. In exact mode the tokens are the same with any drafter."""

import json
import secrets
import sys
import time
from argparse import Namespace
from dataclasses import asdict

from patchq_engine._cli import speculation
from patchq_engine.chat import chat_tokens
from patchq_engine.generation import generate
from patchq_engine.model import Model
from patchq_engine.sampler import Sampler
from patchq_engine.stages import Dist, Dry, Greedy, IgnoreEos, Penalties, Stage, Temperature, TopK, TopP

_STOPS = {"end": "the model ended", "length": "reached --tokens", "context": "the context is full"}


def _sampler(model: Model, arguments: Namespace, seed: int) -> Sampler:
    stages: list[Stage] = []
    if arguments.ignore_eos:
        stages = [IgnoreEos()]
    stages.append(Penalties(arguments.repeat_penalty))
    if arguments.dry:
        stages.append(Dry(arguments.dry))
    stages += [kind(value) for kind, value in ((TopK, arguments.top_k), (TopP, arguments.top_p)) if value is not None]
    if arguments.temperature:
        stages += [Temperature(arguments.temperature), Dist(seed)]
    else:
        stages.append(Greedy())
    if arguments.grammar_file:
        grammar = arguments.grammar_file.read_text(encoding="utf-8-sig")
    else:
        grammar = arguments.grammar
    return Sampler(model, *stages, grammar=grammar)


def run(arguments: Namespace) -> int:
    model = Model(arguments.model, device=arguments.device)
    if arguments.seed is None:
        seed = secrets.randbits(31)
    else:
        seed = arguments.seed
    sampler = _sampler(model, arguments, seed)
    if arguments.chat:
        prompt = chat_tokens(model, [{"role": "user", "content": arguments.prompt}])
    else:
        prompt = model.vocab.tokenize(arguments.prompt)
    n_ctx = arguments.ctx or min(len(prompt) + arguments.tokens, model.n_ctx_train)
    context = speculation.new_context(model, n_ctx, arguments)
    drafter = speculation.new_drafter(context, arguments)

    started = time.perf_counter()
    result = generate(context, prompt, arguments.tokens, sampler=sampler, drafter=drafter, windows=arguments.windows)
    for piece in result:
        if not arguments.json:
            sys.stdout.buffer.write(piece.text.encode())
            sys.stdout.flush()
    seconds = time.perf_counter() - started

    if arguments.json:
        about: dict[str, object]
        about = {"stop_reason": result.stop_reason, "prompt_tokens": len(prompt), "seconds": round(seconds, 4)}
        about |= {"seed": seed if arguments.temperature else None, "devices": model.devices, "exact": context.exact}
        print(json.dumps({"tokens": result.tokens, "text": result.text, **asdict(result.counts), **about}))
    else:
        print(flush=True)
        summary = f"{len(result.tokens)} tokens in {seconds:.2f} s on {', '.join(model.devices)}"
        summary += f"; {_STOPS[result.stop_reason or 'length']}"
        if drafter:
            summary += f"; {result.counts.accepted} of {result.counts.drafted} guesses accepted"
        if arguments.temperature:
            summary += f"; seed {seed}"
        print(summary, file=sys.stderr)
    return 0
