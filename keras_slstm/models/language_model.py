"""The recurrent language model."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_slstm._arguments import require_whole
from keras_slstm._engine.sizes import divided_up
from keras_slstm._registry import serializable, serializable_as
from keras_slstm._typing import Tensor
from keras_slstm.cells import SequenceCell
from keras_slstm.datasets.batches import as_dataset
from keras_slstm.datasets.labels import UNLABELLED
from keras_slstm.datasets.order import Order
from keras_slstm.datasets.ragged import Coded, Ragged
from keras_slstm.models._carried_states import CarriedStates
from keras_slstm.models._cells import sequence_template
from keras_slstm.models._from_options import arguments
from keras_slstm.models._recurrent import built_dense, built_rnn, run_rnn, step_rnn
from keras_slstm.models.next_token_model import NextTokenModel, NextTokenNetwork
from keras_slstm.pretrained import WordVectors
from keras_slstm.text.building import checked_vocabulary
from keras_slstm.text.splitting import checked_split
from keras_slstm.text.vocabulary import EMPTY_ID, START_ID


@serializable
class LanguageModel(NextTokenModel):
    """Predicts each token from all those before it (Mikolov et al. 2010).

    It takes `[batch, steps]` tokens, padded with `""`, and returns logits over `output_tokens`.
    In `fit` and `evaluate`, a row that begins with the start token opens a stream. The same row of
    the next batch goes on from its states, if it begins with the token that was to be predicted
    last. Every other row and call starts from zero states.

    Args:
        vocabulary: The known tokens, at best with the commonest first.
        cell: A template for each layer. By default, `BasicLSTMCell(256)`.
        embedding_dim: The width of a token's vector.
        dropout: The rate on the outputs of each layer.
        word_dropout: The share of tokens read as unknown in training.
        num_layers: The number of stacked layers. With several, the last output is normalised.
        tie_embeddings: Whether the embeddings are also the output weights. If the cell has
            another width, a projection comes first.
        split: `"whitespace"`, `"character"`, `"words"` or a KerasHub tokenizer.
        clip_norm: The limit on the gradient's norm, unless the optimizer has its own.
        dtype: The dtype policy. By default, the cell's.
        vectors: Pretrained `WordVectors`, a projection of which is added to the trained ones.
        train_vectors: Whether `vectors` go on training.

    Call arguments:
        inputs: `[batch, steps]` tokens, ragged or padded with `""`.

    Returns:
        `[batch, steps, len(output_tokens)]` logits for the token after each.

    Examples:
        >>> model = ks.LanguageModel(list("abc"), ks.BasicLSTMCell(8), split="character")
        >>> batches = model.make_dataset("abc" * 300, sequence_length=8, batch_size=8)
        >>> model.compile(ks.LazyAdam(0.05))
        >>> history = model.fit(batches, epochs=3, shuffle=False, verbose=0)
        >>> model.generate("abca", max_length=5, temperature=0)
        'abcabcabc'
    """

    def __init__(
        self,
        vocabulary: Iterable[str],
        cell: SequenceCell | None = None,
        embedding_dim: int = 128,
        dropout: float = 0.1,
        word_dropout: float = 0.01,
        num_layers: int = 1,
        tie_embeddings: bool = False,
        split: Any = "whitespace",
        clip_norm: float | None = 1.0,
        dtype: Any = None,
        name: str | None = None,
        trainable: bool = True,
        vectors: WordVectors | None = None,
        train_vectors: bool = False,
    ):
        require_whole(1, embedding_dim=embedding_dim, num_layers=num_layers)
        split = checked_split(split)
        vocabulary = checked_vocabulary(vocabulary, split)
        cell = sequence_template(cell, 256, dtype)
        super().__init__(_Network, arguments(locals()))
        # Validation in the middle of a text must not disturb the states of training.
        self._training_states, self._test_states = (
            CarriedStates(num_layers * cell.num_states, cell.units, cell.compute_dtype)
            for _ in range(2)
        )

    def make_dataset(self, text: str, sequence_length: int = 64, batch_size: int = 32) -> Any:
        """Batches of `(tokens, next ids)` in which every token of `text` is predicted once.

        The text is cut into `batch_size` streams, and each batch holds the next `sequence_length`
        tokens of each. Gradients stop between batches and states go on, so keep their order.
        """
        require_whole(1, sequence_length=sequence_length, batch_size=batch_size)
        ids = self._ids_of(text)
        rows = min(batch_size, len(ids))
        streams = Ragged(ids, np.arange(rows + 1) * len(ids) // rows)
        width = min(sequence_length, streams.longest())
        labels = streams.padded(UNLABELLED, divided_up(streams.longest(), width) * width)
        previous = np.pad(labels[:, :-1], [[0, 0], [1, 0]], constant_values=START_ID)
        previous[labels < 0] = EMPTY_ID
        previous, labels = (
            values.reshape(rows, -1, width).swapaxes(0, 1).reshape(-1, width)
            for values in (previous, labels)
        )
        columns = Coded(self._network.words.ids.by_id, previous), labels
        return as_dataset(columns, Order(len(labels), batch_size=rows))

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """As in Keras."""
        self._test_states.reset()
        return super().evaluate(*args, **kwargs)

    def train_step(self, *arguments: Any) -> Any:
        with self._training_states.in_use(keras.utils.unpack_x_y_sample_weight(arguments[-1])[1]):
            return super().train_step(*arguments)

    def test_step(self, *arguments: Any) -> Any:
        with self._test_states.in_use(keras.utils.unpack_x_y_sample_weight(arguments[-1])[1]):
            return super().test_step(*arguments)

    def _kept(self) -> list[Any]:
        both = self._training_states, self._test_states
        return [kept for states in both for kept in (states.stored, states.awaited)]


@serializable_as("RecurrentNetwork")
class _Network(NextTokenNetwork):
    """Its states are one flat list: those of the first layer, then those of the next."""

    def make_parts(self, options: SimpleNamespace) -> None:
        cell, tied = options.cell, options.tie_embeddings
        self.make_words(options, options.embedding_dim if tied else cell.units, tied)
        words, self.num_states = self.words, cell.num_states
        self.rnns = [
            built_rnn(cell, index, cell.units if index else words.dim)
            for index in range(options.num_layers)
        ]
        self.projection = (
            keras.layers.Identity(dtype=self.dtype_policy)
            if cell.units == words.feature_dim
            else built_dense(cell.units, words.feature_dim, dtype=self.dtype_policy)
        )
        if options.num_layers > 1:
            self.start_normalizing()
        words.build((None, None))

    def call(self, ids: Tensor, training: bool = False) -> Tensor:
        carried = CarriedStates.current()
        states = None if carried is None else carried.read(ids[:, 0])
        outputs, states = self._read(ids, states, training)
        if carried is not None:
            carried.write(states)
        return self._logits(outputs)

    def states_after(self, ids: Tensor) -> list[Tensor]:
        return self._read(ids, None, training=False)[1]

    def _read(self, ids: Tensor, states: list | None, training: bool) -> tuple[Tensor, list]:
        x, real, last = self.words.embed(ids, training), ops.not_equal(ids, EMPTY_ID), []
        for index, rnn in enumerate(self.rnns):
            x, own = run_rnn(rnn, x, states and self._of_layer(states, index), real, training)
            x = self.dropout(x, training=training)
            last += own
        return x, last

    def step(self, ids: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        x, following = self.words.embed(ids), []
        for index, rnn in enumerate(self.rnns):
            x, own = step_rnn(rnn, x, self._of_layer(states, index))
            following += own
        return self._logits(x), following

    def _logits(self, outputs: Tensor) -> Tensor:
        return self.words.logits(self.normalized(self.projection(outputs)))

    def _of_layer(self, states: list[Tensor], index: int) -> list[Tensor]:
        return states[index * self.num_states : (index + 1) * self.num_states]
