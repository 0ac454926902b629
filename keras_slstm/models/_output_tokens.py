"""The vocabulary of a model that writes text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._typing import Shape, Tensor
from keras_slstm.cells.base import plus_bias
from keras_slstm.models.token_embedding import TokenEmbedding
from keras_slstm.text.vocabulary import END_ID, END_TOKEN, START_TOKEN


def _zipfs_law(shape: Shape, dtype: Any = None) -> Tensor:
    """Odds of 1 / rank. Stacked layers that must learn how common each token is can saturate."""
    logs = np.log(np.maximum(np.arange(*shape) - END_ID, 1))
    return ops.convert_to_tensor(logs.mean() - logs, dtype)


class ScaledEmbedding(TokenEmbedding):
    """Vectors of about unit size from small weights, which an output layer can then share."""

    def __init__(self, *args: Any, **kwargs: Any):
        super().__init__(*args, **kwargs)
        self.scale = self.dim**0.5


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
        self.size = len(self.ids)

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        if not self.tied:
            shape = (self.size, self.feature_dim)
            self.kernel = self.add_weight(shape, "glorot_uniform", name="kernel", autocast=False)
        self.bias = self.add_weight((self.size,), _zipfs_law, name="bias", autocast=False)

    def logits(self, features: Tensor) -> Tensor:
        """Logits in the precision of the weights, however low that of the product."""
        kernel = ops.cast((self.embeddings if self.tied else self.kernel).value, features.dtype)
        rows = ops.reshape(features, [-1, self.feature_dim])
        scores = ops.cast(backend.product_with_rows(rows, kernel), self.variable_dtype)
        scores = plus_bias(scores, self.bias.value)
        return ops.reshape(scores, (*ops.shape(features)[:-1], self.size))
