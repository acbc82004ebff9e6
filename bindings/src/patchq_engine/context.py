"""Evaluate batches, and read their outputs in batch order."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from patchq_engine import _exact, _probe
from patchq_engine._handle import Handle, Native
from patchq_engine._ledger import Ledger
from patchq_engine._outputs import Floats, Written, copy_rows
from patchq_engine._params import CacheType, Params, Pooling, Rope, new_context
from patchq_engine._scoped import scoped
from patchq_engine._submit import submit
from patchq_engine.adapter import Adapter
from patchq_engine.batch import Batch, Row
from patchq_engine.errors import ContextFullError, InputError, OutputError, in_range, real_in_range
from patchq_engine.memory import Memory
from patchq_engine.model import Model
from patchq_engine.raw import ffi, lib
from patchq_engine.stages import Stage, new_chain


class Context(Native):
    """A model's working state, for one thread at a time.

    A reader such as `logits` takes the index of a row of the last batch and returns a vector, or takes nothing and
    returns a matrix of every row that has a value, in batch order. Either is a copy. A switch such as `set_nextn`
    affects the batches that follow, never the outputs of the last one.

    Args:
        n_ctx: Tokens that the memory holds, over all sequences. 0 takes the model's training length.
        n_batch: Most rows in a batch.
        n_ubatch: Most rows that are computed at once.
        n_seq_max: Sequences are numbered from 0 to one less than this.
        n_rs_seq: How many tokens a recurrent state can be rolled back.
        n_threads: The default is the number of cores or a container's CPU quota, up to 8.
        kv_unified: Whether the sequences share one cache, or have an equal part each.
        cache_type: The type of the cached keys and values.
        flash_attention: None lets the engine choose.
        embeddings: See `set_embeddings`.
        pooling: How a sequence's embeddings become one. None takes the model's own. "mean" and "cls" need the
            whole sequence in one batch.
        swa_full: Whether layers with a sliding window keep all tokens. False saves memory, but a sequence can then
            seldom be truncated by much.
        rope: Scales the model's positions, for a context longer than it was trained for.
        adapters: LoRA adapters, each with its scale. They are summed in this order.
        exact: Whether a row's result must have the same bits in any batch. None makes it so on the CPU, if the
            model allows it, and False takes upstream's arithmetic. On SYCL it must be True.
    """

    def __init__(
        self,
        model: Model,
        *,
        n_ctx: int = 512,
        n_batch: int = 2048,
        n_ubatch: int = 512,
        n_seq_max: int = 1,
        n_rs_seq: int = 0,
        n_threads: int | None = None,
        kv_unified: bool = False,
        cache_type: CacheType = "f16",
        flash_attention: bool | None = None,
        embeddings: bool = False,
        pooling: Pooling | None = None,
        swa_full: bool = True,
        rope: Rope | None = None,
        adapters: Mapping[Adapter, float] | None = None,
        exact: bool | None = None,
    ) -> None:
        sizes = n_ctx, n_batch, n_ubatch, n_seq_max, n_rs_seq, n_threads
        params = Params(*sizes, kv_unified, cache_type, flash_attention, embeddings, pooling, swa_full, rope)
        if model.architecture == "t5" and n_seq_max != 1 and not kv_unified:  # its position bias needs one cache
            raise InputError("a t5 model takes several sequences only with kv_unified=True")
        adapters = adapters or {}
        if any(adapter.model is not model for adapter in adapters):
            raise InputError("an adapter was loaded for another model")
        scales = [real_in_range("an adapter's scale", scale, -1e30) for scale in adapters.values()]
        if embeddings and model.n_embd_out > model.n_embd:  # such a width may be that of the nextn embeddings alone
            _probe.require_embeddings(model, pooling)
        self.model = model
        self._samplers: dict[int, Any] = {}
        self._detached: list[Any] = []
        with model._handle.use() as model_pointer:
            pointer = new_context(model_pointer, params)
            self._handle = Handle("context", pointer, partial(_free, self._samplers, self._detached), model._handle)
            if exact is not None:
                _exact.set_exact(pointer, bool(exact))
            lib.llama_set_adapters_lora(pointer, [adapter._pointer for adapter in adapters], len(scales), scales)
            # The engine rounds some of the sizes.
            self.n_ctx: int = lib.llama_n_ctx(pointer)
            self.n_ctx_seq: int = min(lib.llama_n_ctx_seq(pointer), model.max_positions or self.n_ctx)
            self.n_batch: int = lib.llama_n_batch(pointer)
            self.n_seq_max: int = lib.llama_n_seq_max(pointer)
            self._pools = lib.llama_pooling_type(pointer) != lib.LLAMA_POOLING_TYPE_NONE
            self._ledger = Ledger(pointer)
            # A recurrent memory says by itself how far it can go back.
            sliding_window = 0
            if not model.is_recurrent:
                sliding_window = lib.llama_model_n_swa(model_pointer)
        self.memory = Memory(self._handle, self._ledger, self.n_seq_max, sliding_window)
        self._encoded: set[int] = set()  # the sequences of the last encode
        self._shares_cache = bool(kv_unified) and self.n_seq_max > 1
        self._embeddings = embeddings
        self._nextn = self._nextn_masked = False
        self._layers: set[int] = set()
        self._written = Written()
        self._verifiers: WeakValueDictionary[int, Handle] = WeakValueDictionary()  # by sequence

    @property
    def raw(self) -> Any:
        """The pointer, for the raw layer. Once it is taken, the context no longer knows which tokens it holds."""
        self._ledger.distrust()
        return super().raw

    @property
    def exact(self) -> bool:
        """Whether each row's logits and embeddings have the same bits whatever they are computed with."""
        with self._handle.use() as context:
            return _exact.is_exact(context)

    def decode(self, batch: Batch | Iterable[int]) -> None:
        """Evaluate a batch and add it to the memory. Plain tokens continue sequence 0, with the last as the output."""
        self._evaluate(batch, encode=False)

    def encode(self, batch: Batch | Iterable[int]) -> None:
        """Run the model's encoder. Every row is an output, and the memory stays as it is."""
        self._evaluate(batch, encode=True)

    def _evaluate(self, batch: Batch | Iterable[int], *, encode: bool) -> None:
        if not isinstance(batch, Batch):
            batch = Batch.of(batch)
        rows = list(batch.rows)
        with self._handle.use() as context:
            if not encode:
                self._require_encoded(rows)
            previous, self._written = self._written, Written()
            try:
                submit(context, self.model, rows, encode=encode, ledger=self._ledger)
            except (InputError, TypeError, ContextFullError):
                self._written = previous
                raise
            self._written = self._describe(context, rows, encode)
            self._detached.clear()
            if encode:
                self._encoded = {row.seq for row in rows}

    def _require_encoded(self, rows: Sequence[Row]) -> None:
        """Refuse to decode a sequence whose decoder would have no encoder's output to attend to."""
        if self.model.architecture == "t5" and self._ledger.is_trusted:  # else the raw layer may have encoded it
            for row in rows:
                if row.seq not in self._encoded:
                    raise InputError(f"this t5 model decodes sequence {row.seq} only after an encode that has it")

    def _require_logits(self) -> None:
        if self._embeddings and self._pools:
            raise InputError("a context that pools embeddings gives no logits; call set_embeddings(False) first")

    @scoped
    def _lent(self, rows: Sequence[Row] = ()) -> Generator[Any, None, None]:
        """Hold the context while the engine decodes on it by itself. `rows` are what it decodes last, if known."""
        with self._handle.use() as context:
            self._written = Written()
            yield context
            if rows:
                self._written = self._describe(context, rows, False)

    def _describe(self, context: Any, rows: Sequence[Row], encode: bool) -> Written:
        has_memory = bool(lib.llama_get_memory(context))
        decoded = has_memory and not encode
        everything = range(len(rows))
        all_outputs = self._embeddings or (encode and has_memory)
        outputs: Sequence[int] = everything
        if not all_outputs:
            outputs = [i for i in everything if rows[i].output]
        nextn: Sequence[int] | None = None
        if self._nextn:
            nextn = outputs
            if decoded and not self._nextn_masked:
                nextn = everything
        pooled = self._embeddings and self._pools
        return Written(
            size=len(rows),
            outputs=outputs,
            sampled=frozenset(i for i in outputs if decoded and rows[i].seq in self._samplers),
            has_logits=decoded and not pooled,
            has_embeddings=self._embeddings and not pooled,
            pooled=frozenset(row.seq for row in rows if pooled),
            nextn=nextn,
            layers=frozenset(self._layers if decoded else ()),
        )

    def logits(self, row: int | None = None) -> Floats:
        """Return the `n_vocab` logits of an output row."""
        with self._handle.use() as context:
            written = self._written
            written.require(written.has_logits, "logits", "they come from a decode without pooled embeddings")
            rows = written.rows(row, written.outputs)
            sampled = written.sampled.intersection(rows)
            if sampled:
                raise OutputError(f"row {min(sampled)} went to an attached sampler; read it with sampled_token")
            return copy_rows(partial(lib.llama_get_logits_ith, context), rows, self.model.n_vocab, row is not None)

    def embeddings(self, row: int | None = None) -> Floats:
        """Return the `n_embd_out` values of a row."""
        with self._handle.use() as context:
            written = self._written
            written.require(written.has_embeddings, "embeddings by row", "they need embeddings on and pooling 'none'")
            get = partial(lib.llama_get_embeddings_ith, context)
            return copy_rows(get, written.rows(row, written.outputs), self.model.n_embd_out, row is not None)

    def pooled_embedding(self, seq: int = 0) -> Floats:
        """Return one vector for a sequence of the last batch: `n_embd_out` values, or a reranker's scores."""
        with self._handle.use() as context:
            written = self._written
            written.require(seq in written.pooled, f"pooled embedding of sequence {seq}", "it needs embeddings, pooled")
            ranks = lib.llama_pooling_type(context) == lib.LLAMA_POOLING_TYPE_RANK
            if ranks:
                width = lib.llama_model_n_cls_out(lib.llama_get_model(context))
            else:
                width = self.model.n_embd_out
            return copy_rows(partial(lib.llama_get_embeddings_seq, context), [seq], width, True)

    def nextn_embeddings(self, row: int | None = None) -> Floats:
        """Return the `n_embd_out` values of a row's hidden state, which MTP and EAGLE drafters go on from."""
        with self._handle.use() as context:
            written = self._written
            written.require(written.nextn is not None, "nextn embeddings", "call set_nextn before it")
            get = partial(lib.llama_get_embeddings_nextn_ith, context)
            return copy_rows(get, written.rows(row, written.nextn or ()), self.model.n_embd_out, row is not None)

    def layer_inputs(self, layer: int, row: int | None = None) -> Floats:
        """Return the `n_embd` values that a layer got for any row of a decode, output or not."""
        with self._handle.use() as context:
            written = self._written
            width = self.model.n_embd
            written.require(layer in written.layers, f"inputs of layer {layer}", "call set_layer_input before a decode")
            rows = written.rows(row, range(written.size))
            first = lib.llama_get_embeddings_layer_inp(context, layer)
            return copy_rows(lambda i: first + i * width, rows, width, row is not None)

    def sampled_token(self, row: int) -> int:
        """Return the token that an attached sampler picked for an output row."""
        with self._handle.use() as context:
            written = self._written
            written.require(written.sampled, "sampled tokens", "call attach_sampler before a decode")
            (index,) = written.rows(row, written.outputs)
            token = -1
            if index in written.sampled:
                token = lib.llama_get_sampled_token_ith(context, index)
            if token < 0:
                raise OutputError(f"no attached sampler picked a token for row {row}")
            return int(token)

    def set_embeddings(self, enabled: bool = True) -> None:
        """Turn embeddings on or off. While they are on, every row is an output."""
        if enabled and not self._embeddings:
            _probe.require_embeddings(self.model)
        with self._handle.use() as context:
            self._embeddings = bool(enabled)
            lib.llama_set_embeddings(context, self._embeddings)

    def set_nextn(self, enabled: bool = True, *, masked: bool = False) -> None:
        """Give nextn embeddings for every row, or if `masked` for the output rows alone."""
        if enabled and self._pools:
            raise InputError("nextn embeddings need a context with pooling 'none'")
        if enabled:
            _probe.require_nextn(self.model)
        with self._handle.use() as context:
            self._nextn, self._nextn_masked = bool(enabled), bool(masked)
            lib.llama_set_embeddings_nextn(context, self._nextn, self._nextn_masked)

    def set_layer_input(self, layer: int, enabled: bool = True) -> None:
        """Give the input of a layer. Some models also have layer `n_layer`, the output of the last one."""
        layer = in_range("the layer", layer, 0, self.model.n_layer)
        if enabled:
            _probe.require_layer_input(self.model, layer)
        with self._handle.use() as context:
            self._layers.discard(layer)  # first, so that Ctrl-C never leaves one listed that is off
            lib.llama_set_embeddings_layer_inp(context, layer, bool(enabled))
            if enabled:
                self._layers.add(layer)

    def attach_sampler(self, seq: int, *stages: Stage) -> None:
        """Sample a sequence's output as part of each decode, which may then have one output row for that sequence."""
        if self.exact and self.model.devices != ["CPU"]:  # each decode would fail, and lose a recurrent state
            raise InputError("in exact mode a GPU runs no sampler; give the logits to a Sampler instead")
        self._set_sampler(seq, new_chain(stages, self.model))

    def detach_sampler(self, seq: int) -> None:
        """Take the sequence's sampler off, so that its outputs have logits again."""
        self._set_sampler(seq, None)

    def _set_sampler(self, seq: int, chain: Any) -> None:
        seq = in_range("the sequence", seq, 0, self.n_seq_max - 1)
        with self._handle.use() as context:
            # In this order, wherever Ctrl-C lands, the engine points at no chain that could be freed.
            lib.llama_set_sampler(context, seq, ffi.NULL)
            if seq in self._samplers:  # the last graph refers to it until the next one is built
                self._detached.append(self._samplers[seq])
                del self._samplers[seq]
            if chain:
                self._samplers[seq] = chain
                if not lib.llama_set_sampler(context, seq, chain):
                    del self._samplers[seq]
                    raise InputError("the device cannot run this sampler")


def _free(samplers: dict[int, Any], detached: list[Any], context: Any) -> None:
    """Free the context, and only then the samplers that it points at."""
    lib.llama_free(context)
    samplers.clear()
    detached.clear()
