"""A seeded random walk over all that changes a context's memory. Every output must be that of a fresh context,
in exact mode bit for bit.

That includes pooled embeddings, and a sequence that was saved, went on in a context of other sizes, and came back.

A check is itself a decode, which carries out a queued copy or a pending rollback. So it is one of the random steps,
and the steps between two checks meet each other's unfinished work.
"""

import random
from collections import Counter
from functools import cached_property

import numpy as np
import pytest

from patchq_engine import Batch, ContextFullError, InputError, Rope
from support.engine import new_context
from support.tracked import Tracked

N_UBATCH = 16


def fresh_logits(model, tokens, **options):
    """Some models choose their RoPE factors by whether a sequence has room for more than 256 tokens, so all do."""
    with new_context(model, n_ctx=max(len(tokens), 512), n_seq_max=1, n_batch=len(tokens), **options) as context:
        context.decode(Batch.of(tokens, all_outputs=True))
        return context.logits()


def difference(found, expected):
    """The largest error as a share of the spread. Some models give -inf for the padding of their vocabulary."""
    finite = np.isfinite(expected)
    assert finite.mean() > 0.5 and np.array_equal(found[~finite], expected[~finite])
    return np.abs(found[finite] - expected[finite]).max() / expected[finite].std()


def tolerance(model):
    """A fiftieth of the `difference` that one other token in the history makes. That varies a lot between models."""
    one, other = (fresh_logits(model, [5, 6, 7, token, 9])[-1] for token in (8, 9))
    return min(difference(one, other) / 50, 0.01)


