"""The network of `TreeParser`."""

from types import SimpleNamespace

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.rows import as_rows, indices, take
from keras_slstm._registry import serializable
from keras_slstm._typing import Tensor
from keras_slstm.decoding.cky import best_spans
from keras_slstm.layers._dense import call_on_rows
from keras_slstm.models._network import Network, with_a_column
from keras_slstm.models._pretrained_embedding import add_vectors
from keras_slstm.models._recurrent import built_dense, built_rnn, run_rnn
from keras_slstm.models.token_embedding import TokenEmbedding
from keras_slstm.text.reading import FormReader, Reader
from keras_slstm.text.vocabulary import EMPTY_ID

_NEVER = -1e9
_KEY_WIDTH = 64


@serializable
class SpanNetwork(Network):
    """Each word points to the far end of the widest span that it begins or ends.

    In a binary tree, every span is that of just one word's pointer, and the root that of two
    (Nguyen et al. 2020). So a span's probability is the sum of its two ends' pointers.
    """

    def make_parts(self, options: SimpleNamespace) -> None:
        cell, dim, policy = options.cell, options.embedding_dim, self.dtype_policy
        self.words = TokenEmbedding(options.vocabulary, dim, options.word_dropout, dtype=policy)
        add_vectors(self.words, options, "words")
        self.reader, self.reach = FormReader(self.words.read), options.max_words - 1
        self.affixes = TokenEmbedding(self.reader.affixes.tokens, dim, dtype=policy)
        self.words.build((None, None))
        self.affixes.build((None, None))
        self.dropout = keras.layers.Dropout(options.dropout, dtype=policy)
        self.rnns = [
            built_rnn(cell, index, 2 * (dim if index < 2 else cell.units))
            for index in range(2 * options.num_layers)
        ]
        self.hidden = built_dense(4 * cell.units, 2 * cell.units, activation="relu", dtype=policy)
        self.ends = built_dense(2 * cell.units, 4 * _KEY_WIDTH, dtype=policy)
        self.distances = self.add_weight(
            (2 * self.reach + 1,), "zeros", name="distances", autocast=False
        )

    def readers(self) -> list[Reader]:
        return [self.reader]

    def call(self, ids: Tensor, training: bool = False) -> Tensor:
        """For each word, logits over the distances from `−reach` to `reach`."""
        scores, real = self._pointers(with_a_column(ids), training)
        rows, words = ops.shape(real)
        classes, width = 2 * self.reach + 1, words + 2 * self.reach
        # Read with one more column, each row moves one place against the row above.
        wide = ops.pad(scores, [[0, 0], [0, 0], [self.reach] * 2], constant_values=_NEVER)
        flat = ops.pad(ops.reshape(wide, (rows, words * width)), [[0, 0], [0, words]])
        logits = ops.slice(
            ops.reshape(flat, (rows, words, width + 1)), [0, 0, 0], [rows, words, classes]
        )
        logits = ops.reshape(logits, (rows, words, classes))
        if not backend.is_ragged(ids):
            return logits
        return ids.with_values(take(as_rows(logits), backend.true_places(as_rows(real), None)))

    def spans(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """`best_spans` by their probabilities, which gives the most right ones on average."""
        scores = self._pointers(with_a_column(ids), training=False)[0]
        shares = ops.exp(scores - ops.max(scores, axis=2, keepdims=True))
        shares = shares / ops.sum(shares, axis=2, keepdims=True)
        return best_spans(shares + ops.transpose(shares, [0, 2, 1]), lengths)

    def _pointers(self, ids: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        """`[rows, words, words]` logits, and which words are real."""
        ids = ops.reshape(ids, (*ops.shape(ids)[:2], *self.reader.shape))
        real = ops.not_equal(ids[:, :, 0], EMPTY_ID)
        rows, words = ops.shape(real)
        x = call_on_rows(self, self.hidden, as_rows(self._in_context(ids, real, training)))
        x = call_on_rows(self, self.ends, self.dropout(x, training=training))
        parts = ops.split(ops.reshape(x, (rows, words, 4 * _KEY_WIDTH)), 4, axis=2)
        onward, back = (backend.batched_product(parts[i], parts[i + 1], True) for i in (0, 2))
        distances = indices(words)[None] - indices(words)[:, None]
        scores = ops.cast(ops.where(distances > 0, onward, back), self.variable_dtype)
        scores = scores * _KEY_WIDTH**-0.5 + take(
            backend.value_of(self.distances), ops.clip(distances + self.reach, 0, 2 * self.reach)
        )
        return ops.where(real[:, None] & ops.not_equal(distances, 0), scores, _NEVER), real

    def _in_context(self, ids: Tensor, real: Tensor, training: bool) -> Tensor:
        """Both directions' outputs at each word, and just before each reads it."""
        rows, words = ops.shape(real)
        lengths = ops.sum(ops.cast(real, "int32"), axis=1, keepdims=True)
        columns = ops.where(real, lengths - 1 - indices(words), indices(words))

        def mirrored(values: Tensor) -> Tensor:
            """With the padding still last, the loops need no mask."""
            return take(as_rows(values), indices(rows)[:, None] * words + columns)

        affixes = ops.sum(self.affixes.embed(ids[:, :, 1:]), axis=2)
        x = [self.words.embed(ids[:, :, 0], training), affixes]
        for forward, backward in zip(self.rnns[::2], self.rnns[1::2], strict=True):
            both = self.dropout(ops.concatenate(x, axis=2), training=training)
            onward = run_rnn(forward, both, None, None, training)[0]
            back = run_rnn(backward, mirrored(both), None, None, training)[0]
            x = [onward, mirrored(back)]
        x += [_delayed(onward), mirrored(_delayed(back))]
        return self.dropout(ops.concatenate(x, axis=2), training=training)

    def compute_output_spec(self, ids: Tensor, training: bool = False) -> Tensor:
        return keras.KerasTensor((*ids.shape[:2], 2 * self.reach + 1), self.variable_dtype)


def _delayed(outputs: Tensor) -> Tensor:
    shape = ops.shape(outputs)
    return ops.reshape(
        ops.slice(ops.pad(outputs, [[0, 0], [1, 0], [0, 0]]), [0, 0, 0], shape), shape
    )
