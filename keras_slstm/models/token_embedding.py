"""From token ids to vectors."""

from collections.abc import Iterable
from typing import Any

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._typing import Shape, Tensor
from keras_slstm.models._word_order import OTHER_WORDS, digest, matches
from keras_slstm.text.vocabulary import UNKNOWN_ID, Vocabulary

_WORDS = "vocabulary_digest"


class TokenEmbedding(keras.Layer):
    """Looks up a vector for each of a tensor of ids.

    Args:
        vocabulary: The known tokens.
        dim: The width of a vector.
        word_dropout: The share of words read as unknown in training, which trains that vector.
    """

    #: Lower ids are markers, which word dropout leaves alone.
    first_word_id = UNKNOWN_ID + 1
    #: The factor on the weights.
    scale = 1.0

    def __init__(
        self, vocabulary: Iterable[str], dim: int, word_dropout: float = 0.0, **kwargs: Any
    ):
        if not 0 <= word_dropout < 1:
            raise ValueError(f"`word_dropout` must be in [0, 1). Received: {word_dropout}")
        super().__init__(**kwargs)
        self.ids = Vocabulary(vocabulary)
        self.dim, self.word_dropout = dim, word_dropout
        self.seed_generator = keras.random.SeedGenerator()
        #: Set by `add_vectors`.
        self.added: Any = None

    @property
    def read(self) -> Vocabulary:
        """The tokens whose ids `embed` takes: its own, and then any that are only pretrained."""
        return self.ids if self.added is None else self.added.ids

    @property
    def vocabulary(self) -> tuple[str, ...]:
        return self.ids.tokens

    def build(self, input_shape: Shape) -> None:
        self.embeddings = self.add_weight(
            (len(self.ids), self.dim), "uniform", name="embeddings", autocast=False
        )

    def call(self, ids: Tensor, training: bool = False) -> Tensor:
        return self.embed(ids, training)

    def dropped(self, ids: Tensor, training: bool) -> Tensor:
        """The ids after word dropout."""
        if not (training and self.word_dropout):
            return ids
        draws = keras.random.uniform(ops.shape(ids), seed=self.seed_generator)
        return ops.where((draws < self.word_dropout) & (ids >= self.first_word_id), UNKNOWN_ID, ids)

    def embed(self, ids: Tensor, training: bool = False) -> Tensor:
        """The vector of each id."""
        own = self.dropped(ids if self.added is None else self.added.own_ids(ids), training)
        # Casting the rows, not the table, keeps the gradient sparse under mixed precision.
        x = ops.cast(backend.look_up(self.embeddings, own), self.compute_dtype)
        x = x if self.scale == 1 else x * self.scale
        return x if self.added is None else x + self.added(ids)

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        store[_WORDS] = digest(self.vocabulary)

    def load_own_variables(self, store: Any) -> None:
        if not matches(store, _WORDS, self.vocabulary):
            raise ValueError(OTHER_WORDS)
        super().load_own_variables({key: store[key] for key in set(store.keys()) - {_WORDS}})
