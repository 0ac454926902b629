"""The feed-forward language model, a baseline for the recurrent one."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np
from keras import ops
from numpy.lib.stride_tricks import sliding_window_view

from keras_slstm._arguments import require_whole
from keras_slstm._engine.sizes import divided_up
from keras_slstm._registry import serializable, serializable_as
from keras_slstm._typing import Tensor
from keras_slstm.datasets.ragged import Coded
from keras_slstm.models._batching import batched_dataset
from keras_slstm.models._from_options import arguments
from keras_slstm.models._recurrent import built_dense
from keras_slstm.models.next_token_model import NextTokenModel, NextTokenNetwork
from keras_slstm.pretrained import WordVectors
from keras_slstm.text.building import checked_vocabulary
from keras_slstm.text.splitting import checked_split
from keras_slstm.text.vocabulary import EMPTY_ID, START_ID


@serializable
class FeedForwardLanguageModel(NextTokenModel):
    """Predicts each token from a fixed number before it (Bengio et al. 2003).

    With `x` their embeddings side by side, `logits = b + W x + U tanh(d + H x)`. Its inputs,
    outputs and methods are those of `LanguageModel`.

    Args:
        vocabulary: The known tokens, at best with the commonest first.
        context: How many tokens a prediction sees.
        units: The width of the hidden layer.
        embedding_dim: The width of a token's vector.
        dropout: The rate on the hidden layer.
        word_dropout: The share of tokens read as unknown in training.
        split: `"whitespace"`, `"character"`, `"words"` or a KerasHub tokenizer.
        clip_norm: The limit on the gradient's norm, unless the optimizer has its own.
        dtype: The dtype policy.
        vectors: Pretrained `WordVectors`, a projection of which is added to the trained ones.
        train_vectors: Whether `vectors` go on training.

    Call arguments:
        inputs: `[batch, steps]` tokens, ragged or padded with `""`.

    Returns:
        `[batch, steps, len(output_tokens)]` logits for the token after each.

    Examples:
        >>> model = ks.FeedForwardLanguageModel(list("abc"), 2, units=8, split="character")
        >>> batches = model.make_dataset("abc" * 300, sequence_length=8, batch_size=8)
        >>> model.compile(ks.LazyAdam(0.05))
        >>> history = model.fit(batches, epochs=3, shuffle=False, verbose=0)
        >>> model.generate("abca", max_length=5, temperature=0)
        'abcabcabc'
    """

    def __init__(
        self,
        vocabulary: Iterable[str],
        context: int,
        units: int = 256,
        embedding_dim: int = 32,
        dropout: float = 0.1,
        word_dropout: float = 0.01,
        split: Any = "whitespace",
        clip_norm: float | None = 1.0,
        dtype: Any = None,
        name: str | None = None,
        trainable: bool = True,
        vectors: WordVectors | None = None,
        train_vectors: bool = False,
    ):
        require_whole(1, context=context, units=units, embedding_dim=embedding_dim)
        split = checked_split(split)
        vocabulary = checked_vocabulary(vocabulary, split)
        super().__init__(_Network, arguments(locals()))
        self.context = context

    def make_dataset(
        self,
        text: str,
        sequence_length: int = 64,
        batch_size: int = 32,
        shuffle: bool = True,
        seed: int | None = None,
    ) -> Any:
        """Batches of `(tokens, next ids)` in which every token of `text` is predicted once.

        A row predicts `sequence_length` tokens. It starts with `context − 1` more, labelled −1,
        so that every prediction has its whole context.
        """
        require_whole(1, sequence_length=sequence_length)
        ids, lead = self._ids_of(text), self.context - 1
        rows = divided_up(len(ids), sequence_length)
        margins = [[lead, rows * sequence_length - len(ids)]]
        labels = np.pad(ids, margins, constant_values=-1)
        previous = np.pad(np.append(START_ID, ids[:-1]), margins, constant_values=EMPTY_ID)
        previous, labels = (
            sliding_window_view(values, lead + sequence_length)[::sequence_length].astype("int32")
            for values in (previous, labels)
        )
        labels[:, :lead] = -1
        columns = Coded(self._network.words.ids.by_id, previous), labels
        return batched_dataset(columns, np.full(rows, sequence_length), batch_size, shuffle, seed)


@serializable_as("FeedForwardNetwork")
class _Network(NextTokenNetwork):
    """Its state is the last `context` ids."""

    def make_parts(self, options: SimpleNamespace) -> None:
        self.context, window = options.context, options.context * options.embedding_dim
        self.make_words(options, window + options.units, tied=False)
        self.hidden = built_dense(window, options.units, activation="tanh", dtype=self.dtype_policy)
        self.words.build((None, None))

    def call(self, ids: Tensor, training: bool = False) -> Tensor:
        vectors = self._vectors(ids, training)
        steps = ops.shape(vectors)[1]
        vectors = ops.pad(vectors, [[0, 0], [self.context - 1, 0], [0, 0]])
        shifted = [vectors[:, start : start + steps] for start in range(self.context)]
        return self._logits(ops.concatenate(shifted, axis=2), training)

    def states_after(self, ids: Tensor) -> Tensor:
        ids = ops.pad(ids, [[0, 0], [self.context, 0]], constant_values=EMPTY_ID)
        return ops.reshape(ids[:, -self.context :], (-1, self.context))

    def step(self, ids: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        window = ops.concatenate([states[:, 1:], ids[:, None]], axis=1)
        x = ops.reshape(self._vectors(window, False), [-1, self.context * self.words.dim])
        return self._logits(x, False), window

    def _vectors(self, ids: Tensor, training: bool) -> Tensor:
        vectors = self.words.embed(ids, training)
        return vectors * ops.cast(ops.not_equal(ids, EMPTY_ID), vectors.dtype)[..., None]

    def _logits(self, x: Tensor, training: bool) -> Tensor:
        hidden = self.dropout(self.hidden(x), training=training)
        return self.words.logits(ops.concatenate([x, hidden], axis=-1))
