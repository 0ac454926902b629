"""What a tree model can know of a word beyond its own trained vector."""

from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.rows import count_each, count_rows, take
from keras_slstm._typing import Shape, Tensor
from keras_slstm.models.token_embedding import TokenEmbedding
from keras_slstm.pretrained import WordVectors
from keras_slstm.pretrained.penn import escaped
from keras_slstm.text.tree_words import TreeWords
from keras_slstm.text.vocabulary import ID_OUT_OF_RANGE


class WordReader(keras.Layer):
    """A vector for each of some words: the trained one, then any pretrained one beside it."""

    def __init__(
        self,
        vocabulary: Iterable[str],
        dim: int,
        word_dropout: float,
        subword_buckets: int,
        vectors: WordVectors | None,
        dtype: Any = None,
    ):
        super().__init__(dtype=dtype, name="words")
        dtype = self.dtype_policy.name
        self.trained = TokenEmbedding(vocabulary, dim, word_dropout, dtype=dtype, name="trained")
        self.subwords = (
            SubwordEmbedding(subword_buckets, dim, dtype=dtype) if subword_buckets else None
        )
        self.pretrained = vectors and FrozenVectors(vectors, dtype=dtype, name="pretrained")
        self.trained.build((None,))
        if self.subwords is not None:
            self.subwords.build((None,))
        known = None if self.pretrained is None else self.pretrained.ids
        self.words = TreeWords(self.trained.ids, known, subword_buckets)
        self.width = dim + (0 if self.pretrained is None else self.pretrained.dim)
        if backend.has_ragged:
            from keras_slstm.tensorflow.strings import TreeWordIds

            self.in_graph = TreeWordIds(self.words)
        self.built = True

    def ids_of(self, tokens: Tensor) -> dict[str, Tensor]:
        """What `TreeWords` would give, for a flat tensor of strings or of the vocabulary's ids."""
        if keras.backend.standardize_dtype(tokens.dtype) == "string":
            return self.in_graph(tokens)
        if self.subwords is not None:
            raise ValueError("With `subword_buckets`, the tokens must be strings, and not ids.")
        size = len(self.words.trained)
        faults = (tokens < 0) | (tokens >= size)
        ids = ops.cast(tokens, "int32")
        found = {"ids": backend.checked(ids, faults, ID_OUT_OF_RANGE, lambda i: [tokens[i], size])}
        if self.pretrained is not None:
            table = self.words(self.words.trained.by_id)["pretrained"]
            found["pretrained"] = take(ops.convert_to_tensor(table), found["ids"])
        return found

    def call(self, tokens: Tensor, training: bool = False) -> Tensor:
        keys, vectors_of = self.read(self.ids_of(tokens), training)
        return vectors_of(keys)

    def read(self, words: dict[str, Tensor], training: bool) -> tuple[list[Tensor], Callable]:
        """The integers that decide each word's vector, and a function from any of them to it."""
        keys: dict[str, Tensor] = {
            name: words[name] for name in ("places", "pretrained") if name in words
        }
        keys["ids"] = self.trained.dropped(words["ids"], training)
        if self.subwords is not None:
            means = self.subwords(words["places"], words["groups"], words["owners"])

        def vectors_of(picked: list[Tensor]) -> Tensor:
            named = dict(zip(keys, picked, strict=True))
            # Keras's optimizers square a repeated row's gradients apart, so sharing would show.
            embed, ids = self.trained.embed, named["ids"]
            x = backend.once_for_each(ids, embed) if training else embed(ids)
            if self.subwords is not None:
                x = x + take(means, named["places"])
            if self.pretrained is None:
                return x
            return ops.concatenate([x, self.pretrained.embed(named["pretrained"])], axis=1)

        return list(keys.values()), vectors_of


class FrozenVectors(TokenEmbedding):
    """Pretrained vectors that never train, so that seen and unseen words stay comparable.

    A word is looked up as it is, also through a Penn escape, and then in lower case. One that is
    still missing gets zeros.
    """

    def __init__(self, vectors: WordVectors, **kwargs: Any):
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
            table.shape, "zeros", name="embeddings", trainable=False, autocast=False
        )
        self.embeddings.assign(table)
        self.built = True


class SubwordEmbedding(keras.Layer):
    """The mean of trained vectors for a word's lower-cased letter groups, hashed into buckets."""

    def __init__(self, buckets: int, dim: int, **kwargs: Any):
        super().__init__(**kwargs)
        self.buckets, self.dim = buckets, dim

    def build(self, input_shape: Shape) -> None:
        shape = (self.buckets, self.dim)
        self.embeddings = self.add_weight(shape, "uniform", name="embeddings", autocast=False)

    def call(self, places: Tensor, groups: Tensor, owners: Tensor) -> Tensor:
        """A row for each distinct word, which `places` point to."""
        rows, words = backend.look_up(self.embeddings, groups), count_rows(places) + 1
        sizes = ops.cast(ops.maximum(count_each(owners, words), 1), rows.dtype)
        means = backend.segment_sum(rows, owners, words) / sizes[:, None]
        return ops.cast(means, self.compute_dtype)
