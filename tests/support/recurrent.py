"""A recurrent context beside the tokens that each of its sequences should hold."""

import itertools

from patchq_engine import Batch
from support.engine import assert_same, new_context


class Tracked:
    def __init__(self, model, **options):
        self.context = new_context(model, **{"n_rs_seq": 3, "kv_unified": True} | options)
        self.tokens = {seq: [] for seq in range(self.context.n_seq_max)}
        self._fresh = (3 + 7 * number % 256 for number in itertools.count())

    def decode(self, seqs, count):
        """`count` more tokens for each of the sequences, in one batch."""
        batch = Batch()
        for seq in seqs:
            for token in itertools.islice(self._fresh, count):
                self.tokens[seq].append(token)
                batch.add(token, seq)
        self.context.decode(batch)

    def roll_back(self, seq, count):
        if done := self.context.memory.truncate(seq, len(self.tokens[seq]) - count):
            del self.tokens[seq][-count:]
        return done

    def copy(self, source, target):
        self.context.memory.copy(source, target)
        self.tokens[target] = list(self.tokens[source])

    def check(self, *seqs):
        """The next token's logits must be those of a fresh context that was given the same tokens."""
        for seq in seqs or self.tokens:
            assert self.context.memory.next_position(seq) == len(self.tokens[seq])
            self.tokens[seq].append(next(self._fresh))
            self.context.decode(Batch.of(self.tokens[seq][-1:], seq=seq))
            with new_context(self.context.model) as fresh:
                fresh.decode(self.tokens[seq])
                assert_same(self.context.logits(), fresh.logits())


def four_sequences(model):
    """Each has 5 tokens, and snapshots to roll back 3."""
    tracked = Tracked(model)
    tracked.decode(range(4), 1)
    tracked.decode(range(4), 4)
    return tracked
