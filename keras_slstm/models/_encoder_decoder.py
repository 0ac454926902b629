"""The network of `Seq2Seq`."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.rows import as_rows, take, within
from keras_slstm._registry import serializable
from keras_slstm._typing import Tensor
from keras_slstm.layers._dense import call_on_rows
from keras_slstm.models._attention import attend, usual_product
from keras_slstm.models._network import Network, with_a_column
from keras_slstm.models._output_tokens import OutputTokens, ScaledEmbedding
from keras_slstm.models._pretrained_embedding import add_vectors
from keras_slstm.models._recurrent import Encoder, built_dense, built_rnn, run_rnn, step_rnn
from keras_slstm.text.reading import Reader
from keras_slstm.text.vocabulary import EMPTY_ID, START_ID


class Memory(NamedTuple):
    """What attention reads of the source: `[batch, tokens, ...]`, with keys for each layer."""

    values: Tensor
    keys: list[Tensor]
    real: Tensor


@serializable
class EncoderDecoder(Network):
    """The encoder's last states start the decoder, and each decoder layer may then attend.

    Attention follows a layer's recurrence and does not feed back into it, so a teacher-forced
    pass stays on `FastRNN`.
    """

    def make_parts(self, options: SimpleNamespace) -> None:
        cell, attention, dim = options.cell, options.attention, options.embedding_dim
        shared: Any = {"word_dropout": options.word_dropout, "dtype": self.dtype_policy}
        source_words = ScaledEmbedding(options.source_vocabulary, dim, **shared)
        words = OutputTokens(options.target_vocabulary, dim, dim, options.tie_embeddings, **shared)
        encoder = Encoder(options, dim)
        self.source_words, self.words, self.encoder = source_words, words, encoder
        self.num_states, self.units = cell.num_states, cell.units
        self.dropout = keras.layers.Dropout(encoder.dropout.rate, dtype=self.dtype_policy)

        def dense(input_dim: int, units: int, name: str, **options: Any) -> keras.Layer:
            return built_dense(input_dim, units, name=name, dtype=self.dtype_policy, **options)

        layers, states = range(encoder.num_layers), cell.num_states
        memory_width = encoder.width + source_words.dim
        width = cell.units + (memory_width if attention else 0)
        first_index = encoder.num_layers * encoder.directions
        self.bridges = [
            dense(states * encoder.width, states * cell.units, f"bridge_{i}", activation="tanh")
            for i in layers
        ]
        self.rnns = [built_rnn(cell, first_index + i, width if i else words.dim) for i in layers]
        self.key_layers = [
            dense(memory_width, cell.units, f"keys_{i}", use_bias=False)
            for i in (layers if attention else ())
        ]
        self.readout = dense(width, words.feature_dim, "readout")
        self.start_normalizing()
        add_vectors(source_words, options, options.split[0])
        source_words.build((None, None))
        words.build((None, None))

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> Tensor:
        target = inputs["target"]
        outputs, _ = self.teacher_forced(inputs["source"], target, training)
        if not backend.is_ragged(target):
            return self._logits(outputs, training)
        # The output layer is the largest, so padding is dropped before it.
        lengths = target.row_lengths() + 1
        real = within(ops.cast(lengths, "int32"), ops.shape(outputs)[1])
        rows = take(as_rows(outputs), backend.true_places(as_rows(real), None))
        return target.from_row_lengths(self._logits(rows, training), lengths, validate=False)

    def readers(self) -> list[Reader]:
        return list(map(Reader, (self.source_words.read, self.words.ids), self._options.split))

    def compute_output_spec(self, inputs: dict[str, Tensor], training: bool = False) -> Tensor:
        shape = (inputs["target"].shape[0], None, self.words.size)
        return keras.KerasTensor(shape, self.variable_dtype)

    def encode(self, source: Tensor, training: bool = False) -> tuple[Memory, list[list[Tensor]]]:
        """The memory of ragged or padded source ids, and each decoder layer's first states."""
        ids = with_a_column(source)
        real = ops.not_equal(ids, EMPTY_ID)
        embedded = self.source_words.embed(ids, training)
        outputs, last = self.encoder(embedded, real, training=training)
        # With the words themselves in the memory, attention pays off from the first steps.
        values = ops.concatenate([outputs, embedded], axis=2)
        states = [
            list(ops.split(bridge(ops.concatenate(own, axis=1)), self.num_states, axis=1))
            for bridge, own in zip(self.bridges, last, strict=True)
        ]
        # On rows, since a batched product would keep a kernel for each new shape.
        rows = as_rows(values)
        shape = (*ops.shape(ids), self.units)
        # Unscaled scores grow until every step attends to one token, and then stop learning.
        keys = [ops.reshape(layer(rows), shape) * self.units**-0.5 for layer in self.key_layers]
        return Memory(values, keys, real), states

    def teacher_forced(
        self, source: Tensor, target: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """The top layer's outputs and attention, after the start and after each target token."""
        memory, states = self.encode(source, training)
        ids = target.to_tensor() if backend.is_ragged(target) else target
        ids = ops.pad(ids, [[0, 0], [1, 0]], constant_values=START_ID)
        x = self.words.embed(ids, training)
        for index, rnn in enumerate(self.rnns):
            x = self.dropout(x, training=training)
            # Padding comes last, so it needs no mask.
            x, _ = run_rnn(rnn, x, states[index], None, training)
            x, weights = self._attended(x, memory, index, backend.batched_product)
        return x, weights

    def step(self, memory: Memory, beams: Tensor, ids: Tensor, states: list) -> tuple[Tensor, list]:
        """One step for `batch * beams` rows. A row's beams share its memory."""
        x, following = self.words.embed(ids), []
        for index, rnn in enumerate(self.rnns):
            x, own = step_rnn(rnn, x, states[index])
            by_row = ops.reshape(x, [ops.shape(memory.real)[0], beams, self.units])
            x, _ = self._attended(by_row, memory, index, usual_product)
            x = ops.reshape(x, [-1, x.shape[2]])
            following.append(own)
        return self._logits(x, training=False), following

    def _attended(
        self, queries: Tensor, memory: Memory, layer: int, product: Callable
    ) -> tuple[Tensor, Tensor | None]:
        """`[batch, n, units]` queries beside what they attend to, and the weights."""
        if not memory.keys:
            return queries, None
        context, weights = attend(
            queries, memory.keys[layer], memory.values, memory.real, self.variable_dtype, product
        )
        return ops.concatenate([queries, context], axis=2), weights

    def _logits(self, outputs: Tensor, training: bool) -> Tensor:
        x = call_on_rows(self, self.readout, self.dropout(outputs, training=training))
        return self.words.logits(self.dropout(ops.tanh(self.normalized(x)), training=training))
