"""Pretrained word vectors as a model's weights."""

from types import SimpleNamespace
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_slstm._engine.rows import take
from keras_slstm._typing import Tensor
from keras_slstm.layers._dense import call_on_rows
from keras_slstm.models._recurrent import built_dense
from keras_slstm.models.token_embedding import TokenEmbedding
from keras_slstm.pretrained import WordVectors
from keras_slstm.text.penn import escaped
from keras_slstm.text.reading import Reader
from keras_slstm.text.splitting import Split, split_texts
from keras_slstm.text.tree_words import TreeWords
from keras_slstm.text.vocabulary import Vocabulary


class PretrainedEmbedding(TokenEmbedding):
    """A word is looked up as it is, also through a Penn escape, and then in lower case.

    One that is still missing starts from zeros.
    """

    def __init__(self, vectors: WordVectors, trains: bool, **kwargs: Any):
        words, matrix = vectors
        if np.ndim(matrix) != 2 or len(matrix) != len(words):
            raise ValueError(
                f"`vectors` needs a row for each of its {len(words)} words. "
                f"Received the shape {np.shape(matrix)}."
            )
        rows: dict[str, int] = {}
        for spell in (escaped, str):
            for row, word in enumerate(words):
                rows.setdefault(spell(word), row)
        super().__init__(list(rows), matrix.shape[1], **kwargs)
        table = np.zeros((self.first_word_id + len(self.vocabulary), self.dim), matrix.dtype)
        table[self.first_word_id :] = matrix[[rows[word] for word in self.vocabulary]]
        self.embeddings = self.add_weight(
            table.shape, "zeros", name="embeddings", trainable=trains, autocast=False
        )
        self.embeddings.assign(table)
        self.built = True


def pretrained_embedding(options: Any, **kwargs: Any) -> PretrainedEmbedding | None:
    """For a model's `vectors` and `train_vectors`."""
    if options.vectors is not None:
        return PretrainedEmbedding(options.vectors, options.train_vectors, **kwargs)
    if options.train_vectors:
        raise ValueError("`train_vectors=True` needs `vectors`.")
    return None


def add_vectors(words: TokenEmbedding, options: SimpleNamespace, split: Split | None) -> None:
    """Makes a text model's embedding add a projection of the pretrained vectors, if it has any.

    With the `split` of an input that is never written, their words need not be in its vocabulary.
    """
    if pretrained := pretrained_embedding(options, dtype=words.dtype_policy, name="pretrained"):
        words.added = _Added(words, pretrained, split)


class _Added(keras.Layer):
    def __init__(self, words: TokenEmbedding, pretrained: PretrainedEmbedding, split: Split | None):
        super().__init__(dtype=words.dtype_policy, name="added")
        self.pretrained = pretrained
        self.projection = built_dense(
            pretrained.dim, words.dim, use_bias=False, dtype=words.dtype_policy
        )
        more = []
        if split in ("words", "whitespace"):
            cuts = split_texts(pretrained.vocabulary, split)
            more = [word for word, *rest in filter(None, cuts) if not rest]
        self.ids = Vocabulary([*words.vocabulary, *more])
        self._own = Reader(words.ids, split or "whitespace").ids(self.ids.by_id)
        self._rows = TreeWords(self.ids, pretrained.ids, 0, False)(self.ids.by_id)["pretrained"]
        self.built = True

    def own_ids(self, ids: Tensor) -> Tensor:
        return take(ops.convert_to_tensor(self._own), ids)

    def call(self, ids: Tensor) -> Tensor:
        vectors = self.pretrained.embed(take(ops.convert_to_tensor(self._rows), ids))
        return call_on_rows(self, self.projection, vectors)
