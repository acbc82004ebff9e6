"""A context beside the tokens that each of its sequences should hold."""

import itertools
from contextlib import contextmanager

from patchq_engine import AbortedError, Batch, ContextFullError
from patchq_engine.raw import ffi, lib
from support.engine import assert_same, new_context


class Tracked:
    def __init__(self, model, **options):
        self.context = new_context(model, **{"n_rs_seq": 3, "kv_unified": True} | options)
        self.tokens = {seq: [] for seq in range(self.context.n_seq_max)}
        self._fresh = (3 + 7 * number % (model.n_vocab - 3) for number in itertools.count())

    def decode(self, seqs, count):
        """`count` more tokens for each of the sequences, in one batch."""
        batch = Batch()
        for seq in seqs:
            for token in itertools.islice(self._fresh, count):
                self.tokens[seq].append(token)
                batch.add(token, seq)
        self.context.decode(batch)

    def decode_shared(self, seqs, count):
        """`count` rows that each belong to all of the sequences, which hold the same tokens. Only C can say that."""
        start, tokens = len(self.tokens[seqs[0]]), list(itertools.islice(self._fresh, count))
        for seq in seqs:
            assert self.context.memory.next_position(seq) == len(self.context.memory.tokens(seq)) == start
            self.tokens[seq] += tokens
        with (
            self.context._handle.use() as pointer,
            ffi.gc(lib.llama_batch_ext_init(pointer), lib.llama_batch_ext_free) as batch,
        ):
            for row, token in enumerate(tokens):
                lib.llama_batch_ext_add_token(batch, seqs[0], token)
                lib.llama_batch_ext_set_pos(batch, row, [start + row] * 3 + [0])
                for seq in seqs[1:]:
                    assert lib.llama_batch_ext_add_seq(batch, row, seq)
            status = lib.llama_process(pointer, lib.LLAMA_PROCESS_TYPE_DECODE, batch)
        if status == 1:
            raise ContextFullError("no room", status)
        if status == 2:
            raise AbortedError("aborted", status)
        assert status == 0

    def roll_back(self, seq, count):
        if done := self.context.memory.truncate(seq, len(self.tokens[seq]) - count):
            del self.tokens[seq][-count:]
        return done

    def copy(self, source, target):
        self.context.memory.copy(source, target)
        self.tokens[target] = list(self.tokens[source])

    def save(self, seq):
        return self.context.memory.save(seq), list(self.tokens[seq])

    def load(self, saved, seq):
        self.context.memory.load(saved[0], seq)
        self.tokens[seq] = list(saved[1])

    def remove(self, seq):
        """Empty a sequence, or with any negative id all."""
        with self.context._handle.use() as pointer:
            assert lib.llama_memory_seq_rm(lib.llama_get_memory(pointer), seq, -1, -1)
        self.tokens |= {each: [] for each in self.tokens if seq < 0 or each == seq}

    def keep(self, seq):
        with self.context._handle.use() as pointer:
            lib.llama_memory_seq_keep(lib.llama_get_memory(pointer), seq)
        self.tokens |= {each: [] for each in self.tokens if each != seq}

    def aborted(self, point, decode, *arguments):
        """Call `decode` with an abort at that node of its graphs, and return whether it got so far.

        Each sequence should then hold as many of its tokens as the memory reports.
        """
        try:
            with self._aborting_at(point):
                decode(*arguments)
        except AbortedError:
            for seq, tokens in self.tokens.items():
                del tokens[self.context.memory.next_position(seq) :]
            return True
        return False

    @contextmanager
    def _aborting_at(self, point):
        calls = itertools.count()
        callback = ffi.callback("bool(void *)", lambda _: next(calls) >= point)
        with self.context._handle.use() as pointer:
            lib.llama_set_abort_callback(pointer, callback, ffi.NULL)
        try:
            yield
        finally:
            lib.llama_set_abort_callback(pointer, ffi.NULL, ffi.NULL)

    def check(self, *seqs):
        """The next token's logits must be those of a fresh context that was given the same tokens."""
        for seq in seqs or self.tokens:
            assert self.context.memory.next_position(seq) == len(self.tokens[seq])
            self.tokens[seq].append(next(self._fresh))
            self.context.decode(Batch.of(self.tokens[seq][-1:], seq=seq))
            with new_context(self.context.model, n_seq_max=1) as fresh:
                fresh.decode(self.tokens[seq])
                assert_same(self.context.logits(), fresh.logits())


def four_sequences(model, **options):
    """Each has 5 tokens, and snapshots to roll back 3."""
    tracked = Tracked(model, **options)
    tracked.decode(range(4), 1)
    tracked.decode(range(4), 4)
    return tracked