class Walk(Tracked):
    def __init__(self, model, seed, prefix=0, pooling=None, load_adapters=dict, **options):
        """Each cache starts with `prefix` tokens, so that a sliding window's can go round.

        `load_adapters` is called twice, so that the other contexts have the same adapters at other addresses.
        """
        super().__init__(model, n_ubatch=N_UBATCH, swa_full=False, pooling=pooling, adapters=load_adapters(), **options)
        self.random = random.Random(seed)
        self.steps, self.done = [], Counter()
        self._alike = {name: options[name] for name in ("flash_attention", "cache_type") if name in options}
        self._alike["adapters"] = load_adapters()
        self._pooling = pooling
        self._is_unified = options["kv_unified"]
        self._outputs = {}  # by the tokens up to a row: the number of the step, and the row's logits
        self._seqs = list(self.tokens)
        if prefix and self._is_unified:  # cells that are shared are never reused
            self.decode(self._seqs, prefix // len(self._seqs))
        elif prefix:
            self.decode([0], prefix)
            for seq in self._seqs[1:]:
                self.copy(0, seq)
        self._saved = [self.save(0)]

    def run(self, count):
        weights = {
            self._check_some: 30,
            self._share: 8 if self._is_unified else 0,
            self._copy: 12,
            self._roll_back: 20,
            self._save: 7,
            self._load: 7,
            self._remove: 4,
            self._keep: 1,
            self._abort: 8,
            self._pool: 4 if self._pooling else 0,
            self._travel: 4,
            self._load_foreign: 2,
        }
        for step in self.random.choices(list(weights), list(weights.values()), k=count):
            try:
                step(*self.random.sample(self._seqs, 2))
            except ContextFullError:  # a window's cache can fill, and a purely recurrent memory takes no shared rows
                self._note("no room")
                self.tokens = self._before_decode
            self._assert_positions()
        self._check(self._seqs, [1] * len(self._seqs))
        self._compare()

    def decode(self, seqs, count):
        self._remember()
        super().decode(seqs, count)

    def decode_shared(self, seqs, count):
        self._remember()
        super().decode_shared(seqs, count)

    def _remember(self):
        self._before_decode = {seq: list(tokens) for seq, tokens in self.tokens.items()}

    def _note(self, name, *details):
        self.steps.append((name, *details))
        self.done[name] += 1

    def _count(self):
        return self.random.choice([1, 1, 2, 3, 4, 4, 6, N_UBATCH + 3])

    def _check_some(self, first, second):
        seqs = self.random.choice([[first], [first, second], self._seqs])
        counts = [self._count() for _ in seqs]
        self._check(seqs, counts[:1] * len(seqs) if self.random.random() < 0.5 else counts)

    def _check(self, seqs, counts):
        """Decode the sequences' rows in a random order, some of them as outputs."""
        self._note("decode", seqs, counts)
        self._remember()
        order = [seq for seq, count in zip(seqs, counts, strict=True) for _ in range(count)]
        self.random.shuffle(order)
        batch, histories = Batch(), {}
        for row, seq in enumerate(order):
            self.tokens[seq].append(self.random.randrange(3, 128))
            is_output = seq not in order[row + 1 :] or self.random.random() < 0.3
            batch.add(self.tokens[seq][-1], seq, output=is_output)
            if is_output:
                histories[row] = tuple(self.tokens[seq])
        self.context.decode(batch)
        for row, history in histories.items():
            self._outputs.setdefault(history, []).append((len(self.steps), self.context.logits(row)))

    def _share(self, first, second):
        if self.tokens[first] != self.tokens[second]:
            self._copy(first, second)
        count = self._count()
        self._note("share", first, second, count)
        self.decode_shared([first, second], count)

    def _copy(self, source, target):
        self._note("copy", source, target)
        self.copy(source, target)

    def _roll_back(self, seq, _other):
        count = min(self.random.choice([1, 1, 1, 2, 2, 3, 5, 40]), len(self.tokens[seq]))
        if count:
            self._note("roll back" if self.roll_back(seq, count) else "refused to roll back", seq, count)

    def _save(self, seq, _other):
        self._note("save", seq)
        self._saved.append(self.save(seq))

    def _load(self, seq, _other):
        index = self.random.randrange(len(self._saved))
        self._note("load", index, seq)
        self.load(self._saved[index], seq)

    @cached_property
    def _abroad(self):
        """A context that differs in all that a state does not depend on."""
        sizes = {"n_ctx": 1536, "n_seq_max": 3, "n_ubatch": 8, "kv_unified": not self._is_unified}
        return new_context(self.context.model, **sizes, **self._alike)

    def _travel(self, source, target):
        """Save a sequence, decode a token of it in the other context, and load it back."""
        self._note("travel", source, target)
        self._abroad.memory.load(self.context.memory.save(source), 2)
        tokens = [*self.tokens[source], self.random.randrange(3, 128)]
        self._abroad.decode(Batch.of(tokens[-1:], seq=2))
        self._outputs.setdefault(tuple(tokens), []).append((len(self.steps), self._abroad.logits(0)))
        self.load((self._abroad.memory.save(2), tokens), target)

    @cached_property
    def _foreign_state(self):
        """A state with other adapters, if there are any, and else with other RoPE."""
        change = {"adapters": {}} if self._alike["adapters"] else {"rope": Rope("linear", 2)}
        with new_context(self.context.model, n_ctx=512, n_seq_max=1, n_ubatch=8, **self._alike | change) as foreign:
            foreign.decode([5, 6, 7])
            return foreign.memory.save()

    def _load_foreign(self, seq, _other):
        self._note("load foreign", seq)
        with pytest.raises(InputError, match="was saved with"):
            self.context.memory.load(self._foreign_state, seq)

    def _pool(self, first, second):
        """Start two sequences again in one batch, and compare the second's pooled embedding with what it has alone."""
        self._note("pool", first, second)
        self.remove(first)
        self.remove(second)
        self._remember()
        order = [first] * self._count() + [second] * (N_UBATCH + self._count())
        self.random.shuffle(order)
        batch = Batch()
        for seq in order:
            self.tokens[seq].append(self.random.randrange(3, 128))
            batch.add(self.tokens[seq][-1], seq)
        self.context.set_embeddings()
        try:
            self.context.decode(batch)
        finally:
            self.context.set_embeddings(False)
        options = {"n_ctx": 512, "n_seq_max": 1, "n_ubatch": 64, "embeddings": True, "pooling": self._pooling}
        with new_context(self.context.model, **options, **self._alike) as fresh:
            fresh.decode(self.tokens[second])
            assert self._agree(self.context.pooled_embedding(second), fresh.pooled_embedding()), self.steps

    def _remove(self, seq, _other):
        seq = self.random.choice([seq] * 6 + [-1, -2])
        self._note("remove", seq)
        self.remove(seq)

    def _keep(self, seq, _other):
        self._note("keep", seq)
        self.keep(seq)

    def _abort(self, first, second):
        point, count = int(2 ** self.random.uniform(0, 9)), self._count()
        is_shared = self._is_unified and self.tokens[first] == self.tokens[second]
        seqs = [first, second] if is_shared else self.random.choice([[first], [first, second]])
        was_aborted = self.aborted(point, self.decode_shared if is_shared else self.decode, seqs, count)
        self._note("abort" if was_aborted else "too late to abort", point, seqs, count, is_shared)

    def _assert_positions(self):
        for seq, tokens in self.tokens.items():
            held = self.context.memory.tokens(seq)
            assert len(held) == len(tokens), f"sequence {seq} after {self.steps}"
            assert all(known in (None, token) for known, token in zip(held, tokens, strict=True)), self.steps

    @cached_property
    def _tolerance(self):
        return tolerance(self.context.model)

    def _agree(self, found, expected):
        error = difference(found, expected)
        if self.context.exact:
            return found.tobytes() == expected.tobytes()
        return error < self._tolerance

    def _compare(self):
        """One fresh context for each longest history gives the rows of all its prefixes too."""
        wrong = []
        while self._outputs:
            longest = max(self._outputs, key=len)
            for length, expected in enumerate(fresh_logits(self.context.model, longest, **self._alike), 1):
                for step, found in self._outputs.pop(longest[:length], []):
                    if not self._agree(found, expected):
                        wrong.append((step, difference(found, expected)))
        assert not wrong, f"off by {min(wrong)[1]:.2g} after {self.steps[: min(wrong)[0]]}"
