"""Run five kinds of prompt serially and speculatively, and compare the logits, the tokens and the speed."""

import json
from argparse import Namespace
from dataclasses import asdict

from patchq_engine._cli import speculation
from patchq_engine.model import Model
from patchq_engine.parity import PROMPTS, Comparison, compare, default_tie, prompt_tokens

_ROW = "{:7}{:>12}{:>17}{:>7}{:>12}  {}"


def _outcome(result: Comparison) -> str:
    found = result.difference
    logits = result.logits
    if logits.distance is not None:
        sizes = f"off by {logits.distance:.2g}"
    else:
        sizes = "a row is missing or not a number"
    if logits.rounding is not None:
        sizes += f", rounding {logits.rounding:.2g}"
    if logits.verdict == "different":
        return f"DIFFERENT at token {logits.position}: logits ({sizes})"
    if logits.verdict == "cannot tell":
        return f"CANNOT TELL: plain batches move the logits nearly as much as lost tokens do ({sizes})"
    if found:
        word = "near tie" if found.near_tie else "DIFFERENT"
        return f"{word} at token {found.position}: {found.serial} or {found.speculative}, margin {found.margin:.4f}"
    if logits.verdict == "same bits":
        return f"same {result.tokens} tokens, identical logits"
    return f"same {result.tokens} tokens, {sizes}"


def _row(result: Comparison) -> str:
    serial = result.serial_tokens_per_second
    speculative = result.speculative_tokens_per_second
    figures = (
        f"{serial:.1f}",
        f"{speculative:.1f}",
        f"{speculative / serial:.2f}",
        f"{result.accepted}/{result.drafted}",
    )
    return _ROW.format(result.name, *figures, _outcome(result))


def run(arguments: Namespace) -> int:
    model = Model(arguments.model, device=arguments.device)
    if arguments.tie is None:
        tie = default_tie(model)
    else:
        tie = arguments.tie
    prompts = {name: prompt_tokens(model, text) for name, text in PROMPTS.items()}
    context = speculation.new_context(model, max(map(len, prompts.values())) + arguments.tokens, arguments)
    context.decode(prompts["prose"])  # so that the first timed run does not pay for reading the weights
    # A GPU's driver compiles a kernel at its first use, which can take far longer than a whole run.
    runs = 1 if model.devices == ["CPU"] else 2
    results: list[Comparison] = []
    for name, prompt in prompts.items():
        for _ in range(runs):
            drafter = speculation.new_drafter(context, arguments)
            result = compare(context, name, prompt, arguments.tokens, drafter, arguments.windows, tie)
            if not result.ok:
                break
        if not (arguments.json or results):
            print(_ROW.format("prompt", "serial t/s", "speculative t/s", "ratio", "accepted", "result"), flush=True)
        results.append(result)
        if not arguments.json:
            print(_row(result), flush=True)

    ok = all(result.ok for result in results)
    if arguments.json:
        about = {"ok": ok, "tie": tie, "devices": model.devices, "exact": context.exact}
        print(json.dumps(about | {"prompts": [asdict(result) for result in results]}, indent=2))
    if ok:
        return 0
    return 1
