"""What a tree model can know of a word beyond its own trained vector."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.rows import count_each, count_rows, take
from keras_slstm._typing import Shape, Tensor
from keras_slstm.models._pretrained_embedding import pretrained_embedding
from keras_slstm.models.token_embedding import TokenEmbedding
from keras_slstm.text.tree_words import TreeWords
from keras_slstm.text.vocabulary import ID_OUT_OF_RANGE


class WordReader(keras.Layer):
    """A vector for each of some words: the trained one, then any pretrained one beside it."""

    def __init__(self, options: SimpleNamespace):
        super().__init__(dtype=options.dtype, name="words")
        dtype, dim, buckets = self.dtype_policy.name, options.embedding_dim, options.subword_buckets
        self.trained = TokenEmbedding(
            options.vocabulary, dim, options.word_dropout, dtype=dtype, name="trained"
        )
        self.subwords = SubwordEmbedding(buckets, dim, dtype=dtype) if buckets else None
        self.pretrained = pretrained_embedding(options, dtype=dtype, name="pretrained")
        self.trained.build((None,))
        if self.subwords is not None:
            self.subwords.build((None,))
        known = None if self.pretrained is None else self.pretrained.ids
        self.words = TreeWords(self.trained.ids, known, buckets, options.respell)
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
            means = self.subwords(
                words["places"], words["groups"], words["owners"], training=training
            )

        def rows_of(table: TokenEmbedding, ids: Tensor) -> Tensor:
            # Keras's optimizers square a repeated row's gradients apart, so sharing would show.
            trains = training and table.embeddings.trainable
            return backend.once_for_each(ids, table.embed) if trains else table.embed(ids)

        def vectors_of(picked: list[Tensor]) -> Tensor:
            named = dict(zip(keys, picked, strict=True))
            x = rows_of(self.trained, named["ids"])
            if self.subwords is not None:
                x = x + take(means, named["places"])
            if self.pretrained is None:
                return x
            return ops.concatenate([x, rows_of(self.pretrained, named["pretrained"])], axis=1)

        return list(keys.values()), vectors_of


class SubwordEmbedding(keras.Layer):
    """The mean of trained vectors for a word's lower-cased letter groups, hashed into buckets."""

    def __init__(self, buckets: int, dim: int, **kwargs: Any):
        super().__init__(**kwargs)
        self.buckets, self.dim = buckets, dim

    def build(self, input_shape: Shape) -> None:
        shape = (self.buckets, self.dim)
        self.embeddings = self.add_weight(shape, "uniform", name="embeddings", autocast=False)

    def call(
        self, places: Tensor, groups: Tensor, owners: Tensor, training: bool = False
    ) -> Tensor:
        """A row for each distinct word, which `places` point to."""
        words = count_rows(places) + 1
        if training:
            sums = backend.segment_sum(backend.look_up(self.embeddings, groups), owners, words)
        else:
            sums = backend.summed_rows(self.embeddings, groups, owners, words)
        means = sums / ops.cast(ops.maximum(count_each(owners, words), 1), sums.dtype)[:, None]
        return ops.cast(means, self.compute_dtype)
