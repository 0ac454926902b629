"""The vocabulary of a model that writes text."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from keras_slstm._typing import Shape, Tensor
from keras_slstm.cells.base import plus_bias
from keras_slstm.models.token_embedding import EMPTY_ID, UNKNOWN_ID, UNKNOWN_TOKEN, TokenEmbedding

# With a space inside, neither can come of splitting a text.
START_TOKEN, END_TOKEN = "[TEXT START]", "[TEXT END]"
START_ID, END_ID = UNKNOWN_ID + 1, UNKNOWN_ID + 2
NEVER_WRITTEN = (EMPTY_ID, UNKNOWN_ID, START_ID)


class ScaledEmbedding(TokenEmbedding):
    """Vectors of about unit size from small weights, which an output layer can then share."""

    def embed(self, ids: Tensor, training: bool = False) -> Tensor:
        return super().embed(ids, training) * self.dim**0.5


class OutputTokens(ScaledEmbedding):
    """Embeds tokens, and scores them from `[rows, feature_dim]` features.

    If `tied`, the embeddings are also the output weights, and `feature_dim` must be `dim`.
    """

    first_word_id = END_ID + 1

    def __init__(
        self, vocabulary: Sequence[str], dim: int, feature_dim: int, tied: bool, **kwargs: Any
    ):
        super().__init__([START_TOKEN, END_TOKEN, *vocabulary], dim, **kwargs)
        self.feature_dim, self.tied = feature_dim, tied
        self.size = self.lookup.vocabulary_size()

    @property
    def by_id(self) -> tuple[str, ...]:
        return ("", UNKNOWN_TOKEN, *self.vocabulary)

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        if not self.tied:
            shape = (self.size, self.feature_dim)
            self.kernel = self.add_weight(shape, "glorot_uniform", name="kernel", autocast=False)
        self.bias = self.add_weight((self.size,), "zeros", name="bias", autocast=False)

    def logits(self, features: Tensor) -> Tensor:
        """Logits in the precision of the weights, however low that of the product."""
        kernel = tf.cast((self.embeddings if self.tied else self.kernel).value, features.dtype)
        rows = tf.reshape(features, [-1, self.feature_dim])
        scores = tf.cast(tf.matmul(rows, kernel, transpose_b=True), self.variable_dtype)
        scores = plus_bias(scores, self.bias.value)
        leading = tf.unstack(tf.shape(features))[:-1]
        return tf.reshape(scores, [*leading, self.size])

    def tokens(self, ids: Tensor) -> Tensor:
        """The token of each of dense or ragged ids."""
        return tf.gather(tf.constant(self.by_id), ids)
